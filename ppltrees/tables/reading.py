"""The one reader of tables, as people, spreadsheets and R save them. A row is never left out in silence."""

from __future__ import annotations

import re
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, count, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ppltrees.base.arrays import Ints
from ppltrees.base.errors import InputError, LimitError, listed
from ppltrees.base.names import tidied
from ppltrees.base.storage import PathLike
from ppltrees.tables.cells import MISSING_SPELLINGS, as_numbers, dots_may_group_thousands, unguarded
from ppltrees.tables.sources import ROWS_SNIFFED, Row, Source, delimited, filled, parquet, workbook

MAX_COLUMNS = 2**17
WORKBOOKS, PARQUET = (".xlsx", ".xlsm"), (".parquet", ".pq")
TOTALS = re.compile(r"((grand|sub)\W?)?(totals?|sum|mean|average)\W*", re.IGNORECASE)
# With fewer rows, the last may be the sum of the others by chance.
FEWEST_ROWS_SUMMED = 6


def read_table(path: PathLike, sheet: str | int | None = None) -> pd.DataFrame:
    """A CSV or TSV file, gzipped or not, a `sheet` of an .xlsx file, by name or by number from 1, or a Parquet file.

    A column of numbers holds numbers, and whole ones stay whole beside blanks. Any other column holds text.
    A cell is missing if it is blank or one of NA, N/A, n/a, NaN, nan, <NA>, ?, * and a spreadsheet's errors.
    A header that looks like data gets a warning, and so does a row of totals, which is left out.
    """
    if Path(path).suffix.lower() in PARQUET and sheet is None:
        return parquet(path)
    source = _source(path, sheet)
    rows = source.rows()
    header = _header(path, rows, [cells for _, cells in islice(source.rows(), ROWS_SNIFFED)])
    if _has_row_names(source, header):
        rows = ((line, cells[1:]) for line, cells in rows)
    # Each spelling is parsed once, however many cells hold it.
    spellings: dict[str, int] = defaultdict(count().__next__)
    cells = chain.from_iterable(_body(path, rows, header))
    grid = np.fromiter(map(spellings.__getitem__, cells), np.int32).reshape(-1, len(header))
    texts = np.array([each.strip() if each.isascii() else tidied(each) for each in spellings], dtype=object)
    repeated = (grid == [spellings.get(cell, -1) for cell in header]).all(axis=1)
    header = [tidied(cell) for cell in header]
    if repeated.any() and _cannot_be_a_row(header, grid[~repeated], texts):
        grid = grid[~repeated]
    if _ends_in_totals(grid, texts):
        warnings.warn(f"Left out the last row of {path}, which holds totals: {listed(texts[grid[-1]])}.", stacklevel=2)
        grid = grid[:-1]
    codes, distinct = zip(*(pd.factorize(np.ascontiguousarray(column)) for column in grid.T), strict=True)
    spelled = _without_thousands_dots(
        path, header, [texts[each].tolist() for each in distinct], source.separator == ";"
    )
    if len(grid) and all(map(_looks_like_data, header, spelled)):
        warnings.warn(
            f"The header of {path} seems to be missing: its first row, {listed(header)}, looks like data, "
            "but was read as the names of the columns.",
            stacklevel=2,
        )
    if len(grid) > 2 and (labelled := _units_or_names(codes, spelled)):
        raise InputError(
            f"the first row under the header of {path} has {listed(labelled)} above numbers; "
            "keep one row of names, and no row of units"
        )
    columns = [_column(*each, header, source.separator == ";") for each in zip(codes, spelled, strict=True)]
    return _named(path, header, columns)


def read_rows(path: PathLike) -> list[list[str]]:
    """The cells as text, for a file that need not have a header."""
    if Path(path).suffix.lower() in PARQUET:
        frame = parquet(path)
        return [list(map(str, frame.columns)), *frame.astype(str).to_numpy().tolist()]
    return [[unguarded(cell) for cell in cells] for _, cells in _source(path, None).rows()]


def is_text_file(path: PathLike) -> bool:
    return Path(path).suffix.lower() not in (*WORKBOOKS, *PARQUET)


def _source(path: PathLike, sheet: str | int | None) -> Source:
    if (suffix := Path(path).suffix.lower()) in WORKBOOKS:
        return workbook(path, sheet)
    if sheet is not None or suffix in (".xls", ".ods"):
        raise InputError(f"{path} is not an .xlsx file, {'so it has no sheets' if sheet else 'so save it as one'}")
    return delimited(path)


def _header(path: PathLike, rows: Iterator[Row], opening: list[list[str]]) -> list[str]:
    """Read past titles and notes, up to and including the header."""
    width = max(map(filled, opening), default=0)
    if width == 0:
        raise InputError(f"{path} is empty")
    gap = next((at for at, row in enumerate(opening) if not filled(row) and any(map(filled, opening[:at]))), 0)
    if not all(filled(row) < width - 1 or filled(row) < min(width, 3) for row in opening[:gap]):
        gap = 0
    for position, (_, row) in enumerate(rows):
        lone = filled(row) == 1 and (width > 2 or (width == 2 and row[0].strip() != ""))
        comment = filled(row) < width and "".join(row).startswith("#")
        if filled(row) and position >= gap and not lone and not comment:
            if len(row) > MAX_COLUMNS:
                raise LimitError(f"{path} has {len(row):,} columns; the limit is {MAX_COLUMNS:,}")
            return row
    raise InputError(f"{path} has no header row")


