"""How many rows `suggest` saves, beside random targets and a rule that sets the ends of the least certain edges.

python -m inference.graphs.planning [networks] [continuous] [question] [SEEDS [FIRST_SEED]]
"""

import sys
from collections.abc import Callable

import numpy as np
import pandas as pd

import ppltrees as pt
from inference.graphs.measures import best_edges, calibration_error, calibration_gaps, forecasts, shd
from inference.graphs.peers import published
from inference.graphs.systems import random_system
from inference.harness import checkpointed, print_table, timed

# From a target, its value or None for random ones, and a count, to those rows.
Bench = Callable[[str, object, int], pd.DataFrame]

NETWORKS = ("sachs", "child", "insurance", "alarm")
NETWORK_ROWS = {"chosen": (16, 32, 64, 128), "rule": (16, 32, 64, 128, 256), "random": (32, 64, 128, 256, 512, 1024)}
CONTINUOUS_ROWS = {"chosen": (50, 100, 200), "rule": (50, 100, 200, 400), "random": (100, 200, 400, 800)}
QUESTION_ROWS = {"chosen": (50, 100), "random": (250, 500, 1000, 2000)}
# The rule gives each target at least this many rows, which is the fewest that `discover` takes a direction from.
RULE_ROWS = 5


def _random_targets(posterior: pt.GraphPosterior, rows: int, random: np.random.Generator) -> list[tuple]:
    targets, counts = np.unique(random.choice(list(posterior.edge_probabilities), rows), return_counts=True)
    return [(str(target), None, int(count)) for target, count in zip(targets, counts, strict=True)]


