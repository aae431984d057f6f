import sys
from dataclasses import replace
from pathlib import Path

import pytest

from ptxtool.core.diagnostics import DiagnosticError
from ptxtool.core.targets import Arch
from ptxtool.toolchain import discovery
from ptxtool.toolchain.discovery import find_ptxas, ptxas_for


def test_ptxas_tells_its_targets_and_newest_version():
    ptxas = find_ptxas()
    assert ptxas.arches[0] == Arch(75)
    assert {Arch(90, "a"), Arch(100, "f"), Arch(120)} <= set(ptxas.arches)
    assert ptxas.newest_version >= (9, 0)


def test_a_ptxas_in_this_folder_is_not_taken_for_the_one_on_the_path(wrapped_ptxas, tmp_path, monkeypatch):
    here = wrapped_ptxas(":", "ptxas")
    monkeypatch.chdir(tmp_path)
    assert find_ptxas(Path("./ptxas")).path == here


def test_the_order_is_flag_variable_wheel_cuda_home_path(wrapped_ptxas, tmp_path, monkeypatch):
    names = ["flag", "variable", "site/nvidia/cu13/bin/ptxas", "home/bin/ptxas", "path/ptxas"]
    flag, variable, wheel, home, on_path = (wrapped_ptxas(":", name) for name in names)
    monkeypatch.setattr(sys, "path", [str(tmp_path / "site")])
    monkeypatch.delenv("CUDA_PATH", raising=False)
    monkeypatch.setenv("CUDA_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("PATH", str(tmp_path / "path"))
    monkeypatch.setenv("PTXTOOL_PTXAS", str(variable))
    assert find_ptxas(flag).path == flag
    assert find_ptxas().path == variable
    monkeypatch.delenv("PTXTOOL_PTXAS")
    for expected in (wheel, home, on_path):
        assert find_ptxas().path == expected
        expected.unlink()
    assert find_ptxas() is None


@pytest.mark.parametrize("name", ["no/such/ptxas", sys.executable])
def test_a_named_ptxas_that_does_not_work_is_never_passed_over(name):
    with pytest.raises(DiagnosticError, match="missing-tool"):
        find_ptxas(name)


def test_an_old_target_goes_to_the_legacy_wheel_or_names_it(monkeypatch):
    ptxas = find_ptxas()
    monkeypatch.setattr(discovery, "find_legacy_ptxas", lambda: None)
    with pytest.raises(DiagnosticError, match="nvidia-cuda-nvcc-cu12"):
        ptxas_for(Arch(70), ptxas)
    legacy = replace(ptxas, arches=(Arch(70), Arch(80)))
    monkeypatch.setattr(discovery, "find_legacy_ptxas", lambda: legacy)
    assert ptxas_for(Arch(70), ptxas) is legacy
    assert ptxas_for(Arch(80), ptxas) is ptxas
