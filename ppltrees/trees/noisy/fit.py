"""`fit_tree`: from a table of trials to a posterior over trees."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ppltrees.base.arguments import whole_number
from ppltrees.base.errors import InputError, LimitError, unknown_name
from ppltrees.base.progress import report
from ppltrees.base.seeds import Seed, generator
from ppltrees.scm.builders import binary
from ppltrees.scm.mechanisms.gates import LogScale
from ppltrees.scm.trees.settings import Inputs, Settings
from ppltrees.scm.trees.tree import CausalTree
from ppltrees.studies.space import Space
from ppltrees.trees.noisy.mcmc.chain import State
from ppltrees.trees.noisy.mcmc.evidence import Evidence
from ppltrees.trees.noisy.mcmc.likelihood import LEAST_NOISE
from ppltrees.trees.noisy.mcmc.sampler import CHAINS, RUNS, Sampled, Sampler
from ppltrees.trees.noisy.mcmc.structure_prior import structure_prior
from ppltrees.trees.noisy.model.draws import TreeDraws
from ppltrees.trees.noisy.model.fitting import (
    FEWEST_OF_EACH_OUTCOME,
    GOOD_ENOUGH,
    Adequacy,
    choose_scale,
    model_of_numbers,
    model_of_verdicts,
)
from ppltrees.trees.noisy.model.noise import Noise, Sides
from ppltrees.trees.noisy.model.outcome import OutcomeModel
from ppltrees.trees.noisy.model.pooling import HeldOut, pooled_model
from ppltrees.trees.noisy.model.reading import read_trials
from ppltrees.trees.noisy.model.trials import Trials
from ppltrees.trees.noisy.prior import TreePrior, as_prior
from ppltrees.trees.noisy.result.examine import Aim, check_chains, examine, readable, tree_at_the_end, tree_over_time
from ppltrees.trees.noisy.result.posterior import TreePosterior

SAMPLERS = ("fast", "nuts", "svi")
DRAWS, MOST_DRAWS = 100, 2500
ONE_STRUCTURE = "The tables were fitted under one structure, so doubt about the structure is left out."
# Runs on a number whose R-hat is under this have found one mode, and not several that need pooling.
ONE_MODE = 1.2


def fit_tree(
    table: Settings,
    outcome: str = "failed",
    inputs: Inputs | None = None,
    trials: str | None = None,
    prior: object = None,
    seed: Seed = 0,
    *,
    levels: Mapping[str, Any] | None = None,
    sampler: str | None = None,
    structure: CausalTree | None = None,
    draws: int = DRAWS,
) -> TreePosterior:
    """The posterior over trees, from a row for each trial or, with a column of `trials`, counts of the outcome.

    The outcome passes or fails, or is a number. `inputs` are by default all other columns. Numeric columns are ordered
    inputs and text is unordered, unless `levels` says otherwise, as in `{"version": pt.ordered([...])}`.

    `prior` is a `TreePrior`, or the `tables` of one. `sampler` is "fast" by default and "nuts" with a prior on tables;
    "nuts" and "svi" keep one structure, the best that "fast" finds unless `structure` gives it. There are four times
    `draws` draws, and the chains may run for longer the more there are.
    """
    if structure is not None:
        if not isinstance(structure, CausalTree):
            raise InputError(f"structure must be a CausalTree, not a {type(structure).__name__}")
        if inputs is not None and set(Space.of(inputs).names) != set(structure.inputs):
            raise InputError("inputs differ from those of the structure; leave inputs out")
        inputs = structure.domains
    read, notes = read_trials(table, outcome, inputs, trials, levels)
    posterior = fit_trials(read, as_prior(prior), generator(seed), sampler, structure, draws)
    return replace(posterior, notes=(*posterior.notes, *notes))


def fit_trials(
    trials: Trials,
    prior: TreePrior,
    random: np.random.Generator,
    sampler: str | None = None,
    structure: CausalTree | None = None,
    draws: int = DRAWS,
    known: Sequence[State] = (),
    aim: Aim | None = None,
) -> TreePosterior:
    """`known` trees join the search."""
    sampler = sampler or ("fast" if prior.tables is None else "nuts")
    if sampler not in SAMPLERS:
        raise unknown_name("sampler", sampler, SAMPLERS)
    if sampler == "fast" and prior.tables is not None:
        raise InputError("the fast sampler has its own prior on tables; use sampler='nuts' or 'svi' with yours")
    if sampler != "fast" and trials.is_numeric:
        raise InputError("priors on tables, NUTS and SVI are for outcomes that pass or fail, not for numbers")
    if whole_number("draws", draws, 4) > MOST_DRAWS:
        raise LimitError(f"{draws:,} draws a chain pass the limit of {MOST_DRAWS:,}")
    if not trials.total:
        raise InputError(f"all {trials.skipped:,} trials were skipped" if trials.skipped else "there are no trials yet")
    if sampler == "fast":
        return _fit_fast(trials, prior, random, structure, draws, known, aim)
    found = None if structure else _fit_fast(trials, prior, random, None, DRAWS, known, aim)
    if found is not None and found.findings.changes:
        raise InputError(f"{found.problems[0]} Only the fast sampler allows for that")
    return _fit_in_pyro(trials, prior, random, sampler, found.typical_tree if found else structure, draws, aim)


def _fit_fast(
    trials: Trials,
    prior: TreePrior,
    random: np.random.Generator,
    structure: CausalTree | None,
    draws: int,
    known: Sequence[State],
    aim: Aim | None,
) -> TreePosterior:
    scale = choose_scale(trials, random)
    evidence = Evidence(
        trials, scale, random, None if structure is None else replace(structure.wiring, flat=structure.flat)
    )
    weights = structure_prior(len(evidence.columns.levels) - 1, prior.max_degree, trials.is_numeric)
    sampler = Sampler(evidence, weights, random, trials.is_rich)
    if trials.is_numeric:
        sampled, model, adequacy = _numbers(trials, scale, sampler, evidence, draws, random)
    else:
        sampled = sampler.converge(sampler.search(known)[:CHAINS], draws, partial(check_chains, trials=trials))
        report("checking the fit", 0)
        model, adequacy = model_of_verdicts(trials, sampled.trees, random)
    if structure is not None:
        model = replace(model, remainder=None)
    mean = evidence.draws([sampler.mean_state(sampled.states[sampled.trees.most_typical()])])
    leaves = mean.leaves_of(0)
    flat = readable(model, trials, mean.trees[0], leaves, simplify=structure is None)
    tree = tree_at_the_end(model, flat, leaves)
    found = examine(model, trials, (flat, leaves), tree, adequacy, sampled.diagnostics, sampled.searches, aim, random)
    over_time = tree_over_time(model, trials, flat, leaves) if found.changes else None
    notes = () if structure is None else (ONE_STRUCTURE,)
    return TreePosterior(model, tree, found, sampled.chains, "fast", trials, over_time, notes=notes)


def _numbers(
    trials: Trials, scale: LogScale, sampler: Sampler, evidence: Evidence, draws: int, random: np.random.Generator
) -> tuple[Sampled, OutcomeModel, Adequacy]:
    """Runs that differ are pooled and weighed on held-out trials, so they may differ by what a tree may fall short."""
    starts, scores = sampler.cooled()
    held_out = HeldOut(evidence.rows[: scores.shape[1]], scores)
    misses = scale.to_score(trials.pooled.totals[held_out.rows])[0] - scores.mean(axis=0)
    noise = Noise(scale, 1.0, 1.0, Sides.of(scores.mean(axis=0), misses, LEAST_NOISE * evidence.unit))
    evidence.weigh(noise.sides, [each.state for each in starts])
    check = partial(check_chains, trials=trials, blur=(1 - GOOD_ENOUGH) ** 0.5 * evidence.unit / 4)
    sampled = sampler.converge(starts, max(4, draws * CHAINS // RUNS), check)
    report("checking the fit", 0)
    is_one_mode = check_chains(sampled.trees, sampled.chains, trials).r_hat < ONE_MODE
    if is_one_mode or evidence.structure is not None or trials.rarer < FEWEST_OF_EACH_OUTCOME:
        return sampled, *model_of_numbers(trials, sampled.trees, noise, random)
    return sampled, *pooled_model(trials, sampled.trees, held_out, noise, random)


def _fit_in_pyro(
    trials: Trials,
    prior: TreePrior,
    random: np.random.Generator,
    sampler: str,
    structure: Any,
    draws: int,
    aim: Aim | None,
) -> TreePosterior:
    from ppltrees.trees.noisy.result.pyro_model import TreeModel, fit_tables

    fitted = fit_tables(TreeModel(structure, trials, prior), sampler, CHAINS, draws, random)
    flat, leaves = structure.flat, structure.wiring.leaves
    trees = TreeDraws.of(len(trials.inputs), [(flat._replace(tables=tables), leaves) for tables in fitted.tables])
    model, adequacy = model_of_verdicts(trials, trees, random)
    model, mean = replace(model, remainder=None), flat._replace(tables=fitted.tables.mean(axis=0))
    tables = dict(zip(structure.gates, np.split(mean.tables, flat.table_start[1:-1]), strict=True))
    tree = CausalTree(
        [
            binary(name, each.parents, tables[name]) if name in tables and set(each.parent_sizes) <= {2} else each
            for name, each in structure.variables.items()
        ],
        structure.target,
    )
    found = examine(
        model, trials, (mean, leaves), tree, adequacy, check_chains(trees, CHAINS, trials), CHAINS, aim, random
    )
    found = replace(found, divergences=fitted.divergences)
    return TreePosterior(model, tree, found, CHAINS, sampler, trials, notes=(ONE_STRUCTURE,))
