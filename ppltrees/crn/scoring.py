"""The relational network in use: edge probabilities for one table or for thousands."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

from ppltrees.base.arrays import Bools, Floats, Ints
from ppltrees.base.errors import InputError, LimitError
from ppltrees.base.progress import report
from ppltrees.base.storage import PathLike
from ppltrees.crn.relational.crowding import within_what_rows_show
from ppltrees.crn.relational.inputs import MOST_STATES, Inputs, dataset_of, inputs_of
from ppltrees.crn.relational.network import IMPOSSIBLE, RelationalNetwork, probabilities
from ppltrees.crn.weights import Model, chosen_model
from ppltrees.scm.domain import MISSING
from ppltrees.tables.columns import MAX_STATES
from ppltrees.tables.counts import with_amounts
from ppltrees.tables.dataset import Dataset
from ppltrees.tables.encoding import encode_table

# Time and memory grow as the square, and training saw 110 at most.
MAX_VARIABLES = 256
# On a processor, a batch this small stays in the cache.
PAIRS_AT_ONCE = {"cpu": 2500, "cuda": 200_000}
# The regressions of a batch keep about 100 bytes for each sampled cell.
CELLS_AT_ONCE = 2**21
# A table gets a further pass at each of these numbers of variables. Smaller ones have settled after one.
FURTHER_PASSES_FROM = (13,)


class TableScores(NamedTuple):
    """As the network's `Scores` for one table, with `misdeclared` for all of its conditions."""

    links: Floats
    misdeclared: Floats


def edge_probabilities(
    tables: Iterable[pd.DataFrame] | Ints,
    interventions: Any,
    *,
    conditions: Mapping[Any, Any] | None = None,
    randomized: Sequence[str] | None = None,
    confounders: bool = True,
    weights: Model | PathLike | None = None,
) -> list[pd.DataFrame] | Floats:
    """The probability of each edge in each table, with row as cause and column as effect. It fits no mechanisms.

    For DataFrames, the arguments are those of `discover`, `interventions` may be a list with one for each table, and
    the result is a list of DataFrames. For an integer array (tables, rows, variables) with -1 for missing,
    `interventions` is a boolean array of the same shape or None, and the result is an array (tables, cause, effect).
    """
    network = chosen_model(weights, RelationalNetwork, "relational")
    check_confounders(confounders)
    if isinstance(tables, np.ndarray):
        if conditions is not None or randomized is not None:
            raise InputError("conditions and randomized name columns, so they need DataFrames")
        inputs = [network_inputs(each, False, confounders, network) for each in _datasets(tables, interventions)]
        found = [_causes(each) for each in table_scores(inputs, network)]
        return np.array(found).reshape(len(tables), *tables.shape[2:] * 2)
    if isinstance(tables, pd.DataFrame | str) or not isinstance(tables, Iterable):
        raise InputError("tables is a list of DataFrames or an integer array; for one table, pass [table]")
    frames, names, inputs = list(tables), [], []
    for position, (frame, design) in enumerate(zip(frames, _designs(interventions, frames), strict=True)):
        try:
            data, reading = encode_table(frame, design, conditions=conditions, randomized=randomized)
            data = with_amounts(data)[0] if network.settings.regressions else data
            inputs.append(network_inputs(data, np.isin(data.names, reading.exogenous), confounders, network))
        except InputError as error:
            raise type(error)(f"tables[{position}]: {error}") from error
        names.append(pd.Index(data.names))
        report("reading tables", position + 1, len(frames))
    return [
        pd.DataFrame(_causes(scores), each.rename("cause"), each.rename("effect"))
        for scores, each in zip(table_scores(inputs, network), names, strict=True)
    ]


def check_confounders(confounders: object) -> None:
    if not isinstance(confounders, bool | np.bool_):
        raise InputError(f"confounders is True or False, not {confounders!r}")


def network_inputs(data: Dataset, exogenous: Bools | bool, confounders: bool, network: RelationalNetwork) -> Inputs:
    if len(data.names) > MAX_VARIABLES:
        raise LimitError(
            f"the relational network takes {MAX_VARIABLES} variables at most, not {len(data.names):,}; "
            'use method "bayes"'
        )
    return inputs_of(data, exogenous, confounders, network.settings.regressions)


@torch.no_grad()
def table_scores(tables: Sequence[Inputs], network: RelationalNetwork) -> list[TableScores]:
    """A constant column has no links."""
    found: dict[int, TableScores] = {}
    for batch in _batches(tables, next(network.parameters()).device):
        size = tables[batch[0]].size
        passes = 1 + network.settings.regressions * sum(size >= least for least in FURTHER_PASSES_FROM)
        scores = network([tables[position] for position in batch], passes)[-1]
        for position, links, of_judged in zip(batch, *(each.double().cpu().numpy() for each in scores), strict=True):
            table = tables[position]
            links[~(table.varies & table.varies[:, None]) | np.eye(size, dtype=bool)] = IMPOSSIBLE
            links = within_what_rows_show(links, table) if network.settings.regressions else links
            misdeclared, judged = np.full((table.conditions, size), IMPOSSIBLE), table.sample.judged
            misdeclared[judged] = np.where(table.varies, of_judged[: len(judged)], IMPOSSIBLE)
            found[position] = TableScores(links, misdeclared)
        report("scoring tables", len(found), len(tables))
    return [found[position] for position in range(len(tables))]


def _batches(tables: Sequence[Inputs], device: torch.device) -> Iterator[list[int]]:
    """The positions of tables with equally many variables."""
    by_size = defaultdict(list)
    for position, table in enumerate(tables):
        by_size[table.size].append(position)
    for size, positions in by_size.items():
        cells = max(tables[position].sample.forced.size for position in positions)
        at_once = max(1, min(PAIRS_AT_ONCE.get(device.type, 0) // size**2, CELLS_AT_ONCE // cells))
        yield from (positions[start : start + at_once] for start in range(0, len(positions), at_once))


def _causes(scores: TableScores) -> Floats:
    return probabilities(torch.from_numpy(scores.links))[0].numpy()


def _designs(interventions: Any, frames: list[pd.DataFrame]) -> list[Any]:
    """A list has a design for each table. A tuple of reagents' columns is one design for all."""
    designs = interventions if isinstance(interventions, list) else [interventions] * len(frames)
    if len(designs) != len(frames):
        raise InputError(f"there are {len(frames):,} tables, but interventions lists {len(designs):,}")
    return designs


def _datasets(codes: Ints, intervened: Any) -> Iterator[Dataset]:
    if codes.ndim != 3 or codes.dtype.kind not in "iub" or 0 in codes.shape[1:]:
        raise InputError(
            f"tables must be integers shaped (tables, rows, variables), not {codes.dtype} {codes.shape}; "
            "give continuous columns in DataFrames"
        )
    if codes.size and (codes.min() < MISSING or codes.max() >= MAX_STATES):
        raise InputError(f"states in an array are numbered from 0 to {MAX_STATES - 1}, with {MISSING} for missing")
    masks = np.broadcast_to(False, codes.shape) if intervened is None else np.asarray(intervened)
    if masks.shape != codes.shape or masks.dtype != bool:
        raise InputError(f"for an array of tables, interventions is None or a boolean array of shape {codes.shape}")
    for data in map(dataset_of, codes, masks):
        for column in np.flatnonzero(data.sizes > MOST_STATES):
            if (count := len(np.setdiff1d(data.columns[column], MISSING))) > MOST_STATES:
                raise LimitError(
                    f"column {column} has {count} states, and an array may have {MOST_STATES} at most; "
                    "in a DataFrame, they can be numbers or have their rarest merged"
                )
        yield data
