"""The best graph as one `Network`, in the states that answers are given in."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ppltrees.graphs.fitting.fitter import Fitter, Part, completions_for
from ppltrees.graphs.parent_sets import from_adjacency, members
from ppltrees.graphs.result.consensus import BestGraph
from ppltrees.graphs.scores.base import Family
from ppltrees.scm.domain import Domain
from ppltrees.scm.mechanisms.table import Table
from ppltrees.scm.network import Network
from ppltrees.scm.variable import Variable
from ppltrees.tables.columns import binned
from ppltrees.tables.dataset import Dataset


def best_network(best: BestGraph, fitter: Fitter, bins: Mapping[str, Domain]) -> Network:
    graph = from_adjacency(best.causes)
    if bins:
        fitter = Fitter(_in_bins(fitter.data, bins), fitter.regimes, graph[None], fitter.prior, fitter.seed)
    return Network(_mean_variable(fitter, Family(child, members(parents))) for child, parents in enumerate(graph))


def _in_bins(data: Dataset, bins: Mapping[str, Domain]) -> Dataset:
    columns = (
        binned(each, bins[name]) if name in bins else each for name, each in zip(data.names, data.columns, strict=True)
    )
    domains = (bins.get(name, each) for name, each in zip(data.names, data.domains, strict=True))
    return replace(data, domains=tuple(domains), columns=tuple(columns))


def _mean_variable(fitter: Fitter, family: Family) -> Variable:
    """Tables are averaged over the completions of the missing cells. Other kinds take the last."""
    data = fitter.data
    turns = range(completions_for(data.rows, len(data.names), int(data.missing_counts.sum())))
    means = [fitter(Part(family, completion=turn)).mean() for turn in turns]
    tables = [each.cells for each in means if isinstance(each, Table)]
    mechanism = Table(np.mean(tables, axis=0).clip(max=1)) if len(tables) == len(means) else means[-1]
    parents = [data.names[parent] for parent in family.parents]
    return Variable(data.names[family.child], data.domains[family.child], parents, mechanism)
