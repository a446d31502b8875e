"""Inputs and their settings, as people write them and as codes: each level's position in its domain."""

import math
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ppltrees.base.arguments import distinct_names
from ppltrees.base.arrays import Bits
from ppltrees.base.errors import InputError, unknown_name
from ppltrees.base.names import NameFinder
from ppltrees.scm.domain import ON_OFF, Codes, Domain, State

Settings = pd.DataFrame | Mapping[str, Any] | Sequence[Mapping[str, Any]]
# The names of on/off inputs, or each input's levels.
Inputs = Iterable[str] | Mapping[str, Domain | Iterable[State]]
Domains = Mapping[str, Domain]


def input_domains(inputs: Inputs) -> dict[str, Domain]:
    """Each input's levels: off before on, numbers ordered by size, and text unordered unless it is `ordered`."""
    names = distinct_names("input", sorted(inputs) if isinstance(inputs, set | frozenset) else inputs)
    if not isinstance(inputs, Mapping):
        return dict.fromkeys(names, ON_OFF)
    return {name: _domain(name, inputs[name]) for name in names}


def _domain(name: str, levels: Domain | Iterable[State]) -> Domain:
    if isinstance(levels, str):
        raise InputError(f"the levels of {name!r} must be a list, not {levels!r}")
    domain = Domain.of(sorted(levels, key=str) if isinstance(levels, set | frozenset) else levels, name)
    if domain.states is None:
        raise InputError(f"input {name!r} needs a list of levels")
    if isinstance(levels, Domain):
        return domain
    if domain.on_state is not None:
        return Domain(domain.states[:: 1 if domain.on_state else -1])
    if not all(isinstance(level, Real) for level in domain.states):
        return domain
    return Domain(tuple(sorted(domain.states)), ordered=True)


def off_code(domain: Domain) -> int:
    """The level that an input has when nobody sets it: off, or else its first."""
    return 0 if domain.on_state is None else 1 - domain.on_state


def code_type(domains: Domains) -> np.dtype[Any]:
    """The smallest type that holds every input's codes."""
    return np.min_scalar_type(max((domain.size - 1 for domain in domains.values()), default=0))


def every_setting(domains: Domains) -> Codes:
    """(settings, inputs) codes, the last input fastest."""
    sizes = [domain.size for domain in domains.values()]
    rows, step = np.empty((math.prod(sizes), len(sizes)), dtype=code_type(domains)), math.prod(sizes)
    for position, size in enumerate(sizes):
        step //= size
        rows[:, position] = np.arange(len(rows)) // step % size
    return rows


def as_frame(settings: Settings) -> pd.DataFrame:
    """A frame from a frame, one setting, a list of settings or a mapping of columns."""
    if isinstance(settings, pd.DataFrame):
        return settings
    if isinstance(settings, Mapping | pd.Series):
        one_row = all(np.ndim(value) == 0 for value in dict(settings).values())
        return pd.DataFrame([dict(settings)] if one_row else dict(settings))
    if isinstance(settings, Sequence) and all(isinstance(row, Mapping) for row in settings):
        return pd.DataFrame(list(settings))
    raise InputError(f"settings must be a DataFrame or mappings from input to level, not {type(settings).__name__}")


def on_off(column: "pd.Series[Any]") -> Bits:
    """A column spelled 0/1, true/false, on/off or yes/no, in any letter case."""
    values = column.to_numpy()
    if values.dtype.kind in "biuf" and ((values == 0) | (values == 1)).all():
        return values.astype(np.uint8)
    return ON_OFF.encode(column).astype(np.uint8)


def settings_matrix(settings: Settings, inputs: Sequence[str] | Domains) -> Codes:
    """(rows, inputs) codes. Columns are matched by name in any letter case, and others are ignored."""
    domains = inputs if isinstance(inputs, Mapping) else dict.fromkeys(inputs, ON_OFF)
    if isinstance(settings, dict) and (row := _plain_row(settings, domains)) is not None:
        return row
    frame = as_frame(settings)
    # A column that is exactly one input cannot also stand for another in a different letter case.
    present = set(frame.columns)
    spare = NameFinder(each for each in frame.columns if isinstance(each, str) and each not in domains)
    for name in domains:
        if name not in present and spare.get(name) is None:
            raise unknown_name("column", name, frame.columns, "in the settings, which need every input")
    columns = [name if name in present else spare.find(name) for name in domains]
    chosen = frame[list(dict.fromkeys(columns))]
    if chosen.shape[1] != len(domains):
        raise InputError("each input needs one column of its own, but two columns or two inputs share a name")
    matrix = np.empty((len(domains), len(frame)), dtype=code_type(domains))
    for position, (domain, (_, column)) in enumerate(zip(domains.values(), chosen.items(), strict=True)):
        matrix[position] = on_off(column) if domain == ON_OFF else domain.encode(column)
    return matrix.T


def _plain_row(setting: Mapping[str, Any], domains: Domains) -> Codes | None:
    """One setting at a time is a hot path, and a frame is slow to build. None if it needs one after all."""
    row = list(map(setting.get, domains))
    kinds = set(map(type, row))
    if kinds <= {int, bool} and set(row) <= {0, 1} and list(domains.values()).count(ON_OFF) == len(row):
        return np.array([row], dtype=np.uint8)
    if kinds <= {int, bool, float, str}:
        codes = [domain.code(level, name) for (name, domain), level in zip(domains.items(), row, strict=True)]
        return np.array([codes], dtype=code_type(domains))
    return None


def completed(setting: Mapping[str, Any], domains: Domains) -> Codes:
    """The codes of one setting, in which an input that is left out is off."""
    if not isinstance(setting, Mapping | pd.Series):
        raise InputError(f"a setting maps inputs to their levels, but got {setting!r:.60}")
    finder, codes = NameFinder(domains), {name: off_code(domain) for name, domain in domains.items()}
    for spelled, level in setting.items():
        name = finder.find(spelled, "input")
        codes[name] = domains[name].code(level, name)
    return np.array(list(codes.values()), dtype=code_type(domains))


def decoded(codes: Codes, domains: Domains) -> dict[str, State]:
    """One row of codes as a setting."""
    levels = zip(domains.items(), codes.tolist(), strict=True)
    return {name: (domain.states or ())[code] for (name, domain), code in levels}


def settings_frame(codes: Codes, domains: Domains) -> pd.DataFrame:
    """The inverse of `settings_matrix`."""
    if all(domain.states == (0, 1) for domain in domains.values()):
        return pd.DataFrame(codes.astype(np.int8), columns=list(domains))
    return pd.DataFrame({name: domains[name].decode(column) for name, column in zip(domains, codes.T, strict=True)})
