"""Name resolution: from a syntax tree to a `Unit`, in one pass over each routine."""

from collections import ChainMap

from ptxtool.core.diagnostics import Diagnostic, Note
from ptxtool.core.source import Span
from ptxtool.core.targets import Arch
from ptxtool.ir.model import (
    Immediate,
    Op,
    Operand,
    Prototype,
    Register,
    Routine,
    Sink,
    Special,
    Symbol,
    Targets,
    Unit,
    Unresolved,
    Vector,
)
from ptxtool.ir.operands import lower
from ptxtool.ir.scopes import Scope
from ptxtool.ir.specials import SPECIAL_REGISTERS
from ptxtool.ir.types import BITS
from ptxtool.ir.undeclared import UndeclaredNames
from ptxtool.ir.variables import initialise, make_symbol
from ptxtool.syntax import nodes

_COMPONENTS = {name: index for names in ("xyzw", "rgba") for index, name in enumerate(names)}
_BUILT_IN: dict[str, Operand] = {"_": Sink(), "WARP_SZ": Immediate(32)}


def resolve(module: nodes.Module) -> tuple[Unit, list[Diagnostic]]:
    """Reports undeclared and duplicate names. Every other refusal is a lint rule's to explain."""
    resolver = _ModuleResolver(module)
    return resolver.run(), resolver.diagnostics


def _duplicate(name: str, span: Span, earlier: Span) -> Diagnostic:
    return Diagnostic(
        "duplicate-name",
        f"`{name}` is declared twice in one scope",
        span,
        "Rename or remove one of them, or put each in its own `{ }` block.",
        notes=(Note("first declared here", earlier),),
    )


class _ModuleResolver:
    def __init__(self, module: nodes.Module) -> None:
        names = module.target.names if module.target else ()
        target = next(filter(None, (Arch.parse(name.text) for name in names)), None)
        self.unit = Unit(module, target, {}, {})
        self.scope = Scope(None, self._make, dict(_BUILT_IN))
        self.diagnostics: list[Diagnostic] = []
        self.unparsed = UndeclaredNames()
        self.declared: dict[str, Span] = {}

    def run(self) -> Unit:
        items = self.unit.module.items
        for item in items:
            if isinstance(item, nodes.Unparsed):
                self.unparsed.excuse(item.span)
            elif isinstance(item, nodes.Function | nodes.Variable):
                self.declared.setdefault(item.name.text, item.name.span)
        for item in items:
            if isinstance(item, nodes.Function):
                self._function(item)
            elif isinstance(item, nodes.Variable):
                self._variable(item)
        for item in items:
            if isinstance(item, nodes.Directive) and item.name == "alias":
                self._alias(item)
        return self.unit

    def _make(self, variable: nodes.Variable, name: str) -> Operand:
        if variable.space == "reg":  # no target with a calling convention has module-scope registers
            return Unresolved()
        return self.unit.symbols.setdefault(name, make_symbol(variable, name))

    def _variable(self, variable: nodes.Variable) -> None:
        name = variable.name.text
        earlier = self.scope.declare(variable)
        if earlier is not None and "extern" not in (earlier.linkage, variable.linkage):
            self.diagnostics.append(_duplicate(name, variable.name.span, earlier.name.span))
            return
        symbol = self.scope.find(name) if variable.count is None else None
        if not isinstance(symbol, Symbol):
            return
        if earlier is not None and variable.linkage != "extern":
            defined = make_symbol(variable, name)
            symbol.size, symbol.align, symbol.declaration = defined.size, defined.align, variable
        if variable.initializer is not None:
            resolver = _NameResolver(self, self.scope)
            initialise(symbol, resolver.meaning)
            resolver.report()

    def _function(self, node: nodes.Function) -> None:
        name = node.name.text
        routine = self.unit.routines.get(name)
        if routine is None:
            routine = self.unit.routines[name] = Routine(name, node.is_entry, node)
            self.scope.meanings[name] = routine
        elif node.body is None:
            return
        elif routine.is_defined:
            self.diagnostics.append(_duplicate(name, node.name.span, routine.node.name.span))
            return
        routine.node, routine.registers = node, []
        _RoutineResolver(self, routine).run()

    def _alias(self, directive: nodes.Directive) -> None:
        match directive.arguments:
            case (nodes.Name(text=alias_name), nodes.Name(text=real_name)):
                alias, real = self.unit.routines.get(alias_name), self.unit.routines.get(real_name)
                if alias and real and not alias.is_defined:
                    # Calls already point at the alias, so it takes on the body.
                    alias.node, alias.params, alias.returns = real.node, real.params, real.returns
                    alias.registers, alias.symbols, alias.ops = real.registers, real.symbols, real.ops


