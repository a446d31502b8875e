"""A posterior for a known graph. The likelihood factors over its districts, so each gets the method that suits it."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from ppltrees.base.arguments import whole_number
from ppltrees.base.arrays import Floats
from ppltrees.base.chains import diagnose
from ppltrees.base.errors import InputError, listed, unknown_name
from ppltrees.base.names import NameFinder
from ppltrees.base.seeds import child_seed
from ppltrees.graphs.fitting.known.control_functions import sample_controls
from ppltrees.graphs.fitting.known.explicit import explicit_district
from ppltrees.graphs.fitting.known.families import COMPLETIONS, Families, completions, constants, usual_rows
from ppltrees.graphs.fitting.known.graph import KnownGraph
from ppltrees.graphs.fitting.known.inputs import Declaration
from ppltrees.graphs.fitting.known.latent_classes import class_counts, class_parents, class_variables, sample_classes
from ppltrees.graphs.fitting.known.posterior import Afterthoughts, FittedPosterior
from ppltrees.graphs.fitting.known.refutation import refutations
from ppltrees.graphs.fitting.known.summary import Facts
from ppltrees.scm.domain import NUMBERS, ON_OFF, Domain
from ppltrees.scm.mechanisms.table import Table
from ppltrees.scm.variable import Variable
from ppltrees.tables.dataset import Dataset
from ppltrees.tables.encoding import Reading

SAMPLERS = ("auto", "nuts", "svi")
# A question about continuous variables uses no more draws than this.
CONTROL_DRAWS = 400
MOST_DIVERGENT = 0.02


@dataclass
class _Found:
    versions: dict[str, list[Variable]] = field(default_factory=dict)
    parameters: dict[str, Floats] = field(default_factory=dict)
    methods: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    additive: set[str] = field(default_factory=set)


def fit_dataset(
    data: Dataset,
    reading: Reading,
    graph: KnownGraph,
    declared: Declaration,
    prior: Any,
    sampler: str,
    draws: int,
    random: np.random.Generator,
) -> FittedPosterior:
    if sampler not in SAMPLERS:
        raise unknown_name("sampler", sampler, SAMPLERS)
    draws = math.ceil(whole_number("draws", draws, COMPLETIONS) / COMPLETIONS) * COMPLETIONS
    found, graph = _Found(problems=list(declared.problems)), graph.unconfounded(constants(data))
    if prior is not None or declared.priors is not None or sampler != "auto":
        _with_own_priors(found, data, graph, declared, prior, sampler, draws, random)
    modelled = frozenset(name for name in graph.latent if name in found.versions)
    rest = [district for district in graph.districts() if district[0] not in found.versions]
    filled = completions(data, graph, random) if rest else []
    families = [Families(each, graph.parents) for each in filled[:1]]
    families += [families[0].with_cells(each) for each in filled[1:]]
    for district in rest:
        _fit_district(found, data, families, graph, district, declared.domains, draws, random)
    facts = _facts(data, reading, found, modelled)
    whole, seed = filled[0] if filled else data, child_seed(random)
    additive = [district for district in rest if district[0] in found.additive]
    found.problems += refutations(data, graph)
    later = Afterthoughts(partial(_explicit, whole, graph, additive, seed), partial(_missing_links, whole, graph, seed))
    posterior = FittedPosterior(
        graph, found.versions, facts, later, tuple(found.problems), None, found.parameters, data
    )
    return (
        replace(posterior, diagnostics=diagnose(posterior.watched_traces())) if "NUTS" in found.methods else posterior
    )


def _fit_district(
    found: _Found,
    data: Dataset,
    families: Sequence[Families],
    graph: KnownGraph,
    district: Sequence[str],
    domains: Mapping[str, Domain],
    draws: int,
    random: np.random.Generator,
) -> None:
    names = {each for name in district for each in (name, *graph.parents[name])}
    if not any(data.missing_counts[data.names.index(name)] for name in names):
        families = families[:1]
    if len(district) == 1:
        found.versions[district[0]] = [each.variable(district[0], graph.parents[district[0]]) for each in families]
        found.methods.append("closed form")
        return
    if not (rows := usual_rows(data, district)).any():
        raise InputError(f"every row changes one of {listed(district)} in an unknown way, so they cannot be fitted")
    filled = [each.data.take(rows) for each in families]
    if (classes := class_counts(data, graph, district)) is None:
        count = min(draws, CONTROL_DRAWS)
        found.versions |= sample_controls(families[0], filled, graph, district, count, random)
        found.methods.append("control functions")
        found.additive.update(district)
        return
    classes |= {name: domains[name].size for name in classes if name in domains and domains[name].size}
    parents = class_parents(graph, district)
    sampled = sample_classes(filled, parents, classes, draws, random)
    found.versions |= class_variables(data, parents, sampled.tables)
    found.methods.append("latent classes")
    if not sampled.settled:
        found.problems.append(
            f"The chains for the hidden causes of {listed(district)} did not settle, so their intervals are unreliable."
        )


def _with_own_priors(
    found: _Found,
    data: Dataset,
    graph: KnownGraph,
    declared: Declaration,
    prior: Any,
    sampler: str,
    draws: int,
    random: np.random.Generator,
) -> None:
    from ppltrees.graphs.fitting.known.own_priors.priors import program_for, suits
    from ppltrees.graphs.fitting.known.own_priors.run import sample_with_priors

    domains = dict(zip(data.names, data.domains, strict=True))
    for name in reversed(graph.declared_order):  # A latent variable is on or off, unless it has a continuous child.
        children = [domains[child] for child in domains if name in graph.declared[child]]
        domains.setdefault(name, declared.domains.get(name, ON_OFF if all(each.size for each in children) else NUMBERS))
    variables = [
        Variable(name, domains[name], graph.declared[name], None, name in graph.latent) for name in graph.declared_order
    ]
    if declared.priors is not None:
        if prior is not None:
            raise InputError("the Pyro model has priors of its own, so leave out prior")
        program = declared.priors.mechanisms
    else:
        if isinstance(prior, Mapping):
            own = {NameFinder(graph.declared).find(name, "variable", "in prior"): each for name, each in prior.items()}
        else:
            own = {each.name: prior for each in variables if suits(prior, each, domains)}
        if not own:
            raise InputError(f"the prior {prior!r} suits no variable; map each variable's name to its prior")
        if not data.missing_counts.any():
            variables = _tied_to(variables, set(own), graph)
        programs = {each.name: program_for(each, own.get(each.name), domains, data) for each in variables}
        program = lambda: {name: each() for name, each in programs.items()}  # type: ignore[assignment,misc]  # noqa: E731
    drawn = sample_with_priors(data, variables, program, sampler, draws, random)
    found.versions, found.parameters = drawn.variables, drawn.parameters
    found.additive.update(name for name, each in drawn.variables.items() if not isinstance(each[0].mechanism, Table))
    found.methods.append("SVI" if sampler == "svi" else "NUTS")
    if drawn.divergent > MOST_DIVERGENT:
        found.problems.append(
            f"NUTS diverged in {drawn.divergent:.0%} of its draws, so it may have missed part of the posterior."
        )
    if sampler == "svi" and any(each.latent for each in variables):
        found.problems.append("With latent variables, SVI's intervals can be far too narrow. Check them with NUTS.")


def _tied_to(variables: list[Variable], names: set[str], graph: KnownGraph) -> list[Variable]:
    """These, and all that latent variables join to them."""
    links = [{parent, each.name} for each in variables for parent in each.parents if parent in graph.latent]
    while joined := [link for link in links if link & names and not link <= names]:
        names = names.union(*joined)
    return [each for each in variables if each.name in names]


def _facts(data: Dataset, reading: Reading, found: _Found, modelled: frozenset[str]) -> Facts:
    conditions, notes = data.conditions, list(reading.notes)
    used = [each for each, rows in zip(conditions.interventions, conditions.sizes, strict=True) if rows]
    if any(each.soft or each.unknown_targets for each in used):
        notes.append(
            "A mechanism is fitted without the rows that may have changed it. The answers are for the usual system."
        )
    always = tuple(
        name for at, name in enumerate(data.names) if not (data.natural(at) & usual_rows(data, [name])).any()
    )
    quartiles = {}
    for name, column in (
        (name, column) for name, column, size in zip(data.names, data.columns, data.sizes, strict=True) if not size
    ):
        low, high = np.nanquantile(column, [0.25, 0.75]).tolist()
        quartiles[name] = low, high if high > low else low + (float(np.nanstd(column)) or 1.0)
    return Facts(
        rows=data.rows,
        intervened_rows=int(conditions.sizes @ np.array([bool(each) for each in conditions.interventions])),
        missing_cells=int(data.missing_counts.sum()),
        source=reading.source,
        notes=tuple(notes),
        methods=tuple(dict.fromkeys(found.methods)),
        experiments=tuple(
            dict.fromkeys(tuple(each.changes) for each in used if not each.unknown_targets and not each.soft)
        ),
        always_set=always,
        quartiles=quartiles,
        bins=reading.bins,
        additive=frozenset(found.additive),
        modelled=modelled,
        ranges=data.ranges,
    )


def _explicit(data: Dataset, graph: KnownGraph, districts: Sequence[Sequence[str]], seed: int) -> list[Variable]:
    families, random = Families(data, graph.parents), np.random.default_rng(seed)
    return [each for district in districts for each in explicit_district(families, graph, district, random)]


def _missing_links(data: Dataset, graph: KnownGraph, seed: int) -> list[tuple[str, str]]:
    (whole,) = completions(data, graph, np.random.default_rng(seed), count=1)
    return Families(whole, graph.parents).missing_links(graph)
