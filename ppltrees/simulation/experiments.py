"""Simulated experiments, as a learner is given them, each with the truth behind it."""

from typing import NamedTuple

import numpy as np

from ppltrees.base.arrays import Bools, Floats
from ppltrees.scm.domain import MISSING, Codes, Domain
from ppltrees.scm.draws import simulate
from ppltrees.scm.interventions import Intervention, Recorded
from ppltrees.scm.network import Network
from ppltrees.scm.program import sample_network
from ppltrees.simulation.designs import Design, perfect_design, soft_design, with_side_effects
from ppltrees.simulation.equivalence import HINTS_MISLEAD, walk_equivalents
from ppltrees.simulation.perturbations import CONDITION, perturbed
from ppltrees.simulation.varied_graphs import log_uniform
from ppltrees.simulation.varied_systems import varied_system
from ppltrees.tables.counts import with_amounts
from ppltrees.tables.dataset import Conditions, Dataset

# The chances of soft interventions; of side effects beside those, and beside hard ones; and of errors of measurement.
SOFT, SOFT_SIDE_EFFECTS, HARD_SIDE_EFFECTS, MISMEASURED = 0.27, 0.55, 0.13, 0.1
# Hidden causes are likelier where few variables are set: nothing tests for them there, so doubt must come from here.
HIDDEN, HIDDEN_IF_UNTESTED = 0.4, 0.72
# With fewer variables those chances fall, or else one hidden cause would confound most pairs before any row is seen.
FEW_VARIABLES = 5
WITH_MISSING_CELLS, WITH_RANDOMIZED_COLUMNS = 0.14, 0.15
# Of the systems without hidden causes, the share in which the learner is told so.
VOUCHED_FOR = 0.3
# The share of tables whose states are written as numbers, so that graded ones are read as amounts.
NUMBERED_STATES = 0.35
ROWS_FOR_A_RANGE = 128


class Experiment(NamedTuple):
    """`exogenous` and `confounders` are what the learner is told beside `data`. The rest is the truth.

    `edges` has each edge's share of the graphs that the design cannot tell from the true one: told the true one, a
    learner would orient edges by the habits of the generator. `misdeclared` is (conditions, variables).
    """

    data: Dataset
    exogenous: Bools
    confounders: bool
    edges: Floats
    confounded: Bools
    misdeclared: Bools


def varied_experiment(size: int, rows: int, random: np.random.Generator, plain: bool = False) -> Experiment:
    """A `plain` one has tables, perfect interventions and no hidden cause."""
    soft = not plain and random.random() < SOFT
    design = (soft_design if soft else perfect_design)(rows, size, random)
    chance = HIDDEN if design.hard.any(axis=0).mean() > 0.5 else HIDDEN_IF_UNTESTED
    hidden = random.random() < chance * min(1, size / FEW_VARIABLES)
    network = varied_system(size, random, hidden and not plain, only_tables=plain)
    if not plain and len(design.hard) > 1 and random.random() < (SOFT_SIDE_EFFECTS if soft else HARD_SIDE_EFFECTS):
        design = with_side_effects(design, projected_graph(network)[0], random)
    experiment = experiment_on(network, design, random, mismeasured=not plain and random.random() < MISMEASURED)
    if not plain and random.random() < NUMBERED_STATES:
        return experiment._replace(data=with_amounts(experiment.data)[0])
    return experiment


def experiment_on(
    network: Network, design: Design, random: np.random.Generator, mismeasured: bool = False
) -> Experiment:
    names, (edges, hidden_causes) = network.observed, projected_graph(network)
    domains, columns = [network.variable(name).domain for name in names], run_design(network, design, random)
    if mismeasured:
        columns = _mismeasured(columns, domains, random)
    if random.random() < WITH_MISSING_CELLS:
        columns = _with_holes(columns, domains, random)
    used, of_row = np.unique(design.of_row, return_inverse=True)
    hard, soft, forced, changed = (
        each[used] for each in (design.hard, design.soft, design.forced, design.strengths > 0)
    )
    interventions = tuple(_declared(names, *each) for each in zip(hard, soft, design.unknown[used], strict=True))
    conditions = Conditions(tuple(map(str, used)), interventions, of_row.astype(np.int32))
    data = Dataset(names, tuple(domains), tuple(columns), conditions)
    exogenous = ~edges.any(axis=0) & ~hidden_causes.any(axis=0) & (random.random() < WITH_RANDOMIZED_COLUMNS)
    exogenous &= random.random(len(names)) < random.uniform(0.2, 1.5)
    shares = equivalent_edges(edges, hidden_causes, forced | changed | exogenous, data.sizes == 0, random)
    confounded = confounded_by(hidden_causes)
    misdeclared = np.where(hard, ~forced & edges.any(axis=0), (forced | changed) & ~soft)
    confounders = bool(confounded.any() or random.random() >= VOUCHED_FOR)
    return Experiment(data, exogenous, confounders, shares, confounded, misdeclared)


