"""Answers to act on: the smallest settings that fail, and the smallest changes that mend one."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from ppltrees.scm.domain import Codes, State
from ppltrees.scm.trees.draft import Draft
from ppltrees.scm.trees.logic.diagram import OFF, ON, Diagram
from ppltrees.scm.trees.logic.families import EMPTY_SET, Families
from ppltrees.scm.trees.logic.gates import WEAKEST_NAMED_CAUSE, is_near_logic, read_logic, stretched
from ppltrees.scm.trees.normal_form import regroupable
from ppltrees.scm.trees.wiring import Wiring


class Listing(NamedTuple):
    """The smallest of `total` partial settings."""

    settings: list[dict[str, State]]
    total: int


class Reading:
    """A tree as a yes-or-no function: its outcome reaches `threshold` or, without one, its gates' logic is on."""

    def __init__(self, wiring: Wiring, threshold: float | None = None) -> None:
        self.wiring, self.threshold = wiring if threshold is not None else without_noise(wiring), threshold
        self.diagram = Diagram.for_tree(wiring)
        self.families = Families(self.diagram)
        self._functions = self.diagram.of_nodes(self.wiring)

    def on(self, node: int = -1, forced: Mapping[str, int] | None = None) -> int:
        """Where a node, by default the target, counts as on while the variables in `forced` are held."""
        low, high = self.diagram.span(self._functions[node])
        function = self.diagram.of_nodes(self.wiring, forced)[node] if forced else self._functions[node]
        if (threshold := self.threshold) is not None:
            return self.diagram.where(function, lambda value: value >= threshold)
        middle = (low + high) / 2 if low < high else 0.5
        return self.diagram.where(function, lambda value: value > middle)

    def cut_sets(self, limit: int, function: int | None = None) -> Listing:
        return self._listing(self.families.prime_implicants(self.on() if function is None else function), limit)

    def fixes(self, codes: Codes, limit: int) -> Listing:
        changes = self.families.minimal_changes(self.diagram.negated(self.on()), codes.tolist())
        return Listing([], 0) if changes == EMPTY_SET else self._listing(changes, limit)

    def exposing(self, name: str) -> int:
        """Where switching this variable switches the target."""
        return self.diagram.differing(self.on(forced={name: OFF}), self.on(forced={name: ON}))

    def _listing(self, family: int, limit: int) -> Listing:
        members = sorted(islice(self.families.smallest_first(family), limit), key=lambda each: (len(each), *each))
        return Listing([named_levels(self.wiring, member) for member in members], self.families.size(family))


def named_levels(wiring: Wiring, codes: Mapping[int, int]) -> dict[str, State]:
    """A partial setting, from each input's number and code to its name and level."""
    named = ((wiring.inputs[number], code) for number, code in sorted(codes.items()))
    return {name: (wiring.domains[name].states or ())[code] for name, code in named}


def without_noise(wiring: Wiring) -> Wiring:
    """Each noisy gate as the logic that it is named for. Sums and other tables keep their numbers."""
    if wiring.is_logical:
        return wiring
    draft, tables = Draft.from_flat(wiring.flat), []
    for gate, parents in draft.parents.items():
        table = draft.tables[gate][0]
        if np.ptp(table) and table.ndim > 1:
            kind, scaled = read_logic(table).kind, stretched(table)
            if kind == "OR":
                # One cause among many looks weak only beside all the others together.
                wide = any(each in draft.parents and regroupable(draft, each, gate, 1e-6) for each in parents)
                table = (scaled > (0 if wide else WEAKEST_NAMED_CAUSE)).astype(float)
            elif kind == "AND" or (kind != "sum" and is_near_logic(table)):
                table = (scaled > 0.5).astype(float)
        elif np.ptp(table):
            table = stretched(table)
        tables.append(table.ravel())
    return replace(wiring, flat=wiring.flat._replace(tables=np.concatenate(tables)))
