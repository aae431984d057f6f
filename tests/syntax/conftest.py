import os
import subprocess

import pytest

from ptxtool.toolchain.discovery import find_ptxas


@pytest.fixture
def assemble(tmp_path):
    """The cubin that stock ptxas makes of a text."""
    ptxas = find_ptxas(None)
    if ptxas is None:
        pytest.skip("needs ptxas")

    def run(text):
        source, cubin = tmp_path / "oracle.ptx", tmp_path / "oracle.cubin"
        source.write_text(text)
        command = [os.fspath(ptxas.path), "-arch=sm_90", source, "-o", cubin]
        result = subprocess.run(command, capture_output=True, text=True, timeout=60)
        assert result.returncode == 0, result.stderr
        return cubin.read_bytes()

    return run
