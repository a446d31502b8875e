"""The posterior by MCMC: search, warm up while the catalogue grows, then sample until the chains agree."""

import numpy as np

from ppltrees.base.arrays import Bools, Floats
from ppltrees.base.progress import report
from ppltrees.graphs.catalogue import Catalogue
from ppltrees.graphs.chains import Chain, block_partners, new_chains
from ppltrees.graphs.convergence import diagnose, disagreement
from ppltrees.graphs.draws import DRAWS_PER_CHAIN, GraphDraws
from ppltrees.graphs.imputation import Imputer
from ppltrees.graphs.parent_sets import Parents, edge_shares
from ppltrees.graphs.score import Model, Rows, counted_rows
from ppltrees.graphs.search import search, seed_catalogue
from ppltrees.graphs.threads import in_parallel

# Each further attempt is twice as long, with larger blocks around the edges on which the chains disagreed.
BLOCK_SIZES = (4, 6, 7, 7)
WARM_UP_ROUNDS = 3
WARM_UP_DRAWS = 25
STRETCHES = 25
# Up to this many variables, moves are so cheap that the chains run far past convergence.
FEW_VARIABLES = 20
LONG_RUN = 8
SEARCHES_WITH_MISSING_CELLS = 6


def sample_graphs(
    rows: Rows, model: Model, required: Bools, imputer: Imputer | None, random: np.random.Generator
) -> GraphDraws:
    """`imputer` holds the table's missing cells, if it has any."""
    catalogue = Catalogue(rows, model, required)
    chains, imputers = new_chains(catalogue, random), []
    seed_catalogue(catalogue)
    search(catalogue, chains)
    if imputer is not None:
        # Cells first filled at random suggest false edges, which go as better graphs fill them better.
        for turn in range(SEARCHES_WITH_MISSING_CELLS):
            imputer.redraw(chains[turn % len(chains)].graph, sweeps=8)
            catalogue = Catalogue(counted_rows(imputer.table, imputer.codes), model, required)
            seed_catalogue(catalogue)
            search(catalogue, chains)
        imputers = [imputer.fork(chain.random) for chain in chains]
    size = catalogue.size
    oversampling = LONG_RUN if size <= FEW_VARIABLES else 1
    graphs, unsettled, moves_made = np.stack([chain.graph for chain in chains])[:, None], None, 0
    for attempt, block_size in enumerate(BLOCK_SIZES):
        moves = -(-size // block_size) * 2**attempt
        for _ in range(WARM_UP_ROUNDS):
            partners = block_partners(catalogue.choices(improving_only=True), edge_shares(graphs), unsettled)
            graphs, _ = _advance(catalogue, chains, [], partners, block_size, WARM_UP_DRAWS * oversampling, moves)
            catalogue.surround_commonest(graphs)
        parts = []
        for stretch in range(STRETCHES):
            report(
                "Sampling graphs" + " again" * (attempt > 0), attempt * STRETCHES + stretch, (attempt + 1) * STRETCHES
            )
            draws = DRAWS_PER_CHAIN * oversampling // STRETCHES
            parts.append(_advance(catalogue, chains, imputers, partners, block_size, draws, moves, 2**attempt))
        graphs, scores = (np.concatenate(part, axis=1) for part in zip(*parts, strict=True))
        moves_made += scores.size * moves
        # With missing cells the score also follows the imputed values, which are not what is asked about.
        diagnostics = diagnose(graphs, scores * (not imputers), moves_made)
        if diagnostics.converged:
            break
        unsettled = disagreement(graphs)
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
        for part in np.array_split(np.zeros(draws), min(draws, imputations * max(2, draws // 20))):
            imputer = imputers[position]
            imputer.redraw(chain.graph, sweeps=2)
            rescored = catalogue.rescored(counted_rows(imputer.table, imputer.codes), chain.graph)
            parts.append(chain.run(rescored.choices(), partners, block_size, part, moves))
        return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])

    graphs, scores = zip(*in_parallel(advance, range(len(chains))), strict=True)
    return np.stack(graphs), np.stack(scores)
