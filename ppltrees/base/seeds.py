"""Seeds. Nothing in the package reads or changes global random state."""

import numpy as np

from ppltrees.base.arguments import whole_number

Seed = int | np.random.Generator


def generator(seed: Seed) -> np.random.Generator:
    return seed if isinstance(seed, np.random.Generator) else np.random.default_rng(whole_number("seed", seed))


def child_seed(seed: Seed) -> int:
    """A Python int below 2**32, as Pyro and torch want."""
    return int(generator(seed).integers(2**32))
