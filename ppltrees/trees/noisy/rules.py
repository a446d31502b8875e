"""Which settings may be tried."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from ppltrees.base.arguments import distinct_names
from ppltrees.base.arrays import Bits, Bools
from ppltrees.base.errors import InputError, unknown_name
from ppltrees.scm.builders import parent_settings

Rule = Callable[[dict[str, int]], bool]

MOST_INPUTS_LISTED = 12
MOST_TRIES = 100_000


class Rules:
    """At most one input of each `exclusive` group is on, and `allowed(setting)` is true."""

    def __init__(self, inputs: Sequence[str], exclusive: Iterable[Sequence[str]], allowed: Rule | None) -> None:
        if allowed is not None and not callable(allowed):
            raise InputError(f"allowed must be a function from a setting to True or False, not {allowed!r}")
        self.inputs, self.allowed = tuple(inputs), allowed
        groups: list[Any] = list(exclusive)
        one_group = groups and all(isinstance(name, str) for name in groups)
        self.exclusive = tuple(
            distinct_names("exclusive input", group) for group in ([groups] if one_group else groups)
        )
        for group in self.exclusive:
            if len(group) < 2:
                raise InputError(f"an exclusive group needs two or more inputs, not {list(group)}")
            for name in group:
                if name not in self.inputs:
                    raise unknown_name("input", name, self.inputs, "in an exclusive group")
        self._groups = [[self.inputs.index(name) for name in group] for group in self.exclusive]
        self._listed: Bits | None = None
        if len(self.inputs) <= MOST_INPUTS_LISTED:
            every = parent_settings(len(self.inputs))
            self._listed = every[self.permits(every)]

    def permits(self, settings: Bits) -> Bools:
        permitted = np.ones(len(settings), dtype=bool)
        for group in self._groups:
            permitted &= settings[:, group].sum(axis=1) <= 1
        if self.allowed is not None:
            rows = settings[permitted].tolist()
            permitted[permitted] = [bool(self.allowed(dict(zip(self.inputs, row, strict=True)))) for row in rows]
        return permitted

    def draw(self, count: int, random: np.random.Generator) -> Bits:
        """Random allowed settings. Where they can be listed, none is repeated until all have been drawn."""
        found = self._found_by_chance(count, random) if self._listed is None else self._listed
        if count and not len(found):
            how = "" if self._listed is not None else f" among {MOST_TRIES:,} random ones; list groups in exclusive="
            raise InputError(f"the rules allow no setting{how}")
        return found[np.resize(random.permutation(len(found)), count)]

    def vary(self, settings: Bits, count: int, random: np.random.Generator) -> Bits:
        """Up to `count` allowed neighbours of `settings`, some near and some far."""
        if not len(settings):
            return settings
        chance = np.geomspace(min(0.5, 1 / len(self.inputs)), 0.5, 4)[random.integers(4, size=(count, 1))]
        varied = settings[random.integers(len(settings), size=count)]
        return self.repaired(varied ^ (random.random(varied.shape) < chance), random)

    def repaired(self, settings: Bits, random: np.random.Generator) -> Bits:
        """The settings with one input left on in each exclusive group, less those that are still not allowed."""
        for group in self._groups:
            members = settings[:, group]
            kept = (members * (1 + random.random(members.shape))).argmax(axis=1)
            settings[:, group] = members * (kept[:, None] == np.arange(len(group)))
        return settings[self.permits(settings)]

    def _found_by_chance(self, count: int, random: np.random.Generator) -> Bits:
        """Fair coins first. A strict rule may need settings that are mostly off or mostly on, or near one found."""
        found, size = np.empty((0, len(self.inputs)), dtype=np.uint8), max(count, 256)
        for tried in range(0, max(MOST_TRIES, size), size):
            if len(found) >= count or (len(found) >= 64 and tried >= 8 * size):
                break
            chance = 0.5 if tried < 4 * size else random.beta(0.5, 0.5, (size, 1))
            settings = (random.random((size, len(self.inputs))) < chance).astype(np.uint8)
            for group in self._groups:
                settings[:, group] = random.integers(len(group) + 1, size=(size, 1)) == np.arange(len(group))
            nearby = self.vary(found, size, random) if tried >= 4 * size else found[:0]
            found = np.concatenate([found, self.repaired(settings, random), nearby])
        return found
