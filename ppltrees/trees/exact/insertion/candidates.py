"""The places where a new input could act, each weighed by a small linear fit.

A candidate is a `top` node and a `frontier` of nodes under it. The new input and the frontier become the parents of
one gate in the place of `top`. Flipping the input then changes an answer by the effect of `top` on the target, times
an unknown table over the frontier.
"""

import math
from typing import NamedTuple

import numpy as np

from ppltrees.base.arrays import Floats, Ints
from ppltrees.base.compiling import compiled
from ppltrees.scm.trees.draft import Draft
from ppltrees.trees.exact.insertion.partial import Partial

NO_NODE = -1
# Narrow gates are preferred a little, beyond what their fewer entries earn them.
LOG_PRIOR_FOR_EACH_PARENT = -1.0
# A change to a table has a prior deviation of this many times what would move the answer across its whole range.
PRIOR_WIDTH = 3.0
# The most that one residual divides a candidate's weight by, before Student's exponent, so that products stay finite.
MOST_PENALTY = 1e3


class Evidence(NamedTuple):
    """The answers with the new input flipped. Arrays are (copies, nodes, rows); `changes` is (copies, rows)."""

    values: Floats
    effects: Floats
    changes: Floats
    peaks: Floats
    error: float
    scale: float
    surprise: float


class Verdicts(NamedTuple):
    """For each candidate. `misfit` is in units of the expected error, and `doubt` in those of the answers."""

    log_weight: Floats
    misfit: Floats
    doubt: Floats
    noise: Floats


def above_each_node(partial: Partial) -> Ints:
    """(candidates, top then frontier) by place in the layout: a new two-parent gate above each node."""
    nodes = partial.layout.flat.parents
    return np.stack([nodes, nodes], axis=1) if len(nodes) else np.array([[partial.draft.inputs, NO_NODE]])


def joining(partial: Partial, tops: list[int], width: int) -> Ints:
    """The candidates in which one of the gates `tops` takes in the gates under it, down to `width` nodes."""
    parents, found = partial.draft.parents, []
    for top in tops:
        pending = [(parents[top], 0)]
        for frontier, start in pending:
            if len(frontier) == width and top != partial.draft.root:
                found.append([partial.places[node] for node in (top, *frontier)])
            for position in range(start, len(frontier) if len(frontier) < width else 0):
                if (node := frontier[position]) in parents:
                    pending.append(((*frontier[:position], *parents[node], *frontier[position + 1 :]), position))
    return np.array(found, dtype=np.int64).reshape(-1, 1 + width)


def given_place(partial: Partial, shape: Draft, new: int) -> Ints:
    """The one candidate that a given structure allows."""
    gate, above, children = new, shape.children(), partial.draft.children()
    while gate in above:
        gate = above[gate]
        if leaves := [leaf for leaf in shape.leaves(gate) if partial.placed[leaf]]:
            top = leaves[0]
            while len(partial.draft.leaves(top)) < len(leaves):
                top = children[top]
            branches = sum(partial.placed[shape.leaves(parent)].any() for parent in shape.parents[gate])
            frontier = partial.draft.parents[top] if branches > 1 else (top,)
            return np.array([[partial.places[node] for node in (top, *frontier)]])
    return above_each_node(partial)


def stacked(first: Ints, second: Ints) -> Ints:
    both = np.full((len(first) + len(second), max(first.shape[1], second.shape[1])), NO_NODE)
    both[: len(first), : first.shape[1]], both[len(first) :, : second.shape[1]] = first, second
    return both


@compiled
def weigh(candidates: Ints, evidence: Evidence) -> Verdicts:
    """Each candidate's marginal likelihood, its worst residual and how loosely its table is still known."""
    count = len(candidates)
    verdicts = Verdicts(np.empty(count), np.empty(count), np.empty(count), np.empty(count))
    work = _workspace(candidates, evidence)
    for index in range(count):
        size, misfit, penalty = _fit_with_errors(candidates, index, evidence, work)
        peak = evidence.peaks[candidates[index, 0]]
        width = PRIOR_WIDTH * evidence.scale / peak
        weight, doubt, noise = LOG_PRIOR_FOR_EACH_PARENT * math.log2(size) - penalty, 0.0, 0.0
        for row in range(len(work.errors)):
            if work.errors[row] != work.shared_errors[row]:
                weight -= math.log(work.errors[row] / work.shared_errors[row])
            noise = max(noise, work.errors[row])
        for entry in range(size):
            unlikeliness = 1 + (PRIOR_WIDTH**2 * work.table[entry] / width) ** 2
            weight -= math.log(work.triangle[entry, entry] * width * unlikeliness)
            if misfit <= evidence.surprise:
                for other in range(size):
                    work.features[other] = other == entry
                doubt = max(doubt, peak * _uncertainty(work, size))
        verdicts.log_weight[index], verdicts.misfit[index] = weight, misfit
        verdicts.doubt[index], verdicts.noise[index] = doubt, noise
    return verdicts


@compiled
def forecasts(candidates: Ints, evidence: Evidence, values: Floats, effects: Floats) -> tuple[Floats, Floats]:
    """The change that each candidate expects in each new row, and its uncertainty: (candidates, rows)."""
    means, doubts = np.zeros((len(candidates), values.shape[2])), np.empty((len(candidates), values.shape[2]))
    work = _workspace(candidates, evidence)
    for index in range(len(candidates)):
        size = _fit_with_errors(candidates, index, evidence, work)[0]
        for row in range(values.shape[2]):
            _features(candidates, index, values, effects, 0, row, work.features)
            for entry in range(size):
                means[index, row] += work.features[entry] * work.table[entry]
            doubts[index, row] = _uncertainty(work, size)
    return means, doubts


