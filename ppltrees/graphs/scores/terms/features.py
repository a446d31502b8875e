"""Each column expanded once into the features that regressions and logits are sums of.

States become indicators. A number becomes itself, its normal score, and the bends of a natural cubic spline, all built
from quantiles and standardised, so that units do not matter.
"""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from functools import cache, cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from ppltrees.base.arrays import Floats, Ints
from ppltrees.graphs.scores.terms.noise import STEPS
from ppltrees.scm.domain import Codes
from ppltrees.scm.mechanisms.predictor import Curve
from ppltrees.scm.mechanisms.regression import Scale
from ppltrees.tables.dataset import Dataset

Singles = NDArray[np.float32]
# A product of one or two of the variables' features, each given as (variable, position among its features).
Term = tuple[tuple[int, int], ...]

# The first features of a continuous variable. Its bends follow, the smoothest first.
VALUE, NORMAL_SCORE, FIRST_BEND = range(3)
SPLINE_QUANTILES = (0.02, 0.2, 0.4, 0.6, 0.8, 0.98)
# Straight lines between this many points follow a smooth curve to within a percent of its spread.
CURVE_POINTS = 49
# Where the bends are too few, this many cosines of the rank join them, drawn through this many more points.
WAVES, WAVE_POINTS = 24, 73
FIRST_WAVE = FIRST_BEND + len(SPLINE_QUANTILES) - 2
# A value is an atom if it has a large share of the rows, or a small share and this many times its neighbours'.
LARGE_SHARE, SMALL_SHARE, ATOM_HEIGHT, ATOM_ROWS = 0.2, 0.02, 3.0, 5
CACHED_BYTES = 2**27
TAIL = 0.25
# A normal column whose mean was within this many deviations of 0 would be negative now and then.
NEAR_ZERO = 3.0
# A score below this has no mass that floating point can hold to.
LOWEST_SCORE = -6.0


class Outcome(NamedTuple):
    """A continuous child on one of its scales: each row's standardised score and the log Jacobian that leads there."""

    scale: Scale
    scores: Floats
    log_jacobians: Floats
    parameters: int


