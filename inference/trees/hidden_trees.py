"""The exact-answer learners on large, published, ragged and rounded trees. Name some studies, or run all."""

import sys
import time
from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd

import ppltrees as pt
from inference.harness import data_folder, peak_megabytes, print_table, timed
from inference.trees.boxes import as_function, boundary_examples, fault_tree, ragged_tree

FIRST_SEED = 10_000
# As many as the insertion learner's default certificate takes. Theorem 3 would give BuildTree 47,000 at 256 inputs.
EXAMPLES = 61


def own_seconds(truth: pt.CausalTree, seed: int, **options: object) -> tuple[pt.LearnedTree, float]:
    """Processor seconds outside the black box."""
    box, inside, random = as_function(truth), [0.0], np.random.default_rng(seed)

    def clocked(setting: dict) -> float:
        start = time.process_time()
        answer = box(setting)
        inside[0] += time.process_time() - start
        return answer

    inputs = random.permutation(truth.inputs).tolist()
    examples = pd.DataFrame(random.integers(2, size=(EXAMPLES, len(inputs))), columns=inputs)
    found, seconds = timed(lambda: pt.learn_tree(clocked, inputs, examples, max_degree=2, seed=seed, **options))
    return found, seconds.cpu - inside[0]


def large() -> None:
    own_seconds(pt.random_tree(6), 0)
    rows = []
    for depth, method in ((8, "insertion"), (8, "buildtree"), (10, "insertion")):
        truths = [pt.random_tree(depth, seed=FIRST_SEED + seed, every_parent_matters=True) for seed in range(3)]
        runs = [own_seconds(truth, seed, method=method) for seed, truth in enumerate(truths)]
        errors = [pt.compare(found, truth).worst_error for (found, _), truth in zip(runs, truths, strict=True)]
        rows.append(
            {
                "inputs": 2**depth,
                "learner": method,
                "queries an input": np.mean([found.queries for found, _ in runs]) / 2**depth,
                "worst error": max(errors),
                "own seconds": np.mean([seconds for _, seconds in runs]),
                "peak MB so far": peak_megabytes(),
            }
        )
    print_table(f"Full binary trees, every parent mattering; 3 trees, {EXAMPLES} examples", rows)


def fault_trees() -> None:
    rows, folder = [], data_folder() / "fault-trees"
    for path in [*sorted(folder.glob("*.dft")), folder / "chinese.xml"]:
        (box, events), truth = fault_tree(path), _cut_sets(pt.load(path))
        runs = {"insertion": [pt.learn_tree(box, events, seed=FIRST_SEED + seed) for seed in range(10)]}
        if len(events) < 25:
            examples = [boundary_examples(box, events, 2000, seed) for seed in range(3)]
            runs["buildtree"] = [pt.learn_tree(box, events, each, "buildtree", max_degree=2) for each in examples]
        for method, found in runs.items():
            rows.append(
                {
                    "tree": path.stem,
                    "inputs": len(events),
                    "learner": method,
                    "runs": len(found),
                    "exact": sum(each.verified and _cut_sets(each.tree) == truth for each in found),
                    "queries an input": np.mean([each.queries for each in found]) / len(events),
                    "most": max(each.queries for each in found) / len(events),
                }
            )
    print_table("Published fault trees. Insertion has default settings; BuildTree gets 2,000 boundary examples", rows)


def _cut_sets(tree: pt.CausalTree) -> set[frozenset]:
    """All of them, which settles the logic."""
    return {frozenset(each.items()) for each in tree.cut_sets(10**6)}


def ragged() -> None:
    seeds = range(FIRST_SEED, FIRST_SEED + 1000)
    rows = [
        scored("noisy", lambda seed: ragged_tree(seed, False), [seed for seed in seeds if seed % 3]),
        scored("deterministic", lambda seed: ragged_tree(seed, True), [seed for seed in seeds if seed % 3 == 0]),
    ]
    print_table("Ragged trees of 3 to 24 inputs, default settings; median queries", rows)


def scored(kind: str, system: Callable[[int], pt.CausalTree], seeds: Iterable[int]) -> dict[str, object]:
    """Calls are the queries and their repeats. A wrong share is of 20,000 uniformly random settings."""
    runs = []
    for seed in seeds:
        box, calls = as_function(truth := system(seed)), []
        found = pt.learn_tree(lambda at, box=box, calls=calls: calls.append(1) or box(at), truth.domains, seed=seed)
        exact, wrong_share = pt.compare(found, truth).worst_error < 1e-8, 0.0
        if not exact:
            uniform = truth.with_inputs(0.5).sample(20_000, seed=seed)
            wrong_share = np.mean(np.abs(found.tree.doubted(()).predict(uniform) - truth.predict(uniform)) > 1e-8)
        runs.append(
            {
                "systems": 1,
                "exact": exact,
                "verified": found.verified,
                "beyond certificate": found.verified and wrong_share > found.epsilon,
                "queries": found.queries,
                "most queries": found.queries,
                "queries an input": found.queries / len(truth.inputs),
                "calls an input": len(calls) / len(truth.inputs),
                "largest wrong share": wrong_share,
            }
        )
    totals = dict.fromkeys(runs[0], "sum") | dict.fromkeys(["queries", "queries an input", "calls an input"], "median")
    totals |= dict.fromkeys(["most queries", "largest wrong share"], "max")
    return {"kind": kind, **pd.DataFrame(runs).agg(totals)}


def rounded() -> None:
    rows = []
    roundings = {"six decimals": lambda p: round(p, 6), "float32": np.float32, "times 1e-7": lambda p: p * 1e-7}
    for name, rounding in roundings.items():
        verified, errors = 0, []
        for seed in range(FIRST_SEED, FIRST_SEED + 200):
            truth = pt.random_tree(seed=seed) if seed % 2 else ragged_tree(seed, deterministic=False)
            found = pt.learn_tree(as_function(truth, rounding), truth.inputs, seed=seed)
            predictions = pt.compare(found, truth).predictions
            errors.append((predictions["learned"] / float(rounding(1.0)) - predictions["true"]).abs().max())
            verified += found.verified
        rows.append(
            {"answers": name, "trees": 200, "verified": verified, "median": np.median(errors), "worst": max(errors)}
        )
    print_table("Answers of limited precision; each tree's worst error, as a share of the answers' scale", rows)


if __name__ == "__main__":
    studies = {study.__name__: study for study in (large, fault_trees, ragged, rounded)}
    for name in sys.argv[1:] or studies:
        studies[name]()
