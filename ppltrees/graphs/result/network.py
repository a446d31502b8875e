"""The best graph as one `Network`, in the states that answers are given in."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from itertools import count

import numpy as np

from ppltrees.graphs.fitting.fitter import Fitter, Part, completions_for
from ppltrees.graphs.parent_sets import from_adjacency, members
from ppltrees.graphs.result.consensus import BestGraph
from ppltrees.graphs.scores.base import USUAL, Family
from ppltrees.scm.domain import Domain
from ppltrees.scm.interventions import Intervention
from ppltrees.scm.mechanisms.table import Table
from ppltrees.scm.network import Network
from ppltrees.scm.variable import Variable
from ppltrees.tables.columns import binned
from ppltrees.tables.dataset import Dataset


def best_network(best: BestGraph, fitter: Fitter, bins: Mapping[str, Domain]) -> Network:
    graph = from_adjacency(best.causes)
    if bins:
        fitter = Fitter(in_bins(fitter.data, bins), fitter.regimes, graph[None], fitter.prior, fitter.seed)
    found = _sharing_hidden_causes(best, fitter)
    for child, (name, parents) in enumerate(zip(fitter.data.names, graph, strict=True)):
        found[name] = found.get(name) or _mean_variable(fitter, Family(child, members(parents)))
    return Network(found[name] for name in dict.fromkeys((*fitter.data.names, *found)))


def _sharing_hidden_causes(best: BestGraph, fitter: Fitter) -> dict[str, Variable]:
    """The latent variables, and their children, each fitted on the rows that left it as usual."""
    if not best.confounded.any():
        return {}
    from ppltrees.graphs.fitting.known.explicit import explicit_network

    data, children = fitter.data, np.flatnonzero(best.confounded.any(axis=0)).tolist()
    parents = {
        data.names[child]: [data.names[each] for each in np.flatnonzero(best.causes[:, child])] for child in children
    }
    unused = (name for number in count(1) if (name := f"U{number}") not in data.names)
    for group, latent in zip(best.hidden_causes(), unused, strict=False):
        for child in group:
            parents[data.names[child]].append(latent)
    # Where a mechanism was changed in any way, its cells are taken as given.
    changed = (Intervention.setting(*np.array(data.names, dtype=object)[each != USUAL]) for each in fitter.regimes.T)
    network = explicit_network(
        replace(data, conditions=replace(data.conditions, interventions=tuple(changed))), parents, fitter.seed
    )
    return {name: each for name, each in network.variables.items() if each.latent or name in parents}


def in_bins(data: Dataset, bins: Mapping[str, Domain]) -> Dataset:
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
