"""A mechanism for answers, which needs more care than one that only ranks graphs.

The search follows a few bends of each number. A common cause with more, such as the season over several years, would be
only partly adjusted for, and the rest would pass for another parent's effect.
"""

from __future__ import annotations

import numpy as np
from scipy.fft import dct
from scipy.special import chdtri

from ppltrees.base.arrays import Bools, Floats, Ints
from ppltrees.graphs.fitting.means import allowing_for_the_mean
from ppltrees.graphs.scores.base import Family, FamilyScore
from ppltrees.graphs.scores.laplace import LaplaceScore
from ppltrees.graphs.scores.regression import RegressionScore
from ppltrees.graphs.scores.screening import some_rows
from ppltrees.graphs.scores.terms.features import WAVES
from ppltrees.scm.mechanisms.base import ContinuousMechanism, DiscreteMechanism, Mechanism, MechanismPosterior
from ppltrees.tables.dataset import Dataset

FALSE_ALARMS = 1e-3
RANGES = 96


def fitted_closely(kind: FamilyScore, family: Family, rows: Bools) -> MechanismPosterior:
    data, fitted = kind.data, kind.fit(family, rows)
    numbers = [parent for parent in family.parents if not data.sizes[parent]]
    if numbers and isinstance(kind, RegressionScore | LaplaceScore) and rows.sum() > RANGES:
        some = some_rows(np.flatnonzero(rows))
        residuals = _residuals(fitted.mean(), data, family, some)
        if wavy := [parent for parent in numbers if _vary_with(residuals, data.columns[parent][some])]:
            finer = kind.with_cells(data)
            finer.features = kind.features.with_waves(wavy)
            fitted = finer.fit(family, rows)
    return allowing_for_the_mean(fitted, data, family, rows)


def _residuals(mechanism: Mechanism, data: Dataset, family: Family, rows: Ints) -> Floats:
    """(outputs, rows)"""
    *parents, values = (data.columns[each][rows] for each in (*family.parents, family.child))
    if isinstance(mechanism, DiscreteMechanism):
        return np.asarray(np.eye(data.sizes[family.child])[values] - mechanism.probabilities(parents)).T[1:]
    assert isinstance(mechanism, ContinuousMechanism)
    return mechanism.noise_of(values, parents)[None]


def _vary_with(residuals: Floats, numbers: Floats) -> bool:
    """Whether they follow some cosine of the numbers' rank."""
    ranges = np.searchsorted(np.quantile(numbers, np.arange(1, RANGES) / RANGES), numbers)
    sums = np.array([np.bincount(ranges, each - each.mean(), RANGES) / (each.std() + 1e-12) for each in residuals])
    scores = dct(sums, norm="ortho")[:, 1 : WAVES + 1] / np.sqrt(len(numbers) / RANGES)
    return bool(np.square(scores).max(initial=0) > chdtri(1, FALSE_ALARMS / max(scores.size, 1)))
