"""The compiled sampler against enumeration, its own prior and Pyro's NUTS."""

from collections import Counter
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

import ppltrees as pt
from inference.trees.trial_boxes import names, paper_tree, random_settings, random_trials
from ppltrees.scm.builders import parent_settings
from ppltrees.scm.trees.propagation import target_probability
from ppltrees.trees.noisy import prior
from ppltrees.trees.noisy.draws import inputs_under, rates_of
from ppltrees.trees.noisy.mcmc import chain, likelihood, table_prior
from ppltrees.trees.noisy.mcmc.state import State
from ppltrees.trees.noisy.mcmc.sweeps import sweep
from ppltrees.trees.noisy.pyro_model import fit_tables


def test_the_vector_log_likelihood_and_its_derivatives_match_numpy():
    random = np.random.default_rng(0)
    cells = np.array([random.integers(2, size=1001), random.integers(1, 50, size=1001)], dtype=float)
    rates, effect, shape = 10 ** random.uniform(-6, -0.5, size=(3, 1001))
    chance = np.where(cells[0], rates + 0.3 * effect * shape, 1 - rates - 0.3 * effect * shape)
    score = (2 * cells[0] - 1) * effect * shape / chance
    assert likelihood.log_likelihood(cells, rates, effect, shape, 0.3) == pytest.approx(
        cells[1] @ np.log(chance), 1e-10
    )
    expected = cells[1] @ score, cells[1] @ score**2
    assert likelihood.slope_and_curvature(cells, rates, effect, shape, 0.3) == pytest.approx(expected, 1e-8)


@pytest.mark.parametrize("degree", [2, 3, 4])
def test_the_count_of_logic_gates(degree):
    tables = parent_settings(2**degree).astype(float)
    assert sum(table_prior.is_logic_gate(table.copy(), degree) for table in tables) == table_prior.LOGIC_GATES[degree]


@pytest.mark.parametrize("degree", [2, 3])
def test_detaching_averages_a_node_out_and_attaching_undoes_it(degree):
    tree, random = pt.random_tree(2, degree, seed=degree), np.random.default_rng(0)
    settings, start = (
        random.integers(2, size=(50, len(tree.inputs))).astype(float),
        State.shaped_like(tree, 0.2, random),
    )
    for node in range(len(tree.inputs)):
        state, contrast, held = State(start.links.copy(), start.tables.copy()), np.empty(chain.ENTRIES), settings.copy()
        held[:, node] = 0.3
        place, joins = chain.detach(*state, node, 0.3, contrast)
        assert target_probability(state.flat(), settings) == pytest.approx(target_probability(start.flat(), held))
        chain.attach(*state, node, place, joins, 0.3, contrast)
        assert target_probability(state.flat(), settings) == pytest.approx(target_probability(start.flat(), settings))


@pytest.mark.parametrize("max_degree", [2, 4])
def test_with_no_evidence_the_chain_gives_back_the_prior(max_degree):
    random, weights = np.random.default_rng(0), prior.structure_weights(5, max_degree)
    cells = np.array([np.arange(32) % 2, np.full(32, 1e-9)])
    walker, sizes, rates = chain.start_chain(*State.empty(5), parent_settings(5).T, cells), [], []
    for _ in range(8000):
        sweep(walker, random, weights, 5, 1.0, False)
        sizes.append(State(walker.links, walker.tables).size)
        rates.append(walker.tables[-1, 0])
    # About 4,000 effective draws: 0.03 is four standard errors.
    assert np.bincount(sizes) / len(sizes) == pytest.approx(prior.size_chances(5), abs=0.03)
    assert np.quantile(rates, [0.25, 0.5, 0.75]) == pytest.approx([0.146, 0.5, 0.854], abs=0.05)


