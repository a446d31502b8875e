"""The insertion learner's main loop: find an input that matters, place it, and undo the steps that prove wrong."""

from collections import Counter, deque
from collections.abc import Iterable
from itertools import chain

import numpy as np

from ppltrees.base.arrays import Bits
from ppltrees.base.progress import report
from ppltrees.scm.trees.draft import Draft
from ppltrees.scm.trees.probes import boundary_settings
from ppltrees.scm.trees.propagation import FlatTree, target_probability
from ppltrees.trees.exact.checks import mixed_density
from ppltrees.trees.exact.insertion.approximation import MOST_ROWS, approximate
from ppltrees.trees.exact.insertion.candidates import given_place
from ppltrees.trees.exact.insertion.challenges import Challenges
from ppltrees.trees.exact.insertion.partial import Partial, allowance, precision_goal
from ppltrees.trees.exact.insertion.placement import Placement
from ppltrees.trees.exact.insertion.refit import refitted
from ppltrees.trees.exact.insertion.regrouping import regroupings
from ppltrees.trees.exact.insertion.tracing import breaking_step, fewest_flips, with_flips
from ppltrees.trees.exact.oracle import REPEATS, Oracle

SCOUTS = 16
FRESH_STARTS = 3
# Misfits under this share of the largest answer are put down to the box's arithmetic.
HIDDEN_NOISE = 1e-6
FAINT_EFFECT = 1e-8
MOST_SUSPECTS = 4096
MOST_POLISHES = 12
# An error this many times the goal is measured again at once, before later steps build on it.
ALARMING_DRIFT = 30
# An answer that has been explained this often is going round in circles.
MOST_VISITS = 6


class Misfit(Exception):
    """No tree was found that fits the answers around `setting`, which are off by about `size`.

    The next attempt takes `setting` for its base, and places the input `first` before the others.
    """

    def __init__(self, setting: Bits, size: float, first: int | None = None) -> None:
        self.setting, self.size, self.first = setting, size, first


