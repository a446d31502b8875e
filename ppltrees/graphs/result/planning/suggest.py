"""The next batch of interventions: those that settle most of the graph, or that narrow one effect."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from ppltrees.base.arguments import whole_number
from ppltrees.base.arrays import Floats
from ppltrees.graphs.draws import BOTH, CAUSE, HIDDEN
from ppltrees.graphs.result.models import Models
from ppltrees.graphs.result.planning.allocation import Arm, allocate
from ppltrees.graphs.result.planning.options import Effect, Question, Settable, effect_asked, row_costs, settable_codes
from ppltrees.graphs.result.planning.power import Power
from ppltrees.scm.queries.posterior import PosteriorQuestions

# An unknown with less variance than this is settled, and only this many of the least settled are weighed.
SETTLED, MOST_UNKNOWNS = 0.02, 160
# A wrong confounder counts for this much of a wrong edge.
CONFOUNDER_WEIGHT = 0.3
# Two normal distributions, a unit apart, have this much precision for each unit of Bhattacharyya distance.
PRECISION_A_DISTANCE = 8.0
# A cause with a confounder differs from one without by about half the dependence, and so by a quarter of the distance.
CONFOUNDER_SHARE = 0.25
# Edges that no draw holds: the worth, in edges, of seeing all of a variable's values far more often than so far.
UNSEEN_WEIGHT = 0.02
# A batch helps if it takes this share of one open edge's variance, or of the effect's.
HELPFUL = 0.05
QUESTION_DRAWS, MOST_REASONS = 400, 3
COLUMNS = ["target", "value", "rows", "why"]


class Unknown(NamedTuple):
    """Whether `first` causes `second`, or with `hidden`, whether they share a hidden cause."""

    first: int
    second: int
    hidden: bool


class Design(NamedTuple):
    """The arms, and the unknowns that they measure. Those without `words` are edges that no draw holds."""

    arms: list[Arm]
    covariance: Floats
    weights: Floats
    words: list[str]
    # A batch that takes less weighted variance than this settles nothing.
    least_gain: float


def suggest(
    posterior: PosteriorQuestions,
    models: Models,
    rows: int,
    settable: Settable,
    question: Question,
    costs: Mapping[str, float] | None,
    most_conditions: int | None,
    random: np.random.Generator,
) -> pd.DataFrame:
    census, rows = models.census, whole_number("rows", rows, 1)
    limit = math.inf if most_conditions is None else whole_number("max_conditions", most_conditions, 1)
    power, prices, allowed = Power(models, random), row_costs(census, costs), settable_codes(census, settable)
    values = {at: codes or power.values(at) for at, codes in allowed.items()}
    effect = None if question is None else effect_asked(census, question)
    if (
        effect is not None
        and effect.cause in values
        and set(effect.codes or ()) <= set(allowed[effect.cause] or effect.codes or ())
    ):
        design = _for_measuring(posterior, models, effect, effect.codes or values[effect.cause])
    else:
        design = _for_structure(models, power, values, limit)
        design = design if effect is None else _aimed_at(design, posterior, models, power, effect)
    arms = [replace(each, cost=prices.get(each.target, 1.0)) for each in design.arms]
    given, taken = (
        allocate(arms, design.covariance, design.weights, rows, limit) if arms else (np.zeros(0, int), np.zeros((0, 0)))
    )
    helps = bool(taken[:, : len(design.words)].sum() > design.least_gain)
    lines: list[tuple[Any, ...]] = []
    for at in np.argsort(-given, kind="stable")[: np.count_nonzero(given)]:
        name, domain, *_ = census.columns[arms[at].target]
        why = _why(taken[at], design.words, helps)
        for code, share in zip(arms[at].codes, np.array_split(np.arange(given[at]), len(arms[at].codes)), strict=True):
            lines += [(name, domain.states[code] if domain.states else code, len(share), why)] * bool(len(share))
    if not lines or (effect is not None and not helps):
        lines = [(None, None, rows, "No allowed intervention would help, so only observe.")]
    plan = pd.DataFrame(lines, columns=COLUMNS, dtype=object).astype({"rows": int})
    plan.attrs["helps"] = helps
    return plan


def _why(taken: Floats, words: list[str], helps: bool) -> str:
    named = taken[: len(words)]
    if not helps or named.sum() < taken[len(words) :].sum():
        return (
            "No allowed intervention would settle an open link. " * (not helps)
            + "Looks for weak effects of this value."
        )
    chief = [words[at] for at in np.argsort(-named)[:MOST_REASONS] if named[at] >= named.max() / 5]
    return f"Tests {'; '.join(dict.fromkeys(chief))}."


def _unknowns(models: Models) -> tuple[list[Unknown], Floats]:
    """The least settled, and each one's value in each draw: (unknowns, draws)."""
    draws = models.draws
    variances = np.stack([each * (1 - each) for each in (draws.edge_probabilities, np.triu(draws.confounded))], axis=-1)
    weighted = np.where(variances > SETTLED, variances * (1, CONFOUNDER_WEIGHT), 0)
    order = np.argsort(-weighted, axis=None, kind="stable")[: min(MOST_UNKNOWNS, np.count_nonzero(weighted))]
    unknowns = [
        Unknown(int(first), int(second), bool(kind))
        for first, second, kind in zip(*np.unravel_index(order, weighted.shape), strict=True)
    ]
    graphs, links = draws.flat, draws.flat_links

    def held(parent: int, child: int, kind: int) -> Any:
        return ((graphs[:, child] == parent) & ((links[:, child] == kind) | (links[:, child] == BOTH))).any(axis=-1)

    values = [held(a, b, HIDDEN) | held(b, a, HIDDEN) if hidden else held(a, b, CAUSE) for a, b, hidden in unknowns]
    return unknowns, np.array(values, dtype=np.float64).reshape(len(unknowns), len(graphs))


