"""Soft interventions as part of the model: each variable that one changes gets the row's condition as a last parent."""

from dataclasses import replace

import numpy as np

from ppltrees.base.arrays import Floats
from ppltrees.scm.mechanisms.logits import Logits
from ppltrees.scm.mechanisms.predictor import Curve, Predictor
from ppltrees.scm.mechanisms.table import Table
from ppltrees.scm.mechanisms.uneven import Uneven
from ppltrees.scm.network import Network
from ppltrees.scm.variable import Variable

CONDITION = "condition"
# One standard deviation of a number is like this much in log odds.
LOG_ODDS_A_DEVIATION = 1.5


def perturbed(network: Network, strengths: Floats, random: np.random.Generator) -> Network:
    """`strengths` is (conditions, observed variables). A change moves the mean, and may alter the slopes and noise."""
    count, of_name = len(strengths), dict(zip(network.observed, strengths.T, strict=True))
    reshaping = random.choice([0, 0.4, 0.9])
    variables = [
        _changed(each, of_name[name], reshaping, random) if name in of_name and of_name[name].any() else each
        for name, each in network.variables.items()
    ]
    return Network([Variable(CONDITION, range(count), (), np.full(count, 1 / count)), *variables])


def _changed(variable: Variable, strengths: Floats, reshaping: float, random: np.random.Generator) -> Variable:
    """`reshaping` is the chance that a change reaches the slopes, and that it reaches the noise."""
    count, mechanism, position = len(strengths), variable.mechanism, len(variable.parents)
    of_slopes, of_noise = (random.random((2, count)) < reshaping) * np.minimum(strengths, 1)
    gains = 1 + of_slopes * random.uniform(-1.2, 0.7, count)
    if isinstance(mechanism, Uneven):
        shifts = strengths * random.choice([-1, 1], count) * np.where(random.random(count) < reshaping / 5, 0.1, 1)
        offsets = np.column_stack([shifts, of_noise * random.normal(0, 0.6, count)])
        mechanism = replace(mechanism, predictor=_shifted(mechanism.predictor, position, offsets, gains))
    else:
        tilts = random.normal(0, 1, (count, variable.domain.size))
        tilts -= tilts.mean(axis=1, keepdims=True)
        tilts *= LOG_ODDS_A_DEVIATION * strengths[:, None] / np.ptp(tilts, axis=1, keepdims=True)
        if isinstance(mechanism, Logits):
            mechanism = Logits(_shifted(mechanism.predictor, position, tilts, gains))
        else:
            # A tilt alone would leave an exact rule as it was.
            kept = np.minimum(gains, 1 - 0.1 * np.minimum(strengths, 1)).clip(0)[:, None]
            cells = (kept * variable.known_table()[..., None, :] + (1 - kept) / variable.domain.size) * np.exp(tilts)
            mechanism = Table(cells / cells.sum(axis=-1, keepdims=True))
    return Variable(variable.name, variable.domain, (*variable.parents, CONDITION), mechanism)


def _shifted(predictor: Predictor, position: int, offsets: Floats, gains: Floats) -> Predictor:
    """In each condition, every term is multiplied by its gain, and the outputs move by its offsets."""
    conditions = np.arange(float(len(gains)))
    gain = (Curve(position, conditions, gains[:, None]),) if (gains != 1).any() else ()
    terms = (*((*term, *gain) for term in predictor.terms), (Curve(position, conditions, offsets),))
    return Predictor(terms, np.vstack([predictor.weights, np.eye(offsets.shape[1])]))
