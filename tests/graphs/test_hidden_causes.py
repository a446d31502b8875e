"""Hidden causes and imperfect interventions: found where the rows show them, and allowed for where they cannot."""

import numpy as np
import pandas as pd
import pytest

import ppltrees as pt
from inference.graphs.untidy import cell_assay, sensor_rig

CONFOUNDED = pt.Network(
    [pt.binary("U", latent=True), pt.binary("X", ["U"], [0.1, 0.9]), pt.binary("Y", ["U", "X"], [0.1, 0.3, 0.6, 0.8])]
)


def hidden(name="U"):
    return pt.linear(name, latent=True)


def sure_edges(posterior):
    probabilities = posterior.edge_probabilities.stack()
    return set(probabilities.index[probabilities > 0.9])


@pytest.mark.parametrize("seed", range(3))
def test_a_confounded_effect_is_measured_by_the_rows_that_set_its_cause(seed):
    rows = CONFOUNDED.experiment(20_000, 1 / 8, seed, targets=["X"])
    found, (off, on) = pt.discover(rows, "target"), rows[rows["target"] == "X"].groupby("X")["Y"].mean()
    effect = found.average_effect("Y", {"X": 1}, {"X": 0})
    # The truth is 0.2, and the randomised rows measure it with a standard error of 0.02.
    assert effect.tolist() == pytest.approx([on - off, on - off - 0.033, on - off + 0.033], abs=0.008)
    assert found.edges[["cause", "effect", "verdict"]].to_numpy().tolist() == [["X", "Y", "cause, confounded"]]
    assert found.unexplained.empty
    network = found.network
    assert (network.observed, set(network.edges)) == (("X", "Y"), {("X", "Y"), ("U1", "X"), ("U1", "Y")})
    assert network.average_effect("Y", {"X": 1}, {"X": 0})["estimate"] == pytest.approx(0.2, abs=0.06)
    assert network.query("Y", given={"X": 1})[1] == pytest.approx(0.75, abs=0.02)


@pytest.mark.parametrize("direct", [0.0, 0.4])
@pytest.mark.parametrize("reading", [lambda b: b.clip(upper=0.5), lambda b: b > 0], ids=["saturated", "on or off"])
def test_a_cause_does_not_seem_to_bypass_a_mediator_that_is_poorly_measured(reading, direct):
    chain = pt.Network([pt.linear("a"), pt.linear("b", {"a": 1.0}), pt.linear("c", {"b": 1.0, "a": direct})])
    rows = chain.experiment(6000, seed=1)
    found = pt.discover(rows.assign(b=reading(rows["b"])), "target")
    assert sure_edges(found) == {("a", "b"), ("b", "c"), *[("a", "c")] * bool(direct)}


def test_what_no_row_tests_stays_open_and_says_so():
    found = pt.discover(CONFOUNDED.sample(20_000)[["X", "Y"]], None)
    effect = found.average_effect("Y", {"X": 1}, {"X": 0})
    assert effect["lower"] < 0.01 < 0.55 < effect["upper"]
    assert "cannot tell" in effect.attrs["notes"][0]
    assert found.edge_probabilities.max(axis=None) < 0.5
    assert 0.1 < found.confounder_probabilities.at["X", "Y"] == found.confounder_probabilities.at["Y", "X"] < 0.5


def test_a_user_may_vouch_that_nothing_is_hidden():
    found = pt.discover(CONFOUNDED.sample(2000)[["X", "Y"]], None, confounders=False, tiers=[["X"], ["Y"]])
    assert (found.edge_probabilities.at["X", "Y"], found.confounder_probabilities.max(axis=None)) == pytest.approx(
        (1, 0)
    )


def test_one_latent_variable_serves_three_children():
    truth = pt.Network([hidden(), *(pt.linear(name, {"U": 1.0}) for name in "abc")])
    found = pt.discover(truth.experiment(4000), "target")
    assert set(found.network.edges) == {("U1", name) for name in "abc"}
    assert found.average_effect("b", {"a": 2}, {"a": 0}).abs()["estimate"] < 0.1
    assert found.query("b", given={"a": 2})["mean"] == pytest.approx(1, abs=0.12)
    assert pt.compare(found, truth).confounder_recall == 1


def test_a_factor_is_seen_in_observed_rows_by_its_pattern():
    truth = pt.Network([hidden(), *(pt.linear(name, {"U": 1.0}) for name in "abcde")])
    found = pt.discover(truth.sample(4000)[list("abcde")], None)
    assert set(found.network.edges) == {("U1", name) for name in "abcde"}


