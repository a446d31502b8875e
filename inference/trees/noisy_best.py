"""Runs needed to find a configuration within 1% of a real program's fastest: explore against Optuna's TPE.

python -m inference.trees.noisy_best [SEEDS [FIRST_SEED]]

The table is the box. Options of which exactly one is on are one input with levels, for both. Both are told which
settings exist: one that TPE proposes and the table lacks is answered with the slowest time, and costs it no run.
Nor does a setting that TPE repeats. A search that has not succeeded by the limit counts as the limit.
"""

import sys
import tempfile
import warnings
from contextlib import suppress
from pathlib import Path

import optuna
import pandas as pd

import ppltrees as pt
from inference.harness import print_table, timed
from inference.trees.real_tables import real_table

FIRST_SEED = 2000  # Tuning used the same programs, with seeds below 1,010.
# The most runs, and the prefixes of the columns that are one choice.
PROGRAMS = {"x264": (150, ["rc_lookahead_", "ref_"]), "BDBC": (300, ["PS", "CS"]), "Lrzip": (400, ["compression"])}


class Box:
    def __init__(self, name: str) -> None:
        rows = real_table(name).rows
        self.limit, prefixes = PROGRAMS[name]
        for prefix in prefixes:
            group = [column for column in rows if column.startswith(prefix)]
            options = rows[[column for column in group if column != prefix]]
            rows = rows.drop(columns=group).assign(
                **{prefix: options.idxmax(axis=1).where(options.any(axis=1), "none")}
            )
        settings = rows.drop(columns="y")
        self.inputs = {column: sorted(set(cells.tolist())) for column, cells in settings.items()}
        self.times = dict(zip(settings.itertuples(index=False, name=None), rows["y"], strict=True))
        self.good, self.slowest = 1.01 * rows["y"].min(), rows["y"].max()

    def time(self, setting: dict) -> float | None:
        return self.times.get(tuple(setting[name] for name in self.inputs))


class Found(Exception):
    pass


def by_explore(box: Box, seed: int) -> int:
    times = []

    def trial(setting: dict) -> float:
        times.append(box.time(setting))
        if times[-1] <= box.good:
            raise Found
        return times[-1]

    with tempfile.TemporaryDirectory() as folder, suppress(pt.OracleError):
        journal = Path(folder, "study.jsonl")
        pt.explore(
            trial, box.inputs, box.limit, journal, seed=seed, goal="lowest", allowed=lambda at: bool(box.time(at))
        )
    return len(times) if times[-1] <= box.good else box.limit


def by_tpe(box: Box, seed: int, multivariate: bool) -> int:
    study, tried = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed, multivariate=multivariate)), set()
    for _ in range(3 * box.limit):
        trial, setting = study.ask(), {}
        for name, levels in box.inputs.items():
            is_ordered = len(levels) > 2 and not isinstance(levels[0], str)
            setting[name] = (
                levels[trial.suggest_int(name, 0, len(levels) - 1)]
                if is_ordered
                else trial.suggest_categorical(name, levels)
            )
        if (time := box.time(setting)) is not None:
            tried.add(tuple(setting.values()))
            if time <= box.good or len(tried) == box.limit:
                return len(tried)
        study.tell(trial, time or box.slowest)
    return box.limit


def main(seeds: int = 10, first_seed: int = FIRST_SEED) -> None:
    warnings.simplefilter("ignore")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    pt.fit_tree({"a": [0, 1], "failed": [0, 1]})
    rows = []
    for name in PROGRAMS:
        box = Box(name)
        for seed in range(first_seed, first_seed + seeds):
            ours, seconds = timed(lambda box=box, seed=seed: by_explore(box, seed))
            theirs = {"TPE": by_tpe(box, seed, False), "multivariate TPE": by_tpe(box, seed, True)}
            at_random = (len(box.times) + 1) / (1 + sum(time <= box.good for time in box.times.values()))
            rows.append(
                {
                    "program": name,
                    "explore": ours,
                    **theirs,
                    "at random": at_random,
                    "seconds a run": seconds.cpu / ours,
                }
            )
            print(rows[-1], file=sys.stderr, flush=True)
    for summary in ("mean", "median"):
        table = pd.DataFrame(rows).groupby("program", sort=False).agg(summary)
        table["ratio"] = table["explore"] / table.filter(like="TPE").min(axis=1)
        print_table(f"The {summary} of the runs needed, over {seeds} seeds", table.reset_index().to_dict("records"))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
