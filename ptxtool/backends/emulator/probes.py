"""Looking inside a run: registers at a line (`--watch`), and counts for each line (`--profile`)."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ptxtool.backends.emulator.grid import coordinates
from ptxtool.backends.emulator.memory.access import Access
from ptxtool.backends.emulator.registers import Registers
from ptxtool.backends.emulator.wording import as_written
from ptxtool.core.diagnostics import cannot
from ptxtool.core.dtypes import DTYPES
from ptxtool.core.expressions import suggest
from ptxtool.core.source import Span
from ptxtool.ir.model import Op, Register, Routine, Unit
from ptxtool.ir.operands import flattened
from ptxtool.ir.types import BITS
from ptxtool.launch import Array, LineProfile, Watch, WatchHit

if TYPE_CHECKING:
    from ptxtool.backends.emulator.code import Step

_BANKS, _BANK_BYTES, _SECTOR_BYTES = 32, 4, 32
_MOST_HITS = 1000
_FLOATS = ("f16", "bf16", "f32", "f64")


class Profile:
    def __init__(self) -> None:
        self._counts: dict[Op, Counter[str]] = {}

    def count_execution(self, op: Op, regs: Registers) -> None:
        lanes, counts = regs.lanes, self._counts.setdefault(op, Counter())
        active = lanes.by_warp(
            np.ones(1, bool) if op.guard is None or op.opcode == "bra" else regs[op.guard] != op.guard_negated
        )
        sizes = np.count_nonzero(active, axis=1)
        counts["warp_executions"] += int(np.count_nonzero(sizes))
        counts["thread_executions"] += int(sizes.sum())
        counts["divergent_executions"] += int(
            np.count_nonzero((sizes > 0) & (sizes < regs.wave.roster.in_warp[lanes.warps]))
        )

    def count_access(self, access: Access) -> None:
        site, space = access.site, access.region.space
        if site.is_bulk or space not in ("shared", "global"):
            return
        counts, warps = self._counts.setdefault(site.op, Counter()), access.lanes.ids >> 5
        counts[f"{space}_requests"] += len(np.unique(warps))
        addresses = access.positions - access.region.lead + access.region.base
        if space == "global":
            counts["global_sectors"] += len(np.unique(access.positions // _SECTOR_BYTES + (warps << 40)))
            return
        # A pass serves 128 bytes, so wide accesses go by half or quarter warps.
        words = max(1, site.width // _BANK_BYTES)
        parts = access.lanes.ids // (_BANKS // words)
        cells = np.unique(parts << 32 | (addresses // (_BANK_BYTES * words) & 0xFFFFFFFF))
        queues, lengths = np.unique(cells >> 32 << 5 | cells % (_BANKS // words), return_counts=True)
        starts = np.flatnonzero(np.diff(queues >> 5, prepend=-1))
        counts["bank_conflicts"] += int((np.maximum.reduceat(lengths, starts) - 1).sum())

    def by_line(self) -> tuple[LineProfile, ...]:
        lines: dict[tuple[str, int], tuple[Span, Counter[str]]] = {}
        for op, counts in self._counts.items():
            span = op.span.written()
            lines.setdefault((span.path, span.line), (span, Counter()))[1].update(counts)
        names = list(LineProfile.__dataclass_fields__)[1:]
        return tuple(
            LineProfile(span, *(counts[name] for name in names))
            for _, (span, counts) in sorted(lines.items())
        )


class WatchLog:
    def __init__(self) -> None:
        self.hits: list[WatchHit] = []

    def record(self, watch: Watch, op: Op, registers: Sequence[Register], regs: Registers) -> None:
        wave, lanes = regs.wave, regs.lanes
        x, y, z = wave.grid.block_id(lanes.block + wave.first_block)
        blocks = x + wave.grid.dims[0] * (y + wave.grid.dims[1] * z)
        chosen = np.flatnonzero(np.isin(lanes.thread, watch.threads) & np.isin(blocks, watch.blocks))
        for lane in chosen[: _MOST_HITS - len(self.hits)].tolist():
            values = {as_written(register.name): _shown(regs, register, lane, op) for register in registers}
            block = (int(x[lane]), int(y[lane]), int(z[lane]))
            self.hits.append(
                WatchHit(op.span, block, coordinates(int(lanes.thread[lane]), wave.grid.block), values)
            )


def _shown(regs: Registers, register: Register, lane: int, op: Op) -> str:
    value: Array = regs.lanes.full(regs[register])[lane : lane + 1]
    if register in regs.unset and regs.lanes.full(regs.unset[register].lanes)[lane]:
        return "unset"
    if register.bits == 1:
        return "true" if value[0] else "false"
    number, kind = int.from_bytes(value.tobytes(), "little"), register.type
    if kind.startswith("b"):  # the line's own type says what the bits are, where it has their width
        kind = next((each for each in op.modifiers if BITS.get(each) == register.bits), kind)
    if kind.removesuffix("x2") in _FLOATS:
        return ", ".join(str(each) for each in value.view(DTYPES[kind.removesuffix("x2")].numpy))
    if kind.startswith("s"):
        return str(int.from_bytes(value.tobytes(), "little", signed=True))
    return f"{number} ({number:#x})" if number > 9 else str(number)


class Probes:
    """The steps that a job's watches and profile put round each instruction."""

    def __init__(self, unit: Unit, watches: Sequence[Watch], profile: bool) -> None:
        self._profile = profile
        self._watched: dict[Op, list[tuple[Watch, list[Register]]]] = {}
        self.matched: set[Watch] = set()
        main = unit.module.source.path
        for watch in watches:
            for routine in unit.routines.values():
                self._place(watch, routine, [op for op in routine.ops if _is_at(op, watch, main)])

    def _place(self, watch: Watch, routine: Routine, ops: list[Op]) -> None:
        """After the last instruction of each run that comes from the line."""
        indices = {op.index for op in ops}
        run: list[Op] = []
        for op in ops:
            run.append(op)
            if op.index + 1 not in indices or op.opcode == "bra":
                self.matched.add(watch)
                self._watched.setdefault(op, []).append((watch, _registers(watch, routine, run)))
                run = []

    def __call__(self, op: Op) -> tuple[Step | None, Step | None]:
        def count(regs: Registers) -> None:
            if regs.wave.run.profile is not None:
                regs.wave.run.profile.count_execution(op, regs)

        def show(regs: Registers) -> None:
            for watch, registers in self._watched[op]:
                regs.wave.run.watch_log.record(watch, op, registers, regs)

        return count if self._profile else None, show if op in self._watched else None


def _is_at(op: Op, watch: Watch, main: str) -> bool:
    """On the line itself, or in a macro that the line calls."""
    wanted = Path(watch.path or main).parts
    places = [op.span, *(expansion.site for expansion in op.span.expansions)]
    return any(
        place.line == watch.line
        and (
            Path(place.path).parts[-len(wanted) :] == wanted
            or Path(place.path).resolve() == Path(*wanted).resolve()
        )
        for place in places
    )


def _registers(watch: Watch, routine: Routine, ops: list[Op]) -> list[Register]:
    leaves = [
        leaf
        for op in ops
        for each in (*op.operands, op.guard)
        if each is not None
        for leaf in flattened(each)
    ]
    named = list(dict.fromkeys(leaf for leaf in leaves if isinstance(leaf, Register)))
    found = []
    for name in watch.registers:
        spellings = (name, f"%{name}")
        matches = [
            r for r in (*named, *routine.registers) if r.name in spellings or as_written(r.name) in spellings
        ]
        if not matches:
            cure = suggest(name, [as_written(register.name) for register in routine.registers])
            raise cannot("bad-usage", f"--watch: {routine.name} uses no register {name}", ops[0].span, cure)
        found.append(matches[0])
    return found or named
