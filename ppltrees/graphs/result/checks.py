"""Signs that a table breaks an assumption which the model does not allow for: independent rows, and no feedback."""

from __future__ import annotations

import numpy as np
import pandas as pd

from ppltrees.base.arrays import Bools
from ppltrees.base.errors import listed
from ppltrees.graphs.ancestry import responses
from ppltrees.tables.dataset import Dataset

# The square root of a Poisson count is within this of its mean's, at four standard deviations.
ROOT_MARGIN = 2.0
# Fewer repeats than this share of the rows do no harm.
LEAST_REPEATED = 0.05
MOST_COPIES = 12
# When two columns' autocorrelations multiply to this, their rows are worth a third as many (Bartlett, 1935).
MOST_SHARED_MEMORY = 0.5
SORTED_SHARE, FEWEST_STEPS = 0.95, 30
FALSE_FEEDBACK = 1e-7


def duplicate_problems(data: Dataset, exogenous: Bools) -> list[str]:
    """If rows are independent, whatever their distribution, few can occur k times unless some occur k + 1 times.

    With n(k) distinct rows that occur k times, k! n(k) is log-convex in expectation (Good, 1953). Cells that the
    experimenter chose are left out, since a design repeats itself on purpose.
    """
    cells = {at: np.where(data.natural(at), data.columns[at], 0) for at in np.flatnonzero(~exogenous).tolist()}
    if not cells:
        return []
    repeats = np.bincount(pd.factorize(pd.util.hash_pandas_object(pd.DataFrame(cells), index=False))[0])
    occurring, copies = np.bincount(repeats, minlength=MOST_COPIES + 2), np.arange(2, MOST_COPIES + 1)
    at_least, at_most = (np.sqrt(occurring) - ROOT_MARGIN).clip(0), np.sqrt(occurring) + ROOT_MARGIN
    too_many = at_least[copies] ** 2 > np.sqrt((copies + 1) / copies) * at_most[copies - 1] * at_most[copies + 1]
    if not (too_many & (copies * occurring[copies] >= LEAST_REPEATED * data.rows)).any():
        return []
    return [
        f"{data.rows - len(repeats):,} of the {data.rows:,} rows are duplicates of others, more than chance explains. "
        "Each copy counts as new evidence, so remove them unless they are separate measurements."
    ]


def drift_problems(data: Dataset, links: Bools) -> list[str]:
    """Two series that each wander look linked. A sorted table wanders too, so it is not judged."""
    of_row, memory = data.conditions.of_row, np.zeros(len(data.names))
    follows = np.flatnonzero(of_row[1:] == of_row[:-1])
    for variable in np.flatnonzero(data.sizes == 0) if len(follows) >= FEWEST_STEPS else ():
        column = data.columns[variable]
        steps = np.sign(column[follows + 1] - column[follows])
        if steps.any() and abs(steps.sum()) >= SORTED_SHARE * np.count_nonzero(steps):
            return []
        centred = column - (np.bincount(of_row, column) / np.maximum(np.bincount(of_row), 1))[of_row]
        memory[variable] = (centred[follows] * centred[follows + 1]).mean() / (np.square(centred).mean() or 1.0)
    if not (doubtful := links & (np.outer(memory, memory) > MOST_SHARED_MEMORY)).any():
        return []
    return [
        "Each row resembles the one before, as in a time series, so these links may be chance: "
        f"{_pairs(data, doubtful)}. Thin the rows, or use the changes between them."
    ]


def feedback_problems(data: Dataset) -> list[str]:
    follows = responses(data, np.ones(len(data.conditions), dtype=bool), FALSE_FEEDBACK, to_the_value=True) > 0
    if not (both := np.triu(follows & follows.T)).any():
        return []
    return [
        f"In these pairs each follows the other when that one is set: {_pairs(data, both)}. That is feedback, which "
        "no acyclic graph can show, unless the interventions are soft."
    ]


def _pairs(data: Dataset, pairs: Bools) -> str:
    return listed(f"{data.names[first]} - {data.names[second]}" for first, second in np.argwhere(pairs))
