"""The insertion learner: attempts from one base setting after another, until one fits."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ppltrees.base.arrays import Bits
from ppltrees.base.progress import report
from ppltrees.scm.trees.draft import Draft
from ppltrees.trees.exact.checks import mixed_density
from ppltrees.trees.exact.hypothesis import Hypothesis
from ppltrees.trees.exact.insertion.attempt import Attempt, Misfit
from ppltrees.trees.exact.insertion.tracing import with_flips
from ppltrees.trees.exact.oracle import Answers
from ppltrees.trees.exact.precision import AGREEMENT_IN_ERRORS, HIDDEN_NOISE

# Settings of mixed density, which show the effects that no single flip has at the base.
SCOUTS = 16
# A tree seldom needs a second attempt, and rounded answers now and then need more.
ATTEMPTS, ATTEMPTS_IF_ROUNDING = 4, 7
# Effects under this share of the answers' range leave too few digits to place inputs by.
FAINT_EFFECT = 1e-8


class Insertion:
    """`learn` makes one attempt, and `retry` says whether another is worth making."""

    def __init__(
        self,
        oracle: Answers,
        examples: Bits,
        degree: int,
        shape: Draft | None,
        random: np.random.Generator,
        history: list[tuple[int, Hypothesis]],
    ) -> None:
        self.oracle, self.degree, self.shape, self.random, self.history = oracle, degree, shape, random, history
        self.examples = examples
        self._attempt: Attempt | None = None
        self._misfits: list[Misfit] = []
        self._attempts = 0

    def learn(self, counterexample: int | None = None) -> bool:
        try:
            if counterexample is None or self._attempt is None:
                self._start()
            assert self._attempt is not None
            self._attempt.run(counterexample)
        except Misfit as misfit:
            self._misfits.append(misfit)
            return False
        return True

    def retry(self) -> bool:
        if not self._misfits:  # A setting that it needs was refused.
            return False
        size, precision = self._misfits[-1].size, self.oracle.precision
        is_noise = size <= HIDDEN_NOISE * precision.scale
        if is_noise and len(self._misfits) > 1:
            precision.allow(size / 2)
        self._attempts += 1
        may_be_rounding = is_noise or size <= AGREEMENT_IN_ERRORS * precision.tolerance
        return self._attempts < (ATTEMPTS_IF_ROUNDING if may_be_rounding else ATTEMPTS)

    def tree(self) -> Hypothesis:
        if self._attempt is None:
            return Hypothesis(Draft.constant(self.oracle.count, [0.0]).layout().flat)
        return Hypothesis(self._attempt.partial.layout.flat)

    def _start(self) -> None:
        """A base after the first is where the last attempt went wrong."""
        oracle, last = self.oracle, self._misfits[-1] if self._misfits else None
        base = oracle.origin() if last is None else last.setting
        self._begin_at(base, [] if last is None or last.first is None else [last.first])
        largest = max(single_effects(oracle, base), default=0.0)
        if last is None:
            for scout in () if len(self.examples) else mixed_density(SCOUTS, oracle.count, self.random):
                oracle.try_asking(scout)
            # Under a long noisy AND every effect is there but tiny, and would drown in those that come later.
            distances = np.abs(oracle.answers - oracle.ask(base))
            if 0 < largest < FAINT_EFFECT * distances.max():
                self._begin_at(base := oracle.settings([int(distances.argmax())])[0], [])
                list(single_effects(oracle, base))

    def _begin_at(self, base: Bits, agenda: list[int]) -> None:
        self._attempt = Attempt(self.oracle, base, self.examples, self.degree, self.shape, self.random, self.history)
        self._attempt.agenda = agenda


def single_effects(oracle: Answers, base: Bits) -> Iterator[float]:
    """Flip alone each input that changes the answer at the base, by adaptive group testing.

    Groups double while they change nothing, so idle inputs cost little, and a group that does is halved.
    """
    at_base, start, last_effect, suspects_end = oracle.ask(base), 0, 0, 0
    while start < len(base):
        report("flipping inputs", start, len(base))
        size = (suspects_end - start) // 2 if start < suspects_end else start - last_effect
        end = min(start + max(size, 1), len(base))
        change = abs(oracle.try_asking(with_flips(base, range(start, end))) - at_base)
        if change == 0:
            start = end
        elif end - start > 1:
            suspects_end = end
        else:
            start = last_effect = suspects_end = end
            yield 0.0 if np.isnan(change) else change
