"""A categorical draw for compiled code."""

from ppltrees.base.arrays import Floats
from ppltrees.base.compiling import compiled


@compiled
def pick(odds: Floats, count: int, uniform: float) -> int:
    """One of the first `count` positions, in proportion to `odds`; 0 if none is positive."""
    total = 0.0
    for each in range(count):
        total += max(odds[each], 0.0)
    left = uniform * total
    for each in range(count):
        left -= max(odds[each], 0.0)
        if left < 0:
            return each
    return 0
