"""The default sampler: a search for good trees, then Markov chains over structure and tables that start from them.

Effort is set by a model of each round's cost, never by a clock, so a seed gives the same draws on any machine.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import numba
import numpy as np

from ppltrees.base.arrays import Floats
from ppltrees.base.progress import report
from ppltrees.scm.trees.propagation import FlatTree
from ppltrees.scm.trees.tree import CausalTree
from ppltrees.trees.noisy.mcmc.chain import DEGREE, Chain, start_chain
from ppltrees.trees.noisy.mcmc.parities import add_parity
from ppltrees.trees.noisy.mcmc.state import State
from ppltrees.trees.noisy.mcmc.structure_moves import BY_DEGREE, BY_SIZE
from ppltrees.trees.noisy.mcmc.sweeps import sweep
from ppltrees.trees.noisy.prior import structure_weights
from ppltrees.trees.noisy.trials import Trials

Item = TypeVar("Item")
Result = TypeVar("Result")

CHAINS = 4
STARTS = 12
FIRST_RUNG_TRIALS = 2500
MOST_RUNGS = 5
# An input's effect may show only once others have joined it, so the search pays a bonus for each, in log prior.
BONUSES = (4.0, 0.0, 3.0, 4.0, 2.0, 4.0)
# Draws that guide the choice of trials keep a little of it, so that trials also test inputs not yet in the tree.
OPTIMISM = 0.7
# Chains start from trees whose estimated log posterior is this near the best.
NEAR_THE_BEST = 5.0
SECONDS_A_START = 0.3
SECONDS_A_DRAW = 0.012


class Sampler:
    """Holds one set of trials in the layout that chains read."""

    def __init__(
        self, trials: Trials, max_degree: int, random: np.random.Generator, learns_structure: bool = True
    ) -> None:
        self._random, self._inputs, self._learns_structure = random, len(trials.inputs), learns_structure
        self._settings, self._cells = trials.cells(random)
        self._weights = structure_weights(self._inputs, max_degree)
        # With few of the rarer outcome, a bonus would only grow trees that fit noise.
        self._is_rich = trials.is_rich
        self._stopping = threading.Event()
        # The first call compiles. In this thread Ctrl-C can stop that.
        if not getattr(sweep, "signatures", True):
            report("loading the sampler, which is compiled on its first use", 0)
        sweep(self._chain(State.empty(self._inputs), 1), random, self._weights, 0, 0.0, False)

    def search(self, known: Sequence[State] = (), starts: int = STARTS) -> list[State]:
        """A tree for each chain. Fresh starts grow on a few trials, and the better half go on to more."""
        total = self._cells[1].sum()
        rungs = min(MOST_RUNGS, 1 + max(0, round(math.log(total / FIRST_RUNG_TRIALS, 3))))
        budgets = np.geomspace(total, min(total, FIRST_RUNG_TRIALS), rungs)[::-1]
        states = [State.empty(self._inputs)] * starts
        for rung, trials in enumerate(budgets):
            if rung == rungs - 1:
                states = [*states, *known]
            bonuses = np.array(BONUSES) * self._is_rich / (2 if rung else 1)
            jobs = [
                (state, bonuses[at % len(bonuses)], trials, rung == 0 and at < starts)
                for at, state in enumerate(states)
            ]
            ranked = self._ranked(self._each(f"searching, step {rung + 1} of {rungs}", self._grown, jobs))
            states = [state for _, state in ranked[: max(min(starts, CHAINS), len(ranked) // 2)]]
        return self._leaders(ranked)

    def fit(self, structure: CausalTree) -> list[State]:
        """A tree of this structure for each chain, climbed to from its own tables and from random ones."""
        states = [State.shaped_like(structure, 1.0 if start else 0.01, self._random) for start in range(STARTS)]
        jobs = [(state, 0.0, self._cells[1].sum(), True) for state in states]
        return self._leaders(self._ranked(self._each("fitting tables", self._grown, jobs)))

    def follow(self, known: Sequence[State]) -> list[State]:
        """A few draws, cheaply, from chains that go on from `known` now that there are more trials."""
        states = self.search(known, 1 if known else CHAINS)
        return self.draw(states, 80 if self._is_rich else 40, 0.2, OPTIMISM * self._is_rich)

    def draw(self, states: Sequence[State], draws: int, effort: float = 1.0, bonus: float = 0.0) -> list[State]:
        """`draws` trees from each chain, chain after chain."""
        size = max(state.size for state in states)
        affordable = effort * SECONDS_A_DRAW / self._seconds_a_round(size, self._cells.shape[1])
        rounds = int(np.clip(3 * affordable, 1, 3 + 9 * effort))
        regrafts = float(np.clip(affordable / rounds, 0.02, 1.0))

        def run(state: State, random: np.random.Generator) -> list[State]:
            chain, found, weights = self._chain(state), [], self._with_bonus(bonus)
            for _ in range(draws + max(draws // 5, 5)):
                self._sweep(chain, random, weights, rounds, regrafts, False)
                found.append(State(chain.links.copy(), chain.tables.copy()))
            return found[-draws:]

        return [state for chain in self._each("sampling chains", run, states) for state in chain]

    def mean_tables(self, state: State) -> FlatTree:
        """The tree with each table at its posterior mean, given the structure."""
        chain, tables = self._chain(state), []
        for _ in range(int(np.clip(0.2 / self._seconds_a_round(state.size, self._cells.shape[1]), 30, 300))):
            sweep(chain, self._random, self._weights, 1, 0.0, False)
            tables.append(chain.tables.copy())
        return State(state.links, np.mean(tables, axis=0)).flat()

    def _grown(self, job: tuple[State, float, float, bool], random: np.random.Generator) -> tuple[float, State]:
        """Climb from a tree on a share of the trials. Returns an estimate of the log posterior, and the new tree."""
        state, bonus, trials, fresh = job
        chain, eager = self._chain(state, trials), self._with_bonus(bonus)
        size = self._inputs if bonus and fresh else state.size + 4
        affordable = SECONDS_A_START / self._seconds_a_round(size, chain.cells.shape[1])
        rounds = int(
            np.clip(affordable, 15, 10 * self._inputs * self._is_rich + 15) if fresh else np.clip(affordable / 2, 3, 30)
        )
        for _ in range(3):
            if self._learns_structure:
                add_parity(chain, random)
            self._sweep(chain, random, eager, rounds // 3, 1.0, True)
        self._sweep(chain, random, self._weights, 2 + rounds // 10, 1.0, True)
        scores = []
        for _ in range(3):
            fit = self._sweep(chain, random, self._weights, 1, 0.3, False)
            state, degrees = State(chain.links, chain.tables), chain.links[self._inputs : -1, DEGREE]
            degrees = degrees[degrees > 0]
            # What fitting costs in evidence grows with the trials, but much of it is won back by near-equal shapes.
            fitting = 0.25 * math.log(2 + trials / 300) * (2.0**degrees - 2).sum()
            scores.append(fit + self._weights[BY_SIZE, state.size] + self._weights[BY_DEGREE, degrees].sum() - fitting)
        return float(np.mean(scores)), state

    def _with_bonus(self, bonus: float) -> Floats:
        weights = self._weights.copy()
        weights[BY_SIZE] += bonus * np.arange(weights.shape[1])
        return weights

    def _sweep(
        self, chain: Chain, random: np.random.Generator, weights: Floats, rounds: int, regrafts: float, climb: bool
    ) -> float:
        if self._stopping.is_set():
            raise InterruptedError
        return sweep(chain, random, weights, rounds, regrafts * self._learns_structure, climb)

    def _chain(self, state: State, trials: float = math.inf) -> Chain:
        """A chain that sees the first cells only, and those with less weight, if they hold more than `trials`."""
        cells = self._cells[:, : round(min(trials, self._cells.shape[1]))].copy()
        cells[1] *= min(1.0, trials / cells[1].sum())
        return start_chain(*state, self._settings[:, : cells.shape[1]], cells)

    def _seconds_a_round(self, size: int, cells: int) -> float:
        return (self._inputs + size + 1) * (8e-6 + (size + 4) * (3e-7 + 1.3e-9 * cells))

    @staticmethod
    def _ranked(scored: list[tuple[float, State]]) -> list[tuple[float, State]]:
        return sorted(scored, key=lambda pair: -pair[0])

    @staticmethod
    def _leaders(ranked: list[tuple[float, State]]) -> list[State]:
        good = [state for score, state in ranked if score >= ranked[0][0] - NEAR_THE_BEST]
        return [good[chain % len(good)] for chain in range(CHAINS)]

    def _each(
        self, stage: str, work: Callable[[Item, np.random.Generator], Result], items: Sequence[Item]
    ) -> list[Result]:
        """`work` on every item, in threads, each with a generator of its own."""
        results: list[Result] = []
        with self._threads() as threads:
            report(stage, 0, len(items))
            for result in threads.map(work, items, self._random.spawn(len(items))):
                results.append(result)
                report(stage, len(results), len(items))
        return results

    @contextmanager
    def _threads(self) -> Iterator[ThreadPoolExecutor]:
        with ThreadPoolExecutor(min(CHAINS, numba.config.NUMBA_NUM_THREADS)) as threads:  # type: ignore[attr-defined, unused-ignore]
            try:
                yield threads
            except BaseException:
                self._stopping.set()
                raise
