import json
import random as python_random
import re

import numpy as np
import pandas as pd
import pytest

import ppltrees as pt
from inference.trees.trial_boxes import names, non_tree, random_trials, rmse
from ppltrees.scm.builders import parent_settings
from ppltrees.scm.trees.outline import formula, outline
from ppltrees.trees.noisy.result import arviz_export


def box(frame):
    return 0.03 + 0.8 * ((frame["a"] & frame["b"]) | frame["c"])


@pytest.fixture(scope="module")
def table():
    return random_trials(box, list("abcde"), 1000, np.random.default_rng(0))


@pytest.fixture(scope="module")
def posterior(table):
    return pt.fit_tree(table)


def quick(table, **options):
    return pt.fit_tree(table, draws=50, **options)


def test_causes_subtrees_and_idle_inputs(posterior, table):
    assert posterior.causes == ("a", "b", "c")
    assert posterior.idle_inputs == posterior.tree.idle_inputs == ("d", "e")
    assert posterior.support[frozenset("ab")] > 0.7 > 0.1 > posterior.support.get(frozenset("ac"), 0)
    assert posterior.tree.predict(table) == pytest.approx(box(table), abs=0.08)
    assert posterior.effects().loc["c", "lower"] < 0.6 < posterior.effects().loc["c", "upper"] + 0.02
    assert "Answer: failed is driven by (a AND b) OR c." in repr(posterior)
    assert posterior.tree.rates == {}


def test_intervals_keep_the_index_and_nest(posterior, table):
    rows = table[5:9]
    wide, narrow = posterior.interval(rows), posterior.interval(rows, prob=0.5)
    assert list(wide.index) == [5, 6, 7, 8]
    assert list(wide.columns) == ["lower", "upper"]
    assert ((wide["lower"] < narrow["lower"]) & (narrow["upper"] < wide["upper"])).all()
    assert len(posterior.predict(table[:0])) == len(posterior.interval(table[:0])) == 0


def test_spelling_order_and_counts_change_nothing(table):
    expected = quick(table).predict(table)
    spelled = table.assign(
        a=table["a"].map({0: "OFF", 1: "On"}), b=table["b"] == 1, c=table["c"].map(["no", "yes"].__getitem__)
    )
    worded = table.assign(result=table["failed"].map({0: "pass", 1: "FAIL"})).drop(columns="failed")
    counted = table.groupby(list("abcde"))["failed"].agg(failed="sum", n="size").reset_index()
    for same in (quick(spelled[::-1]), quick(worded, outcome="Result"), quick(counted, trials="n")):
        assert np.array_equal(same.predict(table), expected)
    assert not np.array_equal(quick(table, seed=1).predict(table), expected)


def test_no_failure_and_a_flag_that_is_always_on():
    table = random_trials(lambda frame: 0, ["a", "b"], 64, np.random.default_rng(0)).assign(stuck=1)
    posterior = pt.fit_tree(table)
    assert posterior.adequate is None
    assert posterior.untested_inputs == ("stuck",)
    assert posterior.idle_inputs == posterior.causes == ()
    assert posterior.predict(table).max() < 0.03
    assert posterior.interval({"a": 0, "b": 0, "stuck": 0}).to_numpy().tolist() == [[0, 1]]
    assert "Never varied, so the trials say nothing of: stuck." in repr(posterior)


@pytest.mark.parametrize("rows", [[(1, 1)], [(1, 1), (1, 0)], [(0, 1), (1, 1)], [(0, 0), (1, 1)]])
def test_the_smallest_tables(rows):
    posterior = quick(pd.DataFrame(rows, columns=["a", "failed"]))
    assert 0 < posterior.predict({"a": 1})[0] < 1
    assert json.loads(json.dumps(posterior.describe().to_dict(), allow_nan=False))["adequate"] is None


def test_pure_noise_names_no_cause():
    posterior = pt.fit_tree(random_trials(lambda frame: 0.3, names(6), 400, np.random.default_rng(0)))
    assert posterior.relevance.max() < 0.5
    assert len(posterior.idle_inputs) >= 5
    assert "No input is shown to matter" in repr(posterior)


def test_twin_inputs_are_reported(table):
    posterior = pt.fit_tree(table.assign(twin=1 - table["c"]), draws=50)
    assert "c and twin always changed together" in posterior.problems[-1]
    assert posterior.causes == ("a", "b")


def test_forty_equal_inputs_are_all_undecided():
    posterior = pt.fit_tree(pd.DataFrame(dict.fromkeys([*names(40), "failed"], np.arange(100) % 2)))
    assert posterior.undecided_inputs == tuple(names(40))
    assert "inseparable" in posterior.problems[-1]


def test_an_input_that_had_no_chance_to_show_is_not_cleared():
    table = random_trials(lambda at: at["a"], ["a", "b", "c"], 200, np.random.default_rng(0))
    posterior = pt.fit_tree(table.assign(b=table["b"] | table["a"]))
    assert (posterior.causes, posterior.undecided_inputs, posterior.idle_inputs) == (("a",), ("b",), ("c",))


