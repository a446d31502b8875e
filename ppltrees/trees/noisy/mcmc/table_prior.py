"""The default prior on tables.

A gate's table is in normal form: its least entry is 0 and its greatest 1. It is of one of three kinds: soft, with
the other entries uniform, or a logic gate in which every parent matters, blurred very little or a little. The
`shares` of the kinds are learned from the whole tree. The two rates of the outcome, with the top gate off and on,
have Jeffreys' prior.
"""

import math

import numpy as np

from ppltrees.base.arrays import Floats
from ppltrees.base.compiling import compiled

BLURS = (0.004, 0.07)
# The Dirichlet prior on the shares of soft gates, then of each blur. Whole numbers, to draw it from uniforms.
KIND_WEIGHTS = (1, 1, 3)
# By degree: the Boolean functions that depend on all of their arguments.
LOGIC_GATES = (2, 2, 10, 218, 64594)
BLUR_MASSES = tuple(blur * (1 - math.exp(-0.5 / blur)) for blur in BLURS)


@compiled
def is_logic_gate(table: Floats, degree: int) -> bool:
    """Whether every parent matters once the entries are rounded."""
    for position in range(degree):
        matters = False
        for entry in range(1 << degree):
            matters |= (table[entry] > 0.5) != (table[entry ^ (1 << position)] > 0.5)
        if not matters:
            return False
    return True


@compiled
def gate_log_prior(table: Floats, degree: int, shares: Floats) -> float:
    """The density of the entries besides the 0 and the 1. A table and its complement count as one gate."""
    size = 1 << degree
    density = shares[0] / (size * (size - 1))
    if is_logic_gate(table, degree):
        blurred, ones = 0.0, 0
        for entry in range(size):
            blurred += min(table[entry], 1 - table[entry])
            ones += table[entry] > 0.5
        for kind in range(len(BLURS)):
            share = shares[1 + kind] / (LOGIC_GATES[degree] * ones * (size - ones))
            density += share * math.exp(-blurred / BLURS[kind]) / BLUR_MASSES[kind] ** (size - 2)
    return math.log(2 * density)


@compiled
def rates_log_prior(table: Floats, degree: int) -> float:
    product = 1.0
    for entry in range(1 << degree):
        if not 0 < table[entry] < 1:
            return -math.inf
        product *= math.pi**2 * table[entry] * (1 - table[entry])
    return -0.5 * math.log(product)


@compiled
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


@compiled
def draw_shares(random: np.random.Generator, out: Floats) -> None:
    total = 0.0
    for kind in range(len(out)):
        out[kind] = 0.0
        for _ in range(KIND_WEIGHTS[kind]):
            out[kind] -= math.log(1 - random.random())
        total += out[kind]
    for kind in range(len(out)):
        out[kind] /= total
