"""What a variable would have been under an intervention, in a case that was seen.

The factual world is weighed by the evidence. In the other world only the intervention's descendants change.
A continuous one keeps its noise. For a discrete one, a table does not say how its two values go together:
the estimate gives both the same quantile, and the bounds allow any coupling. Given the factual state f, of
probability p, a state of probability q has a chance of at most q / p, and the bounds take the worst such chances,
variable by variable from the last. They are then cut to the Fréchet bounds (as in Tian and Pearl 2000).
"""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ppltrees.base.arrays import Floats
from ppltrees.scm.domain import Codes, Domain
from ppltrees.scm.draws import Draw, ancestry, by_name, descendants
from ppltrees.scm.interventions import Intervention
from ppltrees.scm.mechanisms.base import agree
from ppltrees.scm.queries.answers import Effort, Question, Reply
from ppltrees.scm.queries.batches import Node, Values, Worlds, is_noiseless
from ppltrees.scm.queries.distributions import state_codes
from ppltrees.scm.queries.evidence import Known
from ppltrees.scm.queries.exact import exact_points, exact_work
from ppltrees.scm.queries.sampling import Noise, sampled_points
from ppltrees.scm.variable import Variable

# Each variable whose states are all followed takes an axis, and NumPy broadcasts up to 32.
MOST_AXES = 28
# The most joint states followed at once from each sampled point.
MOST_BRANCHES = 128
# Following a state takes a sort and several arrays, so it costs about this many cells of elimination.
CELLS_FOR_A_BRANCH = 16


class Branch(NamedTuple):
    """A changed variable's chances along its `axis`: under shared noise, and at most. The last axis has length one."""

    axis: int
    chances: Floats
    most: Floats | None


