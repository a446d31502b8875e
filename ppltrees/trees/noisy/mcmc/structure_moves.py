"""Reversible-jump moves on the structure: regraft a subtree, add or drop an input, exchange two inputs.

With a node cut loose and the rest fixed, its effect at any place is linear in a few unknowns, the contrast.
One backward pass scores every place by weighted least squares. That only guides the proposal: a move is
accepted on the exact likelihood.
"""

import math

import numpy as np

from ppltrees.base.arrays import Floats, Ints
from ppltrees.base.compiling import compiled
from ppltrees.scm.trees.propagation import setting_weights
from ppltrees.trees.noisy.mcmc.chain import (
    CHILD,
    DEGREE,
    ENTRIES,
    LOG_PRIOR,
    NO,
    NONE,
    SHARES,
    YES,
    Chain,
    absorb,
    attach,
    detach,
    effect_of,
    evaluate,
    from_the_top,
    parents_of,
    pass_effect,
    refresh,
    relink,
    rescale,
    settle,
    widened,
)
from ppltrees.trees.noisy.mcmc.likelihood import (
    log_likelihood,
    mean_over_trials,
    normal_equations,
    paired_equations,
    working_residuals,
)
from ppltrees.trees.noisy.mcmc.table_prior import draw_gate, gate_log_prior

# Rows of the array of log prior weights: by the number of inputs read, and by a gate's degree.
BY_SIZE, BY_DEGREE = 0, 1
TRIES = 4
BLIND_SHARE = 0.1
# The precision of a rough prior on each entry of a contrast, by the degree of the place.
RIDGES = (6.0, 0.5, 2.0, 2.0)


