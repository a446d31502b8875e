"""The generative Pyro program, and the one wrapper through which the package intervenes on it."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import pyro
import torch
from pyro import poutine

from ppltrees.base.arguments import whole_number
from ppltrees.base.errors import InputError
from ppltrees.base.seeds import Seed, child_seed, generator
from ppltrees.scm.domain import MISSING, Codes
from ppltrees.scm.mechanisms.distributions import States
from ppltrees.scm.structure import Structure
from ppltrees.scm.variable import Variable

NOT_FORCED = MISSING
ROWS_AT_ONCE = 2**17

# Pyro's handler stack is global, so one thread's `do` would reach another's draws.
_stack_lock = threading.RLock()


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


def forcible(name: str, mechanism: Any) -> torch.Tensor:
    """A site with a regime site beside it, so that `pyro.do` can force some rows and leave the rest."""
    natural = pyro.sample(f"value:{name}", mechanism)
    discrete = mechanism.support.is_discrete
    regime = pyro.deterministic(f"regime:{name}", natural.new_full((), NOT_FORCED if discrete else np.nan), event_dim=0)
    return torch.where(regime == NOT_FORCED if discrete else regime.isnan(), natural, regime)


def intervened(
    model: Callable[..., dict[str, torch.Tensor]], forced: Mapping[str, torch.Tensor]
) -> Callable[..., dict[str, torch.Tensor]]:
    """`model`, whose sites are `forcible`, with each name set wherever its tensor is not NOT_FORCED."""
    regimes: dict[str, Any] = {f"regime:{name}": states for name, states in forced.items()}
    return pyro.do(model, data=regimes)


class UnknownRate(States):
    """The mechanism of an input whose rate is unknown. It draws NOT_FORCED, so the input must be set."""

    def sample(self, sample_shape: torch.Size | list[int] | tuple[int, ...] = ()) -> torch.Tensor:
        return torch.full((*sample_shape, *self.batch_shape), NOT_FORCED)

    def log_prob(self, value: torch.Tensor) -> torch.Tensor:
        return torch.zeros(torch.broadcast_shapes(value.shape, self.batch_shape), dtype=torch.float64)

    def enumerate_support(self, expand: bool = True) -> torch.Tensor:
        return torch.full((1, *(self.batch_shape if expand else (1,) * len(self.batch_shape))), NOT_FORCED)


def network_model(
    network: Structure, rows: int | None, site: Callable[[str, States], torch.Tensor] = pyro.sample
) -> dict[str, torch.Tensor]:
    plate = "rows"
    while plate in network.variables:
        plate += "_"
    values: dict[str, torch.Tensor] = {}
    with nullcontext() if rows is None else pyro.plate(plate, whole_number("n", rows, 1), dim=-1):
        for name in network.causal_order:
            variable = network.variable(name)
            if variable.mechanism is None:
                mechanism = UnknownRate(torch.ones(len(variable.states)), validate_args=False)
            else:
                mechanism = variable.known_mechanism().distribution([values[parent] for parent in variable.parents])
            value = _checked_codes(variable, site(name, mechanism))
            values[name] = value.expand(rows) if rows is not None and value.ndim == 0 else value
    return {name: values[name] for name in network.names}


def _torch_type(variable: Variable) -> torch.dtype:
    return torch.long if variable.domain.is_discrete else torch.float64


def _checked_codes(variable: Variable, value: Any) -> torch.Tensor:
    """A caller's `do` may hand in anything, and Pyro checks nothing."""
    codes = torch.as_tensor(value)
    if not variable.domain.is_discrete:
        return codes.double()
    if codes.min() < 0 or codes.max() >= variable.domain.size or (codes.is_floating_point() and codes.frac().any()):
        variable.known_mechanism()
        raise InputError(f"{variable.name!r} takes state indices from 0 to {variable.domain.size - 1}")
    return codes.long()


def sample_network(network: Structure, rows: int, forced: Mapping[str, Codes], seed: Seed) -> dict[str, Codes]:
    """Codes for every variable. `forced` holds one code, or one a row; a missing one leaves its row alone."""
    random = generator(seed)
    drawn = {name: np.empty(rows, dtype=variable.domain.dtype) for name, variable in network.variables.items()}
    for start in range(0, rows, ROWS_AT_ONCE):
        block = slice(start, min(start + ROWS_AT_ONCE, rows))
        regimes = {
            name: torch.tensor(states[block] if states.ndim else states, dtype=_torch_type(network.variable(name)))
            for name, states in forced.items()
        }
        with isolated(random, torch_only=True):
            values = intervened(network_model, regimes)(network, block.stop - start, forcible)
        for name, value in values.items():
            drawn[name][block] = value.numpy()
    return drawn
