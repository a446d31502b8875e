"""Metropolis-Hastings moves on one table, with the structure fixed."""

import math

import numpy as np

from ppltrees.base.arrays import Floats, Ints
from ppltrees.base.compiling import compiled
from ppltrees.trees.noisy.mcmc.chain import (
    CHILD,
    DEGREE,
    ENTRIES,
    LOG_PRIOR,
    NONE,
    SHARES,
    Chain,
    effect_of,
    evaluate,
    parents_of,
    refresh,
    rescale,
    settle,
)
from ppltrees.trees.noisy.mcmc.likelihood import log_likelihood, mean_over_trials, slope_and_curvature
from ppltrees.trees.noisy.mcmc.table_prior import draw_gate, draw_shares, gate_log_prior

# A step is as long as the likelihood allows, up to one of these: the prior has detail at every scale.
LONGEST_STEPS = (0.005, 0.05, 0.05, 0.5, 0.5)


@compiled
def update_table(chain: Chain, random: np.random.Generator, gate: int, climb: bool) -> float:
    """Move the table of `gate`, and return the log likelihood. With `climb`, every improvement is taken."""
    links, tables, values, effects, rows, cells = chain
    parents, degree, rates, shape = parents_of(links, gate), links[gate, DEGREE], values[-1], rows[0]
    effect, fit = effect_of(links, tables, values, effects, gate), log_likelihood(cells, rates, rates, rates, 0.0)
    direction, table, centres = np.empty(ENTRIES), np.empty(ENTRIES), np.empty(degree)
    for position in range(degree):
        centres[position] = mean_over_trials(cells, values[parents[position]])
    is_gate = links[gate, CHILD] != NONE
    if is_gate:
        correction = _redraw(random, tables[gate], degree, tables[-1, SHARES:], table)
        for entry in range(1 << degree):
            direction[entry] = table[entry] - tables[gate, entry]
        evaluate(direction, parents, values, shape)
        proposed = log_likelihood(cells, rates, effect, shape, 1.0)
        if math.log(random.random()) < proposed - fit + correction:
            fit = proposed
            settle(links, tables, gate, table, degree, is_gate)
            _advance(rates, effect, shape, 1.0, 1.0)
    for _ in range(1 << degree):
        _pick_direction(random, centres, direction)
        evaluate(direction, parents, values, shape)
        least = LONGEST_STEPS[int(random.random() * len(LONGEST_STEPS))] ** -2
        # Newton's step is nearly a Gibbs update when trials are many, but is refused far from the mode.
        drift = 1.0 if climb or random.random() < 0.7 else 0.0
        slope, curvature = slope_and_curvature(cells, rates, effect, shape, 0.0)
        precision, noise = curvature + least, random.standard_normal()
        step = drift * slope / precision + noise / math.sqrt(precision)
        keep, span = False, 1.0
        for _ in range(2):
            for entry in range(1 << degree):
                table[entry] = tables[gate, entry] + step * direction[entry]
            if is_gate:
                low, high = rescale(table.copy(), degree)
                span = high - low
            ratio = settle(links, tables, gate, table, degree, keep) - tables[gate, LOG_PRIOR] - math.log(span)
            if keep or ratio == -math.inf:
                break
            proposed = log_likelihood(cells, rates, effect, shape, step)
            slope, curvature = slope_and_curvature(cells, rates, effect, shape, step)
            back = curvature * span**2 + least
            miss = step / span + drift * slope * span / back
            hastings = 0.5 * (math.log(back / precision) - back * miss**2 + noise**2)
            keep = math.log(random.random()) < ratio + proposed - fit + (max(hastings, 0.0) if climb else hastings)
            if not keep:
                break
            fit = proposed
            _advance(rates, effect, shape, step, span)
    refresh(links, tables, values, gate)
    return fit


@compiled
def update_shares(links: Ints, tables: Floats, random: np.random.Generator) -> None:
    """Offer the prior new shares for the kinds of gate."""
    shares, log_priors, ratio = tables[-1, SHARES:].copy(), np.zeros(len(links)), 0.0
    draw_shares(random, shares)
    for gate in range(len(links) - 1):
        if links[gate, DEGREE]:
            log_priors[gate] = gate_log_prior(tables[gate], links[gate, DEGREE], shares)
            ratio += log_priors[gate] - tables[gate, LOG_PRIOR]
    if math.log(random.random()) < ratio:
        for gate in range(len(links) - 1):
            tables[gate, LOG_PRIOR] = log_priors[gate]
        for kind in range(len(shares)):
            tables[-1, SHARES + kind] = shares[kind]


@compiled
def _advance(rates: Floats, effect: Floats, shape: Floats, step: float, span: float) -> None:
    for cell in range(len(rates)):
        rates[cell] += step * effect[cell] * shape[cell]
        effect[cell] *= span


@compiled
def _pick_direction(random: np.random.Generator, centres: Floats, out: Floats) -> None:
    """A product over the parents of: only when off, only when on, always, or a contrast that keeps the mean."""
    out[0] = 1.0
    for position in range(len(centres)):
        kind = int(random.random() * 4)
        off = (1.0, 0.0, 1.0, -centres[position])[kind]
        on = (0.0, 1.0, 1.0, 1 - centres[position])[kind]
        for entry in range((1 << position) - 1, -1, -1):
            out[2 * entry + 1] = out[entry] * on
            out[2 * entry] = out[entry] * off


@compiled
def _redraw(random: np.random.Generator, table: Floats, degree: int, shares: Floats, out: Floats) -> float:
    """A table from the prior, or this one blurred more or less. Returns the log ratio without the likelihood."""
    if random.random() < 0.4:
        draw_gate(random, degree, shares, out)
        return 0.0
    log_factor, possible = 1.5 * random.standard_normal(), True
    for entry in range(1 << degree):
        distance = min(table[entry], 1 - table[entry]) * math.exp(log_factor)
        out[entry] = 1 - distance if table[entry] > 0.5 else distance
        possible &= distance < 0.5
    if not possible:
        return -math.inf
    return gate_log_prior(out, degree, shares) - float(table[LOG_PRIOR]) + ((1 << degree) - 2) * log_factor
