"""The generative Pyro program, and the one wrapper through which the package intervenes on it."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import lru_cache
from itertools import count
from numbers import Number
from typing import Any, TypeVar

import numpy as np
import pyro
import torch
from pyro import poutine
from pyro.poutine.block_messenger import BlockMessenger
from pyro.poutine.do_messenger import DoMessenger
from pyro.poutine.runtime import _PYRO_STACK  # Pyro has no public way for a model to learn what is being done to it.

from ppltrees.base.arguments import whole_number
from ppltrees.base.errors import InputError, listed
from ppltrees.base.seeds import Seed, child_seed, generator
from ppltrees.scm.domain import MISSING, Codes, Domain, as_number
from ppltrees.scm.draws import Draw, ancestry, by_name
from ppltrees.scm.interventions import Intervention, resolved
from ppltrees.scm.mechanisms.distributions import Labelled, States, matching
from ppltrees.scm.structure import Structure
from ppltrees.scm.variable import Variable

Returned = TypeVar("Returned")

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


def forcible(name: str, mechanism: Any, discrete: bool = True) -> torch.Tensor:
    """A site with a regime site beside it, so that `pyro.do` can force some rows and leave the rest."""
    natural = pyro.sample(f"value:{name}", mechanism)
    regime = pyro.deterministic(f"regime:{name}", natural.new_full((), NOT_FORCED if discrete else np.nan), event_dim=0)
    return torch.where(regime == NOT_FORCED if discrete else regime.isnan(), natural, regime)


def intervened(model: Callable[..., Returned], forced: Mapping[str, torch.Tensor]) -> Callable[..., Returned]:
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


# Samples a site of this name for a variable, from a distribution over its codes, and returns the codes.
Site = Callable[[str, Variable, Any], torch.Tensor]


def handed_to(kind: type, names: Iterable[str]) -> dict[str, Any]:
    """The data for these sites in the `pyro.do` or `pyro.condition` handlers that are running. The innermost wins."""
    found: dict[str, Any] = {}
    for depth, handler in enumerate(_PYRO_STACK):
        if isinstance(handler, kind) and isinstance(data := vars(handler)["data"], Mapping):
            blocks = [inner for inner in _PYRO_STACK[depth:] if isinstance(inner, BlockMessenger)]
            for name in (name for name in names if data.get(name) is not None):
                site: Any = {"type": "sample", "name": name, "fn": None, "is_observed": False, "infer": {}}
                if not any(block.hide_fn(site) for block in blocks):
                    found[name] = data[name]
    return found


def requested_intervention(domains: Mapping[str, Domain]) -> Intervention:
    """What `pyro.do` was given that it cannot apply itself: labels, distributions and policies."""
    data = handed_to(DoMessenger, domains)
    numeric = {
        name for name, how in data.items() if isinstance(how, Number | torch.Tensor) and not isinstance(how, bool)
    }
    return resolved({name: how for name, how in data.items() if name not in numeric}, domains)


def unused_name(wanted: str, taken: Container[str]) -> str:
    while wanted in taken:
        wanted += "_"
    return wanted


def run_variables(
    draw: Draw, domains: Mapping[str, Domain], intervention: Intervention, rows: int | None, site: Site
) -> dict[str, torch.Tensor]:
    """Run each variable's site, causes first, and return the values of those in `domains`.

    A variable that `intervention` draws has the site "do:name", since `pyro.do` would refuse its own.
    """
    variables = by_name(draw, intervention)
    codes = {name: torch.tensor(code, dtype=_torch_type(domains[name])) for name, code in intervention.values.items()}
    plate = (
        nullcontext()
        if rows is None
        else pyro.plate(unused_name("rows", variables), whole_number("n", rows, 1), dim=-1)
    )
    with plate:
        for variable in ancestry(variables, variables, cut=intervention.values):
            if variable.mechanism is None:
                distribution = UnknownRate(torch.ones(variable.domain.size), validate_args=False)
            else:
                distribution = variable.known_mechanism().distribution([codes[name] for name in variable.parents])
            name = f"do:{variable.name}" if variable.name in intervention.changes else variable.name
            codes[variable.name] = site(name, variable, distribution)
    labels = {name: site_labels(domain) for name, domain in domains.items()}
    values = {name: codes[name] if each is None else each[codes[name]] for name, each in labels.items()}
    return {name: value.expand(rows) if rows and value.ndim == 0 else value for name, value in values.items()}


def network_model(network: Structure, rows: int | None) -> dict[str, torch.Tensor]:
    variables = [network.variable(name) for name in network.causal_order]
    return run_variables(
        variables, network.variable_domains, requested_intervention(network.variable_domains), rows, labelled_site
    )


@lru_cache(maxsize=1024)
def site_labels(domain: Domain) -> torch.Tensor | None:
    """The value of each state at a Pyro site, or None if that is its position.

    A state that is a number is that number, so that `dose=2` cannot mean the third dose. Text beside it counts on.
    """
    numbers = [as_number(state) for state in domain.states or ()]
    known = [number for number in numbers if number is not None]
    if len(set(known)) < len(known) or all(number in (None, at) for at, number in enumerate(numbers)):
        return None
    spare = count(math.floor(max(known)) + 1)
    labels = torch.tensor([next(spare) if number is None else number for number in numbers], dtype=torch.float64)
    return labels if labels.frac().any() or labels.abs().max() > 2**53 else labels.long()


def labelled_site(
    name: str, variable: Variable, distribution: Any, forward_rows: tuple[int, ...] | None = None
) -> torch.Tensor:
    """With `forward_rows`, the site is drawn at once in that shape, and is neither inferred nor scored."""
    labels = site_labels(variable.domain)
    if labels is not None:
        unknown = isinstance(distribution, UnknownRate)
        distribution = Labelled(distribution, torch.full(labels.shape, torch.nan) if unknown else labels)
    if forward_rows is None:
        return _checked_codes(variable, pyro.sample(name, distribution), labels)
    drawn = distribution.expand(torch.broadcast_shapes(distribution.batch_shape, forward_rows)).sample()
    value = pyro.sample(name, distribution.mask(False), obs=drawn, infer={"_deterministic": True})
    return _checked_codes(variable, value, labels)


def _torch_type(domain: Domain) -> torch.dtype:
    return torch.long if domain.is_discrete else torch.float64


def _checked_codes(variable: Variable, value: Any, labels: torch.Tensor | None = None) -> torch.Tensor:
    """A caller's `do` may hand in anything, and Pyro checks nothing."""
    codes, domain = torch.as_tensor(value), variable.domain
    if not domain.is_discrete:
        return codes.double()
    if labels is not None:
        known, codes = matching(codes, labels).max(-1)
        if not known.all():
            variable.known_mechanism()
            raise InputError(f"the site {variable.name!r} takes one of {listed(labels.tolist())}")
    elif codes.min() < 0 or codes.max() >= domain.size or (codes.is_floating_point() and codes.frac().any()):
        variable.known_mechanism()
        raise InputError(f"{variable.name!r} takes state indices from 0 to {domain.size - 1}")
    return codes.long()


