"""Discrete variables that share hidden causes, each of which is taken to sort the rows into a few classes.

A class's tables are nearly deterministic under the prior, so a class is close to one of the response types of Balke and
Pearl (1997), and the posterior spreads over the effects that the rows leave open. It is sampled by data augmentation
(Chickering and Pearl 1996), on the counts of the distinct rows. One chain of that crosses the open directions ever more
slowly as the rows grow. So there are many independent chains, each of which starts from the prior and takes the rows
in by doublings: it settles where it is along those directions while it can still move.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ppltrees.base.arrays import Floats, Ints
from ppltrees.base.compiling import compiled
from ppltrees.base.threads import in_parallel
from ppltrees.graphs.fitting.known.graph import KnownGraph
from ppltrees.scm.domain import Domain
from ppltrees.scm.mechanisms.table import Table
from ppltrees.scm.variable import Variable
from ppltrees.tables.dataset import Dataset

# Dirichlet pseudo-counts: of each class, and of all the states of one row of a table together.
CLASS_PRIOR, ROW_PRIOR = 0.5, 0.1
FIRST_ROWS = 8
# A lone latent variable has CLASSES. Several have fewer each, but two at least, for about JOINT_CLASSES together.
CLASSES, JOINT_CLASSES, MOST_LATENT, MOST_CELLS = 8, 81, 8, 2**16
# One network is fitted with Jeffreys's prior, the fewest classes that BIC allows, and the best of a few chains.
SMOOTH_PRIOR, NETWORK_CHAINS, NETWORK_SWEEPS, NETWORK_DRAWS = 0.5, 6, 48, 6
# Sweeps at each doubling. They are doubled in turn until the chains' likelihood stops rising.
FEWEST_SWEEPS, MOST_SWEEPS = 8, 512
PILOT_CHAINS, FEWEST_CHAINS = 32, 100
# About three seconds, in units of one product of two probabilities. A gamma or binomial variate costs VARIATE of them.
WORK, VARIATE = 3e9, 40
# A chain whose log likelihood is this many deviations below the median is caught in a mode of no weight.
STUCK = 8.0


class Patterns(NamedTuple):
    """The distinct rows, as places in one flat vector of all the tables' cells.

    Under the joint class c, table t gives pattern p the cell `starts[p, t] + offsets[c, t]`, unless its start is -1.
    """

    counts: Ints
    starts: Ints
    offsets: Ints
    row_starts: Ints
    priors: Floats


class Sampled(NamedTuple):
    """Each table has a leading axis of draws. `settled` is False if more sweeps would still have changed them."""

    tables: dict[str, Floats]
    settled: bool
    chains: int


def class_parents(graph: KnownGraph, district: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """Each variable's parents, the latent ones included, in the user's order."""
    own = {name: (*graph.parents[name], *graph.confounders_of([name])) for name in district}
    return {
        name: tuple(dict.fromkeys([*(each for each in graph.declared[name] if each in own[name]), *own[name]]))
        for name in own
    }


def class_counts(data: Dataset, graph: KnownGraph, district: Sequence[str]) -> dict[str, int] | None:
    """How many classes each latent variable gets. None if the district is not all discrete, or is too large."""
    latent = graph.confounders_of(district)
    most = int(np.clip(JOINT_CLASSES ** (1 / len(latent)) + 1e-9, 2, CLASSES))
    for count in range(most if len(latent) <= MOST_LATENT else 0, 1, -1):
        classes = dict.fromkeys(latent, count)
        cells = [math.prod(shape) for shape in table_shapes(data, class_parents(graph, district), classes).values()]
        if all(cells) and sum(cells) <= MOST_CELLS:
            return classes
    return None


def class_variables(
    data: Dataset, parents: Mapping[str, Sequence[str]], tables: Mapping[str, Floats]
) -> dict[str, list[Variable]]:
    """Each variable in each draw."""
    found = {}
    for name, drawn in tables.items():
        domain = data.domains[data.names.index(name)] if name in parents else Domain(tuple(range(drawn.shape[-1])))
        found[name] = [
            Variable(name, domain, parents.get(name, ()), Table(each), name not in parents) for each in drawn
        ]
    return found


def best_classes(
    data: Dataset, parents: Mapping[str, Sequence[str]], most: Mapping[str, int], random: np.random.Generator
) -> dict[str, Floats]:
    """One draw of tables, with up to `most` classes."""
    best, best_score = {}, -math.inf
    for count in range(2, max(most.values()) + 1):
        classes = dict.fromkeys(most, count)
        patterns = patterns_of(data, parents, classes)
        patterns = patterns._replace(priors=np.full(len(patterns.priors), SMOOTH_PRIOR))
        cells, log_likelihoods = _chains(patterns, NETWORK_CHAINS, NETWORK_SWEEPS, NETWORK_DRAWS, random)
        by_chain = log_likelihoods.reshape(NETWORK_CHAINS, -1).mean(axis=1)
        # Cells that the rows cannot tell apart cost nothing, so the patterns bound the number of parameters.
        parameters = min(len(patterns.priors) - len(patterns.row_starts) + 1, len(patterns.counts) + count)
        if (score := by_chain.max() - parameters * math.log(data.rows) / 2) <= best_score:
            break
        mean = cells.reshape(NETWORK_CHAINS, NETWORK_DRAWS, -1)[by_chain.argmax()].mean(axis=0, keepdims=True)
        best, best_score = _tables(mean, table_shapes(data, parents, classes)), score
    return best


def _tables(cells: Floats, shapes: Mapping[str, list[int]]) -> dict[str, Floats]:
    parts = np.split(cells, np.cumsum([math.prod(shape) for shape in shapes.values()])[:-1], axis=1)
    return {
        name: np.ascontiguousarray(part).reshape(-1, *shapes[name]) for name, part in zip(shapes, parts, strict=True)
    }


def table_shapes(
    data: Dataset, parents: Mapping[str, Sequence[str]], classes: Mapping[str, int]
) -> dict[str, list[int]]:
    sizes = dict(zip(data.names, data.sizes.tolist(), strict=True)) | dict(classes)
    return {name: [sizes[each] for each in (*parents.get(name, ()), name)] for name in (*classes, *parents)}


def patterns_of(data: Dataset, parents: Mapping[str, Sequence[str]], classes: Mapping[str, int]) -> Patterns:
    """`parents` has those of each child of the latent variables, which have these numbers of `classes`."""
    joint = dict(zip(classes, np.indices(list(classes.values())).reshape(len(classes), -1), strict=True))
    columns = dict(zip(data.names, data.columns, strict=True))
    starts, offsets, row_starts, priors, first = [], [], [], [], 0
    for name, shape in table_shapes(data, parents, classes).items():
        start, offset = np.full(data.rows, first), np.zeros(math.prod(classes.values()), dtype=np.int64)
        for axis, each in enumerate((*parents.get(name, ()), name)):
            stride = math.prod(shape[axis + 1 :])
            if each in classes:
                offset += stride * joint[each]
            else:
                start += stride * columns[each].astype(np.int64)
        starts.append(start if name in classes else np.where(data.natural(data.names.index(name)), start, -1))
        offsets.append(offset)
        row_starts.append(np.arange(first, first := first + math.prod(shape), shape[-1]))
        priors.append(np.full(math.prod(shape), CLASS_PRIOR if name in classes else ROW_PRIOR / shape[-1]))
    distinct, counts = distinct_rows(np.column_stack(starts))
    return Patterns(
        counts, distinct, np.column_stack(offsets), np.append(np.concatenate(row_starts), first), np.concatenate(priors)
    )


def distinct_rows(matrix: Ints) -> tuple[Ints, Ints]:
    """With their counts. Hashing is many times quicker than the sort in `np.unique`."""
    codes = np.zeros(len(matrix), dtype=np.int64)
    for column in matrix.T:
        own, values = pd.factorize(column)
        codes = pd.factorize(codes * len(values) + own)[0]
    firsts = np.zeros(codes.max() + 1, dtype=np.int64)
    firsts[codes] = np.arange(len(codes))
    return matrix[firsts], np.bincount(codes)


def sample_classes(
    completions: Sequence[Dataset],
    parents: Mapping[str, Sequence[str]],
    classes: Mapping[str, int],
    draws: int,
    random: np.random.Generator,
) -> Sampled:
    """The draws come in equal runs, one for each completion of the missing cells."""
    patterns = [patterns_of(each, parents, classes) for each in completions]
    sweeps, settled = _enough_sweeps(patterns[0], random)
    each = math.ceil(draws / max(FEWEST_CHAINS, WORK / _work(patterns[0], sweeps)))
    runs = np.array_split(
        np.arange(math.ceil(draws / each)), min(len(patterns) * math.ceil(8 / len(patterns)), math.ceil(draws / each))
    )
    jobs = [
        (patterns[at * len(patterns) // len(runs)], len(run), seed)
        for at, (run, seed) in enumerate(zip(runs, random.spawn(len(runs)), strict=True))
    ]
    found = in_parallel(
        lambda job: _without_stuck(*_chains(job[0], job[1], sweeps, each, job[2])), jobs, "Sampling hidden causes"
    )
    tables = _tables(np.concatenate(found)[:draws], table_shapes(completions[0], parents, classes))
    return Sampled(tables, settled, math.ceil(draws / each))


def _work(patterns: Patterns, sweeps: int) -> float:
    """Of one chain. An early doubling has few rows, and so few patterns."""
    sizes = _schedule(patterns.counts.sum())
    joint, tables = patterns.offsets.shape
    visited = np.minimum(sizes, len(patterns.counts)).sum()
    return float(sweeps * (visited * joint * (tables + VARIATE / 4) + len(sizes) * len(patterns.priors) * VARIATE))


def _enough_sweeps(patterns: Patterns, random: np.random.Generator) -> tuple[int, bool]:
    sweeps, before = FEWEST_SWEEPS, -math.inf
    while True:
        found = in_parallel(lambda seed: _chains(patterns, PILOT_CHAINS // 4, sweeps, 1, seed)[1], random.spawn(4))  # noqa: B023
        log_likelihoods = np.concatenate(found)
        level = np.quantile(log_likelihoods, [0.25, 0.5, 0.75]).mean()
        if level - before < _spread(log_likelihoods) / 2:
            return sweeps, True
        if sweeps == MOST_SWEEPS or FEWEST_CHAINS * _work(patterns, 2 * sweeps) > 10 * WORK:
            return sweeps, False
        sweeps, before = 2 * sweeps, level


def _spread(log_likelihoods: Floats) -> float:
    """A deviation that stuck chains do not inflate, and of at least one nat."""
    low, high = np.quantile(log_likelihoods, [0.25, 0.75])
    return float(max(1.0, (high - low) / 1.35))


def _without_stuck(cells: Floats, log_likelihoods: Floats) -> Floats:
    kept = np.flatnonzero(log_likelihoods >= np.median(log_likelihoods) - STUCK * _spread(log_likelihoods))
    return cells[kept[np.arange(len(cells)) * len(kept) // len(cells)]]


def _schedule(rows: int) -> Floats:
    """How many rows each stage sees. The last three see them all."""
    doublings = max(0, math.ceil(math.log2(rows / FIRST_ROWS)))
    return rows * np.append(2.0 ** np.arange(-doublings, 0), [1.0, 1.0, 1.0])


def _chains(
    patterns: Patterns, chains: int, sweeps: int, draws: int, random: np.random.Generator
) -> tuple[Floats, Floats]:
    """`draws` from each chain, (chains * draws, cells), and their log likelihoods."""
    shares = np.append(_schedule(patterns.counts.sum()) / patterns.counts.sum(), np.ones(draws - 1))
    return _annealed(patterns, shares, chains, sweeps, draws, random)


@compiled
def _annealed(
    patterns: Patterns, shares: Floats, chains: int, sweeps: int, draws: int, random: np.random.Generator
) -> tuple[Floats, Floats]:
    kept, log_likelihoods = np.empty((chains * draws, len(patterns.priors))), np.empty(chains * draws)
    cells, tallies = np.empty(len(patterns.priors)), np.zeros(len(patterns.priors))
    counts, weights = np.empty(len(patterns.counts), np.int64), np.empty(len(patterns.offsets))
    log_likelihood = 0.0
    for chain in range(chains):
        _draw_tables(patterns, tallies, cells, random)
        for stage in range(len(shares)):
            for pattern in range(len(counts)):
                counts[pattern] = int(patterns.counts[pattern] * shares[stage] + random.random())
            for _ in range(sweeps):
                log_likelihood = _assign(patterns, counts, cells, weights, tallies, random)
                _draw_tables(patterns, tallies, cells, random)
            if stage >= len(shares) - draws:
                place = chain * draws + stage - len(shares) + draws
                log_likelihoods[place] = log_likelihood
                for cell in range(len(cells)):
                    kept[place, cell] = cells[cell]
    return kept, log_likelihoods


@compiled
def _assign(
    patterns: Patterns, counts: Ints, cells: Floats, weights: Floats, tallies: Floats, random: np.random.Generator
) -> float:
    """Share each pattern's rows among the joint classes, tally the cells used, and return the log likelihood."""
    starts, offsets, log_likelihood = patterns.starts, patterns.offsets, 0.0
    for pattern in range(len(counts)):
        left, total = counts[pattern], 0.0
        if left == 0:
            continue
        for joint in range(len(weights)):
            weight = 1.0
            for table in range(starts.shape[1]):
                if starts[pattern, table] >= 0:
                    weight *= cells[starts[pattern, table] + offsets[joint, table]]
            weights[joint] = weight + 1e-300
            total += weights[joint]
        log_likelihood += left * math.log(total)
        for joint in range(len(weights)):
            chance = weights[joint] / total if joint + 1 < len(weights) and total > weights[joint] else 1.0
            taken = int(random.random() < chance) if left == 1 else random.binomial(left, chance)
            for table in range(starts.shape[1] if taken else 0):
                if starts[pattern, table] >= 0:
                    tallies[starts[pattern, table] + offsets[joint, table]] += taken
            left, total = left - taken, total - weights[joint]
            if left == 0:
                break
    return log_likelihood


@compiled
def _draw_tables(patterns: Patterns, tallies: Floats, cells: Floats, random: np.random.Generator) -> None:
    """Each row from its Dirichlet posterior. The tallies are cleared."""
    for row in range(len(patterns.row_starts) - 1):
        total = 0.0
        for cell in range(patterns.row_starts[row], patterns.row_starts[row + 1]):
            cells[cell] = random.standard_gamma(patterns.priors[cell] + tallies[cell]) + 1e-100
            total, tallies[cell] = total + cells[cell], 0.0
        for cell in range(patterns.row_starts[row], patterns.row_starts[row + 1]):
            cells[cell] /= total
