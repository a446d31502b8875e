"""Quick looks that keep the additive scores small: which variables could be parents, and which products are needed."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ppltrees.base.arrays import Floats, Ints
from ppltrees.graphs.scores.base import Family
from ppltrees.graphs.scores.terms.features import FIRST_BEND, Features, Term

MOST_ROWS = 8000
# The standard errors that a product must show, by how many of its two variables are parents already.
# There are about n², n and 1 such products, and these admit few by chance.
PRODUCT_THRESHOLDS = np.array([4.8, 4.0, 3.2])
MOST_NEW_PRODUCTS = 8
SPREADER_THRESHOLD, MOST_NEW_SPREADERS = 4.5, 4
# One wild row must not make or hide a product.
MOST_DEVIATIONS = 4.0


def some_rows(rows: Ints, most: int = MOST_ROWS) -> Ints:
    """The same ones at every call."""
    return rows if len(rows) <= most else np.sort(np.random.default_rng(0).choice(rows, most, replace=False))


def likely_parents(features: Features, most: int) -> list[list[int]]:
    """For each variable, the `most` others that tell most about it, alone or given all the rest."""
    size = len(features.counts)
    if most >= size - 1:
        return [[other for other in range(size) if other != child] for child in range(size)]
    terms = [*features.leading, *_first_bends(features, range(size))]
    owners = np.array([term[0][0] for term in terms])
    matrix = features.matrix(terms, some_rows(np.arange(features.data.rows)))
    matrix -= matrix.mean(axis=1, keepdims=True)
    # The ridge keeps the inverse sensible when there are more features than rows.
    covariance = (matrix @ matrix.T).astype(np.float64) + len(terms) * np.eye(len(terms))
    ranks = []
    for products in (np.linalg.inv(covariance), covariance):
        strength = np.zeros((size, size))
        np.maximum.at(strength, (owners[:, None], owners), products**2 / np.outer(*[np.diag(products)] * 2))
        np.fill_diagonal(strength, -1)
        ranks.append(np.argsort(np.argsort(-strength, axis=1, kind="stable"), axis=1))
    return np.sort(np.argsort(np.minimum(*ranks), axis=1, kind="stable")[:, :most]).tolist()  # type: ignore[no-any-return]


def needed_products(
    features: Features, family: Family, candidates: Sequence[int], known: Sequence[Term], residuals: Floats, rows: Ints
) -> list[Term]:
    """Products of two features that go with the `residuals`, (outputs, rows), by a test that allows uneven noise."""
    chosen = set(candidates)
    terms = [*(term for term in features.leading if term[0][0] in chosen), *_first_bends(features, family.parents)]
    if len(terms) < 2:
        return []
    owners = np.array([term[0][0] for term in terms])
    matrix = features.matrix(terms, rows)
    matrix -= matrix.mean(axis=1, keepdims=True)
    squares, deviations = matrix**2, np.zeros((len(terms), len(terms)))
    for residual in residuals.astype(np.float32):
        bound = MOST_DEVIATIONS * residual.std()
        residual = residual.clip(-bound, bound)
        residual -= residual.mean()
        errors = np.sqrt((squares * (residual**2 + residual.var() / 10)) @ squares.T + 1e-30)
        deviations = np.maximum(deviations, np.abs((matrix * residual) @ matrix.T) / errors)
    is_parent = np.isin(owners, family.parents).astype(int)
    first, second = np.nonzero(
        (deviations > PRODUCT_THRESHOLDS[is_parent[:, None] + is_parent]) & (owners[:, None] < owners)
    )
    # Parents first: the products of their stand-ins and effects go with the same residuals.
    order = np.lexsort((-deviations[first, second], -(is_parent[first] & is_parent[second])))
    products = (terms[first[each]] + terms[second[each]] for each in order)
    return [term for term in products if term not in known][:MOST_NEW_PRODUCTS]


def needed_spreaders(features: Features, candidates: Sequence[int], residuals: Floats, rows: Ints) -> list[int]:
    """The variables that go most clearly with the size of the residuals."""
    chosen = set(candidates)
    terms = [*(term for term in features.leading if term[0][0] in chosen), *_first_bends(features, candidates)]
    # Ranks, so that heavy tails count for no more than light ones.
    sizes = np.argsort(np.argsort(np.abs(residuals - np.median(residuals)))) - (len(rows) - 1) / 2
    matrix = features.matrix(terms, rows)
    deviations = np.abs(matrix @ sizes) / (matrix.std(axis=1) * np.linalg.norm(sizes) + 1e-9)
    clear = [terms[each][0][0] for each in np.argsort(-deviations) if deviations[each] > SPREADER_THRESHOLD]
    return list(dict.fromkeys(clear))[:MOST_NEW_SPREADERS]


def _first_bends(features: Features, variables: Sequence[int]) -> list[Term]:
    bent = (each for each in variables if not features.data.sizes[each] and features.counts[each] > FIRST_BEND)
    return [((variable, FIRST_BEND),) for variable in bent]
