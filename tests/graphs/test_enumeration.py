"""The score, the exact posterior and the sampler, each against a slow and plain computation."""

import itertools
import math

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp

import ppltrees as pt
from ppltrees.graphs.constraints import constraints_on
from ppltrees.graphs.equivalence import even_out, reversible_edges
from ppltrees.graphs.parent_sets import edge_shares
from ppltrees.graphs.scores.tables import counted_rows, scoring_model
from ppltrees.graphs.search.exact import all_family_weights
from ppltrees.simulation.varied_networks import varied_network
from ppltrees.tables.encoding import encode_table


def acyclic_graphs(size):
    pairs = list(itertools.combinations(range(size), 2))
    for choice in itertools.product(range(3), repeat=len(pairs)):
        graph = np.zeros((size, size), dtype=bool)
        for pair, way in zip(pairs, choice, strict=True):
            graph[pair], graph[pair[::-1]] = way == 1, way == 2
        if not np.linalg.matrix_power(graph, size).any():
            yield graph


def urn_score(outcomes, settings, prior):
    """Predict each outcome from the earlier ones with its setting, as a Pólya urn does."""
    urns, total = {}, 0.0
    for outcome, setting in zip(outcomes, settings, strict=True):
        urn = urns.setdefault(setting, prior.copy())
        total += math.log(urn[outcome] / urn.sum())
        urn[outcome] += 1
    return total


def sequential_score(table, codes, child, parents, strength, equivalent):
    natural, states = codes[~table.intervened[:, child]], table.sizes[child]

    def offered(settings):
        return [0.25, 1, 3, *(each for each in (10, 40, 160) if each * settings <= len(natural) / 4)]

    def cells(variables):
        shape = (1, *table.sizes[variables])
        return np.ravel_multi_index([np.zeros(len(natural), int), *natural.T[variables]], shape), math.prod(shape)

    def joint(variables):
        outcomes, count = cells(variables)
        strengths = [strength] if strength else [each / 4 for each in offered(1)]
        return logsumexp([urn_score(outcomes, 0 * outcomes, np.full(count, each / count)) for each in strengths])

    if strength or equivalent:
        return joint([*parents, child]) - joint(parents)
    centre = (np.bincount(natural[:, child], minlength=states) + 1) / (len(natural) + states)
    settings, count = cells(parents)
    totals = [urn_score(natural[:, child], settings, each * centre) for each in offered(count)]
    return logsumexp(totals) - math.log(len(totals))


def enumerated(table, constraints, prior, completions=None):
    """Edge probabilities from every graph and every completion of the missing cells."""
    size, scores = len(table.names), {}
    equivalent = constraints.unorientable.any(axis=0)
    graphs = [g for g in acyclic_graphs(size) if (g <= constraints.allowed).all() and (g >= constraints.required).all()]
    logs = np.zeros((len(graphs), len(completions or [0])))
    for (at, graph), (which, codes) in itertools.product(enumerate(graphs), enumerate(completions or [table.codes])):
        for child in range(size):
            parents = np.flatnonzero(graph[:, child]).tolist()
            if (key := (which, child, *parents)) not in scores:
                free = math.prod(table.sizes[parents]) * (table.sizes[child] - 1)
                scores[key] = (
                    sequential_score(table, codes, child, parents, prior.strength, equivalent[child])
                    + sum(
                        math.log(min(1.2 * (k + 1) ** 0.5 / (size - 1), 0.5) / prior.sparsity)
                        for k in range(len(parents))
                    )
                    - (prior.table_penalty or 0) * free
                )
            logs[at, which] += scores[key]
    weights = np.exp(logsumexp(logs, axis=1) - logsumexp(logs))
    return np.tensordot(weights, np.array(graphs), axes=1)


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
    frame = small_rows(rows, rows, share)
    table, _ = encode_table(frame, "target")
    expected = enumerated(table, constraints_on(table, **knowledge), pt.GraphPrior(**prior))
    exact = pt.discover(frame, "target", prior=prior, algorithm="exact", **knowledge)
    np.testing.assert_allclose(exact.edge_probabilities, expected, atol=1e-7)
    # Four standard errors of 1,000 independent draws, and of the sampler's 4,000 effective ones.
    np.testing.assert_allclose(edge_shares(exact.draws.graphs), expected, atol=0.064)
    sampled = pt.discover(frame, "target", prior=prior, algorithm="mcmc", **knowledge)
    np.testing.assert_allclose(sampled.edge_probabilities, expected, atol=0.032)


