"""All that the relational network keeps of a table: every row as bits for counting, and a sample for regressions."""

from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from ppltrees.base.arrays import Bools, Ints
from ppltrees.crn.relational.packing import PackedTable, pack, pack_rows
from ppltrees.scm.domain import MISSING, Codes, Domain
from ppltrees.scm.interventions import Intervention
from ppltrees.tables.columns import binned, bins_of
from ppltrees.tables.dataset import Conditions, Dataset

# The cost of a pair grows as the cube of its states, and training saw 21 at most.
MOST_STATES = 24
STATES_FOR_A_NUMBER = 4
# Training saw no larger regression, and with more rows misfit decides more than chance does.
MOST_SAMPLED_ROWS = 12_000
# The features of the sample take eight bytes each, and a number has six.
MOST_SAMPLED_FEATURES, FEATURES_OF_A_NUMBER = 2**23, 6
# Smaller conditions, and any beyond this many, are taken to be as they were declared.
FEWEST_JUDGED_ROWS, MOST_JUDGED = 3, 512


class Sample(NamedTuple):
    """Rows in the order of their conditions. `forced` is (variables, rows), and `hard` and `soft` (conditions, ...).

    `judged` gives each condition's position in the table. Further ones hold the rows of those that are not judged.
    `anchors` has, for each variable, the condition that shows its usual mechanism.
    """

    columns: list[Codes]
    continuous: Bools
    forced: Bools
    bounds: Ints
    judged: Ints
    hard: Bools
    soft: Bools
    unknown: Bools
    anchors: Ints

    @property
    def open_questions(self) -> Bools:
        """(conditions, variables): the declarations that the rows may overturn."""
        conditions = np.arange(len(self.hard))[:, None]
        settled = self.soft | ((conditions == self.anchors) & ~self.hard) | self.hard.all(axis=0)
        return np.asarray((conditions < len(self.judged)) & ~settled)


class Inputs(NamedTuple):
    """To the counts, a continuous column is an empty one. `condition_bits` is (judged conditions, words)."""

    packed: PackedTable
    condition_bits: np.ndarray
    sample: Sample
    confoundable: Bools
    varies: Bools
    conditions: int

    @property
    def size(self) -> int:
        return self.packed.size


def inputs_of(data: Dataset, exogenous: Bools | bool, confounders: bool, regressions: bool) -> Inputs:
    """A variable that can have no cause is, to the others, one that was set in every row.

    For a network without `regressions`, numbers are cut into bins.
    """
    data = _within_reach(data, regressions)
    hard, of_row = data.set_by | exogenous, data.conditions.of_row
    codes = np.full((data.rows, len(data.names)), MISSING, dtype=np.int8)
    for variable in np.flatnonzero(data.sizes):
        codes[:, variable] = data.columns[variable]
    sample = _sample(data, hard)
    condition_bits = pack_rows(of_row, sample.judged, len(hard))
    packed, confoundable = pack(codes, hard[of_row]), np.asarray(confounders & ~hard.all(axis=0))
    varies = [count > 1 if data.sizes[at] else data.varies(at) for at, count in enumerate(packed.state_counts)]
    return Inputs(packed, condition_bits, sample, confoundable, np.array(varies), len(hard))


def dataset_of(codes: Ints, intervened: Bools) -> Dataset:
    """From states numbered from 0, and whether each cell was set. Both are (rows, variables)."""
    names = tuple(map(str, range(codes.shape[1])))
    patterns = np.packbits(intervened, axis=1).copy()
    _, first_rows, of_row = np.unique(patterns.view(f"V{patterns.shape[1]}")[:, 0], True, True)
    interventions = tuple(Intervention.setting(*compress(names, row)) for row in intervened[first_rows].tolist())
    columns = np.ascontiguousarray(codes.T, dtype=np.int8)
    domains = tuple(Domain(tuple(range(max(most, 0) + 1))) for most in columns.max(axis=1).tolist())
    return Dataset(names, domains, tuple(columns), Conditions(("",) * len(interventions), interventions, of_row))


