"""The runs that confirm a cause directly, whatever the model made of the others.

In this order: the cause passes without each of its steps, it fails as it is, and then something passes again.
A system that broke or was mended along the way cannot give that pattern.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ppltrees.base.arrays import Ints
from ppltrees.trees.isolate.differences import Cause, Differences
from ppltrees.trees.isolate.evidence import Evidence
from ppltrees.trees.isolate.rates import Rates

# The model knows nothing of inputs that mask a failure. This is the prior that they have misled it about a step,
# which the runs without that step have to bring down to the wanted doubt.
MASKING = 0.2


@dataclass(frozen=True, eq=False)
class Confirmation:
    differences: Differences
    evidence: Evidence
    cause: Cause
    rates: Rates
    doubt: float

    def wanted(self) -> list[Ints]:
        """The settings to run next, and none once the cause is confirmed."""
        if unsettled := self.unsettled(self.evidence):
            return unsettled
        failures = np.flatnonzero(self.evidence.at(self._reproducer) & (self.evidence.failures > 0))
        seen = next((row for row in failures if not self.unsettled(self.evidence[:row])), None)
        if seen is None:
            return [self._reproducer]
        if self.outlives is None and self.can_run(self._rest):
            return [self._rest]
        passing, since = self.differences.none, self.evidence[seen:]
        # If the failure outlives its cause, the whole system may be failing by now.
        unsure = self._odds(passing, since) > self.doubt if self.outlives else (since.failures == since.trials).all()
        return [passing] if unsure and self.can_run(passing) else []

    def unsettled(self, runs: Evidence) -> list[Ints]:
        """The settings one step short of the cause that can run, and that these runs do not show to pass."""
        return [each for each in self._shorter if MASKING * self._odds(each, runs) > self.doubt]

    @property
    def one_pass_settles(self) -> bool:
        return MASKING * self.rates.odds_of_cause(0, 1) <= self.doubt

    @property
    def outlives(self) -> bool | None:
        """Whether the failing setting still fails without the cause, or None if that is not known yet."""
        if not self._rest.any():
            return False
        odds = self._odds(self._rest, self.evidence)
        # Most failures have no second cause, so it takes less to rule one out than to report one.
        return None if min(2 * self.doubt, 0.5) < odds < 1 / self.doubt else odds > 1

    def can_run(self, progress: Ints) -> bool:
        return self.evidence.can_run(progress) and self.differences.permits(progress)

    @cached_property
    def _reproducer(self) -> Ints:
        return self.differences.with_only(self.cause)

    @cached_property
    def _rest(self) -> Ints:
        return self.differences.without(self._reproducer)

    @cached_property
    def _shorter(self) -> list[Ints]:
        return list(filter(self.can_run, (self.differences.short_of([step], self._reproducer) for step in self.cause)))

    def _odds(self, progress: Ints, runs: Evidence) -> float:
        return self.rates.odds_of_cause(*runs.outcomes(progress))
