"""What is read off the trials once, so that a posterior can say all of it without them."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from statistics import mode
from typing import NamedTuple

import numpy as np

from ppltrees.base.arrays import Bools, Floats, Ints
from ppltrees.base.chains import Diagnostics
from ppltrees.scm.trees.leaves import Leaf
from ppltrees.scm.trees.wiring import Wiring
from ppltrees.studies.space import distinct, setting_keys
from ppltrees.trees.noisy.model.outcome import OutcomeModel
from ppltrees.trees.noisy.model.trials import Trials
from ppltrees.trees.noisy.result.verdicts import needed_times

# An input is called a cause above the first posterior probability, and may be called idle below the second.
SURE, DOUBTED = 0.9, 0.25
# The prior gives a change 1 chance in 10, so this takes odds of 36 to 1.
SURE_OF_A_CHANGE = 0.8
# A change that takes more than this share of the study is gradual.
GRADUAL = 0.15
# With fewer trials, two inputs often agree by chance.
FEWEST_FOR_TWINS = 20
MOST_INPUTS_SPELLED_OUT, MOST_PATTERNS = 8, 256
# A pattern is shown once it stands for this many trials, which also keeps any single row out of a saved result.
FEWEST_FOR_A_PATTERN = 3
PATTERNS_KEPT = 8
# A pattern is still called the highest, or the lowest, if others pass it by less than this share of the range.
NEARLY_AS_FAR = 0.02


class Change(NamedTuple):
    """It took from run `first` to run `last`, and the outcome's mean went from `before` to `after`."""

    first: int
    last: int
    before: float
    after: float


class Pattern(NamedTuple):
    """Trials that agree in all that the tree reads: their number and mean, and the posterior's mean and interval.

    It `is_outdone` if patterns that are too rare to be shown go further, at its end of the outcome's range.
    """

    words: str
    trials: int
    observed: float
    estimate: float
    lower: float
    upper: float
    is_outdone: bool = False


class Witness(NamedTuple):
    """A whole setting, as codes, that a study ran `trials` times, with the mean outcome `observed`."""

    goal: str
    codes: tuple[int, ...]
    trials: int
    observed: float


@dataclass(frozen=True)
class Findings:
    """`mean` is the outcome's, and `rarer` counts the trials without its commonest value.

    `seen` has the levels of each input that were tried. The trials rule out an effect of the `cleared` inputs, and
    cannot be fitted without the `needed` ones.
    """

    trials: int
    skipped: int
    mean: float
    rarer: int
    seen: tuple[tuple[int, ...], ...]
    cleared: tuple[bool, ...]
    needed: tuple[bool, ...]
    inseparable: tuple[tuple[int, ...], ...]
    adequate: bool | None
    captured: float | None
    diagnostics: Diagnostics
    independent_chains: int
    uncertainty: float
    divergences: int = 0
    changes: tuple[Change, ...] = ()
    patterns: tuple[Pattern, ...] = ()
    witness: Witness | None = None
    contenders: tuple[tuple[int, ...], ...] = ()

    def relevance(self, model: OutcomeModel) -> Floats:
        """The share of the draws that read each input, or NaN if it never varied."""
        return np.where([len(levels) > 1 for levels in self.seen], model.trees.relevance, np.nan)

    def verdicts(self, model: OutcomeModel) -> dict[str, tuple[str, ...]]:
        """The inputs' names, under "causes", "undecided", "idle" and "untested"."""
        relevance = self.relevance(model)
        kinds = np.select(
            [np.isnan(relevance), (relevance >= SURE) & self.needed, (relevance <= DOUBTED) & self.cleared],
            ["untested", "causes", "idle"],
            "undecided",
        )
        names = np.array(model.space.names, dtype=object)
        return {kind: tuple(names[kinds == kind]) for kind in ("causes", "undecided", "idle", "untested")}


def watched_settings(trials: Trials, most: int) -> Ints:
    """Up to `most` of the settings tried, the same ones at every call."""
    settings = distinct(trials.settings)
    return settings[np.sort(np.random.default_rng(0).permutation(len(settings))[:most])]


def inseparable(model: OutcomeModel, trials: Trials) -> tuple[tuple[int, ...], ...]:
    """The groups of inputs that always changed together, and of which one probably matters."""
    twins, settings = defaultdict(list), distinct(trials.settings)
    for input in np.flatnonzero(trials.varied).tolist() if trials.total >= FEWEST_FOR_TWINS else ():
        _, first, codes = np.unique(settings[:, input], return_index=True, return_inverse=True)
        twins[first[codes].tobytes()].append(input)
    is_read = model.trees.uses > 0
    return tuple(
        tuple(group) for group in twins.values() if len(group) > 1 and is_read[:, group].any(axis=1).mean() > 0.5
    )


