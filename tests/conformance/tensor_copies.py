"""Probes of tiled tensor copies: loads into a marked tile, and stores and reductions into a marked tensor."""

from dataclasses import dataclass

import numpy as np

from ptxtool.launch import Pointer, TensorMap
from tests.conformance.operands import NATIVE, bits_of, width
from tests.conformance.probe import Probe

_TILE_BYTES = 2048


@dataclass(frozen=True)
class Copy:
    """Innermost dimension first."""

    dims: tuple[int, ...]
    box: tuple[int, ...]
    corner: tuple[int, ...]
    type: str = "u16"
    swizzle: int = 0
    element_strides: tuple[int, ...] = ()
    fill_nan: bool = False
    start: int = 0  # in the tile
    reduction: str = ""

    @property
    def element_bytes(self):
        return 1 if self.type == "u8" else width(self.type) // 8

    @property
    def steps(self):
        return self.element_strides or (1,) * len(self.dims)

    @property
    def extents(self):
        """In bytes, of a row padded to a multiple of 16, then of each larger slice."""
        row = -(-self.dims[0] * self.element_bytes // 16) * 16
        return np.cumprod([row, *self.dims[1:]]).tolist()

    @property
    def box_bytes(self):
        sides = (-(-side // step) for side, step in zip(self.box, self.steps, strict=True))
        return int(np.prod(list(sides))) * self.element_bytes

    def numbered(self, size, first):
        numbers = np.arange(size // self.element_bytes) + first
        return (
            bits_of(numbers % 251, self.type)
            if self.type in NATIVE
            else numbers.astype(f"u{self.element_bytes}")
        )


_BOTH_WAYS = [
    Copy((100,), (32,), (8,)),
    Copy((100,), (32,), (88,)),
    Copy((40, 9), (16, 4), (16, 2)),
    Copy((40, 9), (32, 4), (16, 7)),
    Copy((37, 9), (32, 4), (16, 1)),
    Copy((21, 5), (32, 4), (0, 3), "u8"),
    *(Copy((64, 12), (span // 2, 11), (0, 0), swizzle=span) for span in (32, 64, 128)),
    *(Copy((64, 12), (span // 2, 8), (8, 6), swizzle=span, start=384) for span in (32, 64, 128)),
    *(Copy((64, 12), (row // 2, 9), (0, 1), swizzle=span) for row, span in ((16, 32), (32, 64), (48, 128))),
    Copy((8, 5, 4), (8, 3, 2), (0, 3, 1), "u32"),
    Copy((4, 3, 4, 3), (4, 2, 3, 2), (2, 1, 0, 1), "u64", swizzle=32),
    Copy((8, 3, 2, 3, 3), (8, 2, 2, 2, 2), (0, 1, 0, 2, 1)),
    Copy((16, 12, 5), (16, 7, 4), (0, 1, 2), element_strides=(1, 3, 2)),
    Copy((16, 4), (16, 2), (32, 9)),
]
_LOADS = [
    Copy((40, 9), (32, 4), (-8, -2)),
    *(Copy((13, 3), (16, 4), (0, -1), type, fill_nan=True) for type in ("f16", "bf16", "f32", "f64")),
]
_REDUCTIONS = [
    Copy((24, 5), (16, 4), (16, 2), type, reduction=operation)
    for operation, types in {"add": "u32 f16 bf16 f32", "min": "s32 f16", "xor": "u64", "inc": "u32"}.items()
    for type in types.split()
]


def _address_of_map(probe, copy, pointer):
    fields = (copy.dims, tuple(copy.extents[:-1]), copy.box, copy.steps, copy.swizzle)
    name = probe.tensor_map(TensorMap(pointer, copy.type, *fields, fill_nan=copy.fill_nan))
    probe.add(f"mov.u64 %map, {name};", "cvta.param.u64 %map, %map;")
    return f"[%map, {{{', '.join(map(str, copy.corner))}}}]"


def loads(name, copies):
    probe = Probe(name, 128)
    probe.add(".reg .u64 %map;", ".reg .pred %ready;", "@%first mbarrier.init.shared.b64 [barrier], 1;")
    for turn, copy in enumerate(copies):
        tensor = _address_of_map(
            probe, copy, Pointer("inputs", probe.input(copy.numbered(copy.extents[-1], 1)))
        )
        probe.fill_tile(np.full(_TILE_BYTES, 0xEE, np.uint8))
        probe.add(
            f"@%first mbarrier.arrive.expect_tx.shared.b64 _, [barrier], {copy.box_bytes};",
            f"@%first cp.async.bulk.tensor.{len(copy.dims)}d.shared::cluster.global"
            f".mbarrier::complete_tx::bytes [%tile+{copy.start}], {tensor}, [barrier];",
            f"wait{turn}:",
            f"mbarrier.try_wait.parity.shared.b64 %ready, [barrier], {turn % 2};",
            f"@!%ready bra wait{turn};",
        )
        probe.keep_tile(f"load {copy}", _TILE_BYTES, f"u{copy.element_bytes}")
    return probe


def stores(name, copies):
    probe = Probe(name, 128)
    probe.add(".reg .u64 %map;")
    for copy in copies:
        offset = probe.output(f"store {copy}", copy.numbered(copy.extents[-1], 30))
        tensor = _address_of_map(probe, copy, Pointer("outputs", offset))
        probe.fill_tile(copy.numbered(_TILE_BYTES, 10000))
        opcode, operation = ("cp.reduce", f".{copy.reduction}") if copy.reduction else ("cp", "")
        probe.add(
            f"@%first {opcode}.async.bulk.tensor.{len(copy.dims)}d.global.shared::cta{operation}.bulk_group "
            f"{tensor}, [%tile+{copy.start}];",
            "cp.async.bulk.commit_group;",
            "cp.async.bulk.wait_group 0;",
        )
    return probe


def tensor_loads():
    return loads("tensor_loads", _BOTH_WAYS + _LOADS)


def tensor_stores():
    return stores("tensor_stores", _BOTH_WAYS)


def tensor_reductions():
    return stores("tensor_reductions", _REDUCTIONS)
