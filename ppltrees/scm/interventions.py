"""What is done to a system: for each target a value, a distribution, a mechanism, or a change of unknown form."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum

from ppltrees.base.arguments import distinct_names
from ppltrees.scm.variable import Variable


class Recorded(Enum):
    """A change that a table of experiments reports, without the mechanism behind it."""

    SET = "cut off from its causes, and set to the value in its cell"
    CHANGED = "changed in an unknown way"


# A code, a variable that takes the target's place (a distribution if it has no parents, else a policy), or a record.
Change = int | float | Variable | Recorded


@dataclass(frozen=True)
class Intervention:
    """With `unknown_targets`, it is expected to change some variables that are not named."""

    changes: Mapping[str, Change] = field(default_factory=dict)
    unknown_targets: bool = False

    @classmethod
    def setting(cls, *names: str) -> Intervention:
        return cls(dict.fromkeys(names, Recorded.SET))

    @property
    def hard(self) -> tuple[str, ...]:
        """The targets whose own mechanism is replaced."""
        return tuple(name for name, change in self.changes.items() if change is not Recorded.CHANGED)

    @property
    def soft(self) -> tuple[str, ...]:
        return tuple(name for name, change in self.changes.items() if change is Recorded.CHANGED)

    def __bool__(self) -> bool:
        return bool(self.changes) or self.unknown_targets

    def __or__(self, other: Intervention) -> Intervention:
        """Both at once. Setting a variable overrides changing it."""
        hard = {name: self.changes[name] for name in self.hard}
        return Intervention({**self.changes, **other.changes, **hard}, self.unknown_targets or other.unknown_targets)


def soft(*targets: str) -> Intervention:
    """A condition that changes how its targets follow their causes. With no targets, they are to be found."""
    return Intervention(dict.fromkeys(distinct_names("target", targets), Recorded.CHANGED), not targets)
