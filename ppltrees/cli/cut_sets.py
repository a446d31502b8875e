"""`ppltrees cut-sets` and `ppltrees fixes`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ppltrees.base.arguments import whole_number
from ppltrees.base.description import Description
from ppltrees.base.errors import InputError
from ppltrees.cli.options import AsJson, assignments
from ppltrees.cli.output import show_description

if TYPE_CHECKING:
    from ppltrees.scm.trees.logic.cut_sets import Listing
    from ppltrees.scm.trees.tree import CausalTree

TreeFile = Annotated[Path, typer.Argument(metavar="TREE", help="A saved tree or result, or a fault tree.")]
Limit = Annotated[int, typer.Option(help="The most to list, smallest first.")]
Threshold = Annotated[
    float | None,
    typer.Option(help="The outcome counts as on from this value up. Left out, noisy gates count as their logic."),
]


def cut_sets(model: TreeFile, limit: Limit = 100, threshold: Threshold = None, as_json: AsJson = False) -> None:
    """The smallest settings that switch a tree's outcome on, whatever the other inputs are."""
    tree = _tree(model)
    found = tree.reading(threshold).cut_sets(whole_number("--limit", limit, 1))
    answer = f"{tree.target} has {found.total:,} minimal cut set{'s' * (found.total != 1)}."
    _show(tree, "cut_sets", answer, found, as_json)


def fixes(
    model: TreeFile,
    levels: Annotated[
        list[str] | None,
        typer.Option("--set", "--do", metavar="NAME=LEVEL", help="The failing setting. Other inputs are off."),
    ] = None,
    limit: Limit = 100,
    threshold: Threshold = None,
    as_json: AsJson = False,
) -> None:
    """The smallest changes that switch a tree's outcome off at one setting."""
    from ppltrees.scm.trees.settings import completed

    tree = _tree(model)
    setting = completed(assignments("--set", levels), tree.domains)
    reading = tree.reading(threshold)
    found = reading.fixes(setting, whole_number("--limit", limit, 1))
    if found.total:
        answer = f"{found.total:,} minimal change{'s' * (found.total != 1)} would switch {tree.target} off."
    elif reading.cut_sets(1).settings == [{}]:
        answer = f"No change switches {tree.target} off."
    else:
        answer = f"{tree.target} is off at this setting already."
    _show(tree, "fixes", answer, found, as_json)


def _tree(path: Path) -> CausalTree:
    from ppltrees.formats.files import load
    from ppltrees.scm.network import Network
    from ppltrees.scm.trees.tree import CausalTree

    if not isinstance(model := Network.of(load(path)), CausalTree):
        raise InputError(f"{path} holds a network, and this command needs a tree")
    return model


def _show(tree: CausalTree, kind: str, answer: str, found: Listing, as_json: bool) -> None:
    facts: dict[str, object] = {"in_all": found.total, "listed": len(found.settings)}
    lines = [", ".join(f"{name}={level}" for name, level in each.items()) or "any setting" for each in found.settings]
    if as_json:
        facts[kind], lines = found.settings, []
    title = f"{kind.replace('_', ' ').capitalize()} for {tree.target}"
    show_description(Description(title, facts, "\n".join(lines), answer=[answer], problems=tree.problems), as_json)
    if tree.problems:
        raise typer.Exit(1)
