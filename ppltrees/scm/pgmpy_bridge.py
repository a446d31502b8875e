"""To and from pgmpy's networks."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from pgmpy.base import DAG
from pgmpy.factors.discrete import TabularCPD
from pgmpy.models import DiscreteBayesianNetwork

from ppltrees.base.errors import InputError
from ppltrees.scm.mechanisms.base import check_table_size
from ppltrees.scm.variable import Variable


def pgmpy_graph(names: Iterable[str], edges: Iterable[tuple[str, str]]) -> Any:
    graph = DAG()
    graph.add_nodes_from(names)
    graph.add_edges_from(edges)
    return graph


def to_pgmpy(variables: Iterable[Variable]) -> Any:
    by_name = {variable.name: variable for variable in variables}
    edges = [(parent, name) for name, variable in by_name.items() for parent in variable.parents]
    model = DiscreteBayesianNetwork()
    model.add_nodes_from(by_name)
    model.add_edges_from(edges)
    model.latents = {name for name, variable in by_name.items() if variable.latent}
    for name, variable in by_name.items():
        table = variable.known_table()
        model.cpds.append(
            TabularCPD(
                name,
                table.shape[-1],
                table.reshape(-1, table.shape[-1]).T,
                evidence=list(variable.parents),
                evidence_card=list(table.shape[:-1]),
                state_names={each: list(by_name[each].states) for each in (name, *variable.parents)},
            )
        )
    return model


def variables_from_pgmpy(model: Any) -> list[Variable]:
    if not isinstance(model, DiscreteBayesianNetwork):
        raise InputError(f"from_pgmpy needs a DiscreteBayesianNetwork, not a {type(model).__name__}")
    cpds = {cpd.variable: cpd for cpd in model.get_cpds()}
    for node in model.nodes:
        if node not in cpds:
            check_table_size(str(node), (2,) * (model.in_degree(node) + 1))
            raise InputError(f"{node!r} has no table")
    states = {node: list(cpds[node].state_names[node]) for node in model.nodes}
    latent, variables = set(model.latents), []
    for node in model.nodes:
        cpd = cpds[node]
        parents = cpd.variables[1:]
        if set(parents) != set(model.predecessors(node)):
            raise InputError(f"the table of {node!r} is over {parents}, which are not its parents in the graph")
        table = np.moveaxis(np.asarray(cpd.values, dtype=np.float64), 0, -1)
        for axis, parent in enumerate(parents):
            # Each pgmpy table keeps its own list of a parent's states, in its own order.
            listed = list(cpd.state_names[parent])
            if set(listed) != set(states[parent]):
                raise InputError(f"the table of {node!r} gives {parent!r} the states {listed}, not its own")
            table = table.take([listed.index(state) for state in states[parent]], axis=axis)
        variables.append(Variable(str(node), tuple(states[node]), tuple(map(str, parents)), table, node in latent))
    return variables
