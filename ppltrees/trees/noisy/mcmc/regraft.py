"""The reversible-jump move on the structure (Green, 1995): cut a node loose, and offer it any place or none.

One backward pass scores every place. The chosen one and the old one are then weighed by multiple-try Metropolis
(Liu, Liang and Wong, 2000).
"""

import math

import numpy as np

from ppltrees.base.arrays import Floats
from ppltrees.trees.noisy.mcmc.chain import Chain
from ppltrees.trees.noisy.mcmc.contrasts import FIT_SIZE, contrast_density, draw_contrast, fit_contrast
from ppltrees.trees.noisy.mcmc.kernels import NO, YES, kernel, on_stack
from ppltrees.trees.noisy.mcmc.likelihood import gain, linearise, weighted_mean
from ppltrees.trees.noisy.mcmc.nodes import (
    ENTRIES,
    NONE,
    OUTCOME,
    Place,
    attach,
    detach,
    rescale,
    settle,
    walk,
    widened,
)
from ppltrees.trees.noisy.mcmc.passes import depth_of, evaluate, find_effect, pass_effect, refresh
from ppltrees.trees.noisy.mcmc.structure_prior import MAX_DEGREE
from ppltrees.trees.noisy.mcmc.table_prior import draw_gate, gate_log_prior

TRIES = 4
# Least squares can be far off, so this share of proposals ignores the scores.
BLIND_SHARE = 0.1
# Scoring a wider gate costs seven times as much as a pair, so each move considers only this share of them.
WIDE_SHARE = 0.1
# Least squares seldom hits a nearly exact logic gate, so this share of a pair's tries come from the prior.
PRIOR_SHARE = 0.35
# Two places for each node of the largest tree, and nowhere.
MOST_PLACES = 1300


@kernel
def regraft(chain: Chain, by_degree: Floats, random: np.random.Generator, node: int, absent: float) -> None:
    """Offer `node` a new place, or none, which has the log prior `absent`. It may be loose before, and after."""
    nodes, values, ones, scratch = chain.nodes, chain.values, chain.effects[0], chain.scratch
    centre, home = weighted_mean(chain.likelihood, values[node]), nodes[node].child
    contrast, proposed = on_stack(ENTRIES, np.float64), on_stack(ENTRIES, np.float64)
    old, in_use = Place(NONE, NO), 0
    if home != NONE:
        for each in scratch.order[: walk(nodes, scratch.order)]:
            in_use = max(in_use, each + 1)
        for each in range(in_use):
            scratch.saved[each] = nodes[each]
        old = detach(nodes, chain.prior, node, centre, contrast)
        refresh(nodes, old.node if old.joins else nodes[old.node].child, values, ones)
    linearise(chain.likelihood, values[OUTCOME], values[node], centre, scratch.weights, scratch.pulls)
    new, ratio = _propose_place(chain, by_degree, random, old, absent)
    if new != old:
        ratio += weigh_place(chain, random, node, centre, new, proposed, NO)
        if ratio > -math.inf:
            ratio -= weigh_place(chain, random, node, centre, old, contrast, YES)
        if math.log(1 - random.random()) < ratio:
            if new.node != NONE:
                attach(nodes, chain.prior, node, new, centre, proposed)
                refresh(nodes, nodes[node].child, values, ones)
            return
    if home != NONE:
        for each in range(in_use):
            nodes[each] = scratch.saved[each]
        refresh(nodes, home, values, ones)


