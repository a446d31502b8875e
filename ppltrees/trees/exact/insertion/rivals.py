"""The faults that logic gates can hide, as aims for experiments.

The truth may be one gate over some nearby nodes, perhaps with an unplaced input among them, that differs from the tree
at a single entry of its table. Each such entry is an aim. Its weight is the prior of that table over the prior of the
gates that it would replace, so the experiments go where the tree is least plausible.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations, product
from typing import NamedTuple

from ppltrees.scm.trees.normal_form import groups
from ppltrees.trees.exact.insertion.coverage import ANY_PATTERN, Aim
from ppltrees.trees.exact.insertion.partial import Partial
from ppltrees.trees.exact.insertion.regrouping import shutting_value

# Rough priors, tuned on ragged trees. Of any one table, by its number of parents:
ANY_TABLE = (1.0, 1.0, 1.0, 0.05, 1e-3, 1e-5)
# Of an AND or OR, and of an XOR. A gate that does not split costs the last for each parent past two.
AND_OR, XOR, UNSPLIT = 0.2, 0.1, 0.003
# A rival that breaks up a wide gate, that takes an unplaced input, or that needs only some of those flipped.
BREAKS_UP, TAKES_UNPLACED, SOME_FLIPPED = 0.5, 0.2, 0.2
# Aims of less weight than this are not listed.
NEGLIGIBLE = 0.01
# Operands of a wide gate are combined with one another in groups of this many, and in so many ways at most.
WIDEST_GROUP, MOST_FRONTIERS = 12, 400


class Frontier(NamedTuple):
    """A rival's parents, other nodes with the value that they are held at, and the prior of the gates in between."""

    free: tuple[int, ...]
    held: tuple[tuple[int, int], ...]
    prior: float


class Rivals:
    def __init__(self, partial: Partial, alike: float, degree: int) -> None:
        self.partial, self.degree, draft = partial, degree, partial.draft
        self._operands = dict(groups(draft, alike, WIDEST_GROUP))
        self._sets: dict[tuple[int, int], list[Frontier]] = {}
        pairs = [(gate, node) for node, gate in draft.children().items() if len(draft.parents[gate]) == 2]
        shutting = {node: shutting_value(draft, gate, node) for gate, node in pairs}
        # For each operand of a two-parent gate, the value that lets the other through. In an XOR both do.
        self._open = {node: int(value < 0.5) for node, value in shutting.items() if abs(value - 0.5) > 0.25}

    def aims(self, gates: set[int], patterns: int, least_weight: float = NEGLIGIBLE) -> list[Aim]:
        """Under these gates, with so many `patterns` of the unplaced inputs, of which the first flips them all."""
        places, weights = self.partial.places, dict[tuple[int, frozenset[tuple[int, int]], int], float]()
        for top in sorted(self._operands.keys() & gates):
            for free, held, prior in self._frontiers(top, least_weight):
                weighted = [(ANY_PATTERN, ANY_TABLE[min(len(free), len(ANY_TABLE) - 1)] / prior)]
                if len(free) < min(self.degree, len(ANY_TABLE) - 1):
                    weight = min(1.0, TAKES_UNPLACED * ANY_TABLE[len(free) + 1] / prior)
                    weighted += [(number, weight * (SOME_FLIPPED if number else 1)) for number in range(patterns)]
                if not (
                    weighted := [(number, min(weight, 1.0)) for number, weight in weighted if weight >= least_weight]
                ):
                    continue
                fixed = frozenset((places[node], value) for node, value in held)
                for values in product(*(((places[node], 0), (places[node], 1)) for node in free)):
                    for number, weight in weighted:
                        if weights.get(key := (places[top], fixed.union(values), number), 0.0) < weight:
                            weights[key] = weight
        return [Aim(top, wishes, weight, number) for (top, wishes, number), weight in weights.items()]

    def _frontiers(self, top: int, least_weight: float) -> Iterator[Frontier]:
        """The narrowest first. One more than `degree` is allowed, since the tree may have grouped two nodes wrongly."""
        parents = self.partial.draft.parents
        widest = max(min(self.degree + 1, len(ANY_TABLE) - 1), len(parents[top]))
        nearby = (top, *self._operands[top])
        rarest = UNSPLIT if any(len(parents.get(node, ())) > 2 for node in nearby) else XOR
        count = 0
        for width in range(1, widest + 1):
            if width > len(parents[top]) and ANY_TABLE[width] < least_weight * rarest ** (width - 2):
                return
            pending = [(each, 0) for size in range(1, width + 1) for each in self._operand_sets(top, size)]
            for (free, held, prior), start in pending:
                if len(free) == width:
                    yield Frontier(free, held, prior)
                    if (count := count + 1) >= MOST_FRONTIERS:
                        return
                for position, size in product(
                    range(start, len(free) * (len(free) > 1)), range(2, width + 2 - len(free))
                ):
                    for inner in self._operand_sets(free[position], size):
                        nodes = (*free[:position], *inner.free, *free[position + 1 :])
                        pending.append((Frontier(nodes, (*held, *inner.held), prior * inner.prior), position))

    def _operand_sets(self, node: int, size: int) -> list[Frontier]:
        """A gate's parents or, of a wide gate, so many operands while the others leave it open."""
        if (node, size) not in self._sets:
            operands, found = self._operands.get(node, ()), []
            if len(self.partial.draft.parents.get(node, ())) > 2:
                found = [Frontier(operands, (), UNSPLIT ** (size - 2))] * (size == len(operands))
            elif operands:
                prior = (AND_OR if operands[0] in self._open else XOR) / (BREAKS_UP if size < len(operands) else 1)
                for chosen in combinations(operands, size):
                    held = ((each, self._open[each]) for each in operands if each not in chosen and each in self._open)
                    found.append(Frontier(chosen, tuple(held), prior))
            self._sets[node, size] = found
        return self._sets[node, size]
