"""Training the paper's models: batches of episodes, their loss and their accuracy."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from ppltrees.base.errors import InputError
from ppltrees.crn.devices import on_device
from ppltrees.crn.paper.networks import Reading, sample_numbers
from ppltrees.crn.training.recipe import EpisodeSettings
from ppltrees.scm.program import NOT_FORCED, sample_network
from ppltrees.simulation.episodes import episodes
from ppltrees.simulation.experiments import projected_graph
from ppltrees.simulation.generators import UserGenerator


class EpisodeBatch(NamedTuple):
    samples: np.ndarray
    edges: np.ndarray
    moments: np.ndarray


@dataclass(frozen=True)
class EpisodeTask:
    size: int
    steps: int
    count: int
    settings: EpisodeSettings
    generator: UserGenerator | None

    def batch(self, random: np.random.Generator) -> EpisodeBatch:
        length = self.steps + self.settings.lookahead
        if self.generator is None:
            prior = self.settings.model_dump(include={"edge_probability", "sharpness", "bias"})
            drawn = episodes(self.count, length, self.size, random, **prior)
            values, targets, edges = drawn.values, drawn.targets, drawn.edges
        else:
            own = [self._own_episode(self.generator, length, random) for _ in range(self.count)]
            values, targets, edges = map(np.stack, zip(*own, strict=True))
        earlier = 1 + random.permutation(self.steps - 1)[: (self.settings.moments or self.steps) - 1]
        samples = sample_numbers(torch.from_numpy(values), torch.from_numpy(targets)).short().numpy()
        return EpisodeBatch(samples, edges, np.append(np.sort(earlier), self.steps))

    def loss(self, model: nn.Module, batch: EpisodeBatch, device: torch.device) -> torch.Tensor:
        samples, edges, moments = (on_device(part, device).long() for part in batch)
        reading: Reading = model(samples[:, : self.steps], moments)
        logits, truth = self._possible(reading.edge_logits), self._possible(edges[:, None]).float()
        loss = nn.functional.binary_cross_entropy_with_logits(logits, truth.expand_as(logits))
        if reading.outcomes is not None and reading.reconstruction is not None:
            coming = samples.unfold(1, self.settings.lookahead, 1)[:, moments]
            reconstruction = nn.functional.embedding(samples, reading.reconstruction[:, None]).mean()
            surprise = -self.settings.outcome_weight * reading.outcomes.gather(2, coming).mean()
            loss = loss + (reconstruction + surprise) / (self.size - 1)
        return loss

    def accuracy(self, model: nn.Module, batch: EpisodeBatch, device: torch.device) -> torch.Tensor:
        """The share of possible edges decoded rightly after each sample."""
        samples, edges, _ = (on_device(part, device).long() for part in batch)
        logits = model(samples[:, : self.steps], torch.arange(1, self.steps + 1, device=device)).edge_logits
        return self._possible((logits > 0) == edges[:, None]).float().mean((0, 2))

    def _possible(self, matrices: torch.Tensor) -> torch.Tensor:
        return torch.cat([matrices[..., :effect, effect] for effect in range(1, self.size)], -1)

    def _own_episode(
        self, generator: UserGenerator, length: int, random: np.random.Generator
    ) -> tuple[np.ndarray, ...]:
        network = generator.draw(random)
        if len(network.observed) < len(network.names):
            raise InputError(f"generator {generator.name} returned latent variables; the paper's models take none")
        edges, states = projected_graph(network)[0], [len(each.states) for each in network.variables.values()]
        if states != [2] * self.size or np.tril(edges).any():
            raise InputError(
                f"the paper's models need {self.size} binary variables in causal order, which generator "
                f'{generator.name} did not return; model "relational" takes any network'
            )
        targets = random.integers(self.size, size=length)
        coins = random.integers(2, size=length)
        forced = {name: np.where(targets == at, coins, NOT_FORCED) for at, name in enumerate(network.names)}
        return np.stack(list(sample_network(network, length, forced, random).values()), axis=1), targets, edges
