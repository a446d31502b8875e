"""What is believed about graphs and their tables before the rows are seen."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from numbers import Real

import numpy as np

from ppltrees.base.arrays import Floats
from ppltrees.base.errors import InputError, unknown_name

MAX_FAMILY_CELLS = 2**14
MAX_PARENTS = 8

# The values, equally likely, that the weight of a Dirichlet prior may take.
CONCENTRATIONS = np.array([0.25, 1.0, 3.0, 10.0, 40.0, 160.0])
ALWAYS_OFFERED = 3
MOST_PRIOR_SHARE = 0.25


@dataclass(frozen=True)
class GraphPrior:
    """`sparsity`: the prior odds of each edge are divided by this.

    `strength`: the equivalent sample size of a BDeu prior on every table. None lets it adapt to each table.
    `table_penalty`: log odds against each free parameter. None means 0, unless the conditions disagree widely.
    """

    sparsity: float = 1.0
    strength: float | None = None
    table_penalty: float | None = None

    def __post_init__(self) -> None:
        for name, least in (("sparsity", 1e-6), ("strength", 1e-6), ("table_penalty", 0)):
            value = getattr(self, name)
            if value is not None or name == "sparsity":
                if isinstance(value, bool) or not isinstance(value, Real) or not least <= float(value) <= 1e9:
                    raise InputError(f"the prior's {name} must be a number from {least:g} to 1e9, not {value!r}")
                object.__setattr__(self, name, float(value))

    def strengths(self, equivalent: bool = False) -> Floats | None:
        """The equivalent sample sizes that a table's BDeu prior mixes, or None for the adaptive prior."""
        if self.strength is not None:
            return np.full(len(CONCENTRATIONS), self.strength)
        return CONCENTRATIONS / 4 if equivalent else None

    def log_size_weights(self, variables: int) -> Floats:
        """The log prior of one parent set of each size. Reversing a covered edge leaves their sum unchanged."""
        # A variable that has several parents is the likelier to have another.
        odds = np.minimum(1.2 * np.sqrt(np.arange(1, MAX_PARENTS + 1)) / max(1, variables - 1), 0.5)
        return np.append(0.0, np.cumsum(np.log(odds / self.sparsity)))


def as_prior(prior: GraphPrior | Mapping[str, float] | None) -> GraphPrior:
    if prior is None or isinstance(prior, GraphPrior):
        return prior or GraphPrior()
    if not isinstance(prior, Mapping):
        raise InputError(f"prior must be a GraphPrior or a mapping of its settings, not {prior!r}")
    known = [field.name for field in fields(GraphPrior)]
    for name in prior:
        if name not in known:
            raise unknown_name("prior setting", name, known)
    return GraphPrior(**prior)
