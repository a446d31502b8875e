import subprocess
import sys
from pathlib import Path

import ppltrees as pt
from ppltrees.base.progress import COMPILING, report
from ppltrees.cli import progress_bar


def test_compiling_is_said_once_and_left_out_of_the_time_left(capsys, monkeypatch):
    events = [(0, "Sampling", 0), (1, COMPILING, 0), (15, COMPILING, 0), (20, "Sampling", 1), (31, "Sampling", 12)]
    clock = iter([0, *(second for second, _, _ in events)])
    monkeypatch.setattr(progress_bar, "time", type("Clock", (), {"monotonic": lambda: next(clock)}))
    with pt.show_progress():
        for _, stage, done in events:
            report(stage, done, 20)
    assert capsys.readouterr().err.splitlines() == [COMPILING, "Sampling: 1 of 20", "Sampling: 12 of 20, 0:00:08 left"]


def test_query_and_show_load_no_heavy_library():
    script = """
import sys
from ppltrees.cli.app import main
for command in "show garden.bif;query garden.bif harvest;show web-service.json;query outage.json outage".split(";"):
    try:
        main(command.split())
    except SystemExit as stop:
        assert not stop.code
print(sorted({"torch", "pgmpy", "arviz", "matplotlib", "networkx"} & set(sys.modules)))
"""
    root = Path(__file__).parents[2]
    script = script.replace("import sys", f"import os, sys, ppltrees; os.chdir({str(root / 'models')!r})")
    done = subprocess.run([sys.executable, "-c", script], cwd=root, check=True, capture_output=True, text=True)
    assert done.stdout.splitlines()[-1] == "[]"
