from collections.abc import Iterator

from ptxtool.core.diagnostics import Severity
from ptxtool.lint.analyses import analyses
from ptxtool.lint.rule import Finding, Rule, example
from ptxtool.lint.subject import Subject

_WARP = 32
_WIDTHS = (2, 4, 8, 16, _WARP)


def check(subject: Subject) -> Iterator[Finding]:
    for analysis in analyses(subject):
        for op in (op for op in analysis.ops("shfl") if len(op.operands) >= 4):
            lane, clamp = (analysis.addresses.operand(op, operand).constant for operand in op.operands[2:4])
            span, is_up = op.node.operands[3].span, "up" in op.modifiers
            if is_up and clamp == _WARP - 1:
                message = "`shfl.up` takes the lowest lane here, so with 31 every lane keeps its own value"
                yield Finding(message, span, "Write 0 for a whole warp.", severity=Severity.WARNING)
            elif clamp in _WIDTHS and lane != 0 and not (is_up and clamp == _WARP):  # there 32 acts as 0
                meant = (_WARP - clamp) << 8 | (0 if is_up else _WARP - 1)
                effect = ": it acts as 0, so only lane 0 can be read" if clamp == _WARP else ""
                yield Finding(
                    f"this operand is `clamp | segment_mask << 8`, not a width of {clamp}{effect}",
                    span,
                    "Write 31 for a whole warp."
                    if clamp == _WARP
                    else f"Write {meant:#x} for groups of {clamp}.",
                    severity=None if clamp == _WARP and lane is not None else Severity.WARNING,
                )


_BODY = "mov.u32 %r0, %laneid;\nshfl.sync.down.b32 %r1, %r0, 1, {}, 0xffffffff;"

RULE = Rule(
    code="shuffle-clamp",
    title="A shuffle's clamp is given as a width",
    explanation="""
        CUDA's `__shfl_sync` takes a width, but the fourth operand of `shfl` packs the last lane that may be
        read with a mask of the lane bits that stay: `((32 - width) << 8) | 31`, and without the 31 for `.up`.
        Only five bits of the clamp count, so 32 is 0, and lanes get their own value back without any error.
    """,
    bad=example(_BODY.format(32)),
    good=example(_BODY.format(31)),
    check=check,
)
