"""Did the system change during a study? A test that needs no model of what the inputs do.

A study chooses its settings by what it has seen, so they are tied to the time, and a change looks like a cause. The
test compares runs that should behave alike, by the Bayes factor for a change point (Smith, Biometrika 1975), which
holds however the runs were chosen.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import betaln, logsumexp

from ppltrees.base.arrays import Floats, Ints

# If the system is steady, the Bayes factor reaches this with a chance of about one in as many.
ODDS = 30.0
# Jeffreys' prior on each rate.
PRIOR_COUNT = 0.5


class Change(NamedTuple):
    """`run` is the time of the first run after it."""

    run: int

    def __str__(self) -> str:
        return f"The system changed near run {self.run:,}: the same settings behave differently before and after."


def find_change(groups: Ints, failures: Floats, counts: Ints, times: Ints) -> Change | None:
    """The runs are in order of time. Those with the same label in `groups` should fail at the same rate."""
    cuts = np.flatnonzero(np.diff(times)) + 1
    if not len(cuts):
        return None
    factors = np.zeros(len(cuts))
    for group in np.unique(groups):
        ones, zeros = (np.cumsum(each * (groups == group)) for each in (failures, counts - failures))
        before = _evidence(ones[cuts - 1], zeros[cuts - 1])
        after = _evidence(ones[-1] - ones[cuts - 1], zeros[-1] - zeros[cuts - 1])
        # Each group takes part in the change with even odds.
        factors += np.logaddexp(0.0, before + after - _evidence(ones[-1], zeros[-1])) - np.log(2)
    changed = logsumexp(factors) - np.log(len(cuts)) > np.log(ODDS)
    return Change(int(times[cuts[factors.argmax()]])) if changed else None


def _evidence(ones: Floats, zeros: Floats) -> Floats:
    return np.asarray(betaln(PRIOR_COUNT + ones, PRIOR_COUNT + zeros) - betaln(PRIOR_COUNT, PRIOR_COUNT))
