"""From a user's table to an `EncodedTable`, with a report of how it was read."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ppltrees.base.arguments import distinct_names
from ppltrees.base.errors import InputError, LimitError, listed
from ppltrees.base.names import NameFinder
from ppltrees.base.storage import PathLike
from ppltrees.tables.columns import Bins, encode_column
from ppltrees.tables.encoded import EncodedTable
from ppltrees.tables.reading import read_table
from ppltrees.tables.targets import Conditions, conditions_from_column, conditions_from_flags, no_conditions

MAX_VARIABLES = 1000
MAX_CELLS = 2**28
OTHER_COLUMNS = "*"


@dataclass(frozen=True, eq=False)
class TableReport:
    conditions: Conditions
    context: tuple[str, ...]
    cut_points: Mapping[str, tuple[float, ...]]
    notes: tuple[str, ...]


def encode_table(
    table: pd.DataFrame | PathLike,
    interventions: str | pd.DataFrame | None,
    variables: Sequence[str] | None = None,
    context: Sequence[str] | None = None,
    bins: Bins | Mapping[str, Bins] | None = None,
    conditions: Mapping[Any, Any] | None = None,
) -> tuple[EncodedTable, TableReport]:
    """The arguments are those of `discover`."""
    frame = _frame(table)
    finder = NameFinder(frame.columns)
    column = finder.find(interventions, where="for interventions") if isinstance(interventions, str) else None
    causes_only = [] if context is None else finder.find_all(context, where="in context")
    chosen = [name for name in frame if name != column] if variables is None else finder.find_all(variables)
    names = distinct_names("variable", [*chosen, *(name for name in causes_only if name not in chosen)])
    if column in names:
        raise InputError(f"column {column!r} lists the interventions, so it cannot also be a variable")
    if len(names) > MAX_VARIABLES or len(names) * len(frame) > MAX_CELLS:
        raise LimitError(
            f"the table has {len(names):,} variables and {len(frame):,} rows; "
            f"the limits are {MAX_VARIABLES:,} variables and {MAX_CELLS:,} cells"
        )
    design = _conditions(frame, interventions if column is None else column, conditions)
    by_name = dict(bins) if isinstance(bins, Mapping) else {OTHER_COLUMNS: bins}
    shared_bins = by_name.pop(OTHER_COLUMNS, None)
    own_bins = {finder.find(name, where="in bins"): each for name, each in by_name.items()}
    encoded = {
        name: encode_column(name, frame[name], own_bins.get(name, shared_bins), name in own_bins) for name in names
    }
    columns = {name: each for name, each in encoded.items() if (each.codes >= 0).any()}
    if not columns:
        raise InputError("the table has no variable with a value in it")
    notes = [each.note for each in columns.values() if each.note]
    if design.source.startswith("column numbers") and set(design.targets) <= {(), (frame.columns[0],)}:
        notes.append(
            f"CHECK: 1 in {column!r} was read as the number of column {frame.columns[0]!r}. If it marks treated rows, "
            "say what the treatment sets with conditions (--condition 0= --condition 1=NAME)."
        )
    if blank := [name for name in names if name not in columns]:
        notes.append(f"Left out because every cell is missing: {listed(blank)}.")
    if unseen := sorted({name for targets in design.targets for name in targets} - set(columns)):
        notes.append(f"Some rows set {listed(unseen)}, left out of the variables; those rows count as observed.")
    codes = np.stack([each.codes for each in columns.values()], axis=1).astype(np.int8, copy=False)
    states = tuple(each.states for each in columns.values())
    cut_points = {name: each.cuts for name, each in columns.items() if each.cuts}
    report = TableReport(design, tuple(name for name in causes_only if name in columns), cut_points, tuple(notes))
    return EncodedTable(tuple(columns), states, codes, design.intervened(tuple(columns))), report


def _frame(table: pd.DataFrame | PathLike) -> pd.DataFrame:
    frame = read_table(table) if isinstance(table, str | os.PathLike) else table
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"the table must be a DataFrame or the path of a CSV or TSV file, not {type(table).__name__}")
    if not len(frame):
        raise InputError("the table has no rows")
    return frame.set_axis(list(distinct_names("column", map(str, frame.columns))), axis=1)


def _conditions(frame: pd.DataFrame, interventions: object, labels: Mapping[Any, Any] | None) -> Conditions:
    if isinstance(interventions, str):
        return conditions_from_column(frame, interventions, labels)
    if labels is not None or isinstance(interventions, Mapping):
        raise InputError("for labelled conditions, give the labels' column as interventions and the map as conditions")
    if isinstance(interventions, pd.DataFrame):
        return conditions_from_flags(interventions, frame)
    if interventions is None:
        return no_conditions(len(frame))
    raise InputError(
        "interventions is the name of a column that lists each row's targets, a boolean DataFrame, "
        f"or None for purely observational data, not {type(interventions).__name__}"
    )
