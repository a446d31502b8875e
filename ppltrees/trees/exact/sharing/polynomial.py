"""A sparse polynomial in conditions, learned exactly from its values (Schapire and Sellie 1996).

A setting that the polynomial gets wrong is lowered for as long as it stays wrong. What is left of it is a new term,
whose weight is the error there.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from ppltrees.base.arrays import Bits, Floats
from ppltrees.scm.trees.leaves import Leaf
from ppltrees.trees.exact.oracle import Oracle
from ppltrees.trees.exact.sharing.expressions import Cube

# A term has a twin for each way to negate some of its conditions, so only those this short are rewritten.
LONGEST_REWRITTEN = 6
# Rounds of reweighting, which bring the least sum of weights nearer to the fewest terms (Candès, Wakin and Boyd 2008).
REWEIGHTINGS = 3


class Scale(NamedTuple):
    """The answer is `offset` plus `sign` times the sum or, if it is `logged`, times the sum's exponential."""

    logged: bool
    offset: float = 0.0
    sign: float = 1.0

    @np.errstate(invalid="ignore", divide="ignore")
    def score(self, answers: Floats) -> Floats:
        inner = (answers - self.offset) / self.sign
        return np.log(inner) if self.logged else inner

    @np.errstate(over="ignore")
    def answer(self, scores: Floats) -> Floats:
        return self.offset + self.sign * (np.exp(scores) if self.logged else scores)


class Polynomial:
    """Its conditions are that an input is at some level other than the `origin`'s or, if it is ordered, past that."""

    def __init__(self, oracle: Oracle, scale: Scale) -> None:
        self.oracle, self.scale, self.origin = oracle, scale, oracle.origin()
        self.terms: dict[Cube, float] = {}
        self.steps = 0
        self._scores = np.empty(0)

    def scores(self, rows: Bits) -> Floats:
        return sum((weight * holding(cube, rows) for cube, weight in self.terms.items()), np.zeros(len(rows)))

    def mend(self) -> bool:
        """Add a term for the lowest answer that it gets wrong. False if there is none."""
        oracle, rows = self.oracle, self.oracle.settings()
        self._scores = np.append(self._scores, self.scores(rows[len(self._scores) :]))
        if not len(wrong := np.flatnonzero(self._differ(oracle.answers, self._scores))):
            return False
        row = self._lowered(rows[wrong[np.abs(rows[wrong].astype(np.int64) - self.origin).sum(axis=1).argmin()]])
        cube = frozenset(
            self._condition(int(number), int(row[number])) for number in np.flatnonzero(row != self.origin)
        )
        weight = float(self.scale.score(np.array(oracle.ask(row))) - self.scores(row[None])[0])
        self.terms[cube] = self.terms.get(cube, 0.0) + weight
        self._scores, self.steps = self._scores + weight * holding(cube, rows), self.steps + 1
        return True

    def _differ(self, answers: Floats | float, scores: Floats) -> Floats:
        """Half of the tolerance is left for the rewriting."""
        return np.asarray(np.abs(answers - self.scale.answer(scores)) > self.oracle.precision.tolerance / 2)

    def _lowered(self, row: Bits) -> Bits:
        while (lower := next((each for each in self._below(row) if self._is_wrong(each)), None)) is not None:
            row = lower
        return row

    def _below(self, row: Bits) -> Iterator[Bits]:
        """With half of the inputs back at the origin, then with each, then with an ordered one a level nearer."""
        moved, domains = np.flatnonzero(row != self.origin), self.oracle.space.domains
        for group in (*(np.array_split(moved, 2) if len(moved) > 4 else ()), *moved[:, None]):
            lower = row.copy()
            lower[group] = self.origin[group]
            yield lower
        for number in (each for each in moved if domains[each].ordered):
            lower = row.copy()
            lower[number] = int(row[number]) + (1 if row[number] < self.origin[number] else -1)
            yield lower

    def _is_wrong(self, row: Bits) -> bool:
        return bool(self._differ(self.oracle.try_asking(row), self.scores(row[None]))[0])

    def _condition(self, number: int, level: int) -> Leaf:
        domain = self.oracle.space.domains[number]
        if not domain.ordered:
            return Leaf.equal(number, domain.size, level)
        if level > self.origin[number]:
            return Leaf.at_least(number, domain.size, level)
        return Leaf.at_least(number, domain.size, level + 1).opposite


def holding(cube: Cube, rows: Bits) -> Floats:
    holds = np.ones(len(rows))
    for leaf in cube:
        holds *= np.array(leaf.values)[rows[:, leaf.input]]
    return holds


def with_negations(terms: dict[Cube, float], negligible: float, signs: tuple[int, ...]) -> dict[Cube, float]:
    """The same sum in few terms, where `a - a b` may become `a (not b)`. It is a small linear program.

    The weights are kept to these `signs` if that can be done.
    """
    from scipy.optimize import linprog

    terms = {cube: weight for cube, weight in terms.items() if abs(weight) > negligible}
    if not terms:
        return terms
    twins = [twin for cube in terms for twin in _twins(cube)]
    place: dict[Cube, int] = defaultdict(lambda: len(place), {cube: row for row, cube in enumerate(terms)})
    entries = [(place[cube], column, sign) for column, (_, parts) in enumerate(twins) for cube, sign in parts]
    matrix, wanted = np.zeros((len(place), len(twins))), np.zeros(len(place))
    matrix[tuple(np.array(entries).T[:2])], wanted[: len(terms)] = np.array(entries)[:, 2], list(terms.values())
    # A little more for each negation, so that ties keep the terms as they are. The constant is free.
    lengths = np.array([len(cube) + 0.01 * len(parts) * bool(cube) for cube, parts in twins])
    costs, unit = lengths, np.abs(wanted).max()
    for _ in range(REWEIGHTINGS):
        solved = linprog(
            np.tile(costs, len(signs)), A_eq=np.hstack([sign * matrix for sign in signs]), b_eq=wanted / unit
        )
        if solved.x is None:
            return terms
        sizes = solved.x.reshape(len(signs), -1).sum(axis=0)
        costs = lengths / (sizes + 0.01)
    # The solver keeps only some digits, so the weights are found again from the terms that it chose.
    chosen = np.flatnonzero(sizes > 1e-9)
    weights = np.linalg.lstsq(matrix[:, chosen], wanted)[0]
    if np.abs(matrix[:, chosen] @ weights - wanted).max() > negligible:
        return terms
    return {
        twins[column][0]: weight
        for column, weight in zip(chosen, weights.tolist(), strict=True)
        if abs(weight) > negligible
    }


def _twins(cube: Cube) -> Iterator[tuple[Cube, list[tuple[Cube, int]]]]:
    """The cube with each choice of its conditions negated, and the signed plain cubes that it expands to."""
    leaves = sorted(cube)
    for negated in product((False, True) if len(leaves) <= LONGEST_REWRITTEN else (False,), repeat=len(leaves)):
        twin = frozenset(leaf.opposite if flip else leaf for leaf, flip in zip(leaves, negated, strict=True))
        choices = [
            [((leaf,), -1), ((), 1)] if flip else [((leaf,), 1)] for leaf, flip in zip(leaves, negated, strict=True)
        ]
        parts = [
            (frozenset(leaf for kept, _ in way for leaf in kept), int(np.prod([sign for _, sign in way])))
            for way in product(*choices)
        ]
        yield twin, parts
