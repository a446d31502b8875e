"""Numbers, counts and noise, as they come in real tables."""

import pickle

import numpy as np
import pandas as pd
import pytest

import ppltrees as pt
from inference.graphs.systems import enco_system, random_system

FORK = pt.Network([pt.linear("z"), pt.linear("x", {"z": 1}, noise=0.5), pt.linear("y", {"z": 1}, noise=0.5)])


def links(posterior):
    return posterior.draws.linked[np.triu_indices(len(posterior.edge_probabilities), 1)]


@pytest.mark.parametrize("bins", [None, 3])
def test_a_common_cause_screens_its_effects_off_with_or_without_bins(bins):
    found = pt.discover(FORK.sample(5000), None, bins=bins)
    assert {frozenset(edge) for edge in found.network.edges} == {frozenset("zx"), frozenset("zy")}
    assert found.draws.linked[1, 2] < 0.1


def test_bins_choose_only_the_states_of_answers():
    found = pt.discover(FORK.experiment(3000), "target", bins={"x": [0.0], "z": [-1, 1]})
    assert found.cut_points == {"x": (0.0,), "z": (-1.0, 1.0)}
    assert found.query("x", do={"z": 0.5})["above 0"] == pytest.approx(0.841, abs=0.03)
    assert found.query("y", do={"z": "above 1"})["mean"] == pytest.approx(1.525, abs=0.1)
    assert found.network.variable("x").states == ("up to 0", "above 0")


def test_units_and_the_order_of_columns_do_not_matter():
    rows = random_system(7, 100, discrete=0.3).experiment(600, np.random.default_rng(0))
    numbers = rows.select_dtypes(float)
    scaled = rows.assign(**(numbers * 10.0 ** np.linspace(-6, 6, numbers.shape[1])))
    first, second = (pt.discover(each, "target").edge_probabilities for each in (rows, scaled.iloc[:, ::-1]))
    assert (first - second).abs().max(axis=None) < 0.1


@pytest.mark.parametrize(
    "kind", [{"discrete": 0.3}, {"noise": "heavy"}, {"odd": "log-normal"}, {"odd": "count"}, {"odd": "zero-heavy"}]
)
def test_columns_of_any_shape(kind):
    system = random_system(8, 101, edges=1.3, **kind)
    found = pt.discover(system.experiment(1200, np.random.default_rng(0)), "target")
    assert pt.compare(found, system.edges).shd <= 1


def test_a_variable_may_have_more_parents_than_a_table_could_hold():
    system = enco_system("collider", 100, size=11, states=5)
    found = pt.discover(system.experiment(4000, np.random.default_rng(0)), "target")
    assert pt.compare(found, system.edges).shd == 0


def test_missing_numbers_are_sampled():
    rows = FORK.experiment(1500)
    holed = rows.mask((np.random.default_rng(0).random(rows.shape) < 0.15) & (rows.columns != "target"))
    found = pt.discover(holed, "target")
    assert set(found.network.edges) == set(FORK.edges)
    assert found.query("x", do={"z": 1})[["mean", "sd"]].tolist() == pytest.approx([1, 0.5], abs=0.06)


@pytest.mark.parametrize("states", [3, 5, 10])
def test_noise_gives_no_links(states):
    found = []
    for seed, (rows, targets) in enumerate([(50, [""]), (100, ["", "0", "1"]), (300, [""]), (300, ["", "3"])]):
        random = np.random.default_rng([seed, states])
        frame = pd.DataFrame(random.integers(states, size=(rows, 8))).add_prefix("x")
        found.append(
            links(
                pt.discover(
                    frame.assign(target=[each and f"x{each}" for each in random.choice(targets, rows)]), "target"
                )
            )
        )
    assert (np.array(found) > 0.5).sum() < len(found)
    assert np.max(found) < 0.9


