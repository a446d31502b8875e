"""`Belief` with the relational network. Its tests with the paper's CRN are in test_paper.py."""

import pickle

import numpy as np
import pytest

import ppltrees as pt

TRUTH = pt.Network(
    [
        pt.linear("rain"),
        pt.categorical("soil", ["clay", "sand", "loam"], [], [0.3, 0.3, 0.4]),
        pt.logistic("watered", {"rain": -2.0}),
        pt.linear("crop", {"rain": 1.0, "watered": 2.0}, intercept=5, noise=0.5),
        *(pt.binary(f"coin{number}") for number in range(6)),
    ]
)


def fed(rows, belief):
    for row in rows.to_dict("records"):
        target = row.pop("target")
        belief = belief.observe(row, target)
    return belief


@pytest.fixture(scope="module")
def rows():
    return TRUTH.experiment(900, 0.7, targets=["rain", "watered", "crop"])


@pytest.fixture(scope="module")
def belief(rows):
    return fed(rows, pt.crn.Belief("relational"))


def test_it_gives_the_edges_that_discover_does(rows, belief):
    assert (belief.samples, belief.names) == (900, TRUTH.names)
    assert set(belief.network.edges) == set(TRUTH.edges)
    np.testing.assert_allclose(
        belief.edge_probabilities, pt.discover(rows, "target", "crn").edge_probabilities, atol=0.03
    )
    assert "watered" in repr(belief)


def test_it_predicts_the_outcome_of_an_intervention(belief):
    predicted = belief.predict({"rain": 1.0})
    watered = TRUTH.query("watered", do={"rain": 1.0})[1]
    assert predicted[["rain", "watered", "crop"]].tolist() == pytest.approx([1, watered, 6 + 2 * watered], abs=0.1)
    assert predicted[["soil=clay", "soil=sand", "soil=loam"]].tolist() == pytest.approx([0.3, 0.3, 0.4], abs=0.05)


def test_the_order_of_samples_does_not_matter_and_no_belief_changes(rows):
    start = fed(rows[:60], pt.crn.Belief("relational"))
    before = start.edge_probabilities
    later, other = fed(rows[60:90], start), fed(rows[90:100], start)
    assert (start.samples, later.samples, other.samples) == (60, 90, 70)
    assert later.edge_probabilities.equals(fed(rows[89::-1], pt.crn.Belief("relational")).edge_probabilities)
    assert pickle.loads(pickle.dumps(start)).edge_probabilities.equals(before)


@pytest.mark.parametrize("samples", [1, 2, 5])
def test_it_answers_from_the_first_sample_and_claims_little(rows, samples):
    states = {name: each.domain.states for name, each in TRUTH.variables.items()}
    early = fed(rows[:samples], pt.crn.Belief(variables=states))
    assert early.edge_probabilities.to_numpy().max() < 0.7
    assert 0.05 < early.predict()["coin0"] < 0.95


def test_samples_may_be_lists_with_gaps_and_any_kind_of_target():
    belief = pt.crn.Belief("relational")
    for values, target in [([0, 1.5], None), ([1, None], 0), ([0, 0.2], ["x0", 1]), ([1, 0.7], pt.soft("x1"))]:
        belief = belief.observe(values, target)
    assert list(belief.posterior.target_probabilities.index) == ["(none)", "soft(x1)", "x0", "x0+x1"]
    assert belief.posterior.missing_cells == 1


@pytest.mark.parametrize(
    ("values", "target", "message"),
    [
        ([0], None, "a value for each of"),
        ({"dos": 1}, None, "did you mean 'dose'"),
        ({"dose": "high"}, None, "takes a finite number"),
        ({"dose": np.inf}, None, "finite"),
        ({"cured": 2}, None, "state"),
        ([1.0, 0], "Cured", "did you mean 'cured'"),
        ([1.0, 0], 2, "target"),
    ],
)
def test_a_bad_sample_is_refused_when_it_arrives(values, target, message):
    with pytest.raises(pt.InputError, match=message):
        pt.crn.Belief(variables={"dose": None, "cured": [0, 1]}).observe(values, target)


def test_each_network_refuses_what_only_the_other_has():
    for ask, message in [
        (lambda: pt.crn.Belief("relational").edge_probabilities, "observe a sample first"),
        (lambda: pt.crn.Belief("relational").observe([None, 1]).predict(), "no value of .?x0"),
        (lambda: pt.crn.Belief("relational", confounders="no"), "True or False"),
        (lambda: pt.crn.Belief("relational").state, "no summed state"),
        (lambda: pt.crn.Belief().posterior, "no posterior"),
        (lambda: pt.crn.Belief("crn", variables=["a"]), "variables are for"),
        (lambda: pt.crn.Belief().observe([0] * 8, 0), r'use Belief\("relational"\)'),
    ]:
        with pytest.raises(pt.InputError, match=message):
            ask()
