"""The off-the-shelf structure learners that `discover` is measured against, each with its defaults."""

from __future__ import annotations

import os
import subprocess
import tempfile
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd

import ppltrees as pt
from inference.graphs.measures import Edges
from inference.harness import data_folder


def published(name: str) -> pt.Network:
    return pt.load(data_folder() / "networks" / f"{name}.bif.gz")


def miic(rows: pd.DataFrame) -> Edges:
    """pyAgrum's MIIC. It cannot be told which rows were interventions."""
    import pyagrum

    learner = pyagrum.BNLearner("v" + rows.drop(columns="target").astype(str))
    learner.useMIIC()
    names = learner.names()
    return [(names[cause], names[effect]) for cause, effect in learner.learnDAG().arcs()]


def hill_climb(rows: pd.DataFrame) -> Edges:
    """pgmpy's. It cannot be told either."""
    from pgmpy.causal_discovery import HillClimbSearch

    values = rows.drop(columns="target").astype(str).astype("category")
    return list(HillClimbSearch(return_type="dag", show_progress=False).fit(values).causal_graph_.edges())


def bnlearn(rows: pd.DataFrame, resamples: int = 0) -> tuple[Edges, float]:
    """With its own processor seconds, which leave out starting R. RSCRIPT may name the program."""
    values = rows.drop(columns="target")
    states = {name: "v" + column.astype(str) for name, column in values.items() if column.dtype.kind != "f"}
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        rows.assign(**states).to_csv(file.name, index=False)
        command = [
            os.environ.get("RSCRIPT", "Rscript"),
            Path(__file__).with_name("bnlearn.R"),
            file.name,
            str(resamples),
        ]
        seconds, *lines = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()
    return [tuple(line.split("\t")) for line in lines], float(seconds)


def ges(rows: pd.DataFrame) -> Edges:
    """causal-learn's. Like BOSS, it cannot be told of interventions, and lists an undirected edge both ways."""
    from causallearn.search.ScoreBased.GES import ges

    values = rows.drop(columns="target")
    return _named(ges(values.to_numpy(float))["G"].graph == -1, values)


def boss(rows: pd.DataFrame) -> Edges:
    from causallearn.search.PermutationBased.BOSS import boss

    values = rows.drop(columns="target")
    return _named(boss(values.to_numpy(float), verbose=False).graph == -1, values)


def gies(rows: pd.DataFrame) -> Edges:
    """Hauser and Bühlmann's search, told each row's target."""
    from gies import fit_bic

    values = rows.drop(columns="target")
    targets, tables = zip(*values.astype(float).groupby(rows["target"]), strict=True)
    positions = [[values.columns.get_loc(name)] if name else [] for name in targets]
    return _named(fit_bic([each.to_numpy() for each in tables], positions)[0], values)


def _named(adjacency: np.ndarray, values: pd.DataFrame) -> Edges:
    return [(values.columns[cause], values.columns[effect]) for cause, effect in np.argwhere(adjacency)]


def fitted(edges: Edges, rows: pd.DataFrame, truth: pt.Network, aware: bool = False) -> pt.Network:
    """A peer's graph with add-one tables. Only the lists of states come from `truth`."""
    states = {name: truth.variable(name).states for name in truth.names}
    codes = {name: pd.Index(states[name]).get_indexer(rows[name]) for name in states}
    graph, variables = nx.DiGraph(dict.fromkeys(states, ())), []
    for cause, effect in edges:
        if not nx.has_path(graph, effect, cause):  # An undirected edge takes its first direction that fits.
            graph.add_edge(cause, effect)
    for name in states:
        parents = list(graph.predecessors(name))
        kept = (rows["target"] != name).to_numpy() if aware else slice(None)
        counts = np.ones([len(states[each]) for each in (*parents, name)])
        np.add.at(counts, tuple(codes[each][kept] for each in (*parents, name)), 1)
        variables.append(pt.categorical(name, states[name], parents, counts / counts.sum(-1, keepdims=True)))
    return pt.Network(variables)
