"""The values of the macro language: how they print, how `-D` spells them, and its own functions."""

import math
import struct
from typing import Any

from ptxtool.core.expressions import ExpressionError, evaluate

Define = int | float | str | bool

MAX_PRINTED_ITEMS = 4096


def printed(value: Any) -> str:
    """As PTX spells it. Raises ValueError for what has no spelling."""
    if isinstance(value, str):
        return value
    if isinstance(value, int):
        return str(int(value))
    if isinstance(value, float):
        return repr(value) if math.isfinite(value) else _f64(value)
    if not isinstance(value, list | tuple | range):
        raise ValueError(f"`{value}` cannot be written in PTX")
    if value[MAX_PRINTED_ITEMS:]:
        raise ValueError(f"this sequence is over the limit of {MAX_PRINTED_ITEMS:,} items")
    items = ", ".join(map(printed, value))
    return f"[{items}]" if isinstance(value, list) else items


def from_define(value: Define) -> Any:
    """Text such as `128`, `1 << 10` or `true` means what it says; any other word stays a word."""
    if not isinstance(value, str):
        return value
    if value.lower() in ("true", "false"):
        return value.lower() == "true"
    if value.isidentifier() and value != "inf":
        return value
    try:
        return evaluate(value, {}, FUNCTIONS, integer_division=True)
    except ExpressionError:
        return value


def _f32(value: float) -> str:
    try:
        return "0f" + struct.pack(">f", float(value)).hex().upper()
    except OverflowError:
        raise ValueError("it is too large for an f32") from None


def _f64(value: float) -> str:
    return "0d" + struct.pack(">d", float(value)).hex().upper()


def _hex(value: int) -> str:
    return hex(value).upper().replace("X", "x")


FUNCTIONS = {"f32": _f32, "f64": _f64, "hex": _hex}
