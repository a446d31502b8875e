"""The generative Pyro program, and the one wrapper through which the package intervenes on it."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from pyro import poutine
from pyro.distributions.torch import Categorical

from ppltrees.base.arguments import whole_number
from ppltrees.base.arrays import Ints
from ppltrees.base.errors import InputError
from ppltrees.base.seeds import Seed, child_seed, generator

if TYPE_CHECKING:
    from ppltrees.scm.network import Network

NOT_FORCED = -1
ROWS_AT_ONCE = 2**17

# Pyro's handler stack is global, so one thread's `do` would reach another's draws.
_stack_lock = threading.RLock()


class TableRows(Categorical):
    """A Categorical drawn by inverting its CDF: one uniform a draw, where torch spends one a state."""

    def sample(self, sample_shape: torch.Size | list[int] | tuple[int, ...] = ()) -> torch.Tensor:
        cumulative = self.probs.cumsum(-1)
        shape = (*sample_shape, *self.batch_shape, 1)
        point = torch.rand(shape, dtype=cumulative.dtype, device=cumulative.device) * cumulative[..., -1:]
        return (cumulative[..., :-1] <= point).sum(-1)


@contextmanager
def isolated(seed: Seed, torch_only: bool = False) -> Iterator[None]:
    """Run Pyro code under `seed`, hidden from the caller's handlers, and restore the caller's generators.

    A user's code may draw from any global generator. Ours is `torch_only`, which is far quicker to seed.
    """
    # Pyro reseeds the GPUs' generators too, but restores only the processor's.
    gpus = range(torch.cuda.device_count() if not torch_only and torch.cuda.is_initialized() else 0)
    number = child_seed(seed)
    with _stack_lock, torch.random.fork_rng(gpus), poutine.block():
        torch.default_generator.manual_seed(number)
        with nullcontext() if torch_only else poutine.seed(rng_seed=number):
            yield


def forcible(name: str, mechanism: dist.TorchDistribution) -> torch.Tensor:
    """A site with a regime site beside it, so that `pyro.do` can force some rows and leave the rest."""
    natural = pyro.sample(f"value:{name}", mechanism)
    regime = pyro.deterministic(f"regime:{name}", natural.new_full((), NOT_FORCED), event_dim=0)
    return torch.where(regime == NOT_FORCED, natural, regime)


def intervened(
    model: Callable[..., dict[str, torch.Tensor]], forced: Mapping[str, torch.Tensor]
) -> Callable[..., dict[str, torch.Tensor]]:
    """`model`, whose sites are `forcible`, with each name set wherever its tensor is not NOT_FORCED."""
    regimes: dict[str, Any] = {f"regime:{name}": states for name, states in forced.items()}
    return pyro.do(model, data=regimes)


class UnknownRate(TableRows):
    """The mechanism of an input whose rate is unknown. It draws NOT_FORCED, so the input must be set."""

    def sample(self, sample_shape: torch.Size | list[int] | tuple[int, ...] = ()) -> torch.Tensor:
        return torch.full((*sample_shape, *self.batch_shape), NOT_FORCED)

    def log_prob(self, value: torch.Tensor) -> torch.Tensor:
        return torch.zeros(torch.broadcast_shapes(value.shape, self.batch_shape), dtype=torch.float64)

    def enumerate_support(self, expand: bool = True) -> torch.Tensor:
        return torch.full((1, *(self.batch_shape if expand else (1,) * len(self.batch_shape))), NOT_FORCED)


def network_model(
    network: Network, rows: int | None, site: Callable[[str, TableRows], torch.Tensor] = pyro.sample
) -> dict[str, torch.Tensor]:
    plate = "rows"
    while plate in network.variables:
        plate += "_"
    values: dict[str, torch.Tensor] = {}
    with nullcontext() if rows is None else pyro.plate(plate, whole_number("n", rows, 1), dim=-1):
        for name in network.causal_order:
            variable = network.variable(name)
            if variable.table is None:
                mechanism: TableRows = UnknownRate(torch.ones(len(variable.states)), validate_args=False)
            else:
                setting = tuple(values[parent] for parent in variable.parents)
                mechanism = TableRows(torch.tensor(variable.table)[setting], validate_args=False)
            # A caller's `do` may hand in a float or a bare number, and Pyro checks neither.
            value = torch.as_tensor(site(name, mechanism)).long()
            if value.min() < 0 or value.max() >= len(variable.states):
                variable.known_table()
                raise InputError(f"{name!r} takes state indices from 0 to {len(variable.states) - 1}")
            values[name] = value.expand(rows) if rows is not None and value.ndim == 0 else value
    return {name: values[name] for name in network.names}


def sample_network(network: Network, rows: int, forced: Mapping[str, Ints], seed: Seed) -> dict[str, Ints]:
    """State indices for every variable. `forced` holds one index, or one a row with NOT_FORCED for none."""
    random = generator(seed)
    drawn = {
        name: np.empty(rows, dtype=np.min_scalar_type(-len(variable.states)))
        for name, variable in network.variables.items()
    }
    for start in range(0, rows, ROWS_AT_ONCE):
        block = slice(start, min(start + ROWS_AT_ONCE, rows))
        regimes = {
            name: torch.tensor(states[block] if states.ndim else states, dtype=torch.long)
            for name, states in forced.items()
        }
        with isolated(random, torch_only=True):
            values = intervened(network_model, regimes)(network, block.stop - start, forcible)
        for name, value in values.items():
            drawn[name][block] = value.numpy()
    return drawn
