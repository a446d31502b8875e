"""Experiments at the tree's own decision boundaries, where its rare faults are and where unplaced inputs may act."""

from collections.abc import Iterator
from functools import cached_property
from itertools import chain, combinations

import numpy as np

from ppltrees.base.arrays import Bits, Bools, Floats
from ppltrees.scm.builders import parent_settings
from ppltrees.scm.trees.probes import boundary_settings, no_wishes, steer
from ppltrees.scm.trees.propagation import backward, forward, table_gradient
from ppltrees.trees.exact.checks import mixed_density
from ppltrees.trees.exact.insertion.candidates import joining
from ppltrees.trees.exact.insertion.partial import Partial, columns
from ppltrees.trees.exact.insertion.regrouping import likeness, shutting_value, wide_gates
from ppltrees.trees.exact.oracle import Oracle

# A node to expose, and the values wished for others, all by place in the layout.
Aim = tuple[int, dict[int, int]]

ROWS_AT_ONCE = 64
# A node counts as tested where its effect is this many times the answers' rounding, or half of its largest.
CLEAR_EFFECT = 1e6
# The most experiments of each kind for each logic gate. A tree of plain ANDs and ORs, such as a fault tree,
# is pinned down by its cut sets and path sets, so it needs few.
RISING_CHECKS, OTHER_CHECKS = 3, 24
# Experiments for each input of the box, spent looking for an effect of the unplaced ones. Only a box with exact
# logic and negations is likely to hide one behind a password.
SMOOTH_SEARCH, RISING_SEARCH, OTHER_SEARCH = 3, 10, 80
LONGEST_SEARCH = 2000
FEWEST_RISING_INPUTS = 4


