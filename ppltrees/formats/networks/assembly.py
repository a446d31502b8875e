"""What the formats share: a model from a reader's findings, and the properties that carry what they cannot hold."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from urllib.parse import quote, unquote
from xml.etree import ElementTree

import numpy as np

from ppltrees.base.arrays import Floats
from ppltrees.base.errors import InputError
from ppltrees.base.names import NameFinder
from ppltrees.scm.domain import Domain, State
from ppltrees.scm.mechanisms.base import check_table_size
from ppltrees.scm.mechanisms.table import SUM_TOLERANCE
from ppltrees.scm.network import Network
from ppltrees.scm.variable import Variable

# The formats hold only text states and no roles, so one property of each variable carries the rest.
MARKS = re.compile(r"ppltrees\s*=([\w ]*)")
PROBLEM = re.compile(r'ppltrees_problem\s*=\s*"([^"]*)"')
STATE_TYPES: dict[str, Callable[[str], State]] = {"int": int, "float": float, "bool": "True".__eq__}
# Any row may be off by this much. One printed to two decimals may be off by as much as that rounding explains.
ROUNDING = 1e-3


@dataclass
class Declared:
    """One variable as a file gives it. `table` has the last parent fastest, and the variable's own states faster."""

    states: list[str]
    properties: str = ""
    parents: list[str] = field(default_factory=list)
    table: Floats | None = None


class Findings:
    def __init__(self, declared: Iterable[tuple[str, Declared]]) -> None:
        self.variables: dict[str, Declared] = {}
        for name, variable in declared:
            if self.variables.setdefault(name, variable) is not variable:
                raise InputError(f"variable {name!r} is declared twice")
        if not self.variables:
            raise InputError("it declares no variable")
        self.names = NameFinder(self.variables)

    def family(self, words: Sequence[str]) -> tuple[str, Declared, tuple[int, ...]]:
        """Record the heading of a table, which is a name and then its parents. With the table's shape."""
        name, *parents = self.names.find_all(words or [""], "variable", "in a table's heading")
        if (variable := self.variables[name]).table is not None:
            raise InputError(f"{name!r} has two tables")
        variable.parents = parents
        shape = tuple(len(self.variables[each].states) for each in (*parents, name))
        if not all(shape):
            raise InputError(f"{name!r} or one of its parents has no states")
        check_table_size(name, shape)
        return name, variable, shape

    def network(self, properties: str = "") -> Network:
        """`properties` are those of the whole network."""
        variables, target, unoriented = [], None, []
        for name, each in self.variables.items():
            if each.table is None:
                raise InputError(f"{name!r} has no table; is the file cut short?")
            marks = " ".join(MARKS.findall(each.properties)).split()
            parse = next((STATE_TYPES[mark] for mark in marks if mark in STATE_TYPES), str)
            domain = Domain.of(map(parse, each.states), name, "ordered" in marks)
            table = _unrounded(each.table.reshape(-1, domain.size))
            variables.append(Variable(name, domain, each.parents, table, "latent" in marks))
            unoriented += [(parent, name) for at, parent in enumerate(each.parents) if f"unoriented{at}" in marks]
            target = name if "target" in marks else target
        problems = [unquote(problem) for problem in PROBLEM.findall(properties)]
        if target is None:
            return Network(variables).doubted(problems, unoriented)
        from ppltrees.scm.trees.tree import CausalTree

        return CausalTree(variables, target).doubted(problems)


def numbers(words: Sequence[str], shape: Sequence[int], name: str) -> Floats:
    if len(words) != math.prod(shape):
        raise InputError(f"the table of {name!r} has {len(words):,} numbers where it needs {math.prod(shape):,}")
    try:
        return np.array(words, dtype=np.float64).reshape(shape)
    except ValueError as error:
        raise InputError(f"the table of {name!r} holds something that is not a number ({error})") from error


def _unrounded(rows: Floats) -> Floats:
    sums = rows.sum(axis=1, keepdims=True)
    two_decimals = (rows == rows.round(2)).all(axis=1, keepdims=True)
    gaps, allowed = np.abs(sums - 1), np.where(two_decimals, 0.00499 * rows.shape[1], ROUNDING * 1.001)
    return np.where((gaps > SUM_TOLERANCE) & (gaps <= allowed) & (sums > 0), rows / sums.clip(min=1e-300), rows)


def xml_root(text: str) -> ElementTree.Element:
    """With each tag in lower case and without its namespace."""
    try:
        root = ElementTree.fromstring(text.lstrip())
    except ElementTree.ParseError as error:
        raise InputError(f"it is not whole XML ({error}); is the file cut short?") from error
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
        element.attrib = {key.lower(): value for key, value in element.attrib.items()}
    return root


def texts(element: ElementTree.Element, *tags: str) -> list[str]:
    return [(child.text or "").strip() for child in element if child.tag in tags]


def variable_properties(network: Network, variable: Variable) -> list[str]:
    marks = sorted({type(state).__name__ for state in variable.states} - {"str"})
    is_target = variable.name == getattr(network, "target", None)
    roles = {"ordered": variable.domain.ordered, "latent": variable.latent, "target": is_target}
    roles |= {
        f"unoriented{at}": (parent, variable.name) in network.unoriented for at, parent in enumerate(variable.parents)
    }
    marks += [role for role, holds in roles.items() if holds]
    return [f"ppltrees = {' '.join(marks)}"] if marks else []


def network_properties(network: Network) -> list[str]:
    escaped = (quote(problem, safe=" ,:") for problem in network.problems)
    return [f'ppltrees_problem = "{problem}"' for problem in escaped]


def checked(text: str, network: Network, read: Callable[[str], Network]) -> str:
    """The text, which must read back as the same model."""
    try:
        restored = read(text).variables
    except ValueError as error:
        raise InputError(f"this format cannot hold the model ({error}); save it as .json") from error
    for name, each in network.variables.items():
        if name not in restored or repr(restored[name].states) != repr(each.states):
            raise InputError(f"this format cannot hold the name or states of {name!r}; save the model as .json")
    return text
