"""The evidence for a full table.

Each row of the table is Dirichlet about one centre, the child's own frequencies, with a concentration that is summed
out (the hierarchical prior of MacKay and Peto, 1995). The centre is estimated and not summed out, so it is charged for
by Laplace's approximation. Without that charge, a table with a cell for every row would cost less than no parents.
An even centre pays the same, for that reason.
A prior `strength` gives the BDeu prior of Heckerman, Geiger and Chickering (1995) instead.
"""

from __future__ import annotations

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import softmax

from ppltrees.base.arrays import Bools, Floats, Ints, sums_by
from ppltrees.base.compiling import compiled
from ppltrees.base.errors import LimitError
from ppltrees.graphs.parent_sets import Parents, membership, scrambled, toggled
from ppltrees.graphs.scores.base import SHIFTED, USUAL, Family, FamilyScore, Regimes, mechanism_groups
from ppltrees.scm.mechanisms.table import TablePosterior
from ppltrees.tables.columns import MAX_STATES
from ppltrees.tables.dirichlet import log_evidence, log_rising

MAX_FAMILY_CELLS = 2**14
MAX_INDICATOR_BYTES = 2**30
# Equally likely, from rows that are nearly deterministic to rows that barely differ. The first few have an even centre,
# since a state that is rare overall need not be rare in each row of a table.
CONCENTRATIONS, EVEN_CENTRES = np.array([0.5, 2.0, 0.25, 1.0, 3.0, 10.0, 40.0, 160.0]), 2
LEVELS = len(CONCENTRATIONS)
# A prior that outweighed the rows would make any parent free, so the larger ones must weigh under this share of them.
ALWAYS_OFFERED, MOST_PRIOR_SHARE = 5, 0.25
# A table with more cells than rows learns nothing, and so would tie with no parents. This many nats for each e-fold.
CROWDING_PRICE = 2.0
# The priors for each cell of a table whose edges are taken as known. The search's prior pulls rows together, which
# tells an edge from none, but would make intervals too narrow.
PSEUDO_COUNTS = (0.1, 0.3, 1.0, 3.0)
TABULATED_COUNTS = 256
# Rows of indicators are padded to a whole number of vector instructions.
VECTOR_WIDTH = 32


class Rows(NamedTuple):
    """The distinct rows of the discrete columns, laid out for counting."""

    codes: NDArray[np.int8]  # (variables, rows)
    conditions: Ints
    repeats: NDArray[np.int32]
    indicators: NDArray[np.uint8]  # (rows, every state but each variable's first)
    first_indicator: Ints  # (variables,)
    sizes: Ints  # (variables,)


class RowPrior(NamedTuple):
    """The prior of one child's rows. The tables have an entry for each state, then one for the row's total."""

    pseudo_counts: Floats  # (states + 1, levels)
    log_gammas: Floats  # (states + 1, levels)
    log_risings: Floats  # (states + 1, counts, levels)
    strength: float  # Of BDeu, and 0 for the hierarchical prior.
    parameter_price: float


