"""Table 1 of the PAC paper: ten trees of 16 inputs, thirty runs each, by BuildTree and by insertion.

The oracle is the tree as a model, so every experiment is a query to pgmpy.
"""

import numpy as np
import pandas as pd

import ppltrees as pt
from inference.harness import print_table

TREES, RUNS = 10, 30
FIRST_SEED = 1000
PAPER = [
    {"learner": "the paper", "structure": "given", "queries": 45.1, "wrong trees": 0},
    {"learner": "the paper", "structure": "learned", "queries": 478.7, "wrong trees": 5},
]


def protocol(method: str, given: bool) -> dict[str, object]:
    """One example with the structure given and five without. The inputs are shuffled, as their order is a hint."""
    queries, errors, wrong = [], [], 0
    for tree_seed in range(FIRST_SEED, FIRST_SEED + TREES):
        truth = pt.random_tree(depth=4, degree=2, seed=tree_seed)
        for run in range(RUNS):
            random = np.random.default_rng([tree_seed, run])
            inputs = random.permutation(truth.inputs).tolist()
            examples = pd.DataFrame(random.integers(2, size=(1 if given else 5, 16)), columns=inputs)
            structure = truth.graph if given else None
            found = pt.learn_tree(truth, inputs, examples, method, 2, structure, seed=run)
            result = pt.compare(found, truth)
            queries.append(found.queries)
            errors.append(result.worst_error)
            wrong += not result.same_structure
    return {
        "learner": method,
        "structure": "given" if given else "learned",
        "queries": np.mean(queries),
        "wrong trees": wrong,
        "most queries": max(queries),
        "worst error": max(errors),
    }


if __name__ == "__main__":
    ours = [protocol(method, given) for method in ("buildtree", "insertion") for given in (True, False)]
    print_table(f"{TREES * RUNS} runs; errors over all 65,536 settings", PAPER + ours)
