"""Which settings may be tried, and how to find some. Settings are (rows, inputs) codes."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ppltrees.base.arguments import distinct_names
from ppltrees.base.arrays import Bools, Floats, Ints
from ppltrees.base.errors import InputError, unknown_name
from ppltrees.studies.space import Setting, Space, distinct, setting_keys

Rule = Callable[[Setting], bool]

# A rule costs a Python call for each setting, so this many take about a second.
MOST_TRIES = 100_000
# With this many allowed settings at hand, their neighbours supply the rest.
ENOUGH = 4096
# A rule that admits this share of random settings is met by drawing more of them.
LENIENT = 1 / 8


class Rules:
    """At most one input of each `exclusive` group is on, and `allowed(setting)` is true."""

    def __init__(self, space: Space, exclusive: Iterable[Sequence[str]] = (), allowed: Rule | None = None) -> None:
        if allowed is not None and not callable(allowed):
            raise InputError(f"allowed must be a function from a setting to True or False, not {allowed!r}")
        self.space, self.allowed = space, allowed
        groups: list[Any] = list(exclusive)
        one_group = groups and all(isinstance(name, str) for name in groups)
        self.exclusive = tuple(distinct_names("exclusive input", each) for each in ([groups] if one_group else groups))
        for group in self.exclusive:
            if len(group) < 2:
                raise InputError(f"an exclusive group needs two or more inputs, not {list(group)}")
            for name in group:
                if name not in space.by_name:
                    raise unknown_name("input", name, space.names, "in an exclusive group")
                if space.by_name[name].on_state is None:
                    raise InputError(f"{name!r} has levels, and an exclusive group is of inputs that are on or off")
        self.groups = [[space.names.index(name) for name in group] for group in self.exclusive]

    def __bool__(self) -> bool:
        return bool(self.groups) or self.allowed is not None

    def permits(self, settings: Ints) -> Bools:
        permitted = np.ones(len(settings), dtype=bool)
        for group in self.groups:
            permitted &= settings[:, group].sum(axis=1) <= 1
        if self.allowed is not None:
            try:
                permitted[permitted] = [bool(self.allowed(each)) for each in self.space.settings(settings[permitted])]
            except Exception as error:
                raise InputError(f"the function given as allowed raised {error!r}") from error
        return permitted

    @cached_property
    def listed(self) -> Ints | None:
        """Every allowed setting, where there are few enough to go through."""
        sizes = self.space.sizes.tolist()
        if math.prod(sizes) > (ENOUGH if self.allowed is None else MOST_TRIES):
            return None
        every = np.arange(math.prod(sizes))[:, None] // np.cumprod([1, *sizes[:0:-1]])[::-1] % sizes
        return np.asarray(every[self.permits(every)], self.space.dtype)

    @property
    def notes(self) -> list[str]:
        """Says so if the search for allowed settings came up short."""
        if self.listed is not None or self._is_lenient or len(self._found) >= ENOUGH:
            return []
        return [f"A search found only {len(self._found):,} settings that the rule allows. It may have missed others."]

    def draw(self, count: int, random: np.random.Generator) -> Ints:
        """Random allowed settings. Where they can be listed, none is repeated until all have been drawn."""
        if self.listed is not None:
            found = self.listed
        elif self._is_lenient:
            found = self._by_chance(count, random)
            while len(found) < count:
                found = np.concatenate([found, self._by_chance(count, random)])
        else:
            found = distinct(self._found, self.vary(self._found, count, random))
        if count and not len(found):
            how = "" if self.listed is not None else f" among {MOST_TRIES:,} that were tried; list groups in exclusive="
            raise InputError(f"the rules allow no setting{how}")
        return found[np.resize(random.permutation(len(found)), count)]

    def vary(self, settings: Ints, count: int, random: np.random.Generator) -> Ints:
        """Up to `count` allowed neighbours of `settings`, some near and some far."""
        if not len(settings):
            return settings
        chance = np.geomspace(min(0.5, 1 / len(self.space)), 0.5, 4)[random.integers(4, size=(count, 1))]
        return self.mutated(settings[random.integers(len(settings), size=count)], chance, random)

    def mutated(self, settings: Ints, chance: Floats | float, random: np.random.Generator) -> Ints:
        """The settings with each input moved to another level by `chance`, less those that cannot be repaired."""
        sizes = self.space.sizes
        steps = (random.random(settings.shape) < chance) * (1 + random.random(settings.shape) * (sizes - 1)).astype(int)
        return self.repaired(((settings + steps) % sizes).astype(self.space.dtype), random)

    def repaired(self, settings: Ints, random: np.random.Generator) -> Ints:
        """The settings with one input left on in each exclusive group, less those that are still not allowed."""
        for group in self.groups:
            members = settings[:, group]
            kept = (members * (1 + random.random(members.shape))).argmax(axis=1)
            settings[:, group] = members * (kept[:, None] == np.arange(len(group)))
        return settings[self.permits(settings)]

    @property
    def extremes(self) -> Ints:
        """Every input at its first level, and every input at its last. They need not be allowed."""
        return np.array([0 * self.space.sizes, self.space.sizes - 1], self.space.dtype)

    def _by_chance(self, count: int, random: np.random.Generator) -> Ints:
        settings = random.integers(self.space.sizes, size=(count, len(self.space))).astype(self.space.dtype)
        for group in self.groups:
            settings[:, group] = random.integers(len(group) + 1, size=(count, 1)) == np.arange(len(group))
        return self.repaired(settings, random)

    @cached_property
    def _is_lenient(self) -> bool:
        return self.allowed is None or len(self._by_chance(512, np.random.default_rng(0))) >= LENIENT * 512

    @cached_property
    def _found(self) -> Ints:
        """What a strict rule allows: found among random settings, even and lopsided, and then one step at a time."""
        random, tries = np.random.default_rng(0), MOST_TRIES // 4
        lopsided = self.mutated(self.extremes[np.arange(tries) % 2], random.beta(0.3, 2, (tries, 1)), random)
        found = frontier = distinct(self._by_chance(tries, random), lopsided, self.repaired(self.extremes, random))
        inputs = np.repeat(np.arange(len(self.space)), self.space.sizes - 1)
        steps = np.concatenate([np.arange(1, size) for size in self.space.sizes])
        left = MOST_TRIES // 2
        while len(frontier) and len(found) < ENOUGH and left > 0:
            frontier = random.permutation(frontier)
            near = np.repeat(frontier[:1], len(inputs), axis=0)
            near[np.arange(len(near)), inputs] = (frontier[0, inputs] + steps) % self.space.sizes[inputs]
            near, left = near[self.permits(near)], left - len(near)
            near = near[~np.isin(setting_keys(near), setting_keys(found))]
            found, frontier = np.concatenate([found, near]), np.concatenate([frontier[1:], near])
        return found
