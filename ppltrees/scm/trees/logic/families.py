"""Families of partial settings as zero-suppressed decision diagrams (Minato 1993), which hold billions of cut sets.

Prime implicants follow Coudert and Madre (1992), and minimal changes follow Rauzy's minimal solutions (1993).
"""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import reduce, wraps
from heapq import heappop, heappush
from itertools import accumulate, count
from typing import Any

import numpy as np

from ppltrees.scm.trees.logic.diagram import OFF, ON, Diagram, Recursion, check_size, unwound

# The family with no member, and the one whose only member sets nothing.
NONE, EMPTY_SET = OFF, ON


def _remembered(operation: Callable[..., Recursion]) -> Callable[..., Recursion]:
    @wraps(operation)
    def call(self: "Families", *operands: int) -> Recursion:
        key = (operation, *operands)
        if key not in self.results:
            self.results[key] = yield from operation(self, *operands)
            check_size(len(self.results))
        return self.results[key]

    return call


class Families:
    """A node has a branch for each level of its input, then one for the members that leave the input unset."""

    def __init__(self, diagram: Diagram) -> None:
        self.diagram = diagram
        self.results: dict[Any, int] = {}
        self._depth, self._branches = [diagram.bottom] * 2, list[tuple[int, ...]]([(), ()])
        self._sizes, self._smallest = [0, 1], [diagram.bottom + 1, 0]
        self._numbers: dict[tuple[int, tuple[int, ...]], int] = {}

    def prime_implicants(self, function: int) -> int:
        """The partial settings that switch the function on whatever the other inputs are, with nothing to spare."""
        return unwound(self._implicants(function))

    def minimal_changes(self, function: int, codes: Sequence[int]) -> int:
        """The changes to a setting that switch the function on, with nothing to spare."""
        diagram, changes = self.diagram, {OFF: NONE, ON: EMPTY_SET}
        for node in diagram.under(function):
            if node not in changes:
                families = [changes[branch] for branch in diagram.branches[node]]
                unchanged = families[codes[diagram.order[diagram.depth[node]]]]
                needed = [unwound(self._without_supersets(family, unchanged)) for family in families]
                changes[node] = self._node(diagram.depth[node], (*needed, unchanged))
        return changes[function]

    def size(self, family: int) -> int:
        return self._sizes[family]

    def smallest_first(self, family: int) -> Iterator[dict[int, int]]:
        """The members, each from input to level."""
        turn = count()
        queue: list[tuple[int, int, int, tuple[tuple[int, int], ...]]] = [(0, 0, family, ())] if family != NONE else []
        while queue:
            _, _, node, levels = heappop(queue)
            if node == EMPTY_SET:
                yield dict(sorted(levels))
                continue
            branches, input = self._branches[node], self.diagram.order[self._depth[node]]
            for level, branch in reversed(list(enumerate(branches))):
                longer = levels if level == len(branches) - 1 else (*levels, (input, level))
                if branch != NONE:  # Among equals the latest goes first, so that one member is finished at a time.
                    heappush(queue, (len(longer) + self._smallest[branch], -next(turn), branch, longer))

    def some(self, family: int, most: int, random: np.random.Generator) -> list[dict[int, int]]:
        """All the members in a random order or, if there are more than `most`, so many drawn uniformly."""
        if self._sizes[family] <= most:
            members = list(self.smallest_first(family))
            return [members[each] for each in random.permutation(len(members))]
        members = [{} for _ in range(most)]
        for levels in members:
            node = family
            while node != EMPTY_SET:
                branches = self._branches[node]
                shares = list(accumulate(self._sizes[branch] / self._sizes[node] for branch in branches))
                if (level := bisect_right(shares, random.random() * shares[-1])) < len(branches) - 1:
                    levels[self.diagram.order[self._depth[node]]] = level
                node = branches[level]
        return members

    def _node(self, depth: int, branches: tuple[int, ...]) -> int:
        *chosen, unset = branches
        if not any(chosen):
            return unset
        number = self._numbers.setdefault((depth, branches), len(self._depth))
        if number == len(self._depth):
            self._depth.append(depth)
            self._branches.append(branches)
            self._sizes.append(sum(self._sizes[branch] for branch in branches))
            self._smallest.append(min(self._smallest[unset], 1 + min(self._smallest[each] for each in chosen)))
        return number

    def _split(self, first: int, second: int) -> tuple[int, tuple[int, ...], tuple[int, ...]]:
        """The depth of the higher top of two families, and the branches of each there."""
        top = min(first, second, key=self._depth.__getitem__)
        depth, absent = self._depth[top], (NONE,) * (len(self._branches[top]) - 1)
        one, other = (
            self._branches[each] if self._depth[each] == depth else (*absent, each) for each in (first, second)
        )
        return depth, one, other

    @_remembered
    def _implicants(self, function: int) -> Recursion:
        if function in (OFF, ON):
            return function
        diagram = self.diagram
        always = reduce(lambda first, second: diagram.blend(first, OFF, second), diagram.branches[function])
        unset, needed = (yield self._implicants(always)), []
        for branch in diagram.branches[function]:
            needed.append((yield self._difference((yield self._implicants(branch)), unset)))
        return self._node(diagram.depth[function], (*needed, unset))

    @_remembered
    def _difference(self, family: int, removed: int) -> Recursion:
        if family in (NONE, removed) or removed == NONE:
            return NONE if family == removed else family
        depth, kept, gone = self._split(family, removed)
        branches = []
        for pair in zip(kept, gone, strict=True):
            branches.append((yield self._difference(*pair)))
        return self._node(depth, tuple(branches))

    @_remembered
    def _without_supersets(self, family: int, smaller: int) -> Recursion:
        if family in (NONE, smaller) or smaller in (NONE, EMPTY_SET):
            return family if smaller == NONE else NONE
        depth, kept, gone = self._split(family, smaller)
        branches = []
        for one, other in zip(kept[:-1], gone[:-1], strict=True):
            branches.append((yield self._without_supersets((yield self._without_supersets(one, other)), gone[-1])))
        return self._node(depth, (*branches, (yield self._without_supersets(kept[-1], gone[-1]))))
