import struct

import pytest

from ptxtool.launch.arguments import Corners, Pointer, Scalar, Struct, TensorMapArgument
from tests.spec.harness import KERNELS, prepare, problems


def spec(entry, params, more=""):
    return (
        f"ptx: '{KERNELS}'\nentry: {entry}\ngrid: 1\nblock: 1\n"
        "buffers: {x: {dtype: f32, shape: [4, 64]}, out: {dtype: f16, shape: [2, 8, 64], role: out}}\n"
        f"params: {{{params}}}\n{more}"
    )


def arguments(path, **overrides):
    return prepare(path, overrides).job.launches[0].arguments


def packed(format, value):
    return Scalar(struct.pack(f"<{format}", value))


def test_scalars_are_packed_by_the_entrys_types(write):
    path = write("a.yaml", spec("scale", "in: x + 4 * 4, none: 0, gain: 2, count: x.size / 2"))
    assert arguments(path) == (Pointer("x", 16), packed("Q", 0), packed("f", 2), packed("I", 128))


def test_untyped_params_take_the_type_that_the_kernel_uses(write):
    path = write("a.yaml", spec("untyped", "a: 3, b: -6 / 2, c: -2"))
    assert arguments(path) == (packed("f", 3), packed("i", -3), packed("h", -2))


def test_a_typed_scalar_overrules_the_param(write):
    path = write("a.yaml", spec("untyped", "a: {u32: 3}, b: {f32: 1}, c: {bf16: 1}"))
    assert arguments(path) == (packed("I", 3), packed("f", 1), packed("H", 0x3F80))


def test_set_replaces_a_constant_param(write):
    path = write("a.yaml", spec("scale", "x: x, out: out, alpha: 2, n: 4"))
    assert arguments(path, n=7)[3] == packed("I", 7)


def test_a_shape_never_replaces_a_param_and_says_so(write):
    case = prepare(write("a.yaml", spec("scale", "x: x, out: out, alpha: 2, n: 4", "shapes: {s: {n: 7}}")))
    assert case.job.launches[0].arguments[3] == packed("I", 4)
    assert [(d.code, d.span.line) for d in case.result.diagnostics] == [("unused-value", 7)]


def test_set_replaces_a_computed_param_unless_that_reads_it(write):
    path = write("a.yaml", spec("scale", "x: x, out: out, alpha: 1 / n, n: quads", "values: {quads: n // 4}"))
    assert arguments(path, n=8, alpha=3)[2:] == (packed("f", 3), packed("I", 2))


def test_the_reference_knows_a_buffer_by_its_params_key_too(write):
    path = write("a.yaml", spec("scale", "a: x, out: out, alpha: 1, n: 1", "reference: {out: a.max()}"))
    case = prepare(path, verify=True)
    assert case.expected["out"].parts[0].values[0, 0, 0] == case.job.buffers["x"].data.max()


def test_the_reference_sees_a_float_as_it_was_packed(write):
    path = write("a.yaml", spec("scale", "x: x, out: out, alpha: 0.1, n: 4"))
    assert prepare(path).plan.scope["alpha"] == 0.10000000149011612


def test_structs_have_c_layout(write):
    path = write(
        "a.yaml", spec("amplify", "a: {struct: {tag: {u8: 1}, in: {struct: {d: {u16: [2, 3]}}}, p: x}}")
    )
    fields = (0, packed("B", 1)), (2, packed("H", 2)), (4, packed("H", 3)), (8, Pointer("x"))
    assert arguments(path) == (Struct(16, fields),)


