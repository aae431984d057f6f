"""How many warps of a kernel one multiprocessor can hold, by the rules of CUDA's occupancy calculator."""

from typing import NamedTuple

from ptxtool.core.targets import Arch
from ptxtool.toolchain.binary import Resources

WARP = 32
_MAX_BLOCK = 1024
_PARTITIONS = 4  # each has a quarter of the register file, and a warp lives in one
_PARTITION_REGISTERS = 65_536 // _PARTITIONS
_REGISTER_GRAIN = 256  # per warp


class Multiprocessor(NamedTuple):
    warps: int
    blocks: int
    shared_kib: int


_MULTIPROCESSORS = {
    50: Multiprocessor(64, 32, 64),
    52: Multiprocessor(64, 32, 96),
    61: Multiprocessor(64, 32, 96),
    70: Multiprocessor(64, 32, 96),
    72: Multiprocessor(64, 32, 96),
    75: Multiprocessor(32, 16, 64),
    80: Multiprocessor(64, 32, 164),
    86: Multiprocessor(48, 16, 100),
    87: Multiprocessor(48, 16, 164),
    88: Multiprocessor(48, 16, 100),
    89: Multiprocessor(48, 24, 100),
    90: Multiprocessor(64, 32, 228),
    100: Multiprocessor(64, 32, 228),
    103: Multiprocessor(64, 32, 228),
    110: Multiprocessor(48, 24, 228),
    120: Multiprocessor(48, 24, 100),
    121: Multiprocessor(48, 24, 100),
}


class Occupancy(NamedTuple):
    share: float  # resident warps over the most that a multiprocessor holds
    limit: str  # "warps", "registers", "shared" or "blocks"
    block: int  # threads

    def describe(self) -> str:
        return f"at block {self.block}" if self.limit == "warps" else f"by {self.limit}, block {self.block}"


def occupancy(arch: Arch, resources: Resources, block: int | None = None) -> Occupancy | None:
    """At `block` threads, or else at the best size. None for a chip whose limits we do not have."""
    chip = _MULTIPROCESSORS.get(arch.number)
    if chip is None:
        return None
    sizes = [block] if block else range(WARP, _MAX_BLOCK + 1, WARP)
    choices = (_at_block_size(arch, chip, resources, size) for size in sizes)
    return max(choices, key=lambda choice: (choice.share, -abs(choice.block - 256)))


def _at_block_size(arch: Arch, chip: Multiprocessor, resources: Resources, block: int) -> Occupancy:
    warps = _round_up(block, WARP) // WARP
    warp_registers = _round_up(max(1, resources.registers) * WARP, _REGISTER_GRAIN)
    reserved, grain = (1024, 128) if arch.number >= 80 else (0, 256)
    shared = _round_up(resources.shared_bytes + reserved, grain)
    blocks = {
        "warps": chip.warps // warps if block <= _MAX_BLOCK else 0,
        "blocks": chip.blocks,
        "registers": _PARTITION_REGISTERS // warp_registers * _PARTITIONS // warps,
        "shared": chip.shared_kib * 1024 // max(1, shared),
    }
    limit = min(blocks, key=blocks.__getitem__)
    return Occupancy(blocks[limit] * warps / chip.warps, limit, block)


def _round_up(value: int, grain: int) -> int:
    return -(-value // grain) * grain
