"""Sheets of planned interventions, in the layout of the table that they will be read beside."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ppltrees.base.names import NameFinder
from ppltrees.scm.interventions import Intervention
from ppltrees.tables.dataset import Conditions
from ppltrees.tables.targets import UNPERTURBED

# Where a table has no column that could name a new target, its sheets get this one, with cells such as "do(Mek)".
DO = "do"
_CELL = re.compile(r"do\((.*)\)", re.DOTALL)


def do_cell(targets: Iterable[str]) -> str:
    """For one target, or none."""
    return "".join(f"do({name})" for name in targets)


def blank_sheet(
    plan: pd.DataFrame, header: Sequence[str], marks: Mapping[str | None, Mapping[str, Any]]
) -> pd.DataFrame:
    """A row for each planned one. `marks` has, for each target, the cells that say that it was set."""
    lines = [
        {**marks[target], **({} if target is None else {target: value})}
        for target, value, rows in plan[["target", "value", "rows"]].to_numpy()
        for _ in range(rows)
    ]
    return pd.DataFrame(
        lines, columns=list(dict.fromkeys([*header, *(name for each in marks.values() for name in each)])), dtype=object
    )


def has_do_column(frame: pd.DataFrame) -> bool:
    return DO in frame and all(_CELL.fullmatch(str(cell)) or cell == "" for cell in frame[DO].dropna().unique())


def with_do_column(conditions: Conditions, frame: pd.DataFrame) -> Conditions:
    """Each row's condition, joined by what its cell in the column DO sets."""
    of_row, cells = pd.factorize(frame[DO].fillna(""))
    finder = NameFinder(frame.columns)
    targets = [
        [finder.find(found[1], "target", f"in column {DO!r}")] if (found := _CELL.fullmatch(cell)) else []
        for cell in cells
    ]
    pairs, joined = np.unique(conditions.of_row.astype(np.int64) * len(cells) + of_row, return_inverse=True)
    labels, interventions = [], []
    for old, new in (divmod(pair, len(cells)) for pair in pairs.tolist()):
        before = [conditions.labels[old]] * (conditions.labels[old] != UNPERTURBED or not targets[new])
        labels.append("+".join([*before, *targets[new]]))
        interventions.append(conditions.interventions[old] | Intervention.setting(*targets[new]))
    merged, distinct = pd.factorize(np.array(labels, dtype=object))
    kept = tuple(interventions[labels.index(label)] for label in distinct)
    return Conditions(tuple(distinct), kept, merged[joined].astype(np.int32))