def test_remarks_are_left_out_and_named(table):
    posterior = quick(table.assign(note=[f"run {row}" for row in table.index]))
    assert posterior.inputs == tuple("abcde")
    assert "left out: 'note'" in repr(posterior)
    assert quick(table.assign(row=table.index)).inputs == tuple("abcde")


def test_blank_outcomes_are_skips(table):
    posterior = quick(table.assign(failed=table["failed"].where(table.index >= 7)))
    assert (posterior.skipped, posterior.trials.total) == (7, 993)


def test_a_majority_gate_needs_degree_three_or_inputs_read_twice():
    table = random_trials(
        lambda at: 0.05 + 0.9 * (at[names(3)].sum(axis=1) > 1), names(3), 3000, np.random.default_rng(0)
    )
    assert "2 of 3 (x0, x1, x2)" in repr(pt.fit_tree(table, draws=25))
    narrow = pt.fit_tree(table, prior=pt.TreePrior(max_degree=2)).typical_tree
    assert not narrow.wiring.read_once
    assert narrow.predict(table) == pytest.approx(0.05 + 0.9 * (table[names(3)].sum(axis=1) > 1), abs=0.05)


@pytest.mark.filterwarnings("ignore::ppltrees.TrustWarning")
@pytest.mark.parametrize("name", ["multiplexer", "path"])
def test_inputs_may_feed_several_gates(name):
    table = random_trials(non_tree(name), names(6), 2000, np.random.default_rng(0))
    posterior = pt.fit_tree(table, draws=30)
    assert posterior.adequate
    assert np.abs(posterior.predict(table) - non_tree(name)(table)).mean() < 0.02
    every = pd.DataFrame(parent_settings(6), columns=names(6))
    asked = posterior.tree.with_inputs(0.5).query("failed")[1]
    assert asked == pytest.approx(posterior.tree.predict(every).mean())


def test_a_remainder_predicts_what_no_tree_captures(tmp_path):
    def most_of_twelve(frame):
        return 0.03 + 0.94 * (frame[names(12)].sum(axis=1) > 6)

    table, unseen = (random_trials(most_of_twelve, names(12), 700, np.random.default_rng(seed)) for seed in (0, 1))
    posterior = pt.fit_tree(table, draws=25)
    assert posterior.adequate is False
    assert 0.2 < posterior.captured < 0.97
    pt.save(posterior, tmp_path / "posterior.json")
    loaded = pt.load(tmp_path / "posterior.json")
    with pytest.warns(pt.TrustWarning, match="No tree fits"):
        whole, tree = loaded.predict(unseen), loaded.tree.predict(unseen)
    assert rmse(whole, most_of_twelve(unseen)) < 0.8 * rmse(tree, most_of_twelve(unseen))
    assert repr(loaded) == repr(posterior)
    for kind in ("tree", "inputs"):
        pt.plot(loaded, tmp_path / "picture.svg", kind=kind)
        assert "PROBLEM: No tree fits" in (tmp_path / "picture.svg").read_text()


@pytest.mark.parametrize("seed", range(10))
def test_the_formula_means_what_the_tree_does(seed):
    drawn = pt.random_tree(3, 2, seed, every_parent_matters=True)
    exact = [
        pt.binary(name, drawn.variable(name).parents, drawn.variable(name).table[..., 1].round())
        for name in drawn.gates
    ]
    tree = pt.CausalTree(exact)
    code = formula(outline(tree.wiring)).replace("AND", "&").replace("XOR", "^").replace("OR", "|").replace("NOT ", "~")
    settings = pd.DataFrame(np.random.default_rng(0).random((200, 8)) < 0.5, columns=names(8))
    assert np.array_equal(eval(code, dict(settings)), tree.predict(settings))


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"outcome": "faild"}, "did you mean 'failed'"),
        ({}, {"inputs": ["a", "failed"]}, "cannot be an input too"),
        ({}, {"inputs": []}, "no inputs"),
        ({"a": np.inf}, {}, "row 1 of column 'a' holds 'inf'"),
        ({"a": ["on"] * 999 + ["of"]}, {}, "row 1000 of column 'a' holds 'of'"),
        ({"a": [1.5] * 999 + [None]}, {}, "row 1000 of column 'a' is blank"),
        ({"failed": 0.5}, {}, "row 1 of column 'failed' holds '0.5'"),
        ({"failed": 3, "n": 2}, {"trials": "n"}, "more than the 2 in column 'n'"),
        ({"n": -1}, {"trials": "n"}, "row 1 of column 'n' holds '-1'"),
        ({"failed": None}, {}, "all 1,000 trials were skipped"),
        ({}, {"sampler": "nut"}, "did you mean 'nuts'"),
        ({}, {"prior": "flat"}, "a prior is"),
        ({}, {"prior": print, "sampler": "fast"}, "its own prior"),
        ({}, {"inputs": names(257)}, "limit of 256"),
    ],
)
def test_bad_input_is_named(table, change, options, message):
    with pytest.raises(pt.InputError, match=message):
        pt.fit_tree(table.assign(**change), **options)


