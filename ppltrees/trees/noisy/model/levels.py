"""Where an input's levels lie on a line, which is what a ramp rises along."""

import numpy as np

from ppltrees.base.arrays import Floats
from ppltrees.scm.domain import Domain

# A short list of numbers, such as 1, 2, 4, 8, was chosen as even steps. A longer one is a measured quantity.
MOST_STEPS = 12


def marks_of(domain: Domain) -> Floats:
    """From 0 at the first level to 1 at the last."""
    marks = np.arange(domain.size, dtype=np.float64)
    is_quantity = domain.ordered and domain.size > MOST_STEPS and not isinstance((domain.states or ())[0], str)
    if is_quantity and domain.numbers is not None and (np.diff(domain.numbers) > 0).all():
        numbers = np.array(domain.numbers)
        # A little of the rank keeps neighbours apart in single precision, whatever the numbers.
        marks = 0.99 * (numbers - numbers[0]) / np.ptp(numbers) + 0.01 * marks / marks[-1]
    return np.asarray(marks / (marks[-1] or 1.0))
