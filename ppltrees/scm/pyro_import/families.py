"""A site's parents and the form of its mechanism: a table, or a weighted sum of its parents and their products."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
import torch

from ppltrees.base.arrays import Bools, Floats
from ppltrees.base.errors import InputError, LimitError
from ppltrees.scm.mechanisms.base import Mechanism, check_table_size
from ppltrees.scm.mechanisms.logits import Logits
from ppltrees.scm.mechanisms.predictor import Curve, Predictor
from ppltrees.scm.mechanisms.regression import Regression
from ppltrees.scm.mechanisms.table import Table
from ppltrees.scm.pyro_import.probing import MOST_RUNS, Prober, Setting, placed
from ppltrees.scm.pyro_import.sites import Site

# Past this many rows, a table is first tried as a weighted sum.
MOST_PLAIN_ROWS = 256
HIGHEST_DEGREE = 3
# Models compute in single precision, which is good to about a hundredth of this.
TOLERANCE = 2e-5
# Log odds that came from a probability are clamped or rounded beyond this.
MOST_LOG_ODDS = 7.0


@dataclass(frozen=True)
class Family(ABC):
    """The mechanism follows from the site's distribution at these `settings`, whatever the parameters."""

    parents: list[int]
    settings: list[Setting]

    @abstractmethod
    def mechanism(self, site: Site, as_array: Any) -> Mechanism:
        """`site` has a row for each setting. `as_array` leaves a tensor as it is, or makes NumPy's of it."""


@dataclass(frozen=True)
class Tabulated(Family):
    shape: list[int]

    def mechanism(self, site: Site, as_array: Any) -> Mechanism:
        assert site.probabilities is not None
        rows = site.probabilities.double()
        return Table(as_array(rows / rows.sum(dim=-1, keepdim=True)).reshape(*self.shape, -1))


@dataclass(frozen=True)
class Summed(Family):
    """`solver` turns the outputs at the settings into the terms' weights."""

    terms: tuple[tuple[Curve, ...], ...]
    solver: Floats

    def mechanism(self, site: Site, as_array: Any) -> Mechanism:
        outputs, solver = site.outputs.double(), torch.tensor(self.solver)
        if site.states is not None:
            return Logits(Predictor(self.terms, as_array(solver @ (outputs - outputs[:, :1]))))
        return Regression(Predictor(self.terms, as_array(solver @ outputs[:, :1])), as_array(outputs[0, 1])[()])


def family_of(prober: Prober, site: int) -> Family:
    """For a table, add parents, one for each run that the table so far gets wrong."""
    name, parents, may_be_a_sum = prober.names[site], list[int](), True
    while True:
        shape = [prober.sizes[parent] for parent in parents]
        continuous = not all([*shape, prober.sizes[site]])
        if continuous or (may_be_a_sum and math.prod(shape) > MOST_PLAIN_ROWS):
            may_be_a_sum = False
            if (family := _summed(prober, site, sorted({*parents, *prober.moved_by[site]}))) is not None:
                return family
        if continuous:
            what = "log odds are" if prober.sizes[site] else "deviation is not constant, or its mean is"
            raise InputError(
                f"cannot import site {name!r}: its {what} not a weighted sum of other sites and their products"
            )
        check_table_size(name, [*shape, prober.sizes[site]])
        if math.prod(shape) > MOST_RUNS:
            raise LimitError(f"{name!r} has {len(parents)} or more parents, too many to tabulate")
        anchors: dict[Setting, Setting] = {}
        for setting, run in prober.runs.items():
            anchor = anchors.setdefault(tuple(setting[parent] for parent in parents), setting)
            if not np.array_equal(run[site].shown, prober.runs[anchor][site].shown):
                parents = sorted([*parents, prober.cause_of_change(site, anchor, setting)])
                break
        else:
            if len(anchors) == math.prod(shape):
                return Tabulated(parents, [anchors[states] for states in np.ndindex(*shape)], shape)
            for states in np.ndindex(*shape):
                if states not in anchors:
                    prober.responses(placed(len(prober.sizes), parents, states))


