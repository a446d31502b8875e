"""Beyond the paper: shared and idle inputs, levels, gcc, no tree. Name some studies, or run all."""

import sys
import tempfile

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.ensemble import RandomForestRegressor
from sklearn.tree import DecisionTreeRegressor

import ppltrees as pt
from inference.harness import print_table, timed
from inference.trees.boxes import ragged_tree, shared_rules, tangled_network, with_levels, with_noise
from inference.trees.hidden_trees import FIRST_SEED, scored
from inference.trees.isolation import GCC_BUGS, gcc_box
from ppltrees.scm.builders import parent_settings

NETWORKS, NETWORK_INPUTS = 6, 12


def seeds(count: int) -> range:
    return range(FIRST_SEED, FIRST_SEED + count)


def six_of_a_thousand(seed: int) -> pt.CausalTree:
    """A deterministic ragged tree of six inputs that all matter, in random places among the others."""
    random = np.random.default_rng(seed)
    while (tree := ragged_tree(int(random.integers(2**32)), True, 6)).idle_inputs:
        pass
    inputs = [pt.binary(f"x{number}") for number in random.permutation(1000)]
    return pt.CausalTree([*inputs, *map(tree.variable, tree.gates)])


def systems() -> None:
    rows = [
        scored("rules that share 10 of 40 inputs", shared_rules, seeds(200)),
        scored("the same under a noisy OR", lambda seed: with_noise(shared_rules(seed), seed), seeds(50)),
        scored("logic over levels", lambda seed: with_levels(ragged_tree(seed, True, 10), seed, False), seeds(100)),
        scored("noisy over levels", lambda seed: with_levels(ragged_tree(seed, False, 10), seed, True), seeds(50)),
        scored("6 of 1,000 inputs", six_of_a_thousand, seeds(30)),
    ]
    print_table("Default settings; median queries", rows)


def gcc() -> None:
    flags, rows = (GCC_BUGS / "flags.txt").read_text().split(), []
    with tempfile.TemporaryDirectory() as folder:
        for seed in seeds(3):
            box, calls = gcc_box("aliasing.c", folder), []
            found = pt.learn_tree(lambda at, box=box, calls=calls: calls.append(1) or box(at), flags, seed=seed)
            rows.append({"queries": found.queries, "calls": len(calls), "answer": found.sections().answer[0]})
    print_table(f"The aliasing bug, among {len(flags)} flags", rows)


def tangled_answers(seed: int) -> np.ndarray:
    """At every setting, by summing over the gates."""
    network, inputs = tangled_network(seed, NETWORK_INPUTS)
    gates = [network.variable(name) for name in network.causal_order if name not in inputs]
    columns, total = dict(zip(inputs, parent_settings(len(inputs)).T, strict=True)), 0.0
    for states in parent_settings(len(gates) - 1):
        values = columns | dict(zip([gate.name for gate in gates], [*states, 1], strict=True))
        chance = 1.0
        for gate in gates:
            chance = chance * gate.table[(*map(values.get, gate.parents), values[gate.name])]
        total = total + chance
    return total


def neural_answers(seed: int) -> np.ndarray:
    """Three logistic units, each of which reads about half of the inputs, under a fourth."""
    random = np.random.default_rng(seed)
    weights = random.normal(0, 1.5, (NETWORK_INPUTS, 3)) * (random.random((NETWORK_INPUTS, 3)) < 0.5)
    hidden = expit((parent_settings(NETWORK_INPUTS) - 0.5) @ weights)
    return expit((hidden - 0.5) @ random.normal(0, 4, 3))


def nearest() -> None:
    """The peers learn from as many uniformly random settings as `learn_tree` asked for."""
    names, runs = [f"x{number}" for number in range(NETWORK_INPUTS)], []
    settings = pd.DataFrame(parent_settings(NETWORK_INPUTS), columns=names)
    for kind, answers_of in (("noisy gates", tangled_answers), ("neural", neural_answers)):
        for seed in seeds(NETWORKS):
            answers = answers_of(seed)
            table = dict(zip(settings.itertuples(index=False, name=None), answers, strict=True))
            found, seconds = timed(lambda table=table: pt.learn_tree(lambda at: table[tuple(at.values())], names))
            asked = np.random.default_rng(seed).permutation(len(answers))[: found.queries]
            peers = {
                "decision tree": DecisionTreeRegressor(max_leaf_nodes=len(found.tree.wiring.flat.tables)),
                "forest": RandomForestRegressor(),
            }
            predicted = {"ours": found.tree.doubted(()).predict(settings)}
            for name, peer in peers.items():
                peer.set_params(random_state=seed).fit(settings.iloc[asked], answers[asked])
                predicted[name] = peer.predict(settings)
            errors = {name: 100 * np.square(each - answers).mean() / answers.var() for name, each in predicted.items()}
            runs.append({"kind": kind, "queries": found.queries, "seconds": seconds.cpu, **errors})
    means = pd.DataFrame(runs).groupby("kind").mean().reset_index().to_dict("records")
    print_table(f"Networks that are no trees, {NETWORKS} of each; percent of the variance unexplained", means)


if __name__ == "__main__":
    studies = {study.__name__: study for study in (systems, gcc, nearest)}
    for name in sys.argv[1:] or studies:
        studies[name]()
