"""A full table of probabilities, which is also what a logic gate is, and its Dirichlet posterior."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ppltrees.base.arrays import Floats, Stored
from ppltrees.base.errors import InputError
from ppltrees.scm.domain import Codes, Domain
from ppltrees.scm.mechanisms.base import DiscreteMechanism, MechanismPosterior, check_table_size

if TYPE_CHECKING:
    import torch

# Published tables are printed to a few decimals; anything further off is a mistake.
SUM_TOLERANCE = 1e-5


@dataclass(frozen=True, eq=False)
class Table(DiscreteMechanism):
    """Once bound, `cells` has an axis for each parent, in order, then one for the variable's own states."""

    kind = "table"
    cells: Stored

    def bound(self, name: str, domain: Domain, parents: Mapping[str, Domain]) -> Table:
        shape = (*(parent.size for parent in parents.values()), domain.size)
        check_table_size(name, shape)
        rows = math.prod(shape[:-1])
        if self.cells.shape not in (shape, (rows, domain.size), (rows * domain.size,)):
            raise InputError(
                f"the table of {name!r} needs {rows:,} rows of {domain.size} probabilities, "
                f"but its shape is {self.cells.shape}"
            )
        cells = self.cells.reshape(shape)
        if not ((cells >= 0) & (cells <= 1)).all():
            raise InputError(f"the table of {name!r} has an entry that is not a probability from 0 to 1")
        sums = cells.sum(axis=-1, keepdims=True)
        gaps = np.abs(sums - 1)
        if gaps.max() > SUM_TOLERANCE:
            worst = int(gaps.argmax())
            raise InputError(f"row {worst + 1} of the table of {name!r} sums to {sums.flat[worst]:.6g}, not 1")
        # Rows that are right to rounding are left alone, so that saving and loading changes no bit.
        cells = np.where(gaps > 1e-13, cells / sums, cells) + 0.0
        cells.setflags(write=False)
        return Table(cells)

    def probabilities(self, parents: Sequence[Codes]) -> Floats:
        return self.cells[tuple(parents)]

    def distribution(self, parents: Sequence[torch.Tensor]) -> Any:
        """`cells` may be a tensor, which gradients then reach."""
        import torch

        from ppltrees.scm.mechanisms.distributions import States

        if isinstance(self.cells, np.ndarray):
            return super().distribution(parents)
        return States(torch.as_tensor(self.cells)[tuple(parents)], validate_args=False)

    def table(self, parent_sizes: Sequence[int]) -> Floats:
        return self.cells


@dataclass(frozen=True, eq=False)
class TablePosterior(MechanismPosterior):
    """A mixture, with `weights`, of tables whose rows are Dirichlet.

    `counts` is shaped like the table. Each row of `priors` has one component's pseudo-counts for the states.
    """

    kind = "table"
    weights: Stored
    priors: Stored
    counts: Stored

    def mean(self) -> Table:
        totals = self.counts[..., None, :] + self.priors
        return Table(np.minimum(self.weights @ (totals / totals.sum(axis=-1, keepdims=True)), 1.0))

    def draw(self, random: np.random.Generator) -> Table:
        return Table(self.tables(1, (), random)[0])

    def tables(self, draws: int, parent_sizes: Sequence[int], random: np.random.Generator) -> Floats:
        components = np.searchsorted(np.cumsum(self.weights)[:-1], random.random(draws))
        shapes = self.counts + self.priors[components].reshape(draws, *(1,) * (self.counts.ndim - 1), -1)
        # In logs, because a gamma variate of tiny shape underflows: Gamma(a) is Gamma(a + 1) times U ** (1 / a).
        logs = np.log(random.standard_gamma(shapes + 1)) - random.standard_exponential(shapes.shape) / shapes
        tables: Floats = np.exp(logs - logs.max(axis=-1, keepdims=True)) + 1e-300
        tables /= tables.sum(axis=-1, keepdims=True)
        return tables

    def sampled(self, name: str) -> Table:
        """One Dirichlet with the mixture's mean, since NUTS and SVI cannot choose among components."""
        from ppltrees.scm.mechanisms.distributions import dirichlet_table

        totals = self.counts.sum(axis=-1, keepdims=True) + self.weights @ self.priors.sum(axis=-1)
        return Table(dirichlet_table(name, self.mean().cells * totals))