def changes(model: OutcomeModel, trials: Trials) -> tuple[Change, ...]:
    """Where the time enters the trees, as the median over the draws that need it as often as most do."""
    if trials.times is None or (model.trees.uses[:, -1] > 0).mean() < SURE_OF_A_CHANGE:
        return ()
    rises = [sorted(map(_rise, leaves)) for leaves in needed_times(model, trials)]
    usual = mode(map(len, rises))
    ramps = [each for each in rises if len(each) == usual]
    spans: list[tuple[int, int]] = []
    for first, last in trials.epoch_starts[np.median(ramps, axis=0).astype(int)].tolist():
        if last - first <= GRADUAL * trials.times.max():
            first = last = (first + last + 1) // 2
        if spans and first <= spans[-1][1] + 1:
            first, last = spans[-1][0], max(last, spans.pop()[1])
        spans.append((first, last))
    periods = np.searchsorted([(first + last) / 2 for first, last in spans], trials.times, side="right")
    means = [np.bincount(periods, each, len(spans) + 1) for each in (trials.totals, trials.counts)]
    means = (means[0] / np.maximum(means[1], 1)).tolist()
    return tuple(Change(*span, *means[at : at + 2]) for at, span in enumerate(spans))


def patterns(model: OutcomeModel, trials: Trials, wiring: Wiring) -> tuple[Pattern, ...]:
    """The highest few, then the lowest. After a change they are as at the end of the study."""
    if not 0 < len(wiring.uses) <= MOST_INPUTS_SPELLED_OUT:
        return ()
    classes = {input: _classes(wiring, input) for input in sorted(wiring.uses)}
    keys = np.column_stack([each[trials.settings[:, input]] for input, each in classes.items()])
    _, first, pattern_of = np.unique(setting_keys(keys), return_index=True, return_inverse=True)
    counts, totals = np.bincount(pattern_of, trials.counts), np.bincount(pattern_of, trials.totals)
    kept = np.flatnonzero(counts >= FEWEST_FOR_A_PATTERN)
    if not 0 < len(kept) <= MOST_PATTERNS:
        return ()
    members = [np.random.default_rng(0).permutation(np.flatnonzero(pattern_of == each))[:16] for each in kept]
    means = np.split(
        model.means(trials.settings[np.concatenate(members)]), np.cumsum(list(map(len, members)))[:-1], axis=1
    )
    found = []
    for pattern, draws in zip(kept, (each.mean(axis=1) for each in means), strict=True):
        held = zip(classes.items(), keys[first[pattern]], strict=True)
        words = ", ".join(_words(model, input, levels == key) for (input, levels), key in held)
        observed, (lower, upper) = float(totals[pattern] / counts[pattern]), np.quantile(draws, [0.05, 0.95]).tolist()
        found.append(Pattern(words, int(counts[pattern]), observed, float(draws.mean()), lower, upper))
    found.sort(key=lambda each: -each.estimate)
    rare = model.thinned(32).predict(trials.settings[first[counts < FEWEST_FOR_A_PATTERN][:MOST_PATTERNS]])
    slack = NEARLY_AS_FAR * (found[0].estimate - found[-1].estimate)
    is_lower, is_higher = (rare < found[-1].lower - slack).any(), (rare > found[0].upper + slack).any()
    found[-1] = found[-1]._replace(is_outdone=bool(is_lower))
    found[0] = found[0]._replace(is_outdone=bool(is_higher))
    return tuple(found if len(found) <= PATTERNS_KEPT else [*found[: PATTERNS_KEPT - 1], found[-1]])


def witness(model: OutcomeModel, trials: Trials, goal: str, sign: int) -> Witness | None:
    """Of the settings that were run and did as the goal wants, the surest to do so again, and then the plainest."""
    _, first, row_of = np.unique(setting_keys(trials.settings), return_index=True, return_inverse=True)
    settings, counts = trials.settings[first], np.bincount(row_of, trials.counts)
    observed = np.bincount(row_of, trials.totals) / counts
    if not trials.rarer:
        return None
    predicted = model.thinned(100).predict(settings)
    if model.noise is None:
        # The prediction counts as two runs, and the bar is a standard error.
        worth = sign * (counts * observed + 2 * predicted) / (counts + 2) - 0.5 / np.sqrt(counts + 2)
        worth = np.where(observed == (sign < 0), -np.inf, worth)
    else:
        worth = sign * (counts * observed + predicted / 4) / (counts + 1 / 4)
    best = np.lexsort(((settings > 0).sum(axis=1), -worth.round(2 if model.noise is None else 15)))[0]
    return Witness(goal, tuple(settings[best].tolist()), int(counts[best]), float(observed[best]))


def _rise(leaf: Leaf) -> tuple[int, int]:
    """The first level at which the leaf is above 0, and the first at which it is 1."""
    return leaf.values.count(0), leaf.values.index(1)


def _classes(wiring: Wiring, input: int) -> Ints:
    """For each level, a number that it shares with the levels that the tree does not tell from it."""
    leaves = [wiring.leaves[leaf] for leaf in wiring.leaves_read.tolist()]
    values = np.array([leaf.values for leaf in leaves if leaf.input == input]).T
    return np.unique((4 * values).round(), axis=0, return_inverse=True)[1].ravel()


def _words(model: OutcomeModel, input: int, holds: Bools) -> str:
    name, domain = model.space.names[input], model.space.domains[input]
    if domain.on_state is not None:
        return f"{name} {'on' if holds[domain.on_state] else 'off'}"
    levels = np.flatnonzero(holds)
    if len(levels) == 1:
        return f"{name} is {(domain.states or ())[levels[0]]}"
    if domain.ordered and 1 < len(levels) == np.ptp(levels) + 1 and not (holds[0] or holds[-1]):
        return f"{name} from {(domain.states or ())[levels[0]]} to {(domain.states or ())[levels[-1]]}"
    return Leaf(input, tuple(map(float, holds))).words(name, domain)
