"""Graphs as arrays: a row of parents for each variable, largest first and padded with NO_PARENT."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ppltrees.base.arrays import Bools, Ints
from ppltrees.graphs.prior import MAX_PARENTS

NO_PARENT = -1

Parents = NDArray[np.int16]


def in_order(parents: Ints) -> Parents:
    return np.ascontiguousarray(np.sort(parents, axis=-1)[..., ::-1], dtype=np.int16)


def from_adjacency(adjacency: Bools) -> Parents:
    """(..., cause, effect) to (..., effect, parents)."""
    width = max(MAX_PARENTS, int(adjacency.sum(axis=-2).max()))
    parents = np.full((*adjacency.shape[:-1], width), NO_PARENT, dtype=np.int16)
    *families, causes = np.nonzero(np.swapaxes(adjacency, -1, -2))
    family = np.ravel_multi_index(families, adjacency.shape[:-1])
    parents.reshape(-1, width)[family, np.arange(len(family)) - np.searchsorted(family, family)] = causes
    return in_order(parents)


def edge_shares(parents: Parents) -> NDArray[np.float64]:
    """(cause, effect): the share of the graphs (..., effect, parents) that hold each edge."""
    size = parents.shape[-2]
    graphs = parents.reshape(-1, size, parents.shape[-1])
    counts = [np.bincount(graphs[:, child].ravel() + 1, minlength=size + 1)[1:] for child in range(size)]
    return np.stack(counts, axis=1) / len(graphs)


def members(parents: Ints) -> tuple[int, ...]:
    """One row's parents, smallest first."""
    return tuple(parent for parent in parents.tolist()[::-1] if parent != NO_PARENT)


def scrambled(numbers: Ints) -> NDArray[np.uint64]:
    """Fixed 64-bit keys, whose sums identify sets."""
    return pd.util.hash_array(np.asarray(numbers, dtype=np.int64).ravel() + 2).reshape(np.shape(numbers))


def family_keys(children: Ints, parents: Parents, variables: int) -> NDArray[np.uint64]:
    keys = scrambled(np.arange(2 * variables + 1))
    return keys[variables + children] + keys[parents].sum(axis=-1)  # type: ignore[no-any-return]


def distinct_families(parents: Parents) -> tuple[Ints, Parents, NDArray[Any]]:
    """The children and parents of the families in some graphs, and where in those each graph's families are."""
    size = parents.shape[-2]
    keys = family_keys(np.arange(size), parents, size)
    _, first, positions = np.unique(keys.ravel(), return_index=True, return_inverse=True)
    return first % size, parents.reshape(-1, parents.shape[-1])[first], positions.reshape(keys.shape)


def causal_order(parents: Parents) -> list[int] | None:
    """The variables with causes before effects, or None if the graph has a cycle."""
    placed = np.zeros(len(parents) + 1, dtype=bool)
    placed[NO_PARENT] = True
    order: list[int] = []
    while len(ready := np.flatnonzero(placed[parents].all(axis=1) & ~placed[:-1])):
        placed[ready] = True
        order += ready.tolist()
    return order if len(order) == len(parents) else None
