"""Trials as arrays: what was set, and how often the outcome followed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ppltrees.base.arguments import distinct_names
from ppltrees.base.arrays import Bits, Floats, Ints
from ppltrees.base.errors import InputError, LimitError, listed
from ppltrees.base.names import NameFinder
from ppltrees.scm.domain import SPELLINGS
from ppltrees.scm.trees.settings import Settings, as_frame, on_off, settings_matrix

# Columns that are known by their names, unless they are named as inputs.
TICKET, COUNTS = "ticket", "trials"
MAX_INPUTS = 256
MAX_SETTING_CELLS = 2**25
MAX_TRIALS_A_ROW = 10**12
RICH = 4
SKIP_SPELLINGS = ("", "skip", "skipped")
VERDICTS = {"pass": 0, "passed": 0, "fail": 1, "failed": 1}


@dataclass(frozen=True, eq=False)
class Trials:
    """Rows of `settings`, each tried `counts` times with `failures` outcomes of 1. `skipped` trials had no outcome."""

    inputs: tuple[str, ...]
    outcome: str
    settings: Bits
    failures: Ints
    counts: Ints
    skipped: int = 0

    @cached_property
    def pooled(self) -> Trials:
        """One row for each distinct setting, in an order that does not depend on the order of the trials."""
        _, first, row_of = np.unique(setting_keys(self.settings), return_index=True, return_inverse=True)
        if len(first) * len(self.inputs) > MAX_SETTING_CELLS:
            raise LimitError(
                f"{len(first):,} distinct settings of {len(self.inputs)} inputs pass the limit of "
                f"{MAX_SETTING_CELLS:,} for their product"
            )
        failures, counts = (np.bincount(row_of, each).astype(np.int64) for each in (self.failures, self.counts))
        return Trials(self.inputs, self.outcome, self.settings[first], failures, counts, self.skipped)

    @property
    def total(self) -> int:
        return int(self.counts.sum())

    @property
    def rarer(self) -> int:
        """How many trials had the less common outcome."""
        failures = int(self.failures.sum())
        return min(failures, self.total - failures)

    @property
    def is_rich(self) -> bool:
        """Whether the rarer outcome has been seen often enough to support a large tree."""
        return self.rarer >= RICH * len(self.inputs)

    @property
    def varied(self) -> Ints:
        """The positions of the inputs that were seen both on and off."""
        return np.flatnonzero(self.settings.any(axis=0) & ~self.settings.all(axis=0))

    def keeping(self, inputs: Ints) -> Trials:
        return replace(self, inputs=tuple(self.inputs[at] for at in inputs), settings=self.settings[:, inputs])

    def cells(self, random: np.random.Generator) -> tuple[Bits, Floats]:
        """(inputs, cells) settings and the `cells` of `likelihood`, shuffled so that any prefix is a fair sample."""
        pooled = self.pooled
        order = random.permutation(len(pooled.counts))
        counts = np.stack([pooled.counts - pooled.failures, pooled.failures], axis=1)[order]
        rows, outcomes = np.nonzero(counts)
        cells = np.array([outcomes, counts[rows, outcomes]], dtype=np.float64)
        return np.ascontiguousarray(pooled.settings[order[rows]].T), cells


def setting_keys(settings: Bits) -> Any:
    """One sortable value for each row."""
    packed = (
        np.ascontiguousarray(np.packbits(settings, axis=1))
        if settings.shape[1]
        else np.zeros((len(settings), 1), np.uint8)
    )
    return packed.view(f"V{packed.shape[1]}").ravel()


def bitstrings(settings: Bits) -> list[str]:
    text, width = (settings + ord("0")).tobytes().decode(), settings.shape[1]
    return [text[start : start + width] for start in range(0, len(text), width)]


def from_bitstrings(settings: Sequence[str], inputs: int) -> Bits:
    return np.frombuffer("".join(settings).encode(), np.uint8).reshape(-1, inputs) - np.uint8(ord("0"))


def input_names(inputs: Sequence[str], *reserved: str | None) -> tuple[str, ...]:
    names = distinct_names("input", inputs)
    if not names:
        raise InputError("there are no inputs; a tree needs one or more")
    if len(names) > MAX_INPUTS:
        raise LimitError(f"{len(names):,} inputs pass the limit of {MAX_INPUTS} for noisy trials")
    if clashes := [name for name in names if name in reserved]:
        raise InputError(f"{listed(clashes)} holds the outcomes or their counts, so it cannot be an input too")
    return names


def column_named(frame: pd.DataFrame, name: str, role: str) -> str:
    """The column's own spelling of a name that may be typed in another letter case."""
    return NameFinder(each for each in frame.columns if isinstance(each, str)).find(name, where=f"for {role}")


