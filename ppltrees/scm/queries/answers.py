"""One question put to every draw of a posterior, or to a single model, exactly where that can be done."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ppltrees.base.arrays import Floats, Ints
from ppltrees.base.errors import InputError, LimitError
from ppltrees.base.progress import report
from ppltrees.scm.draws import Draw, PolicyCycleError
from ppltrees.scm.interventions import Intervention
from ppltrees.scm.mechanisms.base import MAX_TABLE_CELLS, MechanismPosterior
from ppltrees.scm.queries.batches import Node, Worlds, batches, grouped, table_shape
from ppltrees.scm.queries.sampling import Noise

# Past this many families in all the distinct graphs, the draws are thinned, but to no fewer than FEWEST_GRAPHS.
MOST_FAMILIES, FEWEST_GRAPHS = 6000, 125
# A posterior is answered in up to MOST_ROWS draws of the parameters, and in FEWEST_ROWS if each is costly.
MOST_ROWS, FEWEST_ROWS = 4000, 400
# About a second's work for all the rows, and about 30 MB for each array of one batch.
CELLS_IN_ALL, CELLS_AT_ONCE = 2**25, 2**22
# Fewer effective points than this say nothing, not even of their own error.
FEWEST_EFFECTIVE_POINTS = 50


class Effort(NamedTuple):
    """A row is exact if that takes at most `cells`. Otherwise it has `points` samples, and there are `rows` rows."""

    cells: float
    points: int
    rows: int


# A single model's rows repeat the sampling, so that their spread gives its error.
ONE_MODEL = Effort(2**28, 8191, 16)
POSTERIOR = Effort(2**18, 1021, FEWEST_ROWS)


class Reply(NamedTuple):
    """One batch's answers, (rows, quantities). Each of `samples` holds the points of a continuous quantity."""

    values: Floats
    log_evidence: Floats
    weights: Floats
    samples: tuple[Floats, ...] = ()


class Question(ABC):
    """`interventions` has what is done in each world that the question compares. `evidence` is `seen` in words."""

    interventions: tuple[Intervention, ...]
    seen: Mapping[str, object]
    evidence: str

    @abstractmethod
    def needed(self, draws: Sequence[Draw]) -> Worlds:
        """Given one draw for each world, the variables that matter."""

    @abstractmethod
    def exact_cells(self, worlds: Worlds) -> float:
        """The work of an exact answer for one row, which is infinite if there is none."""

    def cells_for_each_point(self, worlds: Worlds) -> int:
        return sum(max(each.domain.size, 1) for world in worlds for each in world) + 1

    @abstractmethod
    def reply(self, worlds: list[list[Node]], noise: Noise | None, effort: Effort) -> Reply:
        """Exact unless there is `noise`."""


@dataclass(frozen=True)
class Answers:
    """`values` is (rows, quantities). Each row is one draw of the parameters of the model at its `position`.

    The rows' `weights` sum to one: a row counts by how likely it makes the evidence.
    `possible` is the share of the draws in which the policies made no cycle. The others are left out.
    """

    values: Floats
    weights: Floats
    positions: Ints
    exact: bool
    possible: float
    # For each continuous quantity, the points of all rows with their weights.
    pooled: tuple[tuple[Floats, Floats], ...]

    @property
    def mean(self) -> Floats:
        return self.weights @ self.values

    @property
    def standard_error(self) -> Floats:
        """Of the mean, from the sampling. It is 0 for an exact answer."""
        if self.exact:
            return np.zeros(self.values.shape[1])
        squares = self.weights**2
        return np.sqrt(squares @ (self.values - self.mean) ** 2 / max(1 - squares.sum(), 1 / len(squares)))

    def quantiles(self, levels: Sequence[float]) -> Floats:
        """(quantities, levels), over the rows."""
        return weighted_quantiles(self.values.T, self.weights[None], levels)

    def pooled_quantiles(self, quantity: int, levels: Sequence[float]) -> Floats:
        values, weights = self.pooled[quantity]
        return np.asarray(weighted_quantiles(values[None], weights[None], levels)[0])


def weighted_quantiles(values: Floats, weights: Floats, levels: Sequence[float]) -> Floats:
    """(rows, levels): in each row, the first value at which the weights reach each level."""
    values, weights = np.broadcast_arrays(values, weights)
    order = np.argsort(values, axis=1)
    reached = np.take_along_axis(weights, order, axis=1).cumsum(axis=1)
    places = np.stack([(reached < level).sum(axis=1) for level in levels], axis=1).clip(max=values.shape[1] - 1)
    return np.take_along_axis(values, np.take_along_axis(order, places, axis=1), axis=1)


