from collections.abc import Iterator

from ptxtool.core.diagnostics import Severity
from ptxtool.lint.analyses import analyses
from ptxtool.lint.rule import Finding, Rule, example
from ptxtool.lint.subject import Subject


def check(subject: Subject) -> Iterator[Finding]:
    for analysis in analyses(subject):
        for touch in analysis.touches:
            known, size, base = touch.known, touch.access.size, touch.known.base
            if base is None or not size or known.modulus % size or not known.offset % size:
                continue
            if base.space == "param" and not known.loaded:
                continue  # ptxas pieces a param together from any bytes
            align = (base.declaration.pointee_align or 1) if known.loaded else base.align
            is_certain = align >= size and analysis.graph.always_runs(touch.op)
            place = f"{known.offset % size} past a multiple of {size}" if known.modulus else known.offset
            yield Finding(
                f"an access of {size} bytes at offset {place} from `{base.name}` is not {size}-byte aligned",
                touch.span,
                f"Make the offset a multiple of {size}, or use narrower accesses.",
                severity=None if is_certain else Severity.WARNING,
            )


_TILE = ".shared .align 16 .f32 tile[64];"

RULE = Rule(
    code="misaligned-offset",
    title="A constant offset is not a multiple of the access's size",
    explanation="""
        An address must be a multiple of the whole access: 16 for `.v4.f32`. Otherwise the kernel stops with
        "misaligned address". It is an error where the variable's alignment makes that certain. For a pointer
        from a param it is a warning, since the host could pass one that makes up the difference.
    """,
    bad=example("ld.shared.v2.f32 {%f0, %f1}, [tile+4];", module=_TILE),
    good=example("ld.shared.v2.f32 {%f0, %f1}, [tile+8];", module=_TILE),
    check=check,
)
