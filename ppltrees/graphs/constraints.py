"""Which edges may and must be in a graph, and which directions the experiments can tell apart."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from ppltrees.base.arguments import distinct_names
from ppltrees.base.arrays import Bools, Floats, Ints
from ppltrees.base.errors import InputError
from ppltrees.base.names import NameFinder
from ppltrees.graphs.parent_sets import causal_order, from_adjacency
from ppltrees.graphs.prior import GraphPrior
from ppltrees.tables.dataset import Dataset

Edges = Iterable[tuple[str, str]]

# Fewer rows than this say next to nothing of a direction.
FEWEST_ORIENTING_ROWS = 5


@dataclass(frozen=True, eq=False)
class Constraints:
    """Each is (cause, effect). `either_way` marks the pairs that the user has no view of the direction of.

    Those that were also declared to change in the same rows are `unorientable`. `log_odds` is NaN where the user gave
    no probability of their own. `exogenous` variables have no cause at all.
    """

    allowed: Bools
    required: Bools
    either_way: Bools
    unorientable: Bools
    log_odds: Floats
    exogenous: Bools


def constraints_on(
    data: Dataset,
    exogenous: Sequence[str] = (),
    required: Edges | None = None,
    forbidden: Edges | None = None,
    tiers: Sequence[Sequence[str]] | None = None,
    prior: GraphPrior | None = None,
) -> Constraints:
    finder, size = NameFinder(data.names), len(data.names)
    stated = np.full((size, size), np.nan)
    for edge, probability in () if prior is None else prior.edges:
        stated[_positions(finder, edge, "in the prior's edges")] = probability
    must = _edge_mask(finder, required, "required") | (stated == 1)
    uncaused = np.array([name in exogenous for name in data.names])
    bans = {
        "it is also forbidden": _edge_mask(finder, forbidden, "forbidden") | (stated == 0),
        "it runs against the tiers": _against_tiers(finder, tiers),
        "a context or randomized column is never an effect": np.broadcast_to(uncaused, must.shape),
        "a variable cannot cause itself": np.eye(size, dtype=bool),
    }
    for reason, banned in bans.items():
        for cause, effect in np.argwhere(must & banned)[:1]:
            raise InputError(f"the edge {data.names[cause]!r} -> {data.names[effect]!r} is required, but {reason}")
    if causal_order(from_adjacency(must)) is None:
        raise InputError("the required edges form a cycle")
    varies = [[data.varies(variable, unless_set) for variable in range(size)] for unless_set in (False, True)]
    allowed = must | (np.outer(varies[0], varies[1]) & ~np.any(list(bans.values()), axis=0) & ~must.T)
    log_odds = np.where(allowed & ~must, logit(stated), np.nan)
    even = np.isclose(log_odds, log_odds.T, equal_nan=True)
    either_way, declared = allowed & allowed.T & even, data.set_by | data.conditions.changing(data.names)
    return Constraints(
        allowed, must, either_way, either_way & changed_alike(declared, data.conditions.sizes), log_odds, uncaused
    )


def _positions(finder: NameFinder, edge: Iterable[str], where: str) -> tuple[int, ...]:
    return tuple(finder.names.index(name) for name in finder.find_all(edge, "variable", where))


def _edge_mask(finder: NameFinder, edges: Edges | None, role: str) -> Bools:
    mask = np.zeros((len(finder.names),) * 2, dtype=bool)
    for edge in () if edges is None else edges if isinstance(edges, Iterable) else [edges]:
        if not isinstance(edge, tuple | list | np.ndarray) or len(edge) != 2:
            raise InputError(f"{role} takes a list of (cause, effect) pairs, but it holds {edge!r}")
        mask[_positions(finder, edge, f"in the {role} edges")] = True
    return mask


def _against_tiers(finder: NameFinder, tiers: Sequence[Sequence[str]] | None) -> Bools:
    """Edges from a later tier to an earlier one. A variable in no tier is free."""
    if tiers is not None and (isinstance(tiers, str) or not isinstance(tiers, Sequence)):
        raise InputError(f"tiers is a list of lists of variables, earliest first, not {tiers!r}")
    groups = [finder.find_all(tier, "variable", "in tiers") for tier in tiers or []]
    distinct_names("tiered variable", [name for group in groups for name in group])
    ranks = {name: rank for rank, group in enumerate(groups) for name in group}
    rank = np.array([ranks.get(name, np.nan) for name in finder.names])
    return rank[:, None] > rank


def changed_alike(changed: Bools, rows: Ints) -> Bools:
    """Pairs with too few rows in which one was changed and the other was not. `changed` is (conditions, variables)."""
    only_first = (changed.T * rows.astype(np.float64)) @ ~changed
    return np.asarray(only_first + only_first.T < FEWEST_ORIENTING_ROWS)
