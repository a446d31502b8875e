"""The one move on graphs: redraw the parents of a small block of related variables, all at once.

This is the blocked Gibbs move of Goudie and Mukherjee (2016), with their sum over the block's graphs replaced by a sum
over its orders, as in Koivisto and Sood (2004). That counts a graph once for each order that fits it, and a Metropolis
step divides the count out again. At a temperature above zero the move searches instead: each order stands for its best
graph. Sets of the block's members are bit masks.
"""

import math
from typing import NamedTuple

import numpy as np

from ppltrees.base.arrays import Floats, Ints
from ppltrees.base.compiling import compiled
from ppltrees.graphs.parent_sets import Parents
from ppltrees.graphs.search.catalogue import Choices

SAMPLING = 0.0
# A log weight this far below another adds less than a millionth to it.
NEGLIGIBLE = 14.0
UNKNOWN = -1
DRAWS_FOR_EACH_MEMBER = 5


class State(NamedTuple):
    """A graph, as wide as the choices, and the score of each of its families."""

    graph: Parents
    scores: Floats


class Schedule(NamedTuple):
    """`moves` moves are made at each temperature.

    Row v of `partners` holds the cumulative odds of the variables that join v's block.
    Its last row holds those of a block's first member.
    """

    temperatures: Floats
    moves: int
    block_size: int
    partners: Floats


class Block(NamedTuple):
    """The working space of a move."""

    members: Ints
    # For each variable, the members that it descends from once the members' own parents are cut.
    reach: Ints
    # For each choice of parents, the members that must come earlier. UNKNOWN ends those that were weighed.
    needs: Ints
    # (members, sets): the log weight of a member's choices that need only this set.
    within: Floats
    # For each set, the log weight of all its orders.
    orders: Floats
    picked: Ints


@compiled
def run(state: State, choices: Choices, schedule: Schedule, random: np.random.Generator) -> tuple[Parents, Floats]:
    """Moves `state` in place. Returns the graph and its score after each temperature."""
    graph, scores = state
    size, sets = schedule.block_size, 1 << schedule.block_size
    block = Block(
        np.empty(size, np.int64),
        np.empty(len(graph), np.int64),
        np.empty(len(choices.scores), np.int16),
        np.empty((size, sets)),
        np.empty(sets),
        np.empty(size, np.int64),
    )
    stack, masses = np.empty(len(graph), np.int64), np.empty(sets)
    visited = np.empty((len(schedule.temperatures), len(graph), graph.shape[1]), np.int16)
    totals = np.zeros(len(schedule.temperatures))
    for draw, temperature in enumerate(schedule.temperatures):
        for _ in range(schedule.moves):
            count = _choose_members(schedule.partners, block.members, block.reach, random)
            _trace_descendants(graph, block.reach, stack)
            for member in range(count):
                _weigh_choices(choices, block, member, count, temperature > SAMPLING, masses)
            _propose(choices, block, count, temperature, random)
            if temperature > SAMPLING or _accepted(graph, block, count, random):
                _take_picked(state, choices, block, count)
        for variable in range(len(graph)):
            totals[draw] += scores[variable]
            for position in range(graph.shape[1]):
                visited[draw, variable, position] = graph[variable, position]
    return visited, totals


@compiled
def _choose_members(partners: Floats, members: Ints, reach: Ints, random: np.random.Generator) -> int:
    """Grow a block without looking at the graph. Each member gets its own bit in `reach`, and the rest are UNKNOWN."""
    size, count = len(reach), 0
    for variable in range(size):
        reach[variable] = UNKNOWN
    for _ in range(DRAWS_FOR_EACH_MEMBER * len(members)):
        row = members[int(random.random() * count)] if count else size
        point, low, high = random.random() * partners[row, size - 1], 0, size - 1
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if partners[row, middle] <= point else (low, middle)
        if reach[low] == UNKNOWN:
            members[count], reach[low] = low, 1 << count
            count += 1
            if count == len(members):
                break
    return count


@compiled
def _trace_descendants(graph: Parents, reach: Ints, stack: Ints) -> None:
    """Fill in `reach`, depth first: a variable waits on the stack until all its parents are known."""
    for start in range(len(graph)):
        stack[0] = start
        depth = int(reach[start] == UNKNOWN)
        while depth:
            variable, bits = stack[depth - 1], 0
            for position in range(graph.shape[1]):
                parent = graph[variable, position]
                if parent < 0:
                    break
                if reach[parent] == UNKNOWN:
                    stack[depth], bits = parent, UNKNOWN
                    break
                bits |= reach[parent]
            reach[variable] = bits
            depth += 1 if bits == UNKNOWN else -1


