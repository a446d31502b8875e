"""Random designs of experiments on a network, and what each leaves undecided about its graph."""

import numpy as np

from ppltrees.base.arrays import Bools, Floats, Ints
from ppltrees.scm.network import Network
from ppltrees.scm.program import NOT_FORCED, sample_network
from ppltrees.simulation.equivalence import walk_equivalents
from ppltrees.simulation.varied_networks import log_uniform


def adjacency(network: Network) -> Bools:
    """(cause, effect), in the order of `network.names`."""
    position = {name: at for at, name in enumerate(network.names)}
    edges = np.zeros((len(position), len(position)), dtype=bool)
    for cause, effect in network.edges:
        edges[position[cause], position[effect]] = True
    return edges


def run_design(network: Network, intervened: Bools, random: np.random.Generator, uneven: bool = False) -> Ints:
    """State indices, (rows, variables), with the `intervened` cells set: evenly, or mostly to a few states."""
    forced = {}
    for position in np.flatnonzero(intervened.any(axis=0)):
        name, rows = network.names[position], np.flatnonzero(intervened[:, position])
        states = len(network.variables[name].states)
        chances = random.dirichlet(np.full(states, log_uniform(0.02, 2, random))) if uneven else None
        forced[name] = np.full(len(intervened), NOT_FORCED, dtype=np.int16)
        forced[name][rows] = random.choice(states, len(rows), p=chances)
    return np.stack(list(sample_network(network, len(intervened), forced, random).values()), axis=1)


def random_design(rows: int, size: int, random: np.random.Generator) -> Bools:
    """Which cells are set: none; one variable a row, from all or from some; or several at once."""
    style = random.choice(["none", "all", "some", "several"], p=[0.18, 0.47, 0.25, 0.1])
    conditions = np.eye(size, dtype=bool)
    if style == "some":
        conditions = random.permutation(conditions)[: int(log_uniform(1, size + 1, random))]
    elif style == "several":
        count = int(log_uniform(1, 4 * size, random))
        conditions = random.random((count, size)) < min(0.5, random.uniform(1, 4) / size)
    chances = random.dirichlet(np.full(len(conditions), 2.0)) if random.random() < 0.3 else None
    share = 0.0 if style == "none" else min(1.0, random.uniform(0.03, 1.1))
    treated = random.random((rows, 1)) < share
    return np.asarray(conditions[random.choice(len(conditions), rows, p=chances)] & treated)


def equivalent_edges(edges: Bools, intervened: Bools, random: np.random.Generator) -> Floats:
    """Each edge's share of the graphs that this design cannot tell from `edges`, by a walk among them.

    Those graphs are linked by reversals of an edge whose ends have the same other parents and are set in the same rows.
    """
    regimes = np.unique(np.packbits(intervened, axis=0).T, axis=0, return_inverse=True)[1].ravel()
    return walk_equivalents(edges.copy(), regimes[:, None] == regimes, random)
