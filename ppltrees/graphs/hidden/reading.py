"""From graphs of dependence to graphs of causes and confounders.

A drawn graph says what each variable depends on, given those before it. With hidden causes that is a superset of its
causes (Tian and Pearl, 2002). Each draw's links are read here, family by family, under a prior whose share of
confounded links is learned from all the families together.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from ppltrees.base.arrays import Floats, Ints
from ppltrees.base.progress import report
from ppltrees.graphs.draws import BOTH, CAUSE, HIDDEN, NEITHER, GraphDraws, Links
from ppltrees.graphs.hidden.families import ROWS_THAT_TEST, Families
from ppltrees.graphs.hidden.patterns import Readings, with_patterns
from ppltrees.graphs.hidden.tests import UNTESTED_SHARE, Group
from ppltrees.graphs.parent_sets import (
    NO_PARENT,
    Parents,
    distinct_families,
    edge_shares,
    in_order,
    members,
    most_typical,
    padded,
    scrambled,
    trimmed,
)
from ppltrees.graphs.scores.base import Family
from ppltrees.graphs.scores.weights import FamilyWeights

# The share of links that are confounded has this Beta prior, with a mean of a quarter.
RATE_PRIOR = (1.5, 4.5)
# The links that the rows cannot test need not be like those that they can, so the learned share has only this weight.
LEARNED_WEIGHT = 0.5
RATES = np.linspace(0.005, 0.995, 100)
# Of the confounded links, the share that are causes too.
ALSO_A_CAUSE = 0.2
# Links less probable than the first are not tested, and only those above the second serve as instruments.
WORTH_TESTING, WORTH_USING = 0.1, 0.5
TESTS_A_VARIABLE = 10
# A link is no cause if it keeps under this share of its probability.
REFUTED = 0.25


class Case(NamedTuple):
    """A family, with its parents' own families, and the draws that have them."""

    family: Family
    draws: Ints
    groups: list[Group]
    shares: Floats


def read_links(draws: GraphDraws, weights: FamilyWeights, random: np.random.Generator) -> GraphDraws:
    used = _likely_links(draws, WORTH_USING)
    rough = _log_priors(np.array(RATE_PRIOR[0] / sum(RATE_PRIOR)), _absence(weights))
    families = Families(weights, most_typical(used, edge_shares(used)), rough)
    read = _read(draws, families, random)
    turned = _with_lone_links_turned(draws, read, weights)
    return read if turned is draws else _read(turned, families, random)


def _absence(weights: FamilyWeights) -> float:
    """A graph with one link less is likelier by the odds against an edge."""
    return float(-weights.prior.log_size_weights(weights.size)[1])


def _likely_links(draws: GraphDraws, least: float) -> Parents:
    size = len(draws.linked)
    chances = np.vstack([draws.linked, np.zeros(size)])[draws.flat, np.arange(size)[:, None]]
    return in_order(np.where(chances >= least, draws.flat, NO_PARENT))


def _with_lone_links_turned(draws: GraphDraws, read: GraphDraws, weights: FamilyWeights) -> GraphDraws:
    """A child whose only link is no cause may itself be the cause. Only setting it tells that from a confounder."""
    graphs, probabilities, data = (
        padded(draws.flat, draws.flat.shape[-1] + 1),
        draws.edge_probabilities.copy(),
        weights.data,
    )
    untested = weights.constraints.either_way & (data.conditions.sizes @ data.set_by < ROWS_THAT_TEST)
    refuted = untested & (probabilities > 0.5) & (read.edge_probabilities < REFUTED * probabilities)
    for parent, child in np.argwhere(refuted & (probabilities.sum(axis=0) < probabilities + 0.5)).tolist():
        lone = (graphs[:, child, 0] == parent) & (graphs[:, child, 1] == NO_PARENT)
        graphs = padded(graphs, graphs.shape[-1] + 1)
        graphs[lone, child, 0], graphs[lone, parent, -1] = NO_PARENT, child
        graphs, share = in_order(graphs), min(lone.mean(), probabilities[parent, child])
        probabilities[parent, child] -= share
        probabilities[child, parent] += share
    changed = (probabilities != draws.edge_probabilities).any()
    return draws.with_graphs(trimmed(graphs), probabilities) if changed else draws


def _read(draws: GraphDraws, families: Families, random: np.random.Generator) -> GraphDraws:
    graphs, weights = draws.flat, families.weights
    size, absence = weights.size, _absence(weights)
    cases = _cases(_likely_links(draws, WORTH_TESTING), _likely_links(draws, WORTH_USING), families)
    log_priors = _log_priors(np.array(_rate(cases, len(graphs), absence)), absence)
    links, chances = _posterior(graphs, cases, families, log_priors, random)
    # The draws say how each link is read, and the probabilities that came with them how likely it is.
    one_by_one = Readings(graphs, links, _means(graphs, chances) * draws.edge_probabilities)
    graphs, links, read = with_patterns(one_by_one, families, -absence, random)
    confounded, linked = read[HIDDEN] + read[BOTH], read[CAUSE] + read[HIDDEN] + read[BOTH]
    shares = np.tile(UNTESTED_SHARE, (size, size, 1))
    for case in reversed(cases):
        shares[list(case.family.parents), case.family.child] = case.shares
    return replace(
        draws,
        edge_probabilities=np.where(weights.constraints.required, 1.0, (read[CAUSE] + read[BOTH]).clip(max=1)),
        graphs=graphs.reshape(*draws.graphs.shape[:3], -1),
        links=links.reshape(*draws.graphs.shape[:3], -1),
        confounder_probabilities=(confounded + confounded.T).clip(max=1),
        link_probabilities=(linked + linked.T).clip(max=1),
        direct_shares=shares.round(3),
    )


