import json
import sys

import numpy as np
import pandas as pd
import pytest

import ppltrees as pt
from ppltrees.graphs.result.planning.allocation import Arm, allocate

CHAIN = pt.Network(
    [pt.binary("a"), pt.binary("b", ["a"], [0.1, 0.9]), pt.binary("c", ["b"], [0.15, 0.85]), pt.binary("idle")]
)
LINES = pt.Network([pt.linear("x"), pt.linear("y", {"x": 1.5}), pt.linear("z", {"y": -1.0})])


@pytest.fixture(scope="module")
def observed():
    return CHAIN.sample(1500, seed=1)


@pytest.fixture(scope="module")
def posterior(observed):
    return pt.discover(observed, None)


def filled(sheet, truth):
    sheet, random = sheet.copy(), np.random.default_rng(0)
    for at, row in sheet.iterrows():
        sheet.loc[at, list(truth.names)] = truth.sample(1, row[list(truth.names)].dropna().to_dict(), random).iloc[0]
    return sheet.infer_objects()


def causes(posterior):
    return {edge for edge, probability in posterior.edge_probabilities.stack().items() if probability > 0.8}


def test_allocation_matches_the_best_split_of_two_independent_unknowns():
    arms = [Arm(at, (0,), np.array([at]), np.array([precision])) for at, precision in enumerate((0.1, 0.02))]
    given, taken = allocate(arms, np.eye(2), np.ones(2), 240, np.inf)
    first = np.arange(241)
    left = 1 / (1 + 0.1 * first) + 1 / (1 + 0.02 * (240 - first))
    assert given[0] == pytest.approx(left.argmin(), abs=5)
    assert taken.sum() == pytest.approx(2 - left[given[0]])


@pytest.mark.parametrize("rows", [1, 7, 96, 5000])
def test_the_rows_sum_to_the_batch(posterior, rows):
    plan = posterior.suggest(rows)
    assert list(plan) == ["target", "value", "rows", "why"]
    assert plan["rows"].sum() == rows
    assert (plan["rows"] > 0).all()


def test_the_rows_go_to_open_links_and_say_why(posterior):
    plan = posterior.suggest(40)
    assert plan.attrs["helps"]
    assert "idle" not in set(plan["target"])
    assert plan["why"].str.match("Tests whether . causes .").any()
    pd.testing.assert_frame_equal(plan, posterior.suggest(40))


def test_what_can_be_set_and_its_cost_are_respected(posterior):
    assert set(posterior.suggest(40, ["a", "c"])["target"]) <= {"a", "c"}
    assert posterior.suggest(40, {"b": [1]})[["target", "value", "rows"]].to_numpy().tolist() == [["b", 1, 40]]
    assert len(posterior.suggest(96, max_conditions=2)) <= 2
    assert "b" in set(posterior.suggest(40)["target"]) - set(posterior.suggest(40, costs={"b": 1000})["target"])


def test_it_says_when_nothing_allowed_would_help(posterior):
    for plan in (posterior.suggest(40, ["idle"]), pt.discover(CHAIN.experiment(6000), "target").suggest(40)):
        assert not plan.attrs["helps"]
        assert plan["why"].str.startswith("No allowed intervention").all()


@pytest.mark.parametrize("question", [("a", "c"), {"variable": "c", "do": {"a": 1}, "versus": {"a": 0}}])
def test_a_question_gets_rows_that_set_its_cause(posterior, question):
    plan = posterior.suggest(60, question=question)
    assert sorted(zip(plan["target"], plan["value"], strict=True)) == [("a", 0), ("a", 1)]


def test_a_question_whose_cause_cannot_be_set_gets_the_links_it_rests_on(posterior):
    plan = posterior.suggest(60, ["a", "idle"], ("b", "c"))
    assert set(plan["target"]) == {"a"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"rows": 0}, "rows"),
        ({"settable": ["d"]}, "'d'"),
        ({"settable": {"a": [7]}}, "7"),
        ({"costs": {"a": 0}}, "above 0"),
        ({"question": ("a", "a")}, "one variable on another"),
    ],
)
def test_bad_requests_name_their_cause(posterior, arguments, message):
    with pytest.raises(pt.InputError, match=message):
        posterior.suggest(**arguments)


@pytest.mark.parametrize(
    ("layout", "options"),
    [
        (lambda rows: rows, {"interventions": None}),
        (lambda rows: rows.assign(target=""), {"interventions": "target"}),
        (lambda rows: rows.assign(INT=0), {"interventions": "INT"}),
        (lambda rows: rows.assign(line="WT"), {"interventions": "line", "conditions": {"WT": None}}),
        (lambda rows: rows.assign(drug=0), {"interventions": ["drug"]}),
    ],
)
def test_a_filled_sheet_settles_the_chain_in_any_layout(observed, layout, options):
    table = layout(observed)
    first = pt.discover(table, **options)
    sheet = first.sheet(first.suggest(120))
    assert list(sheet)[: table.shape[1]] == list(table)
    assert not causes(first)
    assert causes(pt.discover([table, filled(sheet, CHAIN)], **options)) == set(CHAIN.edges)


