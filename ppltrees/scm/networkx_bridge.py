"""To and from networkx graphs whose nodes carry their tables, or other mechanisms."""

from collections.abc import Iterable

import networkx as nx

from ppltrees.base.errors import InputError
from ppltrees.scm.domain import NUMBERS
from ppltrees.scm.mechanisms.table import Table
from ppltrees.scm.variable import Variable


def to_networkx(variables: Iterable[Variable]) -> nx.DiGraph:
    graph, listed = nx.DiGraph(), list(variables)
    for each in listed:
        graph.add_node(each.name, states=each.states, parents=each.parents, table=each.table, latent=each.latent)
        if not isinstance(each.mechanism, Table | None):
            graph.nodes[each.name]["mechanism"] = each.mechanism
    graph.add_edges_from((parent, each.name) for each in listed for parent in each.parents)
    return graph


def variables_from_networkx(graph: nx.DiGraph) -> list[Variable]:
    if not isinstance(graph, nx.DiGraph):
        raise InputError(f"from_networkx needs a DiGraph, not a {type(graph).__name__}")
    variables = []
    for node, carried in graph.nodes(data=True):
        if "table" not in carried and "mechanism" not in carried:
            raise InputError(f"node {node!r} has no 'table' attribute")
        parents = list(carried.get("parents", graph.predecessors(node)))
        if set(parents) != set(graph.predecessors(node)):
            raise InputError(f"the 'parents' attribute of {node!r} does not match the edges into it")
        states, latent = tuple(carried.get("states", (0, 1))), bool(carried.get("latent", False))
        mechanism = carried.get("mechanism", carried.get("table"))
        variables.append(Variable(str(node), states or NUMBERS, list(map(str, parents)), mechanism, latent))
    return variables
