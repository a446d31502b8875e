"""Settings of on/off inputs, as people spell them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ppltrees.base.arrays import Bits
from ppltrees.base.errors import InputError, unknown_name
from ppltrees.base.names import NameFinder
from ppltrees.scm.domain import ON_OFF

Settings = pd.DataFrame | Mapping[str, Any] | Sequence[Mapping[str, Any]]


def as_frame(settings: Settings) -> pd.DataFrame:
    """A frame from a frame, one setting, a list of settings or a mapping of columns."""
    if isinstance(settings, pd.DataFrame):
        return settings
    if isinstance(settings, Mapping | pd.Series):
        one_row = all(np.ndim(value) == 0 for value in dict(settings).values())
        return pd.DataFrame([dict(settings)] if one_row else dict(settings))
    if isinstance(settings, Sequence) and all(isinstance(row, Mapping) for row in settings):
        return pd.DataFrame(list(settings))
    raise InputError(f"settings must be a DataFrame or mappings from input to 0 or 1, not {type(settings).__name__}")


def on_off(column: "pd.Series[Any]") -> Bits:
    """A column spelled 0/1, true/false, on/off or yes/no, in any letter case."""
    values = column.to_numpy()
    if values.dtype.kind in "biuf" and ((values == 0) | (values == 1)).all():
        return values.astype(np.uint8)
    return ON_OFF.encode(column).astype(np.uint8)


def settings_matrix(settings: Settings, inputs: Sequence[str]) -> Bits:
    """(rows, inputs), matched by name in any letter case. Other columns are ignored."""
    if isinstance(settings, dict):  # One setting at a time is a hot path, and a frame is slow to build.
        row = list(map(settings.get, inputs))
        if set(map(type, row)) <= {int, bool} and set(row) <= {0, 1}:
            return np.array([row], dtype=np.uint8)
    frame = as_frame(settings)
    # A column that is exactly one input cannot also stand for another in a different letter case.
    present, wanted = set(frame.columns), set(inputs)
    spare = NameFinder(each for each in frame.columns if isinstance(each, str) and each not in wanted)
    for name in inputs:
        if name not in present and spare.get(name) is None:
            raise unknown_name("column", name, frame.columns, "in the settings, which need every input")
    columns = [name if name in present else spare.find(name) for name in inputs]
    chosen = frame[list(dict.fromkeys(columns))]
    if chosen.shape[1] != len(inputs):
        raise InputError("each input needs one column of its own, but two columns or two inputs share a name")
    matrix = np.empty((len(inputs), len(frame)), dtype=np.uint8)
    for position, (_, column) in enumerate(chosen.items()):
        matrix[position] = on_off(column)
    return matrix.T
