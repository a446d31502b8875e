"""Noisy trials as a Pyro model over the tables of one structure, and its fit by NUTS or SVI."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from pyro import poutine
from pyro.infer import MCMC, NUTS, SVI, Trace_ELBO
from pyro.infer.autoguide import AutoDelta, AutoMultivariateNormal, init_to_median, init_to_value

from ppltrees.base.arrays import Floats
from ppltrees.base.errors import InputError
from ppltrees.base.progress import report
from ppltrees.scm.mechanisms.gates import blend
from ppltrees.scm.program import isolated
from ppltrees.scm.trees.tree import CausalTree
from ppltrees.trees.noisy.mcmc import table_prior
from ppltrees.trees.noisy.model.draws import inputs_under
from ppltrees.trees.noisy.model.trials import Trials
from ppltrees.trees.noisy.prior import Gate, TreePrior

CLIMBING_STEPS, SVI_STEPS = 100, 1000
MOST_DOUBLINGS = 7
# The default prior rescales a raw table to reach 0 and 1. Its raw ends, which say nothing, are held near these.
RAW_ENDS, RAW_PLAY = (0.2, 0.8), 0.02

Sites = dict[str, torch.Tensor]


class TreeModel:
    """Call it as any Pyro model. The observed site is `outcomes`, and it returns P(outcome) at each setting."""

    def __init__(self, structure: CausalTree, trials: Trials, prior: TreePrior) -> None:
        if trials.is_numeric:
            raise InputError("priors on tables, NUTS and SVI are for outcomes that pass or fail, not for numbers")
        self.prior, self.wiring, pooled = prior, structure.wiring, replace(trials, times=None).pooled
        flat, names = structure.flat, structure.wiring.names
        self._parents = [each.tolist() for each in np.split(flat.parents, flat.parent_start[1:-1])]
        self.gates = [
            Gate(
                name,
                tuple(names[at] for at in parents),
                frozenset(structure.inputs[at] for at in under),
                name == structure.target,
            )
            for name, parents, under in zip(
                structure.gates, self._parents, inputs_under(flat, self.wiring.leaves), strict=True
            )
        ]
        self._leaves = torch.tensor(self.wiring.leaf_values(pooled.settings))
        self.failures, self.counts = torch.tensor(np.array([pooled.totals, pooled.counts]), dtype=torch.float64)

    def __call__(self) -> torch.Tensor:
        values = list(self._leaves)
        for parents, table in zip(self._parents, self.tables(), strict=True):
            values.append(blend(table, [values[parent] for parent in parents]))
        rates: torch.Tensor = values[-1].expand(len(self.counts))
        with pyro.plate("settings", len(self.counts)):
            pyro.sample("outcomes", dist.Binomial(self.counts, rates, validate_args=False), obs=self.failures)
        return rates

    def tables(self) -> list[torch.Tensor]:
        """Draw every gate's table from the prior."""
        if self.prior.tables is not None:
            return [self._table(gate) for gate in self.gates]
        shares = pyro.sample("shares", dist.Dirichlet(torch.tensor(table_prior.KIND_WEIGHTS, dtype=torch.float64)))
        return [default_table(gate, shares) for gate in self.gates]

    def _table(self, gate: Gate) -> torch.Tensor:
        size, given = 2 ** len(gate.parents), self.prior.tables
        chosen: Any = given if hasattr(given, "log_prob") else given(gate)
        if hasattr(chosen, "log_prob"):
            if not hasattr(chosen, "to_event") or chosen.shape() not in ((), (1,), (size,)):
                raise InputError(
                    f"the prior for {gate.name!r} must be from pyro.distributions, over 1 or {size} entries"
                )
            if getattr(chosen.support, "is_discrete", False):
                raise InputError(f"the prior for {gate.name!r} is discrete; give fixed entries as a tensor")
            chosen = pyro.sample(
                f"table:{gate.name}", chosen if chosen.event_dim else chosen.expand([size]).to_event(1)
            )
        if not isinstance(chosen, torch.Tensor | list | tuple | np.ndarray):
            raise InputError(f"the prior for {gate.name!r} returned {chosen!r}, not a distribution or a table")
        table = torch.as_tensor(chosen, dtype=torch.float64).reshape(-1)
        if len(table) != size or ((table < 0) | (table > 1)).any():
            raise InputError(
                f"the prior for {gate.name!r} must give {size} probabilities from 0 to 1, not {table.tolist()}"
            )
        return table

    def own_sites(self) -> dict[str, torch.Tensor]:
        """Values, for the sites that this model names itself, that give about the structure's own tables."""
        sites = {}
        for gate, own in zip(
            self.gates, np.split(self.wiring.flat.tables, self.wiring.flat.table_start[1:-1]), strict=True
        ):
            table = torch.tensor(own).clamp(0.005, 0.995)
            sites[f"table:{gate.name}"] = table
            sites["rates"] = table if len(table) < 4 else torch.stack([table.min(), table.max()])
            shape = (table - table.min()) / (table.max() - table.min() + 1e-9)
            sites[f"raw:{gate.name}"] = RAW_ENDS[0] + (RAW_ENDS[1] - RAW_ENDS[0]) * shape
        return sites