@compiled
def fitted_changes(candidates: Ints, evidence: Evidence) -> Floats:
    """(copies, entries): what flipping the new input adds to the first candidate's top, at each frontier setting."""
    work = _workspace(candidates, evidence)
    size = _fit_with_errors(candidates, 0, evidence, work)[0]
    changes = np.empty((len(evidence.changes), size))
    for copy in range(len(changes)):
        _fit(candidates, 0, evidence, copy, work)
        for entry in range(size):
            changes[copy, entry] = work.table[entry]
    return changes


class _Workspace(NamedTuple):
    triangle: Floats
    features: Floats
    table: Floats
    errors: Floats
    shared_errors: Floats


@compiled
def _workspace(candidates: Ints, evidence: Evidence) -> _Workspace:
    size, (copies, rows) = 1 << (candidates.shape[1] - 1), evidence.changes.shape
    shared = np.empty(rows)
    for row in range(rows):
        squares = 0.0
        for copy in range(1, copies):
            squares += ((evidence.changes[copy, row] - evidence.changes[0, row]) / evidence.error) ** 2 / (copies - 1)
        shared[row] = evidence.error * math.sqrt(1 + squares)
    return _Workspace(np.empty((size, size + 1)), np.empty(size + 1), np.empty(size), np.empty(rows), shared)


@compiled
def _features(candidates: Ints, index: int, values: Floats, effects: Floats, copy: int, row: int, out: Floats) -> int:
    out[0], size = effects[copy, candidates[index, 0], row], 1
    for position in range(candidates.shape[1] - 1, 0, -1):
        if candidates[index, position] != NO_NODE:
            on = values[copy, candidates[index, position], row]
            for entry in range(size):
                out[entry + size] = out[entry] * on
                out[entry] *= 1 - on
            size *= 2
    return size


@compiled
def _fit(candidates: Ints, index: int, evidence: Evidence, copy: int, work: _Workspace) -> int:
    """Weighted least squares by Givens rotations: the normal equations would square a condition of 1e15."""
    triangle, features, table = work.triangle, work.features, work.table
    values, effects, changes, errors = evidence.values, evidence.effects, evidence.changes, work.errors
    size = _features(candidates, index, values, effects, copy, 0, features)
    for entry in range(size):
        for column in range(size + 1):
            triangle[entry, column] = 0.0
        triangle[entry, entry] = evidence.peaks[candidates[index, 0]] / (PRIOR_WIDTH * evidence.scale)
    for row in range(len(errors)):
        _features(candidates, index, values, effects, copy, row, features)
        features[size] = changes[copy, row]
        for column in range(size + 1):
            features[column] /= errors[row]
        for entry in range(size):
            if features[entry]:
                length = math.sqrt(triangle[entry, entry] ** 2 + features[entry] ** 2)
                cosine, sine = triangle[entry, entry] / length, features[entry] / length
                for column in range(entry, size + 1):
                    upper, lower = triangle[entry, column], features[column]
                    triangle[entry, column], features[column] = (
                        cosine * upper + sine * lower,
                        cosine * lower - sine * upper,
                    )
    for entry in range(size - 1, -1, -1):
        rest = triangle[entry, size]
        for column in range(entry + 1, size):
            rest -= triangle[entry, column] * table[column]
        table[entry] = rest / triangle[entry, entry]
    return size


@compiled
def _fit_with_errors(candidates: Ints, index: int, evidence: Evidence, work: _Workspace) -> tuple[int, float, float]:
    """The table's size, the worst residual in units of its row's error, and the residuals' cost under Student's t.

    A fit that nearly holds is repeated with errors of its own, because a large table magnifies those of the tree.
    """
    values, effects, changes = evidence.values, evidence.effects, evidence.changes
    features, table, errors = work.features, work.table, work.errors
    for row in range(len(errors)):
        errors[row] = work.shared_errors[row]
    size, worst, penalty = 0, 0.0, 1.0
    for attempt in range(2):
        size = _fit(candidates, index, evidence, 0, work)
        worst, penalty, rough = 0.0, 1.0, False
        for row in range(len(errors)):
            residual = _residual(candidates, index, values, effects, changes, 0, row, features, table) / errors[row]
            worst, penalty = max(worst, abs(residual)), penalty * min(1 + residual**2 / 4, MOST_PENALTY)
            rough |= abs(residual) > 1e5
        if attempt or rough or worst <= 1 or len(changes) == 1:
            break
        for row in range(len(errors)):
            first, spread = _residual(candidates, index, values, effects, changes, 0, row, features, table), 0.0
            for copy in range(1, len(changes)):
                other = _residual(candidates, index, values, effects, changes, copy, row, features, table)
                spread += ((other - first) / evidence.error) ** 2 / (len(changes) - 1)
            errors[row] = max(errors[row], evidence.error * math.sqrt(spread))
    return size, worst, 2.5 * math.log(penalty)


@compiled
def _residual(
    candidates: Ints,
    index: int,
    values: Floats,
    effects: Floats,
    changes: Floats,
    copy: int,
    row: int,
    features: Floats,
    table: Floats,
) -> float:
    residual: float = changes[copy, row]
    for entry in range(_features(candidates, index, values, effects, copy, row, features)):
        residual -= features[entry] * table[entry]
    return residual


@compiled
def _uncertainty(work: _Workspace, size: int) -> float:
    """The posterior deviation of the table times `work.features`, which it overwrites."""
    triangle, features, squares = work.triangle, work.features, 0.0
    for entry in range(size):
        for earlier in range(entry):
            features[entry] -= triangle[earlier, entry] * features[earlier]
        features[entry] /= triangle[entry, entry]
        squares += features[entry] ** 2
    return math.sqrt(squares)
