"""The posterior by MCMC: search, warm up while the catalogue grows, then sample until the chains agree."""

import numpy as np

from ppltrees.base.arrays import Bools, Floats
from ppltrees.base.progress import report
from ppltrees.base.threads import in_parallel
from ppltrees.graphs.draws import DRAWS_PER_CHAIN, GraphDraws
from ppltrees.graphs.fitting.imputation import Imputer
from ppltrees.graphs.parent_sets import Parents, edge_shares
from ppltrees.graphs.scores.tables import Model, Rows, counted_rows
from ppltrees.graphs.search.annealing import search
from ppltrees.graphs.search.candidates import add_small_sets
from ppltrees.graphs.search.catalogue import FEW_VARIABLES, Catalogue
from ppltrees.graphs.search.chains import Chain, block_partners, new_chains
from ppltrees.graphs.search.convergence import diagnose, disagreement

# Each further attempt doubles the run, with larger blocks around the edges on which the chains disagreed.
BLOCK_SIZES = (4, 4, 6, 7, 7, 7)
MOST_ATTEMPTS_WITH_MISSING_CELLS = 3
# An attempt's length, in first attempts, times the number of variables: this keeps the longest run to minutes.
MOST_EFFORT = 1800
# Past this R-hat the chains had not yet found their level, and the draws so far are dropped.
HOPELESS_R_HAT = 1.2
WARM_UP_ROUNDS = 3
WARM_UP_DRAWS = 25
STRETCHES = 25
# With few variables, moves are so cheap that the chains run this many times as long, and aim for precision.
LONG_RUN = 10
PRECISE_DRAWS = 4000
MOST_ATTEMPTS_AT_PRECISION = 4
SEARCHES_WITH_MISSING_CELLS = 6


def sample_graphs(
    rows: Rows, model: Model, required: Bools, imputer: Imputer | None, random: np.random.Generator
) -> GraphDraws:
    """`imputer` holds the table's missing cells, if it has any."""
    catalogue = Catalogue(rows, model, required)
    chains, imputers = new_chains(catalogue, random), []
    add_small_sets(catalogue)
    search(catalogue, chains)
    if imputer is not None:
        # Cells first filled at random suggest false edges, which go as better graphs fill them better.
        for turn in range(SEARCHES_WITH_MISSING_CELLS):
            imputer.redraw(chains[turn % len(chains)].graph, sweeps=8)
            catalogue = Catalogue(counted_rows(imputer.table, imputer.codes), model, required)
            if turn == SEARCHES_WITH_MISSING_CELLS - 1:
                add_small_sets(catalogue)
            search(catalogue, chains)
        imputers = [imputer.fork(chain.random) for chain in chains]
    return _sample(catalogue, chains, imputers)


def _sample(catalogue: Catalogue, chains: list[Chain], imputers: list[Imputer]) -> GraphDraws:
    precise = catalogue.size <= FEW_VARIABLES and not imputers
    oversampling = LONG_RUN if precise else min(4, max(1, 64 // catalogue.size))
    graphs, unsettled = np.stack([chain.graph for chain in chains])[:, None], None
    kept: list[tuple[Parents, Floats]] = []
    moves_made = 0
    for attempt, block_size in enumerate(BLOCK_SIZES[: MOST_ATTEMPTS_WITH_MISSING_CELLS if imputers else None]):
        effort = 2 ** max(0, attempt - 1)
        if effort * catalogue.size > MOST_EFFORT:
            break
        moves = -(-catalogue.size // BLOCK_SIZES[0]) * effort
        for _ in range(1 if kept else WARM_UP_ROUNDS):
            partners = block_partners(catalogue.choices(improving_only=True), edge_shares(graphs), unsettled)
            warm, _ = _advance(catalogue, chains, [], partners, block_size, WARM_UP_DRAWS * oversampling, moves)
            graphs = np.concatenate([graphs, warm], axis=1)
            catalogue.surround_commonest(graphs)
            unsettled = disagreement(graphs)
        for stretch in range(STRETCHES):
            report(f"Sampling graphs{f', attempt {attempt + 1}' * (attempt > 0)}", stretch, STRETCHES)
            draws = DRAWS_PER_CHAIN * oversampling // STRETCHES
            kept.append(_advance(catalogue, chains, imputers, partners, block_size, draws, moves, effort))
        step = 1 + (len(kept) > STRETCHES)
        graphs, scores = (np.concatenate(part, axis=1)[:, ::step] for part in zip(*kept, strict=True))
        moves_made += scores.size * moves
        # With missing cells the score also follows the imputed values, which are not what is asked about.
        diagnostics = diagnose(graphs, scores * (not imputers), moves_made)
        polishing = precise and attempt + 1 < MOST_ATTEMPTS_AT_PRECISION
        if diagnostics.converged and not (polishing and diagnostics.effective_draws < PRECISE_DRAWS):
            break
        kept, unsettled = [(graphs, scores)] * (diagnostics.r_hat < HOPELESS_R_HAT), disagreement(graphs)
    return GraphDraws("mcmc", np.ascontiguousarray(graphs[:, ::oversampling]), edge_shares(graphs), diagnostics)


def _advance(
    catalogue: Catalogue,
    chains: list[Chain],
    imputers: list[Imputer],
    partners: Floats,
    block_size: int,
    draws: int,
    moves: int,
    imputations: int = 1,
) -> tuple[Parents, Floats]:
    """Graphs and scores, (chains, draws, ...). With imputers, each chain redraws its missing cells as it goes."""
    choices = catalogue.choices()

    def advance(position: int) -> tuple[Parents, Floats]:
        chain = chains[position]
        if not imputers:
            return chain.run(choices, partners, block_size, np.zeros(draws), moves)
        parts = []
        for part in np.array_split(np.zeros(draws), imputations * max(2, draws // 10)):
            imputer = imputers[position]
            imputer.redraw(chain.graph, sweeps=1)
            rescored = catalogue.rescored(counted_rows(imputer.table, imputer.codes), chain.graph)
            parts.append(chain.run(rescored.choices(), partners, block_size, part, moves))
        return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])

    graphs, scores = zip(*in_parallel(advance, range(len(chains))), strict=True)
    return np.stack(graphs), np.stack(scores)