def default_table(gate: Gate, shares: torch.Tensor) -> torch.Tensor:
    """The prior of `table_prior`, in Pyro. Uniform entries, rescaled, are uniform over tables in normal form."""
    degree = len(gate.parents)
    size, half = 2**degree, torch.tensor(0.5, dtype=torch.float64)
    rates = pyro.sample("rates", dist.Beta(half, half).expand([min(size, 2)]).to_event(1)) if gate.is_target else None
    if degree < 2:
        return torch.tensor([0.0, 1.0], dtype=torch.float64) if rates is None else rates
    raw = pyro.sample(f"raw:{gate.name}", dist.Uniform(0 * half, 2 * half).expand([size]).to_event(1))
    low, high = raw.min(), raw.max()
    table, density = (raw - low) / (high - low), shares[0] / (size * (size - 1))
    if table_prior.is_logic_gate(table.detach().numpy(), degree):
        blurred, ones = torch.minimum(table, 1 - table).sum(), int((table > 0.5).sum())
        patterns = table_prior.LOGIC_GATES[degree] * ones * (size - ones)
        for blur, share, mass in zip(table_prior.BLURS, shares[1:], table_prior.BLUR_MASSES, strict=True):
            density = density + share / patterns * torch.exp(-blurred / blur) / mass ** (size - 2)
    held = ((low - RAW_ENDS[0]) ** 2 + (high - RAW_ENDS[1]) ** 2) / (2 * RAW_PLAY**2)
    pyro.factor(f"shape:{gate.name}", density.log() - held)
    return table if rates is None else torch.lerp(rates[0], rates[1], table)


class PyroFit(NamedTuple):
    """`tables` is (draws, entries), chain after chain."""

    tables: Floats
    divergences: int


def fit_tables(model: TreeModel, sampler: str, chains: int, draws: int, random: np.random.Generator) -> PyroFit:
    """Draws from NUTS, or from a Gaussian fitted by SVI. Both start at a mode near the structure's own tables."""
    with isolated(random), pyro.get_param_store().scope(), torch.enable_grad():
        prior_sites: Any = poutine.trace(model.tables).get_trace()
        if not prior_sites.stochastic_nodes:
            raise InputError("the prior fixes every table, so there is nothing to fit")
        near_guess = {
            name: value.to(prior_sites.nodes[name]["value"].dtype)
            for name, value in model.own_sites().items()
            if name in prior_sites.nodes and prior_sites.nodes[name]["fn"].support.check(value).all()
        }
        starts = [init_to_value(values=near_guess, fallback=init_to_median), init_to_median]
        _, mode = min((_climb(model, start) for start in starts), key=lambda found: found[0])
        at_mode = init_to_value(values=mode)
        if sampler == "svi":
            guide = AutoMultivariateNormal(model, init_loc_fn=at_mode, init_scale=0.05)
            _optimise(model, guide, SVI_STEPS, "fitting by SVI")
            sites, divergences = [guide() for _ in range(chains * draws)], 0
        else:
            sites, divergences = _nuts(model, at_mode, chains, draws)
        with torch.no_grad():
            tables = [torch.cat(poutine.condition(model.tables, data=each)()).numpy() for each in sites]
    return PyroFit(np.array(tables), divergences)


def _climb(model: TreeModel, start: Callable[..., Any]) -> tuple[float, Sites]:
    with pyro.get_param_store().scope():
        guide = AutoDelta(model, init_loc_fn=start)
        loss = _optimise(model, guide, CLIMBING_STEPS, "finding a mode")
        return loss, {name: value.detach() for name, value in guide().items()}


def _optimise(model: TreeModel, guide: Any, steps: int, stage: str) -> float:
    optimiser = pyro.optim.ClippedAdam({"lr": 0.05, "lrd": 0.05 ** (1 / steps)})  # type: ignore[attr-defined, unused-ignore]
    fitting = SVI(model, guide, optimiser, Trace_ELBO())
    for step in range(steps):
        report(stage, step, steps)
        loss = fitting.step()
    return float(loss)


def _nuts(model: TreeModel, start: Callable[..., Any], chains: int, draws: int) -> tuple[list[Sites], int]:
    sites: list[Sites] = []
    warmup, divergences, done = max(draws, 50), 0, 0

    def tick(*_: object) -> None:
        nonlocal done
        done += 1
        report("sampling by NUTS", done, chains * (warmup + draws))

    for _ in range(chains):
        kernel = NUTS(model, init_strategy=start, max_tree_depth=MOST_DOUBLINGS)
        run = MCMC(kernel, num_samples=draws, warmup_steps=warmup, disable_progbar=True, hook_fn=tick)
        run.run()
        samples = run.get_samples()
        sites += [{name: values[draw] for name, values in samples.items()} for draw in range(draws)]
        divergences += len(run.diagnostics()["divergences"]["chain 0"])
    return sites, divergences
