import os

import pytest

from ptxtool.toolchain import cache


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PTXTOOL_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def entries(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def test_the_boundaries_between_parts_are_in_the_key():
    assert cache.key_of("ab", "c") != cache.key_of("a", "bc")


@pytest.mark.parametrize("damage", [lambda data: data[:-1], lambda data: b"", lambda data: data[:-1] + b"?"])
def test_a_damaged_entry_is_a_miss_and_is_replaced(folder, damage):
    key = cache.key_of("k")
    cache.store(key, b"cubin")
    (entry,) = entries(folder)
    entry.write_bytes(damage(entry.read_bytes()))
    assert cache.load(key) is None
    cache.store(key, b"cubin")
    assert cache.load(key) == b"cubin"


@pytest.mark.parametrize("place", ["off", "a file/cache"])
def test_check_works_with_no_usable_cache(place, cli, kernel_file, write, tmp_path, monkeypatch):
    write("a file", "")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PTXTOOL_CACHE", place)
    assert cli("check", kernel_file("ret;")).code == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a file", "k.ptx"]


def test_the_least_recently_used_entry_goes_first(folder, monkeypatch):
    monkeypatch.setattr(cache, "MAX_CACHE_BYTES", 256 * 1500)
    for key in ("00a", "00b"):
        cache.store(key, bytes(1000))
    for entry in entries(folder):
        os.utime(entry, (0, 0))
    cache.load("00a")
    cache.store("00c", bytes(1000))
    assert [key for key in ("00a", "00b", "00c") if cache.load(key)] == ["00a", "00c"]


def test_ptxas_runs_again_only_for_another_source_flag_arch_or_compiler(
    cli, kernel_file, wrapped_ptxas, tmp_path
):
    log = tmp_path / "calls"
    first, second = (wrapped_ptxas(f"echo >> {log}", name) for name in ("first", "second"))

    def calls(body, *flags, ptxas=first, name="k.ptx"):
        assert cli("check", kernel_file(body, name=name), "--ptxas", ptxas, *flags).code == 0
        return len(log.read_text())

    assert calls("ret;") == 1
    assert calls("ret;", name="moved.ptx") == 1
    assert calls("exit;") == 2
    assert calls("ret;", "--arch", "sm_90") == 3
    assert calls("ret;", "-X", "-O1") == 4
    assert calls("ret;", ptxas=second) == 5
