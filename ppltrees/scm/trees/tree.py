"""A causal tree: binary inputs, latent gates and one target."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import count

import numpy as np
import pandas as pd

from ppltrees.base.arguments import fraction
from ppltrees.base.arrays import Floats
from ppltrees.base.description import Description
from ppltrees.base.errors import InputError, listed, unknown_name
from ppltrees.scm.builders import binary
from ppltrees.scm.network import Network
from ppltrees.scm.trees.propagation import FlatTree, backward, flat_tree, forward, target_probability
from ppltrees.scm.trees.settings import Settings, settings_matrix
from ppltrees.scm.variable import Variable


class CausalTree(Network):
    """A binary network in which no variable has two children, and those between inputs and target are latent.

    A parent that is not declared is an input whose rate is unknown. An input with no child does nothing.
    """

    kind = "tree"

    def __init__(self, variables: Iterable[Variable], target: str | None = None) -> None:
        declared = list(variables)
        if not all(isinstance(variable, Variable) for variable in declared):
            raise InputError("a tree is a list of variables, made with binary or a gate")
        children: dict[str, str] = {}
        for variable in declared:
            if variable.states != (0, 1):
                raise InputError(f"{variable.name!r} has states {list(variable.states)}; a tree's are 0 and 1")
            for parent in variable.parents:
                if children.setdefault(parent, variable.name) != variable.name:
                    both = listed([children[parent], variable.name])
                    raise InputError(f"{parent!r} feeds both of {both}, so this is not a tree")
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
        self.gates: tuple[str, ...] = tuple(
            name for name in self.ancestors([target]) if name == target or self.variable(name).latent
        )

    @classmethod
    def from_flat(cls, flat: FlatTree, inputs: Sequence[str], target: str = "target") -> CausalTree:
        """A tree from arrays, with unknown input rates. Latent gates get names that no input has."""
        taken = {*inputs, target}
        while target in inputs:
            target += "_"
        fresh = (name for number in count(1) if (name := f"h{number}") not in taken)
        gates = len(flat.parent_start) - 1
        names = [*inputs, *(next(fresh) for _ in range(gates - 1)), target]
        variables = [Variable(name, (0, 1), (), None) for name in inputs]
        for gate in range(gates):
            parents = [names[node] for node in flat.parents[flat.parent_start[gate] : flat.parent_start[gate + 1]]]
            table = flat.tables[flat.table_start[gate] : flat.table_start[gate + 1]]
            variables.append(binary(names[len(inputs) + gate], parents, table.clip(0, 1), latent=True))
        return cls(variables, target)

    @cached_property
    def flat(self) -> FlatTree:
        """The arrays that `scm.propagation` reads. Nodes are numbered as in `inputs`, then `gates`."""
        number = {name: node for node, name in enumerate((*self.inputs, *self.gates))}
        gates = [self.variable(name) for name in self.gates]
        return flat_tree(
            len(self.inputs),
            [[number[parent] for parent in gate.parents] for gate in gates],
            [gate.known_table()[..., 1].ravel() for gate in gates],
        )

    @property
    def rates(self) -> dict[str, float]:
        """How often each input is on, for the inputs where that is known."""
        tables = {name: self.variable(name).table for name in self.inputs}
        return {name: float(table[1]) for name, table in tables.items() if table is not None}

    @property
    def idle_inputs(self) -> tuple[str, ...]:
        """The inputs that no gate reads."""
        read = {parent for parent, _ in self.edges}
        return tuple(name for name in self.inputs if name not in read)

    def with_inputs(self, rates: float | Mapping[str, float]) -> CausalTree:
        """The same tree with independent inputs that are on at these rates; one number serves for all."""
        given = dict(rates) if isinstance(rates, Mapping | pd.Series) else dict.fromkeys(self.inputs, rates)
        variables = dict(self.variables)
        for name, rate in given.items():
            if name not in variables or name == self.target or variables[name].latent:
                raise unknown_name("input", name, self.inputs)
            variables[name] = binary(name, (), fraction(f"the rate of {name!r}", rate, closed=True))
        return CausalTree(variables.values(), self.target)

    def predict(self, frame: Settings) -> Floats:
        """P(target = 1 | do(row)) for each row. Columns are matched by name, and others are ignored."""
        return target_probability(self.flat, settings_matrix(frame, self.inputs))

    def node_probabilities(self, frame: Settings) -> pd.DataFrame:
        """P(node = 1 | do(row)) for every node."""
        return self._by_node(self._forward(frame))

    def node_effects(self, frame: Settings) -> pd.DataFrame:
        """The change in P(target = 1), in each row, when a node is set from 0 to 1."""
        return self._by_node(backward(self.flat, self._forward(frame)))

    def causal_effect(self, before: Mapping[str, int], after: Mapping[str, int], on: str | None = None) -> float:
        """The change in P(`on` = 1), by default the target, when the inputs in `after` change from `before`."""
        for name in after:
            if name not in self.inputs:
                raise unknown_name("input", name, self.inputs)
        values = self.node_probabilities([before, {**before, **after}])[self.variable(on or self.target).name]
        return float(values.iloc[1] - values.iloc[0])

    def normalize(self) -> CausalTree:
        """The same predictions in control normal form: each latent gate's table reaches both 0 and 1."""
        from ppltrees.scm.trees.normal_form import normalize

        return normalize(self)

    def effects(self) -> pd.DataFrame:
        """Each input's largest causal effect on the target, and its average if the rates are known."""
        from ppltrees.scm.trees.explanations import input_effects

        return input_effects(self)

    def explain(self, node: str) -> dict[str, dict[str, int]]:
        """The inputs that switch `node` "on", switch it "off", and "expose" it at the target."""
        from ppltrees.scm.trees.explanations import controls

        return controls(self, self.variable(node).name)

    def describe(self) -> Description:
        from ppltrees.scm.trees.outline import drawing

        facts: dict[str, object] = {"inputs": len(self.inputs), "latent_nodes": len(self.gates) - 1}
        if self.idle_inputs:
            facts["inputs_that_do_nothing"] = self.idle_inputs
        return Description(f"Causal tree for {self.target}", facts, drawing(self))

    def _identity(self) -> tuple[object, ...]:
        return self.target, *super()._identity()

    def _forward(self, frame: Settings) -> Floats:
        return forward(self.flat, np.ascontiguousarray(settings_matrix(frame, self.inputs).T, dtype=np.float64))

    def _by_node(self, array: Floats) -> pd.DataFrame:
        return pd.DataFrame(array.T, columns=[*self.inputs, *self.gates])
