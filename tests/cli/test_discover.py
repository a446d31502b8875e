import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import ppltrees as pt


@pytest.fixture
def sheet(tmp_path):
    random = np.random.default_rng(0)
    line = random.choice(["WT", "Mek_KO"], 400)
    raf = random.integers(2, size=400)
    mek = np.where(line == "Mek_KO", 0, raf ^ (random.random(400) < 0.1))
    columns = {"well": range(400), "batch": random.choice(["a", "b"], 400), "line": line, "Raf": raf, "Mek": mek}
    pd.DataFrame({**columns, "Erk": random.normal(3 * mek)}).to_csv(
        tmp_path / "sheet.csv", sep=";", decimal=",", index=False
    )
    return tmp_path / "sheet.csv"


LABELS = ["--interventions", "line", "--condition", "WT=", "--condition", "Mek_KO=mek"]


def test_a_spreadsheet_from_file_to_answer(cli, sheet, tmp_path):
    saved, picture = tmp_path / "posterior.json", tmp_path / "graph.svg"
    options = ["--exclude", "well", "--context", "batch", "--cuts", "Erk=1.5", "--prior", "sparsity=2"]
    finished = cli("discover", sheet, *LABELS, *options, "-o", saved, "--picture", picture, "--json")
    assert (finished.status, finished.err) == (0, "")
    result = json.loads(finished.out)
    assert {(edge["cause"], edge["effect"]) for edge in result["edges"] if edge["in_network"]} == {
        ("Raf", "Mek"),
        ("Mek", "Erk"),
    }
    assert [column["role"] for column in result["columns"]] == ["context", "variable", "variable", "variable"]
    assert pt.load(saved).query("Erk", do={"Mek": 1})["above 1.5"] > 0.8
    assert "Erk" in picture.read_text()


def test_knowledge_options(cli, sheet):
    options = ["--variables", "Raf,Mek,Erk", "--bins", "2", "--require", "Erk->Raf", "--forbid", "Mek,Erk"]
    edges = json.loads(cli("discover", sheet, *LABELS, *options, "--tier", "Mek", "--tier", "Raf", "--json").out)[
        "edges"
    ]
    found = {(edge["cause"], edge["effect"]) for edge in edges}
    assert ("Erk", "Raf") in found
    assert not found & {("Mek", "Erk"), ("Raf", "Mek")}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "--observational"),
        (["--interventions", "lime"], "did you mean 'line'"),
        (["--interventions", "line"], "--condition"),
        (LABELS, "'well' looks like an identifier"),
        ([*LABELS, "--exclude", "well", "--randomized", "Ref"], "did you mean 'Raf'"),
        (["--observational", "--require", "Raf"], "CAUSE,EFFECT"),
        (["--observational", "--prior", "strength=much"], "takes numbers"),
    ],
)
def test_bad_input_is_one_line_and_status_2(cli, sheet, options, message):
    finished = cli("discover", sheet, *options)
    assert (finished.status, finished.out, len(finished.err.splitlines())) == (2, "", 1)
    assert message in finished.err


def test_output_does_not_depend_on_the_hash_seed(sheet, tmp_path):
    outputs = set()
    for hash_seed in "123":
        command = [sys.executable, "-m", "ppltrees", "discover", sheet, *LABELS, "--exclude", "well", "--bins", "3"]
        environment = {**os.environ, "PYTHONHASHSEED": hash_seed}
        finished = subprocess.run(
            [*command, "-o", tmp_path / "p.json"], env=environment, capture_output=True, check=True
        )
        outputs.add((finished.stdout, (tmp_path / "p.json").read_bytes()))
    assert len(outputs) == 1
