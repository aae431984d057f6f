"""The NumPy functions that a spec's expressions may call, each held to the limit on array size."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ptxtool.core.dtypes import DTYPES, DType, find_dtype
from ptxtool.core.expression_operators import (
    SCALAR_FUNCTIONS,
    Function,
    broadcast_shape,
    matrix_product,
    shape_of,
)
from ptxtool.spec.function_guards import at_most, bounded, broadcasting, numbers_only

_NUMPY_REDUCTIONS = (
    "all", "amax", "amin", "any", "argmax", "argmin", "argsort", "count_nonzero", "cumprod", "cumsum", "mean",
    "median", "nanmax", "nanmean", "nanmin", "nansum", "prod", "sort", "std", "sum", "var",
)  # fmt: skip
_REARRANGEMENTS = (
    "diagonal", "expand_dims", "flatnonzero", "flip", "moveaxis", "nonzero", "ravel", "reshape", "roll",
    "searchsorted", "squeeze", "swapaxes", "take_along_axis", "transpose", "unique",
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
    if dtype == "pred":
        return np.not_equal(x, 0)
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


def _diff(x: Any, n: int = 1, axis: int = -1, **ends: Any) -> Any:
    """NumPy goes on differencing an empty array, `n` times."""
    return np.diff(x, min(n, np.shape(x)[axis] + sum(map(_size, ends.values()))), axis, **ends)


def _split(x: Any, parts: Any, axis: int = 0) -> Any:
    if not shape_of(parts) and parts > np.shape(x)[axis]:
        raise ValueError("there are more parts than elements")
    return np.split(x, parts, axis)


def _taking_dtype(name: str, function: Function) -> Function:
    """To NumPy `u8` means eight bytes, so no dtype name may reach it."""
    position = _DTYPE_POSITIONS.get(name)

    def call(*arguments: Any, dtype: Any = None, **options: Any) -> Any:
        if position is not None and len(arguments) == position + 1:
            arguments, dtype = arguments[:position], arguments[position]
        if dtype is not None and (name in _UFUNCS or name == "einsum"):  # these compute in the dtype
            arguments = tuple(_astype(item, dtype) if shape_of(item) else item for item in arguments)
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


_UFUNCS = {name: ufunc for name, ufunc in vars(np).items() if isinstance(ufunc, np.ufunc)}

ELEMENTWISE: Mapping[str, Function] = {
    **{name: broadcasting(ufunc, ufunc.nin) for name, ufunc in _UFUNCS.items() if ufunc.signature is None},
    **{name: _cast_to(dtype) for dtype in DTYPES.values() for name in (dtype.name, dtype.numpy_name)},
    "astype": _astype,
    "clip": broadcasting(np.clip, 3),
    "copy": lambda x: x,
    "erf": np.vectorize(math.erf, otypes=[float]),
    "isclose": broadcasting(np.isclose, 4),
    "nan_to_num": lambda x, **values: np.nan_to_num(x, **{**values, "copy": True}),
    "relu": lambda x: np.maximum(x, 0),
    "round": lambda x, decimals=0: np.round(x, decimals),
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "where": broadcasting(np.where, 3),
}

_GROWING: Mapping[str, Function] = {
    **{
        name: bounded(getattr(np, name), lambda parts, axis=0: [sum(map(_size, parts))])
        for name in ("column_stack", "concatenate", "hstack", "stack", "vstack")
    },
    **{
        name: bounded(getattr(np, name), lambda a, v, mode=None: [_size(a) + _size(v)])
        for name in ("convolve", "correlate")
    },
    "append": bounded(np.append, lambda x, more, axis=None: [_size(x) + _size(more)]),
    "arange": bounded(np.arange, _arange_shape),
    "bincount": bounded(np.bincount, lambda x, weights=None, minlength=0: [max(np.max(x), minlength)]),
    "broadcast_to": bounded(np.broadcast_to, lambda x, shape: _lengths(shape)),
    "diag": bounded(np.diag, lambda x, k=0: [len(x) + abs(k)] * (2 if np.ndim(x) == 1 else 1)),
    "dot": bounded(np.dot, lambda a, b: [*shape_of(a)[:-1], *shape_of(b)[:-2], *shape_of(b)[1:][-1:]]),
    "einsum": bounded(lambda *arguments: np.einsum(*arguments, optimize=True), _einsum_shape),
    "eye": bounded(np.eye, lambda n, m=None, k=0: [n, m or n]),
    "full": bounded(np.full, lambda shape, fill_value: _lengths(shape)),
    "linspace": bounded(np.linspace, lambda start, stop, num=50, **_: [num, _size(start), _size(stop)]),
    "ones": bounded(np.ones, _lengths),
    "outer": bounded(np.outer, lambda a, b: [_size(a), _size(b)]),
    "pad": bounded(np.pad, lambda x, width, *_, **__: [n + 2 * int(np.max(width)) for n in shape_of(x)]),
    "repeat": bounded(np.repeat, lambda x, repeats, axis=None: [_size(x), math.ceil(np.mean(repeats))]),
    "take": bounded(np.take, lambda x, at, axis=None: [_size(at), _size(x) // _axis_length(x, axis)]),
    "tile": bounded(np.tile, lambda x, reps: [_size(x), *_lengths(reps)]),
    "tril": bounded(np.tril, lambda x, k=0: shape_of(x) * (2 if np.ndim(x) == 1 else 1)),
    "triu": bounded(np.triu, lambda x, k=0: shape_of(x) * (2 if np.ndim(x) == 1 else 1)),
    "zeros": bounded(np.zeros, _lengths),
}


def _axis_length(x: Any, axis: int | None) -> int:
    return max(1, _size(x) if axis is None else shape_of(x)[axis])


_OTHERS: Mapping[str, Function] = {
    **{name: at_most(2, getattr(np, name)) for name in _NUMPY_REDUCTIONS},
    **{name: getattr(np, name) for name in _REARRANGEMENTS},
    "array": lambda items: np.array(items),
    "asarray": lambda items: np.array(items),
    "diff": _diff,
    "flatten": np.ravel,
    "full_like": lambda x, value: np.full(shape_of(x), value),
    "matmul": lambda a, b: matrix_product(np.asarray(a), np.asarray(b)),
    "max": _extreme(np.max, ELEMENTWISE["maximum"]),
    "min": _extreme(np.min, ELEMENTWISE["minimum"]),
    "norm": np.linalg.norm,
    "ones_like": _like(1),
    "softmax": _softmax,
    "split": _split,
    "trace": at_most(4, np.trace),
    "view": _view,
    "zeros_like": _like(0),
}
_DTYPE_POSITIONS = {"array": 1, "asarray": 1, "full": 2, "ones": 1, "zeros": 1}


def _ufunc_methods() -> Iterator[tuple[str, Function]]:
    for name, ufunc in _UFUNCS.items():
        if (ufunc.nin, ufunc.nout, ufunc.signature) == (2, 1, None):
            yield f"{name}.accumulate", at_most(2, ufunc.accumulate)
            yield f"{name}.outer", bounded(ufunc.outer, lambda a, b: [_size(a), _size(b)])
            yield f"{name}.reduce", at_most(2, ufunc.reduce)


def _functions() -> dict[str, Function]:
    unguarded = {**ELEMENTWISE, **_GROWING, **_OTHERS, **dict(_ufunc_methods())}
    functions = {name: numbers_only(name, function) for name, function in unguarded.items()}
    for name in functions.keys() - {"astype", "view"}:
        functions[name] = _taking_dtype(name, functions[name])
    for name in functions.keys() & SCALAR_FUNCTIONS.keys():
        functions[name] = _scalars_first(SCALAR_FUNCTIONS[name], functions[name])
    return functions | {f".{name}": _packing(functions[name]) for name in ("reshape", "transpose")}


ARRAY_FUNCTIONS: Mapping[str, Function] = _functions()
