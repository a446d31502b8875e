import io
import json
import runpy
import shutil
import subprocess
import tempfile
from pathlib import Path

import pandas as pd
import pytest

import ppltrees as pt

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


def test_the_printed_command_reproduces_the_failure(cli):
    Path("items.txt").write_text("".join(f"item {number}; $(x)\n" for number in range(30)))
    fails_on_seven = "for item; do test \"$item\" != 'item 7; $(x)' || exit 1; done"
    finished = cli(
        "isolate", "--inputs-from", "items.txt", "-o", "found.json", "--", "sh", "-c", fails_on_seven, "sh", "{@on}"
    )
    assert (finished.status, pt.load("found.json").cause) == (0, {"item 7; $(x)": 1})
    assert "Recording each trial in" in finished.err
    line = finished.out.splitlines()[-1]
    assert line.endswith("sh 'item 7; $(x)'")
    assert subprocess.run(line, shell=True).returncode == 1
    assert "for item" not in Path("found.json").read_text()


def test_levels_and_changed_endpoints(cli):
    options = [
        "--ordered",
        "v=1.8,1.9,1.10,2.0",
        "--inputs",
        "a,b,c",
        "--failing",
        "b=off",
        "--passing",
        "B=on",
        "--json",
    ]
    finished = cli("isolate", *options, "--", "sh", "-c", 'test "$b$v" != 01.10 -a "$b$v" != 02.0')
    assert json.loads(finished.out)["cause"] == {"b": 0, "v": "1.10"}


def test_exit_statuses(cli):
    assert cli("isolate", "--inputs", "a,b", "--", "false").status == 1
    for arguments in (["--", "true"], ["--inputs", "a"], ["--inputs", "a", "--failing", "z=1", "--", "true"]):
        finished = cli("isolate", *arguments)
        assert (finished.status, finished.err.count("\n")) == (2, 1)
    finished = cli("isolate", "--inputs", "a", "--journal", "j.json", "-o", "j.json", "--", "true")
    assert (finished.status, Path("j.json").exists()) == (2, False)


def test_trials_that_are_run_by_hand(cli):
    assert "ppltrees ask" in cli("isolate", "--inputs", "a,b,c,d", "--journal", "bug.jsonl").out
    while len(sheet := pd.read_csv(io.StringIO(cli("ask", "bug.jsonl", "-n", 3).out))):
        sheet.assign(failed=sheet["c"]).to_csv("sheet.csv", index=False)
        assert cli("tell", "bug.jsonl", "sheet.csv").status == 0
    finished = cli("isolate", "--journal", "bug.jsonl")
    assert (finished.status, finished.out.startswith("The failure needs c ")) == (0, True)


@pytest.mark.parametrize(
    ("name", "expected"),
    [("find_the_polluting_test", "::test_short_prices ("), ("find_the_gcc_flag", "strict-aliasing")],
)
def test_the_examples(name, expected, capsys):
    if "gcc" in name and not shutil.which("gcc"):
        pytest.skip("gcc is not installed")
    runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    assert expected in capsys.readouterr().out.splitlines()[0]
