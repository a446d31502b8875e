"""A broad prior over mechanisms that sum curves of their parents: regressions for numbers, and logits for states.

Its numbers are that prior itself, chosen to be wide and fitted to nothing.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from ppltrees.base.arrays import Floats
from ppltrees.scm.domain import NUMBERS, Codes
from ppltrees.scm.mechanisms.logits import Logits
from ppltrees.scm.mechanisms.predictor import Curve, Predictor
from ppltrees.scm.mechanisms.regression import Scale
from ppltrees.scm.mechanisms.uneven import Uneven
from ppltrees.scm.variable import Variable
from ppltrees.simulation.varied_graphs import Families, log_uniform

# Each term is standardised on a trial run of this many rows, so that every parent matters about as much as intended.
PILOT_ROWS = 256
# Curves of a parent turn at these of its normal scores. Shapes of noise, and scales, reach further into the tails.
CURVE_SCORES, SCALE_SCORES = np.linspace(-2.6, 2.6, 21), np.linspace(-4.5, 4.5, 37)
_CURVE_ROWS = (ndtr(CURVE_SCORES) * PILOT_ROWS).astype(int)
# Without a limit, variance that builds up along a chain soon makes every link exact.
MOST_BUILD_UP = 8.0


@dataclass(frozen=True)
class Style:
    """What one system's mechanisms have in common.

    `noise` is relative to a typical parent's effect, whose log varies by `variety`. With `builds_up`, a parent with
    more variance has a larger effect. The others are the chance that a term or a variable is of that kind.
    """

    noise: float
    variety: float
    builds_up: bool
    weak: float
    positive: float
    curved: float
    interacting: float
    uneven: float
    shaped_noise: float
    flat_roots: float
    scaled: float

    @classmethod
    def drawn(cls, random: np.random.Generator) -> Style:
        def sometimes(chance: float, most: float = 1.0) -> float:
            return min(most, random.uniform(0.1, 1.3) * most) * (random.random() < chance)

        noise = log_uniform(0.6, 2.2, random) if random.random() < 0.72 else log_uniform(0.04, 0.6, random)
        return cls(
            noise,
            variety=log_uniform(0.15, 1.1, random),
            builds_up=random.random() < 0.22,
            weak=sometimes(0.2, 0.3),
            positive=0.5 + sometimes(0.4, 0.5),
            curved=sometimes(0.62),
            interacting=sometimes(0.5),
            uneven=sometimes(0.35),
            shaped_noise=sometimes(0.5),
            flat_roots=sometimes(0.25),
            scaled=sometimes(0.38),
        )


def summed_variables(states: list[int], families: Families, random: np.random.Generator) -> list[Variable]:
    """`states` is 0 for a number."""
    system = _System(states, Style.drawn(random), random)
    return [system.add(parents) for parents in families]


class _System:
    """Variables are added in causal order, and each is run on the pilot rows of those before it."""

    def __init__(self, states: list[int], style: Style, random: np.random.Generator) -> None:
        self.states, self.style, self.random = states, style, random
        self.pilot: list[Codes] = []
        self.spreads: list[float] = []

    def add(self, parents: list[int]) -> Variable:
        child = len(self.pilot)
        states, columns = self.states[child], [self.pilot[parent] for parent in parents]
        mechanism = self._logits(parents, states) if states else self._regression(parents)
        self.pilot.append(mechanism.quantile(self.random.random(PILOT_ROWS), columns))
        return Variable(f"x{child}", range(states) if states else NUMBERS, [f"x{each}" for each in parents], mechanism)

    def _happens(self, chance: float) -> bool:
        return bool(self.random.random() < chance)

    def _regression(self, parents: list[int]) -> Uneven:
        style, random = self.style, self.random
        terms, strengths, features = self._terms(parents, 1)
        signal, noise = strengths @ features, style.noise * math.exp(random.normal(0, 0.3)) if parents else 1.0
        spread = math.hypot(signal.std(), noise)
        weights = np.zeros((1 + len(terms), 2))
        weights[0], weights[1:, 0] = (-signal.mean() / spread, math.log(noise / spread)), strengths / spread
        if parents and self._happens(style.uneven):
            # The noise grows with the whole sum, as a count's does, or else with one term.
            along = strengths / (signal.std() + 1e-9) if self._happens(0.5) else np.eye(len(terms))[0]
            weights[1:, 1] = random.uniform(0.1, 0.6) * along
        self.spreads.append(min(spread / noise, MOST_BUILD_UP) if style.builds_up else 1.0)
        flat = not parents and self._happens(style.flat_roots)
        shape = _noise_shape(random, flat) if flat or self._happens(style.shaped_noise) else None
        scale = _scale(random) if not flat and self._happens(style.scaled) else None
        return Uneven(Predictor(terms, weights), shape, scale)

    def _logits(self, parents: list[int], states: int) -> Logits:
        """Graded states follow one sum. Others each have their own, in which a parent may have several curves."""
        random, graded = self.random, states == 2 or self._happens(0.3)
        terms, strengths, features = self._terms(parents, 1 if graded else min(states - 1, int(random.integers(1, 6))))
        sharpness = min(1.6 / self.style.noise, 4.0) * math.exp(random.normal(0, 0.3))
        if graded:
            grades = (np.arange(states) - (states - 1) / 2) / math.sqrt(states - 1)
            weights, offsets = np.outer(strengths, grades), -(grades**2) * (sharpness * strengths @ features).std() / 2
        else:
            weights, offsets = strengths[:, None] * random.normal(0, 0.75, (len(strengths), states)), np.zeros(states)
        weights *= sharpness
        offsets += random.normal(0, log_uniform(0.2, 1.2, random), states) - features.mean(axis=1) @ weights
        self.spreads.append(1.0)
        return Logits(Predictor(terms, np.vstack([offsets, weights])))

    def _terms(self, parents: list[int], curves: int) -> tuple[tuple[tuple[Curve, ...], ...], Floats, Floats]:
        """`curves` terms for each parent and some products; their weights; and their values in the pilot rows."""
        style, random = self.style, self.random
        curved = style.curved if self._happens(0.5) else float(self._happens(style.curved))
        strengths = np.exp(random.normal(0, style.variety, len(parents))) * [self.spreads[each] for each in parents]
        strengths *= np.where(random.random(len(parents)) < style.weak, random.uniform(0.02, 0.25, len(parents)), 1)
        strengths *= np.where(random.random(len(parents)) < style.positive, 1, -1) / math.sqrt(curves)
        made = [[self._curve(at, each, curved)] for at, each in enumerate(parents) for _ in range(curves)]
        weights = np.repeat(strengths, curves).tolist()
        if len(parents) > 1 and self._happens(style.interacting):
            for _ in range(curves * random.integers(1, 1 + max(1, len(parents) * 2 // 3))):
                members = random.permutation(len(parents))[: 2 + self._happens(0.15)].tolist()
                made.append([self._curve(at, parents[at], 0.4, levels_off=True) for at in members])
                weights.append(np.abs(strengths[members]).min() * random.uniform(0.2, 1.5) * random.choice([-1, 1]))
        features = np.array([math.prod(values for _, values in term) for term in made]).reshape(len(made), PILOT_ROWS)
        return tuple(tuple(curve for curve, _ in term) for term in made), np.array(weights), features

    def _curve(self, position: int, parent: int, curved: float, levels_off: bool = False) -> tuple[Curve, Floats]:
        """A standardised curve of the parent, and its values in the pilot rows.

        Those in a product level off past the pilot's range, or else a chain of them would overflow.
        """
        column, states, random = self.pilot[parent], self.states[parent], self.random
        knots, first = np.unique(np.sort(column)[_CURVE_ROWS], return_index=True)
        if states:
            knots = np.arange(float(states))
            heights = random.permutation(knots) + random.normal(0, 0.15 * states, states)
        elif len(knots) < 2:
            knots, heights = knots + np.arange(2.0), np.zeros(2)
        else:
            standard = (knots - column.mean()) / column.std()
            # A parent with a long tail often acts through its logarithm, which its normal score resembles.
            ranked = np.abs(standard).max() > 3.5 and self._happens(0.6)
            points = CURVE_SCORES[first] if ranked else standard
            heights = _bent(points, random) if self._happens(curved) else points
            if heights is standard:
                knots, heights = knots[[0, -1]], heights[[0, -1]]
            if levels_off:
                margin = knots[-1] - knots[0]
                knots, heights = (
                    np.r_[knots[0] - margin, knots, knots[-1] + margin],
                    np.r_[heights[0], heights, heights[-1]],
                )
        values = np.interp(column, knots, heights)
        # A state or a tail that the pilot rows missed must not be blown up to make the rest vary.
        centre, spread = values.mean(), max(values.std(), 0.08 * np.ptp(heights), 1e-9)
        return Curve(position, knots, (heights[:, None] - centre) / spread), (values - centre) / spread


def _bent(points: Floats, random: np.random.Generator) -> Floats:
    """A saturating, a growing or a folded curve, or a random one that is smooth."""
    kind, moved = random.random(), points - random.normal(0, 0.6)
    if kind < 0.25:
        return np.asarray(np.tanh(moved * log_uniform(0.4, 3, random)))
    if kind < 0.45:
        return np.asarray(np.logaddexp(0, moved * log_uniform(0.7, 5, random) * random.choice([-1, 1])))
    if kind < 0.57:
        return np.asarray(np.abs(moved) ** random.uniform(1, 2))
    waves = np.cos(random.normal(0, log_uniform(0.5, 2, random), (4, 1)) * points + random.uniform(0, math.tau, (4, 1)))
    return np.asarray(random.normal(0, 1, 4) @ waves + random.normal(0, 0.5) * points)


def _noise_shape(random: np.random.Generator, flat: bool) -> Scale:
    """Uniform, with two modes, or skewed and heavy in the tails as Tukey's g-and-h distributions are."""
    scores, kind = SCALE_SCORES, 0.0 if flat else random.random()
    if kind < 0.22:
        values = ndtr(scores) + 1e-6 * scores
    elif kind < 0.3:
        values = scores + random.uniform(0.5, 2) * np.tanh(4 * (scores - random.normal(0, 0.6)))
    else:
        skew, tails = random.normal(0, 0.5) if random.random() < 0.6 else 1e-3, random.uniform(-0.1, 0.3)
        values = np.expm1(skew * scores) / skew * np.exp(max(tails, 0) * scores**2 / 2)
    density = np.exp(-(scores**2) / 2) / np.exp(-(scores**2) / 2).sum()
    centred = values - density @ values
    return Scale(scores, centred / math.sqrt(density @ centred**2))


def _scale(random: np.random.Generator) -> Scale:
    """Log-normal, saturating, cut off at a floor, or in whole counts."""
    scores, kind, growth = SCALE_SCORES, random.random(), log_uniform(0.25, 1.4, random)
    if kind < 0.4:
        return Scale(scores, np.exp(growth * scores))
    if kind < 0.55:
        return Scale(scores, np.tanh(growth * (scores - random.normal(0, 0.7))) + 1e-3 * scores)
    if kind < 0.8:
        return Scale(scores, np.expm1(random.uniform(0.05, 1.2) * (scores - random.uniform(-1.5, 0.8))).clip(0))
    steps = np.arange(1.0, 200)
    risers = np.log(steps / log_uniform(2, 15, random)) / min(growth, 0.9)
    return Scale(np.add.outer(risers, [-1e-6, -1e-9, 0, 1e-6]).ravel(), np.add.outer(steps, [-1, -1, 0, 0]).ravel())
