"""The evidence for a discrete variable whose parents add up on the scale of log odds."""

from __future__ import annotations

from functools import cache

import numpy as np
from scipy.linalg import helmert
from scipy.special import gammaln

from ppltrees.base.arrays import Bools, Floats, Ints
from ppltrees.graphs.parent_sets import Parents, descendants, members, membership
from ppltrees.graphs.scores.base import Family, Refinement, Regimes, Review
from ppltrees.graphs.scores.laplace import INTERCEPT_SPREAD, Fit, LaplaceScore, Slopes
from ppltrees.graphs.scores.terms.features import Singles
from ppltrees.scm.mechanisms.logits import Logits, LogitsPosterior
from ppltrees.scm.mechanisms.predictor import Predictor

# Among discrete variables, logits are tried only where a table would have fewer rows than this for each cell,
# and taken on only if they would add this many nats to the best graph.
ROWS_A_CELL, DECISIVE_GAIN = 25, 4.0


@cache
def _contrasts(states: int) -> Floats:
    """(outputs, states): orthonormal, so that the prior treats every state alike."""
    return np.asarray(helmert(states))


class Softmax:
    own_parameters = 0

    def __init__(self, codes: Ints, states: int) -> None:
        self.contrasts = _contrasts(states).astype(np.float32)
        self.seen = self.contrasts.take(codes, axis=1)
        shares = (np.bincount(codes, minlength=states) + 1) / (len(codes) + states)
        self.null_outputs: Floats = np.asarray(self.contrasts @ np.log(shares), np.float64)
        self.null_curvature: Floats = self.contrasts @ (np.diag(shares) - np.outer(shares, shares)) @ self.contrasts.T

    def probabilities(self, outputs: Singles) -> tuple[Singles, Singles]:
        """(states, rows), and the log of each row's normaliser."""
        logits = self.contrasts.T @ outputs
        peak = logits.max(axis=0)
        odds = np.exp(logits - peak)
        total = odds.sum(axis=0)
        return odds / total, peak + np.log(total)

    def __call__(self, outputs: Singles, own: Floats) -> Slopes:
        probabilities, normalisers = self.probabilities(outputs)
        value = (np.einsum("or,or->r", self.seen, outputs) - normalisers).sum(dtype=np.float64)
        return Slopes(value, self.seen - self.contrasts @ probabilities, own)

    def curvature(self, outputs: Singles, own: Floats) -> tuple[Singles, Floats]:
        probabilities = self.probabilities(outputs)[0]
        row_weights = (1 - np.einsum("sr,sr->r", probabilities, probabilities)).clip(0)
        by_state = np.diag(probabilities.sum(axis=1)) - probabilities @ probabilities.T
        return row_weights, self.contrasts @ by_state @ self.contrasts.T / max(row_weights.sum(), 1e-9)


class LogitScore(LaplaceScore):
    """A child may have logits whenever a parent is continuous. Once it is in `_products`, it may with any two."""

    def serves(self, child: int) -> bool:
        return self.data.sizes[child] > 1 and (child in self._products or not self.data.is_discrete)

    def likelihood(self, child: int, rows: Ints) -> Softmax:
        return Softmax(self.data.columns[child][rows], int(self.data.sizes[child]))

    def fit(self, family: Family, rows: Bools) -> LogitsPosterior:
        fit, contrasts = self._fit(family, np.flatnonzero(rows)), _contrasts(int(self.data.sizes[family.child]))
        spreads = np.append(INTERCEPT_SPREAD, self._spreads(fit.terms))[:, None]
        predictor = Predictor(self.features.curves_of(fit.terms, family.parents), spreads * fit.weights @ contrasts)
        across_states = contrasts.T @ fit.by_output[1]
        return LogitsPosterior(Logits(predictor), spreads * fit.by_feature[1], fit.precisions**-0.5, across_states)

    def extensions(self, child: int, bases: Parents, wanted: Bools, regimes: Regimes) -> Floats:
        """With one discrete parent, or none, logits are only a table by another name."""
        held, continuous = membership(bases, wanted.shape[1]), self.data.sizes == 0
        change = np.where(held, -1, 1) * (np.arange(wanted.shape[1]) != child)
        numbers = (held & continuous).sum(axis=1, keepdims=True) + change * continuous
        several = (held.sum(axis=1, keepdims=True) + change > 1) & (child in self._products)
        return super().extensions(child, bases, wanted & ((numbers > 0) | several), regimes)

    def shift_evidence(self, family: Family, regimes: Regimes, conditions: Bools) -> Floats:
        """A shift multiplies the odds of each state. Its evidence is that of the counts, against those expected."""
        of_row, codes, states = (
            self.data.conditions.of_row,
            self.data.columns[family.child],
            self.data.sizes[family.child],
        )
        outputs = self._usual_outputs(self._fitted(family, regimes.tobytes()))
        probabilities = Softmax(codes, int(states)).probabilities(outputs)[0] + 1e-12
        usual = np.bincount(of_row, np.log(probabilities[codes, np.arange(len(codes))]), len(regimes))
        seen = np.bincount(of_row * states + codes, minlength=len(regimes) * states).reshape(-1, states)
        expected = np.column_stack([np.bincount(of_row, each, len(regimes)) for each in probabilities]) + 1e-12
        free = gammaln(seen + 1).sum(axis=1) + gammaln(states) - gammaln(seen.sum(axis=1) + states)
        fixed = (seen * np.log(expected / expected.sum(axis=1, keepdims=True))).sum(axis=1)
        return np.column_stack([usual, usual + free - fixed])

    def refine(self, review: Review) -> Refinement:
        hints: list[Family] = []
        if self.prior.strength is None and (review.graph >= 0).any():
            below = descendants(review.graph)
            for child in np.flatnonzero(self.data.sizes > 1).tolist():
                if child not in self._products:
                    hints += self._where_tables_fall_short(child, review, below[child])
        found = super().refine(review)
        found.hints.extend(hints)
        return found

    def _addition_gains(self, fit: Fit) -> Floats:
        """The score test knows no limit, but the likelihood cannot pass 1."""
        gains, room = super()._addition_gains(fit), max(-fit.slopes.value, 1e-9)
        return np.where(gains > 0, -room * np.expm1(-gains.clip(0) / room), gains)

    def _where_tables_fall_short(self, child: int, review: Review, below: Bools) -> list[Family]:
        """Try more causes beside those that the child has, and try its effects as causes."""
        parents, sizes = members(review.graph[child]), self.data.sizes.astype(float)
        effects = np.flatnonzero((review.graph == child).any(axis=1)).tolist()
        hints = []
        for base in dict.fromkeys([parents, tuple(sorted({*parents, *effects}))]):
            cells = sizes[[child, *base]].prod() * (sizes[sizes > 0].min() if base == parents else 1)
            if not base or cells * ROWS_A_CELL < self.data.natural(child).sum():
                continue
            fit = self._fitted(Family(child, base), review.regimes[child].tobytes())
            price = np.diff(self.prior.log_size_weights(len(sizes)))[len(base)]
            additions = self._addition_gains(fit) + price
            additions[[*base, *np.flatnonzero(below)]] = 0
            given_up = review.evidence[child] + review.edge_gains[list(base), child].sum()
            if fit.evidence + price * (len(base) - len(parents)) + additions.max() - given_up > DECISIVE_GAIN:
                self._products[child] = ()
                hints.append(Family(child, base))
        return hints
