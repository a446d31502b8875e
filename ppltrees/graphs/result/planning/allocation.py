"""Sharing rows among interventions, so that what is unknown varies least afterwards (greedy A-optimal design).

Each unknown is a quantity that differs between the posterior's draws, such as whether an edge is there. A row measures
some of them with noise. The rest move with those as their covariance says, which is how setting one variable also
settles the directions downstream of it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppltrees.base.arrays import Floats, Ints

# The rows are given out in at most this many portions, and none of fewer rows than can show a direction.
MOST_PORTIONS, LEAST_PORTION = 48, 5


@dataclass(frozen=True, eq=False)
class Arm:
    """Setting `target` to each of `codes` in turn. One row adds these `precisions` to the unknowns `measured`."""

    target: int
    codes: tuple[Any, ...]
    measured: Ints
    precisions: Floats
    cost: float = 1.0


def allocate(
    arms: Sequence[Arm], covariance: Floats, weights: Floats, rows: int, most_conditions: float
) -> tuple[Ints, Floats]:
    """The rows of each arm, and how much weighted variance each takes from each unknown: (arms, unknowns)."""
    covariance, width = covariance.copy(), max(len(arm.measured) for arm in arms)
    measured, precisions = np.zeros((len(arms), width), dtype=np.intp), np.zeros((len(arms), width))
    for at, arm in enumerate(arms):
        measured[at, : len(arm.measured)], precisions[at, : len(arm.measured)] = arm.measured, arm.precisions
    costs, conditions = np.array([arm.cost for arm in arms]), np.array([len(arm.codes) for arm in arms])
    given, taken = np.zeros(len(arms), dtype=np.int64), np.zeros((len(arms), len(weights)))
    for portion in map(len, np.array_split(np.arange(rows), np.clip(rows // LEAST_PORTION, 1, MOST_PORTIONS))):
        roots = np.sqrt(portion * precisions)
        across = roots[:, :, None] * covariance[measured]
        within = np.take_along_axis(across, measured[:, None], axis=2) * roots[:, None] + np.eye(width)
        moved = np.linalg.inv(within) @ across
        gains = (across * moved).sum(axis=1) * weights
        allowed = (given > 0) | (conditions <= most_conditions - conditions[given > 0].sum())
        best = int(np.where(allowed, gains.sum(axis=1) / costs, -1).argmax())
        given[best] += portion
        taken[best] += gains[best]
        covariance -= across[best].T @ moved[best]
    return given, taken
