"""The JSON documents of networks and trees, and the header that every stored document carries."""

from __future__ import annotations

from typing import Literal

from pydantic import BaseModel, ConfigDict, StrictBool, StrictFloat, StrictInt, StrictStr

from ppltrees.scm.network import Network
from ppltrees.scm.variable import Variable, categorical

FORMAT_VERSION = 1

StoredState = StrictBool | StrictInt | StrictFloat | StrictStr


class Record(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, ser_json_inf_nan="strings")


class Document(Record):
    """A whole file. Each subclass has a `kind`, `of(thing)` to build it and `restore()` to get it back."""

    format: Literal["ppltrees"] = "ppltrees"
    version: int = FORMAT_VERSION


class VariableRecord(Record):
    name: str
    states: list[StoredState] = [0, 1]
    parents: list[str] = []
    latent: bool = False
    table: list[list[float]] | None


class NetworkRecord(Record):
    """A network, or a tree if it has a `target`."""

    target: str | None = None
    variables: list[VariableRecord]

    @classmethod
    def of(cls, network: Network) -> NetworkRecord:
        variables = [
            VariableRecord(
                name=each.name,
                states=list(each.states),
                parents=list(each.parents),
                latent=each.latent,
                table=None if each.table is None else each.table.reshape(-1, len(each.states)).tolist(),
            )
            for each in network.variables.values()
        ]
        return cls(target=getattr(network, "target", None), variables=variables)

    def restore(self) -> Network:
        variables = [
            Variable(each.name, tuple(each.states), tuple(each.parents), None, each.latent)
            if each.table is None
            else categorical(each.name, each.states, each.parents, each.table, each.latent)
            for each in self.variables
        ]
        if self.target is None:
            return Network(variables)
        from ppltrees.scm.tree import CausalTree

        return CausalTree(variables, self.target)


class NetworkDocument(Document):
    kind: Literal["network"] = "network"
    network: NetworkRecord

    @classmethod
    def of(cls, network: Network) -> NetworkDocument:
        return cls(network=NetworkRecord.of(network))

    def restore(self) -> Network:
        return self.network.restore()
