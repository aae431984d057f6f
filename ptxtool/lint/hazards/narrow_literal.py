import struct
from collections.abc import Iterator

from ptxtool.core.diagnostics import Severity
from ptxtool.ir.instructions import best_fit
from ptxtool.ir.model import Immediate
from ptxtool.lint.rule import Finding, Rule, example
from ptxtool.lint.subject import Subject


def check(subject: Subject) -> Iterator[Finding]:
    for op in (op for op in subject.ops if "f64" in op.modifiers):
        for position, operand in enumerate(op.operands):
            if not (isinstance(operand, Immediate) and operand.width == 32 and operand.bits):
                continue
            fit = best_fit(op)
            if fit and fit.parameters[position].type == "f64":
                span = op.node.operands[position].span
                (taken,) = struct.unpack("<d", struct.pack("<Q", operand.bits))
                yield Finding(
                    f"`{span.text}` has 32 bits: as an f64 it is {taken:.3g}, not {operand.value:.7g}",
                    span,
                    f"Write it in decimal, or as `0d{struct.pack('>d', operand.value).hex().upper()}`.",
                )


RULE = Rule(
    code="narrow-literal",
    title="A 0f literal is given to an f64 instruction",
    explanation="""
        ptxas does not widen the value: it takes the literal's 32 bits as the low half of the double, which
        makes a number very near zero. A decimal literal suits any float type, and `0d` gives a double's exact
        bits.
    """,
    bad=example("mov.f64 %rd0, 0f3F800000;"),
    good=example("mov.f64 %rd0, 0d3FF0000000000000;"),
    check=check,
    severity=Severity.WARNING,
)
