"""Fixes carried from derived text back to the user's file."""

import pytest

from ptxtool.core.diagnostics import Edit
from ptxtool.core.source import Source, Span
from ptxtool.syntax.edits import written_edit
from ptxtool.syntax.hosts import extract
from ptxtool.syntax.macros import expand

HEAD = ".version 8.0 .entry k() "


def edited(name, text, old, new):
    """The file after `old` is replaced in its PTX; None where that cannot be done."""
    source = Source(name, text)
    derived = expand(source, {}).source if name.endswith(".ptxm") else extract(source, {"n": 64})[0][0]
    start = derived.text.index(old)
    edit = written_edit(Edit(Span(derived, start, start + len(old)), new))
    return edit and text[: edit.span.start] + edit.replacement + text[edit.span.end :]


@pytest.mark.parametrize(
    ("name", "around", "before", "old", "new", "after"),
    [
        ("k.rs", 'r#"{}"#', "{ a;\n}", "a;", '{ "b";\nc; }', '{ { "b";\nc; }\n}'),
        ("k.rs", 'r"{}"', "{ a; }", "a;", '"b";', None),
        ("k.rs", '"{}"', "{ a;\r\n}", "a;", "a;\nb;", "{ a;\r\nb;\r\n}"),
        ("k.rs", 'format!("{}")', "{{ a; }}", "a;", "{ b; }", "{{ {{ b; }} }}"),
        ("k.rs", 'format!("{}")', "{{ a {n} }}", "a 64", "a 64;", "{{ a {n}; }}"),
        ("k.rs", 'format!("{}")', "{{ a {n}; }}", "a 64;", "b 64;", "{{ b {n}; }}"),
        ("k.rs", 'format!("{}")', "{{ a {n}; }}", "64", "65", None),
        ("k.rs", 'format!("{}")', "{{ a {n}; }}", "a", "b 64; a", None),
        ("k.py", "'{}'", "{ a; }", "a;", "b; // it's\\\n", "{ b; // it\\'s\\\\\\n }"),
        ("k.py", "'{}'", "{ } // \\u2014", "\u2014", "-", "{ } // -"),
        ("k.rs", 'format!("{}")', "{{ cvt.rn.f{n} a; }}", "cvt.rn.f64", "cvt.f64", None),
        ("k.py", "r'{}'", "{ a; }", "a;", "a;\nb;", None),
        ("k.py", "'{}' % n", "{ a %%r; }", "a", "b %t; a", "{ b %%t; a %%r; }"),
        ("k.cu", '"{}"', '{ a\\n" "b; }', "a", "a;", '{ a;\\n" "b; }'),
        ("k.cu", '"{}"', '{ a" "b; }', "ab", "c", None),
    ],
)
def test_in_a_literal(name, around, before, old, new, after):
    assert edited(name, around.format(HEAD + before), old, new) == (after and around.format(HEAD + after))


@pytest.mark.parametrize(
    ("old", "new", "line"),
    [
        ("%a", "%b", "op.x %b, ${n}"),
        ("%a, 7", "%a, 7;", "op.x %a, ${n};"),
        ("op.x", "first.x;\nop.x", "first.x;\nop.x %a, ${n}"),
        ("7", "8", None),
        ("7", "7.0", None),
    ],
)
def test_in_a_macro(old, new, line):
    text = ".macro m n\n  %s\n.endm\n{\nm 7;\n}"
    assert edited("k.ptxm", text % "op.x %a, ${n}", old, new) == (line and text % line)
