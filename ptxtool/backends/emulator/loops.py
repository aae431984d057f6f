"""What a loop's course depends on, to tell when one more trip can change nothing."""

from __future__ import annotations

from typing import NamedTuple

from ptxtool.backends.emulator.code import Block, Code
from ptxtool.backends.emulator.semantics import LANEWISE_OPCODES
from ptxtool.backends.emulator.specials import CLOCKS
from ptxtool.ir.model import Op, Register, Special

_CONTROL = frozenset({"bra", "brx", "ret", "exit", "trap", "call"})
_FROM_REGISTERS = LANEWISE_OPCODES | {"mov", "cvta", "bra", "brx", "ret", "exit", "trap"}


class Loop(NamedTuple):
    deciders: list[Register]  # all that its branches read, directly or not
    is_closed: bool  # nothing else can change them: no memory, clock or other thread
    reads_clock: bool


def loop_through(code: Code, last: Block) -> Loop:
    """The widest loop that has this block in it."""
    ops = [op for block in _cycle_through(code, last) for op in block.ops]
    relevant = {op for op in ops if op.opcode in _CONTROL}
    deciders = {register for op in relevant for register in code.reads[op.index]}
    while more := [op for op in ops if op not in relevant and deciders.intersection(code.writes[op.index])]:
        relevant.update(more)
        deciders.update(register for op in more for register in code.reads[op.index])
    reads_clock = any(map(_reads_clock, relevant))
    is_closed = not reads_clock and all(op.opcode in _FROM_REGISTERS for op in relevant)
    return Loop(sorted(deciders, key=lambda register: register.index), is_closed, reads_clock)


def _cycle_through(code: Code, last: Block) -> list[Block]:
    sources: dict[Block, list[Block]] = {}
    for index in code.reachable_from(last):
        for successor in code.blocks[index].successors:
            sources.setdefault(successor, []).append(code.blocks[index])
    found, seen = [last], {last}
    for block in found:
        fresh = [source for source in dict.fromkeys(sources.get(block, ())) if source not in seen]
        seen.update(fresh)
        found += fresh
    return found


def _reads_clock(op: Op) -> bool:
    return any(isinstance(operand, Special) and operand.name in CLOCKS for operand in op.operands)
