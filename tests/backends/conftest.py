import pytest

from ptxtool.core.targets import Arch


@pytest.fixture(scope="session")
def hopper():
    """The GPU back end, on a card that can run kernels.ptx."""
    from ptxtool.backends.gpu.backend import GpuBackend

    backend = GpuBackend()
    if backend.arch_for(Arch(90)) is None:
        backend.close()
        pytest.skip("needs sm_90 or later")
    yield backend
    backend.close()
