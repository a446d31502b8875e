import json
import pickle
import warnings
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import ppltrees as pt
from tests.graphs.fit.systems import CONFOUNDED, INSTRUMENTED, effect, observed
from tests.models import mixed_network
from tests.scm.test_mixed_networks import FARM


def test_a_set_cell_says_nothing_of_its_own_mechanism():
    rows = pd.DataFrame(
        [[0, 0]] * 400 + [[0, 1], [1, 0]] * 100 + [[1, 1]] * 400 + [[0, 1], [1, 1]] * 500, columns=["A", "B"]
    )
    post = pt.fit(rows.assign(target=[""] * 1000 + ["B"] * 1000), [("A", "B")], "target")
    assert post.network.variable("B").table[:, 1] == pytest.approx([0.2, 0.8], abs=0.005)
    assert post.interval("A").loc[1].tolist() == pytest.approx(
        0.5 + np.array([-1, 1]) * 1.645 * 0.5 / 2000**0.5, abs=0.002
    )


def test_a_model_lends_its_states_and_the_order_of_its_parents():
    truth = mixed_network(1)
    rows = truth.sample(30_000).astype(str).rename(columns=str.upper).assign(unused=1)
    post = pt.fit(rows, truth)
    for name, each in post.network.variables.items():
        assert (each.states, each.parents) == (truth.variable(name).states, truth.variable(name).parents)
    assert np.abs(post.query(truth.names) - truth.query(truth.names)).sum() < 0.08
    assert "left out: 'unused'" in repr(post)
    rare = pt.Network([pt.categorical("x", ["seen", "never"], [], [1, 0])])
    assert 0 < pt.fit(rare.sample(20), rare).query("x")["never"] < 0.1


@pytest.mark.parametrize("missing", [0, 0.2])
def test_mixed_columns_with_cells_missing_at_random(missing):
    rows = FARM.experiment(3000, intervened=0.2)
    # Water is missing more often when the crop is large, so leaving those rows out would bias its mean.
    rows["water"] = rows["water"].mask((np.random.default_rng(0).random(3000) < 3 * missing) & (rows["crop"] > 3))
    post = pt.fit(rows, FARM.edges, "target", bins={"crop": [3]})
    assert post.query("water")["mean"] == pytest.approx(1.8, abs=0.08)
    assert effect(post, "crop", "water").tolist() == pytest.approx([0.5] * 3, abs=0.04)
    assert post.query("sold", do={"water": 3})[1] == pytest.approx(FARM.query("sold", do={"water": 3})[1], abs=0.04)
    assert list(post.query("crop").index) == ["up to 3", "above 3"]


def test_a_soft_condition_is_left_out_of_the_mechanism_that_it_changes():
    usual = pt.Network([pt.binary("X"), pt.binary("Y", ["X"], [0.2, 0.8])])
    rows = pd.concat(
        [usual.sample(2000).assign(drug="none"), usual.sample(2000, {"Y": {0: 0.5, 1: 0.5}}).assign(drug="new")]
    )
    post = pt.fit(rows, usual.edges, "drug", conditions={"none": None, "new": pt.soft("Y")})
    assert effect(post)["estimate"] == pytest.approx(0.6, abs=0.05)


def test_what_was_always_set_is_not_known_when_left_alone():
    rows = INSTRUMENTED.experiment(500, 1, targets=["X"]).assign(constant="same")
    post = pt.fit(rows, [*INSTRUMENTED.edges, ("U", "constant")], "target", ["U"], draws=40)
    assert effect(post)["estimate"] == pytest.approx(0.5, abs=0.15) and effect(post).attrs["problems"] == ()
    with pytest.warns(pt.TrustWarning, match="what 'X' does when left alone"):
        post.query("Y")


def test_many_parents_get_logits():
    weights = {"X": 1.0} | {f"p{number}": (number - 12) / 12 for number in range(25)}
    truth = pt.Network([*map(pt.binary, weights), pt.logistic("Y", weights)])
    assert effect(pt.fit(truth.sample(3000), truth.edges))["estimate"] == pytest.approx(
        effect(truth)["estimate"], abs=0.04
    )


def test_a_link_that_the_graph_lacks_is_pointed_out():
    rows = FARM.sample(2000)
    assert "CHECK" not in repr(pt.fit(rows, FARM.edges))
    assert "lacks: 'water - crop'" in repr(pt.fit(rows, [("season", "water"), ("season", "crop")]))


def test_every_form_of_graph_is_read_and_a_seed_repeats(tmp_path):
    rows = observed(CONFOUNDED, 300)
    (tmp_path / "edges.csv").write_text("from,to\nU,X\nU,Y\nX,Y\n")
    for name in ("g.dot", "g.dagitty", "g.bif"):
        pt.save(CONFOUNDED, tmp_path / name)
    graphs = [nx.DiGraph(CONFOUNDED.edges), pd.DataFrame(CONFOUNDED.edges), CONFOUNDED.model, *tmp_path.iterdir()]
    for graph in graphs:
        found = pt.fit(rows, graph, latent=["U"], draws=20).graph
        assert (found.edges, found.confounders) == ([("X", "Y")], {"U": ("X", "Y")})
    first, again, other = (effect(pt.fit(rows, CONFOUNDED, draws=20, seed=seed)).tolist() for seed in (0, 0, 1))
    assert first == again != other


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"graph": CONFOUNDED.edges}, "'U'.*name it in latent"),
        ({"graph": [("X", "Y"), ("Y", "X")]}, "cycle"),
        ({"graph": [("X", "Y")], "latent": ["V"]}, "unknown latent variable 'V'"),
        ({"graph": ["X", "Y"]}, "pairs"),
        ({"graph": nx.Graph([("X", "Y")])}, "DiGraph"),
        ({"graph": nx.DiGraph([("X", "Y", {"oriented": False})])}, "no direction"),
        ({"graph": pt.Network([pt.categorical("X", "ab", [], [1, 0])])}, "unknown state 0"),
        ({"graph": [("X", "Y")], "sampler": "nut"}, "did you mean 'nuts'"),
        ({"graph": [("X", "Y")], "draws": 0}, "at least"),
    ],
)
def test_bad_input_names_its_fault(arguments, message):
    with pytest.raises(pt.InputError, match=message):
        pt.fit(observed(CONFOUNDED, 50), **arguments)


