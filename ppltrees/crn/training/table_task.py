"""Training the relational network: batches of simulated experiments, their loss and their accuracy."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from ppltrees.crn.devices import on_device
from ppltrees.crn.relational.inputs import Inputs, dataset_of, inputs_of
from ppltrees.crn.relational.network import IMPOSSIBLE, Scores, log_chances, probabilities
from ppltrees.crn.training.recipe import TableSettings
from ppltrees.simulation.designs import perfect_design
from ppltrees.simulation.episodes import episodes
from ppltrees.simulation.experiments import VOUCHED_FOR, Experiment, experiment_on, varied_experiment
from ppltrees.simulation.generators import UserGenerator
from ppltrees.simulation.varied_graphs import log_uniform

# A batch has as many variables as its `count` of tables of the first size. Below the second, tables cost no less.
USUAL_SIZE, CHEAPEST_SIZE = 20, 8
# Ranges, each drawn from log-uniformly, with their chances. Large tables are rare because they are slow.
SIZES = {(2, 6): 0.16, (6, 16): 0.36, (16, 32): 0.365, (32, 64): 0.1, (64, 257): 0.015}
ROWS = {(2, 10): 0.02, (10, 200): 0.1, (200, 2000): 0.75, (2000, 12_000): 0.122, (12_000, 10**7): 0.008}
# With few variables many rows cost little, and are common.
ROWS_OF_FEW_VARIABLES = {(2, 10): 0.02, (10, 200): 0.12, (200, 2000): 0.5, (2000, 12_000): 0.28, (12_000, 10**7): 0.08}
MOST_ROWS_TIMES_PAIRS = 1.2e7
# The earlier rounds are scored too, because their guesses decide what the later ones read.
EARLY_ROUND_WEIGHT = 0.25
# The share of batches that take a second pass, which costs half as much again.
SECOND_PASS = 0.25


class TableGroup(NamedTuple):
    """Tables with equally many variables, and their truth, as an `Experiment` has it."""

    tables: list[Inputs]
    edges: np.ndarray
    confounded: np.ndarray
    misdeclared: np.ndarray
    passes: int


@dataclass(frozen=True)
class TableTask:
    """A network without `regressions` reads counts alone, and so trains on plain experiments."""

    count: int
    settings: TableSettings
    generator: UserGenerator | None
    regressions: bool

    def batch(self, random: np.random.Generator) -> list[TableGroup]:
        by_size, passes = defaultdict(list), 1 + (self.regressions and random.random() < SECOND_PASS)
        for experiment in self._experiments(random):
            by_size[len(experiment.edges)].append(experiment)
        return [self._group(experiments, passes) for experiments in by_size.values()]

    def loss(self, model: nn.Module, batch: list[TableGroup], device: torch.device) -> torch.Tensor:
        """Nats for each variable, so that large and small graphs weigh alike."""
        total = torch.zeros((), device=device)
        for group in batch:
            truth = [on_device(each, device) for each in (group.edges, group.confounded, group.misdeclared)]
            *earlier, last = (_cross_entropy(scores, *truth) for scores in model(group.tables, group.passes))
            total = total + last + EARLY_ROUND_WEIGHT * sum(earlier)
        return total / sum(group.edges[..., 0].size for group in batch)

    def accuracy(self, model: nn.Module, batch: list[TableGroup], device: torch.device) -> torch.Tensor:
        """The F1 score of the directed edges. Counting every pair would reward a blank graph."""
        right = claimed = 0.0
        for group in batch:
            found = (probabilities(model(group.tables, group.passes)[-1].links)[0] > 0.5).cpu().numpy()
            right, claimed = right + float(group.edges[found].sum()), claimed + float(found.sum() + group.edges.sum())
        return torch.tensor([2 * right / claimed if claimed else 1.0])

    def _group(self, experiments: list[Experiment], passes: int) -> TableGroup:
        tables = [inputs_of(each.data, each.exogenous, each.confounders, self.regressions) for each in experiments]
        edges = np.array([each.edges for each in experiments], dtype=np.float32)
        confounded = np.array([each.confounded for each in experiments], dtype=np.float32)
        misdeclared = np.zeros((len(tables), max(len(each.sample.hard) for each in tables), tables[0].size), np.float32)
        for place, table, experiment in zip(misdeclared, tables, experiments, strict=True):
            sample, variables = table.sample, np.arange(table.size)
            place[: len(sample.judged)] = experiment.misdeclared[sample.judged]
            # Changes are told from the anchor, so if that was itself changed, every other condition differs.
            place[: len(sample.hard)][~sample.hard & (place[sample.anchors, variables] > 0)] = 1
        return TableGroup(tables, edges, confounded * self.regressions, misdeclared, passes)

    def _experiments(self, random: np.random.Generator) -> Iterator[Experiment]:
        if self.generator is not None:
            for network in (self.generator.draw(random) for _ in range(self.count)):
                size = len(network.observed)
                yield experiment_on(network, perfect_design(self._rows(size, random), size, random), random)
        elif random.random() < self.settings.paper_share:
            yield from self._paper_experiments(random)
        else:
            size = _from_ranges(SIZES, self.settings.most_variables, random)
            for _ in range(self._tables_of(size)):
                yield varied_experiment(size, self._rows(size, random), random, plain=not self.regressions)

    def _tables_of(self, size: int) -> int:
        return max(1, self.count * USUAL_SIZE // max(size, CHEAPEST_SIZE))

    def _rows(self, size: int, random: np.random.Generator) -> int:
        ranges = ROWS if size >= CHEAPEST_SIZE else ROWS_OF_FEW_VARIABLES
        return _from_ranges(ranges, min(self.settings.most_rows, int(MOST_ROWS_TIMES_PAIRS / size**2)), random)

    def _paper_experiments(self, random: np.random.Generator) -> Iterator[Experiment]:
        """Mostly at the paper's size. Every variable is set at times, so the true graph can be told from any other."""
        size, steps = 5, 100
        if random.random() < 0.35:
            size, steps = int(random.integers(3, 11)), int(log_uniform(20, 1000, random))
        size, steps = min(size, self.settings.most_variables), min(steps, self.settings.most_rows)
        drawn = episodes(2 * self._tables_of(size), steps, size, random)
        for values, intervened, edges in zip(drawn.values, drawn.intervened, drawn.edges, strict=True):
            data, confounders = dataset_of(values, intervened), random.random() >= VOUCHED_FOR
            nobody = np.zeros(size, dtype=bool)
            yield Experiment(data, nobody, confounders, 1.0 * edges, edges & nobody, data.set_by & nobody)


