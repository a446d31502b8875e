"""Trials as arrays: what was set, and how often the outcome followed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ppltrees.base.arguments import distinct_names
from ppltrees.base.arrays import Bits, Floats, Ints
from ppltrees.base.errors import InputError, LimitError, listed
from ppltrees.scm.domain import SPELLINGS
from ppltrees.scm.trees.settings import Settings, as_frame, settings_matrix
from ppltrees.studies.sheets import TICKET, column_named, read_outcomes
from ppltrees.studies.space import setting_keys

MAX_INPUTS = 256
MAX_SETTING_CELLS = 2**25
RICH = 4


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


def remarks(frame: pd.DataFrame) -> list[str]:
    """Columns of free text, such as notes or dates. One with two values is more likely a misspelt input."""

    def is_remark(column: pd.Series[Any]) -> bool:
        if column.dtype.kind in "biuf" or column.nunique() == 2:
            return False
        return not any(str(value).strip().casefold() in SPELLINGS for value in column.dropna().unique())

    return [str(name) for name, column in frame.items() if len(column) and is_remark(column)]


def read_trials(table: Settings, outcome: str, inputs: Sequence[str] | None, trials: str | None) -> Trials:
    """A table with a row for each trial or, with a `trials` column, for each group of them."""
    frame = as_frame(table)
    column = read_outcomes(frame, outcome, trials, () if inputs is None else input_names(inputs))
    others = [name for name in frame.columns if name not in (*column.columns, TICKET)]
    names = input_names(others if inputs is None else inputs, *column.columns)
    columns = input_names([column_named(frame, name, "an input") for name in names], *column.columns)
    try:
        settings = settings_matrix(frame, columns)
    except InputError as error:
        hint = "" if inputs is not None else ". If it is not an input, name the inputs, or name it as the trials"
        raise InputError(f"{error}{hint}") from None
    return answered(names, column.name, settings, column.totals, column.counts, column.is_numeric)


def answered(names: tuple[str, ...], outcome: str, codes: Ints, totals: Floats, counts: Ints, numeric: bool) -> Trials:
    """The rows that were not skipped."""
    if numeric:
        raise InputError(f"{outcome!r} holds numbers other than 0 and 1")
    ran = counts > 0
    return Trials(
        names, outcome, codes[ran].astype(np.uint8), totals[ran].astype(np.int64), counts[ran], int((~ran).sum())
    )
