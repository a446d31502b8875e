"""A family's columns for the tests of its links: each parent's value and own noise, and the child's fit."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np

from ppltrees.base.arrays import Bools, Floats, Ints
from ppltrees.graphs.draws import BOTH, CAUSE, HIDDEN, NEITHER
from ppltrees.graphs.hidden.tests import Group, Parent, Regression
from ppltrees.graphs.parent_sets import Parents, causal_order, descendants, members
from ppltrees.graphs.scores.base import CUT, SHIFTED, USUAL, Family, Prediction, Regimes
from ppltrees.graphs.scores.screening import some_rows
from ppltrees.graphs.scores.terms.features import FIRST_BEND, Features, orthonormal
from ppltrees.graphs.scores.weights import FamilyWeights
from ppltrees.tables.dataset import Conditions, Dataset

# Beyond this the tests' slack is larger than their errors. The largest conditions give up rows first.
MOST_ROWS = 40_000
# A parent that followed its causes in fewer rows than this is not linked to anything by a hidden cause.
FEWEST_NATURAL_ROWS = 5
# This many rows that set a variable test it.
ROWS_THAT_TEST = 50
# The chi-square, on four degrees of freedom, at which a parent's effect counts as curved.
CURVED = 20.0
# Interactions are tested if they explain this share of the child, in a family of up to this many parents.
JOINT_SHARE, MOST_INTERACTING = 0.01, 10
# A number with this share of its rows on one value is cut off there, or coarsely rounded.
PILED_UP = 0.05
CACHED_BYTES = 2**27


class Families:
    """`usual` is a typical graph. `log_priors` is a rough prior on each kind of link, for choosing the likeliest."""

    def __init__(self, weights: FamilyWeights, usual: Parents, log_priors: Floats) -> None:
        self.weights, self.log_priors = weights, log_priors
        self._rows = _balanced_rows(weights.data.conditions)
        self.data = weights.data.take(self._rows)
        self.features = Features(self.data)
        kept = max(8, CACHED_BYTES // (16 * self.data.rows * int(self.data.sizes.max(initial=1))))
        self.prediction, self._regimes = lru_cache(kept)(self._prediction), cache(self._regimes_of)
        self._noise, self._tested = lru_cache(kept)(self._own_noise), cache(self._test)
        self._is_lossy = [_piles_up(self.data, variable) for variable in range(weights.size)]
        self.usual_graph = usual
        self.usual = [Family(child, members(parents)) for child, parents in enumerate(usual)]
        self._below, self._usual_noises = descendants(usual), dict[int, Floats]()
        for child in causal_order(usual) or []:
            self._usual_noises[child] = self._noise(self.usual[child])

    def can_be_confounded(self, variable: int) -> bool:
        natural = self.data.conditions.sizes @ ~self.data.set_by[:, variable]
        return not self.weights.constraints.exogenous[variable] and bool(natural >= FEWEST_NATURAL_ROWS)

    def was_set(self, variable: int, fewest_rows: int = FEWEST_NATURAL_ROWS) -> bool:
        """In a condition that did little else."""
        cleanly = (self._regimes(self.usual[variable]) == CUT) & ~self.weights.regime_prior.diffuse
        return bool(self.data.conditions.sizes @ cleanly >= fewest_rows)

    def tested(self, family: Family, above: Sequence[Family]) -> tuple[list[Group], Floats]:
        """The evidence for each reading, and the parents' direct shares. `above` has each parent's own family."""
        return self._tested(family, tuple(above))

    def _test(self, family: Family, above: Sequence[Family]) -> tuple[list[Group], Floats]:
        noises = [
            self._usual_noises[each.child] if each == self.usual[each.child] else self._noise(each) for each in above
        ]
        regression = self._regression(family, above, noises)
        groups, likeliest = regression.groups(self.log_priors)
        return groups, regression.direct_shares(likeliest)

    def follows(self, family: Family) -> Bools:
        return np.asarray((self._regimes(family) != CUT)[self.data.conditions.of_row])

    def shifted_in(self, family: Family) -> list[int]:
        return np.flatnonzero(self._regimes(family) == SHIFTED).tolist()

    def _regimes_of(self, family: Family) -> Regimes:
        """A child that seems changed where its parent was set is the very sign of a confounder, so it is kept in.

        A diffuse condition may have moved any variable, so how one moves with another there tests nothing.
        """
        prior, found = self.weights.regime_prior, self.weights.regimes(family)
        sets_a_parent = self.data.set_by[:, list(family.parents)].any(axis=1)
        regimes = np.where(sets_a_parent, prior.declared[family.child], found)
        return np.where(prior.diffuse & (regimes == USUAL) & prior.doubted[family.child], SHIFTED, regimes).astype(
            np.int8
        )

    def _prediction(self, family: Family) -> Prediction:
        seen, expected = self.weights.best_kind(family).predict(family, self._regimes(family))
        return Prediction(seen.take(self._rows, axis=1), expected.take(self._rows, axis=1))

    def _own_noise(self, family: Family) -> Floats:
        """What the variable's causes leave of it, under the likeliest reading of its links, and 0 where it was set."""
        noise, follows = np.subtract(*self.prediction(family)), self.follows(family)
        turned = self._below[family.child, list(family.parents)].any()
        if follows.sum() >= FEWEST_NATURAL_ROWS and not turned and any(map(self.can_be_confounded, family.parents)):
            above = [self.usual[parent] for parent in family.parents]
            regression = self._regression(family, above, [self._usual_noises[parent] for parent in family.parents])
            likeliest = regression.groups(self.log_priors)[1]
            if (likeliest != CAUSE).any():
                noise[:, follows] = regression.left_by_causes(likeliest)
        return np.asarray(noise * follows)

    def _regression(self, family: Family, above: Sequence[Family], noises: Sequence[Floats]) -> Regression:
        rows = np.flatnonzero(self.follows(family))
        seen, expected = (each.take(rows, axis=1) for each in self.prediction(family))
        shifted = np.array(self.shifted_in(family))
        intercepts = np.vstack([np.ones(len(rows)), shifted[:, None] == self.data.conditions.of_row[rows]])
        values = [self.prediction(each).seen.take(rows, axis=1) for each in above]
        straight = np.vstack([intercepts, *values])
        interacts = 1 < len(above) <= MOST_INTERACTING and _left_by(straight, expected).var() > JOINT_SHARE * seen.var()
        parents, tested = [], [at for at, each in enumerate(above) if self.was_set(each.child, ROWS_THAT_TEST)]
        for own, value, noise in zip(above, values, noises, strict=True):
            was_set, noise = ~self.follows(own)[rows], noise.take(rows, axis=1)
            if not self.data.sizes[own.child]:
                value, noise = self._with_curve(own.child, rows, value, noise, was_set, seen, straight)
            if interacts and was_set.sum() >= FEWEST_NATURAL_ROWS:
                joint = self._joint_part(family, own.child, rows, np.vstack([straight, value]))
                value, noise = np.vstack([value, joint]), np.vstack([noise, joint * ~was_set])
            readings: tuple[int, ...] = (CAUSE, NEITHER, *((HIDDEN, BOTH) if self.can_be_confounded(own.child) else ()))
            if self.weights.constraints.required[own.child, family.child]:
                readings = (CAUSE, *(each for each in readings if each == BOTH))
            linked = [at for at, each in enumerate(above) if each.child in own.parents or own.child in each.parents]
            through = [at for at in tested if own.child in above[at].parents]
            parents.append(Parent(value, noise, readings, tuple(linked), was_set, through, self._is_lossy[own.child]))
        return Regression(parents, seen, expected, intercepts, bool(self.data.sizes[family.child]))

    def _joint_part(self, family: Family, parent: int, rows: Ints, additive: Floats) -> Floats:
        """What the parent adds to the child's fit only together with others, as standardised features."""
        others = Family(family.child, tuple(each for each in family.parents if each != parent))
        whole, without = self.prediction(family), self.prediction(others)
        joint = _left_by(additive, (whole.expected - without.expected).take(rows, axis=1))
        _, sizes, features = np.linalg.svd(joint, full_matrices=False)
        return np.asarray(features[sizes**2 > JOINT_SHARE * len(rows) * whole.seen.var()][:2] * np.sqrt(len(rows)))

    def _with_curve(
        self, variable: int, rows: Ints, value: Floats, noise: Floats, was_set: Bools, seen: Floats, straight: Floats
    ) -> tuple[Floats, Floats]:
        """If the child follows the number along a curve, add curves of the value, and the same of the noise's rank."""
        bends = self.features.of_variable(variable)[:, rows].astype(np.float64)
        both = _left_by(straight, np.vstack([bends, seen]))
        rest, response = both[: len(bends)], both[len(bends) :]
        weights = np.linalg.solve(rest @ rest.T + 1e-3 * len(rows) * np.eye(len(rest)), rest @ response.T)
        directions = np.linalg.svd(weights, full_matrices=False)[0]
        if np.square(weights.T @ rest).sum() < CURVED * np.square(response).sum() / len(rows) or was_set.all():
            return value, noise
        curves = np.vstack([directions[:, 0] @ bends, bends[FIRST_BEND : FIRST_BEND + 2]])
        curves = orthonormal(np.vstack([value, curves]).T, np.full(len(rows), 1 / len(rows))).T[1:]
        natural, of_noise = np.flatnonzero(~was_set), np.zeros(curves.shape)
        of_noise[:, natural[np.argsort(noise[0, natural])]] = curves[:, natural[np.argsort(value[0, natural])]]
        of_noise *= noise[0, natural].std() / (value[0, natural].std() + 1e-12)
        return np.vstack([value, curves]), np.vstack([noise, of_noise])


def _piles_up(data: Dataset, variable: int) -> bool:
    if data.sizes[variable]:
        return False
    repeats = np.unique(data.columns[variable][data.natural(variable)], return_counts=True)[1]
    return bool(repeats.max(initial=0) > 1 + PILED_UP * repeats.sum())


def _left_by(columns: Floats, values: Floats) -> Floats:
    return np.asarray(values - np.linalg.lstsq(columns @ columns.T, columns @ values.T)[0].T @ columns)


def _balanced_rows(conditions: Conditions) -> Ints:
    most = MOST_ROWS
    while np.minimum(conditions.sizes, most).sum() > MOST_ROWS and most > 1:
        most = most * 9 // 10
    by_condition = np.split(np.argsort(conditions.of_row, kind="stable"), np.cumsum(conditions.sizes)[:-1])
    return np.sort(np.concatenate([some_rows(rows, most) for rows in by_condition]))
