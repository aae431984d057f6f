"""The NumPy functions that a spec's expressions may call, each held to the limit on array size."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ptxtool.core.dtypes import DTYPES, DType, find_dtype
from ptxtool.core.expression_operators import (
    SCALAR_FUNCTIONS,
    Function,
    broadcast_shape,
    check_array_size,
    matrix_product,
    shape_of,
)

_NUMPY_REDUCTIONS = (
    "all", "any", "argmax", "argmin", "argsort", "cumprod", "cumsum", "mean", "prod", "sort", "std", "sum",
    "var",
)  # fmt: skip
_REARRANGEMENTS = (
    "diff", "expand_dims", "flip", "moveaxis", "ravel", "reshape", "roll", "squeeze", "swapaxes",
    "take_along_axis", "transpose",
)  # fmt: skip
REDUCTIONS = frozenset({*_NUMPY_REDUCTIONS, "max", "min", "norm", "softmax"})  # each works along an `axis`


def _dtype(name: Any) -> DType:
    dtype = find_dtype(str(name))
    if dtype is None:
        raise ValueError(f"`{name}` is not a dtype")
    return dtype


def _size(value: Any) -> int:
    return math.prod(shape_of(value))


def _lengths(shape: Any) -> list[int]:
    return [int(length) for length in np.ravel(shape)]


def _astype(x: Any, dtype: Any) -> Any:
    """Rounds to a dtype; floats then widen again, so that what follows is still computed in f64."""
    return _dtype(dtype).widen(_dtype(dtype).narrow(x))


def _view(x: Any, dtype: Any, source: Any = None) -> Any:
    target, x = _dtype(dtype), np.asarray(x)
    if source is None:
        source = f"{'f' if x.dtype.kind == 'f' else 'u'}{8 * target.size}"
    return target.widen(np.ascontiguousarray(_dtype(source).narrow(x)).view(target.numpy))


def _softmax(x: Any, axis: int = -1) -> Any:
    powers = np.exp(x - np.max(x, axis=axis, keepdims=True))
    return powers / np.sum(powers, axis=axis, keepdims=True)


def _extreme(reduce: Function, pairwise: Function) -> Function:
    """`max(x, 1)` is along an axis, as in NumPy; any other pair is compared element by element."""

    def extreme(x: Any, other: Any = None, **options: Any) -> Any:
        if other is None:
            return reduce(x, **options)
        return reduce(x, other, **options) if shape_of(x) and isinstance(other, int) else pairwise(x, other)

    return extreme


def _broadcasting(function: Function, most_arguments: int) -> Function:
    def call(*arguments: Any, **options: Any) -> Any:
        if len(arguments) > most_arguments:
            raise TypeError(f"it takes {most_arguments} argument{'s' if most_arguments > 1 else ''}")
        check_array_size(broadcast_shape(*map(shape_of, [*arguments, *options.values()])))
        return function(*arguments, **options)

    return call


def _bounded(function: Function, result_shape: Callable[..., Any]) -> Function:
    def call(*arguments: Any, **options: Any) -> Any:
        check_array_size(result_shape(*arguments, **options))
        return function(*arguments, **options)

    return call


def _arange_shape(start: float, stop: float | None = None, step: float = 1) -> list[int]:
    return [math.ceil((start if stop is None else stop - start) / step)]


def _einsum_shape(subscripts: str, *operands: Any) -> list[int]:
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    lengths: dict[str, int] = {}
    batches = []
    for term, operand in zip(inputs.split(","), operands, strict=True):
        head, _, tail = term.partition("...")
        shape = shape_of(operand)
        lengths |= dict(zip(head, shape, strict=False)) | dict(zip(tail[::-1], shape[::-1], strict=False))
        batches.append(shape[len(head) : len(shape) - len(tail)])
    kept = output if arrow else [letter for letter in lengths if inputs.count(letter) == 1]
    return [*broadcast_shape(*batches), *(lengths.get(letter, 1) for letter in kept)]


def _taking_dtype(function: Function, position: int | None = None) -> Function:
    """To NumPy `u8` means eight bytes, so no dtype name may reach it."""

    def call(*arguments: Any, dtype: Any = None, **options: Any) -> Any:
        if position is not None and len(arguments) > position:
            arguments, dtype = arguments[:position], arguments[position]
        result = function(*arguments, **options)
        return result if dtype is None else _astype(result, dtype)

    return call


def _scalars_first(scalar: Function, array: Function) -> Function:
    def call(*arguments: Any, **options: Any) -> Any:
        has_array = options or any(shape_of(argument) for argument in arguments)
        return (array if has_array else scalar)(*arguments, **options)

    return call


def _packing(function: Function) -> Function:
    """As a method, `reshape` takes its lengths one by one too."""
    return lambda x, *items: function(x, *items) if len(items) < 2 else function(x, items)


def _cast_to(dtype: DType) -> Function:
    return lambda x: _astype(x, dtype.name)


def _like(value: float) -> Function:
    return lambda x: np.full(shape_of(x), value)


ELEMENTWISE: Mapping[str, Function] = {
    **{
        name: _broadcasting(ufunc, ufunc.nin)
        for name, ufunc in vars(np).items()
        if isinstance(ufunc, np.ufunc) and ufunc.signature is None
    },
    **{name: _cast_to(dtype) for dtype in DTYPES.values() for name in (dtype.name, dtype.numpy_name)},
    "astype": _astype,
    "clip": _broadcasting(np.clip, 3),
    "erf": np.vectorize(math.erf, otypes=[float]),
    "round": lambda x, decimals=0: np.round(x, decimals),
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "where": _broadcasting(np.where, 3),
}

_GROWING: Mapping[str, Function] = {
    "arange": _bounded(np.arange, _arange_shape),
    "bincount": _bounded(np.bincount, lambda x, weights=None, minlength=0: [max(np.max(x), minlength)]),
    "broadcast_to": _bounded(np.broadcast_to, lambda x, shape: _lengths(shape)),
    "concatenate": _bounded(np.concatenate, lambda parts, axis=0: [sum(map(_size, parts))]),
    "diag": _bounded(np.diag, lambda x, k=0: [len(x) + abs(k)] * (2 if np.ndim(x) == 1 else 1)),
    "dot": _bounded(np.dot, lambda a, b: [*shape_of(a)[:-1], *shape_of(b)[:-2], *shape_of(b)[1:][-1:]]),
    "einsum": _bounded(lambda *arguments: np.einsum(*arguments, optimize=True), _einsum_shape),
    "eye": _bounded(np.eye, lambda n, m=None, k=0: [n, m or n]),
    "full": _bounded(np.full, lambda shape, fill_value: _lengths(shape)),
    "linspace": _bounded(np.linspace, lambda start, stop, num=50, **_: [num, _size(start), _size(stop)]),
    "ones": _bounded(np.ones, _lengths),
    "outer": _bounded(np.outer, lambda a, b: [_size(a), _size(b)]),
    "pad": _bounded(np.pad, lambda x, width, *_, **__: [n + 2 * int(np.max(width)) for n in shape_of(x)]),
    "repeat": _bounded(np.repeat, lambda x, repeats, axis=None: [_size(x), math.ceil(np.mean(repeats))]),
    "stack": _bounded(np.stack, lambda parts, axis=0: [sum(map(_size, parts))]),
    "take": _bounded(np.take, lambda x, at, axis=None: [_size(at), _size(x) // _axis_length(x, axis)]),
    "tile": _bounded(np.tile, lambda x, reps: [_size(x), *_lengths(reps)]),
    "tril": _bounded(np.tril, lambda x, k=0: shape_of(x) * (2 if np.ndim(x) == 1 else 1)),
    "triu": _bounded(np.triu, lambda x, k=0: shape_of(x) * (2 if np.ndim(x) == 1 else 1)),
    "zeros": _bounded(np.zeros, _lengths),
}


def _axis_length(x: Any, axis: int | None) -> int:
    return max(1, _size(x) if axis is None else shape_of(x)[axis])


_OTHERS: Mapping[str, Function] = {
    **{name: getattr(np, name) for name in (*_NUMPY_REDUCTIONS, *_REARRANGEMENTS)},
    "array": lambda items: np.array(items),
    "asarray": lambda items: np.array(items),
    "flatten": np.ravel,
    "full_like": lambda x, value: np.full(shape_of(x), value),
    "matmul": lambda a, b: matrix_product(np.asarray(a), np.asarray(b)),
    "max": _extreme(np.max, ELEMENTWISE["maximum"]),
    "min": _extreme(np.min, ELEMENTWISE["minimum"]),
    "norm": np.linalg.norm,
    "ones_like": _like(1),
    "softmax": _softmax,
    "view": _view,
    "zeros_like": _like(0),
}
_DTYPE_POSITIONS = {"array": 1, "asarray": 1, "full": 2, "ones": 1, "zeros": 1}


def _functions() -> dict[str, Function]:
    functions = {**ELEMENTWISE, **_GROWING, **_OTHERS}
    for name in functions.keys() - {"astype", "view"}:
        functions[name] = _taking_dtype(functions[name], _DTYPE_POSITIONS.get(name))
    for name in functions.keys() & SCALAR_FUNCTIONS.keys():
        functions[name] = _scalars_first(SCALAR_FUNCTIONS[name], functions[name])
    return functions | {".reshape": _packing(np.reshape), ".transpose": _packing(np.transpose)}


ARRAY_FUNCTIONS: Mapping[str, Function] = _functions()
