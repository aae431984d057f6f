"""The module under check, with the analyses that rules share, each made on first use."""

from __future__ import annotations

from functools import cached_property

from ptxtool.core.source import Source
from ptxtool.ir.layout import defined_routines
from ptxtool.ir.model import Routine, Unit
from ptxtool.lint.context import Context


class Subject:
    def __init__(self, unit: Unit, context: Context) -> None:
        self.unit = unit
        self.context = context

    @property
    def source(self) -> Source:
        return self.unit.module.source

    @cached_property
    def routines(self) -> list[Routine]:
        return defined_routines(self.unit)
