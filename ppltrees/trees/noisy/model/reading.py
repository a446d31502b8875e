"""A table as trials: which columns are inputs, and what levels each has."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ppltrees.base.arguments import distinct_names
from ppltrees.base.errors import InputError, listed
from ppltrees.scm.domain import NUMBERS, ON_OFF, SPELLINGS, Domain
from ppltrees.scm.trees.settings import Inputs, Settings, as_frame, input_domains
from ppltrees.studies.sheets import TICKET, column_named, read_outcomes
from ppltrees.studies.space import Space
from ppltrees.tables.columns import read_column
from ppltrees.trees.noisy.model.trials import Trials, check_size

# A measured input is rounded to this many of its quantiles and as many even steps, so that its tails keep their detail.
STEPS = 48
FEWEST_IDENTIFIERS = 10


def read_trials(
    table: Settings, outcome: str, inputs: Inputs | None, trials: str | None, levels: Mapping[str, Any] | None = None
) -> tuple[Trials, list[str]]:
    """A row for each trial or, with a `trials` column, for each group of them. Also notes on how it was read.

    An input's levels are those in `inputs` if it is a mapping, or in `levels`, or else those in its column.
    """
    frame, named = as_frame(table), None if inputs is None else Space.of(inputs)
    if named is not None:
        check_size(named)
    column, notes = read_outcomes(frame, outcome, trials, named.names if named else ()), []
    declared = input_domains({**(levels or {}), **(inputs if isinstance(inputs, Mapping) else {})})
    spellings = {name: column_named(frame, name, "an input") for name in (*(named.names if named else ()), *declared)}
    if clashes := [name for name, spelled in spellings.items() if spelled in column.columns]:
        raise InputError(f"{listed(clashes)} holds the outcomes or their counts, so it cannot be an input too")
    if named is None:
        others = [name for name in frame.columns if name not in column.columns and str(name).casefold() != TICKET]
        others = list(distinct_names("input", others))
        own = {spelled: name for name, spelled in spellings.items()}
        remarks = [
            name for name in others if name not in own and _is_remark(frame[column_named(frame, name, "an input")])
        ]
        spellings = {own.get(name, name): name for name in others if name not in remarks}
        notes += [f"Columns of free text or of row numbers were left out: {listed(remarks)}."] * bool(remarks)
    try:
        space = Space.of({name: declared.get(name) or _domain_of(frame[at], notes) for name, at in spellings.items()})
        codes = space.encode(frame)
    except InputError as error:
        hint = "" if named or not spellings else ". If it is not an input, name the inputs, or name it as the trials"
        raise type(error)(f"{error}{hint}") from None
    return Trials(space, column.name, codes, column.totals, column.counts, column.is_numeric).answered(), notes


def _is_remark(column: pd.Series[Any]) -> bool:
    """Notes, dates and names, which are mostly blank or mostly different, and numbers that count the rows."""
    present = column.dropna()
    if not len(present):
        return bool(len(column))
    if column.dtype.kind in "biuf":
        is_numbering = len(present) >= FEWEST_IDENTIFIERS and present.is_unique and (present % 1 == 0).all()
        return bool(is_numbering and np.ptp(present.to_numpy(np.float64)) < 2 * len(present))
    words = present.astype(str).str.strip().str.casefold()
    if words.isin(SPELLINGS).any():
        return False
    is_varied = words.nunique() >= min(FEWEST_IDENTIFIERS, max(len(column), 3)) and 2 * words.nunique() > len(words)
    return bool(column.dtype.kind in "mM" or is_varied or 2 * len(present) < len(column))


def _domain_of(column: pd.Series[Any], notes: list[str]) -> Domain:
    """On and off in any spelling, numbers as ordered levels, and other text as unordered ones."""
    counts = column.value_counts()
    counts = counts[counts > 0]
    is_on_off = counts.index.astype(str).str.strip().str.casefold().isin(SPELLINGS)
    # One odd cell among on and off is a slip, and encoding will name it.
    is_slip = column.dtype.kind not in "iuf" and is_on_off.any() and counts[~is_on_off].sum() <= 1 + len(column) // 100
    if is_on_off.all() or is_slip:
        return ON_OFF
    if isinstance(column.dtype, pd.CategoricalDtype):
        return Domain.of(column.cat.categories, str(column.name), bool(column.cat.ordered))
    if all(isinstance(each, Real) for each in counts.index):
        return _levels_of(NUMBERS.encode(column))
    read = read_column(str(column.name), column)
    notes += [read.note] * bool(read.note)
    return read.domain


def _levels_of(numbers: Any) -> Domain:
    """Any other number counts as the nearest level."""
    levels = np.unique(numbers)
    if len(levels) > STEPS:
        steps = np.append(np.quantile(numbers, np.linspace(0, 1, STEPS)), np.linspace(levels[0], levels[-1], STEPS))
        digits = 3 + max(0, int(np.log10(np.abs(levels).max() / np.ptp(levels))) + 1)
        levels = np.unique([float(f"{step:.{digits}g}") for step in (steps if (levels % 1).any() else steps.round())])
    states = levels.tolist() if (levels % 1).any() or np.abs(levels).max() > 2**53 else levels.astype(np.int64).tolist()
    return Domain(tuple(states), True, tuple(((levels[1:] + levels[:-1]) / 2).tolist() or [np.finfo(float).max.item()]))
