import subprocess

from ptxtool.toolchain.discovery import find_ptxas
from ptxtool.toolchain.nvdisasm import disassemble

MACROS = ".reg .b32 %r;\n.for i in range(N)\nmov.u32 %r, ${i};\n.endfor\nret;"


def test_build_writes_a_cubin_of_the_entry(cli, kernel_file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = cli("build", kernel_file("ret;"), "--arch", "sm_90", "--format", "json")
    assert (result.code, result.json["cubin"], result.json["targets"][0]["arch"]) == (0, "k.cubin", "sm_90")
    assert disassemble((tmp_path / "k.cubin").read_bytes())["k"][-1].opcode == "EXIT"


def test_a_refused_build_leaves_the_old_cubin(cli, kernel_file, write):
    cubin = write("k.cubin", b"old")
    result = cli("build", kernel_file("frobnicate;"), "-o", cubin)
    assert (result.code, cubin.read_bytes()) == (1, b"old")
    assert "k.ptx:7:5" in result.err


def test_a_second_architecture_is_refused(cli, kernel_file):
    result = cli("build", kernel_file("ret;"), "--arch", "sm_80", "--arch", "sm_90", "--format", "json")
    assert result.codes == ["bad-usage"]


def test_a_projects_defines_apply_where_they_are_declared(cli, kernel_file, write):
    write("pyproject.toml", "[tool.ptxtool]\ndefines = { N = 2, OTHER = 1 }")
    path = kernel_file(MACROS, name="k.ptxm", prelude=".equ N, 1")
    assert cli("expand", path).out.count("mov") == 2
    assert "unknown-define" in cli("expand", path, "-D", "M=1").err


def test_expand_gives_what_stock_ptxas_takes(cli, kernel_file, tmp_path):
    path, plain = kernel_file(MACROS, name="k.ptxm", prelude=".equ N, 1"), tmp_path / "plain.ptx"
    printed = cli("expand", path, "-D", "N=3").out
    assert [line.strip() for line in printed.splitlines() if "mov" in line] == [
        f"mov.u32 %r, {i};" for i in range(3)
    ]
    assert (cli("expand", path, "-D", "N=3", "-o", plain).out, plain.read_text()) == ("", printed)
    subprocess.run([find_ptxas().path, "-arch=sm_80", plain], cwd=tmp_path, check=True)


def test_expand_never_writes_over_its_source(cli, kernel_file):
    path = kernel_file(MACROS, name="k.ptxm", prelude=".equ N, 1")
    assert cli("expand", path, "-o", path).code == 2
    assert ".for" in path.read_text()


def test_entry_picks_among_a_host_files_modules(cli, write):
    module = '""".version 8.0\n.target sm_80\n.address_size 64\n.entry NAME() { ret; }\n"""\n'
    path = write("k.py", "".join(f"{name} = {module.replace('NAME', name)}" for name in ("one", "two")))
    assert "--entry: one, two" in cli("expand", path).err
    assert ".entry two()" in cli("expand", path, "--entry", "two").out
