"""The JSON documents of networks and trees, and the header that every stored document carries."""

from __future__ import annotations

import pkgutil
from functools import cache
from importlib import import_module
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, StrictBool, StrictFloat, StrictInt, StrictStr, TypeAdapter

from ppltrees.base.errors import InputError
from ppltrees.scm import mechanisms
from ppltrees.scm.domain import NUMBERS, Domain
from ppltrees.scm.mechanisms.base import Mechanism, MechanismPosterior
from ppltrees.scm.mechanisms.table import Table
from ppltrees.scm.network import Network
from ppltrees.scm.variable import Variable

FORMAT_VERSION = 2

StoredState = StrictBool | StrictInt | StrictFloat | StrictStr


class Record(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, ser_json_inf_nan="strings")


class Document(Record):
    """A whole file. Each subclass has a `kind`, `of(thing, rows)` to build it and `restore()` to get it back."""

    format: Literal["ppltrees"] = "ppltrees"
    version: int = FORMAT_VERSION


class DomainRecord(Record):
    """`states` is null for a continuous variable."""

    name: str
    states: list[StoredState] | None = [0, 1]
    ordered: bool = False
    cut_points: list[float] = []

    @staticmethod
    def fields_of(name: str, domain: Domain) -> dict[str, Any]:
        return {"name": name, "states": domain.states, "ordered": domain.ordered, "cut_points": domain.cuts}

    @property
    def domain(self) -> Domain:
        if self.states is None:
            return NUMBERS
        return Domain(Domain.of(self.states, self.name).states, self.ordered, tuple(self.cut_points))


class MechanismRecord(Record):
    """A mechanism, or a posterior over one: its kind, and the fields of its dataclass."""

    kind: str
    parameters: dict[str, Any]

    @classmethod
    def of(cls, mechanism: Mechanism | MechanismPosterior, context: object = None) -> MechanismRecord:
        parameters = _adapter(type(mechanism)).dump_python(mechanism, mode="json", context=context)
        return cls(kind=mechanism.kind, parameters=parameters)

    def restore(self, base: type, context: object = None) -> Any:
        """`base` is Mechanism or MechanismPosterior."""
        return _adapter(_class_of(self.kind, base)).validate_python(self.parameters, context=context)


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


@cache
def _class_of(kind: str, base: type) -> type:
    if kind in (module.name for module in pkgutil.iter_modules(mechanisms.__path__)):
        for each in vars(import_module(f"{mechanisms.__name__}.{kind}")).values():
            if isinstance(each, type) and issubclass(each, base) and getattr(each, "kind", None) == kind:
                return each
    raise InputError(f"it has a mechanism of the kind {kind!r}, which this ppltrees does not know")


class VariableRecord(DomainRecord):
    """A variable has a `table`, another `mechanism`, or neither if it is an input of unknown rate."""

    parents: list[str] = []
    latent: bool = False
    table: list[list[float]] | None
    mechanism: MechanismRecord | None = None

    @classmethod
    def of(cls, variable: Variable) -> VariableRecord:
        mechanism, table, other = variable.mechanism, None, None
        if isinstance(mechanism, Table):
            table = mechanism.cells.reshape(-1, variable.domain.size).tolist()
        elif isinstance(mechanism, Mechanism):
            other = MechanismRecord.of(mechanism)
        domain = cls.fields_of(variable.name, variable.domain)
        return cls(**domain, parents=list(variable.parents), latent=variable.latent, table=table, mechanism=other)

    def restore(self) -> Variable:
        mechanism = self.table if self.mechanism is None else self.mechanism.restore(Mechanism)
        return Variable(self.name, self.domain, self.parents, mechanism, self.latent)


class NetworkRecord(Record):
    """A network, or a tree if it has a `target`."""

    target: str | None = None
    variables: list[VariableRecord]
    problems: list[str] = []
    unoriented: list[tuple[str, str]] = []

    @classmethod
    def of(cls, network: Network) -> NetworkRecord:
        return cls(
            target=getattr(network, "target", None),
            variables=[VariableRecord.of(each) for each in network.variables.values()],
            problems=list(network.problems),
            unoriented=sorted(network.unoriented),
        )

    def restore(self) -> Network:
        variables = [each.restore() for each in self.variables]
        if self.target is None:
            return Network(variables).doubted(self.problems, self.unoriented)
        from ppltrees.scm.trees.numeric import NumericTree
        from ppltrees.scm.trees.tree import CausalTree

        is_numeric = any(each.name == self.target and not each.domain.is_discrete for each in variables)
        return (NumericTree if is_numeric else CausalTree)(variables, self.target).doubted(self.problems)


class NetworkDocument(Document):
    kind: Literal["network"] = "network"
    network: NetworkRecord

    @classmethod
    def of(cls, network: Network, rows: bool) -> NetworkDocument:
        return cls(network=NetworkRecord.of(network))

    def restore(self) -> Network:
        return self.network.restore()
