"""Whether a knot of untested links is better told as one or two hidden causes of all its members.

A latent factor links every two of its children, and in a rigid pattern (Spearman's tetrads). Where the residuals have
that pattern, a few loadings explain what would otherwise take many edges.
"""

from __future__ import annotations

import math

import networkx as nx
import numpy as np
from scipy.special import expit

from ppltrees.base.arrays import Bools, Floats
from ppltrees.graphs.hidden.families import Families

# Any three links fit some factor, so a knot has at least four members.
FEWEST_MEMBERS, MOST_MEMBERS, MOST_KNOTS = 4, 40, 200
MOST_FACTORS = 3
# No real factor is exactly linear: correlations are trusted only to this, however many rows there are.
SLACK = 0.04
# Correlations must carry this share of the knot's dependence, or they cannot speak for it.
LINEAR_SHARE = 0.8
# A pattern may make a hidden cause likely, but never sure.
MOST_CHANCE = 0.9
FITTING_ROUNDS, LEAST_UNIQUENESS = 200, 1e-3


def factor_chances(families: Families, untested: Bools, edge_price: float) -> Floats:
    """Symmetric: the chance that factors are all that join each pair. `untested` is (cause, effect)."""
    chances, graph = np.zeros(untested.shape), nx.Graph(np.argwhere(untested).tolist())
    for knot in _knots(graph)[:MOST_KNOTS]:
        inside = np.ix_(knot, knot)
        gain = _gain(families, knot, untested[inside], edge_price)
        chances[inside] = np.maximum(chances[inside], MOST_CHANCE * expit(gain))
    return chances


def _knots(graph: nx.Graph) -> list[list[int]]:
    """Groups of triangles that share sides, and the cliques within them, the largest first."""
    cliques = [each for each in nx.find_cliques(graph) if len(each) > 2]
    groups = {frozenset(each) for each in (*cliques, *nx.community.k_clique_communities(graph, 3, cliques))}
    knots = [sorted(each) for each in groups if FEWEST_MEMBERS <= len(each) <= MOST_MEMBERS]
    return sorted(knots, key=lambda knot: (-len(knot), knot))


def _gain(families: Families, knot: list[int], edges: Bools, edge_price: float) -> float:
    """The log odds, by BIC, of the best number of factors against the edges. A loading costs as much as an edge."""
    residuals, dependence = _residuals(families, knot)
    size, rows = residuals.shape
    if rows <= 4 * size or not residuals.std(axis=1).all():
        return -math.inf
    correlations = (1 - LEAST_UNIQUENESS) * np.corrcoef(residuals) + LEAST_UNIQUENESS * np.eye(size)
    if (size - _edges_loss(correlations, edges)) / 2 < LINEAR_SHARE * dependence:
        return -math.inf
    worth = 1 / (1 / rows + SLACK**2)
    price = edge_price + math.log(worth) / 2
    by_edges = worth / 2 * _edges_loss(correlations, edges) + price * edges.sum()
    loadings = {count: size * count - count * (count - 1) // 2 for count in range(1, MOST_FACTORS + 1)}
    by_factors = [
        worth / 2 * _factors_loss(correlations, count) + price * parameters
        for count, parameters in loadings.items()
        if parameters < edges.sum()
    ]
    return float(by_edges - min(by_factors, default=math.inf))


def _residuals(families: Families, knot: list[int]) -> tuple[Floats, float]:
    """(members, rows): what the causes outside the knot leave of each. States take their most shared direction.

    With it, the nats in each row that the members' own mechanisms go on to explain.
    """
    usual = [families.usual[member] for member in knot]
    rows = np.flatnonzero(np.all([families.follows(family) for family in usual], axis=0))
    outside = sorted({parent for family in usual for parent in family.parents} - set(knot))
    conditions = families.data.conditions.of_row[rows]
    shifted = {each for family in usual for each in families.shifted_in(family)}
    causes = np.vstack(
        [
            np.ones(len(rows)),
            *(conditions == each for each in shifted),
            families.features.matrix(families.features.terms_of(outside), rows),
        ]
    )
    seen = [families.prediction(family).seen[:, rows] for family in usual]
    left = np.vstack(seen)
    left = left - np.linalg.lstsq(causes @ causes.T, causes @ left.T)[0].T @ causes
    owner = np.repeat(np.arange(len(knot)), [len(each) for each in seen])
    parts = [(left[owner == member], left[owner != member]) for member in range(len(knot))]
    noises = [np.subtract(*families.prediction(family))[:, rows] for family in usual]
    dependence = sum(_log_spread(own) - _log_spread(noise) for (own, _), noise in zip(parts, noises, strict=True))
    return np.array([np.linalg.svd(own @ others.T)[0][:, 0] @ own for own, others in parts]), dependence


def _log_spread(values: Floats) -> float:
    return float(np.linalg.slogdet(values @ values.T / max(values.shape[1], 1) + 1e-6 * np.eye(len(values)))[1] / 2)


def _edges_loss(correlations: Floats, edges: Bools) -> float:
    """Twice the negative log likelihood of one row under the Gaussian model of these edges, less a constant."""
    families = (np.append(np.flatnonzero(parents), child) for child, parents in enumerate(edges.T))
    return float(sum(1 - np.log(np.linalg.inv(correlations[np.ix_(each, each)])[-1, -1]) for each in families))


def _factors_loss(correlations: Floats, count: int) -> float:
    """The same under maximum-likelihood factor analysis, by Lawley's iteration."""
    unique = 1 / np.diag(np.linalg.inv(correlations))
    for _ in range(FITTING_ROUNDS):
        roots = np.sqrt(unique)
        values, vectors = np.linalg.eigh(correlations / np.outer(roots, roots))
        loadings = roots[:, None] * vectors[:, -count:] * np.sqrt((values[-count:] - 1).clip(0))
        unique = (1 - np.square(loadings).sum(axis=1)).clip(LEAST_UNIQUENESS)
    fitted = loadings @ loadings.T + np.diag(unique)
    return float(np.linalg.slogdet(fitted)[1] + np.trace(np.linalg.solve(fitted, correlations)))