class Challenges:
    """A smooth table, with no two entries alike, lets a fault show in most rows, so a few are enough.

    Logic gates and rounded answers hide faults, so there every entry is tested.
    """

    def __init__(self, partial: Partial, oracle: Oracle, degree: int, random: np.random.Generator) -> None:
        self.partial, self.oracle, self.degree, self.random = partial, oracle, degree, random
        self.flat, draft, alike = partial.layout.flat, partial.draft, likeness(oracle)
        gates = draft.order()[:-1]
        tied = [gate for gate in gates if np.diff(np.sort(draft.tables[gate][0], None)).min() <= alike]
        self.smooth, self.hiding_gates = not tied, gates if oracle.precision.rounded else tied

    @cached_property
    def contexts(self) -> Bits:
        """Few settings that between them expose every place where an unplaced input could act."""
        entries = self._each_entry()
        rows = self.partial.at_base(np.vstack([entries, self._each_node(entries)]))
        return self.random.permutation(rows) if len(rows) else self.partial.base[None]

    def all_batches(self, upcoming: Bits, shape_known: bool, thorough: bool) -> Iterator[Bits]:
        """Rows to ask, those likeliest to show a fault first. The `upcoming` examples test some nodes anyway.

        The search for passwords is `thorough` only when no natural examples say where the box is used.
        """
        if len(self.partial.unplaced):
            yield np.where(self.partial.placed, self.contexts, 1 - self.partial.base)
            yield from self._search(2 * len(self.contexts))
        if not shape_known:
            yield from self.placed_batches(upcoming)
        if len(self.partial.unplaced):
            for rows in chain(self._search_elsewhere(upcoming), self._search(self._search_budget(thorough))):
                # This search has no natural end, so it gives way to the user's budget.
                yield rows[: max(0, self.oracle.budget - len(self.oracle))]

    def placed_batches(self, upcoming: Bits) -> Iterator[Bits]:
        """Tests of the placed inputs alone."""
        yield self.partial.at_base(self._each_node(upcoming))
        if self.hiding_gates:
            yield self.partial.at_base(self._steered(self._entry_aims()))
            allowed = len(self.hiding_gates) * (RISING_CHECKS if self.smooth or self._rising else OTHER_CHECKS)
            for aims in (self._pair_aims(), [] if self._rising else self._merger_aims()):
                yield self.partial.at_base(
                    self._steered([aims[each] for each in self.random.permutation(len(aims))[:allowed]])
                )
            yield self.partial.at_base(
                boundary_settings(self.flat, len(self.hiding_gates) * RISING_CHECKS, self.random)
            )

    def _search_budget(self, thorough: bool) -> int:
        inputs, root = len(self.partial.base) + 4, self.partial.draft.tables[self.partial.draft.root][0]
        if self.smooth and not np.isin(root.round(9), (0, 1)).any():
            return SMOOTH_SEARCH * inputs
        rising = self._rising and self.partial.placed.sum() >= FEWEST_RISING_INPUTS
        return max(RISING_SEARCH * inputs, min(OTHER_SEARCH * inputs, LONGEST_SEARCH) if thorough and not rising else 0)

    def _search_elsewhere(self, upcoming: Bits) -> Iterator[Bits]:
        """An unplaced input may act only where several gates are set just so. The tests of the placed ones go there."""
        for _ in range(1 if self.smooth or self._rising else 2):
            for rows in self.placed_batches(upcoming):
                yield np.where(self.partial.placed, rows, rows ^ (self.random.random(rows.shape) < 0.7))

    def _search(self, budget: int) -> Iterator[Bits]:
        """The contexts with the unplaced inputs set in every way, or in `budget` ways if that is fewer."""
        unplaced, contexts = self.partial.unplaced, self.contexts
        if 2 ** len(unplaced) <= 4 * budget:
            patterns = self.random.permutation(parent_settings(len(unplaced))).repeat(len(contexts), axis=0)[:budget]
        else:
            patterns = self.random.integers(2, size=(budget, len(unplaced)), dtype=np.uint8)
            skewed = min(budget // 2, 4 * len(unplaced))
            patterns[:skewed] = mixed_density(skewed + 2, len(unplaced), self.random)[2:]
        for start in range(0, len(patterns), ROWS_AT_ONCE):
            block = patterns[start : start + ROWS_AT_ONCE]
            rows = contexts[(start + np.arange(len(block))) % len(contexts)]
            rows[:, unplaced] = block
            yield rows

    def _each_node(self, covering: Bits) -> Bits:
        """Few rows that expose every node while it is on and while it is off, where `covering` does not."""
        untested = np.zeros((len(self.partial.layout.nodes), 2), dtype=bool)
        untested[self.flat.parents] = True
        for start in range(0, min(len(covering), 2 * untested.size), 4 * ROWS_AT_ONCE):
            untested &= ~self._tested(covering[start : start + 4 * ROWS_AT_ONCE]).any(axis=2)
        chosen = [covering[:0]]
        while untested.any():
            places = self.random.permutation(np.argwhere(untested))[: ROWS_AT_ONCE // 4]
            rows = self._steered([(place, {place: value}) for place, value in places.tolist()] * 4, freedom=1.0)
            tested = self._tested(rows)
            chosen.append(rows[_cover(tested[untested])])
            untested &= ~tested.any(axis=2)
            untested[places[:, 0], places[:, 1]] = False
        return np.vstack(chosen)

    def _each_entry(self) -> Bits:
        """Few rows that expose every setting of every gate that can hide a fault."""
        rows, chosen = self._steered(self._entry_aims()), []
        logic = np.isin(self.partial.layout.nodes[self.flat.inputs :], self.hiding_gates)
        sizes = np.diff(self.flat.table_start)
        untested, clear = logic.repeat(sizes), self.partial.peaks[self.flat.inputs :].repeat(sizes)[:, None] / 2
        for block in np.array_split(rows, 1 + len(rows) // (4 * ROWS_AT_ONCE)):
            values = forward(self.flat, columns(block))
            tested = np.abs(table_gradient(self.flat, values, backward(self.flat, values))) >= clear
            chosen.append(block[_cover(tested[untested])])
            untested &= ~tested.any(axis=1)
        return np.vstack(chosen)

    def _tested(self, rows: Bits) -> Bools:
        """(nodes, off then on, rows)"""
        values = forward(self.flat, columns(rows))
        clear = np.minimum(CLEAR_EFFECT * self.oracle.precision.error, self.partial.peaks / 2)
        seen = np.abs(backward(self.flat, values)) >= clear[:, None]
        return np.stack([seen & (values <= 0.5), seen & (values > 0.5)], axis=1)

    def _entry_aims(self) -> list[Aim]:
        places, parents = self.partial.places, self.partial.draft.parents
        return _every_setting([[places[node] for node in (gate, *parents[gate])] for gate in self.hiding_gates])

    def _merger_aims(self) -> list[Aim]:
        """Neighbouring gates may be one wider gate, which differs from them at a setting that was never tried."""
        widths = range(3, min(self.degree, 5) + 1)
        return _every_setting(
            [each for width in widths for each in joining(self.partial, self.hiding_gates, width).tolist()]
        )

    def _pair_aims(self) -> list[Aim]:
        """Two operands of a wide gate both shutting it, which tells an OR from an XOR inside it."""
        draft, places, aims = self.partial.draft, self.partial.places, []
        children, logic = draft.children(), set(self.hiding_gates)
        for group in (group for group in wide_gates(self.partial, self.oracle) if group.top in logic):
            shut = {places[each]: int(shutting_value(draft, children[each], each) > 0.5) for each in group.operands}
            ring = list(shut)
            pairs = (
                combinations(ring, 2)
                if len(ring) <= 2 * OTHER_CHECKS
                else zip(ring * 8, self.random.choice(ring, 8 * len(ring)).tolist(), strict=True)
            )
            aims += [(first, {first: shut[first], second: shut[second]}) for first, second in pairs]
        return aims

    @cached_property
    def _rising(self) -> bool:
        """Whether the tree has only two-parent gates, and every input only ever raises the answer."""
        draft, alike = self.partial.draft, likeness(self.oracle)
        if np.diff(self.flat.parent_start).max() > 2:
            return False
        direction: dict[int, float] = {draft.root: 1.0}
        for gate in reversed(draft.order()):
            for axis, parent in enumerate(draft.parents[gate]):
                slopes: Floats = np.diff(draft.tables[gate][0], axis=axis) / np.ptp(draft.tables[gate][0])
                direction[parent] = direction[gate] * np.sign(slopes.sum())
                if slopes.min() < -alike and slopes.max() > alike:
                    return False
        return all(sign > 0 for node, sign in direction.items() if node < draft.inputs)

    def _steered(self, aims: list[Aim], freedom: float = 0.0) -> Bits:
        wishes = no_wishes(self.flat, len(aims))
        for row, (_, wanted) in enumerate(aims):
            wishes[row, list(wanted)] = list(wanted.values())
        exposed = np.array([place for place, _ in aims], dtype=np.int64)
        return steer(self.flat, exposed, wishes, freedom, 1.0, self.random)


def _every_setting(tops_and_frontiers: list[list[int]]) -> list[Aim]:
    return [
        (top, dict(zip(frontier, setting, strict=True)))
        for top, *frontier in tops_and_frontiers
        for setting in parent_settings(len(frontier)).tolist()
    ]


def _cover(hits: Bools) -> list[int]:
    """Columns chosen greedily until every row that has a hit is covered."""
    chosen = []
    while hits.any():
        chosen.append(int(hits.sum(axis=0).argmax()))
        hits = hits[~hits[:, chosen[-1]]]
    return chosen
