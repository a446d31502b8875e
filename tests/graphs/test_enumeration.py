"""The exact posterior and the sampler, each against a sum over every graph."""

import itertools
import math
from dataclasses import replace

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp

import ppltrees as pt
from ppltrees.graphs.bayes import bayesian_graphs
from ppltrees.graphs.constraints import constraints_on
from ppltrees.graphs.draws import GraphDraws
from ppltrees.graphs.equivalence import evened_out
from ppltrees.graphs.parent_sets import edge_shares, from_adjacency
from ppltrees.graphs.result.consensus import reversible_edges
from ppltrees.graphs.scores.base import Family
from ppltrees.graphs.scores.regression import RegressionScore
from ppltrees.graphs.scores.tables import TableScore
from ppltrees.tables.encoding import encode_table


def acyclic_graphs(size):
    pairs = list(itertools.combinations(range(size), 2))
    for choice in itertools.product(range(3), repeat=len(pairs)):
        graph = np.zeros((size, size), dtype=bool)
        for pair, way in zip(pairs, choice, strict=True):
            graph[pair], graph[pair[::-1]] = way == 1, way == 2
        if not np.linalg.matrix_power(graph, size).any():
            yield graph


def enumerated(completions, constraints, prior, kind=TableScore):
    """Edge probabilities from every graph and every completion of the missing cells."""
    size, scores = len(completions[0].names), {}
    graphs = [g for g in acyclic_graphs(size) if (g <= constraints.allowed).all() and (g >= constraints.required).all()]
    logs, kinds = np.zeros((len(graphs), len(completions))), [kind(data, prior) for data in completions]
    for (at, graph), (which, data) in itertools.product(enumerate(graphs), enumerate(completions)):
        for child in range(size):
            family = Family(child, tuple(np.flatnonzero(graph[:, child]).tolist()))
            if (which, family) not in scores:
                odds = [
                    min(1.2 * (k + 1) ** 0.5 / (size - 1), 0.5) / prior.sparsity for k in range(len(family.parents))
                ]
                scores[which, family] = kinds[which].evidence(family, data.natural(child)) + math.log(math.prod(odds))
            logs[at, which] += scores[which, family]
    weights = np.exp(logsumexp(logs, axis=1) - logsumexp(logs))
    return np.tensordot(weights, np.array(graphs), axes=1)


def drawn(data, constraints, prior, algorithm):
    return bayesian_graphs(data, constraints, prior, algorithm, np.random.default_rng(0))[0]


def small_rows(seed, rows, share=0.5, size=4):
    random = np.random.default_rng(seed)
    tables = [random.dirichlet([1.0] * (2 + at % 2), 2 + (at - 1) % 2 if at else 1) for at in range(size)]
    variables = [
        pt.categorical(f"x{at}", range(table.shape[1]), [f"x{at - 1}"] * (at > 0), table)
        for at, table in enumerate(tables)
    ]
    return pt.Network(variables).experiment(rows, share, seed)


@pytest.mark.parametrize(
    ("rows", "share", "prior", "knowledge"),
    [
        (60, 0.5, {}, {}),
        (1500, 0.1, {}, {}),
        (80, 0.0, {"sparsity": 0.7}, {}),
        (50, 0.5, {"strength": 2, "table_penalty": 0.2}, {}),
        (60, 0.5, {}, {"required": [("x3", "x0")], "forbidden": [("x1", "x2")]}),
    ],
)
def test_exact_and_sampled_posteriors_match_enumeration(rows, share, prior, knowledge):
    data, prior = encode_table(small_rows(rows, rows, share), "target")[0], pt.GraphPrior(**prior)
    constraints = constraints_on(data, **knowledge)
    expected, exact = enumerated([data], constraints, prior), drawn(data, constraints, prior, "exact")
    np.testing.assert_allclose(exact.edge_probabilities, expected, atol=1e-7)
    # Four standard errors of 1,000 independent draws, and of the sampler's 4,000 effective ones.
    np.testing.assert_allclose(edge_shares(exact.graphs), expected, atol=0.064)
    np.testing.assert_allclose(drawn(data, constraints, prior, "mcmc").edge_probabilities, expected, atol=0.032)


