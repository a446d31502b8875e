"""Comparing graphs, whatever their tables."""

from collections.abc import Collection, Iterable, Sequence
from itertools import combinations
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from ppltrees.base.arrays import Bools, Floats
from ppltrees.base.errors import InputError, unknown_name
from ppltrees.base.names import NameFinder
from ppltrees.base.seeds import Seed, generator
from ppltrees.scm.network import Network

Edge = tuple[str, str]

CAUSE_COLUMNS = {"from", "cause", "source", "parent"}
EFFECT_COLUMNS = {"to", "effect", "target", "child"}
MOST_SEPARATION_QUERIES = 400


def is_edge_list(truth: object) -> bool:
    """A pgmpy network is a DiGraph too, but if it has tables it is a whole model."""
    return isinstance(truth, Iterable) and not isinstance(truth, str) and not getattr(truth, "cpds", None)


def graph_of(truth: Any, learned: Network) -> nx.DiGraph:
    """Pairs, a DiGraph, a frame of causes and effects or an adjacency matrix, spelled as in the learned model."""
    finder, graph = NameFinder(learned.names), nx.DiGraph()
    if isinstance(truth, nx.DiGraph):
        rows = list(truth.edges)
        graph.add_nodes_from((str(name) for name, latent in truth.nodes(data="latent") if latent), latent=True)
    elif (matrix := _adjacency(truth, learned)) is not None:
        rows = [(matrix.index[cause], matrix.columns[effect]) for cause, effect in np.argwhere(matrix.to_numpy())]
    else:
        rows = _frame_edges(truth, learned) if isinstance(truth, pd.DataFrame) else list(truth)
    hidden = set(graph)
    for number, row in enumerate(rows, 1):
        if isinstance(row, str) or not isinstance(row, Collection) or len(row) != 2 or pd.isna(list(row)).any():
            raise InputError(f"edge {number} is not a pair of a cause and an effect: {row!r}")
        graph.add_edge(*(str(name) if str(name) in hidden else finder.get(name) or str(name) for name in row))
    return graph


def _adjacency(truth: Any, learned: Network) -> pd.DataFrame | None:
    """A square of numbers, with a row for each cause. Unlabelled, it follows the model's observed variables."""
    if not isinstance(truth, pd.DataFrame):
        rows = truth if isinstance(truth, np.ndarray | list) else []
        if not len(rows) or not all(isinstance(row, np.ndarray | list) for row in rows):
            return None
        truth = pd.DataFrame(rows)
    if truth.shape[1] == len(truth) + 1:
        truth = truth.set_index(truth.columns[0])
    if truth.shape[1] != len(truth) or not all(map(pd.api.types.is_numeric_dtype, truth.dtypes)):
        return None
    if isinstance(truth.columns, pd.RangeIndex):
        if len(truth) != len(learned.observed):
            raise InputError(f"the adjacency matrix has {len(truth)} rows, for {len(learned.observed)} variables")
        truth = truth.set_axis(list(learned.observed), axis=1)
    return pd.DataFrame(
        (truth.set_axis(truth.columns) if isinstance(truth.index, pd.RangeIndex) else truth).fillna(0) != 0
    )


def projection(graph: nx.DiGraph) -> tuple[list[Edge], list[Edge]]:
    """Among the observed variables: the edges, or paths through latent ones, and the pairs with a latent cause."""
    hidden = {name for name, latent in graph.nodes(data="latent") if latent}
    through = nx.DiGraph(list(graph.out_edges(hidden)))
    through.add_nodes_from(hidden)
    reached = {name: nx.descendants(through, name) - hidden for name in hidden}
    edges = [
        (cause, effect)
        for cause, first in graph.edges
        if cause not in hidden
        for effect in (sorted(reached[first]) if first in hidden else [first])
    ]
    return list(dict.fromkeys(edges)), sorted(
        {pair for each in reached.values() for pair in combinations(sorted(each), 2)}
    )


def curve_areas(scores: Floats, is_true: Bools) -> tuple[float | None, float | None]:
    """Under the ROC curve, and under the precision-recall curve. Equal scores enter together."""
    if is_true.all() or not is_true.any():
        return None, None
    _, level = np.unique(-scores.round(9), return_inverse=True)
    hits, misses = np.bincount(level, is_true), np.bincount(level, ~is_true)
    roc = misses @ (hits.cumsum() - hits / 2) / (hits.sum() * misses.sum())
    return float(roc), float(hits @ (hits.cumsum() / (hits + misses).cumsum()) / hits.sum())


def _frame_edges(frame: pd.DataFrame, learned: Network) -> list[Any]:
    causes, effects = (
        [column for column in frame.columns if str(column).casefold() in names]
        for names in (CAUSE_COLUMNS, EFFECT_COLUMNS)
    )
    if len(causes) == len(effects) == 1:
        return list(frame[causes + effects].itertuples(index=False, name=None))
    if frame.shape[1] != 2:
        raise InputError("an edge list needs two columns, or columns called from and to")
    headless = all(map(NameFinder(learned.names).get, frame.columns))
    return [*([tuple(frame.columns)] if headless else []), *frame.itertuples(index=False, name=None)]


def check_same_names(kind: str, learned: Iterable[str], true: Iterable[str]) -> None:
    learned, true = list(learned), list(true)
    for names, others, where in ((true, learned, "of the truth"), (learned, true, "of the learned model")):
        for name in sorted(set(names) - set(others)):
            raise unknown_name(kind, name, others, f"{where}, which the other lacks")


def edge_differences(learned: Iterable[Edge], true: Iterable[Edge]) -> pd.DataFrame:
    """A row for each pair of variables that the graphs join differently. Their number is the SHD."""
    found, real = set(learned), set(true)
    rows = [(*edge, "reversed" if edge[::-1] in found - real else "missing") for edge in sorted(real - found)]
    rows += [(*edge, "extra") for edge in sorted(found - real) if edge[::-1] not in real - found]
    return pd.DataFrame(rows, columns=["cause", "effect", "fault"])


def separation_agreement(learned: Network, true: Sequence[Edge], names: Sequence[str], seed: Seed) -> float | None:
    """The share of d-separation statements on which the graphs agree, or None if the truth has a cycle.

    Each query takes one variable and up to three others as evidence, and covers all the rest at once.
    """
    from ppltrees.scm.pgmpy_bridge import pgmpy_graph

    if not nx.is_directed_acyclic_graph(nx.DiGraph(true)):
        return None
    random, graph = generator(seed), pgmpy_graph(names, true)
    if len(names) <= 7:
        groups = [each for size in range(1, 5) for each in combinations(names, size)]
        queries = [(name, [other for other in group if other != name]) for group in groups for name in group]
    else:
        drawn = (random.choice(names, 1 + turn % 4, replace=False).tolist() for turn in range(MOST_SEPARATION_QUERIES))
        queries = [(name, evidence) for name, *evidence in drawn]
    wrong = total = 0
    for name, evidence in queries:
        others = set(names) - {name, *evidence}
        connected = graph.active_trail_nodes(name, observed=evidence)[name]
        wrong += len((learned.d_connected(name, evidence) ^ connected) & others)
        total += len(others)
    return 1 - wrong / total if total else 1.0
