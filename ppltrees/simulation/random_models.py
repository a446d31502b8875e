"""Random models: the trees of the PAC paper and the networks of the CRN paper."""

import numpy as np

from ppltrees.base.arguments import whole_number
from ppltrees.base.errors import LimitError
from ppltrees.base.seeds import Seed, generator
from ppltrees.scm.builders import binary
from ppltrees.scm.mechanisms.base import check_table_size
from ppltrees.scm.network import Network
from ppltrees.scm.trees.tree import CausalTree
from ppltrees.simulation.signed_sums import SignedSums

MAX_RANDOM_VARIABLES = 2**17


def random_tree(depth: int = 4, degree: int = 2, seed: Seed = 0, *, every_parent_matters: bool = False) -> CausalTree:
    """A full tree with uniform inputs, whose table entries are uniform on (0, 0.1) and (0.9, 1).

    With `every_parent_matters`, a table is redrawn until each parent can move it from one band to the other.
    """
    whole_number("depth", depth, 1)
    check_table_size("y", (2,) * (min(whole_number("degree", degree, 2), 64) + 1))
    if degree ** min(depth, 64) > MAX_RANDOM_VARIABLES:
        raise LimitError(f"depth {depth} and degree {degree} pass the limit of {MAX_RANDOM_VARIABLES:,} inputs")
    random = generator(seed)
    variables = [binary(f"x{number}") for number in range(degree**depth)]
    for first in range(0, degree * (degree**depth - 1) // (degree - 1), degree):
        while True:
            high = random.random((2,) * degree) < 0.5
            if not every_parent_matters or all(np.diff(high, axis=axis).any() for axis in range(degree)):
                break
        table = 0.9 * high + random.uniform(0, 0.1, high.shape)
        name = "y" if first + degree == len(variables) else f"h{first // degree + 1}"
        variables.append(binary(name, [parent.name for parent in variables[first : first + degree]], table))
    return CausalTree(variables)


def random_network(
    size: int = 5,
    seed: Seed = 0,
    *,
    edge_probability: float = 0.5,
    sharpness: float = 5.0,
    bias: str = "range",
) -> Network:
    """Binary variables in causal order, each a sigmoid of a signed sum of its parents' values, -1 or +1.

    With d parents the bias is uniform on the integers from -|d - 1| to |d - 1|; `bias="ends"` draws only
    those two, as the paper prints it.
    """
    if whole_number("size", size, 1) > MAX_RANDOM_VARIABLES:
        raise LimitError(f"size {size:,} passes the limit of {MAX_RANDOM_VARIABLES:,} variables")
    prior, families = SignedSums(edge_probability, sharpness, bias), []
    # Every family is checked before any table is built, so that a refusal is quick.
    for child, (weights, offsets) in enumerate(prior.draw(1, size, generator(seed))):
        parents = np.flatnonzero(weights[0])
        check_table_size(f"x{child}", (2,) * (len(parents) + 1))
        families.append((child, parents, weights[0, parents], offsets[0]))
    return Network(prior.variable(*family) for family in families)
