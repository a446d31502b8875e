"""What every kind of mechanism offers.

Parents arrive as codes: one array each, of positions among the states or of numbers, all broadcast together.
A kind is a frozen dataclass in the file of its `kind`'s name, which is how a saved model finds it again.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from ppltrees.base.arrays import Bools, Floats
from ppltrees.base.errors import InputError, LimitError
from ppltrees.scm.domain import Codes, Domain

if TYPE_CHECKING:
    import torch

MAX_TABLE_CELLS = 2**22
MAX_TABLE_PARENTS = 30


class Mechanism(ABC):
    """Subclasses are dataclasses that pass `eq=False`, with arrays annotated as `Stored`."""

    kind: ClassVar[str]

    @abstractmethod
    def bound(self, name: str, domain: Domain, parents: Mapping[str, Domain]) -> Mechanism:
        """The mechanism as a model holds it, now that the domains are known, or an error that names the variable."""

    @abstractmethod
    def distribution(self, parents: Sequence[torch.Tensor]) -> Any:
        """The Pyro distribution of the variable's code."""

    @abstractmethod
    def log_prob(self, value: Codes, parents: Sequence[Codes]) -> Floats: ...

    @abstractmethod
    def quantile(self, level: Floats, parents: Sequence[Codes]) -> Codes:
        """The code at this level of the distribution. A level drawn uniformly is the variable's own noise."""

    @property
    def noiseless(self) -> bool:
        """Whether a continuous variable is a function of its parents alone, and so has no density."""
        return False

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and _identity(self) == _identity(other)

    def __hash__(self) -> int:
        return hash(_identity(self))


class DiscreteMechanism(Mechanism):
    """A mechanism over states needs only `probabilities`."""

    @abstractmethod
    def probabilities(self, parents: Sequence[Codes]) -> Floats:
        """The parents' shape, then an axis for the states."""

    def distribution(self, parents: Sequence[torch.Tensor]) -> Any:
        import torch

        from ppltrees.scm.mechanisms.distributions import States

        probabilities = self.probabilities([parent.detach().numpy() for parent in parents])
        return States(torch.tensor(probabilities), validate_args=False)

    def log_prob(self, value: Codes, parents: Sequence[Codes]) -> Floats:
        probabilities = self.probabilities(parents)
        chosen = value[..., None] == np.arange(probabilities.shape[-1])
        with np.errstate(divide="ignore"):
            return np.asarray(np.log((probabilities * chosen).sum(axis=-1)))

    def quantile(self, level: Floats, parents: Sequence[Codes]) -> Codes:
        passed = self.probabilities(parents).cumsum(axis=-1)[..., :-1] <= level[..., None]
        return np.asarray(passed.sum(axis=-1))

    def table(self, parent_sizes: Sequence[int]) -> Floats:
        """An axis for each discrete parent, then one for the states."""
        probabilities = self.probabilities(np.indices(parent_sizes, sparse=True))
        return np.broadcast_to(probabilities, (*parent_sizes, probabilities.shape[-1]))


class ContinuousMechanism(Mechanism):
    @abstractmethod
    def level_of(self, value: Floats, parents: Sequence[Codes]) -> Floats:
        """The inverse of `quantile`: the noise that gave this value."""

    def value_at(self, noise: Floats, parents: Sequence[Codes]) -> Floats:
        """`quantile` with the noise as a standard normal score, which a subclass can keep exact far into the tails."""
        from scipy.special import ndtr

        return self.quantile(ndtr(noise), parents)

    def noise_of(self, value: Floats, parents: Sequence[Codes]) -> Floats:
        """The inverse of `value_at`."""
        from scipy.special import ndtri

        return np.asarray(ndtri(self.level_of(value, parents)))


class MechanismPosterior(ABC):
    """What the rows say of one mechanism. It holds no row, so that it can be saved and shared."""

    kind: ClassVar[str]

    @abstractmethod
    def mean(self) -> Mechanism: ...

    @abstractmethod
    def draw(self, random: np.random.Generator) -> Mechanism: ...

    def tables(self, draws: int, parent_sizes: Sequence[int], random: np.random.Generator) -> Floats:
        """Draws of a discrete mechanism's table, along a leading axis."""
        drawn: list[Any] = [self.draw(random) for _ in range(draws)]
        return np.stack([each.table(parent_sizes) for each in drawn])

    def sampled(self, name: str) -> Mechanism | None:
        """A draw whose parameters are Pyro sites of the variable `name`. None for a kind that has no such sites."""
        return None


def agree(first: Floats, second: Floats) -> Bools:
    """Whether two values of a continuous variable are the same but for rounding."""
    return np.isclose(first, second, rtol=1e-9, atol=1e-12)


def fits_in_a_table(shape: Sequence[int]) -> bool:
    """`shape` counts each parent's states, then the variable's. A continuous one counts 0."""
    return 0 < math.prod(shape) <= MAX_TABLE_CELLS and len(shape) - 1 <= MAX_TABLE_PARENTS


def check_table_size(name: str, shape: Sequence[int]) -> None:
    """Refuse a table before it is built."""
    if not all(shape):
        raise InputError(f"{name!r} or one of its parents is continuous, so it cannot have a table")
    if not fits_in_a_table(shape):
        raise LimitError(
            f"{name!r} has {len(shape) - 1} parents and needs a table of {math.prod(shape):,} cells; "
            f"the limits are {MAX_TABLE_PARENTS} and {MAX_TABLE_CELLS:,}. Split it into nested variables"
        )


def _identity(part: object) -> object:
    if is_dataclass(part):
        return tuple(_identity(getattr(part, field.name)) for field in fields(part))
    if isinstance(part, tuple):
        return tuple(map(_identity, part))
    return (part.shape, part.tobytes()) if isinstance(part, np.ndarray) else part
