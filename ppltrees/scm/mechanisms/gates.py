"""A number that a tree of gates computes from discrete parents, plus normal noise, on a linear or a log scale."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ppltrees.base.arrays import Floats, Stored
from ppltrees.base.errors import InputError
from ppltrees.scm.domain import Codes, Domain
from ppltrees.scm.mechanisms.base import ContinuousMechanism
from ppltrees.scm.mechanisms.predictor import Array, in_library, library_of

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True)
class LogScale:
    """The logarithm, bent into a straight line within `knee` of 0 so that any number has a score (an arcsinh).

    With no knee the scale is linear, and a number is its own score.
    """

    knee: float | None = None

    def to_score(self, value: Array) -> tuple[Array, Array]:
        """The score, and the log of its derivative."""
        if self.knee is None:
            return value, 0.0 * value
        library = library_of(value)
        score = library.arcsinh(value / self.knee) + math.log(self.knee / 2)
        return score, -0.5 * library.log(value**2 + self.knee**2)

    def to_value(self, score: Array) -> Array:
        return score if self.knee is None else self.knee * library_of(score).sinh(score - math.log(self.knee / 2))

    def mean(self, score: Array, noise: Array) -> Array:
        """The mean value, when scores are normal about `score`."""
        return score if self.knee is None else self.to_value(score) * np.exp(noise**2 / 2)


LINEAR = LogScale()


@dataclass(frozen=True, eq=False)
class Reads:
    """A leaf or a gate: the parent or the earlier nodes that it reads, and its value at each of their settings."""

    sources: tuple[int, ...]
    table: Stored


def blend(table: Array, operands: Sequence[Array]) -> Array:
    """A table's entries, the last operand fastest, weighted by operands that lie between 0 and 1."""
    if not operands:
        return table[0]
    off, on = blend(table[: len(table) // 2], operands[1:]), blend(table[len(table) // 2 :], operands[1:])
    return off + (on - off) * operands[0]


@dataclass(frozen=True, eq=False)
class Gates(ContinuousMechanism):
    """Nodes are numbered leaves first. The last gate gives the score, to which `noise` is added."""

    kind = "gates"
    leaves: tuple[Reads, ...]
    gates: tuple[Reads, ...]
    noise: float = 0.0
    scale: LogScale = LINEAR

    def bound(self, name: str, domain: Domain, parents: Mapping[str, Domain]) -> Gates:
        shapes: dict[object, object] = {(position,): (each.size,) for position, each in enumerate(parents.values())}
        leaves_fit = all(shapes.get(leaf.sources) == leaf.table.shape for leaf in self.leaves)
        gates_fit = all(
            gate.table.shape == (2 ** len(gate.sources),) and set(gate.sources) <= set(range(node))
            for node, gate in enumerate(self.gates, len(self.leaves))
        )
        sound = 0 <= self.noise < math.inf and (self.scale.knee is None or 0 < self.scale.knee < math.inf)
        if domain.is_discrete or not (self.gates and leaves_fit and gates_fit and sound):
            raise InputError(f"the gates of {name!r} do not fit its parents, or its noise or scale is out of range")
        return self

    def score(self, parents: Sequence[Array]) -> Array:
        library = library_of(*parents)
        codes = [each.long() if library is not np else np.asarray(each, dtype=np.int64) for each in parents]
        nodes = [in_library(library, leaf.table)[codes[leaf.sources[0]]] for leaf in self.leaves]
        for gate in self.gates:
            nodes.append(blend(in_library(library, gate.table), [nodes[source] for source in gate.sources]))
        return nodes[-1]

    def noise_at(self, score: Array) -> Any:
        """The standard deviation about this score."""
        return self.noise

    def distribution(self, parents: Sequence[torch.Tensor]) -> Any:
        import torch

        from ppltrees.scm.mechanisms.distributions import scaled_normal

        centre, scale = torch.as_tensor(self.score(parents)), None if self.scale.knee is None else self.scale
        return scaled_normal(centre, in_library(torch, self.noise_at(centre)), scale)  # type: ignore[arg-type, unused-ignore]

    def log_prob(self, value: Codes, parents: Sequence[Codes]) -> Floats:
        from scipy.stats import norm

        (score, log_jacobian), centre = self.scale.to_score(value), self.score(parents)
        return np.asarray(norm.logpdf(score, centre, self.noise_at(centre)) + log_jacobian)

    def quantile(self, level: Floats, parents: Sequence[Codes]) -> Floats:
        from scipy.special import ndtri

        centre = self.score(parents)
        return np.asarray(self.scale.to_value(centre + self.noise_at(centre) * ndtri(level)))

    def level_of(self, value: Floats, parents: Sequence[Codes]) -> Floats:
        from scipy.special import ndtr

        centre = self.score(parents)
        deviation = self.noise_at(centre) if self.noise else math.inf
        return np.asarray(ndtr((self.scale.to_score(value)[0] - centre) / deviation))
