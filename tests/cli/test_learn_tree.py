import json
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import ppltrees as pt


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setenv("TMPDIR", str(tmp_path))


def test_a_commands_status_is_the_outcome_and_it_may_skip(cli):
    script = 'test "$c$a" != 10 || exit 125; test "$a$b" != 11'
    done = cli("learn-tree", "--inputs", "a,b,c,d", "--", "sh", "-c", script)
    assert (done.status, done.out.splitlines()[0]) == (0, "failed is on exactly when a AND b.")
    assert "Settings that were skipped: 4." in done.out


def test_a_printed_number_over_levels_and_rules(cli):
    options = "--levels n=1,2,4,8 --inputs a,b,c --exclusive a,c --measure number -o found.json"
    script = 'test "$a$c" != 11 || exit 127; echo $((n * 10 + a * b * 7))'
    assert cli("learn-tree", *options.split(), "--", "sh", "-c", script).status == 0
    assert pt.load("found.json").predict({"n": 4, "a": 1, "b": 1, "c": 0}) == pytest.approx(47)


def test_run_times_are_refused_as_random(cli):
    done = cli("learn-tree", "--inputs", "a,b", "--measure", "seconds", "--", "true")
    assert (done.status, "use explore" in done.err) == (2, True)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_killed_run_has_every_finished_experiment_on_disk(cli, number):
    Path("dying.py").write_text(
        "import os\ncalls = []\n\ndef box(x):\n    calls.append(x)\n"
        f"    if len(calls) == 6:\n        os.kill(os.getpid(), {int(number)})\n    return x['a'] and x['b']\n"
    )
    Path("sound.py").write_text("def box(x):\n    return x['a'] and x['b']\n")
    killed = subprocess.run(
        [sys.executable, "-m", "ppltrees", "learn-tree", "dying.py:box", "--inputs", "a,b,c,d"],
        capture_output=True,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
    )
    (journal,) = (line.split(" in ")[1] for line in killed.stderr.splitlines() if line.startswith("Recording each"))
    assert (len(pt.Study(journal=journal).trials), "Traceback" in killed.stderr) == (5, False)
    resumed = cli("learn-tree", "sound.py:box", "--inputs", "a,b,c,d", "--journal", journal, "--json")
    assert json.loads(resumed.out)["inputs_that_do_nothing"] == ["c", "d"]


def test_a_function_that_raises_gets_one_line_after_the_journals_name(cli):
    Path("broken.py").write_text("def box(x):\n    return 1 / 0\n")
    done = cli("learn-tree", "broken.py:box", "--inputs", "a", "-o", "out.json")
    named, error = done.err.splitlines()
    assert (done.status, done.out, Path("out.json").exists()) == (2, "", False)
    assert (named.startswith("Recording each trial in"), "ZeroDivisionError" in error) == (True, True)


def test_no_output_goes_onto_the_journal(cli):
    done = cli("learn-tree", "--inputs", "a", "--journal", "j.json", "-o", "j.json", "--", "true")
    assert (done.status, Path("j.json").exists()) == (2, False)


def test_an_unverified_tree_answers_with_its_problem_and_without_numba(cli):
    pt.save(pt.learn_tree(lambda x: x["b" if x["a"] else "c"], [*"abc"], max_degree=2, shared=False), "found.json")
    done = cli("query", "found.json", "target", "--rate", 0.5)
    assert (done.status, "Not verified" in done.out + done.err) == (1, True)
    script = """
import contextlib, sys
from ppltrees.cli.app import main
for arguments in (["show", "found.json"], ["query", "found.json", "target", "--rate", "0.5"]):
    with contextlib.suppress(SystemExit):
        main(arguments)
sys.exit("numba" in sys.modules)
"""
    assert "counterexample" in subprocess.check_output([sys.executable, "-c", script], text=True)
