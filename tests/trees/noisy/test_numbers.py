"""Inputs with levels, outcomes that are numbers, and the search for the best setting."""

import numpy as np
import pandas as pd
import pytest

import ppltrees as pt
from inference.trees.real_tables import real_table
from ppltrees.studies.space import Space
from ppltrees.trees.noisy.model.basis import Basis
from ppltrees.trees.noisy.model.process import Kernel, Regression

INPUTS = {"threads": [1, 2, 4, 8, 16], "allocator": ["glibc", "jemalloc", "tcmalloc"], "lto": [0, 1], "spare": [0, 1]}


def seconds(at):
    return 10 + 5 * (at["threads"] >= 8) * (at["allocator"] == "jemalloc") - 2 * at["lto"]


def measured(rows, seed):
    random = np.random.default_rng(seed)
    table = pd.DataFrame({name: random.choice(levels, rows) for name, levels in INPUTS.items()})
    return table.assign(seconds=seconds(table) + random.normal(0, 0.3, rows))


@pytest.fixture(scope="module")
def posterior():
    return pt.fit_tree(measured(200, 0), "seconds")


def test_a_number_is_explained_in_its_levels(posterior):
    assert posterior.trusted
    assert (posterior.causes, posterior.idle_inputs) == (("threads", "allocator", "lto"), ("spare",))
    answer = repr(posterior).splitlines()[0]
    assert all(words in answer for words in ("Answer", "threads ≥ 8", "allocator is jemalloc", " − lto"))
    assert posterior.effects().loc["lto", "effect"] == pytest.approx(-2, abs=0.15)
    assert posterior.tree.cut_sets(threshold=12.5) == [{"threads": each, "allocator": "jemalloc"} for each in (8, 16)]


def test_intervals_for_the_mean_and_for_a_new_measurement(posterior):
    unseen = measured(2000, 1)
    assert posterior.predict(unseen) == pytest.approx(seconds(unseen), abs=0.3)
    mean, new = posterior.interval(unseen, 0.9), posterior.interval(unseen, prob=0.9, observed=True)
    assert 0.85 < unseen["seconds"].between(new["lower"], new["upper"]).mean() < 0.95
    assert (mean["upper"] - mean["lower"]).mean() < 0.3 * (new["upper"] - new["lower"]).mean()


def test_a_number_between_levels_is_the_nearest_and_one_far_outside_is_unknown(posterior):
    rows = pd.DataFrame({"threads": [8, 9, 64], "allocator": "jemalloc", "lto": 0, "spare": 0})
    assert posterior.predict(rows)[0] == posterior.predict(rows)[1]
    assert np.isinf(posterior.interval(rows)["upper"]).tolist() == [False, False, True]


def test_it_is_saved_reported_and_exported(posterior, tmp_path):
    pt.save(posterior, tmp_path / "posterior.json")
    loaded, rows = pt.load(tmp_path / "posterior.json"), measured(20, 2)
    assert loaded.interval(rows, observed=True).equals(posterior.interval(rows, observed=True))
    assert (repr(loaded), loaded.tree) == (repr(posterior), posterior.tree)
    pt.save(loaded, tmp_path / "report.html")
    assert "threads ≥ 8" in (tmp_path / "report.html").read_text()
    scored = posterior.to_arviz().log_likelihood["seconds"]
    assert float(scored.mean()) == pytest.approx(-np.log(0.3 * np.sqrt(2 * np.pi * np.e)), abs=0.15)


def test_outliers_move_nothing():
    table = measured(200, 0)
    table.loc[:5, "seconds"] *= 50
    posterior = pt.fit_tree(table, "seconds")
    assert posterior.causes == ("threads", "allocator", "lto")
    assert posterior.predict(table) == pytest.approx(seconds(table), abs=0.4)


@pytest.mark.filterwarnings("ignore::ppltrees.TrustWarning")
def test_a_number_that_is_mostly_exactly_zero_keeps_its_noise_elsewhere():
    table, random = measured(150, 0), np.random.default_rng(1)
    leaks = (table["lto"] == 1) & (table["allocator"] == "glibc")
    posterior = pt.fit_tree(table.assign(seconds=leaks * random.normal(5, 1, 150)), "seconds")
    mean, new = (posterior.interval(table, observed=each) for each in (False, True))
    assert new[leaks].mean().tolist() == pytest.approx([5 - 1.645, 5 + 1.645], abs=0.6)
    assert 0.35 < (mean["upper"] - mean["lower"])[leaks].mean() < 1.2
    assert new[~leaks].abs().max().max() < 0.1
    spreads = [posterior.query("seconds", do={"lto": lto, "allocator": "glibc"})["sd"] for lto in (0, 1)]
    assert spreads == [pytest.approx(0, abs=0.05), pytest.approx(1, abs=0.35)]


def test_a_setting_is_not_called_highest_when_a_rarer_one_is_higher():
    table = pd.DataFrame([(0, 0)] * 30 + [(0, 1)] * 30 + [(1, 0)] * 30 + [(1, 1)] * 2, columns=["a", "b"])
    seconds = 10 + 3 * table["a"] + 2 * table["b"] + np.random.default_rng(0).normal(0, 0.1, 92)
    said = repr(pt.fit_tree(table.assign(seconds=seconds), "seconds"))
    assert "It is lowest with a off, b off" in said
    assert "It is highest with a on, b off" not in said


