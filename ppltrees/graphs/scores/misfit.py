"""Evidence that a parent only borrows from the model's misfit.

No real mechanism is exactly a spline with a few products. What the model misses of the true parents, any variable that
follows those parents can stand in for, and with enough rows that buys it an edge. So each variable's gain is measured
again beside a much richer function of the other parents, with errors that allow for uneven noise (Shah and Peters,
2020). The part that goes is taken off its edge. Where the model is right, none goes.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import chain, combinations, islice, product
from typing import NamedTuple

import numpy as np

from ppltrees.base.arrays import Floats, Ints
from ppltrees.graphs.scores.base import Family
from ppltrees.graphs.scores.screening import some_rows
from ppltrees.graphs.scores.terms.features import FIRST_BEND, NORMAL_SCORE, Features, Singles, Term

MOST_ROWS = 12_000
# The richer function: a broken line of up to this many pieces in each number, and products of two or three parents.
MOST_PIECES, ROWS_A_PIECE, MOST_PRODUCTS, ROWS_A_PRODUCT = 24, 80, 80, 30
MOST_PARENTS_ENRICHED = 8
# Less than this comes and goes by chance.
LEAST_NATS = 3.0
# A parent that keeps less than this share of its gain is a stand-in, and is left out when the rest are measured.
KEPT_BY_A_STAND_IN = 0.4
# A strong parent leaves its own square in the residuals, which would pass for uneven noise.
STRONG_NATS_A_ROW = 0.05


class WorkingFit(NamedTuple):
    """A fit as weighted least squares. `variance` is that of the noise, or None if it is to be estimated."""

    terms: Sequence[Term]
    rows: Ints
    response: Floats  # (outputs, rows)
    row_weights: Singles | Floats
    intercepts: Singles | Floats  # (intercepts, rows)
    variance: float | None


class Tests(NamedTuple):
    """For each group of columns: its gain in nats, its weights, and the covariance that the base leaves it."""

    gains: Floats
    weights: list[Floats]
    spreads: list[Floats]


class Columns:
    """The intercepts, the model's terms, the richer function's, those of variables to try, and the response."""

    def __init__(self, features: Features, family: Family, tried: Sequence[Term], fit: WorkingFit) -> None:
        some = some_rows(np.arange(len(fit.rows)), MOST_ROWS)
        rows, self.variance = fit.rows[some], fit.variance
        rich, rich_owners = _richer(features, family.parents[:MOST_PARENTS_ENRICHED], rows)
        model = [fit.intercepts[:, some], features.matrix(fit.terms, rows)]
        blocks = [*model, rich, features.matrix(tried, rows), fit.response[:, some]]
        self.values = np.vstack(blocks, dtype=np.float64) * np.sqrt(fit.row_weights[some])
        self.gram = self.values @ self.values.T
        self.plain = [set[int]()] * len(fit.intercepts) + [{variable for variable, _ in term} for term in fit.terms]
        self.owners = self.plain + rich_owners
        self.response = list(range(len(self.values) - len(fit.response), len(self.values)))

    def borrowed(self, tested: list[list[int]], left_out: set[int]) -> Floats:
        """The nats that each group loses to the richer function of the parents that are not `left_out`."""
        base = [at for at, each in enumerate(self.owners) if not each & left_out]
        before, after = self._test([at for at in base if at < len(self.plain)], tested), self._test(base, tested)
        kept = after.gains.copy()
        for group, (plain, spread, rich) in enumerate(zip(before.weights, before.spreads, after.weights, strict=True)):
            # A true parent keeps its weights. The richer function finds only part of the misfit, so a loss is doubled.
            share = (rich * (spread @ plain)).sum() / ((plain * (spread @ plain)).sum() + 1e-30)
            kept[group] *= np.clip(2 - 1 / max(share, 0.5), 0, 1) ** 2
        if self.variance is None and (before.gains > LEAST_NATS).any():
            kept /= np.where(kept < STRONG_NATS_A_ROW * self.values.shape[1], self._unevenness(base, tested), 1)
        return np.where(kept < KEPT_BY_A_STAND_IN * before.gains, before.gains - kept, 0.0)

    def shows_misfit(self) -> bool:
        """Whether the richer function explains more than chance would, by a standard deviation."""
        plain, rich = list(range(len(self.plain))), list(range(len(self.plain), len(self.owners)))
        freedom = len(rich) * len(self.response)
        return bool(rich) and bool(2 * self._test(plain, [rich]).gains[0] > freedom + math.sqrt(2 * freedom))

    def _left_by(self, base: list[int], wanted: list[int]) -> Floats:
        """The weights of the regression of the wanted columns on the base."""
        ridge = 1e-8 * self.values.shape[1] * np.eye(len(base))
        return np.linalg.solve(self.gram[np.ix_(base, base)] + ridge, self.gram[np.ix_(base, wanted)])

    def _test(self, base: list[int], tested: list[list[int]]) -> Tests:
        wanted = [*chain(*tested), *self.response]
        left = self.gram[np.ix_(wanted, wanted)] - self.gram[np.ix_(wanted, base)] @ self._left_by(base, wanted)
        freedom, outputs = max(self.values.shape[1] - len(base), 1), slice(len(wanted) - len(self.response), None)
        tests, start = Tests(np.zeros(len(tested)), [], []), 0
        for position, group in enumerate(tested):
            own, start = slice(start, start + len(group)), start + len(group)
            weights = np.linalg.solve(left[own, own] + 1e-8 * freedom * np.eye(len(group)), left[own, outputs])
            explained = (weights * left[own, outputs]).sum()
            share = explained / (np.trace(left[outputs, outputs]) + 1e-9 * freedom)
            tests.gains[position] = explained / 2 if self.variance else -freedom / 2 * np.log(max(1 - share, 1e-9))
            tests.weights.append(np.asarray(weights, np.float64))
            tests.spreads.append(left[own, own])
        return tests

    def _unevenness(self, base: list[int], tested: list[list[int]]) -> Floats:
        """By how much each group's test is inflated by noise that is larger where the group's columns are."""
        wanted = [*chain(*tested), *self.response]
        squares = np.square(self.values[wanted] - self._left_by(base, wanted).T @ self.values[base])
        ratios = squares[:-1] @ squares[-1] / (squares[:-1].sum(axis=1) * squares[-1].mean() + 1e-30)
        return np.array([max(1.0, each.mean()) for each in np.split(ratios, np.cumsum(list(map(len, tested)))[:-1])])


def borrowed_evidence(
    features: Features, family: Family, candidates: Sequence[int], fit: WorkingFit, uneven: bool = False
) -> Floats:
    """For each variable, the nats of its gain as a parent that are only borrowed. `uneven` says that the noise is."""
    outside = set(candidates) - set(family.parents)
    tried = [term for term in features.leading if term[0][0] in outside]
    columns, borrowed, stand_ins = Columns(features, family, tried, fit), np.zeros(len(features.counts)), set[int]()
    if not uneven and not columns.shows_misfit():
        return borrowed
    for parent in family.parents[:MOST_PARENTS_ENRICHED]:
        if own := [at for at, each in enumerate(columns.plain) if parent in each and not each & stand_ins]:
            (borrowed[parent],) = columns.borrowed([own], {parent, *stand_ins})
            stand_ins |= {parent} if borrowed[parent] > LEAST_NATS else set()
    if tried:
        lost = columns.borrowed([[len(columns.owners) + at] for at in range(len(tried))], stand_ins)
        borrowed += np.bincount([term[0][0] for term in tried], lost, len(borrowed))
    return np.where(borrowed > LEAST_NATS, borrowed * len(fit.rows) / columns.values.shape[1], 0.0)


def _richer(features: Features, parents: Sequence[int], rows: Ints) -> tuple[Floats, list[set[int]]]:
    """(features, rows), and the parents that each needs."""
    columns, owners = [np.empty((0, len(rows)))], []
    pieces = min(MOST_PIECES, len(rows) // ROWS_A_PIECE)
    for parent in (each for each in parents if not features.data.sizes[each] and pieces > 1):
        values = features.data.columns[parent][rows]
        knots = np.unique(np.quantile(values, (1 - np.cos(np.linspace(0, np.pi, pieces + 1))) / 2))
        position = np.interp(values, knots, np.arange(len(knots)))
        columns.append((1 - np.abs(position - np.arange(1, len(knots))[:, None])).clip(0))
        owners += [{parent}] * (len(knots) - 1)

    def factors(parent: int, last: int) -> list[Term]:
        terms = features.terms_of([parent])
        return terms if features.data.sizes[parent] else terms[NORMAL_SCORE : last + 1]

    families = [(pair, FIRST_BEND + 1) for pair in combinations(parents, 2)] + [
        (triple, NORMAL_SCORE) for triple in combinations(parents, 3)
    ]
    products = [
        sum(terms, ()) for group, last in families for terms in product(*(factors(each, last) for each in group))
    ]
    products.sort(key=lambda term: sum(feature for _, feature in term))
    products = list(islice(products, min(MOST_PRODUCTS, len(rows) // ROWS_A_PRODUCT)))
    owners += [{variable for variable, _ in term} for term in products]
    return np.vstack([*columns, features.matrix(products, rows)]), owners
