"""Tracing a wrong prediction to its cause by bisection."""

from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from ppltrees.base.arrays import Bits
from ppltrees.trees.exact.insertion.partial import Partial
from ppltrees.trees.exact.oracle import Answers


def with_flips(row: Bits, inputs: Sequence[int]) -> Bits:
    flipped = row.copy()
    flipped[list(inputs)] ^= 1
    return flipped


def fewest_flips(partial: Partial, oracle: Answers, row: Bits) -> list[int]:
    """Unplaced inputs that contradict the tree when flipped together, but not without the last of them."""
    start = partial.at_base(row)
    suspects, needed = np.flatnonzero(row != start).tolist(), list[int]()

    def contradicts(count: int) -> bool:
        return not partial.agrees(oracle, with_flips(start, needed + suspects[:count]))

    if not contradicts(len(suspects)):
        return []
    while suspects and not contradicts(0):
        # Under a wide AND all the suspects are needed, and under a wide OR the first is enough.
        if needed and not contradicts(len(suspects) - 1):
            count = len(suspects)
        elif not needed and contradicts(1):
            count = 1
        else:
            count = bisect_left(range(len(suspects)), True, 1, key=contradicts)
        needed, suspects = [*needed, suspects[count - 1]], suspects[: count - 1]
    return needed


def breaking_step(partial: Partial, oracle: Answers, row: Bits) -> tuple[Partial, Partial]:
    """Two steps in a row, of which the first is right about `row`, as far as it has placed it, and the second wrong."""
    steps = list(partial.steps())[::-1]
    broken = bisect_left(steps, True, 1, len(steps) - 1, key=lambda step: not step.agrees(oracle, step.at_base(row)))
    return steps[broken - 1], steps[broken]