def test_a_filled_sheet_joins_tables_that_are_each_a_condition(observed):
    tables, options = {"WT": observed}, {"interventions": None, "conditions": {"WT": None}}
    first = pt.discover(tables, **options)
    tables["next"] = filled(first.sheet(first.suggest(120)), CHAIN)
    assert causes(pt.discover(tables, **options)) == set(CHAIN.edges)


def test_a_column_of_remarks_on_a_sheet_is_left_out_and_a_renamed_one_is_refused(observed, posterior):
    sheet = filled(posterior.sheet(posterior.suggest(10)), CHAIN)
    with pytest.warns(UserWarning, match="Left out the column 'Remarks' of table 2"):
        assert pt.discover([observed, sheet.assign(Remarks="fine")], None).census.names == CHAIN.names
    with pytest.raises(pt.InputError, match="table 2 lacks the column 'idle'"):
        pt.discover([observed, sheet.rename(columns={"idle": "idel"})], None)


def test_lines_of_a_sheet_that_were_never_filled_are_left_out(observed, posterior):
    again = pt.discover([observed, posterior.sheet(posterior.suggest(50))], None)
    assert (again.census.rows, again.missing_cells, causes(again)) == (len(observed), 0, set())
    assert "50 rows were left out" in str(again)


@pytest.mark.parametrize("ending", ["csv", "xlsx"])
def test_from_a_saved_posterior_to_a_sheet_and_back(cli, tmp_path, ending):
    table, saved, sheet = tmp_path / "first.csv", tmp_path / "post.json", tmp_path / f"next.{ending}"
    pt.write_table(LINES.sample(300), table)
    assert cli("discover", table, "--observational", "-o", saved).status == 0
    planned = json.loads(cli("suggest", saved, "--rows", "60", "--settable", "x,y", "-o", sheet, "--json").out)
    assert {line["target"] for line in planned["plan"]} == {"x", "y"}
    pt.write_table(filled(pt.read_table(sheet), LINES), sheet)
    assert "may have been filled in" in cli("suggest", saved, "-o", sheet).err
    assert cli("discover", table, sheet, "--observational", "-o", saved).status == 0
    assert causes(pt.load(saved)) == set(LINES.edges)


def test_exploring_a_model_stops_once_it_is_sure():
    found = pt.explore_graph(CHAIN, budget=20_000, past=CHAIN.sample(2000), confidence=0.85)
    assert causes(found) == set(CHAIN.edges)
    assert found.census.rows < 3000


def test_exploring_a_function_resumes_from_its_journal(tmp_path):
    random, calls = np.random.default_rng(0), []

    def system(setting):
        calls.append(setting)
        x = setting.get("x", random.normal())
        return {"x": x, "y": setting.get("y", 2 * x + random.normal())}

    journal = tmp_path / "rows.jsonl"
    pt.explore_graph(system, 40, journal=journal, settable=["x"], confidence=0.9999)
    found = pt.explore_graph(system, 80, journal=journal, settable=["x"], confidence=0.9999)
    assert len(calls) == found.census.rows == 80
    assert {name for setting in calls for name in setting} == {"x"}
    assert causes(found) == {("x", "y")}


def test_exploring_a_command(cli, tmp_path):
    script = tmp_path / "system.py"
    script.write_text(
        "import os, random\n"
        "x = float(os.environ.get('x') or random.gauss(0, 1))\n"
        "y = float(os.environ.get('y') or 5 * x + random.gauss(0, 1))\n"
        "print(f'x={x} y={y}')\n"
    )
    options = [
        "--settable",
        "x,y",
        "--budget",
        "50",
        "--journal",
        tmp_path / "rows.jsonl",
        "-o",
        tmp_path / "post.json",
    ]
    finished = cli("explore-graph", *options, "--", sys.executable, "-S", script)
    assert finished.status in (0, 1), finished.err
    found = pt.load(tmp_path / "post.json").draws.edge_probabilities
    assert found[0, 1] > 0.5 > found[1, 0]


def test_a_learning_curve_falls_and_is_drawn(tmp_path):
    curve = pt.learning_curve(CHAIN, {"ours": "bayes", "$none$": lambda rows: []}, [10, 1000], seeds=2)
    shd = curve.set_index(["learner", "size"])["shd"]
    assert shd["ours", 10] > shd["ours", 1000] == 0
    assert shd["$none$"].tolist() == [2, 2]
    assert curve["shd_error"].notna().all()
    pt.plot(curve, tmp_path / "curve.svg")
    assert "$none$" in (tmp_path / "curve.svg").read_text()


def test_the_command_for_learning_curves(cli, tmp_path):
    pt.save(CHAIN, tmp_path / "truth.json")
    options = ["--sizes", "60", "--seeds", "1", "--designs", "random,chosen", "-o", tmp_path / "curve.csv"]
    assert cli("learning-curve", tmp_path / "truth.json", *options).status == 0
    assert pt.read_table(tmp_path / "curve.csv")["design"].tolist() == ["random", "chosen"]


def test_starting_from_an_earlier_posterior_does_not_change_the_answer():
    rows = CHAIN.experiment(600)
    wrong = pt.discover(rows, "target", required=[("c", "a"), ("idle", "b")])
    fresh, started = (pt.discover(rows, "target", algorithm="mcmc", start=each) for each in (None, wrong))
    pd.testing.assert_frame_equal(started.edge_probabilities, fresh.edge_probabilities, atol=0.05)
