"""Reduced ordered decision diagrams (Bryant 1986), over inputs with any number of levels and with numbers as ends.

The operations are recursive, and a diagram is as deep as the tree has inputs. Each is therefore a generator that
yields its recursive calls, and `unwound` runs them without Python's stack.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Mapping, Sequence
from typing import Any

import numpy as np

from ppltrees.base.arrays import Floats
from ppltrees.base.errors import LimitError
from ppltrees.scm.trees.wiring import Wiring

# About ten seconds and a gigabyte.
MAX_STEPS = 3_000_000
OFF, ON = 0, 1

Recursion = Generator[Any, int, int]


def unwound(call: Recursion) -> int:
    stack: list[Recursion] = [call]
    value: Any = None
    while stack:
        try:
            stack.append(stack[-1].send(value))
            value = None
        except StopIteration as finished:
            stack.pop()
            value = finished.value
    return int(value)


def check_size(steps: int) -> None:
    if steps > MAX_STEPS:
        raise LimitError(f"the decision diagram of this tree passes the limit of {MAX_STEPS:,} steps")


class Diagram:
    """Functions of the inputs, each known by the number of its top node. Equal functions have equal numbers.

    A node asks for the input at its `depth` in `order`, and has a branch for each level. An end has a value instead.
    Branches always have lower numbers than their node.
    """

    def __init__(self, order: Sequence[int]) -> None:
        self.order, self.bottom = list(order), len(order)
        self.depth: list[int] = []
        self.branches: list[tuple[int, ...]] = []
        self.values: dict[int, float] = {}
        self._depth_of = {number: depth for depth, number in enumerate(order)}
        self._numbers: dict[object, int] = {}
        self._blends: dict[tuple[int, int, int], int] = {}
        self.end(0.0), self.end(1.0)

    @classmethod
    def for_tree(cls, wiring: Wiring) -> Diagram:
        """Inputs in depth-first order, which keeps those of one gate together. Idle ones come last."""
        flat, order, seen = wiring.flat, dict[int, None](), set[int]()
        pending = [len(wiring.names) - 1]
        while pending:
            if (node := pending.pop()) < flat.inputs:
                order[wiring.leaves[node].input] = None
            elif node not in seen:
                seen.add(node)
                gate = node - flat.inputs
                # Leaves before gates, so that each link of a chain adds one node on top of the rest.
                pending += sorted(flat.parents[flat.parent_start[gate] : flat.parent_start[gate + 1]].tolist())[::-1]
        return cls(list(order | dict.fromkeys(range(len(wiring.inputs)))))

    def end(self, value: float) -> int:
        node = self._numbered(value, self.bottom, ())
        self.values[node] = value
        return node

    def node(self, depth: int, branches: tuple[int, ...]) -> int:
        if branches.count(branches[0]) == len(branches):
            return branches[0]
        return self._numbered((depth, branches), depth, branches)

    def leaf(self, input: int, values: Sequence[float]) -> int:
        return self.node(self._depth_of[input], tuple(self.end(float(value)) for value in values))

    def blend(self, weight: int, off: int, on: int) -> int:
        """`off` where `weight` is 0 and `on` where it is 1, and a mixture in between."""
        found = self._known_blend(weight, off, on)
        return unwound(self._blend(weight, off, on)) if found is None else found

    def gate(self, table: Floats, operands: Sequence[int]) -> int:
        entries, inverse = np.unique(table, return_inverse=True)
        layer = np.array([self.end(entry) for entry in entries.tolist()])[inverse.ravel()]
        for operand in reversed(operands):
            pairs, inverse = np.unique(layer.reshape(-1, 2), axis=0, return_inverse=True)
            layer = np.array([self.blend(operand, off, on) for off, on in pairs.tolist()])[inverse.ravel()]
        return int(layer[0])

    def of_nodes(self, wiring: Wiring, forced: Mapping[str, int] | None = None) -> list[int]:
        """The function of each node of the tree, while the variables in `forced` are held off or on."""
        flat, functions = wiring.flat, list[int]()
        for node, name in enumerate(wiring.names):
            if forced and name in forced:
                functions.append(forced[name])
            elif (gate := node - flat.inputs) < 0:
                functions.append(self.leaf(*wiring.leaves[node]))
            else:
                parents = flat.parents[flat.parent_start[gate] : flat.parent_start[gate + 1]]
                table = flat.tables[flat.table_start[gate] : flat.table_start[gate + 1]]
                functions.append(self.gate(table, [functions[parent] for parent in parents]))
        return functions

    def where(self, function: int, holds: Callable[[float], bool]) -> int:
        """The function that is on where the value of `function` passes a test."""
        image: dict[int, int] = {}
        for node in self.under(function):
            if node in self.values:
                image[node] = ON if holds(self.values[node]) else OFF
            else:
                image[node] = self.node(self.depth[node], tuple(image[branch] for branch in self.branches[node]))
        return image[function]

    def negated(self, function: int) -> int:
        return self.blend(function, ON, OFF)

    def differing(self, first: int, second: int) -> int:
        return self.blend(first, second, self.negated(second))

    def under(self, function: int) -> list[int]:
        """The nodes of one function, branches first."""
        found, pending = {function}, [function]
        while pending:
            fresh = set(self.branches[pending.pop()]) - found
            found |= fresh
            pending += fresh
        return sorted(found)

    def span(self, function: int) -> tuple[float, float]:
        values = [self.values[node] for node in self.under(function) if node in self.values]
        return min(values), max(values)

    def example(self, function: int) -> dict[int, int]:
        """Levels, by input, at which a function that is not always off is on."""
        levels = {}
        while function not in self.values:
            level = next(level for level, branch in enumerate(self.branches[function]) if branch != OFF)
            levels[self.order[self.depth[function]]], function = level, self.branches[function][level]
        return levels

    def _numbered(self, key: object, depth: int, branches: tuple[int, ...]) -> int:
        number = self._numbers.setdefault(key, len(self.depth))
        if number == len(self.depth):
            self.depth.append(depth)
            self.branches.append(branches)
        return number

    def _known_blend(self, weight: int, off: int, on: int) -> int | None:
        if weight == OFF or off == on:
            return off
        if weight == ON:
            return on
        return weight if (off, on) == (OFF, ON) else self._blends.get((weight, off, on))

    def _blend(self, *three: int) -> Recursion:
        weight, off, on = three
        depth = min(self.depth[weight], self.depth[off], self.depth[on])
        if depth == self.bottom:
            share = self.values[weight]
            found = self.end(self.values[off] * (1 - share) + self.values[on] * share)
        else:
            levels = next(len(self.branches[each]) for each in three if self.depth[each] == depth)
            parts = [self.branches[each] if self.depth[each] == depth else (each,) * levels for each in three]
            branches = []
            for part in zip(*parts, strict=True):
                known = self._known_blend(*part)
                branches.append((yield self._blend(*part)) if known is None else known)
            found = self.node(depth, tuple(branches))
        self._blends[weight, off, on] = found
        check_size(len(self._blends))
        return found
