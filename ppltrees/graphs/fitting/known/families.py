"""The mechanisms that have no hidden cause, of the kinds that `discover` weighs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from ppltrees.base.arrays import Bools
from ppltrees.base.progress import report
from ppltrees.graphs.constraints import constraints_on
from ppltrees.graphs.fitting.closely import fitted_closely
from ppltrees.graphs.fitting.imputation import Imputer, filled_at_random
from ppltrees.graphs.fitting.known.graph import KnownGraph, Parents
from ppltrees.graphs.parent_sets import Parents as ParentSets
from ppltrees.graphs.parent_sets import from_adjacency
from ppltrees.graphs.prior import GraphPrior
from ppltrees.graphs.scores.base import Family, FamilyScore
from ppltrees.graphs.scores.logits import LogitScore
from ppltrees.graphs.scores.tables import PSEUDO_COUNTS, TableScore, table_posterior
from ppltrees.graphs.scores.weights import FamilyWeights
from ppltrees.scm.domain import ON_OFF
from ppltrees.scm.variable import Variable
from ppltrees.tables.dataset import Dataset

# A table with at least this many rows for each setting of its parents is not weighed against other kinds.
ROWS_A_SETTING = 10
# Twenty completions leave an interval about 2% too wide or too narrow, when half the information is missing.
COMPLETIONS, FIRST_SWEEPS, SWEEPS_BETWEEN = 20, 15, 2
# A link that the graph lacks is mentioned if the rows favour it by this many nats, beyond the number of pairs.
DECISIVE_NATS, MOST_VARIABLES_CHECKED = 10.0, 60


class Families:
    """`data` has no missing cell."""

    def __init__(self, data: Dataset, parents: Parents, weights: FamilyWeights | None = None) -> None:
        self.data, self.parents, self._given = data, parents, weights
        self._tables = TableScore(data, GraphPrior())

    def with_cells(self, data: Dataset) -> Families:
        """For another completion, with the products and kinds that this one has taken on."""
        return Families(data, self.parents, self.weights.with_cells(data) if "weights" in vars(self) else None)

    @cached_property
    def weights(self) -> FamilyWeights:
        if self._given is not None:
            return self._given
        weights = FamilyWeights(self.data, constraints_on(self.data), GraphPrior())
        if not all(self._is_a_plain_table(self._family(*each)) for each in self.parents.items()):
            # A family that the search would never visit, such as a huge table, has no weight to be refined from.
            graph = _parent_sets(self.data, self.parents)
            weighed = dict(zip(self.data.names, np.isfinite(weights.of(np.arange(len(graph)), graph)), strict=True))
            weights.refine(_parent_sets(self.data, {name: own for name, own in self.parents.items() if weighed[name]}))
        return weights

    def variable(self, name: str, parents: Sequence[str]) -> Variable:
        """With the posterior over its mechanism, from the rows in which it had its usual one."""
        parents = parents if self.data.sizes[self.data.names.index(name)] != 1 else ()
        family, rows = self._family(name, parents), usual_rows(self.data, [name])
        rows &= self.data.natural(family.child)
        kinds, rows = self._kinds(family), rows if rows.any() or self._is_a_plain_table(family) else ~rows
        best = max(kinds, key=lambda kind: kind.evidence(family, rows)) if len(kinds) > 1 else kinds[0]
        domain, ordered = self.data.domains[family.child], [self.data.names[parent] for parent in family.parents]
        if not isinstance(best, TableScore):
            return Variable(name, domain, ordered, fitted_closely(best, family, rows))
        counts = best.counts(family, rows).transpose(*map(ordered.index, parents), -1)
        priors = np.outer(PSEUDO_COUNTS, np.ones(domain.size))
        return Variable(name, domain, parents, table_posterior(np.ascontiguousarray(counts), priors))

    def missing_links(self, graph: KnownGraph) -> list[tuple[str, str]]:
        """Pairs that depend on each other where the graph says that they cannot, the strongest first."""
        gains, districts = {}, {name: each for each in graph.districts() for name in each}
        for place, name in enumerate(graph.order if len(graph.order) <= MOST_VARIABLES_CHECKED else ()):
            blanket, rows = graph.blanket(name), usual_rows(self.data, districts[name])
            for each in districts[name]:
                rows &= self.data.natural(self.data.names.index(each))
            others = [each for each in graph.order[:place] if each not in blanket] if rows.any() else []
            alone = self._evidence(self._family(name, blanket), rows) if others else 0.0
            for other in others if math.isfinite(alone) else ():
                gains[other, name] = self._evidence(self._family(name, (*blanket, other)), rows) - alone
        decisive = DECISIVE_NATS + math.log(len(gains) + 1)
        return sorted((pair for pair in gains if gains[pair] > decisive), key=lambda pair: -gains[pair])

    def _evidence(self, family: Family, rows: Bools) -> float:
        return max(kind.evidence(family, rows) for kind in self._kinds(family))

    def _kinds(self, family: Family) -> list[FamilyScore]:
        if self._is_a_plain_table(family):
            return [self._tables]
        is_discrete = self.data.sizes[family.child] > 1
        return [
            kind
            for kind in self.weights.kinds
            if kind.serves(family.child) or (is_discrete and isinstance(kind, LogitScore))
        ]

    def _family(self, name: str, parents: Sequence[str]) -> Family:
        return Family(self.data.names.index(name), tuple(sorted(map(self.data.names.index, parents))))

    def _is_a_plain_table(self, family: Family) -> bool:
        settings = math.prod(self.data.sizes[list(family.parents)].tolist())
        small = len(family.parents) < 3 or settings * ROWS_A_SETTING <= self.data.rows
        return bool(self.data.sizes[family.child]) and 0 < settings <= 2**16 and small


def constants(data: Dataset) -> list[str]:
    """The variables with one state, on which no hidden cause can show."""
    return [name for name, size in zip(data.names, data.sizes, strict=True) if size == 1]


def usual_rows(data: Dataset, names: Sequence[str]) -> Bools:
    """The rows whose condition changed none of these mechanisms in an unknown way."""
    changed = [each.unknown_targets or not set(each.soft).isdisjoint(names) for each in data.conditions.interventions]
    return ~np.array(changed)[data.conditions.of_row]


def completions(
    data: Dataset, graph: KnownGraph, random: np.random.Generator, count: int = COMPLETIONS
) -> list[Dataset]:
    """Draws of the missing cells, or the dataset alone if there are none.

    A variable with a hidden cause is drawn given its blanket. Whether one of those was set is a parent too, since a
    variable that was set says nothing of the hidden cause.
    """
    if not data.missing_counts.any():
        return [data]
    parents, flags = {name: graph.blanket(name) for name in graph.order}, {}
    for district in graph.districts():
        for place, name in enumerate(district[:-1]):
            if not (natural := data.natural(data.names.index(name))).all():
                flags[flag := f"{name}\0was set"] = (~natural).astype(np.int8)
                parents.update(
                    {later: (*parents[later], flag) for later in district[place + 1 :] if name in parents[later]}
                )
    names, domains = (*data.names, *flags), (*data.domains, *[ON_OFF] * len(flags))
    given = Dataset(names, domains, (*data.columns, *flags.values()), data.conditions)
    imputer = Imputer(given, Families(filled_at_random(given, random), parents).weights, random)
    found: list[Dataset] = []
    for done in range(count):
        report("Drawing the missing cells", done, count)
        filled = imputer.redraw(_parent_sets(given, parents), SWEEPS_BETWEEN if found else FIRST_SWEEPS).data
        found.append(replace(data, columns=filled.columns[: len(data.names)]))
    return found


def _parent_sets(data: Dataset, parents: Parents) -> ParentSets:
    adjacency = np.zeros((len(data.names),) * 2, dtype=bool)
    for name, own in parents.items():
        adjacency[[data.names.index(parent) for parent in own], data.names.index(name)] = True
    return from_adjacency(adjacency)
