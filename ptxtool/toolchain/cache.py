"""A content-addressed store on disk. It only ever saves time, so none of its failures is an error."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from ptxtool.core.diagnostics import DiagnosticError
from ptxtool.core.files import write_atomically

MAX_CACHE_BYTES = 512 << 20
_SHARDS = 256
_DIGEST_BYTES = hashlib.sha256().digest_size


def cache_directory() -> Path | None:
    """None where the cache is switched off, or the user has no home."""
    chosen = os.environ.get("PTXTOOL_CACHE")
    if chosen:
        return None if chosen == "off" else Path(chosen)
    try:
        return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ptxtool"
    except RuntimeError:
        return None


def key_of(*parts: str | bytes) -> str:
    digest = hashlib.sha256()
    for part in parts:
        data = os.fsencode(part)
        digest.update(len(data).to_bytes(8, "little") + data)
    return digest.hexdigest()


def load(key: str) -> bytes | None:
    path = _path_of(key)
    if path is None:
        return None
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    data = stored[_DIGEST_BYTES:]
    if stored[:_DIGEST_BYTES] != _seal(key, data):
        return None
    with suppress(OSError):
        os.utime(path)  # eviction takes the least recently used
    return data


def store(key: str, data: bytes) -> None:
    path = _path_of(key)
    if path is not None:
        with suppress(DiagnosticError, OSError):
            write_atomically(path, _seal(key, data) + data)
            _evict(path)


def _path_of(key: str) -> Path | None:
    directory = cache_directory()
    return directory / "ptxas" / key[:2] / key[2:] if directory else None


def _seal(key: str, data: bytes) -> bytes:
    return hashlib.sha256(key.encode() + data).digest()


def _evict(newest: Path) -> None:
    """Keys are uniform, so bounding the shard just written bounds the cache without a walk of it all."""
    others = [(path.stat(), path) for path in newest.parent.iterdir() if path != newest]
    room = MAX_CACHE_BYTES // _SHARDS
    for status, path in sorted(others, key=lambda pair: -pair[0].st_mtime):
        room -= status.st_size
        if room < 0 and not path.name.startswith("."):  # a dot marks another writer's draft
            path.unlink()
