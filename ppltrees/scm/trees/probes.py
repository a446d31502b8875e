"""Settings of the inputs that expose a chosen node at the target, drawn at random among those that do."""

import numpy as np

from ppltrees.base.arrays import Bits, Floats, Ints
from ppltrees.base.compiling import compiled
from ppltrees.scm.trees.propagation import FlatTree

ANY = -1
# Table entries this near the best count as equally good.
TIE = 1e-3


@compiled
def steer(
    tree: FlatTree, exposed: Ints, wishes: Ints, freedom: float, sharpness: float, random: np.random.Generator
) -> Bits:
    """(rows, inputs) settings for a tree in normal form. Inputs that no gate reads are 0.

    Each row exposes its node in `exposed`, and sets the nodes that have a 0 or 1 in its (nodes,) `wishes`.
    A gate with no wish takes a random setting, and leaves each parent without a wish at the rate `freedom`.
    In a share `sharpness` of the rows, the gates that matter are only just on or off and the others firmly so:
    for a fault tree these rows are its minimal cut sets and path sets.
    """
    gates, parents, starts, tables = len(tree.parent_start) - 1, tree.parents, tree.parent_start, tree.tables
    link_of, child = np.full(tree.inputs + gates, -1), np.full(tree.inputs + gates, -1)
    for gate in range(gates):
        for link in range(starts[gate], starts[gate + 1]):
            link_of[parents[link]], child[parents[link]] = link, gate
    settings = np.zeros((len(exposed), tree.inputs), dtype=np.uint8)
    path, matters = np.empty(gates, dtype=np.int64), np.ones(tree.inputs + gates, dtype=np.bool_)
    sole_entry = np.full((gates, 2), -1)
    for row in range(len(exposed)):
        wish, node = wishes[row].copy(), exposed[row]
        path[:] = -1
        while child[node] >= 0:
            path[child[node]] = link_of[node]
            node = tree.inputs + child[node]
        sharp = random.random() < sharpness
        for gate in range(gates - 1, -1, -1):
            first, last, start = starts[gate], starts[gate + 1], tree.table_start[gate]
            wanted = wish[tree.inputs + gate]
            through = 1 << (last - 1 - path[gate]) if path[gate] >= 0 else 0
            loose = not through and wanted == ANY
            if loose:
                entry = int(random.random() * (1 << (last - first)))
            else:
                entry = -1 if through else sole_entry[gate, wanted]
                if entry < 0:
                    lean = (1.0 if matters[tree.inputs + gate] else -1.0) if sharp and not through else 0.0
                    entry, rivals = _best_entry(tables, start, last - first, through, wanted, lean, random)
                    if not through and not rivals:
                        sole_entry[gate, wanted] = entry
            for link in range(first, last):
                parent, bit = parents[link], 1 << (last - 1 - link)
                steep = abs(tables[start + (entry ^ bit)] - tables[start + entry]) > 0.5
                matters[parent] = link == path[gate] or (steep and matters[tree.inputs + gate])
                left_free = link == path[gate] or (loose and random.random() < freedom)
                if wish[parent] == ANY and (parent < tree.inputs or not left_free):
                    wish[parent] = entry & bit > 0
                if parent < tree.inputs:
                    settings[row, parent] = wish[parent]
    return settings


@compiled
def _best_entry(
    tables: Floats, start: int, degree: int, through: int, wanted: int, lean: float, random: np.random.Generator
) -> tuple[int, bool]:
    """The setting with the steepest slope along the bit `through`, or else nearest `wanted`, and whether it is tied.

    Ties go toward the settings that one flip would change if `lean` is positive, and away from them if negative.
    """
    best, chosen, chosen_rank = -np.inf, 0, -np.inf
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
            rank = random.random() / 2
            for bit in range(degree):
                rank += lean * abs(tables[start + (entry ^ (1 << bit))] - value)
            if rank > chosen_rank:
                chosen, chosen_rank = entry, rank
        if tied == 1:
            return chosen, False
    return chosen, True


def no_wishes(tree: FlatTree, rows: int) -> Ints:
    return np.full((rows, tree.inputs + len(tree.parent_start) - 1), ANY, dtype=np.int8)


def boundary_settings(tree: FlatTree, rows: int, random: np.random.Generator) -> Bits:
    """Settings that expose each gate in turn, with the nodes just under it set at random."""
    gates = tree.inputs + np.resize(random.permutation(len(tree.parent_start) - 1), rows)
    return steer(tree, gates, no_wishes(tree, rows), 0.3, 0.6, random)
