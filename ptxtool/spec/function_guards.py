"""Wrappers that keep a NumPy function from overwriting its arguments or outgrowing the limits."""

from collections.abc import Callable
from typing import Any

from ptxtool.core.expression_operators import Function, as_operand, check_array_size, check_broadcast

_WORD_POSITIONS = {
    "astype": (1,),
    "convolve": (2,),
    "correlate": (2,),
    "einsum": (0,),
    "norm": (1,),
    "pad": (2,),
    "searchsorted": (2,),
    "view": (1, 2),
}
_WORD_OPTIONS = ("dtype", "kind", "mode", "ord", "order", "side", "source")


def at_most(count: int, function: Function) -> Function:
    """NumPy would take a further argument as the array to overwrite."""

    def call(*arguments: Any, **options: Any) -> Any:
        if len(arguments) > count:
            raise TypeError(f"it takes {count} argument{'s' if count > 1 else ''} by position")
        return function(*arguments, **options)

    return call


def broadcasting(function: Function, most_arguments: int) -> Function:
    def call(*arguments: Any, **options: Any) -> Any:
        if "where" in options:
            raise TypeError("`where=` leaves elements unset; write `where(condition, a, b)`")
        check_broadcast(*arguments, *options.values())
        return function(*arguments, **options)

    return at_most(most_arguments, call)


def bounded(function: Function, result_shape: Callable[..., Any]) -> Function:
    def call(*arguments: Any, **options: Any) -> Any:
        check_array_size(result_shape(*arguments, **options))
        return function(*arguments, **options)

    return call


def numbers_only(name: str, function: Function) -> Function:
    """Text gets through only where the function takes a word, such as a mode, and no object gets out."""
    word_position = _WORD_POSITIONS.get(name, ())

    def call(*arguments: Any, **options: Any) -> Any:
        def taken(place: int | str, value: Any) -> Any:
            is_word = isinstance(value, str) and (place in word_position or place in _WORD_OPTIONS)
            return value if is_word else as_operand(value)

        positional = [taken(*pair) for pair in enumerate(arguments)]
        result = function(*positional, **{key: taken(key, value) for key, value in options.items()})
        if hasattr(result, "dtype") and result.dtype.hasobject:
            raise TypeError("an array cannot hold None or `...`")
        return result

    return call
