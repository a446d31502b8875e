"""A posterior's draws as one Pyro model.

NUTS and SVI need the same continuous sites in every run, while the graph differs from draw to draw. So the site
`draw` is a number from 0 to 1 that picks the draw, and the parameter sites belong to the mechanisms of the most
common draw. Any other mechanism has its parameters drawn with NumPy, under a seed that `draw` fixes.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from pyro.poutine.condition_messenger import ConditionMessenger
from pyro.poutine.do_messenger import DoMessenger

from ppltrees.base.errors import InputError
from ppltrees.scm.domain import Domain
from ppltrees.scm.draws import Draw, ancestry, by_name, concrete
from ppltrees.scm.mechanisms.base import MechanismPosterior
from ppltrees.scm.program import handed_to, labelled_site, requested_intervention, run_variables, unused_name
from ppltrees.scm.variable import Variable


class PosteriorProgram:
    def __init__(self, domains: Mapping[str, Domain], draws: Callable[[frozenset[str]], Sequence[Draw]]) -> None:
        self.domains, self.draws = domains, cache(draws)
        graphs = [frozenset((each.name, each.parents) for each in draw) for draw in self.draws(frozenset())]
        common = Counter(graphs).most_common(1)[0][0]
        self.with_common_graph = [position for position, graph in enumerate(graphs) if graph == common]

    def __call__(self, rows: int | None) -> dict[str, torch.Tensor]:
        intervened, seen = frozenset(handed_to(DoMessenger, self.domains)), handed_to(ConditionMessenger, self.domains)
        draws, intervention = self.draws(intervened), requested_intervention(self.domains)
        level = pyro.sample(unused_name("draw", self.domains), dist.Uniform(*torch.tensor([0.0, 1.0]).double()))
        if level.numel() > 1:
            raise InputError(
                "a posterior's model runs one draw at a time: use parallel=False, and no vectorized particles"
            )
        # Inferring the unknown variables of a row needs the same sites in every run, so conditioning fixes the graph.
        choices = self.with_common_graph if seen else range(len(draws))
        position = choices[min(int(level * len(choices)), len(choices) - 1)]
        sampled = {id(each): _with_parameter_sites(each) for each in draws[self.with_common_graph[0]]}
        random = np.random.default_rng(position if seen else int(level * 2**53))
        draw = concrete([sampled.get(id(each), each) for each in draws[position]], random)
        scored = {each.name for each in ancestry(by_name(draw, intervention), seen, cut=intervened)}

        def site(name: str, variable: Variable, distribution: Any) -> torch.Tensor:
            if variable.name in scored:
                return labelled_site(name, variable, distribution)
            if variable.name not in self.domains:  # Not every draw has this latent variable.
                return distribution.sample(() if rows is None or distribution.batch_shape else (rows,))  # type: ignore[no-any-return]
            return labelled_site(name, variable, distribution, forward_rows=() if rows is None else (rows,))

        return run_variables(draw, self.domains, intervention, rows, site)


def _with_parameter_sites(variable: Variable) -> Variable:
    if isinstance(variable.mechanism, MechanismPosterior) and (mechanism := variable.mechanism.sampled(variable.name)):
        return replace(variable, mechanism=mechanism)
    return variable