def run_design(network: Network, design: Design, random: np.random.Generator) -> list[Codes]:
    """The observed variables' codes, drawn through `pyro.do`."""
    names, rows = network.observed, len(design.of_row)
    targets = {names[at]: design.forced[design.of_row, at] for at in np.flatnonzero(design.forced.any(axis=0))}
    forced = _forced_values(network, targets, random)
    if design.strengths.any():
        network, forced[CONDITION] = perturbed(network, design.strengths, random), design.of_row
    drawn = sample_network(network, rows, forced, random)
    return [drawn[name] for name in names]


def projected_graph(network: Network) -> tuple[Bools, Bools]:
    """Which observed variables, and which confounders, act on each observed one directly or through latent ones."""
    position = {name: at for at, name in enumerate(network.names)}
    latent = np.array([each.latent for each in network.variables.values()])
    acts = np.zeros((len(position), len(position)), dtype=bool)
    for name in network.causal_order:
        for parent in (position[each] for each in network.variable(name).parents):
            acts[:, position[name]] |= acts[:, parent] & latent[parent]
            acts[parent, position[name]] = True
    of_latent = acts[latent][:, ~latent]
    return acts[~latent][:, ~latent], of_latent[of_latent.sum(axis=1) > 1]


def confounded_by(hidden_causes: Bools) -> Bools:
    """The pairs that share one."""
    return np.asarray((hidden_causes.T @ hidden_causes) & ~np.eye(hidden_causes.shape[1], dtype=bool))


def equivalent_edges(
    edges: Bools, hidden_causes: Bools, changed: Bools, continuous: Bools, random: np.random.Generator
) -> Floats:
    """Each edge's share of the graphs that the design cannot tell from `edges`. `changed` is (conditions, variables).

    The shape of a number's dependence does say something of its direction, and is trusted as far as `discover` does.
    """
    size, whole = len(edges), len(edges) + len(hidden_causes)
    graph, alike = np.zeros((2, whole, whole), dtype=bool)
    graph[:, :size] = np.vstack([edges, hidden_causes])
    alike[:size, :size] = (changed[:, :, None] == changed[:, None]).all(axis=0)
    shares = walk_equivalents(graph.copy(), alike, random)
    if continuous.any():
        alike[:size, :size] &= ~continuous & ~continuous[:, None]
        shares = HINTS_MISLEAD * shares + (1 - HINTS_MISLEAD) * walk_equivalents(graph, alike, random)
    return shares[:size, :size]


def _declared(names: tuple[str, ...], hard: Bools, soft: Bools, unknown: bool) -> Intervention:
    changes = {names[at]: Recorded.SET if hard[at] else Recorded.CHANGED for at in np.flatnonzero(hard | soft)}
    return Intervention(changes, bool(unknown))


def _forced_values(network: Network, targets: dict[str, Bools], random: np.random.Generator) -> dict[str, Codes]:
    """Codes for the marked rows. They cover the variable's range, or lean to one side or to one value."""
    lopsided, forced = random.random() < 0.3, {}
    offset, spread = random.choice([0, 1, 3]), random.choice([0, 0.3, 1, 2])
    if not lopsided:
        offset, spread = 0, log_uniform(0.7, 1.6, random)
    numeric = not all(network.variable(name).domain.is_discrete for name in targets)
    usual = simulate(list(network.variables.values()), ROWS_FOR_A_RANGE, Intervention(), random) if numeric else {}
    for name, rows in targets.items():
        if states := network.variable(name).domain.size:
            chances = random.dirichlet(np.full(states, log_uniform(0.02, 2, random))) if lopsided else None
            forced[name] = np.where(rows, random.choice(states, len(rows), p=chances), MISSING)
        else:
            scores = random.normal(offset * random.normal(), spread, len(rows))
            low, middle, high = np.sort(usual[name])[np.array([0.16, 0.5, 0.84]).dot(ROWS_FOR_A_RANGE).astype(int)]
            forced[name] = np.where(rows, middle + scores * np.where(scores < 0, middle - low, high - middle), np.nan)
    return forced


def _mismeasured(columns: list[Codes], domains: list[Domain], random: np.random.Generator) -> list[Codes]:
    """Effects follow the true values, so these errors leave dependence that no graph of the columns explains."""
    typical, measured = log_uniform(0.03, 0.4, random), []
    for column, domain in zip(columns, domains, strict=True):
        error = typical * random.exponential()
        if domain.is_discrete:
            measured.append(np.where(random.random(len(column)) < error**2, random.permutation(column), column))
        else:
            measured.append(column + random.normal(0, error * np.abs(column - column.mean()).mean(), len(column)))
    return measured


def _with_holes(columns: list[Codes], domains: list[Domain], random: np.random.Generator) -> list[Codes]:
    rates = log_uniform(0.01, 0.3, random) * np.exp(random.normal(0, random.uniform(0, 1), len(columns)))
    return [
        np.where(random.random(len(column)) < min(rate, 0.7), MISSING if domain.is_discrete else np.nan, column)
        for column, domain, rate in zip(columns, domains, rates, strict=True)
    ]
