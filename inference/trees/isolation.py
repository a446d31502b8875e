"""`isolate` against the information bound, picire's ddmin and git_bayesect. Name some studies, or run all."""

import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from itertools import product
from pathlib import Path

import numpy as np
from scipy.special import entr

import ppltrees as pt
from inference.harness import print_table
from ppltrees.trees.isolate.study import BUDGET

FIRST_SEED = int(os.environ.get("FIRST_SEED", 20_000))
RUNS = int(os.environ.get("RUNS", 200))
GCC_SEEDS = 10
GCC_BUGS = Path(__file__).parents[2] / "examples" / "gcc"
# A setting fails for ddmin once so many of at most so many tries have.
RETRIES = [(needed, tries) for needed in (1, 2, 3, 4) for tries in (2, 3, 4, 6, 8, 10, 12, 16, 20, 25, 30, 40, 50)]


def bound(needed: int, inputs: int, rate: float, background: float) -> float:
    """The bits that name the cause, over the capacity of one run."""
    share = np.linspace(0, 1, 1001)

    def entropy(chance: np.ndarray | float) -> np.ndarray:
        return (entr(chance) + entr(1 - chance)) / math.log(2)

    noise = share * entropy(rate) + (1 - share) * entropy(background)
    return math.log2(math.comb(inputs, needed)) / (entropy(share * rate + (1 - share) * background) - noise).max()


class Bug:
    """Fails at `rate` when all of a random `cause` is on, and otherwise at `background`."""

    def __init__(self, needed: int, inputs: int, rate: float, background: float, seed: int) -> None:
        self.random = np.random.default_rng([seed, needed, inputs, round(100 * rate), round(100 * background)])
        self.names = [f"x{number}" for number in range(inputs)]
        self.cause = {self.names[number] for number in self.random.choice(inputs, needed, replace=False)}
        self.rates, self.runs = (background, rate), 0

    def __call__(self, setting: dict[str, int]) -> bool:
        self.runs += 1
        return self.random.random() < self.rates[all(setting.get(name) for name in self.cause)]


def ddmin(fails: Callable[[dict[str, int]], bool], names: list[str], needed: int = 1, tries: int = 1) -> set[str]:
    """picire with its default options. The runs that it only asserts cost it nothing here."""
    import picire

    def test(items: list[str], label: tuple[str, ...]) -> object:
        setting, failed, passed = dict.fromkeys(items, 1), needed * ("assert" in label), 0
        while failed < needed and passed <= tries - needed:
            failed, passed = (failed + 1, passed) if fails(setting) else (failed, passed + 1)
        return picire.Outcome.FAIL if failed == needed else picire.Outcome.PASS

    return set(picire.DD(test, cache=picire.ConfigCache())(names))


def scored(
    system: tuple[int, int, float, float], solve: Callable[[Bug, int], Iterable[str]], runs: int = RUNS
) -> tuple:
    """The mean runs, and the share of causes that are exactly right."""
    bugs = [Bug(*system, seed) for seed in range(FIRST_SEED, FIRST_SEED + runs)]
    right = [set(solve(bug, seed)) == bug.cause for seed, bug in enumerate(bugs)]
    return np.mean([bug.runs for bug in bugs]), np.mean(right)


def by_isolate(bug: Bug, seed: int) -> Iterable[str]:
    found = pt.isolate(bug, bug.names, seed=seed)
    return found.cause if found.trusted else ()


def deterministic() -> None:
    rows = []
    for inputs, needed in product((100, 1000, 10_000), range(1, 6)):
        system = (needed, inputs, 1.0, 0.0)
        runs, right = scored(system, by_isolate)
        peer = scored(system, lambda bug, _: ddmin(bug, bug.names))[0]
        rows.append({"needed": needed, "inputs": inputs, "bound": bound(*system), "runs": runs, "right": right})
        rows[-1] |= {"1.5 bound + 6": 1.5 * bound(*system) + 6, "ddmin": peer}
        print(*rows[-1].values(), file=sys.stderr, flush=True)
    print_table(f"Deterministic failures, {RUNS} of each", rows)
    print(f"In all, {sum(row['runs'] for row in rows) / sum(row['ddmin'] for row in rows):.2f} of ddmin's runs")


