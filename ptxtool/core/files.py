"""Reading users' text files however they were saved, and writing files whole or not at all."""

import codecs
import os
import shutil
from pathlib import Path

from ptxtool.core.diagnostics import cannot
from ptxtool.core.source import Source

MAX_SOURCE_BYTES = 64 << 20


def read_source(path: str | Path, limit: int = MAX_SOURCE_BYTES) -> Source:
    try:
        with Path(path).open("rb") as file:
            data = file.read(limit + 1)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise cannot("unreadable-file", f"cannot read {path}: {reason}", help="Check the path.") from None
    if len(data) > limit:
        message = f"{path} is over the limit of {limit / (1 << 20):g} MiB"
        raise cannot("file-too-large", message, help="Split it into smaller files.")
    return decode_source(str(path), data)


def decode_source(path: str, data: bytes) -> Source:
    """Loses nothing: `text.encode(encoding)` gives `data` back, so a byte-order mark stays as U+FEFF."""
    for encoding in _likely_encodings(data):
        try:
            return Source(path, data.decode(encoding), encoding=encoding)
        except UnicodeDecodeError:
            continue
    return Source(path, data.decode("latin-1"), encoding="latin-1")


def wide_encoding(source: Source) -> str | None:
    """The name of its encoding, if that spends several bytes on an ASCII character."""
    return source.encoding[:6].upper() if source.encoding.startswith(("utf-16", "utf-32")) else None


def _likely_encodings(data: bytes) -> list[str]:
    if data.startswith(codecs.BOM_UTF32_LE) or data[1:4] + data[5:8] == b"\0" * 6:
        return ["utf-32-le", "utf-16-le"]
    if data.startswith(codecs.BOM_UTF32_BE) or data[0:3] + data[4:7] == b"\0" * 6:
        return ["utf-32-be", "utf-16-be"]
    if data.startswith(codecs.BOM_UTF16_LE) or data[1:8:2] == b"\0" * 4:
        return ["utf-16-le"]
    if data.startswith(codecs.BOM_UTF16_BE) or data[0:8:2] == b"\0" * 4:
        return ["utf-16-be"]
    return ["utf-8", "cp1252"]


def write_atomically(path: str | Path, data: bytes | str) -> None:
    """Replaces a file by one rename, keeping its permissions and any link that leads to it."""
    content = data.encode() if isinstance(data, str) else data
    try:
        if Path(path).exists() and not Path(path).is_file():  # a device or pipe cannot be renamed over
            Path(path).write_bytes(content)
        else:
            _replace(Path(path).resolve(), content)
    except OSError as error:
        message = f"cannot write {path}: {error.strerror or error}"
        raise cannot("unwritable-file", message, help="Choose a path that you can write to.") from None


def _replace(target: Path, content: bytes) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.{os.urandom(4).hex()}.tmp")
    try:
        draft.write_bytes(content)
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
