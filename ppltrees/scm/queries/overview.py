"""Every variable's distribution under each of many single interventions, for any model or posterior.

Asking them one by one would take minutes. Here each draw is simulated once, and each intervention then recomputes
only what it changes, for all its values at once and from the same noise.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from ppltrees.base.arrays import Floats
from ppltrees.base.progress import report
from ppltrees.scm.domain import Codes
from ppltrees.scm.draws import Draw, ancestry, by_name
from ppltrees.scm.mechanisms.base import MechanismPosterior
from ppltrees.scm.queries.batches import Node
from ppltrees.scm.queries.questions import Questions
from ppltrees.scm.queries.sampling import Noise
from ppltrees.scm.variable import Variable

# A number is set to these quantiles of its own distribution.
LEVELS = (0.1, 0.5, 0.9)
MOST_VALUES = 12
# Draws are added until this many values have been simulated, which takes some seconds, within these limits.
CELLS, FEWEST_DRAWS, MOST_DRAWS = 1e8, 50, 400


class Overview(NamedTuple):
    """An answer ends in an axis for the states' probabilities, or for the mean and the deviation.

    `codes` has each target's values. `untouched` answers are (draws, ...), and `changed` ones (draws, values, ...),
    by target and then by each variable that it changes in any draw.
    """

    codes: dict[str, Codes]
    untouched: dict[str, Floats]
    changed: dict[str, dict[str, Floats]]


def overview(
    subject: Questions, targets: Sequence[str], outcomes: Sequence[str], points: int, most_draws: int
) -> Overview:
    random, natural = np.random.default_rng(0), subject.model_draws(frozenset(), None)
    lists = {name: subject.model_draws(frozenset([name]), None) for name in targets}
    codes: dict[str, Codes] = {}
    untouched: list[dict[str, Floats]] = []
    changed = []
    wanted = min(most_draws, FEWEST_DRAWS)
    while len(untouched) < wanted:
        # The golden ratio spreads any number of draws evenly over the list.
        position = int(len(untouched) * (5**0.5 - 1) / 2 % 1 * len(natural))
        world = _World(natural[position], points, random)
        codes = codes or {name: _values(subject, name, world.values[name]) for name in targets}
        untouched.append(world.answers)
        changed.append({name: world.under(lists[name][position], name, codes[name]) for name in targets})
        if len(untouched) == 1:
            wanted = int(min(most_draws, max(wanted, CELLS / world.cells)))
        report("Answering for the report", len(untouched), wanted)
    by_outcome = {name: np.concatenate([each[name] for each in untouched]) for name in outcomes}
    by_target: dict[str, dict[str, Floats]] = defaultdict(dict)
    for target in targets:
        for name in (name for name in outcomes if any(name in each[target] for each in changed)):
            answers = (each[target].get(name, plain[name]) for each, plain in zip(changed, untouched, strict=True))
            by_target[target][name] = np.stack(
                [np.broadcast_to(each, (len(codes[target]), each.shape[1])) for each in answers]
            )
    return Overview(codes, by_outcome, by_target)


def _values(subject: Questions, name: str, natural: Codes) -> Codes:
    if size := subject.variable_domains[name].size:
        return np.arange(min(size, MOST_VALUES))
    digits = 1 - int(np.floor(np.log10(natural.std() or 1.0)))
    return np.unique(np.quantile(natural, LEVELS).round(digits) + 0.0)


class _World:
    """One draw with its parameters and noises fixed, and nothing done to it."""

    def __init__(self, draw: Draw, points: int, random: np.random.Generator) -> None:
        self._random, self._noise = random, cache(Noise(1, points, random))
        self._nodes: dict[int, Node] = {}
        self._draw, self._variables = draw, by_name(draw)
        self._order = ancestry(self._variables, self._variables)
        self.values: dict[str, Codes] = {}
        self.cells = 0
        self.answers = {variable.name: self._run(variable, self.values) for variable in self._order}

    def under(self, draw: Draw, target: str, codes: Codes) -> dict[str, Floats]:
        """The answers that differ when the target is set to each of the codes."""
        values, moved, answers = {**self.values, target: codes[:, None]}, {target}, {}
        for variable in self._order if draw is self._draw else ancestry(named := by_name(draw), named):
            usual = self._variables.get(variable.name)
            is_usual = (
                usual is not None and usual.mechanism is variable.mechanism and moved.isdisjoint(variable.parents)
            )
            if variable.name != target and not is_usual:
                answers[variable.name] = self._run(variable, values)
                moved.add(variable.name)
        return answers

    def _run(self, variable: Variable, values: dict[str, Codes]) -> Floats:
        """Add the variable's values, and return its answer."""
        if id(variable.mechanism) not in self._nodes:
            source = variable.mechanism
            drawn = [source.draw(self._random)] if isinstance(source, MechanismPosterior) else []
            self._nodes[id(source)] = Node(variable, drawn)
        node, noise = replace(self._nodes[id(variable.mechanism)], variable=variable), self._noise(variable.name)
        if variable.domain.is_discrete:
            chances = node.probabilities(values)
            own = (chances.cumsum(axis=-1)[..., :-1] <= ndtr(noise)[..., None]).sum(axis=-1)
            answer = chances.mean(axis=1)
        else:
            own = node.value_at(noise, values)
            answer = np.stack([own.mean(axis=1), own.std(axis=1)], axis=1)
        values[variable.name] = own
        self.cells += own.size * max(variable.domain.size, len(variable.parents), 1)
        return np.asarray(answer)
