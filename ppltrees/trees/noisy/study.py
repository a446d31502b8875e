"""A study that asks for the most informative settings, and is told their outcomes whenever they come."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ppltrees.base.arguments import distinct_names, whole_number
from ppltrees.base.arrays import Bits
from ppltrees.base.description import Described, Description
from ppltrees.base.errors import InputError, LimitError, listed
from ppltrees.base.progress import on_progress
from ppltrees.base.seeds import Seed, child_seed
from ppltrees.base.storage import PathLike, write_bytes
from ppltrees.scm.trees.propagation import FlatTree
from ppltrees.scm.trees.settings import Settings, as_frame, settings_matrix
from ppltrees.studies.journal import Asked, Header, Journal, Source, Told
from ppltrees.trees.noisy.design import first_settings, informative_settings
from ppltrees.trees.noisy.draws import rates_of, spread
from ppltrees.trees.noisy.fit import DRAWS, fit_trials
from ppltrees.trees.noisy.ledger import Ledger, Result
from ppltrees.trees.noisy.mcmc.sampler import CHAINS, Sampler
from ppltrees.trees.noisy.mcmc.state import State
from ppltrees.trees.noisy.posterior import TreePosterior
from ppltrees.trees.noisy.prior import as_prior
from ppltrees.trees.noisy.rules import Rule, Rules
from ppltrees.trees.noisy.trials import (
    COUNTS,
    TICKET,
    Trials,
    bitstrings,
    from_bitstrings,
    input_names,
    one_outcome,
    read_rows,
    read_tickets,
)

MOST_ASKED = 100_000
MOST_PENDING_HEEDED = 256


class _Belief(NamedTuple):
    answered: int
    trees: list[FlatTree]
    uncertainty: float


class Study(Described):
    """Everything asked and told goes to `journal`, if given, and a study opened on it later goes on from there.

    At most one input of each `exclusive` group is ever asked to be on, and only settings for which `allowed` is true
    are asked for. A journal remembers the inputs, the outcome's name and the groups.
    """

    def __init__(
        self,
        inputs: Sequence[str] | None = None,
        journal: PathLike | None = None,
        *,
        outcome: str | None = None,
        exclusive: Iterable[Sequence[str]] | None = None,
        allowed: Rule | None = None,
        prior: object = None,
        seed: Seed = 0,
    ) -> None:
        self._prior, self._seed = as_prior(prior), child_seed(seed)
        self._journal, self._ledger = Journal(journal), Ledger()
        self._states: list[State] = []
        self._belief: _Belief | None = None
        if inputs is None and not (self._journal.path and self._journal.path.exists()):
            raise InputError("a new study needs its inputs" + (f"; there is no journal {journal}" if journal else ""))
        with self._journal.locked():
            stored = next((entry for entry in self._journal.entries[:1] if isinstance(entry, Header)), None)
            names = input_names(inputs if inputs is not None else stored.inputs if stored else ())
            (self.outcome,) = distinct_names("outcome", [outcome or (stored.outcome if stored else "failed")])
            if stored and set(names) != set(stored.inputs):
                raise InputError(f"the journal {journal} is of a study of {listed(stored.inputs)}; name another file")
            self.inputs = input_names(stored.inputs if stored else names, self.outcome)
            kept = stored.exclusive if stored else []
            self._rules = Rules(self.inputs, kept if exclusive is None else exclusive, allowed)
            groups = [list(group) for group in self._rules.exclusive]
            if stored and set(map(frozenset, groups)) != set(map(frozenset, kept)):
                raise InputError(f"the journal {journal} has the exclusive groups {kept}, which cannot be changed")
            self._lacks_rule = bool(stored and stored.ruled and allowed is None)
            if stored is None:
                self._journal.append(
                    Header(inputs=list(self.inputs), outcome=self.outcome, exclusive=groups, ruled=allowed is not None)
                )

    @property
    def spent(self) -> int:
        """How many outcomes have been told, skips included and past results left out."""
        with self._current() as ledger:
            return ledger.spent

    @property
    def trials(self) -> pd.DataFrame:
        """Every result, with its count of the outcome and of `trials`. A skip has no trials."""
        with self._current() as ledger:
            results = list(ledger.results)
        counts = pd.DataFrame([result[1:] for result in results], columns=[self.outcome, COUNTS], dtype=np.int64)
        return pd.concat([self._frame([result[0] for result in results]), counts], axis=1)

    @property
    def pending(self) -> pd.DataFrame:
        """The settings that were asked for and not yet told, by ticket."""
        with self._current() as ledger:
            return self._frame(list(ledger.pending.values())).set_axis(pd.Index(list(ledger.pending), name=TICKET))

    def ask(self, count: int = 1, *, tickets: bool = False) -> pd.DataFrame:
        """The `count` settings most worth trying next. With `tickets`, a first column numbers them for `tell_table`."""
        if whole_number("count", count, 1) > MOST_ASKED:
            raise LimitError(f"{count:,} settings at once pass the limit of {MOST_ASKED:,}")
        if self._lacks_rule:
            raise InputError(
                f"the study in {self._journal.path} has a rule; open it from Python with the same allowed="
            )
        if tickets and TICKET in self.inputs:
            raise InputError(f"an input is called {TICKET!r}, the name of the column of tickets")
        with self._current() as ledger:
            trials, random = ledger.trials(self.inputs, self.outcome), self._random(ledger.tickets, len(ledger.results))
            pending = from_bitstrings(list(ledger.pending.values())[-MOST_PENDING_HEEDED:], len(self.inputs))
            skipped = from_bitstrings([bits for bits, _, tries in ledger.in_order() if not tries], len(self.inputs))
        if trials.rarer:
            trees = self._believed(trials).trees
            settings = informative_settings(trees, trials, self._rules, count, pending, skipped, random)
        else:
            settings = first_settings(trials, self._rules, count, np.concatenate([pending, skipped]), random)
        asked, belief = bitstrings(settings), self._belief
        uncertainty = belief.uncertainty if belief and belief.answered == trials.total else None
        with self._current(writing=True) as ledger:
            first = ledger.tickets + 1
            self._journal.append(Asked(settings=asked, uncertainty=uncertainty))
        frame = self._frame(asked)
        if tickets:
            frame.insert(0, TICKET, np.arange(first, first + count))
        return frame

    def tell(self, settings: Settings, outcomes: Any) -> None:
        """Record outcomes, in any order: each is 0 or 1, a (failures, trials) pair, or None for a skip."""
        rows = settings_matrix(settings, self.inputs)
        if isinstance(settings, pd.DataFrame) and isinstance(outcomes, pd.Series | pd.DataFrame):
            labels = settings.index
            if not labels.equals(outcomes.index) and set(labels) == set(outcomes.index):
                raise InputError(
                    "settings and outcomes have their index in different orders; sort both, or pass a list"
                )
        if isinstance(outcomes, pd.DataFrame):
            outcomes = outcomes.to_numpy()
        if isinstance(outcomes, pd.Series):
            outcomes = outcomes.astype(object).where(outcomes.notna(), None)
        many = isinstance(outcomes, Iterable) and not isinstance(outcomes, str | Mapping | set)
        if (
            not many
            or getattr(outcomes, "ndim", 1) == 0
            or (len(rows) == 1 and isinstance(outcomes, tuple) and len(outcomes) == 2)
        ):
            outcomes = [outcomes]
        counts = [one_outcome(each, f"outcome {row + 1}") for row, each in enumerate(outcomes)]
        if len(counts) != len(rows):
            raise InputError(f"there are {len(rows):,} settings and {len(counts):,} outcomes; each needs one")
        if counts:
            with self._current(writing=True):
                self._journal.append(
                    Told(results=[(bits, *pair) for bits, pair in zip(bitstrings(rows), counts, strict=True)])
                )

    def tell_table(self, table: Settings, outcome: str | None = None, trials: str | None = None) -> int:
        """Record a table as `fit_tree` takes, but no ticket twice. Returns the number of rows recorded."""
        results = self._results(table, outcome, trials)
        tickets = None if TICKET in self.inputs else read_tickets(as_frame(table))
        with self._current(writing=True) as ledger:
            rows = range(len(results)) if tickets is None else ledger.news(results, tickets)
            if rows:
                kept = None if tickets is None else [tickets[row] for row in rows]
                self._journal.append(Told(results=[results[row] for row in rows], tickets=kept))
        return len(rows)

    def add_past(self, table: Settings, outcome: str | None = None, trials: str | None = None) -> int:
        """Seed the study with earlier results. Of a table that was added before, only the new last rows are taken."""
        results = self._results(table, outcome, trials)
        with self._current(writing=True) as ledger:
            known = max((size for size, digest in ledger.past if digest == _digest(results[:size])), default=0)
            if results[known:]:
                self._journal.append(Told(results=results[known:], past=(len(results), _digest(results))))
        return len(results[known:])

    def bind(self, command: Sequence[object]) -> None:
        """Say which command the next results come from. A study never pools those of two."""
        digest = _digest([str(argument) for argument in command])
        with self._current(writing=True) as ledger:
            if ledger.source not in (None, digest):
                raise InputError(f"the journal {self._journal.path} holds trials of another command; name a new file")
            if ledger.source is None:
                self._journal.append(Source(digest=digest))

    def uncertainty(self) -> float:
        """A quick estimate of `posterior().uncertainty`."""
        with self._current() as ledger:
            trials = ledger.trials(self.inputs, self.outcome)
        return self._believed(trials).uncertainty if trials.total else 0.5

    def posterior(self, *, sampler: str | None = None, draws: int = DRAWS) -> TreePosterior:
        with self._current() as ledger:
            trials = ledger.trials(self.inputs, self.outcome)
            history = [point for point in ledger.history if point[0] < trials.total]
        posterior = fit_trials(trials, self._prior, self._random(), sampler, None, draws, self._states)
        return replace(posterior, history=(*history, (trials.total, self._spread(posterior.draws))))

    def save(self, path: PathLike) -> None:
        """Write a journal of everything so far, from which another study can go on."""
        with self._current():
            write_bytes(path, b"".join(entry.encoded() for entry in self._journal.entries))

    def describe(self) -> Description:
        with self._current() as ledger:
            trials, pending = ledger.trials(self.inputs, self.outcome), len(ledger.pending)
        facts = {"inputs": self.inputs, "trials": trials.total, "failures": int(trials.failures.sum())}
        return Description(f"Study of {self.outcome}", {**facts, "skipped": trials.skipped, "pending": pending})

    @contextmanager
    def _current(self, writing: bool = False) -> Iterator[Ledger]:
        with self._journal.locked(writing):
            self._ledger.catch_up(self._journal.entries)
            yield self._ledger

    def _results(self, table: Settings, outcome: str | None, trials: str | None) -> list[Result]:
        rows = read_rows(table, outcome or self.outcome, self.inputs, trials)
        return list(zip(bitstrings(rows.settings), rows.failures.tolist(), rows.counts.tolist(), strict=True))

    def _believed(self, trials: Trials) -> _Belief:
        """Draws that are good enough to choose settings by. The chains go on from where they last stood."""
        if self._belief is None or self._belief.answered != trials.total:
            sampler = Sampler(trials, self._prior.max_degree, self._random(trials.total))
            with on_progress(lambda event: None):
                states = sampler.follow(self._states)
            trees, self._states = [state.flat() for state in states], states[::-1][:: len(states) // CHAINS]
            self._belief = _Belief(trials.total, trees, self._spread(trees))
        return self._belief

    def _spread(self, trees: Sequence[FlatTree]) -> float:
        return spread(rates_of(trees, self._rules.draw(1024, self._random())))

    def _random(self, *position: int) -> np.random.Generator:
        return np.random.default_rng([self._seed, len(position), *position])

    def _frame(self, settings: Sequence[str]) -> pd.DataFrame:
        matrix: Bits = from_bitstrings(settings, len(self.inputs))
        return pd.DataFrame(matrix.astype(np.int64), columns=list(self.inputs))


def _digest(items: Sequence[object]) -> str:
    return hashlib.sha256(repr(items).encode()).hexdigest()[:16]