def remarks(frame: pd.DataFrame) -> list[str]:
    """Columns of free text, such as notes or dates. One with two values is more likely a misspelt input."""

    def is_remark(column: pd.Series[Any]) -> bool:
        if column.dtype.kind in "biuf" or column.nunique() == 2:
            return False
        return not any(str(value).strip().casefold() in SPELLINGS for value in column.dropna().unique())

    return [str(name) for name, column in frame.items() if len(column) and is_remark(column)]


def read_trials(table: Settings, outcome: str, inputs: Sequence[str] | None, trials: str | None) -> Trials:
    """A table with a row for each trial or, with a `trials` column, for each group of them."""
    rows = read_rows(table, outcome, inputs, trials)
    ran = rows.counts > 0
    return Trials(
        rows.inputs, rows.outcome, rows.settings[ran], rows.failures[ran], rows.counts[ran], int((~ran).sum())
    )


def read_rows(table: Settings, outcome: str, inputs: Sequence[str] | None, trials: str | None) -> Trials:
    """Like `read_trials`, but a skip stays as a row with no trials."""
    frame = as_frame(table)
    outcome = column_named(frame, outcome, "the outcome")
    if trials is None and COUNTS in {str(name).casefold() for name in frame.columns if name != outcome}:
        trials = None if COUNTS in map(str.casefold, input_names(inputs) if inputs is not None else ()) else COUNTS
    trials = None if trials is None else column_named(frame, trials, "the counts of trials")
    if outcome == trials:
        raise InputError(f"column {outcome!r} cannot hold both the outcomes and the counts of trials")
    others = [name for name in frame.columns if name not in (outcome, trials, TICKET)]
    names = input_names(others if inputs is None else inputs, outcome, trials)
    columns = input_names([column_named(frame, name, "an input") for name in names], outcome, trials)
    try:
        settings = settings_matrix(frame, columns)
    except InputError as error:
        hint = "" if inputs is not None else ". If it is not an input, name the inputs, or name it as the trials"
        raise InputError(f"{error}{hint}") from None
    outcomes = frame[outcome]
    skipped = outcomes.isna().to_numpy()
    if outcomes.dtype.kind not in "biuf":
        words = outcomes.astype(str).str.strip().str.casefold()
        skipped = skipped | words.isin(SKIP_SPELLINGS).to_numpy()
        if trials is None and (judged := words.isin(VERDICTS)).any():
            outcomes, outcome = outcomes.astype(object).where(~judged, words.map(VERDICTS)), "failed"
    if skipped.any():
        outcomes = outcomes.astype(object).where(~skipped, 0)
    if trials is None:
        return Trials(names, outcome, settings, on_off(outcomes).astype(np.int64), (~skipped).astype(np.int64))
    failures, counts = _whole_numbers(outcomes), _whole_numbers(frame[trials].astype(object).where(~skipped, 0))
    if (failures > counts).any():
        row = int((failures > counts).argmax())
        raise InputError(
            f"row {row + 1} of column {outcome!r} counts {failures[row]:,}, "
            f"more than the {counts[row]:,} in column {trials!r}"
        )
    return Trials(names, outcome, settings, failures, counts)


def one_outcome(outcome: object, what: str) -> tuple[int, int]:
    """Failures and trials, from 0 or 1, such a pair, or None for a skip."""
    if outcome is None or outcome is pd.NA:
        return 0, 0
    plain: Any = outcome.tolist() if hasattr(outcome, "tolist") else outcome
    pair = list(plain) if isinstance(plain, tuple | list) else [plain, 1]
    whole = len(pair) == 2 and all(isinstance(each, Real) and each % 1 == 0 for each in pair)
    if whole and 0 <= pair[0] <= pair[1] <= MAX_TRIALS_A_ROW:
        return int(pair[0]), int(pair[1])
    hint = "; learn_tree is for exact probabilities" if isinstance(plain, float) and 0 < plain < 1 else ""
    raise InputError(f"{what} is {outcome!r}, not 0, 1, a (failures, trials) pair or None{hint}")


def read_tickets(frame: pd.DataFrame) -> list[int | None] | None:
    if TICKET not in (str(name).casefold() for name in frame.columns):
        return None
    column = frame[column_named(frame, TICKET, "the tickets")]
    numbers = _whole_numbers(column.astype(object).where(column.notna(), 0)).tolist()
    return [number if given else None for number, given in zip(numbers, column.notna(), strict=True)]


def _whole_numbers(column: pd.Series[Any]) -> Ints:
    numbers = pd.to_numeric(column, errors="coerce").to_numpy(dtype=np.float64, na_value=np.nan)
    wrong = ~((numbers >= 0) & (numbers <= MAX_TRIALS_A_ROW) & (numbers == np.floor(numbers)))
    if wrong.any():
        row = int(wrong.argmax())
        found = "is blank" if pd.isna(column.iloc[row]) else f"holds {str(column.iloc[row])!r}"
        raise InputError(f"row {row + 1} of column {column.name!r} {found}; it takes whole numbers from 0 to 10^12")
    return numbers.astype(np.int64)
