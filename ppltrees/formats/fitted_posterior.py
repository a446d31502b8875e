"""The JSON document of what `fit` found."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import pandas as pd

from ppltrees.base.arrays import Stored
from ppltrees.base.chains import Diagnostics
from ppltrees.base.errors import InputError
from ppltrees.formats.datasets import DatasetRecord
from ppltrees.formats.documents import Document, DomainRecord, MechanismRecord, VariableRecord
from ppltrees.graphs.fitting.known.effects import COLUMNS
from ppltrees.graphs.fitting.known.graph import KnownGraph
from ppltrees.graphs.fitting.known.posterior import Afterthoughts, FittedPosterior
from ppltrees.graphs.fitting.known.summary import Facts
from ppltrees.scm.mechanisms.base import Mechanism, MechanismPosterior
from ppltrees.scm.mechanisms.regression import Regression
from ppltrees.scm.mechanisms.table import Table
from ppltrees.scm.network import Network
from ppltrees.scm.variable import Variable


class VersionsRecord(DomainRecord):
    """One variable: a posterior for each completion, or a first draw with every draw's cells or weights, and noise."""

    latent: bool
    posteriors: Sequence[tuple[list[str], MechanismRecord]] = ()
    first: tuple[list[str], MechanismRecord] | None = None
    values: Stored | None = None
    noises: Sequence[float] = ()

    @classmethod
    def of(cls, versions: Sequence[Variable]) -> VersionsRecord:
        variable, mechanisms = versions[0], list[Any](each.mechanism for each in versions)
        fields = {**cls.fields_of(variable.name, variable.domain), "latent": variable.latent}
        if isinstance(variable.mechanism, MechanismPosterior):
            return cls(
                **fields,
                posteriors=[
                    (list(each.parents), MechanismRecord.of(own))
                    for each, own in zip(versions, mechanisms, strict=True)
                ],
            )
        values: Any = [each.cells if isinstance(each, Table) else each.predictor.weights for each in mechanisms]
        noises = [each.noise for each in mechanisms if isinstance(each, Regression)]
        return cls(
            **fields, first=(list(variable.parents), MechanismRecord.of(mechanisms[0])), values=values, noises=noises
        )

    def restore(self) -> list[Variable]:
        variable = partial(Variable, self.name, self.domain, latent=self.latent)
        if self.first is None or self.values is None:
            return [variable(parents, each.restore(MechanismPosterior)) for parents, each in self.posteriors]
        parents, first = self.first[0], self.first[1].restore(Mechanism)
        if self.values.shape[1:] != (first.cells if isinstance(first, Table) else first.predictor.weights).shape:
            raise InputError(f"the draws of {self.name!r} are damaged")
        if isinstance(first, Table):
            return [variable(parents, Table(each)) for each in self.values]
        mechanisms = [replace(first, predictor=replace(first.predictor, weights=each)) for each in self.values]
        if isinstance(first, Regression):
            mechanisms = [replace(each, noise=noise) for each, noise in zip(mechanisms, self.noises, strict=True)]
        return [variable(parents, each) for each in mechanisms]


class FittedPosteriorDocument(Document):
    kind: Literal["fitted-posterior"] = "fitted-posterior"
    parents: dict[str, tuple[str, ...]]
    latent: tuple[str, ...]
    facts: Facts
    sampling_problems: tuple[str, ...]
    diagnostics: Diagnostics | None
    effects: list[tuple[str, str, str, float, float, float, str]]
    missing_links: list[tuple[str, str]]
    explicit: list[VariableRecord]
    variables: list[VersionsRecord]
    parameters: dict[str, Stored]
    data: DatasetRecord | None = None

    @classmethod
    def of(cls, posterior: FittedPosterior, rows: bool) -> FittedPosteriorDocument:
        domains = {
            each.name: each.domain for each in (*(own[0] for own in posterior.versions.values()), *posterior.explicit)
        }
        return cls(
            parents=dict(posterior.graph.declared),
            latent=posterior.graph.latent,
            facts=posterior.facts,
            sampling_problems=posterior.sampling_problems,
            diagnostics=posterior.diagnostics,
            effects=list(posterior.effects.itertuples(index=False, name=None)),
            missing_links=posterior.missing_links,
            explicit=[VariableRecord.of(each.bound(domains)) for each in posterior.explicit],
            variables=[VersionsRecord.of(each) for each in posterior.versions.values()],
            parameters=dict(posterior.parameters),
            data=DatasetRecord.of(posterior.data) if rows and posterior.data else None,
        )

    def restore(self) -> FittedPosterior:
        versions = {each.name: each.restore() for each in self.variables}
        named = {name for own in self.parents.values() for name in own}
        if not all(versions.values()) or not named <= self.parents.keys() <= {*versions, *self.latent}:
            raise InputError("its variables do not match its graph")
        Network(each[0] for each in versions.values())  # It checks the mechanisms against their parents.
        extras = Afterthoughts([each.restore() for each in self.explicit].copy, self.missing_links.copy)
        graph, data = KnownGraph(self.parents, self.latent), self.data.restore() if self.data else None
        posterior = FittedPosterior(
            graph, versions, self.facts, extras, self.sampling_problems, self.diagnostics, self.parameters, data
        )
        vars(posterior)["effects"] = pd.DataFrame(self.effects, columns=COLUMNS)
        return posterior
