"""Phrases that several rules' messages share."""

from collections.abc import Iterable

from ptxtool.ir.instructions import Parameter
from ptxtool.ir.model import Op

_MOST_LISTED = 12


def mnemonic(op: Op, modifiers: tuple[str, ...] | None = None) -> str:
    return ".".join((op.opcode, *(op.modifiers if modifiers is None else modifiers)))


def any_of(words: Iterable[str], prefix: str = "") -> str:
    quoted = [f"`{prefix}{word}`" for word in words]
    if len(quoted) > _MOST_LISTED:
        return f"{', '.join(quoted[:_MOST_LISTED])} or {len(quoted) - _MOST_LISTED} more"
    return " or ".join(filter(None, (", ".join(quoted[:-1]), *quoted[-1:])))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def usage(op: Op, parameters: Iterable[Parameter]) -> str:
    """The instruction with its operands named, as in `ld.v2.u32 {d x2}, [a]`."""
    return f"{mnemonic(op)} {', '.join(map(_operand, parameters))}".rstrip() + ";"


def _operand(parameter: Parameter) -> str:
    name = parameter.name.partition("|")[0].replace(",", ", ")
    if parameter.count and parameter.count.isdigit() and parameter.count != "1":
        name = f"{{{name}0..{name}{int(parameter.count) - 1}}}"
    return f"{name} (optional)" if parameter.optional else name