class _NameResolver:
    def __init__(self, module: _ModuleResolver, scope: Scope) -> None:
        self.module = module
        self.scope = scope
        self.undeclared = UndeclaredNames()
        self.declared: dict[str, Span] = {}
        self.hidden_specials: list[tuple[Register, nodes.Name]] = []

    def meaning(self, name: nodes.Name) -> Operand:
        found = self.scope.find(name.text)
        if found is not None and name.component is None:
            return found
        if isinstance(found, Vector):
            index = _COMPONENTS.get(name.component or "", len(found.items))
            return found.items[index] if index < len(found.items) else Unresolved(malformed=True)
        # A scalar `%tid` hides `%tid.x` from ptxas; a rule says so, and the rest reads it as meant.
        if name.text in SPECIAL_REGISTERS and (found is None or name.component in _COMPONENTS):
            if isinstance(found, Register):
                self.hidden_specials.append((found, name))
            return _special(name)
        if found is not None:  # `.b0` and `.h1` select within a register for the video instructions
            return Unresolved(malformed=True) if name.component in _COMPONENTS else found
        self.undeclared.add(name, self.scope)
        return Unresolved()

    def report(self) -> None:
        if self.undeclared.causes:
            self.undeclared.excused |= self.module.unparsed.excused
            self.module.diagnostics += self.undeclared.report(ChainMap(self.declared, self.module.declared))


def _special(name: nodes.Name) -> Operand:
    if not SPECIAL_REGISTERS[name.text].is_vector:
        return Unresolved(malformed=True) if name.component else Special(name.text)
    parts: tuple[Operand, ...] = (*(Special(f"{name.text}.{axis}") for axis in "xyz"), Immediate(0))
    if name.component is None:
        return Vector(parts)
    return parts[_COMPONENTS[name.component]] if name.component in _COMPONENTS else Unresolved(malformed=True)


