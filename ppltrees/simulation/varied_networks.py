"""A broad prior over networks of tables. Its numbers are that prior itself, chosen to be wide and fitted to nothing."""

import math
from collections.abc import Callable

import numpy as np

from ppltrees.base.arrays import Floats, Ints
from ppltrees.scm.network import Network
from ppltrees.scm.variable import Variable
from ppltrees.simulation.varied_graphs import Families, log_uniform, sparse_families

# A larger table could not be learned from the rows that training draws.
MOST_CELLS = 2500

Shape = tuple[int, ...]
Mechanism = Callable[[Shape, float, np.random.Generator], Floats]


def varied_network(size: int, random: np.random.Generator) -> Network:
    """Discrete variables in causal order."""
    states = state_counts(size, random)
    return Network(table_variables(states, sparse_families(size, random), random))


def table_variables(states: list[int], families: Families, random: np.random.Generator) -> list[Variable]:
    """Each network has its own blend of mechanisms and level of noise. A family too large loses its last parents."""
    size = len(states)
    blend = random.dirichlet(np.array(list(MECHANISMS.values())) * log_uniform(0.5, 12, random))
    kinds = random.choice(len(MECHANISMS), size, p=blend)
    noise = log_uniform(0.2, 3, random) * np.exp(random.normal(0, random.uniform(0.1, 0.8), size))
    skew = random.choice([0.0, 0.3, 0.8], p=[0.45, 0.35, 0.2])
    mechanisms, variables = list(MECHANISMS), []
    for child, parents in enumerate(families):
        while math.prod(states[parent] for parent in parents) * states[child] > MOST_CELLS:
            parents = parents[:-1]
        shape = (*(states[parent] for parent in parents), states[child])
        if parents:
            weights = mechanisms[kinds[child]](shape, noise[child], random)
        else:
            weights = _dirichlet(shape, log_uniform(0.8, 10, random), random) + 0.01
        if random.random() < skew:
            weights = weights * np.exp(random.normal(0, 1 if parents else 1.5, shape[-1]))
        table = weights / weights.sum(axis=-1, keepdims=True)
        variables.append(Variable(f"x{child}", tuple(range(shape[-1])), tuple(f"x{each}" for each in parents), table))
    return variables


def state_counts(size: int, random: np.random.Generator) -> list[int]:
    style = random.choice(["binary", "equal", "few", "many"], p=[0.22, 0.16, 0.47, 0.15])
    if style == "binary":
        counts = np.full(size, 2)
    elif style == "equal":
        counts = np.full(size, 3 if random.random() < 0.5 else int(log_uniform(3, 14, random)))
    elif style == "few":
        counts = 2 + random.binomial(4, random.uniform(0.08, 0.5), size)
    else:
        counts = np.exp(random.uniform(math.log(2), math.log(random.uniform(7, 22)), size)).astype(int)
    return [max(2, int(count)) for count in counts]


def _dirichlet(shape: Shape, concentration: float, random: np.random.Generator) -> Floats:
    draws = random.standard_gamma(concentration, shape) + 1e-100
    return np.asarray(draws / draws.sum(axis=-1, keepdims=True))


def _softmax(logits: Floats) -> Floats:
    return np.asarray(np.exp(logits - logits.max(axis=-1, keepdims=True)))


def _along(axis: int, values: Floats | Ints, shape: Shape) -> Floats:
    """A parent's values, or its rows of values, shaped to broadcast against the table."""
    return values.astype(float).reshape(*(-1 if each == axis else 1 for each in range(len(shape) - 1)), values[0].size)


def _levels(shape: Shape, random: np.random.Generator) -> list[Floats]:
    """Each parent's states on a scale from 0 to 1, rising or falling."""
    levels = []
    for axis, count in enumerate(shape[:-1]):
        scale = np.linspace(0, 1, count) ** math.exp(random.normal(0, 0.4))
        levels.append(_along(axis, scale if random.random() < 0.7 else scale[::-1], shape))
    return levels


