"""Constant expressions, against worked values and against what ptxas puts in a cubin."""

import random
import struct

import pytest

from ptxtool.core.source import Source
from ptxtool.syntax.parser import parse


def folded(text):
    module, diagnostics = parse(Source("k.ptx", f".global .b64 x = {text};"))
    return None if diagnostics else module.items[0].initializer


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1 + 2 * 3 << 1", 14),
        ("-7 / 2", -3),
        ("-7 % 4", 1),
        ("-1 >> 60", -1),
        ("~0 >> 60", 15),
        ("-1 < 1U", 0),
        ("(.s64)~0", -1),
        ("0x7FFFFFFFFFFFFFFF + 1", -(1 << 63)),
        ("0 ? 1 : 2 ? 3 : 4", 3),
        ("1.5e+1 / 2.0", 7.5),
        ("0d4008000000000000", 3.0),
    ],
)
def test_worked_values(text, value):
    assert folded(text).value == value


def test_an_exact_float_keeps_its_bits():
    nan = folded("0f7FA00001")
    assert (nan.bits, nan.width) == (0x7FA00001, 32)


def random_expression(rng, depth):
    if depth == 0:
        return rng.choice(["0", "1", "3", "7U", "017", "63", "0b101", "0x8000000000000000", "1234567890123"])
    a, b, c = (random_expression(rng, rng.randrange(depth)) for _ in range(3))
    binary = rng.choice(
        ["+", "-", "*", "/", "%", "<<", ">>", "&", "|", "^", "<", ">=", "==", "!=", "&&", "||"]
    )
    unary = rng.choice(["-", "~", "!", "(.s64)", "(.u64)"])
    return rng.choice([f"{a} {binary} {b}", f"({a} {binary} {b})", f"{unary}({a})", f"({a} ? {b} : {c})"])


def test_integers_fold_as_ptxas_folds_them(assemble):
    rng = random.Random(1)
    texts = [text for text in (random_expression(rng, 5) for _ in range(1500)) if folded(text)]
    marker = 0x1122334455667788
    header = ".version 8.0\n.target sm_90\n.address_size 64\n"
    cubin = assemble(header + f".visible .global .u64 x[] = {{{marker},\n" + ",\n".join(texts) + "};")
    theirs = struct.unpack_from(f"<{len(texts)}Q", cubin, cubin.index(struct.pack("<Q", marker)) + 8)
    assert len(texts) > 1000
    assert [
        text for text, value in zip(texts, theirs, strict=True) if folded(text).value % 2**64 != value
    ] == []
