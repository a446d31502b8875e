import numpy as np
import pandas as pd
import pytest

import ppltrees as pt
from ppltrees.scm.queries import interventional
from tests.models import enumerated, mixed_network


def logic(*gates):
    return pt.CausalTree(gate(name, list(parents)) for gate, name, parents in gates)


LEFT = logic((pt.noisy_or, "h", "ab"), (pt.noisy_or, "g", "hc"), (pt.noisy_and, "y", "gd"))


def test_regrouped_and_flipped_trees_have_the_same_structure():
    regrouped = logic((pt.noisy_or, "h", "bc"), (pt.noisy_or, "g", "ah"), (pt.noisy_and, "y", "dg"))
    flipped = pt.CausalTree([pt.binary("g", list("abc"), [1] + [0] * 7), pt.binary("y", ["g", "d"], [0, 1, 0, 0])])
    for twin in (regrouped, flipped):
        result = pt.compare(twin, LEFT)
        assert (result.same_structure, result.d_separations_hold, result.worst_error) == (True, True, 0)


def test_a_false_latent_node_is_named():
    wrong = logic((pt.noisy_and, "h", "cd"), (pt.noisy_or, "y", "abh"))
    result = pt.compare(wrong, LEFT)
    assert not result.same_structure
    assert result.latent_nodes.set_index("node")["holds"].to_dict() == {"h": False}
    assert (result.mean_error, result.worst_error) == (6 / 16, 1)
    assert wrong.predict(result.worst_input) != LEFT.predict(result.worst_input)


def test_the_worst_error_is_found_where_uniform_settings_never_go():
    def wide(last):
        links = ["x0", *(f"g{number}" for number in range(1, 30))]
        gates = [pt.noisy_and(links[each], [links[each - 1], f"x{each}"]) for each in range(1, 30)]
        return pt.CausalTree([*gates, pt.binary("y", ["g29"], [0, last])])

    assert pt.compare(wide(0.5), wide(1.0)).worst_error == 0.5


def test_a_tree_against_bare_edges():
    assert pt.compare(LEFT, LEFT.edges).same_structure
    assert pt.compare(LEFT, [(name, "g") for name in "abc"] + [("g", "y"), ("d", "y")]).same_structure
    assert not pt.compare(LEFT, [(name, "y") for name in "abcd"]).same_structure


def test_structure_scores_count_a_reversed_edge_once():
    net = pt.Network([pt.binary("a"), pt.noisy_or("b", ["a"]), pt.noisy_or("c", ["b"]), pt.noisy_or("d", ["c"])])
    truth = [("a", "b"), ("c", "b"), ("a", "d"), ("a", "c")]
    headless = pd.DataFrame(truth[1:], columns=["A", "B"])
    for edges in (truth, pd.DataFrame([each[::-1] for each in truth], columns=["To", "From"]), headless):
        result = pt.compare(net, edges)
        assert (result.shd, result.precision, result.recall, result.interventions) == (4, 1 / 3, 1 / 4, None)
    assert 0 < result.d_separation_agreement < 1 == pt.compare(net, net.edges).d_separation_agreement
    with pytest.raises(pt.InputError, match="did you mean 'a'"):
        pt.compare(net, [("aa", "b")])


def shuffled_rival(truth):
    """Another graph over the same variables, with each one's states in reverse order."""
    random, variables = np.random.default_rng(0), []
    for name, previous in zip(truth.names, (None, *truth.names), strict=False):
        states, rows = truth.variable(name).states[::-1], len(truth.variable(previous).states) if previous else 1
        table = random.dirichlet(np.ones(len(states)), rows)
        variables.append(pt.categorical(name, states, [previous] if previous else [], table))
    return pt.Network(variables)