def answers(
    question: Question,
    lists: Sequence[Sequence[Draw]],
    sizes: Mapping[str, int],
    effort: Effort,
    random: np.random.Generator,
    chains: int = 1,
    averaged: bool = False,
    most_rows: int = MOST_ROWS,
) -> Answers:
    """`lists` has the draws for each world, and `sizes` each named variable's number of states.

    With `averaged`, only the mean of the rows is wanted, and not their spread.
    """
    needed, possible = _thinned(question, lists, chains, most_rows)
    plans = [_Plan.of(question, needed[group[0]], group, sizes, effort) for group in grouped(needed)]
    exact = all(plan.exact for plan in plans)
    uncertain = any(
        isinstance(each.mechanism, MechanismPosterior) for plan in plans for world in plan.worlds for each in world
    )
    cells = float(np.average([plan.cells for plan in plans], weights=[len(plan.positions) for plan in plans]))
    rows = min(most_rows, max(FEWEST_ROWS, int(CELLS_IN_ALL / cells)) if exact else effort.rows)
    kept = set(_every(list(needed), chains, max(1, len(needed) // rows)))
    repeats = math.ceil(rows / len(kept)) if uncertain or not exact else 1
    replies: list[tuple[Ints, Reply]] = []
    for done, plan in enumerate(plans):
        positions = np.repeat([position for position in plan.positions if position in kept], repeats)
        at_once = max(1, int(CELLS_AT_ONCE / plan.cells))
        for block, nodes in batches(needed, positions, plan.sizes, at_once, random, averaged):
            report("Averaging over draws", 100 * (done + block.start / len(positions)) / len(plans), 100)
            noise = None if plan.exact else Noise(len(positions[block]), effort.points, random)
            replies.append((positions[block], question.reply(nodes, noise, effort)))
    return _combined(question, replies, exact, possible)


class _Plan(NamedTuple):
    """The draws that have one graph, and the work of one row."""

    worlds: Worlds
    positions: list[int]
    sizes: dict[str, int]
    exact: bool
    cells: float

    @classmethod
    def of(
        cls, question: Question, worlds: Worlds, positions: list[int], named: Mapping[str, int], effort: Effort
    ) -> _Plan:
        variables = [each for world in worlds for each in world]
        targets = {name: named[name] for intervention in question.interventions for name in intervention.changes}
        sizes = targets | {each.name: each.domain.size for each in variables}
        cells = question.exact_cells(worlds)
        exact = cells <= effort.cells
        cells = cells if exact else effort.points * question.cells_for_each_point(worlds)
        for each in variables:
            if isinstance(each.mechanism, MechanismPosterior):
                table = math.prod(sizes[name] for name in (*each.parents, each.name))
                # Calling each row's mechanism in turn costs about as much as a table of 2**14 cells.
                cells += table if table_shape(each, sizes) else max(2**14, table * (table <= MAX_TABLE_CELLS))
        return cls(worlds, positions, sizes, exact, max(cells, 1))


def _thinned(
    question: Question, lists: Sequence[Sequence[Draw]], chains: int, most_rows: int
) -> tuple[dict[int, Worlds], float]:
    """What each draw needs, for as many evenly spaced draws as can be afforded, and the share that are possible."""
    found: dict[tuple[int, ...], Worlds | PolicyCycleError] = {}
    held = []  # An id stands for a draw only while the draw lives.

    def need(position: int) -> Worlds | PolicyCycleError:
        draws = [each[position] for each in lists]
        if (key := tuple(map(id, draws))) not in found:
            held.append(draws)
            try:
                found[key] = question.needed(draws)
            except PolicyCycleError as error:
                found[key] = error
        return found[key]

    count = len(lists[0])
    step = 2 ** max(0, int(math.log2(count / min(FEWEST_GRAPHS, most_rows))))
    tried: dict[int, Worlds | PolicyCycleError] = {}
    while True:
        tried = {at: tried[at] if at in tried else need(at) for at in _every(range(count), chains, step)}
        needed = {position: worlds for position, worlds in tried.items() if isinstance(worlds, tuple)}
        families = sum(len(world) for group in grouped(needed) for world in needed[group[0]])
        if step == 1 or 2 * families > MOST_FAMILIES or len(tried) >= most_rows:
            break
        step //= 2
    if not needed:
        raise InputError(str(tried[0]))
    return needed, len(needed) / len(tried)


def _every(positions: Sequence[int], chains: int, step: int) -> list[int]:
    """Thinned within each chain, so that the chains keep one length."""
    by_chain = np.reshape(positions, (1 if len(positions) % chains else chains, -1))
    return list(by_chain[:, ::step].ravel().tolist())


def _combined(question: Question, replies: list[tuple[Ints, Reply]], exact: bool, possible: float) -> Answers:
    def by_row(positions: Ints, array: Floats) -> Floats:
        return np.broadcast_to(array, (len(positions), *array.shape[1:]))

    log_evidence = np.concatenate([by_row(rows, reply.log_evidence) for rows, reply in replies])
    if exact and np.isneginf(log_evidence).all():
        raise InputError(f"the evidence {question.evidence} is impossible: it has probability zero")
    weights = np.exp(log_evidence - max(log_evidence.max(), -1e300))
    weights /= max(weights.sum(), 1.0)
    squares = np.concatenate([by_row(rows, (reply.weights**2).sum(axis=1)) for rows, reply in replies])
    if not exact and not 0 < weights**2 @ squares < 1 / FEWEST_EFFECTIVE_POINTS:
        raise LimitError(
            f"the evidence {question.evidence} is impossible, or too unlikely to sample, "
            "and this question is beyond exact inference"
        )
    pooled = []
    for quantity in range(len(replies[0][1].samples)):
        parts = [np.broadcast_arrays(by_row(rows, each.samples[quantity]), each.weights) for rows, each in replies]
        of_row = np.repeat(weights, np.concatenate([np.full(len(values), values.shape[1]) for values, _ in parts]))
        values, within = (np.concatenate([part.ravel() for part in each]) for each in zip(*parts, strict=True))
        pooled.append((values, of_row * within))
    values = np.concatenate([by_row(rows, reply.values) for rows, reply in replies])
    positions = np.concatenate([rows for rows, _ in replies])
    order = np.argsort(positions, kind="stable")
    values = np.where(weights[:, None] > 0, values, 0.0)
    return Answers(values[order], weights[order], positions[order], exact, possible, tuple(pooled))
