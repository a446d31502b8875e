"""Regrouping a wide gate, when a new input acts on some of its operands and not on others.

Inside, a wide gate is a chain of two-parent gates in an arbitrary order. The operands that still act as one after the
new input is flipped give the same answer when they shut the gate, so such answers sort them into groups.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ppltrees.base.arrays import Bits, Floats
from ppltrees.scm.trees.draft import Draft, per_copy
from ppltrees.scm.trees.normal_form import Group, groups
from ppltrees.scm.trees.probes import no_wishes, steer
from ppltrees.scm.trees.propagation import backward, forward
from ppltrees.trees.exact.insertion.partial import Partial, columns
from ppltrees.trees.exact.insertion.placement import Placement
from ppltrees.trees.exact.oracle import Answers

# Each context costs two experiments for each operand, and the first few nearly always settle the groups.
MOST_CONTEXTS = 10


def wide_gates(partial: Partial, oracle: Answers) -> list[Group]:
    found = groups(partial.draft, likeness(oracle))
    return [group for group in found if len(group.operands) > len(partial.draft.parents[group.top])]


def likeness(oracle: Answers) -> float:
    """Table entries this close may be equal in the truth."""
    return float(np.clip(300 * oracle.precision.error / oracle.precision.scale, 1e-7, 1e-2))


def regroupings(failed: Placement) -> Iterator[Partial]:
    """The same step with its wide gates regrouped in the light of more and more experiments."""
    partial = failed.partial
    sorters = [_Sorter(failed, group) for group in _likeliest_first(failed)]
    draft = partial.draft.copy()
    for _ in range(MOST_CONTEXTS):
        for sorter in sorters:
            if sorter.refine() and len(sorter.classes) <= failed.widest + 2:
                draft = _rebuilt(draft, sorter.top, sorter.classes, sorter.outside)
                yield replace(partial, draft=draft)
        sorters = [sorter for sorter in sorters if len(sorter.classes) <= failed.widest + 2]


def _likeliest_first(failed: Placement) -> list[Group]:
    """The wide gates that every telling answer exposes, nearest to the best candidate first, and those just under."""
    partial, evidence = failed.partial, failed.evidence
    telling = np.abs(evidence.changes[0]) > failed.oracle.precision.tolerance
    exposed = (np.abs(evidence.effects[0][:, telling]) > 0.01 * evidence.error).all(axis=1)
    children, path = partial.draft.children(), [partial.layout.nodes[failed.nearest[1]]]
    while path[-1] in children:
        path.append(children[path[-1]])
    wide = wide_gates(partial, failed.oracle)
    top_of = {operand: group.top for group in wide for operand in group.operands}

    def rank(group: Group) -> tuple[bool, int]:
        return not exposed[partial.places[group.top]], path.index(group.top) if group.top in path else len(path)

    def within_reach(top: int) -> bool:
        return any(exposed[partial.places[node]] for node in (top, top_of.get(top, children[top])))

    return sorted((group for group in wide if within_reach(group.top)), key=rank)


class _Sorter:
    """Sorts one wide gate's operands into classes by their answers in one context after another."""

    def __init__(self, failed: Placement, group: Group) -> None:
        self.partial, self.oracle, self.flipped = failed.partial, failed.oracle, failed.flipped
        self.top, self.classes = group.top, [list(group.operands)]
        self.outside = set(group.operands)
        draft, flat = self.partial.draft, self.partial.layout.flat
        wishes = no_wishes(flat, 2)
        wishes[:, [self.partial.places[operand] for operand in group.operands]] = [[0], [1]]
        self.controls = steer(flat, np.full(2, self.partial.places[group.top]), wishes, 0.0, 1.0, failed.random)
        self.leaves = {operand: draft.leaves(operand) for operand in group.operands}
        children = draft.children()
        self.shutting = {each: shutting_value(draft, children[each], each) for each in group.operands}
        self.used: set[bytes] = set()

    def refine(self) -> bool:
        """Sort by one more context. True if that changed what is known."""
        context = next((each for each in self._contexts() if each.tobytes() not in self.used), None)
        if context is None:
            return False
        self.used.add(context.tobytes())
        before, tolerance = (len(self.classes), len(self.outside)), self.oracle.precision.tolerance
        refined: list[list[int]] = []
        for members in self.classes:
            marks: list[tuple[float, float, list[int]]] = []
            for operand in members:
                mark, gain = self._mark(operand, context)
                if abs(mark) > gain * tolerance:
                    self.outside.discard(operand)
                alike = (each for other, reach, each in marks if abs(other - mark) <= (gain + reach) * tolerance)
                if (found := next(alike, None)) is None:
                    marks.append((mark, gain, found := []))
                found.append(operand)
            refined += [each for _, _, each in marks]
        self.classes = refined
        return (len(self.classes), len(self.outside)) != before

    def _contexts(self) -> Iterator[Bits]:
        """The gate wide open, then each class shutting it, then the rows where the new input has shown an effect."""
        rows = self.oracle.settings(self.oracle.matching(self.flipped, 1 - self.partial.placed)[::-1])
        changes = np.array([self.oracle.ask(row) for row in rows]) - self.partial.predict(rows)[0]
        telling = rows[np.abs(changes) > self.oracle.precision.tolerance]
        opened = np.vstack([np.where(self.partial.placed, self.controls[0], self.flipped), *telling[:2]])
        for operand, value in self.shutting.items():
            opened = self._with(opened, operand, int(value < 0.5))
        yield opened[0]
        yield from telling[:2]
        yield from opened[1:]
        for members in self.classes:
            yield self._with(opened[0], members[0], int(self.shutting[members[0]] >= 0.5))
        yield from telling[2:]

    def _with(self, rows: Bits, operand: int, value: int) -> Bits:
        changed = rows.copy()
        changed[..., self.leaves[operand]] = self.controls[value, self.leaves[operand]]
        return changed

    def _mark(self, operand: int, context: Bits) -> tuple[float, float]:
        """The new input's effect, carried to where this operand shuts the gate, and how much that magnifies errors."""
        flat, place, shut = self.partial.layout.flat, self.partial.places[operand], self.shutting[operand]
        now = forward(flat, columns(context[None]))[place, 0]
        rows = np.stack([context, self._with(context, operand, int(now < 0.5))])
        values = forward(flat, columns(rows))
        changes = np.array([self.oracle.ask(row) for row in rows]) - values[-1]
        slope = (changes[1] - changes[0]) / (values[place, 1] - now)
        if np.isfinite(shut):
            return changes[0] + slope * (shut - now), 1 + 4 * abs(shut - now)
        # A sum is never shut. There the operands of one class have their effects scaled alike.
        effects = backward(flat, values)[:, 0]
        weight = effects[place] / (effects[self.partial.places[self.top]] or np.inf)
        return (slope / weight, 4 / abs(weight)) if weight else (0.0, 1.0)


