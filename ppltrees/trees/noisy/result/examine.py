"""From a fitted model and its trials to the findings and the one tree that is shown."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ppltrees.base.arrays import Floats
from ppltrees.base.chains import Diagnostics, diagnose
from ppltrees.scm.domain import Domain
from ppltrees.scm.trees.draft import Draft
from ppltrees.scm.trees.leaves import Leaf, LeafReader
from ppltrees.scm.trees.normal_form import canonical, holding
from ppltrees.scm.trees.numeric import NumericTree
from ppltrees.scm.trees.propagation import FlatTree, forward
from ppltrees.scm.trees.tree import CausalTree
from ppltrees.studies.rules import Rules
from ppltrees.studies.space import distinct
from ppltrees.trees.noisy.model.draws import TreeDraws, spread
from ppltrees.trees.noisy.model.fitting import Adequacy
from ppltrees.trees.noisy.model.outcome import OutcomeModel
from ppltrees.trees.noisy.model.trials import Trials
from ppltrees.trees.noisy.result import findings
from ppltrees.trees.noisy.result.contenders import GOALS, TableRules, contenders
from ppltrees.trees.noisy.result.findings import Findings, watched_settings
from ppltrees.trees.noisy.result.verdicts import log_likelihood, relied_on, ruled_out

SETTINGS_WATCHED = 16
# For the tree that is shown, a wide gate is split into narrow ones if it is this near them and fits as well.
NEARLY_NESTED, LOG_LIKELIHOOD_SPARED = 0.15, 2.0
TIME = "run"


class Aim(NamedTuple):
    """What a study adds to its trials: the settings that it may try, and whether low or high outcomes are sought."""

    rules: Rules
    goal: str | None


def check_chains(trees: TreeDraws, chains: int, trials: Trials, blur: float = 0.0) -> Diagnostics:
    """The one check, on predictions at some of the settings tried. Gaps well under `blur` do not count."""
    outputs = trees.outputs(watched_settings(trials, SETTINGS_WATCHED))
    outputs += blur * np.random.default_rng(0).standard_normal(outputs.shape)
    return diagnose(outputs.reshape(chains, len(trees) // chains, -1))


def examine(
    model: OutcomeModel,
    trials: Trials,
    best: tuple[FlatTree, Sequence[Leaf]],
    tree: CausalTree,
    adequacy: Adequacy,
    diagnostics: Diagnostics,
    independent_chains: int,
    aim: Aim | None,
    random: np.random.Generator,
) -> Findings:
    """`best` is `tree` as it was drawn, with any leaves that read the time."""
    twins, rules = findings.inseparable(model, trials), TableRules(trials) if aim is None else aim.rules
    cleared = ruled_out(*best, trials, model.noise) & bool(trials.rarer) & (adequacy.adequate is not False)
    needed, tangled = relied_on(model, trials), [input for group in twins for input in group]
    cleared[tangled] = needed[tangled] = False
    changes, witness = findings.changes(model, trials), None
    recent = (
        trials.take(trials.times >= (changes[-1].first + changes[-1].last) / 2)
        if changes and trials.times is not None
        else trials
    )
    if aim is not None and (goal := aim.goal or (None if trials.is_numeric else "highest")):
        witness = findings.witness(model, recent, goal, GOALS[goal])
    usual = watched_settings(trials, 512) if aim is None else rules.draw(512, np.random.default_rng(0))
    found = distinct(*(contenders(model, trials, rules, sign, random) for sign in GOALS.values()))
    return Findings(
        trials=trials.total,
        skipped=trials.skipped,
        mean=float(trials.totals.sum() / trials.total),
        rarer=trials.rarer,
        seen=tuple(tuple(np.flatnonzero(np.bincount(column)).tolist()) for column in trials.settings.T),
        cleared=tuple(cleared.tolist()),
        needed=tuple(needed.tolist()),
        inseparable=twins,
        adequate=adequacy.adequate,
        captured=adequacy.captured,
        diagnostics=diagnostics,
        independent_chains=independent_chains,
        uncertainty=spread(model.means(usual)),
        changes=changes,
        patterns=findings.patterns(model, recent, tree.wiring),
        witness=witness,
        contenders=tuple(map(tuple, found.tolist())),
    )


def readable(model: OutcomeModel, trials: Trials, flat: FlatTree, leaves: Sequence[Leaf], simplify: bool) -> FlatTree:
    """In canonical form. To `simplify`, wide gates are split and a number's gates made sums, if that costs little."""
    if not len(flat.parents):
        return flat
    values = LeafReader(leaves)(trials.pooled.timed_settings)

    def fit(draft: Draft) -> float:
        return float(log_likelihood(trials.pooled, forward(draft.layout().flat, values)[-1], model.noise).sum())

    draft, nested = (canonical(flat, tolerance) for tolerance in (1e-9, NEARLY_NESTED))
    if simplify and fit(nested) > fit(draft) - LOG_LIKELIHOOD_SPARED:
        draft = nested
    for gate in draft.order() if simplify and model.noise is not None else ():
        if len(draft.parents[gate]) == 2:
            layout, plainer = draft.layout(), draft.copy()
            means = dict(zip(layout.nodes, forward(layout.flat, values).mean(axis=1), strict=True))
            plainer.tables[gate] = _without_interaction(draft.tables[gate], *map(means.get, draft.parents[gate]))
            draft = plainer if fit(plainer) > fit(draft) - LOG_LIKELIHOOD_SPARED else draft
    return _in_order(draft if model.noise is None else canonical(draft.layout().flat, 1e-9), leaves)


def _in_order(draft: Draft, leaves: Sequence[Leaf]) -> FlatTree:
    """With each gate's parents in the order of their first inputs."""
    first = dict(enumerate(leaves))
    for gate in draft.order():
        parents = draft.parents[gate]
        axes = sorted(range(len(parents)), key=lambda axis: first[parents[axis]])
        first[gate] = min((first[parent] for parent in parents), default=leaves[0])
        draft.parents[gate] = tuple(parents[axis] for axis in axes)
        draft.tables[gate] = draft.tables[gate].transpose(0, *(1 + axis for axis in axes))
    return draft.layout().flat


def _without_interaction(table: Floats, first: Any, second: Any) -> Floats:
    """The nearest sum, for parents with these means."""
    return np.asarray(
        table - np.diff(np.diff(table, axis=1), axis=2) * np.outer([-first, 1 - first], [-second, 1 - second])
    )


def tree_at_the_end(model: OutcomeModel, flat: FlatTree, leaves: Sequence[Leaf]) -> CausalTree:
    """With every leaf that reads the time held at its last value."""
    last = {at: leaf.values[-1] for at, leaf in enumerate(leaves) if leaf.input == len(model.space)}
    return _tree(model, holding(flat, last), leaves, model.space.by_name)


def tree_over_time(model: OutcomeModel, trials: Trials, flat: FlatTree, leaves: Sequence[Leaf]) -> CausalTree:
    """With the number of the run as one more input."""
    name = TIME
    while name in model.space.by_name or name == model.name:
        name += "_"
    return _tree(model, flat, leaves, {**model.space.by_name, name: Domain(tuple(trials.epoch_starts.tolist()), True)})


def _tree(model: OutcomeModel, flat: FlatTree, leaves: Sequence[Leaf], domains: dict[str, Domain]) -> CausalTree:
    if model.noise is None:
        return CausalTree.from_flat(flat, domains, model.name, leaves)
    return NumericTree.from_flat(flat, domains, model.name, leaves, model.noise.size, model.noise.scale)