def sample_network(
    network: Structure, rows: int, forced: Mapping[str, Codes | Variable], seed: Seed
) -> dict[str, Codes]:
    """Codes for every variable. `forced` holds a policy, one code, or one a row; a missing one leaves its row alone."""
    random, domains = generator(seed), network.variable_domains
    drawn = {name: np.empty(rows, dtype=domain.dtype) for name, domain in domains.items()}
    variables = [network.variable(name) for name in network.causal_order]
    policies: dict[str, Any] = {name: how for name, how in forced.items() if isinstance(how, Variable)}

    def model(block: slice) -> None:
        def site(name: str, variable: Variable, distribution: Any) -> torch.Tensor:
            codes = _checked_codes(variable, forcible(name, distribution, variable.domain.is_discrete))
            drawn[variable.name][block] = codes.numpy()
            return codes

        run_variables(variables, {}, requested_intervention(domains), block.stop - block.start, site)

    for start in range(0, rows, ROWS_AT_ONCE):
        block = slice(start, min(start + ROWS_AT_ONCE, rows))
        regimes = {
            name: torch.tensor(codes[block] if codes.ndim else codes, dtype=_torch_type(domains[name]))
            for name, codes in forced.items()
            if not isinstance(codes, Variable)
        }
        with isolated(random, torch_only=True):
            intervened(pyro.do(model, data=policies), regimes)(block)
    return drawn
