from collections.abc import Iterator

from ptxtool.core.diagnostics import Severity
from ptxtool.lint.rule import Finding, Rule, example
from ptxtool.lint.subject import Subject

_MOST_REGISTERS = 255
_LIMITS = ("maxnreg", "minnctapersm", "maxntid", "reqntid")


def check(subject: Subject) -> Iterator[Finding]:
    for name, entry in subject.unit.entries.items():
        usage = subject.context.resources.get(name)
        if not usage or not usage.spill_bytes:
            continue
        span, spills = entry.node.name.span, f"{usage.spill_bytes} bytes of spill stores and loads"
        limit = next((f", or relax `.{each}`" for each in _LIMITS if each in entry.directives), "")
        if not limit and usage.registers < _MOST_REGISTERS and any(op.opcode == "call" for op in entry.ops):
            message = f"`{name}` saves registers across its calls, with {spills}"
            yield Finding(message, span, "If a call is in a hot loop, inline it.", severity=Severity.NOTE)
        else:
            message = f"`{name}` does not fit in {usage.registers} registers: it has {spills}"
            yield Finding(message, span, f"Keep fewer values live at once{limit}.")


def _reversal(most_registers: int) -> str:
    """Reverses 32 words in place, so it holds them all at once."""
    quads = [", ".join(f"%r{4 * row + column}" for column in range(4)) for row in range(8)]
    loads = [f"ld.volatile.global.v4.b32 {{{quad}}}, [%rd0+{16 * row}];" for row, quad in enumerate(quads)]
    stores = [
        f"st.volatile.global.v4.b32 [%rd0+{16 * row}], {{{quad}}};" for row, quad in enumerate(quads[::-1])
    ]
    body = "\n".join(["ld.param.u64 %rd0, [words];", *loads, *stores])
    return example(body, params=".param .u64 words", directives=f".maxnreg {most_registers}")


RULE = Rule(
    code="register-spill",
    title="Registers spill to local memory",
    explanation="""
        More values are live at once than the kernel may have registers, so ptxas keeps some in memory, which
        in a hot loop is slow. The limit is 255, or what `.maxnreg` or the block's size leaves. `ptxtool sass`
        shows where the `STL` and `LDL` fall. To allow some spilling, set `max-spill-bytes` in
        `[tool.ptxtool]`.
    """,
    bad=_reversal(24),
    good=_reversal(64),
    check=check,
    severity=Severity.WARNING,
)