def _summed(prober: Prober, site: int, parents: list[int]) -> Summed | None:
    """The sum of lowest degree that gives the site's distribution in every run so far."""
    settings = list(prober.runs)
    columns = np.array(settings, dtype=np.float64)[:, parents].T
    outputs, shown = (
        np.array(each, dtype=np.float64) for each in zip(*(prober.runs[each][site] for each in settings), strict=True)
    )
    discrete = prober.sizes[site] > 0
    if not np.isfinite(outputs).all() or (not discrete and np.ptp(outputs[:, 1]) > 0):
        return None
    targets = outputs - outputs[:, :1] if discrete else outputs[:, :1]
    moderate = np.ptp(targets, axis=1) < MOST_LOG_ODDS
    curves = [curve for at, parent in enumerate(parents) for curve in _curves(at, prober.sizes[parent])]
    terms: list[tuple[Curve, ...]] = []
    for degree in range(1, HIGHEST_DEGREE + 1):
        if len(terms) + math.comb(len(curves), degree) > len(settings) / 2:
            break
        terms += [term for term in combinations_with_replacement(curves, degree) if _is_distinct(term, prober, parents)]
        features = Predictor(tuple(terms), np.eye(len(terms) + 1))(list(columns)) * np.ones((len(settings), 1))
        for usable in (moderate, np.ones(len(settings), dtype=bool)):
            if (solver := _solver(features[usable])) is None:
                continue
            weights = solver @ targets[usable]
            if _fits(features, weights, shown, discrete):
                shares = np.abs(features[usable]).max(axis=0) * np.abs(weights).max(axis=1)
                needed = [0, *(1 + np.flatnonzero(shares[1:] > TOLERANCE / 10 * shares.max() * (degree > 1)))]
                return _with_few_settings(parents, terms, needed, features, settings, usable)
    return None


def _with_few_settings(
    parents: list[int],
    terms: list[tuple[Curve, ...]],
    needed: list[int],
    features: Floats,
    settings: list[Setting],
    usable: Bools,
) -> Summed:
    """With as many settings as weights, chosen by pivoted QR to lie far apart."""
    from scipy.linalg import qr

    rows = np.flatnonzero(usable)
    basis = np.linalg.qr(features[rows][:, needed])[0]
    chosen = rows[qr(basis.T, mode="r", pivoting=True)[1][: len(needed)]]
    solver = np.asarray(np.linalg.inv(features[chosen][:, needed]), dtype=np.float64)
    return Summed(parents, [settings[row] for row in chosen], tuple(terms[at - 1] for at in needed[1:]), solver)


def _curves(position: int, size: int) -> list[Curve]:
    """A number itself, or whether a variable has each state but its first."""
    knots = np.arange(max(size, 2), dtype=np.float64)
    return [Curve(position, knots, np.eye(len(knots))[:, [state]]) for state in range(1, size or 2)]


def _is_distinct(term: tuple[Curve, ...], prober: Prober, parents: list[int]) -> bool:
    """Only a number is worth multiplying by itself."""
    discrete = [curve.parent for curve in term if prober.sizes[parents[curve.parent]]]
    return len(set(discrete)) == len(discrete)


def _solver(features: Floats) -> Floats | None:
    """The matrix of least squares. None if the runs do not settle every weight."""
    if len(features) < features.shape[1]:
        return None
    sizes = np.abs(features).max(axis=0).clip(min=1e-300)
    scaled = features / sizes
    return None if np.linalg.matrix_rank(scaled) < len(sizes) else np.asarray(np.linalg.pinv(scaled) / sizes[:, None])


def _fits(features: Floats, weights: Floats, shown: Floats, discrete: bool) -> bool:
    sums, rounding = features @ weights, TOLERANCE * (np.abs(features) @ np.abs(weights)).max(axis=1, keepdims=True)
    if not discrete:
        return bool((np.abs(sums - shown[:, :1]) <= rounding + rounding.mean()).all())
    odds = np.exp(sums - sums.max(axis=1, keepdims=True))
    return bool((np.abs(odds / odds.sum(axis=1, keepdims=True) - shown) <= TOLERANCE + rounding).all())