@pytest.mark.parametrize("algorithm", ["exact", "mcmc"])
def test_posteriors_over_regressions_match_enumeration(algorithm):
    links = [pt.linear(f"x{at}", {f"x{at - 1}": 0.4}) for at in range(1, 4)]
    data = encode_table(pt.Network([pt.linear("x0"), *links]).sample(60), None)[0]
    constraints, prior = constraints_on(data), pt.GraphPrior()
    expected = enumerated([data], constraints, prior, RegressionScore)
    assert 0.1 < expected.max() < 0.9
    np.testing.assert_allclose(drawn(data, constraints, prior, algorithm).edge_probabilities, expected, atol=0.032)


@pytest.mark.parametrize("share", [0.5, 0.0])
def test_mcmc_matches_the_exact_posterior_at_twelve_variables(share):
    rows = pt.random_network(12, seed=3, edge_probability=0.25, sharpness=1.0).experiment(400, share)
    data = encode_table(rows, "target")[0]
    exact, sampled = (drawn(data, constraints_on(data), pt.GraphPrior(), each) for each in ("exact", "mcmc"))
    assert sampled.diagnostics.converged
    np.testing.assert_allclose(sampled.edge_probabilities, exact.edge_probabilities, atol=0.03)


def test_missing_cells_are_integrated_out():
    frame = pd.DataFrame(
        {
            "a": [0, 0, 0, 1, 1, 1, None, 0, 1, None, 1, 0],
            "b": [0, 0, 0, 1, 1, None, None, 1, 0, 1, 1, 0],
            "c": [0, 1, 0, 1, None, 1, 0, 1, 0, 1, 1, None],
            "target": [""] * 7 + ["b"] * 3 + ["c"] * 2,
        }
    )
    data, prior, completions = encode_table(frame, "target")[0], pt.GraphPrior(strength=2), []
    for filling in itertools.product((0, 1), repeat=data.missing_counts.sum()):
        cells = np.array(data.columns)
        cells[cells < 0] = filling
        completions.append(replace(data, columns=tuple(cells)))
    expected = enumerated(completions, constraints_on(data), prior)
    # About 200 completions are drawn, and the standard error is near 0.012.
    np.testing.assert_allclose(drawn(data, constraints_on(data), prior, "auto").edge_probabilities, expected, atol=0.04)


def equivalence_class(graph, intervened=()):
    colliders = frozenset(nx.dag.v_structures(nx.DiGraph(graph)))
    return (graph | graph.T).tobytes(), colliders, graph[list(intervened)].tobytes()


@pytest.mark.parametrize("intervened", [(), (1,), (0, 2)])
def test_reversible_edges_are_those_that_differ_within_a_class(intervened):
    unorientable, classes = ~np.eye(4, dtype=bool), {}
    unorientable[list(intervened)] = unorientable[:, list(intervened)] = False
    for graph in acyclic_graphs(4):
        classes.setdefault(equivalence_class(graph, intervened), []).append(graph)
    for graphs in classes.values():
        for graph in graphs:
            assert (reversible_edges(graph, unorientable) == graph & ~np.all(graphs, axis=0)).all()


@pytest.mark.parametrize(("shaped", "expected"), [(False, [0.25, 0.5, 0.75]), (True, [0.775, 0.85, 0.925])])
def test_evening_out_is_uniform_over_the_class_unless_shapes_tell(shaped, expected):
    chain = np.eye(4, k=1, dtype=bool)
    draws = GraphDraws("exact", from_adjacency(np.tile(chain, (4, 250, 1, 1))), chain * 1.0)
    evened = evened_out(draws, ~np.eye(4, dtype=bool), np.full((4, 4), shaped), np.random.default_rng(0))
    np.testing.assert_allclose(np.diag(evened.edge_probabilities, 1), expected, atol=0.02)
    np.testing.assert_allclose(np.diag(edge_shares(evened.graphs), 1), expected, atol=0.064)
