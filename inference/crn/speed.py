"""Speed of the relational network and of episode generation, each beside its alternative.

python -m inference.crn.speed [batch] [episodes] [sizes]
"""

import sys
import tracemalloc
from collections.abc import Callable

import numpy as np
import torch

import ppltrees as pt
from inference.graphs.systems import random_system
from inference.harness import peak_megabytes, print_table, timed
from ppltrees.simulation.varied_networks import varied_network


def batch(count: int = 1000, sampled: int = 40) -> None:
    """The Bayesian method takes the tables one at a time, so it is timed on the first `sampled` and scaled up."""
    random, results = np.random.default_rng(2020), []
    states = [varied_network(10, random).experiment(1000, seed=random) for _ in range(count)]
    mixed = [random_system(10, 1000 + seed, discrete=1 / 3).experiment(1000, random) for seed in range(count)]
    values = np.array([table.iloc[:, :-1] for table in states], dtype=np.int8)
    intervened = np.array([table["target"].to_numpy()[:, None] == table.columns[:-1].to_numpy() for table in states])

    def seconds(way: Callable[[int], object], tables: int) -> float:
        way(8)  # Imports and compilation are not timed.
        return timed(lambda: way(tables))[1].cpu * count / tables

    for kind, tables in (("states", states), ("states and numbers", mixed)):
        bayes = seconds(lambda n, own=tables: [pt.discover(each, "target") for each in own[:n]], sampled)
        ways = {"DataFrames": lambda n, own=tables: pt.crn.edge_probabilities(own[:n], "target")}
        if tables is states:
            ways["array"] = lambda n: pt.crn.edge_probabilities(values[:n], intervened[:n])
        for label, way in ways.items():
            crn = seconds(way, count)
            results.append({"columns": kind, "as": label, "crn": crn, "bayes": bayes, "times as fast": bayes / crn})
    print_table(f"Processor seconds for {count:,} tables of 10 variables and 1,000 rows", results)


def plain_torch_episodes(count: int, steps: int = 100, size: int = 5) -> tuple[torch.Tensor, ...]:
    """The sampler of `pt.crn.episodes`, without Pyro, in blocks that fit the cache."""
    weights = (torch.rand(count, size, size) < 0.5).triu(1) * (2.0 * torch.randint(2, (count, size, size)) - 1)
    reach = (weights.abs().sum(1) - 1).abs()
    biases = (torch.rand(count, size) * (2 * reach + 1)).floor() - reach
    targets = torch.randint(size, (count, steps), dtype=torch.int8)
    values = torch.empty(count, steps, size, dtype=torch.uint8)
    for block in (slice(start, start + 1310) for start in range(0, count, 1310)):
        coins, drawn = torch.randint(2, targets[block].shape, dtype=torch.int8), []
        slopes, intercepts = 10 * weights[block], 5 * (biases[block] - weights[block].sum(1))
        for child in range(size):
            logits = intercepts[:, child, None].repeat(1, steps)
            for parent, value in enumerate(drawn):
                logits.addcmul_(slopes[:, parent, child, None], value)
            drawn.append(torch.where(targets[block] == child, coins, torch.bernoulli(logits.sigmoid())))
            values[block, :, child] = drawn[-1]
    return values, targets, weights, biases


def episodes() -> None:
    results = []
    for count in (8, 512, 2000, 10_000):
        calls, rates = min(50, 20_000 // count), {"Pyro": 0, "plain torch": 0}
        # The two take turns, and each keeps its best of nine.
        for label, draw in [("Pyro", pt.crn.episodes), ("plain torch", plain_torch_episodes)] * 9:
            seconds = timed(lambda draw=draw, count=count, calls=calls: [draw(count) for _ in range(calls)])[1].cpu
            rates[label] = max(rates[label], round(calls * count / seconds))
        results.append({"episodes a call": count, **rates, "ratio": rates["Pyro"] / rates["plain torch"]})
    print_table("Episodes of 100 steps a processor second", results)


def sizes() -> None:
    random, results = np.random.default_rng(0), []
    for size, states, rows in [
        (10, 3, 10**3),
        (100, 3, 10**3),
        (100, 12, 10**3),
        (256, 3, 10**3),
        (100, 3, 10**5),
        (100, 3, 10**6),
    ]:
        values = random.integers(states, size=(1, rows, size), dtype=np.int8)
        for child in range(1, size):
            np.copyto(values[0, :, child], values[0, :, child // 2], where=random.random(rows) < 0.6)
        pt.crn.edge_probabilities(values[:, :10, :2], None)
        tracemalloc.start()
        seconds = timed(lambda values=values: pt.crn.edge_probabilities(values, None))[1].cpu
        arrays = tracemalloc.get_traced_memory()[1] / 2**20
        tracemalloc.stop()
        shape = {"variables": size, "states": states, "rows": rows}
        results.append({**shape, "processor seconds": seconds, "arrays MB": arrays, "process MB": peak_megabytes()})
    print_table("One table. Memory is the peak of NumPy's arrays beside the table, and of the whole process", results)


if __name__ == "__main__":
    studies = {study.__name__: study for study in (batch, episodes, sizes)}
    for chosen in sys.argv[1:] or studies:
        studies[chosen]()
