"""Which global bytes a tiled tensor copy pairs with which shared bytes."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache, reduce

import numpy as np

from ptxtool.backends.emulator.semantics.floats import OUT_OF_BOUNDS_NAN
from ptxtool.backends.emulator.semantics.model import Array, Box, InvalidOperand
from ptxtool.backends.emulator.semantics.swizzle import CHUNK, swizzled
from ptxtool.backends.emulator.semantics.tensor_maps import Tensor, decode_tensor_map

_SHARED_ALIGNMENT = 128
_NAN_FILL = np.full(CHUNK // 2, OUT_OF_BOUNDS_NAN, np.uint16).view(np.uint8)
_ZERO_FILL = np.zeros(CHUNK, np.uint8)


@lru_cache(maxsize=64)
def _steps(tensor: Tensor, piece_bytes: int) -> tuple[list[Array], Array]:
    """How far from the box's corner each piece is: in elements along each dimension, and in global bytes."""
    strides = (piece_bytes // tensor.strides[0], *tensor.element_strides[1:])
    steps = [np.arange(0, side, stride) for side, stride in zip(tensor.box, strides, strict=True)]
    along = [step * stride for step, stride in zip(steps, tensor.strides, strict=True)]
    return steps, reduce(np.add.outer, reversed(along)).ravel()


@lru_cache(maxsize=256)
def _shared_addresses(tensor: Tensor, piece_bytes: int, start: int) -> Array:
    steps, offsets = _steps(tensor, piece_bytes)
    row, piece = np.divmod(np.arange(len(offsets)), len(steps[0]))
    pitch = tensor.swizzle or tensor.box[0] * tensor.strides[0]
    addresses = swizzled(start + row * pitch + piece * piece_bytes, tensor.swizzle)
    addresses.flags.writeable = False
    return addresses


def _check(tensor: Tensor, coordinates: Sequence[int], shared_address: int, stores: bool) -> None:
    if len(coordinates) != len(tensor.dims):
        raise InvalidOperand(
            f"the copy is .{len(coordinates)}d, but its tensor map has {len(tensor.dims)} dimensions"
        )
    if stores and min(coordinates) < 0:
        raise InvalidOperand(
            f"a coordinate is {min(coordinates)}, but only a load may start before the tensor"
        )
    if shared_address % _SHARED_ALIGNMENT:
        raise InvalidOperand(f"the box's shared address, {shared_address:#x}, is not a multiple of 128")
    if coordinates[0] * tensor.strides[0] % CHUNK:
        raise InvalidOperand(
            f"the innermost coordinate, {coordinates[0]}, is not a multiple of 16 bytes "
            f"({CHUNK // tensor.strides[0]} elements)"
        )


def tensor_box(
    encoded: bytes, coordinates: Sequence[int], shared_address: int, *, stores: bool = False
) -> Box:
    """`coordinates` are signed, innermost first. `shared_address` is within the block's own window."""
    tensor = decode_tensor_map(encoded)
    corner = [int(coordinate) for coordinate in coordinates]
    _check(tensor, corner, shared_address, stores)
    element_bytes = tensor.strides[0]
    cuts_a_chunk = tensor.dims[0] * element_bytes % CHUNK and corner[0] + tensor.box[0] > tensor.dims[0]
    # A load fills element by element, but a store writes all 16 bytes in which a row of the tensor ends.
    piece_bytes = element_bytes if cuts_a_chunk and not stores else CHUNK
    steps, offsets = _steps(tensor, piece_bytes)
    within = [
        (step >= -at) & (step < size - at) for step, at, size in zip(steps, corner, tensor.dims, strict=True)
    ]
    start = tensor.address + sum(at * stride for at, stride in zip(corner, tensor.strides, strict=True))
    return Box(
        type=tensor.type,
        piece_bytes=piece_bytes,
        shared_addresses=_shared_addresses(tensor, piece_bytes, int(shared_address)),
        global_addresses=offsets + np.uint64(start % 2**64).view(np.int64),
        inside=reduce(np.logical_and.outer, reversed(within)).ravel(),
        fill=(_NAN_FILL if tensor.fill_nan else _ZERO_FILL)[:piece_bytes],
    )
