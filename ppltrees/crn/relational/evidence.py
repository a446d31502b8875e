"""What the relational network reads: statistics of a possible cause against an effect, given other parents.

Each is a function of counts that no relabelling of states changes. It uses the rows where its variables are
all present and the effect was not set.
"""

import math

import numpy as np

from ppltrees.base.arrays import Bools, Floats, Ints
from ppltrees.base.compiling import compiled
from ppltrees.crn.relational.packing import Words
from ppltrees.tables.bitsets import popcount
from ppltrees.tables.dirichlet import log_rising

# The first six are evidence in nats, and the first four of those are compared between the two directions.
INFORMATION, SHARP_FACTOR, SMOOTH_FACTOR, JEFFREYS_FACTOR, BEST_CONTEXT, POOLED = range(6)
FREEDOM, POOLED_FREEDOM, EXTRA_CELLS, ROWS, EFFECT_ENTROPY, CAUSE_ENTROPY = range(6, 12)
STATISTICS = 12

SHARP_STRENGTH, SMOOTH_STRENGTH = 1.0, 12.0
MOST_FAMILY_CELLS = 2048
MOST_PARENTS = 8
SILENT_NATS, LOUD_NATS = 3.0, 10.0

_TABULATED = 4096
_COUNT_LOG_COUNT = np.array([count * math.log(max(count, 1)) for count in range(_TABULATED)])
_LOG_GAMMA_OF_HALF = np.array([math.lgamma(max(count, 1) / 2) for count in range(_TABULATED)])


@compiled
def marginal_evidence(bits: Words, starts: Ints, effects: Ints, out: Floats) -> None:
    """Fill `out`, (3, cause, effect, statistic), at `effects`, for a packed table's three kinds of indicator."""
    size = out.shape[1]
    family = np.empty(1, dtype=np.int64)
    for effect in effects:
        family[0] = effect
        for kind in range(3):
            _against(bits, starts, family, kind * size, (kind + 1) * size, out[kind])


@compiled
def conditional_evidence(
    bits: Words, starts: Ints, effects: Ints, odds: Floats, least: float, chosen: Bools, out: Floats
) -> None:
    """Take as parents the causes with log-odds above `least`, and measure each cause given the other parents.

    `chosen` and `out` hold the last round's, which stand for any effect whose parents have not changed. A family
    that is too large has its bar raised, rather than being cut by rank, so that tied causes stay or go together.
    """
    size = len(odds)
    family, others = np.empty(size, dtype=np.int64), np.empty(size, dtype=np.int64)
    for effect in effects:
        bar = least
        while True:
            degree, cells = 0, float(starts[effect + 1] - starts[effect])
            for cause in range(size):
                if cause != effect and odds[cause, effect] > bar:
                    family[degree] = cause
                    degree, cells = degree + 1, cells * (starts[cause + 1] - starts[cause])
            if degree == 0 or (degree <= MOST_PARENTS and cells <= MOST_FAMILY_CELLS):
                break
            bar += 0.25
        changed = False
        for cause in range(size):
            is_parent = cause != effect and odds[cause, effect] > bar
            changed |= is_parent != chosen[cause, effect]
            chosen[cause, effect] = is_parent
        if changed:
            family[degree] = effect
            _against(bits, starts, family[: degree + 1], 0, size, out)
            for left_out in range(degree):
                for position in range(degree):
                    others[position] = family[position + (position >= left_out)]
                _against(bits, starts, others[:degree], family[left_out], family[left_out] + 1, out)


@compiled
def silent_pairs(bits: Words, starts: Ints, effects: Ints, marginal: Floats, out: Bools) -> None:
    """Mark the causes that say nothing of an effect alone but much together, as the inputs of an XOR do."""
    size, family = len(out), np.empty(2, dtype=np.int64)
    for effect in effects:
        effect_states = starts[effect + 1] - starts[effect]
        silent = [cause for cause in range(size) if marginal[cause, effect, SMOOTH_FACTOR] <= SILENT_NATS]
        for position, first in enumerate(silent[:-1]):
            if first == effect:
                continue
            family[0], family[1], offset = first, effect, starts[silent[position + 1]]
            cells = (starts[first + 1] - starts[first]) * effect_states
            counts = np.zeros((cells, starts[silent[-1] + 1] - offset), dtype=np.int64)
            _count(bits, starts, family, starts[size + effect], offset, counts)
            for second in silent[position + 1 :]:
                low, high = starts[second] - offset, starts[second + 1] - offset
                # Chance alone gives up to about half a nat for each cell.
                if second != effect and _information(counts, low, high, effect_states) > LOUD_NATS + cells * (
                    high - low
                ):
                    out[first, effect] = out[second, effect] = True


@compiled
def _information(counts: Ints, low: int, high: int, effect_states: int) -> float:
    """The first statistic of `_measure` alone, several times as fast."""
    nats = 0.0
    for base in range(0, len(counts), max(effect_states, 1)):
        total = 0
        for column in range(low, high):
            margin = 0
            for row in range(base, base + effect_states):
                margin += counts[row, column]
                nats += _count_log_count(counts[row, column])
            total, nats = total + margin, nats - _count_log_count(margin)
        for row in range(base, base + effect_states):
            margin = 0
            for column in range(low, high):
                margin += counts[row, column]
            nats -= _count_log_count(margin)
        nats += _count_log_count(total)
    return nats


@compiled
def _count_log_count(count: int) -> float:
    return float(_COUNT_LOG_COUNT[count]) if count < _TABULATED else count * math.log(count)