class Features:
    """`curves` has each variable's features, as functions of its code."""

    def __init__(self, data: Dataset, curves: Sequence[Curve] | None = None) -> None:
        self.data = data
        self.curves = list(curves or map(self._curve, range(len(data.names))))
        self.counts = np.array([curve.values.shape[1] for curve in self.curves])
        bytes_each = 4 * data.rows * int(self.counts.max(initial=1))
        self._pieces = cache(self._find_pieces)
        self._all_cached = len(self.curves) <= CACHED_BYTES // bytes_each
        self.of_variable = lru_cache(max(16, CACHED_BYTES // bytes_each))(self.evaluate)

    def with_waves(self, variables: Sequence[int]) -> Features:
        """With further features of these numbers, after their usual ones."""
        curves = list(self.curves)
        for variable in variables:
            usual, ordered = curves[variable], np.sort(self.data.columns[variable])
            knots = np.union1d(usual.knots, np.quantile(ordered, np.linspace(0, 1, WAVE_POINTS)))
            kept, shares = usual([knots]), _knot_shares(ordered, knots)
            cosines = np.cos(np.pi * np.outer(_knot_levels(ordered, knots), np.arange(1, WAVES + 1)))
            waves = orthonormal(np.hstack([kept, cosines]), shares)[:, orthonormal(kept, shares).shape[1] :]
            curves[variable] = Curve(0, knots, np.hstack([kept, waves]))
        return Features(self.data, curves)

    def evaluate(self, variable: int, rows: Ints | None = None) -> Singles:
        """(features, rows)"""
        codes, curve = self.data.columns[variable], self.curves[variable]
        codes = codes if rows is None else codes[rows]
        values = curve.values.T.astype(np.float32)
        if self.data.sizes[variable]:
            return values.take(codes, axis=1)
        left = self._pieces(variable)[slice(None) if rows is None else rows].astype(np.intp)
        along = ((codes - curve.knots[left]) / np.diff(curve.knots)[left]).astype(np.float32)
        return np.asarray(values.take(left, axis=1) + along * np.diff(values).take(left, axis=1))

    def matrix(self, terms: Sequence[Term], rows: Ints | None = None) -> Singles:
        """(terms, rows)"""
        variables = {variable for term in terms for variable, _ in term}
        few = rows is not None and not self._all_cached and 4 * len(rows) < self.data.rows
        found = {each: self.evaluate(each, rows) if few else self.of_variable(each) for each in variables}
        chosen = slice(None) if few or rows is None else rows
        matrix = np.ones((len(terms), self.data.rows if rows is None else len(rows)), dtype=np.float32)
        for column, term in zip(matrix, terms, strict=True):
            for variable, feature in term:
                column *= found[variable][feature][chosen]
        return matrix

    def steps(self, variables: Sequence[int], rows: Ints) -> NDArray[np.int8]:
        """(all variables, rows): for these variables, which of STEPS equally filled ranges each row is in."""
        steps = np.zeros((len(self.counts), len(rows)), dtype=np.int8)
        for variable in variables if len(rows) else ():
            column = self.data.columns[variable][rows]
            if 0 < self.data.sizes[variable] <= STEPS:
                steps[variable] = column
            else:
                steps[variable] = np.searchsorted(np.quantile(column, np.arange(1, STEPS) / STEPS), column)
        return steps

    def terms_of(self, variables: Sequence[int]) -> list[Term]:
        return [term for variable in variables for term in self._own_terms[variable]]

    def is_bend(self, term: Term) -> bool:
        variable, feature = term[0]
        return not self.data.sizes[variable] and feature >= FIRST_BEND

    def has_waves(self, variable: int) -> bool:
        return not self.data.sizes[variable] and bool(self.counts[variable] > FIRST_WAVE)

    def level_and_spread(self, variable: int) -> list[Term]:
        """Every indicator, or a number's normal score and its first bend, which follows its spread."""
        terms = self.terms_of([variable])
        return terms if self.data.sizes[variable] else terms[NORMAL_SCORE : FIRST_BEND + 1]

    def curves_of(self, terms: Sequence[Term], parents: Sequence[int]) -> tuple[tuple[Curve, ...], ...]:
        """The terms as a mechanism with these parents holds them."""
        return tuple(
            tuple(
                Curve(parents.index(variable), self.curves[variable].knots, self.curves[variable].values[:, [feature]])
                for variable, feature in term
            )
            for term in terms
        )

    @cached_property
    def leading(self) -> list[Term]:
        """The features that stand for each variable in a product: its indicators, or the number on a tame scale."""
        terms: list[Term] = []
        for variable, curve in enumerate(self.curves):
            if self.data.sizes[variable]:
                terms += self.terms_of([variable])
            elif self.counts[variable]:
                wild = np.abs(curve.values[:, VALUE]).max() > 2 * np.abs(curve.values[:, NORMAL_SCORE]).max()
                terms.append(((variable, NORMAL_SCORE if wild else VALUE),))
        return terms

    @cached_property
    def _own_terms(self) -> list[list[Term]]:
        return [[((variable, feature),) for feature in range(count)] for variable, count in enumerate(self.counts)]

    def _find_pieces(self, variable: int) -> NDArray[np.int8]:
        """The straight piece of its curve that each row is on."""
        knots = self.curves[variable].knots
        return np.asarray(np.searchsorted(knots, self.data.columns[variable]).clip(1, len(knots) - 1) - 1, np.int8)

    def _curve(self, variable: int) -> Curve:
        column, size = self.data.columns[variable], self.data.sizes[variable]
        if size:
            return Curve(0, np.arange(max(size, 2), dtype=np.float64), indicator_coding(column, max(size, 2)))
        ordered = np.sort(column)
        knots = np.unique(at_scores(ordered, even_scores(len(ordered), CURVE_POINTS)))
        if len(knots) < 2:
            return Curve(0, np.arange(2.0), np.zeros((2, 0)))
        unit = (knots - knots[0]) / (knots[-1] - knots[0])
        shares = _knot_shares(ordered, knots)
        middles = _knot_levels(ordered, knots)
        spline_knots = np.unique(np.interp(SPLINE_QUANTILES, middles, unit))
        value_and_bends = orthonormal(np.column_stack([unit, *_bends(unit, spline_knots)]), shares)
        value = (unit - shares @ unit) / np.sqrt(np.cov((ordered - knots[0]) / (knots[-1] - knots[0])))
        score = orthonormal(ndtri(middles)[:, None], shares)
        return _with_calm_ends(Curve(0, knots, np.column_stack([value, score, value_and_bends[:, 1:]])), middles)


def _with_calm_ends(curve: Curve, levels: Floats) -> Curve:
    """With a knot just past each end, which sets the slope beyond. `levels` are the knots' quantiles.

    The two outermost values may lie very close, so the normal score goes on as it does over the whole tail.
    """
    knots, values, last = curve.knots, curve.values, len(curve.knots) - 1
    low, high = np.searchsorted(levels, (TAIL, 1 - TAIL))
    step, outer = 1e-3 * (knots[-1] - knots[0]), []
    for end, beside, inner, sign in (
        (0, 1, min(max(low, 1), last), -1),
        (last, last - 1, max(min(high, last) - 1, 0), 1),
    ):
        slopes, of_tail = ((values[end] - values[at]) / (knots[end] - knots[at]) for at in (beside, inner))
        slopes[NORMAL_SCORE] = of_tail[NORMAL_SCORE]
        outer.append(values[end] + sign * step * slopes)
    wider = np.concatenate([[knots[0] - step], knots, [knots[-1] + step]])
    return Curve(0, wider, np.vstack([outer[0], values, outer[1]])) if (np.diff(wider) > 0).all() else curve


def kept_positive(scale: Scale, column: Floats) -> Scale | None:
    """The scale with no value below 0, or None unless the column stops there as a concentration does."""
    if column.min() < 0 or scale.values[0] <= 0 or column.mean() > NEAR_ZERO * column.std():
        return None
    slope = (scale.values[1] - scale.values[0]) / (scale.scores[1] - scale.scores[0])
    zero = max(scale.scores[0] - scale.values[0] / slope, LOWEST_SCORE)
    return Scale(np.append([zero - 1, zero], scale.scores), np.append([0.0, 0.0], scale.values))


def indicator_coding(column: Codes, states: int) -> Floats:
    """(states, features): uncorrelated and of unit variance in this column. A state that never occurs adds none."""
    return orthonormal(np.eye(states), np.bincount(column, minlength=states) / len(column))


def outcomes(data: Dataset, child: int) -> list[Outcome | None]:
    """The child on the scale of its VALUE and of its NORMAL_SCORE, with None for one that is not worth offering."""
    column, natural = data.columns[child], data.natural(child)
    natural |= np.ptp(column[natural]) == 0 if natural.any() else True
    levels, level_of, repeats = np.unique(column, return_inverse=True, return_counts=True)
    # Ties are spread at random, as a density needs. The seed follows the column, and not its units or its place.
    jitter = np.random.default_rng(zlib.crc32(level_of.tobytes())).random(len(column))
    if len(levels) > 1 and repeats.max() > 1:
        gaps = np.diff(levels)
        widths = np.minimum(np.append(gaps, gaps[-1]), np.append(gaps[0], gaps))
        column = column + (jitter - 0.5) * (widths * (repeats > 1))[level_of]
    centre, spread = column[natural].mean(), column[natural].std() or 1.0
    plain = _outcome(Scale(np.array([0.0, 1.0]), np.array([centre, centre + spread])), column)
    ordered = np.sort(column[natural])
    scores = even_scores(len(ordered), scale_knots(len(ordered)))
    values = at_scores(ordered, scores)
    if not (np.diff(values) > 0).all():
        return [plain, None]
    normal = _outcome(Scale(scores, values), column)
    gain = (normal.log_jacobians - normal.scores**2 / 2 - plain.log_jacobians + plain.scores**2 / 2)[natural].sum()
    return [plain, normal if gain > 2 * normal.parameters else None]


def _outcome(scale: Scale, column: Floats) -> Outcome:
    return Outcome(scale, *scale.to_score(column), parameters=len(scale.scores) - 2)


def has_atoms(data: Dataset, variable: int) -> bool:
    """Whether a continuous variable piles up on some value, so that it has no density to speak of."""
    if data.sizes[variable]:
        return False
    repeats = np.unique(data.columns[variable][data.natural(variable)], return_counts=True)[1]
    if len(repeats) < 2:
        return False
    peak = int(repeats.argmax())
    neighbours = np.delete(repeats[max(0, peak - 2) : peak + 3], min(peak, 2))
    towering = max(SMALL_SHARE * repeats.sum(), ATOM_HEIGHT * neighbours.mean())
    return bool(repeats[peak] >= max(ATOM_ROWS, min(LARGE_SHARE * repeats.sum(), towering)))


def scale_knots(rows: int) -> int:
    """As many as a histogram would have bins."""
    return int(np.clip(rows ** (1 / 3), 4, CURVE_POINTS))


def even_scores(rows: int, count: int) -> Floats:
    """Evenly spaced, from the normal score of the least of `rows` to that of the greatest."""
    return np.linspace(-1, 1, count) * ndtri(1 - 0.5 / max(rows, 2))  # type: ignore[no-any-return]


def at_scores(ordered: Floats, scores: Floats) -> Floats:
    return ordered[(ndtr(scores) * len(ordered)).astype(int).clip(0, len(ordered) - 1)]  # type: ignore[no-any-return]


def _knot_levels(ordered: Floats, knots: Floats) -> Floats:
    """The share of the rows below each knot, with those on it counting half."""
    return (np.searchsorted(ordered, knots) + np.searchsorted(ordered, knots, side="right")) / (2 * len(ordered))


def _knot_shares(ordered: Floats, knots: Floats) -> Floats:
    """Each row's weight is split between the knots on either side of it."""
    position = np.interp(ordered, knots, np.arange(len(knots)))
    left = position.astype(int)
    split = np.bincount(left, 1 - (position - left), len(knots) + 1) + np.bincount(
        left + 1, position - left, len(knots) + 1
    )
    return split[:-1] / len(ordered)


def _bends(points: Floats, knots: Floats) -> list[Floats]:
    """The natural cubic splines beyond the line (Hastie, Tibshirani and Friedman, 2009, equation 5.5)."""
    cubes = (points - knots[:, None]).clip(0) ** 3
    ramps = (cubes[:-1] - cubes[-1]) / (knots[-1] - knots[:-1, None])
    return list(ramps[:-1] - ramps[-1:])


def orthonormal(columns: Floats, shares: Floats) -> Floats:
    """The columns in turn, less what the constant and the earlier ones explain, at unit variance. Spent ones go."""
    kept = [np.ones(len(shares))]
    for column in columns.T:
        rest = column
        for earlier in kept:
            rest = rest - (shares @ (rest * earlier)) * earlier
        if (variance := shares @ rest**2) > 1e-12 * (shares @ column**2):
            kept.append(rest / np.sqrt(variance))
    return np.column_stack(kept)[:, 1:]
