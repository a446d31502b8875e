"""One network that fits the rows well, with its latent variables written out."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np

from ppltrees.base.arrays import Floats
from ppltrees.base.seeds import Seed, generator
from ppltrees.graphs.fitting.known.families import Families, completions, constants, usual_rows
from ppltrees.graphs.fitting.known.graph import KnownGraph
from ppltrees.graphs.fitting.known.latent_classes import best_classes, class_counts, class_parents, class_variables
from ppltrees.graphs.fitting.known.sums import (
    features,
    linear_fit,
    logit_fit,
    mechanism_of,
    placed,
    plain_terms,
    terms_for,
)
from ppltrees.scm.builders import linear
from ppltrees.scm.domain import NUMBERS
from ppltrees.scm.network import Network
from ppltrees.scm.variable import Variable
from ppltrees.tables.dataset import Dataset

# Stochastic EM runs on this many rows, and its last third is averaged. An instrument takes about 100 rounds.
MOST_ROWS, ROUNDS = 5000, 150
# A round inverts a matrix over each child's weights, so children with many states get fewer.
FEWEST_ROUNDS, MOST_WORK = 30, 1e10


def explicit_network(data: Dataset, parents: Mapping[str, Sequence[str]], seed: Seed = 0) -> Network:
    """`parents` has those of each column. A parent that is no column is a latent root."""
    latent = tuple(dict.fromkeys(each for own in parents.values() for each in own if each not in data.names))
    declared = {name: tuple(parents.get(name, ())) for name in (*data.names, *latent)}
    graph, random = KnownGraph(declared, latent).unconfounded(constants(data)), generator(seed)
    families = Families(completions(data, graph, random, count=1)[0], graph.parents)
    found = {
        each.name: each
        for district in graph.districts()
        for each in explicit_district(families, graph, district, random)
    }
    return Network(found[name] for name in declared if name in found)


def explicit_district(
    families: Families, graph: KnownGraph, district: Sequence[str], random: np.random.Generator
) -> list[Variable]:
    """With its latent variables, which have a few classes if all is discrete, and are otherwise standard normal."""
    if len(district) == 1:
        return [families.variable(district[0], graph.parents[district[0]])]
    data = families.data.take(usual_rows(families.data, district))
    if (most := class_counts(data, graph, district)) is None:
        return _NormalFactors(
            families, data.take(np.sort(random.permutation(data.rows)[:MOST_ROWS])), graph, district, random
        ).fitted()
    parents = class_parents(graph, district)
    tables = best_classes(data, parents, most, random)
    return [versions[0] for versions in class_variables(data, parents, tables).values()]


class _NormalFactors:
    """Stochastic EM (Celeux and Diebolt 1985): draw each row's latent values, then refit each child to them."""

    def __init__(
        self, families: Families, data: Dataset, graph: KnownGraph, district: Sequence[str], random: np.random.Generator
    ) -> None:
        self.random, self.domains = random, dict(zip(data.names, data.domains, strict=True))
        self.parents = class_parents(graph, district)
        self.latent = {name: [each for each in self.parents[name] if each not in self.domains] for name in district}
        self.children = {name: graph.confounders[name] for name in graph.confounders_of(district)}
        self.rows = {name: np.flatnonzero(data.natural(data.names.index(name))) for name in district}
        self.rows = {name: rows if len(rows) else np.arange(data.rows) for name, rows in self.rows.items()}
        self.terms, self.features, self.outcomes = {}, {}, {}
        for name, rows in self.rows.items():
            columns = {each: data.columns[data.names.index(each)][rows] for each in (*graph.parents[name], name)}
            self.terms[name] = terms_for(families.variable(name, graph.parents[name]), self.domains, len(rows))
            self.features[name] = features(self.terms[name], columns, len(rows))
            self.outcomes[name] = features(plain_terms(name, self.domains[name]), columns, len(rows))[:, 1:]
        self.values = {name: self._start(name, data.rows) for name in self.children}
        self.weights: dict[str, Floats] = {}
        self.variances = {name: float(outcome.var()) or 1.0 for name, outcome in self.outcomes.items()}

    def fitted(self) -> list[Variable]:
        work = sum((self.features[name].shape[1] * self.outcomes[name].shape[1]) ** 3 for name in self.rows)
        rounds, history = int(np.clip(MOST_WORK / max(work, 1), FEWEST_ROUNDS, ROUNDS)), []
        for _ in range(rounds):
            for name in self.rows:
                self._refit(name)
            for name in self.children:
                self._redraw(name)
            history.append((dict(self.weights), dict(self.variances)))
        found, kept = [linear(name, latent=True) for name in self.children], history[-rounds // 3 :]
        for name, domain in ((name, self.domains[name]) for name in self.rows):
            terms = [*self.terms[name], *(term for each in self.latent[name] for term in plain_terms(each, NUMBERS))]
            noise = None if domain.is_discrete else math.sqrt(np.mean([variances[name] for _, variances in kept]))
            weights = np.mean([weights[name] for weights, _ in kept], axis=0)
            found.append(
                Variable(
                    name, domain, self.parents[name], mechanism_of(placed(terms, self.parents[name]), weights, noise)
                )
            )
        return found

    def _start(self, latent: str, rows: int) -> Floats:
        """The first principal component of what its children's parents leave unexplained, half drowned in noise."""
        residuals = []
        for name in self.children[latent]:
            own = (
                self.outcomes[name] - self.features[name] @ np.linalg.lstsq(self.features[name], self.outcomes[name])[0]
            )
            residuals.append(np.zeros((rows, own.shape[1])))
            residuals[-1][self.rows[name]] = own / own.std(axis=0).clip(1e-300)
        component = np.linalg.svd(np.hstack(residuals), full_matrices=False)[0][:, 0] * math.sqrt(rows)
        return np.asarray((component + self.random.standard_normal(rows)) / math.sqrt(2))

    def _matrix(self, name: str) -> Floats:
        return np.column_stack(
            [self.features[name], *(self.values[each][self.rows[name]] for each in self.latent[name])]
        )

    def _refit(self, name: str) -> None:
        matrix, outcome = self._matrix(name), self.outcomes[name]
        if self.domains[name].is_discrete:
            last = self.weights.get(name)
            self.weights[name] = logit_fit(matrix, outcome, last, steps=6 if last is None else 1).centre
        else:
            self.weights[name] = linear_fit(matrix, outcome[:, 0], self.variances[name]).centre
            self.variances[name] = float(
                np.mean((outcome - matrix @ self.weights[name]) ** 2) + 1e-9 * outcome.var() + 1e-300
            )

    def _redraw(self, latent: str) -> None:
        """The continuous children give a normal proposal, which the discrete ones accept or refuse."""
        present = self.values[latent]
        precision, pull, discrete = np.ones(len(present)), np.zeros(len(present)), []
        for name in self.children[latent]:
            rows, loading = (
                self.rows[name],
                self.weights[name][self.features[name].shape[1] + self.latent[name].index(latent)],
            )
            rest = self._matrix(name) @ self.weights[name] - np.outer(present[rows], loading)
            if self.domains[name].is_discrete:
                discrete.append((name, rest, loading))
            else:
                precision[rows] += loading**2 / self.variances[name]
                pull[rows] += loading * (self.outcomes[name] - rest)[:, 0] / self.variances[name]
        proposed = pull / precision + self.random.standard_normal(len(present)) / np.sqrt(precision)
        log_ratios = np.zeros(len(present))
        for name, rest, loading in discrete:
            for sign, values in ((1, proposed), (-1, present)):
                logits = rest + np.outer(values[self.rows[name]], loading)
                normaliser = np.logaddexp.reduce(logits, axis=1, initial=0.0)
                log_ratios[self.rows[name]] += sign * ((logits * self.outcomes[name]).sum(axis=1) - normaliser)
        drawn = np.where(log_ratios > -self.random.standard_exponential(len(present)), proposed, present)
        # Standardising them speeds EM up, as parameter expansion does (Liu, Rubin and Wu 1998).
        self.values[latent] = (drawn - drawn.mean()) / (drawn.std() or 1.0)
