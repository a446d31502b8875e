"""The posterior of any mechanism in any part of the rows, fitted when it is first needed."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ppltrees.base.arrays import Bools, Floats
from ppltrees.graphs.parent_sets import Parents
from ppltrees.graphs.prior import GraphPrior
from ppltrees.graphs.scores.base import USUAL, Family, Regimes
from ppltrees.scm.mechanisms.base import Mechanism, MechanismPosterior
from ppltrees.tables.dataset import Dataset

# The scores load numba, which a saved posterior needs for none of its answers.
if TYPE_CHECKING:
    from ppltrees.graphs.scores.weights import FamilyWeights

MOST_COMPLETIONS, MOST_COMPLETED_CELLS = 8, 2**25
FIRST_SWEEPS, SWEEPS_BETWEEN = 15, 3
# In a `Part`, for no set parent and for no one condition.
NONE = -1


class Part(NamedTuple):
    """A family in some of the rows: those of one `condition`, or else those where the child has its usual mechanism.

    Of these, only the rows that left the parents in `natural` alone, and that set the parent `forced`.
    """

    family: Family
    natural: tuple[int, ...] = ()
    forced: int = NONE
    condition: int = NONE
    completion: int = 0


def completions_for(rows: int, variables: int, missing_cells: int) -> int:
    """How many fillings of the missing cells the answers are averaged over."""
    return min(MOST_COMPLETIONS, 1 + MOST_COMPLETED_CELLS // (rows * variables)) if missing_cells else 1


class Fitter:
    """`regimes` is (variables, conditions). Each completion of the table is drawn under its turn of the `graphs`.

    `weights` brings what the search has taken on, such as products. Without it, that is found from the first graph.
    """

    def __init__(
        self,
        data: Dataset,
        regimes: Regimes,
        graphs: Parents,
        prior: GraphPrior,
        seed: int,
        weights: FamilyWeights | None = None,
    ) -> None:
        self.data, self.regimes, self.graphs, self.prior, self.seed = data, regimes, graphs, prior, seed
        self._weights = None if weights is None else weights.with_cells(weights.data)

    def afresh(self) -> Fitter:
        """One that has computed nothing yet, and so can be pickled."""
        return type(self)(self.data, self.regimes, self.graphs, self.prior, self.seed)

    def rows(self, part: Part) -> Bools:
        conditions, set_by = self.data.conditions, self.data.set_by
        if part.condition != NONE:
            return np.asarray(conditions.of_row == part.condition)
        chosen = (self.regimes[part.family.child] == USUAL) & ~set_by[:, list(part.natural)].any(axis=1)
        return np.asarray((chosen if part.forced == NONE else chosen & set_by[:, part.forced])[conditions.of_row])

    def __call__(self, part: Part) -> MechanismPosterior:
        """Of the kind with the most evidence. A variable that was always changed is taken as it was found."""
        from ppltrees.graphs.fitting.closely import fitted_closely
        from ppltrees.graphs.scores.logits import LogitScore

        weights, rows = self.completions[part.completion], self.rows(part)
        rows = rows if rows.any() else ~rows
        kinds = weights.kinds_of(part.family.child)
        is_discrete = self.data.sizes[part.family.child] > 0
        if len(kinds) > 1 or (is_discrete and len(part.family.parents) > 1):
            evidence = [kind.evidence(part.family, rows) for kind in kinds]
            too_large = is_discrete and max(evidence) == -np.inf
            kinds = [LogitScore(weights.data, self.prior) if too_large else kinds[np.argmax(evidence)]]
        return fitted_closely(kinds[0], part.family, rows)

    @cached_property
    def completions(self) -> list[FamilyWeights]:
        from ppltrees.graphs.constraints import constraints_on
        from ppltrees.graphs.fitting.imputation import Imputer, filled_at_random
        from ppltrees.graphs.scores.weights import FamilyWeights

        data, random, weights = self.data, np.random.default_rng(self.seed), self._weights
        if weights is None:
            weights = FamilyWeights(filled_at_random(data, random), constraints_on(data), self.prior)
            weights.refine(self.graphs[0])
        if not (missing := int(data.missing_counts.sum())):
            return [weights]
        imputer, count = Imputer(data, weights, random), completions_for(data.rows, len(data.names), missing)
        turns = (2 * np.arange(count) + 1) * len(self.graphs) // (2 * count)
        return [
            imputer.redraw(self.graphs[turn], SWEEPS_BETWEEN if at else FIRST_SWEEPS) for at, turn in enumerate(turns)
        ]


class Fits:
    """Each part is fitted once. Without a `fitter`, only the `stored` ones can be had."""

    def __init__(self, fitter: Fitter | None, stored: Mapping[Part, MechanismPosterior] | None = None) -> None:
        self.fitter, self._fitted = fitter, dict(stored or {})
        self._deferred: dict[Part, Deferred] = {}

    def __getitem__(self, part: Part) -> MechanismPosterior:
        if part not in self._fitted and self.fitter is not None:
            self._fitted[part] = self.fitter(part)
        return self._fitted[part]

    def deferred(self, part: Part) -> Deferred:
        """The same object each time, since questions tell shared mechanisms by their identity."""
        return self._deferred.setdefault(part, Deferred(lambda: self[part]))


@dataclass(frozen=True, eq=False)
class Deferred(MechanismPosterior):
    """A question needs few of a graph's mechanisms, so none is fitted before it is used."""

    fitted: Callable[[], MechanismPosterior]

    def mean(self) -> Mechanism:
        return self._mean

    def draw(self, random: np.random.Generator) -> Mechanism:
        return self.fitted().draw(random)

    def tables(self, draws: int, parent_sizes: Sequence[int], random: np.random.Generator) -> Floats:
        return self.fitted().tables(draws, parent_sizes, random)

    def sampled(self, name: str) -> Mechanism | None:
        return self.fitted().sampled(name)

    @cached_property
    def _mean(self) -> Mechanism:
        return self.fitted().mean()
