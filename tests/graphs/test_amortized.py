import numpy as np
import pandas as pd
import pytest

import ppltrees as pt
from ppltrees.crn.relational.network import CAUSE_ALONE, HIDDEN_ALONE, IMPOSSIBLE
from ppltrees.crn.scoring import TableScores
from ppltrees.graphs.amortized.acyclic import acyclic_draws
from ppltrees.graphs.amortized.links import with_hidden_links
from ppltrees.graphs.amortized.responses import heeding_responses
from ppltrees.graphs.draws import BOTH, CAUSE, HIDDEN, NEITHER, GraphDraws
from ppltrees.graphs.parent_sets import adjacency_of, causal_order, from_adjacency
from ppltrees.tables.encoding import encode_table


def draws(scores, required=None):
    required = np.zeros(scores.shape, dtype=bool) if required is None else required
    scores = np.where(np.eye(len(scores), dtype=bool) | required | required.T, -np.inf, scores)
    return acyclic_draws(scores, required, 400, np.random.default_rng(0))


def test_draws_keep_the_probabilities_when_no_cycle_is_possible():
    scores = np.full((3, 3), -np.inf)
    scores[0, 1], scores[1, 0], scores[1, 2] = np.log([5, 2, 0.25])
    expected = np.array([[0, 5 / 8, 0], [2 / 8, 0, 1 / 5], [0, 0, 0]])
    assert draws(scores).mean(axis=0) == pytest.approx(expected, abs=1 / 400)


def test_a_cycle_is_broken_at_its_weakest_edge_which_turns_round():
    scores = np.full((3, 3), -20.0)
    scores[0, 1], scores[1, 2], scores[2, 0], scores[0, 2] = 12, 12, 12, 10
    assert (draws(scores) == np.triu(np.ones((3, 3)), 1)).all()


@pytest.mark.parametrize("seed", range(3))
def test_dense_draws_are_acyclic_and_hold_the_required_edges(seed):
    required = np.zeros((12, 12), dtype=bool)
    required[[7, 3], [3, 1]] = True
    graphs = draws(np.random.default_rng(seed).normal(1, 3, (12, 12)), required)
    assert not np.linalg.matrix_power(graphs.astype(float), 12).any()
    assert graphs[:, required].all()


def test_an_observed_chain_is_never_drawn_as_a_collider_and_a_collider_always_is():
    scores = np.full((3, 3), -20.0)
    scores[[0, 2], 1], scores[1, [0, 2]] = 12, 12 + np.log(2)
    graphs = draws(scores)
    assert (graphs.sum(axis=(1, 2)) == 2).all() and not (graphs[:, 0, 1] & graphs[:, 2, 1]).any()
    assert graphs[:, 0, 1].mean() == pytest.approx(1 / 3, abs=0.1)
    scores[[0, 2], 1] = 25
    assert draws(scores)[:, [0, 2], 1].all()


def test_discover_does_not_depend_on_the_order_of_columns():
    rows = pt.random_network(7, seed=3, sharpness=0.6).experiment(400)
    forward, backward = (
        pt.discover(each, "target", "crn", confounders=False).edge_probabilities for each in (rows, rows.iloc[:, ::-1])
    )
    assert (forward - backward).abs().max(axis=None) < 0.005


def test_a_forbidden_direction_leaves_the_dependence_to_the_other():
    rows = pt.Network([pt.binary("a"), pt.binary("b", ["a"], [0.1, 0.9]), pt.binary("c")]).experiment(2000)
    found = pt.discover(rows, "target", "crn", forbidden=[("a", "b")], confounders=False)
    assert found.network.edges == [("b", "a")]


@pytest.mark.parametrize("seed", range(3))
def test_hidden_links_keep_their_probabilities_and_the_causes_and_close_no_cycle(seed):
    random = np.random.default_rng(seed)
    graphs, (beside, alone) = draws(random.normal(-2, 2, (8, 8))), random.random((2, 8, 8)) ** 3 * (1 - np.eye(8))
    causes = GraphDraws("crn", from_adjacency(graphs)[None], graphs.mean(axis=0))
    found = with_hidden_links(causes, beside, np.minimum(alone, alone.T), random)
    hidden = adjacency_of(found.having(HIDDEN, BOTH))
    assert np.array_equal(adjacency_of(found.having(CAUSE, BOTH)), graphs)
    assert all(causal_order(graph) is not None for graph in found.flat)
    assert (hidden | hidden.swapaxes(1, 2)).mean(axis=0) == pytest.approx(found.confounded, abs=0.07)
    assert np.array_equal(adjacency_of(found.having(NEITHER)), (graphs @ hidden) & ~graphs & ~hidden)


def test_two_effects_of_one_number_are_not_linked():
    truth = pt.Network([pt.linear("z"), pt.linear("x", {"z": 1}, noise=0.5), pt.linear("y", {"z": 1}, noise=0.5)])
    found = pt.discover(truth.sample(5000), None, "crn", bins=3)
    assert found.draws.linked[0, 1:].min() > 0.95 and found.draws.linked[1, 2] < 0.1


