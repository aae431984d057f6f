import pytest

from ptxtool.toolchain.discovery import find_ptxas


@pytest.fixture
def wrapped_ptxas(write):
    """A ptxas that runs a shell line before each assembly, and is the real one otherwise."""

    def wrap(line, name="bin/ptxas"):
        script = f'#!/bin/sh\ncase "$*" in *kernel.ptx*) {line};; esac\nexec "{find_ptxas().path}" "$@"\n'
        path = write(name, script)
        path.chmod(0o755)
        return path

    return wrap
