"""Each input's average effect in each draw, with the other inputs at any of their levels alike."""

import numpy as np

from ppltrees.base.arrays import Floats, Ints
from ppltrees.trees.noisy.model.outcome import OutcomeModel

# A Sobol sequence of this length balances every few inputs against each other, as a factorial design does.
SETTINGS = 256
MOST_LEVELS = 5


def balanced_settings(seen: tuple[tuple[int, ...], ...], count: int = SETTINGS) -> Ints:
    """Settings spread evenly over the levels that were tried."""
    from scipy.stats import qmc

    points = qmc.Sobol(len(seen), seed=0).random(count)
    return np.column_stack(
        [np.take(levels, (point * len(levels)).astype(int)) for levels, point in zip(seen, points.T, strict=True)]
    )


def average_effects(model: OutcomeModel, seen: tuple[tuple[int, ...], ...]) -> Floats:
    """(draws, inputs): the change in the mean between the two levels that differ most, the later less the earlier."""
    effects, settings = np.zeros((len(model), len(seen))), balanced_settings(seen)
    has_remainder = model.remainder.picks >= 0 if model.remainder else np.zeros(len(model), bool)
    for input, levels in enumerate(seen):
        is_read = model.trees.uses[:, input] > 0
        # A remainder alone gives an input so little effect that it is not worth the time.
        draws = np.flatnonzero(is_read | (has_remainder & (is_read.mean() > 0.1)))
        if len(levels) < 2 or not len(draws):
            continue
        if model.space.domains[input].ordered:
            levels = tuple(levels[at] for at in np.unique(np.linspace(0, len(levels) - 1, MOST_LEVELS).astype(int)))
        varied = np.tile(settings, (len(levels), 1))
        varied[:, input] = np.repeat(levels, len(settings))
        by_level = model.take(draws).means(varied).reshape(len(draws), len(levels), -1).mean(axis=2)
        earlier, later = sorted([by_level.mean(axis=0).argmin(), by_level.mean(axis=0).argmax()])
        effects[draws, input] = by_level[:, later] - by_level[:, earlier]
    return effects
