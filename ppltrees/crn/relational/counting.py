"""A batch's counts through the network's rounds. Only the families that a guess changes are counted again."""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import product

import numpy as np

from ppltrees.base.arrays import Bools, Floats, Ints
from ppltrees.base.threads import in_parallel
from ppltrees.crn.relational import evidence
from ppltrees.crn.relational.inputs import Inputs

# A large table's effects are shared among the threads in about this many at a time.
EFFECTS_IN_A_JOB = 32
# A few seconds' arithmetic.
MOST_SEARCH_WORK = 1e12


class Counts:
    """`marginal` is (tables, 3, cause, effect, statistics), for the three kinds of indicator of a packed table."""

    def __init__(self, tables: Sequence[Inputs]) -> None:
        self._tables, size = tables, tables[0].size
        self.marginal = np.zeros((len(tables), 3, size, size, evidence.STATISTICS))
        self._share(lambda at, effects: evidence.marginal_evidence(*tables[at].packed, effects, self.marginal[at]))
        self._conditional, self._chosen = self.marginal[:, 0].copy(), np.zeros((len(tables), size, size), dtype=bool)
        self._packed = [table.packed for table in tables]
        self._shifted = [np.zeros((len(table.condition_bits), size), dtype=bool) for table in tables]

    def given(self, log_odds: Floats, least: float, shifted: Bools) -> tuple[Floats, Bools]:
        """Each cause's statistics given the parents with `log_odds` above `least`, and the parents that this took.

        `shifted` is (tables, conditions, variables). Those rows are left out, as if they had set the variable.
        """
        for at, table in enumerate(self._tables):
            own = shifted[at, : len(table.condition_bits)]
            if len(changed := np.flatnonzero((own != self._shifted[at]).any(axis=0))):
                self._packed[at], self._shifted[at] = table.packed.without(own, table.condition_bits), own
                # No variable is its own parent, so this family will be seen to have changed.
                self._chosen[at, changed, changed] = True

        def count(at: int, effects: Ints) -> None:
            found = self._chosen[at], self._conditional[at]
            evidence.conditional_evidence(*self._packed[at], effects, log_odds[at], least, *found)

        self._share(count)
        return self._conditional, self._chosen

    @cached_property
    def silent_pairs(self) -> Bools:
        """Causes that only act together, which no first guess holds. The search is cubic, so a huge table skips it."""
        found = np.zeros(self._chosen.shape, dtype=bool)

        def search(at: int, effects: Ints) -> None:
            bits, starts = self._tables[at].packed
            if 0 < float(starts[len(found[at])]) ** 3 * 64 * (len(bits) + 64) <= MOST_SEARCH_WORK:
                evidence.silent_pairs(bits, starts, effects, self.marginal[at, 0], found[at])

        self._share(search)
        return found

    def _share(self, work: Callable[[int, Ints], None]) -> None:
        size = self._tables[0].size
        shares = np.array_split(np.arange(size), 1 + size // EFFECTS_IN_A_JOB)
        in_parallel(lambda job: work(*job), list(product(range(len(self._tables)), shares)))
