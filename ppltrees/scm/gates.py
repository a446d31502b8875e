"""Noisy logic gates over binary parents, for writing models by hand."""

from collections.abc import Sequence

import numpy as np

from ppltrees.base.arguments import distinct_names, fraction, whole_number
from ppltrees.base.arrays import Bits
from ppltrees.base.errors import InputError
from ppltrees.scm.variable import Variable, binary, check_table_size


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
