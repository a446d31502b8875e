"""The compiled sampler against enumeration, its own prior and Pyro's NUTS."""

from collections import Counter
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom, cauchy, t

import ppltrees as pt
from inference.trees.trial_boxes import names, paper_tree, random_settings, random_trials
from ppltrees.scm.builders import parent_settings
from ppltrees.scm.mechanisms.gates import LINEAR
from ppltrees.studies.space import Space
from ppltrees.trees.noisy.mcmc import conditions, likelihood, nodes, table_prior
from ppltrees.trees.noisy.mcmc import structure_prior as prior
from ppltrees.trees.noisy.mcmc.chain import Chain, State
from ppltrees.trees.noisy.mcmc.evidence import Evidence
from ppltrees.trees.noisy.mcmc.sweeps import sweep
from ppltrees.trees.noisy.model.draws import TreeDraws
from ppltrees.trees.noisy.model.trials import Trials
from ppltrees.trees.noisy.result.pyro_model import fit_tables


def as_trials(inputs, settings, totals, count=1, **others):
    return Trials(Space.of(inputs), "y", settings, np.array(totals, float), np.full(len(totals), count), **others)


def states_of(chain, columns, weights, draws, rounds):
    random = np.random.default_rng(0)
    return [sweep(chain, columns, weights, random, rounds, 1.0, False) or chain.state() for _ in range(draws)]


@pytest.mark.parametrize(("real", "tolerance"), [(np.float32, 1e-4), (np.float64, 1e-9)])
def test_the_vector_log_likelihood_and_its_derivatives_match_numpy(real, tolerance):
    random = np.random.default_rng(0)
    outcomes, counts = random.integers(2, size=1001), random.integers(1, 50, size=1001)
    rates, shape = 10 ** random.uniform(-5, -0.5, size=(2, 1001))
    before, after = (np.where(outcomes, each, 1 - each) for each in (rates, rates + 0.3 * shape))
    score = (2 * outcomes - 1) * shape / after
    given = likelihood.Likelihood(False, outcomes.astype(real), counts.astype(real), np.ones(1), np.ones(1001, real))
    arguments = given, rates.astype(real), shape.astype(real), 0.3
    assert likelihood.gain(*arguments) == pytest.approx(counts @ np.log(after / before), tolerance)
    assert likelihood.slope_and_curvature(*arguments) == pytest.approx((counts @ score, counts @ score**2), tolerance)


@pytest.mark.parametrize("degree", [2, 3, 4])
def test_the_count_of_logic_gates(degree):
    tables = parent_settings(2**degree).astype(float)
    assert sum(table_prior.is_logic_gate(table.copy(), degree) for table in tables) == table_prior.LOGIC_GATES[degree]


@pytest.mark.parametrize("degree", [2, 3, 4])
def test_detaching_averages_a_node_out_and_attaching_undoes_it(degree):
    tree, random = pt.random_tree(2, degree, seed=degree), np.random.default_rng(0)
    settings = random.integers(2, size=(50, len(tree.inputs)), dtype=np.uint8)
    evidence = Evidence(as_trials(tree.inputs, settings, settings[:, 0]), LINEAR, random, tree.wiring)
    start = evidence.first_state(1, random)

    def rates(state):
        return evidence.outputs([state], np.arange(evidence.cells))[0]

    assert evidence.chain(start).values[nodes.OUTCOME] == pytest.approx(rates(start), abs=1e-6)
    for input in range(len(tree.inputs)):
        chain, contrast, held = evidence.chain(start), np.empty(nodes.ENTRIES), evidence.columns.cells.copy()
        held[input] = 0.3
        averaged = Chain.at(start, evidence.columns._replace(cells=held), evidence.likelihood).values[nodes.OUTCOME]
        place = nodes.detach(chain.nodes, chain.prior, 1 + input, 0.3, contrast)
        assert rates(chain.state()) == pytest.approx(averaged, abs=1e-6)
        nodes.attach(chain.nodes, chain.prior, 1 + input, place, 0.3, contrast)
        assert rates(chain.state()) == pytest.approx(rates(start))


