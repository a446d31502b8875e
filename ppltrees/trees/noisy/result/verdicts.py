"""What the trials themselves say of each input, so that no verdict on it comes from the prior alone.

An input that is absent from the tree may not have had its chance, and one that is in it may sit where no trial looks.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ppltrees.base.arrays import Bools, Floats
from ppltrees.scm.trees.leaves import Leaf, LeafReader
from ppltrees.scm.trees.propagation import FlatTree, backward, forward
from ppltrees.trees.noisy.model.fitting import sample_of
from ppltrees.trees.noisy.model.noise import Noise
from ppltrees.trees.noisy.model.outcome import OutcomeModel
from ppltrees.trees.noisy.model.trials import Trials

# The trials must favour a verdict by 20 to 1.
LOG_ODDS = 3.0
# A place matters if it can move the outcome by this share of what the whole tree can.
WEAKEST_PLACE = 0.1
# With no tree to be part of, an input is tested for this share of the rarer outcome's rate, or of the noise.
ALONE = 0.45
MOST_RANGES, DRAWS, DRAWS_OF_A_CHANGE = 4, 15, 101


def relied_on(model: OutcomeModel, trials: Trials) -> Bools:
    """For each input, whether most draws fit the trials clearly worse with its leaves held at their means."""
    sample, trees = sample_of(trials, np.random.default_rng(0)), model.trees.thinned(DRAWS)
    values, losses = trees.leaf_values(sample.timed_settings), np.zeros((len(trees), len(trials.inputs)))
    for draw, (tree, reads) in enumerate(zip(trees.trees, trees.reads, strict=True)):
        own, inputs = values[reads], np.array([leaf.input for leaf in trees.leaves_of(draw)])
        fit = log_likelihood(sample, forward(tree, own)[-1], model.noise).sum()
        for input in np.flatnonzero(trees.uses[draw, :-1] * (model.trees.relevance > 0.5)):
            held = np.where((inputs == input)[:, None], own.mean(axis=1, keepdims=True), own)
            losses[draw, input] = fit - log_likelihood(sample, forward(tree, held)[-1], model.noise).sum()
    return np.asarray(np.median(losses, axis=0) > LOG_ODDS)


def needed_times(model: OutcomeModel, trials: Trials) -> list[list[Leaf]]:
    """For some draws that read the time, the leaves that do so: at least one, and no more than the trials need.

    Once a system fails whatever its inputs, a later change under one of them costs a tree nothing, and shows nothing.
    """
    sample, found = sample_of(trials, np.random.default_rng(0)), []
    trees = model.trees.take(np.flatnonzero(model.trees.uses[:, -1])).thinned(DRAWS_OF_A_CHANGE)
    values = trees.leaf_values(sample.timed_settings)
    for draw, (tree, reads) in enumerate(zip(trees.trees, trees.reads, strict=True)):
        leaves, own = trees.leaves_of(draw), values[reads]
        timed = [at for at, leaf in enumerate(leaves) if leaf.input == trees.inputs]

        def fit(own: Floats, tree: FlatTree = tree) -> float:
            return float(log_likelihood(sample, forward(tree, own)[-1], model.noise).sum())

        while len(timed) > 1:
            held = [(at, np.where(np.arange(len(own))[:, None] == at, end, own)) for at in timed for end in (0.0, 1.0)]
            at, without = max(held, key=lambda each: fit(each[1]))
            if fit(own) - fit(without) > LOG_ODDS:
                break
            own, timed = without, [each for each in timed if each != at]
        found.append([leaves[at] for at in timed])
    return found


def ruled_out(tree: FlatTree, leaves: Sequence[Leaf], trials: Trials, noise: Noise | None) -> Bools:
    """For each input, whether the trials speak against its being needed, or enough, at any place that matters.

    Each such way changes the predictions linearly, so one product of matrices weighs them all.
    """
    sample = sample_of(trials, np.random.default_rng(0))
    values = forward(tree, LeafReader(leaves)(sample.timed_settings) if leaves else np.empty((0, len(sample.counts))))
    fitted = values[-1]
    if len(tree.parents):
        effects = backward(tree, values)
        low, high = tree.tables[tree.table_start[-2] :].min(), tree.tables[tree.table_start[-2] :].max()
        anywhere = np.random.default_rng(0).integers(2, size=(tree.inputs, 1024)).astype(np.float64)
        peaks = np.abs(np.hstack([effects, backward(tree, forward(tree, anywhere))])).max(axis=1)[:-1]
        places = np.flatnonzero(peaks >= WEAKEST_PLACE * (high - low))
        changes = [effects[place] * (end - values[place]) for place in places for end in (0, 1)]
        changes += [low - fitted, high - fitted]
    else:
        size = ALONE * (np.minimum(fitted, 1 - fitted) if noise is None else np.full(len(fitted), 1.5 * noise.size))
        changes = [-size, size]
    gains = np.array([log_likelihood(sample, fitted + each, noise) for each in changes]) - log_likelihood(
        sample, fitted, noise
    )
    cleared = np.zeros(len(trials.inputs), bool)
    for input, domain in enumerate(trials.space.domains):
        ranges = min(domain.size, MOST_RANGES) if domain.ordered else domain.size
        is_in = sample.settings[:, input].astype(np.int64) * ranges // domain.size == np.arange(ranges)[:, None]
        cleared[input] = (gains @ is_in.T).max() < -LOG_ODDS
    return cleared


def log_likelihood(trials: Trials, fitted: Floats, noise: Noise | None) -> Floats:
    if noise is None:
        rates = fitted.clip(1e-9, 1 - 1e-9)
        return np.asarray(trials.totals * np.log(rates) + (trials.counts - trials.totals) * np.log1p(-rates))
    scores = noise.scale.to_score(trials.totals)[0]
    misses = (scores - fitted) / noise.sizes(scores)
    return np.asarray(-(noise.freedom + 1) / 2 * np.log1p(misses**2 / noise.freedom))
