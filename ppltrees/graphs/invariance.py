"""Dependence that only some conditions show.

A cause acts in every condition that leaves its effect's mechanism much as it was (Peters, Bühlmann and Meinshausen,
2016). A condition that changes many variables may also bring dependence of its own, as a subpopulation does. So where
such conditions are common, a link must show in the other rows, or in most conditions one by one.
"""

from __future__ import annotations

import math

import numpy as np

from ppltrees.base.arrays import Bools, Floats, Ints
from ppltrees.graphs.scores.screening import some_rows
from ppltrees.graphs.scores.terms.features import Features
from ppltrees.tables.dataset import Dataset

LEAST_DIFFUSE_SHARE = 0.25
FEWEST_CONDITIONS, ROWS_A_FEATURE = 3, 4
# In standard errors. Of a thousand pairs that are independent, fewer than one passes.
STANDS = 3.8
# The median of normal values is this much noisier than their mean.
MEDIANS_ERROR = math.sqrt(math.pi / 2)


def passing_links(data: Dataset, diffuse: Bools, perfect: Bools) -> Bools:
    """Symmetric: the pairs that fail that test. One that a `perfect` condition set is tested there, and passes."""
    size, sizes, of_row = len(data.names), data.conditions.sizes, data.conditions.of_row
    features = Features(data)
    terms = [term for variable in range(size) for term in features.level_and_spread(variable)]
    judged = np.flatnonzero(sizes >= ROWS_A_FEATURE * len(terms))
    if sizes @ diffuse < LEAST_DIFFUSE_SHARE * data.rows or len(judged) < FEWEST_CONDITIONS:
        return np.zeros((size, size), dtype=bool)
    deviations = np.array(
        [
            _partial_deviations(features.matrix(terms, some_rows(np.flatnonzero(of_row == each))).astype(float))
            for each in judged
        ]
    )
    unperturbed = np.array([not data.conditions.interventions[each] for each in judged])
    trusted = deviations[unperturbed | ~diffuse[judged]]
    in_most = np.median(deviations, axis=0) * math.sqrt(len(judged)) / MEDIANS_ERROR
    in_trusted = trusted.sum(axis=0) / math.sqrt(max(len(trusted), 1))
    owners: Ints = np.array([term[0][0] for term in terms])
    strength = np.zeros((size, size))
    np.maximum.at(strength, (owners[:, None], owners), np.maximum(np.abs(in_most), np.abs(in_trusted)))
    cleanly_set = np.asarray(data.set_by[perfect].any(axis=0))
    return np.asarray((strength < STANDS) & ~cleanly_set & ~cleanly_set[:, None])


def _partial_deviations(columns: Floats) -> Floats:
    """Each two columns' correlation given all the others, in standard errors that allow for uneven noise."""
    columns = columns - columns.mean(axis=1, keepdims=True)
    gram = columns @ columns.T
    residuals = np.linalg.solve(gram + 1e-4 * columns.shape[1] * np.eye(len(gram)), columns)
    squares = np.square(residuals)
    freedom = 1 - len(columns) / columns.shape[1]
    return np.asarray(-(residuals @ residuals.T) * np.sqrt(freedom / (squares @ squares.T + 1e-300)))
