"""Nested scopes, in which `%r<N>` stands for N names without making any until it is used."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from ptxtool.ir.model import Operand
from ptxtool.syntax import nodes

Make = Callable[[nodes.Variable, str], Operand]
_LONGEST_INDEX = 10  # digits


def split_index(name: str) -> tuple[str, int] | None:
    """`%r12` as ("%r", 12)."""
    stem = name.rstrip("0123456789")
    digits = name[len(stem) :]
    return (stem, int(digits)) if 0 < len(digits) <= _LONGEST_INDEX else None


@dataclass(slots=True)
class Scope:
    parent: Scope | None
    make: Make  # builds a declared name's object on its first use
    meanings: dict[str, Operand] = field(default_factory=dict)
    singles: dict[str, nodes.Variable] = field(default_factory=dict)
    ranges: dict[str, nodes.Variable] = field(default_factory=dict)  # by stem

    def declare(self, variable: nodes.Variable) -> nodes.Variable | None:
        """Adds a declaration, unless this scope has the name already: then returns the earlier one."""
        name = variable.name.text
        if variable.count is not None:
            earlier = self.ranges.setdefault(name, variable)
        else:
            earlier = self._range_holding(name) or self.singles.setdefault(name, variable)
        return None if earlier is variable else earlier

    def find(self, name: str) -> Operand | None:
        scope: Scope | None = self
        while scope is not None:
            meaning = scope.meanings.get(name)
            if meaning is not None:
                return meaning
            variable = scope.singles.get(name) or (scope._range_holding(name) if scope.ranges else None)
            if variable is not None:
                meaning = scope.meanings[name] = scope.make(variable, name)
                return meaning
            scope = scope.parent
        return None

    def short_range(self, name: str) -> nodes.Variable | None:
        """The `%r<N>` that would declare this name if N were larger."""
        parts = split_index(name)
        return next((s.ranges[parts[0]] for s in self.outwards() if parts and parts[0] in s.ranges), None)

    def outwards(self) -> Iterator[Scope]:
        scope: Scope | None = self
        while scope is not None:
            yield scope
            scope = scope.parent

    def _range_holding(self, name: str) -> nodes.Variable | None:
        parts = split_index(name)
        variable = self.ranges.get(parts[0]) if parts else None
        return variable if parts and variable and parts[1] < (variable.count or 0) else None
