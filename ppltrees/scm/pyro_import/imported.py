"""A user's Pyro model as variables, and as a prior over their mechanisms."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import torch
from torch.distributions import biject_to

from ppltrees.base.errors import InputError, unknown_name
from ppltrees.scm.domain import NUMBERS, Domain
from ppltrees.scm.mechanisms.base import Mechanism
from ppltrees.scm.program import isolated
from ppltrees.scm.pyro_import.families import family_of
from ppltrees.scm.pyro_import.probing import Prober
from ppltrees.scm.pyro_import.sites import Forcing, Site, parameter_sites
from ppltrees.scm.variable import Variable

# Draws from which the centre of a prior with no mean is taken.
DRAWS_FOR_A_MEDIAN = 1001


class ImportedModel:
    """A site's parents are the sites whose values change its distribution, so Python's `if` is seen too.

    Up to 4,096 joint states every one is tried. Beyond, the search covers each table found and 512 random settings.
    `variables` has each parameter at the mean of its prior.
    """

    def __init__(self, model: Callable[[], object], latent: Sequence[str] = ()) -> None:
        self.model = model
        with isolated(0):
            self.parameters = parameter_sites(model)
            # A weight at its mean, 0, would hide its edge, so the graph is read a little way off.
            self._generic = self._chosen(_near_centre) if self.parameters else {}
            prober = Prober(model, self._generic)
            if not prober.names:
                raise InputError("the model has priors but no variables")
            self._names, self._families = prober.names, [family_of(prober, site) for site in range(len(prober.names))]
            self._settings = list(dict.fromkeys(each for family in self._families for each in family.settings))
            if self.parameters or prober.nudged_a_param:
                mechanisms = self.mechanisms(self._chosen(_centre))
            else:  # The runs so far have all that is needed.
                mechanisms = self._read(prober.sites_at(self._settings), in_numpy=True)
        for name in latent:
            if name not in prober.names:
                raise unknown_name("latent site", name, prober.names)
        self.variables = [
            Variable(name, _domain(name, site), [prober.names[at] for at in family.parents], mechanisms[name])
            for (name, site), family in zip(prober.sites.items(), self._families, strict=True)
        ]
        self.variables = [replace(each, latent=each.name in latent) for each in self.variables]

    def mechanisms(self, parameters: Mapping[str, torch.Tensor] | None = None) -> dict[str, Mechanism]:
        """With no `parameters`, they are sampled from their Pyro sites, and the mechanisms hold tensors."""
        sites = self._at_once(parameters or {}) if self._vectorizes else self._one_by_one(parameters or {})
        return self._read(sites, in_numpy=parameters is not None)

    def _read(self, sites: Mapping[str, Site], in_numpy: bool) -> dict[str, Mechanism]:
        def as_array(tensor: torch.Tensor) -> Any:
            return tensor.detach().cpu().numpy() if in_numpy else tensor

        row_of, found = {setting: row for row, setting in enumerate(self._settings)}, {}
        for name, family in zip(self._names, self._families, strict=True):
            site, rows = sites[name], [row_of[setting] for setting in family.settings]
            probabilities = None if site.probabilities is None else site.probabilities[rows]
            found[name] = family.mechanism(Site(site.states, site.outputs[rows], probabilities), as_array)
        return found

    def _chosen(self, choose: Callable[[Any], torch.Tensor]) -> dict[str, torch.Tensor]:
        with Forcing(lambda name, site: 0, self.parameters, {}, choose) as forcing, torch.no_grad():
            self.model()
        return forcing.parameters

    def _one_by_one(self, parameters: Mapping[str, torch.Tensor]) -> dict[str, Site]:
        runs = []
        for setting in self._settings:
            values = dict(zip(self._names, setting, strict=True))
            with Forcing(lambda name, _, own=values: own[name], self.parameters, parameters) as forcing:  # type: ignore[misc]
                self.model()
            parameters = forcing.parameters
            runs.append(forcing.sites)
        return {name: _stacked([run[name] for run in runs]) for name in self._names}

    def _at_once(self, parameters: Mapping[str, torch.Tensor]) -> dict[str, Site]:
        columns = dict(zip(self._names, torch.tensor(self._settings, dtype=torch.float64).T, strict=True))
        with Forcing(lambda name, _: columns[name], self.parameters, parameters) as forcing:
            self.model()
        return {name: _spread(site, len(self._settings)) for name, site in forcing.sites.items()}

    @cached_property
    def _vectorizes(self) -> bool:
        """Whether one run on a batch of settings gives what the runs one by one do."""
        expected = self._one_by_one(self._generic)
        try:
            found = self._at_once(self._generic)
            return all(torch.allclose(found[name].outputs, expected[name].outputs, atol=1e-5) for name in expected)
        except Exception:  # A user's code that branches, or indexes with one number, may raise anything.
            return False


def _stacked(sites: Sequence[Site]) -> Site:
    probabilities = [site.probabilities for site in sites if site.probabilities is not None]
    outputs = torch.stack([site.outputs.double() for site in sites])
    return Site(sites[0].states, outputs, torch.stack(probabilities) if probabilities else None)


def _spread(site: Site, rows: int) -> Site:
    probabilities = None if site.probabilities is None else site.probabilities.expand(rows, -1)
    return Site(site.states, site.outputs.double().expand(rows, -1), probabilities)


def _domain(name: str, site: Site) -> Domain:
    if site.states is None:
        return NUMBERS
    return Domain.of([int(state) if state % 1 == 0 else state for state in site.states.tolist()], name)


def _centre(prior: Any) -> torch.Tensor:
    try:
        if prior.mean.isfinite().all():
            return torch.as_tensor(prior.mean)
    except NotImplementedError:
        pass
    free = biject_to(prior.support)
    return torch.as_tensor(free(free.inv(prior.sample((DRAWS_FOR_A_MEDIAN,))).median(dim=0).values))


def _near_centre(prior: Any) -> torch.Tensor:
    free = biject_to(prior.support)
    centre = free.inv(_centre(prior))
    return torch.as_tensor(free(centre + (0.2 + 0.3 * torch.rand_like(centre)) * torch.randn_like(centre).sign()))
