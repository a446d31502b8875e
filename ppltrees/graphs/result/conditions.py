"""What each condition did to each variable, and where that is not what the user declared."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from ppltrees.base.arrays import Floats
from ppltrees.graphs.draws import GraphDraws
from ppltrees.graphs.parent_sets import Parents, adjacency_of, members
from ppltrees.graphs.scores.base import CUT, SHIFTED, USUAL, Family, Regimes

if TYPE_CHECKING:
    from ppltrees.graphs.scores.weights import FamilyWeights

# A variable whose regimes are in doubt is averaged over its families in this many draws.
DRAWS_AVERAGED = 25
# A change is reported if it is this sure, and moves the variable's distribution by this much in total variation.
SURE, LEAST_SHIFT = 0.99, 0.05
# A target that follows its causes is reported from this probability, as it has overcome the user's word already.
PROBABLY = 0.8
MOST_REPORTED = 200


class Shift(NamedTuple):
    """`relation` says how the variable stands to the condition's targets, and `shift` is in total variation."""

    condition: str
    variable: str
    relation: str
    shift: float
    log_bayes_factor: float


@dataclass(frozen=True, eq=False)
class Changes:
    """The arrays are (variables, conditions): the chance of any change, and the likeliest regime."""

    probabilities: Floats
    regimes: Regimes
    unexplained: tuple[Shift, ...]


def changes_made(weights: FamilyWeights, draws: GraphDraws, best: Parents) -> Changes:
    """`best` is the best graph of dependence."""
    data, prior = weights.data, weights.regime_prior
    if len(data.conditions) == 1:
        return Changes((prior.declared != USUAL) * 1.0, prior.declared, ())
    families = [Family(child, members(parents)) for child, parents in enumerate(best)]
    log_odds = np.array([weights.regime_log_odds(family) for family in families])
    chances = _normalised(log_odds)
    for child in np.flatnonzero(prior.doubted.any(axis=1)).tolist():
        drawn = Counter(members(parents) for parents in draws.flat[:: len(draws.flat) // DRAWS_AVERAGED, child])
        each = [_normalised(weights.regime_log_odds(Family(child, parents))) for parents in drawn]
        chances[child] = np.average(each, axis=0, weights=list(drawn.values()))
    if draws.confounder_probabilities is not None:
        # Setting a confounded parent changes how its child looks, and not how it works.
        apart = np.log1p(-draws.confounder_probabilities.clip(max=1 - 1e-9)) * adjacency_of(best).T
        kept = np.where(prior.declared == USUAL, np.exp(apart @ (data.set_by.T & ~prior.diffuse)), 1.0)
        chances[..., SHIFTED:] *= kept[..., None]
        chances[..., USUAL] = 1 - chances[..., SHIFTED:].sum(axis=-1)
    changed = (1 - chances[..., USUAL]).clip(0, 1)
    # Without parents, being cut off and being shifted are the same thing, so the user's word stands.
    overturned = (chances[..., SHIFTED] > 0.5) & (best[:, :1] >= 0)
    how = np.where(
        prior.declared == CUT, np.where(overturned, SHIFTED, CUT), SHIFTED + chances[..., SHIFTED:].argmax(axis=-1)
    )
    regimes = np.where(prior.doubted, np.where(changed > 0.5, how, USUAL), prior.declared).astype(np.int8)
    return Changes(changed, regimes, _unexplained(weights, families, log_odds, chances, regimes))


def _normalised(log_odds: Floats) -> Floats:
    return np.asarray(softmax(np.nan_to_num(log_odds, nan=-1e300, neginf=-1e300), axis=-1))


def _unexplained(
    weights: FamilyWeights, families: list[Family], log_odds: Floats, chances: Floats, regimes: Regimes
) -> tuple[Shift, ...]:
    data, prior = weights.data, weights.regime_prior
    expected = np.array([each.unknown_targets for each in data.conditions.interventions])
    off_target = (prior.declared == USUAL) & ~expected & (chances[..., USUAL] < 1 - SURE)
    still_follows = (prior.declared == CUT) & (regimes == SHIFTED) & (chances[..., SHIFTED] > PROBABLY)
    found = []
    for child, condition in np.argwhere(
        (off_target | still_follows) & ~weights.constraints.exogenous[:, None]
    ).tolist():
        declared = np.arange(3) == prior.declared[child, condition]
        posterior, before = log_odds[child, condition], prior.log_odds[child, condition]
        factor = (
            logsumexp(posterior[~declared])
            - posterior[declared][0]
            - logsumexp(before[~declared])
            + before[declared][0]
        )
        found.append((float(factor), child, condition))
    shifts = []
    for factor, child, condition in sorted(found, reverse=True)[:MOST_REPORTED]:
        size = _total_variation(weights, families[child], condition, regimes[child])
        if size >= LEAST_SHIFT:
            relation = _relation(
                families,
                child,
                np.flatnonzero(data.set_by[condition] | (prior.declared[:, condition] != USUAL)).tolist(),
            )
            shifts.append(Shift(data.conditions.labels[condition], data.names[child], relation, size, factor))
    return tuple(shifts)


def _total_variation(weights: FamilyWeights, family: Family, condition: int, regimes: Regimes) -> float:
    """Between the condition's own mechanism and the declared one, estimated on the condition's cells."""
    data = weights.data
    own = data.conditions.of_row == condition
    is_target = data.set_by[condition, family.child]
    declared, rows = (
        (Family(family.child, ()), own) if is_target else (family, (regimes == USUAL)[data.conditions.of_row])
    )
    logs = [
        weights.fit(each, fitted_on)
        .mean()
        .log_prob(data.columns[each.child][own], [data.columns[at][own] for at in each.parents])
        for each, fitted_on in ((declared, rows), (family, own))
    ]
    return float(-np.expm1((logs[0] - logs[1]).clip(max=0)).mean())


def _relation(families: list[Family], child: int, targets: list[int]) -> str:
    if child in targets:
        return "target, not cut off"
    if any(child in families[target].parents for target in targets):
        return "parent of target"
    return "child of target" if set(families[child].parents) & set(targets) else "other"
