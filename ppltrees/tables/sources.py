"""A file's rows of text cells, whether it is delimited text or a workbook, and Parquet's typed columns."""

from __future__ import annotations

import csv
import errno
import io
import os
import warnings
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any, NamedTuple

import pandas as pd

from ppltrees.base.errors import InputError, LimitError, listed
from ppltrees.base.names import NameFinder
from ppltrees.base.storage import PathLike, read_text

MAX_FILE_BYTES = 2**29
ROWS_SNIFFED = 200
SEPARATORS = ("\t", ";", ",", "|")

# A line's number, and its cells.
Row = tuple[int, list[str]]


class Source(NamedTuple):
    """`rows` starts from the top at each call. `separator` is empty for a sheet."""

    rows: Callable[[], Iterator[Row]]
    separator: str
    starts_with_a_quote: bool = False


def filled(cells: list[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def delimited(path: PathLike) -> Source:
    content = read_text(path, MAX_FILE_BYTES).encode()
    if b"\0" in content:
        raise InputError(f"{path} is not a text table; save it as CSV in UTF-8")
    separator = _separator(content)

    def rows() -> Iterator[Row]:
        reader, line = _reader(content, separator), 0
        try:
            for cells in reader:
                start, line = line + 1, reader.line_num
                lines_within = (each for cell in cells for each in cell.splitlines()[1:]) if line > start else ()
                if any(each.count(separator) >= max(len(cells) - 1, 1) for each in lines_within):
                    raise InputError(f"line {start:,} of {path} opens a quote that runs on over the rows below it")
                yield line, cells
        except csv.Error as error:
            raise InputError(f"line {line + 1:,} of {path} cannot be read; is a quote left open? ({error})") from error

    return Source(rows, separator, content.startswith(b'"'))


def _reader(content: bytes, separator: str) -> Any:
    lines = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8", newline="")
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _separator(content: bytes) -> str:
    """The one that splits the most rows into the same number of cells. A null if there is one column."""

    def widths(separator: str) -> Counter[int]:
        try:
            return Counter(map(len, islice(filter(filled, _reader(content, separator)), ROWS_SNIFFED)))
        except csv.Error:
            return Counter()

    def agreement(separator: str) -> tuple[int, int]:
        split = {width: rows for width, rows in widths(separator).items() if width > 1}
        return sum(split.values()), max(split.values(), default=0)

    best = max(SEPARATORS, key=agreement)
    if agreement(best)[0] == 0:
        # R leaves the header one cell short, over its column of row names.
        split, agreeing = agreement(" ")
        return " " if split == widths(" ").total() > 2 and agreeing >= split - content.startswith(b'"') else "\0"
    return best if 2 * agreement(best)[0] >= widths(best).total() or agreement(best)[0] > 1 else "\0"


def workbook(path: PathLike, sheet: str | int | None) -> Source:
    """With no `sheet`, the first that is not empty, with a warning if there are others."""
    import openpyxl

    with _damage(path, "workbook"):
        with zipfile.ZipFile(path) as archive:
            _check_size(path, sum(each.file_size for each in archive.infolist()))
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # About styles, which are not read.
            book = openpyxl.load_workbook(path, read_only=True, data_only=True)
        try:
            for each in book.worksheets:
                each.reset_dimensions()  # Some programs state them wrongly.
            if sheet is None:
                used = [each for each in book.worksheets if any(map(any, each.iter_rows(values_only=True)))]
                chosen = (used or book.worksheets)[0]
                if others := [each.title for each in used[1:] if each.sheet_state == "visible"]:
                    message = f"Read sheet {chosen.title!r} of {path}. For {listed(others)}, name the sheet (--sheet)."
                    warnings.warn(message, stacklevel=3)
            else:
                chosen = book[_sheet_name(path, sheet, [each.title for each in book.worksheets])]
            cells = [
                ["" if value is None else str(value) for value in row] for row in chosen.iter_rows(values_only=True)
            ]
        finally:
            book.close()
    width = max(map(len, cells), default=0)
    return Source(lambda: enumerate((row + [""] * (width - len(row)) for row in cells), 1), "")


def _sheet_name(path: PathLike, sheet: str | int, names: list[str]) -> str:
    """A name, or else a number that counts from 1."""
    finder = NameFinder(names)
    if finder.get(sheet) is None and str(sheet).isdecimal():
        if not 1 <= int(sheet) <= len(names):
            raise InputError(f"{path} has no sheet {sheet}; its sheets count from 1, and are {listed(names)}")
        return names[int(sheet) - 1]
    return finder.find(sheet, "sheet", f"of {path}")


def parquet(path: PathLike) -> pd.DataFrame:
    """An index with a name becomes a column."""
    from pyarrow.parquet import ParquetFile

    with _damage(path, "Parquet file"), ParquetFile(path) as file:
        _check_size(path, file.metadata.num_rows * file.metadata.num_columns * 2)
        frame: pd.DataFrame = file.read().to_pandas()
    return frame.reset_index(drop=not any(frame.index.names))


def _check_size(path: PathLike, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise LimitError(f"{path} unpacks to more than the limit of {MAX_FILE_BYTES >> 20:,} MiB")


@contextmanager
def _damage(path: PathLike, kind: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise InputError(f"cannot read {path}: {os.strerror(error.errno or errno.ENOENT)}") from error
    except Exception as error:  # The libraries raise a dozen kinds of error for a damaged file.
        raise InputError(f"cannot read {path}: it is not a whole {kind} ({error})") from error
