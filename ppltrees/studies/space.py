"""A study's inputs with their domains, and the three forms of a setting: values by name, codes and stored text."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ppltrees.base.arguments import distinct_names
from ppltrees.base.arrays import Bools, Ints
from ppltrees.base.errors import InputError, unknown_name
from ppltrees.base.names import NameFinder
from ppltrees.scm.domain import ON_OFF, Domain
from ppltrees.scm.trees.settings import Inputs, Settings, as_frame, input_domains, settings_matrix

Setting = dict[str, Any]
# As a journal holds a setting: a digit for each input's code, with commas between if some input has over ten levels.
# A setting that leaves variables alone is stored as it is.
Stored = str | Setting

MOST_INPUTS_SHOWN = 40


@dataclass(frozen=True)
class Space:
    """A setting gives every input one of its levels. In a `partial` space it names only the inputs that it sets."""

    names: tuple[str, ...]
    domains: tuple[Domain, ...]
    partial: bool = False

    @classmethod
    def of(cls, inputs: Inputs | Space, partial: bool = False) -> Space:
        """Levels that are all numbers are ordered, and text is not."""
        if isinstance(inputs, Space):
            return inputs
        if partial and isinstance(inputs, Mapping):
            domains = {name: Domain.of(inputs[name], name) for name in distinct_names("input", inputs)}
        else:
            domains = {name: _off_first(domain) for name, domain in input_domains(inputs).items()}
        if not domains:
            raise InputError("there are no inputs; name one or more")
        return cls(tuple(domains), tuple(domains.values()), partial)

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def by_name(self) -> dict[str, Domain]:
        return dict(zip(self.names, self.domains, strict=True))

    @cached_property
    def sizes(self) -> Ints:
        return np.array([domain.size for domain in self.domains])

    @cached_property
    def switches(self) -> Bools:
        """Which inputs are on or off. For those, the code 1 is on."""
        return np.array([domain.on_state == 1 for domain in self.domains])

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        return np.min_scalar_type(int(self.sizes.max()))

    def encode(self, settings: Settings) -> Ints:
        """(rows, inputs) codes. Columns are matched by name in any letter case, and others are ignored."""
        if isinstance(settings, pd.DataFrame):
            respelled = {
                column: _as_levels(domain, settings[column])
                for column, domain in zip(self.columns_in(settings), self.domains, strict=True)
                if isinstance((domain.states or (0,))[0], str) and pd.api.types.is_numeric_dtype(settings[column])
            }
            settings = settings.assign(**respelled) if respelled else settings
        return settings_matrix(settings, self.by_name).astype(self.dtype)

    def columns_in(self, frame: pd.DataFrame) -> list[str]:
        """Each input's column. One that is exactly an input cannot also stand for another in a different case."""
        present = set(frame.columns)
        spare = NameFinder(each for each in frame.columns if isinstance(each, str) and each not in self.by_name)
        for name in self.names:
            if name not in present and spare.get(name) is None:
                raise unknown_name("column", name, frame.columns, "in the settings, which need every input")
        return [name if name in present else spare.find(name) for name in self.names]

    def decode(self, codes: Ints) -> pd.DataFrame:
        if self._is_plain:
            return pd.DataFrame(codes.astype(np.int64), columns=list(self.names))
        return pd.DataFrame(self.settings(codes), columns=list(self.names))

    def settings(self, codes: Ints) -> list[Setting]:
        rows = codes.tolist()
        if not self._is_plain:
            states = [domain.states or () for domain in self.domains]
            rows = [[levels[code] for levels, code in zip(states, row, strict=True)] for row in rows]
        return [dict(zip(self.names, row, strict=True)) for row in rows]

    def store(self, settings: Settings | Ints) -> list[Stored]:
        """From settings in any form, or from their codes."""
        if self.partial:
            several = isinstance(settings, Sequence) and all(isinstance(each, Mapping) for each in settings)
            rows: Any = settings if several else [settings] if isinstance(settings, Mapping) else self._rows(settings)
            return [self._checked(row) for row in rows]
        codes = settings if isinstance(settings, np.ndarray) else self.encode(settings)
        if self._needs_commas:
            return [",".join(map(str, row)) for row in codes.tolist()]
        text = (codes.astype(np.uint8) + ord("0")).tobytes().decode()
        return [text[start : start + len(self)] for start in range(0, len(text), len(self))]

    def stored_codes(self, stored: Sequence[Any]) -> Ints:
        if self._needs_commas:
            return np.array([each.split(",") for each in stored], np.int64).astype(self.dtype).reshape(-1, len(self))
        return np.frombuffer("".join(stored).encode(), np.uint8).reshape(-1, len(self)) - np.uint8(ord("0"))

    def stored_settings(self, stored: Sequence[Any]) -> list[Setting]:
        return [dict(each) for each in stored] if self.partial else self.settings(self.stored_codes(stored))

    def stored_frame(self, stored: Sequence[Any]) -> pd.DataFrame:
        """A cell is blank where a setting leaves the input alone."""
        if self.partial:
            return pd.DataFrame(list(stored), columns=list(self.names), dtype=object).infer_objects()
        return self.decode(self.stored_codes(stored))

    def holds(self, stored: Stored) -> bool:
        """Whether this could have come from `store`."""
        if not isinstance(stored, str):
            return self.partial and (self == OPEN or stored.keys() <= self.by_name.keys())
        if self._is_plain:
            return len(stored) == len(self) and not stored.strip("01")
        codes = stored.split(",") if self._needs_commas else stored
        fitting = (code.isdecimal() and int(code) < size for code, size in zip(codes, self.sizes, strict=True))
        return not self.partial and len(codes) == len(self) and all(fitting)

    def shown(self, setting: Mapping[str, Any]) -> str:
        """A setting for a message, of bounded length."""
        if len(setting) <= MOST_INPUTS_SHOWN:
            return str(dict(setting))
        usual = pd.Series(list(setting.values()), dtype=object).value_counts().index[0]
        others = [pair for pair in setting.items() if pair[1] != usual]
        rest = f" and {len(others) - MOST_INPUTS_SHOWN:,} more" if len(others) > MOST_INPUTS_SHOWN else ""
        return f"{dict(others[:MOST_INPUTS_SHOWN])}{rest}, with all other inputs {usual}"

    @cached_property
    def _is_plain(self) -> bool:
        """Whether every value is its own code, 0 or 1."""
        return not self.partial and all(each is ON_OFF or repr(each) == repr(ON_OFF) for each in self.domains)

    @cached_property
    def _needs_commas(self) -> bool:
        return bool(self.sizes.max() > 10)

    def _rows(self, table: Any) -> list[Setting]:
        frame = as_frame(table)
        chosen = frame[self.columns_in(frame)].set_axis(list(self.names), axis=1).astype(object)
        return [{str(name): cell for name, cell in row.items() if pd.notna(cell)} for row in chosen.to_dict("records")]

    def _checked(self, setting: Mapping[str, Any]) -> Setting:
        """A partial setting with each value as its domain spells it, in the order of the inputs."""
        if self == OPEN:
            return dict(setting)
        for name in setting.keys() - self.by_name.keys():
            raise unknown_name("input", name, self.names)
        codes = {name: domain.code(setting[name], name) for name, domain in self.by_name.items() if name in setting}
        states = {name: self.by_name[name].states for name in codes}
        return {name: levels[code] if (levels := states[name]) else code for name, code in codes.items()}


