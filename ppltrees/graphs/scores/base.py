"""What every kind of mechanism offers the search: the evidence for a variable's parents, and a fit to them.

A kind needs only `serves`, `evidence` and `fit`. The other methods have plain forms here, for a kind to replace with
faster ones. The dataset has no missing cell: those are filled in before a score sees them.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ppltrees.base.arrays import Bools, Floats
from ppltrees.graphs.parent_sets import Parents, members
from ppltrees.graphs.prior import GraphPrior
from ppltrees.scm.mechanisms.base import DiscreteMechanism, MechanismPosterior
from ppltrees.tables.dataset import Dataset

# In each condition a variable has its usual mechanism, has a changed one, or is cut off from its causes.
USUAL, SHIFTED, CUT = range(3)
Regimes = NDArray[np.int8]
# The mean of a distribution's quantiles at these levels stands for its own mean.
EVEN_LEVELS = (np.arange(15)[:, None] + 0.5) / 15


class Family(NamedTuple):
    """Positions among the dataset's variables, with the parents in rising order."""

    child: int
    parents: tuple[int, ...]

    def joined_by(self, term: Sequence[tuple[int, int]]) -> Family:
        """With the variables of a product among its parents."""
        return Family(self.child, tuple(sorted({*self.parents, *(variable for variable, _ in term)})))


class Review(NamedTuple):
    """The best graph so far, as a score sees it when it looks for what it has missed."""

    graph: Parents
    regimes: Regimes  # (variables, conditions)
    # (effect, cause): the log posterior that each edge of the graph adds, which turning it round would give up.
    edge_gains: Floats
    # Each family's log evidence, under all kinds together.
    evidence: Floats


class Prediction(NamedTuple):
    """A variable as numbers, and what its family expects them to be: (outputs, rows), for every row of the table."""

    seen: Floats
    expected: Floats


class Refinement(NamedTuple):
    # For each child whose evidence has changed, one or more families to try.
    hints: list[Family]
    # For some children, the nats that each variable would gain as a parent only from the model's misfit.
    borrowed: dict[int, Floats]


class FamilyScore(ABC):
    # False if `extensions` only estimates a set that is not its base. The search then scores those that it visits.
    exact = True
    # True if the kind cannot express every dependence, so that it may fit better one way round than the other.
    assumes_shape = True

    def __init__(self, data: Dataset, prior: GraphPrior) -> None:
        self.data, self.prior = data, prior

    @abstractmethod
    def serves(self, child: int) -> bool:
        """Whether the variable can have this kind of mechanism."""

    @abstractmethod
    def evidence(self, family: Family, rows: Bools) -> float:
        """The log marginal likelihood of the child's cells in these rows, or -inf if the kind cannot have the parents.

        Kinds are weighed against one another by it, so it includes every constant.
        """

    @abstractmethod
    def fit(self, family: Family, rows: Bools) -> MechanismPosterior:
        """The posterior over the mechanism, whose parents come in the family's order."""

    def rows_in(self, conditions: Bools) -> Bools:
        return conditions[self.data.conditions.of_row]

    def extensions(self, child: int, bases: Parents, wanted: Bools, regimes: Regimes) -> Floats:
        """(bases, variables): the evidence for each base with a `wanted` variable added, or removed if it is there.

        The child's own place gets the base itself. Rows that cut the child off are left out.
        """
        evidence = np.full(wanted.shape, -np.inf)
        groups = [self.rows_in(each) for each in mechanism_groups(regimes)]
        for base, variable in np.argwhere(wanted).tolist():
            family = Family(child, tuple(sorted((set(members(bases[base])) ^ {variable}) - {child})))
            evidence[base, variable] = sum(self.evidence(family, rows) for rows in groups)
        return evidence

    def shift_evidence(self, family: Family, regimes: Regimes, conditions: Bools) -> Floats:
        """(conditions, 2): the evidence in each one's rows if it is USUAL and if SHIFTED, given the other regimes."""
        evidence = np.zeros((len(regimes), 2))
        for condition in np.flatnonzero(conditions):
            own = self.data.conditions.of_row == condition
            others = self.rows_in(regimes == USUAL) & ~own
            evidence[condition, USUAL] = self.evidence(family, others | own) - self.evidence(family, others)
            evidence[condition, SHIFTED] = self.evidence(family, own)
        return evidence

    def cut_evidence(self, child: int) -> Floats:
        """The evidence in each condition's rows if the child has no causes there."""
        of_row = self.data.conditions.of_row
        return np.array([self.evidence(Family(child, ()), of_row == each) for each in range(len(self.data.conditions))])

    def predict(self, family: Family, regimes: Regimes) -> Prediction:
        """States are seen as standardised indicators, and numbers as they are, standardised."""
        from ppltrees.graphs.scores.terms.features import indicator_coding

        column, groups = self.data.columns[family.child], [self.rows_in(each) for each in mechanism_groups(regimes)]
        coding = indicator_coding(column, self.data.sizes[family.child]) if self.data.sizes[family.child] else None
        seen = column[None] if coding is None else coding.T.take(column, axis=1)
        expected = np.zeros(seen.shape)
        for rows in groups:
            mechanism = self.fit(family, rows).mean()
            parents = [self.data.columns[parent][rows] for parent in family.parents]
            if coding is not None and isinstance(mechanism, DiscreteMechanism):
                expected[:, rows] = np.atleast_2d(mechanism.probabilities(parents) @ coding).T
            else:
                expected[:, rows] = mechanism.quantile(
                    np.broadcast_to(EVEN_LEVELS, (len(EVEN_LEVELS), rows.sum())), parents
                ).mean(axis=0)
        centre, spread = (0.0, 1.0) if coding is not None else (column.mean(), column.std() or 1.0)
        return Prediction((seen - centre) / spread, (expected - centre) / spread)

    def refine(self, review: Review) -> Refinement:
        """Take on whatever more the best graph shows to be needed."""
        return Refinement([], {})

    def with_cells(self, data: Dataset) -> FamilyScore:
        """The same score, with all that it has taken on, for another filling of the missing cells."""
        return type(self)(data, self.prior)

    def cost(self, child: int) -> float:
        """Roughly how many arithmetic operations `extensions` takes for one base."""
        return 100.0 * self.data.rows * len(self.data.names)


def mechanism_groups(regimes: Regimes) -> list[Bools]:
    """The conditions that share one mechanism: the usual ones, then each shifted one alone."""
    return [regimes == USUAL, *(np.arange(len(regimes)) == each for each in np.flatnonzero(regimes == SHIFTED))]
