"""All that a study knows at one moment, as its learner and its way of choosing see it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ppltrees.base.arrays import Bools, Floats, Ints
from ppltrees.studies.ledger import Ledger
from ppltrees.studies.outcomes import Counts, Outcome
from ppltrees.studies.rules import Rules
from ppltrees.studies.space import Setting, Space, Stored


@dataclass(frozen=True, eq=False)
class Runs:
    """The runs in the order asked, so that it makes no difference which one finished first. Skips are among them.

    `times` counts the runs from 1. Those of unknown order, such as the rows of one table, share the time of the first.
    `history` pairs the trials answered with the uncertainty that the way of choosing reported then.
    """

    rules: Rules
    outcome: str
    stored: list[Stored]
    outcomes: list[Outcome]
    times: Ints
    is_past: Bools
    stored_pending: list[Stored]
    history: list[tuple[int, float]]

    @classmethod
    def of(cls, ledger: Ledger, rules: Rules, outcome: str) -> Runs:
        order = sorted(range(len(ledger.runs)), key=ledger.moments.__getitem__)
        first_at: dict[tuple[int, int], int] = {}
        times = [first_at.setdefault(ledger.moments[at], time) for time, at in enumerate(order, 1)]
        return cls(
            rules,
            outcome,
            [ledger.runs[at].setting for at in order],
            [ledger.runs[at].outcome for at in order],
            np.array(times, dtype=np.int64),
            np.array(ledger.is_past, dtype=bool)[order],
            list(ledger.pending.values()),
            list(ledger.history),
        )

    def __len__(self) -> int:
        return len(self.outcomes)

    @property
    def space(self) -> Space:
        return self.rules.space

    @cached_property
    def codes(self) -> Ints:
        """(runs, inputs), for a space in which every input is set."""
        return self.space.stored_codes(self.stored)

    @cached_property
    def pending_codes(self) -> Ints:
        """Likewise, the settings that were asked for and not yet told."""
        return self.space.stored_codes(self.stored_pending)

    @property
    def settings(self) -> list[Setting]:
        return self.space.stored_settings(self.stored)

    @cached_property
    def counts(self) -> Ints:
        """How many trials each run stands for: none if it was skipped."""
        return np.array([each.trials if isinstance(each, Counts) else 1 for each in self.outcomes], dtype=np.int64)

    @cached_property
    def totals(self) -> Floats:
        """Each run's failures, or its number. A row has neither."""
        plain = (each.failures if isinstance(each, Counts) else each for each in self.outcomes)
        return np.array([np.nan if isinstance(each, dict) else each for each in plain], dtype=np.float64)

    @property
    def is_numeric(self) -> bool:
        """Whether any outcome was a number other than 0 and 1."""
        return any(isinstance(each, float) for each in self.outcomes)
