"""Picking a kernel's entry by its PTX name or its C++ one."""

from ptxtool.core.diagnostics import cannot
from ptxtool.core.expressions import suggest
from ptxtool.core.mangling import shortest_name, symbols_named
from ptxtool.core.source import Span
from ptxtool.ir.model import Routine, Unit


def entry_names(unit: Unit) -> list[str]:
    entries = unit.entries
    return [shortest_name(symbol, entries) for symbol in entries]


def find_entry(unit: Unit, name: str, code: str, span: Span | None = None) -> Routine:
    entries, path = unit.entries, unit.module.source.path
    found = symbols_named(name, entries)
    if len(found) > 1:
        message = f"{path} has {len(found)} entries that are named `{name}` in C++"
        raise cannot(code, message, span, f"Name one of {', '.join(found)}.")
    if not found:
        choices = entries if name.startswith("_Z") else entry_names(unit)
        raise cannot(code, f"{path} has no entry `{name}`", span, suggest(name, choices, "Its entries are"))
    return entries[found[0]]
