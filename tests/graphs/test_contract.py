"""What `discover` promises, whichever method is behind it."""

import json
import random
from functools import partial

import numpy as np
import pandas as pd
import pytest

import ppltrees as pt

TRUTH = pt.Network(
    [
        pt.binary("season", table=0.4),
        pt.binary("rain", ["season"], [0.15, 0.8]),
        pt.binary("sprinkler", ["season"], [0.7, 0.1]),
        pt.categorical(
            "grass",
            ["None", "Low", "High"],
            ["rain", "sprinkler"],
            [[0.9, 0.05, 0.05], [0.1, 0.8, 0.1], [0.1, 0.3, 0.6], [0.02, 0.08, 0.9]],
        ),
        pt.binary("coin"),
    ]
)


@pytest.fixture(scope="module", params=["bayes", "crn"])
def method(request):
    return request.param


@pytest.fixture(scope="module")
def discover(method):
    return partial(pt.discover, method=method)


@pytest.fixture(scope="module")
def rows():
    return TRUTH.experiment(3000)


@pytest.fixture(scope="module")
def posterior(discover, rows):
    return discover(rows, "target")


def test_it_finds_the_graph(posterior):
    assert set(posterior.network.edges) == set(TRUTH.edges)
    probabilities = posterior.edge_probabilities
    assert list(probabilities.index) == list(probabilities.columns) == list(TRUTH.names)
    assert probabilities.at["season", "rain"] > 0.8 > 0.2 > probabilities.at["rain", "season"]
    assert ((probabilities + probabilities.T).to_numpy() <= 1 + 1e-9).all()
    assert posterior.unexplained.empty


@pytest.mark.parametrize(
    ("variable", "do", "given"),
    [("grass", {"rain": 1}, None), ("season", {"grass": "High"}, None), ("rain", {"sprinkler": 0}, {"grass": "Low"})],
)
def test_answers_are_near_the_truth_and_inside_their_intervals(posterior, variable, do, given):
    answer, bounds = posterior.query(variable, do, given), posterior.interval(variable, do, given, prob=0.999)
    truth = TRUTH.query(variable, do, given)
    assert answer.sum() == pytest.approx(1)
    for values in (answer, truth):
        assert values.between(bounds["lower"], bounds["upper"]).all()
    narrow = posterior.interval(variable, do, given, prob=0.5)
    assert (narrow["upper"] - narrow["lower"]).between(0.001, 0.08).all()


def test_misspelt_names_get_the_nearest_match(posterior):
    with pytest.raises(pt.InputError, match="'rian'.*'rain'"):
        posterior.query("grass", do={"rian": 1})
    with pytest.raises(pt.InputError, match="'Hihg'.*'High'"):
        posterior.interval("rain", given={"grass": "Hihg"})


def test_a_set_cell_is_left_out_of_its_own_table_only(discover):
    observed = [(0, 0, "")] * 4 + [(0, 1, ""), (1, 0, "")] + [(1, 1, "")] * 4
    frame = pd.DataFrame(observed + [(0, 1, "B")] * 5 + [(1, 1, "B")] * 5, columns=["A", "B", "target"])
    network = discover(frame, "target", required=[("A", "B")]).network
    np.testing.assert_allclose(network.variable("B").table[:, 1], [0.2, 0.8], atol=0.1)
    skewed = frame.assign(A=[*frame["A"][:10], *[1] * 10])
    assert discover(skewed, "target", required=[("A", "B")]).query("A")[1] == pytest.approx(0.75, abs=0.03)


def test_a_copy_is_linked_both_ways_and_a_constant_is_reported(discover):
    found = discover(pd.DataFrame({"A": [0, 1] * 50, "B": [0, 1] * 50, "C": 0}), None, confounders=False)
    np.testing.assert_allclose(found.edge_probabilities, [[0, 0.5, 0], [0.5, 0, 0], [0, 0, 0]], atol=0.07)
    assert found.network.names == ("A", "B", "C")
    assert found.constant == ["C"]
    assert found.edges["direction"].tolist() == ["unidentifiable"]
    assert found.query("B", do={"A": 1})[1] == pytest.approx(0.75, abs=0.05)
    assert found.interval("B", do={"A": 1}).loc[1].tolist() == pytest.approx([0.43, 1], abs=0.04)


def test_an_observed_chain_is_not_oriented(discover, method):
    chain = pt.Network([pt.binary("A", table=0.2), pt.binary("B", "A", [0.05, 0.7]), pt.binary("C", "B", [0.3, 0.95])])
    found = discover(chain.sample(3000), None, confounders=False)
    assert found.edges[["probability", "reversed"]].min(axis=None) > 0.25
    if method == "bayes":  # Each of the three equivalent graphs has a third.
        np.testing.assert_allclose(np.diag(found.edge_probabilities, 1), [1 / 3, 2 / 3], atol=0.02)
    assert found.network.d_separated("A", "C", given=["B"])
    assert found.edges["verdict"].tolist() == ["linked"] * 2
    assert found.network.unoriented == set(found.network.edges)
    assert "Setting 'B' would test 2 of the 2 open links" in repr(found)


