import contextlib
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ptxtool.core.expressions import ExpressionError, evaluate, names_in

NAMES = {"n": 10, "in": 3, "lambda": 0.5, "dtype": "bf16", "sizes": (4, 8)}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("cdiv(n, 4) * 4", 12),
        (" 1 <<\n 4", 16),
        ("n / 4", 2.5),
        ("in + lambda", 3.5),
        ("in in (1, 3) and in not in sizes", True),
        ("not in", False),
        ("1 if in else 2", 1),
        ("0 < n <= 9", False),
        ("0 or n", 10),
        ("dtype == bf16 and true", True),
        ("sizeof(dtype) * sizes[-1]", 16),
        ("np.sqrt(16) + math.floor(np.pi)", 7.0),
        ("1 << log2(64)", 64),
        ("round_up(n, 8), next_pow2(n), next_pow2(16)", (16, 16, 16)),
        ("'in' + 'é'", "iné"),
    ],
)
def test_values(text, value):
    result = evaluate(text, NAMES)
    assert (result, type(result)) == (value, type(value))


def test_integer_division_floors_only_integers():
    assert [evaluate(text, {}, integer_division=True) for text in ("7 / 2", "7.0 / 2")] == [3, 3.5]


def test_names_and_functions_are_apart():
    assert evaluate("f32(f32)", {}, {"f32": str.upper}) == "F32"
    assert names_in("cdiv(in, n) + np.pi") == {"in", "n"}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("9**9**9", "limit of 1,024 bits"),
        ("1 << 10**12", "limit of 1,024 bits"),
        ("round(1, -10**9)", "limit of 1,024 bits"),
        ("[0] * 10**10", "limit of 1,048,576 items"),
        ("[[0] * 10**4] * 10**4", "limit of 1,048,576 items"),
        ("range(10**30)", "limit of 1,048,576 items"),
        ("(" * 300 + "1" + ")" * 300, "limit of 100 levels"),
        ("-" * 5000 + "1", "limit of 100 levels"),
        ("1+" * 9000 + "1", "limit of 10,000 characters"),
        ("n.__class__", "not allowed"),
        ("dtype.format(1)", "unknown function"),
        ("open('x')", "unknown function"),
        ("[i for i in sizes]", "not allowed"),
        ("'%9999999999d' % 1", "needs numbers"),
        ("n // 0", "division by zero"),
        ("", "missing"),
    ],
    ids=lambda value: value[:24],
)
def test_refusals(text, words):
    with pytest.raises(ExpressionError) as caught:
        evaluate(text, NAMES)
    assert words in caught.value.message
    assert caught.value.help


def test_a_misspelt_name_is_located_and_corrected():
    text = "'é' * 2 + dtyp"
    with pytest.raises(ExpressionError) as caught:
        evaluate(text, NAMES)
    assert text[caught.value.start : caught.value.end] == "dtyp"
    assert caught.value.help == "Did you mean `dtype`?"


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*"n()[],:.-*<'1 \0é", "in", "not", "if", "**", "max", "1e308", "sizes"])))
def test_any_text_gives_a_value_or_an_expression_error(tokens):
    text = "".join(tokens)
    with contextlib.suppress(ExpressionError):
        assert repr(evaluate(text, NAMES)) == repr(evaluate(f"({text})", NAMES))


def test_scalars_need_no_numpy():
    code = "import sys, ptxtool.core.expressions as e; e.evaluate('sizeof(f16)', {}); print(*sys.modules)"
    assert "numpy" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()