class Insertion:
    def __init__(
        self, oracle: Oracle, examples: Bits | None, degree: int, shape: Draft | None, random: np.random.Generator
    ) -> None:
        self.oracle, self.degree, self.shape, self.random = oracle, degree, shape, random
        self.scouting = examples is None
        self.examples = mixed_density(SCOUTS, len(oracle.inputs), random) if examples is None else examples
        self.history: list[tuple[int, FlatTree]] = []
        self.abandoned: list[Partial] = []
        self.agenda: list[int] = []
        self.repairs: Counter[int] = Counter()
        self.since_refit = 0
        self.challenged = False
        self.fruitful: deque[Bits] = deque(maxlen=2)

    def learn(self, counterexample: int | None = None) -> bool:
        base, first = np.zeros(len(self.oracle.inputs), np.uint8), None
        while True:
            try:
                if counterexample is None:
                    self._start(base, first)
                else:
                    self._explain(counterexample)
                self._work()
                return True
            except Misfit as misfit:
                if not self.abandoned:
                    self.oracle.repeat(range(len(self.oracle))[-REPEATS:])
                self.abandoned.append(self.partial)
                precision, base, first, counterexample = self.oracle.precision, misfit.setting, misfit.first, None
                rounding = misfit.size <= max(HIDDEN_NOISE * precision.scale, 30 * precision.tolerance)
                if len(self.abandoned) > FRESH_STARTS * (1 + rounding):
                    self._survey()
                    return False
                if len(self.abandoned) > 1 and misfit.size <= HIDDEN_NOISE * precision.scale:
                    precision.allow(misfit.size / 2)

    def tree(self) -> FlatTree:
        return self.partial.layout.flat

    def best_effort(self) -> FlatTree:
        return approximate(
            list(dict.fromkeys([*self.abandoned, self.partial])), self.oracle, self.shape is None, self.random
        )

    def _survey(self) -> None:
        """Answers from all over, so that the nearest tree is not fitted only to those around the bases."""
        count = len(self.oracle.inputs)
        rows = self.random.integers(2, size=(min(4 * count + 64, MOST_ROWS), count), dtype=np.uint8)
        for row in rows[: max(0, self.oracle.budget - len(self.oracle))] if self.scouting else ():
            self.oracle.ask(row)

    def _start(self, base: Bits, first: int | None) -> None:
        """Flip each input once at the base. The largest effects are placed first, since they unmask the others."""
        self.partial, self.repairs, self.challenged = Partial.start(self.oracle, base), Counter(), False
        self.agenda = [] if first is None else [first]
        at_base, largest = self.oracle.ask(base), 0.0
        for flipped in range(len(base)):
            report("flipping each input", flipped, len(base))
            largest = max(largest, abs(self.oracle.ask(with_flips(base, [flipped])) - at_base))
        for example in self.examples if self.scouting else ():
            self.oracle.ask(example)
        # Under a long noisy AND every effect is there but tiny, and the answers would drown in the later ones.
        distances = np.abs(self.oracle.answers - at_base)
        if not base.any() and not self.abandoned and 0 < largest < FAINT_EFFECT * distances.max():
            self._start(self.oracle.settings([int(distances.argmax())])[0], None)

    def _work(self) -> None:
        while True:
            if self.agenda:
                done, spent = int(self.partial.placed.sum()), f"{len(self.oracle):,} experiments"
                report("placing inputs", done, len(self.partial.base), spent)
                self._place(self.agenda.pop(0))
            elif (number := self._known_contradiction()) is not None:
                if not self.agenda:
                    self._explain(number)
            elif self.challenged:
                return
            elif (number := self._polish()) is not None or (number := self._challenge()) is not None:
                self._explain(number)
            else:
                self.challenged = True

    def _place(self, new: int) -> None:
        if self.shape is not None and not any(new in parents for parents in self.shape.parents.values()):
            raise Misfit(self.partial.base, np.inf)
        search, self.challenged = self._search(self.partial, new), False
        if (np.abs(search.evidence.changes[0]) <= allowance(self.oracle, 0.0)).all():
            return None
        if (placed := search.run()) is None:
            twins = self.partial.at_base(self.oracle.settings(search.numbers))
            if (number := self.partial.first_contradiction(self.oracle, twins)) is not None:
                return self._explain(number)
            placed = self._place_with_care(search)
        self.partial, self.since_refit = placed, self.since_refit + 1
        count = int(placed.placed.sum())
        drift = np.abs(search.evidence.changes - search.evidence.changes[0]).max()
        if drift > precision_goal(self.oracle) and self.since_refit > count // 4:
            self._refit()
        elif drift > ALARMING_DRIFT * precision_goal(self.oracle) and (number := self._polish()) is not None:
            self._explain(number)
        if count % (1 + len(placed.base) // 32) == 0 or not self.agenda:
            self.history.append((len(self.oracle), self.tree()))
        return None

    def _search(self, partial: Partial, new: int) -> Placement:
        fixed = None if self.shape is None else given_place(partial, self.shape, new)
        return Placement(partial, new, self.oracle, self.degree, self.random, fixed)

    def _place_with_care(self, failed: Placement) -> Partial:
        """The tree is right so far, but no candidate fits: remove its rounding drift, then regroup its wide gates."""
        if self.since_refit and failed.nearest[0] < 1e6:
            self._refit()
            if (placed := (failed := self._search(self.partial, failed.new)).run()) is not None:
                return placed
        for regrouped in regroupings(failed) if self.shape is None else ():
            if (placed := self._search(regrouped, failed.new).run()) is not None:
                return placed
        failed = self._search(self.partial, failed.new)
        twins = self.partial.at_base(self.oracle.settings(failed.numbers))
        tests = chain([twins[-64:], failed.around_near_misses()], self._challenges().placed_batches(twins[:0]))
        if (number := self._first_contradiction(tests)) is not None:
            self._explain(number)
            return self.partial
        if (placed := failed.run()) is not None:
            return placed
        strongest = self.oracle.settings(failed.numbers)[np.abs(failed.evidence.changes[0]).argmax()]
        noise = np.abs(failed.evidence.changes - failed.evidence.changes[0]).max()
        raise Misfit(strongest, failed.nearest[0] * noise, failed.new)

    def _refit(self) -> None:
        self.partial, self.since_refit = refitted(self.partial, self.oracle)[0], 0

    def _known_contradiction(self) -> int | None:
        """The simplest answer that the tree gets wrong. Those with one unplaced input flipped fill the agenda."""
        partial, rows = self.partial, self.oracle.settings()
        errors = np.abs(target_probability(self.tree(), rows) - self.oracle.answers)
        strays = (rows != partial.base)[:, partial.unplaced].sum(axis=1)
        suspects = np.flatnonzero(errors > allowance(self.oracle, 0.0))
        suspects = suspects[np.lexsort((-errors[suspects], strays[suspects]))][:MOST_SUSPECTS]
        wrong = partial.contradicted_by(self.oracle, suspects)
        if not len(wrong):
            return int(errors.argmax()) if errors.max() > self.oracle.precision.tolerance / 2 else None
        if strays[wrong[0]] == 1:
            flips = (rows[wrong[strays[wrong] == 1]] != partial.base) & (partial.placed == 0)
            self.agenda = list(dict.fromkeys(flips.argmax(axis=1).tolist()))
        return int(wrong[0])

    def _polish(self) -> int | None:
        """Measure again wherever the tree is still imprecise."""
        for turn in range(MOST_POLISHES):
            gates = len(self.tree().parent_start)
            rows = self.partial.at_base(boundary_settings(self.tree(), 32 + 3 * gates, self.random))
            errors = self.partial.predict(rows)[1]
            loose = np.argsort(-errors)[: min((errors > 3 * precision_goal(self.oracle)).sum(), 1 + turn + gates // 32)]
            if not len(loose):
                break
            if not self.since_refit:
                if (number := self.partial.first_contradiction(self.oracle, rows[loose])) is not None:
                    return number
                self.partial = self.partial.then([self.oracle.number(row) for row in rows[loose]])
            self._refit()
        return None

    def _challenge(self) -> int | None:
        """Where one unplaced input showed itself, others often do, so those settings are tried first."""
        partial = self.partial
        again = [np.where(partial.placed, context, 1 - partial.base)[None] for context in self.fruitful]
        challenges = self._challenges().all_batches(self.examples, self.shape is not None, self.scouting)
        return self._first_contradiction(chain(again, challenges))

    def _challenges(self) -> Challenges:
        return Challenges(self.partial, self.oracle, self.degree, self.random)

    def _first_contradiction(self, batches: Iterable[Bits]) -> int | None:
        for rows in batches:
            report("testing boundaries", len(self.oracle))
            if (number := self.partial.first_contradiction(self.oracle, rows)) is not None:
                return number
        return None

    def _explain(self, number: int) -> None:
        """Act on a wrong prediction: blame an earlier step, or the unplaced inputs that it needs flipped."""
        row, partial = self.oracle.settings([number])[0], self.partial
        self.repairs[number] += 1
        error = abs(self.oracle.ask(row) - partial.predict(row[None])[0][0])
        # One answer may rightly lead to each of the unplaced inputs that it flips.
        visits = MOST_VISITS + (len(row) if (row != partial.at_base(row)).any() else 0)
        if self.repairs[number] > visits or self.repairs.total() > MOST_VISITS * (MOST_VISITS + len(row)):
            raise Misfit(row, error)
        if not partial.agrees(self.oracle, partial.at_base(row)):
            self._undo(partial.at_base(row))
        elif needed := fewest_flips(partial, self.oracle, row):
            self._expose(row, needed[-1], needed[:-1])
        else:  # The tree is too loosely measured here to call it a contradiction.
            self.partial = partial.then([self.oracle.number(partial.at_base(row))])
            self._refit()

    def _expose(self, row: Bits, new: int, companions: list[int]) -> None:
        """Put `new` on the agenda. The inputs that it needs flipped join the base, if they alone change nothing."""
        partial = self.partial
        if companions:
            moved = with_flips(partial.base, companions)
            contexts = np.where(partial.placed, self._challenges().contexts, moved)
            if (simpler := partial.first_contradiction(self.oracle, contexts)) is not None:
                return self._explain(simpler)
            self.partial = partial.then(base=moved)
        self.agenda = [new, *companions]
        self.fruitful.appendleft(partial.at_base(row))
        return None

    def _undo(self, row: Bits) -> None:
        """The tree is wrong at the base. Refit if that is drift, or else go back to before the step that broke it."""
        number, (predicted, error) = self.oracle.number(row), self.partial.predict(row[None])
        self.agenda = []
        if abs(self.oracle.answers[number] - predicted[0]) < 1e3 * allowance(self.oracle, error[0]):
            mended, fits = refitted(self.partial.then([number]), self.oracle)
            if fits:
                self.partial, self.since_refit = mended, 0
                return
        self.partial, broken = breaking_step(self.partial, self.oracle, row)
        self.since_refit, self.challenged = 1, False
        self._explain(self.oracle.number(broken.at_base(row)))
