"""What is done to a system: for each target a value, a distribution, a mechanism, or a change of unknown form."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any

import numpy as np
import pandas as pd

from ppltrees.base.arguments import distinct_names
from ppltrees.base.errors import InputError, unknown_name
from ppltrees.scm.builders import linear
from ppltrees.scm.domain import Domain
from ppltrees.scm.mechanisms.base import DiscreteMechanism, check_table_size
from ppltrees.scm.mechanisms.choice import NumberChoice, StateChoice
from ppltrees.scm.mechanisms.table import SUM_TOLERANCE
from ppltrees.scm.variable import Variable, as_probabilities

# A continuous distribution other than the normal is drawn from this many evenly spaced quantiles.
QUANTILES = 256


class Recorded(Enum):
    """A change that a table of experiments reports, without the mechanism behind it."""

    SET = "cut off from its causes, and set to the value in its cell"
    CHANGED = "changed in an unknown way"


# A code, a variable that takes the target's place (a distribution if it has no parents, else a policy), or a record.
Change = int | float | Variable | Recorded


@dataclass(frozen=True)
class Intervention:
    """With `unknown_targets`, it is expected to change some variables that are not named."""

    changes: Mapping[str, Change] = field(default_factory=dict)
    unknown_targets: bool = False

    @classmethod
    def setting(cls, *names: str) -> Intervention:
        return cls(dict.fromkeys(names, Recorded.SET))

    @property
    def hard(self) -> tuple[str, ...]:
        """The targets whose own mechanism is replaced."""
        return tuple(name for name, change in self.changes.items() if change is not Recorded.CHANGED)

    @property
    def soft(self) -> tuple[str, ...]:
        return tuple(name for name, change in self.changes.items() if change is Recorded.CHANGED)

    @property
    def values(self) -> dict[str, int | float]:
        """The code of each target that is set to one value."""
        return {name: change for name, change in self.changes.items() if not isinstance(change, Variable | Recorded)}

    @property
    def policies(self) -> dict[str, Variable]:
        """The variable that replaces each target that is drawn at random or follows a policy."""
        return {name: change for name, change in self.changes.items() if isinstance(change, Variable)}

    def __bool__(self) -> bool:
        return bool(self.changes) or self.unknown_targets

    def __or__(self, other: Intervention) -> Intervention:
        """Both at once. Setting a variable overrides changing it."""
        hard = {name: self.changes[name] for name in self.hard}
        return Intervention({**self.changes, **other.changes, **hard}, self.unknown_targets or other.unknown_targets)


# For each target: a value, a mapping from values to probabilities, a torch distribution, or a variable as its policy.
Do = Mapping[str, Any] | Intervention | None


def soft(*targets: str) -> Intervention:
    """A condition that changes how its targets follow their causes. With no targets, they are to be found."""
    return Intervention(dict.fromkeys(distinct_names("target", targets), Recorded.CHANGED), not targets)


def resolved(do: Do, domains: Mapping[str, Domain]) -> Intervention:
    """A user's `do`, checked against a model's variables: each change is then a code or a variable."""
    if isinstance(do, Intervention):
        if any(isinstance(change, Recorded) for change in do.changes.values()) or do.unknown_targets:
            raise InputError("do needs to know what is done: give a value, a distribution or a policy")
        return do
    return Intervention({name: _change(name, how, domains) for name, how in assignments("do", do, domains).items()})


def assignments(role: str, given: Any, domains: Mapping[str, Domain]) -> dict[str, Any]:
    """A mapping or a table's row whose names are all known."""
    if not isinstance(given, Mapping | pd.Series | None):
        raise InputError(f"{role} maps each variable to a state, but got {given!r}")
    pairs = {} if given is None else dict(given)
    for name in pairs:
        if name not in domains:
            raise unknown_name("variable", name, domains)
    return pairs


