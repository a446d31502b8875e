"""Finding the inputs that matter by bisection (Blum, Hellerstein and Littlestone 1995), a logarithm's cost for each."""

from collections.abc import Callable, Iterable

import numpy as np

from ppltrees.base.arrays import Bits, Ints
from ppltrees.trees.exact.oracle import Oracle

Test = Callable[[Bits], bool]

# Random settings in a row that have to need no further input, before the known ones are taken to be all.
QUIET_SETTINGS = 8


def boundary(inside: Bits, outside: Bits, holds: Test) -> tuple[int, Bits]:
    """Between a setting that passes a test and one that fails: an input, and a setting that passes only by it."""
    differing = np.flatnonzero(inside != outside)
    while len(differing) > 1:
        first, rest = np.array_split(differing, 2)
        moved = inside.copy()
        moved[first] = outside[first]
        inside, differing = (moved, rest) if holds(moved) else (inside, first)
    return int(differing[0]), inside


class Relevance:
    """The inputs that have been seen to matter, in the order found."""

    def __init__(self, oracle: Oracle) -> None:
        self.oracle, self._found = oracle, dict[int, None]()

    @property
    def inputs(self) -> Ints:
        return np.fromiter(self._found, np.int64)

    def add(self, inputs: Iterable[int]) -> None:
        self._found |= dict.fromkeys(inputs)

    def simplified(self, setting: Bits, holds: Test) -> Bits:
        """The setting with all other inputs at their first level, after adding those without which the test fails."""
        while True:
            plain = np.zeros_like(setting)
            plain[self.inputs] = setting[self.inputs]
            if np.array_equal(plain, setting) or holds(plain):
                return plain
            number, setting = boundary(setting, plain, holds)
            self.add([number])

    def account_for(self, setting: Bits) -> bool:
        """Add the inputs that this setting's answer needs. True if there were any."""
        oracle, known = self.oracle, len(self._found)
        if not np.isnan(answer := oracle.try_asking(setting)):
            self.simplified(setting, lambda row: abs(oracle.try_asking(row) - answer) <= oracle.precision.tolerance)
        return len(self._found) > known

    def survey(self, random: np.random.Generator) -> None:
        while any(map(self.account_for, self.oracle.draw(QUIET_SETTINGS, random))):
            pass
