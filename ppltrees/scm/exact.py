"""Exact queries through pgmpy, guarded against the cases where it answers wrongly."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ppltrees.base.arrays import Floats
from ppltrees.base.quiet import quietly
from ppltrees.scm.elimination import query_draws

if TYPE_CHECKING:
    from ppltrees.scm.network import Network

# pgmpy multiplies raw probabilities, which underflow below this, and slows sharply on large models.
LEAST_LOG_EVIDENCE = -300.0
MOST_PGMPY_VARIABLES = 256


def exact_distribution(network: Network, variable: str, do: Mapping[str, int], given: Mapping[str, int]) -> Floats:
    """P(variable | do, given), with states as indices."""
    # Our own pass refuses impossible evidence and oversized tables; pgmpy notices neither.
    guard = query_draws(network, network.batched_tables(), variable, do, given)
    fixed = {**given, **do}
    needed = network.ancestors([variable, *given], cut=do)
    if variable in fixed or guard.log_evidence[0] < LEAST_LOG_EVIDENCE or len(needed) > MOST_PGMPY_VARIABLES:
        return guard.probabilities[0]  # type: ignore[no-any-return]
    unknown = [name for name in given if network.variable(name).table is None]
    return pgmpy_query(network, variable, [*do, *unknown], list(given))(fixed)


def pgmpy_query(
    network: Network, variable: str, intervened: Sequence[str], observed: Sequence[str] = ()
) -> Callable[[Mapping[str, int]], Floats]:
    """A reusable query, taking the state index of every intervened and observed variable.

    The intervened variables lose their parents and become evidence. pgmpy's own causal query is wrong
    for two interventions, or one with evidence.
    """
    from ppltrees.scm.pgmpy_bridge import to_pgmpy

    cut, mutilated = set(intervened), []
    for name in network.ancestors([variable, *observed], cut=cut):
        each = network.variable(name)
        size = len(each.states)
        each = replace(each, states=tuple(range(size)), latent=False)
        mutilated.append(replace(each, parents=(), table=np.full(size, 1 / size)) if name in cut else each)
    kept = {each.name for each in mutilated}
    with quietly():
        from pgmpy.inference import VariableElimination

        engine = VariableElimination(to_pgmpy(mutilated))

    def answer(states: Mapping[str, int]) -> Floats:
        evidence = {name: int(state) for name, state in states.items() if name in kept}
        with quietly():
            factor = engine.query([variable], evidence=evidence, show_progress=False)
        return np.asarray(factor.values, dtype=np.float64)

    return answer
