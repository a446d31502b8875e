import io
import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest

import ppltrees as pt
from inference.trees.trial_boxes import names, non_tree, random_trials


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_explore_answers_in_words_and_saves(cli):
    options = ["--inputs", "cache,retry,gzip", "--budget", 80, "-j", 2, "-o", "p.json"]
    finished = cli("explore", *options, "--", "sh", "-c", 'test "$cache$1" != 10', "sh", "{gzip}")
    assert finished.status == 0
    assert "Answer: failed is driven by cache AND NOT gzip." in finished.out
    assert pt.load("p.json").idle_inputs == ("retry",)


def test_a_command_that_cannot_start_records_nothing(cli):
    finished = cli("explore", "--inputs", "a,b", "--journal", "s.jsonl", "--", "./missing.sh")
    assert (finished.status, finished.err.count("\n")) == (2, 1)
    assert "./missing.sh could not start" in finished.err
    assert pt.Study(journal="s.jsonl").spent == 0


@pytest.mark.parametrize(("number", "jobs"), [(signal.SIGTERM, 1), (signal.SIGTERM, 2), (signal.SIGKILL, 1)])
def test_a_killed_explore_keeps_its_trials_and_resumes(cli, tmp_path, number, jobs):
    hang = "echo $$ >> stuck; until [ -e go ]; do sleep 0.05; done"
    script = f"echo >> runs; if [ $(wc -l < runs) -gt 5 ]; then {hang}; fi"
    arguments = [*f"explore --inputs a,b --budget 12 -j {jobs} --journal s.jsonl -- sh -c".split(), script]
    process = subprocess.Popen([sys.executable, "-m", "ppltrees", *arguments], stderr=subprocess.PIPE, text=True)
    try:
        while not os.path.exists("stuck") or len((tmp_path / "stuck").read_text().split()) < jobs:
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(number)
        said = process.communicate(timeout=60)[1]
    finally:
        (tmp_path / "go").touch()
    assert pt.Study(journal="s.jsonl").spent == len((tmp_path / "runs").read_text()) - jobs
    assert number == signal.SIGKILL or ("give s.jsonl as the journal" in said and "Traceback" not in said)
    result = json.loads(cli(arguments[0], "--json", *arguments[1:]).out)
    assert (result["trials"], result["failures"]) == (12, 0)


def test_ask_and_tell_exchange_csv(cli, tmp_path):
    sheet = pd.read_csv(io.StringIO(cli("ask", "s.jsonl", "--inputs", "a,b,c", "--exclusive", "b,c", "-n", 48).out))
    assert list(sheet.columns) == ["ticket", "a", "b", "c", "failed"]
    assert not (sheet["b"] & sheet["c"]).any()
    assert cli("ask", "s.jsonl", "--pending").out == sheet.to_csv(index=False)
    filled = sheet.assign(failed=sheet["a"].map({0: "no", 1: " Yes "})).rename(columns=str.upper)
    (tmp_path / "done.csv").write_text(
        "\ufeffBench log\n\n" + filled[::-1].to_csv(index=False, sep=";"), newline="\r\n"
    )
    assert json.loads(cli("tell", "s.jsonl", "done.csv", "--json").out)["recorded"] == 48
    again = json.loads(cli("tell", "s.jsonl", "done.csv", "--json").out)
    assert (again["recorded"], again["trials"], again["pending"]) == (0, 48, 0)
    assert json.loads(cli("fit-tree", "s.jsonl", "--json").out)["causes"] == ["a"]
    assert cli("ask", "s.jsonl", "-o", "done.csv").status == 2
    assert cli("ask", "s.jsonl", "-o", "next.csv").status == 0
    assert pt.read_table("next.csv")["ticket"].tolist() == list(range(49, 57))


def test_fit_tree_exits_with_one_when_no_tree_fits(cli):
    random_trials(non_tree("multiplexer"), names(6), 1500, np.random.default_rng(0)).to_csv("t.csv", index=False)
    finished = cli("fit-tree", "t.csv", "--json", "--picture", "tree.png")
    assert finished.status == 1
    assert json.loads(finished.out)["adequate"] is False
    assert os.path.getsize("tree.png") > 1000


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fit-tree", "t.csv"], "row 2 of column 'b' holds 'maybe'"),
        (["fit-tree", "t.csv", "--outcome", "fail"], "did you mean 'failed'"),
        (["fit-tree", "none.jsonl"], "no journal none.jsonl"),
        (["ask", "none.jsonl"], "needs its inputs"),
        (["tell", "t.csv", "t.csv"], "not a ppltrees journal"),
        (["explore", "--inputs", "a,a", "--", "true"], "named twice"),
        (["explore", "--inputs", "a,b", "--exclusive", "a,bb", "--", "true"], "did you mean 'b'"),
        (["explore", "--inputs", "a", "--budget", "0", "--", "true"], "budget"),
        (["explore", "--inputs", "a", "--on-timeout", "skip", "--", "true"], "needs --timeout"),
    ],
)
def test_bad_input_exits_with_two(cli, tmp_path, arguments, message):
    (tmp_path / "t.csv").write_text("a,b,failed\n0,on,1\n1,maybe,0\n")
    finished = cli(*arguments)
    assert finished.status == 2
    assert message in finished.err


def test_a_journal_never_pools_two_commands(cli):
    def explore(command):
        return cli("explore", "--inputs", "a,b", "--budget", 6, "--journal", "s.jsonl", "--", command)

    assert "could not start" in explore("./mistyped").err
    assert "were read from" not in explore("false").out
    assert "6 trials were read from s.jsonl, not run now" in explore("false").out
    refused = explore("true")
    assert refused.status == 2
    assert "trials of another command" in refused.err
