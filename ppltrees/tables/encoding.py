"""From a user's tables to a `Dataset`, with a record of how they were read."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ppltrees.base.arguments import distinct_names
from ppltrees.base.arrays import Bools
from ppltrees.base.errors import InputError, LimitError, listed
from ppltrees.base.names import NameFinder
from ppltrees.base.storage import PathLike
from ppltrees.scm.domain import Domain
from ppltrees.scm.interventions import soft
from ppltrees.tables import targets
from ppltrees.tables.columns import Bins, Column, bins_of, read_column, without_missing_codes
from ppltrees.tables.dataset import Conditions, Dataset
from ppltrees.tables.reading import read_table
from ppltrees.tables.sheets import DO, has_do_column, with_do_column

Table = pd.DataFrame | PathLike
Tables = Table | Sequence[Table] | Mapping[str, Table]
Design = str | Sequence[str] | pd.DataFrame | None

MAX_VARIABLES = 1000
MAX_CELLS = 2**28
OTHER_COLUMNS = "*"
# The column of labels that is added when each table is one condition.
TABLE_LABEL = "condition"


@dataclass(frozen=True, eq=False)
class Reading:
    """How a table was read.

    `source` says in words where the conditions came from, and `design` lists the columns that held them, of the
    table's `header`. `bins` has the states in which answers about a continuous variable are given.
    """

    source: str
    header: tuple[str, ...] = ()
    design: tuple[str, ...] = ()
    context: tuple[str, ...] = ()
    randomized: tuple[str, ...] = ()
    bins: Mapping[str, Domain] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @property
    def exogenous(self) -> tuple[str, ...]:
        """The variables that have no cause, hidden or not."""
        return (*self.context, *self.randomized)


def encode_table(
    table: Tables,
    interventions: Design,
    variables: Sequence[str] | None = None,
    context: Sequence[str] | None = None,
    bins: Bins | Mapping[str, Bins] | None = None,
    conditions: Mapping[Any, Any] | None = None,
    randomized: Sequence[str] | None = None,
) -> tuple[Dataset, Reading]:
    """The arguments are those of `discover`."""
    if not isinstance(conditions, Mapping | None):
        raise InputError(f"conditions maps each label to its targets, but got {conditions!r}")
    frame, labelled_by, conditions = one_frame(table, interventions, conditions)
    finder = NameFinder(frame.columns)
    design, source, held_in = _design(frame, labelled_by, conditions)
    if DO not in held_in and has_do_column(frame):
        source = f"{source}, and column {DO!r}" if held_in or design.interventions[0] else f"targets in column {DO!r}"
        design, held_in = with_do_column(design, frame), (*held_in, DO)
    roles = {"context": context, "randomized": randomized}
    exogenous = {
        role: finder.find_all(() if each is None else each, where=f"in {role}") for role, each in roles.items()
    }
    chosen = [name for name in finder.names if name not in held_in] if variables is None else finder.find_all(variables)
    added = dict.fromkeys(name for each in exogenous.values() for name in each if name not in chosen)
    names = distinct_names("variable", [*chosen, *added])
    for name in set(held_in) & set(names):
        raise InputError(f"column {name!r} lists the interventions, so it cannot also be a variable")
    if len(names) > MAX_VARIABLES or len(names) * len(frame) > MAX_CELLS:
        raise LimitError(
            f"the table has {len(names):,} variables and {len(frame):,} rows; "
            f"the limits are {MAX_VARIABLES:,} variables and {MAX_CELLS:,} cells"
        )
    columns, answer_bins = _columns(frame, names, bins, design)
    notes = [*(each.note for each in columns.values() if each.note), *_design_notes(frame, design, source, columns)]
    if blank := [name for name in names if name not in columns]:
        notes.append(f"Left out because every cell is missing: {listed(blank)}.")
    domains, codes, _ = zip(*columns.values(), strict=True)
    kept = {role: tuple(name for name in each if name in columns) for role, each in exogenous.items()}
    data = Dataset(tuple(columns), domains, codes, design)
    if (unfilled := _unfilled(data)).any():
        notes.append(f"{unfilled.sum():,} rows were left out, because nothing was measured in them.")
        data = data.without(unfilled)
    # A column of labels that was added here is no part of the user's layout.
    header = finder.names[:-1] if labelled_by is not interventions else finder.names
    return data, Reading(source, header, held_in, kept["context"], kept["randomized"], answer_bins, tuple(notes))


def _unfilled(data: Dataset) -> Bools:
    """Rows that hold only the values that they set, as the unused lines of a sheet do."""
    measured, blank = np.zeros(data.rows, dtype=bool), np.zeros(data.rows, dtype=bool)
    for variable in range(len(data.names)) if data.missing_counts.any() else ():
        measured |= data.natural(variable) & ~data.missing(variable)
        blank |= data.missing(variable)
    if blank.all() and not measured.any():
        raise InputError("the table has no row in which anything was measured")
    return blank & ~measured


def _columns(
    frame: pd.DataFrame, names: Sequence[str], bins: Bins | Mapping[str, Bins] | None, design: Conditions
) -> tuple[dict[str, Column], dict[str, Domain]]:
    """The columns that have a value, and the bins of those that are to have some."""
    by_name = dict(bins) if isinstance(bins, Mapping) else {OTHER_COLUMNS: bins}
    shared, finder = by_name.pop(OTHER_COLUMNS, None), NameFinder(frame.columns)
    own = {finder.find(name, where="in bins"): each for name, each in by_name.items()}
    read = {
        name: without_missing_codes(name, read_column(name, frame[name], name in own), ~is_set[design.of_row])
        for name, is_set in zip(names, design.setting(names).T, strict=True)
    }
    columns = {name: each for name, each in read.items() if not each.domain.is_discrete or (each.codes >= 0).any()}
    if not columns:
        raise InputError("the table has no variable with a value in it")
    wanted = {name: own.get(name, shared) for name, each in columns.items() if not each.domain.is_discrete}
    return columns, {name: bins_of(name, columns[name].codes, cut) for name, cut in wanted.items() if cut is not None}


def _design_notes(frame: pd.DataFrame, design: Conditions, source: str, columns: Mapping[str, Column]) -> list[str]:
    notes, first = [], frame.columns[0]
    named = {name for each in design.interventions for name in each.changes}
    if source.startswith("column numbers") and named <= {first}:
        notes.append(
            f"CHECK: 1 in {source.partition(' in column ')[2]} was read as the number of column {first!r}. If it marks "
            "treated rows, say what the treatment sets with conditions (--condition 0= --condition 1=NAME)."
        )
    if unseen := sorted(named - set(columns)):
        notes.append(f"Some rows set {listed(unseen)}, left out of the variables; those rows count as observed.")
    return notes


def one_frame(
    table: Tables, interventions: Design, conditions: Mapping[Any, Any] | None
) -> tuple[pd.DataFrame, Design, Mapping[Any, Any] | None]:
    """Several tables are stacked. Labelled ones, and files whose names `conditions` lists, are a condition each."""
    if not isinstance(table, Mapping | list | tuple):
        return as_table(table), interventions, conditions
    parts = list(table.values() if isinstance(table, Mapping) else table)
    if not parts or not all(isinstance(each, pd.DataFrame | str | os.PathLike) for each in parts):
        raise InputError("several tables must be DataFrames or paths, in a list or a mapping from labels")
    named = (f"table {at}" if isinstance(each, pd.DataFrame) else table_label(each) for at, each in enumerate(parts, 1))
    labels = list(table if isinstance(table, Mapping) else named)
    frames = [as_table(each) for each in parts]
    stacked = _stacked(frames, labels, [DO, *([interventions] if isinstance(interventions, str) else ())])
    if interventions is not None or (conditions is None and not isinstance(table, Mapping)):
        return stacked, interventions, conditions
    column = TABLE_LABEL
    while column in stacked:
        column += "_"
    stacked[column] = np.repeat(np.array(labels, dtype=object), list(map(len, frames)))
    # A filled sheet says in its own column what it set.
    unlisted = [label for label, each in zip(labels, frames, strict=True) if conditions is None or has_do_column(each)]
    return stacked, column, {**dict.fromkeys(unlisted), **(conditions or {})}


def table_label(path: PathLike) -> str:
    """The condition that a file stands for: its name, without its folder or ending."""
    return Path(Path(path).name.removesuffix(".gz")).stem


def _stacked(frames: Sequence[pd.DataFrame], labels: Sequence[object], optional: Sequence[str]) -> pd.DataFrame:
    """Every table must have the first one's columns, in any order and letter case, but for the `optional` ones."""
    first = NameFinder(frames[0].columns)
    optional = [first.get(name) or name for name in optional]
    finder, aligned = NameFinder(dict.fromkeys([*first.names, *optional])), []
    for frame, label in zip(frames, labels, strict=True):
        extra = [name for name in frame.columns if finder.get(name) is None]
        names = finder.find_all(frame.columns.drop(extra))
        if lacking := [name for name in first.names if name not in {*names, *optional}]:
            raise InputError(f"{label} lacks the column {listed(lacking)}, which {labels[0]} has")
        if extra:
            warnings.warn(f"Left out the column {listed(extra)} of {label}, since {labels[0]} lacks it.", stacklevel=2)
        aligned.append(frame.drop(columns=extra).set_axis(names, axis=1))
    # A column's declared states are kept, though a later table has it as plain text.
    declared = {name: each.dtype for name, each in aligned[0].items() if isinstance(each.dtype, pd.CategoricalDtype)}
    stacked = pd.concat(aligned, ignore_index=True)
    return stacked.astype(
        {name: dtype for name, dtype in declared.items() if stacked[name].dropna().isin(dtype.categories).all()}
    )


