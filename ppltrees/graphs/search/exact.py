"""The exact posterior over acyclic graphs, by inclusion and exclusion over their sources, in O(n 3^n).

The sum is that of Tian and He (2009), and the draws are those of Talvitie, Vuoksenmaa and Koivisto (2019).

Sets of variables are bit masks. Every term is divided by the sum that it is part of, so all lie between -1 and 1.
"""

import math

import numpy as np

from ppltrees.base.arrays import Floats, Ints
from ppltrees.base.compiling import compiled
from ppltrees.base.progress import report
from ppltrees.graphs.parent_sets import Parents, from_adjacency, from_membership
from ppltrees.graphs.scores.weights import FamilyWeights

MAX_EXACT_VARIABLES = 16


def exact_posterior(scores: FamilyWeights, draws: int, random: np.random.Generator) -> tuple[Floats, Parents, Parents]:
    """The probability of each edge, (cause, effect), independent draws of the graph, and the best of those."""
    weights, required = all_family_weights(scores), scores.constraints.required
    weights -= weights.max(axis=1, keepdims=True)
    size = len(weights)
    within = weights.copy()  # The total weight of a variable's parent sets within each set.
    for bit in range(size):
        halves = within.reshape(size, -1, 2, 1 << bit)
        np.logaddexp(halves[:, :, 0], halves[:, :, 1], out=halves[:, :, 1])
    completions = _completions(within)
    masks = _draw(weights, within, completions, draws, random)
    adjacency = (masks[:, None, :] >> np.arange(size)[:, None] & 1).astype(bool)
    probabilities = np.where(required, 1.0, _edge_probabilities(within, completions).clip(0, 1))
    graphs = from_adjacency(adjacency)
    return probabilities, graphs, graphs[weights[np.arange(size), masks].sum(axis=1).argmax()]


def all_family_weights(scores: FamilyWeights) -> Floats:
    """(variables, sets): the log weight of each parent set."""
    size, constraints, estimated = scores.size, scores.constraints, scores.estimated
    weights, bits = np.full((size, 1 << size), -np.inf), 1 << np.arange(size)
    optional = (constraints.allowed & ~constraints.required).T
    children, held, lowest = np.arange(size), constraints.required.T, np.zeros(size, dtype=np.int64)
    # Each set is reached once, by adding its optional parents in rising order.
    for done in range(size):
        report("Scoring parent sets", done, size)
        onward = optional[children] & (np.arange(size) >= lowest[:, None])
        found = scores.neighbours(children, from_membership(held), onward & ~estimated[children, None])
        weights[children, held @ bits] = found[np.arange(len(children)), children]
        base, added = np.nonzero(onward & (np.isfinite(found) | estimated[children, None]))
        children, held, lowest = children[base], held[base] | (np.arange(size) == added[:, None]), added + 1
        weights[children, held @ bits] = found[base, added]
        growing = (added < size - 1) | estimated[children]
        children, held, lowest = children[growing], held[growing], lowest[growing]
        if not len(children):
            break
    return weights


@compiled
def _pick(odds: Floats, count: int, uniform: float) -> int:
    """One of the first `count` positions, in proportion to `odds`; 0 if none is positive."""
    total = 0.0
    for each in range(count):
        total += max(odds[each], 0.0)
    left = uniform * total
    for each in range(count):
        left -= max(odds[each], 0.0)
        if left < 0:
            return each
    return 0


@compiled
def _layers(within: Floats, completions: Floats, placed: int, sets: Ints, terms: Floats, signs: Floats) -> int:
    """For each set outside `placed`, the log weight of the completions in which all its members come next."""
    sets[0], terms[0], signs[0], count = 0, 0.0, -1.0, 1
    for variable in range(len(within)):
        if not placed >> variable & 1:
            for each in range(count):
                sets[count + each] = sets[each] | 1 << variable
                terms[count + each] = terms[each] + within[variable, placed]
                signs[count + each] = -signs[each]
            count *= 2
    for each in range(count):
        terms[each] += completions[placed | sets[each]]
    return count


@compiled
def _completions(within: Floats) -> Floats:
    """For each set, the log weight of all acyclic ways to give parents to the variables outside it."""
    total = within.shape[1]
    completions, sets, terms, signs = np.zeros(total), np.empty(total, np.int64), np.empty(total), np.empty(total)
    for placed in range(total - 2, -1, -1):
        count, peak, mass = _layers(within, completions, placed, sets, terms, signs), -np.inf, 0.0
        for each in range(1, count):
            peak = max(peak, terms[each])
        for each in range(1, count):
            mass += signs[each] * math.exp(terms[each] - peak)
        completions[placed] = peak + math.log(mass)
    return completions


@compiled
def _edge_probabilities(within: Floats, completions: Floats) -> Floats:
    """The derivative of the log evidence with respect to each edge's log weight."""
    size, total = within.shape
    sets, terms, signs = np.empty(total, np.int64), np.empty(total), np.empty(total)
    ancestral, probabilities = np.zeros(total), np.zeros((size, size))
    ancestral[0] = 1.0
    for placed in range(total - 1):
        count = _layers(within, completions, placed, sets, terms, signs)
        for each in range(1, count):
            terms[each] = ancestral[placed] * signs[each] * math.exp(terms[each] - completions[placed])
            ancestral[placed | sets[each]] += terms[each]
        for effect in range(size):
            if placed >> effect & 1 or within[effect, placed] == -np.inf:
                continue
            share = 0.0
            for each in range(1, count):
                share += terms[each] * (sets[each] >> effect & 1)
            for cause in range(size):
                without = within[effect, placed & ~(1 << cause)]
                probabilities[cause, effect] -= share * math.expm1(without - within[effect, placed])
    return probabilities


@compiled
def _draw(weights: Floats, within: Floats, completions: Floats, draws: int, random: np.random.Generator) -> Ints:
    """Layer by layer: each variable has its parents in earlier layers, and at least one in the last."""
    size, total = within.shape
    sets, terms, signs = np.empty(total, np.int64), np.empty(total), np.empty(total)
    masks = np.zeros((draws, size), np.int64)
    for draw in range(draws):
        placed = last = 0
        while placed < total - 1:
            count, bit = _layers(within, completions, placed, sets, terms, signs), 1
            for each in range(count):
                terms[each] = math.exp(terms[each] - completions[placed])
            for variable in range(size):
                if not placed >> variable & 1:
                    gap = within[variable, placed & ~last] - within[variable, placed]
                    meets_last = 1.0 if placed == 0 else -math.expm1(gap) if gap < 0 else 0.0
                    for block in range(0, count, 2 * bit):
                        for each in range(block, block + bit):
                            terms[each] -= terms[each + bit]
                            terms[each + bit] *= meets_last
                    bit *= 2
            terms[0] = 0.0
            layer = sets[_pick(terms, count, random.random())]
            for variable in range(size):
                if layer >> variable & 1 and placed:
                    count, subset = 0, placed
                    while subset:
                        if subset & last:
                            sets[count] = subset
                            terms[count] = math.exp(weights[variable, subset] - within[variable, placed])
                            count += 1
                        subset = (subset - 1) & placed
                    masks[draw, variable] = sets[_pick(terms, count, random.random())]
                elif layer >> variable & 1:
                    masks[draw, variable] = 0
            # Rounding can lead, all but never, to a state with no way on. The draw then starts again.
            placed, last = (placed | layer, layer) if layer else (0, 0)
    return masks
