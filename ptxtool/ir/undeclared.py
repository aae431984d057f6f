"""Reports names that nothing declares: one message for each cause, however often the name is used."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from itertools import islice

from ptxtool.core.diagnostics import Diagnostic, Edit, Note
from ptxtool.core.source import Span
from ptxtool.ir.scopes import Scope, split_index
from ptxtool.ir.specials import SPECIAL_REGISTERS
from ptxtool.syntax import nodes

_MOST_SUGGESTIONS = 50  # each searches the names in scope, which would make a wrecked file quadratic
_MOST_CANDIDATES = 2000
_MOST_REGISTERS = 1 << 20
_INFINITY = "Write a float's bits: infinity is `0f7F800000`, and minus infinity `0fFF800000`."
_WORDS_OF_CUDA = {  # in lower case, with no `%`
    "threadidx": "PTX calls it `%tid`.",
    "blockidx": "PTX calls it `%ctaid`.",
    "blockdim": "PTX calls it `%ntid`.",
    "griddim": "PTX calls it `%nctaid`.",
    **dict.fromkeys(("warpsize", "warp_size"), "PTX calls it `WARP_SZ`."),
    **dict.fromkeys(("inf", "infinity"), _INFINITY),
    "nan": "Write a float's bits: `0f7FC00000` is a NaN.",
    **dict.fromkeys(("true", "false"), "Write 1 for true and 0 for false."),
}
_CODES = {"register": "undeclared-register", "label": "undeclared-label", "symbol": "undeclared-symbol"}


@dataclass
class _Cause:
    uses: list[nodes.Name]
    scope: Scope
    is_label: bool
    short_range: nodes.Variable | None


@dataclass
class UndeclaredNames:
    """Gathers the uses in one routine, or in the module's initialisers."""

    causes: dict[str, _Cause] = field(default_factory=dict)
    excused: set[str] = field(default_factory=set)

    def excuse(self, unparsed: Span) -> None:
        """A statement that did not parse may have been the declaration."""
        self.excused.update(re.findall(r"[%$\w]+", unparsed.text))

    def add(self, name: nodes.Name, scope: Scope, *, is_label: bool = False) -> None:
        short = None if is_label else scope.short_range(name.text)
        key = (
            f"<{short.span.start}{short.name.text}" if short else name.text if is_label else _stem(name.text)
        )
        uses = self.causes.setdefault(key, _Cause([], scope, is_label, short)).uses
        if not uses or uses[-1] is not name:
            uses.append(name)

    def report(self, elsewhere: Mapping[str, Span]) -> Iterable[Diagnostic]:
        """`elsewhere` holds every declaration and label of the routine, in scope at the use or not."""
        for count, cause in enumerate(self.causes.values()):
            name = cause.uses[0].text
            if cause.short_range:
                yield _past_range(cause.uses, cause.short_range)
            elif name not in self.excused and _stem(name) not in self.excused:
                yield _undeclared(cause, elsewhere, suggest=count < _MOST_SUGGESTIONS)


def _stem(name: str) -> str:
    parts = split_index(name)
    return parts[0] if parts and name.startswith("%") else name


def _highest(uses: list[nodes.Name]) -> int:
    return max((parts[1] for use in uses if (parts := split_index(use.text))), default=0)


def _other_uses(uses: list[nodes.Name]) -> tuple[Note, ...]:
    return tuple(Note(f"`{use.text}` is used here too", use.span) for use in uses[1:4])


def _past_range(uses: list[nodes.Name], declared: nodes.Variable) -> Diagnostic:
    stem, count, needed = declared.name.text, declared.count or 0, _highest(uses) + 1
    source, after = declared.span.source, declared.name.span.start + len(stem)
    written = re.compile(r"\s*<\s*(\w+)\s*>").match(source.text, after)
    mendable = written is not None and declared.space == "reg" and needed <= _MOST_REGISTERS
    return Diagnostic(
        "undeclared-register",
        f"`{uses[0].text}` is not declared: `{stem}<{count}>` stops at `{stem}{count - 1}`",
        uses[0].span,
        f"Declare `{stem}<{needed}>`.",
        notes=(Note("declared here", declared.name.span), *_other_uses(uses)),
        fix=(Edit(Span(source, *written.span(1)), str(needed)),) if written and mendable else (),
    )


def _undeclared(cause: _Cause, elsewhere: Mapping[str, Span], *, suggest: bool) -> Diagnostic:
    use, notes = cause.uses[0], _other_uses(cause.uses)
    name = use.text
    kind = "label" if cause.is_label else "register" if name.startswith("%") else "symbol"
    declared = elsewhere.get(name) or elsewhere.get(_stem(name) + "<")
    if declared is not None:
        too_late = declared.start > use.span.start and not cause.is_label
        cure = "Move the declaration above this line" if too_late else "Move it to a block"
        cure += ", in this block or one around it." if too_late else " that holds this line."
        notes = (Note("declared here, out of this line's sight", declared), *notes)
    elif not cause.is_label and (word := name.lstrip("%").lower()) in _WORDS_OF_CUDA:
        cure = _WORDS_OF_CUDA[word]
    elif suggest and (near := _nearest(name, cause.scope)):
        cure = f"Did you mean `{near}`?"
    elif kind == "label":
        cure = f"Put `{name}:` before the instruction to branch to."
    elif kind == "register":
        several = len({use.text for use in cause.uses}) > 1
        spelled = f"{_stem(name)}<{_highest(cause.uses) + 1}>" if several else name
        cure = f"Declare it with its type before its first use, as in `.reg .b32 {spelled};`."
    else:
        cure = "Declare the variable, param or function above its first use."
    verb = "defined" if kind == "label" else "declared"
    return Diagnostic(_CODES[kind], f"{kind} `{name}` is not {verb}", use.span, cure, notes=notes)


def _nearest(name: str, scope: Scope) -> str | None:
    index = name[len(name.rstrip("0123456789")) :] or "0"
    candidates = [special for special in SPECIAL_REGISTERS if name.lstrip("%")[:1] == special[1]]
    for each in scope.outwards():
        candidates += islice(each.meanings, _MOST_CANDIDATES)
        candidates += islice(each.singles, _MOST_CANDIDATES)
        candidates += (stem + index for stem in islice(each.ranges, _MOST_CANDIDATES))
    candidates = [candidate for candidate in candidates if candidate != name]
    same = (c for c in candidates if c.lstrip("%$").lower() == name.lstrip("%$").lower())
    return next(same, None) or next(iter(get_close_matches(name, candidates, 1, 0.75)), None)