@dataclass
class Counterfactual(Question):
    """The quantities are each state's estimate, then each one's lower bound, then its upper one.

    For a continuous variable they are the mean alone, and the samples are the lowest and highest values.
    """

    name: str
    domain: Domain
    intervention: Intervention
    seen: Mapping[str, object]
    evidence: str

    def __post_init__(self) -> None:
        self.interventions, self.known = (Intervention(), self.intervention), Known(seen=self.seen)

    def needed(self, draws: Sequence[Draw]) -> Worlds:
        factual, other = by_name(draws[0]), by_name(draws[1], self.intervention)
        values = self.intervention.values
        affected = descendants(ancestry(other, [self.name], cut=values), self.intervention.changes)
        changed = ancestry(other, [self.name], cut={*values, *(factual.keys() - affected)})
        return ancestry(factual, [*self.seen, *self._shared(changed)]), changed

    def exact_cells(self, worlds: Worlds) -> float:
        factual, changed = worlds
        coupled = self._coupled(worlds)
        fresh = [each for each in changed if each.name not in coupled and not is_noiseless(each)]
        if not all(each.domain.is_discrete and self.domain.is_discrete for each in fresh):
            return math.inf
        work = exact_work(factual, self.known, self._wanted(worlds))
        branches = self._branches(changed, [each.name for each in changed if each.domain.is_discrete])
        return work.cells + max(work.points, 1) * branches * CELLS_FOR_A_BRANCH

    def cells_for_each_point(self, worlds: Worlds) -> int:
        return super().cells_for_each_point(worlds) + 4 * int(self._branches(worlds[1], self._followed(worlds)))

    def reply(self, worlds: list[list[Node]], noise: Noise | None, effort: Effort) -> Reply:
        variables = tuple([node.variable for node in nodes] for nodes in worlds)
        if noise is None:
            values, weights, log_evidence = exact_points(worlds[0], self.known, self._wanted(variables))
            followed = [node.name for node in worlds[1] if node.domain.is_discrete]
        else:
            values, weights, log_evidence = sampled_points(worlds[0], self.known, noise)
            followed = self._followed(variables)
        coupled = self._coupled(variables)
        outcome, branches = self._other_world(worlds, values, coupled, followed, noise)
        bounded = all(name in followed for name, each in coupled.items() if each.domain.is_discrete)
        if not self.domain.is_discrete:
            mean = (weights * _expected(outcome[..., None], branches)[..., 0]).sum(axis=1, keepdims=True)
            ends = [sign * _least_reachable(sign * outcome, branches) for sign in (1, -1)]
            return Reply(mean, log_evidence, weights, tuple(ends) if bounded else _UNBOUNDED)
        states = 1.0 * (state_codes(self.domain, outcome)[..., None] == np.arange(self.domain.size))
        by_point = _expected(states, branches), _least(states, branches), -_least(-states, branches)
        estimate, lower, upper = ((weights[..., None] * each).sum(axis=1) for each in by_point)
        if not bounded:
            lower, upper = np.zeros_like(lower), np.ones_like(upper)
        if not all(name in self.seen for name in coupled) or not bounded:
            lowest, highest = self._frechet_bounds(worlds, coupled, effort)
            lower, upper = np.maximum(lower, lowest), np.minimum(upper, highest)
        quantities = estimate, np.minimum(lower, estimate), np.maximum(upper, estimate)
        return Reply(np.hstack(np.broadcast_arrays(*quantities)).clip(0, 1) + 0.0, log_evidence, weights)

    def _shared(self, changed: Sequence[Variable]) -> list[str]:
        """The variables that the changed ones read, and that are the same in both worlds."""
        own = {*(each.name for each in changed), *self.intervention.changes}
        read = dict.fromkeys([*(parent for each in changed for parent in each.parents), self.name])
        return [name for name in read if name not in own]

    def _coupled(self, worlds: Worlds) -> dict[str, Variable]:
        """The factual twins of the changed variables whose noise the evidence bears on."""
        changed = {each.name for each in worlds[1]} - self.intervention.changes.keys()
        return {each.name: each for each in worlds[0] if each.name in changed}

    def _wanted(self, worlds: Worlds) -> list[str]:
        families = (name for each in self._coupled(worlds).values() for name in (*each.parents, each.name))
        return list(dict.fromkeys([*self._shared(worlds[1]), *families]))

    def _followed(self, worlds: Worlds) -> list[str]:
        """The variables whose every state is followed from a sampled point. The others are drawn."""
        discrete = [each.name for each in worlds[1] if each.domain.is_discrete]
        followed = [name for name in discrete if name == self.name or name in self._coupled(worlds)]
        affordable = self._branches(worlds[1], followed) <= MOST_BRANCHES * max(self.domain.size, 1)
        return followed if affordable else [name for name in followed if name == self.name]

    def _branches(self, changed: Sequence[Variable], followed: Collection[str]) -> float:
        """The most cells that one point needs at any step back from the outcome."""
        if len(followed) > MOST_AXES:
            return math.inf
        sizes, read = {each.name: each.domain.size for each in changed}, dict[str, set[str]]()

        def axes(names: Sequence[str]) -> set[str]:
            return {axis for name in names for axis in ([name] if name in followed else read.get(name, ()))}

        for each in changed:
            read[each.name] = axes(each.parents)
        front = axes([self.name])
        most = math.prod(sizes[name] for name in front)
        for name in (each.name for each in reversed(changed) if each.name in followed):
            front |= read[name]
            most = max(most, math.prod(sizes[name] for name in front))
            front.discard(name)
        return most * max(self.domain.size, 1)

    def _other_world(
        self,
        worlds: list[list[Node]],
        points: Values,
        coupled: Collection[str],
        followed: list[str],
        noise: Noise | None,
    ) -> tuple[Codes, list[Branch]]:
        """The outcome's value for each point and each joint state of the followed variables, and their chances."""
        axes = 2 + len(followed)

        def spread(array: Codes) -> Codes:
            return array.reshape(*array.shape, *(1,) * len(followed))

        def fresh_noise(name: str) -> Floats:
            return spread(np.zeros((1, 1)) if noise is None else noise(_starred(name)))

        factual = {name: spread(value) for name, value in points.items()}
        twins = {node.name: node for node in worlds[0] if node.name in coupled}
        other, branches = factual | Known(self.intervention.values).values(axes), []
        for node in worlds[1]:
            name, twin = node.name, twins.get(node.name)
            if not node.domain.is_discrete:
                carried = fresh_noise(name) if twin is None else twin.noise_of(factual[name], factual)
                other[name] = node.value_at(carried, other)
                continue
            chances, most = node.probabilities(other, axes), None
            if twin is not None:
                chances, most = _given_twin(node, chances, twin, factual, other)
            if name in followed:
                axis = 2 + followed.index(name)
                other[name] = np.arange(node.domain.size).reshape([-1 if at == axis else 1 for at in range(axes)])
                branches.append(
                    Branch(axis, chances.swapaxes(axis, -1), most if most is None else most.swapaxes(axis, -1))
                )
            else:
                from scipy.special import ndtr

                other[name] = (chances.cumsum(axis=-1)[..., :-1] <= ndtr(fresh_noise(name))[..., None]).sum(axis=-1)
        return other[self.name], branches

    def _frechet_bounds(
        self, worlds: list[list[Node]], coupled: Collection[str], effort: Effort
    ) -> tuple[Floats | float, Floats | float]:
        """From the chance `a` of each outcome and the chance `b` of the evidence that the coupled noises bear on.

        Both are given the rest of the evidence. Where they cannot be had exactly, the bounds are 0 and 1.
        """
        factual = {node.name: node for node in worlds[0]}
        variables = {name: node.variable for name, node in factual.items()}
        touched = descendants(variables.values(), coupled)
        rest = {name: code for name, code in self.seen.items() if name not in touched}
        shared = self._shared([node.variable for node in worlds[1]])
        renamed = {name: _starred(name) for name in (*(node.name for node in worlds[1]), *self.intervention.values)}
        both = [factual[each.name] for each in ancestry(variables, [*rest, *shared])]
        for node in worlds[1]:
            parents = tuple(renamed.get(parent, parent) for parent in node.variable.parents)
            both.append(replace(node, variable=replace(node.variable, name=renamed[node.name], parents=parents)))
        known = Known({renamed[name]: code for name, code in self.intervention.values.items()}, rest)
        outcome = [renamed[self.name]]
        cells = exact_work([node.variable for node in both], known, outcome).cells
        if max(cells, exact_work(list(variables.values()), self.known, []).cells) > effort.cells or not all(
            variables[name].domain.is_discrete and name not in shared for name in touched
        ):
            return 0.0, 1.0
        _, a, log_rest = exact_points(both, known, outcome)
        log_all = exact_points(worlds[0], self.known, []).log_evidence
        b = np.exp(log_all - np.maximum(log_rest, -1e300))[:, None].clip(min=1e-300)
        # The margin keeps rounding in a + b - 1 from passing for a bound when b is tiny.
        return (a + b - 1 - 1e-14) / b, a / b


