"""The effects that sum a fit up: each edge's, and those between variables that share a hidden cause."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from ppltrees.base.arrays import Floats
from ppltrees.graphs.fitting.known.graph import KnownGraph
from ppltrees.scm.domain import Domain, State

MOST_EFFECTS = 40
# Of states in no order, this many are compared with the first.
MOST_STATES = 4
# Shared among the effects, so that a large graph is described in seconds.
DRAWS_IN_ALL, FEWEST_DRAWS = 4000, 100
COLUMNS = ("cause", "change", "outcome", "estimate", "lower", "upper", "identified")


class Contrast(NamedTuple):
    """Setting `cause` to `high` and not to `low`, which are `units` apart if it is continuous."""

    cause: str
    outcome: str
    low: State
    high: State
    units: float
    # The state whose probability is measured, or None for the mean.
    state: State | None
    change: str

    @property
    def measure(self) -> str:
        return self.outcome if self.state is None else f"P({self.outcome}={self.state})"


def contrasts(
    graph: KnownGraph, domains: Mapping[str, Domain], quartiles: Mapping[str, tuple[float, float]]
) -> list[Contrast]:
    confounded = [
        (cause, outcome)
        for district in graph.districts()
        for cause, outcome in combinations(district, 2)
        if cause in graph.ancestors([outcome], graph.parents)
    ]
    found = []
    for cause, outcome in list(dict.fromkeys([*confounded, *graph.edges]))[:MOST_EFFECTS]:
        target, states = domains[outcome], domains[cause].states
        has_a_mean = not target.is_discrete or (target.size > 2 and target.numbers is not None)
        state = None if has_a_mean else (target.states or ())[0 if target.on_state == 0 else -1]
        if states is None:
            low, high = quartiles[cause]
            found.append(Contrast(cause, outcome, low, high, high - low, state, "+1"))
        else:
            first, *others = states[::-1] if domains[cause].on_state == 0 else states
            for last in others[-1:] if domains[cause].ordered or domains[cause].numbers else others[:MOST_STATES]:
                found.append(Contrast(cause, outcome, first, last, 1.0, state, f"{first} to {last}"))
    return found[:MOST_EFFECTS]


def effect_table(
    wanted: Sequence[Contrast], draws_of: Callable[[Contrast, int], Floats], identified: Sequence[str]
) -> pd.DataFrame:
    rows = []
    for contrast, verdict in zip(wanted, identified, strict=True):
        drawn = draws_of(contrast, max(FEWEST_DRAWS, DRAWS_IN_ALL // len(wanted)))
        ends = np.quantile(drawn, [0.05, 0.95])
        rows.append((contrast.cause, contrast.change, contrast.measure, drawn.mean(), *ends, verdict))
    return pd.DataFrame(rows, columns=COLUMNS)