def _for_structure(models: Models, power: Power, values: Mapping[int, list[Any]], limit: float) -> Design:
    census, causal = models.census, models.draws.edge_probabilities
    unknowns, drawn = _unknowns(models)
    arms, unseen = list[Arm](), list[float]()
    for target, codes in values.items():
        distances = {
            at: found
            for at, each in enumerate(unknowns)
            if (found := _distances(power, causal, target, codes, each, values)) is not None
        }
        precisions = PRECISION_A_DISTANCE * np.array(list(distances.values())).reshape(len(distances), len(codes))
        seen = census.rows * power.shares(target, codes) + census.condition_sizes @ census.set_by[:, target] / len(
            codes
        )
        # A number is set both low and high, so that its effect is a slope and cannot pass for a shift.
        paired = len(codes) == 2 and not census.columns[target].domain.is_discrete and limit > 1
        for positions in [[0, 1]] if paired else [[at] for at in range(len(codes))]:
            measured = np.array([*distances, len(unknowns) + len(unseen)])
            own = np.append(precisions[:, positions].mean(axis=1), 1 / (seen[positions].sum() + 10))
            arms.append(Arm(target, tuple(codes[at] for at in positions), measured, own))
            unseen.append(UNSEEN_WEIGHT * len(positions) / len(codes))
    centred, weights = (
        drawn - drawn.mean(axis=1, keepdims=True),
        [CONFOUNDER_WEIGHT if each.hidden else 1 for each in unknowns],
    )
    covariance = block_diag(centred @ centred.T / drawn.shape[1], np.eye(len(unseen)))
    return Design(
        arms, covariance, np.array([*weights, *unseen]), [_words(models, each) for each in unknowns], HELPFUL / 4
    )


def _words(models: Models, unknown: Unknown) -> str:
    first, second = (models.census.names[each] for each in unknown[:2])
    if unknown.hidden:
        return f"whether {first} and {second} share a hidden cause (now {models.draws.confounded[unknown[:2]]:.2f})"
    return f"whether {first} causes {second} (now {models.draws.edge_probabilities[unknown[:2]]:.2f})"


def _distances(
    power: Power, causal: Floats, target: int, codes: list[Any], unknown: Unknown, settable: Mapping[int, Any]
) -> Floats | None:
    """How fast setting the target measures the unknown, at each value. None if it does not."""
    first, second, hidden = unknown
    if hidden and target in (first, second):
        other = first + second - target
        return CONFOUNDER_SHARE * float(causal[target, other]) * power.distances(target, other, codes)
    if not hidden and target == first:
        return power.distances(first, second, codes)
    if not hidden and first not in settable and target != second and causal[target, first] > 0.5:
        # The target is an instrument, and reaches the effect by the share of the cause that it moves.
        onward = power.distances(first, second, power.values(first)).mean()
        return np.asarray(-np.expm1(-power.distances(target, first, codes)) * onward)
    return None


def _for_measuring(posterior: PosteriorQuestions, models: Models, effect: Effect, codes: list[Any]) -> Design:
    """Rows that set the cause measure the outcome directly, whatever the graph. Each value gets what it lacks."""
    (name, domain, *_), outcome = models.census.columns[effect.cause], models.census.names[effect.outcome]
    variances, noises = [], []
    for code in codes:
        found = posterior.query_draws(
            outcome, {name: domain.states[code] if domain.states else code}, draws=QUESTION_DRAWS
        )
        spread = found.weights @ np.square(found.values - found.mean)
        variances.append(spread[0] if found.pooled else spread.sum())
        noises.append(spread[0] + found.mean[1] ** 2 if found.pooled else found.mean @ (1 - found.mean))
    arms = [
        Arm(effect.cause, (code,), np.array([at]), np.array([1 / (noises[at] + 1e-300)]))
        for at, code in enumerate(codes)
    ]
    words = [f"the effect of {name} on {outcome} directly"] * len(codes)
    return Design(arms, np.diag(variances), np.full(len(codes), 1 / (sum(variances) + 1e-300)), words, 0.0)


def _aimed_at(design: Design, posterior: PosteriorQuestions, models: Models, power: Power, effect: Effect) -> Design:
    """The cause cannot be set, so the links count by how much the effect moves with them."""
    (name, domain, *_), outcome = models.census.columns[effect.cause], models.census.names[effect.outcome]
    codes = effect.codes or power.values(effect.cause)
    high, low = ({name: domain.states[code] if domain.states else code} for code in (codes[-1], codes[0]))
    states = posterior.bins.get(outcome, posterior.variable_domains[outcome]).states
    found = posterior.effect_draws(
        outcome, high, low if len(codes) > 1 else None, state=states[-1] if states else None, draws=QUESTION_DRAWS
    )
    drawn = np.vstack([_unknowns(models)[1][:, models.positions[found.positions]], found.values[:, 0]])
    covariance = np.atleast_2d(np.cov(drawn))
    # Edges that no draw holds have no use here.
    kept = len(design.words)
    arms = [
        Arm(each.target, each.codes, each.measured[:-1], each.precisions[:-1])
        for each in design.arms
        if len(each.measured) > 1
    ]
    weights = np.append(np.zeros(kept), 1 / (covariance[-1, -1] + 1e-300))
    return Design(
        arms,
        covariance,
        weights,
        [*design.words, f"the links that the effect of {name} on {outcome} rests on"],
        HELPFUL,
    )
