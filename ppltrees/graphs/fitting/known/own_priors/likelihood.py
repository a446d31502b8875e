"""The likelihood of the rows in torch, with latent variables and missing cells summed or integrated out.

States are enumerated. Numbers are integrated by adaptive Gauss-Hermite quadrature (Liu and Pierce 1994), which is exact
for linear mechanisms. So NUTS and SVI see only the parameters, however many rows there are.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import torch

from ppltrees.base.arrays import Ints
from ppltrees.base.errors import LimitError, listed
from ppltrees.graphs.fitting.known.families import usual_rows
from ppltrees.scm.mechanisms.base import Mechanism
from ppltrees.scm.variable import Variable
from ppltrees.tables.dataset import Dataset

MOST_JOINT_STATES, MOST_NUMBERS = 4096, 4
# Two nodes give a linear model's likelihood and its gradient exactly. A logistic child needs more.
LINEAR_NODES, NODES = 2, {1: 9, 2: 5, 3: 3, 4: 3}


class Likelihood:
    """`variables` come causes first, and need no mechanisms. A parent that is not among them must be a whole column."""

    def __init__(self, data: Dataset, variables: Sequence[Variable]) -> None:
        self.rows = data.rows
        flags = [data.missing(at) for at in range(len(data.names))]
        kinds, kind_of = np.unique(np.column_stack([data.conditions.of_row, *flags]), axis=0, return_inverse=True)
        rows_of: dict[tuple[tuple[str, ...], tuple[str, ...]], list[Ints]] = defaultdict(list)
        for kind, (condition, *missing) in enumerate(kinds.tolist()):
            rows, done = np.flatnonzero(kind_of == kind), data.conditions.interventions[condition]
            hidden = {name for name, blank in zip(data.names, missing, strict=True) if blank}
            hidden |= {each.name for each in variables if each.name not in data.names}
            for families in _linked([each for each in variables if each.name not in done.hard], hidden):
                unknown = tuple(name for name in families if name in hidden)
                if usual_rows(data, families)[rows[0]]:
                    rows_of[families, unknown].append(rows)
        named = {each.name: each for each in variables}
        self.parts = [
            _Part(data, [named[name] for name in families], unknown, np.concatenate(rows))
            for (families, unknown), rows in rows_of.items()
        ]

    def __call__(self, mechanisms: Mapping[str, Mechanism]) -> torch.Tensor:
        return sum((part(mechanisms) @ part.counts for part in self.parts), torch.zeros((), dtype=torch.float64))

    def by_row(self, mechanisms: Mapping[str, Mechanism]) -> Any:
        total = np.zeros(self.rows)
        for part in self.parts:
            total[part.rows] += part(mechanisms).numpy()[part.pattern_of]
        return total


def _linked(variables: Sequence[Variable], hidden: set[str]) -> Iterator[tuple[str, ...]]:
    """The families that hidden variables tie together, without those that sum to one because nothing seen is below."""
    needed, kept = set[str](), []
    for variable in reversed(variables):
        if variable.name not in hidden or variable.name in needed:
            needed.update(variable.parents)
            kept.append(variable)
    groups: list[tuple[set[str], set[str]]] = []
    for variable in kept:
        names, unknown = {variable.name}, hidden.intersection((*variable.parents, variable.name))
        for group in [group for group in groups if group[1] & unknown]:
            groups.remove(group)
            names, unknown = names | group[0], unknown | group[1]
        groups.append((names, unknown))
    # A cell that was set but not recorded has no mechanism to be drawn from.
    return (
        tuple(each.name for each in variables if each.name in names) for names, unknown in groups if unknown <= names
    )


class _Part:
    """Some families in some rows. Values have the axes (points, joint states, distinct rows)."""

    def __init__(self, data: Dataset, families: list[Variable], unknown: Sequence[str], rows: Ints) -> None:
        self.families, self.rows = families, rows
        states = {each.name: each.domain.size for each in families if each.name in unknown and each.domain.size}
        self.numbers = [name for name in unknown if name not in states]
        if math.prod(states.values()) > MOST_JOINT_STATES or len(self.numbers) > MOST_NUMBERS:
            raise LimitError(
                f"with priors of your own, one row can tie together {MOST_NUMBERS} unknown numbers and "
                f"{MOST_JOINT_STATES:,} joint states, and {listed(unknown)} are more"
            )
        seen = list(
            dict.fromkeys(name for each in families for name in (*each.parents, each.name) if name not in unknown)
        )
        cells = np.column_stack([data.columns[data.names.index(name)][rows] for name in seen])
        distinct, self.pattern_of, counts = np.unique(cells, axis=0, return_inverse=True, return_counts=True)
        self.counts, self.values = torch.tensor(counts, dtype=torch.float64), {}
        for name, column in zip(seen, distinct.T, strict=True):
            discrete = data.sizes[data.names.index(name)] > 0
            self.values[name] = torch.tensor(column, dtype=torch.long if discrete else torch.float64)[None, None]
        for name, grid in zip(states, np.indices(list(states.values())), strict=True):
            self.values[name] = torch.tensor(grid.reshape(1, -1, 1))
        self.shape = math.prod(states.values()), len(distinct)
        self.is_linear = not any(each.domain.is_discrete and set(each.parents) & set(self.numbers) for each in families)

    def __call__(self, mechanisms: Mapping[str, Mechanism]) -> torch.Tensor:
        """The log likelihood of each distinct row."""
        if not self.numbers:
            return self._joint(mechanisms, torch.zeros(1, 1, 1, 0))[0].logsumexp(0)
        with torch.no_grad():
            centre, root = self._start(mechanisms)
            for _ in range(1 if self.is_linear else 3):
                centre, root = self._newton_step(mechanisms, centre, root)
        centre, root = centre.detach(), root.detach()  # A trace forgets `no_grad`.
        nodes, log_weights = _quadrature(
            len(self.numbers), LINEAR_NODES if self.is_linear else NODES[len(self.numbers)]
        )
        log_volume = root.diagonal(dim1=-2, dim2=-1).log().sum(-1)
        joint = self._joint(mechanisms, _around(centre, root, nodes))
        return (joint + log_weights[:, None, None] + log_volume).logsumexp((0, 1))

    def _joint(self, mechanisms: Mapping[str, Mechanism], numbers: torch.Tensor) -> torch.Tensor:
        values = self.values | dict(zip(self.numbers, numbers.unbind(-1), strict=True))
        total = torch.zeros(len(numbers), *self.shape, dtype=torch.float64)
        for each in self.families:
            total = total + mechanisms[each.name].distribution([values[name] for name in each.parents]).log_prob(
                values[each.name]
            )
        return total

    def _start(self, mechanisms: Mapping[str, Mechanism]) -> tuple[torch.Tensor, torch.Tensor]:
        """Each unknown number's mean and deviation given its parents."""
        values, deviations = dict(self.values), []
        for each in (each for each in self.families if each.name in self.numbers):
            distribution = mechanisms[each.name].distribution([values[name] for name in each.parents])
            values[each.name] = distribution.mean.expand(1, *self.shape)
            deviations.append(distribution.stddev.expand(1, *self.shape))
        return torch.stack([values[name][0] for name in self.numbers], -1), torch.stack(deviations, -1)[0].diag_embed()

    def _newton_step(
        self, mechanisms: Mapping[str, Mechanism], centre: torch.Tensor, root: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """The mode of the parabola through points one deviation away, and a triangular root of its covariance."""
        count, pairs = len(self.numbers), list(combinations(range(len(self.numbers)), 2))
        axes = torch.eye(count, dtype=torch.float64)
        steps = torch.cat([0 * axes[:1], axes, -axes, *(axes[[one]] + axes[[other]] for one, other in pairs)])
        joint = self._joint(mechanisms, _around(centre, root, steps)).movedim(0, -1)
        middle, up, down = joint[..., :1], joint[..., 1 : 1 + count], joint[..., 1 + count : 1 + 2 * count]
        precision = (2 * middle - up - down).clamp(min=1e-3).diag_embed()
        for at, (one, other) in enumerate(pairs, 1 + 2 * count):
            mixed = up[..., one] + up[..., other] - joint[..., at] - middle[..., 0]
            precision[..., one, other] = precision[..., other, one] = mixed
        if count == 1:  # Batched linear algebra is many times slower than division.
            return centre + (root / precision)[..., 0] * (up - down) / 2, root / precision.sqrt()
        covariance, failed = torch.linalg.cholesky_ex(torch.linalg.inv_ex(precision)[0])
        covariance = torch.where(failed[..., None, None] > 0, axes, covariance)
        step = root @ covariance @ covariance.mT @ (up - down)[..., None] / 2
        return centre + step[..., 0], root @ covariance


def _around(centre: torch.Tensor, root: torch.Tensor, steps: torch.Tensor) -> torch.Tensor:
    return centre + (root * steps[:, None, None, None, :]).sum(-1)


def _quadrature(dimensions: int, count: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Nodes, and the log of their weights divided by the normal kernel that the rule assumes."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(count)
    grid = np.indices((count,) * dimensions).reshape(dimensions, -1).T
    return torch.tensor(nodes[grid]), torch.tensor((np.log(weights) + nodes**2 / 2)[grid].sum(axis=1))