@pytest.mark.parametrize("share", [0.5, 0.0])
def test_mcmc_matches_the_exact_posterior_at_twelve_variables(share):
    rows = pt.random_network(12, seed=3, edge_probability=0.25, sharpness=1.0).experiment(400, share)
    exact, sampled = (pt.discover(rows, "target", algorithm=each) for each in ("exact", "mcmc"))
    assert sampled.converged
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
    table, _ = encode_table(frame, "target")
    completions = []
    for filling in itertools.product((0, 1), repeat=table.missing_cells):
        completions.append(table.codes.copy())
        completions[-1][table.codes < 0] = filling
    prior = pt.GraphPrior(strength=2)
    expected = enumerated(table, constraints_on(table), prior, completions)
    # About 400 completions are drawn, and the standard error is near 0.01.
    np.testing.assert_allclose(pt.discover(frame, "target", prior=prior).edge_probabilities, expected, atol=0.04)


@pytest.mark.parametrize(("strength", "share"), [(None, 0.5), (None, 0.0), (3.0, 0.5)])
def test_the_score_is_the_evidence_of_the_pyro_model(strength, share):
    import pyro
    import torch

    from ppltrees.graphs.fitting.mechanisms import family_counts, table_prior
    from ppltrees.graphs.result.program import table_model

    table, _ = encode_table(small_rows(1, 400, share), "target")
    prior, constraints = pt.GraphPrior(strength=strength), constraints_on(table)
    rows, model = counted_rows(table, table.codes), scoring_model(table, constraints, prior)
    scores = all_family_weights(rows, model, constraints.required)
    mixed = prior.strengths(equivalent=share == 0)

    def evidence(child, parents):
        """Bayes' rule at one table: evidence = prior * likelihood / posterior, summed over concentrations."""
        name, natural = table.names[child], ~table.intervened[:, child]
        counts = family_counts(table.sizes, table.codes.T, natural, [*parents, child])
        point, terms = torch.full(counts.shape, 1 / counts.shape[1], dtype=torch.float64), []
        for level, pseudo_counts in enumerate(table_prior(table, child, counts.sum(axis=1), mixed)[1]):
            fixed = pyro.condition(table_model, {f"concentration:{name}": torch.tensor(level), f"table:{name}": point})
            graph, strengths = {name: [table.names[each] for each in parents]}, dict.fromkeys(table.names, mixed)
            trace = pyro.poutine.trace(pyro.poutine.seed(fixed, 0)).get_trace(table, graph, strengths)
            joint = trace.log_prob_sum(lambda site, _: site.endswith(f":{name}"))
            terms.append(
                joint - pyro.distributions.Dirichlet(torch.tensor(pseudo_counts + counts)).log_prob(point).sum()
            )
        return logsumexp(terms)

    for child, parents in [(0, []), (1, [0]), (3, [0, 2]), (2, [0, 1, 3])]:
        score = scores[child, sum(1 << each for each in parents)] - prior.log_size_weights(4)[len(parents)]
        assert score == pytest.approx(evidence(child, parents), abs=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_observational_rows_never_favour_one_of_two_equivalent_graphs(seed):
    table, _ = encode_table(varied_network(4, np.random.default_rng(seed)).experiment(300, 0.0), "target")
    constraints = constraints_on(table)
    model = scoring_model(table, constraints, pt.GraphPrior(table_penalty=0.1))
    weights, classes = all_family_weights(counted_rows(table, table.codes), model, constraints.required), {}
    for graph in acyclic_graphs(4):
        total = weights[np.arange(4), (1 << np.arange(4)) @ graph].sum()
        assert total == pytest.approx(classes.setdefault(equivalence_class(graph), total), abs=1e-7)
    assert len(classes) == 185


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


def test_evening_out_is_uniform_over_the_class():
    chains = np.tile(np.eye(4, k=1, dtype=bool), (4000, 1, 1))
    even_out(chains, ~np.eye(4, dtype=bool), np.random.default_rng(0))
    np.testing.assert_allclose(np.diag(chains.mean(axis=0), 1), [0.25, 0.5, 0.75], atol=0.032)
