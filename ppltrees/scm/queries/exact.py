"""Every joint state of the variables that are wanted, with its exact probability."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ppltrees.base.errors import LimitError
from ppltrees.scm.mechanisms.base import fits_in_a_table
from ppltrees.scm.queries.batches import Node
from ppltrees.scm.queries.elimination import Factor, cliques_of, joint_distribution
from ppltrees.scm.queries.evidence import Known, Points, log_likelihood
from ppltrees.scm.variable import Variable


class Work(NamedTuple):
    """For one row: how many points there are, and how many cells it takes to weigh them."""

    points: int
    cells: float


IMPOSSIBLE = Work(0, math.inf)


def exact_work(variables: Sequence[Variable], known: Known, wanted: Sequence[str]) -> Work:
    """IMPOSSIBLE if a variable that is not known is continuous, or if a table would pass the limit."""
    fixed = known.values()
    sizes = {each.name: each.domain.size for each in variables if each.name not in fixed}
    scopes = [_scope(each, known) for each in variables]
    factors = tuple((scope, tuple(sizes[name] for name in scope)) for scope in scopes)
    if not all(fits_in_a_table(shape) for _, shape in factors):
        return IMPOSSIBLE
    kept = tuple(name for name in wanted if name in sizes)
    try:
        cliques = cliques_of(factors, kept)
    except LimitError:
        return IMPOSSIBLE
    points = math.prod(sizes[name] for name in kept)
    return Work(points, points + sum(cells for _, cells in cliques))


def exact_points(nodes: Sequence[Node], known: Known, wanted: Sequence[str]) -> Points:
    sizes = {node.name: node.domain.size for node in nodes}
    factors, log_scale = [], np.zeros(1)
    for node in nodes:
        scope, seen = _scope(node.variable, known), node.name in known.seen
        free = scope if seen else scope[:-1]
        axes = 1 + len(free)
        grids = np.indices([1, *(sizes[name] for name in free)], sparse=True)[1:]
        values = Known(_among(known.set, node), _among(known.seen, node)).values(axes)
        values.update(zip(free, grids, strict=True))
        if seen:
            logs = log_likelihood(node, values)
            peak = np.maximum(logs.max(axis=tuple(range(1, axes)), keepdims=True), -1e300)
            cells, log_scale = np.exp(logs - peak), log_scale + peak.ravel()
        else:
            cells = node.probabilities(values, axes)
        factors.append(Factor(scope, np.broadcast_to(cells, (len(cells), *(sizes[name] for name in scope)))))
    values = known.values()
    kept = tuple(name for name in wanted if name not in values)
    probabilities, log_evidence = joint_distribution(factors, kept)
    values.update(zip(kept, (grid.reshape(1, -1) for grid in np.indices(probabilities.shape[1:])), strict=True))
    return Points(values, probabilities.reshape(len(probabilities), -1), log_evidence + log_scale)


def _scope(variable: Variable, known: Known) -> tuple[str, ...]:
    family = (*variable.parents, variable.name)
    return tuple(name for name in family if name not in known.set and not _is_code(known.seen.get(name)))


def _is_code(seen: object) -> bool:
    return isinstance(seen, int | float)


def _among(codes: Mapping[str, Any], node: Node) -> dict[str, Any]:
    return {name: codes[name] for name in (*node.variable.parents, node.name) if name in codes}
