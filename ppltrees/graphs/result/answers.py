"""Queries averaged over graphs and tables. Draws that agree on the part of the graph that matters are answered once."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np

from ppltrees.base.arrays import Bools, Floats
from ppltrees.base.progress import report
from ppltrees.graphs.fitting.fitter import TableFitter
from ppltrees.graphs.parent_sets import NO_PARENT, Parents, members
from ppltrees.scm.network import Network
from ppltrees.scm.queries.elimination import query_draws

# Past this many families in all the distinct graphs, a query thins the draws, but to no fewer than FEWEST_GRAPHS.
MOST_FAMILIES = 6000
FEWEST_GRAPHS = 125
TABLE_DRAWS = 4000
MOST_TABLE_CELLS = 2**24


def mean_answer(fitter: TableFitter, variable: str, do: Mapping[str, int], given: Mapping[str, int]) -> Floats:
    """The posterior predictive distribution. It is linear in each table, so mean tables give it exactly."""
    answers, log_weights = [], []
    for network, _, _, share in _distinct_models(fitter, variable, do, given):
        answer = query_draws(network, network.batched_tables(), variable, do, given)
        answers.append(answer.probabilities[0])
        log_weights.append(np.log(share) + answer.log_evidence[0])
    return np.average(answers, axis=0, weights=np.exp(log_weights - np.max(log_weights)))


def answer_quantiles(
    fitter: TableFitter, variable: str, do: Mapping[str, int], given: Mapping[str, int], levels: list[float]
) -> Floats:
    """(levels, states). As in the mean, a draw counts by how likely it makes the evidence."""
    random, answers, log_weights = np.random.default_rng(fitter.seed), [], []
    position = {name: at for at, name in enumerate(fitter.table.names)}
    for network, graph, completion, share in _distinct_models(fitter, variable, do, given):
        wanted = max(1, round(share * TABLE_DRAWS))
        step = max(1, MOST_TABLE_CELLS // sum(each.known_table().size for each in network.variables.values()))
        for draws in np.diff([*range(0, wanted, step), wanted]):
            tables = {}
            for name, each in network.variables.items():
                posterior = fitter.posterior(position[name], members(graph[position[name]]), completion)
                tables[name] = posterior.draw(draws, random).reshape(draws, *each.known_table().shape)
            answer = query_draws(network, tables, variable, do, given)
            answers.append(answer.probabilities)
            log_weights.append(np.log(share / wanted) + answer.log_evidence)
    logs = np.concatenate(log_weights)
    return np.quantile(np.vstack(answers), levels, axis=0, weights=np.exp(logs - logs.max()), method="inverted_cdf")


def _distinct_models(
    fitter: TableFitter, variable: str, do: Mapping[str, int], given: Mapping[str, int]
) -> Iterator[tuple[Network, Parents, int, float]]:
    """The ancestors' network, its graph, its completion of the table, and its share of the draws."""
    names, graphs = fitter.table.names, fitter.graphs.copy()
    graphs[:, [names.index(name) for name in do]] = NO_PARENT
    needed = _ancestors(graphs, [names.index(name) for name in (variable, *given)])
    graphs[~needed] = NO_PARENT
    keys = [(fitter.completion_of(draw), graph.tobytes()) for draw, graph in enumerate(graphs)]
    work = len(set(keys)) * needed.sum(axis=1).mean()
    step = max(1, min(int(np.ceil(work / MOST_FAMILIES)), len(graphs) // FEWEST_GRAPHS))
    groups, chosen = defaultdict(list), range(0, len(graphs), step)
    for draw in chosen:
        groups[keys[draw]].append(draw)
    for done, ((completion, _), draws) in enumerate(groups.items()):
        report("Averaging over graphs", done, len(groups))
        network = fitter.network(graphs[draws[0]], [completion], np.flatnonzero(needed[draws[0]]).tolist())
        yield network, graphs[draws[0]], completion, len(draws) / len(chosen)


def _ancestors(graphs: Parents, variables: list[int]) -> Bools:
    """(draws, variables), with `variables` themselves."""
    needed = np.zeros((len(graphs), graphs.shape[1] + 1), dtype=bool)
    needed[:, [*variables, NO_PARENT]] = True
    draws, fresh = np.nonzero(needed[:, :-1])
    while len(draws):
        before = needed.copy()
        needed[draws[:, None], graphs[draws, fresh]] = True
        draws, fresh = np.nonzero(needed & ~before)
    return needed[:, :-1]