# For a system whose variables are not known before it runs: a setting may name anything.
OPEN = Space((), (), partial=True)


def _off_first(domain: Domain) -> Domain:
    return Domain((domain.states or ())[::-1]) if domain.on_state == 0 else domain


def _as_levels(domain: Domain, column: pd.Series[Any]) -> pd.Series[Any]:
    """A spreadsheet turns the level "1.10" into the number 1.1, which finds it again if no other level does that."""
    states = domain.states or ()
    numbers = pd.to_numeric(pd.Series(states, index=states), errors="coerce").dropna()
    if len(alike := numbers[numbers.duplicated(keep=False) & numbers.isin(column)]):
        levels = " and ".join(map(repr, alike.index[:2]))
        raise InputError(f"column {column.name!r} holds numbers, which cannot tell the levels {levels} apart")
    texts = dict(zip(numbers, numbers.index, strict=True))
    return column.astype(object).map(lambda cell: texts.get(cell, cell))


def setting_keys(codes: Ints) -> Any:
    """One sortable value for each row."""
    rows = np.ascontiguousarray(codes if codes.shape[1] else np.zeros((len(codes), 1), np.uint8))
    return rows.view(f"V{rows.shape[1] * rows.itemsize}").ravel()


def distinct(*settings: Ints) -> Ints:
    """The different rows among these codes, sorted."""
    joined = np.concatenate(settings)
    return joined[np.unique(setting_keys(joined), return_index=True)[1]]
