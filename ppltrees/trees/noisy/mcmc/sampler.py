"""The default sampler: searches for good trees, then Markov chains from them, which run until they agree.

Each chain descends from a search of its own, so chains that agree have not merely stayed where they began.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from ppltrees.base.arrays import Floats
from ppltrees.base.chains import Diagnostics
from ppltrees.base.threads import in_parallel
from ppltrees.trees.noisy.mcmc.chain import State
from ppltrees.trees.noisy.mcmc.evidence import Evidence
from ppltrees.trees.noisy.mcmc.structure_prior import StructurePrior
from ppltrees.trees.noisy.mcmc.walker import REGRAFTS, Drawn, Walker, averaged, seconds_a_round
from ppltrees.trees.noisy.model.draws import TreeDraws

Item = TypeVar("Item")
Value = TypeVar("Value")

CHAINS, STARTS = 4, 12
# A search starts on about this many trials, and triples them from rung to rung.
FIRST_RUNG_TRIALS, MOST_RUNGS = 2500, 5
# An input's effect may show only once others have joined it, so a search pays a bonus for each, in log prior.
BONUSES = (4.0, 0.0, 3.0, 4.0, 2.0, 4.0)
SECONDS_A_START = 0.12
# A number with little noise has many separate modes. Its predictions pool this many runs, in which each row is twice
# held out at first.
RUNS, FOLDS, SECONDS_A_RUN = 16, 8, 0.8
# The most that the chains may take for each draw, on 2,000 cells. It grows slowly with more.
SECONDS_A_DRAW, MOST_STRETCHES = 0.021, 9
# A chain that is this far behind, in both its score and its fit, holds no share of the posterior worth drawing.
LEFT_BEHIND = 12.0


class Start(NamedTuple):
    """`origin` numbers the search that a state descends from."""

    state: State
    score: float
    fit: float
    origin: int


class Sampled(NamedTuple):
    """`searches` counts the searches that the chains descend from."""

    states: list[State]
    trees: TreeDraws
    chains: int
    diagnostics: Diagnostics
    searches: int


class Sampler:
    """`is_rich` says that the trials can support a large tree. With few, a bonus would only fit noise."""

    def __init__(self, evidence: Evidence, prior: StructurePrior, random: np.random.Generator, is_rich: bool) -> None:
        self._evidence, self._prior, self._random, self._is_rich = evidence, prior, random, is_rich
        self._stopping = threading.Event()
        # The first call compiles. In this thread Ctrl-C can stop that.
        self._walker(State.empty(), random, 1).draw(1, 1)

    def search(self, known: Sequence[State] = (), starts: int = STARTS) -> list[Start]:
        """The best tree of each of the best searches. They grow on a few trials, and the better half go on to more."""
        total = self._evidence.trials
        rungs = min(MOST_RUNGS, 1 + max(0, round(math.log(total / FIRST_RUNG_TRIALS, 3))))
        found = [Start(self._evidence.first_state(origin, self._random), 0.0, 0.0, origin) for origin in range(starts)]
        for rung, trials in enumerate(np.geomspace(total, min(total, FIRST_RUNG_TRIALS), rungs)[::-1]):
            found = found[: max(CHAINS, len(found) // 2)] if rung else found
            found += [Start(state, 0.0, 0.0, -1) for state in known if rung == rungs - 1]
            bonuses = np.resize(BONUSES, len(found)) * self._is_rich / (2 if rung else 1)
            jobs = [
                (each, bonus, trials, not rung and each.origin >= 0) for each, bonus in zip(found, bonuses, strict=True)
            ]
            found = self._each(f"searching, step {rung + 1} of {rungs}", self._grown, jobs)
            found.sort(key=lambda each: -each.score)
        return found

    def cooled(self) -> tuple[list[Start], Floats]:
        """A start for each run on a number, and (2, first cells) predictions by runs that had not seen them."""
        cells = min(self._evidence.cells, FIRST_RUNG_TRIALS)
        folds = [self._random.permutation(cells) % FOLDS for _ in range(RUNS // FOLDS)]
        held_out = np.empty((len(folds), cells))

        def run(number: int, random: np.random.Generator) -> Start:
            is_held, state = folds[number // FOLDS] == number % FOLDS, self._evidence.first_state(number, random)
            seen = self._evidence.only(np.flatnonzero(~is_held) if cells > 1 else np.arange(1))
            walker = Walker(seen, self._prior, state, random, self._stopping)
            walker.cool(SECONDS_A_RUN / 2, 100)
            states = [each.state for each in walker.draw(16, walker.rounds_in(SECONDS_A_RUN / 32, 4))]
            held_out[number // FOLDS, is_held] = self._evidence.outputs(states[8:], np.flatnonzero(is_held)).mean(
                axis=0
            )
            return Start(states[-1], 0.0, 0.0, number)

        return self._each("searching", run, range(RUNS)), held_out

    def converge(self, starts: Sequence[Start], draws: int, check: Callable[[TreeDraws, int], Diagnostics]) -> Sampled:
        """`draws` from each chain. Until `check` passes or the effort is spent, the chains run as long again."""
        starts, length = list(starts), draws + max(draws // 5, 5)
        left = SECONDS_A_DRAW * draws * len(starts) * (self._evidence.cells / 2000) ** 0.2
        # The first stretch has up to a round for each leaf, which is often enough.
        rounds, regrafts = self._pace(starts, left / 8 / length, 4 + max(each.state.leaves for each in starts))
        history: list[list[Drawn]] = [[] for _ in starts]
        for stretch in range(MOST_STRETCHES):
            drawn = self._drawn(starts, length, rounds, regrafts, "sampling chains" + ", longer" * bool(stretch))
            history = [old + new for old, new in zip(history, drawn, strict=True)]
            starts = [
                Start(*averaged(new[length // 2 :]), each.origin) for each, new in zip(starts, drawn, strict=True)
            ]
            states = [each.state for chain in history for each in _thinned(chain, draws)]
            trees, laggards = self._evidence.draws(states), self._laggards(starts)
            diagnostics = replace(check(trees, len(starts)), moves=rounds * len(history[0]))
            sampled = Sampled(states, trees, len(starts), diagnostics, len({each.origin for each in starts}))
            seconds = rounds * self._seconds(starts, regrafts)
            left -= seconds * length
            if (diagnostics.converged and not laggards) or (stretch > 1 and left < seconds * length):
                break
            length = max(length, min(2 * length, int(left / seconds))) if stretch else length
            if laggards:
                starts, history = self._restarted(starts, laggards, copy=stretch > 0), [[] for _ in starts]
        return sampled

    def follow(self, known: Sequence[State], bonus: float) -> list[State]:
        """A few draws, cheaply, from chains that go on from `known` now that there are more trials."""
        found = self.search(known, 1 if known else CHAINS)
        good = [each for each in found if each.score >= found[0].score - LEFT_BEHIND]
        starts, draws = [good[chain % len(good)] for chain in range(CHAINS)], 60
        rounds, regrafts = self._pace(starts, SECONDS_A_DRAW / 3, 12)
        chains = self._drawn(starts, draws + 10, rounds, regrafts, "", bonus)
        return [each.state for chain in chains for each in chain[-draws:]]

    def mean_state(self, state: State) -> State:
        """The tree with each table at its posterior mean, given the structure.

        Where tables can make up for each other their means need not fit, and the draw that fits best stands in.
        """
        walker = self._walker(state, self._random)
        drawn = walker.draw(int(np.clip(0.1 / walker.seconds(0.0), 30, 200)), 1, 0.0)
        nodes = drawn[0].state.nodes.copy()
        nodes["table"] = np.mean([each.state.nodes["table"] for each in drawn], axis=0)
        (mean,), best = (
            self._walker(state._replace(nodes=nodes), self._random).draw(1, 0),
            max(drawn, key=lambda each: each.fit),
        )
        return mean.state if mean.fit >= averaged(drawn).fit else best.state

    def _pace(self, starts: Sequence[Start], seconds: float, most_rounds: int) -> tuple[int, float]:
        """The rounds between draws that all the chains can make in `seconds`, and each round's share of regrafts.

        On very many trials, even one round has to skip most of them.
        """
        affordable = seconds / self._seconds(starts, REGRAFTS)
        return int(np.clip(affordable, 1, most_rounds)), REGRAFTS * float(np.clip(affordable, 0.1, 1.0))

    def _seconds(self, starts: Sequence[Start], regrafts: float) -> float:
        return sum(seconds_a_round(self._evidence, max(each.state.leaves, 4), regrafts) for each in starts)

    def _grown(self, job: tuple[Start, float, float, bool], random: np.random.Generator) -> Start:
        start, bonus, trials, is_fresh = job
        walker, inputs = self._walker(start.state, random, trials), self._evidence.inputs
        affordable = SECONDS_A_START / walker.seconds(1.0, inputs if bonus and is_fresh else start.state.leaves + 4)
        rounds = (
            np.clip(affordable, 15, 15 + 10 * inputs * self._is_rich) if is_fresh else np.clip(affordable / 2, 3, 30)
        )
        return Start(*walker.climb(int(rounds), bonus), start.origin)

    def _laggards(self, starts: Sequence[Start]) -> list[int]:
        """Runs on a number differ widely, and their variety is what predicts, so only an outlier among them counts."""
        figures = np.array([(each.score, each.fit) for each in starts])
        bar = figures[figures[:, 0].argmax()]
        if self._evidence.likelihood.is_numeric:
            middle = np.median(figures, axis=0)
            bar = middle - 3 * np.median(np.abs(figures - middle), axis=0)
        return list(np.flatnonzero((figures < bar - LEFT_BEHIND).all(axis=1)).tolist())

    def _restarted(self, starts: list[Start], laggards: list[int], copy: bool) -> list[Start]:
        """A chain that is behind first climbs again, and after that takes the place of one that is not."""
        leaders = [each for at, each in enumerate(starts) if at not in laggards]
        if copy:
            new = [leaders[turn % len(leaders)] for turn in range(len(laggards))]
        else:
            jobs = [(starts[at], BONUSES[0] * self._is_rich, math.inf, False) for at in laggards]
            new = self._each("searching again", self._grown, jobs)
        return [*leaders, *new]

    def _drawn(
        self, starts: Sequence[Start], draws: int, rounds: int, regrafts: float, stage: str, bonus: float = 0.0
    ) -> list[list[Drawn]]:
        return self._each(
            stage, lambda start, random: self._walker(start.state, random).draw(draws, rounds, regrafts, bonus), starts
        )

    def _walker(self, state: State, random: np.random.Generator, trials: float = math.inf) -> Walker:
        return Walker(self._evidence, self._prior, state, random, self._stopping, trials)

    def _each(
        self, stage: str, work: Callable[[Item, np.random.Generator], Value], items: Sequence[Item]
    ) -> list[Value]:
        """`work` on every item, in threads, each with a generator of its own."""
        jobs = list(zip(items, self._random.spawn(len(items)), strict=True))
        return in_parallel(lambda job: work(*job), jobs, stage, self._stopping)


def _thinned(chain: Sequence[Drawn], draws: int) -> list[Drawn]:
    """Evenly spaced, after a sixth for warming up."""
    return [chain[at] for at in np.linspace(len(chain) // 6, len(chain) - 1, draws).round().astype(int)]