def _log_priors(rates: Floats, absence: float) -> Floats:
    """(..., kinds of link)"""
    chances = np.empty((*rates.shape, 4))
    chances[..., CAUSE], chances[..., NEITHER] = 1 - rates, np.exp(absence)
    chances[..., HIDDEN], chances[..., BOTH] = rates * (1 - ALSO_A_CAUSE), rates * ALSO_A_CAUSE
    return np.log(chances)


def _cases(tested: Parents, used: Parents, families: Families) -> list[Case]:
    """The commonest cases, tested. The draws' families are `tested`, and their parents' are `used`."""
    draws_in_all, size = tested.shape[:2]
    children, parents, positions = distinct_families(used)
    used_families = [Family(int(child), members(each)) for child, each in zip(children, parents, strict=True)]
    of_parent = np.column_stack([scrambled(len(children))[positions], np.zeros(draws_in_all, np.uint64)])
    keys = of_parent[np.arange(draws_in_all)[:, None, None], tested].sum(axis=-1)
    found = [
        (child, np.flatnonzero(keys[:, child] == key))
        for child in range(size)
        for key in np.unique(keys[:, child])
        if key
    ]
    found.sort(key=lambda each: -len(each[1]))
    cases: list[Case] = []
    for child, draws in found[: TESTS_A_VARIABLE * size]:
        report("Looking for hidden causes", len(cases), min(len(found), TESTS_A_VARIABLE * size))
        family = Family(child, members(tested[draws[0], child]))
        above = [used_families[positions[draws[0], parent]] for parent in family.parents]
        if any(map(families.can_be_confounded, family.parents)):
            cases.append(Case(family, draws, *families.tested(family, above)))
    return cases


def _rate(cases: list[Case], draws: int, absence: float) -> float:
    """The posterior mean. A link that nothing tests has the same evidence at every rate, and so has no say."""
    log_priors = _log_priors(RATES, absence)
    log_posterior = (RATE_PRIOR[0] - 1) * np.log(RATES) + (RATE_PRIOR[1] - 1) * np.log1p(-RATES)
    for case in cases:
        for group in case.groups:
            # A parent that cannot be confounded is no sign that others are not.
            eligible = (group.readings == BOTH).any(axis=0)
            by_parent = np.where(eligible | (group.readings == NEITHER), log_priors[:, group.readings], 0)
            log_posterior += len(case.draws) / draws * logsumexp(by_parent.sum(axis=-1) + group.evidence, axis=1)
    return float(
        LEARNED_WEIGHT * softmax(log_posterior) @ RATES + (1 - LEARNED_WEIGHT) * RATE_PRIOR[0] / sum(RATE_PRIOR)
    )


def _posterior(
    graphs: Parents,
    cases: list[Case],
    families: Families,
    log_priors: Floats,
    random: np.random.Generator,
) -> tuple[Links, Floats]:
    """A reading of every link, and the chance of each kind for it: (draws, variables, parents, kinds)."""
    size, constraints = graphs.shape[1], families.weights.constraints
    by_pair = np.tile(log_priors, (size, size, 1))
    closed = np.array([not families.can_be_confounded(variable) for variable in range(size)])
    by_pair[closed, :, HIDDEN] = by_pair[closed, :, BOTH] = by_pair[constraints.required, HIDDEN] = -np.inf
    chances, links = np.zeros((*graphs.shape, 4)), np.zeros(graphs.shape, np.int8)
    for (child, parents), draws, groups, _ in cases:
        for positions, readings, evidence in groups:
            causes = np.array(parents)[positions]
            posterior = softmax(evidence + by_pair[causes, child, readings].sum(axis=1))
            drawn = readings[random.choice(len(readings), len(draws), p=posterior)]
            for position, cause in enumerate(causes):
                slots = (graphs[draws, child] == cause).argmax(axis=1)
                links[draws, child, slots] = drawn[:, position]
                chances[draws, child, slots] = np.bincount(readings[:, position], posterior, 4)
    # A link in a case that was too rare to test is read as it was in the others, or else by the prior.
    by_pair[..., NEITHER] = -np.inf
    elsewhere = np.moveaxis(_means(graphs, chances), 0, -1)
    fallback = np.where(elsewhere.any(axis=-1, keepdims=True), elsewhere, softmax(by_pair, axis=-1))
    left = np.nonzero((graphs != NO_PARENT) & ~chances.any(axis=-1))
    chances[left] = fallback[graphs[left], left[1]]
    links[left] = (chances[left].cumsum(axis=1)[:, :-1] <= random.random((len(left[0]), 1))).sum(axis=1)
    return links, chances


def _means(graphs: Parents, chances: Floats) -> Floats:
    """(kinds, cause, effect): each kind's share of the chances, over the draws that hold the link."""
    totals = np.array([edge_shares(graphs, chances[..., kind]) for kind in range(4)])
    return np.asarray(totals / np.maximum(totals.sum(axis=0), 1e-300))