def test_blanks_are_counted_and_never_states(discover, tmp_path):
    (tmp_path / "holes.csv").write_text("A,B\n0,0\n0,1\n1,1\n1,\n,1\n")
    found = discover(pt.read_table(tmp_path / "holes.csv"), None)
    assert found.missing_cells == found.describe().to_dict()["missing_cells"] == 2
    assert repr([each.states for each in found.network.variables.values()]) == "[(0, 1), (0, 1)]"


def test_knowledge_holds_in_every_draw(discover, rows):
    found = discover(
        rows,
        "target",
        context=["rain"],
        required=[("coin", "grass")],
        forbidden=[("season", "sprinkler")],
        tiers=[["grass"], ["sprinkler"]],
    )
    probabilities = found.edge_probabilities
    assert probabilities.at["coin", "grass"] == 1
    assert probabilities.at["season", "sprinkler"] == probabilities.at["sprinkler", "grass"] == 0
    assert probabilities["rain"].sum() == 0
    assert ("coin", "grass") in found.network.edges
    assert all(probabilities.at[edge] > 0 for edge in found.network.edges if edge[0] in probabilities)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"required": [("rain", "coin"), ("coin", "rain")]}, "cycle"),
        ({"required": [("rain", "coin")], "forbidden": [("rain", "coin")]}, "also forbidden"),
        ({"required": [("rain", "coin")], "context": "coin"}, "never an effect"),
        ({"required": ("rain", "coin")}, "pairs"),
        ({"tiers": [["rain"], ["rain"]]}, "twice"),
        ({"variables": ["rain", "gras"]}, "did you mean 'grass'"),
        ({"prior": {"sparsity": -1}}, "sparsity"),
    ],
)
def test_contradictions_are_refused(discover, rows, options, message):
    with pytest.raises(pt.InputError, match=message):
        discover(rows, "target", **options)


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"A": [0], "B": ["x"], "target": [""]}),
        pd.DataFrame({"A": [0, 1, 1], "target": ["", "A", ""]}),
        pd.DataFrame({"A": [0, 1] * 20, "B": [0, 1] * 20, "target": "A"}),
        pd.DataFrame({"A": [0, 0, 0, 2] * 20, "B": [0, 0, 0, 1] * 20, "target": ["", "", "", "A"] * 20}),
        pd.DataFrame(np.random.default_rng(0).integers(2, size=(8, 30))).assign(target=""),
    ],
    ids=["one row", "one variable", "always set", "state seen only when set", "wide"],
)
@pytest.mark.filterwarnings("ignore:This answer is not to be trusted. No row varied")
def test_odd_tables_give_usable_answers(discover, frame):
    found = discover(frame, "target")
    first, last = found.network.names[0], found.network.variable(found.network.names[-1])
    assert found.query(first, do={last.name: last.states[-1]}).sum() == pytest.approx(1)
    assert json.dumps(found.describe().to_dict(), allow_nan=False)


def test_an_off_target_effect_is_flagged(discover, rows):
    spoiled = rows.copy()
    spoiled.loc[spoiled["target"] == "grass", "coin"] = 1
    found = discover(spoiled, "target", forbidden=[(name, "coin") for name in TRUTH.names])
    assert found.unexplained[["condition", "variable"]].to_numpy().tolist() == [["grass", "coin"]]
    assert found.prior.table_penalty is None


def test_the_seed_decides_and_global_state_is_untouched(discover, rows):
    before = random.getstate(), np.random.get_bit_generator().state["state"]["key"].tolist()
    first, second = (discover(rows[:150], "target", seed=5) for _ in range(2))
    assert first.interval("grass").equals(second.interval("grass"))
    assert (first.draws.graphs == second.draws.graphs).all()
    assert before == (random.getstate(), np.random.get_bit_generator().state["state"]["key"].tolist())


def test_a_saved_posterior_reloads_whole(discover, rows, tmp_path):
    frame = rows[:300].assign(level=np.linspace(0, 1, 300))
    frame.loc[::7, "grass"] = None
    found = discover(frame, "target", bins=2, context=["season"])
    pt.save(found, tmp_path / "posterior.json")
    loaded = pt.load(tmp_path / "posterior.json")
    assert loaded.describe().to_dict() == found.describe().to_dict()
    assert loaded.network == found.network
    assert loaded.cut_points == found.cut_points == {"level": (0.5,)}
    assert loaded.edge_probabilities.equals(found.edge_probabilities)
    assert loaded.interval("grass", {"rain": 1}).equals(found.interval("grass", {"rain": 1}))


def test_arviz_prefers_the_better_model(discover, rows):
    import arviz

    no_edges = [(cause, effect) for cause in TRUTH.names for effect in TRUTH.names]
    models = {"empty": discover(rows[:300], "target", forbidden=no_edges), "free": discover(rows[:300], "target")}
    traces = {name: each.to_arviz() for name, each in models.items()}
    assert list(arviz.compare(traces).index) == ["free", "empty"]
    held = traces["free"].posterior["has_edge"].sel(edge="rain -> grass").mean()
    assert float(held) == pytest.approx(models["free"].edge_probabilities.at["rain", "grass"], abs=0.064)


def test_another_methods_option_is_refused(discover, method, rows):
    foreign = (
        [{"weights": "net.safetensors"}] if method == "bayes" else [{"algorithm": "mcmc"}, {"prior": {"strength": 1}}]
    )
    for options in foreign:
        with pytest.raises(pt.InputError, match="for method="):
            discover(rows, "target", **options)
