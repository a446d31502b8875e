"""Tabulating a user's Pyro model by running it under interventions."""

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from pyro.poutine.messenger import Messenger
from pyro.poutine.util import site_is_subsample
from torch.distributions import Bernoulli, Categorical

from ppltrees.base.arrays import Floats
from ppltrees.base.errors import InputError, LimitError
from ppltrees.scm.mechanisms.base import check_table_size
from ppltrees.scm.program import isolated
from ppltrees.scm.variable import Variable

MOST_RUNS = 2**16
MOST_EXHAUSTIVE_RUNS = 2**12
SEARCH_RUNS = 512

Setting = tuple[int, ...]


@dataclass(frozen=True)
class Site:
    values: torch.Tensor
    probabilities: Floats


class Forcing(Messenger):
    """Sets every site, to the state given or else its first, and records the distribution that it would have had."""

    def __init__(self, states: Mapping[str, int]) -> None:
        super().__init__()
        self.states = states
        self.sites: dict[str, Site] = {}

    def _pyro_sample(self, msg: Any) -> None:
        name, mechanism = msg["name"], msg["fn"]
        if site_is_subsample(msg) or msg["infer"].get("_deterministic"):
            return
        if not getattr(mechanism, "has_enumerate_support", False) or mechanism.event_shape:
            raise InputError(f"site {name!r} is a {type(mechanism).__name__}, not one finite and discrete value")
        if math.prod(mechanism.batch_shape) != 1 or name in self.sites:
            raise InputError(f"site {name!r} draws several values; call the model for a single row")
        if msg["is_observed"]:
            raise InputError(f"site {name!r} is observed; call the model without its data")
        values = mechanism.enumerate_support()
        self.sites[name] = Site(values, _probabilities(mechanism, values))
        msg["value"] = values[min(self.states.get(name, 0), len(values) - 1)]


class Prober:
    """Runs the model at settings of all its sites, remembering each run."""

    def __init__(self, model: Callable[[], object]) -> None:
        self.model = model
        self.sites = self._run({})
        self.sizes = [len(site.values) for site in self.sites.values()]
        self.runs: dict[Setting, list[Floats]] = {}

    def distributions(self, setting: Setting) -> list[Floats]:
        if setting not in self.runs:
            if len(self.runs) == MOST_RUNS:
                raise LimitError(f"tabulating this model takes more than the limit of {MOST_RUNS:,} runs")
            sites = self._run(dict(zip(self.sites, setting, strict=True)))
            if {name: len(site.values) for name, site in sites.items()} != dict(
                zip(self.sites, self.sizes, strict=True)
            ) or list(sites) != list(self.sites):
                raise InputError("the model's sites, their order or their numbers of states change from run to run")
            self.runs[setting] = [site.probabilities for site in sites.values()]
        return self.runs[setting]

    def _run(self, states: Mapping[str, int]) -> dict[str, Site]:
        with Forcing(states) as forcing, torch.no_grad():
            self.model()
        return forcing.sites


def variables_from_pyro(model: Callable[..., object], *args: object, **kwargs: object) -> list[Variable]:
    """A site's parents are the sites whose states change its distribution, so Python's `if` is seen too.

    Up to 4,096 joint states every one is tried. Beyond, the search covers each table found and 512 random settings.
    """
    try:
        inspect.signature(model).bind(*args, **kwargs)
    except TypeError as error:
        raise InputError(f"from_pyro takes a Pyro function, then its arguments: {error}") from error
    with isolated(0):
        prober = Prober(partial(model, *args, **kwargs))
        if not prober.sites:
            raise InputError("the model has no sample sites")
        names, sizes = list(prober.sites), prober.sizes
        for setting in _search_settings(sizes):
            prober.distributions(setting)
        families = [_family(prober, site, name) for site, name in enumerate(names)]
    variables = []
    for name, (parents, table) in zip(names, families, strict=True):
        states = tuple(int(value) for value in prober.sites[name].values.flatten())
        variables.append(Variable(name, states, tuple(names[parent] for parent in parents), table))
    return variables


def _search_settings(sizes: list[int]) -> list[Setting]:
    if math.prod(sizes) <= MOST_EXHAUSTIVE_RUNS:
        return list(np.ndindex(*sizes))
    random = np.random.default_rng(0)
    # Skewed rows, since a wide AND or OR only moves when nearly all its parents agree.
    skew = np.exp(random.uniform(-4, 4, (SEARCH_RUNS, 1)))
    rows = np.minimum(random.random((SEARCH_RUNS, len(sizes))) ** skew * sizes, np.array(sizes) - 1)
    return [tuple(row) for row in rows.astype(int).tolist()]


def _family(prober: Prober, site: int, name: str) -> tuple[list[int], Floats]:
    """Add parents, one for each run that the table so far gets wrong."""
    parents: list[int] = []
    while True:
        shape = [prober.sizes[parent] for parent in parents]
        check_table_size(name, [*shape, prober.sizes[site]])
        if math.prod(shape) > MOST_RUNS:
            raise LimitError(f"{name!r} has {len(parents)} or more parents, too many to tabulate")
        anchors: dict[Setting, Setting] = {}
        for setting, run in prober.runs.items():
            anchor = anchors.setdefault(tuple(setting[parent] for parent in parents), setting)
            if not np.array_equal(run[site], prober.runs[anchor][site]):
                parents = sorted([*parents, _cause_of_change(prober, site, anchor, setting)])
                break
        else:
            if len(anchors) == math.prod(shape):
                table = [prober.runs[anchors[states]][site] for states in np.ndindex(*shape)]
                return parents, np.reshape(table, (*shape, -1))
            for states in np.ndindex(*shape):
                if states not in anchors:
                    wanted = dict(zip(parents, states, strict=True))
                    prober.distributions(tuple(wanted.get(each, 0) for each in range(len(prober.sizes))))


def _cause_of_change(prober: Prober, site: int, start: Setting, end: Setting) -> int:
    """Walk from one setting to the other, and return the site at which the distribution changes."""
    for position in range(site):
        step = (*end[: position + 1], *start[position + 1 :])
        if not np.array_equal(prober.distributions(step)[site], prober.runs[start][site]):
            return position
    name = list(prober.sites)[site]
    raise InputError(f"the distribution of site {name!r} changes at random, outside any pyro.sample")


def _probabilities(mechanism: Any, values: torch.Tensor) -> Floats:
    """`probs` is read where there is one, because `log_prob` turns an impossible state into a rare one."""
    if isinstance(mechanism, Bernoulli):
        return np.array([1 - mechanism.probs.item(), mechanism.probs.item()])
    weights = mechanism.probs if isinstance(mechanism, Categorical) else mechanism.log_prob(values).exp()
    return np.asarray((weights.double() / weights.double().sum()).flatten().cpu())