def test_global_random_state_is_left_alone(table):
    before = python_random.getstate(), np.random.get_state()[1].tobytes()  # noqa: NPY002
    assert quick(table).adequate
    assert before == (python_random.getstate(), np.random.get_state()[1].tobytes())  # noqa: NPY002


def test_a_saved_posterior_gives_the_same_answers_and_holds_rows_only_if_asked(posterior, table, tmp_path):
    pt.save(posterior, path := tmp_path / "posterior.json")
    loaded = pt.load(path)
    assert loaded.trials is None
    assert loaded.tree == posterior.tree
    assert loaded.interval(table).equals(posterior.interval(table))
    assert loaded.best("lowest").equals(posterior.best("lowest"))
    assert repr(loaded) == repr(posterior)
    assert "log_likelihood" not in loaded.to_arviz()
    with pytest.raises(pt.InputError, match="saved without its"):
        loaded.model(pt.TreePrior())
    pt.save(posterior, path, rows=True)
    assert np.array_equal(pt.load(path).trials.settings, table[list("abcde")])


def test_no_row_of_a_wide_table_is_in_the_file(tmp_path):
    table = random_trials(lambda at: 0.1 + 0.8 * at["x3"], names(30), 120, np.random.default_rng(0))
    pt.save(quick(table), tmp_path / "posterior.json")
    digits = re.sub(r"[\s,]", "", (tmp_path / "posterior.json").read_text())
    assert not any("".join(map(str, row)) in digits for row in table[names(30)].to_numpy())


@pytest.mark.parametrize(
    "damage",
    [
        lambda saved: saved["draws"][0]["parents"][0].append(0),
        lambda saved: saved["draws"][0]["parents"][0].__setitem__(0, 99),
        lambda saved: saved["draws"][0]["reads"].__setitem__(0, 99),
        lambda saved: saved["draws"].pop(),
        lambda saved: saved["leaves"][0]["runs"].pop(),
        lambda saved: saved["findings"]["seen"].pop(),
        lambda saved: saved["rows"]["settings"].pop(),
        lambda saved: saved["rows"]["totals"].__setitem__(0, 5),
    ],
)
def test_a_damaged_file_is_refused(posterior, tmp_path, damage):
    path = tmp_path / "posterior.json"
    pt.save(posterior, path, rows=True)
    damage(saved := json.loads(path.read_text()))
    path.write_text(json.dumps(saved))
    with pytest.raises(pt.InputError, match="cannot read"):
        pt.load(path)


def test_fits_to_one_table_score_the_same_cells(table, monkeypatch):
    monkeypatch.setattr(arviz_export, "MOST_ROWS", 300)
    fits = quick(table), pt.fit_tree(table, inputs=["a"], draws=10)
    first, second = (each.to_arviz().log_likelihood["failed"] for each in fits)
    assert first["trial_row"].to_numpy().tolist() == second["trial_row"].to_numpy().tolist() == list(range(0, 1000, 4))


def test_arviz_diagnoses_plots_and_compares(posterior, table):
    import arviz
    import matplotlib

    matplotlib.use("Agg")
    data, worse = posterior.to_arviz(table[:3]), pt.fit_tree(table, inputs=["a", "c"]).to_arviz()
    assert float(arviz.rhat(data)["prediction"].max()) < 1.1
    assert float(arviz.ess(data)["prediction"].min()) > 50
    assert arviz.compare({"worse": worse, "full": data}).index[0] == "full"
    arviz.plot_trace(data, var_names=["prediction"])
    arviz.plot_forest(data, var_names=["effect"])
    (getattr(arviz, "plot_ppc_rootogram", None) or arviz.plot_ppc)(data)
    matplotlib.pyplot.close("all")
    assert data.posterior["prediction"].mean(["chain", "draw"]).to_numpy() == pytest.approx(
        posterior.predict(table[:3])
    )
    assert float(data.posterior_predictive["failed"].mean()) == pytest.approx(table["failed"].mean(), abs=0.02)


@pytest.mark.filterwarnings("ignore::ppltrees.TrustWarning")
def test_a_real_landscape_is_predicted_well(data):
    measured = pt.read_table(data / "landscapes" / "Poelwijk2019.csv").sample(1500, random_state=0)
    table = measured.filter(like="pos").assign(bright=measured["fitness"] > 0.5)
    predicted = pt.fit_tree(table[:500], "bright", draws=25).predict(table[500:])
    assert ((predicted > 0.5) == table["bright"][500:]).mean() > 0.85
