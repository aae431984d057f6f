"""Lifting each PTX module out of a host file, as a source whose spans land on the host's own characters."""

import re
from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import count
from pathlib import PurePath

from ptxtool.core.diagnostics import Diagnostic, Severity
from ptxtool.core.source import Segment, Source, Span
from ptxtool.syntax.hosts.literals import LANGUAGES, Literal, literals, unescaped
from ptxtool.syntax.hosts.placeholders import MissingValueError, filled
from ptxtool.syntax.hosts.strings import HostString, Separator, Style, joined
from ptxtool.syntax.lexer import COMMENT
from ptxtool.syntax.macros.values import Define, from_define

_HEADER = re.compile(rf"(?:[\s\ufeff]++|(?>{COMMENT}))*+\.version\s")
_MODULE = re.compile(rf"{_HEADER.pattern}(?s:.*?)\.(?:entry|func)\b")
_APPENDED_TO = re.compile(r"push_str|\+=|<<|append\(|write(?:ln)?!?\(|\A\W{0,20}\+")
_REPLACED = re.compile(r"""replace\w*+\([^()"']{0,40}["'](\{\w++\})["']""")
_ENTRY = re.compile(r"(?:^|[\s\"']|\\n)\.entry\s++[\w${}%]++\s*+\([^(){}]*+\)[^{}]{0,200}+\{")
_PLACEHOLDERS = {
    # Unformatted text may still be a template, for `string.Template` or for `replace("{DIM}", ...)`.
    Style.PLAIN: r"(?P<certain>\$)?\{(?P<field>[A-Za-z_]\w*+)\}(?P<spec>)",
    Style.BRACES: r"(?P<doubled>\{\{|\}\})|\{(?P<field>[^{}:!\n]*+)(?:![rs])?(?::(?P<spec>[^{}\n]*+))?\}",
    Style.PERCENT: r"(?P<doubled>%%)|%(?:\((?P<field>\w++)\))?"
    r"(?P<spec>[-+#0]*+\d*+(?:\.\d++)?[lzh]*+[diusxXfeg])",
}


@dataclass(frozen=True, eq=False)
class LiftedSource(Source):
    string: HostString | None = field(default=None, repr=False)
    substituted: frozenset[int] = field(default=frozenset(), repr=False)  # the starts of filled placeholders

    def quoted(self, text: str, host_offset: int) -> str | None:
        """`text` as it must be written at that place in the host file; None if it cannot be."""
        assert self.string is not None
        found = self.string.literals
        literal = found[max(0, bisect_right(found, host_offset, key=lambda each: each.content.start) - 1)]
        if not literal.content.start <= host_offset <= literal.content.end:
            return None
        doubled = {Style.PLAIN: "", Style.BRACES: "{}", Style.PERCENT: "%"}[self.string.style_of(literal)]
        return literal.quoted("".join(character * (1 + (character in doubled)) for character in text))


def extract(source: Source, defines: Mapping[str, Define]) -> tuple[list[Source], list[Diagnostic]]:
    """Each string that starts with `.version` and holds a function, unless it lacks a value."""
    language = LANGUAGES.get(PurePath(source.path).suffix.lower())
    if language is None or ".version" not in source.text:
        return [], []
    values = {name: from_define(value) for name, value in defines.items()}
    modules, diagnostics = list[Source](), list[Diagnostic]()
    replaced, is_in_pieces = set(_REPLACED.findall(source.text)), False
    for string in joined(literals(source, language), language):
        has_entry = _ENTRY.search(string.span.text) is not None
        if not has_entry and ".version" not in string.span.text:
            continue
        lifter = _Lifter(string, values, replaced)
        lifted = lifter.lift()
        if not _MODULE.match(lifted.text):
            if has_entry and is_in_pieces:
                diagnostics.append(_partial(string))
            is_in_pieces = is_in_pieces or _HEADER.match(lifted.text) is not None
        elif _is_unfinished(lifted.text) and _APPENDED_TO.search(string.following(400)):
            diagnostics.append(_partial(string))
        elif lifter.missing:
            diagnostics += [_missing(name, span) for name, span in lifter.missing.items()]
        else:
            modules.append(lifted)
    return modules, diagnostics