def _has_row_names(source: Source, header: list[str]) -> bool:
    """R's write.table starts each row with a name of its own, and leaves the header one cell short."""
    first, *rows = (cells for _, cells in islice(source.rows(), ROWS_SNIFFED) if cells)
    from_r = source.starts_with_a_quote or source.separator in (" ", "\t")
    named = len({cells[0] for cells in rows if len(cells) == len(header) + 1 and cells[-1].strip()})
    return from_r and first == header and named == len(rows) > 0


def _body(path: PathLike, rows: Iterator[Row], header: list[str]) -> Iterator[list[str]]:
    """Each row that is not empty, at the header's width."""
    width, short = len(header), []
    for line, row in rows:
        if not (row and (row[0].strip() or "".join(row).strip())):
            continue
        if len(row) == width:
            yield row
        elif not filled(row[width:]) and not filled(header[len(row) :]):
            yield (row + [""] * width)[:width]
        elif len(row) == width - 1:
            short.append(line)
            yield [*row, ""]
        else:
            raise _ragged(path, line, len(row), header)
    # Rows that leave out a blank last cell are a habit. One alone is more likely damage.
    if len(short) == 1:
        raise _ragged(path, short[0], width - 1, header)


def _ragged(path: PathLike, line: int, cells: int, header: list[str]) -> InputError:
    place = f"ends before column {header[cells]!r}" if cells < len(header) else f"runs past column {header[-1]!r}"
    return InputError(f"line {line:,} of {path} {place}: it has {cells} cells and the header has {len(header)}")


def _cannot_be_a_row(header: list[str], others: Ints, texts: Any) -> bool:
    """Whether a row that repeats the header is only the seam between two files: no name is a value in its column."""
    alien = [name not in texts[np.unique(column)] for name, column in zip(header, others.T, strict=True) if name]
    return len(header) > 1 and 2 * sum(alien) > len(alien) and as_numbers(list(filter(None, header)), False) is None


def _looks_like_data(name: str, texts: list[str]) -> bool:
    """A name that is also a value in its column, or a fraction over numbers."""
    return name in texts or ("." in name and as_numbers([name, *(set(texts) - MISSING_SPELLINGS)], False) is not None)


def _units_or_names(codes: Sequence[Ints], spelled: list[list[str]]) -> list[str]:
    """The first row's cells, if every column of numbers, and there are two or more, starts with text."""
    if any(as_numbers(texts[:1], True) for texts in spelled):
        return []
    alone = [
        texts for own, texts in zip(codes, spelled, strict=True) if own[1:].all() and texts[0] not in MISSING_SPELLINGS
    ]
    labels = [texts[0] for texts in alone if as_numbers(list(set(texts[1:]) - MISSING_SPELLINGS), True)]
    return labels if len(labels) > 1 else []


def _ends_in_totals(grid: Ints, texts: Any) -> bool:
    """Whether the last row has numbers under a label such as Total, or the sums of the columns that have numbers."""
    last = texts[grid[-1]].tolist() if len(grid) > 2 else []
    numeric = {at: number[0] for at, text in enumerate(last) if text and (number := as_numbers([text], True))}
    labels = [at for at, text in enumerate(last) if text and at not in numeric]
    if not numeric or any(grid[-1, at] in grid[:-1, at] for at in labels):
        return False
    if any(TOTALS.fullmatch(last[at]) for at in labels):
        return True
    if len(grid) < FEWEST_ROWS_SUMMED or len(numeric) < 2:
        return False
    stands_out = False
    for at, total in numeric.items():
        above = np.array(
            as_numbers([text for text in texts[grid[:-1, at]] if text not in MISSING_SPELLINGS], True) or [np.nan]
        )
        if not np.isclose(above.sum(), total, rtol=1e-4):
            return False
        stands_out |= abs(total) > 2 * np.abs(above).max()
    return stands_out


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


def _column(codes: Ints, texts: list[str], header: list[str], decimal_comma: bool) -> pd.Series[Any]:
    absent = MISSING_SPELLINGS
    others = set(texts) - absent if absent.intersection(header) - {""} else None
    if others is not None and (not others or not others.isdisjoint(header)):
        absent = absent.difference(filter(None, header))  # In a column of targets, a variable called NA is named.
    missing = np.array([text in absent for text in texts], dtype=bool)
    present = [text for text in texts if text not in absent]
    numbers = as_numbers(present, decimal_comma) if present else None
    values = pd.Series([unguarded(text) for text in present] if numbers is None else np.array(numbers))
    if missing.any() and values.dtype.kind == "i":
        values = values.astype("Int64")
    positions = np.where(missing, -1, np.cumsum(~missing) - 1)[codes]
    return pd.Series(values.array.take(positions, allow_fill=True))


def _named(path: PathLike, header: list[str], columns: list[pd.Series[Any]]) -> pd.DataFrame:
    """The frame, without the empty margins that a spreadsheet leaves at either side."""
    names = [unguarded(cell) for cell in header]
    used = [position for position, name in enumerate(names) if name or columns[position].notna().any()]
    named: dict[str, pd.Series[Any]] = {}
    for position in range(used[0], used[-1] + 1):
        name = names[position] or f"column {position + 1}"
        if name in named:
            hint = "; is the header missing?" if as_numbers([name], False) or name in set(named[name]) else ""
            raise InputError(f"the header of {path} names {name!r} twice, again in column {position + 1}{hint}")
        named[name] = columns[position]
    return pd.DataFrame(named, copy=False)
