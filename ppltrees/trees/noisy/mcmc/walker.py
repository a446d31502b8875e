"""One chain with its own generator, and what it can be told to do: climb, cool or draw.

Effort is set by a model of each round's cost, never by a clock, so a seed gives the same draws under any load.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ppltrees.trees.noisy.mcmc.chain import State
from ppltrees.trees.noisy.mcmc.evidence import Evidence
from ppltrees.trees.noisy.mcmc.likelihood import LEAST_NOISE, log_likelihood
from ppltrees.trees.noisy.mcmc.nodes import OUTCOME
from ppltrees.trees.noisy.mcmc.parities import add_parity
from ppltrees.trees.noisy.mcmc.structure_prior import StructurePrior, leaves_log_prior
from ppltrees.trees.noisy.mcmc.sweeps import sweep

# Measured: the seconds that it takes to score one place, for the call and for each cell, and the tables' moves as a
# share of a full round of regrafts.
SECONDS_A_PLACE, SECONDS_A_CELL, TABLES_SHARE = 1.5e-7, 2.5e-10, 0.13
# The share of nodes regrafted in a round while drawing. From a quarter to all, chains mix as well for their cost.
REGRAFTS = 0.3
# Cooling starts with the noise at this share of the scores' range, where only the largest effects show.
HOTTEST_NOISE = 0.1


class Drawn(NamedTuple):
    """A state, with an estimate of its structure's log posterior, and its log likelihood."""

    state: State
    score: float
    fit: float


def averaged(drawn: Sequence[Drawn]) -> Drawn:
    """The last state, with the mean figures of all."""
    return Drawn(drawn[-1].state, *np.mean([each[1:] for each in drawn], axis=0).tolist())


def seconds_a_round(evidence: Evidence, leaves: int, regrafts: float, trials: float = math.inf) -> float:
    turns = regrafts * (evidence.inputs + leaves + 3) + TABLES_SHARE * (2 * leaves + 2)
    return turns * (2 * leaves + 6) * (SECONDS_A_PLACE + SECONDS_A_CELL * min(trials, evidence.cells))


class Walker:
    """With `trials`, it sees only a sample of that many. With a given structure, only the tables move."""

    def __init__(
        self,
        evidence: Evidence,
        prior: StructurePrior,
        state: State,
        random: np.random.Generator,
        stopping: threading.Event | None = None,
        trials: float = math.inf,
    ) -> None:
        self._evidence, self._prior, self._random, self._stopping = evidence, prior, random, stopping
        self._chain, self._trials = evidence.chain(state, trials), min(trials, evidence.trials)

    def seconds(self, regrafts: float = 1.0, leaves: int = 0) -> float:
        """What a round would take, with the tree as it is or with at least this many `leaves`."""
        return seconds_a_round(self._evidence, max(leaves, int(self._chain.uses.sum())), regrafts, self._trials)

    def climb(self, rounds: int, bonus: float) -> Drawn:
        """Take every improvement, with a `bonus` for each input read, and then shed what is not worth its price."""
        for _ in range(3):
            self._add_parity()
            self._sweep(rounds // 3, 1.0, bonus, climb=True)
        self._sweep(2 + rounds // 10, 1.0, climb=True)
        drawn = self.draw(3, 1)
        return averaged(drawn)

    def cool(self, seconds: float, most_rounds_a_leaf: float, steps: int = 16) -> None:
        """Simulated annealing on a number's noise, so that the large effects are in place before the small ones."""
        for step, floor in enumerate(np.geomspace(HOTTEST_NOISE, LEAST_NOISE, steps)):
            self._chain = self._chain._replace(likelihood=self._chain.likelihood._replace(least_noise=float(floor)))
            if step % 4 == 1:
                self._add_parity()
            self._sweep(self.rounds_in(seconds / steps, most_rounds_a_leaf / steps), REGRAFTS)

    def rounds_in(self, seconds: float, most_rounds_a_leaf: float) -> int:
        """A small tree needs fewer rounds than it could afford."""
        wanted = most_rounds_a_leaf * (self._chain.uses.sum() + 2)
        return max(1, int(min(seconds / self.seconds(REGRAFTS), wanted)))

    def draw(self, draws: int, rounds: int, regrafts: float = REGRAFTS, bonus: float = 0.0) -> list[Drawn]:
        drawn = []
        for _ in range(draws):
            self._sweep(rounds, regrafts, bonus)
            fit = log_likelihood(self._chain.likelihood, self._chain.values[OUTCOME])
            drawn.append(Drawn(self._chain.state(), fit + self._log_weight(), fit))
        return drawn

    def _log_weight(self) -> float:
        """The structure's log prior, less what its tables cost."""
        chain = self._chain
        degrees = chain.nodes["degree"][OUTCOME + 1 :]
        degrees = degrees[degrees > 0]
        # What fitting costs in evidence grows with the trials, but much of it is won back by near-equal shapes.
        fitting = 0.25 * math.log(2 + self._trials / 300) * (2.0**degrees - 2).sum()
        structure = leaves_log_prior(self._prior, chain.uses) + self._prior.by_degree[degrees].sum()
        return float(structure - fitting) if self._evidence.structure is None else 0.0

    def _add_parity(self) -> None:
        if self._evidence.structure is None:
            add_parity(self._chain, self._evidence.columns, self._prior, self._random)

    def _sweep(self, rounds: int, regrafts: float, bonus: float = 0.0, climb: bool = False) -> None:
        prior = self._prior.with_bonus(bonus) if bonus else self._prior
        regrafts = regrafts if self._evidence.structure is None else 0.0
        # Compiled code cannot be interrupted, so no call lasts much over a second.
        at_once = max(1, int(1 / self.seconds(regrafts)))
        for done in range(0, rounds, at_once):
            if self._stopping is not None and self._stopping.is_set():
                raise InterruptedError
            sweep(
                self._chain, self._evidence.columns, prior, self._random, min(at_once, rounds - done), regrafts, climb
            )
