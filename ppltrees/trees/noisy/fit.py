"""`fit_tree`: from a table of trials to a posterior over trees."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ppltrees.base.arguments import whole_number
from ppltrees.base.arrays import Ints
from ppltrees.base.errors import InputError, LimitError, listed, unknown_name
from ppltrees.base.seeds import Seed, generator
from ppltrees.scm.builders import binary
from ppltrees.scm.trees.normal_form import canonical
from ppltrees.scm.trees.propagation import FlatTree, target_probability
from ppltrees.scm.trees.settings import Settings, as_frame
from ppltrees.scm.trees.tree import CausalTree
from ppltrees.studies.sheets import COUNTS
from ppltrees.trees.noisy.draws import most_typical
from ppltrees.trees.noisy.mcmc.sampler import CHAINS, Sampler
from ppltrees.trees.noisy.mcmc.state import State
from ppltrees.trees.noisy.posterior import TreePosterior
from ppltrees.trees.noisy.prior import TreePrior, as_prior
from ppltrees.trees.noisy.trials import Trials, input_names, read_trials, remarks

SAMPLERS = ("fast", "nuts", "svi")
DRAWS, MOST_DRAWS = 100, 2500
ONE_STRUCTURE = "The tables were fitted under one structure, so doubt about the structure is left out."
# For the tree that is shown, a wide gate is split into narrow ones if it is this near them and fits as well.
NEARLY_NESTED, LOG_LIKELIHOOD_SPARED = 0.15, 2.0


def fit_tree(
    table: Settings,
    outcome: str = "failed",
    inputs: Sequence[str] | None = None,
    trials: str | None = None,
    prior: object = None,
    seed: Seed = 0,
    *,
    sampler: str | None = None,
    structure: CausalTree | None = None,
    draws: int = DRAWS,
) -> TreePosterior:
    """The posterior over trees, from a row for each trial or, with a column of `trials`, counts of the outcome.

    `inputs` are by default all other columns. `prior` is a `TreePrior`, or the `tables` of one. `sampler` is "fast"
    by default and "nuts" with a prior on tables; "nuts" and "svi" keep one structure, the best that "fast" finds
    unless `structure` gives it. Each of four chains makes `draws` draws.
    """
    if structure is not None:
        if not isinstance(structure, CausalTree):
            raise InputError(f"structure must be a CausalTree, not a {type(structure).__name__}")
        if inputs is not None and set(input_names(inputs)) != set(structure.inputs):
            raise InputError("inputs differ from those of the structure; leave inputs out")
        inputs = structure.inputs
    frame, roles = as_frame(table), {str(name).casefold() for name in (outcome, trials, COUNTS)}
    text = [name for name in remarks(frame) if name.casefold() not in roles] if inputs is None else []
    read = read_trials(frame.loc[:, ~frame.columns.isin(text)], outcome, inputs, trials)
    posterior = fit_trials(read, as_prior(prior), generator(seed), sampler, structure, draws)
    left_out = [f"Columns that hold no on/off values were left out: {listed(text)}."] if text else []
    return replace(posterior, notes=(*posterior.notes, *left_out))


def fit_trials(
    trials: Trials,
    prior: TreePrior,
    random: np.random.Generator,
    sampler: str | None = None,
    structure: CausalTree | None = None,
    draws: int = DRAWS,
    known: Sequence[State] = (),
) -> TreePosterior:
    """`known` trees join the search."""
    sampler = sampler or ("fast" if prior.tables is None else "nuts")
    if sampler not in SAMPLERS:
        raise unknown_name("sampler", sampler, SAMPLERS)
    if sampler == "fast" and prior.tables is not None:
        raise InputError("the fast sampler has its own prior on tables; use sampler='nuts' or 'svi' with yours")
    if whole_number("draws", draws, 4) > MOST_DRAWS:
        raise LimitError(f"{draws:,} draws a chain pass the limit of {MOST_DRAWS:,}")
    if not trials.total:
        raise InputError(f"all {trials.skipped:,} trials were skipped" if trials.skipped else "there are no trials yet")
    if sampler == "fast":
        return _fit_fast(trials, prior, random, structure, draws, known)
    from ppltrees.trees.noisy.pyro_model import TreeModel, fit_tables

    if structure is None:
        structure = _fit_fast(trials, prior, random, None, DRAWS, known).tree
    fitted = fit_tables(TreeModel(structure, trials, prior), sampler, CHAINS, draws, random)
    notes = [ONE_STRUCTURE]
    if fitted.divergences:
        notes.append(f"{fitted.divergences} of {len(fitted.tables)} NUTS steps diverged; the intervals may be off.")
    means = np.split(fitted.tables.mean(axis=0), structure.flat.table_start[1:-1])
    gates = [
        binary(name, structure.variable(name).parents, mean) for name, mean in zip(structure.gates, means, strict=True)
    ]
    tree = CausalTree([*map(structure.variable, structure.inputs), *gates], structure.target)
    trees = tuple(structure.flat._replace(tables=tables) for tables in fitted.tables)
    return TreePosterior(tree, trees, CHAINS, sampler, trials, notes=tuple(notes))


def _fit_fast(
    trials: Trials,
    prior: TreePrior,
    random: np.random.Generator,
    structure: CausalTree | None,
    draws: int,
    known: Sequence[State],
) -> TreePosterior:
    inputs = len(trials.inputs)
    kept = trials.varied if structure is None else np.arange(inputs)
    seen = trials if len(kept) == inputs else trials.keeping(kept)
    sampler = Sampler(seen, prior.max_degree, random, learns_structure=structure is None)
    starts = sampler.search(known if len(kept) == inputs else ()) if structure is None else sampler.fit(structure)
    states = sampler.draw(starts, draws)
    trees = [state.flat() for state in states]
    best = _readable(sampler.mean_tables(states[most_typical(trees)]), seen, split=structure is None)
    notes = () if structure is None else (ONE_STRUCTURE,)
    tree = CausalTree.from_flat(_among(best, kept, inputs), trials.inputs, trials.outcome)
    return TreePosterior(tree, tuple(_among(each, kept, inputs) for each in trees), CHAINS, "fast", trials, notes=notes)


def _readable(tree: FlatTree, trials: Trials, split: bool) -> FlatTree:
    if not len(tree.parents):
        return tree
    exact, nested = (canonical(tree, tolerance).layout().flat for tolerance in (1e-9, NEARLY_NESTED))
    pooled = trials.pooled

    def fit(candidate: FlatTree) -> float:
        rates = target_probability(candidate, pooled.settings).clip(1e-14, 1 - 1e-14)
        return float(pooled.failures @ np.log(rates) + (pooled.counts - pooled.failures) @ np.log(1 - rates))

    return nested if split and fit(nested) > fit(exact) - LOG_LIKELIHOOD_SPARED else exact


def _among(tree: FlatTree, kept: Ints, inputs: int) -> FlatTree:
    """A tree over the `kept` inputs, numbered among all of them."""
    numbers = np.concatenate([kept, inputs + np.arange(len(tree.parent_start))])
    return tree._replace(inputs=inputs, parents=numbers[tree.parents])
