"""The weighted sum inside a regression or a set of logits. The same code serves NumPy arrays and torch tensors."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppltrees.base.arrays import Stored
from ppltrees.base.errors import InputError
from ppltrees.scm.domain import Domain

# A NumPy array or a torch tensor.
Array = Any


def library_of(*arrays: Array) -> Any:
    """torch if any of these is a tensor, and else NumPy."""
    torch = sys.modules.get("torch")
    return torch if torch and any(isinstance(each, torch.Tensor) for each in arrays) else np


def in_library(library: Any, array: Array) -> Array:
    if library is np:
        return np.asarray(array, dtype=np.float64)
    return array.double() if isinstance(array, library.Tensor) else library.tensor(array, dtype=library.float64)


def interpolate(points: Array, knots: Array, values: Array) -> Array:
    """The piecewise linear function through `values`, (knots, outputs), which carries on straight past the ends."""
    library = library_of(points)
    points, knots, values = (in_library(library, each) for each in (points, knots, values))
    if len(knots) == 2:
        return values[0] + (points[..., None] - knots[0]) * ((values[1] - values[0]) / (knots[1] - knots[0]))
    right = library.searchsorted(knots, points + 0.0).clip(1, len(knots) - 1)
    along = (points - knots[right - 1]) / (knots[right] - knots[right - 1])
    return values[right - 1] + along[..., None] * (values[right] - values[right - 1])


@dataclass(frozen=True, eq=False)
class Curve:
    """Features of the parent at position `parent`: `values` is (knots, features). For states, each code is a knot."""

    parent: int
    knots: Stored
    values: Stored

    def __call__(self, parents: Sequence[Array]) -> Array:
        return interpolate(parents[self.parent], self.knots, self.values)


@dataclass(frozen=True, eq=False)
class Predictor:
    """Each term is a product of curves. `weights` has the intercept's row, then one for each feature of each term."""

    terms: tuple[tuple[Curve, ...], ...]
    weights: Stored

    def __call__(self, parents: Sequence[Array]) -> Array:
        """The parents' shape, then an axis for the outputs."""
        library = library_of(self.weights, *parents)
        parents, weights = [in_library(library, each) for each in parents], in_library(library, self.weights)
        total, row = weights[0], 1
        for first, *others in self.terms:
            features = first(parents)
            for curve in others:
                features = features * curve(parents)
            own = weights[row : row + features.shape[-1]]
            total = total + (features * own[0] if len(own) == 1 else features @ own)
            row += features.shape[-1]
        return total

    def check(self, name: str, parents: Mapping[str, Domain], outputs: int) -> None:
        curves = [curve for term in self.terms for curve in term]
        whole = all(self.terms) and all(
            0 <= curve.parent < len(parents)
            and (curve.knots.ndim, curve.values.ndim) == (1, 2)
            and len(curve.knots) == len(curve.values) > 1
            and (np.diff(curve.knots) > 0).all()
            for curve in curves
        )
        if not whole or self.weights.shape != (1 + sum(term[0].values.shape[1] for term in self.terms), outputs):
            raise InputError(f"the terms and weights of {name!r} do not fit its parents and states")
