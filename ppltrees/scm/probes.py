"""Settings of the inputs that expose a chosen node at the target, drawn at random among those that do."""

import numpy as np

from ppltrees.base.arrays import Bits, Floats, Ints, compiled
from ppltrees.scm.propagation import FlatTree

ANY = -1
# Table entries this near the best count as equally good.
TIE = 1e-3


@compiled
def steer(tree: FlatTree, exposed: Ints, wishes: Ints, freedom: Floats, random: np.random.Generator) -> Bits:
    """(rows, inputs) settings for a tree in normal form. Inputs that no gate reads are 0.

    Each row exposes its node in `exposed`, and sets the nodes that have a 0 or 1 in its (nodes,) `wishes`.
    A gate with no wish takes a random setting, and leaves each parent without a wish at the row's rate `freedom`.
    """
    gates = len(tree.parent_start) - 1
    link_of = np.full(tree.inputs + gates, -1)
    child = np.full(tree.inputs + gates, -1)
    for gate in range(gates):
        for link in range(tree.parent_start[gate], tree.parent_start[gate + 1]):
            link_of[tree.parents[link]], child[tree.parents[link]] = link, gate
    settings = np.zeros((len(exposed), tree.inputs), dtype=np.uint8)
    path = np.empty(gates, dtype=np.int64)
    for row in range(len(exposed)):
        wish, node = wishes[row].copy(), exposed[row]
        path[:] = -1
        while child[node] >= 0:
            path[child[node]] = link_of[node]
            node = tree.inputs + child[node]
        # Near a boundary in most rows, so that one probe tests many nodes; deep inside a region in the others.
        edginess = 1.0 if random.random() < 0.7 else 0.0
        for gate in range(gates - 1, -1, -1):
            first, last = tree.parent_start[gate], tree.parent_start[gate + 1]
            wanted = wish[tree.inputs + gate]
            through = 1 << (last - 1 - path[gate]) if path[gate] >= 0 else 0
            loose = not through and wanted == ANY
            if loose:
                entry = int(random.random() * (1 << (last - first)))
            else:
                entry = _best_entry(
                    tree.tables, tree.table_start[gate], last - first, through, wanted, edginess, random
                )
            for link in range(first, last):
                parent = tree.parents[link]
                left_free = link == path[gate] or (loose and random.random() < freedom[row])
                if wish[parent] == ANY and (parent < tree.inputs or not left_free):
                    wish[parent] = (entry >> (last - 1 - link)) & 1
                if parent < tree.inputs:
                    settings[row, parent] = wish[parent]
    return settings


@compiled
def _best_entry(
    tables: Floats, start: int, degree: int, through: int, wanted: int, edginess: float, random: np.random.Generator
) -> int:
    """The setting with the steepest slope along the bit `through`, or else with the value nearest `wanted`."""
    best, chosen, chosen_rank = -np.inf, 0, -1.0
    for sweep in range(2):
        tied = 0
        for entry in range(1 << degree):
            value = tables[start + entry]
            score = abs(tables[start + (entry ^ through)] - value) if through else 1 - abs(value - wanted)
            if score < best * (1 - TIE):
                continue
            if sweep == 0:
                tied = tied + 1 if score * (1 - TIE) <= best else 1
                best, chosen = max(best, score), entry
                continue
            rank = random.random()
            for bit in range(degree):
                rank += edginess * 2 * abs(tables[start + (entry ^ (1 << bit))] - value) * (through == 0)
            if rank > chosen_rank:
                chosen, chosen_rank = entry, rank
        if tied == 1:
            break
    return chosen


def no_wishes(tree: FlatTree, rows: int) -> Ints:
    return np.full((rows, tree.inputs + len(tree.parent_start) - 1), ANY, dtype=np.int8)


def boundary_settings(tree: FlatTree, rows: int, random: np.random.Generator) -> Bits:
    """Settings that expose each gate in turn, with the nodes just under it set at random."""
    gates = tree.inputs + np.resize(random.permutation(len(tree.parent_start) - 1), rows)
    return steer(tree, gates, no_wishes(tree, rows), random.choice([0.0, 0.5], rows), random)
