"""What the user allows to be set, and the question that they want narrowed."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

from ppltrees.base.errors import InputError, unknown_name
from ppltrees.base.names import NameFinder
from ppltrees.graphs.result.census import Census
from ppltrees.scm.domain import Domain

# Names, or a mapping from each to the values that it may take, with None for any.
Settable = Sequence[str] | Mapping[str, Iterable[Any] | Domain | None] | None
# (cause, effect), or the arguments of `average_effect`.
Question = Sequence[str] | Mapping[str, Any] | None


class Effect(NamedTuple):
    """`codes` are the values of the cause that are compared, or None for any."""

    cause: int
    outcome: int
    codes: list[Any] | None


def settable_codes(census: Census, settable: Settable) -> dict[int, list[Any] | None]:
    """By default, every variable that varies and is not context."""
    finder = NameFinder(census.names)
    if settable is None:
        return {
            at: None
            for at, each in enumerate(census.columns)
            if each.varies and each.name not in census.reading.context
        }
    values = (
        settable
        if isinstance(settable, Mapping)
        else dict.fromkeys(finder.find_all(settable, "variable", "in settable"))
    )
    found: dict[int, list[Any] | None] = {}
    for name, levels in values.items():
        at = census.names.index(finder.find(name, "variable", "in settable"))
        levels = levels.states if isinstance(levels, Domain) else levels
        listed = [levels] if isinstance(levels, str) or not isinstance(levels, Iterable) else list(levels)
        found[at] = None if levels is None else [census.columns[at].domain.code(each, name) for each in listed]
    return {at: codes for at, codes in found.items() if codes != []}


def row_costs(census: Census, costs: Mapping[str, float] | None) -> dict[int, float]:
    if not isinstance(costs, Mapping | None):
        raise InputError(f"costs maps variables to the cost of one row that sets each, not {costs!r}")
    finder, found = NameFinder(census.names), dict[int, float]()
    for name, cost in (costs or {}).items():
        if not isinstance(cost, Real) or not 0 < float(cost) < float("inf"):
            raise InputError(f"the cost of setting {name!r} must be a number above 0, not {cost!r}")
        found[census.names.index(finder.find(name, "variable", "in costs"))] = float(cost)
    return found


def effect_asked(census: Census, question: Question) -> Effect:
    values = None
    if isinstance(question, Mapping):
        for key in question.keys() - {"variable", "do", "versus"}:
            raise unknown_name("part of a question", key, ("variable", "do", "versus"))
        settings = [question[key] for key in ("do", "versus") if question.get(key)]
        targets = {name for each in settings for name in (each if isinstance(each, Mapping) else [each])}
        values = [value for each in settings if isinstance(each, Mapping) for value in each.values()] or None
        ends = [*targets, question.get("variable")]
    else:
        ends = [part.strip() for part in question.split("->")] if isinstance(question, str) else list(question or ())
    if len(ends) != 2 or None in ends or ends[0] == ends[1]:
        raise InputError(
            "a question is the effect of one variable on another: (cause, effect), or "
            f'{{"variable": "Y", "do": {{"X": 1}}, "versus": {{"X": 0}}}}, not {question!r}'
        )
    cause, outcome = (
        census.names.index(NameFinder(census.names).find(name, "variable", "in the question")) for name in ends
    )
    name, domain, *_ = census.columns[cause]
    return Effect(cause, outcome, values and [domain.code(value, name) for value in values])