@pytest.fixture(scope="module", params=[CONFOUNDED, INSTRUMENTED, FARM], ids=["classes", "controls", "closed"])
def post(request):
    return pt.fit(request.param.experiment(400, 0.3), request.param, "target", draws=40)


def test_a_saved_fit_gives_the_same_answers_and_holds_no_row(post, tmp_path):
    cause, outcome = post.graph.edges[-1]
    pt.save(post, tmp_path / "fit.json")
    for twin in (pt.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(post))):
        assert effect(twin, outcome, cause).equals(effect(post, outcome, cause))
        assert (repr(twin), twin.network) == (repr(post), post.network)
    assert json.loads((tmp_path / "fit.json").read_text())["data"] is None
    pt.save(post, tmp_path / "rows.json", rows=True)
    assert all(map(np.array_equal, pt.load(tmp_path / "rows.json").data.columns, post.data.columns))


def test_a_fit_is_drawn_reported_and_run_by_pyro(post):
    from pyro.infer import Predictive

    assert pt.html_report(post).html.count("<figure>") == 2
    assert set(post.graph.order) <= set(Predictive(post.model, num_samples=2)(3))


def test_arviz_plots_and_compares(post):
    import arviz as az
    import matplotlib

    matplotlib.use("Agg")
    names, exported = list(post.graph.order), post.to_arviz()
    rows = pd.DataFrame(
        {
            name: domain.decode(codes)
            for name, domain, codes in zip(post.data.names, post.data.domains, post.data.columns, strict=True)
        }
    )
    rows["target"] = [",".join(post.data.conditions.interventions[at].hard) for at in post.data.conditions.of_row]
    empty = nx.DiGraph()
    empty.add_nodes_from(names)
    with warnings.catch_warnings(action="ignore"):
        ranks = az.compare({"true": exported, "empty": pt.fit(rows, empty, "target").to_arviz()})
        az.plot_forest(exported, var_names=["effect"])
        getattr(az, "plot_ppc", getattr(az, "plot_ppc_dist", None))(exported, var_names=names[-1:])
    matplotlib.pyplot.close("all")
    assert ranks.index[0] == "true"
    replicas, seen = exported.posterior_predictive[names[-1]], exported.observed_data[names[-1]]
    assert float(replicas.mean()) == pytest.approx(float(seen.mean()), abs=0.1 * float(seen.std()))


def test_fits_that_disagree_on_what_was_set_score_the_same_cells():
    coins = pt.Network([pt.binary("X"), pt.binary("Y")]).experiment(400, targets=["X"])
    exported = (pt.fit(coins, [("X", "Y")], column).to_arviz() for column in ("target", None))
    totals = [float(each.log_likelihood["rows"].sum("observation").mean()) / 400 for each in exported]
    assert totals == pytest.approx([-np.log(4)] * 2, abs=0.01)


def test_a_fit_and_a_discovery_score_cells_that_were_set_to_one_value_alike():
    line = pt.Network([pt.linear("X"), pt.linear("Y", {"X": 1.0})])
    rows = pd.concat([line.sample(200).assign(target=""), line.sample(100, do={"X": 2}, seed=1).assign(target="X")])
    fitted, found = (
        each.to_arviz().log_likelihood["rows"]
        for each in (pt.fit(rows, [("X", "Y")], "target"), pt.discover(rows, "target"))
    )
    assert float(fitted.sum("observation").mean()) == pytest.approx(float(found.sum("observation").mean()), abs=15)
    assert float(fitted.std(("chain", "draw")).min()) > 0


def test_the_command(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pt.write_table(CONFOUNDED.experiment(3000, targets=["X"]), "rows.xlsx")
    done = cli(
        "fit",
        "rows.xlsx",
        "X->Y; X<->Y",
        "--interventions",
        "target",
        "--sheet",
        1,
        "--draws",
        200,
        "-o",
        "fit.json",
        "--json",
    )
    (listed,) = json.loads(done.out)["effects"]
    assert (done.status, listed["identified"], listed["estimate"]) == (0, "yes", pytest.approx(0.2, abs=0.07))
    asked = json.loads(cli("average-effect", "fit.json", "Y", "--do", "X=1", "--versus", "X=0", "--json").out)
    assert asked["lower"] == pytest.approx(listed["lower"], abs=0.005)
    on = json.loads(cli("query", "fit.json", "Y", "--do", "X=1", "--json").out)["distribution"][1]
    assert on["lower"] < on["probability"] < on["upper"]
    assert "overwrite" in cli("fit", "rows.xlsx", "fit.json", "-o", "fit.json").err


def test_files_of_version_2_open():
    folder = Path(__file__).parents[2] / "formats" / "version-2"
    assert pt.load(folder / "mixed-network.json") == FARM
    assert effect(pt.load(folder / "fitted-posterior.json.gz"), "cost")["estimate"] == pytest.approx(0.4, abs=0.12)
