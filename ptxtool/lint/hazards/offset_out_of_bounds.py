from collections.abc import Iterator

from ptxtool.core.diagnostics import Note, Severity
from ptxtool.lint.analyses import analyses
from ptxtool.lint.rule import Finding, Rule, example
from ptxtool.lint.subject import Subject


def check(subject: Subject) -> Iterator[Finding]:
    for analysis in analyses(subject):
        for touch in analysis.touches:
            known, size, base = touch.known, touch.access.size, touch.known.base
            if base is None or known.loaded or known.modulus or not size or not base.size:
                continue
            if known.offset < 0 or known.offset + size > base.size:
                cure = "Offsets count bytes, not elements: check this one, and the declared size."
                if base.space == "param" and not known.offset:
                    cure = "Read it with the type that it is declared with, or declare it wider."
                yield Finding(
                    f"this touches bytes {known.offset} to {known.offset + size - 1} of `{base.name}`, "
                    f"which has {base.size}",
                    touch.span,
                    cure,
                    (Note("declared here", base.declaration.name.span),),
                    severity=None if analysis.graph.always_runs(touch.op) else Severity.WARNING,
                )


_SUMS = ".shared .f32 sums[32];"

RULE = Rule(
    code="offset-out-of-bounds",
    title="A constant offset lies outside its variable",
    explanation="""
        The address is a known number of bytes into a variable or param, and the access does not fit in it.
        ptxas checks no bounds, so the kernel reads or overwrites whatever lies next. It is an error where
        every thread gets to the access, and a warning under a branch or guard.
    """,
    bad=example("st.shared.f32 [sums+128], 0.0;", module=_SUMS),
    good=example("st.shared.f32 [sums+124], 0.0;", module=_SUMS),
    check=check,
)
