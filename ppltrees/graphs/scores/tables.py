"""The marginal likelihood of a family, with the rows in which its child was set left out.

A variable that the experiments cannot orient against some other has a mixture of BDeu priors. Its score is the
evidence for the whole family less that for the parents, so equivalent graphs tie.
Any other has an adaptive prior: Dirichlet rows centred on its own frequencies, with an unknown concentration.
"""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import gammaln

from ppltrees.base.arrays import Bools, Floats, Ints
from ppltrees.base.compiling import compiled
from ppltrees.base.errors import LimitError
from ppltrees.graphs.constraints import Constraints
from ppltrees.graphs.parent_sets import Parents, scrambled
from ppltrees.graphs.prior import (
    ALWAYS_OFFERED,
    CONCENTRATIONS,
    MAX_FAMILY_CELLS,
    MAX_PARENTS,
    MOST_PRIOR_SHARE,
    GraphPrior,
)
from ppltrees.tables.encoded import EncodedTable

MAX_INDICATOR_BYTES = 2**30
LEVELS = len(CONCENTRATIONS)
TABULATED_COUNTS = 512
VECTOR_WIDTH = 32


class Rows(NamedTuple):
    """A complete table's distinct rows, laid out for counting."""

    codes: NDArray[np.int8]  # (variables, rows)
    natural: Bools  # (variables, rows)
    repeats: NDArray[np.int32]  # (rows,)
    indicators: NDArray[np.uint8]  # (rows, every state but each variable's first, padded)


class Model(NamedTuple):
    """The prior, as the compiled code takes it."""

    sizes: Ints
    offsets: Ints  # Where each variable's states start among all states.
    allowed: Bools  # (effect, cause)
    equivalent: Bools  # Which variables have the BDeu prior.
    # (rows, levels): a row for each state, one for their total, then BDeu's for each number of cells in a table.
    pseudo_counts: Floats
    row_for_cells: Ints
    log_gammas: Floats  # (rows, counts, levels): lgamma(pseudo-count + count)
    size_weights: Floats
    table_penalty: float


