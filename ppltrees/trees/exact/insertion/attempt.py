"""One attempt of the insertion learner, as a list of passes.

The invariant: `partial` agrees with the answers that it was fitted to, in which the unplaced inputs were at the base.
Each pass either keeps it and makes progress, or leaves a `suspect`: an answer that the tree gets wrong.
The first pass that has work does it, and the attempt is over when none has.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

import numpy as np

from ppltrees.base.arrays import Bits
from ppltrees.base.progress import report
from ppltrees.scm.trees.draft import Draft
from ppltrees.scm.trees.probes import boundary_settings
from ppltrees.scm.trees.propagation import target_probability
from ppltrees.trees.exact.hypothesis import Hypothesis
from ppltrees.trees.exact.insertion.candidates import given_place
from ppltrees.trees.exact.insertion.challenges import Challenges
from ppltrees.trees.exact.insertion.partial import Partial, allowance, precision_goal
from ppltrees.trees.exact.insertion.placement import Placement
from ppltrees.trees.exact.insertion.refit import refitted
from ppltrees.trees.exact.insertion.regrouping import regroupings
from ppltrees.trees.exact.insertion.tracing import breaking_step, fewest_flips, with_flips
from ppltrees.trees.exact.insertion.widening import NARROWEST, widened
from ppltrees.trees.exact.oracle import Answers

# Only the simplest wrong answers are acted on, so no more than this many are examined at once.
MOST_SUSPECTS = 4096
# Each round of polishing measures more, so a tree that is still loose after this many is as good as its answers allow.
MOST_POLISHES = 12
# An error this many times the goal is measured again at once, before later steps build on it.
ALARMING_DRIFT = 30
# Misfits up to these many times the expected error may be rounding that has built up, which a refit removes.
DRIFT_OF_A_PLACE, DRIFT_OF_A_PREDICTION = 1e6, 1e3
# An answer that has been explained this often is going round in circles.
MOST_VISITS = 6
# Before the base moves, this many settings check that the move changes nothing. A wrong move is undone later.
CHECKS_OF_A_MOVE = 4
HISTORY_POINTS = 32


class Misfit(Exception):
    """No tree was found that fits the answers around `setting`, which are off by about `size`.

    The next attempt takes `setting` for its base, and places the input `first` before the others.
    """

    def __init__(self, setting: Bits, size: float, first: int | None = None) -> None:
        self.setting, self.size, self.first = setting, size, first


class Attempt:
    """The `agenda` has unplaced inputs that are known to matter, the largest effects first: they unmask the others."""

    def __init__(
        self,
        oracle: Answers,
        base: Bits,
        examples: Bits,
        degree: int,
        shape: Draft | None,
        random: np.random.Generator,
        history: list[tuple[int, Hypothesis]],
    ) -> None:
        self.oracle, self.examples, self.degree, self.shape = oracle, examples, degree, shape
        self.random, self.history = random, history
        self.partial = Partial.start(oracle, base)
        self.agenda: list[int] = []
        self.suspect: int | None = None
        self._visits: Counter[int] = Counter()
        self._since_refit, self._next_widening, self._challenged = 0, NARROWEST, False

    def run(self, suspect: int | None = None) -> None:
        self.suspect = suspect
        passes = (self.explain, self.widen, self.place, self.review, self.polish, self.challenge)
        while any(each() for each in passes):
            pass

    def explain(self) -> bool:
        """Blame a wrong prediction on an earlier step, or on the unplaced inputs that it needs flipped."""
        if (number := self.suspect) is None:
            return False
        self.suspect, partial, row = None, self.partial, self.oracle.settings([number])[0]
        self._check_for_circles(number, row)
        if not partial.agrees(self.oracle, at_base := partial.at_base(row)):
            self._undo(at_base)
        elif needed := fewest_flips(partial, self.oracle, row):
            self._expose(needed[-1], needed[:-1])
        else:  # The tree is too loosely measured here to call it a contradiction.
            self._refit([self.oracle.number(at_base)])
        return True

    def widen(self) -> bool:
        """If the tree is one wide gate, try whether as many inputs again all join it."""
        count = self.partial.size
        if self.shape is not None or count < self._next_widening or len(self.agenda) < NARROWEST:
            return False
        self._next_widening = 2 * count
        if (wider := widened(self.partial, self.agenda[:count], self.oracle, self.random)) is None:
            return False
        self.agenda = self.agenda[count:]
        self._accept(wider)
        return True

    def place(self) -> bool:
        """Put the next input of the agenda into the tree."""
        if not self.agenda:
            return False
        report("placing inputs", self.partial.size, self.oracle.count, f"{len(self.oracle):,} experiments")
        search = self._search(self.partial, self.agenda.pop(0))
        if (np.abs(search.evidence.changes[0]) <= allowance(self.oracle, 0.0)).all():
            return True
        # The change may be the tree's own mistake, and nothing to do with this input.
        if self._suspects([self.partial.at_base(search.strongest[None])]):
            return True
        if (placed := search.run() or self._placed_with_care(search)) is not None:
            self._accept(placed)
            drift = np.abs(search.evidence.changes - search.evidence.changes[0]).max() / precision_goal(self.oracle)
            # A refit costs the cube of the tree's size, so it waits until the tree has grown by a quarter.
            if drift > 1 and self._since_refit > placed.size // 4:
                self._refit()
            elif drift > ALARMING_DRIFT:
                self.polish()
        return True

    def review(self) -> bool:
        """Find the simplest known answer that the tree gets wrong. Those with one unplaced flip fill the agenda."""
        partial, rows = self.partial, self.oracle.settings()
        errors = np.abs(target_probability(partial.layout.flat, rows) - self.oracle.answers)
        suspects = np.flatnonzero(errors > allowance(self.oracle, 0.0))
        flips = (rows[suspects] != partial.base) & (partial.placed == 0)
        simplest = np.lexsort((-errors[suspects], flips.sum(axis=1)))[:MOST_SUSPECTS]
        wrong = simplest[np.isin(suspects[simplest], partial.contradicted_by(self.oracle, suspects[simplest]))]
        if not len(wrong):
            self.suspect = int(errors.argmax()) if errors.max() > self.oracle.precision.tolerance / 2 else None
        elif flips[wrong[0]].sum() == 1:
            self.agenda = list(dict.fromkeys(flips[wrong[flips[wrong].sum(axis=1) == 1]].argmax(axis=1).tolist()))
        else:
            self.suspect = int(suspects[wrong[0]])
        return bool(self.agenda) or self.suspect is not None

    def polish(self) -> bool:
        """Measure again wherever the tree is still imprecise."""
        for turn in range(0 if self._challenged else MOST_POLISHES):
            flat = self.partial.layout.flat
            gates = len(flat.parent_start)
            rows = self.partial.at_base(boundary_settings(flat, 32 + min(3 * gates, 1024), self.random))
            errors = self.partial.predict(rows)[1]
            loose = np.argsort(-errors)[: min((errors > 3 * precision_goal(self.oracle)).sum(), 1 + turn + gates // 32)]
            if not len(loose):
                break
            # A refit may be enough by itself, so experiments are spent only on a tree that has just had one.
            measured = rows[:0] if self._since_refit else rows[loose]
            if self._suspects([measured]):
                return True
            self._refit([number for row in measured if (number := self.oracle.known_number(row)) >= 0])
        return False

    def challenge(self) -> bool:
        """Test the tree where its rare faults would be, and where the unplaced inputs may act."""
        if self._challenged:
            return False
        self._challenged = not self._suspects(self._challenges().batches(self.examples, self.shape is None))
        return True

    def _accept(self, partial: Partial) -> None:
        step = 1 + self.oracle.count // HISTORY_POINTS
        if partial.size // step > self.partial.size // step:
            self.history.append((len(self.oracle), Hypothesis(partial.layout.flat)))
        self.partial, self._since_refit, self._challenged = partial, self._since_refit + 1, False

    def _search(self, partial: Partial, new: int) -> Placement:
        if self.shape is not None and not any(new in parents for parents in self.shape.parents.values()):
            raise Misfit(partial.base, np.inf)
        fixed = None if self.shape is None else given_place(partial, self.shape, new)
        return Placement(partial, new, self.oracle, self.degree, self.random, fixed)

    def _placed_with_care(self, failed: Placement) -> Partial | None:
        """No candidate fits. The tree may be wrong already, have drifted, or have its wide gates grouped badly."""
        new, twins = failed.new, self.partial.at_base(self.oracle.settings(failed.numbers))
        if self._suspects([twins]):
            return None
        if self._since_refit and failed.nearest[0] < DRIFT_OF_A_PLACE:
            self._refit()
            if (placed := (failed := self._search(self.partial, new)).run()) is not None:
                return placed
        for regrouped in regroupings(failed) if self.shape is None else ():
            if (placed := self._search(regrouped, new).run()) is not None:
                return placed
        failed = self._search(self.partial, new)
        twins = self.partial.at_base(self.oracle.settings(failed.numbers))
        if self._suspects([twins, failed.around_near_misses()]) or self._suspects(self._challenges().of_placed()):
            return None
        if (placed := failed.run()) is not None:
            return placed
        changes = failed.evidence.changes
        raise Misfit(failed.strongest, failed.nearest[0] * np.abs(changes - changes[0]).max(), new)

    def _refit(self, numbers: Iterable[int] = ()) -> None:
        partial = self.partial.then(numbers) if (numbers := list(numbers)) else self.partial
        self.partial, self._since_refit = refitted(partial, self.oracle)[0], 0

    def _challenges(self) -> Challenges:
        return Challenges(self.partial, self.oracle, self.degree, self.random)

    def _suspects(self, batches: Iterable[Bits]) -> bool:
        """Ask for the rows until one contradicts the tree, and make that the suspect."""
        for rows in batches:
            report("testing boundaries", len(self.oracle))
            if (number := self.partial.first_contradiction(self.oracle, rows)) is not None:
                self.suspect = number
                return True
        return False

    def _check_for_circles(self, number: int, row: Bits) -> None:
        self._visits[number] += 1
        # One answer may rightly lead to each of the unplaced inputs that it flips.
        most = MOST_VISITS + (len(row) if (row != self.partial.at_base(row)).any() else 0)
        if self._visits[number] > most or self._visits.total() > MOST_VISITS * (MOST_VISITS + len(row)):
            raise Misfit(row, abs(self.oracle.answers[number] - self.partial.predict(row[None])[0][0]))

    def _expose(self, new: int, companions: list[int]) -> None:
        """Put `new` on the agenda. The inputs that it needs flipped join the base, if they alone change nothing."""
        partial = self.partial
        if companions:
            moved = with_flips(partial.base, companions)
            contexts = boundary_settings(partial.layout.flat, CHECKS_OF_A_MOVE, self.random)
            if self._suspects([np.where(partial.placed, contexts, moved)]):
                return
            self.partial = partial.then(base=moved)
        self.agenda = [new, *companions]

    def _undo(self, row: Bits) -> None:
        """The tree is wrong at the base. Refit if that is drift, or else go back to before the step that broke it."""
        number, (predicted, error) = self.oracle.number(row), self.partial.predict(row[None])
        self.agenda = []
        if abs(self.oracle.answers[number] - predicted[0]) < DRIFT_OF_A_PREDICTION * allowance(self.oracle, error[0]):
            mended, fits = refitted(self.partial.then([number]), self.oracle)
            if fits:
                self.partial, self._since_refit = mended, 0
                return
        self.partial, broken = breaking_step(self.partial, self.oracle, row)
        self.suspect, self._since_refit, self._challenged = self.oracle.number(broken.at_base(row)), 1, False
