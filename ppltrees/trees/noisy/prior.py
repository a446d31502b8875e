"""What is believed about a tree before any trial."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ppltrees.base.arguments import whole_number
from ppltrees.base.arrays import Floats
from ppltrees.base.errors import InputError, LimitError
from ppltrees.trees.noisy.mcmc.chain import MAX_DEGREE

# By degree, a gate's weight in the prior on shapes. Two gates of degree 2 can stand for one of degree 3 in three ways.
DEGREE_WEIGHTS = (0.0, 0.0, 1.0, 0.5, 0.25)
NONE_SOME_ALL, MANY_INPUTS = (0.35, 0.35, 0.3), 12


class Gate(NamedTuple):
    """What a custom prior is told about a table. `inputs` are all those that reach the gate."""

    name: str
    parents: tuple[str, ...]
    inputs: frozenset[str]
    is_target: bool


@dataclass(frozen=True)
class TreePrior:
    """Gates have up to `max_degree` parents.

    `tables` replaces the default prior on tables. It is a Pyro distribution for each entry, or a function from a
    `Gate` to such a distribution or to a tensor of P(on) for the gate's parent settings, which may call `pyro.sample`.
    """

    tables: Any | Callable[[Gate], Any] = None
    max_degree: int = 3

    def __post_init__(self) -> None:
        if whole_number("max_degree", self.max_degree, 2) > MAX_DEGREE:
            raise LimitError(f"max_degree is at most {MAX_DEGREE} with noisy trials, not {self.max_degree}")
        if not (self.tables is None or callable(self.tables) or hasattr(self.tables, "log_prob")):
            raise InputError(
                f"a prior is a TreePrior, a Pyro distribution or a function of a gate, not {type(self.tables).__name__}"
            )


def as_prior(prior: object) -> TreePrior:
    return prior if isinstance(prior, TreePrior) else TreePrior(prior)


def size_chances(inputs: int) -> Floats:
    """The prior probability that 0, 1, 2... inputs matter: none, some (seldom far past a dozen), or nearly all."""
    sizes = np.arange(inputs + 1)
    kinds = [sizes == 0, (sizes > 0) / (1 + (sizes / MANY_INPUTS) ** 2), 0.6 ** (inputs - sizes)]
    return np.asarray(np.dot(NONE_SOME_ALL, [kind / (kind.sum() or 1) for kind in kinds]))


@cache
def structure_weights(inputs: int, max_degree: int) -> Floats:
    """Log weights by the number of inputs read (row 0) and by a gate's degree (row 1), which sum to a log prior.

    Every set of k inputs is as likely as another, and `size_chances` gives the chance of k.
    """
    # shapes[k] is the total weight of the trees on k named inputs, over k!, by their generating function.
    shapes, powers = np.zeros(inputs + 2), np.zeros((max_degree + 1, inputs + 2))
    shapes[1] = powers[1, 1] = 1.0
    for size in range(2, inputs + 1):
        for degree in range(2, max_degree + 1):
            powers[degree, size] = shapes[1:size] @ powers[degree - 1, size - 1 : 0 : -1]
            shapes[size] += DEGREE_WEIGHTS[degree] * powers[degree, size] / math.factorial(degree)
        powers[1, size] = shapes[size]
    shapes[0] = 1.0
    weights = np.full((2, inputs + MAX_DEGREE + 2), -np.inf)
    for size, chance in enumerate(size_chances(inputs)):
        weights[0, size] = math.log(chance / shapes[size]) - math.log(math.perm(inputs, size))
    weights[1, 2 : max_degree + 1] = np.log(DEGREE_WEIGHTS[2 : max_degree + 1])
    return weights
