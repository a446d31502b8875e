"""`explore_graph`: run the interventions that the posterior asks for, round after round."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ppltrees.base.arguments import fraction, whole_number
from ppltrees.base.errors import InputError
from ppltrees.base.seeds import Seed, child_seed, generator
from ppltrees.base.storage import PathLike
from ppltrees.graphs.discover import discover
from ppltrees.graphs.result.planning.options import Question, Settable
from ppltrees.graphs.result.posterior import GraphPosterior
from ppltrees.scm.domain import NUMBERS, Domain
from ppltrees.scm.draws import simulate
from ppltrees.scm.interventions import resolved
from ppltrees.scm.network import Network
from ppltrees.studies.command import Command
from ppltrees.studies.journal import Purpose
from ppltrees.studies.outcomes import read_row
from ppltrees.studies.runner import Runner, check_running
from ppltrees.studies.runs import Runs
from ppltrees.studies.space import OPEN, Setting, Space
from ppltrees.studies.study import Choice, Study
from ppltrees.tables.encoding import Design, Table, as_table
from ppltrees.tables.sheets import DO, do_cell

PURPOSE = "explore-graph"
# With no past rows, this share of the budget only observes, and at least the fewest from which anything can be learned.
OBSERVED_SHARE, FEWEST_ROWS = 0.3, 20
# Each round adds this share of the rows so far, so that the rounds grow only with the log of the budget.
GROWTH, LEAST_BATCH = 0.5, 16


def explore_graph(
    system: Network | Callable[[Setting], Any],
    budget: int = 500,
    past: Table | None = None,
    journal: PathLike | None = None,
    *,
    interventions: Design = "target",
    settable: Settable = None,
    question: Question = None,
    costs: Mapping[str, float] | None = None,
    batch: int | None = None,
    confidence: float = 0.95,
    jobs: int | None = None,
    executor: Executor | None = None,
    time_limit: float | None = None,
    seed: Seed = 0,
    **options: Any,
) -> GraphPosterior:
    """Learn a causal graph with as few experiments as possible: discover, suggest, run, and again.

    system: a model, a `Command` with measure="row", or a function from {target: value}, or {}, to a row as a mapping.
    budget: the most rows to run. It stops sooner once every edge and confounder is sure to `confidence`.
    past: earlier rows, with their targets in the column `interventions` if they have one.
    settable, question, costs: as in `suggest`. batch: the rows of each round; by default they grow.
    journal, jobs, executor, time_limit: as in `explore`. Other keywords go to `discover`.
    """
    random, budget, doubt = generator(seed), whole_number("budget", budget, 1), 1 - fraction("confidence", confidence)
    trial = _Simulated(system, child_seed(random)) if isinstance(system, Network) else system
    check_running(trial, jobs, executor, time_limit)
    tables = [] if past is None else [as_table(past)]
    if interventions == "target" and not any("target" in map(str.casefold, each.columns) for each in tables):
        interventions = None
    learner = _Learner(tables, partial(discover, interventions=interventions, seed=child_seed(random), **options))
    space = _space(learner, settable) if isinstance(trial, Command) else OPEN
    observed = 0 if tables else min(budget, max(FEWEST_ROWS, round(OBSERVED_SHARE * budget)))

    def choose(runs: Runs, count: int, random: np.random.Generator) -> Choice:
        if len(runs) < observed:
            return Choice([{}] * count)
        plan = learner(runs).suggest(count, settable, question, costs=costs, seed=random)
        settings = [
            {} if target is None else {target: value} for target, value, rows, _ in plan.to_numpy() for _ in range(rows)
        ]
        # In a random order, so that a drift in the system is not taken for the effect of one setting.
        return Choice([settings[at] for at in random.permutation(len(settings))])

    def size(spent: int) -> int:
        if spent < observed:
            return observed - spent
        return (
            max(LEAST_BATCH, round(GROWTH * (spent - observed))) if batch is None else whole_number("batch", batch, 1)
        )

    def done() -> str | None:
        sure = question is None and study.spent >= observed and _is_sure(learner(study.runs), doubt)
        return f"a confidence of {confidence:g} in every link" if sure else None

    study: Study[None] = Study(
        space, journal, chooser=choose, reader=read_row, purpose=Purpose(name=PURPOSE), seed=random
    )
    if study.purpose is None or study.purpose.name != PURPOSE:
        raise InputError(f"the journal {journal} is of another kind of study; name another file")
    if isinstance(trial, _Simulated):
        trial.resume_after(study.spent)
    with Runner(study, trial, jobs=jobs, executor=executor, time_limit=time_limit) as runner:
        runner.loop(budget, size, done)
        posterior = learner(study.runs)
    reading = replace(posterior.census.reading, notes=(*runner.notes, *posterior.census.reading.notes))
    return replace(posterior, census=replace(posterior.census, reading=reading))


class _Learner:
    """The posterior of the past tables and the runs so far, which is kept until there are more."""

    def __init__(self, past: list[pd.DataFrame], discover: Callable[..., GraphPosterior]) -> None:
        self.past, self.discover = past, discover
        self._last: tuple[int, GraphPosterior] | None = None

    def __call__(self, runs: Runs | None) -> GraphPosterior:
        if self._last is None or self._last[0] != len(runs or ()):
            pairs = zip(runs.settings, runs.outcomes, strict=True) if runs else ()
            rows = [{**row, **setting, DO: do_cell(setting)} for setting, row in pairs if isinstance(row, dict)]
            if not rows and not self.past:
                raise InputError("no run gave a row, so there is nothing to learn from")
            tables = [*self.past, pd.DataFrame(rows)] if rows else self.past
            self._last = len(runs or ()), self.discover(tables, start=self._last and self._last[1])
        return self._last[1]


class _Simulated:
    """A model as a trial. Rows are drawn many at a time for each setting, since that costs no more than one."""

    def __init__(self, model: Network, seed: int) -> None:
        self.model, self.seed = model, seed
        self.resume_after(0)

    def resume_after(self, rows: int) -> None:
        self._random, self._waiting = np.random.default_rng([self.seed, rows]), dict[str, list[Any]]()

    def __call__(self, setting: Setting) -> Any:
        waiting, domains = self._waiting.setdefault(repr(setting), []), self.model.variable_domains
        if not waiting:
            codes = simulate(
                list(self.model.variables.values()), LEAST_BATCH * 4, resolved(setting, domains), self._random
            )
            waiting += pd.DataFrame({name: domains[name].decode(codes[name]) for name in self.model.observed}).to_dict(
                "records"
            )
        return waiting.pop()


def _space(learner: _Learner, settable: Settable) -> Space:
    """A command must be told its variables before it runs."""
    known = learner(None).variable_domains if learner.past else {}
    if settable is None and not known:
        raise InputError("for a command, name the variables that it can set (settable, or --settable)")
    levels = (
        settable
        if isinstance(settable, Mapping)
        else dict.fromkeys([settable] if isinstance(settable, str) else settable or known)
    )
    return Space.of(
        {
            name: known.get(name) or (NUMBERS if each is None else Domain.of(each, name))
            for name, each in levels.items()
        },
        partial=True,
    )


def _is_sure(posterior: GraphPosterior, doubt: float) -> bool:
    chances = np.stack([posterior.draws.edge_probabilities, posterior.draws.confounded])
    return bool((np.minimum(chances, 1 - chances) <= doubt).all())
