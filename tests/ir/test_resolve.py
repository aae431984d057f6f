import struct

import pytest

from ptxtool.core.source import Source
from ptxtool.ir.instructions import reads, writes
from ptxtool.ir.model import Immediate, Memory, Offset, Relocation, Special, Targets, Vector
from ptxtool.ir.resolve import resolve
from ptxtool.lint.rule import example
from ptxtool.syntax.parser import parse


def resolved(body="", **around):
    return resolve(parse(Source("k.ptx", example(body, **around)))[0])


def ops(body, **around):
    unit, problems = resolved(body, **around)
    assert problems == []
    return unit.entries["k"].ops


def test_a_huge_range_makes_only_the_registers_in_use():
    unit, _ = resolved(".reg .b32 %r<99999999>;\nmov.u32 %r98765432, 1;")
    assert [register.name for register in unit.entries["k"].registers] == ["%r98765432"]


def test_an_inner_block_has_its_own_registers_and_labels():
    outer, inner, branch, again, outer_branch, _ = ops(
        ".reg .b32 x; top: mov.u32 x, 1; { .reg .b32 x; top: mov.u32 x, 2; bra top; } mov.u32 x, 3; bra top;"
    )
    assert outer.operands[0] is again.operands[0] is not inner.operands[0]
    assert (branch.operands, outer_branch.operands) == ((Targets((1,)),), (Targets((0,)),))


def test_vectors_specials_and_constants():
    whole, part, size, _ = ops(
        ".reg .v4 .u32 %v;\nmov.v4.u32 %v, %ntid;\nmov.u32 %v.b, %tid.y;\nmov.u32 %v.x, WARP_SZ;"
    )
    assert whole.operands[1] == Vector((*(Special(f"%ntid.{axis}") for axis in "xyz"), Immediate(0)))
    assert part.operands == (whole.operands[0].items[2], Special("%tid.y"))
    assert size.operands[1] == Immediate(32)


def test_an_index_counts_elements():
    unit, _ = resolved(
        "mov.u32 %r0, table[3];\nld.shared.u64 %rd0, table[%r0+1];", module=".shared .u64 table[8];"
    )
    (take, load, _), table = unit.entries["k"].ops, unit.symbols["table"]
    assert take.operands[1] == Offset(table, 24)
    assert load.operands[1] == Memory(table, 8, (), take.operands[0], 8)


def test_a_branch_table_lists_its_targets():
    body = "mov.u32 %r0, 0;\ncases: .branchtargets b, a;\nbrx.idx %r0, cases;\na:\nret;\nb:"
    assert ops(body)[1].operands[1] == Targets((3, 2))


@pytest.mark.parametrize(
    ("declaration", "data"),
    [
        (".s16 v[2][3] = {{1, -1}, {2}}", struct.pack("<6h", 1, -1, 0, 2, 0, 0)),
        (".f32 v[] = {1.5, 0f7F800000, 1e60}", struct.pack("<3f", 1.5, float("inf"), float("inf"))),
        (".f64 v = 0f3F800000", struct.pack("<d", 1)),
        (".v2 .u8 v[2] = {{1, 2}, {3, 4}}", bytes([1, 2, 3, 4])),
        (".u8 v[2] = {0xFF(0x1234), 0xFF00(0x1234)}", b"\x34\x12"),
    ],
)
def test_initial_bytes(declaration, data):
    symbol = resolved(module=f".global {declaration};")[0].symbols["v"]
    assert (symbol.data, symbol.size) == (data, len(data))


def test_addresses_in_initialisers_become_relocations():
    module = ".global .u32 a[4];\n.global .u64 p[2] = {a, generic(a)+8};\n.global .u8 b[1] = {0xFF00(a+4)};"
    symbols = resolved(module=module)[0].symbols
    assert symbols["p"].relocations == (
        Relocation(0, 8, symbols["a"]),
        Relocation(8, 8, symbols["a"], 8, True),
    )
    assert symbols["b"].relocations == (Relocation(0, 1, symbols["a"], 4, shift=8),)


