"""Weighted samples of a world, for questions that cannot be answered exactly.

Each variable is a function of its parents and one standard normal noise. The noises lie on a randomly shifted
Korobov lattice (L'Ecuyer and Lemieux 2000), so rows are independent and each is far more even than a random sample.
Evidence weighs the points. Where that leaves few, the noises are drawn again from a normal distribution fitted to
the weights (adaptive importance sampling, with a defensive share of the prior as in Hesterberg 1995).
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from ppltrees.base.arrays import Floats
from ppltrees.base.seeds import child_seed
from ppltrees.scm.domain import Codes
from ppltrees.scm.draws import ancestry
from ppltrees.scm.queries.batches import Node, is_noiseless
from ppltrees.scm.queries.evidence import Between, Known, Points, drawn_between, log_likelihood, normalised
from ppltrees.scm.queries.noiseless import solved

# For each number of points, the multiplier whose pairs of nearby dimensions are the most even, by a full search.
LATTICES = {1021: 462, 8191: 1593}
# The proposal is refitted until this share of the points is effective, or it has stopped gaining.
ENOUGH, MOST_ROUNDS, PATIENCE = 0.25, 30, 4
# One point in this many comes from the prior, which bounds every weight.
DEFENSIVE = 8


class Noise:
    """The noise of each variable, (rows, points). Worlds that are given the same object share their noises."""

    def __init__(self, rows: int, points: int, random: np.random.Generator) -> None:
        self.rows, self.points, self._seed = rows, points, child_seed(random)
        self._dimensions: dict[str, int] = {}

    def __call__(self, name: str, turn: int = 0) -> Floats:
        """Each `turn` shifts the lattice anew."""
        from scipy.special import ndtri

        dimension = self._dimensions.setdefault(name, len(self._dimensions))
        lattice = np.arange(self.points) * pow(LATTICES[self.points], dimension, self.points) % self.points
        shifts = np.random.default_rng([self._seed, dimension, turn]).random((self.rows, 1))
        # Folding the shifted lattice makes the integrand periodic, which is what a lattice rule is best at.
        levels = np.abs(np.abs(2 * (lattice / self.points + shifts) - 2) - 1)
        return np.asarray(ndtri(levels.clip(1e-16, 1 - 1e-16)))


def sampled_points(nodes: Sequence[Node], known: Known, noise: Noise) -> Points:
    def weigh(proposed: dict[str, Floats]) -> tuple[dict[str, Codes], Floats]:
        @cache
        def scores(name: str) -> Floats:
            return proposed[name] if name in proposed else noise(name)

        def run(pivots: dict[str, Floats]) -> tuple[dict[str, Codes], Floats]:
            return _run(nodes, replace(known, seen={**known.seen, **pivots}), scores)

        values, log_weights = solved(nodes, known, run)
        return values, np.broadcast_to(log_weights, (noise.rows, noise.points))

    values, log_weights = weigh({})
    if known.seen and _effective_share(log_weights) < ENOUGH:
        causes = ancestry({node.name: node.variable for node in nodes}, known.seen, cut=known.set)
        fixed = known.values()
        names = [each.name for each in causes if each.name not in fixed and not is_noiseless(each)]
        if names:
            values, log_weights = _adapted(weigh, names, noise, values, log_weights)
    weights, log_total = normalised(log_weights)
    return Points(values, weights, log_total - np.log(noise.points))


def _run(nodes: Sequence[Node], known: Known, noise: Callable[[str], Floats]) -> tuple[dict[str, Codes], Floats]:
    """Likelihood weighting. A noiseless variable takes the value that its parents give it, whatever was seen."""
    values, log_weights = known.values(), np.zeros((1, 1))
    for node in nodes:
        seen, noiseless = known.seen.get(node.name), is_noiseless(node.variable)
        if isinstance(seen, Between):
            values[node.name], log_mass = drawn_between(node, seen, noise(node.name), values)
            log_weights = log_weights + log_mass
            continue
        if seen is not None:
            log_weights = log_weights + log_likelihood(node, values)
        if seen is None or noiseless:
            values[node.name] = node.value_at(np.zeros((1, 1)) if noiseless else noise(node.name), values)
    return values, log_weights


def _adapted(
    weigh: Callable[[dict[str, Floats]], tuple[dict[str, Codes], Floats]],
    names: list[str],
    noise: Noise,
    values: dict[str, Codes],
    log_weights: Floats,
) -> tuple[dict[str, Codes], Floats]:
    """The best of several rounds, each drawing the noises of `names` nearer to where the evidence puts them."""
    scores = np.stack([noise(name) for name in names], axis=-1)
    best, best_share, stalled = (values, log_weights), _effective_share(log_weights), 0
    defended = np.arange(noise.points) % DEFENSIVE == 0
    identity = np.eye(len(names))
    spread = identity
    for turn in range(1, MOST_ROUNDS + 1):
        weights = _tempered(log_weights)
        centre = weights[:, None, :] @ scores
        deviations = scores - centre
        fitted = (deviations * weights[..., None]).transpose(0, 2, 1) @ deviations
        # The last spread counts for as many points as there are dimensions, so that a few cannot collapse it.
        kept = (len(names) / (len(names) + _effective_points(weights)))[:, None, None]
        before = np.linalg.slogdet(spread)[1]
        spread = kept * spread + (1 - kept) * fitted
        root = np.linalg.cholesky(spread + 1e-14 * identity)
        # Points that had shaped the proposal would bias the answer.
        standard = np.stack([noise(name, turn) for name in names], axis=-1)
        scores = np.where(defended[:, None], standard, centre + standard @ root.transpose(0, 2, 1))
        whitened = (scores - centre) @ np.linalg.inv(root).transpose(0, 2, 1)
        log_volume = np.log(np.diagonal(root, axis1=1, axis2=2)).sum(axis=1, keepdims=True)
        log_ratio = ((scores**2).sum(axis=-1) - (whitened**2).sum(axis=-1)) / 2 - log_volume
        values, log_weights = weigh(dict(zip(names, np.moveaxis(scores, -1, 0), strict=True)))
        log_weights = log_weights - np.logaddexp(np.log(defended.mean()), np.log1p(-defended.mean()) + log_ratio)
        share, narrowing = _effective_share(log_weights), np.mean(before - 2 * log_volume) > 1
        stalled = 0 if share > 1.2 * best_share or narrowing else stalled + 1
        if share > best_share:
            best, best_share = (values, log_weights), share
        if best_share >= ENOUGH or stalled == PATIENCE:
            break
    return best


def _tempered(log_weights: Floats) -> Floats:
    """The weights raised to the highest power, up to 1, that leaves enough effective points to fit a proposal to."""
    allowed = np.isfinite(log_weights).sum(axis=1)
    wanted = np.minimum(log_weights.shape[1] * ENOUGH / 4, allowed / 2)
    low, high = np.full((len(log_weights), 1), -40.0), np.zeros((len(log_weights), 1))
    for _ in range(10):  # Bisection on the log of the power.
        middle = (low + high) / 2
        enough = (_effective_points(normalised(log_weights * np.exp(middle))[0]) >= wanted)[:, None]
        low, high = np.where(enough, middle, low), np.where(enough, high, middle)
    return normalised(log_weights * np.exp(high))[0]


def _effective_points(weights: Floats) -> Floats:
    squares = (weights**2).sum(axis=-1)
    return np.divide(1, squares, out=np.zeros_like(squares), where=squares > 0)  # type: ignore[no-any-return]


def _effective_share(log_weights: Floats) -> float:
    return float(np.mean(_effective_points(normalised(log_weights)[0])) / log_weights.shape[1])