def _free(shape: Shape, noise: float, random: np.random.Generator) -> Floats:
    return _dirichlet(shape, min(0.45 * noise, 2.5), random)


def _additive(shape: Shape, noise: float, random: np.random.Generator) -> Floats:
    logits = np.zeros(shape) + random.normal(0, 0.7, shape[-1])
    for axis, count in enumerate(shape[:-1]):
        logits += _along(axis, random.normal(0, log_uniform(0.8, 2.5, random), (count, shape[-1])), shape)
    return _softmax(logits / math.sqrt(noise))


def _neural(shape: Shape, noise: float, random: np.random.Generator) -> Floats:
    hidden = np.zeros((*shape[:-1], 8))
    for axis, count in enumerate(shape[:-1]):
        hidden += _along(axis, random.normal(0, 1, (count, 8)), shape)
    return _softmax(np.tanh(hidden) @ random.normal(0, 0.8 / math.sqrt(noise), (8, shape[-1])))


def _ordinal(shape: Shape, noise: float, random: np.random.Generator) -> Floats:
    """Graded states that follow a weighted mean of the parents' grades."""
    shares = random.dirichlet(np.full(len(shape) - 1, 3.0))
    centre = sum(share * level for share, level in zip(shares, _levels(shape, random), strict=True))
    distance = np.abs(centre + random.normal(0, 0.12) - np.linspace(0, 1, shape[-1]))
    return _softmax(-(distance ** random.uniform(1, 2)) * 7 / noise)


def _noisy_maximum(shape: Shape, noise: float, random: np.random.Generator) -> Floats:
    """Each parent may raise the variable on its own: noisy OR, for two states."""
    cumulative = np.ones(shape)
    for level in [np.array(random.beta(0.6, 8 / noise)), *_levels(shape, random)]:
        effect = _dirichlet((shape[-1] - 1,), 1.5, random).cumsum()
        strength = random.beta(2.5, 0.9 * noise) if level.ndim else 1.0
        cumulative *= 1 - strength * level * (1 - np.concatenate([[0], effect]))
    return np.maximum(np.diff(cumulative, axis=-1, prepend=0), 0)


def _rule(shape: Shape, noise: float, random: np.random.Generator) -> Floats:
    """A function of the parents, followed exactly or nearly so."""
    levels = np.stack(np.broadcast_arrays(*_levels(shape, random)))[..., 0]
    style = random.choice(5, p=[0.22, 0.22, 0.22, 0.28, 0.06])
    if style < 3:
        outcome = np.rint((shape[-1] - 1) * (np.min, np.max, np.mean)[style](levels, axis=0)).astype(int)
    elif style == 3:
        outcome = random.permutation(math.prod(shape[:-1])).reshape(shape[:-1]) % shape[-1]
    else:
        outcome = np.indices(shape[:-1]).sum(axis=0) % shape[-1]
    slip = 0.0 if random.random() < 0.15 else min(0.7, noise * log_uniform(0.02, 0.3, random))
    astray = _dirichlet(shape, 1.0, random) if random.random() < 0.5 else 1 / shape[-1]
    return np.asarray((1 - slip) * np.eye(shape[-1])[outcome] + slip * astray)


def _contextual(shape: Shape, noise: float, random: np.random.Generator) -> Floats:
    """A decision tree: some parents matter only in some states of the others."""
    table = _dirichlet(shape, min(0.35 * noise, 2), random)
    for axis in random.permutation(len(shape) - 1)[: max(1, len(shape) - 2)][::-1]:
        shared = random.permutation(shape[axis])[: random.integers(1, shape[axis])]
        np.moveaxis(table, axis, 0)[shared] = _dirichlet(shape[-1:], min(0.25 * noise, 2), random)
    return table


MECHANISMS: dict[Mechanism, float] = {
    _free: 0.22,
    _additive: 0.14,
    _neural: 0.08,
    _ordinal: 0.16,
    _noisy_maximum: 0.12,
    _rule: 0.16,
    _contextual: 0.12,
}
