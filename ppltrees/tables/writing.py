"""Tables that a spreadsheet opens safely and `read_table` reads back."""

from __future__ import annotations

import gzip
import io
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ppltrees.base.errors import InputError, LimitError
from ppltrees.base.storage import PathLike, write_bytes
from ppltrees.tables.cells import MISSING_SPELLINGS, guarded, unguarded

SHEET_ROWS, SHEET_COLUMNS = 2**20, 2**14


def table_text(frame: pd.DataFrame, separator: str = ",") -> str:
    """The frame without its index. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    safe = pd.DataFrame({position: _safe(column) for position, (_, column) in enumerate(frame.items())})
    header = [guarded(str(name)) for name in frame.columns]
    return safe.to_csv(sep=separator, index=False, header=header, lineterminator="\n")


def write_table(frame: pd.DataFrame, path: PathLike) -> None:
    """An atomic write, without the index. The name chooses .xlsx, .parquet, .tsv or CSV, and .gz compresses text."""
    name = Path(path).name.lower()
    if name.endswith((".xls", ".ods", ".xlsm")):
        raise InputError(f"cannot write {path}: of the spreadsheets' formats, only .xlsx is written")
    if name.endswith(".xlsx"):
        content = _workbook(frame)
    elif name.endswith(".parquet"):
        mixed = [label for label, column in frame.items() if "mixed" in pd.api.types.infer_dtype(column.to_numpy())]
        content = frame.astype(dict.fromkeys(mixed, "string")).to_parquet(index=False)
    else:
        content = table_text(frame, "\t" if name.removesuffix(".gz").endswith(".tsv") else ",").encode()
    write_bytes(path, gzip.compress(content, compresslevel=6, mtime=0) if name.endswith(".gz") else content)


def _workbook(frame: pd.DataFrame) -> bytes:
    """Text is stored as text, which no spreadsheet runs."""
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    if len(frame) >= SHEET_ROWS or frame.shape[1] > SHEET_COLUMNS:
        raise LimitError(f"a sheet holds {SHEET_ROWS:,} rows of {SHEET_COLUMNS:,} cells; write .csv or .parquet")
    book = Workbook(write_only=True)
    sheet = book.create_sheet("ppltrees")
    sheet.freeze_panes = "A2"

    def cell(value: Any) -> Any:
        if not isinstance(value, str):
            return None if pd.isna(value) else value
        if not value:
            return None
        needs_guard = value in MISSING_SPELLINGS or value != unguarded(value)
        text = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\ufffd", guarded(value) if needs_guard else value))
        text.data_type = "s"
        return text

    for row in chain([map(str, frame.columns)], frame.itertuples(index=False, name=None)):
        sheet.append([cell(value) for value in row])
    book.save(content := io.BytesIO())
    return content.getvalue()


def _safe(column: pd.Series[Any]) -> pd.Series[Any]:
    if column.dtype.kind in "biuf":
        return column.reset_index(drop=True)
    codes, values = pd.factorize(column)
    return pd.Series(np.array([*(guarded(str(value)) for value in values), ""], dtype=object)[codes], dtype=object)
