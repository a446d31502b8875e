"""Boosted regression trees on on/off inputs: a flexible model, for what a causal tree is not meant to say."""

import numpy as np

from ppltrees.base.arrays import Bits, Floats
from ppltrees.base.compiling import compiled

DEPTH, STAGES, LEARNING_RATE = 5, (3, 10, 40), 0.25


def boosted_rates(
    settings: Bits, rates: Floats, failures: Floats, counts: Floats, random: np.random.Generator
) -> Floats:
    """(stages, rows): `rates` as more and more trees correct them. Rows with no `counts` are only predicted."""
    stages, logits = [], np.log(rates / (1 - rates))
    for done in range(1, STAGES[-1] + 1):
        # Every other tree starts from a random input, so that effects that only show in pairs are found.
        first = int(random.integers(settings.shape[1])) if done % 2 == 0 else -1
        logits += LEARNING_RATE * _regression_tree(
            settings, failures - counts * rates, counts * rates * (1 - rates), first
        )
        rates = 1 / (1 + np.exp(-logits))
        if done in STAGES:
            stages.append(rates)
    return np.array(stages)


@compiled
def _regression_tree(settings: Bits, slopes: Floats, curvatures: Floats, first: int) -> Floats:
    """Newton's step on the logit in each row, from a greedy tree that splits only where the gain is clear."""
    rows, inputs = settings.shape
    leaves = np.zeros(rows, np.int64)
    steps = np.zeros(1 << DEPTH)
    for depth in range(DEPTH + 1):
        on_slopes, on_curvatures = np.zeros((1 << depth, inputs)), np.zeros((1 << depth, inputs))
        totals, splits = np.zeros((1 << depth, 2)), np.full(1 << depth, -1)
        for row in range(rows):
            if curvatures[row] > 0:
                leaf, slope, curvature = leaves[row], slopes[row], curvatures[row]
                totals[leaf, 0] += slope
                totals[leaf, 1] += curvature
                for column in range(inputs if depth < DEPTH else 0):
                    on_slopes[leaf, column] += slope * settings[row, column]
                    on_curvatures[leaf, column] += curvature * settings[row, column]
        for leaf in range(1 << depth):
            slope, curvature = totals[leaf, 0], totals[leaf, 1] + 2
            best, steps[leaf] = slope**2 / curvature + 2, min(4.0, max(-4.0, slope / curvature))
            for column in range(inputs):
                on, weight = on_slopes[leaf, column], on_curvatures[leaf, column]
                gain = on**2 / (weight + 2) + (slope - on) ** 2 / (curvature - weight)
                if gain > best:
                    best, splits[leaf] = gain, column
        if depth == 0 and first >= 0:
            splits[0] = first
        for row in range(rows if depth < DEPTH else 0):
            column = splits[leaves[row]]
            leaves[row] = 2 * leaves[row] + (settings[row, column] if column >= 0 else 0)
    fitted = np.empty(rows)
    for row in range(rows):
        fitted[row] = steps[leaves[row]]
    return fitted
