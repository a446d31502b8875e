"""One run of a user's model with every variable set, and what each site's distribution then was.

With a plate over rows, the sites inside it are the variables and those outside are parameters with priors.
"""

from __future__ import annotations

import math
import zlib
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyro.distributions as dist
import torch
from pyro import poutine
from pyro.poutine.messenger import Messenger
from pyro.poutine.util import site_is_subsample
from torch.distributions import Bernoulli, Beta, Categorical, Dirichlet, Independent, Normal

from ppltrees.base.errors import InputError

# What a variable is set to, given its name and its site: a state's position, or a number. It may be a batch of them.
Setter = Callable[[str, "Site"], Any]


@dataclass(frozen=True)
class Site:
    """`outputs` ends in an axis for the states' log odds or, with no `states`, for the mean and the deviation."""

    states: torch.Tensor | None
    outputs: torch.Tensor
    probabilities: torch.Tensor | None = None


def parameter_sites(model: Callable[[], object]) -> list[str]:
    """The sites that are priors on parameters. Without a plate, those that could only be."""
    sites: dict[str, Any] = {
        name: site
        for name, site in poutine.trace(model).get_trace().nodes.items()
        if site["type"] == "sample" and not _is_bookkeeping(site)
    }
    if not sites:
        raise InputError("the model has no sample sites")
    plates = {
        name: [frame.name for frame in site["cond_indep_stack"] if frame.vectorized] for name, site in sites.items()
    }
    if not (rows := plates[list(sites)[-1]]):
        return [name for name, site in sites.items() if _is_surely_a_prior(_unwrapped(site["fn"]))]
    parameters = [name for name in sites if rows[0] not in plates[name]]
    for name in parameters:
        if sites[name]["is_observed"] or sites[name]["fn"].support.is_discrete:
            raise InputError(f"site {name!r} is outside the plate of rows, so it must be a continuous prior")
    return parameters


def _is_surely_a_prior(distribution: Any) -> bool:
    several = math.prod(distribution.shape()) > 1 and not distribution.support.is_discrete
    return several or isinstance(distribution, Beta | Dirichlet)


def _is_bookkeeping(site: Any) -> bool:
    """A plate's own site, or `pyro.deterministic`."""
    derived = site["infer"].get("_deterministic") and isinstance(_unwrapped(site["fn"]), dist.Delta)
    return bool(derived or site_is_subsample(site))


def _unwrapped(distribution: Any) -> Any:
    """A mask changes what is scored, and not what is drawn."""
    while isinstance(distribution, dist.MaskedDistribution | Independent):
        distribution = distribution.base_dist
    return distribution


