"""The one move on graphs: redraw the parents of a small block of related variables, all at once.

The proposal sums over the block's orders by dynamic programming, so it can reverse several edges together.
That counts a graph once for each order that fits it, and the Metropolis step divides the count out again.
At a temperature above zero the move searches instead: each order stands for its best graph.
"""

import math

import numpy as np

from ppltrees.base.arrays import Floats, Ints
from ppltrees.base.compiling import compiled
from ppltrees.graphs.parent_sets import Parents
from ppltrees.graphs.prior import MAX_PARENTS
from ppltrees.graphs.search.catalogue import Choices

NEGLIGIBLE = 14.0
SAMPLING = 0.0


@compiled
def run_blocks(
    graph: Parents,
    scores: Floats,
    choices: Choices,
    partners: Floats,
    block_size: int,
    temperatures: Floats,
    moves: int,
    random: np.random.Generator,
    visited: Parents,
    totals: Floats,
) -> None:
    """Make `moves` moves at each temperature, then record the graph and its score. `graph` and `scores` change.

    Row v of `partners` holds the cumulative odds of the variables that join v's block; its last row, of the first.
    """
    size, sets = len(graph), 1 << block_size
    block, picked = np.empty(block_size, np.int64), np.empty(block_size, np.int64)
    before, after = np.empty(block_size, np.int64), np.empty(block_size, np.int64)
    reach, stack = np.empty(size, np.int64), np.empty(size, np.int64)
    needs = np.empty(len(choices.scores), np.int16)
    within, orders, masses = np.empty((block_size, sets)), np.empty(sets), np.empty(sets)
    for draw in range(len(temperatures)):
        searching = temperatures[draw] > SAMPLING
        sharpness = 1 / temperatures[draw] if searching else 1.0
        for _ in range(moves):
            count = _choose_block(partners, block, reach, random)
            _trace_descendants(graph, reach, stack)
            for member in range(count):
                _weigh(choices, block[member], member, count, reach, searching, needs, within[member], masses)
            _sum_orders(within, count, sharpness, orders)
            left = (1 << count) - 1
            while left:
                member = _last_member(within, orders, left, count, sharpness, random.random())
                left ^= 1 << member
                uniform = 0.0 if searching else random.random()
                picked[member] = _pick_set(choices, block[member], needs, left, within[member, left], uniform)
            if not searching:
                for member in range(count):
                    after[member], before[member] = needs[picked[member]], 0
                    for parent in graph[block[member]]:
                        before[member] |= reach[parent] if parent >= 0 else 0
                if random.random() * _count_orders(after, count, orders) > _count_orders(before, count, orders):
                    continue
            for member in range(count):
                scores[block[member]] = choices.scores[picked[member]]
                for position in range(MAX_PARENTS):
                    graph[block[member], position] = choices.parents[picked[member], position]
        totals[draw] = 0.0
        for variable in range(size):
            totals[draw] += scores[variable]
            for position in range(MAX_PARENTS):
                visited[draw, variable, position] = graph[variable, position]


@compiled
def _choose_block(partners: Floats, block: Ints, reach: Ints, random: np.random.Generator) -> int:
    """Grow a block without looking at the graph. Each member gets its own bit in `reach`, and the rest -1."""
    size, count = len(reach), 0
    for variable in range(size):
        reach[variable] = -1
    for _ in range(5 * len(block)):
        row = block[int(random.random() * count)] if count else size
        point, low, high = random.random() * partners[row, size - 1], 0, size - 1
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if partners[row, middle] <= point else (low, middle)
        if reach[low] < 0:
            block[count], reach[low] = low, 1 << count
            count += 1
            if count == len(block):
                break
    return count


