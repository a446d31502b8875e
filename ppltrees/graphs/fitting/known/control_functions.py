"""Variables that share hidden causes, when some of them or of their parents are continuous.

Each is a weighted sum of its parents' features plus an error, and a hidden cause lets two errors be correlated. In
causal order, each variable is regressed on its parents and on what the earlier errors say of its own: control functions
(Wooldridge 2015), with the pseudo-variables of Drton, Eichler and Richardson (2009). Only means and covariances
are used, so the shape of the noise never passes for identification. With an instrument this is two-stage least squares.
With none the features are collinear, and the weights keep their prior's spread.

In a draw, a variable copies its natural value, and its error is that value less the sum. So the error is still there,
and still reaches the later variables, when the variable is set.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ppltrees.base.arrays import Floats, Ints
from ppltrees.base.progress import report
from ppltrees.graphs.fitting.known.families import Families, usual_rows
from ppltrees.graphs.fitting.known.graph import KnownGraph
from ppltrees.graphs.fitting.known.sums import (
    Term,
    distinct,
    features,
    linear_fit,
    logit_fit,
    mechanism_of,
    placed,
    plain_terms,
    terms_for,
)
from ppltrees.scm.builders import copy_of
from ppltrees.scm.domain import NUMBERS, Domain
from ppltrees.scm.variable import Variable
from ppltrees.tables.dataset import Dataset

# Two errors seen together in fewer rows than this are taken to be uncorrelated.
FEWEST_ROWS = 10
# The noise variances and the logits start from the last draw's, so the first few draws are dropped.
WARM_UP = 8


@dataclass
class Member:
    """One variable of the district. Among the district's errors, `errors` are its own, and `reads` its siblings'."""

    name: str
    domain: Domain
    parents: tuple[str, ...]
    terms: list[Term]
    errors: list[int]
    reads: list[int]
    is_read: bool = False

    @property
    def natural(self) -> str:
        return f"natural {self.name}" if self.is_read else self.name


def sample_controls(
    families: Families,
    completions: Sequence[Dataset],
    graph: KnownGraph,
    district: Sequence[str],
    draws: int,
    random: np.random.Generator,
) -> dict[str, list[Variable]]:
    """Each variable in each draw, the latent ones included. The draws come in equal runs, one for each completion."""
    members = _members(families, graph, district)
    writer, found = _Writer(members), defaultdict[str, list[Variable]](list)
    for done, data in enumerate(completions):
        sampler = _Sampler(data.take(usual_rows(data, district)), members, random)
        for turn in range(-WARM_UP, draws // len(completions)):
            report("Sampling hidden causes", done * draws / len(completions) + max(turn, 0), draws)
            for variable in [each for member in members for each in writer.variables(member, *sampler.draw(member))]:
                found[variable.name] += [variable] * (turn >= 0)
    return dict(found) | {each.name: [each] for each in writer.copies}


def _members(families: Families, graph: KnownGraph, district: Sequence[str]) -> list[Member]:
    data, members, columns = families.data, list[Member](), 0
    domains = dict(zip(data.names, data.domains, strict=True))
    natural = {name: data.natural(data.names.index(name)) & usual_rows(data, district) for name in district}
    for name in district:
        parents, confounders = graph.parents[name], set(graph.confounders_of([name]))
        siblings = [
            each
            for each in members
            if confounders.intersection(graph.confounders_of([each.name]))
            and (natural[name] & natural[each.name]).sum() >= FEWEST_ROWS
        ]
        # An earlier variable's features of shared parents must be this one's too, or they would act as instruments.
        shared = [term for each in members for term in each.terms if all(cause in parents for cause, _ in term)]
        terms = distinct([*terms_for(families.variable(name, parents), domains, int(natural[name].sum())), *shared])
        errors = list(range(columns, columns := columns + len(plain_terms(name, domains[name]))))
        members.append(
            Member(name, domains[name], parents, terms, errors, [at for each in siblings for at in each.errors])
        )
    last_reader = max((place for place, member in enumerate(members) if member.reads), default=0)
    for member in members[:last_reader]:
        member.is_read = True
    return members


class _Sampler:
    """Draws one member after another. `errors` then holds theirs, and 0 where a variable was set."""

    def __init__(self, data: Dataset, members: list[Member], random: np.random.Generator) -> None:
        self.random, columns = random, dict(zip(data.names, data.columns, strict=True))
        self.natural = {each.name: data.natural(data.names.index(each.name)) for each in members}
        self.features, self.outcomes = {}, {}
        for each in members:
            own = {name: columns[name] for name in (*each.parents, each.name)}
            self.features[each.name] = features(each.terms, own, data.rows)
            self.outcomes[each.name] = features(plain_terms(each.name, each.domain), own, data.rows)[:, 1:]
        self.seen = np.column_stack([self.natural[each.name] for each in members for _ in each.errors])
        self.errors, self.together = np.zeros(self.seen.shape), 1.0 * self.seen.T @ self.seen
        self.patterns, self.pattern_of = np.unique(self.seen, axis=0, return_inverse=True)
        self._rows = [np.flatnonzero(self.pattern_of == at) for at in range(len(self.patterns))]
        self._variances: dict[int, Floats] = {}
        self._logits: dict[str, Floats] = {}

    def draw(self, member: Member) -> tuple[Floats, Floats, float | None]:
        """The weights of its sum; those of its mechanism, which go on to the earlier errors; and its noise."""
        earlier, rows, own = (
            member.errors[0] if member.errors else 0,
            self.natural[member.name],
            self.features[member.name],
        )
        rows = rows if rows.any() else np.ones_like(rows)  # If it was always set, nothing better is known.
        inverses = self._inverses(earlier)
        pseudo = np.zeros((len(own), len(member.reads)))
        for pattern, chosen in enumerate(self._rows if member.reads else ()):
            pseudo[chosen] = self.errors[chosen, :earlier] @ inverses[pattern][:, member.reads]
        matrix, groups = np.hstack([own, pseudo])[rows], self.pattern_of[rows]
        # What is still unknown of the pseudo-variables in the rows of each pattern.
        unknown = (inverses[-1] - inverses[:-1])[:, member.reads][:, :, member.reads]
        outcomes, sums, noise = self.outcomes[member.name], np.zeros((matrix.shape[1], len(member.errors))), None
        for output, error in enumerate(member.errors):
            sums[:, output], noise = self._linear(error, matrix, outcomes[rows, output], groups, unknown)
        self.errors[:, member.errors] = (outcomes - own @ sums[: own.shape[1]]) * self.seen[:, member.errors]
        weights = sums
        if member.domain.is_discrete and member.errors:
            weights, noise = self._logistic(member.name, matrix, outcomes[rows], groups, unknown), None
        on_errors = inverses[-1][:, member.reads] @ weights[own.shape[1] :] if member.reads else weights[:0]
        return sums[: own.shape[1]], np.vstack([weights[: own.shape[1]], on_errors]), noise

    def _inverses(self, earlier: int) -> Floats:
        """The inverse covariance of the earlier errors that each pattern has, with 0 for the rest, and last of all."""
        errors = self.errors[:, :earlier]
        covariance = errors.T @ errors / self.together[:earlier, :earlier].clip(1)
        scales = np.sqrt(np.diag(covariance)).clip(1e-150)
        known = np.vstack([self.patterns[:, :earlier], np.ones((1, earlier))]) / scales
        both = known[:, :, None] * known[:, None, :]
        return np.asarray(np.linalg.pinv(covariance * both, hermitian=True) * both)

    def _linear(
        self, error: int, matrix: Floats, outcome: Floats, groups: Ints, unknown: Floats
    ) -> tuple[Floats, float]:
        """The noise is larger in rows that set a sibling. The mechanism's own is that of the rows that know most."""
        variances = self._variances.get(error, np.full(len(self.patterns), outcome.var() or 1.0))
        weights = linear_fit(matrix, outcome, variances[groups]).draw(self.random)[:, 0]
        counts = np.bincount(groups, minlength=len(variances))
        squares = np.bincount(groups, (outcome - matrix @ weights) ** 2, len(variances))
        pooled = squares.sum() / len(outcome) + 1e-12 * (outcome.var() or 1.0)
        # Patterns that differ only in other variables have the same noise. Two rows' worth of all steadies a small one.
        alike = np.isclose(unknown[:, None], unknown[None], rtol=1e-9, atol=0).all(axis=(2, 3))
        self._variances[error] = (alike @ squares + 2 * pooled) / self.random.chisquare(alike @ counts + 2)
        left = np.where(alike @ counts >= min(FEWEST_ROWS, counts.max()), np.trace(unknown, axis1=1, axis2=2), np.inf)
        return weights, math.sqrt(self._variances[error][left.argmin()])

    def _logistic(self, name: str, matrix: Floats, indicators: Floats, groups: Ints, unknown: Floats) -> Floats:
        """Averaging over an error that is not known flattens the log odds, by the factor of MacKay (1992)."""
        last = self._logits.get(name)
        if last is not None and unknown.size:
            on_pseudo = last[-unknown.shape[1] :]
            variances = np.einsum("ro,grs,so->g", on_pseudo, unknown, on_pseudo).clip(0) / last.shape[1]
            matrix = matrix / np.sqrt(1 + np.pi / 8 * variances)[groups, None]
        fit = logit_fit(matrix, indicators, last, steps=8 if last is None else 2)
        self._logits[name] = fit.centre
        return fit.draw(self.random)


