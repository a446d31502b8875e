"""Graphs as arrays: a row of parents for each variable, largest first and padded with NO_PARENT to any width."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ppltrees.base.arrays import Bools, Floats, Ints

NO_PARENT = -1
Parents = NDArray[np.int16]


def in_order(parents: Ints) -> Parents:
    return np.ascontiguousarray(np.sort(parents, axis=-1)[..., ::-1], dtype=np.int16)


def padded(parents: Parents, width: int) -> Parents:
    """The same sets in rows of this width, which must be enough for them."""
    if parents.shape[-1] == width:
        return parents
    wider = np.full((*parents.shape[:-1], width), NO_PARENT, dtype=np.int16)
    wider[..., : parents.shape[-1]] = parents[..., :width]
    return wider


def joined(parts: Sequence[Parents], axis: int = 0) -> Parents:
    """`np.concatenate`, for rows of different widths."""
    width = max(part.shape[-1] for part in parts)
    return np.concatenate([padded(part, width) for part in parts], axis=axis)


def trimmed(parents: Parents) -> Parents:
    return padded(parents, max(1, int((parents != NO_PARENT).sum(axis=-1).max(initial=0))))


def toggled(bases: Parents, variables: Ints, children: Ints) -> Parents:
    """Each base with its variable taken out or, if it was not there, put in. The child stands for no change."""
    held = bases == variables[:, None]
    added = np.where(held.any(axis=1) | (variables == children), NO_PARENT, variables)
    return trimmed(in_order(np.column_stack([np.where(held, NO_PARENT, bases), added])))


def membership(bases: Parents, size: int) -> Bools:
    """(..., variables): which variables each set holds."""
    held = np.zeros((*bases.shape[:-1], size + 1), dtype=bool)
    np.put_along_axis(held, bases.astype(np.intp), True, axis=-1)
    return held[..., :size]


def from_membership(held: Bools) -> Parents:
    parents = np.full((*held.shape[:-1], max(1, int(held.sum(axis=-1).max(initial=0)))), NO_PARENT, dtype=np.int16)
    family, causes = np.nonzero(held.reshape(-1, held.shape[-1]))
    parents.reshape(-1, parents.shape[-1])[family, np.arange(len(family)) - np.searchsorted(family, family)] = causes
    return in_order(parents)


def from_adjacency(adjacency: Bools) -> Parents:
    """(..., cause, effect) to (..., effect, parents)."""
    return from_membership(np.swapaxes(adjacency, -1, -2))


def adjacency_of(graph: Parents) -> Bools:
    return np.swapaxes(membership(graph, graph.shape[-2]), -1, -2)


def edge_shares(parents: Parents, weights: Floats | Bools | None = None) -> Floats:
    """(cause, effect): the share of the graphs (..., effect, parents) that hold each edge, each with its weight."""
    size = parents.shape[-2]
    cells = (parents + 1).astype(np.int64) * size + np.arange(size)[:, None]
    counts = np.bincount(cells.ravel(), None if weights is None else weights.ravel(), (size + 1) * size)
    return np.asarray(counts.reshape(size + 1, size)[1:] / (parents[..., 0].size / size))


def most_typical(graphs: Parents, probabilities: Floats) -> Parents:
    """Of (draws, variables, parents), the one that is expected to differ least from the truth."""
    size = len(probabilities)
    agreement = np.vstack([probabilities - 0.5, np.zeros(size)])[graphs, np.arange(size)[:, None]]
    return graphs[agreement.sum(axis=(1, 2)).argmax()]  # type: ignore[no-any-return]


def members(parents: Ints) -> tuple[int, ...]:
    """One row's parents, smallest first."""
    return tuple(parent for parent in parents.tolist()[::-1] if parent != NO_PARENT)


def as_base(parents: Sequence[int]) -> Parents:
    """One set as a batch of one."""
    return in_order(np.array([[*parents, NO_PARENT]]))


@cache
def scrambled(count: int) -> NDArray[np.uint64]:
    """Fixed 64-bit keys, whose sums identify sets."""
    return pd.util.hash_array(np.arange(2, count + 2))


def family_keys(children: Ints, parents: Parents, variables: int) -> NDArray[np.uint64]:
    keys = scrambled(2 * variables)
    of_parent = np.append(keys[:variables], np.uint64(0))
    return keys[variables + children] + of_parent[parents].sum(axis=-1)  # type: ignore[no-any-return]


def distinct_families(parents: Parents) -> tuple[Ints, Parents, NDArray[Any]]:
    """The children and parents of the families in some graphs, and where in those each graph's families are."""
    size = parents.shape[-2]
    keys = family_keys(np.arange(size), parents, size)
    positions, distinct = pd.factorize(keys.ravel())
    example = np.empty(len(distinct), dtype=np.int64)
    example[positions] = np.arange(len(positions))
    return example % size, parents.reshape(-1, parents.shape[-1])[example], positions.reshape(keys.shape)


def causal_order(parents: Parents) -> list[int] | None:
    """The variables with causes before effects, or None if the graph has a cycle."""
    placed = np.zeros(len(parents) + 1, dtype=bool)
    placed[NO_PARENT] = True
    order: list[int] = []
    while len(ready := np.flatnonzero(placed[parents].all(axis=1) & ~placed[:-1])):
        placed[ready] = True
        order += ready.tolist()
    return order if len(order) == len(parents) else None


def descendants(graph: Parents) -> Bools:
    """(variable, its descendant), each counting as its own."""
    reaches = np.eye(len(graph) + 1, len(graph), dtype=bool)
    for child in reversed(causal_order(graph) or []):
        reaches[graph[child]] |= reaches[child]
    return reaches[:-1]
