"""The evidence for a regression, from its Gram matrix alone, so that the number of rows costs nothing.

It is the fractional marginal likelihood of O'Hagan (1995), with one row's worth of the likelihood as the prior. Among
linear models it gives Markov-equivalent graphs the same score. Each parent brings its leading features. Bends and
products join one at a time while they pay for themselves, which a pivoted Cholesky factor makes cheap.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ppltrees.base.arrays import Bools, Floats, Ints
from ppltrees.base.compiling import compiled, compiled_summing
from ppltrees.base.hashing import hashed
from ppltrees.graphs.parent_sets import Parents
from ppltrees.graphs.scores.terms.features import Singles
from ppltrees.graphs.scores.terms.noise import BINS, noise_gain

SCALES = 2
# About one in five of the bends and products on offer is expected to be needed.
OPTION_PRICE = math.log(4)
# Shares of a sum of squares: less than the first is rounding in the features, and than the second in the child.
COLLINEAR, EXACT_FIT = 1e-7, 1e-9
# A model may spend no more than this share of the rows on its weights.
MOST_WEIGHTS_A_ROW = 0.5
# Features that explain less than this share of the noise, or these few nats, do not change its shape.
FAINT_SHARE, FAINT_NATS = 0.02, 8.0

REMEMBERED_SHAPES = 4096


class Moments(NamedTuple):
    """One child's centred sums of squares and products. The first SCALES columns are the child on each scale."""

    gram: Floats
    rows: int
    # For each scale, the terms of the evidence that no parent changes. It is -inf for a scale that is not offered.
    constants: Floats
    # (variables, 2): the range of each variable's columns, which is -1 for one that is not a candidate.
    spans: Ints
    continuous: Bools
    # (products, 3): a column, and the two variables that it needs.
    products: Ints
    # The variables that may, as parents, change the noise's size.
    spreaders: Bools


class Sample(NamedTuple):
    """Some rows in which to look at the noise's shape, and the shapes seen so far, in a table of fixed size."""

    shared: Singles  # (any columns, rows): what several children read.
    columns: Ints  # Where the Gram matrix's first columns are in `shared`.
    own: Singles  # (columns, rows): the rest of them.
    steps: NDArray[np.int8]  # (variables, rows)
    rows: Ints
    keys: NDArray[np.uint64]
    gains: Floats

    @classmethod
    def of(cls, shared: Singles, columns: Ints, own: Singles, steps: NDArray[np.int8], rows: Ints) -> Sample:
        keys, gains = np.zeros(REMEMBERED_SHAPES, np.uint64), np.zeros(REMEMBERED_SHAPES)
        return cls(shared, columns, own, steps, rows, keys, gains)


class Selection(NamedTuple):
    evidence: float
    scale: int
    columns: Ints


@compiled
def score_toggles(moments: Moments, sample: Sample, child: int, bases: Parents, wanted: Bools) -> Floats:
    evidence = np.full(wanted.shape, -np.inf)
    parents = np.empty(bases.shape[1] + 1, np.int64)
    for base in range(len(bases)):
        for variable in range(wanted.shape[1]):
            if not wanted[base, variable]:
                continue
            count, held = 0, variable == child
            for parent in bases[base]:
                held |= parent == variable
                if parent >= 0 and parent != variable:
                    parents[count] = parent
                    count += 1
            parents[count] = variable
            evidence[base, variable] = select(moments, sample, np.sort(parents[: count + (not held)])).evidence
    return evidence


@compiled
def select(moments: Moments, sample: Sample, parents: Ints) -> Selection:
    """The best scale and features for these parents."""
    best = Selection(-np.inf, 0, parents[:0])
    for parent in parents:
        if moments.spans[parent, 0] < 0:
            return best
    for scale in range(SCALES):
        if moments.constants[scale] > -np.inf:
            offered, leading = _offered(moments, parents, scale)
            columns, factor, evidence = _grow(moments, scale, offered, leading)
            evidence += moments.constants[scale]
            if evidence > -np.inf:
                evidence += moments.rows * _noise_gain(moments, sample, scale, parents, columns, factor)
            if evidence > best.evidence:
                best = Selection(evidence, scale, columns)
    return best


@compiled
def _offered(moments: Moments, parents: Ints, scale: int) -> tuple[Ints, int]:
    """The parents' columns, and how many lead them: every indicator, and each number on the child's own scale."""
    columns, count = np.empty(len(moments.gram), np.int64), 0
    leading = 0
    for wants_leading in (True, False):
        for parent in parents:
            first, last = moments.spans[parent, 0], moments.spans[parent, 1]
            for column in range(first, last):
                if wants_leading == (not moments.continuous[parent] or column == first + scale):
                    columns[count] = column
                    count += 1
        leading = count if wants_leading else leading
    for product in range(len(moments.products)):
        present = 0
        for parent in parents:
            present += (parent == moments.products[product, 1]) + (parent == moments.products[product, 2])
        if present == 2:
            columns[count] = moments.products[product, 0]
            count += 1
    return columns[:count], leading


