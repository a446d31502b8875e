"""The prior on structures: how many inputs matter, how often they are read again, and the shape that joins them.

Given those counts, every choice of inputs and every way to deal them out to the leaves is as likely as another.
In a study the time is one more input, with a count of its own, since few systems drift.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from ppltrees.base.arrays import Floats, Ints
from ppltrees.trees.noisy.mcmc.kernels import kernel

MAX_DEGREE = 4
# By degree, a gate's weight in the prior on shapes. Two gates of degree 2 can stand for one of degree 3 in three ways.
DEGREE_WEIGHTS = (0.0, 0.0, 1.0, 0.5, 0.25)
NONE_SOME_ALL, MANY_INPUTS = (0.35, 0.35, 0.3), 12
# The leaves beyond each input's first. With repeats a tree can express any function, so each has to be paid for.
MOST_REPEATS = 48
# The chance that the time is read by 0, 1, 2... leaves. An outage that ends takes two.
TIME_CHANCES = (0.9, 0.05, 0.035, 0.01, 0.005)


class StructurePrior(NamedTuple):
    """Log weights: by (inputs read, repeats), by (all leaves, those of the time), and by a gate's degree.

    The last count in `uses`, as the kernels hold it, is always the time's.
    """

    by_inputs: Floats
    by_leaves: Floats
    by_degree: Floats

    def with_bonus(self, bonus: float) -> "StructurePrior":
        """More eager to read an input, by this much in the log prior."""
        return self._replace(by_inputs=self.by_inputs + bonus * np.arange(len(self.by_inputs))[:, None])


@kernel
def leaves_log_prior(prior: StructurePrior, uses: Ints) -> float:
    """The log prior of a tree whose leaves read each input this often, but for its gates' degrees."""
    inputs = leaves = 0
    for each in range(len(uses) - 1):
        inputs += uses[each] > 0
        leaves += uses[each]
    if leaves - inputs > MOST_REPEATS or uses[-1] >= len(TIME_CHANCES):
        return -math.inf
    return float(prior.by_inputs[inputs, leaves - inputs] + prior.by_leaves[leaves + uses[-1], uses[-1]])


def most_leaves(inputs: int) -> int:
    return inputs + MOST_REPEATS + len(TIME_CHANCES) - 1


def size_chances(inputs: int) -> Floats:
    """The prior probability that 0, 1, 2... inputs matter: none, some (seldom far past a dozen), or nearly all."""
    sizes = np.arange(inputs + 1)
    kinds = [sizes == 0, (sizes > 0) / (1 + (sizes / MANY_INPUTS) ** 2), 0.6 ** (inputs - sizes)]
    return np.asarray(np.dot(NONE_SOME_ALL, [kind / (kind.sum() or 1) for kind in kinds]))


def repeat_chances(is_numeric: bool) -> Floats:
    """The prior probability of 0, 1, 2... repeats. Rules seldom share an input, and measurements mostly do."""
    weights = (1.0 + np.arange(MOST_REPEATS + 1)) ** (-1 if is_numeric else -3)
    return np.asarray(weights / weights.sum())


@cache
def structure_prior(inputs: int, max_degree: int, is_numeric: bool) -> StructurePrior:
    leaves, repeats = most_leaves(inputs), np.arange(MOST_REPEATS + 1)
    dealings = _log_surjections(leaves, inputs)
    by_inputs = np.full((inputs + 1, MOST_REPEATS + 1), -np.inf)
    by_inputs[:, 0] = np.log(size_chances(inputs)) - [math.log(math.comb(inputs, n)) for n in range(inputs + 1)]
    with np.errstate(divide="ignore"):
        for read in range(1, inputs + 1):
            by_inputs[read] = by_inputs[read, 0] + np.log(repeat_chances(is_numeric)) - dealings[read + repeats, read]
        by_degree = np.log(np.where(np.arange(MAX_DEGREE + 2) <= max_degree, [*DEGREE_WEIGHTS, 0.0], 0.0))
    placings = [[max(1, math.comb(size, timed)) for timed in range(len(TIME_CHANCES))] for size in range(leaves + 1)]
    by_leaves = np.log(TIME_CHANCES) - np.log(placings) - np.log(_shapes(leaves, max_degree))[:, None]
    return StructurePrior(by_inputs, by_leaves, by_degree)


def _shapes(leaves: int, max_degree: int) -> Floats:
    """For each k, the total weight of the trees on k named leaves, over k!, by their generating function."""
    shapes, powers = np.zeros(leaves + 1), np.zeros((max_degree + 1, leaves + 1))
    shapes[1] = powers[1, 1] = 1.0
    for size in range(2, leaves + 1):
        for degree in range(2, max_degree + 1):
            powers[degree, size] = shapes[1:size] @ powers[degree - 1, size - 1 : 0 : -1]
            shapes[size] += DEGREE_WEIGHTS[degree] * powers[degree, size] / math.factorial(degree)
        powers[1, size] = shapes[size]
    shapes[0] = 1.0
    return shapes


def _log_surjections(leaves: int, inputs: int) -> Floats:
    """(leaves, inputs): the ways to give each leaf an input so that every input is read."""
    ways = np.full((leaves + 1, inputs + 1), -np.inf)
    ways[0, 0] = 0.0
    for size in range(1, leaves + 1):
        ways[size, 1:] = np.log(np.arange(1, inputs + 1)) + np.logaddexp(ways[size - 1, 1:], ways[size - 1, :-1])
    return ways