@pytest.mark.parametrize(
    ("entry", "params", "words"),
    [
        ("scale", "x: x, out: out, alpha: 1", "takes 4 params, and the spec gives 3"),
        ("scale", "out: out, x: x, alpha: 1, n: 1", "`out` is param 1 here, and param 2 of the entry"),
        ("scale", "x: x, out: out, n: 1, alpha: 1", "`n` is param 3 here"),
        ("scale", "x: x, out: out, alpha: 1, count: x", "is a pointer of 8 bytes"),
        ("scale", "x: x, out: out, alpha: 1, n: 1 << 32", "does not fit a u32"),
        ("scale", "x: x, out: out, alpha: 1, n: -1", "{s32: ...}"),
        ("scale", "x: x, out: out, alpha: 1, n: 1.5", "whole number"),
        ("scale", "x: x, out: out, alpha: 1e39, n: 1", "does not fit a f32"),
        ("scale", "x: x, out: out, alpha: [1, 2], n: 1", "must be a number"),
        ("scale", "x: x + 2000, out: out, alpha: 1, n: 1", "outside `x`"),
        ("scale", "x: x, out: out, alpha: {f64: 1}, n: 1", "of 8 bytes"),
        ("amplify", "args: 1", "is a scalar"),
        ("amplify", "args: {struct: {p: x}}", "a struct of 8 bytes"),
        ("amplify", "args: {struct: {n: 1, p: x}}", "neither a named buffer nor a typed value"),
    ],
)
def test_mismatches(write, entry, params, words):
    [problem] = problems(write("a.yaml", spec(entry, params)))
    assert (problem.code, problem.span.line) == ("param-mismatch", 6)
    assert words in f"{problem.message} {problem.help}"


def test_a_tensor_map_turns_innermost_first_and_into_bytes(write):
    text = "m: {tensor_map: out + 32, shape: [2, 4, 32], strides: [512, 64, 1], box: [1, 4, 32], swizzle: 64}"
    expected = TensorMapArgument(
        Pointer("out", 32), "f16", (32, 4, 2), (128, 1024), (32, 4, 1), (1, 1, 1), 64
    )
    assert arguments(write("a.yaml", spec("mapped", text))) == (expected,)


def test_one_corner_makes_an_im2col_map(write):
    text = "m: {tensor_map: out, shape: [2, 2, 4, 64], box: [300, 8], lower_corner: [-2, -1]}"
    [tensor_map] = arguments(write("a.yaml", spec("mapped", text)))
    assert (tensor_map.box, tensor_map.im2col) == ((8, 300), Corners(lower=(-1, -2), upper=(0, 0)))


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("tensor_map: x, box: [4, 4], lower_corner: []", "3 to 5 dimensions"),
        ("tensor_map: out, box: [1, 4, 8], lower_corner: [0]", "is [pixels, channels]"),
        ("tensor_map: out, box: [1025, 8], lower_corner: [0]", "is [pixels, channels]"),
        ("tensor_map: out, box: [4, 8], upper_corner: [0, 0]", "2 values for 1 dimensions"),
        ("tensor_map: out, box: [4, 8], shape: [2, 2, 4, 64], lower_corner: [0, -129]", "-128 to 127"),
        ("tensor_map: out, box: [4, 8], lower_corner: [3], upper_corner: [-5]", "leave no pixel"),
        ("tensor_map: x, box: [32]", "1 values for 2 dimensions"),
        ("tensor_map: x, box: [257, 4]", "1 to 256"),
        ("tensor_map: x, box: [4, 2]", "not a multiple of 16"),
        ("tensor_map: x, box: [4, 64], swizzle: 128", "wider than the swizzle"),
        ("tensor_map: x, box: [4, 4], swizzle: 16", "cannot be 16"),
        ("tensor_map: x, box: [4, 4], element_strides: [9, 1]", "1 to 8"),
        ("tensor_map: x + 8, box: [4, 4], shape: [2, 64]", "cannot start at byte 8"),
        ("tensor_map: x, box: [4, 4], shape: [4, 62]", "a stride of 248 bytes"),
        ("tensor_map: x, box: [4, 4], strides: [64, 2]", "end in 1"),
        ("tensor_map: x, box: [4, 4], shape: [5, 64]", "reaches 1,280 bytes"),
        ("tensor_map: x, box: [1], shape: [1, 1, 1, 1, 1, 4]", "1 to 5 dimensions"),
        ("tensor_map: x, box: [4, 4], dtype: u32, fill: nan", "no NaN"),
        ("tensor_map: 0, box: [4, 4]", "must name a buffer"),
    ],
)
def test_tensor_maps_that_the_driver_would_refuse(write, keys, words):
    [problem] = problems(write("a.yaml", spec("mapped", f"m: {{{keys}}}")))
    assert (problem.code, problem.span.line) == ("bad-tensor-map", 6)
    assert words in problem.message