def enumerated_posterior(failures, counts, random, draws=150_000):
    """Every structure on three inputs, with its tables integrated out by drawing them from the prior."""
    settings, pools = parent_settings(3).astype(float), {degree: np.empty((3, 4000, 2**degree)) for degree in (2, 3)}
    for degree, pool in pools.items():
        for kind, shares in enumerate(np.eye(3)):
            for table in pool[kind]:
                table_prior.draw_gate(random, degree, shares, table)
    shares = random.dirichlet(table_prior.KIND_WEIGHTS, draws)

    def gate(*parents):
        kinds = (random.random((draws, 1)) > shares.cumsum(axis=1)[:, :2]).sum(axis=1)
        folded = pools[len(parents)][kinds, random.integers(4000, size=draws)].T[:, :, None]
        for parent in parents:
            off, on = np.split(folded, 2)
            folded = off + (on - off) * parent
        return folded[0]

    chances, wide = prior.size_chances(3), prior.DEGREE_WEIGHTS[3]
    structures = {frozenset([frozenset()]): (chances[0], np.zeros(8))}
    structures[frozenset([frozenset(range(3))])] = chances[3] * wide / (3 + wide), gate(*settings.T)
    for pair in combinations(range(3), 2):
        (other,), inner = set(range(3)) - set(pair), gate(*settings.T[list(pair)])
        structures[frozenset([frozenset([other])])] = chances[1] / 3, settings[:, other]
        structures[frozenset([frozenset(pair)])] = chances[2] / 3, inner
        structures[frozenset(map(frozenset, [pair, range(3)]))] = (
            chances[3] / (3 + wide),
            gate(inner, settings[:, other]),
        )
    masses, mean = {}, 0.0
    for key, (chance, top) in structures.items():
        off, on = random.beta(0.5, 0.5, (2, draws, 1))
        rates = (off + (on - off) * top).clip(1e-12, 1 - 1e-12)
        weights = chance * np.exp(np.log(rates) @ failures + np.log(1 - rates) @ (counts - failures))
        masses[key], mean = weights.sum(), mean + weights @ rates
    return {key: mass / sum(masses.values()) for key, mass in masses.items()}, mean / sum(masses.values())


@pytest.mark.parametrize("failures", [[0, 0, 0, 1, 0, 0, 2, 4], [3, 1, 0, 3, 4, 1, 1, 2]])
def test_the_posterior_matches_enumeration(failures):
    table = pd.DataFrame(parent_settings(3), columns=names(3)).assign(failed=failures, n=4)
    posterior = pt.fit_tree(table, trials="n", draws=1000)
    exact, rates = enumerated_posterior(np.array(failures), np.full(8, 4), np.random.default_rng(1))
    drawn = Counter(frozenset(inputs_under(tree)) for tree in posterior.draws)
    assert set(drawn) <= set(exact)
    # Over seeds the two sides differ with a standard deviation of up to 0.009, so 0.035 is four of them.
    assert [drawn[key] / 4000 for key in exact] == pytest.approx(list(exact.values()), abs=0.035)
    assert posterior.predict(table) == pytest.approx(rates, abs=0.035)


def test_the_default_sampler_agrees_with_nuts():
    tree = pt.CausalTree(
        [pt.binary("h", ["a", "b"], [0, 0.35, 0.6, 1]), pt.binary("y", ["h", "c"], [0.1, 0.3, 0.5, 0.9])]
    )
    table = pd.DataFrame(parent_settings(3), columns=list(tree.inputs)).assign(n=300)
    table["failed"] = binom.rvs(300, tree.predict(table), random_state=0)
    fast = pt.fit_tree(table, trials="n", structure=tree, draws=400)
    nuts = fit_tables(fast.model(), "nuts", 1, 100, np.random.default_rng(0))
    nuts_draws = [fast.tree.flat._replace(tables=tables) for tables in nuts.tables]
    ours, theirs = (rates_of(draws, parent_settings(3)) for draws in (fast.draws, nuts_draws))
    # With 80 effective draws from NUTS, these are four standard errors of a mean and of a deviation.
    assert np.abs(ours.mean(axis=0) - theirs.mean(axis=0)).max() < 0.45 * ours.std(axis=0).max()
    assert theirs.std(axis=0) == pytest.approx(ours.std(axis=0), rel=0.35)


def test_inputs_that_act_only_through_their_parity_are_found():
    def box(frame):
        return 0.1 + 0.8 * (frame[names(4)].sum(axis=1) % 2)

    posterior = pt.fit_tree(random_trials(box, names(10), 400, np.random.default_rng(0)), draws=25)
    assert posterior.causes == tuple(names(4))


def test_a_tree_of_the_paper_is_learned_and_covered():
    tree, random = paper_tree(1, depth=3), np.random.default_rng(0)
    posterior = pt.fit_tree(random_trials(tree.predict, tree.inputs, 8000, random))
    unseen = random_settings(tree.inputs, 500, random)
    truth, interval = tree.predict(unseen), posterior.interval(unseen, prob=0.99)
    assert np.abs(posterior.predict(unseen) - truth).mean() < 0.02
    assert ((interval["lower"] <= truth) & (truth <= interval["upper"])).mean() > 0.85
    assert posterior.adequate is True
    assert posterior.r_hat < 1.1
