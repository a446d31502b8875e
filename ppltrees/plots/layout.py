"""A layered layout for an acyclic graph: causes above effects, with few crossings and edges that pass between nodes."""

from collections.abc import Sequence
from graphlib import TopologicalSorter
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression

from ppltrees.base.arrays import Floats, Ints

SWEEPS = 12
NODE_GAP = 0.16
BEND_GAP = 0.09


class Layout(NamedTuple):
    """`points` is (x in inches, layer): the nodes, then the bends. An edge's route lists its points."""

    points: Floats
    routes: list[list[int]]


def layered(widths: Sequence[float], edges: Sequence[tuple[int, int]], most_width: float) -> Layout:
    layer = _layers(widths, edges, most_width)
    routes, spans = [], [width + NODE_GAP for width in widths]
    for cause, effect in edges:
        bends = range(layer[cause] + 1, layer[effect])
        routes.append([cause, *range(len(layer), len(layer) + len(bends)), effect])
        layer += bends
        spans += [BEND_GAP] * len(bends)
    steps = np.array([step for route in routes for step in pairwise(route)], dtype=int).reshape(-1, 2)
    depth, span = np.array(layer), np.array(spans)
    rows = [np.flatnonzero(depth == level) for level in np.unique(depth)]
    x = np.zeros(len(depth))
    for row in rows:
        _place(x, row, x[row], span)
    for sweep in range(SWEEPS):
        # Downward sweeps follow the causes and upward ones the effects; the last few follow both.
        pulls = np.vstack([steps, steps[:, ::-1]]) if sweep >= SWEEPS - 4 else steps[:, :: 1 if sweep % 2 else -1]
        degree = np.bincount(pulls[:, 1], minlength=len(x))
        for row in rows if sweep % 2 else rows[::-1]:
            pull = np.bincount(pulls[:, 1], x[pulls[:, 0]], len(x))
            _place(x, row, (pull[row] + 1e-3 * x[row]) / (degree[row] + 1e-3), span)
    return Layout(np.c_[x - (x - span / 2).min(), depth], routes)


def _layers(widths: Sequence[float], edges: Sequence[tuple[int, int]], most_width: float) -> list[int]:
    causes: dict[int, list[int]] = {node: [] for node in range(len(widths))}
    effects: dict[int, list[int]] = {node: [] for node in causes}
    for cause, effect in edges:
        causes[effect].append(cause)
        effects[cause].append(effect)
    order = list(TopologicalSorter(causes).static_order())
    layer, filled = [0] * len(widths), [0.0] * (len(widths) + 1)

    def put(node: int, levels: range) -> None:
        layer[node] = next((at for at in levels if filled[at] + widths[node] <= most_width), layer[node])
        filled[layer[node]] += widths[node] + NODE_GAP

    for node in order:
        if causes[node] or effects[node]:
            put(node, range(max((layer[cause] + 1 for cause in causes[node]), default=0), len(filled)))
    for node in reversed(order):  # A node with more effects than causes sinks towards them.
        if len(effects[node]) > len(causes[node]):
            filled[layer[node]] -= widths[node] + NODE_GAP
            put(node, range(min(layer[effect] for effect in effects[node]) - 1, layer[node], -1))
    below = max(layer) + bool(edges)
    for node in causes:
        if not causes[node] and not effects[node]:
            put(node, range(below, len(filled)))
    return (np.array(layer) - min(layer)).tolist()  # type: ignore[no-any-return]


def _place(x: Floats, row: Ints, wanted: Floats, span: Floats) -> None:
    """Put a layer's points as near to where they are wanted as they can be without overlapping."""
    order = np.argsort(wanted, kind="stable")
    packed = np.cumsum(span[row[order]]) - span[row[order]] / 2
    x[row[order]] = isotonic_regression(wanted[order] - packed).x + packed
