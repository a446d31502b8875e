"""The log posterior weight of each parent set: its prior, and its evidence under every kind of mechanism.

This is all that the search and the samplers know of the data. Which conditions change a variable is summed out here.
"""

from __future__ import annotations

import copy
import math
from functools import cached_property
from pkgutil import resolve_name

import numpy as np

from ppltrees.base.arrays import Bools, Floats, Ints
from ppltrees.base.threads import in_parallel
from ppltrees.graphs.constraints import Constraints
from ppltrees.graphs.parent_sets import Parents, as_base, members, membership
from ppltrees.graphs.prior import GraphPrior
from ppltrees.graphs.scores.base import CUT, SHIFTED, Family, FamilyScore, Regimes, Review
from ppltrees.graphs.scores.regimes import RegimePrior
from ppltrees.scm.mechanisms.base import MechanismPosterior
from ppltrees.tables.dataset import Dataset

# Every kind of mechanism that `discover` weighs, by its module in this package.
KINDS = ("tables:TableScore", "logits:LogitScore", "regression:RegressionScore", "censored:CensoredScore")

MOST_REGIME_ROUNDS = 4
LARGE_SHARE = 0.1
# More nats than any parent gains, and yet finite, since a chain may hold the edge already.
RULED_OUT_A_ROW = 20.0
# Settling one base's regimes takes about as long as this many operations.
REGIME_WORK = 3e7
# Less work than this is quicker in one thread.
WORK_FOR_THREADS = 2**26


