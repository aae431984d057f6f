"""Giving a format placeholder its text, from `-D` or from a constant beside it in the host."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ptxtool.core.expressions import ExpressionError, evaluate, names_in

_OWNER = re.compile(r"\b(?:[A-Za-z_]\w*+(?:\.|::|->))++(?=[A-Za-z_]\w*+(?!\())")
_FORMAT = re.compile(r"[-+#0]*+\d{0,2}(?:\.\d{1,2})?[xXbodeEfg]?")


class MissingValueError(Exception):
    def __init__(self, *names: str) -> None:
        super().__init__(*names)
        self.names = names


def filled(field: str, spec: str, arguments: Mapping[str, str], defines: Mapping[str, Any]) -> str:
    """`field` is a name, a position or an expression; `spec` is what follows its colon."""
    value = _value(field, arguments.get(field, ""), defines)
    if spec and _FORMAT.fullmatch(spec):
        with suppress(TypeError, ValueError, OverflowError):
            return format(value, spec)
    return str(int(value) if isinstance(value, bool) else value)


def _value(field: str, argument: str, defines: Mapping[str, Any]) -> Any:
    name = f"arg{field}" if field.isdigit() else field
    for key in (name, argument):
        if key in defines:
            return defines[key]
    wanted: list[str] = []
    for text in (argument, name):
        expression = _OWNER.sub("", text)  # `self.dim` is `dim`
        with suppress(ExpressionError):
            # Not `e` or `pi`, which expressions know and the host means otherwise.
            missing = sorted(names_in(expression) - defines.keys())
            if not missing:
                return evaluate(expression, defines, integer_division=bool(argument))
            if expression.isidentifier() or (text == name and re.fullmatch(r"[^.]*", expression)):
                wanted = wanted if wanted and field.isdigit() else missing
    raise MissingValueError(*wanted or [name])
