"""A macro source written for the first release must go on meaning what it meant."""

from pathlib import Path

import pytest

SOURCE = Path(__file__).parent / "version_1" / "every_directive.ptxm"
SPEC = """\
ptx: expanded.ptx
grid: 1
block: 32
params:
  out: {{dtype: u32, shape: [128], role: out}}
reference:
  out: "{expected}"
"""
WEIGHT = 2 * 3 + 3 * 2
HALF = 0x3F000000


def expected_by_lane(lane, group, branch):
    first = lane - lane % group
    halved = lane * WEIGHT + group
    while halved > 20:
        halved //= 2
    return [sum(range(first, first + group)), halved, branch, HALF]


@pytest.mark.parametrize(
    ("flags", "group", "branch"), [([], 8, 3), (["-DGROUP=4"], 4, 2), (["-DGROUP=2"], 2, 1)]
)
def test_every_directive(flags, group, branch, cli, write, tmp_path):
    expanded = tmp_path / "expanded.ptx"
    assert cli("expand", SOURCE, *flags, "-o", expanded).code == 0
    assert cli("check", expanded, "--strict").code == 0
    expected = [word for lane in range(32) for word in expected_by_lane(lane, group, branch)]
    result = cli("run", write("spec.yaml", SPEC.format(expected=expected)), "--backend", "cpu")
    assert result.code == 0, result.out


def test_its_assertion(cli):
    (found,) = cli("check", SOURCE, "-DGROUP=3", "--format", "json").diagnostics
    assert (found["code"], found["message"]) == ("assertion-failed", "GROUP is 3")
