"""A study asks for settings and is told their outcomes, whenever they come. It is given how to choose and to learn."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from ppltrees.base.arguments import distinct_names, whole_number
from ppltrees.base.arrays import Ints
from ppltrees.base.description import Described, Description
from ppltrees.base.errors import InputError, LimitError, listed
from ppltrees.base.seeds import Seed, child_seed
from ppltrees.base.storage import PathLike, write_bytes
from ppltrees.scm.trees.settings import Inputs, Settings, as_frame
from ppltrees.studies.journal import Asked, Header, Journal, Purpose, Source, Told, is_journal
from ppltrees.studies.ledger import Ledger, Run
from ppltrees.studies.outcomes import Counts, Outcome, Reader, from_words, names_a_verdict, read_measurement
from ppltrees.studies.rules import Rule, Rules
from ppltrees.studies.runs import Runs
from ppltrees.studies.sheets import COUNTS, TICKET, read_outcomes, read_tickets
from ppltrees.studies.space import Space, Stored
from ppltrees.tables.reading import read_table

Learned = TypeVar("Learned", covariant=True)

MOST_ASKED = 100_000
# What an outcome is called if it was given no name: a verdict, and a number.
FAILED, VALUE = "failed", "value"
# After this many outcomes that were all 0 or 1, another number for `failed` is a slip and not a measurement.
VERDICTS_THAT_SETTLE = 20


class Choice(NamedTuple):
    """Settings, or their codes. Fewer than were asked for will do, and none means that the study is over."""

    settings: Settings | Ints
    uncertainty: float | None = None


Chooser = Callable[[Runs, int, np.random.Generator], Choice]


def at_random(runs: Runs, count: int, random: np.random.Generator) -> Choice:
    """The simplest way of choosing: any allowed settings."""
    return Choice(runs.rules.draw(count, random))


class Study(Described, Generic[Learned]):
    """Everything asked and told goes to `journal`, if given, and a study opened on it later goes on from there.

    `chooser(runs, count, random)` proposes settings, `learner(runs, random)` makes the result, and `reader` checks each
    outcome. A journal remembers the inputs, the outcome's name, the `exclusive` groups and the `purpose`.
    """

    def __init__(
        self,
        inputs: Inputs | Space | None = None,
        journal: PathLike | None = None,
        *,
        learner: Callable[..., Learned] | None = None,
        chooser: Chooser = at_random,
        reader: Reader = read_measurement,
        purpose: Purpose | None = None,
        outcome: str | None = None,
        exclusive: Iterable[Sequence[str]] | None = None,
        allowed: Rule | None = None,
        seed: Seed = 0,
    ) -> None:
        self.learner, self.chooser, self.reader, self._seed = learner, chooser, reader, child_seed(seed)
        self._journal, self._ledger = Journal(journal), Ledger()
        if inputs is None and not (self.journal and self.journal.exists()):
            raise InputError("a new study needs its inputs" + (f"; there is no journal {journal}" if journal else ""))
        given = None if inputs is None else Space.of(inputs)
        with self._journal.locked():
            stored = self._journal.header
            self.space = self._same_space(given, stored.space) if stored else Space.of(() if given is None else given)
            (self._outcome,) = distinct_names("outcome", [outcome or (stored.outcome if stored else FAILED)])
            if self._outcome in self.space.by_name and not self.space.partial:
                raise InputError(f"{self._outcome!r} holds the outcomes, so it cannot be an input too")
            kept = stored.exclusive if stored else []
            self.rules = Rules(self.space, kept if exclusive is None else exclusive, allowed)
            groups = [list(group) for group in self.rules.exclusive]
            if stored and set(map(frozenset, groups)) != set(map(frozenset, kept)):
                raise InputError(f"the journal {journal} has the exclusive groups {kept}, which cannot be changed")
            self._lacks_rule = bool(stored and stored.ruled and allowed is None)
            self.purpose = stored.purpose if stored else purpose
            if stored is None:
                rules: dict[str, Any] = {"exclusive": groups, "ruled": allowed is not None}
                fields = Header.fields_of(self.space)
                self._journal.append(Header(**fields, **rules, outcome=self._outcome, purpose=purpose))

    @property
    def journal(self) -> Path | None:
        return self._journal.path

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.space.names

    @property
    def outcome(self) -> str:
        """Unless it was named, it is `failed`, or `value` once a number other than 0 and 1 has been told."""
        with self._current() as ledger:
            return self._outcome_name(ledger)

    @property
    def spent(self) -> int:
        """How many outcomes have been told, skips included and past results left out."""
        with self._current() as ledger:
            return ledger.spent

    @property
    def runs(self) -> Runs:
        with self._current() as ledger:
            return Runs.of(ledger, self.rules, self._outcome_name(ledger))

    @property
    def trials(self) -> pd.DataFrame:
        """Every result, with its outcome and its count of `trials`, of which a skip has none, and no measurement."""
        with self._current() as ledger:
            runs, name, is_numeric = list(ledger.runs), self._outcome_name(ledger), ledger.has_numbers
        settings = self.space.stored_frame([run.setting for run in runs])
        if any(isinstance(run.outcome, dict) for run in runs):
            rows = pd.DataFrame([run.outcome if isinstance(run.outcome, dict) else {} for run in runs])
            return pd.concat([settings.add_prefix("set "), rows], axis=1)
        pairs = [run.outcome if isinstance(run.outcome, Counts) else (run.outcome, 1) for run in runs]
        pairs = [(outcome if trials or not is_numeric else np.nan, trials) for outcome, trials in pairs]
        return pd.concat([settings, pd.DataFrame(pairs, columns=[name, COUNTS])], axis=1)

    @property
    def pending(self) -> pd.DataFrame:
        """The settings that were asked for and not yet told, by ticket."""
        waiting = self.waiting()
        return self.space.stored_frame(list(waiting.values())).set_axis(pd.Index(list(waiting), name=TICKET))

    def ask(self, count: int = 1, *, tickets: bool = False) -> pd.DataFrame:
        """The `count` settings most worth trying next. With `tickets`, a first column numbers them for `tell_table`."""
        if tickets and TICKET in self.space.by_name:
            raise InputError(f"an input is called {TICKET!r}, the name of the column of tickets")
        asked = self.choose(count)
        frame = self.space.stored_frame(list(asked.values()))
        if tickets:
            frame.insert(0, TICKET, np.array(list(asked), dtype=np.int64))
        return frame

    def tell(self, settings: Settings, outcomes: Any) -> None:
        """Record outcomes, in any order: 0 or 1, pass or fail, a (failures, trials) pair, a number, or None to skip."""
        stored = self.space.store(settings)
        if isinstance(settings, pd.DataFrame) and isinstance(outcomes, pd.Series | pd.DataFrame):
            labels = settings.index
            if not labels.equals(outcomes.index) and set(labels) == set(outcomes.index):
                raise InputError(
                    "settings and outcomes have their index in different orders; sort both, or pass a list"
                )
        values = self._one_each(outcomes, len(stored))
        read = [self.reader(from_words(each, self._outcome), f"outcome {row}") for row, each in enumerate(values, 1)]
        if len(read) != len(stored):
            raise InputError(f"there are {len(stored):,} settings and {len(read):,} outcomes; each needs one")
        self.record(list(map(Run, stored, read)))

    def tell_table(self, table: Settings, outcome: str | None = None, trials: str | None = None) -> int:
        """Record a table as `fit_tree` takes, but no ticket twice. Returns the number of rows recorded."""
        frame = as_frame(table)
        tickets = None if TICKET in self.space.by_name else read_tickets(frame)
        runs = self._runs_in(frame if tickets is None else self._as_asked(frame, tickets), outcome, trials)
        with self._current(writing=True) as ledger:
            rows = range(len(runs)) if tickets is None else ledger.news(runs, tickets)
            self._append([runs[row] for row in rows], tickets=tickets and [tickets[row] for row in rows])
        return len(rows)

    def add_past(self, table: Settings | PathLike, outcome: str | None = None, trials: str | None = None) -> int:
        """Seed the study with earlier results: a table, its file, or another study's journal.

        Of a table that was added before, only the new last rows are taken.
        """
        if isinstance(table, str | os.PathLike):
            if self.journal is not None and Path(table).resolve() == self.journal.resolve():
                raise InputError(f"{table} is this study's own journal, whose trials count already")
            if is_journal(table):
                other: Study[None] = Study(journal=table)
                return self.add_past(other.trials, other.outcome)
            table = read_table(table)
        runs = self._runs_in(as_frame(table), outcome, trials)
        told = [run.as_told() for run in runs]
        with self._current(writing=True) as ledger:
            known = max((size for size, digest in ledger.past if digest == _digest(told[:size])), default=0)
            self._append(runs[known:], past=(len(runs), _digest(told)))
        return len(runs[known:])

    def posterior(self, **options: Any) -> Learned:
        """What the learner makes of every result so far."""
        if self.learner is None:
            raise InputError("this study has no learner")
        return self.learner(self.runs, self.random(), **options)

    def save(self, path: PathLike) -> None:
        """Write a journal of everything so far, from which another study can go on."""
        with self._current():
            write_bytes(path, b"".join(entry.encoded() for entry in self._journal.entries))

    def describe(self) -> Description:
        runs = self.runs
        facts: dict[str, object] = {"inputs": self.inputs, "trials": int(runs.counts.sum())}
        if all(isinstance(each, Counts) for each in runs.outcomes):
            facts["failures"] = int(runs.totals.sum())
        facts |= {"skipped": int((runs.counts == 0).sum()), "pending": len(runs.stored_pending)}
        return Description(f"Study of {runs.outcome}", facts)

    # The rest of the public methods serve a `Runner`, which has no use for frames.

    def choose(self, count: int) -> dict[int, Stored]:
        """Up to `count` new settings, by ticket."""
        if whole_number("count", count, 1) > MOST_ASKED:
            raise LimitError(f"{count:,} settings at once pass the limit of {MOST_ASKED:,}")
        self.check_rule()
        runs = self.runs
        choice = self.chooser(runs, count, self.random(len(runs), len(runs.stored_pending)))
        return self.announce(self.space.store(choice.settings) if len(choice.settings) else [], choice.uncertainty)

    def announce(self, settings: Sequence[Stored], uncertainty: float | None = None) -> dict[int, Stored]:
        """Give out a ticket for each of these settings."""
        with self._current(writing=True) as ledger:
            if settings:
                self._journal.append(Asked(settings=list(settings), uncertainty=uncertainty))
            return dict(enumerate(settings, len(ledger.asked) + 1))

    def waiting(self) -> dict[int, Stored]:
        with self._current() as ledger:
            return dict(ledger.pending)

    def record(self, runs: Sequence[Run]) -> None:
        with self._current(writing=True):
            self._append(runs)

    def bind(self, command: Sequence[object]) -> None:
        """Say which command the next results come from. A study never pools those of two."""
        digest = _digest([str(argument) for argument in command])
        with self._current(writing=True) as ledger:
            if ledger.source not in (None, digest):
                raise InputError(f"the journal {self.journal} holds trials of another command; name a new file")
            if ledger.source is None:
                self._journal.append(Source(digest=digest))

    def check_rule(self) -> None:
        if self._lacks_rule:
            raise InputError(f"the study in {self.journal} has a rule; open it from Python with the same allowed=")

    def random(self, *position: int) -> np.random.Generator:
        """A generator that depends only on the seed and on `position`, so that a resumed study goes on alike."""
        return np.random.default_rng([self._seed, len(position), *position])

    @contextmanager
    def _current(self, writing: bool = False) -> Iterator[Ledger]:
        with self._journal.locked(writing):
            self._ledger.catch_up(self._journal.entries)
            yield self._ledger

    def _outcome_name(self, ledger: Ledger) -> str:
        renamed = ledger.has_numbers and self._outcome == FAILED and VALUE not in self.space.by_name
        return VALUE if renamed else self._outcome

    def _same_space(self, given: Space | None, stored: Space) -> Space:
        if given is not None and (set(given.names), given.partial) != (set(stored.names), stored.partial):
            raise InputError(f"the journal {self.journal} is of a study of {listed(stored.names)}; name another file")
        for name, domain in (given or stored).by_name.items():
            if domain != (kept := stored.by_name[name]):
                levels = "any number" if kept.states is None else listed(kept.states)
                raise InputError(f"in the journal {self.journal}, {name!r} takes {levels}, which cannot be changed")
        return stored

    def _append(self, runs: Sequence[Run], **fields: Any) -> None:
        """Call it inside `_current`."""
        ledger, outcomes = self._ledger, [run.outcome for run in runs]
        numbers = [each for each in outcomes if isinstance(each, float)]
        repeats = ledger.has_repeats or any(isinstance(each, Counts) and each.trials > 1 for each in outcomes)
        if repeats and (numbers or ledger.has_numbers):
            raise InputError("a study's outcomes are numbers or (failures, trials) pairs, but not both")
        settled = not ledger.has_numbers and ledger.answered >= VERDICTS_THAT_SETTLE
        if numbers and settled and names_a_verdict(self._outcome):
            raise InputError(
                f"the outcome {numbers[0]:g} is not 0 or 1, as all before it were; "
                f"if {self._outcome!r} is a measurement, give the outcome another name"
            )
        if runs:
            self._journal.append(Told(results=[run.as_told() for run in runs], **fields))

    def _one_each(self, outcomes: Any, rows: int) -> Iterable[Any]:
        if isinstance(outcomes, pd.DataFrame):
            return outcomes.to_dict("records") if self.space.partial else outcomes.to_numpy()
        if isinstance(outcomes, pd.Series):
            return outcomes.astype(object).where(outcomes.notna(), None)
        many = isinstance(outcomes, Iterable) and not isinstance(outcomes, str | Mapping | set)
        one_pair = rows == 1 and isinstance(outcomes, tuple) and len(outcomes) == 2
        return outcomes if many and getattr(outcomes, "shape", None) != () and not one_pair else [outcomes]

    def _runs_in(self, frame: pd.DataFrame, outcome: str | None, trials: str | None) -> list[Run]:
        with self._current() as ledger:
            numeric, name = ledger.has_numbers, self._outcome_name(ledger)
        if outcome is None:  # A sheet may have been handed out before the first number gave the outcome its name.
            outcome = name if name in frame.columns else self._outcome
        column = read_outcomes(frame, outcome, trials, self.inputs, numeric)
        outcomes: list[Outcome] = [self.reader(each, f"row {row}") for row, each in enumerate(column.outcomes(), 1)]
        return list(map(Run, self.space.store(frame), outcomes))

    def _as_asked(self, frame: pd.DataFrame, tickets: Sequence[int | None]) -> pd.DataFrame:
        """A spreadsheet turns the levels "1.1" and "1.10" into one number. The ticket says which it was."""
        with self._current() as ledger:
            if not all(ticket and ticket <= len(ledger.asked) for ticket in tickets):
                return frame
            asked = self.space.stored_frame([ledger.asked[(ticket or 0) - 1] for ticket in tickets])
        frame = frame.copy()
        for name, column in zip(self.inputs, self.space.columns_in(frame), strict=True):
            spoiled = asked[name].dtype.kind not in "biuf" and frame[column].dtype.kind in "iuf"
            if spoiled and (pd.to_numeric(asked[name], errors="coerce").to_numpy() == frame[column].to_numpy()).all():
                frame[column] = asked[name].to_numpy()
        return frame


def _digest(items: Sequence[object]) -> str:
    return hashlib.sha256(repr(items).encode()).hexdigest()[:16]
