"""The sums of squares and products behind each continuous child's regressions."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ppltrees.base.arrays import Floats, Ints
from ppltrees.graphs.scores.terms.features import Features, Outcome, Term
from ppltrees.graphs.scores.terms.selection import SCALES, Moments

ROWS_AT_ONCE = 2048
# Children share one pass over the rows while the features that they need are no more than this.
MOST_SHARED_COLUMNS = 2000


class Extras(NamedTuple):
    """What a child has taken on: products of its parents' features, and parents that may change its noise's size."""

    products: tuple[Term, ...] = ()
    spreaders: tuple[int, ...] = ()


@dataclass(frozen=True, eq=False)
class Design:
    """One child's columns: itself on each scale, its candidates' features, and some products."""

    features: Features
    outcomes: Sequence[Outcome | None]
    candidates: tuple[int, ...]
    extras: Extras

    @property
    def products(self) -> tuple[Term, ...]:
        return self.extras.products

    @cached_property
    def terms(self) -> list[Term]:
        return [*self.features.terms_of(self.candidates), *self.products]

    def scores(self, rows: Ints) -> Floats:
        """(scales, rows)"""
        return np.array([np.zeros(len(rows)) if each is None else each.scores[rows] for each in self.outcomes])

    def matrix(self, rows: Ints) -> Floats:
        """The columns, (columns, rows), above a row of ones."""
        return np.vstack([self.scores(rows), self.features.matrix(self.terms, rows), np.ones(len(rows))])

    def sums(self, rows: Ints) -> Floats:
        """The uncentred Gram matrix of `matrix`."""
        total = np.zeros((SCALES + len(self.terms) + 1,) * 2)
        for start in range(0, len(rows), 4 * ROWS_AT_ONCE):
            block = self.matrix(rows[start : start + 4 * ROWS_AT_ONCE])
            total += block @ block.T
        return total

    def moments(self, gram: Floats, rows: Ints) -> Moments:
        """From the centred Gram matrix of these rows."""
        count, sizes = max(len(rows), 1), self.features.data.sizes
        # What is left of the fractional marginal likelihood beside the residuals' term and the weights' prices.
        constant = math.lgamma(count / 2) - count / 2 * math.log(math.pi) - math.log(count)
        constants = [
            -np.inf
            if each is None
            else constant
            + each.log_jacobians[rows].sum()
            - each.parameters * math.log(count / (1 + each.parameters) + 1) / 2
            for each in self.outcomes
        ]
        ends = SCALES + np.cumsum(self.features.counts[list(self.candidates)], dtype=np.int64)
        spans = np.full((len(sizes), 2), -1)
        spans[list(self.candidates)] = np.column_stack([ends - self.features.counts[list(self.candidates)], ends])
        first = SCALES + len(self.terms) - len(self.products)
        products = [(column, term[0][0], term[1][0]) for column, term in enumerate(self.products, first)]
        needs = np.array(products, dtype=np.int64).reshape(-1, 3)
        return Moments(
            gram,
            count,
            np.array(constants),
            spans,
            sizes == 0,
            needs,
            np.isin(np.arange(len(sizes)), self.extras.spreaders),
        )


def centred(sums: Floats) -> Floats:
    return sums[:-1, :-1] - np.outer(sums[-1, :-1], sums[-1, :-1]) / max(sums[-1, -1], 1)


def natural_sums(designs: Mapping[int, Design]) -> dict[int, Floats]:
    """Each child's `sums` over the rows that did not set it."""
    sums: dict[int, Floats] = {}
    group: dict[int, Design] = {}
    terms: dict[Term, None] = {}
    for child, design in designs.items():
        if len(terms.keys() | set(design.terms)) > MOST_SHARED_COLUMNS and group:
            sums |= _shared_sums(group, list(terms))
            group, terms = {}, {}
        group[child] = design
        terms |= dict.fromkeys(design.terms)
    return sums | _shared_sums(group, list(terms)) if group else sums


def _shared_sums(designs: Mapping[int, Design], terms: Sequence[Term]) -> dict[int, Floats]:
    """One Gram matrix over all rows, from which each child takes its part and subtracts the rows that set it."""
    features = next(iter(designs.values())).features
    data, offered = (
        features.data,
        [(child, scale) for child, design in designs.items() for scale in range(SCALES) if design.outcomes[scale]],
    )
    position = {term: at for at, term in enumerate(terms)}
    total = np.zeros((len(terms) + len(offered) + 2,) * 2)
    for start in range(0, data.rows, ROWS_AT_ONCE):
        rows = np.arange(start, min(start + ROWS_AT_ONCE, data.rows))
        scores = [outcome.scores[rows] for design in designs.values() for outcome in design.outcomes if outcome]
        block = np.vstack([features.matrix(terms, rows), *scores, np.zeros(len(rows)), np.ones(len(rows))])
        total += block @ block.T
    sums = {}
    for child, design in designs.items():
        own = [len(terms) + offered.index((child, scale)) if design.outcomes[scale] else -2 for scale in range(SCALES)]
        columns = [*own, *(position[term] for term in design.terms), -1]
        sums[child] = total[np.ix_(columns, columns)] - design.sums(np.flatnonzero(~data.natural(child)))
    return sums
