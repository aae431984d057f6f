"""Random instructions drawn from the table, right and wrong, and what ptxas says of each."""

import re
import subprocess
from collections import defaultdict

from ptxtool.core.source import Source
from ptxtool.ir.instructions import forms, opcodes, signatures
from ptxtool.ir.resolve import resolve
from ptxtool.ir.types import BITS, REGISTER_TYPES
from ptxtool.lint.near_misses import vocabulary
from ptxtool.syntax.parser import parse

FIRST_LINE = 6
_HEAD = (
    ".version {}.{}\n.target {}\n.address_size 64\n.entry k() {{\n"
    + " ".join(f".reg .{name} %{name}_<256>;" for name in sorted(REGISTER_TYPES - {"b128"}))
    + " {} .shared .align 16 .b8 tile[64]; here:\n"
)
_COMMON_TYPES = ["b16", "b32", "b64", "u16", "u32", "u64", "s32", "s64", "f16", "f32", "f64", "pred"]
_STRAY_OPERANDS = ["1", "1.5", "0f3F800000", "tile", "%tid.x", "[%b64_0]", "{%b32_0, %b32_1}"]
ALL_FORMS = [form for opcode in opcodes() if opcode not in ("call", "brx") for form in forms(opcode)]


def draw(form, random):
    """An instruction as (opcode, modifiers, operands)."""
    slots = [slot for slot in form.slots if not slot.optional or random.random() < 0.3]
    modifiers = tuple(random.choice(list(slot.choices)) for slot in slots)
    parameters = random.choice(signatures(form.opcode, modifiers)).parameters
    return form.opcode, modifiers, [_operand(p, modifiers) for p in parameters if not p.optional]


def mutate(instruction, random):
    opcode, modifiers, operands = instruction[0], list(instruction[1]), list(instruction[2])
    words = sorted(vocabulary(opcode)) or ["u32"]
    change = random.choice(["drop", "add", "swap"] + ["retype", "stray", "fewer", "more"] * bool(operands))
    if change in ("drop", "swap") and modifiers:
        place = random.randrange(len(modifiers))
        modifiers[place : place + 1] = [random.choice(words + _COMMON_TYPES)] * (change == "swap")
    elif change == "add":
        modifiers.insert(random.randrange(len(modifiers) + 1), random.choice(words))
    elif change in ("retype", "stray"):
        other = f"%{random.choice(_COMMON_TYPES)}_0" if change == "retype" else random.choice(_STRAY_OPERANDS)
        operands[random.randrange(len(operands))] = other
    elif operands:
        operands = operands[:-1] if change == "fewer" else [*operands, operands[-1]]
    return opcode, tuple(modifiers), operands


def text_of(instruction):
    opcode, modifiers, operands = instruction
    return f"{'.'.join((opcode, *modifiers))} {', '.join(operands)};"


def module_text(lines, version, target):
    wide = ".reg .b128 %b128_<8>;" if version >= (8, 3) else ""
    return _HEAD.format(*version, target, wide) + "\n".join(lines) + "\nno_such_instruction;\n}\n"


def unit_of(lines, version, target):
    return resolve(parse(Source("sample.ptx", module_text(lines, version, target)))[0])[0]


def ptxas_complaints(ptxas, folder, lines, version, target):
    """By index in `lines`. The module's last line is wrong, so ptxas reads it all and builds nothing."""
    complaints, start = defaultdict(list), 0
    while start < len(lines):
        (folder / "sample.ptx").write_text(module_text(lines[start:], version, target))
        command = [ptxas, f"-arch={target}", folder / "sample.ptx", "-o", folder / "sample.cubin"]
        log = subprocess.run(command, capture_output=True, text=True, timeout=60).stderr
        said = [
            (int(n) - FIRST_LINE + start, text)
            for n, text in re.findall(r"line (\d+); (?:error|fatal) *: (.*)", log)
        ]
        for index, text in said:
            complaints[index].append(text)
        if "no_such_instruction" in log:
            break
        start = max([start, *(index for index, _ in said)]) + 1
        complaints[start - 1].append("stopped here")
    return complaints


def _operand(parameter, modifiers):
    dims = next((int(word[0]) for word in modifiers if re.fullmatch(r"\dd", word)), 1)
    if parameter.is_address:
        return f"[%b64_0, {_vector('s32', dims)}]" if "," in parameter.name else "[%b64_0]"
    if parameter.role == "#" or parameter.type == "label":
        return {"target": "here", "size": "16", "registers": "64", "selector": "0"}.get(parameter.name, "1")
    name = parameter.type if parameter.type in REGISTER_TYPES else f"b{BITS.get(parameter.type, 32)}"
    count = int(parameter.count) if (parameter.count or "").isdigit() else 1
    is_fragment = any(re.match(r"m\d+n|\d+x\d+b", word) for word in modifiers) and parameter.count
    return _vector(name, count) if count > 1 or is_fragment else f"%{name}_0"


def _vector(name, count):
    return "{" + ", ".join(f"%{name}_{index % 256}" for index in range(count)) + "}"
