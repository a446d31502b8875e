"""What every way of computing the posterior returns."""

from dataclasses import dataclass
from typing import Literal

from ppltrees.base.arrays import Floats
from ppltrees.base.chains import Diagnostics
from ppltrees.graphs.parent_sets import Parents

CHAINS = 4
DRAWS_PER_CHAIN = 250

Algorithm = Literal["exact", "mcmc", "crn"]


@dataclass(frozen=True, eq=False)
class GraphDraws:
    algorithm: Algorithm
    graphs: Parents  # (chains, draws, variables, parents)
    edge_probabilities: Floats  # (cause, effect)
    diagnostics: Diagnostics | None = None