class FamilyWeights:
    """`edge_log_odds`, (effect, cause), is added to the prior of each edge."""

    def __init__(self, data: Dataset, constraints: Constraints, prior: GraphPrior) -> None:
        self.data, self.constraints, self.prior = data, constraints, prior
        self.size = len(data.names)
        self.kinds: list[FamilyScore] = [resolve_name(f"{__package__}.{kind}")(data, prior) for kind in KINDS]
        self.regime_prior = RegimePrior(data)
        self.edge_log_odds = np.zeros((self.size, self.size))
        self._borrowed = np.zeros((self.size, self.size))
        self._ruled_out = np.zeros((self.size, self.size), dtype=bool)
        self._cut_evidence: dict[int, Floats] = {}

    def with_cells(self, data: Dataset) -> FamilyWeights:
        """The same weights for another filling of the missing cells."""
        twin = copy.copy(self)
        twin.data, twin.kinds, twin._cut_evidence = data, [kind.with_cells(data) for kind in self.kinds], {}
        return twin

    def kinds_of(self, child: int) -> list[FamilyScore]:
        return [kind for kind in self.kinds if kind.serves(child)]

    @property
    def estimated(self) -> Bools:
        """The children for which a set that is not its own base gets only an estimate."""
        inexact = [not all(kind.exact for kind in self.kinds_of(child)) for child in range(self.size)]
        return np.logical_or(inexact, self.regime_prior.doubted.any(axis=1)).astype(bool)

    @property
    def assume_shapes(self) -> Bools:
        return np.array([any(kind.assumes_shape for kind in self.kinds_of(child)) for child in range(self.size)])

    @property
    def costs(self) -> Floats:
        """Roughly how many arithmetic operations one base of each child takes."""
        costs = np.array([sum(kind.cost(child) for kind in self.kinds_of(child)) for child in range(self.size)])
        return np.asarray(costs + REGIME_WORK * self.regime_prior.doubted.any(axis=1))

    def neighbours(self, children: Ints, bases: Parents, wanted: Bools) -> Floats:
        """(bases, variables): the weight of each base with a `wanted` variable added, or removed if it is there.

        The child's own place gets the base itself. A set that breaks a constraint gets -inf.
        """
        held, own = membership(bases, self.size), children[:, None] == np.arange(self.size)
        free = np.where(held, ~self.constraints.required.T[children], self.constraints.allowed.T[children])
        wanted, weights = own | (wanted & free), np.empty(wanted.shape)

        def fill(child: int) -> None:
            rows = np.flatnonzero(children == child)
            weights[rows] = self._evidence(child, bases[rows], wanted[rows])

        distinct = np.unique(children).tolist()
        if self.costs[children].sum() > WORK_FOR_THREADS:
            in_parallel(fill, distinct)
        else:
            list(map(fill, distinct))
        return weights + self._log_priors(children, held, np.where(held, -1, 1) * ~own)

    def of(self, children: Ints, bases: Parents) -> Floats:
        """The weight of each base itself."""
        alone = np.zeros((len(children), self.size), dtype=bool)
        return self.neighbours(children, bases, alone)[np.arange(len(children)), children]

    def best_kind(self, family: Family) -> FamilyScore:
        kinds = self.kinds_of(family.child)
        if len(kinds) == 1:
            return kinds[0]
        base, alone = as_base(family.parents), (np.arange(self.size) == family.child)[None]
        return max(kinds, key=lambda kind: self._under(kind, family.child, base, alone)[0, family.child])

    def regimes(self, family: Family) -> Regimes:
        """The most probable regime of the child in each condition."""
        if not self.regime_prior.doubted[family.child].any():
            return np.asarray(self.regime_prior.declared[family.child])
        return self._settled(self.best_kind(family), family, self.regime_prior.doubted[family.child])[0]

    def regime_log_odds(self, family: Family) -> Floats:
        """(conditions, regimes): the unnormalised log posterior, for every condition, doubted or not."""
        kind, prior, sizes = self.best_kind(family), self.regime_prior, self.data.conditions.sizes
        # A large condition would hide its own change, by pulling the usual mechanism towards it.
        large = (sizes >= LARGE_SHARE * self.data.rows) & np.isfinite(prior.log_odds[family.child]).all(axis=1)
        doubted = prior.doubted[family.child] | large
        regimes = self._settled(kind, family, doubted)[0] if doubted.any() else prior.declared[family.child]
        evidence = self._regime_evidence(kind, family, regimes, np.ones(len(sizes), dtype=bool))
        return np.asarray(evidence + prior.log_odds[family.child])

    def fit(self, family: Family, rows: Bools) -> MechanismPosterior:
        return self.best_kind(family).fit(family, rows)

    def refine(self, graph: Parents) -> list[Family]:
        """Let each kind take on what this graph shows a need for. Returns families to try for those affected."""
        children, held = np.arange(self.size), membership(graph, self.size)
        around = self.neighbours(children, graph, held)
        own = around[children, children]
        gains = np.where(held, own[:, None] - around, 0.0)
        regimes = np.array([self.regimes(Family(child, members(graph[child]))) for child in range(self.size)])
        evidence = own - self._log_priors(children, held, np.zeros(held.shape, dtype=int))[children, children]
        # A child whose regimes are in doubt has other rows in its evidence, so the kinds' own figures are put in.
        for child in np.flatnonzero(self.regime_prior.doubted.any(axis=1)).tolist():
            alone = (children == child)[None]
            by_kind = [kind.extensions(child, graph[[child]], alone, regimes[child]) for kind in self.kinds_of(child)]
            evidence[child] = np.max(by_kind, axis=0)[0, child]
        review = Review(graph, regimes, gains, evidence)
        hints = []
        for found in (kind.refine(review) for kind in self.kinds):
            hints += found.hints
            for child, nats in found.borrowed.items():
                if (nats > self._borrowed[child] + 1).any():
                    self._borrowed[child] = np.maximum(self._borrowed[child], nats)
                    hints.append(Family(child, members(graph[child])))
        return hints

    def rule_out(self, pairs: Bools) -> Bools:
        """In place of those ruled out before. Returns the variables whose weights have changed."""
        changed, self._ruled_out = (pairs != self._ruled_out).any(axis=1), pairs
        return np.asarray(changed)

    def _log_priors(self, children: Ints, held: Bools, change: Ints) -> Floats:
        """An edge with a probability of the user's own has those odds, and does not count towards the set's size."""
        stated = self.constraints.log_odds.T[children]
        counted = np.isnan(stated)
        odds = self.edge_log_odds[children] - self._borrowed[children] + np.nan_to_num(stated)
        odds -= RULED_OUT_A_ROW * self.data.rows * self._ruled_out[children]
        sizes = (held & counted).sum(axis=1, keepdims=True) + change * counted
        return self._size_weights[sizes] + (odds * held).sum(axis=1, keepdims=True) + change * odds  # type: ignore[no-any-return]

    @cached_property
    def _size_weights(self) -> Floats:
        return self.prior.log_size_weights(self.size)

    def _evidence(self, child: int, bases: Parents, wanted: Bools) -> Floats:
        """The kinds that can have a set are equally likely."""
        by_kind = np.array([self._under(kind, child, bases, wanted) for kind in self.kinds_of(child)])
        if len(by_kind) == 1:
            return by_kind[0]  # type: ignore[no-any-return]
        return np.logaddexp.reduce(by_kind) - np.log(np.maximum(np.isfinite(by_kind).sum(axis=0), 1))  # type: ignore[no-any-return]

    def _under(self, kind: FamilyScore, child: int, bases: Parents, wanted: Bools) -> Floats:
        if not self.regime_prior.doubted[child].any():
            return kind.extensions(child, bases, wanted, self.regime_prior.declared[child])
        evidence = np.empty(wanted.shape)
        for position, base in enumerate(bases):
            regimes, log_weight = self._settled(kind, Family(child, members(base)), self.regime_prior.doubted[child])
            evidence[position] = kind.extensions(child, base[None], wanted[position, None], regimes)[0] + log_weight
        return evidence

    def _settled(self, kind: FamilyScore, family: Family, doubted: Bools) -> tuple[Regimes, float]:
        """The regimes at which iterated conditional modes end, and what they add to the evidence of the other rows.

        That is their prior, the rows that they cut off, and each condition's chance of being otherwise.
        """
        log_odds = self.regime_prior.log_odds[family.child]
        # At first, every doubted condition keeps to itself.
        regimes = np.where(doubted, SHIFTED, self.regime_prior.declared[family.child]).astype(np.int8)
        for turn in range(MOST_REGIME_ROUNDS):
            evidence = self._regime_evidence(kind, family, regimes, doubted)
            posterior = np.nan_to_num(evidence, neginf=-1e300) + log_odds
            likeliest = np.where(doubted, posterior.argmax(axis=1), regimes).astype(np.int8)
            if (likeliest == regimes).all() or turn + 1 == MOST_REGIME_ROUNDS:
                break
            regimes = likeliest
        chosen = np.arange(len(regimes)), regimes
        others = np.minimum(np.logaddexp.reduce(posterior, axis=1) - posterior[chosen], math.log(3))
        return regimes, float((log_odds[chosen] + others + evidence[:, CUT] * (regimes == CUT))[doubted].sum())

    def _regime_evidence(self, kind: FamilyScore, family: Family, regimes: Regimes, conditions: Bools) -> Floats:
        if family.child not in self._cut_evidence:
            self._cut_evidence[family.child] = self.kinds_of(family.child)[0].cut_evidence(family.child)
        return np.column_stack([kind.shift_evidence(family, regimes, conditions), self._cut_evidence[family.child]])
