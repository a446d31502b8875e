"""What a posterior adds to the questions: credible intervals, each draw's answer, ArviZ and a Pyro model."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ppltrees.base.arguments import fraction
from ppltrees.base.arrays import Bools, Floats
from ppltrees.base.chains import inference_data
from ppltrees.base.result import warn_of
from ppltrees.base.seeds import Seed
from ppltrees.scm.domain import State
from ppltrees.scm.interventions import Do
from ppltrees.scm.queries.answers import MOST_ROWS, POSTERIOR, Answers, Effort
from ppltrees.scm.queries.distributions import Distribution, Effect
from ppltrees.scm.queries.questions import Given, Questions

if TYPE_CHECKING:
    import torch

    from ppltrees.scm.posterior_program import PosteriorProgram

# These odds bring an edge of a sparse graph to about three to one on.
SUSPICION = 20.0
AS_GOOD_AS_CERTAIN = 1e-9


class PosteriorQuestions(Questions):
    """Questions averaged over the draws of `model_draws`, which come chain after chain."""

    @property
    def chain_count(self) -> int:
        return 1

    def reaching(self, intervened: Collection[str], asked: Collection[str]) -> Bools | None:
        """If the draws differ in their graphs, those in which a target is a direct cause of what is asked about."""
        return None

    def interval(
        self,
        variable: str | Sequence[str],
        do: Do = None,
        given: Given = None,
        prob: float = 0.9,
        *,
        condition: str | None = None,
        seed: Seed = 0,
    ) -> pd.DataFrame:
        """A credible interval for each number that `query` returns, which holds at least `prob` of the posterior."""
        tail, question = (1 - fraction("prob", prob)) / 2, self._distribution(variable, do, given, condition, seed)
        found = self._answers(question, condition, seed)
        ends = self._ends(question, found, tail)
        if not found.pooled:
            # No draw of a table is exactly 0 or 1, though a rule's probabilities are.
            ends = np.where(np.abs(ends - (0, 1)) < AS_GOOD_AS_CERTAIN, (0, 1), ends)
        answer = pd.DataFrame(ends, self._index(variable, question), ["lower", "upper"])
        answer = self._annotated(answer, question, [*question.asked], found, found.standard_error.max())
        warn_of(answer.attrs["problems"])
        return answer

    def query_draws(
        self,
        variable: str | Sequence[str],
        do: Do = None,
        given: Given = None,
        *,
        draws: int = MOST_ROWS,
        condition: str | None = None,
        seed: Seed = 0,
    ) -> Answers:
        """The answer to `query` in each of about `draws` draws: `values`, `weights` and `positions`."""
        question = self._distribution(variable, do, given, condition, seed)
        return self._answers(question, condition, seed, most_rows=draws)

    def effect_draws(
        self,
        variable: str,
        do: Do,
        versus: Do = None,
        given: Given = None,
        *,
        state: State | None = None,
        draws: int = MOST_ROWS,
        condition: str | None = None,
        seed: Seed = 0,
    ) -> Answers:
        """As `query_draws`, for `average_effect`."""
        question, _ = self._effect(variable, do, versus, given, state, condition, seed)
        return self._answers(question, condition, seed, most_rows=draws)

    def query_to_arviz(
        self,
        variable: str | Sequence[str],
        do: Do = None,
        given: Given = None,
        *,
        condition: str | None = None,
        seed: Seed = 0,
    ) -> Any:
        """The draws of a query for ArviZ: `probability` by state, or a continuous variable's `value` by statistic."""
        question = self._distribution(variable, do, given, condition, seed)
        found, index = self._answers(question, condition, seed), self._index(variable, question)
        warn_of(self._annotated(pd.DataFrame(), question, [*question.asked], found, 0).attrs["problems"])
        labels = [", ".join(map(str, each)) if isinstance(each, tuple) else each for each in index]
        name, axis = ("value", "statistic") if found.pooled else ("probability", "state")
        return inference_data({"posterior": {name: ((axis,), self._by_chain(found))}}, labels={axis: labels})

    def effect_to_arviz(
        self,
        variable: str,
        do: Do,
        versus: Do = None,
        given: Given = None,
        *,
        state: State | None = None,
        condition: str | None = None,
        seed: Seed = 0,
    ) -> Any:
        """The draws of an average effect for ArviZ, as `effect`."""
        question, _ = self._effect(variable, do, versus, given, state, condition, seed)
        found = self._answers(question, condition, seed)
        warn_of(self._annotated(pd.DataFrame(), question, [variable], found, 0).attrs["problems"])
        return inference_data({"posterior": {"effect": ((), self._by_chain(found)[..., 0])}})

    def model(self, n: int | None = None, *, condition: str | None = None) -> dict[str, torch.Tensor]:
        """The posterior as a Pyro model of one new row, or of `n`, with a site for each variable.

        It takes `pyro.do` and `pyro.condition`, and runs under `Predictive`, NUTS and SVI. A variable that nothing
        conditioned depends on is drawn forward and not scored, so a model of your own should build on a network.
        """
        condition = self._condition(condition)
        if condition not in self._programs:
            from ppltrees.scm.posterior_program import PosteriorProgram

            self._programs[condition] = PosteriorProgram(
                self.variable_domains, lambda names: self.model_draws(names, condition)
            )
        return self._programs[condition](n)

    @cached_property
    def _programs(self) -> dict[str | None, PosteriorProgram]:
        return _NotPickled()

    def _effort(self) -> tuple[Effort, int]:
        return POSTERIOR, self.chain_count

    def _effect_ends(
        self, question: Effect, found: Answers, tail: float, condition: str | None, seed: Seed
    ) -> Sequence[float]:
        # The same mean as `query` gives, so that an effect is the difference of two queries.
        estimate = (self._answers(question, condition, seed, averaged=True) if found.exact else found).mean[0]
        return estimate, *self._ends(question, found, tail)[0]

    def _ends(self, question: Distribution | Effect, found: Answers, tail: float) -> Floats:
        """(quantities, lower and upper): the central interval, and that of one who suspects the effect, together.

        An edge that is too weak to find is absent from most draws, and people ask about the effects that they suspect.
        """
        ends, targets = (
            found.quantiles([tail, 1 - tail]),
            {name for each in question.interventions for name in each.changes},
        )
        if (reached := self.reaching(targets, question.asked)) is not None:
            weights = found.weights * np.where(reached[found.positions], SUSPICION, 1)
            lower, upper = replace(found, weights=weights / weights.sum()).quantiles([tail, 1 - tail]).T
            ends = np.column_stack([np.minimum(ends[:, 0], lower), np.maximum(ends[:, 1], upper)])
        return ends

    def _widened(self, lower: Answers, upper: Answers, tail: float) -> tuple[Any, Any]:
        return lower.quantiles([tail])[:, 0], upper.quantiles([1 - tail])[:, 0]

    def _by_chain(self, found: Answers) -> Any:
        """(chains, draws, quantities), equally weighted by systematic resampling, which keeps the order."""
        chains = 1 if len(found.values) % self.chain_count or found.possible < 1 else self.chain_count
        levels = (np.arange(len(found.values)) + 0.5) / len(found.values)
        chosen = np.searchsorted(found.weights.cumsum(), levels).clip(max=len(levels) - 1)
        return found.values[chosen].reshape(chains, -1, found.values.shape[1])


class _NotPickled(dict[Any, Any]):
    """A cache that a copy or a worker process starts afresh."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _NotPickled, ()
