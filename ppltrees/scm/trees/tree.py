"""A causal tree: inputs, conditions on them, latent gates and one target."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from ppltrees.base.arguments import fraction, whole_number
from ppltrees.base.arrays import Floats
from ppltrees.base.description import Description
from ppltrees.base.errors import InputError, listed, unknown_name
from ppltrees.base.result import warn_of
from ppltrees.scm.builders import categorical
from ppltrees.scm.domain import State
from ppltrees.scm.network import Network
from ppltrees.scm.queries.elimination import query_draws
from ppltrees.scm.trees import explanations
from ppltrees.scm.trees.leaves import Leaf
from ppltrees.scm.trees.logic.cut_sets import Reading
from ppltrees.scm.trees.normal_form import normalized_gates
from ppltrees.scm.trees.outline import answer, drawing
from ppltrees.scm.trees.propagation import FlatTree
from ppltrees.scm.trees.settings import Domains, Inputs, Settings, completed, input_domains, settings_matrix
from ppltrees.scm.trees.wiring import Wiring, variables_of
from ppltrees.scm.variable import Variable

Rate = float | Mapping[State, float]


class CausalTree(Network):
    """A network of on/off gates from inputs up to one target. The gates in between are latent.

    An input may feed several gates. One with levels enters through conditions: on/off variables whose only parent it
    is. A gate feeds one other, unless the inputs settle it with no noise. A parent that is not declared is an on/off
    input whose rate is unknown, and an input with no child does nothing.
    """

    kind = "tree"

    def __init__(self, variables: Iterable[Variable], target: str | None = None) -> None:
        declared = list(variables)
        if not all(isinstance(variable, Variable) for variable in declared):
            raise InputError("a tree is a list of variables, made with binary or a gate")
        children: dict[str, list[str]] = defaultdict(list)
        for variable in declared:
            for parent in variable.parents:
                children[parent].append(variable.name)
        names = {variable.name for variable in declared}
        ends = [each.name for each in declared if each.name not in children and (each.parents or each.name == target)]
        target = ends[0] if target is None and ends else target
        undeclared = [Variable(name, (0, 1), (), None) for name in children if name not in names]
        super().__init__(
            replace(each, latent=each.name != target and (each.latent or bool(each.parents)))
            for each in (*undeclared, *declared)
        )
        if target is None or ends != [target]:
            raise InputError(f"a tree ends in one target, but this one ends in {listed(ends) or 'none'}")
        self.target: str = target
        self.inputs: tuple[str, ...] = tuple(name for name in self.observed if name != target)
        inner = [name for name in self.ancestors([target]) if name == target or self.variable(name).latent]
        self.conditions: tuple[str, ...] = tuple(name for name in inner[:-1] if self._is_condition(name))
        self.gates: tuple[str, ...] = tuple(name for name in inner if name == target or not self._is_condition(name))
        self._check_variables(children)

    @classmethod
    def from_flat(
        cls, flat: FlatTree, inputs: Inputs, target: str = "target", leaves: Sequence[Leaf] | None = None
    ) -> CausalTree:
        """A tree from arrays, with unknown input rates. Without `leaves`, the leaves of `flat` are the inputs."""
        domains = input_domains(inputs)
        while target in domains:
            target += "_"
        if leaves is None:
            leaves = [Leaf.rank(number, domain.size) for number, domain in enumerate(domains.values())]
        return cls(variables_of(flat, domains, leaves, target), target)

    @cached_property
    def wiring(self) -> Wiring:
        """The tree as arrays. Its own methods give no warning."""
        return Wiring.of(self.variables, self.inputs, self.gates)

    @property
    def flat(self) -> FlatTree:
        """The arrays of `wiring`, for work that needs each gate to feed only one other."""
        if shared := self.wiring.shared_gates:
            raise InputError(f"this needs a tree in which no gate feeds several others, as {listed(shared)} do")
        return self.wiring.flat

    @property
    def domains(self) -> Domains:
        """Each input's levels."""
        return self.wiring.domains

    @property
    def rates(self) -> dict[str, Rate]:
        """How often each input is on, or at each of its levels, for the inputs where that is known."""
        rates: dict[str, Rate] = {}
        for each in map(self.variable, self.inputs):
            if each.table is not None:
                on, shares = each.domain.on_state, each.table.tolist()
                rates[each.name] = dict(zip(each.states, shares, strict=True)) if on is None else shares[on]
        return rates

    @property
    def idle_inputs(self) -> tuple[str, ...]:
        """The inputs that no gate reads."""
        read = {parent for parent, _ in self.edges}
        return tuple(name for name in self.inputs if name not in read)

    def with_inputs(self, rates: float | Mapping[str, Rate]) -> Self:
        """The same tree with independent inputs: each is on at its rate, or has a share for each of its levels.

        One number serves for all the on/off inputs, and makes the levels of the others equally likely.
        """
        if not isinstance(rates, Mapping | pd.Series):
            rates = {
                name: dict.fromkeys(domain.states or (), 1 / domain.size) if domain.on_state is None else rates
                for name, domain in self.domains.items()
            }
        variables = dict(self.variables)
        for name, rate in dict(rates).items():
            if name not in self.domains:
                raise unknown_name("input", name, self.inputs)
            variables[name] = categorical(name, self.domains[name], (), self._shares(name, rate))
        return self._rebuilt(variables.values())

    def predict(self, frame: Settings) -> Floats:
        """P(target = 1 | do(row)) for each row. Columns are matched by name, and others are ignored."""
        codes = settings_matrix(frame, self.domains)
        warn_of(self.problems)
        return self.wiring.predict(codes)

    def node_probabilities(self, frame: Settings) -> pd.DataFrame:
        """P(node = 1 | do(row)) for every node. An input with levels shows its level's rank, from 0 to 1."""
        values = self.wiring.forward(settings_matrix(frame, self.domains))
        warn_of(self.problems)
        return pd.DataFrame(dict(zip(self.wiring.names, values, strict=True)))

    def node_effects(self, frame: Settings) -> pd.DataFrame:
        """The change in P(target = 1) in each row when a node goes from 0 to 1, or from its first level to its last."""
        effects = explanations.node_effects(self.wiring, settings_matrix(frame, self.domains))
        warn_of(self.problems)
        return pd.DataFrame(effects)

    def causal_effect(self, before: Mapping[str, State], after: Mapping[str, State], on: str | None = None) -> float:
        """The change in P(`on` = 1), by default the target, when the inputs in `after` change from `before`."""
        for name in after:
            if name not in self.inputs:
                raise unknown_name("input", name, self.inputs)
        values = self.doubted(()).node_probabilities([before, {**before, **after}])[
            self.variable(on or self.target).name
        ]
        warn_of(self.problems)
        return float(values.iloc[1] - values.iloc[0])

    def normalize(self) -> Self:
        """The same predictions in control normal form: each latent gate's table reaches both 0 and 1."""
        gates = normalized_gates(self.wiring)
        read = {parent for gate in gates for parent in gate.parents}
        kept = (*self.inputs, *(name for name in self.conditions if name in read))
        return self._rebuilt([*map(self.variable, kept), *gates])

    def effects(self) -> pd.DataFrame:
        """Each input's largest causal effect on the target, and its average if the rates are known.

        With levels, the effect is between the two that differ most. Where inputs feed several noisy gates and have
        over 4,096 settings, the largest effect is the largest found.
        """
        effects = {"largest_effect": explanations.largest_effects(self.normalize().wiring)}
        if (by_level := self._outcome_by_level()) is not None:
            effects["average_effect"] = np.zeros(len(self.inputs))
            effects["average_effect"][list(by_level)] = [
                explanations.steepest(each[:, None]) for each in by_level.values()
            ]
        warn_of(self.problems)
        return pd.DataFrame(effects, index=pd.Index(self.inputs, name="input"))

    def explain(self, node: str) -> dict[str, dict[str, State]]:
        """The inputs that switch `node` "on", switch it "off", and "expose" it at the target."""
        found = explanations.controls(self.normalize().wiring, self.variable(node).name)
        warn_of(self.problems)
        return found

    def cut_sets(self, limit: int = 100, *, threshold: float | None = None) -> list[dict[str, State]]:
        """The smallest settings that switch the target on whatever the other inputs are, smallest first.

        A noisy gate counts as the logic that it is named for. With a `threshold`, the target counts as on where its
        probability is at least that.
        """
        found = self.reading(threshold).cut_sets(whole_number("limit", limit, 1))
        warn_of(self.problems)
        return found.settings

    def fixes(
        self, setting: Mapping[str, Any], limit: int = 100, *, threshold: float | None = None
    ) -> list[dict[str, State]]:
        """The smallest changes that switch the target off at `setting`, smallest first. None if it is off already.

        An input that `setting` leaves out is off, or at its first level. Noise is read as in `cut_sets`.
        """
        if isinstance(setting, Mapping | pd.Series):
            setting = {name: level for name, level in setting.items() if name != self.target}
        found = self.reading(threshold).fixes(completed(setting, self.domains), whole_number("limit", limit, 1))
        warn_of(self.problems)
        return found.settings

    def reading(self, threshold: float | None = None) -> Reading:
        """The tree as a yes-or-no function of its inputs."""
        return Reading(self.wiring, None if threshold is None else fraction("threshold", threshold, closed=True))

    def describe(self) -> Description:
        facts: dict[str, object] = {"inputs": len(self.inputs), "latent_nodes": len(self.gates) - 1}
        if self.idle_inputs:
            facts["inputs_left_out" if self.problems else "inputs_that_do_nothing"] = self.idle_inputs
        title, words = f"Causal tree for {self.target}", [answer(self.wiring, self.trusted)]
        return Description(title, facts, drawing(self.wiring), answer=words, problems=self.problems or None)

    def _identity(self) -> tuple[object, ...]:
        return self.target, *super()._identity()

    def _rebuilt(self, variables: Iterable[Variable]) -> Self:
        return type(self)(variables, self.target).doubted(self.problems)

    def _is_condition(self, name: str) -> bool:
        parents = [self.variable(parent) for parent in self.variable(name).parents]
        return len(parents) == 1 and not parents[0].latent and parents[0].states != (0, 1)

    def _check_variables(self, children: Mapping[str, Sequence[str]]) -> None:
        for each in map(self.variable, self.inputs):
            if not each.domain.is_discrete:
                raise InputError(f"input {each.name!r} is continuous; a tree's inputs have levels")
        settled = set(self.inputs)
        any_shared = any(len(children[name]) > 1 for name in (*self.conditions, *self.gates))
        for each in map(self.variable, (*self.conditions, *self.gates)):
            if each.states != (0, 1):
                raise InputError(f"{each.name!r} has states {list(each.states)}; a tree's gates have 0 and 1")
            if len(each.parents) > 1 and set(each.parent_sizes) != {2}:
                levelled = next(parent for parent in each.parents if self.variable(parent).domain.size != 2)
                raise InputError(
                    f"{levelled!r} has levels, so {each.name!r} has to read it through a condition: "
                    f"a binary variable whose only parent is {levelled!r}"
                )
            if any_shared and settled.issuperset(each.parents) and np.isin(each.known_table(), (0, 1)).all():
                settled.add(each.name)
            elif len(children[each.name]) > 1:
                both = listed(children[each.name][:2])
                raise InputError(f"{each.name!r} is noisy and feeds both of {both}, so this is not a tree")

    def _shares(self, name: str, rate: Rate) -> Floats:
        domain, shares = self.domains[name], np.zeros(self.domains[name].size)
        if isinstance(rate, Mapping | pd.Series):
            for level, share in rate.items():
                shares[domain.code(level, name)] = fraction(f"the share of {level!r} in {name!r}", share, closed=True)
        elif domain.on_state is None:
            example = dict.fromkeys(domain.states or (), round(1 / domain.size, 3))
            raise InputError(f"{name!r} has levels, so give each one's share, as in {example!s:.80}")
        else:
            shares[domain.on_state] = fraction(f"the rate of {name!r}", rate, closed=True)
            shares[1 - domain.on_state] = 1 - shares[domain.on_state]
        return shares

    def _outcome_by_level(self) -> dict[int, Floats] | None:
        """P(target = 1 | do(input = level)) for each input that is read, or None if a rate is unknown."""
        read = {number: self.variable(self.inputs[number]) for number in self.wiring.uses}
        if any(each.table is None for each in read.values()):
            return None
        if not read:
            return {}
        if self.wiring.read_once:
            return explanations.outcome_by_level(self.wiring, {key: each.known_table() for key, each in read.items()})
        # One elimination serves for all, with a draw of the tables for each level of each input.
        ends = np.cumsum([0, *(each.domain.size for each in read.values())])
        tables = self.batched_tables()
        for start, each in zip(ends, read.values(), strict=False):
            tables[each.name] = tables[each.name].repeat(ends[-1], axis=0)
            tables[each.name][start : start + each.domain.size] = np.eye(each.domain.size)
        outcomes = query_draws(self, tables, self.target, {}, {}).probabilities[:, 1]
        return dict(zip(read, np.split(outcomes, ends[1:-1]), strict=True))
