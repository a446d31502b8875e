"""A tree's structure without its tables, from the ways that a user may write it."""

from collections.abc import Sequence
from itertools import count

import networkx as nx
import numpy as np

from ppltrees.base.arguments import distinct_names
from ppltrees.base.description import Described
from ppltrees.base.errors import InputError
from ppltrees.scm.builders import binary
from ppltrees.scm.mechanisms.base import check_table_size
from ppltrees.scm.network import Network
from ppltrees.scm.trees.draft import Draft
from ppltrees.scm.trees.tree import CausalTree
from ppltrees.scm.trees.wiring import Wiring


def tree_of_shape(structure: object) -> CausalTree:
    """A tree with placeholder tables, from a model, a DiGraph, or nested lists of input names."""
    if isinstance(structure, Described):
        model = Network.of(structure)
        edges = _edges_from_inputs(model.wiring) if isinstance(model, CausalTree) else model.edges
    elif isinstance(structure, nx.DiGraph):
        edges = [(str(cause), str(effect)) for cause, effect in structure.edges]
    else:
        edges = _nested_edges(structure)
    parents: dict[str, list[str]] = {}
    for cause, effect in edges:
        parents.setdefault(effect, []).append(cause)
    for name, causes in parents.items():
        check_table_size(name, (2,) * (len(causes) + 1))
    return CausalTree(binary(name, causes, np.full(2 ** len(causes), 0.5)) for name, causes in parents.items())


def _edges_from_inputs(wiring: Wiring) -> list[tuple[str, str]]:
    """A tree's edges, with each condition as the input that it is of."""
    names = [*(wiring.inputs[leaf.input] for leaf in wiring.leaves), *wiring.names[len(wiring.leaves) :]]
    return [
        (names[parent], names[gate])
        for gate, parents in Draft.from_flat(wiring.flat).parents.items()
        for parent in parents
    ]


def _nested_edges(structure: object) -> list[tuple[str, str]]:
    numbers, edges, inputs = count(1), [], []
    pending = [(structure, "\0gate 0")]
    for operands, gate in pending:
        if isinstance(operands, str) or not isinstance(operands, Sequence) or not operands:
            raise InputError(f"a structure is a tree, a DiGraph, or nested lists of input names, not {operands!r:.60}")
        for operand in operands:
            if isinstance(operand, str):
                inputs.append(operand)
                edges.append((operand, gate))
            else:
                pending.append((operand, f"\0gate {next(numbers)}"))
                edges.append((pending[-1][1], gate))
    distinct_names("input", inputs)
    return edges
