"""What the names of one case mean: its values, its buffers, and the constants of its kernels."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from ptxtool.core.diagnostics import DiagnosticError, cannot
from ptxtool.core.expressions import suggest
from ptxtool.core.source import Span
from ptxtool.ir.model import Symbol, Unit
from ptxtool.launch.device import DeviceInfo
from ptxtool.spec.buffers import BufferAddress, BufferPlan, declared_buffers, plan_buffer
from ptxtool.spec.cases import Case, Setting
from ptxtool.spec.document import YamlList, YamlText
from ptxtool.spec.fields import Expression, names_read, path_beside, span_of
from ptxtool.spec.model import LaunchKeys, LaunchSpec, Recipe, SymbolSpec, TypedScalar, overlay
from ptxtool.spec.scope import Definitions, ExpressionScope, Lazy, setting_as_text, shown, wrong_value
from ptxtool.syntax.hosts import is_host


class KernelInfo(Protocol):
    @property
    def unit(self) -> Unit: ...

    @property
    def constants(self) -> Mapping[str, Any]: ...


_EMULATED_CHIP = 90  # the emulator has an H100's limits
# A file, its defines and where it is named; then, for a host file, the entry, the chip and nvcc's -I.
KernelLoader = Callable[
    [Path, Mapping[str, Setting], Span, str | None, int | None, tuple[Path, ...]], KernelInfo
]


@dataclass(frozen=True, eq=False)
class LaunchStep:
    """One item of `launches` with what it inherits, or a spec's only launch."""

    keys: LaunchKeys
    own: LaunchSpec | None
    span: Span


def launch_steps(recipe: Recipe) -> list[LaunchStep]:
    return [
        LaunchStep(
            recipe.model_copy(update=overlay(recipe, launch, () if launch.ptx else ("defines",))),
            launch,
            launch.span,
        )
        for launch in recipe.launches
    ] or [LaunchStep(recipe, None, recipe.span)]


def scalar_params(steps: Sequence[LaunchStep], buffers: Collection[str]) -> dict[str, Expression]:
    """Those that add a name: `n: n` passes on a value that is defined elsewhere."""
    scalars: dict[str, Expression] = {}
    for step in reversed(steps):
        for name, param in step.keys.params.items():
            value = param.value if isinstance(param, TypedScalar) else param
            if isinstance(value, YamlText | YamlList) and not {name, "iteration"} & names_read(value):
                scalars[name] = value
    return {name: value for name, value in scalars.items() if name not in buffers}


