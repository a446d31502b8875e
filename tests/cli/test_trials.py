import io
import json
import os
import signal
import subprocess
import sys
import tempfile
import time

import numpy as np
import pandas as pd
import pytest

import ppltrees as pt
from inference.trees.trial_boxes import names, random_trials
from ppltrees.cli.running import read_inputs
from tests.studies.processes import eventually, has_ended


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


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


@pytest.mark.parametrize(("number", "jobs"), [(signal.SIGTERM, 1), (signal.SIGHUP, 2), (signal.SIGKILL, 1)])
def test_a_killed_explore_keeps_its_trials_and_leaves_no_process(cli, tmp_path, number, jobs):
    hang = "echo $$ >> stuck; until [ -e go ]; do sleep 0.05; done"
    script = f"echo >> runs; if [ $(wc -l < runs) -gt 5 ]; then {hang}; fi"
    arguments = [*f"--inputs a,b --budget 12 -j {jobs} -- sh -c".split(), script]
    process = subprocess.Popen(
        [sys.executable, "-m", "ppltrees", "explore", *arguments],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
    )
    try:
        journal = process.stderr.readline().removeprefix("Recording each trial in ").strip()
        while not os.path.exists("stuck") or len(stuck := (tmp_path / "stuck").read_text().split()) < jobs:
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(number)
        said = process.communicate(timeout=60)[1]
        eventually(lambda: all(map(has_ended, stuck)))
    finally:
        (tmp_path / "go").touch()
    assert pt.Study(journal=journal).spent == len((tmp_path / "runs").read_text()) - jobs
    assert number == signal.SIGKILL or (f"give {journal} as the journal" in said and "Traceback" not in said)
    result = json.loads(cli("explore", "--json", "--journal", journal, *arguments).out)
    assert (result["trials"], result["failures"]) == (12, 0)


def test_inputs_come_from_a_file_and_go_as_flags(cli, tmp_path):
    (tmp_path / "flags.txt").write_text("\ufeff# passes\ngcse\n\n strict-aliasing \nno-trap\n", newline="\r\n")
    script = 'case "$*" in *-fstrict-aliasing*-ftrap) exit 1; esac'
    options = ["--inputs-from", "flags.txt", "--budget", 60, "--json"]
    result = json.loads(cli("explore", *options, "--", "sh", "-c", script, "sh", "{@flags}").out)
    assert result["causes"] == ["strict-aliasing", "no-trap"]


@pytest.mark.parametrize("command", ["fit-tree s.json", "explore --inputs a --journal s.json", "ask s.json"])
def test_no_output_goes_onto_a_journal(cli, tmp_path, command):
    pt.Study(["a"], "s.json").tell([{"a": 0}, {"a": 1}], [0, 1])
    before = (tmp_path / "s.json").read_bytes()
    assert cli(*command.split(), "-o", "s.json", *["--", "true"] * ("explore" in command)).status == 2
    assert (tmp_path / "s.json").read_bytes() == before


@pytest.mark.parametrize("options", ["--inputs-from in.json -- true", "--inputs a -- cat in.json"])
def test_no_output_goes_onto_a_file_that_explore_reads(cli, tmp_path, options):
    (tmp_path / "in.json").write_text("a")
    assert "would overwrite" in cli("explore", "-o", "in.json", *options.split()).err
    assert (tmp_path / "in.json").read_text() == "a"


def test_levels_keep_their_spelling():
    read = read_inputs("lto", None, ["O=2,0,1", "ratio=0.5,1.0", "libc=2.9,2.10"], ["size=S,M"])
    assert [read[name] for name in ("O", "ratio", "libc")] == [[2, 0, 1], [0.5, 1.0], ["2.9", "2.10"]]
    assert read["size"] == pt.ordered(["S", "M"])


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
    table = random_trials(lambda at: at.sum(axis=1) > 6, names(12), 600, np.random.default_rng(0))
    table.to_csv("t.csv", index=False)
    finished = cli("fit-tree", "t.csv", "--json", "--picture", "tree.png", "--draws", 10, "-o", "p.json")
    assert finished.status == 1
    assert json.loads(finished.out)["adequate"] is False
    assert os.path.getsize("tree.png") > 1000
    asked = cli("query", "p.json", "failed", *(f"--do={name}=1" for name in names(12)))
    assert asked.status == cli("predict", "p.json", "t.csv").status == cli("best", "p.json", "lowest").status == 1
    assert "No tree fits" in asked.out


def test_a_printed_number_is_minimised_over_levels(cli, tmp_path):
    script = 'case $heap in small) base=30;; large) base=20;; *) base=25;; esac; echo "$((base - O + 4 * lto)) ms"'
    options = ["--inputs", "lto", "--levels", "O=0,1,2,3", "--levels", "heap=small,large,auto", "--measure", "number"]
    finished = cli("explore", *options, "--goal", "lowest", "--budget", 20, "-o", "p.json", "--", "sh", "-c", script)
    assert "lto=0 O=3 heap=large sh -c" in finished.err
    first = json.loads(cli("best", "p.json", "lowest", "--json").out)["settings"][0]
    assert (first["lto"], first["O"], first["heap"], first["estimate"]) == (0, 3, "large", pytest.approx(17, abs=0.3))
    (tmp_path / "new.csv").write_text("heap,O,lto\nlarge,3,off\n")
    predicted = pd.read_csv(io.StringIO(cli("predict", "p.json", "new.csv", "--observed").out))
    assert predicted["lower"][0] <= 17 <= predicted["upper"][0]


def test_a_flag_with_a_hyphen_reaches_a_shell_script(cli, tmp_path):
    (tmp_path / "run.sh").write_text('#!/bin/sh\nexit "$use_cache"\n')
    (tmp_path / "run.sh").chmod(0o755)
    finished = cli("explore", "--inputs", "use-cache,retry", "--budget", 30, "--", "./run.sh")
    assert "Answer: failed is driven by use-cache." in finished.out
    assert "use-cache as $use_cache" in finished.out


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