def _within_reach(data: Dataset, regressions: bool) -> Dataset:
    """The table with no variable of more than MOST_STATES, since its rarest become one."""
    domains, columns = list(data.domains), list(data.columns)
    for at, size in enumerate(data.sizes.tolist()):
        if not size and not regressions:
            domains[at] = bins_of(data.names[at], columns[at], STATES_FOR_A_NUMBER)
            columns[at] = binned(columns[at], domains[at])
        elif size > MOST_STATES:
            counts = np.bincount(columns[at][columns[at] >= 0], minlength=size)
            ranks = np.argsort(np.argsort(-counts, kind="stable")).clip(max=MOST_STATES - 1)
            domains[at], columns[at] = Domain(tuple(range(MOST_STATES))), np.append(ranks, MISSING)[columns[at]]
    return replace(data, domains=tuple(domains), columns=tuple(columns))


def _sample(data: Dataset, hard: Bools) -> Sample:
    conditions = data.conditions
    soft, sizes = conditions.changing(data.names), conditions.sizes
    crowded = np.sort(sizes)[-MOST_JUDGED - 1] if len(sizes) > MOST_JUDGED else 0
    judged = np.flatnonzero((sizes >= FEWEST_JUDGED_ROWS) & (sizes > crowded))
    group_of = np.full(len(sizes), len(judged))
    group_of[judged] = np.arange(len(judged))
    rows, bounds = _sampled_rows(data, group_of[conditions.of_row])
    # A condition that is too small for an intercept of its own says nothing of its soft targets' causes.
    forced = (hard | (soft & (group_of == len(judged))[:, None]))[conditions.of_row[rows]].T
    unknown = np.array([each.unknown_targets for each in conditions.interventions])
    groups = len(bounds) - 1
    hard, soft, unknown = (_padded(each[judged], groups) for each in (hard, soft, unknown))
    # As in the Bayesian method: the largest unperturbed condition, or else the largest that spares the variable.
    unperturbed = _padded(np.array([not conditions.interventions[each] for each in judged], dtype=bool), groups)
    anchors = np.where(hard | soft, -1, (np.diff(bounds) + data.rows * unperturbed)[:, None]).argmax(axis=0)
    soft[anchors, np.arange(len(anchors))] = False
    columns = [column[rows] for column in data.columns]
    return Sample(columns, data.sizes == 0, np.ascontiguousarray(forced), bounds, judged, hard, soft, unknown, anchors)


def _padded(marks: Bools, length: int) -> Bools:
    return np.concatenate([marks, np.zeros((length - len(marks), *marks.shape[1:]), dtype=bool)])


def _sampled_rows(data: Dataset, groups: Ints) -> tuple[Ints, Ints]:
    """The rows, in an order that their own order does not affect, and where each group starts.

    If there are too many, the largest groups are thinned evenly.
    """
    keys = data.conditions.of_row.astype(np.uint64)
    for column in data.columns:
        # The multiplier is 2**64 over the golden ratio, as in Fibonacci hashing.
        keys = (keys ^ (keys >> 29) ^ column.astype(np.float64).view(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
    order, sizes = np.lexsort((keys, groups)), np.bincount(groups)
    features = np.where(data.sizes, data.sizes, FEATURES_OF_A_NUMBER).sum()
    most = each = min(MOST_SAMPLED_ROWS, MOST_SAMPLED_FEATURES // features)
    while np.minimum(sizes, each).sum() > most and each > 1:
        each = each * 19 // 20
    kept = np.minimum(sizes, each)
    bounds = np.append(0, kept.cumsum())
    group = np.repeat(np.arange(len(sizes)), kept)
    within = (np.arange(bounds[-1]) - bounds[group]) * sizes[group] // kept[group]
    return order[(sizes.cumsum() - sizes)[group] + within], bounds
