"""How a learned graph is scored against the true edges."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

import ppltrees as pt
from inference.graphs.systems import random_system

Edges = list[tuple[str, str]]

SURE = 0.9


def best_edges(posterior: pt.GraphPosterior) -> Edges:
    edges = posterior.edges.query("in_network")
    return list(zip(edges["cause"], edges["effect"], strict=True))


def shd(found: Iterable[tuple[str, str]], truth: Edges) -> float:
    """The pairs that differ, so that a reversed edge counts once. A true one that is listed both ways counts half."""
    found = set(found)
    undirected = [edge for edge in truth if {edge, edge[::-1]} <= found]
    return len({frozenset(edge) for edge in found ^ set(truth)}) - len(undirected) / 2


def warm_up() -> None:
    """Imports and compilation are not timed."""
    system = random_system(16, 100, discrete=0.5, confounders=1)
    pt.discover(system.experiment(300, np.random.default_rng(0)), "target")


def forecasts(probabilities: pd.DataFrame, truth: Edges) -> np.ndarray:
    """For each ordered pair, the edge's probability and whether it is there."""
    edges = set(truth)
    return np.array([(each, pair in edges) for pair, each in probabilities.stack().items() if pair[0] != pair[1]])


def calibration_gaps(pairs: np.ndarray) -> list[float]:
    """The summed error of `forecasts` in ten bins of equal width, then their count. These add over tables."""
    bins = np.minimum((pairs[:, 0] * 10).astype(int), 9)
    return [*np.bincount(bins, pairs[:, 0] - pairs[:, 1], 10).tolist(), len(pairs)]


def calibration_error(gaps: Iterable[list[float]]) -> float:
    """The expected calibration error of all the tables together."""
    *by_bin, count = np.sum(list(gaps), axis=0)
    return float(np.abs(by_bin).sum() / count)


def sure_edges(pairs: np.ndarray) -> dict[str, int]:
    sure = pairs[pairs[:, 0] > SURE, 1]
    return {"sure and true": int(sure.sum()), "sure and false": int((1 - sure).sum())}
