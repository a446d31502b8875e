"""Metropolis-Hastings over causes, with births, deaths and swaps of one step (Green 1995).

A new step is proposed from its conditional posterior, or else from beside a step that the cause has already.
Neighbouring steps that every run has treated alike form a block, so that one pass over the blocks weighs them all.
"""

import math
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from ppltrees.base.arrays import Floats, Ints
from ppltrees.base.compiling import Function, compiled
from ppltrees.tables.bitsets import popcount
from ppltrees.trees.isolate.rates import RatePrior

Words = NDArray[np.uint64]

UNUSED = -1
# Lists keep related things together, so in this share of causes each input lies near the next.
NEIGHBOURLY = 0.2
# Likelihoods are kept relative to one of them, and cut off at this log so that sums of them stay finite.
WIDEST_LOG = 600.0


def _uncounted(function: Function) -> Function:
    """Compiled without counting references, for what allocates nothing. Counting took three quarters of the time."""
    dispatcher: Any = compiled(function)
    dispatcher.targetoptions["_nrt"] = False
    return cast(Function, dispatcher)


class Problem(NamedTuple):
    """A run is a bit of the `Words`. A block is the steps from `block_start[b]` up to `block_start[b + 1]`."""

    owner: Ints
    first_step: Ints
    block_of: Ints
    block_start: Ints
    taken_in: Words  # (blocks, words)
    failed: Words
    passed: Words
    size_prior: Floats  # The log prior of one set of inputs, by its size.
    prior: RatePrior
    fingerprints: Words  # A cause's is the exclusive or of those of its steps.
    excluded: Words


class _Work(NamedTuple):
    """`likelihoods` is by the failures and passes among the runs with a cause, and 0 until it is first needed."""

    likelihoods: Floats
    reference: float
    active: Words
    cumulative: Floats
    by_block: Floats
    by_background: Floats


@compiled
def outcomes_with(problem: Problem, causes: Ints) -> Ints:
    """(causes, failures then passes) among the runs that have each cause."""
    counts, active = np.zeros((len(causes), 2), dtype=np.int64), np.empty_like(problem.failed)
    for row in range(len(causes)):
        _runs_with(problem, causes[row], _size(causes[row]), active)
        for word in range(len(active)):
            counts[row, 0] += popcount(active[word] & problem.failed[word])
            counts[row, 1] += popcount(active[word] & problem.passed[word])
    return counts


@compiled
def sample(
    problem: Problem, starts: Ints, length: int, thinning: int, reference: float, random: np.random.Generator
) -> Ints:
    """`length` draws from a chain for each of `starts`. A row has a cause's steps in rising order, then UNUSED."""
    failures = passes = 0
    for word in range(len(problem.failed)):
        failures, passes = failures + popcount(problem.failed[word]), passes + popcount(problem.passed[word])
    blocks, width = len(problem.taken_in), starts.shape[1]
    table, scratch = np.zeros((failures + 1, passes + 1)), np.empty(len(problem.prior.backgrounds))
    work = _Work(table, reference, np.empty_like(problem.failed), np.empty(blocks), np.empty(blocks), scratch)
    draws = np.empty((len(starts) * length, width), dtype=np.int64)
    cause, rest, proposed = np.empty(width, np.int64), np.empty(width, np.int64), np.empty(width, np.int64)
    for chain in range(len(starts)):
        for position in range(width):
            cause[position] = starts[chain, position]
        for draw in range(length):
            for _ in range(thinning):
                _move(problem, work, cause, rest, proposed, random)
            for position in range(width):
                draws[chain * length + draw, position] = cause[position]
    return draws


@_uncounted
def _move(problem: Problem, work: _Work, cause: Ints, rest: Ints, proposed: Ints, random: np.random.Generator) -> None:
    """A swap is a death and then a birth, so each of the three moves goes by way of the smaller cause `rest`."""
    size, kind = _size(cause), int(3 * random.random())
    dies, is_born = kind != 0, kind != 1
    if (dies and size == 0) or (not dies and size == len(cause)):
        return
    dropped = int(size * random.random()) if dies else size
    kept = size - dies
    for position in range(len(cause)):
        rest[position] = cause[position + (position >= dropped)] if position < kept else UNUSED
    alone = _weigh_blocks(problem, work, rest, kept)
    old = new = _log_prior(problem, rest, kept) + math.log(alone)
    if dies:
        old = _log_prior(problem, cause, size) + _log_gain(problem, work, rest, kept, cause[dropped])
    step = _proposal(problem, work, rest, kept, random) if is_born else UNUSED
    if is_born:
        if step == UNUSED:
            return
        place = 0
        while place < kept and rest[place] < step:
            place += 1
        for position in range(len(cause)):
            proposed[position] = step if position == place else rest[position - (position > place)]
        new = _log_prior(problem, proposed, kept + 1) + _log_gain(problem, work, rest, kept, step)
    if new > old or math.log(random.random()) < new - old:
        for position in range(len(cause)):
            cause[position] = proposed[position] if is_born else rest[position]


@_uncounted
def _size(cause: Ints) -> int:
    size = 0
    while size < len(cause) and cause[size] != UNUSED:
        size += 1
    return size


@_uncounted
def _runs_with(problem: Problem, cause: Ints, size: int, active: Words) -> None:
    for word in range(len(active)):
        active[word] = problem.failed[word] | problem.passed[word]
        for position in range(size):
            active[word] &= problem.taken_in[problem.block_of[cause[position]], word]


