import json
import subprocess
import sys
from pathlib import Path

import pytest

import ppltrees as pt

MODELS = Path(__file__).parents[2] / "models"
BOXES = """
calls = []

def gate(flags):
    print("noise from the user's code")
    return 0.9 if flags["a"] and not flags["b"] else 0.1

def multiplexer(flags):
    return flags["b" if flags["a"] else "c"]

def raises(flags):
    return 1 / 0

def interrupted(flags):
    calls.append(flags)
    if len(calls) == 5:
        raise KeyboardInterrupt
    return gate(flags)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "boxes.py").write_text(BOXES)
    return tmp_path


def test_the_demo_isolates_a_failure_and_settles_a_confounder(cli, folder):
    done = cli("demo", "--json")
    shown = json.loads(done.out)
    assert (done.status, shown["isolation"]["cause"]) == (0, {"new_cache": 1, "short_ttl": 1})
    assert {edge["verdict"] for edge in shown["observed"]["edges"]} == {"linked"}
    verdicts = {frozenset((edge["cause"], edge["effect"])): edge["verdict"] for edge in shown["settled"]["edges"]}
    assert verdicts[frozenset(("errors", "slow_pages"))] == "confounded"
    assert verdicts[frozenset(("errors", "complaints"))] == "cause"
    for effect in (shown["without_errors"], shown["without_slow_pages"]):
        assert effect["estimate"] == pytest.approx(effect["truth"], abs=0.03)
    assert (folder / "ppltrees-demo.png").read_bytes().startswith(b"\x89PNG")


def test_learning_a_model_file_then_using_the_result(cli, folder):
    assert cli("learn-tree", MODELS / "cooling.json", "-o", "found.json", "--picture", "tree.svg").status == 0
    assert "2 of 3" in (folder / "tree.svg").read_text()
    assert json.loads(cli("compare", "found.json", MODELS / "cooling.json", "--json").out)["same_structure"]
    assert "rate" in cli("query", "found.json", "overheating").err
    answer = cli(
        "query", "found.json", "overheating", "--rate", 0, "--do", "pipe_leak=1", "--do", "alarm_mute=1", "--json"
    )
    assert json.loads(answer.out)["distribution"] == [{"state": 0, "probability": 0}, {"state": 1, "probability": 1}]
    assert cli("show", "found.json", "-o", "tree.dot").status == 0
    assert (folder / "tree.dot").read_text().startswith("digraph")


@pytest.mark.parametrize("function", ["boxes.py:gate", "boxes:gate"])
def test_learning_a_function_keeps_its_prints_out_of_the_result(cli, function):
    done = cli("learn-tree", function, "--inputs", "a, b,c", "--structure", '["a", "b"]', "--json")
    sys.modules.pop("boxes", None)
    assert json.loads(done.out)["inputs_that_do_nothing"] == ["c"]


def test_a_posterior_over_trees_is_queried_with_its_interval(cli, folder):
    (folder / "trials.csv").write_text("a,b,failed,trials\n0,0,2,200\n0,1,3,200\n1,0,1,200\n1,1,120,200\n")
    assert cli("fit-tree", "trials.csv", "-o", "post.json").status == 0
    on = json.loads(cli("query", "post.json", "failed", "--do", "a=1", "--do", "b=1", "--json").out)["distribution"][1]
    assert 0.5 < on["lower"] < on["probability"] < on["upper"] < 0.7
    assert "single best tree" in cli("query", "post.json", "failed", "--rate", 0.5).out
    assert cli("show", "post.json", "--rate", 0.5, "-o", "tree.bif").status == 0


def test_examples_name_the_inputs(cli, folder):
    (folder / "examples.csv").write_text("a;b\non;off\nOFF;On\n")
    assert json.loads(cli("learn-tree", "boxes.py:gate", "--examples", "examples.csv", "--json").out)["verified"]


def test_an_unverified_tree_is_shown_and_exits_with_one(cli):
    done = cli("learn-tree", "boxes.py:multiplexer", "--inputs", "a,b,c", "--max-degree", 2, "--no-shared")
    assert (done.status, "counterexample" in done.out) == (1, True)


def test_ctrl_c_keeps_the_answers(cli, folder):
    stopped = cli("learn-tree", "boxes.py:interrupted", "--inputs", "a,b,c")
    assert (stopped.status, "--answers answers-1.csv" in stopped.err) == (130, True)
    assert len(pt.read_table("answers-1.csv")) == 3
    resumed = cli("learn-tree", "boxes.py:gate", "--inputs", "a,b,c", "--answers", "answers-1.csv")
    assert (resumed.status, resumed.err.count("noise"), len(pt.read_table("answers-1.csv"))) == (0, 5 + 3, 8)


def test_sample_discover_and_compare_with_edges(cli, folder):
    garden = MODELS / "garden.bif"
    assert cli("sample", garden, "-n", 3, "--do", "soil=dry").out.count("dry") == 3
    assert cli("sample", garden, "-n", 6000, "--intervened", 0.5, "-o", "rows.csv").status == 0
    assert cli("discover", "rows.csv", "--interventions", "target", "-o", "graph.json").status == 0
    (folder / "edges.csv").write_text("".join(f"{cause},{effect}\n" for cause, effect in pt.load(garden).edges))
    for truth in (garden, "edges.csv"):
        assert json.loads(cli("compare", "graph.json", truth, "--json").out)["shd"] == 0
    answer = json.loads(cli("query", "graph.json", "slugs", "--do", "soil=moist", "--json").out)["distribution"][1]
    assert answer["lower"] < answer["probability"] < answer["upper"]
    assert answer["probability"] == pytest.approx(0.55, abs=0.04)
    assert cli("show", "graph.json", "--picture", "matrix.png", "--kind", "matrix").status == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["show", "cycle.json", "-o", "out.json"], "cycle"),
        (["show", "sums.json", "-o", "out.json"], "sums to 1.1"),
        (["show", "cut.json", "-o", "out.json"], "cut short"),
        (["show", "absent.json"], "No such file"),
        (["query", MODELS / "garden.bif", "harvst"], "did you mean 'harvest'"),
        (["query", MODELS / "garden.bif", "harvest", "--do", "soil"], "NAME=VALUE"),
        (["sample", MODELS / "garden.bif", "--do", "soil=moyst", "-o", "out.csv"], "did you mean 'moist'"),
        (["sample", MODELS / "garden.bif", "-n", 10**12], "limit"),
        (["learn-tree", "boxes.py:gates", "--inputs", "a"], "did you mean 'gate'"),
        (["learn-tree", "boxes.py:raises", "--inputs", "a", "-o", "absent/out.json"], "no folder"),
        (["learn-tree", "cut.json", "-o", "cut.json"], "overwrite"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_no_file(cli, folder, arguments, message):
    pt.save(pt.Network([pt.binary("a"), pt.binary("b", ["a"], [0.25, 0.75])]), "cut.json")
    text = (folder / "cut.json").read_text()
    (folder / "cycle.json").write_text(text.replace('"parents":[]', '"parents":["b"]'))
    (folder / "sums.json").write_text(text.replace("[0.5,0.5]", "[0.5,0.6]"))
    (folder / "cut.json").write_text(text[:100])
    before = set(folder.iterdir())
    done = cli(*arguments)
    assert (done.status, done.out, done.err.count("\n")) == (2, "", 1)
    assert message in done.err
    assert set(folder.iterdir()) == before


def test_help_and_import_load_no_heavy_library():
    script = """
import sys, ppltrees
from ppltrees.cli.app import COMMANDS, main
for command in [[], *([name] for name in COMMANDS)]:
    try:
        main([*command, "--help"])
    except SystemExit as stop:
        assert not stop.code
assert not {"torch", "pgmpy", "arviz", "pandas", "numba", "matplotlib"} & set(sys.modules)
"""
    assert (
        "learn-tree"
        in subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout
    )