class TableScore(FamilyScore):
    assumes_shape = False

    def serves(self, child: int) -> bool:
        return bool(self.data.sizes[child])

    def evidence(self, family: Family, rows: Bools) -> float:
        if not self._fits(family):
            return -np.inf
        counts = self.counts(family, rows)
        by_level = self._evidence_by_level(family.child, counts.reshape(-1, counts.shape[-1]))[1]
        return float(np.logaddexp.reduce(by_level) - math.log(len(by_level)))

    def fit(self, family: Family, rows: Bools) -> TablePosterior:
        counts = self.counts(family, rows)
        if self.prior.strength is not None:
            return table_posterior(counts, np.full((1, counts.shape[-1]), self.prior.strength / counts.size))
        # Halfway between even and the child's own frequencies, so that a rare state stays possible in every row.
        return table_posterior(
            counts, np.outer(PSEUDO_COUNTS, (counts.shape[-1] * self._centres[family.child] + 1) / 4)
        )

    def counts(self, family: Family, rows: Bools) -> Floats:
        variables = [*family.parents, family.child]
        shape = self.data.sizes[variables]
        cells = cell_indices(shape, [self.data.columns[each] for each in variables])
        return sums_by(cells, rows, int(shape.prod())).reshape(shape)

    def extensions(self, child: int, bases: Parents, wanted: Bools, regimes: Regimes) -> Floats:
        held = membership(bases, wanted.shape[1])
        evidence = self._additions(child, bases, wanted & ~held, regimes)
        if (removals := np.nonzero(wanted & held))[0].size:
            smaller = toggled(bases[removals[0]], removals[1], np.full(len(removals[0]), child))
            alone = np.tile(np.arange(wanted.shape[1]) == child, (len(smaller), 1))
            evidence[removals] = self._additions(child, smaller, alone, regimes)[:, child]
        return evidence

    def shift_evidence(self, family: Family, regimes: Regimes, conditions: Bools) -> Floats:
        """A shifted condition has a table of its own."""
        if not self._fits(family):
            return np.full((len(regimes), 2), -np.inf)
        counts, condition, setting = self._counts_by_condition(family)
        pooled = counts * (regimes[condition] == USUAL)[:, None]
        totals = np.stack([np.bincount(setting, column) for column in pooled.T], axis=1, dtype=np.float64)
        priors, by_level = self._evidence_by_level(
            family.child, totals, int(self.data.sizes[list(family.parents)].prod())
        )
        prior, others = priors[by_level.argmax()], totals[setting] - pooled
        evidence = np.empty((len(regimes), 2))
        for regime, by_group in (
            (USUAL, log_evidence(counts + others, prior) - log_evidence(others, prior)),
            (SHIFTED, log_evidence(counts, prior)),
        ):
            evidence[:, regime] = np.bincount(condition, by_group, len(regimes))
        return evidence

    def cut_evidence(self, child: int) -> Floats:
        """An experimenter sets the states evenly, or as they occur, or in some other way (Jeffreys' prior)."""
        counts, condition, _ = self._counts_by_condition(Family(child, ()))
        states = counts.shape[1]
        ways = [-math.log(states) * counts.sum(axis=1), counts @ np.log(self._centres[child])]
        by_group = np.logaddexp.reduce([*ways, log_evidence(counts, np.full(states, 0.5))]) - math.log(3)
        return sums_by(condition, by_group, len(self.data.conditions))

    def cost(self, child: int) -> float:
        return float(self._rows.indicators.size + 2**13 * len(self.data.names))

    def _fits(self, family: Family) -> bool:
        return 0 < math.prod(self.data.sizes[[*family.parents, family.child]].tolist()) <= MAX_FAMILY_CELLS

    def _additions(self, child: int, bases: Parents, wanted: Bools, regimes: Regimes) -> Floats:
        rows, evidence = self._rows, np.zeros(wanted.shape)
        if wanted.sum() == wanted[:, child].sum():
            rows = rows._replace(indicators=rows.indicators[:, :0].copy())
        for conditions in mechanism_groups(regimes):
            weights = rows.repeats * conditions[rows.conditions]
            evidence += _score_additions(rows, weights, self._row_prior(child), child, bases, wanted)
        return evidence

    def _evidence_by_level(self, child: int, counts: Floats, settings: int | None = None) -> tuple[Floats, Floats]:
        """Each concentration's pseudo-counts, (levels, states), and its evidence."""
        settings, states = settings or len(counts), counts.shape[1]
        price = (self.prior.table_penalty or 0.0) * settings * (states - 1)
        if self.prior.strength is not None:
            priors = np.full((1, states), self.prior.strength / (settings * states))
            return priors, np.array([log_evidence(counts, priors[0]).sum() - price])
        rows, seen = int(counts.sum()), int(counts.any(axis=1).sum())
        priors = self._pseudo_counts(child)[: levels_offered(settings, rows)]
        charges = [centre_charge(each, states, seen, rows) for each in CONCENTRATIONS[: len(priors)]]
        return priors, np.array(
            [log_evidence(counts, prior).sum() for prior in priors]
        ) - charges - price - crowding_charge(states, settings, rows)

    def _counts_by_condition(self, family: Family) -> tuple[Floats, Ints, Ints]:
        """The child's counts for each condition and parent setting that occur together, and which those are."""
        rows, parents, states = self._rows, list(family.parents), self.data.sizes[family.child]
        settings = int(self.data.sizes[parents].prod())
        setting = cell_indices(self.data.sizes[parents], list(rows.codes[parents]))
        groups, keys = pd.factorize(rows.conditions.astype(np.int64) * settings + setting)
        counts = sums_by(groups * states + rows.codes[family.child], rows.repeats, len(keys) * states)
        return counts.reshape(-1, states), keys // settings, keys % settings

    @cached_property
    def _centres(self) -> list[Floats]:
        """Each variable's frequencies where it was not set, with one more count for each state."""
        centres = []
        for variable, (column, size) in enumerate(zip(self.data.columns, self.data.sizes, strict=True)):
            counts = 1 + np.bincount(column, self.data.natural(variable), size) if size else np.ones(0)
            centres.append(counts / counts.sum())
        return centres

    def _pseudo_counts(self, child: int) -> Floats:
        """(levels, states)"""
        centres = np.tile(self._centres[child], (LEVELS, 1))
        centres[:EVEN_CENTRES] = 1 / centres.shape[1]
        return np.asarray(CONCENTRATIONS[:, None] * centres)

    def _row_prior(self, child: int) -> RowPrior:
        pseudo_counts = np.ascontiguousarray(np.vstack([self._pseudo_counts(child).T, CONCENTRATIONS]))
        return _tabulated(pseudo_counts, self.prior.strength or 0.0, self.prior.table_penalty or 0.0)

    @cached_property
    def _rows(self) -> Rows:
        data, discrete = self.data, np.flatnonzero(self.data.sizes)
        cell_keys = scrambled(len(data.names) * MAX_STATES + len(data.conditions))
        keys = cell_keys[::-1][data.conditions.of_row]
        for variable in discrete:
            keys += cell_keys[variable * MAX_STATES :].take(data.columns[variable])
        groups, distinct = pd.factorize(keys)
        chosen = np.empty(len(distinct), dtype=np.intp)
        chosen[groups] = np.arange(len(groups))
        first_indicator = np.append(0, np.cumsum(np.maximum(data.sizes - 1, 0)))
        width = -(-int(first_indicator[-1]) // VECTOR_WIDTH) * VECTOR_WIDTH
        if width * len(chosen) > MAX_INDICATOR_BYTES:
            raise LimitError(
                f"{len(chosen):,} distinct rows times {data.sizes.sum():,} states pass the limit of "
                f"{MAX_INDICATOR_BYTES:,}; use fewer rows or variables"
            )
        codes = np.zeros((len(data.names), len(chosen)), dtype=np.int8)
        for variable in discrete:
            codes[variable] = data.columns[variable][chosen]
        indicators = _indicators(codes, first_indicator, width)
        repeats = np.bincount(groups).astype(np.int32)
        return Rows(codes, data.conditions.of_row[chosen], repeats, indicators, first_indicator, data.sizes)


def table_posterior(counts: Floats, priors: Floats) -> TablePosterior:
    """`priors` is (levels, states): pseudo-counts that are equally likely."""
    evidence = np.array([log_evidence(counts.reshape(-1, counts.shape[-1]), prior).sum() for prior in priors])
    return TablePosterior(softmax(evidence), priors, counts)


def cell_indices(sizes: Ints, columns: list[NDArray[np.int8]]) -> Ints:
    """Each row's position in the joint table of the columns, the last fastest."""
    cells = np.zeros(1, dtype=np.int32)
    for size, column in zip(sizes.tolist(), columns, strict=True):
        cells = cells * size + column
    return cells


@compiled
def levels_offered(settings: int, rows: int) -> int:
    offered = ALWAYS_OFFERED
    while offered < LEVELS and CONCENTRATIONS[offered] * (settings - 1) <= MOST_PRIOR_SHARE * rows:
        offered += 1
    return offered


@compiled
def centre_charge(concentration: float, states: int, settings_seen: int, rows: int) -> float:
    """Half a log for each free frequency, of the rows' worth that tells of the centre against a flat prior's."""
    rows_each = rows / max(settings_seen, 1)
    effective_rows = rows * (1 + concentration) / (rows_each + concentration)
    return (states - 1) / 2 * math.log1p(effective_rows / states)


@compiled
def crowding_charge(states: int, settings: int, rows: int) -> float:
    return CROWDING_PRICE * math.log1p((settings - 1) * (states - 1) / (rows + 1))


@compiled
def _indicators(codes: NDArray[np.int8], first_indicator: Ints, width: int) -> NDArray[np.uint8]:
    indicators = np.zeros((codes.shape[1], width), dtype=np.uint8)
    for row in range(codes.shape[1]):
        for variable in range(len(codes)):
            if codes[variable, row] > 0:
                indicators[row, first_indicator[variable] + codes[variable, row] - 1] = 1
    return indicators


@compiled
def _tabulated(pseudo_counts: Floats, strength: float, parameter_price: float) -> RowPrior:
    log_gammas = np.empty_like(pseudo_counts)
    log_risings = np.zeros((len(pseudo_counts), TABULATED_COUNTS, LEVELS))
    for state in range(len(pseudo_counts)):
        for level in range(LEVELS):
            log_gammas[state, level] = math.lgamma(pseudo_counts[state, level])
            for count in range(1, TABULATED_COUNTS):
                log_risings[state, count, level] = log_rising(
                    pseudo_counts[state, level], log_gammas[state, level], count
                )
    return RowPrior(pseudo_counts, log_gammas, log_risings, strength, parameter_price)


@compiled
def _score_additions(rows: Rows, weights: Ints, prior: RowPrior, child: int, bases: Parents, wanted: Bools) -> Floats:
    """One pass over the rows counts for every variable that could join a base."""
    evidence = np.full(wanted.shape, -np.inf)
    sizes, states = rows.sizes, rows.sizes[child]
    setting = np.empty(len(weights), np.int32)
    sums, cell = np.empty(LEVELS), np.empty(states + 1, np.int64)
    for base in range(len(bases)):
        settings = _number_settings(rows, bases[base], MAX_FAMILY_CELLS // states, setting)
        if not settings:
            continue
        counts, totals = _count(rows, weights, child, setting, settings)
        for added in range(len(sizes)):
            split = 1 if added == child else sizes[added]
            if wanted[base, added] and 0 < settings * split * states <= MAX_FAMILY_CELLS:
                indicators = counts[:, rows.first_indicator[added] : rows.first_indicator[added] + split - 1]
                evidence[base, added] = _log_marginal(prior, indicators, totals, settings * split, sums, cell)
    return evidence


@compiled
def _number_settings(rows: Rows, parents: Parents, most: int, setting: Ints) -> int:
    """Give each row the number of its parents' setting. Returns how many there are, or 0 if they fit no table."""
    settings = 1
    for row in range(len(setting)):
        setting[row] = 0
    for parent in parents:
        if parent < 0:
            break
        values, stride = rows.codes[parent], np.int32(settings)
        settings *= rows.sizes[parent]
        if not 0 < settings <= most:
            return 0
        for row in range(len(setting)):
            setting[row] += stride * np.int32(values[row])
    return settings


@compiled
def _count(rows: Rows, weights: Ints, child: int, setting: Ints, settings: int) -> tuple[Ints, Ints]:
    """For each setting that occurs and each state of the child: the sum of the indicators, and the number of rows."""
    values, states, indicators = rows.codes[child], rows.sizes[child], rows.indicators
    slots, used = np.full(settings, -1, np.int32), 0
    for row in range(len(setting)):
        if weights[row] and slots[setting[row]] < 0:
            slots[setting[row]] = used
            used += 1
    counts = np.zeros((used * states, indicators.shape[1]), np.int32)
    totals = np.zeros(used * states, np.int32)
    for row in range(len(setting)):
        if weights[row]:
            place, weight = np.uint64(slots[setting[row]] * states + values[row]), weights[row]
            totals[place] += weight
            for column in range(indicators.shape[1]):
                counts[place, column] += weight * indicators[row, column]
    return counts, totals


@compiled
def _log_marginal(prior: RowPrior, indicators: Ints, totals: Ints, settings: int, sums: Floats, cell: Ints) -> float:
    """Each counted setting is split by the added parent, whose first state has the rows that no indicator marks."""
    pseudo_counts, log_gammas, log_risings = prior.pseudo_counts, prior.log_gammas, prior.log_risings
    states, marked, rows, seen = len(cell) - 1, indicators.shape[1], 0, 0
    flat = prior.strength / (settings * states)
    flat_gammas = (math.lgamma(flat), math.lgamma(flat * states)) if flat else (0.0, 0.0)
    for level in range(LEVELS):
        sums[level] = 0.0
    for start in range(0, len(totals), states):
        for value in range(marked + 1):
            cell[states] = 0
            for state in range(states):
                if value < marked:
                    cell[state] = indicators[start + state, value]
                else:
                    cell[state] = totals[start + state]
                    for other in range(marked):
                        cell[state] -= indicators[start + state, other]
                cell[states] += cell[state]
            if not cell[states]:
                continue
            rows, seen = rows + cell[states], seen + 1
            for state in range(states + 1):
                count, is_total = cell[state], state == states
                sign = -1.0 if is_total else 1.0
                if flat:
                    sums[0] += sign * log_rising(flat * states if is_total else flat, flat_gammas[int(is_total)], count)
                elif count < TABULATED_COUNTS:
                    for level in range(LEVELS):
                        sums[level] += sign * log_risings[state, count, level]
                else:
                    for level in range(LEVELS):
                        sums[level] += sign * log_rising(pseudo_counts[state, level], log_gammas[state, level], count)
    price = prior.parameter_price * settings * (states - 1)
    if flat:
        return float(sums[0]) - price
    offered, peak, mass = levels_offered(settings, rows), -np.inf, 0.0
    for level in range(offered):
        sums[level] -= centre_charge(CONCENTRATIONS[level], states, seen, rows)
        peak = max(peak, sums[level])
    for level in range(offered):
        mass += math.exp(sums[level] - peak)
    return peak + math.log(mass / offered) - price - crowding_charge(states, settings, rows)