def policy_from_table(rule: pd.DataFrame, domains: Mapping[str, Domain]) -> Variable:
    """The policy that sets the last column's variable, for each setting of the others, to the value in that row.

    A further column called "probability" makes each row one of several choices.
    """
    weighted = rule.columns[-1] == "probability" and "probability" not in domains
    *parents, name = assignments("a policy", dict.fromkeys(rule.columns[: -1 if weighted else None]), domains)
    shape = [domains[parent].size for parent in parents]
    choices, values = pd.factorize(domains[name].encode(rule[name]))
    check_table_size(name, [*shape, len(values)])
    table = np.zeros((*shape, len(values)))
    chances = as_probabilities(name, rule["probability"]) if weighted else 1.0
    np.add.at(table, (*(domains[parent].encode(rule[parent]) for parent in parents), choices), chances)
    for codes in np.argwhere(np.abs(table.sum(axis=-1) - 1) > SUM_TOLERANCE)[:1]:
        setting = {each: (domains[each].states or ())[code] for each, code in zip(parents, codes, strict=True)}
        raise InputError(f"the policy for {name!r} needs one row for {setting}, or probabilities that sum to 1")
    return Variable(name, np.asarray(domains[name].decode(values)).tolist(), parents, table)


def _change(name: str, how: Any, domains: Mapping[str, Domain]) -> Change:
    if isinstance(how, Variable):
        return _policy(name, how, domains)
    if isinstance(how, Mapping | pd.Series):
        chances: dict[Any, Any] = dict(how.items())
        return _policy(name, Variable(name, chances, (), as_probabilities(name, list(chances.values()))), domains)
    torch = sys.modules.get("torch")
    if torch and isinstance(how, torch.distributions.Distribution):
        return _change(name, _tabulated(name, how), domains)
    return domains[name].code(how, name)  # type: ignore[no-any-return]


def _policy(name: str, policy: Variable, domains: Mapping[str, Domain]) -> Variable:
    """The policy over the target's own domain."""
    if policy.name != name:
        raise InputError(f"the policy for {name!r} is a variable called {policy.name!r}; give it the same name")
    for parent in policy.parents:
        if parent not in domains:
            raise unknown_name("variable", parent, domains, f"in the policy for {name!r}")
    policy, domain = policy.bound(domains), domains[name]
    mechanism = policy.known_mechanism()
    if isinstance(mechanism, DiscreteMechanism):
        codes = np.array([domain.code(state, name) for state in policy.states])
        if not domain.is_discrete:
            values = np.unique(codes)
            mechanism = NumberChoice(StateChoice(mechanism, 1.0 * (codes[:, None] == values)), values)
        elif codes.tolist() != list(range(domain.size)):
            mechanism = StateChoice(mechanism, np.eye(domain.size)[codes])
    elif domain.is_discrete:
        raise InputError(f"{name!r} has states, so its policy cannot be continuous")
    return replace(policy, domain=domain, mechanism=mechanism)


def _tabulated(name: str, distribution: Any) -> Variable | dict[float, float]:
    """A torch distribution as a variable, or as values with their probabilities."""
    import torch

    if distribution.batch_shape or distribution.event_shape:
        raise InputError(f"the distribution for {name!r} must draw one value")
    if isinstance(distribution, torch.distributions.Normal):
        return linear(name, intercept=float(distribution.loc), noise=float(distribution.scale))
    if distribution.has_enumerate_support:
        values = distribution.enumerate_support()
        return dict(zip(values.tolist(), distribution.log_prob(values).double().softmax(0).tolist(), strict=True))
    try:
        values = distribution.icdf((torch.arange(QUANTILES, dtype=torch.float64) + 0.5) / QUANTILES)
    except NotImplementedError:
        kind = type(distribution).__name__
        raise InputError(f"a {kind} has no quantiles; give {name!r} a mapping from values to probabilities") from None
    return {value: count / QUANTILES for value, count in Counter(values.tolist()).items()}
