"""Iterated local search over trees: add leaves, move or drop a subtree, merge two gates, and shake the best tree."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from ppltrees.base.arrays import Floats, Ints
from ppltrees.base.progress import report
from ppltrees.scm.trees.leaves import Leaf
from ppltrees.scm.trees.propagation import backward, forward
from ppltrees.trees.exact.nearest.fitting import Fit, Fitter

# What a tree pays, in the log of its squared error, for each leaf that reads an input again and for each table entry
# that two-parent gates would not need.
REPEAT_COST, ENTRY_COST = 0.12, 0.04
# The best few places by a linear fit are tried in full, each with a few steps. The winner gets more.
PLACES_TRIED, QUICK_STEPS, FULL_STEPS = 2, 3, 20
# In multiplications: some seconds.
MOST_WORK = 6e10
# A shake takes out this many leaves at most, and the search ends after so many shakes in a row that gain nothing.
MOST_SHAKEN, PATIENCE = 6, 12
# Pairs of leaves are tried among this many.
MOST_PAIRED = 24
XOR = np.array([[[0.0, 1.0], [1.0, 0.0]]])


@dataclass(frozen=True, eq=False)
class LocalSearch:
    """`pool` has the leaves that may be added, and `pool_values` a row for each. An `exact` error is as good as any.

    Every leaf pays `leaf_cost`, in the log of the squared error.
    """

    fitter: Fitter
    pool: Sequence[Leaf]
    pool_values: Floats
    degree: int
    shared: bool
    exact: float
    leaf_cost: float
    random: np.random.Generator

    def best_from(self, starts: Sequence[Fit]) -> Fit:
        best = min(starts, key=self.cost)
        for start in sorted(starts, key=self.cost):
            if self._has_work and (best.error > self.exact or start is best):
                best = min(best, self._improved(start), key=self.cost)
        in_vain = 0
        while in_vain < PATIENCE and self._has_work and best.error > self.exact:
            shaken = self._improved(self._shaken(best))
            in_vain = 0 if self.cost(shaken) < self.cost(best) - self.leaf_cost else in_vain + 1
            best = min(best, shaken, key=self.cost)
        return best

    def cost(self, fit: Fit) -> float:
        uses = Counter(fit.leaves[slot].input for slot in fit.slots_read)
        degrees = [len(fit.draft.parents[gate]) for gate in fit.draft.order()]
        entries = sum(2**degree - 2 * degree for degree in degrees if degree > 2)
        size = self.leaf_cost * uses.total() + REPEAT_COST * (uses.total() - len(uses)) + ENTRY_COST * entries
        return math.log(max(fit.error, self.exact)) + size

    @property
    def _has_work(self) -> bool:
        return self.fitter.work < MOST_WORK

    def _improved(self, fit: Fit) -> Fit:
        """Inputs are read again only once no move among those that read each once is of any use."""
        fit, turn = self.fitter.fitted(fit, FULL_STEPS), 0
        moves = [self._added, self._paired, self._merged, self._moved, *[self._added_again] * self.shared]
        while turn < len(moves) and self._has_work:
            report("searching for the nearest tree", self.fitter.work, MOST_WORK)
            before, fit = self.cost(fit), moves[turn](fit)
            turn = 0 if self.cost(fit) < before - self.leaf_cost / 2 else turn + 1
        return fit

    def _shaken(self, fit: Fit) -> Fit:
        """Some leaves near one another are taken out, and put back one by one where each helps most, if at all."""
        draft, slots = fit.draft.copy(), fit.slots_read
        children, start = draft.children(), int(self.random.integers(len(slots) + 1))
        taken = np.roll(np.array(slots, np.int64), -start)[: self.random.integers(2, MOST_SHAKEN + 1)].tolist()
        for slot in taken:
            draft.hold(children[slot], slot, float(fit.values[slot].mean()))
        fit = self.fitter.fitted(replace(fit, draft=draft), QUICK_STEPS)
        for row in self.random.permutation(self._rows_of_pool(fit, again=False))[:MOST_SHAKEN]:
            if row in self._rows_of_pool(fit, again=False) and (options := self._with_leaf(fit, np.array([row]))):
                fit = self.fitter.fitted(options[int(self.random.integers(len(options)))], QUICK_STEPS)
        return fit

    def _added(self, fit: Fit) -> Fit:
        return self._best(fit, self._with_leaf(fit, self._rows_of_pool(fit, again=False)))

    def _added_again(self, fit: Fit) -> Fit:
        return self._best(fit, self._with_leaf(fit, self._rows_of_pool(fit, again=True)))

    def _paired(self, fit: Fit) -> Fit:
        """Two leaves under an XOR, of which neither would help alone."""
        rows = self.random.permutation(self._rows_of_pool(fit, again=False))[:MOST_PAIRED].tolist()
        pairs = np.array([pair for pair in combinations(rows, 2) if len({self.pool[row].input for row in pair}) == 2])
        if not len(pairs) or len(slots := _free_slots(fit)[:2]) < 2:
            return fit
        first, second, options = self.pool_values[pairs[:, 0]], self.pool_values[pairs[:, 1]], []
        for node, pair, table in self._places(fit, first + second - 2 * first * second):
            filled = self._filled(replace(fit, draft=fit.draft.copy()), slots, pairs[pair])
            options.append(_grafted(filled, node, filled.draft.add(slots, XOR), table))
        return self._best(fit, options)

    def _moved(self, fit: Fit) -> Fit:
        """Each subtree in turn is cut off, and grafted wherever it helps most, or left out."""
        for node in list(fit.draft.children()):
            children = fit.draft.children()
            if node not in children or not self._has_work:
                continue
            layout, pruned = fit.draft.layout(), fit.draft.copy()
            value = forward(layout.flat, fit.values)[layout.nodes.index(node)]
            pruned.hold(children[node], node, float(value.mean()))
            rest = self.fitter.fitted(replace(fit, draft=pruned), QUICK_STEPS)
            options = [_grafted(rest, place, node, table) for place, _, table in self._places(rest, value[None])]
            fit = self._best(min(fit, rest, key=self.cost), options)
        return fit

    def _merged(self, fit: Fit) -> Fit:
        options = []
        for gate, child in fit.draft.children().items():
            if gate in fit.draft.parents and child != fit.draft.root:
                frontier = [*(each for each in fit.draft.parents[child] if each != gate), *fit.draft.parents[gate]]
                if len(frontier) <= self.degree:
                    draft = fit.draft.copy()
                    draft.parents[child], draft.tables[child] = tuple(frontier), fit.draft.composed(child, frontier)
                    options.append(replace(fit, draft=draft))
        return self._best(fit, options)

    def _best(self, fit: Fit, options: list[Fit]) -> Fit:
        best = min([fit, *(self.fitter.fitted(each, QUICK_STEPS) for each in options if self._has_work)], key=self.cost)
        return fit if best is fit else min(best, self.fitter.fitted(best, FULL_STEPS), key=self.cost)

    def _rows_of_pool(self, fit: Fit, again: bool) -> Ints:
        """The leaves of the inputs that the tree reads already, or of those that it does not."""
        read = {fit.leaves[slot].input for slot in fit.slots_read}
        return np.flatnonzero([(leaf.input in read) == again for leaf in self.pool])

    def _with_leaf(self, fit: Fit, rows: Ints) -> list[Fit]:
        if not len(rows) or not (slots := _free_slots(fit)[:1]):
            return []
        places = self._places(fit, self.pool_values[rows])
        return [_grafted(self._filled(fit, slots, rows[[row]]), node, slots[0], table) for node, row, table in places]

    def _filled(self, fit: Fit, slots: list[int], rows: Ints) -> Fit:
        leaves, values = list(fit.leaves), fit.values.copy()
        for slot, row in zip(slots, rows, strict=True):
            leaves[slot], values[slot] = self.pool[row], self.pool_values[row]
        return replace(fit, leaves=tuple(leaves), values=values)

    def _places(self, fit: Fit, operands: Floats) -> Iterator[tuple[int, int, Floats]]:
        """The best nodes to join to one of the (operands, rows) by a new gate, with the operand and the gate's table.

        The target is linear in the node's value u, so the gate u + a + b u + c x + d u x is a linear fit.
        """
        flat, _, nodes = fit.draft.layout()
        values = forward(flat, fit.values)
        places: Ints = flat.parents if len(flat.parents) else np.array([len(nodes) - 1])
        u, effects = values[places], backward(flat, values)[places]
        residual = self.fitter.answers - values[-1]
        powers = [np.ones_like(operands), operands, operands**2]
        moments = np.array([[(effects**2 * u**i) @ power.T for power in powers] for i in range(3)])
        pulls = np.array([(effects * residual * u**i) @ powers[j].T for j in range(2) for i in range(2)])
        self.fitter.work += 13 * u.size * (len(operands) + 100)
        i, j = np.array([0, 1, 0, 1]), np.array([0, 0, 1, 1])
        normal = np.moveaxis(moments[i[:, None] + i, j[:, None] + j], (0, 1), (2, 3))
        normal += 1e-7 * len(residual) * np.eye(4)
        changes = np.linalg.solve(normal, np.moveaxis(pulls, 0, 2)[..., None])[..., 0]
        gains = (changes * np.moveaxis(pulls, 0, 2)).sum(axis=2)
        for best in np.argsort(-gains, axis=None)[:PLACES_TRIED]:
            place, operand = divmod(int(best), len(operands))
            a, b, c, d = changes[place, operand]
            yield nodes[places[place]], operand, np.array([[[a, a + c], [1 + a + b, 1 + a + b + c + d]]])


def _free_slots(fit: Fit) -> list[int]:
    return sorted(set(range(len(fit.leaves))) - set(fit.slots_read))


def _grafted(fit: Fit, node: int, operand: int, table: Floats) -> Fit:
    """With a new gate over `node` and `operand` in the place of `node`. A constant root takes the operand itself."""
    draft = fit.draft.copy()
    if node == draft.root:
        level = float(draft.tables[node][0])
        draft.parents[node], draft.tables[node] = (operand,), table[:, 0] * (1 - level) + table[:, 1] * level
    else:
        child = draft.children()[node]
        draft.rewire(child, node, draft.add([node, operand], table))
    return replace(fit, draft=draft)
