"""Which registers an instruction reads and writes."""

from functools import lru_cache

from ptxtool.ir.instructions.signatures import signatures
from ptxtool.ir.model import Op, Operand, Pair, Register, Vector
from ptxtool.ir.operands import flattened


def reads(op: Op) -> list[Register]:
    """The guard, the sources, and the registers in addresses."""
    return effects(op)[0]


def writes(op: Op) -> list[Register]:
    return effects(op)[1]


def effects(op: Op) -> tuple[list[Register], list[Register]]:
    """What `reads` and `writes` give, in one pass."""
    roles = _roles(op.opcode, op.modifiers)
    if op.opcode == "call":
        roles = ">" if op.operands and isinstance(op.operands[0], Vector) else ""
    read: list[Register] = [op.guard] if op.guard else []
    written: list[Register] = []
    for index, operand in enumerate(op.operands):
        if index >= len(roles):
            read += [operand] if type(operand) is Register else _registers(operand)
        elif type(operand) is Register or isinstance(operand, Vector | Pair):
            written += [operand] if type(operand) is Register else _registers(operand)
            if roles[index] == "+":
                read += _registers(operand)
        else:
            read += _registers(operand)
    return read, written


def _registers(operand: Operand) -> list[Register]:
    return [leaf for leaf in flattened(operand) if type(leaf) is Register]


@lru_cache(maxsize=4096)
def _roles(opcode: str, modifiers: tuple[str, ...]) -> str:
    """The roles of the leading, written operands. An unknown instruction is taken to write its first."""
    for signature in signatures(opcode, modifiers):
        return "".join(parameter.role for parameter in signature.parameters if parameter.is_written)
    return "" if opcode in ("bar", "barrier", "bra", "nanosleep") else ">"
