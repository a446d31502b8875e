"""Telling a column of counts or doses, whose few values are amounts, from one whose numbers are only labels."""

from __future__ import annotations

from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy.special import chdtri

from ppltrees.base.arrays import Floats, Ints
from ppltrees.scm.domain import NUMBERS, Domain
from ppltrees.tables.dataset import Dataset

# With fewer values a table costs little. With the most, it is hopeless, so amounts are the likelier if nothing tells.
FEWEST_VALUES, MOST_LABELS = 6, 12
DEGREE = 3
# Amounts act smoothly: a cubic carries nearly all of their dependence. For ten labels it carries a third.
SMOOTH_SHARE = 0.75
FALSE_ALARMS = 0.01
MOST_ROWS = 20_000


def with_amounts(data: Dataset) -> tuple[Dataset, dict[str, Domain]]:
    """The dataset with such columns as numbers, and for each the bins that give its states back."""
    numeric = [at for at, each in enumerate(data.domains) if each.size >= FEWEST_VALUES and _rises(each)]
    if not numeric:
        return data, {}
    rows = np.arange(0, data.rows, -(-data.rows // MOST_ROWS))
    bases = [
        _basis(data, variable, rows, smooth=variable in numeric or not size) for variable, size in enumerate(data.sizes)
    ]
    domains, columns, bins = list(data.domains), list(data.columns), {}
    for variable in (each for each in numeric if _acts_smoothly(data, each, rows, bases)):
        numbers = np.array(domains[variable].numbers)
        cuts = tuple(float(low + high) / 2 for low, high in pairwise(numbers))
        bins[data.names[variable]] = Domain(domains[variable].states, True, cuts)
        domains[variable], columns[variable] = NUMBERS, np.append(numbers, np.nan)[columns[variable]]
    return replace(data, domains=tuple(domains), columns=tuple(columns)), bins


def _rises(domain: Domain) -> bool:
    return domain.numbers is not None and bool((np.diff(domain.numbers) > 0).all())


def _acts_smoothly(data: Dataset, variable: int, rows: Ints, bases: list[Floats]) -> bool:
    others = [basis for at, basis in enumerate(bases) if at != variable and len(basis)]
    excess, related = np.zeros((2, len(others))), np.zeros(len(others), dtype=bool)
    for row, own in enumerate((bases[variable], _basis(data, variable, rows, smooth=False))):
        chi_square = len(rows) * np.array([np.square(own @ other.T).sum() for other in others])
        freedom = np.array([max(len(own), 1) * len(other) for other in others])
        excess[row] = chi_square - freedom
        related |= chi_square > chdtri(freedom, FALSE_ALARMS / len(bases) ** 2)
    smooth, whole = excess[:, related].sum(axis=1)
    if not related.any():
        return bool(data.sizes[variable] > MOST_LABELS)
    return bool(smooth >= SMOOTH_SHARE * whole)


def _basis(data: Dataset, variable: int, rows: Ints, smooth: bool) -> Floats:
    """Orthonormal functions of the column, (functions, rows), that sum to 0 and are 0 where it is missing."""
    present = ~data.missing(variable)[rows]
    _, level, repeats = np.unique(data.columns[variable][rows][present], return_inverse=True, return_counts=True)
    ranks = (np.cumsum(repeats) - repeats / 2) / len(rows)
    functions = np.vander(ranks, min(DEGREE + 1, len(ranks)), increasing=True) if smooth else np.tri(len(ranks))
    roots = np.sqrt(repeats)[:, None]
    basis = np.zeros((max(functions.shape[1] - 1, 0), len(rows)))
    basis[:, present] = (np.linalg.qr(roots * functions)[0][:, 1:] / roots).T[:, level]
    return basis
