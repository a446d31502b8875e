"""Pyro's NUTS and SVI on a model's continuous sites, in coordinates where the posterior is about standard normal.

Finding the mode and its curvature first costs a second, and saves NUTS most of its warm-up and of its steps.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from pyro import poutine
from pyro.infer import MCMC, NUTS, SVI, Trace_ELBO
from pyro.infer.autoguide import AutoMultivariateNormal, init_to_median
from pyro.infer.mcmc.util import initialize_model
from scipy.optimize import minimize

from ppltrees.base.arrays import Floats
from ppltrees.base.errors import InputError
from ppltrees.base.progress import report

CHAINS = 4
# A posterior with latent variables is far from normal, so its chains also learn their own mass matrices.
WARM_UP, LONG_WARM_UP, MOST_DOUBLINGS = 60, 150, 6
SVI_STEPS, SVI_RATE = 600, 0.03
# A mode that is this many nats below the best has no weight.
NEGLIGIBLE = 12.0
POINTS_CHECKED = 16


class Run(NamedTuple):
    """Each site's draws, chain after chain, and the share of them that ended in a divergence."""

    sites: dict[str, torch.Tensor]
    divergent: float


class Coordinates(NamedTuple):
    """The unconstrained parameters are `mode + root @ z`."""

    mode: torch.Tensor
    root: torch.Tensor
    height: float


class Posterior:
    def __init__(self, model: Callable[[], None]) -> None:
        self._starts, self._potential, self._transforms, _ = initialize_model(
            model, max_plate_nesting=4, num_chains=CHAINS, init_strategy=init_to_median(num_samples=3)
        )
        if not self._starts:
            raise InputError("the priors sample no parameter; draw them with pyro.sample")

    def nuts(self, draws: int, has_latents: bool) -> Run:
        modes = [self._whitened(chain) for chain in range(CHAINS if has_latents else 1)]
        best, warm_up = max(modes, key=lambda each: each.height), LONG_WARM_UP if has_latents else WARM_UP
        modes = [each if each.height > best.height - NEGLIGIBLE else best for each in modes]
        energy = self._traced(best)
        found, divergences, length = [], 0, draws // CHAINS
        for chain in range(CHAINS):
            mode, root, _ = modes[chain % len(modes)]

            def progress(_: Any, __: Any, stage: str, step: int, chain: int = chain) -> None:
                report(
                    "Running NUTS",
                    chain * (warm_up + length) + step + warm_up * (stage != "Warmup"),
                    CHAINS * (warm_up + length),
                )

            kernel = NUTS(
                potential_fn=lambda point, mode=mode, root=root: energy(mode + root @ point["z"]),
                step_size=0.5,
                adapt_mass_matrix=has_latents,
                full_mass=has_latents and len(mode) <= 20,
                max_tree_depth=MOST_DOUBLINGS,
            )
            start = {"z": 0.3 * torch.randn(len(mode), dtype=torch.float64)}
            sampler: Any = MCMC(kernel, length, warm_up, start, hook_fn=progress, disable_progbar=True)
            sampler.run()
            found.append(mode + sampler.get_samples()["z"] @ root.T)
            divergences += len(sampler._diagnostics[0]["divergences"])  # The public method also computes R-hat, slowly.
        return Run(self._constrained(torch.cat(found)), divergences / (CHAINS * length))

    def svi(self, draws: int, has_latents: bool) -> Run:
        modes = [self._whitened(chain) for chain in range(CHAINS if has_latents else 1)]
        mode, root, _ = max(modes, key=lambda each: each.height)

        def model() -> None:
            point = pyro.sample("z", dist.Normal(torch.zeros_like(mode), 1.0).to_event(1).mask(False))
            pyro.factor("posterior", -self._energy(mode + root @ point))

        with pyro.get_param_store().scope():
            guide = AutoMultivariateNormal(model, init_loc_fn=lambda site: torch.zeros_like(mode), init_scale=0.8)
            optimizer = pyro.optim.ClippedAdam({"lr": SVI_RATE, "lrd": 0.03 ** (1 / SVI_STEPS)})
            svi = SVI(model, guide, optimizer, Trace_ELBO())
            for step in range(SVI_STEPS):
                report("Running SVI", step, SVI_STEPS)
                svi.step()
            points = guide.get_posterior().sample((draws,))
        return Run(self._constrained(mode + points @ root.T), 0.0)

    def _split(self, flat: torch.Tensor) -> dict[str, torch.Tensor]:
        parts = flat.split([start[0].numel() for start in self._starts.values()], dim=-1)
        pairs = zip(self._starts.items(), parts, strict=True)
        return {
            name: part.reshape((*flat.shape[:-1], *start.shape[1:])).to(start.dtype) for (name, start), part in pairs
        }

    def _constrained(self, flat: torch.Tensor) -> dict[str, torch.Tensor]:
        return {name: self._transforms[name].inv(part).detach() for name, part in self._split(flat).items()}

    def _energy(self, flat: torch.Tensor) -> Any:
        try:
            with poutine.block():  # SVI would score the model's own sites a second time.
                return self._potential(self._split(flat))
        except InputError:
            raise
        except ValueError:  # A step so far out that a distribution refuses its parameters.
            return flat.sum() * 0 + torch.inf

    def _traced(self, near: Coordinates) -> Callable[[torch.Tensor], Any]:
        """The energy as TorchScript, which is twice as fast, unless that differs, as when the model branches."""
        points = near.mode + 2 * torch.randn(POINTS_CHECKED, len(near.mode), dtype=torch.float64) @ near.root.T
        try:
            with warnings.catch_warnings(action="ignore"):
                traced = torch.jit.trace(self._energy, near.mode.clone().requires_grad_(), check_trace=False)
            agrees = all(not (true := self._energy(each)).isfinite() or traced(each).isclose(true) for each in points)
        except Exception:  # Tracing a user's code may raise anything.
            agrees = False
        return traced if agrees else self._energy

    def _whitened(self, chain: int) -> Coordinates:
        """Twice over: climb to the mode, and measure the curvature there by differences of gradients."""
        mode = torch.cat([start[chain].flatten().double() for start in self._starts.values()]).detach()
        root = torch.eye(len(mode), dtype=torch.float64)
        for _ in range(2):
            report("Finding the mode", chain, CHAINS)

            def energy_and_slope(
                point: Floats, mode: torch.Tensor = mode, root: torch.Tensor = root
            ) -> tuple[float, Floats]:
                moved = torch.tensor(point, requires_grad=True)
                energy = self._energy(mode + root @ moved)
                slope = torch.autograd.grad(energy, moved)[0].nan_to_num(0.0, 0.0, 0.0)
                return (energy.item() if energy.isfinite() else 1e30), slope.numpy()

            best = minimize(
                energy_and_slope, np.zeros(len(mode)), jac=True, method="L-BFGS-B", options={"maxiter": 150}
            )
            slope = energy_and_slope(best.x)[1]
            curvature = np.array(
                [(energy_and_slope(best.x + 0.01 * axis)[1] - slope) / 0.01 for axis in np.eye(len(mode))]
            )
            sizes, directions = np.linalg.eigh((curvature + curvature.T) / 2)
            sizes = np.abs(sizes).clip(1e-10 * np.abs(sizes).max() + 1e-300)
            mode, root = mode + root @ torch.tensor(best.x), root @ torch.tensor(directions / np.sqrt(sizes))
        return Coordinates(mode, root, -best.fun)
