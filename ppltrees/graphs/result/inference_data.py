"""A posterior as ArviZ takes it."""

from typing import Any

import numpy as np

from ppltrees.base.arrays import Floats, Ints
from ppltrees.graphs.draws import GraphDraws
from ppltrees.graphs.fitting.fitter import TableFitter
from ppltrees.graphs.fitting.mechanisms import cell_indices
from ppltrees.graphs.parent_sets import NO_PARENT, distinct_families, members

LEAST_EDGE_PROBABILITY = 0.01
MOST_ROWS = 10_000


def inference_data(draws: GraphDraws, fitter: TableFitter) -> Any:
    table, graphs = fitter.table, draws.graphs
    causes, effects = np.nonzero(draws.edge_probabilities >= LEAST_EDGE_PROBABILITY)
    held = np.zeros((*graphs.shape[:2], len(causes)))
    for edge, (cause, effect) in enumerate(zip(causes, effects, strict=True)):
        held[..., edge] = (graphs[:, :, effect] == cause).any(axis=-1)
    labels = [f"{table.names[cause]} -> {table.names[effect]}" for cause, effect in zip(causes, effects, strict=True)]
    # Which rows are scored depends on the table alone, so that two posteriors of one table can be compared.
    complete = np.flatnonzero((table.codes >= 0).all(axis=1))
    rows = np.sort(np.random.default_rng(0).permutation(complete)[:MOST_ROWS])
    likelihood = _row_log_likelihoods(fitter, rows).reshape(*graphs.shape[:2], len(rows))
    import arviz
    import xarray

    axes, coordinates = ("chain", "draw"), {"chain": range(graphs.shape[0]), "draw": range(graphs.shape[1])}
    posterior: dict[str, Any] = {"edge_count": (axes, (graphs != NO_PARENT).sum(axis=(2, 3)).astype(float))}
    if labels:
        posterior["has_edge"] = ((*axes, "edge"), held)
    groups = {"posterior": xarray.Dataset(posterior, {**coordinates, "edge": labels})}
    if len(rows):
        groups["log_likelihood"] = xarray.Dataset({"rows": ((*axes, "row"), likelihood)}, {**coordinates, "row": rows})
    tree = xarray.DataTree.from_dict(groups)
    return arviz.from_datatree(tree) if hasattr(arviz, "from_datatree") else tree  # ArviZ 1 takes the tree itself.


def _row_log_likelihoods(fitter: TableFitter, rows: Ints) -> Floats:
    """(draws, rows), under each draw's graph and a draw of its tables. A cell that was set counts for nothing."""
    table, random = fitter.table, np.random.default_rng(fitter.seed)
    columns, total = np.ascontiguousarray(table.codes[rows].T), np.zeros((len(fitter.graphs), len(rows)))
    children, parents, positions = distinct_families(fitter.graphs)
    completions = np.array([fitter.completion_of(draw) for draw in range(len(total))])
    for family, child in enumerate(children.tolist()):
        causes, holds = members(parents[family]), positions[:, child] == family
        cells = np.where(table.intervened[rows, child], -1, cell_indices(table.sizes, columns, (*causes, child)))
        for completion in np.unique(completions[holds]).tolist():
            draws = np.flatnonzero(holds & (completions == completion))
            tables = fitter.posterior(child, causes, completion).draw(len(draws), random).reshape(len(draws), -1)
            for draw, logs in zip(draws, np.pad(np.log(tables), ((0, 0), (0, 1))), strict=True):
                total[draw] += logs[cells]
    return total
