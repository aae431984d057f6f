"""Where ptxas puts params and variables. Kernels get away with, or fault on, exactly these offsets."""

from collections.abc import Iterable
from dataclasses import dataclass

from ptxtool.ir.model import Register, Routine, Symbol, Unit
from ptxtool.ir.operands import flattened

_DYNAMIC_SHARED_ALIGN = 16


@dataclass(frozen=True)
class Layout:
    offsets: dict[Symbol, int]
    size: int  # bytes; for shared memory, the static ones, after which the launch's dynamic bytes are added


def param_layout(routine: Routine) -> Layout:
    return _packed(param for param in routine.params if isinstance(param, Symbol))


def const_layout(unit: Unit) -> Layout:
    """In the order declared, used or not."""
    inner = [symbol for routine in defined_routines(unit) for symbol in routine.symbols]
    return _packed(symbol for symbol in [*unit.symbols.values(), *inner] if symbol.space == "const")


def local_layout(routine: Routine) -> Layout:
    """One routine's stack frame: the most aligned first, and among equals the last declared."""
    symbols = [symbol for symbol in reversed(routine.symbols) if symbol.space == "local"]
    packed = _packed(sorted(symbols, key=lambda symbol: -symbol.align))
    return Layout(packed.offsets, _aligned(packed.size, max((s.align for s in symbols), default=1)))


def shared_layout(unit: Unit, entry: Routine) -> Layout:
    """Offsets from the start of the block's own shared memory.

    Used variables come first: the module's linkable ones, the entry's, the module's others, then those of
    called functions. The entry's unused ones follow, and the module's unused ones take no room. Each
    `.extern` array of unknown size starts after the used ones, aligned to 16, to its own alignment, and to
    that of each such array before it.
    """
    routines = reachable_routines(entry)
    used = {leaf for routine in routines for leaf in _named_by(routine)}
    outer = [symbol for symbol in unit.symbols.values() if symbol.space == "shared"]
    dynamic = [symbol for symbol in outer if is_dynamic_shared(symbol)]
    static = [symbol for symbol in outer if symbol in used and not is_dynamic_shared(symbol)]
    own = [symbol for symbol in entry.symbols if symbol.space == "shared"]
    called = [symbol for routine in routines[1:] for symbol in routine.symbols if symbol.space == "shared"]
    packed = _packed(
        [
            *(symbol for symbol in static if symbol.declaration.linkage),
            *(symbol for symbol in own if symbol in used),
            *(symbol for symbol in static if not symbol.declaration.linkage),
            *(symbol for symbol in called if symbol in used),
            *(symbol for symbol in [*own, *called] if symbol not in used),
        ]
    )
    offsets, size = dict(packed.offsets), packed.size
    start = max((offset + symbol.size for symbol, offset in offsets.items() if symbol in used), default=0)
    for symbol in dynamic:
        align = max(symbol.align, _DYNAMIC_SHARED_ALIGN)
        start = offsets[symbol] = _aligned(start, align)
        size = _aligned(size, align)
    return Layout(offsets, size)


def is_dynamic_shared(symbol: Symbol) -> bool:
    return symbol.space == "shared" and symbol.declaration.linkage == "extern" and symbol.size == 0


def defined_routines(unit: Unit) -> list[Routine]:
    """Each body once: an `.alias` shares its function's."""
    return [r for r in unit.routines.values() if r.is_defined and r.node.name.text == r.name]


def reachable_routines(entry: Routine) -> list[Routine]:
    """The entry, then every function that it calls or takes the address of, at any depth."""
    found, seen = [entry], {entry}
    for routine in found:
        for leaf in _named_by(routine):
            tabled = [each.target for each in leaf.relocations] if isinstance(leaf, Symbol) else [leaf]
            for target in tabled:
                if isinstance(target, Routine) and not target.is_entry and target not in seen:
                    seen.add(target)
                    found.append(target)
    return found


def _named_by(routine: Routine) -> dict[Symbol | Routine, None]:
    """The symbols and functions that a routine's instructions name, in order of first use."""
    operands = (each for op in routine.ops for each in op.operands if type(each) is not Register)
    return {leaf: None for each in operands for leaf in flattened(each) if isinstance(leaf, Symbol | Routine)}


def _packed(symbols: Iterable[Symbol]) -> Layout:
    offsets, end = {}, 0
    for symbol in symbols:
        offsets[symbol] = _aligned(end, symbol.align)
        end = offsets[symbol] + symbol.size
    return Layout(offsets, end)


def _aligned(offset: int, align: int) -> int:
    return -(-offset // max(1, align)) * max(1, align)
