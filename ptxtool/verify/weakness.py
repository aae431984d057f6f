"""The warning for a tolerance so loose that a kernel which computes nothing would pass."""

from collections.abc import Callable

import numpy as np

from ptxtool.core.diagnostics import Diagnostic, Severity
from ptxtool.launch import Array
from ptxtool.verify.compare import passing
from ptxtool.verify.reference import Expected

_FIRST_LOOK = 4096  # elements; nearly every idle answer is ruled out within them


def weak_tolerance(expected: Expected, before: Array) -> Diagnostic | None:
    """An idle answer that is exactly right, as zeros are for a zero fill, is not the tolerance's fault."""
    if expected.bound.is_exact or not any(claim.values.size for claim in expected.claims):
        return None
    claim = max(expected.claims, key=lambda claim: claim.values.size)
    wanted = claim.values.reshape(-1)
    finite = np.isfinite(wanted)
    with np.errstate(all="ignore"):
        mean = float(np.mean(wanted, where=finite)) if finite.any() else 0.0
    varies = finite.any() and bool(np.any(finite & (wanted != wanted[np.argmax(finite)])))
    idle_answers: dict[str, Callable[[], Array]] = {
        "all zeros": lambda: np.broadcast_to(0.0, wanted.shape),
        f"the constant {mean:.3g}": lambda: np.broadcast_to(mean, wanted.shape) if varies else wanted,
        "the buffer left untouched": lambda: np.reshape(before[claim.index], -1),
    }
    for idle, make in list(idle_answers.items())[: 2 if expected.buffer.is_poisoned else 3]:
        if _passes_though_wrong(make(), wanted, expected):
            return Diagnostic(
                "weak-tolerance",
                f"{idle} would also pass as `{expected.buffer.name}`, within {expected.bound.description}",
                expected.bound.span or expected.span,
                "Tighten the tolerance, or choose inputs that spread the output wider.",
                Severity.WARNING,
            )
    return None


def _passes_though_wrong(answer: Array, wanted: Array, expected: Expected) -> bool:
    dtype = expected.buffer.dtype
    for part in (slice(_FIRST_LOOK), slice(None)):
        passes, errors = passing(dtype.narrow(answer[part]), wanted[part], expected.bound, dtype)
        if not passes.all():
            return False
    return bool(errors.any()) and not np.array_equal(dtype.narrow(answer), dtype.narrow(wanted), True)
