"""How far an approximate instruction may stray: the manual's bounds. All else must match bit for bit."""

import re
from functools import partial

import ml_dtypes
import numpy as np

from tests.conformance.operands import NATIVE, values_of


def _ulp(values, type):
    info = ml_dtypes.finfo(NATIVE[type])
    return np.ldexp(1.0, np.maximum(np.frexp(values)[1] - 1, info.minexp) - info.nmant)


def _ulps(count, type="f32"):
    return lambda x, y: count * _ulp(y, type)


def _relative(exponent):
    return lambda x, y: 2.0**exponent * np.abs(y)


# From the first operand x and the result y, the greatest error.
_BOUNDS = {
    r"rcp\.approx.*f32": _ulps(1),
    r"(ex2\.approx|div\.approx|div\.full).*f32": _ulps(2),
    r"sqrt\.approx": _relative(-23),
    r"rsqrt\.approx.*f32": _relative(-22.9),
    r"(sin|cos)\.approx": lambda x, y: np.where(np.abs(x) <= 2 * np.pi, 2**-20.5, 2**-14.7),
    r"lg2\.approx": lambda x, y: np.where((x > 0.5) & (x < 2), 2.0**-22, 2.0**-22 * np.abs(y)),
    r"tanh\.approx\.f32": _relative(-11),
    r"tanh\.approx\.f16": lambda x, y: 2**-10.987,
    r"tanh\.approx\.bf16": lambda x, y: 2.0**-8,
    r"ex2\.approx\.f16": _relative(-9.9),
    r"ex2\.approx\.ftz\.bf16": _relative(-7),
    # The manual gives no figure for these two: the last place of the bits that each one computes.
    r"(rcp|rsqrt)\.approx\.ftz\.f64": _ulps(2**32, "f64"),
    r"rsqrt\.approx\.f64": _ulps(1, "f64"),
}


def _within(bound, type, operand, ours, theirs):
    x, y, measured = (values_of(bits, type) for bits in (operand, ours, theirs))
    # The bound is from the true value, which our answer is the rounding of.
    close = np.abs(y - measured) <= bound(x, y) + _ulp(y, type) / 2
    same = ours.view(f"u{ours.nbytes // y.size}") == theirs.view(f"u{ours.nbytes // y.size}")
    is_ordinary = np.isfinite(x) & (x != 0) & np.isfinite(y)
    return (same | close & is_ordinary).reshape(len(ours), -1).all(axis=1)


def judge(instruction, type, operand):
    for pattern, bound in _BOUNDS.items():
        if re.match(pattern, instruction):
            return partial(_within, bound, type.removesuffix("x2"), operand)
    return np.equal