def _cross_entropy(
    scores: Scores, edges: torch.Tensor, confounded: torch.Tensor, misdeclared: torch.Tensor
) -> torch.Tensor:
    """Of each pair's six cases, and each judged cell's two. Each order of a pair holds half of its symmetric cases."""
    kinds, unlinked = log_chances(scores.links)
    uncaused = (1 - edges - edges.mT) / 2
    truth = torch.stack([edges * (1 - confounded), edges * confounded, uncaused * confounded], -1)
    # A variable that every row set is taken to have no cause, so what is impossible for it is not held against it.
    of_pairs = (truth * kinds * (kinds > IMPOSSIBLE / 2)).sum() + (uncaused * (1 - confounded) * unlinked).sum()
    judged = scores.misdeclared > IMPOSSIBLE
    of_cells = nn.functional.binary_cross_entropy_with_logits(scores.misdeclared, misdeclared, judged, reduction="sum")
    return of_cells - of_pairs


def _from_ranges(ranges: dict[tuple[int, int], float], most: int, random: np.random.Generator) -> int:
    open_ranges = [bounds for bounds in ranges if bounds[0] <= most]
    chances = np.array([ranges[bounds] for bounds in open_ranges])
    low, high = open_ranges[random.choice(len(chances), p=chances / chances.sum())]
    return max(low, int(log_uniform(low, min(high, most + 1), random)))
