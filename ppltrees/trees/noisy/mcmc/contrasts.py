"""What a loose node would do at a place in the tree, by weighted least squares.

With the rest of the tree fixed, its effect there is linear in a few unknowns, the contrast: one for each setting of
the nodes beside it. The estimate only guides proposals. A move is accepted on the exact likelihood.
"""

import math

import numpy as np

from ppltrees.base.arrays import Floats
from ppltrees.trees.noisy.mcmc.chain import Scratch
from ppltrees.trees.noisy.mcmc.kernels import Reals, kernel, on_stack
from ppltrees.trees.noisy.mcmc.nodes import ENTRIES, Nodes, Place
from ppltrees.trees.noisy.mcmc.passes import evaluate

# A fit is a matrix with rows of this length: the Cholesky factor of the precision, and under it the whitened estimate.
WIDTH = ENTRIES // 2
FIT_SIZE = WIDTH * (WIDTH + 1)
# The precision of a rough prior on each entry of a contrast, by how many nodes are beside the newcomer.
RIDGES = (6.0, 0.5, 2.0, 2.0)


@kernel
def fit_contrast(nodes: Nodes, place: Place, values: Reals, effect: Reals, scratch: Scratch, fit: Floats) -> float:
    """Fill `fit`, and return the Gaussian log evidence. `effect` is that of the place on the outcome."""
    degree = nodes[place.node].degree if place.joins else 1
    size, evidence = 1 << degree, 0.0
    if place.joins:
        _joined_equations(nodes, place.node, values, effect, scratch, fit)
    else:
        _paired_equations(values[place.node], effect, scratch.weights, scratch.pulls, fit)
    determinant = 1.0
    for column in range(size):
        for row in range(column, size + 1):
            rest = fit[row * WIDTH + column]
            for earlier in range(column):
                rest -= fit[row * WIDTH + earlier] * fit[column * WIDTH + earlier]
            if row == column:
                fit[row * WIDTH + column] = math.sqrt(max(rest, 0.0) + RIDGES[degree])
            else:
                fit[row * WIDTH + column] = rest / fit[column * WIDTH + column]
        evidence += 0.5 * fit[size * WIDTH + column] ** 2
        determinant *= fit[column * WIDTH + column] ** 2 / RIDGES[degree]
    return float(evidence - 0.5 * math.log(determinant))


@kernel
def draw_contrast(random: np.random.Generator, fit: Floats, size: int, out: Floats) -> None:
    """Student's t with four degrees of freedom about the estimate: the true likelihood has heavier tails."""
    spread = math.sqrt(-2 / math.log((1 - random.random()) * (1 - random.random())))
    for row in range(size - 1, -1, -1):
        rest = fit[size * WIDTH + row] + spread * random.standard_normal()
        for later in range(row + 1, size):
            rest -= fit[later * WIDTH + row] * out[later]
        out[row] = rest / fit[row * WIDTH + row]


@kernel
def contrast_density(fit: Floats, size: int, contrast: Floats) -> float:
    distance, density = 0.0, math.gamma(2 + size / 2) / (4 * math.pi) ** (size / 2)
    for row in range(size):
        whitened = -fit[size * WIDTH + row]
        for later in range(row, size):
            whitened += fit[later * WIDTH + row] * contrast[later]
        distance += whitened**2
        density *= fit[row * WIDTH + row]
    return float(density * (1 + distance / 4) ** (-2 - size / 2))


@kernel
def _paired_equations(partner: Reals, effect: Reals, weights: Reals, pulls: Reals, out: Floats) -> None:
    """The normal equations for the basis `effect * (1 - partner)`, `effect * partner`, in one pass."""
    off_off = off_on = on_on = off_pull = on_pull = effect.dtype.type(0)
    for cell in range(len(effect)):
        on = effect[cell] * partner[cell]
        off = effect[cell] - on
        off_off += weights[cell] * off * off
        off_on += weights[cell] * off * on
        on_on += weights[cell] * on * on
        off_pull += pulls[cell] * off
        on_pull += pulls[cell] * on
    out[0], out[WIDTH], out[WIDTH + 1] = off_off, off_on, on_on
    out[2 * WIDTH], out[2 * WIDTH + 1] = off_pull, on_pull


@kernel
def _joined_equations(nodes: Nodes, gate: int, values: Reals, effect: Reals, scratch: Scratch, out: Floats) -> None:
    """The normal equations for `effect` times the chance of each setting of the gate's parents."""
    size, unit, basis = 1 << nodes[gate].degree, on_stack(ENTRIES, np.float64), scratch.basis
    for row in range(size):
        for entry in range(size):
            unit[entry] = entry == row
        evaluate(unit, nodes[gate].parents[:], nodes[gate].degree, values, effect, basis[row])
        for column in range(row + 1):
            first, second, product, pull = basis[row], basis[column], effect.dtype.type(0), effect.dtype.type(0)
            for cell in range(len(effect)):
                product += scratch.weights[cell] * first[cell] * second[cell]
                pull += scratch.pulls[cell] * first[cell]
            out[row * WIDTH + column], out[size * WIDTH + row] = product, pull
