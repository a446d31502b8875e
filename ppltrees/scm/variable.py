"""One variable of a causal model: its domain, its parents and its mechanism."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ppltrees.base.arguments import distinct_names
from ppltrees.base.arrays import Floats
from ppltrees.base.errors import InputError
from ppltrees.scm.domain import Domain, State
from ppltrees.scm.mechanisms.base import (
    DiscreteMechanism,
    Mechanism,
    MechanismPosterior,
    check_table_size,
    fits_in_a_table,
)
from ppltrees.scm.mechanisms.formula import Formula
from ppltrees.scm.mechanisms.table import Table


@dataclass(frozen=True, eq=False, init=False)
class Variable:
    """Plain states stand for a domain, and an array for a table.

    `mechanism` is None only for a tree's input whose rate is unknown. In a posterior's draws it may be a posterior.
    """

    name: str
    domain: Domain
    parents: tuple[str, ...]
    mechanism: Mechanism | MechanismPosterior | Formula | None
    latent: bool
    # Each parent's number of states, once the variable is in a model.
    parent_sizes: tuple[int, ...] = field(repr=False)

    def __init__(
        self,
        name: str,
        domain: Domain | Iterable[State],
        parents: Sequence[str],
        mechanism: Mechanism | MechanismPosterior | Formula | ArrayLike | None,
        latent: bool = False,
        parent_sizes: tuple[int, ...] = (),
    ) -> None:
        if not isinstance(mechanism, Mechanism | MechanismPosterior | Formula | None):
            mechanism = Table(as_probabilities(name, mechanism))
        plain = {"domain": Domain.of(domain, name), "parents": distinct_names("parent", parents)}
        vars(self).update(plain, name=name, mechanism=mechanism, latent=latent, parent_sizes=parent_sizes)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Variable) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def _identity(self) -> tuple[object, ...]:
        return self.name, repr(self.domain), self.parents, self.latent, self.mechanism

    @property
    def states(self) -> tuple[State, ...]:
        """Empty for a continuous variable."""
        return self.domain.states or ()

    @cached_property
    def table(self) -> Floats | None:
        """An axis for each parent, then one for the states. None if the mechanism is unknown or cannot be tabulated."""
        if isinstance(self.mechanism, Table):
            return self.mechanism.cells
        if isinstance(self.mechanism, DiscreteMechanism) and fits_in_a_table((*self.parent_sizes, self.domain.size)):
            return self.mechanism.table(self.parent_sizes)
        return None

    def known_mechanism(self) -> Mechanism:
        if not isinstance(self.mechanism, Mechanism):
            raise InputError(
                f"this needs the rate of input {self.name!r}, which is unknown; "
                "set the input with do, or give its rate (with_inputs, or --rate on the command line)"
            )
        return self.mechanism

    def known_table(self) -> Floats:
        if self.table is None:
            self.known_mechanism()
            check_table_size(self.name, (*self.parent_sizes, self.domain.size))
        assert self.table is not None
        return self.table

    def index_of(self, state: object) -> int:
        """A state's position. Text such as "1" also finds the state 1, as a command line needs."""
        return int(self.domain.code(state, self.name))

    def bound(self, domains: Mapping[str, Domain]) -> Variable:
        """The variable as a model holds it, checked against its domains. A posterior gives way to its mean."""
        parents = {parent: domains[parent] for parent in self.parents}
        if self.mechanism is None and parents:
            raise InputError(f"{self.name!r} has parents but no table")
        mechanism = self.mechanism.mean() if isinstance(self.mechanism, MechanismPosterior) else self.mechanism
        mechanism = None if mechanism is None else mechanism.bound(self.name, self.domain, parents)
        sizes = tuple(domain.size for domain in parents.values())
        return Variable(self.name, self.domain, self.parents, mechanism, self.latent, sizes)


def as_probabilities(name: str, table: ArrayLike) -> Floats:
    try:
        return np.array(table, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"the table of {name!r} is not a rectangular array of numbers") from error
