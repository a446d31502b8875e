"""Metropolis-Hastings moves on one table, with the structure fixed, and Gibbs steps for the prior's shares."""

import math

import numpy as np

from ppltrees.base.arrays import Floats
from ppltrees.trees.noisy.mcmc.chain import Chain
from ppltrees.trees.noisy.mcmc.kernels import NO, YES, Reals, kernel, on_stack
from ppltrees.trees.noisy.mcmc.likelihood import gain, slope_and_curvature, weighted_mean
from ppltrees.trees.noisy.mcmc.nodes import ENTRIES, OUTCOME, Nodes, settle, span_of
from ppltrees.trees.noisy.mcmc.passes import evaluate, find_effect, refresh
from ppltrees.trees.noisy.mcmc.structure_prior import MAX_DEGREE
from ppltrees.trees.noisy.mcmc.table_prior import KIND_WEIGHTS, KINDS, draw_gate, gate_log_prior, kind_densities

# A step is as long as the likelihood allows, up to one of these: the prior has detail at every scale.
LONGEST_STEPS = (0.005, 0.05, 0.05, 0.5, 0.5)
# Newton's step is nearly a Gibbs update when trials are many, but unlike a plain one it fails far from the mode.
NEWTON_SHARE = 0.7


@kernel
def update_table(chain: Chain, random: np.random.Generator, gate: int, climb: bool) -> None:
    """Move the table of `gate`. With `climb`, every improvement is taken."""
    nodes, values, likelihood, own = chain.nodes, chain.values, chain.likelihood, chain.nodes[gate]
    parents, degree, fitted, shape = own.parents[:], own.degree, values[OUTCOME], chain.scratch.shape
    effect = chain.effects[find_effect(nodes, gate, values, chain.effects)]
    direction, table = on_stack(ENTRIES, np.float64), on_stack(ENTRIES, np.float64)
    centres = on_stack(MAX_DEGREE, np.float64)
    for position in range(degree):
        centres[position] = weighted_mean(likelihood, values[parents[position]])
    if gate != OUTCOME:
        ratio = _redraw(random, nodes, gate, chain.prior.shares, table)
        for entry in range(1 << degree):
            direction[entry] = table[entry] - own.table[entry]
        evaluate(direction, parents, degree, values, effect, shape)
        if math.log(1 - random.random()) < ratio + gain(likelihood, fitted, shape, 1.0):
            settle(nodes, chain.prior, gate, table, degree, YES)
            _advance(fitted, shape, 1.0)
    # Each step that rescales the table changes its effect by the same factor.
    stretch = 1.0
    for _ in range(1 << degree):
        _pick_direction(random, centres, degree, direction)
        for entry in range(1 << degree):
            table[entry] = stretch * direction[entry]
        evaluate(table, parents, degree, values, effect, shape)
        least = LONGEST_STEPS[int(random.random() * len(LONGEST_STEPS))] ** -2
        drift = 1.0 if climb or random.random() < NEWTON_SHARE else 0.0
        slope, curvature = slope_and_curvature(likelihood, fitted, shape, 0.0)
        precision, noise = curvature + least, random.standard_normal()
        step = drift * slope / precision + noise / math.sqrt(precision)
        span = _stepped(nodes, gate, direction, step, table)
        ratio = settle(nodes, chain.prior, gate, table, degree, NO) - own.log_prior - math.log(span)
        if not ratio > -math.inf:
            continue
        # The way back is a step of -step / span along the same direction, in the rescaled table.
        slope, curvature = slope_and_curvature(likelihood, fitted, shape, step)
        back = curvature * span**2 + least
        miss = step / span + drift * slope * span / back
        hastings = 0.5 * (math.log(back / precision) - back * miss**2 + noise**2)
        ratio += gain(likelihood, fitted, shape, step) + (max(hastings, 0.0) if climb else hastings)
        if math.log(1 - random.random()) < ratio:
            _stepped(nodes, gate, direction, step, table)
            settle(nodes, chain.prior, gate, table, degree, YES)
            _advance(fitted, shape, step)
            stretch *= span
    refresh(nodes, gate, values, chain.effects[0])


@kernel
def update_shares(nodes: Nodes, shares: Floats, random: np.random.Generator) -> None:
    """Draw each gate's kind, and then the kinds' shares from their Dirichlet posterior."""
    densities, gammas = on_stack(KINDS, np.float64), on_stack(KINDS, np.float64)
    for kind in range(KINDS):
        gammas[kind] = random.standard_gamma(float(KIND_WEIGHTS[kind]))
    for gate in range(OUTCOME + 1, len(nodes)):
        if nodes[gate].degree:
            left, kind = (
                random.random() * kind_densities(nodes[gate].table[:], nodes[gate].degree, shares, densities),
                0,
            )
            while kind < KINDS - 1 and left > densities[kind]:
                left, kind = left - densities[kind], kind + 1
            gammas[kind] -= math.log(1 - random.random())
    total = 0.0
    for kind in range(KINDS):
        total += gammas[kind]
    for kind in range(KINDS):
        shares[kind] = gammas[kind] / total
    for gate in range(OUTCOME + 1, len(nodes)):
        if nodes[gate].degree:
            nodes[gate].log_prior = gate_log_prior(nodes[gate].table[:], nodes[gate].degree, shares)


@kernel
def _stepped(nodes: Nodes, gate: int, direction: Floats, step: float, out: Floats) -> float:
    """The gate's table after a step, and the factor by which normal form would shrink it."""
    for entry in range(1 << nodes[gate].degree):
        out[entry] = nodes[gate].table[entry] + step * direction[entry]
    return 1.0 if gate == OUTCOME else span_of(out, nodes[gate].degree)


@kernel
def _advance(fitted: Reals, shape: Reals, step: float) -> None:
    size = fitted.dtype.type(step)
    for cell in range(len(fitted)):
        fitted[cell] += size * shape[cell]


@kernel
def _pick_direction(random: np.random.Generator, centres: Floats, degree: int, out: Floats) -> None:
    """A product over the parents of: only when off, only when on, always, or a contrast that keeps the mean."""
    out[0] = 1.0
    for position in range(degree):
        kind = int(random.random() * 4)
        off = (1.0, 0.0, 1.0, -centres[position])[kind]
        on = (0.0, 1.0, 1.0, 1 - centres[position])[kind]
        for entry in range((1 << position) - 1, -1, -1):
            out[2 * entry + 1] = out[entry] * on
            out[2 * entry] = out[entry] * off


@kernel
def _redraw(random: np.random.Generator, nodes: Nodes, gate: int, shares: Floats, out: Floats) -> float:
    """A table from the prior, or this one blurred more or less. Returns the log ratio without the likelihood."""
    table, degree = nodes[gate].table, nodes[gate].degree
    if random.random() < 0.4:
        draw_gate(random, degree, shares, out)
        return 0.0
    # The two blurs are a factor of e^3 apart. The Jacobian is the factor, once for each entry but the 0 and the 1.
    log_factor, possible = 1.5 * random.standard_normal(), True
    for entry in range(1 << degree):
        distance = min(table[entry], 1 - table[entry]) * math.exp(log_factor)
        out[entry] = 1 - distance if table[entry] > 0.5 else distance
        possible &= distance < 0.5
    if not possible:
        return -math.inf
    return float(gate_log_prior(out, degree, shares) - nodes[gate].log_prior + ((1 << degree) - 2) * log_factor)
