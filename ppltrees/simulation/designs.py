"""A broad prior over experiments: what each condition is said to do, and what it really does.

Its numbers are that prior itself, chosen to be wide and fitted to nothing.
"""

from typing import NamedTuple

import numpy as np

from ppltrees.base.arrays import Bools, Floats, Ints
from ppltrees.simulation.varied_graphs import log_uniform

MOST_SOFT_CONDITIONS = 48


class Design(NamedTuple):
    """The arrays are (conditions, variables), and the first condition does nothing. Some may have no rows.

    `hard`, `soft` and `unknown` are as declared. In truth the `forced` variables are set, and others change by
    `strengths`, in standard deviations.
    """

    of_row: Ints
    hard: Bools
    soft: Bools
    unknown: Bools
    forced: Bools
    strengths: Floats


def perfect_design(rows: int, size: int, random: np.random.Generator) -> Design:
    """Nothing is set; or one variable a row, from all or from some; or several at once."""
    style = random.choice(["none", "all", "some", "several"], p=[0.24, 0.46, 0.23, 0.07])
    targets = np.eye(size, dtype=bool)[: 0 if style == "none" else size]
    if style == "some":
        targets = random.permutation(targets)[: int(log_uniform(1, size + 1, random))]
    elif style == "several":
        count = int(log_uniform(1, 3 * size, random))
        targets = random.random((count, size)) < min(0.5, random.uniform(1, 4) / size)
    hard = np.vstack([np.zeros((1, size), dtype=bool), targets])
    of_row = _allotted(rows, len(targets), min(1.0, random.uniform(0.03, 1.1)), random)
    return Design(of_row, hard, np.zeros_like(hard), np.zeros(len(hard), dtype=bool), hard, np.zeros(hard.shape))


def soft_design(rows: int, size: int, random: np.random.Generator) -> Design:
    """Each condition changes a few mechanisms. It names them, calls them set, admits to not knowing, or is a batch."""
    count = int(log_uniform(1, min(1.5 * size, MOST_SOFT_CONDITIONS, rows / 5) + 1, random))
    targets = np.zeros((1 + count, size), dtype=bool)
    targets[np.arange(1, 1 + count), np.resize(random.permutation(size), count)] = True
    if random.random() < 0.3:
        targets[1:] |= random.random((count, size)) < min(0.4, random.uniform(0.2, 2) / size)
    chances = random.dirichlet(np.array([0.27, 0.18, 0.42, 0.13]) * random.choice([0.05, 2], p=[0.75, 0.25]))
    named, called_set, unknown, _ = random.multinomial(1, chances, 1 + count).T.astype(bool)
    unknown[0] = False
    strengths = targets * log_uniform(0.5, 5, random) * np.exp(random.normal(0, 0.35, targets.shape))
    forced = targets & (random.random(targets.shape) < random.choice([0, 0.5, 1], p=[0.6, 0.2, 0.2]))
    of_row = _allotted(rows, count, 1.0 if random.random() < 0.05 else random.uniform(0.3, 0.95), random)
    return Design(of_row, targets & called_set[:, None], targets & named[:, None], unknown, forced, strengths * ~forced)


def with_side_effects(design: Design, edges: Bools, random: np.random.Generator) -> Design:
    """Conditions also change other variables, from a few to all, and perhaps their targets' effects most of all.

    A drug that blocks what its target does, and not how much of it there is, looks like that.
    """
    targets, shape = design.forced | (design.strengths > 0), design.hard.shape
    chance = log_uniform(0.2 / shape[1], 1.0 if shape[0] <= 12 else 0.15, random)
    hit = random.random(shape) < np.where(targets @ edges, max(chance, random.uniform(-0.7, 0.9)), chance)
    hit[0] = False
    strengths = log_uniform(0.2, 2, random) * np.exp(random.normal(0, 0.6, shape))
    return design._replace(strengths=np.where(hit & ~targets, strengths, design.strengths))


def _allotted(rows: int, count: int, share: float, random: np.random.Generator) -> Ints:
    """Each row's condition. A `share` of them go to the `count` conditions after the first."""
    if not count:
        return np.zeros(rows, dtype=np.int32)
    chances = random.dirichlet(np.full(count, 2.0)) if random.random() < 0.3 else None
    return np.asarray((1 + random.choice(count, rows, p=chances)) * (random.random(rows) < share), np.int32)
