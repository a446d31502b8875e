"""Episodes: a fresh network for each, and one random intervention at every step."""

from __future__ import annotations

from dataclasses import dataclass
from typing import overload

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import torch

from ppltrees.base import seeds
from ppltrees.base.arguments import whole_number
from ppltrees.base.arrays import Bits, Bools, Ints
from ppltrees.base.description import Described, Description
from ppltrees.base.errors import InputError, LimitError
from ppltrees.base.seeds import Seed
from ppltrees.scm.network import MAX_SAMPLED_CELLS, Network
from ppltrees.scm.program import NOT_FORCED, forcible, intervened, isolated
from ppltrees.simulation.signed_sums import SignedSums
from ppltrees.simulation.system_episodes import Generator, SystemEpisodes, system_episodes

# An episode's `network` has a table for each variable, which may have a row for every setting of the others.
MAX_EPISODE_VARIABLES = 20
# Enough that Pyro's millisecond for each run of the program is a small part of the work.
STEPS_AT_ONCE = 2**19


@dataclass(frozen=True, repr=False, eq=False)
class Episodes(Described):
    """`values` is (episodes, steps, variables) and `targets` (episodes, steps): the variable set at each step.

    `weights` is (episodes, cause, effect) and `biases` (episodes, variables). They are the hidden truth.
    """

    values: Bits
    targets: Ints
    weights: Ints
    biases: Ints
    prior: SignedSums

    def __len__(self) -> int:
        return len(self.values)

    @property
    def edges(self) -> Bools:
        return np.asarray(self.weights != 0)

    @property
    def intervened(self) -> Bools:
        """True where a cell of `values` was set."""
        return np.asarray(self.targets[..., None] == np.arange(self.values.shape[-1]))

    def network(self, episode: int) -> Network:
        weights, biases = self.weights[episode], self.biases[episode]
        parents = [np.flatnonzero(column) for column in weights.T]
        return Network(
            self.prior.variable(child, each, weights[each, child], biases[child]) for child, each in enumerate(parents)
        )

    def table(self, episode: int) -> pd.DataFrame:
        """One episode as `discover` takes it, with a "target" column."""
        names = np.array([f"x{position}" for position in range(self.values.shape[-1])])
        return pd.DataFrame(self.values[episode], columns=names).assign(target=names[self.targets[episode]])

    def describe(self) -> Description:
        facts = dict(zip(("episodes", "steps", "variables"), self.values.shape, strict=True))
        return Description("Episodes", facts | vars(self.prior))


@overload
def episodes(
    count: int,
    steps: int = ...,
    size: int = ...,
    seed: Seed = ...,
    *,
    edge_probability: float = ...,
    sharpness: float = ...,
    bias: str = ...,
) -> Episodes: ...


@overload
def episodes(
    count: int, steps: int = ..., size: int = ..., seed: Seed = ..., *, generator: Generator
) -> SystemEpisodes: ...


def episodes(
    count: int,
    steps: int = 100,
    size: int = 5,
    seed: Seed = 0,
    *,
    edge_probability: float = 0.5,
    sharpness: float = 5.0,
    bias: str = "range",
    generator: Generator | None = None,
) -> Episodes | SystemEpisodes:
    """Draw `count` networks as `random_network` does. Each step replaces one mechanism with a fair coin.

    A `generator` gives other networks, of any kind of variable: one `Network` for every episode; a Pyro function that
    draws one, as for `train`; or "varied", for the relational network's own training systems of `size` variables.
    """
    if (
        whole_number("count", count, 1) * max(whole_number("steps", steps, 1), whole_number("size", size, 1)) * size
        > MAX_SAMPLED_CELLS
    ):
        raise LimitError(f"{count:,} episodes of {steps:,} steps pass the limit of {MAX_SAMPLED_CELLS:,} cells")
    prior, random = SignedSums(edge_probability, sharpness, bias), seeds.generator(seed)
    if generator is None:
        return _signed_sum_episodes(count, steps, size, prior, random)
    if prior != SignedSums():
        raise InputError("edge_probability, sharpness and bias belong to the paper's generator, which yours replaces")
    return system_episodes(count, steps, size, generator, random)


def _signed_sum_episodes(count: int, steps: int, size: int, prior: SignedSums, random: np.random.Generator) -> Episodes:
    if size > MAX_EPISODE_VARIABLES:
        raise LimitError(f"size {size:,} passes the limit of {MAX_EPISODE_VARIABLES} variables in an episode")
    weights, biases = np.zeros((count, size, size), dtype=np.int8), np.empty((count, size), dtype=np.int8)
    for child, (incoming, offsets) in enumerate(prior.draw(count, size, random)):
        weights[:, :child, child], biases[:, child] = incoming, offsets
    targets = random.integers(size, size=(count, steps), dtype=np.int8)
    values = np.empty((count, steps, size), dtype=np.uint8)
    at_once = max(1, STEPS_AT_ONCE // steps)
    for block in (slice(start, start + at_once) for start in range(0, count, at_once)):
        coins = random.integers(2, size=targets[block].shape, dtype=np.int8)
        forced = {
            f"x{child}": torch.from_numpy((targets[block] == child) * (coins - NOT_FORCED) + NOT_FORCED)
            for child in range(size)
        }
        mechanisms = torch.from_numpy(weights[block]).float(), torch.from_numpy(biases[block]).float()
        with isolated(random, torch_only=True):
            drawn = intervened(signed_sum_model, forced)(*mechanisms, prior.sharpness, steps)
        for child, value in enumerate(drawn.values()):
            values[block, :, child] = value.numpy()
    return Episodes(values, targets, weights, biases, prior)


def signed_sum_model(
    weights: torch.Tensor, biases: torch.Tensor, sharpness: float, steps: int
) -> dict[str, torch.Tensor]:
    """The Pyro program of many networks at once, with a forcible site for each variable."""
    values: dict[str, torch.Tensor] = {}
    # A value v enters the sum as 2v - 1, which folds into the weights and the bias.
    slopes, intercepts = 2 * sharpness * weights, sharpness * (biases - weights.sum(1))
    with pyro.plate("episodes", len(weights), dim=-2), pyro.plate("steps", steps, dim=-1):
        for child in range(weights.shape[-1]):
            logits = intercepts[:, child, None].repeat(1, steps)
            for parent, value in enumerate(values.values()):
                logits.addcmul_(slopes[:, parent, child, None], value)
            values[f"x{child}"] = forcible(f"x{child}", dist.Bernoulli(logits=logits, validate_args=False))
    return values
