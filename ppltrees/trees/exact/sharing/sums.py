"""The learner for smooth boxes that share inputs: a sum, a product or a noisy OR of rules.

Each is a sparse polynomial on its own scale. All three are learned side by side, and the first that holds is taken.
"""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from ppltrees.base.arrays import Floats
from ppltrees.base.progress import report
from ppltrees.scm.trees.leaves import Leaf
from ppltrees.trees.exact.hypothesis import Hypothesis
from ppltrees.trees.exact.oracle import Oracle
from ppltrees.trees.exact.relevance import Relevance
from ppltrees.trees.exact.sharing.expressions import (
    PRODUCT,
    SUM,
    Cube,
    Expression,
    Gate,
    as_tree,
    conjunction,
    joined,
    scaled,
)
from ppltrees.trees.exact.sharing.polynomial import Polynomial, Scale, with_negations

NOISY_OR, PLAIN_SUM, PRODUCT_OF_FACTORS = Scale(True, 1.0, -1.0), Scale(False), Scale(True)
# A sum with more rules than this for each input is no explanation. A rule with negations expands to several terms.
RULES_AN_INPUT, TERMS_A_RULE = 2, 4
# Each term costs a pass over all the answers.
MOST_TERMS = 1000
# A polynomial that fits is tested at so many random settings for each term: where the term holds, and anywhere.
TESTS_INSIDE_A_TERM, OTHER_TESTS_A_TERM = 4, 12


class SumLearner:
    def __init__(self, oracle: Oracle, relevance: Relevance, random: np.random.Generator) -> None:
        self.oracle, self.relevance, self.random = oracle, relevance, random
        self._polynomials = [Polynomial(oracle, scale) for scale in (NOISY_OR, PLAIN_SUM, PRODUCT_OF_FACTORS)]
        self._tree = as_tree(Gate((), (float(oracle.answers.mean()),)))

    def learn(self, counterexample: int | None = None) -> bool:
        """A counterexample is among the oracle's answers, where each polynomial finds it."""
        while polynomials := [each for each in self._polynomials if self._is_hopeful(each)]:
            self._polynomials = polynomials
            polynomial = min(polynomials, key=lambda each: each.steps)
            report("fitting sums of rules", polynomial.steps, None, f"{len(self.oracle):,} experiments")
            if not polynomial.mend() and not self._tested_anew(polynomial):
                if self._adopt(polynomial):
                    return True
                self._polynomials.remove(polynomial)
        return False

    def tree(self) -> Hypothesis:
        return self._tree

    def _most_rules(self, polynomial: Polynomial) -> int:
        inputs = {*self.relevance.inputs.tolist(), *(leaf.input for cube in polynomial.terms for leaf in cube)}
        return RULES_AN_INPUT * (int((self.oracle.sizes[list(inputs)] - 1).sum()) + 2)

    def _is_hopeful(self, polynomial: Polynomial) -> bool:
        has_room = polynomial.steps <= min(TERMS_A_RULE * self._most_rules(polynomial), MOST_TERMS)
        return has_room and bool(np.isfinite(polynomial.scale.score(self.oracle.answers)).all())

    def _tested_anew(self, polynomial: Polynomial) -> bool:
        """Whether fresh tests found more to mend."""
        cubes = list(polynomial.terms) * TESTS_INSIDE_A_TERM
        rows = self.oracle.draw(len(cubes) + OTHER_TESTS_A_TERM * len(polynomial.terms), self.random)
        for row, cube in zip(rows, cubes, strict=False):
            for leaf in cube:
                row[leaf.input] = self.random.choice(np.flatnonzero(leaf.values))
        for row, predicted in zip(rows, polynomial.scale.answer(polynomial.scores(rows)), strict=True):
            if abs(self.oracle.try_asking(row) - predicted) > self.oracle.precision.tolerance:
                return True
        return False

    def _adopt(self, polynomial: Polynomial) -> bool:
        """If it makes a small tree that fits, and whose gates can be probabilities."""
        oracle, scale, tolerance = self.oracle, polynomial.scale, self.oracle.precision.tolerance
        self.relevance.add(leaf.input for cube in polynomial.terms for leaf in sorted(cube))
        slope = np.abs(oracle.answers - scale.offset).max() if scale.logged else 1.0
        # Each gate has to be a probability by itself, which weights of the scale's own sign ensure.
        for signs in ((1, -1), (-1,) if scale.logged else (1,)):
            terms = with_negations(polynomial.terms, tolerance / slope / 8, signs)
            # A sum of so many rules would have more values than the box, which is then better told as logic.
            if len(terms) > min(self._most_rules(polynomial), len(oracle.distinct_values())):
                return False
            tree = as_tree(_expression(terms, scale))
            outcomes = tree.flat.tables[tree.flat.table_start[-2] :]
            if oracle.box.numeric or np.abs(outcomes - 0.5).max() <= 0.5 + tolerance:
                self._tree = tree
                return bool(np.abs(tree.predict(oracle.settings()) - oracle.answers).max() <= tolerance)
        return False


def _expression(terms: dict[Cube, float], scale: Scale) -> Expression:
    """Terms that differ only in their condition on one input with levels become one, with a value for each level."""
    inner, plain = Scale(scale.logged), dict[Cube, float]()
    by_level: dict[tuple[Cube, int], Floats] = defaultdict(lambda: np.zeros(1))
    for cube, weight in sorted(terms.items(), key=lambda term: sorted(term[0])):
        if (widest := max(sorted(cube), key=lambda leaf: len(leaf.values), default=None)) and len(widest.values) > 2:
            key = cube - {widest}, widest.input
            by_level[key] = by_level[key] + weight * np.array(widest.values)
        else:
            plain[cube] = weight
    neutral, parts = float(inner.answer(np.zeros(()))), list[Expression]()
    for (rest, number), scores in by_level.items():
        leaf, low, high = Leaf.spanning(number, inner.answer(scores + plain.pop(rest, 0.0)), neutral)
        parts.append(Gate((conjunction(rest), leaf), (neutral, neutral, low, high)))
    parts += [
        scaled(conjunction(cube), neutral, float(inner.answer(np.array(weight)))) for cube, weight in plain.items()
    ]
    return scaled(joined(parts, PRODUCT if scale.logged else SUM), scale.offset, scale.offset + scale.sign)
