"""Does explore blame inputs for drift, does it clear true causes, and do its intervals cover?

python -m inference.trees.noisy_honesty [drift | idle | cover] [SYSTEMS [FIRST_SEED]]
"""

import sys
import warnings
from collections.abc import Callable
from itertools import count

import numpy as np
import pandas as pd

import ppltrees as pt
from inference.harness import print_table
from inference.trees.boxes import ragged_tree
from inference.trees.trial_boxes import Box, names, paper_tree, random_settings, random_trials

FIRST_SEED = 1000  # Tuning used seeds below 200.
RUNS = 200


def rule(random: np.random.Generator, inputs: int, size: int, high: float, low: float, join=np.all) -> tuple[Box, set]:
    causes, values = random.choice(names(inputs), size, replace=False).tolist(), random.integers(2, size=size)
    return lambda frame: np.where(join(frame[causes].to_numpy() == values, axis=1), high, low), set(causes)


def as_trial(box: Box, random: np.random.Generator) -> Callable[[dict], bool]:
    return lambda setting: random.random() < box(pd.DataFrame([setting]))[0]


def drifting_rate(kind: str, random: np.random.Generator) -> np.ndarray:
    """For each run, the chance of a failure that no input causes."""
    runs, start = np.arange(RUNS), random.integers(30, 150)
    low, high = random.choice([0.0, 0.05]), random.choice([0.5, 0.8, 1.0])
    shapes = {
        "breaks": runs >= start,
        "recovers": runs < start,
        "breaks and recovers": (runs >= start) & (runs < start + 40),
        "worsens": runs / RUNS,
        "steady": np.full(RUNS, random.uniform(0, 0.5)),
    }
    return low + (high - low) * shapes[kind]


def drift(seeds: range) -> None:
    rows, kinds = [], ["breaks", "recovers", "breaks and recovers", "worsens"]
    for seed, is_steady in ((seed, is_steady) for seed in seeds for is_steady in (False, True)):
        random, kind = np.random.default_rng([seed, is_steady]), "steady" if is_steady else kinds[seed % 4]
        background, clock, has_cause = drifting_rate(kind, random), count(), seed // 4 % 2 == 1
        box, causes = rule(random, 8, 2, 0.9 * has_cause, 0.0)
        caused = as_trial(box, random)

        def trial(setting, background=background, clock=clock, caused=caused, random=random):
            return (random.random() < background[next(clock)]) | caused(setting)

        found, causes = pt.explore(trial, names(8), RUNS, seed=seed), causes if has_cause else set()
        row = {"system": kind, "false cause": bool(set(found.causes) - causes), "says changed": bool(found.changed_at)}
        rows.append({**row, "real cause found": causes <= set(found.causes) if causes else np.nan})
    grouped = pd.DataFrame(rows).groupby("system", sort=False)
    table = grouped.sum().assign(studies=grouped.size(), with_a_cause=grouped["real cause found"].count())
    print_table(f"Studies of 8 inputs and {RUNS} runs", table.reset_index().to_dict("records"))


def small_system(kind: str, seed: int, random: np.random.Generator) -> tuple[Box, set[str]]:
    """On 12 inputs."""
    if kind == "paper's tree":
        tree = paper_tree(seed, depth=3)
        return tree.doubted(()).predict, set(tree.inputs)
    options = {
        "exact AND": (3, 1.0, 0.0),
        "flaky AND": (3, 0.5, 0.02),
        "noisy OR": (3, 0.7, 0.05, np.any),
        "weak": (2, 0.35, 0.2),
    }
    return rule(random, 12, *options[kind])


def idle(seeds: range) -> None:
    rows = []
    for seed in seeds:
        kind = ["exact AND", "flaky AND", "noisy OR", "weak", "paper's tree"][seed % 5]
        for budget in (20, 40, 80, 160, 320):
            box, causes = small_system(kind, seed, random := np.random.default_rng([seed, 3]))
            cleared = set(pt.explore(as_trial(box, random), names(12), budget, seed=seed).idle_inputs)
            counts = {"causes": len(causes), "causes cleared": len(cleared & causes)}
            rows.append(
                {
                    "runs": budget,
                    "system": kind,
                    **counts,
                    "others": 12 - len(causes),
                    "others cleared": len(cleared - causes),
                }
            )
    for key, other in (("runs", "system"), ("system", "runs")):
        print_table(
            f"By {key}", pd.DataFrame(rows).drop(columns=other).groupby(key).sum().reset_index().to_dict("records")
        )


def measured(seed: int, random: np.random.Generator) -> Box:
    """A run time with a sum, a product and a threshold in it."""
    sizes = random.uniform(0.5, 3, 4)
    return lambda at: (
        10 + sizes[0] * at["x0"] + sizes[1] * at["x1"] * at["x2"] + sizes[2] * (at["x3"] | at["x4"])
    ).to_numpy()


def cover(seeds: range) -> None:
    def tree_box(tree: pt.CausalTree) -> tuple[Box, list[str]]:
        return tree.predict, list(tree.inputs)

    def logistic(random: np.random.Generator) -> Box:
        weights = random.normal(0, 0.7, 8)
        return lambda frame: 1 / (1 + np.exp(-(frame[names(8)].to_numpy() - 0.5) @ weights))

    kinds = {
        "paper's, 8 inputs": (1000, lambda seed, random: tree_box(paper_tree(seed, depth=3))),
        "paper's, 16 inputs, weak": (300, lambda seed, random: tree_box(paper_tree(seed))),
        "ragged": (500, lambda seed, random: tree_box(ragged_tree(seed, False, 7, max_degree=3))),
        "flaky rule": (500, lambda seed, random: (rule(random, 10, 3, 0.5, 0.02)[0], names(10))),
        "weak rule": (400, lambda seed, random: (rule(random, 8, 2, 0.35, 0.2)[0], names(8))),
        "logistic, no tree": (1000, lambda seed, random: (logistic(random), names(8))),
        "number": (120, lambda seed, random: (measured(seed, random), names(8))),
    }
    rows = []
    for kind, (size, make) in kinds.items():
        for seed in seeds:
            box, inputs = make(seed, random := np.random.default_rng([seed, 4]))
            table, unseen = random_trials(box, inputs, size, random), random_settings(inputs, 300, random)
            if kind == "number":
                table = table.drop(columns="failed").assign(seconds=box(table) + random.normal(0, 0.5, size))
            posterior = pt.fit_tree(table, table.columns[-1])
            ends, truth = posterior.interval(unseen), box(unseen)
            covered = ((ends["lower"] <= truth) & (truth <= ends["upper"])).mean()
            rows.append({"system": kind, "trials": size, "cover": covered, "trusted": posterior.trusted})
        print(pd.DataFrame(rows).groupby("system", sort=False).mean()[-1:], file=sys.stderr, flush=True)
    grouped = pd.DataFrame(rows).groupby("system", sort=False)
    table = grouped.mean().assign(standard_error=grouped["cover"].sem())
    print_table(f"90% intervals, on {len(seeds)} systems of each kind", table.reset_index().to_dict("records"))


STUDIES = {"drift": (drift, 100), "idle": (idle, 50), "cover": (cover, 40)}


def main(only: str = "", systems: str = "", first_seed: str = str(FIRST_SEED)) -> None:
    warnings.simplefilter("ignore", pt.TrustWarning)
    for name, (study, usual) in STUDIES.items():
        if only in ("", name):
            study(range(int(first_seed), int(first_seed) + int(systems or usual)))


if __name__ == "__main__":
    main(*sys.argv[1:])
