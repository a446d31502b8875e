"""The user's graph, reduced to what the rows can speak of, and which effects it identifies."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter

from ppltrees.base.errors import InputError

Parents = Mapping[str, tuple[str, ...]]


@dataclass(frozen=True)
class KnownGraph:
    """`declared` has every variable's parents as the user gave them, of which those in `latent` have no column.

    The rest is its latent projection (Verma and Pearl 1990; Evans 2016): a path through latent variables alone is an
    edge, and a latent variable is a root with two or more observed children.
    """

    declared: Parents
    latent: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        try:
            self.declared_order  # noqa: B018
        except CycleError as error:
            raise InputError(f"the graph has a cycle: {' -> '.join(map(repr, error.args[1]))}") from error

    @cached_property
    def declared_order(self) -> tuple[str, ...]:
        return tuple(TopologicalSorter(self.declared).static_order())

    @cached_property
    def order(self) -> tuple[str, ...]:
        """The observed variables, causes first."""
        return tuple(name for name in self.declared_order if name not in self.latent)

    @cached_property
    def parents(self) -> Parents:
        """Among the observed variables."""
        reached = self._reached
        return {
            name: tuple(each for each in reached[name] if each not in self.latent)
            for name in self.declared
            if name not in self.latent
        }

    @cached_property
    def confounders(self) -> Parents:
        """The children of each latent variable, unless another's include them all."""
        children = {name: tuple(child for child in self.order if name in self._reached[child]) for name in self.latent}
        kept: dict[str, tuple[str, ...]] = {}
        for name in sorted(children, key=lambda name: -len(children[name])):
            if len(children[name]) > 1 and not any(set(children[name]) <= set(each) for each in kept.values()):
                kept[name] = children[name]
        return kept

    @cached_property
    def _reached(self) -> Parents:
        """What reaches each variable directly, or through latent variables alone."""
        reached: dict[str, tuple[str, ...]] = {}
        for name in self.declared_order:
            above = (
                each
                for parent in self.declared[name]
                for each in (parent, *(reached[parent] if parent in self.latent else ()))
            )
            reached[name] = tuple(dict.fromkeys(above))
        return reached

    @property
    def edges(self) -> list[tuple[str, str]]:
        return [(parent, name) for name in self.order for parent in self.parents[name]]

    def unconfounded(self, names: Collection[str]) -> KnownGraph:
        """Without the edges from latent variables to these."""
        kept = {
            name: tuple(each for each in own if name not in names or each not in self.latent)
            for name, own in self.declared.items()
        }
        return KnownGraph(kept, self.latent)

    def confounders_of(self, names: Collection[str]) -> list[str]:
        return [name for name, children in self.confounders.items() if any(child in names for child in children)]

    def districts(self, among: Collection[str] | None = None) -> list[tuple[str, ...]]:
        """The sets that latent variables join, each with its causes first."""
        group = {name: {name} for name in self.order if among is None or name in among}
        for children in self.confounders.values():
            joined = {each for child in children for each in group.get(child, ())}
            group.update(dict.fromkeys(joined, joined))
        place = {name: at for at, name in enumerate(self.order)}
        return list(dict.fromkeys(tuple(sorted(each, key=place.__getitem__)) for each in group.values()))

    def ancestors(self, names: Iterable[str], among: Collection[str]) -> set[str]:
        found = {name for name in names if name in among}
        for name in reversed(self.order):
            if name in found:
                found.update(parent for parent in self.parents[name] if parent in among)
        return found

    def blanket(self, name: str) -> tuple[str, ...]:
        """The earlier variables that screen it off from the other earlier ones (Tian and Pearl 2002)."""
        if not self.confounders_of([name]):
            return self.parents[name]
        earlier = self.order[: self.order.index(name) + 1]
        district = next(each for each in self.districts(earlier) if name in each)
        return tuple(
            dict.fromkeys(each for member in district for each in (*self.parents[member], member) if each != name)
        )

    def hedge(
        self, targets: Collection[str], outcomes: Iterable[str], experiments: Iterable[Collection[str]]
    ) -> set[str]:
        """The variables whose hidden causes keep the effect from being identified, and none if it is identified.

        `experiments` has the set of targets of each condition (the gID algorithm of Lee, Correa and Bareinboim 2019).
        """
        relevant = self.ancestors(outcomes, set(self.order) - set(targets))
        for district in self.districts(relevant) if self.confounders else ():
            usable = [each for each in experiments if set(each).isdisjoint(district)] or [()]
            hedges = [self._irreducible(set(district), set(self.order) - set(each)) for each in usable]
            if all(hedges):
                return min(hedges, key=len)
        return set()

    def _irreducible(self, wanted: set[str], among: set[str]) -> set[str]:
        """What is left once `among` is cut down, by turns, to the district of `wanted` and to its ancestors."""
        while among != wanted:
            district = next(set(each) for each in self.districts(among) if wanted <= set(each))
            if (smaller := self.ancestors(wanted, district)) == among:
                return among
            among = smaller
        return set()
