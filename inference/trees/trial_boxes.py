"""Noisy black boxes for the studies and tests of noisy trials. A box maps a frame of settings to failure rates."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

import ppltrees as pt

Box = Callable[[pd.DataFrame], np.ndarray]

# Each reads some input twice, unless a gate may have more than three parents.
NON_TREES: dict[str, Callable[..., np.ndarray]] = {
    "multiplexer": lambda a, b, c, d, e, f: np.choose(2 * a + b, [c, d, e, f]),
    "path": lambda a, b, c, d, e, f: a & b | b & c | c & d,
    "ring": lambda a, b, c, d, e, f: a & b | b & c | c & d | d & e | e & a,
    "3 of 6": lambda a, b, c, d, e, f: a + b + c + d + e + f >= 3,
    "bridge": lambda a, b, c, d, e, f: a & d | b & e | a & c & e | b & c & d,
}


def names(count: int) -> list[str]:
    return [f"x{number}" for number in range(count)]


def paper_tree(seed: int, depth: int = 4, degree: int = 2) -> pt.CausalTree:
    return pt.random_tree(depth, degree, seed, every_parent_matters=True)


def non_tree(name: str) -> Box:
    return lambda frame: 0.1 + 0.8 * NON_TREES[name](*frame[names(6)].to_numpy(dtype=int).T)


def flaky_box(flags: Sequence[str], random: np.random.Generator) -> tuple[Box, set[str]]:
    """Four random flags, each at a random value, together fail 48% of the time: 3% of all trials."""
    causes, values = random.choice(flags, 4, replace=False).tolist(), random.integers(2, size=4)
    return lambda frame: 0.48 * (frame[causes].to_numpy() == values).all(axis=1), set(causes)


def random_settings(inputs: Sequence[str], rows: int, random: np.random.Generator) -> pd.DataFrame:
    return pd.DataFrame(random.integers(2, size=(rows, len(inputs)), dtype=np.uint8), columns=list(inputs))


def random_trials(box: Box, inputs: Sequence[str], rows: int, random: np.random.Generator) -> pd.DataFrame:
    settings = random_settings(inputs, rows, random)
    return settings.assign(failed=(random.random(rows) < box(settings)).astype(int))


def rmse(predicted: np.ndarray, truth: np.ndarray) -> float:
    return float(np.sqrt(np.mean((predicted - truth) ** 2)))
