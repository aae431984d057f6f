"""Joins our account of a refusal with ptxas's. ptxas is the judge; we explain its verdict."""

from collections.abc import Sequence

from ptxtool.core.diagnostics import Diagnostic
from ptxtool.ir.model import Unit
from ptxtool.lint.context import Context

_PTXAS_ERROR = "ptxas-error"


def merge_refusals(
    unit: Unit,
    ours: Sequence[Diagnostic],
    theirs: Sequence[Diagnostic] | None,
    context: Context | None = None,
) -> list[Diagnostic]:
    """`ours` is from the parser and name resolution; `theirs` from ptxas, or None where there is none."""
    if theirs is not None and not any(d.code == _PTXAS_ERROR for d in theirs):
        return list(theirs)
    return [*ours, *(theirs or ())]