def as_table(table: object) -> pd.DataFrame:
    frame = read_table(table) if isinstance(table, str | os.PathLike) else table
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"the table must be a DataFrame or the path of a file, not {type(table).__name__}")
    if not len(frame):
        raise InputError("the table has no rows")
    return frame.set_axis(list(distinct_names("column", map(str, frame.columns))), axis=1)


def _design(
    frame: pd.DataFrame, interventions: object, meanings: Mapping[Any, Any] | None
) -> tuple[Conditions, str, tuple[str, ...]]:
    """The conditions, where they came from in words, and the columns that held them."""
    finder = NameFinder(frame.columns)
    if isinstance(interventions, str):
        column = finder.find(interventions, where="for interventions")
        design, kind = targets.conditions_from_column(frame, column, meanings)
        return design, f"{kind} in column {column!r}", (column,)
    if interventions is None and meanings and all(map(finder.get, meanings)):
        interventions = list(meanings)
    if isinstance(interventions, list | tuple | pd.Index) and len(interventions):
        columns = distinct_names("reagent", finder.find_all(interventions, where="for a reagent"))
        known = {NameFinder(columns).find(name, "reagent"): each for name, each in (meanings or {}).items()}
        others = NameFinder(name for name in finder.names if name not in columns)
        design = targets.conditions_from_reagents(frame[list(columns)], dict.fromkeys(columns, soft()) | known, others)
        return design, f"reagents in columns {listed(columns)}", columns
    if meanings is not None or isinstance(interventions, Mapping):
        raise InputError("for labelled conditions, give the labels' column as interventions and the map as conditions")
    if isinstance(interventions, pd.DataFrame):
        return targets.conditions_from_flags(interventions, frame), "a boolean frame", ()
    if interventions is None:
        return targets.no_conditions(len(frame)), "none: every row is observational", ()
    raise InputError(
        "interventions is the name of a column that lists each row's targets, a list of 0/1 columns of reagents, "
        f"a boolean DataFrame, or None for purely observational data, not {type(interventions).__name__}"
    )