@compiled
def _against(bits: Words, starts: Ints, family: Ints, first: int, stop: int, out: Floats) -> None:
    """Measure the indicators from `first` up to `stop` against the last of `family`, given the rest of it."""
    size, effect, cells = len(out), family[-1], 1
    for member in family:
        cells *= starts[member + 1] - starts[member]
    counts = np.zeros((cells, starts[stop] - starts[first]), dtype=np.int64)
    _count(bits, starts, family, starts[size + effect], starts[first], counts)
    effect_states, widest = starts[effect + 1] - starts[effect], 0
    for cause in range(first, stop):
        widest = max(widest, starts[cause + 1] - starts[cause])
    margins = np.empty((2, max(widest, effect_states)), dtype=np.int64)
    pooled = np.empty((2, effect_states, widest))
    for cause in range(first, stop):
        wanted = True
        for member in family:
            wanted &= member != cause % size
        if wanted:
            low, high = starts[cause] - starts[first], starts[cause + 1] - starts[first]
            _measure(counts, low, high - low, effect_states, margins, pooled, out[cause % size, effect])


@compiled
def _count(bits: Words, starts: Ints, family: Ints, left_alone: int, offset: int, counts: Ints) -> None:
    """Split each word's rows by the family's states, into at most 64 groups, and count every column in each."""
    masks, cells = np.empty((2, 65), dtype=np.uint64), np.empty((2, 65), dtype=np.int64)
    for word in range(len(bits)):
        masks[0, 0], cells[0, 0], groups, side = bits[word, left_alone], 0, 1, 0
        for member in family:
            states, found = starts[member + 1] - starts[member], 0
            for group in range(groups):
                for state in range(states):
                    mask = masks[side, group] & bits[word, starts[member] + state]
                    masks[1 - side, found], cells[1 - side, found] = mask, cells[side, group] * states + state
                    found += mask != 0
            groups, side = found, 1 - side
        columns = bits[word, offset:]
        for group in range(groups):
            mask, cell = masks[side, group], counts[cells[side, group]]
            for column in range(len(cell)):
                cell[column] += popcount(mask & columns[column])


@compiled
def _measure(
    counts: Ints, low: int, cause_states: int, effect_states: int, margins: Ints, pooled: Floats, out: Floats
) -> None:
    """The statistics of `counts`, whose rows are (context, effect) and whose columns from `low` are the cause."""
    out[:] = 0
    if len(counts) == 0 or cause_states == 0:
        return
    pooled[:] = 0
    contexts = len(counts) // effect_states
    priors = (
        _priors(contexts * effect_states * cause_states),
        _priors(contexts * effect_states),
        _priors(contexts * cause_states),
        _priors(contexts),
    )
    for base in range(0, len(counts), effect_states):
        total = 0
        for cause in range(cause_states):
            margins[1, cause] = 0
        for effect in range(effect_states):
            margins[0, effect] = 0
            for cause in range(cause_states):
                margins[0, effect] += counts[base + effect, low + cause]
                margins[1, cause] += counts[base + effect, low + cause]
            total += margins[0, effect]
        if total == 0:
            continue
        joint = by_effect = by_cause = 0.0
        cells = effects = causes = 0
        for effect in range(effect_states):
            if margins[0, effect]:
                effects += 1
                by_effect += _add(margins[0, effect], priors[1], 1, -1, out)
                for cause in range(cause_states):
                    count, expected = counts[base + effect, low + cause], margins[0, effect] * margins[1, cause] / total
                    pooled[0, effect, cause] += count - expected
                    pooled[1, effect, cause] += expected * (margins[0, effect] < total and margins[1, cause] < total)
                    if count:
                        cells += 1
                        joint += _add(count, priors[0], 1, 1, out)
        for cause in range(cause_states):
            if margins[1, cause]:
                causes += 1
                by_cause += _add(margins[1, cause], priors[2], effect_states, -1, out)
        whole = _add(total, priors[3], effect_states, 1, out)
        information, freedom = joint - by_effect - by_cause + whole, (effects - 1) * (causes - 1)
        out[INFORMATION] += information
        out[BEST_CONTEXT] = max(out[BEST_CONTEXT], information - freedom / 2)
        out[FREEDOM] += freedom
        out[EXTRA_CELLS] += cells - effects - causes + 1
        out[ROWS] += total
        out[EFFECT_ENTROPY] += by_cause - joint
        out[CAUSE_ENTROPY] += whole - by_cause
    # Summed over contexts, as in the Mantel-Haenszel test, a weak effect that keeps its direction stands out.
    for effect in range(effect_states):
        for cause in range(cause_states):
            if pooled[1, effect, cause] > 0:
                out[POOLED] += pooled[0, effect, cause] ** 2 / pooled[1, effect, cause] / 2
    out[POOLED_FREEDOM] = (effect_states - 1) * (cause_states - 1)


@compiled
def _priors(cells: int) -> tuple[float, float, float, float]:
    sharp, smooth = SHARP_STRENGTH / cells, SMOOTH_STRENGTH / cells
    return sharp, math.lgamma(sharp), smooth, math.lgamma(smooth)


@compiled
def _add(count: int, priors: tuple[float, float, float, float], halves: int, sign: int, out: Floats) -> float:
    """Add one count's term to each log Bayes factor, and return its term of the log-likelihood."""
    out[SHARP_FACTOR] += sign * log_rising(priors[0], priors[1], count)
    out[SMOOTH_FACTOR] += sign * log_rising(priors[2], priors[3], count)
    if 2 * count + halves < _TABULATED:
        out[JEFFREYS_FACTOR] += sign * (_LOG_GAMMA_OF_HALF[2 * count + halves] - _LOG_GAMMA_OF_HALF[halves])
    else:
        out[JEFFREYS_FACTOR] += sign * log_rising(halves / 2, _LOG_GAMMA_OF_HALF[halves], count)
    return _count_log_count(count)
