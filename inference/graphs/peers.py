"""The off-the-shelf structure learners that `discover` is measured against, each with its defaults."""

from __future__ import annotations

import numpy as np
import pandas as pd

import ppltrees as pt
from inference.harness import data_folder

Edges = list[tuple[str, str]]


def published(name: str) -> pt.Network:
    return pt.load(data_folder() / "networks" / f"{name}.bif.gz")


def miic(rows: pd.DataFrame) -> Edges:
    """pyAgrum's MIIC. It cannot be told which rows were interventions."""
    import pyagrum

    learner = pyagrum.BNLearner("v" + rows.drop(columns="target").astype(str))
    learner.useMIIC()
    names = learner.names()
    return [(names[cause], names[effect]) for cause, effect in learner.learnDAG().arcs()]


def hill_climb(rows: pd.DataFrame, aware: bool = False) -> Edges:
    """pgmpy's hill climbing: with its default score, or with BDeu on the rows where the child was not set."""
    from pgmpy.causal_discovery import HillClimbSearch
    from pgmpy.structure_score import BDeu

    values = rows.drop(columns="target").astype(str).astype("category")
    states = {name: list(column.cat.categories) for name, column in values.items()}

    class InterventionAware(BDeu):
        def _local_score(self, variable, parents):
            return by_child[variable].local_score(variable, parents)

    score = None
    if aware:
        by_child = {name: BDeu(values[rows["target"] != name], 1, states) for name in values}
        score = InterventionAware(values)
    search = HillClimbSearch(scoring_method=score, return_type="dag", show_progress=False)
    return list(search.fit(values).causal_graph_.edges())


def fitted(edges: Edges, rows: pd.DataFrame, truth: pt.Network, aware: bool = False) -> pt.Network:
    """A peer's graph with add-one tables. Only the lists of states come from `truth`."""
    states = {name: truth.variable(name).states for name in truth.names}
    codes = {name: pd.Index(states[name]).get_indexer(rows[name]) for name in states}
    variables = []
    for name in states:
        parents = [cause for cause, effect in edges if effect == name]
        kept = (rows["target"] != name).to_numpy() if aware else slice(None)
        counts = np.ones([len(states[each]) for each in (*parents, name)])
        np.add.at(counts, tuple(codes[each][kept] for each in (*parents, name)), 1)
        variables.append(pt.categorical(name, states[name], parents, counts / counts.sum(-1, keepdims=True)))
    return pt.Network(variables)
