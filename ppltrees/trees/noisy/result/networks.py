"""Each draw of a tree posterior as a causal model, for the shared questions and for Pyro.

The outcome's parents are the inputs that the draw reads. Its gates stay inside its mechanism, since they differ from
draw to draw and no question can name them.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppltrees.base.arrays import Floats
from ppltrees.scm.domain import NUMBERS, ON_OFF, Codes, Domain
from ppltrees.scm.draws import Draw
from ppltrees.scm.mechanisms.base import DiscreteMechanism
from ppltrees.scm.mechanisms.gates import Gates
from ppltrees.scm.mechanisms.predictor import library_of
from ppltrees.scm.variable import Variable
from ppltrees.trees.noisy.model.outcome import OutcomeModel


@dataclass(frozen=True)
class _OneDraw:
    """`parents` are the inputs that it is given. The others stay at their levels in `rest`."""

    model: OutcomeModel
    parents: tuple[int, ...]
    rest: tuple[int, ...]

    def __call__(self, codes: Sequence[Codes]) -> Floats:
        columns = np.broadcast_arrays(*codes) if codes else []
        shape = columns[0].shape if codes else ()
        settings = np.tile(self.rest, (int(np.prod(shape)), 1))
        for input, column in zip(self.parents, columns, strict=True):
            settings[:, input] = column.ravel()
        return self.model.outputs(settings).reshape(shape)


@dataclass(frozen=True, eq=False)
class _Rate(DiscreteMechanism):
    kind = "tree-draw"
    draw: _OneDraw

    def bound(self, name: str, domain: Domain, parents: Mapping[str, Domain]) -> _Rate:
        return self

    def probabilities(self, parents: Sequence[Codes]) -> Floats:
        rates = self.draw(parents)
        return np.stack([1 - rates, rates], axis=-1)


@dataclass(frozen=True, eq=False)
class _Score(Gates):
    """Normal noise, as wide as the middle of the fitted one."""

    draw: _OneDraw | None = None

    def bound(self, name: str, domain: Domain, parents: Mapping[str, Domain]) -> _Score:
        return self

    def noise_at(self, score: Any) -> Floats:
        assert self.draw is not None
        assert self.draw.model.noise is not None
        return self.draw.model.noise.sizes(np.asarray(score))

    def score(self, parents: Sequence[Any]) -> Any:
        assert self.draw is not None
        library = library_of(*parents)
        return library.asarray(self.draw([np.asarray(each) for each in parents]))


def drawn_models(model: OutcomeModel, seen: tuple[tuple[int, ...], ...]) -> list[Draw]:
    """An input that is not set takes each of the levels that were tried alike."""
    space, rest, draws = model.space, tuple(levels[0] for levels in seen), []
    shares = [np.bincount(levels, minlength=size) / len(levels) for levels, size in zip(seen, space.sizes, strict=True)]
    inputs = [
        Variable(name, domain, (), share) for (name, domain), share in zip(space.by_name.items(), shares, strict=True)
    ]
    for draw in range(len(model)):
        has_remainder = model.remainder is not None and model.remainder.picks[draw] >= 0
        is_read = (model.trees.uses[draw, :-1] > 0) | (has_remainder & (np.array(list(map(len, seen))) > 1))
        one = _OneDraw(model.take(np.array([draw])), parents := tuple(np.flatnonzero(is_read).tolist()), rest)
        mechanism = _Rate(one) if model.noise is None else _Score((), (), model.noise.size, model.noise.scale, one)
        names, sizes = [space.names[at] for at in parents], tuple(space.sizes[list(parents)].tolist())
        draws.append((*inputs, Variable(model.name, outcome_domain(model), names, mechanism, parent_sizes=sizes)))
    return list(draws)


def outcome_domain(model: OutcomeModel) -> Domain:
    return ON_OFF if model.noise is None else NUMBERS
