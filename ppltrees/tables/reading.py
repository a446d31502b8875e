"""The one reader of CSV and TSV files, as people and spreadsheets save them."""

from __future__ import annotations

import csv
import io
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import chain, count, islice
from typing import Any

import numpy as np
import pandas as pd

from ppltrees.base.arrays import Ints
from ppltrees.base.errors import InputError, LimitError
from ppltrees.base.names import tidied
from ppltrees.base.storage import PathLike, read_text
from ppltrees.tables.cells import MISSING_SPELLINGS, as_numbers, dots_may_group_thousands, unguarded

MAX_FILE_BYTES = 2**29
MAX_COLUMNS = 2**17
ROWS_SNIFFED = 200
SEPARATORS = ("\t", ";", ",", "|")


def read_table(path: PathLike) -> pd.DataFrame:
    """A CSV or TSV file, which may be gzipped.

    A column of numbers holds numbers, and whole ones stay whole beside blanks. Any other column holds text.
    A cell is missing if it is blank or one of NA, N/A, n/a, #N/A, NaN, nan, <NA> and ?.
    """
    content = read_text(path, MAX_FILE_BYTES).encode()
    if b"\0" in content:
        raise InputError(f"{path} is not a text table; save it as CSV in UTF-8")
    separator = _separator(content)
    rows = _rows(content, separator)
    try:
        header = _header(path, rows, list(islice(_rows(content, separator), ROWS_SNIFFED)))
        # Each spelling is parsed once, however many cells hold it.
        spellings: dict[str, int] = defaultdict(count().__next__)
        cells = chain.from_iterable(_body(path, rows, header))
        grid = np.fromiter(map(spellings.__getitem__, cells), np.int32).reshape(-1, len(header))
    except csv.Error as error:
        raise InputError(f"line {rows.line_num:,} of {path} cannot be read; is a quote left open? ({error})") from error
    texts = np.array([tidied(spelling) for spelling in spellings], dtype=object)
    distinct = []
    for position in range(len(header)):
        grid[:, position], used = pd.factorize(np.ascontiguousarray(grid[:, position]))
        distinct.append(list(texts[used]))
    distinct = _without_thousands_dots(path, header, distinct, separator == ";")
    columns = [_column(grid[:, position], each, separator == ";") for position, each in enumerate(distinct)]
    return _named(path, header, columns)


def _rows(content: bytes, separator: str) -> Any:
    lines = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8", newline="")
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _separator(content: bytes) -> str:
    """The one that splits the most rows into the same number of cells."""

    def widths(separator: str) -> Counter[int]:
        try:
            return Counter(map(len, islice(filter(_filled, _rows(content, separator)), ROWS_SNIFFED)))
        except csv.Error:
            return Counter()

    def agreement(separator: str) -> tuple[int, int]:
        split = {width: rows for width, rows in widths(separator).items() if width > 1}
        return sum(split.values()), max(split.values(), default=0)

    best = max(SEPARATORS, key=agreement)
    spaced = widths(" ")
    if agreement(best)[0] == 0 and len(spaced) == 1 and spaced.total() > 2:
        return " "
    return best if 2 * agreement(best)[0] >= widths(best).total() or agreement(best)[0] > 1 else "\0"


def _filled(row: list[str]) -> int:
    return sum(1 for cell in row if cell.strip())


def _header(path: PathLike, rows: Iterator[list[str]], opening: list[list[str]]) -> list[str]:
    """Read past titles and notes, up to and including the header."""
    width = max(map(_filled, opening), default=0)
    if width == 0:
        raise InputError(f"{path} is empty")
    gap = next((at for at, row in enumerate(opening) if not _filled(row) and any(map(_filled, opening[:at]))), 0)
    if not all(_filled(row) < width - 1 or _filled(row) < min(width, 3) for row in opening[:gap]):
        gap = 0
    for position, row in enumerate(rows):
        lone = _filled(row) == 1 and (width > 2 or (width == 2 and row[0].strip() != ""))
        comment = _filled(row) < width and "".join(row).startswith("#")
        if _filled(row) and position >= gap and not lone and not comment:
            if len(row) > MAX_COLUMNS:
                raise LimitError(f"{path} has {len(row):,} columns; the limit is {MAX_COLUMNS:,}")
            return row
    raise InputError(f"{path} has no header row")


