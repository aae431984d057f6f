"""Calling the Python functions that a spec names. Whatever they raise is a diagnostic at their own line."""

import inspect
import os
import sys
import threading
import traceback
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from ptxtool.core.diagnostics import Diagnostic, DiagnosticError, Note, cannot
from ptxtool.core.expressions import suggest
from ptxtool.core.files import read_source
from ptxtool.core.source import Span
from ptxtool.spec.fields import FunctionName

CODE = "python-error"
_LOADING = threading.RLock()


@dataclass(frozen=True)
class UserFunction:
    where: FunctionName
    function: Callable[..., Any]

    @property
    def span(self) -> Span:
        """Its `def`, or else the spec's mention of it."""
        code = getattr(self.function, "__code__", None)
        if code is None or code.co_filename != str(self.where.path):
            return self.where.span
        return read_source(self.where.path).line_span(code.co_firstlineno)

    @cached_property
    def _parameters(self) -> list[inspect.Parameter]:
        with _blamed_on(self.where):  # a function written in C may have no signature
            return list(inspect.signature(self.function).parameters.values())

    def argument_names(self, available: Mapping[str, Any], only_if_named: Collection[str] = ()) -> list[str]:
        """Those that the signature names and that exist; with `**rest`, every one."""
        if any(parameter.kind is parameter.VAR_KEYWORD for parameter in self._parameters):
            return [name for name in available if name not in only_if_named] + self._named(available)
        return self._named(available)

    def _named(self, available: Mapping[str, Any]) -> list[str]:
        names = []
        for parameter in self._parameters:
            name = _spec_name(parameter.name, available)
            if parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
                continue
            if name in available:
                names.append(name)
            elif parameter.default is parameter.empty:
                message = (
                    f"`{self.where.name}` takes `{name}`, and the spec has no buffer or value of that name"
                )
                raise cannot(CODE, message, self.span, suggest(name, available, "It can take"))
        return names

    def call(self, available: Mapping[str, Any], only_if_named: Collection[str] = ()) -> Any:
        spelt = {_spec_name(parameter.name, available): parameter.name for parameter in self._parameters}
        names = self.argument_names(available, only_if_named)
        arguments = {spelt.get(name, name): available[name] for name in names}
        leading = [arguments.pop(p.name, p.default) for p in self._parameters if p.kind is p.POSITIONAL_ONLY]
        with _blamed_on(self.where), np.errstate(all="ignore"):
            return self.function(*leading, **arguments)


def _spec_name(parameter: str, available: Mapping[str, Any]) -> str:
    """Python cannot name a parameter `in`, so `in_` stands for it."""
    return parameter[:-1] if parameter.endswith("_") and parameter not in available else parameter


def load_function(where: FunctionName) -> UserFunction:
    try:
        source = read_source(where.path)
    except DiagnosticError as error:
        [problem] = error.diagnostics
        raise cannot(problem.code, problem.message, where.span, "Paths start at the spec's folder.") from None
    with _LOADING, _blamed_on(where):
        module = _module(where.path, os.path.realpath(where.path), source.text)
    function = getattr(module, where.name, None)
    if not callable(function):
        defined = [name for name, value in vars(module).items() if inspect.isfunction(value)]
        message = f"{where.path} has no function `{where.name}`"
        raise cannot(CODE, message, where.span, suggest(where.name, defined, "It defines"))
    return UserFunction(where, function)


@lru_cache(maxsize=64)
def _module(path: Path, real_path: str, text: str) -> ModuleType:
    """Compiled from the text, so that no stale or stray `__pycache__` has a part."""
    module = ModuleType(f"ptxtool_user_{abs(hash((real_path, text)))}")
    module.__file__ = real_path
    sys.modules[module.__name__] = module  # dataclasses look their module up
    if (folder := str(Path(real_path).parent)) not in sys.path:
        sys.path.append(folder)  # it may import its neighbours
    exec(compile(text.removeprefix("\ufeff"), str(path), "exec"), vars(module))
    return module


@contextmanager
def _blamed_on(where: FunctionName) -> Iterator[None]:
    try:
        yield
    except (DiagnosticError, KeyboardInterrupt):
        raise
    except BaseException as error:  # such as `exit()` and `pytest.fail()` raise
        raise DiagnosticError(_explained(error, where)) from None


def _explained(error: BaseException, where: FunctionName) -> Diagnostic:
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == str(where.path) and frame.lineno]
    reason = str(error)
    if isinstance(error, SyntaxError) and error.filename == str(where.path):
        lines, reason = [error.lineno or 1], error.msg
    source = read_source(where.path)
    spans = [source.line_span(line) for line in dict.fromkeys(reversed(lines))][:4]
    notes = [
        *(Note("called from here", span) for span in spans[1:]),
        Note("the spec names it here", where.span),
    ]
    return Diagnostic(
        CODE,
        f"`{where.name}` raised {type(error).__name__}" + (f": {reason[:500]}" if reason else ""),
        spans[0] if spans else where.span,
        "The fault is in this Python code, not in the kernel.",
        notes=tuple(notes) if spans else (),
        blocks_job=True,
    )
