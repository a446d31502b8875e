"""A weighted sum as a user writes it, which becomes a regression or logits once the parents' domains are known."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ppltrees.base.errors import InputError
from ppltrees.scm.domain import Domain, State
from ppltrees.scm.mechanisms.base import Mechanism
from ppltrees.scm.mechanisms.logits import Logits
from ppltrees.scm.mechanisms.predictor import Curve, Predictor
from ppltrees.scm.mechanisms.regression import Regression

# A parent's slope, or what each of its states adds.
Weight = float | tuple[tuple[State, float], ...]


@dataclass(frozen=True)
class Formula:
    """With no `noise`, the sum is the log odds of the second of two states."""

    weights: tuple[Weight, ...]
    intercept: float
    noise: float | None = None

    def bound(self, name: str, domain: Domain, parents: Mapping[str, Domain]) -> Mechanism:
        terms, weights = [], [self.intercept]
        for position, (parent, weight) in enumerate(zip(parents, self.weights, strict=True)):
            curve, slopes = _term(name, position, parent, parents[parent], weight)
            terms.append((curve,))
            weights += slopes
        column = np.array(weights)[:, None]
        if self.noise is None:
            return Logits(Predictor(tuple(terms), np.hstack([np.zeros_like(column), column])))
        return Regression(Predictor(tuple(terms), column), self.noise)


def _term(name: str, position: int, parent: str, domain: Domain, weight: Weight) -> tuple[Curve, list[float]]:
    knots = np.arange(max(domain.size, 2), dtype=np.float64)
    if isinstance(weight, tuple):
        if not domain.is_discrete:
            raise InputError(f"{parent!r} is continuous, so its weight in {name!r} is one number")
        codes = [domain.code(state, parent) for state, _ in weight]
        return Curve(position, knots, np.eye(len(knots))[:, codes]), [added for _, added in weight]
    if domain.is_discrete and domain.numbers is None:
        example = dict.fromkeys((domain.states or ())[:2], 0.0)
        raise InputError(f"the states of {parent!r} are text, so give {name!r} a weight for each, as in {example}")
    return Curve(position, knots, np.resize(domain.numbers or knots, (len(knots), 1))), [weight]
