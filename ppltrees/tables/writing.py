"""Tables as CSV or TSV that a spreadsheet opens safely and `read_table` reads back."""

from __future__ import annotations

import gzip
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ppltrees.base.storage import PathLike, write_bytes
from ppltrees.tables.cells import guarded


def table_text(frame: pd.DataFrame, separator: str = ",") -> str:
    """The frame without its index. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    safe = pd.DataFrame({position: _safe(column) for position, (_, column) in enumerate(frame.items())})
    header = [guarded(str(name)) for name in frame.columns]
    return safe.to_csv(sep=separator, index=False, header=header, lineterminator="\n")


def write_table(frame: pd.DataFrame, path: PathLike) -> None:
    """An atomic write: tab-separated if the name has .tsv, and gzipped if it ends in .gz."""
    name = Path(path).name.lower()
    content = table_text(frame, "\t" if name.removesuffix(".gz").endswith(".tsv") else ",").encode()
    write_bytes(path, gzip.compress(content, compresslevel=6, mtime=0) if name.endswith(".gz") else content)


def _safe(column: pd.Series[Any]) -> pd.Series[Any]:
    if column.dtype.kind in "biuf":
        return column.reset_index(drop=True)
    codes, values = pd.factorize(column)
    return pd.Series(np.array([*(guarded(str(value)) for value in values), ""], dtype=object)[codes], dtype=object)
