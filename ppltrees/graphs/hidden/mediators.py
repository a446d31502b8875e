"""Links that may only join two measurements of one hidden quantity.

If W drives a hidden H, which X and Y both measure, then X stands in for H so well that it passes every test of a cause
of Y, short of being set. What gives it away is that Y shares X's causes, or that X only repeats its own. Each such link
is weighed by that, under a share of them that is learned from the whole graph.
"""

from __future__ import annotations

import numpy as np
from scipy.special import softmax

from ppltrees.base.arrays import Bools, Floats
from ppltrees.graphs.hidden.families import Families
from ppltrees.graphs.scores.base import Family

# The chance that a cause of X is a parent of Y too: if they measure one quantity, and at least if X causes Y.
SHARED, SHARED_BY_CHANCE = 0.8, 0.25
# The share of such links has this Beta prior, with a mean of a twelfth.
RATE_PRIOR = (0.5, 5.5)
RATES = np.linspace(0.005, 0.995, 100)
# A readout has under the first share of noise of its own, which explains under the second share of what Y has.
READOUT_NOISE, FAINT_SHARE = 0.02, 0.05
# How much likelier such a link is from a readout than from a cause.
READOUT_ODDS = 20.0


def mediator_chances(families: Families, untested: Bools) -> Floats:
    """Symmetric: the chance that a hidden quantity, with observed causes, is all that joins each pair."""
    size = len(untested)
    density = sum(len(family.parents) for family in families.usual) / max(size * (size - 1) / 2, 1)
    by_chance = np.clip(density, SHARED_BY_CHANCE, SHARED)
    links = [(cause, effect) for cause, effect in np.argwhere(untested).tolist() if _could_measure(families, cause)]
    odds = np.array(
        [_odds(families, families.usual[cause], families.usual[effect], by_chance) for cause, effect in links]
    )
    mediated = RATES[:, None] * odds
    either = mediated + 1 - RATES[:, None]
    log_prior = (RATE_PRIOR[0] - 1) * np.log(RATES) + (RATE_PRIOR[1] - 1) * np.log1p(-RATES)
    chances = np.zeros((size, size))
    chances[tuple(np.array(links, dtype=int).reshape(-1, 2).T)] = softmax(log_prior + np.log(either).sum(axis=1)) @ (
        mediated / either
    )
    return np.asarray(np.maximum(chances, chances.T))


def _could_measure(families: Families, variable: int) -> bool:
    """A number with causes. States are too coarse to stand in for what they measure."""
    return not families.data.sizes[variable] and bool(families.usual[variable].parents)


def _odds(families: Families, first: Family, second: Family, by_chance: float) -> float:
    """The likelihood of a hidden quantity against a cause. A parent that may be another measurement is not counted."""
    causes = [each for each in first.parents if not set(families.usual[each].parents) & set(first.parents)]
    shared = len(set(causes) & set(second.parents))
    odds = (SHARED / by_chance) ** shared * ((1 - SHARED) / (1 - by_chance)) ** (len(causes) - shared)
    # A measurement tends to follow its quantity's causes closely: the share that they explain has density 2r, not 1.
    with_causes, alone = (np.subtract(*families.prediction(each)).var() for each in (first, Family(first.child, ())))
    odds *= 2 * max(1 - with_causes / alone, 0)
    return float(odds * (READOUT_ODDS if _is_a_readout(families, first, second) else 1))


def _is_a_readout(families: Families, first: Family, second: Family) -> bool:
    own, childs = families.prediction(first), families.prediction(second)
    noise = own.seen - own.expected
    if noise.var() > READOUT_NOISE * own.seen.var():
        return False
    # The most that the noise could pass on is its share of the whole variable's part in the child's fit.
    return bool(
        noise.var() / own.seen.var() * _part_of(families, first.child, second)
        < FAINT_SHARE * np.subtract(*childs).var()
    )


def _part_of(families: Families, parent: int, family: Family) -> float:
    """The variance of the child that the parent explains beyond the others."""
    others = Family(family.child, tuple(each for each in family.parents if each != parent))
    with_it, without = (np.subtract(*families.prediction(each)).var() for each in (family, others))
    return float(without - with_it)
