"""How long to look for inputs that act only together, such as a password. No number of experiments rules them out."""

import numpy as np

from ppltrees.base.arrays import Bits
from ppltrees.scm.builders import parent_settings
from ppltrees.trees.exact.checks import mixed_density

# Enough to try every pattern of eleven inputs, and to find one of nine among more 98 times in 100.
LONGEST = 2048
# A short list of inputs was picked by someone who expects each to matter. Past this length, ever less so.
SHORT_LIST = 24
# With fewer causes than this, the tree says little of what kind of box it is.
FEW_CAUSES = 4
# Experiments for each input that matters. A smooth box hides little, and rising logic shows all with everything on.
FOR_SMOOTH, FOR_RISING, FOR_OTHERS = 4, 12, 22


def search_budget(causes: int, others: int, smooth: bool, rising: bool) -> int:
    """It follows the inputs that matter, since one experiment tries all the `others` at once."""
    if not causes:
        return LONGEST
    if smooth or (rising and causes >= FEW_CAUSES):
        return (FOR_SMOOTH if smooth else FOR_RISING) * (max(causes, FEW_CAUSES) + 2)
    return max(FOR_OTHERS * (max(causes, FEW_CAUSES) + 2), int(LONGEST * min(1, SHORT_LIST / max(others, 1)) ** 2))


def search_patterns(count: int, inputs: int, random: np.random.Generator) -> Bits:
    """Without repeats if there are so few. Otherwise fair coins, and loaded ones for a pattern that leans."""
    if 2**inputs <= 2 * count:
        return np.resize(random.permutation(parent_settings(inputs)), (count, inputs))
    density = np.where(np.arange(count) % 2, 0.5, random.beta(1.5, 1.5, count))
    patterns = (random.random((count, inputs)) < density[:, None]).astype(np.uint8)
    extreme = patterns[: 4 * inputs : 8]
    extreme[:] = mixed_density(len(extreme) + 2, inputs, random)[2:]
    return patterns
