"""The default prior on tables.

A gate's table is in normal form: its least entry is 0 and its greatest 1. It is of one of three kinds: soft, with
the other entries uniform, or a logic gate in which every parent matters, blurred very little or a little. The
`shares` of the kinds are learned from the whole tree. The outcome's two ends, with the top gate off and on, have
Jeffreys' prior if they are rates, and a wide Cauchy prior if they are scores.
"""

import math
from typing import NamedTuple

import numpy as np

from ppltrees.base.arrays import Floats
from ppltrees.trees.noisy.mcmc.kernels import kernel, on_stack

# The mean distance of a logic gate's entries from 0 and 1: a program's rules, and a noisy OR.
BLURS = (0.004, 0.07)
# The Dirichlet prior on the shares of soft gates, then of each blur. Whole numbers, to draw it from uniforms.
KIND_WEIGHTS = (1, 1, 3)
KINDS = len(KIND_WEIGHTS)
# By degree: the Boolean functions that depend on all of their arguments.
LOGIC_GATES = (2, 2, 10, 218, 64594)
BLUR_MASSES = tuple(blur * (1 - math.exp(-0.5 / blur)) for blur in BLURS)


class TablePrior(NamedTuple):
    shares: Floats
    is_numeric: bool


@kernel
def is_logic_gate(table: Floats, degree: int) -> bool:
    """Whether every parent matters once the entries are rounded."""
    for position in range(degree):
        matters = False
        for entry in range(1 << degree):
            matters |= (table[entry] > 0.5) != (table[entry ^ (1 << position)] > 0.5)
        if not matters:
            return False
    return True


@kernel
def kind_densities(table: Floats, degree: int, shares: Floats, out: Floats) -> float:
    """Each kind's share times its density of the entries besides the 0 and the 1. Returns their sum."""
    size, blurred, ones = 1 << degree, 0.0, 0
    for entry in range(size):
        blurred += min(table[entry], 1 - table[entry])
        ones += table[entry] > 0.5
    total = out[0] = shares[0] / (size * (size - 1))
    is_logic = is_logic_gate(table, degree)
    for kind in range(len(BLURS)):
        out[1 + kind] = 0.0
        if is_logic:
            share = shares[1 + kind] / (LOGIC_GATES[degree] * ones * (size - ones))
            out[1 + kind] = share * math.exp(-blurred / BLURS[kind]) / BLUR_MASSES[kind] ** (size - 2)
        total += out[1 + kind]
    return float(total)


@kernel
def gate_log_prior(table: Floats, degree: int, shares: Floats) -> float:
    """A table and its complement count as one gate, since the child can undo the flip."""
    return math.log(2 * kind_densities(table, degree, shares, on_stack(KINDS, np.float64)))


@kernel
def ends_log_prior(table: Floats, degree: int, is_numeric: bool) -> float:
    """Scores are scaled to lie mostly between 0 and 1, as rates do."""
    density = 1.0
    for entry in range(1 << degree):
        if is_numeric:
            density *= 2 / (math.pi * (1 + (2 * table[entry] - 1) ** 2))
        elif 0 < table[entry] < 1:
            density /= math.pi * math.sqrt(table[entry] * (1 - table[entry]))
        else:
            return -math.inf
    return math.log(density)


@kernel
def draw_gate(random: np.random.Generator, degree: int, shares: Floats, out: Floats) -> None:
    size, chance = 1 << degree, random.random()
    soft = chance < shares[0]
    blur = BLURS[0] if chance < shares[0] + shares[1] else BLURS[1]
    while True:
        for entry in range(size):
            out[entry] = random.random()
        if soft or is_logic_gate(out, degree):
            break
    least = greatest = 0
    for entry in range(size):
        least = entry if out[entry] < out[least] else least
        greatest = entry if out[entry] > out[greatest] else greatest
    for entry in range(size):
        if soft:
            out[entry] = random.random()
        else:
            distance = -blur * math.log(1 - random.random() * (1 - math.exp(-0.5 / blur)))
            out[entry] = 1 - distance if out[entry] > 0.5 else distance
    out[least], out[greatest] = 0.0, 1.0
