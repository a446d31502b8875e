"""`pt.crn.Belief`: a causal relational network that is fed one sample at a time.

It is here, and not in crn/, because the relational network's predictions are those of a posterior over graphs.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from copy import copy
from functools import cached_property
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
import torch

from ppltrees.base.arguments import distinct_names
from ppltrees.base.description import Described, Description
from ppltrees.base.errors import InputError, listed, unknown_name
from ppltrees.base.seeds import generator
from ppltrees.base.storage import PathLike
from ppltrees.crn.paper.belief import SummedBelief
from ppltrees.crn.paper.networks import CRN
from ppltrees.crn.relational.network import RelationalNetwork
from ppltrees.crn.scoring import check_confounders
from ppltrees.crn.weights import Model, chosen_model, named_model
from ppltrees.graphs.amortized.findings import amortized_findings
from ppltrees.graphs.constraints import constraints_on
from ppltrees.graphs.discover import posterior_of
from ppltrees.graphs.prior import GraphPrior
from ppltrees.graphs.result.posterior import GraphPosterior
from ppltrees.scm.domain import NUMBERS, ON_OFF, Domain, State
from ppltrees.scm.interventions import Do, Intervention, resolved
from ppltrees.scm.network import Network
from ppltrees.tables.columns import MOST_WHOLE_LEVELS
from ppltrees.tables.counts import with_amounts
from ppltrees.tables.dataset import Conditions, Dataset
from ppltrees.tables.encoding import Reading
from ppltrees.tables.targets import UNPERTURBED

Variables = Iterable[str] | Mapping[str, Iterable[State] | Domain | None]


class Belief(Described):
    """What a network believes after the samples so far, whatever their order. It starts empty and never changes.

    weights: "relational", for any number and kind of variables; "crn", the default, for the paper's five binary ones
        in causal order; or a network of either kind, or its file.
    variables: for the relational network, the names, or for each name its states, with None for a number. Left out,
        they are taken from the samples.
    confounders: False if you vouch that no common cause is hidden.
    """

    def __init__(
        self, weights: Model | PathLike | None = None, variables: Variables | None = None, confounders: bool = True
    ) -> None:
        model = named_model(("crn" if variables is None else "relational") if weights is None else weights)
        self._held: SummedBelief | _Rows
        if isinstance(model, RelationalNetwork):
            self._held = _Rows(model, variables, confounders)
        elif variables is not None:
            raise InputError('variables are for weights="relational"; the paper\'s CRN has x0, x1 and so on')
        else:
            self._held = SummedBelief(chosen_model(model, CRN, "crn"))

    @property
    def names(self) -> tuple[str, ...]:
        """The variables."""
        return self._held.names

    @property
    def samples(self) -> int:
        """How many have been observed."""
        return self._held.samples

    @property
    def state(self) -> torch.Tensor:
        """The sum of the samples' encodings. Only the paper's CRN has one."""
        if isinstance(self._held, _Rows):
            raise InputError("the relational network keeps the samples themselves, and has no summed state")
        return self._held.state

    @property
    def posterior(self) -> GraphPosterior:
        """All that `discover(method="crn")` gives. Only the relational network has one."""
        if not isinstance(self._held, _Rows):
            raise InputError('the paper\'s CRN has no posterior over graphs; use Belief("relational")')
        return self._held.posterior

    def observe(self, values: Any, target: Any = None) -> Belief:
        """The belief after one more sample: a value for each variable, by name or in order.

        `target` is the name or position of the variable that was set. The relational network also takes None,
        several, or `pt.soft(...)`, and None for a missing value.
        """
        updated = copy(self)
        updated._held = self._held.observe(values, target)
        return updated

    @property
    def edge_probabilities(self) -> pd.DataFrame:
        """Row is cause, column is effect."""
        return self._held.edge_probabilities

    @property
    def network(self) -> Network:
        """The predictions as one model."""
        return self._held.network

    def predict(self, do: Do = None) -> pd.Series[float]:
        """Each variable's mean under the intervention, which for 0 and 1 is the chance of 1.

        A variable whose states are text has the chance of each, as "name=state".
        """
        return self._held.predict(do)

    def describe(self) -> Description:
        known = not isinstance(self._held, _Rows) or self._held.answers
        chances = self.edge_probabilities.to_numpy() if known else np.zeros((0, 0))
        rows = [(self.names[a], self.names[b], chances[a, b]) for a, b in np.argwhere(chances > 0.5)]
        edges = pd.DataFrame(rows, columns=["cause", "effect", "probability"])
        return Description("Belief of a causal relational network", {"samples": self.samples}, tables={"edges": edges})


class _Rows:
    """The samples themselves, which the network reads when it is asked."""

    def __init__(self, network: RelationalNetwork, variables: Variables | None, confounders: bool) -> None:
        check_confounders(confounders)
        self._network, self._confounders = network, confounders
        self.names, self.samples = distinct_names("variable", () if variables is None else variables), 0
        declared = variables.items() if isinstance(variables, Mapping) else ()
        self._declared = {name: NUMBERS if states is None else Domain.of(states, name) for name, states in declared}
        self._unseen = self.names
        # Beliefs that follow one another share this list, and each owns its first `samples`.
        self._rows: list[tuple[list[Any], Intervention]] = []

    def observe(self, values: Any, target: Any) -> _Rows:
        updated = copy(self)
        vars(updated).pop("posterior", None)
        updated.names, row = self._read(values)
        updated._rows = self._rows if 0 < len(self._rows) == self.samples else self._rows[: self.samples]
        updated._rows.append((row, _intervention(target, updated.names)))
        updated.samples += 1
        unseen = self._unseen if self.samples else updated.names
        updated._unseen = tuple(
            name for name, value in zip(updated.names, row, strict=True) if value is None and name in unseen
        )
        return updated

    @property
    def answers(self) -> bool:
        return bool(self.samples) and not self._unseen

    @cached_property
    def posterior(self) -> GraphPosterior:
        if not self.answers:
            raise InputError(f"no value of {listed(self._unseen) or 'any variable'} has come; observe a sample first")
        (data, bins), random = with_amounts(self._dataset()), generator(0)
        constraints = constraints_on(data)
        found = amortized_findings(data, bins, constraints, GraphPrior(), self._confounders, self._network, random)
        return posterior_of(data, Reading("each sample's target", bins=bins), found)

    @property
    def edge_probabilities(self) -> pd.DataFrame:
        return self.posterior.edge_probabilities

    @property
    def network(self) -> Network:
        return self.posterior.network

    def predict(self, do: Do) -> pd.Series[float]:
        domains, means = self.posterior.variable_domains, {}
        intervention = resolved(do, domains)
        for name, domain in {**domains, **self.posterior.bins}.items():
            answer = self.posterior.query(name, intervention)
            if not domain.is_discrete:
                means[name] = answer["mean"]
            elif domain.numbers is not None:
                means[name] = float(answer.to_numpy() @ domain.numbers)
            else:
                means.update({f"{name}={state}": chance for state, chance in answer.items()})
        return pd.Series(means, name="mean", dtype=float).rename_axis("variable")

    def _read(self, values: Any) -> tuple[tuple[str, ...], list[Any]]:
        """The names, which the first sample may give, and the sample's values in their order."""
        if isinstance(values, Mapping | pd.Series):
            given = {str(name): value for name, value in values.items()}
            names = self.names or tuple(given)
            for name in (name for name in given if name not in names):
                raise unknown_name("variable", name, names)
            row = [given.get(name) for name in names]
        else:
            row = list(values) if isinstance(values, Iterable) and not isinstance(values, str) else []
            names = self.names or tuple(f"x{position}" for position in range(len(row)))
        if not row or len(row) != len(names):
            raise InputError(f"a sample gives a value for each of {listed(names) or 'its variables'}, not {values!r}")
        return names, [self._checked(name, value) for name, value in zip(names, row, strict=True)]

    def _checked(self, name: str, value: Any) -> State | None:
        value = value.item() if isinstance(value, np.generic) else value
        if pd.isna(value) is True:
            return None
        (self._declared.get(name) or Domain.of([value], name)).code(value, name)
        return value  # type: ignore[no-any-return]

    def _dataset(self) -> Dataset:
        rows, interventions = zip(*self._rows[: self.samples], strict=True)
        columns = [pd.Series(each, dtype=object) for each in zip(*rows, strict=True)]
        domains = [
            self._declared.get(name) or _domain(name, each) for name, each in zip(self.names, columns, strict=True)
        ]
        codes = tuple(domain.encode(column, missing=True) for domain, column in zip(domains, columns, strict=True))
        labels = list(map(_label, interventions))
        distinct = dict(sorted(dict(zip(labels, interventions, strict=True)).items()))
        of_row = pd.Index(distinct).get_indexer(pd.Index(labels)).astype(np.int32)
        return Dataset(self.names, tuple(domains), codes, Conditions(tuple(distinct), tuple(distinct.values()), of_row))


