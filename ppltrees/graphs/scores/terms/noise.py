"""What a regression gains when its noise need not be normal, nor the same everywhere.

If it had to be, a line with skewed or uneven noise would fit better backwards, as a curve. Each gain is less what
chance could give, so that even, normal noise gains nothing and equivalent linear graphs still tie.
"""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from ppltrees.base.arrays import Ints
from ppltrees.base.compiling import compiled, compiled_summing

# The noise's histogram is even in e / (2 + |e|), for e in standard deviations, so that it reaches any tail.
BINS = 48
_SQUASHED = np.linspace(-1, 1, BINS + 1)[1:-1]
_NORMAL_MASSES = np.diff(ndtr(2 * _SQUASHED / (1 - np.abs(_SQUASHED))), prepend=0, append=1).clip(1e-12)
# A parent that changes the noise's size does so in this many equally filled steps.
STEPS = 8
# The rows' worth of belief that a step's noise is the common one.
COMMON_WEIGHT = 4


@compiled
def noise_gain(noise: NDArray[np.float32], rows: Ints, steps: NDArray[np.int8], parents: Ints) -> float:
    """In nats a row. `steps` is (variables, rows), and `parents` may scale the noise, which is overwritten."""
    as_it_is, evened = negentropy(noise, rows), 0.0
    for parent in parents:
        evened += _even_out(noise, rows, steps[parent])
    return max(as_it_is, evened + negentropy(noise, rows)) if evened else as_it_is


@compiled_summing
def _even_out(noise: NDArray[np.float32], rows: Ints, step: NDArray[np.int8]) -> float:
    """Divide the noise by its size in each step, if that pays."""
    mean, counts, squares = 0.0, np.zeros(STEPS), np.zeros(STEPS)
    for row in rows:
        mean += noise[row] / len(rows)
    for row in rows:
        counts[step[row]] += 1
        squares[step[row]] += (noise[row] - mean) ** 2
    common, nats, used = squares.sum() / len(rows) + 1e-30, 0.0, 0
    for each in range(STEPS):
        variance = (squares[each] + COMMON_WEIGHT * common) / (counts[each] + COMMON_WEIGHT)
        nats += (counts[each] * (1 + math.log(common / variance)) - squares[each] / variance) / 2
        squares[each], used = math.sqrt(variance), used + (counts[each] > 0)
    nats -= _by_chance(used)
    if nats <= 0:
        return 0.0
    for row in rows:
        noise[row] = (noise[row] - mean) / squares[step[row]]
    return nats / len(rows)


@compiled_summing
def negentropy(noise: NDArray[np.float32], rows: Ints) -> float:
    """The divergence of the histogram from the normal, less what chance could give, so that normal noise gets 0."""
    total = squares = 0.0
    for row in rows:
        total += noise[row]
        squares += noise[row] ** 2
    mean = total / len(rows)
    precision = 1 / math.sqrt(max(squares / len(rows) - mean**2, 1e-30))
    counts = np.zeros(BINS, np.int64)
    for row in rows:
        deviation = (noise[row] - mean) * precision
        counts[int((deviation / (2 + abs(deviation)) + 1) * (BINS / 2))] += 1
    nats, used = 0.0, 0
    for each in range(BINS):
        if counts[each]:
            nats += counts[each] * math.log(counts[each] / (len(rows) * _NORMAL_MASSES[each]))
            used += 1
    return max(0.0, nats - _by_chance(used)) / len(rows)


@compiled
def _by_chance(freedom: int) -> float:
    """Half a chi-square, three deviations above its mean."""
    return freedom / 2 + 3 * math.sqrt(freedom / 2)
