"""Interventions outrank the shape of a mechanism, as evidence of which way an edge points.

A regression or a set of logits fits a little better one way round than the other, and when neither is exactly right,
the better can be the wrong one. That error grows with all the rows, while the evidence from setting a variable grows
only with the rows that set it. So where setting one variable plainly moves another, that counts as if more rows had.
"""

from __future__ import annotations

import numpy as np
from scipy.special import chdtri

from ppltrees.base.arrays import Bools, Floats
from ppltrees.graphs.scores.screening import some_rows
from ppltrees.graphs.scores.terms.features import Features
from ppltrees.tables.dataset import Dataset

FALSE_ALARMS = 0.002
# The share of all rows that the evidence counts for. The error of a shape is seldom more than this of the dependence.
COUNTS_FOR = 0.3
FEWEST_ROWS = 5


def responses(data: Dataset, trusted: Bools, false_alarms: float = FALSE_ALARMS, to_the_value: bool = False) -> Floats:
    """(set, other): the nats beyond chance, for each row that set the one alone, by which the other responds.

    Only `trusted` conditions count. With `to_the_value`, differing from the control rows is no response.
    """
    size, of_row = len(data.names), data.conditions.of_row
    alone = data.set_by & ((data.set_by.sum(axis=1) == 1) & trusted)[:, None]
    rates = np.zeros((size, size))
    if not alone.any():
        return rates
    features = Features(data)
    terms = [term for variable in range(size) for term in features.level_and_spread(variable)]
    owners = np.array([term[0][0] for term in terms])
    unperturbed = np.array([not each for each in data.conditions.interventions]) & trusted
    controls = features.matrix(terms, some_rows(np.flatnonzero(unperturbed[of_row]))).astype(np.float64)
    for variable in np.flatnonzero(data.conditions.sizes @ alone >= FEWEST_ROWS).tolist():
        rows = some_rows(np.flatnonzero(alone[of_row, variable]))
        others = features.matrix(terms, rows).astype(np.float64)
        # One test of whether the other follows the value that was set, or differs from the control rows.
        values = features.matrix(features.level_and_spread(variable), rows).astype(np.float64)
        _, strengths, directions = np.linalg.svd(values - values.mean(axis=1, keepdims=True), full_matrices=False)
        directions = directions[strengths > 1e-3]
        squares, variances, freedom = np.square(others @ directions.T).sum(axis=1), others.var(axis=1), len(directions)
        if controls.shape[1] >= FEWEST_ROWS and not to_the_value:
            squares += (others.mean(axis=1) - controls.mean(axis=1)) ** 2 / (1 / len(rows) + 1 / controls.shape[1])
            variances, freedom = np.maximum(variances, controls.var(axis=1)), freedom + 1
        chi_square = np.bincount(owners, squares / (variances + 1e-9), size)
        by_chance = chdtri(np.maximum(freedom * np.bincount(owners, minlength=size), 1), false_alarms)
        rates[variable] = (chi_square - by_chance).clip(0) / (2 * len(rows))
    np.fill_diagonal(rates, 0)
    return rates


def direction_log_odds(rates: Floats, rows: int) -> Floats:
    """(effect, cause): against each edge whose cause responds to its effect more than the other way round."""
    return np.asarray(-COUNTS_FOR * rows * (rates - rates.T).clip(0))
