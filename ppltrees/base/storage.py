"""Atomic writes: a reader sees the old file or the whole new one."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ppltrees.base.errors import InputError, LimitError

PathLike = str | os.PathLike[str]


def check_writable(path: PathLike) -> Path:
    """Refuse a hopeless destination before the work that would fill it."""
    destination = Path(path)
    if destination.is_dir():
        raise InputError(f"cannot write {destination}: it is a folder")
    if not destination.parent.is_dir():
        raise InputError(f"cannot write {destination}: there is no folder {destination.parent}")
    if not os.access(destination.parent, os.W_OK):
        raise InputError(f"cannot write {destination}: its folder is read-only")
    return destination


def holds_journal(path: PathLike) -> bool:
    """Whether the file begins as a study's journal does, whatever its name."""
    if not (Path(path).is_file() and os.access(path, os.R_OK)):
        return False
    with Path(path).open("rb") as stream:
        return b'"kind":"journal"' in stream.read(120).replace(b" ", b"")


def check_replaceable(path: PathLike) -> Path:
    """As `check_writable`, for a write that would discard what is there."""
    destination = check_writable(path)
    if destination.exists() and not destination.is_file():
        raise InputError(f"cannot write {path}: it is not a plain file")
    if holds_journal(destination):
        raise InputError(f"cannot write {path}: it is a study's journal, whose trials would be lost")
    return destination


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A scratch path that takes the place of `path` once the block ends without an error."""
    destination = check_replaceable(path).resolve()
    scratch = destination.with_name(f".{secrets.token_hex(6)}{destination.suffix}")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        if destination.exists():
            shutil.copymode(destination, scratch)
        scratch.replace(destination)
        _sync_folder(destination.parent)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        scratch.unlink(missing_ok=True)


def _sync_folder(folder: Path) -> None:
    """Without this a power cut can lose a new file's name. Some file systems cannot do it."""
    with suppress(OSError):
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)


def write_bytes(path: PathLike, content: bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def read_text(path: PathLike, most_bytes: int) -> str:
    """A UTF-8 file, gunzipped if its name ends in .gz, and refused once it passes `most_bytes`."""
    import gzip
    import zlib

    opener = gzip.open if Path(path).suffix.lower() == ".gz" else open
    try:
        with opener(path, "rb") as stream:
            content, size = bytearray(), Path(path).stat().st_size
            while max(size, len(content)) <= most_bytes and (chunk := stream.read(1 << 22)):
                content += chunk
        if max(size, len(content)) > most_bytes:
            raise LimitError(f"{path} is larger than the limit of {most_bytes >> 20:,} MiB")
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text (byte {error.start:,}); save it as UTF-8") from error
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from error
