"""The evidence for each way of reading one family's links, by control functions (Heckman and Robb, 1985).

A hidden cause of a parent and its child shows in the parent's own noise: what its causes leave unexplained, and nothing
in rows that set it. So the child is regressed on each parent's value and on that noise. A cause has weight on the
value, and a confounded parent on the noise. The two differ only where the parent was set or has causes of its own, so
with neither, the evidence ties. The shape of a dependence does not count: each reading gets the same shapes.

A parent may be no link at all, and only tell of what another one hides, as it does when that one saturates. It can
then take any shape, but only in the rows where the other was not set.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
import pandas as pd

from ppltrees.base.arrays import Bools, Floats, Ints
from ppltrees.graphs.draws import BOTH, CAUSE, HIDDEN, NEITHER, Links
from ppltrees.graphs.parent_sets import scrambled

# The prior deviation of the weights on (value, noise, natural value, value where it passes on) under each reading, as a
# share of the dependence that is seen. None is quite 0, because no working model is exact: a share this small does not
# count as a cause or a confounder. A noise only roughly tells of a hidden cause, so the natural value takes the rest.
SLACK, ROUGHNESS, NOTHING = 0.08, 0.3, 1e-3
# NEITHER becomes PASSING where rows that set the other parent can show that no direct effect is left.
PASSING, SHARES = 4, np.empty((5, 4))
SHARES[CAUSE], SHARES[NEITHER] = (1, SLACK, NOTHING, NOTHING), (2 * SLACK, SLACK, NOTHING, NOTHING)
SHARES[PASSING] = (SLACK / 2, NOTHING, NOTHING, 1)
SHARES[HIDDEN], SHARES[BOTH] = (SLACK / 2, 1, ROUGHNESS, NOTHING), (0.75, 0.75, ROUGHNESS, NOTHING)
# The mean and deviation of the value's share of the two weights' sum, under BOTH and that prior alone.
UNTESTED_SHARE = np.array([0.5, SHARES[BOTH, 0] / np.sqrt(2)])
# The readings of this many parents are weighed together, with the others' held at their likeliest.
MOST_TOGETHER, MOST_FEATURES_TOGETHER = 4, 16
FEWEST_ROWS_FOR_A_NOISE = 10
# The mean of a few rows is far from normal, most of all for a rare state. So this many that set a parent count half.
HALF_WEIGHT_STATES, HALF_WEIGHT_NUMBERS = 20, 5
# A row whose state is nearly certain must not outweigh the rest, since its misfit is no smaller.
LEAST_VARIANCE = 0.5
# A share of a dependence that is nearly 0 has no bound.
MOST_SHARE = 10.0
# A share of the child's variance.
NEGLIGIBLE = 1e-3


class Parent(NamedTuple):
    """Both arrays are (features, rows), on the same scale."""

    values: Floats
    noises: Floats
    readings: tuple[int, ...]
    # The positions, among the child's parents, of those that this one is linked to.
    linked: tuple[int, ...]
    was_set: Bools
    # The positions of those that are its effects, and that were set in enough rows to test them.
    through: Sequence[int]
    # Whether its values pile up, so that it may be a cut-off or coarse reading of what the child follows.
    is_lossy: bool


class Group(NamedTuple):
    """Some of a family's parents, every joint reading of them, (readings, parents), and its log evidence."""

    positions: list[int]
    readings: Links
    evidence: Floats


