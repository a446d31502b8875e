"""What is believed about graphs and their tables before the rows are seen."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ppltrees.base.arguments import fraction
from ppltrees.base.arrays import Floats
from ppltrees.base.errors import InputError, unknown_name

# Published networks have a little over one edge for each variable.
EDGES_A_VARIABLE = 1.2
# Even among very few variables, an edge is less likely than none.
MOST_EDGE_ODDS = 0.5


@dataclass(frozen=True)
class GraphPrior:
    """`sparsity`: the prior odds of each edge are divided by this.

    `strength`: the equivalent sample size of a BDeu prior on every table. None lets it adapt to each table.
    `table_penalty`: log odds against each free parameter of a table.
    `edges`: your own probability for some edges, as {(cause, effect): 0.8} or a frame with a row for each cause.
    """

    sparsity: float = 1.0
    strength: float | None = None
    table_penalty: float | None = None
    edges: Any = ()

    def __post_init__(self) -> None:
        for name, least in (("sparsity", 1e-6), ("strength", 1e-6), ("table_penalty", 0)):
            value = getattr(self, name)
            if value is not None or name == "sparsity":
                if isinstance(value, bool) or not isinstance(value, Real) or not least <= float(value) <= 1e9:
                    raise InputError(f"the prior's {name} must be a number from {least:g} to 1e9, not {value!r}")
                object.__setattr__(self, name, float(value))
        object.__setattr__(self, "edges", _edge_probabilities(self.edges))

    def log_size_weights(self, variables: int) -> Floats:
        """The log prior of one parent set of each size. Reversing a covered edge leaves their sum unchanged."""
        # A variable that has several parents is the likelier to have another.
        odds = EDGES_A_VARIABLE * np.sqrt(np.arange(1, variables + 1)) / max(1, variables - 1)
        return np.append(0.0, np.cumsum(np.log(np.minimum(odds, MOST_EDGE_ODDS) / self.sparsity)))


def as_prior(prior: GraphPrior | Mapping[str, Any] | None) -> GraphPrior:
    if prior is None or isinstance(prior, GraphPrior):
        return prior or GraphPrior()
    if not isinstance(prior, Mapping):
        raise InputError(f"prior must be a GraphPrior or a mapping of its settings, not {prior!r}")
    known = [field.name for field in fields(GraphPrior)]
    for name in prior:
        if name not in known:
            raise unknown_name("prior setting", name, known)
    return GraphPrior(**prior)


def _edge_probabilities(edges: Any) -> tuple[tuple[tuple[str, str], float], ...]:
    if isinstance(edges, pd.DataFrame):
        stated: dict[Any, Any] = edges.stack().dropna().to_dict()
        edges = {(cause, effect): each for (cause, effect), each in stated.items() if cause != effect}
    checked = []
    try:
        for edge, probability in edges.items() if isinstance(edges, Mapping) else edges or ():
            cause, effect = [edge] if isinstance(edge, str) else edge
            checked.append(((str(cause), str(effect)), probability))
    except (TypeError, ValueError) as error:
        raise InputError(f"the prior's edges map (cause, effect) pairs to probabilities, not {edges!r:.60}") from error
    return tuple((edge, fraction(f"the prior probability of {edge}", each, closed=True)) for edge, each in checked)
