"""A model as a plain sequence of variables, which is how a posterior holds each of its draws.

The variables may come in any order. Tables have an axis for each parent, as `Variable.bound` leaves them.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ppltrees.base.errors import InputError
from ppltrees.scm.domain import Codes
from ppltrees.scm.interventions import Intervention
from ppltrees.scm.mechanisms.base import MechanismPosterior
from ppltrees.scm.variable import Variable

Draw = Sequence[Variable]


class PolicyCycleError(InputError):
    """A policy reads a variable that its own target causes."""


def by_name(draw: Draw, intervention: Intervention | None = None) -> dict[str, Variable]:
    """The variables, with the intervention's policies in place of their targets."""
    return {variable.name: variable for variable in draw} | (intervention.policies if intervention else {})


def ancestry(variables: Mapping[str, Variable], names: Iterable[str], cut: Collection[str] = ()) -> list[Variable]:
    """`names` and all that causes them, causes first, leaving out those in `cut` and not looking above them."""
    found: dict[str, Variable] = {}
    entered, stack = set(), [(name, False) for name in names][::-1]
    while stack:
        name, finished = stack.pop()
        if finished:
            found[name] = variables[name]
        elif name not in found and name not in cut:
            if name in entered:
                raise PolicyCycleError(f"a policy makes {name!r} a cause of itself; it can read only what comes before")
            entered.add(name)
            stack.append((name, True))
            stack.extend((parent, False) for parent in variables[name].parents if parent not in found)
    return list(found.values())


def descendants(ordered: Iterable[Variable], causes: Iterable[str]) -> set[str]:
    """`causes` and all that they cause, among variables that come causes first."""
    reached = set(causes)
    for variable in ordered:
        if not reached.isdisjoint(variable.parents):
            reached.add(variable.name)
    return reached


def concrete(draw: Draw, random: np.random.Generator) -> list[Variable]:
    """The draw with parameters drawn from each mechanism's posterior."""
    return [
        replace(each, mechanism=each.mechanism.draw(random)) if isinstance(each.mechanism, MechanismPosterior) else each
        for each in draw
    ]


def simulate(draw: Draw, rows: int, intervention: Intervention, random: np.random.Generator) -> dict[str, Codes]:
    """Codes for every variable, with NumPy alone. All rows share one draw of the parameters."""
    variables = by_name(concrete(draw, random), intervention)
    columns = {name: np.full(rows, code) for name, code in intervention.values.items()}
    for variable in ancestry(variables, variables, cut=intervention.values):
        parents = [columns[parent] for parent in variable.parents]
        columns[variable.name] = variable.known_mechanism().quantile(random.random(rows), parents)
    return {name: columns[name] for name in variables}
