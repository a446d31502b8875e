"""Random models and brute-force answers for the tests."""

from itertools import product

import numpy as np
import pandas as pd

import ppltrees as pt
from ppltrees.scm.builders import parent_settings


def mixed_network(seed, size=6):
    """Two to four states a variable, declared out of causal order."""
    random = np.random.default_rng(seed)
    sizes, variables = random.integers(2, 5, size), []
    for child in range(size):
        parents = random.permutation(np.flatnonzero(random.random(child) < 0.5))
        table = random.dirichlet(np.ones(sizes[child]), int(np.prod(sizes[parents])))
        states = [f"s{state}" for state in random.permutation(sizes[child])]
        variables.append(pt.categorical(f"v{child}", states, [f"v{parent}" for parent in parents], table))
    return pt.Network(variables[each] for each in random.permutation(size))


def enumerated(network, variable, do=None, given=None):
    """A distribution by summing the whole joint table."""
    do, given = network.state_indices(do), network.state_indices(given)
    totals = np.zeros(len(network.variable(variable).states))
    for states in product(*(range(len(each.states)) for each in network.variables.values())):
        world = dict(zip(network.names, states, strict=True))
        if all(world[name] == state for name, state in (*do.items(), *given.items())):
            factors = [
                each.table[(*(world[parent] for parent in each.parents), world[name])]
                for name, each in network.variables.items()
                if name not in do
            ]
            totals[world[variable]] += np.prod(factors)
    return totals / totals.sum()


def every_setting(inputs):
    return pd.DataFrame(parent_settings(len(inputs)), columns=list(inputs))


def uniform_settings(inputs, rows, seed=0):
    return pd.DataFrame(np.random.default_rng(seed).integers(2, size=(rows, len(inputs))), columns=list(inputs))


def chain(length, seed=0):
    random = np.random.default_rng(seed)
    links = ["x0", *(f"g{number}" for number in range(1, length))]
    return pt.CausalTree(
        pt.binary(links[number], [links[number - 1], f"x{number}"], np.abs([0, 1, 1, 0] - random.random(4) / 1e4))
        for number in range(1, length)
    )