@pytest.mark.parametrize(
    ("entry", "keys", "words"),
    [
        ("idle", "grid: 1\nblock: [64, 32]", "2,048 threads is over the limit of 1,024"),
        ("idle", "grid: 1\nblock: [1, 1, 65]", "65 in z"),
        ("idle", "block: 1\ngrid: [1, 65536]", "65,536 in y"),
        ("idle", "block: 1\ngrid: 0", "at least 1"),
        ("idle", "block: 1\ngrid: 3\ncluster: 2", "whole number of [2, 1, 1] clusters"),
        ("idle", "block: 1\ncluster: 32\ngrid: 32", "limit of 1 to 16"),
        ("idle", "block: 1\nshared: 100_001\ngrid: 1", "limit of 100,000"),
        ("idle", "block: 1\ncarveout: 101\ngrid: 1", "no percentage"),
        ("fixed", "grid: 1\nblock: 128", ".reqntid [64, 2, 1]"),
        ("capped", "grid: 1\nblock: 256", ".maxntid"),
    ],
)
def test_launch_limits(write, entry, keys, words):
    [problem] = problems(write("a.yaml", f"ptx: '{KERNELS}'\nentry: {entry}\n{keys}"))
    assert (problem.code, problem.span.line) == ("launch-limit", 4)
    assert words in problem.message


def test_launch_attributes_are_expressions_that_launches_inherit(write):
    text = f"""
        ptx: '{KERNELS}'
        entry: fixed
        grid: 1
        values: {{chained: true}}
        carveout: 25
        launches: [{{cooperative: true}}, {{overlap: chained}}, {{overlap: not chained, carveout: 0}}]
    """
    configs = [launch.config for launch in prepare(write("a.yaml", text)).job.launches]
    attributes = [(config.cooperative, config.overlap, config.carveout) for config in configs]
    assert attributes == [(True, None, 25), (False, True, 25), (False, False, 0)]


def test_block_defaults_to_reqntid(write):
    assert prepare(write("a.yaml", f"ptx: '{KERNELS}'\nentry: fixed\ngrid: 1")).job.launches[0].block == (
        64,
        2,
        1,
    )


def test_sm_version_is_the_devices_unless_the_spec_has_that_name(write):
    path = write("a.yaml", spec("scale", "x: x, out: out, alpha: 2, n: sm_version"))
    assert arguments(path)[3] == packed("I", 80)

    write(
        "a.yaml",
        spec("scale", "sm_version: {dtype: f32, shape: [7]}, out: out, alpha: 2, n: sm_version.size"),
    )
    assert arguments(path)[3] == packed("I", 7)


PICKY_SPEC = """\
    values: {{threads: 32}}
    grid: 1
    block: threads * (sm_version // 80)
    launches:
      - {{ptx: '{kernels}', entry: idle}}
      - {{ptx: picky.ptxm, defines: {{N: 0}}, when: {when}}}
"""


@pytest.fixture
def picky(kernel_file, write):
    kernel_file("ret;", name="picky.ptxm", prelude='.equ N, 1\n.assert N, "N is not 0"')
    return lambda when: write("a.yaml", PICKY_SPEC.format(kernels=KERNELS, when=when))


@pytest.mark.parametrize("when", ["false", "sm_version > 80"])
def test_a_launch_that_is_left_out_may_have_defines_that_its_kernel_refuses(picky, when):
    assert len(prepare(picky(when)).job.launches) == 1


@pytest.mark.parametrize(("when", "failed"), [("sm_version < 90", []), ("sm_version == 90", ["failed"])])
def test_so_may_a_variant_that_is_left_out(cli, picky, write, when, failed):
    variants = f"{{picky: {{ptx: picky.ptxm, defines: {{N: 0}}, when: {when}}}, plain: {{ptx: picky.ptxm}}}}"
    path = write("a.yaml", f"grid: 1\nblock: 32\nvariants: {variants}")

    result = cli("run", path, "--no-verify", "--backend", "cpu", "--format", "json")

    statuses = [case["status"] for case in result.json["results"]]
    assert statuses == [*failed, "passed"]


@pytest.mark.parametrize("when", ["true", "sm_version == 90"])
def test_a_launch_that_runs_may_not(cli, picky, when):
    result = cli("run", picky(when), "--no-verify", "--backend", "cpu", "--format", "json")

    assert result.code != 0
    assert "N is not 0" in result.json["results"][0]["diagnostics"][0]["message"]
