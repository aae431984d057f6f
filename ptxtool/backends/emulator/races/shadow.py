"""One variable's record of accesses, and the test of each new access against it."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ptxtool.backends.emulator.grid import AGENT_BITS, MAX_BLOCK_THREADS, Lanes
from ptxtool.backends.emulator.memory.access import Access
from ptxtool.backends.emulator.memory.regions import SET, WIDEST
from ptxtool.backends.emulator.races import reports
from ptxtool.backends.emulator.races.leases import Completion, Leases
from ptxtool.backends.emulator.races.log import AccessLog
from ptxtool.backends.emulator.races.stamps import (
    AGENT_MASK,
    ASYNC,
    BY_ENGINE,
    FOREVER,
    IN_FLIGHT,
    STRONG,
    SWAP,
    TIME_SHIFT,
    WIDE,
    time_of,
)
from ptxtool.backends.emulator.unset import Unset
from ptxtool.launch import Array

if TYPE_CHECKING:
    from ptxtool.backends.emulator.wave import Wave

Conflicts = tuple[Array, Array]  # lanes of an access, and the stamps that each is not ordered after

_MOST_ECHOES = 1 << 18


class Shadow:
    def __init__(self, size: int, stays_in_block: bool = False) -> None:
        self.size = size  # bytes
        self.stays_in_block = stays_in_block
        self.cell = 0  # bytes to a stamp: the narrowest write so far
        self.stamps = np.zeros(0, np.int64)  # each cell's last write
        self.latest = 0
        self.written = 0  # bytes, with repeats
        self.reads, self.strong_reads = AccessLog(), AccessLog()
        self.echoes = AccessLog(_MOST_ECHOES)  # unordered writes of the value that was there
        self.leases: Leases | None = None

    def start_launch(self) -> None:
        for log in (self.reads, self.strong_reads, self.echoes):
            log.clear()

    def last_write(self, position: int) -> int:
        return int(self.stamps[position // self.cell]) if self.cell else 0

    def written_bytes(self) -> Array:
        """The state of each byte, given that all were unset before their first write."""
        states = np.zeros((len(self.stamps), self.cell) if self.cell else self.size, np.uint8)
        if self.cell:
            states[self.stamps != 0] = SET
        return states.reshape(-1)[: self.size]

    def _floor(self, wave: Wave, lanes: Lanes) -> int:
        return wave.clocks.floor_of(lanes) if self.stays_in_block else wave.run.timeline.launch_start

    def _cells(self, access: Access) -> tuple[Array, Array]:
        """A view of the stamps with a row for each unit of an access, and each lane's row."""
        width = access.site.width
        if width < self.cell:
            return self.stamps[:, None], access.positions // self.cell
        table = self.stamps.reshape(-1, width // self.cell)[access.start // width :]
        return table, access.lanes.full(access.pointers.indices(access.region, width))

    def _refine(self, width: int) -> None:
        stamps = np.zeros(-(-self.size // WIDEST) * WIDEST // width, np.int64)
        if self.cell:
            used = np.flatnonzero(self.stamps)  # the rest stays untouched, and so takes no memory
            stamps.reshape(-1, self.cell // width)[used] = self.stamps[used, None]
        self.stamps, self.cell = stamps, width

    def _conflicts(self, wave: Wave, access: Access, lanes: Array, stamps: Array) -> Conflicts | None:
        ids = access.lanes.ids
        late = wave.clocks.unordered(ids[lanes], stamps)
        if not len(late):
            return None
        lanes, stamps = lanes[late], stamps[late]
        kinds, site = wave.run.timeline.kinds_of(stamps), access.site
        if site.is_strong:
            same_block = ((stamps & AGENT_MASK) ^ access.lanes.agent[lanes]) < 1 << AGENT_BITS
            racing = (kinds & STRONG == 0) | ~(same_block | ((kinds & WIDE != 0) & site.is_wide))
            lanes, stamps, kinds = lanes[racing], stamps[racing], kinds[racing]
        # A compare-and-swap loop starts from a plain load, and checks what it read.
        if site.verb == "reads" or "cas" in site.op.modifiers:
            guess = kinds & SWAP != 0 if site.verb == "reads" else self._are_reads(wave, stamps)
            lanes, stamps = lanes[~guess], stamps[~guess]
        late = wave.handoffs.unordered(ids[lanes], stamps) if len(lanes) else lanes
        return (lanes[late], stamps[late]) if len(late) else None

    @staticmethod
    def _are_reads(wave: Wave, stamps: Array) -> Array:
        times, inverse = np.unique(time_of(stamps), return_inverse=True)
        verbs = [wave.run.timeline.site_of(time << TIME_SHIFT).verb for time in times.tolist()]
        return np.array([verb == "reads" for verb in verbs], bool)[inverse]

    def _after_writes(self, wave: Wave, access: Access, table: Array, floor: int) -> Conflicts | None:
        flat = table.reshape(-1)
        recent = (flat >= (floor + 1) << TIME_SHIFT).nonzero()[0]
        if not len(recent):
            return None
        conflicts = self._conflicts(wave, access, recent // table.shape[1], flat[recent])
        if conflicts and not access.site.is_strong:  # a flag's own write is ordered by seeing it
            conflicts = self._unless_ordered(wave, access, conflicts, self.strong_reads)
        return conflicts

    def _unless_ordered(
        self, wave: Wave, access: Access, conflicts: Conflicts, log: AccessLog
    ) -> Conflicts | None:
        """Excuses a conflict with a write where a later access in `log`, to the same bytes, is ordered."""
        lanes, stamps = conflicts
        if log.latest and log.settle(access, None):
            which, others = log.find(access.positions[lanes], access.site.width, remove=False)
            stands_in = time_of(others) >= time_of(stamps[which])
            if log is self.strong_reads:
                stands_in &= wave.run.timeline.kinds_of(stamps[which]) & STRONG != 0
            which, others = which[stands_in], others[stands_in]
            ids = access.lanes.ids[lanes[which]]
            late = wave.clocks.unordered(ids, others)
            ordered = np.ones(len(which), bool)
            ordered[late[wave.handoffs.unordered(ids[late], others[late])] if len(late) else late] = False
            lanes, stamps = np.delete(lanes, which[ordered]), np.delete(stamps, which[ordered])
        return (lanes, stamps) if len(lanes) else None

    def _unless_echoed(self, wave: Wave, access: Access, conflicts: Conflicts) -> Conflicts | None:
        """A reader may come after any of the writes of one value. Most often that is its own."""
        lanes, stamps = conflicts
        places, place = np.unique(access.positions[lanes], return_inverse=True)
        which, echoes = self.echoes.find(places, access.site.width, remove=False)
        own = np.isin(
            place << TIME_SHIFT | access.lanes.agent[lanes], which << TIME_SHIFT | echoes & AGENT_MASK
        )
        return (
            None
            if own.all()
            else self._unless_ordered(wave, access, (lanes[~own], stamps[~own]), self.echoes)
        )

    def _check_read(self, wave: Wave, access: Access, table: Array) -> None:
        conflicts = self._after_writes(wave, access, table, self._floor(wave, access.lanes))
        if conflicts and self.echoes.latest:
            conflicts = self._unless_echoed(wave, access, conflicts)
        if conflicts:
            raise reports.race(wave, access, int(conflicts[0][0]), int(conflicts[1][0]))

    def read(self, wave: Wave, access: Access) -> None:
        time = wave.run.timeline.tick(access.site)
        if access.site.is_strong:
            self.strong_reads.add(access, time)
        else:
            self.reads.add(access, time)
        if self.latest > self._floor(wave, access.lanes):
            view, rows = self._cells(access)
            self._check_read(wave, access, view.take(rows, axis=0))

    def finish_read(self, wave: Wave, access: Access, started: int) -> None:
        """An asynchronous read ends. It could have been made at any time since `started`."""
        if self.latest > started:
            view, rows = self._cells(access)
            stamps = view.take(rows, axis=0).max(axis=1)
            lane = int(time_of(stamps).argmax())
            if time_of(stamps[lane]) > started:
                raise reports.source_overwritten(wave, access, lane, int(stamps[lane]))

    def lease(self, wave: Wave, access: Access, completion: Completion, readers: Array) -> None:
        """A read through the async proxy, for `readers`: one thread of each warp that it serves."""
        self.leases = self.leases or Leases()
        self.leases.add(access, completion)
        if not self.cell:
            return
        view, rows = self._cells(access)
        table = view.take(rows, axis=0)
        low, high = int(table.min()), int(table.max())
        distinct = table[0, :1] if low == high else np.unique(table)
        if low != high or completion.count == 1 or (completion.first, low) not in self.leases.cleared:
            if len(wave.clocks.unordered(readers.repeat(len(distinct)), np.tile(distinct, len(readers)))):
                for reader in readers.tolist():
                    self._check_read(wave, access.made_by(reader), table)
            elif completion.count > 1:
                self.leases.note_cleared(completion.first, low)
        if low < BY_ENGINE:
            self._check_proxy(wave, access, table, distinct, completion)

    def _check_proxy(
        self, wave: Wave, access: Access, table: Array, stamps: Array, readers: Completion
    ) -> None:
        fences, stride = wave.clocks.proxy_fence, access.lanes.stride
        stamps = stamps[wave.run.timeline.kinds_of(stamps) & ASYNC == 0]
        first = readers.first // 32 * 32
        stamps = stamps[time_of(stamps) > fences[first : first + max(32, readers.count)].max()]
        agents = stamps & AGENT_MASK
        writers = ((agents >> AGENT_BITS) - wave.first_block) * stride + agents % MAX_BLOCK_THREADS
        unfenced = stamps[time_of(stamps) > fences[writers]]
        if len(unfenced):
            lane = int((table == unfenced[0]).any(axis=1).argmax())
            raise reports.missing_proxy_fence(wave, access, lane, int(unfenced[0]))

    def write(self, wave: Wave, access: Access, units: Array, unset: Unset | None) -> None:
        site, lanes = access.site, access.lanes
        if not 0 < self.cell <= site.width:
            self._refine(min(site.width, 16))
        time, floor = wave.run.timeline.tick(site), self._floor(wave, lanes)
        view, rows = self._cells(access)
        previous = view.take(rows, axis=0)
        stamps = self._stamps(access, time, in_flight=site.is_async)
        view[rows] = stamps[:, None]
        kept = view[:, 0].take(rows)
        rivals = (kept != stamps).nonzero()[0]  # lanes that lost a cell to another of this instruction
        found = [self._after_writes(wave, access, previous, floor) if self.latest > floor else None]
        found += self._after_reads(wave, access, floor, are_distinct=not len(rivals))
        if self.echoes.latest and not any(found):
            self.echoes.find(np.unique(access.positions), site.width, remove=True)
        if conflicts := [each for each in found if each]:
            silent = self._silent_lanes(wave, access, conflicts, units, unset)
            view[rows[silent]] = previous[silent]
            self._echo(access, silent, time)
        if len(rivals):
            self._check_rivals(wave, access, rivals, kept, lanes.full(units), time)
        if self.leases and (broken := self.leases.broken_by(access, wave.clocks)):
            raise reports.broken_lease(wave, access, *broken)
        self.latest = FOREVER if site.is_async else max(self.latest, time)
        self.written += site.width * lanes.count

    @staticmethod
    def _stamps(access: Access, time: int, in_flight: bool) -> Array:
        if access.engine is not None:
            return np.full(access.lanes.count, access.engine | time << TIME_SHIFT | BY_ENGINE)
        return access.lanes.agent | (time << TIME_SHIFT | IN_FLIGHT * in_flight)

    def finish(self, wave: Wave, access: Access, done: Array | None = None) -> None:
        """An asynchronous write ends, in some lanes or all: from now on it is ordered like any other."""
        view, rows = self._cells(access)
        stamps = self._stamps(access, wave.run.timeline.tick(access.site), in_flight=False)
        chosen = slice(None) if done is None else done
        view[rows[chosen]] = stamps[chosen, None]

    def _after_reads(
        self, wave: Wave, access: Access, floor: int, are_distinct: bool
    ) -> list[Conflicts | None]:
        found = []
        for log in (self.reads,) if access.site.is_strong else (self.reads, self.strong_reads):
            if log.latest <= floor:
                if log.latest and (not self.stays_in_block or log.latest <= wave.clocks.block_floor.min()):
                    log.clear()
                continue
            if are_distinct:
                log.forget_own(access)
            if log.settle(access, wave.clocks.floor_of if self.stays_in_block else None):
                found.append(
                    self._conflicts(wave, access, *log.find(access.positions, access.site.width, True))
                )
        return found

    def _silent_lanes(
        self, wave: Wave, access: Access, conflicts: list[Conflicts], units: Array, unset: Unset | None
    ) -> Array:
        """The lanes in conflict, provided that each writes the value that is already there."""
        lanes, stamps = (np.concatenate(parts) for parts in zip(*conflicts, strict=True))
        differs = access.lanes.full(access.gather(access.region.contents) != units) | access.site.is_bulk
        if access.region.state is not None and unset is None:
            states = access.gather(access.region.state)
            differs |= (states.view(np.uint8).reshape(len(states), -1) != SET).any(axis=1)
        racing = differs[lanes] | ((stamps >= BY_ENGINE) & (not access.site.is_async))
        if racing.any():
            raise reports.race(wave, access, int(lanes[racing.argmax()]), int(stamps[racing.argmax()]))
        return np.unique(lanes)

    def _check_rivals(
        self, wave: Wave, access: Access, rivals: Array, kept: Array, units: Array, time: int
    ) -> None:
        winners = np.searchsorted(access.lanes.agent, kept[rivals] & AGENT_MASK)
        if access.site.is_strong:
            across = (access.lanes.agent[rivals] ^ access.lanes.agent[winners]) >> AGENT_BITS != 0
            racing = across & (not access.site.is_wide)
        else:
            positions = access.positions
            order = np.argsort(positions, kind="stable")
            winners = order[np.searchsorted(positions[order], positions[rivals], "right") - 1]
            racing = units[rivals] != units[winners]
            self._echo(access, rivals, time)
        if racing.any():
            lane = int(rivals[racing.argmax()])
            raise reports.race(wave, access, lane, int(kept[lane]) & ~IN_FLIGHT)

    def _echo(self, access: Access, lanes: Array, time: int) -> None:
        stamps = access.lanes.agent[lanes] | time << TIME_SHIFT
        self.echoes.add_stamps(access.positions[lanes], stamps, access.site.width, time)
