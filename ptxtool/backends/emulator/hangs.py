"""Tells waiting from hanging: deadlocks, threads that never join their warp, and endless loops."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ptxtool.backends.emulator.code import Block, Frame, Gathering
from ptxtool.backends.emulator.grid import Lanes
from ptxtool.backends.emulator.loops import Loop, loop_through
from ptxtool.backends.emulator.registers import Registers
from ptxtool.backends.emulator.wording import as_written, name_line
from ptxtool.core.diagnostics import Diagnostic, DiagnosticError, Note
from ptxtool.core.source import Span
from ptxtool.launch import Array

if TYPE_CHECKING:
    from ptxtool.backends.emulator.wave import Wave

_TURN = 512  # trips round a loop before others get to run
# Rounds in which nothing changed, before more blocks are let in, and before it is a deadlock.
_CROWDED_ROUNDS, _HOPELESS_ROUNDS = 16, 4096
_MOST_NOTES = 8


class Group(NamedTuple):
    regs: Registers
    block: Block


class NeedsMoreBlocks(Exception):
    """The resident blocks may be waiting for one that is not."""


class _Snapshot(NamedTuple):
    frame: Frame
    lanes: Lanes
    values: list[Array]
    changes: int


class Watchdog:
    def __init__(self, wave: Wave) -> None:
        self.wave = wave
        self.awaited: dict[tuple[int, Block], Array] = {}  # the threads that each gathering lacked
        self._last_work = np.full(wave.size, None)
        self._trips = 0
        self._snapshots: dict[Block, _Snapshot] = {}
        self._loops: dict[Block, Loop] = {}
        self._changes = -1
        self._idle_rounds = 0  # in a row: with no change to memory, and no long loop at work
        self._polling_rounds = 0  # with no change to memory, and some thread waiting for one
        self._is_working = self._is_polling = False  # in this round

    @property
    def is_idle(self) -> bool:
        return self._idle_rounds > 1

    def should_yield(self, regs: Registers, block: Block, start: Block) -> bool:
        """Some threads go back to the start of a loop."""
        wave = self.wave
        self._trips += 1
        if wave.run.is_overdue():
            raise self._stalled(regs, block)
        polls, wave.should_yield = wave.should_yield, False
        repeats = block in self._snapshots and self._repeats(regs, block)
        turn_is_over = self._trips % _TURN == 0
        if turn_is_over or repeats or (polls and self.is_idle):
            loop = self._loops.get(block) or self._loops.setdefault(
                block, loop_through(regs.frame.code, block)
            )
            self._snapshots[block] = _Snapshot(
                regs.frame, regs.lanes, [regs[r] for r in loop.deciders], wave.run.changes
            )
        if repeats:
            self._idle_rounds += _HOPELESS_ROUNDS // 64
        self._is_working |= turn_is_over and not (polls or repeats)
        self._is_polling |= polls or repeats
        return polls or repeats or turn_is_over

    def _repeats(self, regs: Registers, block: Block) -> bool:
        """Whether a trip left all that decides the loop as it was."""
        before, loop = self._snapshots.pop(block), self._loops[block]
        if before.frame is not regs.frame or not np.array_equal(before.lanes.ids, regs.lanes.ids):
            return False
        if any((regs[each] != old).any() for each, old in zip(loop.deciders, before.values, strict=True)):
            return False
        if loop.is_closed:
            names = ", ".join(as_written(each.name) for each in loop.deciders[:6])
            reason = f"a trip leaves all that it tests as it was ({names})" if names else "it has no way out"
            message = f"{self._name(regs.lanes)} can never leave this loop: {reason}"
            cure = "Advance the counter or pointer that the exit test reads."
            raise DiagnosticError(Diagnostic("endless-loop", message, _span_of(block), cure))
        return not loop.reads_clock and before.changes == self.wave.run.changes

    def _stalled(self, regs: Registers, block: Block) -> DiagnosticError:
        message = f"still in this loop {self.wave.run.describe_limit()}: {self._name(regs.lanes)}"
        cure = "Check that the exit test can come true. If the kernel is only slow here, raise `--timeout`."
        return DiagnosticError(Diagnostic("timeout", message, _span_of(block), cure))

    def note_gathering(self, regs: Registers, block: Block, gate: Gathering) -> None:
        missing = self.awaited[regs.frame.serial, block] = gate.missing(regs)
        self._last_work[missing] = None

    def note_work(self, regs: Registers, block: Block) -> None:
        self._last_work[regs.lanes.ids] = block

    def check_gatherings(self, waiting: Iterable[Group]) -> None:
        """Threads may exit instead of joining in. They may not go round, and on with what comes after."""
        awaited, self.awaited = self.awaited, {}
        for regs, block in waiting if awaited else ():
            missing = awaited.get((regs.frame.serial, block))
            if missing is None or not isinstance(block.gate, Gathering):
                continue
            alive = self.wave.roster.alive[missing]
            self.awaited[regs.frame.serial, block] = missing[alive]
            gone = block.gate.never_came(regs, missing[~alive])
            works = set(self._last_work[gone].tolist()) - {None}
            after = (
                {regs.frame.code.blocks[i] for i in regs.frame.code.reachable_from(block)} if works else set()
            )
            for work in sorted(works & after - {block}, key=lambda each: each.index):
                instead = f"go round it and on to {name_line(_span_of(work), block.gate.op.span)}"
                raise DiagnosticError(block.gate.fault(regs, gone[self._last_work[gone] == work], instead))

    def note_idle_round(self, waiting: list[Group], yielded: list[Group], can_fail: bool) -> None:
        run = self.wave.run
        if run.changes != self._changes:
            self._changes, self._idle_rounds, self._polling_rounds = run.changes, 0, 0
        else:
            self._idle_rounds = 0 if self._is_working else self._idle_rounds + (16 if can_fail else 1)
            self._polling_rounds += self._is_polling
        self._trips, self._is_working, self._is_polling = 0, False, False
        is_dead = not (yielded or can_fail) or self._idle_rounds >= _HOPELESS_ROUNDS
        if self._polling_rounds >= _CROWDED_ROUNDS and run.can_admit_more(self.wave):
            raise NeedsMoreBlocks
        if is_dead:
            raise DiagnosticError(self._absent_threads(waiting) or self._deadlock(waiting, yielded))

    def _absent_threads(self, waiting: list[Group]) -> Diagnostic | None:
        """A gathering whose other threads are held at a later instruction."""
        for regs, block in sorted(waiting, key=lambda group: group.block.index):
            if isinstance(block.gate, Gathering) and block.gate.is_one_line:
                for other, place in waiting:
                    held = np.intersect1d(block.gate.missing(regs), other.lanes.ids)
                    if len(held) and place.gate is not None and not place.gate.gives_up:
                        return block.gate.fault(
                            regs, held, f"wait at {name_line(place.gate.op.span, block.gate.op.span)}"
                        )
        return None

    def _deadlock(self, waiting: list[Group], yielded: list[Group]) -> Diagnostic:
        waiting = waiting + [group for group in yielded if group.block.gate and group.block.gate.gives_up]
        yielded = [group for group in yielded if not (group.block.gate and group.block.gate.gives_up)]
        notes = [
            Note(f"{self._name(regs.lanes)}: waiting {block.gate.awaits(regs)}", block.gate.op.span)
            for regs, block in sorted(
                waiting, key=lambda group: getattr(group.block.gate, "is_one_line", False)
            )
            if block.gate is not None
        ]
        notes[:0] = [
            Note(f"{self._name(regs.lanes)}: polling memory that nothing changes", _poll_of(regs, block))
            for regs, block in yielded
        ]
        cure = "Check each count and phase against the threads and bytes that really arrive."
        if yielded:
            cure = "Check that some thread stores the awaited value, and that it can get there first."
            if self.wave.blocks < self.wave.grid.blocks:
                cure += " Not all these blocks fit on a GPU at once, so none may wait for a later one."
        message = f"no thread can go on; {notes[0].message}"
        return Diagnostic("deadlock", message, notes[0].span, cure, notes=tuple(notes[1:_MOST_NOTES]))

    def _name(self, lanes: Lanes) -> str:
        return self.wave.name_threads(lanes.ids)


def _span_of(block: Block) -> Span:
    op = block.op or (block.ops[-1] if block.ops else None) or (block.gate.op if block.gate else None)
    assert op is not None
    return op.span


def _poll_of(regs: Registers, start: Block) -> Span:
    ops = [op for block in regs.frame.code.blocks[start.index :] for op in block.ops]
    return next((op for op in ops if op.opcode in ("ld", "atom", "bra")), ops[0]).span