def shutting_value(draft: Draft, gate: int, parent: int) -> float:
    """The value of one parent, in or out of 0 to 1, at which the other has no effect. Infinite for a sum."""
    table = draft.tables[gate][0] if draft.parents[gate][0] == parent else draft.tables[gate][0].T
    low, high = table[:, 1] - table[:, 0]
    return float(low / (low - high)) if abs(low - high) > 1e-5 * abs(low) else np.inf


def _rebuilt(draft: Draft, top: int, classes: list[list[int]], outside: set[int]) -> Draft:
    """A chain for each class, joined in turn with the unaffected class last."""
    operands = [operand for members in classes for operand in members]
    children, rebuilt = draft.children(), draft.copy()
    opened = np.array([float(shutting_value(draft, children[each], each) < 0.5) for each in operands])
    # Each new node is known by the operands' values that switch it off and on.
    controls = {each: np.where(np.array(operands) == each, [[0.0], [1.0]], opened) for each in operands}
    members_of = {each: np.array(operands) == each for each in operands}

    def join(nodes: Sequence[int], last: bool) -> int:
        first = nodes[0]
        for second in nodes[1:]:
            corners = np.where(members_of[second], controls[second][None], controls[first][:, None]).reshape(4, -1)
            table: Floats = draft.evaluate(top, operands, corners.T)
            if last and second == nodes[-1]:
                rebuilt.parents[top], rebuilt.tables[top] = (first, second), table.reshape(-1, 2, 2)
                return top
            ends = [table[0].argmin(), table[0].argmax()]
            low, high = (per_copy(table[:, end], table) for end in ends)
            gate = rebuilt.add((first, second), ((table - low) / (high - low)).reshape(-1, 2, 2))
            controls[gate], members_of[gate] = corners[ends], members_of[first] | members_of[second]
            first = gate
        return first

    ordered = sorted(classes, key=outside.issuperset)
    join([join(members, last=len(classes) == 1) for members in ordered], last=True)
    return rebuilt
