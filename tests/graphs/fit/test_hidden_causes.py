import numpy as np
import pytest

import ppltrees as pt
from ppltrees.graphs.fitting.known.explicit import explicit_network
from ppltrees.graphs.fitting.known.graph import KnownGraph
from ppltrees.tables.encoding import encode_table
from tests.graphs.fit.systems import CONFOUNDED, FRONT_DOOR, INSTRUMENTED, NORMAL_U, effect, observed, vitamin_a


@pytest.mark.parametrize("rows", [500, 200_000])
def test_an_effect_that_is_not_identified_stays_wide_and_says_why(rows):
    post = pt.fit(observed(CONFOUNDED, rows), CONFOUNDED.edges, latent=["U"], draws=400)
    found = effect(post)
    assert found["upper"] - found["lower"] > 0.5 and -0.22 < found["lower"] < 0.2 < found["upper"] < 0.82
    assert "X and Y share the hidden cause U" in found.name and found.attrs["notes"][0] in repr(post)
    assert post.trusted and not post.identified("Y", ["X"]) and "not identified" in post.network.problems[0]
    assert post.query("Y", given={"X": 1})[1] == pytest.approx(0.75, abs=1.5 / rows**0.5)


def test_the_front_door_closes_in():
    post = pt.fit(observed(FRONT_DOOR, 100_000), FRONT_DOOR, draws=400)
    assert effect(post).tolist() == pytest.approx([0.32] * 3, abs=0.015)
    assert post.identified("Y", "X") and post.network.trusted and post.network.variable("U").latent
    assert effect(post.network)["estimate"] == pytest.approx(0.32, abs=0.015)


@pytest.mark.parametrize("missing", [0, 0.15])
def test_rows_that_set_the_cause_settle_its_effect(missing):
    rows = CONFOUNDED.experiment(20_000, intervened=0.125, targets=["X"])
    rows[["X", "Y"]] = rows[["X", "Y"]].mask(np.random.default_rng(0).random((len(rows), 2)) < missing)
    found = effect(pt.fit(rows, CONFOUNDED, "target", draws=400), prob=0.99)
    assert 0.1 < found["lower"] < 0.2 < found["upper"] < 0.3 and found.attrs["notes"] == ()


def test_the_vitamin_a_trial_spans_its_bounds():
    post = pt.fit(vitamin_a(), [("Z", "X"), ("X", "Y"), ("U", "X"), ("U", "Y")], latent="U")
    found = effect(post)
    assert -0.205 < found["lower"] < found["upper"] - 0.15 and found["upper"] < 0.01
    assert "The instrument Z only bounds it" in found.name and post.trusted


def test_two_hidden_causes_that_meet_do_not_confound():
    hidden = [pt.binary(name, latent=True) for name in "UV"]
    rest = [
        pt.binary("X", ["U"], [0.1, 0.9]),
        pt.binary("W", ["U", "V"], [0.05, 0.5, 0.5, 0.95]),
        pt.binary("Y", ["V", "X"], [0.1, 0.3, 0.6, 0.8]),
    ]
    discrete = pt.Network([*hidden, *rest])
    hidden = [pt.linear(name, latent=True) for name in "UV"]
    continuous = pt.Network(
        [*hidden, pt.linear("X", {"U": 1}), pt.linear("W", {"U": 2, "V": 2}), pt.linear("Y", {"V": 1, "X": 0.2})]
    )
    for truth in (discrete, continuous):
        assert effect(pt.fit(observed(truth, 8000), truth, draws=100)).tolist() == pytest.approx([0.2] * 3, abs=0.05)