@_uncounted
def _weigh_blocks(problem: Problem, work: _Work, cause: Ints, size: int) -> float:
    """The likelihood of the cause with a step of each block added goes in `work`. Returns that of the cause alone."""
    active, table, total = work.active, work.likelihoods, 0.0
    taken_in, failed, passed = problem.taken_in, problem.failed, problem.passed
    _runs_with(problem, cause, size, active)
    for block in range(len(taken_in) + 1):
        failures = passes = 0
        for word in range(len(active)):
            runs = active[word] & taken_in[block, word] if block < len(taken_in) else active[word]
            failures, passes = failures + popcount(runs & failed[word]), passes + popcount(runs & passed[word])
        if table[failures, passes] == 0:
            log = _log_evidence(
                problem.prior, failures, passes, table.shape[0] - 1, table.shape[1] - 1, work.by_background
            )
            table[failures, passes] = math.exp(min(max(log - work.reference, -WIDEST_LOG), WIDEST_LOG))
        if block < len(taken_in):
            start = problem.block_start[block]
            total += table[failures, passes] * (problem.block_start[block + 1] - start) * _share(problem, start)
            work.by_block[block], work.cumulative[block] = table[failures, passes], total
    return float(table[failures, passes])


@compiled
def log_evidences(prior: RatePrior, with_cause: Ints, totals: Ints) -> Floats:
    """For each row of failures and passes among the runs with a cause, out of the `totals`."""
    logs, scratch = np.empty(len(with_cause)), np.empty(len(prior.backgrounds))
    for row in range(len(logs)):
        logs[row] = _log_evidence(prior, with_cause[row, 0], with_cause[row, 1], totals[0], totals[1], scratch)
    return logs


@_uncounted
def _log_evidence(prior: RatePrior, failed: int, passed: int, failures: int, passes: int, scratch: Floats) -> float:
    """Of all `failures` and `passes`, if `failed` and `passed` of them were runs with the cause."""
    rate_peak = background_peak = -np.inf
    for row in range(len(prior.rates)):
        rate_peak = max(rate_peak, failed * prior.rate_logs[0, row] + passed * prior.rate_logs[1, row])
    for column in range(len(scratch)):
        scratch[column] = (failures - failed) * prior.background_logs[0, column]
        scratch[column] += (passes - passed) * prior.background_logs[1, column]
        background_peak = max(background_peak, scratch[column])
    for column in range(len(scratch)):
        scratch[column] = math.exp(scratch[column] - background_peak)
    total = 1e-300
    for row in range(len(prior.rates)):
        likelihood = math.exp(failed * prior.rate_logs[0, row] + passed * prior.rate_logs[1, row] - rate_peak)
        for column in range(len(scratch)):
            total += prior.weights[row, column] * likelihood * scratch[column]
    return math.log(total) + rate_peak + background_peak


@_uncounted
def _share(problem: Problem, step: int) -> float:
    """An input's prior is divided evenly among its steps."""
    return float(1 / (problem.first_step[problem.owner[step] + 1] - problem.first_step[problem.owner[step]]))


@_uncounted
def _nearness(distance: int) -> float:
    """The chance that a neighbour is this many places on. It falls with the square, and sums to 1."""
    return 1 / (distance * (distance + 1))


@_uncounted
def _log_prior(problem: Problem, cause: Ints, size: int) -> float:
    """Less the inputs' shares of their steps, which cancel against the proposal."""
    factor, fingerprint = 1.0, np.uint64(0)
    for position in range(size):
        fingerprint ^= problem.fingerprints[cause[position]]
        if position:
            distance = problem.owner[cause[position]] - problem.owner[cause[position - 1]]
            if distance == 0:
                return -np.inf
            # By chance alone, the next input of a cause would be at any one distance about this often.
            by_chance = size / (len(problem.first_step) - 1)
            factor = min(factor * _nearness(distance) / by_chance, 1e250)
    for excluded in problem.excluded:
        if excluded == fingerprint:
            return -1e6  # Finite, so that a chain which starts here can leave.
    return float(problem.size_prior[size] + math.log(1 - NEIGHBOURLY + NEIGHBOURLY * factor))


@_uncounted
def _proposal(problem: Problem, work: _Work, cause: Ints, size: int, random: np.random.Generator) -> int:
    """A step to add, or UNUSED if the draw fell off the list."""
    if size and random.random() < NEIGHBOURLY:
        distance = int(1 / (1 - random.random())) * (1 if random.random() < 0.5 else -1)
        owner = problem.owner[cause[int(size * random.random())]] + distance
        if not 0 <= owner < len(problem.first_step) - 1:
            return UNUSED
        start, end = problem.first_step[owner], problem.first_step[owner + 1]
    else:
        block, drawn = 0, work.cumulative[-1] * random.random()
        while work.cumulative[block] < drawn:
            block += 1
        start, end = problem.block_start[block], problem.block_start[block + 1]
    return int(start + int((end - start) * random.random()))


@_uncounted
def _log_gain(problem: Problem, work: _Work, cause: Ints, size: int, step: int) -> float:
    """The likelihood with `step` added, times the chance that a death picks it, over the chance of proposing it."""
    likelihood, nearby = work.by_block[problem.block_of[step]], 0.0
    for position in range(size):
        distance = abs(problem.owner[step] - problem.owner[cause[position]])
        if distance:
            nearby += _nearness(distance) / (2 * size)
    chance = likelihood / work.cumulative[-1]
    if size:
        chance = (1 - NEIGHBOURLY) * chance + NEIGHBOURLY * nearby
    return math.log(likelihood) - math.log(size + 1) - math.log(max(chance, 1e-300))
