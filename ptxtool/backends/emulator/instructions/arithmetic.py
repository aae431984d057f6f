"""Instructions whose results depend only on the same thread's registers."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ptxtool.backends.emulator.code import Action, Step
from ptxtool.backends.emulator.operands import Operands, Writer, read_rows, write_rows
from ptxtool.backends.emulator.registers import Key, Registers
from ptxtool.backends.emulator.semantics import Semantics, lanewise
from ptxtool.backends.emulator.unset import Unset, combined, wholly
from ptxtool.ir.model import Op, Pair, Register
from ptxtool.ir.types import is_float
from ptxtool.launch import Array

Compute = Callable[..., tuple[Array, ...]]
# Which sources of these instructions only have their bits moved or masked. Unset bits there spoil just the
# bits that they reach; anywhere else, the whole result.
_BIT_MOVERS = {
    **dict.fromkeys(("not", "shl", "shr", "bfe", "brev"), (0,)),
    **dict.fromkeys(("and", "or", "selp", "slct", "prmt", "shf", "bfi"), (0, 1)),
}


def arithmetic(operands: Operands) -> Action:
    op = operands.op
    meaning = lanewise(op.opcode, op.modifiers, len(operands) - 1, isinstance(operands[0], Pair))
    keys = [operands.source(each, kind) for each, kind in zip(op.operands[1:], meaning.sources, strict=True)]
    writers = operands.pair(operands[0], meaning.results)
    plain = operands.plain_result(operands[0], meaning.results[0])
    if meaning.reads_carry:
        keys.append(operands.source(operands.carry, "pred"))
    if meaning.writes_carry:
        writers.append(operands.result(operands.carry, "pred"))
    careful = _careful(op, meaning.compute, keys, writers, _spreader(op, meaning))
    quick = _quick(meaning.compute, keys, plain, careful) if plain and len(writers) == 1 else careful
    return Action(quick, is_pure=True)


def _move_vector(operands: Operands) -> Action:
    keys, writers = operands.sources(operands[1], operands.type), operands.results(operands[0], operands.type)
    return Action(lambda regs: write_rows(regs, writers, *read_rows(regs, keys, operands.op)), is_pure=True)


def move(operands: Operands) -> Action:
    if operands.vector > 1:
        return _move_vector(operands)
    op = operands.op
    source, write = operands.source(operands[1], operands.type), operands.result(operands[0], operands.type)
    plain = operands.plain_result(operands[0], operands.type)

    def step(regs: Registers) -> None:
        value = regs[source]
        if plain is None or regs.unset:
            write(regs, value, regs.unset_in(source, op))
        else:
            regs[plain] = value

    return Action(step, is_pure=True)


def mapped(operands: Operands, function: Callable[..., Array], kinds: tuple[str, ...], result: str) -> Action:
    """For an instruction that is `function` of its sources."""
    keys = [operands.source(each, kind) for each, kind in zip(operands.op.operands[1:], kinds, strict=True)]
    writers = [operands.result(operands[0], result)]
    return Action(
        _careful(operands.op, lambda *values: (function(*values),), keys, writers, _spoil_all), is_pure=True
    )


def _quick(compute: Compute, keys: list[Key], result: Register, careful: Step) -> Step:
    """Most of a kernel's instructions come here, so each count of sources is written out."""
    touched = (*keys, result)
    a, b, c = (*keys, *keys, *keys)[:3]

    def one(regs: Registers) -> None:
        x = regs[a]
        if regs.unset and not regs.unset.keys().isdisjoint(touched):
            careful(regs)
        else:
            regs[result] = compute(x)[0]

    def two(regs: Registers) -> None:
        x, y = regs[a], regs[b]
        if regs.unset and not regs.unset.keys().isdisjoint(touched):
            careful(regs)
        else:
            regs[result] = compute(x, y)[0]

    def three(regs: Registers) -> None:
        x, y, z = regs[a], regs[b], regs[c]
        if regs.unset and not regs.unset.keys().isdisjoint(touched):
            careful(regs)
        else:
            regs[result] = compute(x, y, z)[0]

    return {1: one, 2: two, 3: three}.get(len(keys), careful)


Spreader = Callable[[list[Array], list[Unset | None], Array], Unset | None]


def _careful(op: Op, compute: Compute, keys: list[Key], writers: list[Writer], spread: Spreader) -> Step:
    def step(regs: Registers) -> None:
        values = [regs[key] for key in keys]
        parts = [regs.unset_in(key, op) for key in keys] if regs.unset else []
        for write, result in zip(writers, compute(*values), strict=False):
            write(regs, result, spread(values, parts, result) if any(parts) else None)

    return step


def _spoil_all(values: list[Array], parts: list[Unset | None], result: Array) -> Unset | None:
    total = combined(parts)
    return total and wholly(total.bits, total.origin, result.dtype)


def _spreader(op: Op, meaning: Semantics) -> Spreader:
    """How unset bits pass from an instruction's sources to a result."""
    kinds = (*meaning.sources, *meaning.results)
    if op.opcode == "cvt" and all(kind[0] in "us" for kind in kinds) and "sat" not in op.modifiers:
        return _by_trial(meaning.compute, (0,))
    if op.opcode in _BIT_MOVERS:
        return _by_trial(meaning.compute, _BIT_MOVERS[op.opcode])
    if op.opcode == "xor" or all(kind.endswith("16x2") and is_float(kind) for kind in kinds):
        return lambda values, parts, result: _in_place(parts, halves=op.opcode != "xor")
    if op.opcode == "cvt" and meaning.sources == ("f32", "f32") and kinds[2].endswith("16x2"):
        return _into_halves
    return _spoil_all


def _by_trial(compute: Compute, moved: tuple[int, ...]) -> Spreader:
    """The bits that differ when the unset ones are all 0 and all 1."""

    def spread(values: list[Array], parts: list[Unset | None], result: Array) -> Unset | None:
        low, high = list(values), list(values)
        for place in moved:
            if part := parts[place]:
                low[place], high[place] = values[place] & ~part.bits, values[place] | part.bits
        bits = compute(*low)[0] ^ compute(*high)[0]
        if steering := _spoil_all(values, [p for place, p in enumerate(parts) if place not in moved], result):
            bits = bits | steering.bits
        total = combined(parts)
        return total and Unset(bits, total.origin).or_none()

    return spread


def _in_place(parts: list[Unset | None], halves: bool) -> Unset | None:
    total = combined(parts)
    bits = np.bitwise_or.reduce(np.broadcast_arrays(*(part.bits for part in parts if part)))
    if halves:
        bits = ((bits.view(np.uint16) != 0) * np.uint16(0xFFFF)).view(np.uint32)
    return total and Unset(bits, total.origin)


def _into_halves(values: list[Array], parts: list[Unset | None], result: Array) -> Unset | None:
    masks = (np.uint32(0xFFFF0000), np.uint32(0xFFFF))
    placed = [part and Unset(part.lanes * mask, part.origin) for part, mask in zip(parts, masks, strict=True)]
    return _in_place(placed, halves=False)
