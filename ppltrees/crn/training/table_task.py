"""Training the relational network: batches of simulated tables, their loss and their accuracy."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from ppltrees.base.arrays import Floats
from ppltrees.crn.relational.network import edge_logits, pair_losses
from ppltrees.crn.relational.packing import PackedTable, pack
from ppltrees.crn.training.generators import UserGenerator
from ppltrees.crn.training.processes import on_device
from ppltrees.crn.training.recipe import TableSettings
from ppltrees.scm.network import Network
from ppltrees.simulation.designs import adjacency, equivalent_edges, random_design, run_design
from ppltrees.simulation.episodes import episodes
from ppltrees.simulation.varied_networks import log_uniform, varied_network

USUAL_SIZE = 20
# Ranges, each drawn from log-uniformly, with their chances.
SIZES = {(2, 6): 0.08, (6, 16): 0.32, (16, 50): 0.53, (50, 257): 0.07}
ROWS = {(10, 200): 0.14, (200, 4000): 0.66, (4000, 30_000): 0.17, (30_000, 10**7): 0.03}
MOST_ROWS_TIMES_PAIRS = 4e7
EARLY_ROUND_WEIGHT = 0.25


class TableGroup(NamedTuple):
    """Tables with equally many variables, and the chance of each of their edges."""

    tables: list[PackedTable]
    edges: np.ndarray


@dataclass(frozen=True)
class TableTask:
    count: int
    settings: TableSettings
    generator: UserGenerator | None

    def batch(self, random: np.random.Generator) -> list[TableGroup]:
        by_size = defaultdict(list)
        for table, edges in self._examples(random):
            by_size[table.size].append((table, edges))
        return [
            TableGroup([table for table, _ in group], np.array([edges for _, edges in group], dtype=np.float32))
            for group in by_size.values()
        ]

    def loss(self, model: nn.Module, batch: list[TableGroup], device: torch.device) -> torch.Tensor:
        """Nats for each variable, so that large and small graphs weigh alike."""
        total = torch.zeros((), device=device)
        for tables, edges in batch:
            by_round = pair_losses(model(tables), on_device(edges, device)).sum((1, 2, 3))
            total = total + by_round[-1] + EARLY_ROUND_WEIGHT * by_round[:-1].sum()
        return total / sum(edges[..., 0].size for _, edges in batch)

    def accuracy(self, model: nn.Module, batch: list[TableGroup], device: torch.device) -> torch.Tensor:
        """The F1 score of the directed edges. Counting every pair would reward a blank graph."""
        right = claimed = 0.0
        for tables, edges in batch:
            found = (edge_logits(model(tables)[-1]) > 0).cpu().numpy()
            right, claimed = right + float(edges[found].sum()), claimed + float(found.sum() + edges.sum())
        return torch.tensor([2 * right / claimed if claimed else 1.0])

    def _examples(self, random: np.random.Generator) -> Iterator[tuple[PackedTable, Floats]]:
        if self.generator is not None:
            for _ in range(self.count):
                yield self._simulated(self.generator.draw(random), random)
        elif random.random() < self.settings.paper_share:
            yield from self._paper_examples(random)
        else:
            size = _from_ranges(SIZES, self.settings.most_variables, random)
            for _ in range(self._tables_of(size)):
                yield self._simulated(varied_network(size, random), random)

    def _tables_of(self, size: int) -> int:
        return max(1, self.count * USUAL_SIZE // max(size, 5))

    def _paper_examples(self, random: np.random.Generator) -> Iterator[tuple[PackedTable, Floats]]:
        size, steps = 5, 100
        if random.random() < 0.35:
            size, steps = int(random.integers(3, 11)), int(log_uniform(20, 1000, random))
        size, steps = min(size, self.settings.most_variables), min(steps, self.settings.most_rows)
        drawn = episodes(2 * self._tables_of(size), steps, size, random)
        for values, intervened, edges in zip(drawn.values, drawn.intervened, drawn.edges, strict=True):
            yield pack(values, intervened), edges

    def _simulated(self, network: Network, random: np.random.Generator) -> tuple[PackedTable, Floats]:
        size = len(network.names)
        rows = _from_ranges(ROWS, min(self.settings.most_rows, int(MOST_ROWS_TIMES_PAIRS / size**2)), random)
        intervened = random_design(rows, size, random)
        codes = run_design(network, intervened, random, uneven=random.random() < 0.25)
        if random.random() < 0.2:
            rates = log_uniform(0.01, 0.3, random) * np.exp(random.normal(0, random.uniform(0, 1), size))
            codes[random.random(codes.shape, dtype=np.float32) < np.minimum(rates, 0.7)] = -1
        # Told the true graph, the network would learn to orient edges from the habits of this generator.
        return pack(codes, intervened), equivalent_edges(adjacency(network), intervened, random)


def _from_ranges(ranges: dict[tuple[int, int], float], most: int, random: np.random.Generator) -> int:
    open_ranges = [bounds for bounds in ranges if bounds[0] <= most]
    chances = np.array([ranges[bounds] for bounds in open_ranges])
    low, high = open_ranges[random.choice(len(chances), p=chances / chances.sum())]
    return max(low, int(log_uniform(low, min(high, most + 1), random)))
