"""Exact inference batched over parameter draws: bucket elimination, and a backward pass for all marginals.

A table here has a leading axis of draws, of length one where all draws share it.
"""

from __future__ import annotations

import heapq
import math
from collections.abc import Container, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ppltrees.base.arrays import Floats
from ppltrees.base.errors import InputError, LimitError
from ppltrees.scm.structure import Structure

MAX_CLIQUE_CELLS = 2**26


class Factor(NamedTuple):
    scope: tuple[str, ...]
    cells: Floats


class Answer(NamedTuple):
    probabilities: Floats  # (draws, then an axis for the states of each variable)
    log_evidence: Floats  # (draws,)


def query_draws(
    network: Structure,
    tables: Mapping[str, Floats],
    variable: str,
    do: Mapping[str, int],
    given: Mapping[str, int],
) -> Answer:
    """P(variable | do, given) on the graph of `network`, for each draw of `tables`. States are indices."""
    factors = []
    fixed = {**given, **do}
    if any(fixed[name] != state for name, state in given.items()):
        raise _impossible(network, given)
    for name in network.ancestors([variable, *given], cut=do):
        # An unknown rate cancels when its input is itself the evidence.
        if name not in do and (name in tables or name not in given):
            table = tables[name] if name in tables else network.variable(name).known_table()
            scope = (*network.variable(name).parents, name)
            cells = table[(slice(None), *(fixed.get(each, slice(None)) for each in scope))]
            factors.append(Factor(tuple(each for each in scope if each not in fixed), cells))
    size = len(network.variable(variable).states)
    factors.append(Factor((variable,), np.eye(size)[[fixed[variable]]] if variable in fixed else np.ones((1, size))))
    answer = joint_distribution(factors, (variable,))
    if np.isneginf(answer.log_evidence).all():
        raise _impossible(network, given)
    return answer


