"""The graph and the table that a user hands to `fit`, checked against each other."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ppltrees.base.arguments import distinct_names, whole_number
from ppltrees.base.errors import InputError, listed, unknown_name
from ppltrees.base.names import NameFinder
from ppltrees.base.result import Result
from ppltrees.graphs.fitting.known.graph import KnownGraph
from ppltrees.scm.domain import Domain
from ppltrees.scm.network import Network
from ppltrees.scm.queries.orientation import direction_problems
from ppltrees.tables.dataset import Dataset

if TYPE_CHECKING:
    from ppltrees.scm.pyro_import.imported import ImportedModel

Latent = Sequence[str] | Mapping[str, int | Domain] | None


@dataclass
class Declaration:
    """A graph as it was given. `aliases` are a DOT file's other names, and `domains` those that a model states."""

    parents: dict[str, list[str]]
    latent: list[str] = field(default_factory=list)
    aliases: dict[str, str] = field(default_factory=dict)
    domains: dict[str, Domain] = field(default_factory=dict)
    priors: ImportedModel | None = None
    problems: tuple[str, ...] = ()


def declaration(graph: Any, latent: Latent) -> Declaration:
    found = _declared(graph)
    finder = NameFinder(found.parents)
    for name in distinct_names("latent variable", () if latent is None else latent):
        found.latent.append(own := finder.find(name, "latent variable", "in the graph"))
        if isinstance(latent, Mapping):
            size = latent[name]
            found.domains[own] = (
                size
                if isinstance(size, Domain)
                else Domain(tuple(range(whole_number(f"the states of {name!r}", size, 2))))
            )
    return found


def _declared(graph: Any) -> Declaration:
    if isinstance(graph, Network | Result) or getattr(graph, "cpds", None) or callable(graph):
        network = Network.from_pyro(graph) if callable(graph) else Network.of(graph)
        variables = network.variables.values()
        domains = {each.name: each.domain for each in variables if network.priors or not each.latent}
        hidden = [each.name for each in variables if each.latent]
        problems = direction_problems(sorted(network.unoriented))
        return Declaration(
            {each.name: list(each.parents) for each in variables}, hidden, {}, domains, network.priors, problems
        )
    if hasattr(graph, "predecessors"):  # networkx's DiGraph, which is slow to import.
        for cause, effect, oriented in graph.edges(data="oriented", default=True):
            if not oriented:
                raise InputError(f"the edge {cause!r} -- {effect!r} has no direction; give it one, or use discover")
        parents = {str(node): list(map(str, graph.predecessors(node))) for node in graph}
        hidden = [
            str(node)
            for node, own in graph.nodes(data=True)
            if own.get("latent") or node in getattr(graph, "latents", ())
        ]
        return Declaration(parents, hidden, {str(node): alias for node, alias in graph.nodes(data="id") if alias})
    if isinstance(graph, pd.DataFrame):
        graph = graph.iloc[:, :2].itertuples(index=False, name=None)
    if not isinstance(graph, Iterable) or isinstance(graph, Mapping) or hasattr(graph, "adj"):
        raise InputError(
            f"the graph must be (cause, effect) pairs, a DiGraph, a model or a file, not a {type(graph).__name__}"
        )
    parents = {}
    for edge in graph:
        if not isinstance(edge, tuple | list | np.ndarray) or len(edge) != 2:
            raise InputError(f"the graph is a list of (cause, effect) pairs, but it holds {edge!r}")
        cause, effect = map(str, edge)
        parents.setdefault(cause, [])
        parents[effect] = list(dict.fromkeys([*parents.get(effect, ()), cause]))
    return Declaration(parents)


def matched(found: Declaration, header: Sequence[str]) -> tuple[KnownGraph, dict[str, str]]:
    """The graph, and the column of each observed variable."""
    finder, columns = NameFinder(header), {}
    for name in (name for name in found.parents if name not in found.latent):
        if (column := finder.get(name) or finder.get(found.aliases.get(name))) is None:
            where = "for a variable of the graph (if it was never measured, name it in latent)"
            raise unknown_name("column", name, header, where)
        columns[name] = column
    if not columns:
        raise InputError("the graph has no observed variable")
    distinct_names("column", columns.values())
    return KnownGraph(
        {name: tuple(own) for name, own in found.parents.items()}, tuple(dict.fromkeys(found.latent))
    ), columns


def in_the_graphs_terms(data: Dataset, columns: Mapping[str, str], domains: Mapping[str, Domain]) -> Dataset:
    """With the graph's names, and a model's own states in its own order, seen or not."""
    if blank := [column for column in columns.values() if column not in data.names]:
        raise InputError(f"every cell of {listed(blank)} is missing; name it in latent")
    name_of, kept, coded = {column: name for name, column in columns.items()}, [], []
    for column, domain, codes in zip(data.names, data.domains, data.columns, strict=True):
        kept.append(wanted := domains.get(name_of[column], domain))
        if wanted != domain and domain.states is not None:
            lookup = [wanted.code(state, column) for state in domain.states]
            codes = np.array([*lookup, -1 if wanted.is_discrete else np.nan], dtype=wanted.dtype)[codes]
        elif wanted != domain:
            codes = wanted.encode(pd.Series(codes, name=column), missing=True)
        coded.append(codes)
    done = tuple(
        replace(each, changes={name_of.get(column, column): how for column, how in each.changes.items()})
        for each in data.conditions.interventions
    )
    return Dataset(
        tuple(map(name_of.__getitem__, data.names)),
        tuple(kept),
        tuple(coded),
        replace(data.conditions, interventions=done),
    )