@pytest.mark.parametrize("max_degree", [2, 4])
def test_with_no_evidence_the_chain_gives_back_the_prior(max_degree):
    random, inputs = (
        np.random.default_rng(0),
        {"a": [0, 1], "b": [0, 1], "c": [0, 1], "size": range(5), "kind": [*"xyz"]},
    )
    settings = random.integers(Space.of(inputs).sizes, size=(32, 5)).astype(np.uint8)
    evidence = Evidence(as_trials(inputs, settings, np.arange(32) % 2, times=np.arange(32)), LINEAR, random)
    chain = evidence.chain(State.empty())
    chain.likelihood.weights[:] = 1e-9
    states = states_of(chain, evidence.columns, prior.structure_prior(5, max_degree, False), 8000, 8)
    trees, leaves = evidence.draws(states), np.concatenate([state.nodes[state.nodes["input"] == 3] for state in states])
    read = (trees.uses[:, :-1] > 0).sum(axis=1)
    repeats = (trees.uses[:, :-1].sum(axis=1) - read)[read > 0]
    # About 4,000 effective draws: 0.03 is four standard errors.
    assert np.bincount(read) / len(read) == pytest.approx(prior.size_chances(5), abs=0.03)
    assert np.bincount(repeats)[:3] / len(repeats) == pytest.approx(prior.repeat_chances(False)[:3], abs=0.03)
    assert np.bincount(trees.uses[:, -1])[:3] / len(read) == pytest.approx(prior.TIME_CHANCES[:3], abs=0.02)
    assert np.ptp(trees.relevance) < 0.04
    thresholds = conditions.THRESHOLD + conditions.ANY_RAMP * 4 / 10
    assert (leaves["high"] == leaves["low"] + 1).mean() == pytest.approx(thresholds, abs=0.04)
    rates = [state.nodes["table"][nodes.OUTCOME, 0] for state in states]
    assert np.quantile(rates, [0.25, 0.5, 0.75]) == pytest.approx([0.146, 0.5, 0.854], abs=0.05)


def without_repeats(inputs, is_numeric):
    weights = prior.structure_prior(inputs, 3, is_numeric)
    by_inputs = np.full_like(weights.by_inputs, -np.inf)
    by_inputs[:, 0] = weights.by_inputs[:, 0] - np.log(prior.repeat_chances(is_numeric)[0]) * (
        np.arange(inputs + 1) > 0
    )
    return weights._replace(by_inputs=by_inputs)


def test_the_posterior_of_a_number_matches_integration_on_a_grid():
    settings, numbers = np.repeat([[0], [1]], 5, axis=0).astype(np.uint8), [1, 2, 1.4, 0.5, 9, 2, 3, 2.4, 3.3, 1.9]
    evidence = Evidence(as_trials(["a"], settings, numbers, is_numeric=True), LINEAR, np.random.default_rng(0))
    states = states_of(evidence.chain(State.empty()), evidence.columns, without_repeats(1, True), 6000, 4)
    scores, ends = (np.array(numbers) - evidence.offset) / evidence.unit, np.linspace(-3, 4, 2801)
    densities = t.pdf(scores[:, None, None], likelihood.FREEDOM, ends[:, None], np.geomspace(0.01, 3, 120))
    weights = cauchy.pdf(ends, 0.5, 0.5) * (ends[1] - ends[0])
    off, on, both = (weights @ densities[rows].prod(axis=0) for rows in (slice(5), slice(5, None), slice(None)))
    masses = prior.size_chances(1) * [both.sum(), off @ on]
    assert evidence.draws(states).relevance[0] == pytest.approx(masses[1] / masses.sum(), abs=0.03)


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
    evidence = Evidence(as_trials(names(3), parent_settings(3), failures, 4), LINEAR, np.random.default_rng(0))
    trees = evidence.draws(
        states_of(evidence.chain(State.empty()), evidence.columns, without_repeats(3, False), 4000, 20)
    )
    exact, rates = enumerated_posterior(np.array(failures), np.full(8, 4), np.random.default_rng(1))
    drawn = Counter(frozenset(each or [frozenset()]) for each in trees.subtrees)
    assert set(drawn) <= set(exact)
    # Over seeds the two sides differ with a standard deviation of up to 0.009, so 0.035 is four of them.
    assert [drawn[key] / 4000 for key in exact] == pytest.approx(list(exact.values()), abs=0.035)
    assert trees.outputs(parent_settings(3)).mean(axis=0) == pytest.approx(rates, abs=0.035)


def test_the_default_sampler_agrees_with_nuts():
    tree = pt.CausalTree(
        [pt.binary("h", ["a", "b"], [0, 0.35, 0.6, 1]), pt.binary("y", ["h", "c"], [0.1, 0.3, 0.5, 0.9])]
    )
    table = pd.DataFrame(parent_settings(3), columns=list(tree.inputs)).assign(n=300)
    table["failed"] = binom.rvs(300, tree.predict(table), random_state=0)
    fast = pt.fit_tree(table, trials="n", structure=tree, draws=400)
    nuts = fit_tables(fast.model(pt.TreePrior()), "nuts", 1, 100, np.random.default_rng(0))
    nuts_draws = TreeDraws.of(
        3, [(fast.tree.flat._replace(tables=each), fast.tree.wiring.leaves) for each in nuts.tables]
    )
    ours, theirs = (draws.outputs(parent_settings(3)) for draws in (fast.outcome, nuts_draws))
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
    assert posterior.trusted


def test_chains_that_disagree_run_longer_and_then_say_so():
    tree, events = paper_tree(4), []
    with pt.on_progress(events.append):
        posterior = pt.fit_tree(random_trials(tree.predict, tree.inputs, 600, np.random.default_rng(0)), draws=10)
    assert any("longer" in event.stage for event in events)
    assert "did not converge" in " ".join(posterior.problems)
    assert posterior.tree.problems == posterior.problems