@kernel
def _propose_place(
    chain: Chain, by_degree: Floats, random: np.random.Generator, old: Place, absent: float
) -> tuple[Place, float]:
    """A place for a loose node, and the log ratio of the structures' priors and of the chances of proposing each."""
    nodes, effects, order, fit = chain.nodes, chain.effects, chain.scratch.order, on_stack(FIT_SIZE, np.float64)
    # Entry 2 * step + joins is for the node at that step of the walk, and the last is for nowhere.
    log_priors, chances = on_stack(MOST_PLACES, np.float64), on_stack(MOST_PLACES, np.float64)
    nowhere = was = 2 * walk(nodes, order)
    log_priors[nowhere] = chances[nowhere] = best = absent
    for option in range(nowhere):
        place, log_prior = Place(order[option // 2], option % 2 == 1), -math.inf
        degree, depth = nodes[place.node].degree, depth_of(nodes, place.node)
        if place.node == OUTCOME:
            log_prior = 0.0 if place.joins and not degree else log_prior
        elif not place.joins:
            pass_effect(nodes, place.node, chain.values, effects[depth - 1], effects[depth])
            log_prior = by_degree[2]
        elif degree and (place == old or random.random() < WIDE_SHARE):
            log_prior = by_degree[degree + 1] - by_degree[degree] - math.log(WIDE_SHARE)
        log_priors[option] = chances[option] = log_prior
        if log_prior > -math.inf:
            chances[option] += fit_contrast(nodes, place, chain.values, effects[depth], chain.scratch, fit)
        best, was = max(best, chances[option]), option if place == old else was
    total, options = 0.0, 0
    for option in range(nowhere + 1):
        chances[option] = math.exp(chances[option] - best)
        total, options = total + chances[option], options + (log_priors[option] > -math.inf)
    left, chosen = random.random(), was
    for option in range(nowhere + 1):
        if log_priors[option] > -math.inf:
            chances[option] = (1 - BLIND_SHARE) * chances[option] / total + BLIND_SHARE / options
            left, chosen = left - chances[option], option if left >= 0 else chosen
    new = Place(NONE if chosen == nowhere else order[chosen // 2], chosen % 2 == 1)
    return new, log_priors[chosen] - log_priors[was] + math.log(chances[was] / chances[chosen])


@kernel
def weigh_place(
    chain: Chain, random: np.random.Generator, node: int, centre: float, place: Place, contrast: Floats, given: bool
) -> float:
    """Estimate the log evidence for the loose `node` at a place by importance sampling, and choose a `contrast`.

    If it is `given`, it is the first of the tries, as multiple-try Metropolis requires.
    """
    if place.node == NONE:
        return 0.0
    nodes, values, scratch, shares = chain.nodes, chain.values, chain.scratch, chain.prior.shares
    beside, fit = on_stack(MAX_DEGREE, np.int64), on_stack(FIT_SIZE, np.float64)
    tried, table, normal = on_stack(ENTRIES, np.float64), on_stack(ENTRIES, np.float64), on_stack(ENTRIES, np.float64)
    degree = nodes[place.node].degree if place.joins else 1
    for position in range(degree):
        beside[position] = nodes[place.node].parents[position] if place.joins else place.node
    effect = chain.effects[find_effect(nodes, place.node, values, chain.effects)]
    fit_contrast(nodes, place, values, effect, scratch, fit)
    reach, newcomer, middle = scratch.basis[0], values[node], values.dtype.type(centre)
    for cell in range(len(effect)):
        reach[cell] = effect[cell] * (newcomer[cell] - middle)
    size, total, prior_share = 1 << degree, -math.inf, 0.0 if place.joins else PRIOR_SHARE
    for attempt in range(TRIES):
        if given and attempt == 0:
            for entry in range(size):
                tried[entry] = contrast[entry]
        elif random.random() < prior_share:
            draw_gate(random, degree + 1, shares, table)
            off, on = table[1] - table[0], table[3] - table[2]
            span = table[2] - table[0] + centre * (on - off)
            tried[0], tried[1] = off / span, on / span
        else:
            draw_contrast(random, fit, size, tried)
        widened(nodes, place, centre, tried, table)
        density = (1 - prior_share) * contrast_density(fit, size, tried)
        if not place.joins:
            # A table in normal form, as a function of the contrast, has the Jacobian 1 / span ** 3.
            widened(nodes, place, centre, tried, normal)
            low, high = rescale(normal, degree + 1)
            density += prior_share * math.exp(gate_log_prior(normal, degree + 1, shares)) / (high - low) ** 3
        weight = settle(nodes, chain.prior, place.node, table, degree + 1, NO)
        if weight > -math.inf:
            evaluate(tried, beside, degree, values, reach, scratch.shape)
            weight += gain(chain.likelihood, values[OUTCOME], scratch.shape, 1.0) - math.log(density * TRIES)
            weight -= nodes[place.node].log_prior if place.joins else 0.0
            total = max(total, weight) + math.log1p(math.exp(-abs(total - weight)))
            if not given and math.log(1 - random.random()) < weight - total:
                for entry in range(size):
                    contrast[entry] = tried[entry]
    return total