class _Lifter:
    def __init__(self, string: HostString, values: Mapping[str, Define], replaced: set[str]) -> None:
        self.replaced = replaced
        self.string, self.values, self.host = string, values, string.span.source
        self.pieces: list[str] = []
        self.segments: list[Segment] = []
        self.substituted: set[int] = set()
        self.missing: dict[str, Span] = {}
        self.positions = count()
        self.size = 0
        self.in_comment = False

    def lift(self) -> LiftedSource:
        for part in self.string.parts:
            if isinstance(part, Literal):
                self._literal(part)
            elif isinstance(part, Separator):
                self._add("\n", part.comma, verbatim=False)
            else:
                self._fill(part.text, "", part)
        text = "".join(self.pieces).removesuffix("\0")  # the driver wants a C string
        return LiftedSource(
            self.host.path,
            text,
            tuple(self.segments),
            string=self.string,
            substituted=frozenset(self.substituted),
        )

    def _literal(self, literal: Literal) -> None:
        style, position = self.string.style_of(literal), literal.content.start
        escape = "(?!)" if literal.is_raw else self.string.language.escape
        special = re.compile(f"(?P<escape>{escape})|{_PLACEHOLDERS[style]}")
        for match in special.finditer(self.host.text, position, literal.content.end):
            parts, span = match.groupdict(), Span(self.host, *match.span())
            if style is Style.PLAIN and not (parts["escape"] or parts["certain"] or self._is_filled(match)):
                continue
            self._copy(position, span.start)
            position = span.end
            if parts["escape"] or parts.get("doubled"):
                self._add(unescaped(match[0]) if parts["escape"] else match[0][0], span, verbatim=False)
            else:
                spec = re.sub("[lzh]|[ius?]$", "", parts["spec"] or "")
                self._fill((parts["field"] or "").strip() or str(next(self.positions)), spec, span)
        self._copy(position, literal.content.end)

    def _is_filled(self, braced: re.Match[str]) -> bool:
        """Otherwise `{name}` in unformatted text is a vector of one."""
        return braced["field"] in self.values or braced[0] in self.replaced

    def _fill(self, name: str, spec: str, span: Span) -> None:
        try:
            text = filled(name, spec, self.string.arguments, self.values)
        except MissingValueError as error:
            text = "0"
            for wanted in () if self.in_comment else error.names:
                self.missing.setdefault(wanted, span)
        if text:
            self.substituted.add(self.size)
        self._add(text, span, verbatim=False)

    def _copy(self, start: int, end: int) -> None:
        self._add(self.host.text[start:end], Span(self.host, start, end), verbatim=True)

    def _add(self, text: str, origin: Span, *, verbatim: bool) -> None:
        if text:
            self.segments.append(Segment(self.size, origin, verbatim))
            self.pieces.append(text)
            self.size += len(text)
            _, newline, last_line = text.rpartition("\n")
            self.in_comment = "//" in last_line or (self.in_comment and not newline)


def _is_unfinished(text: str) -> bool:
    code = re.sub(COMMENT, "", text)
    return "}" not in code or code.count("{") > code.count("}")


def _partial(string: HostString) -> Diagnostic:
    opening = string.literals[0].span
    return Diagnostic(
        "partial-ptx",
        "this PTX is finished at run time, so it was not checked",
        opening._replace(end=string.literals[0].content.start),
        "Pipe the whole text into `ptxtool check -`, or keep it in one literal.",
        Severity.NOTE,
    )


def _missing(name: str, span: Span) -> Diagnostic:
    flag = f"{name}=VALUE" if name.isidentifier() else f"'{name}=VALUE'"
    message = f"the placeholder `{span.text}` needs a value for `{name}`"
    return Diagnostic("missing-placeholder", message, span, f"Give it one: `-D {flag}`.", blocks_job=True)
