"""Keys for sets of numbers, in compiled code."""

import numpy as np

from ppltrees.base.compiling import compiled


@compiled
def hashed(number: int) -> np.uint64:
    """Knuth's multiplicative hash, twice over, so that sums of them identify sets."""
    golden = np.uint64(0x9E3779B97F4A7C15)
    mixed = np.uint64(number + 1) * golden
    mixed = (mixed ^ (mixed >> np.uint64(29))) * golden
    return mixed ^ (mixed >> np.uint64(32))
