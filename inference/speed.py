"""Every public function and command at a small, a usual and a tenfold size: processor seconds and peak memory.

Each measurement is a fresh process with compiled code already cached. A function is timed after one call at the
small size, so without imports; a command is timed whole. Name some jobs, or run all.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import ppltrees as pt
from inference.harness import print_table, timed
from inference.trees.boxes import as_function, ragged_tree, shared_rules

Work = Callable[[], object] | list[object]


def tree(inputs: int) -> pt.CausalTree:
    return ragged_tree(1, deterministic=False, inputs=inputs, max_degree=2)


def logic(inputs: int) -> pt.CausalTree:
    return ragged_tree(1, deterministic=True, inputs=inputs, max_degree=2)


def learned(inputs: int) -> str:
    return saved(pt.learn_tree(as_function(tree(inputs)), tree(inputs).inputs), "found.json")


def flags(count: int) -> list[str]:
    return [f"x{number}" for number in range(count)]


def weak_causes(setting: dict[str, int]) -> float:
    return 1 - 0.99 * (1 - 1 / len(setting)) ** sum(setting.values())


def two_flags(setting: dict[str, int]) -> bool:
    return bool(setting["x2"] and setting["x7"])


def network(size: int) -> pt.Network:
    return pt.random_network(size, seed=1, edge_probability=min(0.5, 2.5 / size), sharpness=1.5)


def mixed(size: int) -> pt.Network:
    """The same graph, with two variables in three continuous."""
    return pt.Network(
        (pt.linear if at % 3 else pt.logistic)(name, dict.fromkeys(each.parents, 0.5))
        for at, (name, each) in enumerate(network(size).variables.items())
    )


def sheet(rows: int, name: str) -> str:
    pt.write_table(pd.DataFrame(np.random.default_rng(0).normal(size=(rows, 20))).add_prefix("x"), name)
    return name


def settings(rows: int) -> pd.DataFrame:
    return pd.DataFrame(np.random.default_rng(0).integers(2, size=(rows, 16)), columns=pt.random_tree().inputs)


def trials(rows: int) -> pd.DataFrame:
    frame, truth = settings(rows), pt.random_tree(seed=1, every_parent_matters=True)
    return frame.assign(failed=(np.random.default_rng(1).random(rows) < truth.predict(frame)).astype(int))


def timings(rows: int) -> pd.DataFrame:
    frame = settings(rows).iloc[:, :6]
    a, b, c = frame.to_numpy().T[:3]
    return frame.assign(seconds=10 + 4 * a * b - 2 * c + np.random.default_rng(1).normal(0, 0.3, rows))


def tree_posterior() -> str:
    return saved(pt.fit_tree(timings(100), "seconds"), "posterior.json")


def noisy_trial() -> Callable[[dict], bool]:
    box, random = as_function(pt.random_tree(3, seed=1, every_parent_matters=True)), np.random.default_rng(0)
    return lambda setting: random.random() < box(setting)


def saved(thing: object, name: str) -> str:
    thing.to_csv(name, index=False) if isinstance(thing, pd.DataFrame) else pt.save(thing, name)
    return name


def posterior(size: int) -> pt.GraphPosterior:
    return pt.discover(network(size).experiment(2000), "target")


def with_holes(size: int) -> pd.DataFrame:
    rows = network(size).experiment(2000)
    return rows.mask((np.random.default_rng(0).random(rows.shape) < 0.02) & (rows.columns != "target"))


def study(rows: int, journal: str | None = None) -> pt.Study:
    table = trials(rows)
    opened = pt.Study(list(table.columns[:-1]), journal=journal)
    opened.tell(table.iloc[:, :-1], table["failed"])
    return opened


def journal(rows: int) -> str:
    study(rows, "study.jsonl")
    return "study.jsonl"


def bits(tables: int) -> list[pd.DataFrame]:
    return [network(10).experiment(200, seed=seed) for seed in range(tables)]


# What the size counts, the three sizes, and a function of the size that prepares the work.
JOBS: dict[str, tuple[str, tuple[int, int, int], Callable[[int], Work]]] = {
    "random_tree": ("depth", (3, 7, 10), lambda n: partial(pt.random_tree, n)),
    "random_network": ("variables", (5, 40, 400), lambda n: partial(network, n)),
    "sample": ("rows", (100, 10**5, 10**6), lambda n: partial(network(40).sample, n, {"x3": 1})),
    "experiment": ("rows", (100, 10**5, 10**6), lambda n: partial(network(40).experiment, n)),
    "query": ("variables", (5, 40, 400), lambda n: partial(network(n).query, f"x{n - 1}", {"x1": 1}, {"x3": 0})),
    "query mixed": ("variables", (5, 40, 400), lambda n: partial(mixed(n).query, f"x{n - 1}", {"x1": 1}, {"x2": 0.5})),
    "average_effect": ("variables", (5, 40, 400), lambda n: partial(mixed(n).average_effect, f"x{n - 1}", {"x1": 1})),
    "counterfactual": (
        "variables",
        (5, 40, 400),
        lambda n: partial(network(n).counterfactual, f"x{n - 1}", {"x0": 1}, {"x0": 0, "x3": 0, f"x{n - 1}": 1}),
    ),
    "from_pyro mixed": ("variables", (5, 10, 100), lambda n: partial(pt.Network.from_pyro, mixed(n).model)),
    "read_table numbers": ("rows", (100, 10**4, 10**5), lambda n: partial(pt.read_table, sheet(n, "rows.csv"))),
    "read_table xlsx": ("rows", (100, 5000, 50_000), lambda n: partial(pt.read_table, sheet(n, "rows.xlsx"))),
    "read_table parquet": ("rows", (100, 10**5, 10**6), lambda n: partial(pt.read_table, sheet(n, "rows.parquet"))),
    "read_graph": ("variables", (5, 40, 400), lambda n: partial(pt.read_graph, saved(network(n), "graph.dot"))),
    "html_report": ("variables", (5, 20, 200), lambda n: partial(pt.html_report, mixed(n))),
    "fit": ("variables", (5, 40, 400), lambda n: partial(pt.fit, mixed(n).sample(2000), mixed(n))),
    "fit latent": (
        "rows",
        (100, 10**4, 10**5),
        lambda n: partial(pt.fit, network(5).sample(n), network(5), latent="x0"),
    ),
    "fit latent mixed": (
        "rows",
        (100, 10**4, 10**5),
        lambda n: partial(pt.fit, mixed(5).sample(n), mixed(5), latent="x0"),
    ),
    "fit.to_arviz": ("variables", (5, 10, 100), lambda n: pt.fit(mixed(n).sample(2000), mixed(n)).to_arviz),
    "d_separated": ("variables", (5, 40, 400), lambda n: partial(network(n).d_separated, "x0", "x4", ["x2"])),
    "from_pyro": ("variables", (5, 10, 100), lambda n: partial(pt.Network.from_pyro, network(n).model)),
    "to_pgmpy": ("variables", (5, 40, 400), lambda n: network(n).to_pgmpy),
    "from_pgmpy": ("variables", (5, 40, 400), lambda n: partial(pt.Network.from_pgmpy, network(n).to_pgmpy())),
    "predict": ("rows", (100, 10**5, 10**6), lambda n: partial(pt.random_tree().predict, settings(n))),
    "normalize": ("inputs", (8, 100, 1000), lambda n: tree(n).normalize),
    "effects": ("inputs", (8, 100, 1000), lambda n: tree(n).effects),
    "explain": ("inputs", (8, 100, 1000), lambda n: partial(tree(n).explain, "x0")),
    "save json": ("variables", (5, 40, 400), lambda n: partial(pt.save, network(n), "model.json")),
    "load json": ("variables", (5, 40, 400), lambda n: partial(pt.load, saved(network(n), "model.json"))),
    "save bif": ("variables", (5, 40, 400), lambda n: partial(pt.save, network(n), "model.bif")),
    "load bif": ("variables", (5, 40, 400), lambda n: partial(pt.load, saved(network(n), "model.bif"))),
    "read_table": ("rows", (100, 10**5, 10**6), lambda n: partial(pt.read_table, saved(settings(n), "rows.csv"))),
    "learn_tree": ("inputs", (8, 30, 300), lambda n: partial(pt.learn_tree, as_function(tree(n)), tree(n).inputs)),
    "learn_tree shared": (
        "inputs",
        (12, 40, 400),
        lambda n: partial(pt.learn_tree, as_function(shared_rules(1, n)), shared_rules(1, n).inputs),
    ),
    "learn_tree noisy OR": ("inputs", (10, 100, 1000), lambda n: partial(pt.learn_tree, weak_causes, flags(n))),
    "isolate": ("inputs", (10, 1000, 10_000), lambda n: partial(pt.isolate, two_flags, flags(n))),
    "cut_sets": ("inputs", (8, 100, 1000), lambda n: logic(n).cut_sets),
    "fixes": ("inputs", (8, 100, 1000), lambda n: partial(logic(n).fixes, logic(n).explain(logic(n).target)["on"])),
    "fit_tree": ("trials", (200, 2000, 20_000), lambda n: partial(pt.fit_tree, trials(n), "failed")),
    "fit_tree number": ("trials", (100, 1000, 10_000), lambda n: partial(pt.fit_tree, timings(n), "seconds")),
    "explore": ("trials", (100, 500, 5000), lambda n: partial(pt.explore, noisy_trial(), settings(1).columns[:8], n)),
    "Study.ask": ("trials told", (200, 2000, 20_000), lambda n: partial(study(n).ask, 8)),
    "discover": ("variables", (5, 10, 100), lambda n: partial(pt.discover, network(n).experiment(2000), "target")),
    "discover rows": ("rows", (100, 10**4, 10**5), lambda n: partial(pt.discover, network(20).experiment(n), "target")),
    "discover mixed": ("variables", (5, 10, 100), lambda n: partial(pt.discover, mixed(n).experiment(2000), "target")),
    "discover missing": ("variables", (5, 10, 100), lambda n: partial(pt.discover, with_holes(n), "target")),
    "suggest": ("variables", (5, 10, 100), lambda n: pt.discover(network(n).sample(2000), None).suggest),
    "explore_graph": ("rows", (50, 200, 2000), lambda n: partial(pt.explore_graph, network(10), n)),
    "learning_curve": ("seeds", (1, 3, 30), lambda n: partial(pt.learning_curve, network(10), seeds=n)),
    "discover crn": (
        "variables",
        (5, 10, 100),
        lambda n: partial(pt.discover, network(n).experiment(2000), "target", "crn"),
    ),
    "crn batch": ("tables", (10, 100, 1000), lambda n: partial(pt.crn.edge_probabilities, bits(n), "target")),
    "posterior.interval": ("variables", (5, 10, 100), lambda n: partial(posterior(n).interval, f"x{n - 1}", {"x1": 1})),
    "posterior.to_arviz": ("variables", (5, 10, 100), lambda n: posterior(n).to_arviz),
    "compare trees": ("inputs", (8, 100, 1000), lambda n: lambda truth=tree(n): repr(pt.compare(truth, truth))),  # noqa: B008
    "compare networks": ("variables", (5, 20, 200), lambda n: lambda net=network(n): repr(pt.compare(net, net))),  # noqa: B008
    "plot tree": ("inputs", (5, 50, 500), lambda n: partial(pt.plot, tree(n), "picture.png")),
    "plot network": ("variables", (5, 20, 200), lambda n: partial(pt.plot, network(n), "picture.png")),
    "$ --help": ("", (0, 0, 0), lambda n: ["--help"]),
    "$ demo": ("", (0, 0, 0), lambda n: ["demo"]),
    "$ show": ("variables", (5, 40, 400), lambda n: ["show", saved(network(n), "model.json")]),
    "$ query": ("variables", (5, 40, 400), lambda n: ["query", saved(network(n), "model.json"), f"x{n - 1}"]),
    "$ fit": (
        "variables",
        (5, 10, 100),
        lambda n: ["fit", saved(mixed(n).sample(2000), "rows.csv"), saved(mixed(n), "graph.dot")],
    ),
    "$ query bif": ("variables", (5, 40, 400), lambda n: ["query", saved(network(n), "model.bif"), f"x{n - 1}"]),
    "$ average-effect": (
        "variables",
        (5, 40, 400),
        lambda n: ["average-effect", saved(mixed(n), "model.json"), f"x{n - 1}", "--do", "x1=1"],
    ),
    "$ counterfactual": (
        "variables",
        (5, 40, 400),
        lambda n: ["counterfactual", saved(network(n), "m.json"), f"x{n - 1}", "--do", "x0=1", "--observed", "x3=0"],
    ),
    "$ sample": ("rows", (100, 10**5, 10**6), lambda n: ["sample", saved(network(20), "model.json"), "-n", n]),
    "$ compare": ("variables", (5, 20, 200), lambda n: ["compare", *[saved(network(n), "model.json")] * 2]),
    "$ learn-tree": ("inputs", (8, 30, 300), lambda n: ["learn-tree", saved(tree(n), "model.json")]),
    "$ isolate": (
        "inputs",
        (10, 100, 1000),
        lambda n: ["isolate", "--inputs", ",".join(flags(n)), "--", "test", "{x2}{x7}", "!=", "11"],
    ),
    "$ show learned tree": ("inputs", (8, 30, 300), lambda n: ["show", learned(n)]),
    "$ query learned tree": ("inputs", (8, 30, 300), lambda n: ["query", learned(n), "target", "--rate", 0.5]),
    "$ cut-sets": ("inputs", (8, 100, 1000), lambda n: ["cut-sets", saved(logic(n), "model.json")]),
    "$ fit-tree": (
        "trials",
        (200, 2000, 20_000),
        lambda n: ["fit-tree", saved(trials(n), "trials.csv"), "--outcome", "failed"],
    ),
    "$ explore": (
        "trials",
        (100, 500, 5000),
        lambda n: ["explore", "--inputs", "a,b,c,d,e,f", "--budget", n, "--", "test", "{a}", "=", "{b}"],
    ),
    "$ show tree posterior": ("", (0, 0, 0), lambda n: ["show", tree_posterior()]),
    "$ query tree posterior": ("", (0, 0, 0), lambda n: ["query", tree_posterior(), "seconds"]),
    "$ best": ("", (0, 0, 0), lambda n: ["best", tree_posterior(), "lowest"]),
    "$ predict": ("rows", (100, 10**4, 10**5), lambda n: ["predict", tree_posterior(), saved(settings(n), "rows.csv")]),
    "$ ask": ("trials told", (200, 2000, 20_000), lambda n: ["ask", journal(n)]),
    "$ tell": ("trials", (200, 2000, 20_000), lambda n: ["tell", journal(10), saved(trials(n), "told.csv")]),
    "$ discover": (
        "variables",
        (5, 10, 100),
        lambda n: ["discover", saved(network(n).experiment(2000), "rows.csv"), "--interventions", "target"],
    ),
    "$ query posterior": (
        "variables",
        (5, 10, 100),
        lambda n: ["query", saved(posterior(n), "graph.json"), f"x{n - 1}", "--do", "x1=1"],
    ),
    "$ suggest": ("variables", (5, 10, 100), lambda n: ["suggest", saved(posterior(n), "graph.json")]),
    "$ explore-graph": (
        "rows",
        (50, 200, 2000),
        lambda n: [
            "explore-graph",
            "--settable",
            "x",
            "--budget",
            n,
            "--",
            "bash",
            "-c",
            "echo x=${x:-$RANDOM} y=$RANDOM",
        ],
    ),
    "$ learning-curve": ("seeds", (1, 3, 30), lambda n: ["learning-curve", saved(network(10), "m.json"), "--seeds", n]),
    "$ train": ("steps", (1, 3, 30), lambda n: ["train", "-o", "run", "--steps", n, "--device", "cpu"]),
}


def finished(command: list[str], **options: object) -> tuple[float, float]:
    """A process's processor seconds and peak megabytes. Status 1 only marks a result as not to be trusted."""
    _, status, usage = os.wait4(subprocess.Popen(command, **options).pid, 0)
    if os.waitstatus_to_exitcode(status) not in (0, 1):
        sys.exit(f"failed: {command}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def prepare_and_time(name: str, size: int) -> None:
    """In the child: write down a function's seconds, or a command's arguments."""
    _, sizes, prepare = JOBS[name]
    if not name.startswith("$"):
        prepare(sizes[0])()
    work = prepare(size)
    Path("job.json").write_text(json.dumps(work if isinstance(work, list) else timed(work)[1].cpu))


def measure(name: str, size: int) -> str:
    with tempfile.TemporaryDirectory() as folder:
        place = {"cwd": folder, "env": os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}}
        _, megabytes = finished([sys.executable, "-m", "inference.speed", "--child", name, str(size)], **place)
        seconds = json.loads((Path(folder) / "job.json").read_text())
        if isinstance(seconds, list):
            command = [sys.executable, "-m", "ppltrees", *map(str, seconds)]
            seconds, megabytes = finished(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **place)
    return f"{seconds:.2g} s, {megabytes:,.0f} MB"


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        prepare_and_time(sys.argv[2], int(sys.argv[3]))
    else:
        rows = []
        for job in sys.argv[1:] or JOBS:
            unit, sizes, _ = JOBS[job]
            figures = dict(
                zip(("small", "usual", "tenfold"), map(partial(measure, job), dict.fromkeys(sizes)), strict=False)
            )
            rows.append({"job": job, "sizes": f"{', '.join(map(str, sizes))} {unit}" if unit else "", **figures})
            print(*rows[-1].values(), sep=" | ", file=sys.stderr, flush=True)
        print_table("Processor seconds and peak memory", rows)