class _RoutineResolver(_NameResolver):
    def __init__(self, module: _ModuleResolver, routine: Routine) -> None:
        super().__init__(module, Scope(module.scope, self._make))
        self.routine = routine
        self.has_unparsed = False
        self.labels: dict[int, dict[str, Operand]] = {}  # by the id of their block

    def run(self) -> None:
        routine, node = self.routine, self.routine.node
        routine.returns = [each for variable in node.returns for each in self._param(variable)]
        routine.params = [each for variable in node.params for each in self._param(variable)]
        routine.symbols = []
        routine.directives = {
            directive.name: tuple(a.value for a in directive.arguments if isinstance(a, nodes.Integer))
            for directive in node.directives
        }
        if node.body is not None:
            self._place_labels(node.body, 0)
            self._block(node.body)
        routine.hidden_specials = self.hidden_specials
        routine.is_whole = not (self.undeclared.causes or self.has_unparsed)
        self.report()

    def _make(self, variable: nodes.Variable, name: str) -> Operand:
        if variable.space != "reg":
            self.routine.symbols.append(make_symbol(variable, name))
            return self.routine.symbols[-1]
        if variable.vector == 1:
            return self._register(variable, name)
        return Vector(tuple(self._register(variable, f"{name}.{x}") for x in "xyzw"[: variable.vector]))

    def _register(self, variable: nodes.Variable, name: str) -> Register:
        registers = self.routine.registers
        registers.append(Register(name, variable.type, BITS.get(variable.type, 32), len(registers), variable))
        return registers[-1]

    def _param(self, variable: nodes.Variable) -> list[Symbol | Register]:
        name = variable.name.text
        if name == "_" or not self._declare(variable):
            made = self._make(variable, name)
        else:
            made = self.scope.find(name) or Unresolved()
        parts = made.items if isinstance(made, Vector) else (made,)
        return [part for part in parts if isinstance(part, Symbol | Register)]

    def _declare(self, variable: nodes.Variable) -> bool:
        name = variable.name
        self.declared.setdefault(name.text + ("" if variable.count is None else "<"), name.span)
        earlier = self.scope.declare(variable)
        if earlier is not None:
            self.module.diagnostics.append(_duplicate(name.text, name.span, earlier.name.span))
        return earlier is None

    def _place_labels(self, block: nodes.Block, index: int) -> int:
        """A label is in scope before its line, so each is placed first. Returns the next op's index."""
        labels = self.labels[id(block)] = {}
        spans: dict[str, Span] = {}
        for statement in block.statements:
            if isinstance(statement, nodes.Instruction):
                index += 1
            elif isinstance(statement, nodes.Block):
                index = self._place_labels(statement, index)
            elif isinstance(statement, nodes.Label):
                name, span = statement.name, statement.span
                if spans.setdefault(name, span) is not span:
                    self.module.diagnostics.append(_duplicate(name, span, spans[name]))
                labels.setdefault(name, Targets((index,)))
                self.declared.setdefault(name, span)
        return index

    def _block(self, block: nodes.Block) -> None:
        outer = self.scope
        self.scope = Scope(outer, self._make, self.labels[id(block)])
        for statement in block.statements:
            if isinstance(statement, nodes.Instruction):
                self._instruction(statement)
            elif isinstance(statement, nodes.Variable):
                self._variable(statement)
            elif isinstance(statement, nodes.Block):
                self._block(statement)
            elif isinstance(statement, nodes.Unparsed):
                self.undeclared.excuse(statement.span)
                self.has_unparsed = True
            elif isinstance(statement, nodes.Directive) and statement.label is not None:
                self.scope.meanings[statement.label] = self._labelled(statement, statement.label)
        self.scope = outer

    def _variable(self, variable: nodes.Variable) -> None:
        if self._declare(variable) and variable.space != "reg" and variable.count is None:
            symbol = self.scope.find(variable.name.text)
            if isinstance(symbol, Symbol):
                initialise(symbol, self.meaning)

    def _labelled(self, directive: nodes.Directive, label: str) -> Operand:
        if directive.name != "branchtargets":
            return Prototype(label)
        targets = [self._target(name) for name in directive.arguments]
        if not all(isinstance(target, Targets) for target in targets):
            return Unresolved()
        return Targets(tuple(i for target in targets if isinstance(target, Targets) for i in target.indices))

    def _target(self, node: nodes.Expression) -> Operand:
        if isinstance(node, nodes.Name) and self.scope.find(node.text) is None:
            self.undeclared.add(node, self.scope, is_label=True)
            return Unresolved()
        return lower(node, self.meaning, "bra")

    def _instruction(self, node: nodes.Instruction) -> None:
        opcode, meaning, ops = node.opcode, self.meaning, self.routine.ops
        guard = meaning(node.guard) if node.guard else None
        if opcode == "bra":
            operands = [self._target(each) for each in node.operands]
        else:
            operands = [
                meaning(each) if type(each) is nodes.Name else lower(each, meaning, opcode)
                for each in node.operands
            ]
        register = guard if isinstance(guard, Register) else None
        ops.append(Op(len(ops), opcode, node.modifiers, tuple(operands), register, node.guard_negated, node))
