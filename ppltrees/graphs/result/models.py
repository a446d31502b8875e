"""Each drawn graph as a causal model that questions can be put to.

A hidden cause is not written out. What a child learns of it from a confounded parent, it reads from that parent's
natural value: the one that it would have had if it had not been set (Tian and Pearl, 2002).
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from typing import NamedTuple, overload

import numpy as np
import pandas as pd
from scipy.special import ndtri

from ppltrees.base.arrays import Ints
from ppltrees.graphs.draws import BOTH, CAUSE, HIDDEN, NEITHER, GraphDraws
from ppltrees.graphs.fitting.fitter import Fits, Part, completions_for
from ppltrees.graphs.parent_sets import NO_PARENT, scrambled
from ppltrees.graphs.result.census import Census
from ppltrees.graphs.scores.base import CUT, USUAL, Family, Regimes
from ppltrees.scm.builders import copy_of, linear
from ppltrees.scm.draws import Draw
from ppltrees.scm.variable import Variable

# Answers use every draw, or one in these many, whichever first needs at most MOST_CASES fits beyond one for a variable.
STEPS, MOST_CASES = (1, 2, 5, 10), 1200
# Fewer rows than this get no mechanism of their own.
FEWEST_ROWS = 10
# The direct share of a link that is both causal and confounded takes this many of its quantiles in turn.
SHARE_LEVELS = 7


class Case(NamedTuple):
    """A family with the kind of each link, in one completion of the table."""

    family: Family
    links: tuple[int, ...]
    completion: int

    def having(self, *kinds: int) -> tuple[int, ...]:
        return tuple(parent for parent, kind in zip(self.family.parents, self.links, strict=True) if kind in kinds)

    @property
    def usual(self) -> Part:
        return Part(self.family, self.having(HIDDEN, BOTH), completion=self.completion)

    def when_set(self, parent: int) -> Part:
        others = tuple(each for each in self.having(HIDDEN, BOTH) if each != parent)
        return Part(self.family, others, parent, completion=self.completion)

    def changed_in(self, condition: int, regime: int) -> Part:
        family = Family(self.family.child, ()) if regime == CUT else self.family
        return Part(family, condition=condition, completion=self.completion)


def distinct_cases(draws: GraphDraws, positions: Ints, completions: int) -> tuple[list[Case], Ints]:
    """The cases in the draws at `positions`, and which of them each has: (positions, variables)."""
    graphs, links, size = draws.flat[positions], draws.flat_links[positions], draws.flat.shape[1]
    turns, keys = positions * completions // len(draws.flat), scrambled(5 * size + completions)
    of_links = np.where(graphs == NO_PARENT, np.uint64(0), keys[4 * graphs.astype(np.intp) + links]).sum(axis=-1)
    which, distinct = pd.factorize((of_links + keys[4 * size : 5 * size] + keys[5 * size + turns, None]).ravel())
    examples = np.empty(len(distinct), dtype=np.intp)
    examples[which] = np.arange(len(which))
    cases = []
    for draw, child in (divmod(each, size) for each in examples.tolist()):
        slots = np.flatnonzero(graphs[draw, child] != NO_PARENT)[::-1]
        family = Family(child, tuple(graphs[draw, child, slots].tolist()))
        cases.append(Case(family, tuple(links[draw, child, slots].tolist()), int(turns[draw])))
    return cases, which.reshape(len(positions), size)


class Models:
    """`regimes` is (variables, conditions). The models are those of the draws at `positions`."""

    def __init__(self, census: Census, draws: GraphDraws, regimes: Regimes, fits: Fits) -> None:
        self.census, self.draws, self.regimes, self.fits = census, draws, regimes, fits
        self.completions = completions_for(census.rows, len(census.names), census.missing_cells)
        for step in STEPS:
            self.positions = np.arange(0, len(draws.flat), step)
            self.cases, self.case_of = distinct_cases(draws, self.positions, self.completions)
            if len(self.cases) <= MOST_CASES + len(census.names):
                break
        self._variable, self._copy, self._blend = (
            cache(self._new_variable),
            cache(self._new_copy),
            cache(self._new_blend),
        )
        self.under = cache(lambda intervened, condition: _Listed(self, intervened, condition))

    @cached_property
    def conditions(self) -> dict[str, int]:
        """Those with enough rows to be asked about."""
        return {each.label: at for at, each in enumerate(self.census.conditions) if each.rows >= FEWEST_ROWS}

    def parts(self) -> Iterator[Part]:
        """All that any question can need, some of them more than once."""
        askable = np.array(list(self.conditions.values()), dtype=np.intp)
        for case in self.cases:
            yield case.usual
            yield from (case.when_set(parent) for parent in case.having(BOTH) if self._measured(case, parent))
            regimes = self.regimes[case.family.child]
            yield from (case.changed_in(each, regimes[each]) for each in askable[regimes[askable] != USUAL].tolist())

    def draw(self, index: int, intervened: frozenset[str], condition: str | None) -> Draw:
        names, cases = self.census.names, [self.cases[each] for each in self.case_of[index]]
        at = None if condition is None else self.conditions[condition]
        cut = frozenset(() if at is None else np.flatnonzero(self.regimes[:, at] == CUT).tolist())
        targets = cut | {names.index(name) for name in intervened}
        doubled = {parent for case in cases for parent in case.having(HIDDEN, BOTH, NEITHER)}
        variables = []
        for child, case in enumerate(cases):
            part, sources = self._reading(case, cases, targets)
            for position, (parent, source) in enumerate(zip(case.family.parents, sources, strict=True)):
                if source is None:
                    variables.append(self._blend(parent, child, index % SHARE_LEVELS))
                    sources[position] = variables[-1].name
            own = (
                part if at is None or self.regimes[child, at] == USUAL else case.changed_in(at, self.regimes[child, at])
            )
            read = tuple(sources) if own is part else tuple(names[parent] for parent in own.family.parents)
            if child not in doubled:
                variables.append(self._variable(own, read, False))
            elif child in cut:
                variables += [self._variable(part, tuple(sources), True), self._variable(own, (), False)]
            else:
                variables += [natural := self._variable(own, read, True), self._copy(child, natural.name)]
        return variables

    def _reading(self, case: Case, cases: list[Case], targets: frozenset[int]) -> tuple[Part, list[str | None]]:
        """The fit to use, and the variable that stands for each parent. None stands for a blend of its two values."""
        names, forced = self.census.names, [each for each in case.having(BOTH) if each in targets]
        measured = [parent for parent in forced if self._measured(case, parent)][:1]
        upstream = {each for parent in case.having(HIDDEN, BOTH) for each in cases[parent].having(CAUSE, BOTH)}
        sources: list[str | None] = []
        for parent, kind in zip(case.family.parents, case.links, strict=True):
            if kind == HIDDEN or (kind == NEITHER and parent not in upstream):
                sources.append(self._unused(f"natural {names[parent]}"))
            else:
                sources.append(None if parent in forced and parent not in measured else names[parent])
        return case.when_set(measured[0]) if measured else case.usual, sources

    def _measured(self, case: Case, parent: int) -> bool:
        """Whether enough rows set the parent, to different values, to fit the child on those alone."""
        census = self.census
        others = census.set_by[:, list(case.when_set(parent).natural)].any(axis=1)
        conditions = census.spread_by[:, parent] & ~others & (self.regimes[case.family.child] == USUAL)
        return bool(census.condition_sizes @ conditions >= FEWEST_ROWS * (len(case.links) + 1))

    def _new_variable(self, part: Part, parents: tuple[str, ...], natural: bool) -> Variable:
        name, domain, *_ = self.census.columns[part.family.child]
        name = self._unused(f"natural {name}") if natural else name
        return Variable(name, domain, parents, self.fits.deferred(part), latent=natural)

    def _new_copy(self, variable: int, natural: str) -> Variable:
        name, domain, *_ = self.census.columns[variable]
        return copy_of(name, Variable(natural, domain, (), None))

    def _new_blend(self, parent: int, child: int, level: int) -> Variable:
        """The parent as its child feels it: the direct share follows the value that is set, and the rest does not."""
        assert self.draws.direct_shares is not None
        name, domain, *_ = self.census.columns[parent]
        mean, deviation = self.draws.direct_shares[parent, child]
        share = float(mean + deviation * ndtri((level + 0.5) / SHARE_LEVELS))
        blend, natural = self._unused(f"{name} for {self.census.names[child]}"), self._unused(f"natural {name}")
        if domain.is_discrete:
            share, same = min(max(share, 0), 1), np.eye(domain.size)
            return Variable(blend, domain, (name, natural), share * same[:, None] + (1 - share) * same, latent=True)
        weights = {name: share, natural: 1 - share}
        return linear(blend, weights, noise=0, latent=True).bound({name: domain, natural: domain})

    def _unused(self, name: str) -> str:
        return self._unused(f"{name}'") if name in self.census.names else name


class _Listed(Sequence[Draw]):
    """The models for one set of targets, each built when it is first asked for."""

    def __init__(self, models: Models, intervened: frozenset[str], condition: str | None) -> None:
        self._count, self._draw = len(models.positions), cache(lambda at: models.draw(at, intervened, condition))

    def __len__(self) -> int:
        return self._count

    @overload
    def __getitem__(self, index: int) -> Draw: ...

    @overload
    def __getitem__(self, index: slice) -> Sequence[Draw]: ...

    def __getitem__(self, index: int | slice) -> Draw | Sequence[Draw]:
        chosen = range(self._count)[index]
        return self._draw(chosen) if isinstance(chosen, int) else list(map(self._draw, chosen))
