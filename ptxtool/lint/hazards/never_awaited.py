from collections.abc import Iterator
from typing import NamedTuple

from ptxtool.core.diagnostics import Severity
from ptxtool.ir.model import Op
from ptxtool.lint.analyses import Analysis, analyses
from ptxtool.lint.rule import Finding, Rule, example
from ptxtool.lint.subject import Subject
from ptxtool.lint.wording import mnemonic


class _Protocol(NamedTuple):
    """Mnemonics, by how they start."""

    work: tuple[str, ...]
    family: str  # before `.commit_group` and `.wait_group`
    marker: str | None = None  # a modifier that the work has as well
    outright: tuple[str, ...] = ()  # waits that need no commit


_PROTOCOLS = (
    _Protocol(
        ("cp.async.ca", "cp.async.cg"), "cp.async", outright=("cp.async.wait_all", "cp.async.mbarrier.arrive")
    ),
    _Protocol(("cp.async.bulk", "cp.reduce.async.bulk"), "cp.async.bulk", marker="bulk_group"),
    _Protocol(("wgmma.mma_async",), "wgmma"),
)
_BYTES_ON_BARRIER = "mbarrier::complete_tx::bytes"


def check(subject: Subject) -> Iterator[Finding]:
    for analysis in analyses(subject):
        ops = analysis.ops("cp", "wgmma")
        if ops and analysis.routine.is_entry and not analysis.ops("call"):  # a callee or caller might wait
            for protocol in _PROTOCOLS:
                yield from _unawaited(analysis, ops, protocol)
            loads = [op for op in ops if _BYTES_ON_BARRIER in op.modifiers]
            # Another warp may be the one to wait, so a wait anywhere will do.
            if loads and not _named(analysis.ops("mbarrier"), "mbarrier.try_wait", "mbarrier.test_wait"):
                cure = "Loop on `mbarrier.try_wait` before reading the bytes."
                yield Finding("nothing waits on the mbarrier that this copy signals", loads[0].span, cure)


def _named(ops: list[Op], *starts: str) -> list[Op]:
    return [op for op in ops if mnemonic(op).startswith(starts)]


def _unawaited(analysis: Analysis, ops: list[Op], protocol: _Protocol) -> Iterator[Finding]:
    commit, wait = f"{protocol.family}.commit_group", f"{protocol.family}.wait_group"
    work = [op for op in _named(ops, *protocol.work) if protocol.marker in (None, *op.modifiers)]
    if not work:
        return
    before_wait = analysis.graph.leading_to(_named(ops, wait))
    awaited = analysis.graph.leading_to(
        [*filter(before_wait, _named(ops, commit)), *_named(ops, *protocol.outright)]
    )
    for op in [op for op in work if not awaited(op)][:1]:
        if before_wait(op):
            message = f"`{wait}` does not cover this: no `{commit}` comes between them"
            yield Finding(message, op.span, f"Put `{commit}` after it.")
        else:
            cure = f"Follow it with `{commit}` and `{wait} 0`, before its data is used or the block exits."
            yield Finding("this asynchronous work is never waited for", op.span, cure)


_BODY = """\
ld.param.u64 %rd0, [input];
cp.async.ca.shared.global [word], [%rd0], 4;
{}bar.sync 0;
ld.shared.u32 %r0, [word];"""
_AROUND = {"params": ".param .u64 input", "module": ".shared .u32 word;"}

RULE = Rule(
    code="never-awaited",
    title="Asynchronous work is never waited for",
    explanation="""
        `cp.async`, bulk copies and `wgmma` finish some time after they are issued, and `bar.sync` does not
        wait for them. No path from this one leads to its wait. A `wait_group` covers only work that a
        `commit_group` has gathered. The emulator finds the subtler cases, where a wait comes too late.
    """,
    bad=example(_BODY.format(""), **_AROUND),
    good=example(_BODY.format("cp.async.wait_all;\n"), **_AROUND),
    check=check,
    severity=Severity.WARNING,
)
