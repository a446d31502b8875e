"""The posterior by MCMC: warm up while the catalogue grows, then sample until the chains agree."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ppltrees.base.arrays import Floats
from ppltrees.base.chains import Diagnostics
from ppltrees.base.progress import report
from ppltrees.base.threads import in_parallel
from ppltrees.graphs.draws import DRAWS_PER_CHAIN, GraphDraws
from ppltrees.graphs.parent_sets import Parents, edge_shares, joined
from ppltrees.graphs.scores.weights import FamilyWeights
from ppltrees.graphs.search.blocks import SAMPLING, Schedule
from ppltrees.graphs.search.catalogue import FEW_VARIABLES, Catalogue
from ppltrees.graphs.search.chains import Chain, block_partners, graphs_of
from ppltrees.graphs.search.convergence import diagnose, disagreement

# Redraws one chain's missing cells under its graph, and returns the weights that they give.
Refill = Callable[[Parents], FamilyWeights]


class Attempt(NamedTuple):
    """`effort` multiplies the moves between draws."""

    block_size: int
    effort: int


# Each further attempt doubles the run, with larger blocks around the edges on which the chains disagreed.
ATTEMPTS = (Attempt(4, 1), Attempt(4, 1), Attempt(6, 2), Attempt(7, 4), Attempt(7, 8), Attempt(7, 16))
# An attempt's effort times the number of variables: this keeps the longest run to minutes.
MOST_EFFORT = 8000
MOST_EFFORT_WITH_MISSING_CELLS = 2
# Past this R-hat the chains had not yet found their level, and the draws so far are dropped.
HOPELESS_R_HAT = 1.2
WARM_UP_DRAWS, WARM_UP_ROUNDS, MOST_WARM_UP_ROUNDS = 25, 3, 12
# Warm-up goes on while exact scores, put in for estimates, would move this share of some variable's draws.
MOST_SHARE_MOVED = 0.1
ESTIMATES_VERIFIED_A_VARIABLE = 20
STRETCHES = 25
# Chains that were asked for by name, on few variables, run this many times as long and aim to match the exact sum.
LONG_RUN, PRECISE_DRAWS, MOST_EFFORT_AT_PRECISION = 10, 4000, 2


class Trace(NamedTuple):
    graphs: Parents  # (chains, draws, variables, parents)
    scores: Floats  # (chains, draws)

    @classmethod
    def end_to_end(cls, traces: Sequence[Trace]) -> Trace:
        return cls(joined([each.graphs for each in traces], axis=1), np.hstack([each.scores for each in traces]))

    @classmethod
    def side_by_side(cls, runs: Sequence[tuple[Parents, Floats]]) -> Trace:
        return cls(joined([graphs[None] for graphs, _ in runs]), np.array([scores for _, scores in runs]))

    def thinned(self, step: int) -> Trace:
        return Trace(np.ascontiguousarray(self.graphs[:, ::step]), self.scores[:, ::step])


@dataclass
class Sampler:
    """With missing cells, each chain has a refill, which it calls `fillings` times in a first attempt."""

    catalogue: Catalogue
    chains: list[Chain]
    refills: Sequence[Refill] = ()
    fillings: int = 0
    precise: bool = False
    _moves_made: int = field(default=0, init=False)

    def sample(self) -> GraphDraws:
        seen, kept = graphs_of(self.chains)[:, None], None
        most = MOST_EFFORT_WITH_MISSING_CELLS if self.refills else MOST_EFFORT / self.catalogue.size
        for attempt in (each for each in ATTEMPTS if each.effort <= most):
            schedule = self._warm_up(attempt, seen, 1 if kept else WARM_UP_ROUNDS)
            trace = self._draw(schedule, attempt)
            trace = Trace.end_to_end([kept, trace]).thinned(2) if kept else trace
            # With missing cells the score also follows their values, which are not what is asked about.
            diagnostics = diagnose(trace.graphs, None if self.refills else trace.scores, self._moves_made)
            if self._is_done(attempt, diagnostics):
                break
            seen, kept = trace.graphs, trace if diagnostics.r_hat < HOPELESS_R_HAT else None
        return GraphDraws("mcmc", trace.thinned(self._oversampling).graphs, edge_shares(trace.graphs), diagnostics)

    @property
    def _aims_for_precision(self) -> bool:
        return self.precise and self.catalogue.size <= FEW_VARIABLES and not self.refills

    @property
    def _oversampling(self) -> int:
        """Small graphs make few moves a draw, so they make more draws."""
        return LONG_RUN if self._aims_for_precision else min(4, max(1, 64 // self.catalogue.size))

    def _is_done(self, attempt: Attempt, diagnostics: Diagnostics) -> bool:
        polishing = self._aims_for_precision and attempt.effort <= MOST_EFFORT_AT_PRECISION
        return diagnostics.converged and not (polishing and diagnostics.effective_draws < PRECISE_DRAWS)

    def _warm_up(self, attempt: Attempt, seen: Parents, rounds: int) -> Schedule:
        """Grow the catalogue around where the chains go. Returns the schedule that their disagreements call for."""
        catalogue = self.catalogue
        moves = -(-catalogue.size // ATTEMPTS[0].block_size) * attempt.effort
        temperatures = np.full(WARM_UP_DRAWS * self._oversampling, SAMPLING)
        for done in range(1, MOST_WARM_UP_ROUNDS + 1):
            if catalogue.size > FEW_VARIABLES:
                catalogue.focus(edge_shares(seen), np.max([chain.scores for chain in self.chains], axis=0))
            unsettled = disagreement(seen) if seen.shape[1] > 1 else None
            partners = block_partners(catalogue.choices(improving_only=True), edge_shares(seen), unsettled)
            schedule = Schedule(temperatures, moves, attempt.block_size, partners)
            latest = self._advance(schedule).graphs
            seen = joined([seen, latest], axis=1)
            moved = catalogue.verify(latest, ESTIMATES_VERIFIED_A_VARIABLE * catalogue.size)
            catalogue.surround_commonest(seen)
            for chain in self.chains:
                chain.scores = catalogue.scores_of(chain.graph)
            if done >= rounds and moved < MOST_SHARE_MOVED:
                break
        return schedule

    def _draw(self, schedule: Schedule, attempt: Attempt) -> Trace:
        stretches = self.fillings * attempt.effort if self.refills else STRETCHES
        parts = []
        for done, temperatures in enumerate(
            np.array_split(np.full(DRAWS_PER_CHAIN * self._oversampling, SAMPLING), stretches)
        ):
            report("Sampling graphs" + (", for longer" if self._moves_made else ""), done, stretches)
            advance = self._advance_with_new_cells if self.refills else self._advance
            parts.append(advance(schedule._replace(temperatures=temperatures)))
        trace = Trace.end_to_end(parts)
        self._moves_made += trace.scores.size * schedule.moves
        if self.refills:
            self.catalogue.surround(graphs_of(self.chains))
        return trace

    def _advance(self, schedule: Schedule) -> Trace:
        choices = self.catalogue.choices()
        return Trace.side_by_side(in_parallel(lambda chain: chain.run(choices, schedule), self.chains))

    def _advance_with_new_cells(self, schedule: Schedule) -> Trace:
        def advance(position: int) -> tuple[Parents, Floats]:
            chain = self.chains[position]
            catalogue = self.catalogue.rescored(self.refills[position](chain.graph), chain.graph)
            return chain.run(catalogue.choices(), schedule)

        return Trace.side_by_side(in_parallel(advance, range(len(self.chains))))
