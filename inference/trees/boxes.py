"""Black boxes for the tree studies and tests: ragged random trees, and fault trees in Galileo text."""

import shlex
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

import ppltrees as pt
from ppltrees.scm.builders import parent_settings
from ppltrees.trees.exact.checks import mixed_density


def ragged_tree(seed: int, deterministic: bool, inputs: int | None = None, max_degree: int = 4) -> pt.CausalTree:
    """3 to 24 inputs, up to two of them idle, under gates of mixed degree and kind whose parents all matter."""
    random = np.random.default_rng(seed)
    names = [f"x{number}" for number in range(inputs or random.integers(3, 25))]
    pool = list(random.permutation(names)[random.integers(3) if len(names) > 4 else 0 :])
    variables, lean = [pt.binary(name) for name in names], random.random() * 0.6
    while len(pool) > 1:
        degree = min(len(pool), int(random.integers(2, max_degree + 1)))
        parents = [
            pool.pop() if random.random() < lean else pool.pop(random.integers(len(pool))) for _ in range(degree)
        ]
        on = _logic(degree, random)
        style = "exact" if deterministic else random.choice(["paper", "paper", "flip", "uniform"])
        tables = {
            "exact": on,
            "paper": 0.9 * on + random.uniform(0, 0.1, len(on)),
            "flip": np.abs(on - random.uniform(0.01, 0.2)),
            "uniform": random.random(len(on)),
        }
        pool.append(f"g{len(variables)}")
        variables.append(pt.binary(pool[-1], list(map(str, parents)), tables[style]))
    return pt.CausalTree(variables)


def _logic(degree: int, random: np.random.Generator) -> np.ndarray:
    counts = (parent_settings(degree) ^ (random.random(degree) < 0.25)).sum(axis=1)
    kind = random.choice(["and", "or", "xor", "threshold", "table"])
    while kind == "table":
        table = random.integers(2, size=(2,) * degree)
        if all(np.diff(table, axis=axis).any() for axis in range(degree)):
            return table.ravel().astype(float)
    needed = {"and": degree, "or": 1}.get(kind, random.integers(1, degree + 1))
    return (counts % 2 if kind == "xor" else counts >= needed).astype(float)


def fault_tree(path: Path) -> tuple[Callable[[dict], object], list[str]]:
    """The top event as a function of the basic events, which may be bits or arrays of bits, and their names."""
    lines = [shlex.split(line) for line in path.read_text().split(";") if line.strip()]
    gates = {name.casefold(): (kind, parents) for name, kind, *parents in lines[1:] if kind in ("and", "or")}
    events = list(
        dict.fromkeys(each for _, parents in gates.values() for each in parents if each.casefold() not in gates)
    )

    def value(name: str, setting: dict) -> object:
        if name.casefold() not in gates:
            return setting[name]
        kind, parents = gates[name.casefold()]
        return (np.minimum if kind == "and" else np.maximum).reduce([value(each, setting) for each in parents])

    return lambda setting: value(lines[0][1], setting), events


def as_function(tree: pt.CausalTree, rounding: Callable[[float], float] = float) -> Callable[[dict], float]:
    """A tree as a plain function, so that a learner cannot see inside it."""
    return lambda setting: rounding(tree.predict(setting)[0])


def boundary_examples(box: Callable[[dict], object], inputs: list[str], rows: int, seed: int) -> pd.DataFrame:
    """Examples of mixed density, each pushed toward the other outcome for as long as its answer holds."""
    random = np.random.default_rng(seed)
    examples = mixed_density(rows, len(inputs), random)
    answers = box(dict(zip(inputs, examples.T, strict=True)))
    for flipped in np.argsort(random.random(examples.shape), axis=1).T:
        pushed = examples.copy()
        pushed[np.arange(rows), flipped] = 1 - answers
        holds = box(dict(zip(inputs, pushed.T, strict=True))) == answers
        examples[holds] = pushed[holds]
    return pd.DataFrame(examples, columns=inputs)