class _Writer:
    """Turns weights into variables, which share all but their weights from draw to draw."""

    def __init__(self, members: list[Member]) -> None:
        read = [each for each in members if each.is_read]
        self._error_names = [f"error {at + 1} of {each.name}" for each in read for at in range(len(each.errors))]
        self.copies = [copy_of(each.name, Variable(each.natural, each.domain, (), None)) for each in read]
        self._own, self._of_errors = {}, {}
        for each in members:
            errors = self._error_names[: each.errors[0]] if each.reads else []
            terms = [*each.terms, *(term for error in errors for term in plain_terms(error, NUMBERS))]
            self._own[each.name] = (*each.parents, *errors), placed(terms, [*each.parents, *errors])
            terms = [*each.terms, *plain_terms(each.natural, each.domain)]
            self._of_errors[each.name] = placed(terms, [*each.parents, each.natural])

    def variables(self, member: Member, sums: Floats, weights: Floats, noise: float | None) -> list[Variable]:
        parents, terms = self._own[member.name]
        found = [Variable(member.natural, member.domain, parents, mechanism_of(terms, weights, noise), member.is_read)]
        for output, error in enumerate(member.errors if member.is_read else ()):
            difference = np.append(-sums[:, output], np.eye(len(member.errors))[output])[:, None]
            mechanism = mechanism_of(self._of_errors[member.name], difference, 0.0)
            found.append(
                Variable(self._error_names[error], NUMBERS, (*member.parents, member.natural), mechanism, True)
            )
        return found