def joint_distribution(factors: Sequence[Factor], kept: tuple[str, ...]) -> Answer:
    """The normalised product of the factors, with an axis for each name in `kept` and the rest summed out."""
    cliques = elimination_cliques(factors, kept)
    sizes = {name: size for scope, cells in factors for name, size in zip(scope, cells.shape[1:], strict=True)}
    draws = max((len(cells) for _, cells in factors), default=1)
    probabilities, log_evidence = np.ones((draws, *(sizes[name] for name in kept))), np.zeros(draws)
    draws_at_once = max(1, MAX_CLIQUE_CELLS // 4 // max((cells for _, cells in cliques), default=1))
    for start in range(0, draws, draws_at_once):
        block = slice(start, start + draws_at_once)
        part = [Factor(scope, cells[block] if len(cells) > 1 else cells) for scope, cells in factors]
        conditionals, log_evidence[block] = _collect(part, [scope for scope, _ in cliques], kept)
        for conditional in conditionals.values():
            probabilities[block] *= _aligned(conditional, kept)
    return Answer(probabilities, log_evidence)


def all_marginals(network: Structure, tables: Mapping[str, Floats]) -> dict[str, Floats]:
    """Every variable's distribution, (draws, states), for about twice the cost of one query."""
    factors = [Factor((*each.parents, name), tables[name]) for name, each in network.variables.items()]
    scopes = [scope for scope, _ in elimination_cliques(factors)]
    beliefs, offset = _collect(factors, scopes, network.variables)
    marginals = {}
    for scope in reversed(scopes):
        joint = beliefs[scope[0]].cells
        if len(scope) > 1:
            joint = joint * _aligned(_summed_to(beliefs[scope[1]], scope[1:]), scope)
        beliefs[scope[0]] = Factor(scope, joint)
        marginal = _summed_to(beliefs[scope[0]], scope[:1]).cells
        marginals[scope[0]] = np.broadcast_to(marginal, (len(offset), marginal.shape[1]))
    return marginals


def elimination_cliques(factors: Sequence[Factor], last: tuple[str, ...] = ()) -> list[tuple[tuple[str, ...], int]]:
    return cliques_of(tuple((scope, cells.shape[1:]) for scope, cells in factors), last)


# A posterior's graphs are all planned before any is solved, so the cache must hold them all.
@lru_cache(maxsize=1024)
def cliques_of(
    factors: tuple[tuple[tuple[str, ...], tuple[int, ...]], ...], last: tuple[str, ...]
) -> list[tuple[tuple[str, ...], int]]:
    """Each step's variables, in order of elimination, with its number of cells. Greedy by fewest added edges.

    A factor is here its scope and its shape.
    """
    sizes = {name: size for scope, shape in factors for name, size in zip(scope, shape, strict=True)}
    linked: dict[str, set[str]] = {name: set() for name in sizes}
    for scope, _ in factors:
        for name in scope:
            linked[name].update(set(scope) - {name})

    def cost(name: str) -> tuple[bool, int, int, str]:
        around = linked[name]
        if len(around) > 64:  # A hub must wait for its neighbours anyway.
            return name in last, len(around) ** 2, 0, name
        added = sum(len(around - linked[other]) - 1 for other in around)
        return name in last, added, math.prod(sizes[other] for other in around), name

    current = {name: cost(name) for name in sizes}
    queue = sorted(current.values())
    steps: dict[str, tuple[set[str], int]] = {}
    while queue:
        entry = heapq.heappop(queue)
        name = entry[-1]
        if name in steps or entry != current[name]:
            continue
        around = linked[name]
        steps[name] = around, sizes[name] * math.prod(sizes[other] for other in around)
        if steps[name][1] > MAX_CLIQUE_CELLS:
            raise LimitError(
                f"exact inference needs a table of {steps[name][1]:,} cells around {name!r}; "
                f"the limit is {MAX_CLIQUE_CELLS:,}. Estimate the answer from sample instead"
            )
        for other in around:
            linked[other] |= around
            linked[other] -= {name, other}
        for other in around:
            current[other] = cost(other)
            heapq.heappush(queue, current[other])
    turn = {name: position for position, name in enumerate(steps)}
    return [((name, *sorted(rest, key=turn.__getitem__)), cells) for name, (rest, cells) in steps.items()]


def _collect(
    factors: Sequence[Factor], scopes: Sequence[tuple[str, ...]], kept: Container[str]
) -> tuple[dict[str, Factor], Floats]:
    """Each kept variable conditioned on the rest of its clique, and the log of the total mass.

    Products are taken in logs, because many unlikely observations underflow.
    """
    turn = {scope[0]: position for position, scope in enumerate(scopes)}
    buckets: list[list[Factor]] = [[] for _ in range(len(scopes) + 1)]
    beliefs = {}

    def drop(factor: Factor) -> None:
        buckets[min((turn[name] for name in factor.scope), default=-1)].append(factor)

    with np.errstate(divide="ignore", invalid="ignore"):
        for scope, cells in factors:
            drop(Factor(scope, np.log(cells)))
        for scope, bucket in zip(scopes, buckets, strict=False):
            logs = sum((_aligned(factor, scope) for factor in bucket), np.zeros(()))
            bucket.clear()
            peak = np.maximum(logs.max(axis=1, keepdims=True), -1e300)
            joint = np.exp(logs - peak)
            mass = joint.sum(axis=1, keepdims=True)
            drop(Factor(scope[1:], (np.log(mass) + peak)[:, 0]))
            if scope[0] in kept:
                beliefs[scope[0]] = Factor(scope, joint / np.maximum(mass, 1.0))
    return beliefs, sum((factor.cells for factor in buckets[-1]), np.zeros(1))


def _aligned(factor: Factor, scope: tuple[str, ...]) -> Floats:
    """The factor's cells with an axis for each name in `scope`, in that order."""
    axes = [1 + factor.scope.index(name) for name in scope if name in factor.scope]
    spread = tuple(slice(None) if name in factor.scope else None for name in scope)
    return factor.cells.transpose(0, *axes)[(slice(None), *spread)]


def _summed_to(factor: Factor, scope: tuple[str, ...]) -> Factor:
    dropped = tuple(1 + axis for axis, name in enumerate(factor.scope) if name not in scope)
    return Factor(tuple(name for name in factor.scope if name in scope), factor.cells.sum(axis=dropped))


def _impossible(network: Structure, given: Mapping[str, int]) -> InputError:
    evidence = ", ".join(f"{name}={network.variable(name).states[state]}" for name, state in given.items())
    return InputError(f"the evidence {evidence} is impossible: it has probability zero")
