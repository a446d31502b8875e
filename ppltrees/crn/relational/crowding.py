"""A limit on links between columns with so many states that their table has a cell for every two rows.

Training seldom shows such a table, and the network takes its chance patterns for dependence. So there a link's odds are
held to what Pearson's test allows, whose mean and variance hold in sparse tables.
"""

import math

import numpy as np
from scipy.special import logsumexp

from ppltrees.base.arrays import Floats, Ints
from ppltrees.crn.relational.inputs import Inputs

ROWS_A_CELL = 2
# The log odds of a link when the test shows nothing. Each standard score z adds z² / 2, as for a normal mean.
PRIOR_LOG_ODDS = -3.0


def within_what_rows_show(links: Floats, table: Inputs) -> Floats:
    """`links` has the log odds, against no link, of each kind: (cause, effect, kinds)."""
    sample, links = table.sample, links.copy()
    freedom = np.where(sample.continuous, 0, np.asarray(table.packed.state_counts) - 1).clip(0)
    crowded = ROWS_A_CELL * np.outer(freedom, freedom) >= sample.forced.shape[1]
    for first, second in np.argwhere(np.triu(crowded, 1)):
        columns = np.array([sample.columns[first], sample.columns[second]], dtype=np.int64)
        seen = (columns >= 0).all(axis=0)
        score = max(_standard_score(columns[:, seen & ~sample.forced[effect]]) for effect in (first, second))
        both_ways = [first, second], [second, first]
        links[both_ways] -= max(0.0, logsumexp(links[both_ways]) - PRIOR_LOG_ODDS - score**2 / 2)
    return links


def _standard_score(columns: Ints) -> float:
    """Of Pearson's chi-square, or 0 if it is below its mean."""
    (down, first), (across, second) = (np.unique(each, return_inverse=True) for each in columns)
    if min(len(down), len(across)) < 2:
        return 0.0
    counts = np.bincount(first * len(across) + second, minlength=len(down) * len(across)).reshape(len(down), -1)
    expected, freedom = (
        np.outer(counts.sum(axis=1), counts.sum(axis=0)) / len(first),
        (len(down) - 1) * (len(across) - 1),
    )
    return max(0.0, float(((counts - expected) ** 2 / expected).sum() - freedom) / math.sqrt(2 * freedom))
