"""Which settings to run next: those whose outcome has the most mutual information with the cause.

Steps are undone in order of how unlikely they are to be needed, as in probabilistic delta debugging (Wang and others
2021). Each run then lies within the last one that surely failed, so a second cause that was undone is never met again.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator

import numpy as np
from scipy.special import entr

from ppltrees.base.arrays import Floats, Ints
from ppltrees.trees.isolate.differences import Differences
from ppltrees.trees.isolate.evidence import Evidence
from ppltrees.trees.isolate.moves import UNUSED
from ppltrees.trees.isolate.posterior import Posterior

# For a batch, each choice is scored under this many guesses at how the earlier ones will come out.
SCENARIOS = 24
# How many places along one order are compared for a batch, and how many orders are tried to get round skips and rules.
CUTS_COMPARED, DETOURS = 32, 8
# A rule is a Python call on a whole setting. One choice shows it this many values at most: about a third of a second.
MOST_VALUES_RULED_ON = 4_000_000
# A run that is expected to tell less than this, in nats, is not worth making.
LEAST_INFORMATION = 1e-4


class Design:
    def __init__(self, differences: Differences, random: np.random.Generator) -> None:
        self.differences, self.random = differences, random

    def choose(self, posterior: Posterior, evidence: Evidence, pending: Ints, count: int) -> list[Ints]:
        """Up to `count` settings, given that those in `pending` are on their way. None if no run can tell more."""
        full, short_of = self.differences.full, self.differences.short_of
        ties = np.arange(self.differences.steps)
        orders = [self._order(posterior, evidence, each) for each in (ties, -ties)]
        scans = [_scan(posterior, order) for order in orders]
        # Of two orders that tell as much, the one that undoes more gets to a small reproducer sooner.
        best = max((0, 1), key=lambda each: scans[each][1].max() + 1e-3 * _best_cut(*scans[each]) / len(ties))
        order, (cuts, gains) = orders[best], scans[best]
        first = short_of(order[: _best_cut(cuts, gains)], full)
        # Other skips are random, or count as passes.
        broken_levels = evidence.skips_are_steady and self.differences.steps > len(full)
        usual = not broken_levels and evidence.can_run(first) and self.differences.permits(first)
        if usual and count == 1 and not len(pending):
            return [first]
        spread = cuts[np.unique(np.linspace(0, len(cuts) - 1, CUTS_COMPARED).astype(int))]
        options = [first, *(short_of(order[:cut], full) for cut in spread)]
        options += [self.differences.with_only(cause) for cause, _ in posterior.likeliest(DETOURS)]
        if self.differences.rules or not usual:
            options += self._detours(posterior, evidence, order[: _best_cut(cuts, gains)])
        usable = np.array(
            [each for each in options if evidence.can_run(each) and self.differences.permits(each)], full.dtype
        )
        if not len(usable):
            return []
        chances = _chance_to_run(usable, evidence) if broken_levels else np.ones(len(usable))
        return self._batch(posterior, usable, chances, pending, count)

    def _order(self, posterior: Posterior, evidence: Evidence, ties: Ints) -> Ints:
        """The steps, those least likely to be needed first. Steps that no run has told apart go by `ties`."""
        differences = self.differences
        taken = differences.taken(evidence.progress)
        block_of = np.append(0, (taken[:, 1:] != taken[:, :-1]).any(axis=0).cumsum())
        drawn = np.bincount(posterior.causes[posterior.causes != UNUSED], minlength=differences.steps)
        needed = (np.bincount(block_of, drawn) / np.bincount(block_of))[block_of]
        if differences.steps > len(differences.full):
            # An ordered input needs a step if its cause is that step or any later one, so it is undone from the top.
            later = np.append(drawn[::-1].cumsum()[::-1], 0)
            ordered = differences.full[differences.owner] > 1
            needed = np.where(ordered, later[:-1] - later[differences.first_step[differences.owner + 1]], needed)
            ties = ties[differences.first_step[differences.owner]] * 2.0 - differences.height / (differences.steps + 1)
        return np.lexsort((ties, needed))

    def _detours(self, posterior: Posterior, evidence: Evidence, undone: Ints) -> Iterator[Ints]:
        """Other settings that tell about as much, each with as many of its steps undone as the rules allow."""
        steps, calls = self.differences.steps, MOST_VALUES_RULED_ON // (DETOURS * (len(self.differences.space) + 500))
        for turn in range(DETOURS):
            if turn:
                order = self._order(posterior, evidence, np.roll(np.arange(steps), self.random.integers(steps)))
                cuts, gains = _scan(posterior, order)
                undone = order[: _best_cut(cuts, gains) if turn % 2 else self.random.choice(cuts)]
            progress, groups, refused = self.differences.full, deque([undone]), list[Ints]()
            for _ in range(calls):
                group = groups.popleft()
                if self.differences.permits(lowered := self.differences.short_of(group, progress)):
                    progress = lowered
                    groups += refused  # What was refused may have been needed only by what is now undone.
                    refused = []
                elif len(group) > 1:
                    groups.extendleft(np.array_split(group, 2)[::-1])
                else:
                    refused.append(group)
                if not groups:
                    break
            yield progress

    def _batch(self, posterior: Posterior, options: Ints, chances: Floats, pending: Ints, count: int) -> list[Ints]:
        """One at a time, the option that adds most to what the others will tell."""
        present = posterior.present_in(self.differences.taken(np.vstack([options, pending])))
        rates = np.where(present, posterior.failure_rates, posterior.backgrounds).clip(1e-9, 1 - 1e-9)
        truths = self.random.integers(rates.shape[1], size=SCENARIOS)
        weights, entropies, chosen = np.ones((SCENARIOS, rates.shape[1])), _entropy(rates[: len(options)]), list[Ints]()
        for turn in range(len(pending) + count):
            weights /= weights.sum(axis=1, keepdims=True)
            row = len(options) + turn
            if turn >= len(pending):
                gains = (_entropy(weights @ rates[: len(options)].T) - weights @ entropies.T).mean(axis=0)
                if turn == 0 and gains.max() < LEAST_INFORMATION:
                    return []
                chosen.append(options[row := int((gains * chances).argmax())])
            failed = self.random.random(SCENARIOS) < rates[row, truths]
            weights *= np.where(failed[:, None], rates[row], 1 - rates[row])
        return chosen


def _entropy(rates: Floats) -> Floats:
    return np.asarray(entr(rates) + entr(1 - np.minimum(rates, 1)))


def _scan(posterior: Posterior, order: Ints) -> tuple[Ints, Floats]:
    """How many steps of `order` to undo, at each place where that changes what a run tells, and what it tells."""
    place = np.full(len(order) + 1, len(order))  # The last is for UNUSED.
    place[order] = np.arange(len(order))
    cuts, cut_of = np.unique(np.append(place[posterior.causes].min(axis=1), len(order)), return_inverse=True)

    def mean_at_each_cut(with_cause: Floats, without: Floats) -> Floats:
        lost = np.bincount(cut_of[:-1], without - with_cause, len(cuts)).cumsum()
        return np.asarray((with_cause.sum() + np.append(0, lost[:-1])) / len(with_cause))

    rates, backgrounds = posterior.failure_rates, posterior.backgrounds
    mean_entropy = mean_at_each_cut(_entropy(rates), _entropy(backgrounds))
    return cuts, _entropy(mean_at_each_cut(rates, backgrounds).clip(0, 1)) - mean_entropy


def _best_cut(cuts: Ints, gains: Floats) -> int:
    return int(cuts[gains.argmax()])


def _chance_to_run(options: Ints, evidence: Evidence) -> Floats:
    """A setting is likelier to be skipped the nearer it is to one that was, compared with one that ran."""
    progress = evidence.progress.astype(np.int32)
    distances = np.array([np.abs(progress - option).sum(axis=1) for option in options]) + 0.25
    skipped, ran = distances[:, evidence.trials == 0].min(axis=1), distances[:, evidence.trials > 0].min(axis=1)
    return np.asarray(skipped / (skipped + ran))
