"""The random mechanisms of the CRN paper: each variable is a sigmoid of a signed sum of its parents."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ppltrees.base.arguments import fraction
from ppltrees.base.arrays import Floats, Ints
from ppltrees.base.errors import InputError
from ppltrees.scm.builders import binary, parent_settings
from ppltrees.scm.variable import Variable


@dataclass(frozen=True)
class SignedSums:
    """A prior over networks of binary variables in causal order. Inside the sum, values are -1 and +1."""

    edge_probability: float = 0.5
    sharpness: float = 5.0
    bias: str = "range"

    def __post_init__(self) -> None:
        fraction("edge_probability", self.edge_probability, closed=True)
        if self.bias not in ("range", "ends"):
            raise InputError(f"bias is 'range' or 'ends', not {self.bias!r}")
        if not isinstance(self.sharpness, int | float) or not 0 <= self.sharpness < np.inf:
            raise InputError(f"sharpness must be a finite number of at least 0, not {self.sharpness!r}")

    def biases(self, degree: int) -> Ints:
        """The equally likely biases of a variable with `degree` parents."""
        reach = abs(degree - 1)
        return np.arange(-reach, reach + 1) if self.bias == "range" else np.unique([-reach, reach])

    def draw(self, count: int, size: int, random: np.random.Generator) -> Iterator[tuple[Ints, Ints]]:
        """For each variable of `count` networks: its weights on the earlier ones (0 for no edge), and its bias."""
        for child in range(size):
            point = random.random((count, child))
            weights = (point < self.edge_probability).astype(np.int8)
            weights[point < self.edge_probability / 2] = -1
            degrees, biases = np.count_nonzero(weights, axis=1), np.empty(count, dtype=np.int64)
            for degree in np.unique(degrees):
                biases[degrees == degree] = random.choice(self.biases(degree), (degrees == degree).sum())
            yield weights, biases

    def variable(self, child: int, parents: Ints, signs: Ints, bias: int) -> Variable:
        drive = (2.0 * parent_settings(len(parents)) - 1) @ signs + bias
        return binary(f"x{child}", [f"x{parent}" for parent in parents], np.exp(self.log_on(drive)))

    def log_on(self, drive: Floats | Ints) -> Floats:
        """The log-probability that a variable is on, given its signed sum."""
        return np.asarray(-np.logaddexp(0, -self.sharpness * drive))
