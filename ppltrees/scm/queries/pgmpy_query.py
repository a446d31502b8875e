"""pgmpy as the PAC paper's EXP oracle."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from ppltrees.base.arrays import Floats
from ppltrees.scm.domain import Domain
from ppltrees.scm.draws import ancestry
from ppltrees.scm.mechanisms.table import Table
from ppltrees.scm.queries.batches import Node
from ppltrees.scm.queries.evidence import Known
from ppltrees.scm.queries.exact import exact_points
from ppltrees.scm.structure import Structure


def pgmpy_query(
    network: Structure, variable: str, intervened: Sequence[str], observed: Sequence[str] = ()
) -> Callable[[Mapping[str, int]], Floats]:
    """A reusable query, taking the state index of every intervened and observed variable.

    The intervened variables lose their parents and become evidence. pgmpy's own causal query is wrong
    for two interventions, or one with evidence.
    """
    from pgmpy import config

    from ppltrees.scm.pgmpy_bridge import to_pgmpy

    if config.get_backend() != "numpy" or np.dtype(config.get_dtype()) != np.float64:
        # Its precision is a setting of the whole process, which is the caller's to choose.
        return partial(_own_answer, network, variable, intervened, observed)
    cut, mutilated = set(intervened), []
    for name in network.ancestors([variable, *observed], cut=cut):
        each = network.variable(name)
        size = len(each.states)
        each = replace(each, domain=Domain(tuple(range(size))), latent=False)
        mutilated.append(replace(each, parents=(), mechanism=Table(np.full(size, 1 / size))) if name in cut else each)
    kept = {each.name for each in mutilated}
    engine = _engine_type()(to_pgmpy(mutilated))

    def answer(states: Mapping[str, int]) -> Floats:
        evidence = {name: int(state) for name, state in states.items() if name in kept}
        factor = engine.query([variable], evidence=evidence, show_progress=False)
        return np.asarray(factor.values, dtype=np.float64)

    return answer


@cache
def _engine_type() -> Any:
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # pgmpy imports its own deprecated names.
        from pgmpy.inference import VariableElimination
    return VariableElimination


def _own_answer(
    network: Structure, variable: str, intervened: Sequence[str], observed: Sequence[str], states: Mapping[str, int]
) -> Floats:
    known = Known(*({name: int(states[name]) for name in names} for names in (intervened, observed)))
    nodes = [Node(each, ()) for each in ancestry(network.variables, [variable, *observed], cut=intervened)]
    return np.asarray(exact_points(nodes, known, [variable]).weights[0])
