"""Runs of a user's model at many settings of its variables, from which its graph is read."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch

from ppltrees.base.arrays import Floats
from ppltrees.base.errors import InputError, LimitError
from ppltrees.scm.pyro_import.sites import Forcing, Setter, Site

MOST_RUNS = 2**16
MOST_EXHAUSTIVE_RUNS = 2**12
SEARCH_RUNS = 512
# A parent that matters only when one other is on is missed once in 2**12, and the check of the fit then refuses.
SETTINGS_VARIED = 12

# For each variable, a state's position or a number.
Setting = tuple[float, ...]


class Response(NamedTuple):
    """A site's `outputs`, and its probabilities, or those outputs again if it is continuous."""

    outputs: Floats
    shown: Floats


class Prober:
    """Runs the model with its `parameters` fixed, and remembers each run."""

    def __init__(self, model: Callable[[], object], parameters: Mapping[str, torch.Tensor]) -> None:
        self.model, self.parameters, self.random = model, parameters, np.random.default_rng(0)
        self.nudged_a_param = False
        self.sites = self._run(lambda name, site: 0)
        self.names, self.sizes = list(self.sites), [_size(site) for site in self.sites.values()]
        self.runs: dict[Setting, list[Response]] = {}
        if 0 < math.prod(self.sizes) <= MOST_EXHAUSTIVE_RUNS:
            for setting in np.ndindex(*self.sizes):
                self.responses(setting)
        else:
            for turn in range(SEARCH_RUNS):
                self._search(turn)

    def responses(self, setting: Setting) -> list[Response]:
        if setting not in self.runs:
            values = dict(zip(self.names, setting, strict=True))
            self._keep(setting, self._run(lambda name, site: min(values.get(name, 0), (_size(site) or math.inf) - 1)))
        return self.runs[setting]

    def sites_at(self, settings: Sequence[Setting]) -> dict[str, Site]:
        """With a row for each of these settings, which have been run."""
        found = {}
        for (name, site), responses in zip(
            self.sites.items(), zip(*map(self.responses, settings), strict=True), strict=True
        ):
            outputs, shown = (torch.tensor(np.array(each)) for each in zip(*responses, strict=True))
            found[name] = Site(site.states, outputs, None if site.states is None else shown)
        return found

    def cause_of_change(self, site: int, start: Setting, end: Setting) -> int:
        """Bisect the way from one setting to the other, for a site at which the distribution changes."""
        differing = [position for position in range(site) if start[position] != end[position]]

        def has_changed(position: int) -> bool:
            step = (*end[: position + 1], *start[position + 1 :])
            return not np.array_equal(self.responses(step)[site].shown, self.runs[start][site].shown)

        if not differing:
            raise InputError(
                f"the distribution of site {self.names[site]!r} changes at random, outside any pyro.sample"
            )
        return differing[bisect_left(differing, True, hi=len(differing) - 1, key=has_changed)]

    @cached_property
    def moved_by(self) -> list[set[int]]:
        """For each site, those whose change alone changed it."""
        causes: list[set[int]] = [set() for _ in self.names]
        settings = list(self.runs)
        for turn in self.random.permutation(len(settings))[:SETTINGS_VARIED]:
            base, other = settings[turn], settings[turn - 1]
            for cause, size in enumerate(self.sizes):
                value = (base[cause] + self.random.integers(1, max(size, 2))) % size if size else other[cause]
                changed = self.responses((*base[:cause], value, *base[cause + 1 :]))
                for site, (before, after) in enumerate(zip(self.runs[base], changed, strict=True)):
                    if site > cause and not np.array_equal(before.outputs, after.outputs):
                        causes[site].add(cause)
        return causes

    def _search(self, turn: int) -> None:
        """A random run. Numbers are by turns near 0, typical and far out, so that a threshold or a curve shows."""
        # Skewed states, since a wide AND or OR only moves when nearly all its parents agree.
        skew, setting = np.exp(self.random.uniform(-4, 4)), list[float]()

        def setter(name: str, site: Site) -> float:
            if site.states is not None:
                setting.append(min(int(self.random.random() ** skew * _size(site)), _size(site) - 1))
            else:
                centre, deviation = site.outputs.reshape(-1)[:2].tolist() if turn % 3 else (0.0, 1.0)
                number = self.random.normal(centre, (deviation or 1.0) * (4 if turn % 3 == 2 else 1))
                setting.append(float(np.float32(number)))
            return setting[-1]

        sites = self._run(setter)
        self._keep(tuple(setting), sites)

    def _run(self, setter: Setter) -> dict[str, Site]:
        with Forcing(setter, self.parameters, self.parameters, nudged=True) as forcing, torch.no_grad():
            self.model()
        self.nudged_a_param |= forcing.met_a_param
        return forcing.sites

    def _keep(self, setting: Setting, sites: Mapping[str, Site]) -> None:
        if len(self.runs) == MOST_RUNS:
            raise LimitError(f"tabulating this model takes more than the limit of {MOST_RUNS:,} runs")
        if list(sites) != self.names or [_size(site) for site in sites.values()] != self.sizes:
            raise InputError("the model's sites, their order or their numbers of states change from run to run")
        self.runs[setting] = [_response(site) for site in sites.values()]


def _size(site: Site) -> int:
    return 0 if site.states is None else len(site.states)


def _response(site: Site) -> Response:
    outputs = site.outputs.cpu().numpy()
    return Response(outputs, outputs if site.probabilities is None else site.probabilities.cpu().numpy())


def placed(count: int, positions: Sequence[int], values: Sequence[float]) -> Setting:
    """These values at these positions, and 0 elsewhere."""
    wanted = dict(zip(positions, values, strict=True))
    return tuple(wanted.get(each, 0) for each in range(count))
