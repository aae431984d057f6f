import pytest

from ptxtool.toolchain import driver


@pytest.mark.parametrize(("cuda", "ptx"), [(None, None), (11080, (7, 8)), (12060, (8, 5)), (13000, (9, 0))])
def test_a_drivers_cuda_version_gives_its_newest_ptx(cuda, ptx, monkeypatch):
    monkeypatch.setattr(driver, "driver_cuda_version", lambda: cuda)
    assert driver.driver_ptx_version.__wrapped__() == ptx
