from collections.abc import Iterator

from ptxtool.core.diagnostics import Severity
from ptxtool.ir.flow.blocks import START
from ptxtool.lint.analyses import Analysis, analyses
from ptxtool.lint.rule import Finding, Rule, example
from ptxtool.lint.subject import Subject

_TAKE_CARRY = ("addc", "subc", "madc")


def check(subject: Subject) -> Iterator[Finding]:
    for analysis in analyses(subject):
        if analysis.ops(*_TAKE_CARRY):
            yield from _before_any_carry(analysis)


def _before_any_carry(analysis: Analysis) -> Iterator[Finding]:
    graph = analysis.graph
    pending, seen = [START], {START}
    for block in pending:
        first = next(
            (op for op in graph.blocks[block] if op.opcode in _TAKE_CARRY or "cc" in op.modifiers), None
        )
        if first is None:
            pending += (each for each in graph.successors[block] if each not in seen)
            seen.update(graph.successors[block])
        elif first.opcode in _TAKE_CARRY:
            cure = f"Put `.cc` on the `{first.opcode[:-1]}` that works out the lower word."
            yield Finding(
                f"`{first.opcode}` takes a carry that nothing has set on some path", first.span, cure
            )


_BODY = "mov.u32 %r0, %clock;\nmov.u32 %r1, %clock_hi;\nadd{}.u32 %r0, %r0, 1000;\naddc.u32 %r1, %r1, 0;"

RULE = Rule(
    code="unset-carry",
    title="A carry is used that nothing set",
    explanation="""
        `addc`, `subc` and `madc` add in the carry flag, which only an instruction with `.cc` sets. A plain
        `add` leaves it as it was.
    """,
    bad=example(_BODY.format("")),
    good=example(_BODY.format(".cc")),
    check=check,
    severity=Severity.WARNING,
)
