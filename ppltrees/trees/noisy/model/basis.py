"""Features of a setting: products of contrasts between each input's levels, as in an analysis of variance.

With independent normal weights they make a Gaussian process with a product kernel (Duvenaud, Nickisch and Rasmussen,
2011). Kept as weights on features, and not on the trials, the process can be saved without any of its rows.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ppltrees.base.arrays import Floats, Ints
from ppltrees.base.compiling import compiled
from ppltrees.scm.domain import Domain
from ppltrees.trees.noisy.model.levels import marks_of

# Cosines with weights that fall as 1 / frequency are Brownian motion. This many hold nine tenths of its variance.
MOST_COSINES = 8
# The features of this many rows stay in the processor's cache.
ROWS_IN_CACHE = 128


class Basis:
    """Contrast 0 is the constant. A term is a row of the contrasts to multiply, filled up with that one."""

    def __init__(self, domains: Sequence[Domain]) -> None:
        self._contrasts = [_contrasts(domain) for domain in domains]
        # The input of each contrast but the constant.
        self.inputs = np.repeat(np.arange(len(domains)), [each.shape[1] for each in self._contrasts])

    def __len__(self) -> int:
        return 1 + len(self.inputs)

    def features(self, terms: Ints, settings: Ints) -> Floats:
        """(terms, rows)."""
        columns = (table[settings[:, input]].T for input, table in enumerate(self._contrasts))
        contrasts = np.vstack([np.ones(len(settings)), *columns])
        return _products(np.ascontiguousarray(terms), np.ascontiguousarray(contrasts))

    def sums(self, terms: Ints, weights: Floats, settings: Ints) -> Floats:
        """(draws, rows): the features summed by each row of `weights`."""
        starts = range(0, max(len(settings), 1), ROWS_IN_CACHE)
        return np.hstack([weights @ self.features(terms, settings[at : at + ROWS_IN_CACHE]) for at in starts])

    def membership(self, terms: Ints) -> Floats:
        """(terms, inputs): 1 where the term reads the input."""
        reads = np.zeros((len(terms), len(self._contrasts) + 1))
        reads[np.arange(len(terms))[:, None], np.append(-1, self.inputs)[terms]] = 1
        return reads[:, :-1]

    def strongest_terms(self, log_weights: Floats, most: int) -> Ints:
        """The terms with most variance, when each input multiplies a term's by its weight, which is below 1."""
        terms, sizes = np.zeros((1, 1), np.int64), np.zeros(1)
        for input in np.argsort(-log_weights, kind="stable"):
            own = 1 + np.flatnonzero(self.inputs == input)
            longer = np.column_stack([np.tile(own, len(terms)), terms.repeat(len(own), axis=0)])
            longer_sizes = (sizes[:, None] + log_weights[input] + self._log_variances[own - 1]).ravel()
            terms, sizes = np.vstack([np.pad(terms, ((0, 0), (0, 1))), longer]), np.append(sizes, longer_sizes)
            kept = np.argsort(-sizes, kind="stable")[:most]
            terms, sizes = terms[kept][:, : max(1, (terms[kept] > 0).sum(axis=1).max())], sizes[kept]
        return terms

    @cached_property
    def _log_variances(self) -> Floats:
        return np.asarray(np.log(np.concatenate([(each**2).mean(axis=0) for each in self._contrasts])))


@compiled
def _products(terms: Ints, contrasts: Floats) -> Floats:
    products = np.empty((len(terms), contrasts.shape[1]))
    for term in range(len(terms)):
        product, first = products[term], contrasts[terms[term, 0]]
        for row in range(len(product)):
            product[row] = first[row]
        for factor in terms[term, 1:]:
            other = contrasts[factor]
            for row in range(len(product) if factor else 0):
                product[row] *= other[row]
    return products


def _contrasts(domain: Domain) -> Floats:
    """(levels, contrasts), with a total variance of 1: cosines along ordered levels, and Helmert's between others."""
    levels, steps = np.arange(domain.size)[:, None], np.arange(1, domain.size)
    if domain.ordered:
        middles = (marks_of(domain)[:, None] * (domain.size - 1) + 0.5) / domain.size
        contrasts = (np.cos(np.pi * middles * steps) / steps)[:, :MOST_COSINES]
    else:
        contrasts = ((levels < steps) - steps * (levels == steps)) / np.sqrt(steps * (steps + 1))
    return np.asarray(contrasts / (np.sqrt((contrasts**2).sum(axis=1).mean()) or 1.0))