def test_an_instrument_gives_two_stage_least_squares():
    rows = observed(INSTRUMENTED, 4000)
    post, slope = pt.fit(rows, INSTRUMENTED), rows["Z"].cov(rows["Y"]) / rows["Z"].cov(rows["X"])
    error = (rows["Y"] - slope * rows["X"]).std() * rows["Z"].std() / rows["Z"].cov(rows["X"]) / len(rows) ** 0.5
    assert effect(post).tolist() == pytest.approx(slope + 1.645 * error * np.array([0, -1, 1]), abs=error / 3)
    assert "the instrument Z identifies" in effect(post).name and post.identified("Y", "X")
    assert post.query("Y", do={"X": 0})[:2].tolist() == pytest.approx([3, 5**0.5], abs=0.12)
    assert post.query("Y", given={"X": 1.5})["mean"] == pytest.approx(3 + 0.75 + 1, abs=0.12)
    assert post.counterfactual("Y", {"X": 0}, {"Z": 0, "X": 2, "Y": 9})["estimate"] == pytest.approx(
        9 - 2 * slope, abs=0.02
    )
    assert set(post.network.edges) == set(INSTRUMENTED.edges)
    assert effect(post.network)["estimate"] == pytest.approx(slope, abs=2 * error)


@pytest.mark.parametrize("treatment", [pt.linear, pt.logistic])
@pytest.mark.parametrize("outcome", [pt.linear, pt.logistic])
def test_in_mixed_columns_only_an_experiment_identifies_the_effect(treatment, outcome):
    truth = pt.Network(
        [NORMAL_U, pt.linear("W"), treatment("X", {"W": 2, "U": 2}), outcome("Y", {"X": 0.5, "W": 1, "U": 1.5})]
    )
    true, rows = effect(truth)["estimate"], observed(truth, 6000)
    if outcome is pt.linear:  # Skewed noise must not pass for identification.
        rows["Y"] += np.random.default_rng(0).exponential(2, len(rows))
    wide = effect(pt.fit(rows, truth, draws=100))
    narrow = effect(pt.fit(truth.experiment(6000, targets=["X"]), truth, "target", draws=100), prob=0.98)
    assert wide["lower"] < true < wide["upper"] and narrow["lower"] < true < narrow["upper"]
    assert wide["upper"] - wide["lower"] > 3 * (narrow["upper"] - narrow["lower"])


@pytest.mark.parametrize(
    ("edges", "experiments", "identified"),
    [
        ("XY UX UY", [], False),
        ("XY UX UY", ["X"], True),
        ("XY UX UY", ["Y"], False),
        ("ZX XY UX UY", ["Z"], False),
        ("XM MY UX UY", [], True),
        ("XM MY UX UM", [], False),
        ("XU UY", [], True),
        ("XY VU UX VY", [], False),
        ("WZ ZX XY UW UX VW VY", [], True),
        ("ZX XY UZ UX VZ VY", [], False),
        ("ZX XY UZ UX VZ VY", ["Z"], True),
    ],
)
def test_identification_on_the_textbook_graphs(edges, experiments, identified):
    names = sorted(set(edges) - {" "})
    parents = {name: tuple(edge[0] for edge in edges.split() if edge[1] == name) for name in names}
    graph = KnownGraph(parents, tuple(name for name in names if name in "UV"))
    assert (not graph.hedge(["X"], ["Y"], [(), *experiments])) == identified


FACTOR = pt.Network(
    [
        NORMAL_U,
        *(pt.linear(name, {"U": loading}, noise=0.7) for name, loading in zip("ABX", (1, -1, 1.5), strict=True)),
        pt.logistic("C", {"U": 2}),
        pt.linear("Y", {"X": 0.5, "U": 1}),
    ]
)


@pytest.mark.parametrize(("truth", "share"), [(CONFOUNDED, 0.25), (FACTOR, 0)])
def test_one_network_with_its_latent_variable_written_out(truth, share):
    data, _ = encode_table(truth.experiment(8000, share, targets=["X"]), "target")
    found = explicit_network(data, {name: truth.variable(name).parents for name in truth.observed})
    assert set(found.edges) == set(truth.edges) and found.observed == truth.observed
    for role in ("do", "given"):
        assert found.query("Y", **{role: {"X": 1}})[:2].tolist() == pytest.approx(
            truth.query("Y", **{role: {"X": 1}})[:2].tolist(), abs=0.08
        )
