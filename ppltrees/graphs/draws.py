"""What every way of computing the posterior returns."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from ppltrees.base.arrays import Floats
from ppltrees.base.chains import Diagnostics
from ppltrees.graphs.parent_sets import NO_PARENT, Parents, in_order

CHAINS = 4
DRAWS_PER_CHAIN = 250

Algorithm = Literal["exact", "mcmc", "crn"]

# What a parent is to its child: a cause; only linked to it by a hidden cause; both; or neither, when it tells of the
# child only as a cause of a confounded parent.
CAUSE, HIDDEN, BOTH, NEITHER = range(4)
Links = NDArray[np.int8]


@dataclass(frozen=True, eq=False)
class GraphDraws:
    """Each graph lists what every variable depends on, and `links` says how. With none, every parent is a cause."""

    algorithm: Algorithm
    graphs: Parents  # (chains, draws, variables, parents)
    edge_probabilities: Floats  # (cause, effect)
    diagnostics: Diagnostics | None = None
    links: Links | None = None
    # Both are symmetric. The second is of a link of any kind.
    confounder_probabilities: Floats | None = None
    link_probabilities: Floats | None = None
    # (cause, effect, mean and deviation): if a link is BOTH, the share of its dependence that is causal.
    direct_shares: Floats | None = None

    @property
    def confounded(self) -> Floats:
        return (
            np.zeros(self.edge_probabilities.shape)
            if self.confounder_probabilities is None
            else self.confounder_probabilities
        )

    @property
    def linked(self) -> Floats:
        return (
            self.edge_probabilities + self.edge_probabilities.T
            if self.link_probabilities is None
            else self.link_probabilities
        )

    @property
    def flat(self) -> Parents:
        """(draws, variables, parents), chain after chain."""
        return self.graphs.reshape(-1, *self.graphs.shape[2:])

    @property
    def flat_links(self) -> Links:
        return np.zeros(self.flat.shape, np.int8) if self.links is None else self.links.reshape(self.flat.shape)

    def having(self, *kinds: int) -> Parents:
        """The graphs with only the links of these kinds."""
        return in_order(np.where(np.isin(self.flat_links, kinds), self.flat, NO_PARENT))

    def with_graphs(self, flat: Parents, edge_probabilities: Floats) -> GraphDraws:
        return replace(
            self, graphs=flat.reshape(*self.graphs.shape[:2], *flat.shape[1:]), edge_probabilities=edge_probabilities
        )
