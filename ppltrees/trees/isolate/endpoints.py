"""The failing and the passing setting as people write them, and the levels that they imply."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import pandas as pd

from ppltrees.base.errors import InputError
from ppltrees.scm.domain import ON_OFF, Domain
from ppltrees.scm.trees.settings import Inputs, input_domains

# Each input's level, or the names of the inputs that are on.
Written = Mapping[str, Any] | Iterable[str]

_OFF_FOR = {"on": "off", "yes": "no", "true": "false", "1": "0"}
OPPOSITES = _OFF_FOR | {off: on for on, off in _OFF_FOR.items()}


def read_endpoints(
    failing: Written, passing: Written | None, inputs: Inputs | None
) -> tuple[dict[str, Domain], dict[str, Any], dict[str, Any]]:
    """Each input's levels, and the two settings. `inputs` need list only those whose levels the two do not show."""
    bad, good = _as_mapping("failing", failing), _as_mapping("passing", {} if passing is None else passing)
    domains = {} if inputs is None else input_domains(inputs)
    for name, level in bad.items():
        if isinstance(level, Domain):  # Short for a bisection from the first level to the last.
            domains[name], bad[name] = level, (level.states or (None,))[-1]
    if inputs is None or isinstance(inputs, Mapping):
        domains = {name: domains.get(name) or _levels(name, bad, good) for name in bad | good} | domains
    return domains, bad, good


def _as_mapping(role: str, setting: Any) -> dict[str, Any]:
    if isinstance(setting, pd.DataFrame) and len(setting) == 1:
        setting = setting.to_dict("records")[0]
    if isinstance(setting, Mapping | pd.Series):
        return dict(setting)
    if isinstance(setting, str | pd.DataFrame) or not isinstance(setting, Iterable):
        raise InputError(f"{role} maps each input to its level, or lists those that are on, but got {setting!r:.60}")
    return dict.fromkeys(input_domains(setting), 1)


def _levels(name: str, failing: Mapping[str, Any], passing: Mapping[str, Any]) -> Domain:
    """The levels of an input that is known only by its values, the passing one first."""
    seen = [(Domain.of([each[name]], name).states or ())[0] for each in (passing, failing) if name in each]
    levels = list(dict.fromkeys(seen))
    if all(type(level) is int and level in (0, 1) for level in levels):
        return ON_OFF
    if len(levels) == 1:
        if isinstance(level := levels[0], bool):
            levels.append(not level)
        elif isinstance(level, str) and level.casefold() in OPPOSITES:
            levels.append(OPPOSITES[level.casefold()])
        elif len(seen) == 1 and isinstance(level, Real):
            levels = list(dict.fromkeys([type(level)(0), level]))
        elif len(seen) == 1:
            other = "failing" if name in passing else "passing"
            raise InputError(f"{name!r} is {level!r}, which has no off; give its level in {other} too")
    return Domain.of(levels, name)