def _domain(name: str, column: pd.Series[Any]) -> Domain:
    """A few samples cannot show how many values a variable has, so any fraction makes it a number."""
    seen = set(column.dropna())
    if seen <= {0, 1}:
        return ON_OFF
    numeric = all(isinstance(value, Real) for value in seen)
    if numeric and (len(seen) > MOST_WHOLE_LEVELS or any(value % 1 for value in seen)):
        return NUMBERS
    return Domain.of(sorted(seen, key=None if numeric else str), name)


def _intervention(target: Any, names: tuple[str, ...]) -> Intervention:
    if not isinstance(target, Intervention):
        several = (
            target if isinstance(target, list | tuple) else [] if pd.isna(target) is True or target == "" else [target]
        )
        placed = (
            names[int(each)] if isinstance(each, Integral) and 0 <= int(each) < len(names) else each for each in several
        )
        target = Intervention.setting(*map(str, placed))
    for name in (name for name in target.changes if name not in names):
        raise unknown_name("target", name, names)
    return target  # type: ignore[no-any-return]


def _label(intervention: Intervention) -> str:
    soft = [f"soft({name})" for name in sorted(intervention.soft)] + ["soft()"] * intervention.unknown_targets
    return "+".join([*sorted(intervention.hard), *soft]) or UNPERTURBED
