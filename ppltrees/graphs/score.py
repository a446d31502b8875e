"""The marginal likelihood of a family, with the rows in which its child was set left out.

A variable that experiments cannot orient against some other has a BDeu prior, under which equivalent graphs tie.
Any other has an adaptive prior: Dirichlet rows centred on its own frequencies, with an unknown concentration.
"""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ppltrees.base.arrays import Bools, Floats, Ints, compiled
from ppltrees.base.errors import LimitError
from ppltrees.graphs.constraints import Constraints
from ppltrees.graphs.parent_sets import Parents, scrambled
from ppltrees.graphs.prior import (
    ALWAYS_OFFERED,
    CONCENTRATIONS,
    DEFAULT_STRENGTH,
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
    strengths: Floats  # BDeu's equivalent sample size, or 0 for the adaptive prior.
    pseudo_counts: Floats  # (all states and one more for a row's total, levels)
    log_gammas: Floats  # (the same, counts, levels): lgamma(pseudo-count + count)
    size_weights: Floats
    table_penalty: float


def scoring_model(table: EncodedTable, constraints: Constraints, prior: GraphPrior) -> Model:
    sizes = table.sizes
    strengths = np.full(len(sizes), prior.strength or 0.0)
    if prior.strength is None and constraints.unorientable.any():
        strengths[constraints.unorientable.any(axis=0)] = DEFAULT_STRENGTH
    pseudo_counts = np.outer(np.concatenate([*table.frequencies, [1.0]]), CONCENTRATIONS)
    depth = min(TABULATED_COUNTS, max(64, 2**20 // len(pseudo_counts)))
    log_gammas = np.empty((len(pseudo_counts), depth, LEVELS))
    log_gammas[:, 0] = np.vectorize(math.lgamma)(pseudo_counts)
    log_gammas[:, 1:] = np.log(pseudo_counts[:, None] + np.arange(depth - 1)[:, None])
    return Model(
        sizes,
        np.cumsum(sizes) - sizes,
        np.ascontiguousarray(constraints.allowed.T),
        strengths,
        pseudo_counts,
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
    sums, cell = np.empty(LEVELS), np.empty(128, np.int64)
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
    """Each counted setting splits into `extra`, by the indicators from `column` on."""
    states, strength, seen = model.sizes[child], model.strengths[child], 0
    log_gammas, pseudo_counts, offset = model.log_gammas, model.pseudo_counts, model.offsets[child]
    share = strength / settings
    for level in range(LEVELS):
        sums[level] = 0.0
    cells_filled = rows_filled = 0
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
            if total == 0:
                continue
            cell[states] = total
            seen += total
            rows_filled += 1
            for state in range(states + 1):
                count, sign = cell[state], 1.0 if state < states else -1.0
                if count == 0:
                    continue
                which = offset + state if state < states else len(log_gammas) - 1
                if strength > 0:
                    cells_filled += state < states
                    sums[0] += sign * math.lgamma(count + (share / states if state < states else share))
                elif count < log_gammas.shape[1]:
                    for level in range(LEVELS):
                        sums[level] += sign * (log_gammas[which, count, level] - log_gammas[which, 0, level])
                else:
                    for level in range(LEVELS):
                        large = count + pseudo_counts[which, level]
                        stirling = (large - 0.5) * math.log(large) - large + 0.9189385332046727 + 1 / (12 * large)
                        sums[level] += sign * (stirling - log_gammas[which, 0, level])
    if strength > 0:
        return float(sums[0] - cells_filled * math.lgamma(share / states) + rows_filled * math.lgamma(share))
    offered, peak, mass = levels_offered(settings, seen), -np.inf, 0.0
    for level in range(offered):
        peak = max(peak, sums[level])
    for level in range(offered):
        if sums[level] > peak - 30:
            mass += math.exp(sums[level] - peak)
    return peak + math.log(mass / offered)


@compiled
def levels_offered(settings: int, rows: int) -> int:
    """How many concentrations a table may have. A prior that outweighed the rows would make any parent free."""
    offered = ALWAYS_OFFERED
    while offered < LEVELS and CONCENTRATIONS[offered] * settings <= MOST_PRIOR_SHARE * rows:
        offered += 1
    return offered