def test_interventional_distances_match_enumeration():
    truth = mixed_network(3, size=4)
    rival = shuffled_rival(truth)
    result = pt.compare(rival, truth.to_pgmpy())
    for row in result.outcomes.itertuples():
        real, found = (enumerated(net, row.outcome, {row.target: row.state}) for net in (truth, rival))
        assert row.total_variation == pytest.approx(np.abs(real - found[::-1]).sum() / 2)
        assert row.kl == pytest.approx((real * np.log(real / found[::-1])).sum())
    assert result.interventions.loc["overall", "total_variation"] == pytest.approx(result.total_variation)
    assert len(result.interventions) == 1 + sum(len(each.states) for each in truth.variables.values())


def test_a_dense_graph_of_simple_effects_is_solved_one_effect_at_a_time():
    causes = [f"c{number}" for number in range(30)]
    pairs = [pt.noisy_and(f"{a} {b}", [a, b]) for a in causes for b in causes if a < b]
    found = interventional.exact_marginals(pt.Network([*map(pt.binary, causes), *pairs]), [("c1", 1), ("c3", 1)])
    assert found["c1 c2"][:, 1] == pytest.approx([0.5, 0.25])


def test_a_graph_too_dense_for_exact_inference_is_sampled_and_says_so(monkeypatch):
    truth = mixed_network(3, size=4)
    exact = pt.compare(shuffled_rival(truth), truth)
    monkeypatch.setattr(interventional, "MOST_EXACT_CELLS", 0)
    sampled = pt.compare(shuffled_rival(truth), truth)
    assert (exact.exact, sampled.exact) == (True, False)
    assert sampled.total_variation == pytest.approx(exact.total_variation, abs=0.005)


def test_a_state_that_the_learner_never_saw_has_probability_zero():
    truth = pt.Network([pt.binary("a"), pt.categorical("b", ["low", "high", "rare"], [], [0.5, 0.4, 0.1])])
    learned = pt.Network(
        [pt.categorical("a", ["0", "1"], [], [0.5, 0.5]), pt.categorical("b", ["high", "low"], [], [0.5, 0.5])]
    )
    assert pt.compare(learned, truth).interventions.loc["do(a=1)"].tolist() == [pytest.approx(0.1), np.inf]


def test_an_adjacency_matrix_is_a_graph_and_a_posterior_has_curves():
    from sklearn.metrics import average_precision_score, roc_auc_score

    truth = pt.random_network(6, seed=2, sharpness=0.5)
    found = pt.discover(truth.experiment(60), "target")
    matrix = pd.DataFrame([[(a, b) in truth.edges for b in truth.names] for a in truth.names], truth.names, truth.names)
    spellings = matrix * 1, matrix.to_numpy() * 0.5, matrix.iloc[::-1].reset_index(), matrix.reset_index(drop=True)
    assert all(set(pt.compare(found, each).true_edges) == set(truth.edges) for each in spellings)
    apart, comparison = ~np.eye(6, dtype=bool), pt.compare(found, matrix)
    pair = matrix.to_numpy()[apart], found.edge_probabilities.to_numpy()[apart].round(9)
    assert (comparison.auroc, comparison.auprc) == pytest.approx((roc_auc_score(*pair), average_precision_score(*pair)))
    assert 0.5 < comparison.auroc < 1


def test_continuous_outcomes_are_compared_by_wasserstein_distance(tmp_path):
    def network(intercept):
        return pt.Network([pt.binary("a"), pt.linear("b", {"a": 3.0}, intercept, 2.0), pt.logistic("c", {"b": 1.0})])

    same, shifted = pt.compare(network(0), network(0)), pt.compare(network(1), network(0))
    assert (same.wasserstein, same.total_variation) == (0, 0)
    assert (shifted.wasserstein, shifted.wasserstein_in_deviations) == pytest.approx((1, 0.4), abs=0.01)
    pt.plot(shifted, tmp_path / "distances.svg")
    pt.plot(pt.compare(network(0), [("b", "a"), ("a", "c")]), tmp_path / "edges.svg")
    assert "Wasserstein" in (tmp_path / "distances.svg").read_text()
    assert "learned the other way round" in (tmp_path / "edges.svg").read_text()