def _least_certain_ends(posterior: pt.GraphPosterior, rows: int, random: np.random.Generator) -> list[tuple]:
    """The rows go equally to the ends of the edges nearest to one half, of those between 0.05 and 0.95."""
    doubt = (0.5 - (posterior.edge_probabilities.stack() - 0.5).abs()).sort_values(ascending=False, kind="stable")
    pairs = doubt.index[: max(1, int((doubt > 0.05).sum()))]
    targets = list(dict.fromkeys(end for pair in pairs for end in pair))[: max(2, rows // RULE_ROWS)]
    shares = np.array_split(np.arange(rows), len(targets))
    return [(target, None, len(share)) for target, share in zip(targets, shares, strict=True)]


def _rounds(table: pd.DataFrame, bench: Bench, design: str, totals: tuple[int, ...], seed: int, question=None):
    """After each batch: the rows so far, the posterior, and the time of the choice over that of the last discover."""
    random = np.random.default_rng(seed)
    posterior, learning = timed(lambda: pt.discover(table, "target"))
    yield 0, posterior, np.nan
    for total, rows in zip(totals, np.diff((0, *totals)).tolist(), strict=True):
        share = np.nan
        if design == "chosen":
            plan, choosing = timed(lambda: posterior.suggest(rows, question=question, seed=random))  # noqa: B023
            batch, share = plan[["target", "value", "rows"]].to_numpy(), choosing.cpu / learning.cpu
        else:
            batch = (_random_targets if design == "random" else _least_certain_ends)(posterior, rows, random)
        table = pd.concat([table, *(bench(*each) for each in batch)], ignore_index=True)
        posterior, learning = timed(lambda: pt.discover(table, "target"))  # noqa: B023
        yield total, posterior, share


def _scored(rounds, edges: list[tuple[str, str]]) -> list[dict]:
    return [
        {
            "rows": rows,
            "error": shd(best_edges(posterior), edges),
            "gaps": calibration_gaps(forecasts(posterior.edge_probabilities, edges)),
            "time": share,
        }
        for rows, posterior, share in rounds
    ]


def _network_bench(truth: pt.Network, random: np.random.Generator) -> Bench:
    def bench(target: str, value: object, rows: int) -> pd.DataFrame:
        if value is None:
            return truth.experiment(rows, 1.0, random, targets=[target])
        return truth.sample(rows, do={target: value}, seed=random).assign(target=target)

    return bench


@checkpointed
def network_run(name: str, design: str, seed: int) -> list[dict]:
    truth, random = published(name), np.random.default_rng(seed)
    observed, bench = truth.experiment(5000, 0.0, random), _network_bench(truth, random)
    return _scored(_rounds(observed, bench, design, NETWORK_ROWS[design], seed), truth.edges)


@checkpointed
def continuous_run(mechanism: str, design: str, seed: int) -> list[dict]:
    system, random = random_system(20, seed, mechanism, confounders=4, edges=1.5), np.random.default_rng(seed)
    position = {name: at for at, name in system.names.items()}

    def bench(target: str, value: object, rows: int) -> pd.DataFrame:
        if value is None:
            return system.under(np.full(rows, position[target]), random)
        values = system.run(rows, random, {position[target]: lambda natural: np.full(rows, value)})
        return system.frame(values).assign(target=target)

    rounds = _rounds(system.experiment(200, random, 0.0), bench, design, CONTINUOUS_ROWS[design], seed)
    return _scored(rounds, system.edges)


@checkpointed
def question_run(name: str, design: str, seed: int) -> list[dict]:
    """The effect along a random edge, of its cause's last state against its first."""
    truth, random = published(name), np.random.default_rng(seed)
    cause, outcome = truth.edges[random.integers(len(truth.edges))]
    (low, *_, high), state = truth.variable(cause).states, truth.variable(outcome).states[0]
    question = {"variable": outcome, "do": {cause: high}, "versus": {cause: low}}
    effect, results = truth.average_effect(**question, state=state)["estimate"], []
    observed, bench = truth.experiment(5000, 0.0, random), _network_bench(truth, random)
    for rows, posterior, share in _rounds(observed, bench, design, QUESTION_ROWS[design], seed, question):
        _, lower, upper = posterior.average_effect(**question, state=state)
        results.append({"rows": rows, "error": upper - lower, "covers": lower <= effect <= upper, "time": share})
    return results


def _rows_to_reach(curve: pd.Series, level: float) -> float:
    """Interpolated in the log of the rows. A curve that never gets there counts as getting there at its end."""
    falling = curve.drop(0).cummin()
    return float(np.exp(np.interp(-level, -falling.to_numpy(), np.log(falling.index))))


def _report(title: str, run: Callable, systems: tuple[str, ...], designs: dict, seeds: range) -> None:
    runs = pd.DataFrame(
        {"system": system, "design": design, **each}
        for seed in seeds
        for system in systems
        for design in designs
        for each in run(system, design, seed)
    )
    curves = runs.pivot_table("error", ["system", "design"], "rows", sort=False).sort_index(axis=1)
    if len(systems) > 1:
        curves = pd.concat([curves, pd.concat({"total": curves.groupby("design", sort=False).sum(min_count=1)})])
    print_table(
        f"{title}, by the rows that were set: mean of {len(seeds)} seeds", curves.reset_index().to_dict("records")
    )
    ratios = []
    for system, design in curves.index[curves.index.get_level_values(1) != "chosen"]:
        other, chosen = curves.loc[system, design].dropna(), curves.loc[system, "chosen"].dropna().drop(0)
        needed = {rows: _rows_to_reach(other, level) / rows for rows, level in chosen.items()}
        ratios.append({"system": system, "design": design, **needed})
    print_table("The rows needed to match this many chosen ones, as a multiple", ratios)
    last = runs[runs["rows"] > 0].groupby("design", sort=False)
    check = last["gaps"].apply(calibration_error) if "gaps" in runs else last["covers"].apply(np.mean)
    print("Calibration error:" if "gaps" in runs else "90% intervals cover:", check.round(4).to_dict())
    print(f"Time of suggest over discover: median {runs['time'].median():.2f}, most {runs['time'].max():.2f}")


STUDIES = {
    "networks": ("SHD after 5,000 observed rows", network_run, NETWORKS, NETWORK_ROWS),
    "continuous": ("SHD after 200 observed rows", continuous_run, ("linear",), CONTINUOUS_ROWS),
    "question": ("Width of one effect's 90% interval", question_run, ("alarm",), QUESTION_ROWS),
}

if __name__ == "__main__":
    numbers = [int(each) for each in sys.argv[1:] if each.isdigit()]
    count, first = (*numbers, *(20, 0)[len(numbers) :])
    for study in [each for each in sys.argv[1:] if not each.isdigit()] or STUDIES:
        _report(*STUDIES[study], range(first, first + count))
