"""Literals that the host joins into one string, and how it formats that string."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from ptxtool.core.source import Span
from ptxtool.syntax.hosts.literals import CPP, PYTHON, RUST, Language, Literal

_VARIABLE = r"[A-Za-z_][\w.]*+"
_SPLICE = re.compile(
    rf"\s*+\+\s*+(?:(?:str|std::to_string)\(({_VARIABLE})\)|({_VARIABLE}))\s*+\+\s*+|\s*+([A-Z]\w*+)\s*+"
)
_FORMAT_CALL = re.compile(
    r"(?:format\w*+|write(?:ln)?|print(?:ln)?)!?\s*+[({]\s*+(?:[&\w. ]++,\s*+)?(?:concat!\s*+\(\s*+)?\Z"
)
_DOUBLED_BODY = re.compile(r"\.(?:entry|func)\b(?:[^{]|\{[^{}\n]{0,80}\}){0,20000}+\{\{")
_ARGUMENTS_START = re.compile(r"[\s)]*+(?:,|\.format\(|%\s*+\(?)")
_ARGUMENT_MARK = re.compile(r"""\"(?:[^"\\\n]|\\.)*+"|[][(){},;]""")
_PYTHON_JOIN = re.compile(r"""(["'])\\n\1\s*+\.join\(\s*+[\[(](?:\s++|\#[^\n]*+)*+\Z""")
_RUST_JOIN = re.compile(r'(?:[\s,]++|//[^\n]*+)*+\]\s*+\.join\("\\n"\)')
_CONTEXT = 120  # characters before a literal in which to look for the call that takes it


class Style(Enum):
    PLAIN = "plain"
    BRACES = "braces"  # `{name}`, with `{{` for a brace
    PERCENT = "percent"  # `%d`, with `%%` for a percent sign


class Separator(NamedTuple):
    """The line end that `join` puts between two items of a list."""

    comma: Span


@dataclass
class HostString:
    language: Language
    parts: list[Literal | Span | Separator]  # a Span is a variable spliced between literals

    @cached_property
    def literals(self) -> list[Literal]:
        return [part for part in self.parts if isinstance(part, Literal)]

    @cached_property
    def span(self) -> Span:
        return self.literals[0].span.to(self.literals[-1].span)

    def following(self, length: int) -> str:
        return self.span.source.text[self.span.end : self.span.end + length]

    def style_of(self, literal: Literal) -> Style:
        return Style.BRACES if "f" in literal.prefix else self._style

    @cached_property
    def _style(self) -> Style:
        """A template may be formatted far from where it is written, so its own doubling counts too."""
        written = "".join(literal.content.text for literal in self.literals if "f" not in literal.prefix)
        is_formatted = _FORMAT_CALL.search(_before(self.span)) and self.language is not PYTHON
        if is_formatted or re.match(r"[\s)]*+\.format(?:_map)?\(", self.following(_CONTEXT)):
            return Style.BRACES
        if re.search(r"%%[A-Za-z]", written):
            return Style.PERCENT
        body = re.search(r"\.(?:entry|func)\b", written)
        return Style.BRACES if body and _DOUBLED_BODY.match(written, body.start()) else Style.PLAIN

    @cached_property
    def arguments(self) -> dict[str, str]:
        """The host's expression for each placeholder, by name or by position, where the call is in sight."""
        text = self.following(4000)
        opening = _ARGUMENTS_START.match(text)
        if opening is None:
            return {}
        if opening[0].rstrip().endswith("%"):
            return {"0": text[opening.end() :].partition("\n")[0].strip()}
        found, start, depth = dict[str, str](), opening.end(), 0
        for mark in _ARGUMENT_MARK.finditer(text, start):
            depth += (mark[0] in "([{") - (mark[0] in ")]}")
            if depth < 0 or (depth == 0 and mark[0] in ",;"):
                argument, start = text[start : mark.start()].strip(), mark.end()
                named = re.fullmatch(r"(\w+)\s*=(?!=)\s*(.+)", argument, re.DOTALL)
                found[named[1] if named else str(len(found))] = named[2] if named else argument
                if mark[0] != ",":
                    break
        return found


def joined(found: Iterator[Literal], language: Language) -> Iterator[HostString]:
    """Each string, where a list that `join` turns into lines counts as one."""
    comma = re.compile(rf"\s*+,(?:\s++|(?>{language.comment}))*+")
    items: list[HostString] = []
    for string in _concatenated(found, language):
        if items and not comma.fullmatch(string.span.source.text, items[-1].span.end, string.span.start):
            yield from _as_lines(items)
            items = []
        items.append(string)
    yield from _as_lines(items)


def _as_lines(items: list[HostString]) -> list[HostString]:
    if len(items) < 2:
        return items
    if not (_PYTHON_JOIN.search(_before(items[0].span)) or _RUST_JOIN.match(items[-1].following(_CONTEXT))):
        return items
    parts = list(items[0].parts)
    for before, item in pairwise(items):
        parts += [Separator(before.span._replace(start=before.span.end, end=item.span.start)), *item.parts]
    return [HostString(items[0].language, parts)]


def _concatenated(found: Iterator[Literal], language: Language) -> Iterator[HostString]:
    parts: list[Literal | Span | Separator] = []
    joiner = None
    for literal in found:
        if parts and isinstance(previous := parts[-1], Literal):
            gap = Span(literal.span.source, previous.span.end, literal.span.start)
            if splice := _splice(gap, language):
                parts.append(splice)
            elif not (joiner and joiner.fullmatch(gap.text)):
                yield HostString(language, parts)
                parts = []
        if not parts:
            joiner = _joiner(literal, language)
        parts.append(literal)
    if parts:
        yield HostString(language, parts)


def _joiner(first: Literal, language: Language) -> re.Pattern[str] | None:
    """What may stand between two literals of one string."""
    if language is RUST and not re.search(r"concat!\s*+\(\s*+\Z", _before(first.span)):
        return None
    return re.compile(rf"(?:[\s\\{',' if language is RUST else '+'}]++|(?>{language.comment}))*+")


def _splice(gap: Span, language: Language) -> Span | None:
    """The variable of `"a" + name + "b"`, or the C macro of `"a" NAME "b"`."""
    match = _SPLICE.fullmatch(gap.source.text, gap.start, gap.end)
    if match is None or language is RUST or (match[3] and language is not CPP):
        return None
    return Span(gap.source, *match.span(match.lastindex or 0))


def _before(span: Span) -> str:
    return span.source.text[max(0, span.start - _CONTEXT) : span.start]