def _body(path: PathLike, rows: Any, header: list[str]) -> Iterator[list[str]]:
    """Each row at the header's width. Empty rows and repeats of the header are passed over."""
    width, short, line = len(header), [], rows.line_num
    for row in rows:
        start, line = line + 1, rows.line_num
        if line > start and any(_swallows_rows(cell, rows.dialect.delimiter, width) for cell in row):
            raise InputError(f"line {start:,} of {path} opens a quote that runs on over the rows below it")
        if not (row and (row[0].strip() or "".join(row).strip())) or (row == header and width > 1):
            continue
        if len(row) == width:
            yield row
        elif len(row) > width and not _filled(row[width:]):
            yield row[:width]
        elif len(row) < width and not _filled(header[len(row) :]):
            yield row + [""] * (width - len(row))
        elif len(row) == width - 1:
            short.append(line)
            yield [*row, ""]
        else:
            raise _ragged(path, line, len(row), header)
    # Rows that leave out a blank last cell are a habit. One alone is more likely damage.
    if len(short) == 1:
        raise _ragged(path, short[0], width - 1, header)


def _swallows_rows(cell: str, separator: str, width: int) -> bool:
    return any(line.count(separator) == width - 1 for line in cell.splitlines()[1:])


def _ragged(path: PathLike, line: int, cells: int, header: list[str]) -> InputError:
    place = f"ends before column {header[cells]!r}" if cells < len(header) else f"runs past column {header[-1]!r}"
    return InputError(f"line {line:,} of {path} {place}: it has {cells} cells and the header has {len(header)}")


def _without_thousands_dots(
    path: PathLike, header: list[str], columns: list[list[str]], semicolons: bool
) -> list[list[str]]:
    """Each column's distinct cells, with 1.450 as 1450 if the file has decimal commas."""

    def numeric(texts: list[str]) -> bool:
        return as_numbers([text for text in texts if text not in MISSING_SPELLINGS], semicolons) is not None

    plain = [[text.replace(".", "") for text in each] if dots_may_group_thousands(each) else each for each in columns]
    grouped = [at for at, each in enumerate(plain) if each is not columns[at] and numeric(each)]
    if grouped and any(any("," in text for text in each) and numeric(each) for each in plain):
        return [plain[at] if at in grouped else each for at, each in enumerate(columns)]
    for at in grouped if semicolons else ():
        if any(text.isdigit() for text in columns[at]):
            cell = next(text for text in columns[at] if "." in text)
            raise InputError(
                f"in column {header[at]!r} of {path}, the dot in {cell} may mark decimals or thousands; "
                "write decimals with a comma, and thousands with no mark"
            )
    return columns


def _column(codes: Ints, texts: list[str], decimal_comma: bool) -> pd.Series[Any]:
    missing = np.array([text in MISSING_SPELLINGS for text in texts], dtype=bool)
    present = [text for text in texts if text not in MISSING_SPELLINGS]
    numbers = as_numbers(present, decimal_comma) if present else None
    values = pd.Series([unguarded(text) for text in present] if numbers is None else numbers)
    if missing.any() and values.dtype.kind == "i":
        values = values.astype("Int64")
    positions = np.where(missing, -1, np.cumsum(~missing) - 1)[codes]
    return pd.Series(values.array.take(positions, allow_fill=True))


def _named(path: PathLike, header: list[str], columns: list[pd.Series[Any]]) -> pd.DataFrame:
    """The frame, without the empty margins that a spreadsheet leaves at either side."""
    names = [unguarded(tidied(cell)) for cell in header]
    used = [position for position, name in enumerate(names) if name or columns[position].notna().any()]
    named: dict[str, pd.Series[Any]] = {}
    for position in range(used[0], used[-1] + 1):
        name = names[position] or f"column {position + 1}"
        if name in named:
            raise InputError(f"the header of {path} names {name!r} twice, again in column {position + 1}")
        named[name] = columns[position]
    return pd.DataFrame(named, copy=False)
