"""A study's record: versioned JSON Lines, appended to under a lock that other processes respect."""

from __future__ import annotations

import json
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

from filelock import FileLock
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    StrictBool,
    StrictFloat,
    StrictInt,
    StrictStr,
    TypeAdapter,
    ValidationError,
)

from ppltrees.base.errors import InputError, LimitError
from ppltrees.base.storage import PathLike, check_writable, holds_journal, write_bytes
from ppltrees.scm.domain import NUMBERS, ON_OFF, Domain
from ppltrees.studies.outcomes import MAX_TRIALS_A_ROW
from ppltrees.studies.space import OPEN, Space

# Version 2 added levels, partial settings, the purpose, and outcomes that are numbers or rows.
JOURNAL_VERSION = 2
MAX_JOURNAL_BYTES = 2**28

Value = StrictBool | StrictInt | StrictFloat | StrictStr
StoredSetting = StrictStr | dict[str, Value]
Count = Annotated[int, Field(ge=0, le=MAX_TRIALS_A_ROW)]


class Line(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    def encoded(self) -> bytes:
        return f"{self.model_dump_json(exclude_none=True)}\n".encode()


class Levels(Line):
    """An input that takes any number has no `states`."""

    states: list[Value] | None = None
    ordered: bool = False


class Purpose(Line):
    """What a study was started for, with what its way of choosing needs to go on in another process."""

    name: str
    options: dict[str, Any] = {}


class Header(Line):
    """`levels` has the inputs that are not 0 or 1. `ruled` says that a Python function limits the settings."""

    format: Literal["ppltrees"] = "ppltrees"
    version: int = JOURNAL_VERSION
    kind: Literal["journal"] = "journal"
    inputs: list[str]
    levels: dict[str, Levels] | None = None
    partial: bool | None = None
    outcome: str
    exclusive: list[list[str]]
    ruled: bool
    purpose: Purpose | None = None

    @staticmethod
    def fields_of(space: Space) -> dict[str, Any]:
        levels = {
            name: {"states": domain.states, "ordered": domain.ordered}
            for name, domain in space.by_name.items()
            if repr(domain) != repr(ON_OFF)
        }
        return {"inputs": space.names, "levels": levels or None, "partial": space.partial or None}

    @cached_property
    def space(self) -> Space:
        if self.partial and not self.inputs:
            return OPEN
        domains = dict.fromkeys(Space.of(self.inputs).names, ON_OFF)
        for name, levels in (self.levels or {}).items():
            domains[name] = NUMBERS if levels.states is None else Domain.of(levels.states, name, levels.ordered)
        return Space.of(domains, bool(self.partial))


class Asked(Line):
    kind: Literal["asked"] = "asked"
    settings: list[StoredSetting]
    uncertainty: float | None = None


class Told(Line):
    """One call's results, so that it is recorded whole or not at all.

    Each is (setting, failures, trials), where a skip has no trials, or (setting, a number or a row).
    `past` is the length and digest of the table that seeded the study.
    """

    kind: Literal["told"] = "told"
    results: list[tuple[StoredSetting, Count, Count] | tuple[StoredSetting, float | dict[str, Value | None]]]
    tickets: list[int | None] | None = None
    past: tuple[NonNegativeInt, str] | None = None


class Source(Line):
    """A digest of the command whose results follow. Its arguments may hold secrets, so they are not kept."""

    kind: Literal["source"] = "source"
    digest: str


Entry = Header | Asked | Told | Source
_ENTRY: TypeAdapter[Entry] = TypeAdapter(Annotated[Entry, Field(discriminator="kind")])


def is_journal(path: PathLike) -> bool:
    """By its name, or else by how it begins."""
    return Path(path).suffix.lower() == ".jsonl" or holds_journal(path)


class Journal:
    """Entries in the order written. Without a `path` they are kept in memory only."""

    def __init__(self, path: PathLike | None) -> None:
        self.entries: list[Entry] = []
        self.path = None if path is None else Path(path)
        self._file = None if path is None else Path(path).resolve()
        self._threads = threading.RLock()
        self._bytes_read = self._lines_read = 0
        self._line_is_open = False

    @property
    def header(self) -> Header | None:
        """None until one has been read or written."""
        return self.entries[0] if self.entries and isinstance(self.entries[0], Header) else None

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_threads": None}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state, _threads=threading.RLock())

    @contextmanager
    def locked(self, writing: bool = False) -> Iterator[None]:
        """Keep other writers out, and read what they have added."""
        with self._threads:
            if self._file is None:
                yield
                return
            try:
                if writing or os.access(self._file.parent, os.W_OK):
                    with FileLock(f"{check_writable(self._file)}.lock", poll_interval=0.002):
                        self._read(self._file)
                        yield
                else:
                    self._read(self._file)
                    yield
            except OSError as error:
                raise InputError(f"cannot use the journal {self.path}: {error.strerror or error}") from error

    def append(self, entry: Entry) -> None:
        """Call inside `locked`. When it returns, the entry is on disk."""
        if self._file is None:
            self.entries.append(entry)
            return
        line = b"\n" * self._line_is_open + entry.encoded()
        if self._bytes_read + len(line) > MAX_JOURNAL_BYTES:
            raise LimitError(f"the journal {self.path} would pass the limit of {MAX_JOURNAL_BYTES >> 20} MiB")
        if not self.entries:
            write_bytes(self._file, line)
        else:
            with self._file.open("rb+") as stream:
                # All that can lie past this point is a line that a crash cut short, and that nobody was promised.
                stream.truncate(stream.seek(self._bytes_read))
                stream.write(line)
                stream.flush()
                os.fsync(stream.fileno())
        self._read(self._file)

    def _read(self, file: Path) -> None:
        if not self.entries and not file.exists():
            return
        size = file.stat().st_size
        if size > MAX_JOURNAL_BYTES:
            raise LimitError(f"the journal {self.path} is larger than the limit of {MAX_JOURNAL_BYTES >> 20} MiB")
        if size < self._bytes_read or not file.is_file():
            raise InputError(f"the journal {self.path} is not a plain file, or was cut short while in use")
        with file.open("rb") as stream:
            stream.seek(self._bytes_read)
            for line in stream:
                try:
                    entries = [self._parsed(json.loads(line))] if line.strip() else []
                except InputError:
                    raise
                except (ValueError, RecursionError) as error:
                    if self.entries and not line.endswith(b"\n") and not isinstance(error, ValidationError):
                        return
                    raise self._damaged() from error
                self.entries += entries
                self._bytes_read += len(line)
                self._line_is_open = not line.endswith(b"\n")
                self._lines_read += not self._line_is_open

    def _parsed(self, content: Any) -> Entry:
        is_header = isinstance(content, dict) and content.get("kind") == "journal"
        if is_header and (version := content.get("version")) not in range(1, JOURNAL_VERSION + 1):
            raise InputError(f"{self.path} has version {version!r}; this ppltrees reads 1 to {JOURNAL_VERSION}")
        entry = _ENTRY.validate_python(content)
        header = self.entries[0] if self.entries else entry
        if not isinstance(header, Header) or (is_header and self.entries):
            raise self._damaged()
        settings = entry.settings if isinstance(entry, Asked) else []
        if isinstance(entry, Told):
            settings = [result[0] for result in entry.results if len(result) == 2 or result[1] <= result[2]]
            if len(settings) != len(entry.results) or len(entry.tickets or settings) != len(settings):
                raise self._damaged()
        if not all(map(header.space.holds, settings)):
            raise self._damaged()
        return entry

    def _damaged(self) -> InputError:
        if not self.entries:
            return InputError(f"{self.path} is not a ppltrees journal; name another file")
        return InputError(f"line {self._lines_read + 1:,} of the journal {self.path} is damaged; mend or delete it")