class Forcing(Messenger):
    """Sets each variable, records its site, and hides it from outer handlers.

    A parameter takes its value from `parameters`. One that is not there yet is left to `prior`, or else to Pyro.
    With `nudged`, each `pyro.param` is moved a little, since one that starts at 0, or flat, would hide an edge.
    """

    def __init__(
        self,
        setter: Setter,
        names: Collection[str],
        parameters: Mapping[str, torch.Tensor],
        prior: Callable[[Any], torch.Tensor] | None = None,
        nudged: bool = False,
    ) -> None:
        super().__init__()
        self.setter, self.names, self.parameters, self.prior = setter, names, dict(parameters), prior
        self.sites: dict[str, Site] = {}
        self.nudged, self.met_a_param = nudged, False

    def _pyro_post_param(self, msg: Any) -> None:
        self.met_a_param, value = True, msg["value"]
        if self.nudged and value.is_floating_point():
            # Towards a half, which keeps a probability or a deviation in its range.
            steps = np.random.default_rng(zlib.crc32(msg["name"].encode())).uniform(0.02, 0.08, value.shape)
            msg["value"] = value + torch.where(value < 0.5, 1, -1) * torch.as_tensor(steps).to(value)

    def _pyro_sample(self, msg: Any) -> None:
        name = msg["name"]
        if msg.get("_intervener_id") is not None:
            raise InputError(f"site {name!r} is under pyro.do; import the model itself, and give do to its questions")
        if name in self.names and name not in self.parameters and self.prior is not None:
            self.parameters[name] = self.prior(msg["fn"])
        if name in self.parameters:
            msg["value"], msg["stop"] = self.parameters[name], True
        elif name not in self.names and not _is_bookkeeping(msg):
            msg["value"], msg["stop"] = self._forced(name, msg), True
        elif name not in self.names:
            msg["stop"] = True  # An outer trace would refuse the same plate in a second run.

    def _pyro_post_sample(self, msg: Any) -> None:
        if msg["name"] in self.names:
            self.parameters[msg["name"]] = msg["value"]

    def _forced(self, name: str, msg: Any) -> torch.Tensor:
        distribution = _unwrapped(msg["fn"])
        plates = [frame for frame in msg["cond_indep_stack"] if frame.vectorized]
        rows = (plates[0].size, *(1,) * (-plates[0].dim - 1)) if plates else ()
        if msg["is_observed"] and not plates and not msg["infer"].get("_deterministic"):
            raise InputError(f"site {name!r} is observed; call the model without its data")
        own = distribution.batch_shape[len(distribution.batch_shape) - len(rows) :]
        site = _site(name, distribution, len(rows))
        value = torch.as_tensor(self.setter(name, site))
        if (
            name in self.sites
            or len(plates) > 1
            or math.prod(own) != math.prod(rows)
            or site.outputs.ndim > 1 + value.ndim
        ):
            raise InputError(f"site {name!r} draws several values for one row; give each variable its own site")
        self.sites[name] = site
        value = value.to(site.outputs.dtype) if site.states is None else site.states[value.long()]
        return value.reshape((*value.shape, *(1,) * len(rows))).expand((*value.shape, *rows)) if rows else value


def _site(name: str, distribution: Any, plate_axes: int) -> Site:
    def of_one_row(tensor: torch.Tensor) -> torch.Tensor:
        if not plate_axes:
            return tensor.reshape(-1) if tensor.ndim > 1 and math.prod(tensor.shape[:-1]) == 1 else tensor
        rows = tensor.flatten(-1 - plate_axes, -2)
        if not torch.allclose(rows, rows[..., :1, :], equal_nan=True):
            raise InputError(
                f"site {name!r} differs from row to row for a reason that is no site; make that a site too"
            )
        return rows[..., 0, :]

    if isinstance(distribution, Normal | dist.Delta) and not distribution.event_shape:
        pair = (
            (distribution.loc, distribution.scale)
            if isinstance(distribution, Normal)
            else (distribution.v, 0 * distribution.v)
        )
        return Site(None, of_one_row(torch.stack(pair, dim=-1)))
    if not getattr(distribution, "has_enumerate_support", False) or distribution.event_shape:
        raise InputError(
            f"site {name!r} is a {type(distribution).__name__}, and a variable must be one finite and discrete value "
            "or a Normal. If it is a prior on a parameter, put the variables in a plate of rows"
        )
    states = distribution.enumerate_support(expand=False)
    # `probs` is read where there is one, because `log_prob` turns an impossible state into a rare one.
    if isinstance(distribution, Bernoulli):
        on, logits = distribution.probs.double(), distribution.logits
        outputs, probabilities = torch.stack([0 * logits, logits], dim=-1), torch.stack([1 - on, on], dim=-1)
    elif isinstance(distribution, Categorical):
        probabilities = distribution.probs
        outputs = distribution.logits if "logits" in vars(distribution) else probabilities.log()
    else:
        outputs = distribution.log_prob(states).movedim(0, -1)
        probabilities = outputs.double().softmax(dim=-1)
    return Site(states.flatten(), of_one_row(outputs), of_one_row(probabilities))