@compiled_summing
def _grow(moments: Moments, scale: int, offered: Ints, leading: int) -> tuple[Ints, Floats, float]:
    """The columns that are taken, their Cholesky factor with the child in its last row, and the evidence."""
    gram, count, half_rows = moments.gram, len(offered), (moments.rows - 1) / 2
    weight_price = math.log(moments.rows) / 2
    factor, taken = np.empty((count + 1, count)), np.empty(count, np.int64)
    # What the columns taken so far leave of each column's sum of squares, and of its product with the child.
    squares, shared = np.empty(count), np.empty(count)
    for each in range(count):
        squares[each], shared[each] = gram[offered[each], offered[each]], gram[offered[each], scale]
    left, floor = gram[scale, scale], EXACT_FIT * moments.rows
    size, prices = 0, 0.0
    for step in range(count):
        pivot, gain = -1, 0.0
        for each in range(step if step < leading else leading, step + 1 if step < leading else count):
            usable = squares[each] > COLLINEAR * gram[offered[each], offered[each]] + floor
            if usable and shared[each] ** 2 / squares[each] >= gain:
                pivot, gain = each, shared[each] ** 2 / squares[each]
        price = weight_price + (OPTION_PRICE if step >= leading else 0.0)
        crowded = size + 1 > MOST_WEIGHTS_A_ROW * moments.rows
        if step >= leading and (crowded or half_rows * math.log(max(left, floor) / max(left - gain, floor)) <= price):
            break
        if crowded:
            return offered[:0], factor[:0], -np.inf
        prices += price
        if pivot < 0:
            continue
        root = math.sqrt(squares[pivot])
        factor[count, size] = shared[pivot] / root
        for each in range(count):
            rest = gram[offered[pivot], offered[each]]
            for earlier in range(size):
                rest -= factor[pivot, earlier] * factor[each, earlier]
            factor[each, size] = rest / root
            squares[each] -= factor[each, size] ** 2
            shared[each] -= factor[each, size] * factor[count, size]
        taken[size], left = pivot, left - gain
        size += 1
    triangle = np.zeros((size + 1, size + 1))
    for row in range(size + 1):
        for column in range(min(row + 1, size)):
            triangle[row, column] = factor[taken[row] if row < size else count, column]
    triangle[size, size] = math.sqrt(max(left, floor))
    return offered[taken[:size]], triangle, -half_rows * math.log(max(left, floor)) - prices


@compiled
def _noise_gain(moments: Moments, sample: Sample, scale: int, parents: Ints, columns: Ints, triangle: Floats) -> float:
    """In nats a row, once the strong features are fitted. Most sets share theirs, so the answers are remembered."""
    if triangle[-1, -1] ** 2 <= 2 * EXACT_FIT * moments.rows or len(sample.rows) < BINS:
        return 0.0
    weights = _strong_weights(triangle, max(FAINT_SHARE, 2 * FAINT_NATS / moments.rows))
    key, spreaders = hashed(scale), parents[moments.spreaders[parents]]
    for position in range(len(columns)):
        key += hashed(columns[position]) if weights[position] else np.uint64(0)
    for parent in spreaders:
        key += hashed(len(moments.gram) + parent)
    slot = key % np.uint64(REMEMBERED_SHAPES)
    if sample.keys[slot] != key:
        noise = _values_of(sample, scale).copy()
        for position in range(len(columns)):
            if weights[position]:
                feature, weight = _values_of(sample, columns[position]), np.float32(weights[position])
                for row in range(len(noise)):
                    noise[row] -= weight * feature[row]
        sample.keys[slot], sample.gains[slot] = key, noise_gain(noise, sample.rows, sample.steps, spreaders)
    return float(sample.gains[slot])


@compiled
def _values_of(sample: Sample, column: int) -> Singles:
    first_own = len(sample.columns)
    values: Singles = sample.shared[sample.columns[column]] if column < first_own else sample.own[column - first_own]
    return values


@compiled
def _strong_weights(triangle: Floats, faint: float) -> Floats:
    """The least-squares weights after dropping, weakest first, each feature that saves under `faint` of the noise."""
    size = len(triangle) - 1
    inverse, covariance, weights = np.zeros((size, size)), np.zeros((size, size)), np.zeros(size)
    for row in range(size):
        for column in range(row + 1):
            rest = 1.0 if row == column else 0.0
            for earlier in range(column, row):
                rest -= triangle[row, earlier] * inverse[earlier, column]
            inverse[row, column] = rest / triangle[row, row]
        for first in range(row + 1):
            weights[first] += inverse[row, first] * triangle[size, row]
            for second in range(row + 1):
                covariance[first, second] += inverse[row, first] * inverse[row, second]
    for _ in range(size):
        weakest, loss = -1, faint * triangle[size, size] ** 2
        for each in range(size):
            if weights[each] and weights[each] ** 2 / covariance[each, each] < loss:
                weakest, loss = each, weights[each] ** 2 / covariance[each, each]
        if weakest < 0:
            break
        for first in range(size):
            if first != weakest and weights[first]:
                share = covariance[first, weakest] / covariance[weakest, weakest]
                weights[first] -= share * weights[weakest]
                for second in range(size):
                    covariance[first, second] -= share * covariance[weakest, second]
        weights[weakest] = 0.0
    return weights
