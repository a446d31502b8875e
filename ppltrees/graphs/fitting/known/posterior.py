"""What `fit` returns: a posterior over the mechanisms of a known graph."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ppltrees.base.arguments import distinct_names
from ppltrees.base.arrays import Floats
from ppltrees.base.chains import Diagnostics
from ppltrees.base.description import Description
from ppltrees.base.errors import listed
from ppltrees.base.result import Result
from ppltrees.graphs.fitting.known.effects import Contrast, contrasts, effect_table
from ppltrees.graphs.fitting.known.graph import KnownGraph
from ppltrees.graphs.fitting.known.identification import NO, Verdict, verdict
from ppltrees.graphs.fitting.known.summary import Facts, describe_fit
from ppltrees.scm.domain import Domain
from ppltrees.scm.draws import Draw
from ppltrees.scm.network import Network
from ppltrees.scm.queries.posterior import PosteriorQuestions
from ppltrees.scm.variable import Variable
from ppltrees.tables.dataset import Dataset

CHAINS = 4


class Afterthoughts(NamedTuple):
    """What costs more than the fit itself, and so waits until it is wanted."""

    # The variables whose draws hold natural values and errors, written instead with their latent causes.
    explicit: Callable[[], list[Variable]]
    missing_links: Callable[[], list[tuple[str, str]]]


@dataclass(frozen=True, repr=False, eq=False)
class FittedPosterior(Result[Network], PosteriorQuestions):
    """A posterior for a known graph. It takes `query`, `interval`, `average_effect` and `counterfactual`."""

    kind = "fitted-posterior"
    graph: KnownGraph
    # Each variable's versions, which the draws run through in step: one, one for each completion, or one a draw.
    versions: Mapping[str, Sequence[Variable]]
    facts: Facts
    afterthoughts: Afterthoughts
    sampling_problems: tuple[str, ...] = ()
    diagnostics: Diagnostics | None = None
    parameters: Mapping[str, Floats] = field(default_factory=dict)
    data: Dataset | None = None

    @property
    def problems(self) -> tuple[str, ...]:
        return (*self.sampling_problems, *(self.diagnostics.problems if self.diagnostics else ()))

    @property
    def converged(self) -> bool | None:
        """None unless NUTS was run."""
        return None if self.diagnostics is None else self.diagnostics.converged

    @property
    def best_model(self) -> Network:
        return self.network

    @cached_property
    def network(self) -> Network:
        """One network that fits, with its latent variables. Where effects are not identified, many others fit too."""
        found = {each.name: each for each in self._draws[self._central_draw()] if each.name in self.graph.declared}
        found |= {each.name: each for each in self.explicit}
        network, problems = Network(found[name] for name in self.graph.declared if name in found), list(self.problems)
        unsettled = [each for each in self._contrasts if self._verdict(each).identified == NO]
        if pairs := dict.fromkeys(f"{each.cause} on {each.outcome}" for each in unsettled):
            problems.append(f"The effect of {listed(pairs)} is not identified, so other networks fit as well as this.")
        return network.doubted(problems)

    @cached_property
    def effects(self) -> pd.DataFrame:
        """The whole effect of each edge's cause on its outcome, with a 90% interval and whether it is identified."""
        identified = [self._verdict(each).identified for each in self._contrasts]
        return effect_table(self._contrasts, self._effect_draws, identified)

    def identified(self, variable: str, do: Collection[str]) -> bool:
        """Whether enough rows of these experiments would settle the effect of the targets `do` on a variable."""
        targets = distinct_names("target", do)
        for name in (variable, *targets):
            self._answer_domain(name)
        return verdict(self.graph, self.facts, targets, [variable]).identified != NO

    def to_arviz(self) -> Any:
        """Draws of the effects and parameters. With the rows, also their log likelihood and replicas of them."""
        from ppltrees.graphs.fitting.known.arviz_export import fixed_draws, groups_for_arviz

        versions, parameters = fixed_draws(self._draws, self.parameters)
        fixed = replace(self, versions=versions)
        return groups_for_arviz(fixed._draws, self._contrasts, fixed._effect_draws, parameters, self.data, CHAINS)

    def sections(self) -> Description:
        remarks = list(dict.fromkeys(filter(None, (self._verdict(each).reason for each in self._contrasts))))
        return describe_fit(self.graph, self.facts, self.effects, remarks, self.missing_links, self.diagnostics)

    @cached_property
    def variable_domains(self) -> Mapping[str, Domain]:
        named = [name for name in self.graph.declared if name not in self.graph.latent or name in self.facts.modelled]
        return {name: self.versions[name][0].domain for name in named}

    @property
    def bins(self) -> Mapping[str, Domain]:
        return self.facts.bins

    @property
    def ranges_seen(self) -> Mapping[str, tuple[float, float]]:
        return self.facts.ranges

    @property
    def chain_count(self) -> int:
        return CHAINS

    def model_draws(self, intervened: frozenset[str], condition: str | None) -> Sequence[Draw]:
        return self._draws

    def doubts(self, intervened: Collection[str], asked: Collection[str]) -> tuple[str, ...]:
        needed = self.graph.ancestors(asked, set(self.graph.order).difference(intervened))
        unknown = [name for name in self.facts.always_set if name in needed]
        return (f"It rests on what {listed(unknown)} does when left alone, which no row shows.",) if unknown else ()

    def remarks(self, intervened: Collection[str], asked: Collection[str]) -> tuple[str, ...]:
        reason = verdict(self.graph, self.facts, intervened, asked).reason
        return (reason,) if reason else ()

    @cached_property
    def explicit(self) -> list[Variable]:
        return self.afterthoughts.explicit()

    @cached_property
    def missing_links(self) -> list[tuple[str, str]]:
        """Pairs that depend on each other in the rows, where the graph says that they cannot."""
        return self.afterthoughts.missing_links()

    def watched_traces(self) -> Floats:
        """(chains, draws, quantities), of quantities that do not change when a latent variable's states swap."""
        traces = [self._effect_draws(each, len(self._draws)).reshape(CHAINS, -1, 1) for each in self._contrasts]
        if not self.facts.modelled:
            traces += [each.reshape(*each.shape[:2], -1) for each in self.parameters.values()]
        length = min((each.shape[1] for each in traces), default=1)
        thinned = [each[:, np.arange(length) * each.shape[1] // length] for each in traces]
        return np.concatenate([np.zeros((CHAINS, length, 0)), *thinned], axis=-1)

    @cached_property
    def _draws(self) -> list[Draw]:
        count = max(map(len, self.versions.values()))
        return [[each[at * len(each) // count] for each in self.versions.values()] for at in range(count)]

    @cached_property
    def _contrasts(self) -> list[Contrast]:
        found = contrasts(self.graph, self.variable_domains, self.facts.quartiles)
        return [each for each in found if each.outcome not in self.facts.always_set]

    def _effect_draws(self, contrast: Contrast, draws: int) -> Floats:
        do, versus = ({contrast.cause: value} for value in (contrast.high, contrast.low))
        return (
            self.effect_draws(contrast.outcome, do, versus, state=contrast.state, draws=draws).values[:, 0]
            / contrast.units
        )

    def _verdict(self, contrast: Contrast) -> Verdict:
        return verdict(self.graph, self.facts, [contrast.cause], [contrast.outcome])

    def _central_draw(self) -> int:
        """The draw whose effects are nearest to their means."""
        if len(self._draws) == 1 or not self._contrasts:
            return 0
        traces = self.watched_traces()
        flat = traces.reshape(-1, traces.shape[-1])
        distances = np.square((flat - flat.mean(axis=0)) / flat.std(axis=0).clip(1e-300)).sum(axis=1)
        return int(distances.argmin() * len(self._draws) // len(flat))
