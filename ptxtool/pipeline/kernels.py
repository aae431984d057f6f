"""The kernels of a run, each loaded and assembled once however many cases and threads use it."""

import threading
from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import Future
from pathlib import Path
from typing import Any, TypeVar

from ptxtool.core.diagnostics import Diagnostic
from ptxtool.core.source import Span
from ptxtool.core.targets import Arch
from ptxtool.launch import Program
from ptxtool.pipeline.loading import MACRO_SUFFIX, STDIN, Kernel, assemble_kernel, load_kernel
from ptxtool.spec.cases import Setting

T = TypeVar("T")


class Kernels:
    def __init__(self, ptxas: str | Path | None = None) -> None:
        self._ptxas = ptxas
        self._lock = threading.Lock()
        self._results: dict[Hashable, Future[Any]] = {}

    def load(self, path: Path, defines: Mapping[str, Setting], span: Span) -> Kernel:
        settings = tuple(sorted((name, repr(value)) for name, value in defines.items()))
        key = path.absolute(), settings if path.suffix.lower() == MACRO_SUFFIX else ()
        file = path.absolute() if str(path) == STDIN else path
        return self._once(key, lambda: load_kernel(file, defines, span, self._ptxas))

    def program(self, kernel: Kernel, arch: Arch) -> tuple[Program, list[Diagnostic]]:
        """With ptxas's warnings."""

        def assemble() -> tuple[Program, list[Diagnostic]]:
            binary, warnings = assemble_kernel(kernel, arch, self._ptxas)
            return Program(kernel.unit, binary), warnings

        return self._once((kernel, arch), assemble)

    def _once(self, key: Hashable, compute: Callable[[], T]) -> T:
        future: Future[T] = Future()
        with self._lock:
            found: Future[T] = self._results.setdefault(key, future)
        if found is future:
            try:
                future.set_result(compute())
            except BaseException as error:  # whoever waits must not wait for ever
                future.set_exception(error)
        return found.result()
