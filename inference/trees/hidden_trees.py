"""The exact-answer learners on large, published, ragged and rounded trees. Name some studies, or run all."""

import sys
import time
from collections.abc import Callable

import numpy as np
import pandas as pd

import ppltrees as pt
from inference.harness import data_folder, peak_megabytes, print_table, timed
from inference.trees.boxes import as_function, boundary_examples, fault_tree, ragged_tree
from ppltrees.scm.trees.probes import boundary_settings
from ppltrees.trees.exact.checks import mixed_density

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
    rows = []
    for path in sorted((data_folder() / "fault-trees").glob("*.dft")):
        box, events = fault_tree(path)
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
                    "verified": sum(each.verified for each in found),
                    "exact": sum(_matches(each.tree, box, events) for each in found),
                    "with counterexample": sum(each.counterexample is not None for each in found),
                    "queries an input": np.mean([each.queries for each in found]) / len(events),
                    "most": max(each.queries for each in found) / len(events),
                }
            )
    print_table("Published fault trees. Insertion has default settings; BuildTree gets 2,000 boundary examples", rows)


def _matches(tree: pt.CausalTree, box: Callable, events: list[str]) -> bool:
    """At 200,000 settings of mixed density, and at the cut sets and path sets of both the tree and the box."""
    random = np.random.default_rng(0)
    rows = [mixed_density(200_000, len(events), random), boundary_settings(tree.flat, 20_000, random)]
    frame = pd.concat([pd.DataFrame(np.vstack(rows), columns=events), boundary_examples(box, events, 20_000, 0)])
    return bool(np.array_equal(tree.predict(frame), box(frame)))


def ragged() -> None:
    runs = []
    for seed in range(FIRST_SEED, FIRST_SEED + 1000):
        truth = ragged_tree(seed, deterministic=seed % 3 == 0)
        found = pt.learn_tree(as_function(truth), truth.inputs, seed=seed)
        result, uniform = pt.compare(found, truth), truth.sample(20_000, seed=seed)
        wrong_share = np.mean(np.abs(found.predict(uniform) - truth.predict(uniform)) > found.tolerance)
        runs.append(
            {
                "kind": "deterministic" if seed % 3 == 0 else "noisy",
                "trees": 1,
                "exact": result.worst_error < 1e-8,
                "verified": found.verified,
                "beyond certificate": found.verified and wrong_share > found.epsilon,
                "queries an input": found.queries / len(truth.inputs),
                "largest wrong share": wrong_share,
            }
        )
    totals = dict.fromkeys(runs[0], "sum") | {"queries an input": "median", "largest wrong share": "max"}
    table = pd.DataFrame(runs).groupby("kind").agg({key: how for key, how in totals.items() if key != "kind"})
    print_table(
        "Ragged trees of 3 to 24 inputs, default settings; median queries", table.reset_index().to_dict("records")
    )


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
