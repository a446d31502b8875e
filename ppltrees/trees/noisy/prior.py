"""What is believed about a tree before any trial."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from ppltrees.base.arguments import whole_number
from ppltrees.base.errors import InputError, LimitError
from ppltrees.trees.noisy.mcmc.structure_prior import MAX_DEGREE


class Gate(NamedTuple):
    """What a custom prior is told about a table. `inputs` are all those that reach the gate."""

    name: str
    parents: tuple[str, ...]
    inputs: frozenset[str]
    is_target: bool


@dataclass(frozen=True)
class TreePrior:
    """Gates have up to `max_degree` parents.

    `tables` replaces the default prior on tables. It is a Pyro distribution for each entry, or a function from a
    `Gate` to such a distribution or to a tensor of P(on) for the gate's parent settings, which may call `pyro.sample`.
    """

    tables: Any | Callable[[Gate], Any] = None
    max_degree: int = 3

    def __post_init__(self) -> None:
        if whole_number("max_degree", self.max_degree, 2) > MAX_DEGREE:
            raise LimitError(f"max_degree is at most {MAX_DEGREE} with noisy trials, not {self.max_degree}")
        if not (self.tables is None or callable(self.tables) or hasattr(self.tables, "log_prob")):
            raise InputError(
                f"a prior is a TreePrior, a Pyro distribution or a function of a gate, not {type(self.tables).__name__}"
            )


def as_prior(prior: object) -> TreePrior:
    return prior if isinstance(prior, TreePrior) else TreePrior(prior)
