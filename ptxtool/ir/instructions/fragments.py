"""How many registers of a matrix each thread holds."""

import re
from collections.abc import Sequence

_WARP = 32
_REGISTER_BITS = 32
_ELEMENT_BITS = {
    **dict.fromkeys(("f32", "s32", "tf32", "f64"), 32),  # an f64 too fills one register
    **dict.fromkeys(("f16", "bf16"), 16),
    **dict.fromkeys(("u4", "s4"), 4),
    "b1": 1,
}
_REGISTERS_PER_REPEAT = {"m16n16": 2, "16x128b": 2, "16x256b": 4}


def fragment_size(letter: str, opcode: str, modifiers: Sequence[str], types: Sequence[str]) -> int:
    """`letter` is A, B, C or D for a product's operand, or X for what an `.xN` load or store moves."""
    if letter == "X":
        repeat = next(int(word[1:]) for word in modifiers if re.fullmatch(r"x\d+", word))
        return repeat * max(_REGISTERS_PER_REPEAT.get(word, 1) for word in modifiers)
    shape = next(filter(None, (re.fullmatch(r"m(\d+)n(\d+)k(\d+)", word) for word in modifiers)))
    m, n, k = map(int, shape.groups())
    is_sparse = any(word.partition("::")[0] == "sp" for word in modifiers)
    elements = {"A": m * k // (2 if is_sparse else 1), "B": k * n}.get(letter, m * n)
    bits = _ELEMENT_BITS.get(types["DABC".index(letter)], 8)
    if letter in "AB" and any(word.startswith("kind::mxf4") for word in modifiers):
        bits = 4
    # The oldest f16 shape is worked by four groups of eight lanes, each with its own matrices.
    threads = 4 * _WARP if opcode == "wgmma" else 8 if (shape[0], types[1]) == ("m8n8k4", "f16") else _WARP
    return elements * bits // (threads * _REGISTER_BITS)