def scoring_model(table: EncodedTable, constraints: Constraints, prior: GraphPrior) -> Model:
    sizes, equivalent = table.sizes, np.asarray(constraints.unorientable.any(axis=0) | (prior.strength is not None))
    possible = np.arange(MAX_FAMILY_CELLS + 1) == 1
    for _ in range(MAX_PARENTS + 1) if equivalent.any() else ():
        cells = np.outer(np.flatnonzero(possible), np.unique(sizes))
        possible[cells[cells <= MAX_FAMILY_CELLS]] = True
    adaptive = np.outer(np.concatenate([*table.frequencies, [1.0]]), CONCENTRATIONS)
    pseudo_counts = np.vstack(
        [adaptive, np.asarray(prior.strengths(equivalent=True)) / np.flatnonzero(possible)[:, None]]
    )
    depth = min(TABULATED_COUNTS, max(64, 2**20 // len(pseudo_counts)))
    log_gammas = np.empty((len(pseudo_counts), depth, LEVELS))
    log_gammas[:, 0] = gammaln(pseudo_counts)
    log_gammas[:, 1:] = np.log(pseudo_counts[:, None] + np.arange(depth - 1)[:, None])
    return Model(
        sizes,
        np.append(0, np.cumsum(sizes)),
        np.ascontiguousarray(constraints.allowed.T),
        equivalent,
        pseudo_counts,
        len(adaptive) - 1 + np.cumsum(possible),
        np.cumsum(log_gammas, axis=1, out=log_gammas),
        prior.log_size_weights(len(sizes)),
        prior.table_penalty or 0.0,
    )


def distinct_rows(table: EncodedTable, codes: NDArray[np.int8]) -> tuple[NDArray[np.int8], Bools, NDArray[np.int32]]:
    """The first three fields of `Rows`. `codes` is the table's own, with any missing cells filled in."""
    keys = np.zeros(len(codes), dtype=np.uint64)
    cell_keys = scrambled(np.arange(256 * codes.shape[1])).reshape(-1, 256)
    cells = (codes.view(np.uint8) | table.intervened.view(np.uint8) << 7).T.copy()
    for variable, column in enumerate(cells):
        keys += cell_keys[variable].take(column)
    groups, distinct = pd.factorize(keys)
    chosen = np.empty(len(distinct), dtype=np.intp)
    chosen[groups] = np.arange(len(groups))
    cells = cells.take(chosen, axis=1)
    return (cells & 127).view(np.int8), cells < 128, np.bincount(groups).astype(np.int32)


def counted_rows(table: EncodedTable, codes: NDArray[np.int8]) -> Rows:
    states, natural, repeats = distinct_rows(table, codes)
    width = max(1, -(-int((table.sizes - 1).sum()) // VECTOR_WIDTH)) * VECTOR_WIDTH
    if width * len(repeats) > MAX_INDICATOR_BYTES:
        raise LimitError(
            f"{len(repeats):,} distinct rows times {table.sizes.sum():,} states pass the limit of "
            f"{MAX_INDICATOR_BYTES:,}; use fewer rows, variables or bins"
        )
    indicators = np.zeros((len(repeats), width), dtype=np.uint8)
    _mark_states(states, table.sizes, indicators)
    return Rows(states, natural, repeats, indicators)


@compiled
def _mark_states(codes: NDArray[np.int8], sizes: Ints, indicators: NDArray[np.uint8]) -> None:
    for row in range(codes.shape[1]):
        column = -1
        for variable in range(len(sizes)):
            if codes[variable, row] > 0:
                indicators[row, column + codes[variable, row]] = 1
            column += sizes[variable] - 1


@compiled
def score_extensions(rows: Rows, model: Model, children: Ints, bases: Parents, lowest: Ints, scores: Floats) -> None:
    """Fill `scores`, (bases, variables), with the log posterior weight of each base plus one more parent.

    One pass over the rows counts for every candidate from `lowest` up. The child's own place gets the base alone.
    """
    sizes, total_rows = model.sizes, len(rows.repeats)
    setting = np.empty(total_rows, np.int32)
    slots = np.empty(MAX_FAMILY_CELLS, np.int32)
    sums, cell = np.empty((2, LEVELS)), np.empty(128, np.int64)
    for task in range(len(children)):
        child, states, settings, size = children[task], sizes[children[task]], 1, 0
        for row in range(total_rows):
            setting[row] = 0
        while size < MAX_PARENTS and bases[task, size] >= 0:
            parent = bases[task, size]
            values, stride = rows.codes[parent], np.int32(settings)
            for row in range(total_rows):
                setting[row] += stride * np.int32(values[row])
            settings *= sizes[parent]
            size += 1
        counts, totals = _count(rows, child, states, setting, settings, slots)
        for candidate in range(len(sizes)):
            extra = 1 if candidate == child else sizes[candidate]
            open_to = model.allowed[child, candidate] and candidate >= lowest[task] and size < MAX_PARENTS
            for position in range(size):
                open_to &= bases[task, position] != candidate
            if candidate == child or (open_to and settings * extra * states <= MAX_FAMILY_CELLS):
                column = model.offsets[candidate] - candidate
                scores[task, candidate] = (
                    _log_marginal(model, child, counts, totals, column, extra, settings * extra, sums, cell)
                    + model.size_weights[size + (candidate != child)]
                    - model.table_penalty * settings * extra * (states - 1)
                )
            else:
                scores[task, candidate] = -np.inf


@compiled
def _count(rows: Rows, child: int, states: int, setting: Ints, settings: int, slots: Ints) -> tuple[Ints, Ints]:
    """For each setting that occurs and each state of the child: the sum of the indicators, and the number of rows."""
    natural, values, indicators, used = rows.natural[child], rows.codes[child], rows.indicators, 0
    for each in range(settings):
        slots[each] = -1
    for row in range(len(setting)):
        if natural[row] and slots[setting[row]] < 0:
            slots[setting[row]] = used
            used += 1
    counts, totals = np.zeros((used * states, indicators.shape[1]), np.int32), np.zeros(used * states, np.int32)
    for row in range(len(setting)):
        if natural[row]:
            place, repeats = np.uint64(slots[setting[row]] * states + values[row]), rows.repeats[row]
            totals[place] += repeats
            for column in range(indicators.shape[1]):
                counts[place, column] += repeats * indicators[row, column]
    return counts, totals


@compiled
def _log_marginal(
    model: Model,
    child: int,
    counts: Ints,
    totals: Ints,
    column: int,
    extra: int,
    settings: int,
    sums: Floats,
    cell: Ints,
) -> float:
    """Each counted setting splits into `extra`, by the indicators from `column` on.

    `sums` gathers each level's terms for the cells, and for their totals over the child's states.
    """
    states, equivalent, seen = model.sizes[child], model.equivalent[child], 0
    log_gammas, pseudo_counts = model.log_gammas, model.pseudo_counts
    first_row = model.row_for_cells[settings * states] if equivalent else model.offsets[child]
    total_row = model.row_for_cells[settings] if equivalent else model.offsets[-1]
    for level in range(LEVELS):
        sums[0, level] = sums[1, level] = 0.0
    for start in range(0, len(totals), states):
        for value in range(extra):
            total = 0
            for state in range(states):
                if value < extra - 1:
                    cell[state] = counts[start + state, column + value]
                else:
                    cell[state] = totals[start + state]
                    for other in range(extra - 1):
                        cell[state] -= counts[start + state, column + other]
                total += cell[state]
            cell[states] = total
            seen += total
            for state in range(states + 1 if total else 0):
                count, part = cell[state], int(state == states)
                row = total_row if part else first_row if equivalent else first_row + state
                if count < log_gammas.shape[1]:
                    for level in range(LEVELS):
                        sums[part, level] += log_gammas[row, count, level] - log_gammas[row, 0, level]
                else:
                    for level in range(LEVELS):
                        sums[part, level] += _stirling(count + pseudo_counts[row, level]) - log_gammas[row, 0, level]
    for level in range(LEVELS):
        if equivalent:
            whole = model.row_for_cells[1]
            shared = math.lgamma(seen + pseudo_counts[whole, level]) - log_gammas[whole, 0, level]
            sums[0, level], sums[1, level] = sums[0, level] - shared, sums[1, level] - shared
        else:
            sums[0, level] -= sums[1, level]
    offered = levels_offered(1 if equivalent else settings, seen)
    return _log_sum(sums, 0, offered) - (_log_sum(sums, 1, offered) if equivalent else math.log(offered))


@compiled
def _stirling(large: float) -> float:
    return (large - 0.5) * math.log(large) - large + 0.9189385332046727 + 1 / (12 * large)


@compiled
def _log_sum(logs: Floats, row: int, count: int) -> float:
    peak, mass = -np.inf, 0.0
    for level in range(count):
        peak = max(peak, logs[row, level])
    for level in range(count):
        if logs[row, level] > peak - 30:
            mass += math.exp(logs[row, level] - peak)
    return peak + math.log(mass)


@compiled
def levels_offered(settings: int, rows: int) -> int:
    """How many concentrations a table may have. A prior that outweighed the rows would make any parent free."""
    offered = ALWAYS_OFFERED
    while offered < LEVELS and CONCENTRATIONS[offered] * settings <= MOST_PRIOR_SHARE * rows:
        offered += 1
    return offered
