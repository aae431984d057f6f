import re
import subprocess
from random import Random

import pytest

from ptxtool.core.source import Source
from ptxtool.core.targets import Arch
from ptxtool.ir.layout import const_layout, local_layout, param_layout, shared_layout
from ptxtool.ir.resolve import resolve
from ptxtool.lint.rule import example
from ptxtool.syntax.parser import parse
from ptxtool.toolchain.discovery import find_nvdisasm, find_ptxas
from ptxtool.toolchain.ptxas import assemble


def unit_of(text):
    return resolve(parse(Source("k.ptx", text))[0])[0]


def by_name(layout):
    return {symbol.name: offset for symbol, offset in layout.offsets.items()}, layout.size


def arrays(space):
    sizes = {"a": (1, 3), "b": (4, 20), "unused": (1, 100), "c": (16, 8), "d": (4, 4)}
    return "\n".join(f".{space} .align {align} .b8 {name}[{n}];" for name, (align, n) in sizes.items())


def test_params_are_packed_like_a_struct():
    unit = unit_of(example(params=".param .u8 a, .param .u64 b, .param .u16 c, .param .align 64 .b8 d[128]"))
    assert by_name(param_layout(unit.entries["k"])) == ({"a": 0, "b": 8, "c": 16, "d": 64}, 192)


def test_constants_keep_their_order_and_locals_sort_by_alignment():
    unit = unit_of(example(arrays("local"), module=arrays("const")))
    assert by_name(const_layout(unit)) == ({"a": 0, "b": 4, "unused": 24, "c": 128, "d": 136}, 140)
    assert by_name(local_layout(unit.entries["k"])) == (
        {"c": 0, "d": 8, "b": 12, "unused": 32, "a": 132},
        144,
    )


def random_module(random):
    """Shared arrays of every kind, some unused, and the used ones in the order that the kernel loads them."""
    places = {"module": [], "body": []}
    used = []
    for index in range(7):
        kind = random.choice(["", "", ".visible ", "own", "own", ".extern "])
        size = "" if kind == ".extern " else random.randrange(1, 70)
        line = f".shared .align {random.choice([1, 4, 8, 16, 64])} .b8 v{index}[{size}];"
        places["body" if kind == "own" else "module"].append(line if kind == "own" else kind + line)
        used += [f"v{index}"] * (random.random() < 0.8)
    random.shuffle(used)
    loads = [f"ld.volatile.shared.u8 %r0, [{name}]; st.volatile.global.u32 [%rd0], %r0;" for name in used]
    body = "\n".join([*places["body"], "ld.param.u64 %rd0, [out];", *loads])
    return example(body, module="\n".join(places["module"]), params=".param .u64 out", target="sm_80"), used


@pytest.mark.parametrize("seed", range(12))
def test_shared_offsets_are_those_in_the_machine_code(seed, tmp_path):
    ptxas = find_ptxas(None)
    if ptxas is None or not (nvdisasm := find_nvdisasm()):
        pytest.skip("needs ptxas and nvdisasm")
    text, used = random_module(Random(seed))
    binary = assemble(Source("k.ptx", text), Arch(80), ptxas).binary
    (tmp_path / "k.cubin").write_bytes(binary.cubin)
    sass = subprocess.run([nvdisasm, "-c", tmp_path / "k.cubin"], capture_output=True, text=True).stdout
    real = [int(found or "0", 16) for found in re.findall(r"LDS.*\[(?:RZ|(0x\w+))\]", sass)]
    unit = unit_of(text)
    offsets, size = by_name(shared_layout(unit, unit.entries["k"]))
    assert ([offsets[name] for name in used], size) == (real, binary.resources["k"].shared_bytes)
