"""One Markov chain: its state, which can be kept and resumed, and that state with its working space."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ppltrees.base.arrays import Floats, Ints
from ppltrees.trees.noisy.mcmc.conditions import Columns, fill_leaf
from ppltrees.trees.noisy.mcmc.kernels import Reals, kernel
from ppltrees.trees.noisy.mcmc.likelihood import Likelihood
from ppltrees.trees.noisy.mcmc.nodes import ENTRIES, NONE, OUTCOME, Nodes, free_nodes, walk
from ppltrees.trees.noisy.mcmc.passes import evaluate_gate
from ppltrees.trees.noisy.mcmc.structure_prior import most_leaves
from ppltrees.trees.noisy.mcmc.table_prior import KIND_WEIGHTS, TablePrior, ends_log_prior, gate_log_prior


class State(NamedTuple):
    """A tree, the shares of the kinds of gate, and the scale of a numeric outcome's noise."""

    nodes: Nodes
    shares: Floats
    noise: float

    @classmethod
    def empty(cls) -> State:
        """An outcome that reads nothing, and is all noise."""
        nodes = free_nodes(1)
        nodes["table"] = 0.5
        return cls(nodes, np.divide(KIND_WEIGHTS, sum(KIND_WEIGHTS)), 0.25)

    @property
    def leaves(self) -> int:
        return int((self.nodes["input"] != NONE).sum())


class Scratch(NamedTuple):
    """Working space: rows of cells, a list of nodes, and a copy of the tree to go back to."""

    shape: Reals
    weights: Reals
    pulls: Reals
    basis: Reals
    order: Ints
    saved: Nodes


class Chain(NamedTuple):
    """`uses` counts each input's leaves. `values` is (nodes, cells), and `effects` is as in `find_effect`."""

    nodes: Nodes
    prior: TablePrior
    likelihood: Likelihood
    uses: Ints
    values: Reals
    effects: Reals
    scratch: Scratch

    @classmethod
    def at(cls, state: State, columns: Columns, likelihood: Likelihood) -> Chain:
        """A chain at a copy of `state`, on as many cells as the likelihood has."""
        # A move may hold a loose pair of leaves beside the largest tree. Rows that are never used take no memory.
        slots, real = 2 * most_leaves(len(columns.levels)) + 4, likelihood.outcomes.dtype
        nodes, cells = free_nodes(slots), len(likelihood.outcomes)
        nodes[: len(state.nodes)] = state.nodes
        values, effects, rows = (np.zeros((count, cells), real) for count in (slots, slots // 2, 3 + ENTRIES // 2))
        effects[0] = 1
        chain = cls(
            nodes,
            TablePrior(state.shares.copy(), likelihood.is_numeric),
            likelihood._replace(weights=likelihood.weights.copy(), noise=np.array([state.noise])),
            np.bincount(nodes["input"][nodes["input"] != NONE], minlength=len(columns.levels)),
            values,
            effects,
            Scratch(rows[0], rows[1], rows[2], rows[3:], np.empty(slots, np.int64), free_nodes(slots)),
        )
        _work_out(nodes, chain.prior, columns, values, effects[0], chain.scratch.order)
        return chain

    def state(self) -> State:
        last = np.flatnonzero(self.nodes["child"] != NONE).max(initial=OUTCOME)
        return State(self.nodes[: last + 1].copy(), self.prior.shares.copy(), float(self.likelihood.noise[0]))


@kernel
def _work_out(nodes: Nodes, prior: TablePrior, columns: Columns, values: Reals, ones: Reals, order: Ints) -> None:
    """Every node's values and log prior."""
    for node in order[: walk(nodes, order)][::-1]:
        own = nodes[node]
        if own.input != NONE:
            fill_leaf(columns, own.input, own.low, own.high, values[node])
            continue
        evaluate_gate(nodes, node, values, ones)
        if node == OUTCOME:
            own.log_prior = ends_log_prior(own.table[:], own.degree, prior.is_numeric)
        else:
            own.log_prior = gate_log_prior(own.table[:], own.degree, prior.shares)