@compiled
def _trace_descendants(graph: Parents, reach: Ints, stack: Ints) -> None:
    """Give each variable the bits of the members that it descends from, with the members' own parents cut."""
    for start in range(len(graph)):
        stack[0], depth = start, int(reach[start] < 0)
        while depth:
            variable, bits = stack[depth - 1], 0
            for position in range(MAX_PARENTS):
                parent = graph[variable, position]
                if parent < 0:
                    break
                bits |= reach[parent]
                if bits < 0:
                    stack[depth] = parent
                    break
            reach[variable] = max(bits, -1)
            depth += 1 if bits < 0 else -1


@compiled
def _weigh(
    choices: Choices,
    variable: int,
    member: int,
    count: int,
    reach: Ints,
    searching: bool,
    needs: Ints,
    within: Floats,
    masses: Floats,
) -> None:
    """For each set of earlier members, the log weight of the variable's parent sets that need no other member."""
    parents, scores, floor = choices.parents, choices.scores, -np.inf
    for earlier in range(1 << count):
        within[earlier] = -np.inf
    for choice in range(choices.starts[variable], choices.starts[variable + 1]):
        if scores[choice] < floor:
            needs[choice] = -1
            break
        bits = 0
        for position in range(MAX_PARENTS):
            if parents[choice, position] < 0:
                break
            bits |= reach[parents[choice, position]]
        needs[choice] = bits
        if bits >> member & 1:
            continue
        if within[bits] == -np.inf:
            within[bits], masses[bits] = scores[choice], 1.0
            if bits == 0:  # This set fits any order, so nothing far below it matters.
                floor = np.inf if searching else scores[choice] - NEGLIGIBLE
        elif not searching and scores[choice] > within[bits] - NEGLIGIBLE:
            masses[bits] += math.exp(scores[choice] - within[bits])
    for earlier in range(1 << count):
        if within[earlier] > -np.inf:
            within[earlier] += math.log(masses[earlier])
    for other in range(count):
        for earlier in range(1 << count):
            if earlier >> other & 1 and not earlier >> member & 1:
                first, second = within[earlier], within[earlier ^ 1 << other]
                within[earlier] = max(first, second) if searching else _log_add(first, second)


@compiled
def _log_add(first: float, second: float) -> float:
    gap = abs(first - second)
    return max(first, second) + (math.log(1 + math.exp(-gap)) if gap < NEGLIGIBLE else 0.0)


@compiled
def _sum_orders(within: Floats, count: int, sharpness: float, orders: Floats) -> None:
    orders[0] = 0.0
    for placed in range(1, 1 << count):
        total = -np.inf
        for member in range(count):
            if placed >> member & 1:
                earlier = placed ^ 1 << member
                total = _log_add(total, orders[earlier] + sharpness * within[member, earlier])
        orders[placed] = total


@compiled
def _last_member(within: Floats, orders: Floats, placed: int, count: int, sharpness: float, uniform: float) -> int:
    last = -1
    for member in range(count):
        if placed >> member & 1 and uniform >= 0:
            earlier = placed ^ 1 << member
            chance = math.exp(orders[earlier] + sharpness * within[member, earlier] - orders[placed])
            if chance > 1e-7:
                last = member
                uniform -= chance
    return last


@compiled
def _pick_set(choices: Choices, variable: int, needs: Ints, earlier: int, log_total: float, uniform: float) -> int:
    picked = -1
    for choice in range(choices.starts[variable], choices.starts[variable + 1]):
        if needs[choice] < 0:
            break
        if needs[choice] & ~earlier == 0:
            uniform -= math.exp(choices.scores[choice] - log_total)
            if picked < 0 or uniform < 0:
                picked = choice
            if uniform < 0:
                break
    return picked


@compiled
def _count_orders(needs: Ints, count: int, orders: Floats) -> float:
    orders[0] = 1.0
    for placed in range(1, 1 << count):
        total = 0.0
        for member in range(count):
            total += orders[placed & ~(1 << member)] if placed >> member & 1 and needs[member] & ~placed == 0 else 0.0
        orders[placed] = total
    return float(orders[(1 << count) - 1])
