"""Keeps the analyses linear: a few shapes of control flow are quadratic however they are done."""

_STEPS_FOR_EACH_OP = 30
_STEPS_AT_LEAST = 200_000


class TooTangledError(Exception):
    """Thousands of nested loops, or of paths into one label that each leave thousands of values."""


class Budget:
    def __init__(self, op_count: int) -> None:
        self._left = _STEPS_AT_LEAST + _STEPS_FOR_EACH_OP * op_count

    def spend(self, steps: int = 1) -> None:
        self._left -= steps
        if self._left < 0:
            raise TooTangledError
