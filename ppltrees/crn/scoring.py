"""The relational network in use: edge probabilities for one table or for thousands."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch

from ppltrees.base.arrays import Bools, Floats, Ints
from ppltrees.base.errors import InputError, LimitError
from ppltrees.base.progress import report
from ppltrees.base.storage import PathLike
from ppltrees.crn.relational.network import RelationalNetwork, edge_logits
from ppltrees.crn.relational.packing import PackedTable, pack
from ppltrees.crn.weights import Model, chosen_model
from ppltrees.scm.domain import MISSING
from ppltrees.tables.columns import MAX_STATES as MAX_CODES
from ppltrees.tables.columns import binned, bins_of
from ppltrees.tables.dataset import Dataset
from ppltrees.tables.encoding import encode_table

MAX_VARIABLES = 256
MAX_STATES = 24
STATES_FOR_A_NUMBER = 4
# On a processor, a batch this small stays in the cache.
PAIRS_AT_ONCE = {"cpu": 2500, "cuda": 200_000}


def edge_probabilities(
    tables: Iterable[pd.DataFrame] | Ints, interventions: Any, *, weights: Model | PathLike | None = None
) -> list[pd.DataFrame] | Floats:
    """The probability of each edge in each table, with row as cause and column as effect. It fits no tables.

    For DataFrames, `interventions` is what `discover` takes, or a list of that with one for each table, and the
    result is a list of DataFrames. For an integer array (tables, rows, variables) with -1 for missing,
    it is a boolean array of the same shape or None, and the result is an array (tables, cause, effect).
    """
    network = chosen_model(weights, RelationalNetwork, "relational")
    if isinstance(tables, np.ndarray):
        scores = edge_scores(_packed_arrays(tables, interventions), network)
        return np.array([_probabilities(each) for each in scores]).reshape(len(tables), *tables.shape[2:] * 2)
    if isinstance(tables, pd.DataFrame | str) or not isinstance(tables, Iterable):
        raise InputError("tables is a list of DataFrames or an integer array; for one table, pass [table]")
    frames, names, packed = list(tables), [], []
    designs = interventions if isinstance(interventions, list) else [interventions] * len(frames)
    if len(designs) != len(frames):
        raise InputError(f"there are {len(frames):,} tables, but interventions lists {len(designs):,}")
    for position, (frame, design) in enumerate(zip(frames, designs, strict=True)):
        try:
            table = encode_table(frame, design)[0]
            packed.append(pack_encoded(table))
        except InputError as error:
            raise type(error)(f"tables[{position}]: {error}") from error
        names.append(table.names)
        report("reading tables", position + 1, len(frames))
    return [
        pd.DataFrame(_probabilities(scores), pd.Index(each, name="cause"), pd.Index(each, name="effect"))
        for scores, each in zip(edge_scores(packed, network), names, strict=True)
    ]


def pack_encoded(table: Dataset, exogenous: Bools | bool = False) -> PackedTable:
    """A variable that can have no cause is, to the others, one that was set in every row."""
    _check_size(len(table.names))
    columns = [
        column if size else binned(column, bins_of(name, column, STATES_FOR_A_NUMBER))
        for name, column, size in zip(table.names, table.columns, table.sizes, strict=True)
    ]
    intervened = (table.set_by | exogenous)[table.conditions.of_row]
    return _checked_states(pack(np.stack(columns, axis=1), intervened), [repr(name) for name in table.names])


@torch.no_grad()
def edge_scores(tables: Sequence[PackedTable], network: RelationalNetwork) -> list[Floats]:
    """For each table, the log-odds of each edge against the pair's having none. A constant column has no edges."""
    by_size = defaultdict(list)
    found: dict[int, Floats] = {}
    for position, table in enumerate(tables):
        by_size[table.size].append(position)
    for size, positions in by_size.items():
        at_once = max(1, PAIRS_AT_ONCE.get(next(network.parameters()).device.type, 0) // size**2)
        for start in range(0, len(positions), at_once):
            batch = positions[start : start + at_once]
            scores = network([tables[position] for position in batch])[-1].double().cpu().numpy()
            varies = np.array([tables[position].state_counts > 1 for position in batch])
            possible = varies[:, :, None] & varies[:, None] & ~np.eye(size, dtype=bool)
            found.update(zip(batch, np.where(possible, scores, -np.inf), strict=True))
            report("scoring tables", len(found), len(tables))
    return [found[position] for position in range(len(tables))]


def _probabilities(scores: Floats) -> Floats:
    return edge_logits(torch.from_numpy(scores)).sigmoid().numpy()


def _packed_arrays(codes: Ints, intervened: Any) -> list[PackedTable]:
    if codes.ndim != 3 or codes.dtype.kind not in "iub" or 0 in codes.shape[1:]:
        raise InputError(f"tables must be integers shaped (tables, rows, variables), not {codes.dtype} {codes.shape}")
    _check_size(codes.shape[2])
    if codes.size and (codes.min() < MISSING or codes.max() >= MAX_CODES):
        raise InputError(f"states in an array are numbered from 0 to {MAX_CODES - 1}, with {MISSING} for missing")
    masks = np.broadcast_to(False, codes.shape) if intervened is None else np.asarray(intervened)
    if masks.shape != codes.shape or masks.dtype != bool:
        raise InputError(f"for an array of tables, interventions is None or a boolean array of shape {codes.shape}")
    columns = [f"column {position}" for position in range(codes.shape[2])]
    return [_checked_states(pack(table, mask), columns) for table, mask in zip(codes, masks, strict=True)]


def _check_size(variables: int) -> None:
    if variables > MAX_VARIABLES:
        raise LimitError(
            f'the relational network takes {MAX_VARIABLES} variables at most, not {variables:,}; use method "bayes"'
        )


def _checked_states(table: PackedTable, names: Sequence[str]) -> PackedTable:
    counts = table.state_counts
    if counts.max() > MAX_STATES:
        raise LimitError(
            f"{names[int(counts.argmax())]} has {counts.max()} states, and the relational network takes {MAX_STATES} "
            'at most; merge some, or use method "bayes"'
        )
    return table
