"""What BIF and XMLBIF share: pgmpy's readers and writers, kept away from the names that they mangle."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ppltrees.base.arrays import Floats
from ppltrees.base.errors import InputError, unknown_name
from ppltrees.scm.domain import Domain, State
from ppltrees.scm.mechanisms.table import Table
from ppltrees.scm.network import Network
from ppltrees.scm.pgmpy_bridge import to_pgmpy
from ppltrees.scm.trees.tree import CausalTree
from ppltrees.scm.variable import Variable

# Both formats hold only text states and no roles, so one property of each variable carries the rest.
MARKS = re.compile(r"ppltrees\s*=([\w ]*)")
STATE_TYPES: dict[str, Callable[[str], State]] = {"int": int, "float": float, "bool": "True".__eq__}


def assemble(
    states: Mapping[str, Sequence[str]],
    parents: Mapping[str, Sequence[str]],
    columns: Mapping[str, Floats],
    properties: Mapping[str, str],
) -> Network:
    """A model from a reader's findings. `columns` holds each table with a column for each setting of the parents."""
    variables, target = [], None
    for name in parents.keys() - states.keys():
        raise unknown_name("variable", name, states, "with a table")
    for name, spelled in states.items():
        if name not in columns:
            raise InputError(f"{name!r} has no table; is the file cut short?")
        marks = " ".join(MARKS.findall(properties[name])).split()
        parse = next((STATE_TYPES[mark] for mark in marks if mark in STATE_TYPES), str)
        table = np.asarray(columns[name], dtype=np.float64).T
        variables.append(Variable(name, tuple(map(parse, spelled)), tuple(parents[name]), table, "latent" in marks))
        target = name if "target" in marks else target
    return Network(variables) if target is None else CausalTree(variables, target)


def written(
    network: Network, writer: Callable[[Any], object], spell: Callable[[str], str], read: Callable[[str], Network]
) -> str:
    """pgmpy writes numbered stand-ins, which `spell` replaces. The text must read back as the same model."""
    real: dict[str, str] = {}

    def stand_in(text: State) -> str:
        real[token := f"standin{len(real):09}"] = spell(str(text))
        return token

    alias = {name: stand_in(name) for name in network.names}
    model = to_pgmpy(
        replace(
            each,
            name=alias[name],
            domain=Domain(tuple(map(stand_in, each.states))),
            parents=tuple(alias[parent] for parent in each.parents),
            mechanism=Table(each.known_table()),
        )
        for name, each in network.variables.items()
    )
    for name, each in network.variables.items():
        kinds = {type(state).__name__ for state in each.states} - {"str"}
        roles = {"latent": each.latent, "target": name == getattr(network, "target", None)}
        if marks := [*sorted(kinds), *(role for role, holds in roles.items() if holds)]:
            model.nodes[alias[name]]["ppltrees"] = " ".join(marks)
    text = re.sub(r"standin\d{9}", lambda token: real[token[0]], str(writer(model)))
    try:
        restored = read(text)
    except ValueError as error:
        raise InputError(f"this format cannot hold the model ({error}); save it as .json") from error
    for name, each in network.variables.items():
        if restored.variables.get(name) != each:
            raise InputError(f"this format cannot hold the name or states of {name!r}; save the model as .json")
    return text
