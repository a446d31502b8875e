"""A model's variables and the graph over them: all that inference and sampling need to know of it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from graphlib import CycleError, TopologicalSorter
from types import MappingProxyType

from ppltrees.base.arguments import distinct_names
from ppltrees.base.arrays import Floats
from ppltrees.base.errors import InputError, unknown_name
from ppltrees.scm.domain import Domain, State
from ppltrees.scm.variable import Variable


class Structure:
    """Checked variables in an acyclic graph. `Network` adds the questions that a user asks."""

    def __init__(self, variables: Iterable[Variable]) -> None:
        declared = list(variables)
        if not declared or not all(isinstance(variable, Variable) for variable in declared):
            raise InputError("a model needs one or more variables, made with binary, categorical, linear or a gate")
        names = distinct_names("variable", [variable.name for variable in declared])
        domains = {variable.name: variable.domain for variable in declared}
        for variable in declared:
            for parent in variable.parents:
                if parent not in domains:
                    raise unknown_name("parent", parent, names, f"of {variable.name!r}")
        try:
            order = tuple(TopologicalSorter({each.name: each.parents for each in declared}).static_order())
        except CycleError as error:
            raise InputError(f"the graph has a cycle: {' -> '.join(map(repr, error.args[1]))}") from error
        self._variables = {each.name: each.bound(domains) for each in declared}
        self._domains = domains
        self.names: tuple[str, ...] = names
        self.causal_order: tuple[str, ...] = order

    @property
    def variables(self) -> Mapping[str, Variable]:
        """Each variable, by name."""
        return MappingProxyType(self._variables)

    @property
    def variable_domains(self) -> Mapping[str, Domain]:
        return MappingProxyType(self._domains)

    @property
    def edges(self) -> list[tuple[str, str]]:
        """(cause, effect) pairs."""
        return [(parent, each.name) for each in self._variables.values() for parent in each.parents]

    @property
    def observed(self) -> tuple[str, ...]:
        """The names of the variables that are not latent."""
        return tuple(name for name, variable in self._variables.items() if not variable.latent)

    def variable(self, name: str) -> Variable:
        """One variable, or an error that offers the nearest name."""
        if not isinstance(name, str) or name not in self._variables:
            raise unknown_name("variable", name, self.names)
        return self._variables[name]

    def state_indices(self, assignment: Mapping[str, State] | None) -> dict[str, int]:
        """A `do` or `given` mapping, validated, with each state replaced by its position."""
        if assignment is not None and not isinstance(assignment, Mapping):
            raise InputError(f"do and given map each variable to a state, but got {assignment!r}")
        return {name: self.variable(name).index_of(state) for name, state in (assignment or {}).items()}

    def ancestors(self, names: Iterable[str], cut: Iterable[str] = ()) -> list[str]:
        """`names` and all that causes them, in causal order, not looking above the variables in `cut`."""
        needed, intervened = set(names), set(cut)
        for name in reversed(self.causal_order):
            if name in needed and name not in intervened:
                needed.update(self._variables[name].parents)
        return [name for name in self.causal_order if name in needed]

    def batched_tables(self) -> dict[str, Floats]:
        """The known tables with a leading axis of one draw, as `scm.queries.elimination` takes them."""
        return {name: each.table[None] for name, each in self._variables.items() if each.table is not None}