@compiled
def regraft(chain: Chain, random: np.random.Generator, weights: Floats, node: int, wide: bool, absent: float) -> None:
    """Offer `node` a new place, or none, which has the log prior `absent`. Only `wide` moves touch wide gates."""
    links, tables, values, _, rows, cells = chain
    nowhere, home = 2 * len(links), links[node, CHILD]
    if home != NONE and links[home, DEGREE] > 2 and not wide:
        return
    centre, contrast = mean_over_trials(cells, values[node]), np.empty(ENTRIES)
    old, old_links, old_tables = nowhere, links, tables
    if home != NONE:
        old_links, old_tables = links.copy(), tables.copy()
        place, joins = detach(links, tables, node, centre, contrast)
        refresh(links, tables, values, place if joins else links[place, CHILD])
        old = 2 * place + joins
    working_residuals(cells, values[-1], values[node], centre, rows)
    log_priors, chances = _score_places(chain, weights, wide, absent)
    new = _pick(random, chances)
    if new == nowhere and old == nowhere:
        return
    proposed = np.empty(ENTRIES)
    gain = weigh_place(chain, random, node, centre, new, proposed, NO) + log_priors[new]
    if gain > -math.inf:
        gain -= weigh_place(chain, random, node, centre, old, contrast, YES) + log_priors[old]
    if math.log(random.random()) < gain + math.log(chances[old] / chances[new]):
        if new != nowhere:
            attach(links, tables, node, new // 2, new % 2 == 1, centre, proposed)
            refresh(links, tables, values, links[node, CHILD])
    elif home != NONE:
        for each in range(len(links) // 2, len(links)):
            for column in range(tables.shape[1]):
                tables[each, column] = old_tables[each, column]
        for each in range(len(links)):
            for column in range(links.shape[1]):
                links[each, column] = old_links[each, column]
        refresh(links, tables, values, home)


@compiled
def _score_places(chain: Chain, weights: Floats, wide: bool, absent: float) -> tuple[Floats, Floats]:
    """The log prior of the structure, and a chance of being proposed, for each place of a loose node.

    Entry `2 * place + joins` is as in `attach`, and the last is for leaving the node out.
    """
    links, tables, values, effects, _, _ = chain
    outcome = len(links) - 1
    order, depths = from_the_top(links, outcome), np.zeros(len(links), np.int64)
    log_priors, scores = np.full(2 * len(links) + 1, -math.inf), np.full(2 * len(links) + 1, -math.inf)
    factor = np.empty((ENTRIES // 2 + 1, ENTRIES // 2))
    log_priors[-1] = scores[-1] = absent
    for place in order[min(1, len(order) - 1) :]:
        depth = depths[place] = depths[links[place, CHILD]] + 1
        pass_effect(links, tables, values, place, effects[depth - 1], effects[depth])
        degree = links[place, DEGREE]
        if place == outcome:
            log_priors[2 * place + 1] = 0.0
        else:
            log_priors[2 * place] = weights[BY_DEGREE, 2]
            if wide and degree:
                log_priors[2 * place + 1] = weights[BY_DEGREE, degree + 1] - weights[BY_DEGREE, degree]
        for option in range(2 * place, 2 * place + 2):
            if log_priors[option] > -math.inf:
                scores[option] = log_priors[option] + _fit_contrast(chain, option, effects[depth], factor)
    best, total, options = -math.inf, 0.0, 0
    for score in scores:
        best = max(best, score)
        options += score > -math.inf
    chances = np.zeros(len(scores))
    for option in range(len(scores)):
        if scores[option] > -math.inf:
            chances[option] = math.exp(scores[option] - best)
            total += chances[option]
    for option in range(len(scores)):
        if scores[option] > -math.inf:
            chances[option] = (1 - BLIND_SHARE) * chances[option] / total + BLIND_SHARE / options
    return log_priors, chances


@compiled
def _pick(random: np.random.Generator, chances: Floats) -> int:
    left, chosen = random.random(), 0
    for option in range(len(chances)):
        if chances[option] > 0 and left >= 0:
            left, chosen = left - chances[option], option
    return chosen


@compiled
def weigh_place(
    chain: Chain, random: np.random.Generator, node: int, centre: float, option: int, contrast: Floats, given: bool
) -> float:
    """Estimate the log evidence for the loose `node` at a place by importance sampling, and choose a `contrast`.

    If it is `given`, it is the first of the tries, as multiple-try Metropolis requires.
    """
    links, tables, values, effects, rows, cells = chain
    rates, place, joins = values[-1], option // 2, option % 2 == 1
    if place == len(links):
        return log_likelihood(cells, rates, rates, rates, 0.0)
    parents, factor = _parents_at(links, option), np.empty((ENTRIES // 2 + 1, ENTRIES // 2))
    degree, size, shares = len(parents), 1 << len(parents), tables[-1, SHARES:]
    effect, newcomer, shape = effect_of(links, tables, values, effects, place), values[node], rows[2]
    _fit_contrast(chain, option, effect, factor)
    for cell in range(len(effect)):
        effect[cell] *= newcomer[cell] - centre
    tried, table, total, prior_share = np.empty(size), np.empty(ENTRIES), -math.inf, 0.0 if joins else 0.35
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
            _draw_contrast(random, factor, tried)
        widened(tables, place, joins, degree, centre, tried, table)
        density = (1 - prior_share) * _contrast_density(factor, tried)
        if not joins:
            normal = table.copy()
            low, high = rescale(normal, degree + 1)
            density += prior_share * math.exp(gate_log_prior(normal, degree + 1, shares)) / (high - low) ** 3
        weight = settle(links, tables, place, table, degree + 1, NO)
        if weight > -math.inf:
            evaluate(tried, parents, values, shape)
            weight += log_likelihood(cells, rates, effect, shape, 1.0) - math.log(density * TRIES)
            weight -= tables[place, LOG_PRIOR] if joins else 0.0
            total = max(total, weight) + math.log1p(math.exp(-abs(total - weight)))
            if not given and math.log(random.random()) < weight - total:
                for entry in range(size):
                    contrast[entry] = tried[entry]
    return total


@compiled
def exchange(chain: Chain, random: np.random.Generator, used: int) -> None:
    """Offer the place of the input `used` to idle inputs, one after another, either way up."""
    links, tables, values, effects, rows, cells = chain
    rates, shape, table = values[-1], rows[0], np.empty(ENTRIES)
    inputs, gate, fit, changed = len(links) // 2, links[used, CHILD], math.nan, False
    effect = effects[0]
    for _ in range(min(inputs, 12)):
        other, inverted = int(random.random() * inputs), random.random() < 0.5
        if links[other, CHILD] != NONE:
            continue
        if changed or math.isnan(fit):
            effect, changed = effect_of(links, tables, values, effects, used), False
            fit = log_likelihood(cells, rates, rates, rates, 0.0)
        before, after = values[used], values[other]
        for cell in range(len(shape)):
            shape[cell] = abs(inverted - after[cell]) - before[cell]
        if math.log(random.random()) < log_likelihood(cells, rates, effect, shape, 1.0) - fit:
            absorb(links, tables, used, 1.0 * inverted, 1.0 - inverted, table)
            for entry in range(1 << links[gate, DEGREE]):
                tables[gate, entry] = table[entry]
            relink(links, used, other)
            refresh(links, tables, values, gate)
            used, changed = other, True


@compiled
def _parents_at(links: Ints, option: int) -> Ints:
    return parents_of(links, option // 2) if option % 2 else np.full(1, option // 2)


@compiled
def _fit_contrast(chain: Chain, option: int, effect: Floats, factor: Floats) -> float:
    """The Gaussian log evidence. `factor` gets the Cholesky factor, and under it the whitened estimate."""
    links, _, values, _, rows, _ = chain
    degree = links[option // 2, DEGREE] if option % 2 else 1
    size, evidence = 1 << degree, 0.0
    if degree == 1:
        paired_equations(rows, effect, values[option // 2], factor)
    else:
        setting_weights(parents_of(links, option // 2), values, effect, rows[4:])
        normal_equations(rows, rows[4:], size, factor)
    for column in range(size):
        for row in range(column, size + 1):
            rest = factor[row, column]
            for earlier in range(column):
                rest -= factor[row, earlier] * factor[column, earlier]
            if row == column:
                factor[row, column] = math.sqrt(max(rest, 0.0) + RIDGES[degree])
            else:
                factor[row, column] = rest / factor[column, column]
        evidence += 0.5 * factor[size, column] ** 2 + math.log(math.sqrt(RIDGES[degree]) / factor[column, column])
    return evidence


@compiled
def _draw_contrast(random: np.random.Generator, factor: Floats, out: Floats) -> None:
    """Student's t with four degrees of freedom about the estimate: the true likelihood has heavier tails."""
    size, spread = len(out), math.sqrt(-2 / math.log(random.random() * random.random()))
    for row in range(size - 1, -1, -1):
        rest = factor[size, row] + spread * random.standard_normal()
        for later in range(row + 1, size):
            rest -= factor[later, row] * out[later]
        out[row] = rest / factor[row, row]


@compiled
def _contrast_density(factor: Floats, contrast: Floats) -> float:
    size, distance = len(contrast), 0.0
    density = math.gamma(2 + size / 2) / (4 * math.pi) ** (size / 2)
    for row in range(size):
        whitened = -factor[size, row]
        for later in range(row, size):
            whitened += factor[later, row] * contrast[later]
        distance += whitened**2
        density *= factor[row, row]
    return float(density * (1 + distance / 4) ** (-2 - size / 2))