def test_calls_reach_a_body_through_a_declaration_or_an_alias():
    module = ".func f();\n.func g() { call f; ret; }\n.func f() { trap; }\n.func other();\n.alias other, f;"
    unit, problems = resolved("call other;", module=module)
    callees = [unit.routines[name].ops[0].operands[0] for name in ("g", "k")]
    assert (problems, [callee.ops[0].opcode for callee in callees]) == ([], ["trap", "trap"])


@pytest.mark.parametrize(
    ("body", "code", "cure"),
    [
        (".reg .b32 %r<2>;\nadd.u32 %r2, %r5, %r2;\nmov.u32 %r3, 0;", "undeclared-register", "`%r<6>`"),
        ("add.u32 %x1, %x2, %x1;", "undeclared-register", "`.reg .b32 %x<3>;`"),
        (".reg .b32 %total;\nmov.u32 %totl, 0;\nmov.u32 %totl, 1;", "undeclared-register", "`%total`?"),
        ("mov.u32 %r0, %lane_id;", "undeclared-register", "`%laneid`?"),
        ("mov.u32 %late, 0;\n.reg .b32 %late;", "undeclared-register", "above this line"),
        ("bra Done;\nbra Done;\nDONE:", "undeclared-label", "`DONE`?"),
        ("bra inside;\n{ inside: ret; }", "undeclared-label", "block"),
        ("mov.u32 %r0, tid.x;", "undeclared-symbol", "`%tid`?"),
        (".reg .b32 %r<4>;\n.reg .f32 %r3;", "duplicate-name", "Rename"),
        ("twice:\ntwice:", "duplicate-name", "Rename"),
    ],
)
def test_one_message_for_each_bad_name(body, code, cure):
    (problem,) = resolved(body)[1]
    assert problem.code == code
    assert cure in problem.help


def test_a_declaration_that_did_not_parse_causes_no_more_errors():
    unit, problems = resolved(".reg .b32 %sum = ;\nmov.u32 %sum, 0;")
    assert (problems, unit.entries["k"].is_whole) == ([], False)


@pytest.mark.parametrize(
    ("line", "read", "written"),
    [
        ("@!%p0 ld.global.v2.u32 {%r0, _}, [%rd0+8];", "%p0 %rd0", "%r0"),
        ("st.shared.u32 [%r0], %r1;", "%r0 %r1", ""),
        ("setp.lt.and.u32 %p0|%p1, %r0, 1, !%p2;", "%r0 %p2", "%p0 %p1"),
        ("bar.sync %r0, %r1;", "%r0 %r1", ""),
        ("bar.red.popc.u32 %r0, 0, %p0;", "%p0", "%r0"),
        ("mov.b64 {%r0, %r1}, %rd0;", "%rd0", "%r0 %r1"),
        ("call (%r0), f, (%r1);", "%r1", "%r0"),
        ("call f, (%r1);", "%r1", ""),
        ("wgmma.mma_async.sync.aligned.m64n8k32.f16.e4m3.e4m3 {%r0, %r1}, %rd0, %rd1, %p0, 1, 1;",
         "%r0 %r1 %rd0 %rd1 %p0", "%r0 %r1"),
        ("frobnicate %r0, %r1;", "%r1", "%r0"),
    ],
)  # fmt: skip
def test_reads_and_writes(line, read, written):
    op = ops(line, module=".func f();")[0]
    assert [" ".join(r.name for r in found) for found in (reads(op), writes(op))] == [read, written]


def test_a_declaration_without_its_semicolon_as_old_compilers_wrote_it():
    text = example(
        "call f;", module='.func f()\n.file 1 "a.cu"\n.func g()\n.global .u32 x;\n.func f() { ret; }'
    )
    module, problems = parse(Source("k.ptx", text))
    assert (problems, resolve(module)[1]) == ([], [])