def test_an_instrument_tells_a_cause_from_a_confounder():
    causal = [pt.linear("z"), pt.linear("x", {"z": 1.0}), pt.linear("y", {"x": 1.0})]
    spurious = [hidden(), pt.linear("z"), pt.linear("x", {"z": 1.0, "U": 1.0}), pt.linear("y", {"U": 1.5})]
    first, second = (
        pt.discover(pt.Network(each).sample(5000)[["z", "x", "y"]], None, randomized=["z"], tiers=[["x"], ["y"]])
        for each in (causal, spurious)
    )
    assert sure_edges(first) == {("z", "x"), ("x", "y")}
    assert sure_edges(second) == {("z", "x")}
    assert second.confounder_probabilities.at["x", "y"] > 0.5


def test_sensors_of_one_hidden_quantity_do_not_cause_each_other():
    rig = sensor_rig(102, rows=3000)
    found = pt.discover(rig.rows, None, randomized=rig.randomized)
    assert sure_edges(found) <= set(rig.edges)
    assert pt.compare(found, rig.edges).shd <= 5


def test_drugs_that_change_everything_make_no_edge_sure():
    assay = cell_assay(103, cells=300, size=8, drugs=5)
    found = pt.discover(assay.rows, "condition", conditions=assay.targets)
    assert sure_edges(found) <= set(assay.edges)
    assert len(found.unexplained) > 5


def shifted_chain(**shifts):
    def rows(label, by, seed):
        links = [pt.linear(name, {cause: 1.0}, by.get(name, 0.0)) for cause, name in ("ab", "bc")]
        truth = pt.Network(
            [pt.linear("a", intercept=by.get("a", 0.0)), *links, pt.linear("d", intercept=by.get("d", 0.0))]
        )
        return truth.sample(400, seed=seed).assign(drug=label)

    return pd.concat(rows(label, by, seed) for seed, (label, by) in enumerate({"none": {}, **shifts}.items()))


def test_unknown_and_off_targets_are_found_and_can_be_asked_about():
    rows = shifted_chain(known={"b": 2.0, "d": 1.0}, new={"c": -2.0})
    found = pt.discover(rows, "drug", conditions={"none": None, "known": pt.soft("b"), "new": pt.soft()})
    changed = found.target_probabilities.stack()
    assert set(changed.index[changed > 0.5]) == {("known", "b"), ("known", "d"), ("new", "c")}
    assert found.unexplained[["condition", "variable"]].to_numpy().tolist() == [["known", "d"]]
    assert {("a", "b"), ("b", "c")} == set(found.network.edges) - found.network.unoriented
    means = [found.query("c", condition=each)["mean"] for each in (None, "known", "new")]
    assert means == pytest.approx([0, 2, -2], abs=0.25)


def test_a_target_that_still_follows_its_causes_is_recognised():
    def rows(label, shift):
        truth = pt.Network([pt.linear("a"), pt.linear("b"), pt.linear("c", {"a": 1.0, "b": 1.0}, shift)])
        return truth.sample(400, seed=len(label)).assign(drug=label)

    table = pd.concat([rows("none", 0), rows("knockdown", -2)])
    found = pt.discover(table, "drug", conditions={"none": None, "knockdown": "c"})
    assert found.unexplained.iloc[:, :3].to_numpy().tolist() == [["knockdown", "c", "target, not cut off"]]
    assert set(found.network.edges) == {("a", "c"), ("b", "c")}


def test_reagent_columns_and_one_table_for_each_condition_read_alike():
    rows, meanings = shifted_chain(known={"b": 2.0}), {"none": None, "known": pt.soft("b")}
    by_label = pt.discover(rows, "drug", conditions=meanings).edge_probabilities
    reagents = rows.drop(columns="drug").assign(known=(rows["drug"] == "known") * 1)
    tables = {label: each.drop(columns="drug") for label, each in rows.groupby("drug", sort=False)}
    for other in (
        pt.discover(reagents, ["known"], conditions={"known": pt.soft("b")}),
        pt.discover(tables, None, conditions=meanings),
    ):
        np.testing.assert_allclose(other.edge_probabilities, by_label, atol=0.02)


def test_feedback_is_a_problem():
    random = np.random.default_rng(0)
    noise, target = random.standard_normal((2, 900)), np.resize(["", "x", "y"], 900)
    x, y = np.linalg.solve([[1, -0.5], [-0.5, 1]], noise)
    x, y = np.select(
        [target == "x", target == "y"],
        [[noise[0], noise[1] + 0.5 * noise[0]], [noise[0] + 0.5 * noise[1], noise[1]]],
        [x, y],
    )
    (problem,) = pt.discover(pd.DataFrame({"x": x, "y": y, "target": target}), "target").problems
    assert "feedback" in problem