def test_a_confounded_cause_is_told_apart_and_its_effect_is_right():
    truth = pt.Network(
        [
            pt.binary("U", latent=True),
            pt.binary("X", ["U"], [0.1, 0.9]),
            pt.binary("Y", ["U", "X"], [0.1, 0.3, 0.6, 0.8]),
        ]
    )
    found = pt.discover(truth.experiment(20_000, 1 / 8, targets=["X"]), "target", "crn")
    effect = found.average_effect("Y", do={"X": 1}, versus={"X": 0}, prob=0.99)
    assert found.edge_probabilities.at["X", "Y"] > 0.9 and found.confounder_probabilities.at["X", "Y"] > 0.9
    assert effect["lower"] < 0.2 < effect["upper"] < 0.3


def test_a_response_makes_a_link_a_cause_only_if_no_other_path_carries_it():
    chain = pt.Network([pt.linear("a"), pt.linear("b", {"a": 1.0}), pt.linear("c", {"b": 1.0})])
    data = encode_table(chain.experiment(600, targets=["a"]), "target")[0]
    links, clean = np.full((3, 3, 3), IMPOSSIBLE), np.full((2, 3), IMPOSSIBLE)
    links[1, 2, CAUSE_ALONE] = links[0, 1, CAUSE_ALONE] = 9
    links[1, 0, CAUSE_ALONE] = links[0, 2, HIDDEN_ALONE] = links[2, 0, HIDDEN_ALONE] = 10
    heeded = heeding_responses(TableScores(links, clean), data)
    assert heeded[0, 1, CAUSE_ALONE] > 10 and (heeded[1, 0] == IMPOSSIBLE).all()
    assert np.array_equal(heeded[:, 2], links[:, 2])
    assert np.array_equal(heeding_responses(TableScores(links, 0 * clean), data), links)


def test_a_hidden_cause_alone_gives_no_effect_unless_the_user_vouches_that_there_is_none():
    children = [pt.linear(name, {"u": 1.0}, noise=0.7) for name in "xy"]
    rows = pt.Network([pt.linear("u", latent=True), *children, pt.linear("z", {"y": 1.0})]).experiment(2000)
    found = pt.discover(rows, "target", "crn")
    assert found.confounder_probabilities.at["x", "y"] > 0.9 and np.argwhere(found.best.causes).tolist() == [[1, 2]]
    assert found.average_effect("z", do={"x": 1}, versus={"x": 0})["estimate"] == pytest.approx(0, abs=0.1)
    assert not pt.discover(rows, "target", "crn", confounders=False).confounder_probabilities.any(axis=None)


def test_it_finds_what_each_condition_changed():
    def rows(seed, **shifts):
        weights = {"a": {}, "b": {"a": 1.0}, "c": {"b": 1.0}, "d": {"a": 1.0}}
        return pt.Network(
            pt.linear(name, each, intercept=shifts.get(name, 0)) for name, each in weights.items()
        ).sample(300, seed=seed)

    tables = {"none": rows(0), "new": rows(1, b=2), "known": rows(2, a=2), "dirty": rows(3, c=2, d=-2)}
    conditions = {"none": None, "new": pt.soft(), "known": pt.soft("a"), "dirty": pt.soft("c")}
    found = pt.discover(tables, None, "crn", conditions=conditions)
    changed = found.target_probabilities.stack()
    assert set(changed[changed > 0.5].index) == {("new", "b"), ("known", "a"), ("dirty", "c"), ("dirty", "d")}
    assert found.unexplained[["condition", "variable"]].to_numpy().tolist() == [["dirty", "d"]]
    assert found.query("c", condition="new")["mean"] == pytest.approx(2, abs=0.3)


@pytest.mark.parametrize("states", [0, 3, 5, 10])
def test_noise_gives_less_than_one_link_a_table(states):
    random = np.random.default_rng(states)
    noise = random.integers(states, size=(8, 100, 8)) if states else random.normal(size=(8, 100, 8))
    found = np.array(pt.crn.edge_probabilities([pd.DataFrame(each).add_prefix("x") for each in noise], None))
    assert np.triu(found + found.swapaxes(1, 2) > 0.5).sum() < len(found) and found.max() < 0.9


def test_a_copy_is_found_in_a_table_with_more_cells_than_rows():
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.integers(10, size=(80, 4)), columns=list("abcd")).astype(str).radd("s")
    (found,) = pt.crn.edge_probabilities([rows.assign(b=rows["a"].mask(random.random(80) < 0.2, rows["b"]))], None)
    assert found.at["a", "b"] + found.at["b", "a"] > 0.7


def test_a_prior_multiplies_the_odds_of_an_edge():
    rows = pt.Network([pt.binary("a"), pt.binary("b", ["a"], [0.42, 0.58]), pt.binary("c")]).sample(150)

    def odds(**prior):
        chance = pt.discover(rows, None, "crn", randomized=["a"], prior=prior).edge_probabilities.at["a", "b"]
        return chance / (1 - chance)

    assert odds() / odds(sparsity=3) == pytest.approx(3, rel=0.1)
    assert odds(edges={("a", "b"): 0.5}) / odds(edges={("a", "b"): 0.2}) == pytest.approx(4, rel=0.1)
    with pytest.raises(pt.InputError, match="table_penalty"):
        odds(table_penalty=1)
