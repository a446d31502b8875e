"""Interventions as the command line spells them: a value, chances, or a file that holds a policy."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ppltrees.base.errors import InputError
from ppltrees.cli.options import assignments

if TYPE_CHECKING:
    from ppltrees.scm.domain import Domain

_VALUE = "NAME=VALUE"
Do = Annotated[
    list[str] | None,
    typer.Option("--do", metavar=_VALUE, help="Set a variable, or draw it as in X=0:0.3,1:0.7. May be repeated."),
]
Versus = Annotated[list[str] | None, typer.Option(metavar=_VALUE, help="What to compare with, spelled as --do.")]
Policies = Annotated[
    list[Path] | None,
    typer.Option(
        "--policy",
        help="Set a variable from others. A table whose last column is what to set for each setting of the other "
        "columns, or a model whose variables with parents are the policies.",
    ),
]
VersusPolicies = Annotated[list[Path] | None, typer.Option("--versus-policy", help="A policy to compare with.")]


def intervention_of(
    option: str, texts: list[str] | None, policies: list[Path] | None, domains: Mapping[str, Domain]
) -> dict[str, Any]:
    """The `do` of a question."""
    do: dict[str, Any] = {name: _value(text, domains.get(name)) for name, text in assignments(option, texts).items()}
    for policy in (policy for path in policies or () for policy in _policies(path, domains)):
        if do.setdefault(policy.name, policy) is not policy:
            raise InputError(f"{policy.name!r} is set twice")
    return do


def words_for(do: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: how if isinstance(how, str | Mapping) else f"a policy on {', '.join(how.parents)}"
        for name, how in do.items()
    }


def _value(text: str, domain: Domain | None) -> str | dict[str, float]:
    """A state whose own name has a colon, such as 12:30, is that state."""
    if ":" not in text or domain is None or text in map(str, domain.states or ()):
        return text
    try:
        return {value.strip(): float(chance) for value, _, chance in (part.rpartition(":") for part in text.split(","))}
    except ValueError:
        return text


def _policies(path: Path, domains: Mapping[str, Domain]) -> list[Any]:
    from ppltrees.formats.files import is_model_file, load
    from ppltrees.scm.interventions import policy_from_table
    from ppltrees.scm.network import Network
    from ppltrees.tables.reading import read_table

    if not is_model_file(path):
        return [policy_from_table(read_table(path), domains)]
    network = Network.of(load(path))
    policies = [each for each in network.variables.values() if each.parents]
    if not policies:
        raise InputError(f"no variable in {path} has parents, so it holds no policy")
    for name in (parent for each in policies for parent in each.parents if parent in domains):
        if network.variable_domains[name].states != domains[name].states:
            raise InputError(f"{name!r} has other states in {path} than in the model, or the same in another order")
    return policies
