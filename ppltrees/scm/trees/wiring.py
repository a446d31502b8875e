"""A tree's arrays together with what they stand for: all that the helpers of `CausalTree` need to know of it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count

import numpy as np

from ppltrees.base.arrays import Floats, Ints
from ppltrees.scm.builders import binary
from ppltrees.scm.domain import Codes
from ppltrees.scm.trees.leaves import Leaf, LeafReader
from ppltrees.scm.trees.propagation import FlatTree, flat_tree, forward, rows_at_once
from ppltrees.scm.trees.settings import Domains
from ppltrees.scm.variable import Variable


@dataclass(frozen=True, eq=False)
class Wiring:
    """The nodes of `flat` are the `leaves`, then the gates. `names` gives the variable behind each node.

    The first leaves are the inputs themselves, in order. A leaf feeds one gate at most, so an input has a further
    leaf for each condition on it and for each further use.
    """

    domains: Domains
    leaves: tuple[Leaf, ...]
    flat: FlatTree
    names: tuple[str, ...]

    @classmethod
    def of(cls, variables: Mapping[str, Variable], inputs: Sequence[str], gates: Sequence[str]) -> Wiring:
        """`gates` are in causal order. A parent that is neither one of them nor an input is a condition."""
        domains = {name: variables[name].domain for name in inputs}
        position, later = {name: number for number, name in enumerate(inputs)}, set(gates)
        leaves = [Leaf.rank(number, domain.size) for number, domain in enumerate(domains.values())]
        names, unread = list(inputs), set(inputs)

        def leaf_for(name: str) -> int:
            if name in unread:
                unread.remove(name)
                return position[name]
            names.append(name)
            if name in position:
                leaves.append(leaves[position[name]])
            else:
                on = variables[name].known_table()[:, 1]
                leaves.append(Leaf(position[variables[name].parents[0]], tuple(on.tolist())))
            return len(leaves) - 1

        operands: list[list[int | str]] = []
        tables = []
        for gate in map(variables.__getitem__, gates):
            if len(gate.parents) == 1 and gate.parent_sizes != (2,):  # A target that is itself a condition.
                operands.append([leaf_for(gate.name)])
                tables.append(np.array([0.0, 1.0]))
            else:
                operands.append([parent if parent in later else leaf_for(parent) for parent in gate.parents])
                tables.append(gate.known_table()[..., 1].ravel())
        number = {name: node for node, name in enumerate(gates, len(leaves))}
        parents = [[number[each] if isinstance(each, str) else each for each in gate] for gate in operands]
        return cls(domains, tuple(leaves), flat_tree(len(leaves), parents, tables), (*names, *gates))

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        return tuple(self.domains)

    @cached_property
    def leaves_read(self) -> Ints:
        return np.sort(self.flat.parents[self.flat.parents < self.flat.inputs])

    @cached_property
    def uses(self) -> Counter[int]:
        """How many leaves read each input, by its number."""
        return Counter(self.leaves[leaf].input for leaf in self.leaves_read.tolist())

    @cached_property
    def shared_gates(self) -> tuple[str, ...]:
        """The gates that feed several others, which only exact logic may do."""
        return tuple(self.names[node] for node in np.flatnonzero(np.bincount(self.flat.parents) > 1))

    @property
    def read_once(self) -> bool:
        """Whether each input has one path to the target at most, as in the paper's trees."""
        return not self.shared_gates and max(self.uses.values(), default=0) <= 1

    @cached_property
    def is_logical(self) -> bool:
        """Whether the inputs settle every node, with no noise."""
        exact = bool(np.isin(self.flat.tables, (0, 1)).all())
        return exact and all(self.leaves[leaf].is_logical for leaf in self.leaves_read)

    @cached_property
    def leaf_values(self) -> LeafReader:
        return LeafReader(self.leaves)

    def leaf_words(self, node: int, negated: bool = False) -> str:
        name = self.inputs[self.leaves[node].input]
        return self.leaves[node].words(name, self.domains[name], negated)

    def forward(self, codes: Codes) -> Floats:
        """P(node on), (nodes, rows), for (rows, inputs) codes."""
        return forward(self.flat, self.leaf_values(codes))

    def predict(self, codes: Codes) -> Floats:
        block, out = rows_at_once(self.flat), np.empty(len(codes))
        for start in range(0, len(codes), block):
            out[start : start + block] = self.forward(codes[start : start + block])[-1]
        return out


def variables_of(flat: FlatTree, domains: Domains, leaves: Sequence[Leaf], target: str) -> list[Variable]:
    """Inputs of unknown rate, a latent variable for each condition that is read, the gates, and the target last."""
    inputs, taken = list(domains), {*domains, target}
    variables = [Variable(name, domain, (), None) for name, domain in domains.items()]
    conditions: dict[Leaf, str] = {}
    numbered = (f"h{number}" for number in count(1))

    def fresh(choices: Iterator[str]) -> str:
        taken.add(name := next(each for each in choices if each not in taken))
        return name

    def name_of(leaf: Leaf) -> str:
        name = inputs[leaf.input]
        shared = name if domains[name].states == (0, 1) and leaf.values == (0, 1) else conditions.get(leaf)
        if shared is not None:
            return shared
        words = leaf.words(name, domains[name])
        condition = fresh(words if copy == 1 else f"{words} ({copy})" for copy in count(1))
        variables.append(binary(condition, [name], leaf.values, latent=True))
        # Propagation takes a gate's operands to be independent, so a leaf with noise needs a variable for each use.
        if leaf.is_logical:
            conditions[leaf] = condition
        return condition

    gates: list[str] = []
    for gate in range(len(flat.parent_start) - 1):
        nodes = flat.parents[flat.parent_start[gate] : flat.parent_start[gate + 1]]
        operands = [name_of(leaves[node]) if node < flat.inputs else gates[node - flat.inputs] for node in nodes]
        parents = list(dict.fromkeys(operands))
        table = flat.tables[flat.table_start[gate] : flat.table_start[gate + 1]].reshape((2,) * len(operands))
        if len(parents) < len(operands):  # A variable that is read twice has the same value both times.
            table = table[tuple(np.indices((2,) * len(parents))[list(map(parents.index, operands))])]
        gates.append(target if gate == len(flat.parent_start) - 2 else fresh(numbered))
        variables.append(binary(gates[-1], parents, table.clip(0, 1), latent=True))
    return variables
