"""Time and peak memory of `ppltrees discover` as rows and variables grow, each run in a process of its own.

python -m inference.graphs.scaling
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import ppltrees as pt
from inference.graphs.peers import published
from inference.harness import print_table
from inference.speed import network

JOBS = [("alarm", 10_000), ("alarm", 100_000), ("alarm", 1_000_000), ("andes", 5_000), ("1000", 5_000)]


def run(*arguments: object) -> dict[str, float]:
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    seconds = usage.ru_utime + usage.ru_stime
    return {"exit status": process.returncode, "processor seconds": seconds, "peak MB": usage.ru_maxrss // 1024}


def write_rows(name: str, rows: str, path: str) -> None:
    """`name` is that of a published network, or the size of a random one."""
    truth = network(int(name)) if name.isdecimal() else published(name)
    pt.write_table(truth.experiment(int(rows)), path)


def main() -> None:
    results = []
    with tempfile.TemporaryDirectory() as scratch:
        table, saved = Path(scratch) / "rows.csv", Path(scratch) / "posterior.json"
        for name, rows in JOBS:
            # A child's peak starts from its parent's, so the rows are made in a child too.
            run("-m", "inference.graphs.scaling", name, rows, table)
            cost = run("-m", "ppltrees", "discover", table, "--interventions", "target", "-o", saved)
            results.append({"network": name, "rows": rows, "file MB": table.stat().st_size >> 20, **cost})
    print_table("ppltrees discover, from reading the file to saving the posterior", results)


if __name__ == "__main__":
    write_rows(*sys.argv[1:]) if sys.argv[1:] else main()
