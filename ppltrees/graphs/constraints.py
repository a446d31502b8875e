"""Which edges may and must be in a graph, and which directions the experiments can tell apart."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ppltrees.base.arguments import distinct_names
from ppltrees.base.arrays import Bools
from ppltrees.base.errors import InputError, LimitError
from ppltrees.base.names import NameFinder
from ppltrees.graphs.parent_sets import causal_order, from_adjacency
from ppltrees.graphs.prior import MAX_FAMILY_CELLS, MAX_PARENTS
from ppltrees.tables.encoded import EncodedTable

Edges = Iterable[tuple[str, str]]

FEWEST_ORIENTING_ROWS = 5


@dataclass(frozen=True, eq=False)
class Constraints:
    """Each is (cause, effect). `unorientable` marks pairs that may point either way and were set in the same rows."""

    allowed: Bools
    required: Bools
    unorientable: Bools


def constraints_on(
    table: EncodedTable,
    context: Sequence[str] = (),
    required: Edges | None = None,
    forbidden: Edges | None = None,
    tiers: Sequence[Sequence[str]] | None = None,
) -> Constraints:
    finder = NameFinder(table.names)
    must = _edge_mask(finder, required, "required")
    bans = {
        "it is also forbidden": _edge_mask(finder, forbidden, "forbidden"),
        "it runs against the tiers": _against_tiers(finder, tiers),
        "context is never an effect": np.broadcast_to([name in context for name in table.names], must.shape),
        "a variable cannot cause itself": np.eye(len(must), dtype=bool),
    }
    for reason, banned in bans.items():
        for cause, effect in np.argwhere(must & banned)[:1]:
            raise InputError(f"the edge {table.names[cause]!r} -> {table.names[effect]!r} is required, but {reason}")
    _check_required(table, must)
    informative = np.outer(table.varying(), table.varying(unless_set=True))
    allowed = must | (informative & ~np.any(list(bans.values()), axis=0) & ~must.T)
    return Constraints(allowed, must, allowed & allowed.T & _set_alike(table.intervened))


def _edge_mask(finder: NameFinder, edges: Edges | None, role: str) -> Bools:
    mask = np.zeros((len(finder.names),) * 2, dtype=bool)
    position = {name: at for at, name in enumerate(finder.names)}
    for edge in () if edges is None else edges if isinstance(edges, Iterable) else [edges]:
        if not isinstance(edge, tuple | list | np.ndarray) or len(edge) != 2:
            raise InputError(f"{role} takes a list of (cause, effect) pairs, but it holds {edge!r}")
        cause, effect = finder.find_all(edge, "variable", f"in the {role} edges")
        mask[position[cause], position[effect]] = True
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


def _check_required(table: EncodedTable, required: Bools) -> None:
    for child, name in enumerate(table.names):
        parents = table.sizes[required[:, child]].tolist()
        if len(parents) > MAX_PARENTS or math.prod(parents) * table.sizes[child] > MAX_FAMILY_CELLS:
            raise LimitError(
                f"{name!r} is required to have {len(parents)} parents; "
                f"the limits are {MAX_PARENTS} parents and a table of {MAX_FAMILY_CELLS:,} cells"
            )
    if causal_order(from_adjacency(required)) is None:
        raise InputError("the required edges form a cycle")


def _set_alike(intervened: Bools) -> Bools:
    """Pairs with too few rows in which one was set and the other was not."""
    packed = np.packbits(intervened[intervened.any(axis=1)], axis=0).T.copy()
    apart = np.array([np.bitwise_count(packed ^ rows).sum(axis=1) for rows in packed])
    return apart < FEWEST_ORIENTING_ROWS
