import pytest

from ptxtool.core.mangling import shortest_name, source_name, symbols_named

FLOAT, HALF = "_ZN2ns5twiceIfEEvPKT_", "_ZN2ns5twiceI6__halfEEvPKT_"
SYMBOLS = ["_Z4copyPKfPfi", "_ZN2ns4copyEPf", "_ZN2ns4fillEPf", FLOAT, HALF]


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("silu", "silu"),
        ("_Z5saxpy4Args", "saxpy"),
        ("_ZL6hiddenPf", "hidden"),
        (HALF, "ns::twice"),
        ("_ZN12_GLOBAL__N_14scanEPi", "scan"),
        ("_Zebra", "_Zebra"),
    ],
)
def test_source_names(symbol, name):
    assert source_name(symbol) == name


def test_a_namespace_may_be_left_out_where_that_is_clear():
    assert symbols_named("fill", SYMBOLS) == ["_ZN2ns4fillEPf"]
    assert symbols_named("copy", SYMBOLS) == ["_Z4copyPKfPfi"]
    assert symbols_named("twice", SYMBOLS) == [FLOAT, HALF]
    assert [shortest_name(s, SYMBOLS) for s in SYMBOLS] == ["copy", "ns::copy", "ns::fill", FLOAT, HALF]
