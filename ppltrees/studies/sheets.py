"""The columns of a table that hold outcomes, counts of trials and tickets."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ppltrees.base.arrays import Floats, Ints
from ppltrees.base.errors import InputError
from ppltrees.base.names import NameFinder
from ppltrees.scm.domain import NUMBERS, ON_OFF, SPELLINGS
from ppltrees.studies.outcomes import (
    FAIL_WORDS,
    MAX_TRIALS_A_ROW,
    PASS_WORDS,
    SKIP_WORDS,
    Counts,
    Outcome,
    names_a_pass,
    names_a_verdict,
)

# Columns that are known by their names, unless they are named as inputs.
TICKET, COUNTS = "ticket", "trials"


class OutcomeColumn(NamedTuple):
    """In each row, the outcome's sum over its `counts` trials, of which a skip has none.

    `name` says what a 1 means, and `columns` are the ones that were read.
    """

    name: str
    totals: Floats
    counts: Ints
    is_numeric: bool
    columns: tuple[str, ...]

    def outcomes(self) -> list[Outcome]:
        pairs = zip(self.totals.tolist(), self.counts.tolist(), strict=True)
        return [total if self.is_numeric and total not in (0, 1) else Counts(int(total), n) for total, n in pairs]


def column_named(frame: pd.DataFrame, name: str, role: str) -> str:
    """The column's own spelling of a name that may be typed in another letter case."""
    found = NameFinder(each for each in frame.columns if isinstance(each, str)).find(name, where=f"for {role}")
    if (frame.columns == found).sum() > 1:
        raise InputError(f"two columns are called {found!r}")
    return found


def read_outcomes(
    frame: pd.DataFrame, outcome: str, trials: str | None, inputs: Collection[str] = (), numeric: bool = False
) -> OutcomeColumn:
    """Verdicts, counts or numbers. A column with a name like `failed` holds numbers only if they are known to be."""
    outcome = column_named(frame, outcome, "the outcome")
    spare = {str(name).casefold() for name in frame.columns if name != outcome} - set(map(str.casefold, inputs))
    if trials is None and COUNTS in spare:
        trials = COUNTS
    cells, name = frame[outcome], outcome
    skipped = cells.isna().to_numpy()
    if cells.dtype.kind not in "biuf":
        words = cells.astype(str).str.strip().str.casefold()
        skipped = skipped | words.isin(SKIP_WORDS).to_numpy()
        if trials is None and words.isin([*PASS_WORDS, *FAIL_WORDS]).any():
            cells, name = _verdicts_as_numbers(cells, words)
    cells = cells.astype(object).where(~skipped, 0) if skipped.any() else cells
    counts: Ints = (~skipped).astype(np.int64)
    columns = [outcome]
    if trials is not None:
        columns.append(trials := column_named(frame, trials, "the counts of trials"))
        if trials == outcome:
            raise InputError(f"column {outcome!r} cannot hold both the outcomes and the counts of trials")
        counts = whole_numbers(frame[trials].astype(object).where(~skipped, 0))
    if counts.max(initial=0) > 1:
        return OutcomeColumn(name, _failures(cells, counts, columns[-1]), counts, False, tuple(columns))
    numbers = pd.to_numeric(cells, errors="coerce")
    is_numeric = (numeric or not names_a_verdict(outcome)) and bool((numbers.notna() & ~numbers.isin([0, 1])).any())
    if is_numeric:
        return OutcomeColumn(name, NUMBERS.encode(cells) * counts, counts, True, tuple(columns))
    if trials is not None:
        return OutcomeColumn(name, _failures(cells, counts, trials), counts, False, tuple(columns))
    try:
        return OutcomeColumn(name, ON_OFF.encode(cells).astype(np.float64), counts, False, tuple(columns))
    except InputError as error:
        hint = ". For measurements, give the outcome another name" if numbers.notna().all() else ", or pass/fail"
        raise InputError(f"{error}{hint}") from None


def read_tickets(frame: pd.DataFrame) -> list[int | None] | None:
    if TICKET not in (str(name).casefold() for name in frame.columns):
        return None
    column = frame[column_named(frame, TICKET, "the tickets")]
    numbers = whole_numbers(column.astype(object).where(column.notna(), 0)).tolist()
    return [number if given else None for number, given in zip(numbers, column.notna(), strict=True)]


def whole_numbers(column: pd.Series[Any]) -> Ints:
    numbers = pd.to_numeric(column, errors="coerce").to_numpy(dtype=np.float64, na_value=np.nan)
    wrong = ~((numbers >= 0) & (numbers <= MAX_TRIALS_A_ROW) & (numbers == np.floor(numbers)))
    if wrong.any():
        row = int(wrong.argmax())
        found = "is blank" if pd.isna(column.iloc[row]) else f"holds {str(column.iloc[row])!r}"
        raise InputError(f"row {row + 1} of column {column.name!r} {found}; it takes whole numbers from 0 to 10^12")
    return numbers.astype(np.int64)


def _failures(cells: pd.Series[Any], counts: Ints, trials: str) -> Floats:
    failures = whole_numbers(cells)
    if (failures > counts).any():
        row = int((failures > counts).argmax())
        raise InputError(
            f"row {row + 1} of column {cells.name!r} counts {failures[row]:,}, "
            f"more than the {counts[row]:,} in column {trials!r}"
        )
    return failures.astype(np.float64)


def _verdicts_as_numbers(cells: pd.Series[Any], words: pd.Series[str]) -> tuple[pd.Series[Any], str]:
    """`pass` is 1 in a column called `passed`. In any other `fail` is, and the outcome is then called `failed`."""
    name = str(cells.name)
    is_clear = names_a_verdict(name) or names_a_pass(name)
    if not is_clear and (mixed := words.isin(SPELLINGS).to_numpy()).any():
        row = int(mixed.argmax())
        raise InputError(
            f"row {row + 1} of column {name!r} holds {str(cells.iloc[row])!r} among pass and fail, and could mean "
            "either; use one spelling, or call the column passed or failed"
        )
    ones = words.isin(PASS_WORDS if names_a_pass(name) else FAIL_WORDS).astype(int)
    return cells.astype(object).where(~words.isin([*PASS_WORDS, *FAIL_WORDS]), ones), name if is_clear else "failed"