class Regression:
    """Of the child's `seen` values, (outputs, rows). What is not additive in the `expected` ones gets a free weight."""

    def __init__(
        self, parents: Sequence[Parent], seen: Floats, expected: Floats, intercepts: Floats, is_discrete: bool
    ) -> None:
        self.parents, self.response = parents, seen
        values = np.vstack([intercepts, *(each.values for each in parents)])
        additive = _least_squares(values, expected)
        joint = expected - additive.T @ values
        free = [joint] if joint.var() > NEGLIGIBLE * seen.var() else []
        values, intercepts = np.vstack([*free, values]), np.vstack([*free, intercepts])
        additive = np.vstack([np.zeros((len(values) - len(additive), len(seen))), additive])
        noises, carried = _apart_from_each_other(parents)
        naturals = [each.values * ~each.was_set for each in parents]
        passing = [
            each.values * ~np.any([parents[at].was_set for at in each.through], axis=0)
            for each in parents
            if each.through
        ]
        self.columns = np.vstack([values, noises, *naturals, *passing])
        ends = np.cumsum([len(intercepts), *(len(each.values) for each in parents)])
        self._values = [np.arange(start, end) for start, end in pairwise(ends)]
        self._noises = [each + len(values) - len(intercepts) for each in self._values]
        self._naturals = [each + len(noises) for each in self._noises]
        widths = [len(each.values) * bool(each.through) for each in parents]
        ends = np.cumsum([len(values) + 2 * len(noises), *widths])
        self._passing = [np.arange(start, end) for start, end in pairwise(ends)]
        sizes = _variances_of_states(seen, expected) if is_discrete else np.ones(seen.shape[1])
        weights, whitening = self._noise(sizes, HALF_WEIGHT_STATES if is_discrete else HALF_WEIGHT_NUMBERS)
        weighted = self.columns * weights
        self._gram, self._shared = weighted @ self.columns.T, weighted @ self.response.T @ whitening
        self._unwhitening = np.linalg.pinv(whitening)
        # The dependence that is seen sets the scale of each prior, and its standard error is the least that can.
        errors = np.diag(np.linalg.inv(self._gram[: len(values), : len(values)] + np.eye(len(values))))
        seen_weights = additive @ whitening
        on_values = np.square(seen_weights).mean(axis=1) + 2 * errors
        on_noises = on_values.copy()
        on_noises[len(intercepts) :] = np.square(carried @ seen_weights[len(intercepts) :]).mean(axis=1)
        # (columns, the parts of SHARES). Each feature's scale is half its own and half its parent's.
        self._scales = np.column_stack([on_values, np.maximum(on_values, on_noises), on_values, on_values])
        for own in self._values:
            self._scales[own] = (self._scales[own] + self._scales[own].mean(axis=0)) / 2

    def groups(self, log_priors: Floats) -> tuple[list[Group], Links]:
        """Each group's evidence, and the likeliest reading of all parents, given the log prior of each kind of link."""
        likeliest = np.full(len(self.parents), CAUSE, dtype=np.int8)

        def settle(positions: list[int], others: Links) -> Group:
            group = self._group(positions, others)
            likeliest[positions] = group.readings[(group.evidence + log_priors[group.readings].sum(axis=1)).argmax()]
            return group

        if len(self.parents) <= MOST_TOGETHER:
            return [settle(list(range(len(self.parents))), likeliest)], likeliest
        for _ in range(2):
            for position in range(len(self.parents)):
                settle(self._around(position, set(range(len(self.parents)))), likeliest)
        # While one group is weighed, the causes outside it may be confounded too.
        free = [
            BOTH if kind == CAUSE and BOTH in each.readings else kind
            for kind, each in zip(likeliest, self.parents, strict=True)
        ]
        groups, left = [], set(range(len(self.parents)))
        for position in np.argsort(~np.isin(likeliest, (HIDDEN, BOTH)), kind="stable").tolist():
            if position in left:
                groups.append(self._group(self._around(position, left), np.array(free, dtype=np.int8), likeliest))
                left -= set(groups[-1].positions)
        return groups, likeliest

    def _around(self, position: int, among: set[int]) -> list[int]:
        """The parent and some that are linked to it, as many as are quick to weigh together."""
        group = [position, *(each for each in self.parents[position].linked if each in among)][:MOST_TOGETHER]
        widths = np.cumsum([len(self.parents[each].values) for each in group])
        return group[: max(1, int((widths <= MOST_FEATURES_TOGETHER).sum()))]

    def direct_shares(self, reading: Links) -> Floats:
        """(parents, mean and deviation): if a link is BOTH, the share of its dependence that setting would show."""
        shares = np.tile(UNTESTED_SHARE, (len(reading), 1))
        for position in (at for at, parent in enumerate(self.parents) if BOTH in parent.readings):
            both = np.where(np.arange(len(reading)) == position, BOTH, reading).astype(np.int8)
            covariance = np.linalg.inv(self._gram + np.diag(1 / self._variances(both[None])[0]))
            weights, values = covariance @ self._shared, self._values[position]
            seen = weights[values] + weights[self._noises[position]] + weights[self._naturals[position]]
            if (length := np.square(seen).sum()) > 1e-12:
                variance = (seen * (covariance[np.ix_(values, values)] @ seen)).sum()
                shares[position] = (seen * weights[values]).sum() / length, np.sqrt(max(variance, 0)) / length
        return shares.clip(-MOST_SHARE, MOST_SHARE)

    def left_by_causes(self, reading: Links) -> Floats:
        weights = np.linalg.solve(self._gram + np.diag(1 / self._variances(reading[None])[0]), self._shared)
        of_causes = self._noises[0][0]
        return np.asarray(self.response - (weights[:of_causes] @ self._unwhitening).T @ self.columns[:of_causes])

    def _noise(self, sizes: Floats, doubt: int) -> tuple[Floats, Floats]:
        """A weight for each row, and what makes the outputs' noise standard. `sizes` are the rows' relative variances.

        Setting a confounded parent hides what it told of the hidden cause, so those rows are noisier.
        """
        residuals = self.response - _least_squares(self.columns, self.response).T @ self.columns
        freedom = max(residuals.shape[1] - len(self.columns), 1)
        floor = 1e-4 * np.atleast_2d(np.cov(self.response)) + 1e-12 * np.eye(len(residuals))
        whitening = np.linalg.inv(np.linalg.cholesky(residuals @ residuals.T / freedom + floor)).T
        squares, weights = np.square(whitening.T @ residuals).mean(axis=0) / sizes, np.ones(residuals.shape[1])
        for rows in (each.was_set for each in self.parents):
            variance = (squares[rows].sum() + FEWEST_ROWS_FOR_A_NOISE) / (rows.sum() + FEWEST_ROWS_FOR_A_NOISE)
            weights[rows] = np.minimum(weights[rows], rows.sum() / (rows.sum() + doubt) / variance)
        return weights / sizes, whitening

    def _columns_of(self, position: int) -> list[Ints]:
        return [part[position] for part in (self._values, self._noises, self._naturals, self._passing)]

    def _variances(self, readings: Links) -> Floats:
        """(readings, columns): the prior variance of each weight. The intercepts' is as good as flat."""
        variances = np.full((len(readings), len(self.columns)), 1e6)
        for position, (parent, kinds) in enumerate(zip(self.parents, readings.T, strict=True)):
            if parent.is_lossy:  # What it hides shows in the parents that pass through it, and need not in its noise.
                passing = [at for at, each in enumerate(self.parents) if position in each.through]
                kinds = np.where((kinds == BOTH) & (readings[:, passing] == NEITHER).any(axis=1), CAUSE, kinds)
            if parent.through:
                kinds = np.where(kinds == NEITHER, PASSING, kinds)
            scales = self._scales[self._values[position]]
            for part, columns in enumerate(self._columns_of(position)):
                variances[:, columns] = scales[: len(columns), part] * SHARES[kinds, part, None] ** 2
        return variances

    def _group(self, positions: list[int], others: Links, excusing: Links | None = None) -> Group:
        """The parents outside the group are held at `others`, and excuse a link as `excusing` has them."""
        options = [
            others[at : at + 1] if at not in positions else each.readings for at, each in enumerate(self.parents)
        ]
        readings = np.array(list(product(*options)), dtype=np.int8)
        inside = np.isin(np.arange(len(others)), positions)
        readings = readings[self._possible(np.where(inside, readings, others if excusing is None else excusing))]
        own = np.concatenate([columns for at in positions for columns in self._columns_of(at)])
        rest, variances = np.setdiff1d(np.arange(len(self.columns)), own), self._variances(readings)
        # The other columns are summed out once, as their prior is the same in every reading.
        across = np.linalg.solve(
            self._gram[np.ix_(rest, rest)] + np.diag(1 / variances[0, rest]), self._gram[np.ix_(rest, own)]
        )
        gram = self._gram[np.ix_(own, own)] - self._gram[np.ix_(own, rest)] @ across
        shared, roots = self._shared[own] - across.T @ self._shared[rest], np.sqrt(variances[:, own])
        precisions = roots[:, :, None] * gram * roots[:, None] + np.eye(len(own))
        scaled = roots[:, :, None] * shared
        explained = (scaled * np.linalg.solve(precisions, scaled)).sum(axis=(1, 2))
        evidence = explained / 2 - shared.shape[1] / 2 * np.linalg.slogdet(precisions)[1]
        return Group(positions, readings[:, positions], evidence - evidence.max())

    def _possible(self, readings: Links) -> Bools:
        """A parent can be no link at all only if it is linked to a confounded one whose own effect is known."""
        excused = np.zeros(readings.shape, dtype=bool)
        for position, parent in enumerate(self.parents):
            confounded = np.isin(readings[:, position], (HIDDEN, BOTH) if parent.was_set.any() else (HIDDEN,))
            excused[:, list(parent.linked)] |= confounded[:, None]
        return np.asarray((excused | (readings != NEITHER)).all(axis=1))