@compiled
def _weigh_choices(choices: Choices, block: Block, member: int, count: int, searching: bool, masses: Floats) -> None:
    """Fill the member's row of `within`, and `needs` for its choices. A search takes the best choice, not their sum."""
    parents, scores, reach, needs = choices.parents, choices.scores, block.reach, block.needs
    variable, within, floor = block.members[member], block.within[member], -np.inf
    for earlier in range(1 << count):
        within[earlier] = -np.inf
    # First, for each set, the choices that need exactly it: the best one's score, and the others' mass beside that.
    for choice in range(choices.starts[variable], choices.starts[variable + 1]):
        if scores[choice] < floor:
            needs[choice] = UNKNOWN
            break
        bits = 0
        for position in range(parents.shape[1]):
            if parents[choice, position] < 0:
                break
            bits |= reach[parents[choice, position]]
        needs[choice] = bits
        if bits >> member & 1:  # It would close a cycle.
            continue
        if within[bits] == -np.inf:
            within[bits], masses[bits] = scores[choice], 1.0
            if bits == 0:  # This choice fits any order, so nothing far below it matters.
                floor = np.inf if searching else scores[choice] - NEGLIGIBLE
        elif not searching and scores[choice] > within[bits] - NEGLIGIBLE:
            masses[bits] += math.exp(scores[choice] - within[bits])
    for earlier in range(1 << count):
        if within[earlier] > -np.inf:
            within[earlier] += math.log(masses[earlier])
    # Then each set takes in its subsets, one member at a time.
    for other in range(count):
        for earlier in range(1 << count):
            if earlier >> other & 1 and not earlier >> member & 1:
                with_other, without = within[earlier], within[earlier ^ 1 << other]
                within[earlier] = max(with_other, without) if searching else _log_add(with_other, without)


@compiled
def _propose(choices: Choices, block: Block, count: int, temperature: float, random: np.random.Generator) -> None:
    """Draw an order from its last member back, and for each member a choice that fits it."""
    within, orders = block.within, block.orders
    sharpness = 1 / temperature if temperature > SAMPLING else 1.0
    orders[0] = 0.0
    for placed in range(1, 1 << count):
        total = -np.inf
        for member in range(count):
            if placed >> member & 1:
                earlier = placed ^ 1 << member
                total = _log_add(total, orders[earlier] + sharpness * within[member, earlier])
        orders[placed] = total
    left = (1 << count) - 1
    while left:
        last = _last_member(within, orders, left, count, sharpness, random.random())
        left ^= 1 << last
        uniform = 0.0 if temperature > SAMPLING else random.random()
        block.picked[last] = _pick_choice(choices, block.members[last], block.needs, left, within[last, left], uniform)


@compiled
def _accepted(graph: Parents, block: Block, count: int, random: np.random.Generator) -> bool:
    before, after = np.zeros(count, np.int64), np.empty(count, np.int64)
    for member in range(count):
        after[member] = block.needs[block.picked[member]]
        for parent in graph[block.members[member]]:
            if parent >= 0:
                before[member] |= block.reach[parent]
    return bool(random.random() * _count_orders(after, block.orders) <= _count_orders(before, block.orders))


@compiled
def _take_picked(state: State, choices: Choices, block: Block, count: int) -> None:
    for member in range(count):
        variable, choice = block.members[member], block.picked[member]
        state.scores[variable] = choices.scores[choice]
        for position in range(state.graph.shape[1]):
            state.graph[variable, position] = choices.parents[choice, position]


@compiled
def _log_add(first: float, second: float) -> float:
    gap = abs(first - second)
    return max(first, second) + (math.log(1 + math.exp(-gap)) if gap < NEGLIGIBLE else 0.0)


@compiled
def _last_member(within: Floats, orders: Floats, placed: int, count: int, sharpness: float, uniform: float) -> int:
    last = -1
    for member in range(count):
        if placed >> member & 1 and uniform >= 0:
            earlier = placed ^ 1 << member
            log_chance = orders[earlier] + sharpness * within[member, earlier] - orders[placed]
            if log_chance > -NEGLIGIBLE:
                last = member
                uniform -= math.exp(log_chance)
    return last


@compiled
def _pick_choice(choices: Choices, variable: int, needs: Ints, earlier: int, log_total: float, uniform: float) -> int:
    """If rounding leaves some of `uniform` over, the best choice that fits gets it."""
    best = -1
    for choice in range(choices.starts[variable], choices.starts[variable + 1]):
        if needs[choice] == UNKNOWN:
            break
        if needs[choice] & ~earlier == 0:
            best = choice if best < 0 else best
            uniform -= math.exp(choices.scores[choice] - log_total)
            if uniform < 0:
                return choice
    return best


@compiled
def _count_orders(needs: Ints, counts: Floats) -> float:
    """How many orders put each member after those that it needs."""
    counts[0] = 1.0
    for placed in range(1, 1 << len(needs)):
        counts[placed] = 0.0
        for member in range(len(needs)):
            if placed >> member & 1 and needs[member] & ~placed == 0:
                counts[placed] += counts[placed ^ 1 << member]
    return float(counts[(1 << len(needs)) - 1])
