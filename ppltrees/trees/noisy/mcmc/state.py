"""A chain's tree without its working space, to keep, to start from and to turn into flat arrays."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ppltrees.base.arrays import Floats, Ints
from ppltrees.base.errors import LimitError
from ppltrees.scm.trees.propagation import FlatTree, flat_tree
from ppltrees.scm.trees.tree import CausalTree
from ppltrees.trees.noisy.mcmc.chain import (
    CHILD,
    DEGREE,
    ENTRIES,
    LOG_PRIOR,
    MAX_DEGREE,
    NONE,
    PARENTS,
    SHARES,
    free_slot,
    settle,
)
from ppltrees.trees.noisy.mcmc.table_prior import KIND_WEIGHTS, draw_gate


class State(NamedTuple):
    links: Ints
    tables: Floats

    @classmethod
    def empty(cls, inputs: int) -> State:
        """An outcome that reads nothing."""
        links = np.zeros((2 * inputs + 1, PARENTS + MAX_DEGREE), dtype=np.int64)
        links[:, CHILD] = NONE
        tables = np.full((len(links), SHARES + len(KIND_WEIGHTS)), 0.5)
        tables[-1, SHARES:] = np.divide(KIND_WEIGHTS, sum(KIND_WEIGHTS))
        tables[-1, LOG_PRIOR] = math.log(2 / math.pi)
        return cls(links, tables)

    @classmethod
    def shaped_like(cls, tree: CausalTree, blur: float, random: np.random.Generator) -> State:
        """The structure of `tree`, with a share `blur` of each table drawn from the prior and the rest its own."""
        links, tables = state = cls.empty(len(tree.inputs))
        nodes, table = {name: node for node, name in enumerate(tree.inputs)}, np.empty(ENTRIES)
        for name in tree.gates:
            parents = [nodes[parent] for parent in tree.variable(name).parents if parent in nodes]
            if len(parents) > MAX_DEGREE:
                raise LimitError(f"{name!r} has {len(parents)} parents and the limit is {MAX_DEGREE}; nest its gates")
            if len(parents) == 1:
                nodes[name] = parents[0]
            elif parents:
                gate = nodes[name] = free_slot(links)
                links[gate, DEGREE : PARENTS + len(parents)], links[parents, CHILD] = (len(parents), *parents), gate
                draw_gate(random, len(parents), tables[-1, SHARES:], table)
                own = tree.variable(name).known_table()[..., 1].ravel()[: 1 << len(parents)]
                tables[gate, : len(own)] = (1 - blur) * own + blur * table[: len(own)]
        if tree.target in nodes:
            links[-1, DEGREE : PARENTS + 1], links[nodes[tree.target], CHILD] = (1, nodes[tree.target]), len(links) - 1
            tables[-1, :2] = 0.01, 0.99
        for gate in np.flatnonzero(links[:, DEGREE]).tolist():
            settle(links, tables, gate, tables[gate, :ENTRIES].copy(), links[gate, DEGREE], True)
        return state

    @property
    def size(self) -> int:
        """How many inputs the tree reads."""
        return int((self.links[: len(self.links) // 2, CHILD] != NONE).sum())

    def flat(self) -> FlatTree:
        """The outcome's two rates are folded into the top gate. Parents are ordered by their first input."""
        inputs, rows = len(self.links) // 2, self.links.tolist()
        parents: list[list[int]] = []
        tables: list[Floats] = []

        def visit(node: int) -> tuple[int, int]:
            if node < inputs:
                return node, node
            degree = rows[node][DEGREE]
            found = [visit(parent) for parent in rows[node][PARENTS : PARENTS + degree]]
            order = sorted(range(degree), key=found.__getitem__)
            parents.append([found[position][1] for position in order])
            tables.append(self.tables[node, : 1 << degree].reshape((2,) * degree).transpose(order).flatten())
            return min(found, default=(0, 0))[0], inputs + len(tables) - 1

        visit(len(rows) - 1)
        if len(tables) > 1:
            parents.pop()
            off, on = tables.pop()
            tables[-1] = off + (on - off) * tables[-1]
        return flat_tree(inputs, parents, tables)
