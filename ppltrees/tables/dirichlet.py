"""The evidence that counts give under a Dirichlet prior, which is a ratio of rising factorials."""

import math

import numpy as np

from ppltrees.base.arrays import Floats
from ppltrees.base.compiling import compiled

HALF_LOG_TAU = math.log(math.tau) / 2
# From here on, Stirling's series to its second term is good to 3e-8.
STIRLING_FROM = 8


@compiled
def log_rising(start: float, log_gamma_start: float, count: float) -> float:
    """log(start (start + 1) ... (start + count - 1)), at the price of one logarithm."""
    if count < STIRLING_FROM:
        product = 1.0
        for step in range(int(count)):
            product *= start + step
        return math.log(product)
    end = start + count
    stirling = (end - 0.5) * math.log(end) - end + HALF_LOG_TAU + (1 / 12 - 1 / (360 * end * end)) / end
    return stirling - log_gamma_start


@compiled
def log_evidence(counts: Floats, prior: Floats) -> Floats:
    """The log probability of the sequence behind each row of `counts`, (rows, states), given the pseudo-counts."""
    weight = prior.sum()
    evidence, log_gamma = np.empty(len(counts)), math.lgamma(weight)
    for row in range(len(counts)):
        evidence[row] = -log_rising(weight, log_gamma, counts[row].sum())
    for state in range(len(prior)):
        log_gamma = math.lgamma(prior[state])
        for row in range(len(counts)):
            evidence[row] += log_rising(prior[state], log_gamma, counts[row, state])
    return evidence