class CaseContext:
    """Everything is found on demand, so a case that is left out never loads a kernel."""

    def __init__(
        self,
        case: Case,
        device: DeviceInfo,
        load_kernel: KernelLoader,
        arrays: Mapping[str, SymbolSpec] = {},
        aliases: Mapping[str, str] = {},
    ) -> None:
        """`arrays` are those of a call, which replace the buffers of their names, or as `aliases` says."""
        self.case = case
        self.steps = launch_steps(case.recipe)
        self._chip = device.chip or _EMULATED_CHIP
        self._load_kernel = load_kernel
        self._kernels: dict[LaunchStep, KernelInfo] = {}
        self._loading: set[LaunchStep] = set()
        self._sizing: set[str] = set()
        self._declared = {**declared_buffers(case.recipe), **arrays}
        self.adjust_buffer: Callable[[BufferPlan], BufferPlan] = lambda planned: planned
        overrides = {name: setting_as_text(value) for name, value in case.overrides.items()}
        self.chosen: dict[str, Expression] = {**case.values, **overrides}
        self.buffers: Mapping[str, BufferPlan] = Lazy([*self._declared], self._plan_buffer)
        self.addresses = Lazy(
            [*self._declared], lambda name: BufferAddress(self.buffers[aliases.get(name, name)])
        )
        self._scalar_params = scalar_params(self.steps, self._declared)
        layers = [overrides, case.values, case.recipe.values, self._scalar_params, case.recipe.defines]
        self.scope: ExpressionScope = Definitions(layers, {"sm_count": device.sm_count}, self._fallbacks)

    def settable_params(self) -> list[str]:
        """Params such as `n: 20`, which `--set` replaces by name, since they do not read it."""
        return [name for name, value in self._scalar_params.items() if name not in self._reads(value)]

    def _reads(self, expression: Expression) -> set[str]:
        """Directly, or through the values."""
        values = {**self.case.recipe.values, **self.chosen}
        found: set[str] = set()
        pending = names_read(expression)
        while pending:
            found.add(name := pending.pop())
            pending |= names_read(values[name]) - found if name in values else set()
        return found

    def _fallbacks(self) -> Iterator[Mapping[str, Any]]:
        yield self.addresses
        for step in () if self._loading else self.steps:
            if step in self._kernels or self._can_name(step):
                yield self._constants(step)
        yield {"sm_version": self._chip}  # last, so that a buffer or constant of that name keeps its meaning

    def _constants(self, step: LaunchStep) -> Mapping[str, Any]:
        """A launch or a variant that `when` leaves out may have defines that its kernel refuses."""
        try:
            return self.kernel(step).constants
        except DiagnosticError:
            if self._surely_runs(step):
                raise
            return {}

    def _surely_runs(self, step: LaunchStep) -> bool:
        """Not while its condition is itself being computed."""
        try:
            with self._naming(step):
                return self.is_wanted() and self._is_active(step)
        except DiagnosticError:
            return False

    def _can_name(self, step: LaunchStep) -> bool:
        """Not while a value that the kernel's defines need is itself being computed."""
        try:
            with self._naming(step):
                self._file_and_defines(step)
        except DiagnosticError:
            return False
        return True

    @contextmanager
    def _naming(self, step: LaunchStep) -> Iterator[None]:
        self._loading.add(step)
        try:
            yield
        finally:
            self._loading.discard(step)

    def is_wanted(self) -> bool:
        return self.case.condition is None or self.scope.flag(self.case.condition)

    def active_steps(self) -> list[LaunchStep]:
        return [step for step in self.steps if self._is_active(step)]

    def _is_active(self, step: LaunchStep) -> bool:
        return step.own is None or step.own.when is None or self.scope.flag(step.own.when)

    def scope_of(self, step: LaunchStep) -> ExpressionScope:
        """Where two kernels have a constant of one name, each launch sees its own kernel's."""
        values = {*self.chosen, *self.case.recipe.values}
        return self.scope.beneath({k: v for k, v in self.kernel(step).constants.items() if k not in values})

    def kernel(self, step: LaunchStep) -> KernelInfo:
        if step not in self._kernels:
            with self._naming(step):
                self._kernels[step] = self._load(step)
        return self._kernels[step]

    def _file_and_defines(self, step: LaunchStep) -> tuple[Path, dict[str, Setting], Span]:
        if step.keys.ptx is None:
            raise cannot("invalid-spec", "no kernel is named", step.span, "Add `ptx: kernel.ptx`.")
        defines = {str(name): self._define(name, value) for name, value in step.keys.defines.items()}
        span = step.keys.ptx.span
        return path_beside(self.scope.filled_in(step.keys.ptx), span), defines, span

    def _load(self, step: LaunchStep) -> KernelInfo:
        path, defines, span = self._file_and_defines(step)
        entry = self.scope.filled_in(step.keys.entry) if step.keys.entry and is_host(path) else None
        folders = tuple(path_beside(folder, folder.span) for folder in step.keys.include_dirs)
        kernel = self._load_kernel(path, defines, span, entry, self._chip, folders)
        overridden = [name for name in self.chosen if name in kernel.constants and name not in defines]
        if not overridden:
            return kernel
        defines |= {str(name): self._define(name, self.chosen[name]) for name in overridden}
        return self._load_kernel(path, defines, span, entry, self._chip, folders)

    def _define(self, name: str, expression: Expression) -> Setting:
        value = self.scope[name] if name in self.chosen else self.scope.evaluate(expression)
        if not isinstance(value, int | float | str):
            message = f"the define `{name}` must be one number or word, not {shown(value)}"
            raise wrong_value(message, expression, "To try several, sweep a value in `shapes`.")
        return value

    def _plan_buffer(self, name: str) -> BufferPlan:
        spec = self._declared[name]
        if name in self._sizing:
            message = f"the shape of `{name}` depends on `{name}` itself"
            raise cannot("invalid-spec", message, spec.span, "Give the length a name of its own.")
        self._sizing.add(name)
        try:
            symbol = self._symbol(name) if name in self.case.recipe.symbols else None
            return self.adjust_buffer(plan_buffer(name, spec, self.scope, symbol))
        finally:
            self._sizing.discard(name)

    def _symbol(self, name: str) -> Symbol:
        variables = [
            symbol
            for unit in dict.fromkeys(self.kernel(step).unit for step in self.active_steps())
            for symbol in unit.symbols.values()
            if symbol.space in ("const", "global")
        ]
        found = [symbol for symbol in variables if symbol.name == name]
        span = next(span_of(key) for key in self.case.recipe.symbols if key == name)
        if not found:
            hint = suggest(name, [symbol.name for symbol in variables], "It declares")
            raise cannot("invalid-spec", f"the kernel has no .const or .global `{name}`", span, hint)
        if len(found) > 1:
            message = f"the launches use {len(found)} modules that each have their own `{name}`"
            raise cannot("invalid-spec", message, span, "Give those launches the same `ptx` and `defines`.")
        return found[0]