def flaky() -> None:
    rows = []
    for (needed, inputs), rate, background in product(((1, 200), (2, 200), (2, 1000)), (0.6, 0.3), (0.0, 0.01)):
        system = (needed, inputs, rate, background)
        runs, right = scored(system, by_isolate)
        peers = [
            (*scored(system, lambda bug, _, rule=rule: ddmin(bug, bug.names, *rule)), rule)
            for rule in RETRIES
            # The rest miss one failure in ten, or take one background in ten for a failure.
            if rule[0] <= rule[1] and _chance(rate, *rule) > 0.9 and _chance(background, *rule) < 0.1
            if background or rule[0] == 1
        ]
        cheapest = min(peers, key=lambda peer: (max(right - peer[1], 0), peer[0]))
        rows.append({"needed": needed, "inputs": inputs, "fails": rate, "background": background, "runs": runs})
        rows[-1] |= {"right": right, "2 bound + 10": 2 * bound(*system) + 10, "ddmin": cheapest[0]}
        rows[-1] |= {"ddmin right": cheapest[1], "its retries": "{} of {}".format(*cheapest[2])}
        print(*rows[-1].values(), file=sys.stderr, flush=True)
    print_table(f"Flaky failures, {RUNS} of each. ddmin has the cheapest retries that make it as often right", rows)
    print(f"In all, {sum(row['runs'] for row in rows) / sum(row['ddmin'] for row in rows):.2f} of ddmin's runs")


def _chance(rate: float, needed: int, tries: int) -> float:
    return 1 - sum(math.comb(tries, k) * rate**k * (1 - rate) ** (tries - k) for k in range(needed))


def commits() -> None:
    """The first of the 65 commits is known to be good, so one of 64 is to blame."""
    from git_bayesect import Bisector

    def history(seed: int) -> tuple[int, Callable[[int], bool]]:
        random = np.random.default_rng(seed)
        guilty = int(random.integers(1, 65))
        return guilty, lambda commit: random.random() < (0.3 if commit >= guilty else 0.02)

    seeds, ours = range(FIRST_SEED, FIRST_SEED + 4 * RUNS), []
    for seed in seeds:
        guilty, fails = history(seed)
        found = pt.isolate(lambda at, fails=fails: fails(at["commit"]), {"commit": pt.ordered(range(65))}, seed=seed)
        ours.append((found.runs, found.trusted and found.cause == {"commit": guilty}))
    thresholds, theirs = (0.9, 0.95, 0.96, 0.97, 0.98, 0.99, 0.995), []
    for seed in seeds:
        guilty, fails = history(seed)
        bisector, runs, stops = Bisector([1.0] * 64 + [0.0]), 0, []  # It counts from the newest commit.
        with np.errstate(all="ignore"):
            while len(stops) < len(thresholds):
                index, runs = bisector.select(), runs + 1
                bisector.record(index, fails(64 - index))
                reached = sum(bisector.distribution.max() >= threshold or runs >= BUDGET for threshold in thresholds)
                stops += [(runs, 64 - bisector.distribution.argmax() == guilty)] * max(reached - len(stops), 0)
        theirs.append(stops)
    names = [("isolate", 0.95), *(("git_bayesect", threshold) for threshold in thresholds)]
    means = [np.mean(ours, axis=0), *np.mean(theirs, axis=0)]
    rows = [
        dict(zip(("tool", "confidence", "runs", "right"), (*a, *b), strict=True))
        for a, b in zip(names, means, strict=True)
    ]
    print_table(f"One commit of 64 raises failures from 2% to 30%; {len(seeds)} histories", rows)


def gcc_box(source: str, folder: str) -> Callable[[dict[str, int]], bool]:
    """Whether the program goes wrong when it is compiled with these flags, and with the opposite of the others."""
    flags, program, seen = (GCC_BUGS / "flags.txt").read_text().split(), Path(folder, "program"), {}

    def fails(setting: dict[str, int]) -> bool:
        on = tuple(bool(setting.get(name)) for name in flags)
        if on not in seen:
            names = [
                name if wanted else f"no-{name}".removeprefix("no-no-") for name, wanted in zip(flags, on, strict=True)
            ]
            subprocess.run(
                ["gcc", "-O2", "-w", *(f"-f{name}" for name in names), GCC_BUGS / source, "-o", program], check=True
            )
            seen[on] = subprocess.run([program]).returncode != 0
        return seen[on]

    return fails


def gcc() -> None:
    rows, flags = [], (GCC_BUGS / "flags.txt").read_text().split()
    for source, masking in (("aliasing.c", ""), ("kahan.c", "tree-loop-vectorize")):
        with tempfile.TemporaryDirectory() as folder:
            fails, names, asked = gcc_box(source, folder), [name for name in flags if name != masking], []
            found = [pt.isolate(fails, names, seed=seed) for seed in range(FIRST_SEED, FIRST_SEED + GCC_SEEDS)]
            shortest = [
                fails(each.cause) and not any(fails(each.cause | {name: 0}) for name in each.cause) for each in found
            ]
            ddmin(lambda setting, fails=fails, asked=asked: asked.append(1) or fails(setting), names)
        runs = [each.runs for each in found]
        rows.append({"program": source, "runs": np.mean(runs), "most": max(runs), "cannot be shortened": sum(shortest)})
        rows[-1]["ddmin, with its first run"] = 1 + len(asked)
    print_table(f"Two programs that gcc's flags break; {GCC_SEEDS} seeds", rows)


if __name__ == "__main__":
    studies = {study.__name__: study for study in (deterministic, flaky, commits, gcc)}
    for name in sys.argv[1:] or studies:
        studies[name]()
