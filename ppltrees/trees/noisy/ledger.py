"""What a journal's entries add up to."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Sequence

import numpy as np

from ppltrees.base.errors import InputError
from ppltrees.studies.journal import Asked, Entry, Source, Told
from ppltrees.trees.noisy.trials import Trials, from_bitstrings

Result = tuple[str, int, int]


class Ledger:
    """Each setting asked for has a ticket, counted from 1. A result that names its ticket is taken only once."""

    def __init__(self) -> None:
        self.results: list[Result] = []
        self.pending: dict[int, str] = {}
        self.history: list[tuple[int, float]] = []
        self.past: list[tuple[int, str]] = []
        self.tickets = self.spent = self.answered = 0
        self._answers: dict[int, int] = {}
        self._waiting: dict[str, deque[int]] = defaultdict(deque)
        self._asked_as: list[int] = []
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

    def news(self, results: Sequence[Result], tickets: Sequence[int | None]) -> list[int]:
        """The rows that are not on record yet. A later outcome may replace a skip, and nothing else."""
        rows, seen = [], set()
        for row, (result, ticket) in enumerate(zip(results, tickets, strict=True)):
            earlier = self.results[self._answers[ticket]] if ticket in self._answers else None
            where = f"row {row + 1} of column 'ticket' holds {ticket}"
            if ticket is not None and not 1 <= ticket <= self.tickets:
                raise InputError(f"{where}, which this study never gave out")
            if (ticket is not None and ticket in seen) or (earlier and earlier[2] and result[2] and earlier != result):
                raise InputError(f"{where}, which has another result already; leave it blank if this is a new trial")
            seen.add(ticket)
            if earlier is None or (result[2] and not earlier[2]):
                rows.append(row)
        return rows

    def in_order(self) -> list[Result]:
        """The results in the order asked, so that it makes no difference which trial finished first."""
        return [self.results[at] for at in np.argsort(self._asked_as, kind="stable").tolist()]

    def trials(self, inputs: tuple[str, ...], outcome: str) -> Trials:
        done = [result for result in self.in_order() if result[2]]
        settings = from_bitstrings([setting for setting, _, _ in done], len(inputs))
        failures, counts = np.array([result[1:] for result in done], dtype=np.int64).reshape(-1, 2).T
        return Trials(inputs, outcome, settings, failures, counts, len(self.results) - len(done))

    def _asked(self, entry: Asked) -> None:
        if entry.uncertainty is not None and (not self.history or self.history[-1][0] < self.answered):
            self.history.append((self.answered, entry.uncertainty))
        for setting in entry.settings:
            self.tickets += 1
            self.pending[self.tickets] = setting
            self._waiting[setting].append(self.tickets)

    def _told(self, entry: Told) -> None:
        if entry.past is not None:
            self.past.append(entry.past)
        else:
            self.source = self._announced
        for result, ticket in zip(entry.results, entry.tickets or [None] * len(entry.results), strict=True):
            self.answered += result[2]
            if ticket in self._answers:
                self.results[self._answers[ticket]] = result
                continue
            if ticket is not None:
                self._answers[ticket] = len(self.results)
            elif entry.past is None:
                waiting = self._waiting[result[0]]
                while waiting and ticket not in self.pending:
                    ticket = waiting.popleft()
            self._asked_as.append(ticket if ticket in self.pending else self.tickets)
            self.pending.pop(ticket or 0, None)
            self.results.append(result)
            self.spent += entry.past is None
