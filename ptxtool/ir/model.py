"""Resolved code, as the lint rules, the spec binder and the emulator read it.

Scopes are flattened and every name is the one object that it means, so `is` compares them.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from ptxtool.core.source import Span
from ptxtool.core.targets import Arch
from ptxtool.syntax import nodes


@dataclass(slots=True, eq=False)
class Register:
    """One scalar register. A `.v4` register is four of these, named `%v.x` to `%v.w`."""

    name: str
    type: str  # as declared: "pred", "b32", "f16x2"...
    bits: int  # 1 for a predicate
    index: int  # its place in `Routine.registers`
    declaration: nodes.Variable


@dataclass(slots=True, eq=False)
class Symbol:
    """A variable or param that has an address."""

    name: str
    space: str  # const, global, local, param or shared
    type: str
    size: int  # bytes; 0 for an `.extern` array of unknown size
    align: int  # as declared, else the element's size
    declaration: nodes.Variable
    data: bytes | None = None  # the initialiser, padded with zeros to `size`
    relocations: tuple[Relocation, ...] = ()  # addresses to write into `data`


@dataclass(slots=True, frozen=True)
class Relocation:
    offset: int
    size: int
    target: Symbol | Routine
    addend: int = 0
    generic: bool = False
    shift: int = 0  # a byte mask takes `size` bytes of the address, from this bit up


@dataclass(slots=True, frozen=True)
class Special:
    name: str  # "%tid.x", "%laneid"


@dataclass(slots=True, frozen=True)
class Immediate:
    value: int | float
    bits: int | None = None  # the exact pattern of a 0f or 0d literal
    width: int = 64  # 32 for a 0f literal


@dataclass(slots=True, frozen=True)
class Offset:
    """An address or register plus a constant, outside brackets: `table+8`, `table[2]`, `%r1+4`."""

    base: Symbol | Register
    offset: int
    index: Register | None = None  # `table[%r1]` adds `index * scale`
    scale: int = 1


@dataclass(slots=True, frozen=True)
class Memory:
    base: Register | Symbol | None  # None for an absolute address
    offset: int = 0
    coordinates: tuple[Operand, ...] = ()  # of a tensor or texture address
    index: Register | None = None  # `table[%r1]` adds `index * scale`
    scale: int = 1


@dataclass(slots=True, frozen=True)
class Vector:
    """`{a, b}`, a whole vector register, or the parenthesised list of a `call`."""

    items: tuple[Operand, ...]


@dataclass(slots=True, frozen=True)
class Pair:
    """Two results: `%r|%p`."""

    first: Operand
    second: Operand


@dataclass(slots=True, frozen=True)
class Negated:
    predicate: Register


@dataclass(slots=True, frozen=True)
class Sink:
    """`_`: a result that is thrown away."""


@dataclass(slots=True, frozen=True)
class Targets:
    """Where a branch may go, as indices into `Routine.ops`: one for a label, several for `brx`."""

    indices: tuple[int, ...]


@dataclass(slots=True, frozen=True)
class Prototype:
    """The last operand of an indirect call."""

    name: str


@dataclass(slots=True, frozen=True)
class Unresolved:
    """An operand that ptxas refuses: an undeclared name, or arithmetic that PTX lacks (`[smem+%r1*4]`)."""

    malformed: bool = False  # its names are all known, so a lint rule reports it, not name resolution
    terms: tuple[tuple[Operand, int], ...] = ()  # names and their factors, where it is a sum
    constant: int = 0


@dataclass(slots=True, eq=False)
class Op:
    index: int  # its place in `Routine.ops`
    opcode: str
    modifiers: tuple[str, ...]
    operands: tuple[Operand, ...]  # one for each of `node.operands`
    guard: Register | None
    guard_negated: bool
    node: nodes.Instruction

    @property
    def span(self) -> Span:
        return self.node.span


@dataclass(slots=True, eq=False)
class Routine:
    """An `.entry` or a `.func`. A branch to `len(ops)`, like falling off the end, returns."""

    name: str
    is_entry: bool
    node: nodes.Function
    params: list[Symbol | Register] = field(default_factory=list)
    returns: list[Symbol | Register] = field(default_factory=list)
    registers: list[Register] = field(default_factory=list)  # those in use, so `%r<99999>` costs nothing
    symbols: list[Symbol] = field(default_factory=list)  # declared in the body, at any depth
    ops: list[Op] = field(default_factory=list)
    directives: dict[str, tuple[int, ...]] = field(default_factory=dict)  # "reqntid": (384,)
    is_whole: bool = True  # every statement parsed, and every name in it is declared
    hidden_specials: list[tuple[Register, nodes.Name]] = field(default_factory=list)  # `%tid`, and `%tid.x`

    @property
    def is_defined(self) -> bool:
        return self.node.body is not None


@dataclass(slots=True, eq=False)
class Unit:
    """A whole module."""

    module: nodes.Module
    target: Arch | None
    routines: dict[str, Routine]
    symbols: dict[str, Symbol]  # declared at module scope

    @property
    def entries(self) -> dict[str, Routine]:
        return {name: r for name, r in self.routines.items() if r.is_entry and r.is_defined}


Operand = (
    Register | Symbol | Routine | Special | Immediate | Offset | Memory | Vector | Pair | Negated | Sink
    | Targets | Prototype | Unresolved
)  # fmt: skip
