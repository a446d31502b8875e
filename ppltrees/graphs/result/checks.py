"""Whether the graph explains every condition: a variable that was not set should follow its usual table."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ppltrees.base.arrays import Floats, Ints
from ppltrees.graphs.fitting.mechanisms import cell_indices, log_evidence
from ppltrees.graphs.parent_sets import Parents, members
from ppltrees.tables.encoded import EncodedTable
from ppltrees.tables.targets import Conditions

COLUMNS = ["condition", "variable", "relation", "shift", "log_bayes_factor"]
# The Bayes factor asked for, times the number of comparisons, and the least total variation worth a flag.
LEAST_BAYES_FACTOR = 100.0
LEAST_SHIFT = 0.05
FEWEST_CONTROL_ROWS = 30
FEWEST_DEGREES = 4
USUAL_DISPERSION = 2.0
MOST_PENALTY = 1.5


class Checks(NamedTuple):
    """`dispersion` is the median variable's chi-square between conditions per degree of freedom: 1 if all is well."""

    shifts: pd.DataFrame
    dispersion: float


def check_conditions(table: EncodedTable, conditions: Conditions, graph: Parents, context: tuple[str, ...]) -> Checks:
    """Each condition is held against the unperturbed rows or, if those are few, against all the other rows."""
    columns, flagged, dispersions = np.ascontiguousarray(table.codes.T), [], []
    is_control = np.array([not targets for targets in conditions.targets])
    if is_control[conditions.of_row].sum() < FEWEST_CONTROL_ROWS:
        is_control[:] = True
    least_evidence = math.log(LEAST_BAYES_FACTOR * len(is_control) * len(graph))
    for child in range(len(graph)) if len(is_control) > 1 else ():
        parents = members(graph[child])
        counts, condition, setting = _counts(table, columns, conditions.of_row, parents, child)
        if table.names[child] in context or not len(counts):
            continue
        dispersions.append(_dispersion(counts, setting))
        own = is_control[condition, None] * counts
        usual = _totals(own, setting) - own
        prior = table.sizes[child] / 2 * table.frequencies[child] + 0.25
        by_setting = log_evidence(counts, prior) + log_evidence(usual, prior) - log_evidence(counts + usual, prior)
        evidence = np.bincount(condition, by_setting)
        # Only settings that both sides have seen say how far the table moved.
        rows, others = counts.sum(axis=1), usual.sum(axis=1)
        distance = np.abs(counts / rows[:, None] - usual / np.maximum(others, 1)[:, None]).sum(axis=1) / 2
        weight = rows * others / (rows + others)
        shift = np.bincount(condition, weight * distance) / np.maximum(np.bincount(condition, weight), 1e-9)
        for at in np.flatnonzero((evidence > least_evidence) & (shift >= LEAST_SHIFT)):
            relation = _relation(table, graph, child, conditions.targets[at])
            flagged.append((conditions.labels[at], table.names[child], relation, shift[at], evidence[at]))
    flagged.sort(key=lambda row: -row[-1])
    measured = [dispersion for dispersion in dispersions if dispersion is not None]
    return Checks(pd.DataFrame(flagged, columns=COLUMNS), float(np.median(measured)) if measured else 1.0)


def misfit_penalty(dispersion: float) -> float:
    """The cost of a free parameter when most variables change from condition to condition.

    Something unmeasured is then at work, and large tables would mimic it with false edges.
    """
    return min(MOST_PENALTY, math.log(max(dispersion / USUAL_DISPERSION, 1.0)))


def _counts(
    table: EncodedTable, columns: NDArray[np.int8], of_row: Ints, parents: tuple[int, ...], child: int
) -> tuple[Floats, Ints, Ints]:
    """The child's counts for each condition and parent setting that occur together, and which those are."""
    usable = ~table.intervened[:, child] & (columns[[*parents, child]] >= 0).all(axis=0)
    settings, states = int(table.sizes[list(parents)].prod()), table.sizes[child]
    groups, keys = pd.factorize(
        (of_row.astype(np.int64) * settings + cell_indices(table.sizes, columns, parents))[usable]
    )
    counts = np.bincount(groups * states + columns[child, usable], minlength=len(keys) * states)
    return counts.reshape(-1, states).astype(np.float64), keys // settings, keys % settings


def _totals(counts: Floats, setting: Ints) -> Floats:
    """Each row replaced by the sum of the rows with its setting."""
    return np.stack([np.bincount(setting, column) for column in counts.T], axis=1, dtype=np.float64)[setting]


def _dispersion(counts: Floats, setting: Ints) -> float | None:
    pooled = _totals(counts, setting)
    rows = pooled.sum(axis=1, keepdims=True)
    expected = counts.sum(axis=1, keepdims=True) * pooled / rows
    chi_square = ((counts - expected) ** 2 / np.maximum(expected, 1e-12) * (rows - 1) / rows).sum()
    degrees = (((pooled > 0).sum(axis=1) - 1) * (1 - 1 / np.bincount(setting)[setting])).sum()
    return float(chi_square / degrees) if degrees >= FEWEST_DEGREES else None


def _relation(table: EncodedTable, graph: Parents, child: int, targets: tuple[str, ...]) -> str:
    """How a shifted variable stands to the condition's targets."""
    positions = [table.names.index(name) for name in targets if name in table.names]
    if (graph[positions] == child).any():
        return "parent of target"
    return "child of target" if np.isin(graph[child], positions).any() else "other"