def _variances_of_states(seen: Floats, expected: Floats) -> Floats:
    """Each row's, as a multiple of the usual. The mean square of an indicator coding is linear in its mean."""
    ones = np.ones((1, seen.shape[1]))
    by_state = _least_squares(np.vstack([ones, seen]), np.square(seen).sum(axis=0, keepdims=True))[:, 0]
    variances = by_state @ np.vstack([ones, expected]) - np.square(expected).sum(axis=0)
    return np.asarray((variances / (variances.mean() + 1e-12)).clip(LEAST_VARIANCE))


def _apart_from_each_other(parents: Sequence[Parent]) -> tuple[Floats, Floats]:
    """Each noise given the others that the row has, and the matrix from weights on noises to weights on these.

    A weight on one is then the child's covariance with that noise, which is 0 unless they share a hidden cause
    (the pseudo-variables of Drton, Eichler and Richardson, 2009).
    """
    noises = np.vstack([each.noises for each in parents])
    owner = np.repeat(np.arange(len(parents)), [len(each.noises) for each in parents])
    present = ~np.array([each.was_set for each in parents])
    counts = (present * 1.0) @ present.T
    covariance = noises @ noises.T / np.maximum(counts, 1)[np.ix_(owner, owner)]
    own = covariance * (owner[:, None] == owner) + 1e-6 * np.eye(len(owner))
    # Pairs are measured on different rows, and a little shrinking keeps the whole positive definite.
    covariance = own + 0.97 * covariance * (owner[:, None] != owner)
    patterns, _ = pd.factorize(scrambled(len(parents)) @ present)
    for pattern in range(patterns.max(initial=-1) + 1):
        rows = np.flatnonzero(patterns == pattern)
        kept = np.flatnonzero(present[owner, rows[0]])
        block = np.ix_(kept, kept)
        noises[np.ix_(kept, rows)] = own[block] @ np.linalg.inv(covariance[block]) @ noises[np.ix_(kept, rows)]
    return noises, np.linalg.solve(own, covariance)


def _least_squares(columns: Floats, response: Floats) -> Floats:
    gram = columns @ columns.T
    return np.linalg.solve(gram + 1e-9 * (np.trace(gram) / len(gram)) * np.eye(len(gram)), columns @ response.T)
