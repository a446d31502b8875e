"""Past each stated limit the refusal comes before the work, so a small cap on memory and time is enough."""

import subprocess
import sys

SCRIPT = """
import resource
import numpy as np, pandas as pd
import ppltrees as pt

resource.setrlimit(resource.RLIMIT_DATA, (3 * 2**29, 3 * 2**29))
resource.setrlimit(resource.RLIMIT_CPU, (90, 90))

def names(count):
    return [f"x{number}" for number in range(count)]

def sparse_file(name, size):
    with open(name, "wb") as file:
        file.truncate(size)
    return name

def table(columns, states=2, rows=400):
    return pd.DataFrame(np.random.default_rng(0).integers(states, size=(rows, columns)), columns=names(columns))

pairs = [pt.noisy_or(f"{a} {b}", [a, b]) for a in names(40) for b in names(40) if a < b]
dense = pt.Network([*map(pt.binary, names(40)), *pairs])
jobs = {
    "parents": lambda: pt.at_least("y", names(40), 2),
    "exact inference": lambda: dense.query("x0", given={each.name: 1 for each in pairs}),
    "rows": lambda: dense.sample(10**10),
    "random tree": lambda: pt.random_tree(40),
    "random network": lambda: pt.random_network(2000),
    "model file": lambda: pt.load(sparse_file("huge.json", 2**36)),
    "table file": lambda: pt.read_table(sparse_file("huge.csv", 2**36)),
    "exact inputs": lambda: pt.learn_tree(sum, names(10**5)),
    "checks": lambda: pt.learn_tree(sum, names(5), epsilon=1e-12),
    "candidates": lambda: pt.learn_tree(sum, names(500), table(500), "buildtree"),
    "examples": lambda: pt.learn_tree(sum, names(2000), method="buildtree", max_degree=2),
    "noisy inputs": lambda: pt.fit_tree(table(2000), "x0"),
    "variables": lambda: pt.discover(table(5000), None),
    "variables of the crn": lambda: pt.discover(table(300), None, "crn"),
    "states": lambda: pt.discover(table(2, 500, 20_000).map("s{}".format), None),
    "episodes": lambda: pt.crn.episodes(10**9),
}
for name, job in jobs.items():
    try:
        job()
    except pt.LimitError:
        continue
    print(name)
"""


def test_every_refusal_fits_under_a_cap(tmp_path):
    done = subprocess.run([sys.executable, "-c", SCRIPT], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
