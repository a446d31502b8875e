"""Formulas over conditions, and the trees that compute them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ppltrees.scm.trees.draft import Draft
from ppltrees.scm.trees.leaves import Leaf
from ppltrees.scm.trees.normal_form import DUST, canonical
from ppltrees.trees.exact.hypothesis import Hypothesis


class Gate(NamedTuple):
    """`table` may hold any numbers, since the tree is put in normal form afterwards."""

    operands: tuple[Expression, ...]
    table: tuple[float, ...]


Expression = Leaf | Gate
# A conjunction of conditions on different inputs.
Cube = frozenset[Leaf]

PRODUCT, SUM, OR = (0.0, 0.0, 0.0, 1.0), (0.0, 1.0, 1.0, 2.0), (0.0, 1.0, 1.0, 1.0)
# People read this many rules more easily as a list than with their common parts taken out.
MOST_RULES_LISTED = 8


def joined(operands: Sequence[Expression], table: tuple[float, ...]) -> Expression:
    """A wide PRODUCT, SUM or OR."""
    if len(operands) < 2:
        return operands[0] if operands else Gate((), (float(table == PRODUCT),))
    half = len(operands) // 2
    return Gate((joined(operands[:half], table), joined(operands[half:], table)), table)


def scaled(operand: Expression, off: float, on: float) -> Gate:
    return Gate((operand,), (off, on))


def conjunction(cube: Iterable[Leaf]) -> Expression:
    """The opposite of an on/off input is read through NOT, so that its leaf is the input itself."""
    plain = [scaled(Leaf.rank(leaf.input), 1, 0) if leaf.values == (1, 0) else leaf for leaf in sorted(cube)]
    return joined(plain, PRODUCT)


def any_of(cubes: Sequence[Cube]) -> Expression:
    ordered = sorted(cubes, key=sorted)
    return joined(list(map(conjunction, ordered)), OR) if len(cubes) <= MOST_RULES_LISTED else _factored(ordered)


def _factored(cubes: list[Cube]) -> Expression:
    """Algebraic factoring, after Brayton's GFACTOR: divide by a kernel, for as long as a condition is used twice."""
    parts: list[Expression] = []
    while cubes and _commonest(cubes)[1] > 1:
        if common := frozenset.intersection(*cubes):
            return joined([*parts, joined([conjunction(common), _factored([c - common for c in cubes])], PRODUCT)], OR)
        quotient = _quotient(cubes, _kernel(cubes))
        if len(quotient) > 1:
            quotient = [cube - frozenset.intersection(*quotient) for cube in quotient]
        divisor = _quotient(cubes, quotient)
        parts.append(joined([_factored(quotient), _factored(divisor)], PRODUCT))
        products = {one | other for one in quotient for other in divisor}
        cubes = [cube for cube in cubes if cube not in products]
    return joined([*parts, *map(conjunction, cubes)], OR)


def _commonest(cubes: list[Cube]) -> tuple[Leaf | None, int]:
    counts = Counter(leaf for cube in cubes for leaf in sorted(cube))
    return counts.most_common(1)[0] if counts else (None, 0)


def _kernel(cubes: list[Cube]) -> list[Cube]:
    """What is left of the cubes after dividing by their commonest condition until none is used twice."""
    while (found := _commonest(cubes))[1] > 1:
        cubes = [cube - {found[0]} for cube in cubes if found[0] in cube]
    return cubes


def _quotient(cubes: list[Cube], divisor: list[Cube]) -> list[Cube]:
    present = set(cubes)
    candidates = [cube - divisor[0] for cube in cubes if divisor[0] <= cube]
    return [each for each in candidates if all(not each & part and each | part in present for part in divisor)]


def as_tree(expression: Expression) -> Hypothesis:
    leaves: list[Leaf] = []
    gates: list[tuple[list[int], tuple[float, ...]]] = []

    def numbered(part: Expression) -> int:
        """A leaf by its place in `leaves`, and a gate by the complement of its place in `gates`."""
        if isinstance(part, Leaf):
            leaves.append(part)
            return len(leaves) - 1
        gates.append((list(map(numbered, part.operands)), part.table))
        return ~(len(gates) - 1)

    numbered(scaled(expression, 0, 1))
    draft = Draft(len(leaves), {}, {}, len(leaves) + len(gates) - 1)
    for operands, table in gates:
        parents = [each if each >= 0 else len(leaves) + ~each for each in operands]
        draft.add(parents, np.reshape(table, (1, *(2,) * len(parents))).astype(np.float64))
    return Hypothesis(canonical(draft.layout().flat, DUST).layout().flat, tuple(leaves))
