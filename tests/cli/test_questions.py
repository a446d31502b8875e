import json

import pytest

import ppltrees as pt

SWITCH = pt.Network(
    [
        pt.binary("W", table=0.3),
        pt.binary("X", ["W"], [0.5, 0.5]),
        pt.binary("Y", ["W", "X"], [0.1, 0.5, 0.7, 0.2]),
        pt.linear("cost", {"X": 2}, noise=0.5),
        pt.categorical("time", ["12:30", "13:00"], [], [0.5, 0.5]),
    ]
)


@pytest.fixture
def ask(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pt.save(SWITCH, "m.json")
    (tmp_path / "rule.csv").write_text("W,X\n0,on\n1,off\n")
    (tmp_path / "coin.csv").write_text("W,X,probability\n0,1,0.7\n0,0,0.3\n1,1,0.7\n1,0,0.3\n")
    pt.save(pt.Network([pt.binary("W"), pt.binary("X", ["W"], [1, 0])]), "rule.json")

    def run(command, *arguments):
        done = cli(command, "m.json", *arguments, "--json")
        assert (done.status, done.err) == (0, "")
        return json.loads(done.out)

    return run


@pytest.mark.parametrize(
    ("how", "rate"),
    [
        ("--policy rule.csv", 0.56),
        ("--policy rule.json", 0.56),
        ("--policy coin.csv", 0.371),
        ("--do X=0:0.3,1:0.7", 0.371),
    ],
)
def test_random_interventions_and_policies(ask, how, rate):
    assert ask("query", "Y", *how.split())["distribution"][1] == {"state": 1, "probability": pytest.approx(rate)}
    rows = ask("sample", "-n", 4000, *how.split())
    assert sum(row["Y"] for row in rows) / 4000 == pytest.approx(rate, abs=0.035)


def test_joint_and_continuous_queries(ask):
    joint = ask("query", "Y", "time", "--do", "X=1", "--do", "time=12:30")["distribution"]
    assert joint[2] == {"Y": 1, "time": "12:30", "probability": pytest.approx(0.41)}
    cost = ask("query", "cost", "--given", "W=1")
    assert cost["distribution"][0] == {"statistic": "mean", "value": pytest.approx(1, abs=0.002)}
    assert 0 < cost["standard_error_of_sampling"] < 0.001


def test_effects_and_counterfactuals(ask):
    effect = ask("average-effect", "Y", "--policy", "rule.csv", "--versus-policy", "coin.csv")
    assert (effect["title"], effect["estimate"]) == ("Average effect on P(Y=1)", pytest.approx(0.189))
    seen = ["--observed", "W=0", "--observed", "X=1", "--observed", "Y=1", "--observed", "cost=2.5"]
    on = ask("counterfactual", "Y", "--do", "X=0", *seen)["distribution"][1]
    assert on == pytest.approx({"state": 1, "estimate": 0.2, "lower": 0, "upper": 0.2})
    assert ask("counterfactual", "cost", "--do", "X=0", *seen)["estimate"] == pytest.approx(0.5)


@pytest.mark.parametrize("command", ["query Y", "average-effect Y", "counterfactual Y", "sample"])
@pytest.mark.parametrize(
    ("doubts", "words"), [((["Not verified."],), "Not verified."), (([], [("X", "Y")]), "'X - Y'")]
)
def test_a_doubted_answer_comes_with_its_problem_and_status_one(ask, cli, command, doubts, words):
    pt.save(SWITCH.doubted(*doubts), "m.json")
    name, *rest = command.split()
    done = cli(name, "m.json", *rest, "--do", "X=1")
    assert (done.status, (done.out + done.err).count(words), "Y" in done.out) == (1, 1, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("query m.json Y --do X=0 --given Y=1", "counterfactual"),
        ("query m.json Y --do X=1 --policy rule.csv", "set twice"),
        ("query m.json Y --policy half.csv", "one row for {'W': 1}"),
        ("query m.json Y --do X=0:a", "unknown state"),
        ("query m.json Y --condition drug", "unknown condition"),
        ("average-effect m.json Y", "--do"),
        ("show m.json -o m.json", "overwrite"),
        ("sample m.json --policy rule.csv -o rule.csv", "overwrite"),
    ],
)
def test_bad_questions_get_one_line(ask, cli, tmp_path, arguments, message):
    (tmp_path / "half.csv").write_text("W,X\n0,1\n")
    done = cli(*arguments.split())
    assert (done.status, done.out, done.err.count("\n"), message in done.err) == (2, "", 1, True)


def test_a_tree_that_was_not_verified_says_so_when_queried(cli, tmp_path):
    found = pt.learn_tree(lambda flags: flags["b" if flags["a"] else "c"], ["a", "b", "c"], max_queries=4)
    pt.save(found, tmp_path / "tree.json")
    done = cli("query", tmp_path / "tree.json", found.tree.target, "--rate", 0.5)
    assert (done.status, found.problems[0] in done.out, "probability" in done.out) == (1, True, True)
