"""What a journal's entries add up to."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Sequence
from typing import Any, NamedTuple

from ppltrees.base.errors import InputError
from ppltrees.studies.journal import Asked, Entry, Source, Told
from ppltrees.studies.outcomes import SKIP, Counts, Outcome
from ppltrees.studies.space import Stored


class Run(NamedTuple):
    setting: Stored
    outcome: Outcome

    def as_told(self) -> Any:
        return (self.setting, *self.outcome) if isinstance(self.outcome, Counts) else tuple(self)


class Ledger:
    """Each setting asked for has a ticket, counted from 1. A result that names its ticket is taken only once."""

    def __init__(self) -> None:
        self.runs: list[Run] = []
        # For each run, when it was made: its ticket, or else the last ticket given out and the entry that told it.
        self.moments: list[tuple[int, int]] = []
        self.is_past: list[bool] = []
        self.asked: list[Stored] = []
        self.pending: dict[int, Stored] = {}
        self.history: list[tuple[int, float]] = []
        self.past: list[tuple[int, str]] = []
        self.spent = self.answered = self.failures = 0
        self.has_numbers = self.has_repeats = False
        self._answers: dict[int, int] = {}
        self._waiting: dict[str, deque[int]] = defaultdict(deque)
        # A command binds the study only once it has given a result: a mistyped one never does.
        self.source: str | None = None
        self._announced: str | None = None
        self._entries_seen = 0

    def catch_up(self, entries: Sequence[Entry]) -> None:
        for entry in entries[self._entries_seen :]:
            self._entries_seen += 1
            if isinstance(entry, Asked):
                self._asked(entry)
            elif isinstance(entry, Told):
                self._told(entry)
            elif isinstance(entry, Source):
                self._announced = entry.digest

    def news(self, runs: Sequence[Run], tickets: Sequence[int | None]) -> list[int]:
        """The rows that are not on record yet. A later outcome may replace a skip, and nothing else."""
        rows, seen = [], set()
        for row, (run, ticket) in enumerate(zip(runs, tickets, strict=True)):
            earlier = self.runs[self._answers[ticket]] if ticket in self._answers else None
            where = f"row {row + 1} of column 'ticket' holds {ticket}"
            if ticket is not None and not 1 <= ticket <= len(self.asked):
                raise InputError(f"{where}, which this study never gave out")
            differs = earlier is not None and earlier != run and SKIP not in (earlier.outcome, run.outcome)
            if differs or (ticket is not None and ticket in seen):
                raise InputError(f"{where}, which has another result already; leave it blank if this is a new trial")
            seen.add(ticket)
            if earlier is None or earlier.outcome == SKIP != run.outcome:
                rows.append(row)
        return rows

    def _asked(self, entry: Asked) -> None:
        if entry.uncertainty is not None and (not self.history or self.history[-1][0] < self.answered):
            self.history.append((self.answered, entry.uncertainty))
        for setting in entry.settings:
            self.asked.append(setting)
            self.pending[len(self.asked)] = setting
            self._waiting[str(setting)].append(len(self.asked))

    def _told(self, entry: Told) -> None:
        if entry.past is not None:
            self.past.append(entry.past)
        else:
            self.source = self._announced
        for result, ticket in zip(entry.results, entry.tickets or [None] * len(entry.results), strict=True):
            run = Run(result[0], Counts(*result[1:]) if len(result) == 3 else result[1])
            self._count(run.outcome)
            if ticket in self._answers:
                self.runs[self._answers[ticket]] = run
                continue
            if ticket is not None:
                self._answers[ticket] = len(self.runs)
            elif entry.past is None:
                waiting = self._waiting[str(run.setting)]
                while waiting and ticket not in self.pending:
                    ticket = waiting.popleft()
            was_asked = self.pending.pop(ticket or 0, None) is not None
            self.moments.append((ticket or 0, 0) if was_asked else (len(self.asked), self._entries_seen))
            self.runs.append(run)
            self.is_past.append(entry.past is not None)
            self.spent += entry.past is None

    def _count(self, outcome: Outcome) -> None:
        if isinstance(outcome, Counts):
            self.answered += outcome.trials
            self.failures += outcome.failures
            self.has_repeats |= outcome.trials > 1
        else:
            self.answered += 1
            self.has_numbers |= isinstance(outcome, float)
