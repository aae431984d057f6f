"""An advisory lock for each card, so that ptxtool processes never run kernels in each other's timings."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

# Not $TMPDIR, which differs between the very users and CI jobs that must meet here.
LOCK_FOLDER = Path("/tmp")


@contextmanager
def card_lock(uuid: str, folder: Path = LOCK_FOLDER) -> Iterator[None]:
    """Waits as long as it takes. Where no lock file can be had, the work goes ahead without one."""
    descriptor = _open(folder / f"ptxtool-{uuid}.lock")
    if descriptor is None:
        yield
        return
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _open(path: Path) -> int | None:
    # Linux refuses O_CREAT on another user's file in /tmp, so creating and opening are two steps.
    with suppress(OSError):
        descriptor = os.open(path, os.O_RDONLY | os.O_CREAT | os.O_EXCL)
        os.fchmod(descriptor, 0o444)
        return descriptor
    with suppress(OSError):
        return os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    return None
