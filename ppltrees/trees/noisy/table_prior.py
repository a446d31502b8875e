"""The default prior on tables.

A gate's table is in normal form: its least entry is 0 and its greatest 1. It is either soft, with the other
entries uniform, or a logic gate in which every parent matters, blurred a little or very little. The two rates
of the outcome, with the top gate off and on, have Jeffreys' prior.
"""

import math

import numpy as np

from ppltrees.base.arrays import Floats, compiled

SOFT_SHARE = 0.2
BLURS = (0.004, 0.05)
BLUR_SHARES = (0.2, 0.6)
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
def gate_log_prior(table: Floats, degree: int) -> float:
    """The density of the entries besides the 0 and the 1. A table and its complement count as one gate."""
    size = 1 << degree
    density = SOFT_SHARE / (size * (size - 1))
    if is_logic_gate(table, degree):
        blurred, ones = 0.0, 0
        for entry in range(size):
            blurred += min(table[entry], 1 - table[entry])
            ones += table[entry] > 0.5
        for kind in range(len(BLURS)):
            share = BLUR_SHARES[kind] / (LOGIC_GATES[degree] * ones * (size - ones))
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
def draw_gate(random: np.random.Generator, degree: int, out: Floats) -> None:
    size, chance = 1 << degree, random.random()
    soft = chance < SOFT_SHARE
    blur = BLURS[0] if chance < SOFT_SHARE + BLUR_SHARES[0] else BLURS[1]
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
