"""Variables as a user writes them: tables, noisy logic gates and weighted sums."""

import math
from collections.abc import Mapping, Sequence
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from ppltrees.base.arguments import distinct_names, fraction, whole_number
from ppltrees.base.arrays import Bits
from ppltrees.base.errors import InputError
from ppltrees.scm.domain import NUMBERS, ON_OFF, Domain, State
from ppltrees.scm.mechanisms.base import check_table_size
from ppltrees.scm.mechanisms.formula import Formula, Weight
from ppltrees.scm.variable import Variable, as_probabilities

Weights = Mapping[str, float | Mapping[State, float]]


def categorical(
    name: str, states: Sequence[State] | Domain, parents: Sequence[str], table: ArrayLike, latent: bool = False
) -> Variable:
    """A variable with any states. `table` has a row for each setting of the parents, the last one fastest."""
    return Variable(name, states, parents, as_probabilities(name, table), latent)


def binary(name: str, parents: Sequence[str] = (), table: ArrayLike = 0.5, latent: bool = False) -> Variable:
    """A variable with states 0 and 1. `table` lists P(1) for the parent settings 00, 01, 10, 11 and so on."""
    on = as_probabilities(name, table).reshape(-1)
    return Variable(name, ON_OFF, parents, np.stack([1 - on, on], axis=-1), latent)


def linear(
    name: str, weights: Weights | None = None, intercept: float = 0.0, noise: float = 1.0, latent: bool = False
) -> Variable:
    """A continuous variable: `intercept`, plus each parent times its weight, plus normal noise of that deviation.

    The weight of a parent with states may instead say what each state adds, as in {"dry": -1.0}.
    """
    if _finite(name, "noise", noise) < 0:
        raise InputError(f"the noise of {name!r} is a standard deviation, so it cannot be {noise!r}")
    formula = Formula(_weights(name, weights), _finite(name, "intercept", intercept), float(noise))
    return Variable(name, NUMBERS, tuple(weights or ()), formula, latent)


def logistic(name: str, weights: Weights | None = None, intercept: float = 0.0, latent: bool = False) -> Variable:
    """A variable with states 0 and 1, whose log odds are a weighted sum as in `linear`."""
    formula = Formula(_weights(name, weights), _finite(name, "intercept", intercept))
    return Variable(name, ON_OFF, tuple(weights or ()), formula, latent)


def copy_of(name: str, original: Variable) -> Variable:
    """A variable that always has the value of `original`, ready for a model or for a posterior's draws."""
    size = original.domain.size
    mechanism = np.eye(size) if size else Formula((1.0,), 0.0, 0.0)
    return Variable(name, original.domain, [original.name], mechanism).bound({original.name: original.domain})


def parent_settings(degree: int) -> Bits:
    """Every setting of `degree` binary parents, in table order: (2**degree, degree)."""
    return np.indices((2,) * degree, dtype=np.uint8).reshape(degree, 2**degree).T


def noisy_or(name: str, parents: Sequence[str], strength: float | Sequence[float] = 1.0, leak: float = 0.0) -> Variable:
    """Each parent that is on switches the gate on with probability `strength`; so does the `leak`."""
    settings = _settings(name, parents)
    stays_off = np.full(len(settings), 1 - fraction("leak", leak, closed=True))
    for column, power in zip(settings.T, _strengths(name, settings, strength), strict=True):
        stays_off *= 1 - power * column
    return binary(name, parents, 1 - stays_off)


def noisy_and(
    name: str, parents: Sequence[str], strength: float | Sequence[float] = 1.0, leak: float = 0.0
) -> Variable:
    """Each parent that is off switches the gate off with probability `strength`; so does the `leak`."""
    mirrored = noisy_or(name, parents, strength, leak).known_table()
    return binary(name, parents, mirrored[::-1, 0])


def noisy_xor(name: str, parents: Sequence[str], noise: float = 0.0) -> Variable:
    """On when an odd number of parents are, and inverted with probability `noise`."""
    flip = fraction("noise", noise, closed=True)
    return binary(name, parents, np.where(_settings(name, parents).sum(axis=1) % 2, 1 - flip, flip))


def at_least(name: str, parents: Sequence[str], count: int, noise: float = 0.0) -> Variable:
    """A k-of-n gate: on when `count` or more parents are, and inverted with probability `noise`."""
    flip = fraction("noise", noise, closed=True)
    enough = _settings(name, parents).sum(axis=1) >= whole_number("count", count)
    return binary(name, parents, np.where(enough, 1 - flip, flip))


def _settings(name: str, parents: Sequence[str]) -> Bits:
    degree = len(distinct_names("parent", parents))
    check_table_size(name, (2,) * (degree + 1))
    return parent_settings(degree)


def _strengths(name: str, settings: Bits, strength: float | Sequence[float]) -> list[float]:
    degree = settings.shape[1]
    given = np.full(degree, strength) if np.ndim(strength) == 0 else np.asarray(strength)
    if len(given) != degree:
        raise InputError(f"{name!r} has {degree} parents but {len(given)} strengths")
    return [fraction("strength", power, closed=True) for power in given.tolist()]


def _weights(name: str, weights: Weights | None) -> tuple[Weight, ...]:
    if not isinstance(weights, Mapping | None):
        raise InputError(f"the weights of {name!r} map each parent to a number, as in {{'dose': 0.5}}, not {weights!r}")
    return tuple(
        tuple((state, _finite(name, "weight", added)) for state, added in weight.items())
        if isinstance(weight, Mapping)
        else _finite(name, "weight", weight)
        for weight in (weights or {}).values()
    )


def _finite(name: str, role: str, number: object) -> float:
    if not isinstance(number, Real) or not math.isfinite(number):
        raise InputError(f"the {role} of {name!r} must be a finite number, not {number!r}")
    return float(number)