def test_noise_that_grows_with_the_number_is_put_on_a_log_scale():
    table, random = measured(200, 0), np.random.default_rng(1)
    medians = np.where(table["lto"], 1, 30) * np.where(table["threads"] > 2, 1, 5)
    posterior = pt.fit_tree(table.assign(seconds=medians * random.lognormal(0, 0.2, 200)), "seconds")
    ends = posterior.interval(table, observed=True)
    assert (ends["upper"] / ends["lower"]).to_numpy() == pytest.approx(np.exp(2 * 1.645 * 0.2), rel=0.2)
    assert posterior.predict(table) == pytest.approx(medians * np.exp(0.02), rel=0.12)


@pytest.mark.filterwarnings("ignore::ppltrees.TrustWarning")
def test_a_measured_input_has_a_slope():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"dose": random.normal(5, 1, 150), "spare": random.random(150)})
    posterior = pt.fit_tree(table.assign(gain=-3 * table["dose"] + random.normal(0, 0.3, 150)), "gain", draws=40)
    assert posterior.causes == ("dose",)
    assert posterior.predict({"dose": [4.01, 6.02], "spare": 0.5}) == pytest.approx([-12.03, -18.06], abs=0.3)


@pytest.mark.parametrize("numbers", [[2.5], [2.5] * 30, [2.5, -1.0], [0.0] * 29 + [7.0]])
def test_the_smallest_and_flattest_tables(numbers):
    posterior = pt.fit_tree({"a": np.arange(len(numbers)) % 2, "y": numbers}, "y")
    assert posterior.causes == ()
    assert np.isfinite(posterior.outcome.interval(np.zeros((1, 1), int), 0.9, observed=True)).all()
    assert "Posterior over trees for y" in repr(posterior)


@pytest.mark.filterwarnings("ignore::ppltrees.TrustWarning")
def test_the_best_setting_keeps_to_a_tables_groups_of_options():
    random = np.random.default_rng(0)
    table = pd.get_dummies(pd.Series(random.choice(["small", "medium", "large"], 120))).astype(int)
    table["cache"], table["log"], table["spare"] = random.integers(2, size=(3, 120))
    table["cost"] = table @ [3, 2, 1, -1, 0.5, 0] + random.normal(0, 0.05, 120)
    posterior = pt.fit_tree(table, "cost", draws=40)
    best = posterior.best("lowest", 10)
    assert (best[["small", "medium", "large"]].sum(axis=1) == 1).all()
    assert best.iloc[0][["small", "cache", "log", "estimate"]].tolist() == pytest.approx([1, 1, 0, 0], abs=0.06)
    among = table[5:25]
    assert among["cost"][posterior.best("highest", among=among).index[0]] > among["cost"].max() - 0.3
    with pytest.raises(pt.InputError, match="did you mean 'lowest'"):
        posterior.best("low")


@pytest.mark.filterwarnings("ignore::ppltrees.TrustWarning")
def test_a_goal_finds_the_best_of_a_thousand_allowed_settings():
    def cost(at):
        assert at["size"] + at["depth"] < 16
        return (at["size"] - 6) ** 2 + 2 * abs(at["depth"] - 3) + 5 * (at["kind"] != "b") + 3 * at["debug"] + 1.5

    inputs = {"size": range(12), "depth": range(12), "kind": [*"abcd"], "debug": [False, True]}
    posterior = pt.explore(cost, inputs, 40, goal="lowest", allowed=lambda at: at["size"] + at["depth"] < 16)
    assert posterior.witness == {"size": 6, "depth": 3, "kind": "b", "debug": False}
    assert cost(posterior.best("lowest").iloc[0]) == 1.5


@pytest.mark.parametrize("rows", [10, 60])
def test_the_process_matches_the_textbook_formulas(rows):
    random, space = np.random.default_rng(0), Space.of({"a": [0, 1], "b": [*"xyz"], "c": range(4)})
    basis, settings = Basis(space.domains), random.integers(space.sizes, size=(rows, 3))
    responses, precisions, kernel = (
        random.normal(size=rows),
        random.uniform(1, 3, rows),
        Kernel(0.3, -1, -random.random(3)),
    )
    terms = basis.strongest_terms(kernel.weights, 100)
    regression = Regression(basis, terms, settings, responses, precisions, np.empty((0, rows)))
    features, fit = basis.features(terms, settings), regression.posterior(kernel)
    prior = features.T * regression.variances(kernel) @ features
    inverse = np.linalg.inv(prior + np.diag(np.exp(-1) / precisions))
    assert len(terms) == 24
    assert fit.fitted == pytest.approx(prior @ inverse @ responses, abs=1e-5)
    assert fit.held_out == pytest.approx(responses - inverse @ responses / inverse.diagonal(), abs=1e-5)
    assert (fit.draw(8000, random) @ features).var(axis=0) == pytest.approx(
        np.diag(prior - prior @ inverse @ prior), 0.1
    )
    evidence = np.linalg.slogdet(inverse / precisions)[1] - responses @ inverse @ responses + precisions @ responses**2
    assert regression.log_evidence(kernel) == pytest.approx(evidence / 2, abs=1e-4)


@pytest.mark.filterwarnings("ignore::ppltrees.TrustWarning")
def test_a_real_programs_run_time_is_predicted(data):
    table = real_table("x264")
    train, test = (rows := table.rows.sample(frac=1, random_state=0))[:80], rows[80:]
    posterior = pt.fit_tree(train, "y", draws=25)
    ends = posterior.interval(test, observed=True)
    assert table.error(posterior.predict(test), test["y"]) < 0.5
    assert 0.78 < test["y"].between(ends["lower"], ends["upper"]).mean() < 0.98


def test_a_search_leaves_a_local_best_that_takes_two_changes_to_beat(data):
    pytest.importorskip("optuna")
    from inference.trees.noisy_best import Box, by_explore

    box = Box("BDBC")
    box.limit = 100
    assert sum(by_explore(box, seed) < box.limit for seed in (1000, 1001, 1002)) >= 2
