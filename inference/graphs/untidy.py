"""Simulated tables that break the model's assumptions in the ways that instruments and cell assays do."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from inference.graphs.systems import CURVES, random_system


class Study(NamedTuple):
    """`targets` has each condition's intended target, and `changed` every variable that it did change."""

    rows: pd.DataFrame
    edges: list[tuple[str, str]]
    randomized: tuple[str, ...] = ()
    targets: dict[str, str | None] | None = None
    changed: dict[str, set[str]] | None = None


def sensor_rig(seed: int, rows: int = 8000) -> Study:
    """Random knobs drive hidden quantities, which several imperfect sensors read. Some knobs have a readout too."""
    random = np.random.default_rng([seed, 1])
    knobs = {f"knob{at}": random.uniform(-1.7, 1.7, rows) for at in range(random.integers(6, 10))}
    columns, edges, names = dict(knobs), [], list(knobs)

    def bent(signal: np.ndarray) -> np.ndarray:
        signal = (signal - signal.mean()) / signal.std()
        return signal + random.uniform(0, 0.3) * CURVES[random.integers(len(CURVES))](signal)

    for quantity in range(2):
        drivers = random.choice(names[:-2], random.integers(2, 5), replace=False).tolist()
        level = bent(sum(random.uniform(0.5, 1) * bent(knobs[name]) for name in drivers))
        level += random.uniform(0.05, 0.3) * random.standard_normal(rows)
        for sensor in (f"sensor{quantity}{at}" for at in range(random.integers(2, 6))):
            filters = random.choice(names[-2:], random.choice([0, 0, 1, 2]), replace=False).tolist()
            passed = np.prod([1 + 0.25 * np.cos(1.5 * knobs[name] + random.normal()) for name in filters], axis=0)
            colour = sum(random.normal(0, 0.2) * knobs[name] for name in drivers)
            columns[sensor] = bent((4 + level + colour) * passed) + random.uniform(0.03, 0.3) * random.standard_normal(
                rows
            )
            edges += [(name, sensor) for name in (*drivers, *filters)]
    for name in names[-3:]:
        columns[f"readout of {name}"] = knobs[name] + random.uniform(0.02, 0.1) * random.standard_normal(rows)
        edges.append((name, f"readout of {name}"))
    return Study(pd.DataFrame(columns), edges, tuple(names))


def cell_assay(seed: int, cells: int = 700, size: int = 12, drugs: int = 7) -> Study:
    """Each drug shifts its target and others, bends some slopes, and may leave a subpopulation that differs."""
    random, system = np.random.default_rng([seed, 2]), random_system(size, seed, "linear", edges=1.0, noise="any")
    frames, names = [], system.names
    targets = {"control": None, "vehicle": None}
    targets |= {f"drug{at}": names[each] for at, each in enumerate(random.choice(size, drugs, replace=False))}
    for label, target in targets.items():
        strength = 0.2 if target is None else 1.0
        shifts = np.where(random.random(size) < 0.5, random.normal(0, strength, size), 0)
        shifts += [random.choice([-1.5, 1.5]) * (names[at] == target) for at in range(size)]
        stretches = np.exp(random.normal(0, 0.25 * strength, size))
        odd = (random.random(cells) < random.uniform(0.05, 0.4)) * (target is not None and random.random() < 0.4)
        jumps = np.where(random.random(size) < 0.5, random.normal(0, 2, size), 0)
        changes = {
            at: lambda natural, at=at, shifts=shifts, stretches=stretches, odd=odd, jumps=jumps: (
                stretches[at] * natural + shifts[at] + jumps[at] * odd
            )
            for at in range(size)
        }
        values = system.run(cells, random, changes) + 0.15 * random.standard_normal((cells, 1))
        frames.append(system.frame(values).assign(condition=label))
    return Study(pd.concat(frames, ignore_index=True), system.edges, targets=targets)


def unknown_targets(seed: int, size: int = 20, observed: int = 100, each: int = 10) -> Study:
    """The linear setting of Hägele et al. (2023): each condition shifts one variable and changes its noise."""
    random = np.random.default_rng([seed, 3])
    signs = random.choice([-1, 1], (size, size)) * np.triu(random.random((size, size)) < 4 / (size - 1), 1)
    weights, names = signs * random.uniform(0.5, 2, (size, size)), [f"v{at:02}" for at in random.permutation(size)]
    frames, changed = [], {}
    for label, target, rows in (("none", None, observed), *((f"c{at}", at, each) for at in range(size))):
        noise = np.sqrt(0.1) * random.standard_normal((rows, size))
        if target is not None:
            noise[:, target] = random.choice([-1, 1]) * random.uniform(1, 5) + np.sqrt(0.5) * random.standard_normal(
                rows
            )
        frame = pd.DataFrame(noise @ np.linalg.inv(np.eye(size) - weights), columns=names)
        frames.append(frame.sort_index(axis=1).assign(condition=label))
        changed[label] = set() if target is None else {names[target]}
    edges = [(names[cause], names[effect]) for cause, effect in np.argwhere(weights)]
    return Study(pd.concat(frames, ignore_index=True), edges, changed=changed)