@pytest.mark.parametrize(
    "draw", [lambda random, shape: random.integers(5, size=shape), lambda random, shape: random.random(shape)]
)
def test_pasted_rows_are_a_problem_and_chance_repeats_are_not(draw):
    frame = pd.DataFrame(draw(np.random.default_rng(0), (200, 8))).add_prefix("x")
    found = pt.discover(pd.concat([frame, frame]), None)
    assert "200 of the 400 rows are duplicates" in found.problems[0]
    assert found.network.problems == found.problems
    assert pt.discover(frame.iloc[:, :3], None).trusted


def test_series_that_wander_are_a_problem_and_a_sorted_table_is_not():
    walks = pd.DataFrame(np.random.default_rng(1).standard_normal((1000, 3)).cumsum(axis=0), columns=list("abc"))
    assert "time series" in pt.discover(walks, None).problems[0]
    assert pt.discover(FORK.sample(1000).sort_values("z"), None).trusted


def test_an_edges_own_prior_moves_it():
    frame = pd.DataFrame(np.random.default_rng(0).standard_normal((20, 3)), columns=list("abc"))
    plain, believed = (
        pt.discover(frame, None, prior=prior).draws.linked[0, 1] for prior in (None, {"edges": {("a", "b"): 0.95}})
    )
    assert plain < 0.3 < 0.7 < believed


@pytest.fixture(scope="module")
def mixed():
    rows = random_system(6, 102, discrete=0.4, confounders=1).experiment(800, np.random.default_rng(0))
    return rows, pt.discover(rows, "target")


def answers(posterior):
    first, *_, last = posterior.edge_probabilities.index
    asked = [
        posterior.query(last, {first: 1}),
        posterior.interval(first, {last: 0}),
        posterior.query(last, condition=first),
    ]
    return [each.to_numpy().tolist() for each in asked], repr(posterior), posterior.network


def test_a_saved_posterior_answers_alike_and_holds_its_rows_only_if_asked(mixed, tmp_path):
    _, posterior = mixed
    pt.save(posterior, tmp_path / "plain.json")
    pt.save(posterior, tmp_path / "rows.json", rows=True)
    plain, whole = (pt.load(tmp_path / name) for name in ("plain.json", "rows.json"))
    assert answers(plain) == answers(whole) == answers(pickle.loads(pickle.dumps(posterior))) == answers(posterior)
    assert plain.fits.fitter is None
    np.testing.assert_array_equal(whole.fits.fitter.data.columns, posterior.fits.fitter.data.columns)
    with pytest.raises(pt.InputError, match="without its rows"):
        pt.save(plain, tmp_path / "again.json", rows=True)


@pytest.mark.filterwarnings("ignore")
def test_arviz_refuses_to_compare_posteriors_that_read_the_table_differently():
    import arviz as az

    rows = pt.random_network(3, seed=0).experiment(100)
    swapped = rows.assign(target=rows["target"].replace("x0", ""))
    first, second = (pt.discover(each, "target").to_arviz() for each in (rows, swapped))
    assert set(first.posterior_predictive.data_vars) == set(first.observed_data.data_vars) == {"x0", "x1", "x2"}
    with pytest.raises(ValueError, match="number of observations"):
        az.compare({"first": first, "second": second})


def test_cells_that_go_missing_by_another_column_are_not_tied_to_it():
    numbers = pt.Network([pt.linear("a"), pt.linear("b", {"a": 0.8}), pt.linear("c", {"b": 0.8})]).experiment(4000)
    numbers["c"] = numbers["c"].mask((numbers["a"] > 0.5) & (numbers["target"] != "c"))
    assert pt.discover(numbers, "target").edge_probabilities.loc["a", "c"] < 0.3
    states = pt.Network([pt.binary("a"), pt.binary("b", ["a"], [0.15, 0.85]), pt.binary("other")]).experiment(4000)
    states["b"] = states["b"].mask((states["other"] == 1) & (states["target"] != "b"))
    assert pt.discover(states, "target").edge_probabilities.loc["other", "b"] < 0.3
