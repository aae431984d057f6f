"""Judging the outputs of one run. Guard bands and unchanged inputs are the back end's to check."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from ptxtool.core.diagnostics import Diagnostic
from ptxtool.launch import Array, Outcome
from ptxtool.spec.buffers import BufferPlan
from ptxtool.spec.inputs import Inputs
from ptxtool.verify.compare import Comparison, compare, differing, largest_difference
from ptxtool.verify.mismatch import Mismatch
from ptxtool.verify.reference import Expected
from ptxtool.verify.tolerance import EXACT
from ptxtool.verify.weakness import weak_tolerance


@dataclass(frozen=True)
class Verdict:
    diagnostics: tuple[Diagnostic, ...]
    max_abs_error: float | None  # None where a wrong element is NaN or infinite
    checked_elements: int
    total_elements: int


def judge(outcome: Outcome, inputs: Inputs, expectations: Mapping[str, Expected]) -> Verdict:
    diagnostics: list[Diagnostic] = []
    worst, checked, total = 0.0, 0, 0
    for name, buffer in inputs.plan.outputs.items():
        output, before = outcome.outputs[name].reshape(buffer.shape), inputs.arrays[name]
        if buffer.same_as is None:
            expected = expectations[name]
            comparison, bound, span = compare(output, before, expected), expected.bound, expected.span
        else:
            comparison = _against_twin(output, outcome.outputs[buffer.same_as], buffer)
            bound, span = EXACT, buffer.same_as.span
        if len(comparison.positions):
            mismatch = Mismatch(buffer, output, before, comparison, bound, outcome.writer_of)
            diagnostics.append(mismatch.diagnostic(span))
        elif buffer.same_as is None and (warning := weak_tolerance(expected, before)):
            diagnostics.append(warning)
        worst = max(worst, comparison.max_abs_error)
        checked, total = checked + comparison.checked_count(buffer.size), total + buffer.size
    if total and not checked:
        message = "the reference samples no element at all"
        cure = "Give `sample.at` an index that picks some."
        span = next(iter(expectations.values())).span
        diagnostics.append(Diagnostic("nothing-to-verify", message, span, cure, blocks_job=True))
    return Verdict(tuple(diagnostics), worst if math.isfinite(worst) else None, checked, total)


def _against_twin(output: Array, twin: Array, buffer: BufferPlan) -> Comparison:
    positions = differing(output, twin, buffer.dtype)
    got, wanted = (array.reshape(-1)[positions] for array in (output, twin))
    return Comparison(
        positions, buffer.dtype.widen(wanted), None, largest_difference(got, wanted, buffer.dtype)
    )
