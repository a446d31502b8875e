"""What every learner returns: an answer, a model, and the reasons not to trust them."""

import warnings
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Generic, TypeVar

from ppltrees.base.description import Described, Description
from ppltrees.base.errors import TrustWarning

Model = TypeVar("Model", covariant=True)


class Result(Described, Generic[Model]):
    """Dataclasses that inherit it pass `repr=False`."""

    @property
    @abstractmethod
    def problems(self) -> tuple[str, ...]:
        """One plain sentence for each reason not to trust the result."""

    @property
    @abstractmethod
    def best_model(self) -> Model:
        """The single best model, which carries the problems."""

    @abstractmethod
    def sections(self) -> Description:
        """All that there is to show but the problems."""

    @property
    def trusted(self) -> bool:
        return not self.problems

    def describe(self) -> Description:
        return replace(self.sections(), problems=self.problems)


def warn_of(problems: Sequence[str]) -> None:
    """Call it from a public method that answers a question, so that the warning points at the caller's line."""
    if problems:
        warnings.warn(f"This answer is not to be trusted. {' '.join(problems)}", TrustWarning, stacklevel=3)