_UNBOUNDED = np.full((1, 1), -np.inf), np.full((1, 1), np.inf)


def _starred(name: str) -> str:
    """A name for the variable in the other world, which no variable has."""
    return f"{name}\0*"


def _given_twin(node: Node, chances: Floats, twin: Node, factual: Values, other: Values) -> tuple[Floats, Floats]:
    """Each state's chance given the factual one: if both have the same quantile, and at most."""
    state = factual[node.name][..., None]
    states, before = np.arange(node.domain.size), twin.probabilities(factual, state.ndim - 1)
    own = (before * (states == state)).sum(axis=-1, keepdims=True).clip(min=1e-300)
    below = (before * (states < state)).sum(axis=-1, keepdims=True)
    passed = ((chances.cumsum(axis=-1)[..., :-1] - below) / own).clip(0, 1)
    shared_noise, most = np.diff(passed, axis=-1, prepend=0.0, append=1.0), np.minimum(chances / own, 1.0)
    if not node.inherited:
        return shared_noise, most
    # The same mechanism, parents and noise give the same state.
    same = np.ones(state.shape, dtype=bool)
    for was, now in zip(twin.variable.parents, node.variable.parents, strict=True):
        same = same & agree(factual[was], other[now])[..., None]
    return np.where(same, states == state, shared_noise), np.where(same, states == state, most)


def _by_point(values: Floats) -> Floats:
    return values.reshape(*values.shape[:2], values.shape[-1])


def _expected(values: Floats, branches: Sequence[Branch]) -> Floats:
    """(rows, points, quantities)."""
    for axis, chances, _ in reversed(branches):
        values = (values * chances).sum(axis=axis, keepdims=True)
    return _by_point(values)


def _least(values: Floats, branches: Sequence[Branch]) -> Floats:
    """As `_expected`, but each coupled variable gives all the chance that it can to its lowest states."""
    for axis, chances, most in reversed(branches):
        if most is not None:
            values, most = np.broadcast_arrays(values, most)
            order = np.argsort(values, axis=axis)
            values, most = np.take_along_axis(values, order, axis), np.take_along_axis(most, order, axis)
            chances = np.diff(most.cumsum(axis=axis).clip(max=1), axis=axis, prepend=0.0)
        values = (values * chances).sum(axis=axis, keepdims=True)
    return _by_point(values)


def _least_reachable(outcome: Floats, branches: Sequence[Branch]) -> Floats:
    """(rows, points): the lowest value that some coupling can give."""
    values = outcome[..., None]
    for axis, chances, most in reversed(branches):
        values = np.where((chances if most is None else most) > 0, values, np.inf).min(axis=axis, keepdims=True)
    return _by_point(values)[..., 0]
