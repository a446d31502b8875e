"""A tree posterior in words."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ppltrees.base.description import Description
from ppltrees.scm.trees.outline import drawing, formula, outline
from ppltrees.studies.space import setting_keys
from ppltrees.trees.noisy.draws import inputs_under, rates_of

if TYPE_CHECKING:
    from ppltrees.trees.noisy.posterior import TreePosterior

MOST_INPUTS_SPELLED_OUT = 8
MOST_PATTERNS_SHOWN = 8
CHAINS_DISAGREE = 1.3


def describe(posterior: TreePosterior) -> Description:
    trials, tree = posterior.trials, posterior.tree
    read = [name for name in tree.inputs if name not in tree.idle_inputs]
    facts: dict[str, object] = {
        "trials": trials.total,
        "failures": int(trials.failures.sum()),
        "skipped": trials.skipped,
        "causes": posterior.causes,
        "undecided": posterior.undecided_inputs,
        "do_nothing": posterior.idle_inputs,
        "untested": posterior.untested_inputs,
        "adequate": posterior.adequate,
        "captured": posterior.captured,
        "uncertainty": posterior.uncertainty,
    }
    patterns = _patterns(posterior, read)
    effects = posterior.effects().dropna().sort_values("relevance", ascending=False, kind="stable").round(3) + 0.0
    tables = {
        "riskiest_settings": patterns.head(MOST_PATTERNS_SHOWN).round(3),
        "subtrees": _subtrees(posterior),
        "effects": effects.drop(index=list(posterior.idle_inputs)).reset_index() if read else pd.DataFrame(),
    }
    notes = [*_answer(posterior, read, patterns), *_cautions(posterior), *posterior.notes]
    return Description(
        f"Posterior over trees for {tree.target}", facts, drawing(tree.wiring) if read else "", tables, notes
    )


def _answer(posterior: TreePosterior, read: Sequence[str], patterns: pd.DataFrame) -> list[str]:
    trials, name = posterior.trials, posterior.trials.outcome
    failures = int(trials.failures.sum())
    if not trials.rarer:
        which, other = ("no", 1) if failures == 0 else ("every", 0)
        return [
            f"{name} was 1 in {which} trial, so nothing points to a cause. Over the settings tried it is {other} "
            f"less than {_percent(1 - 0.05 ** (1 / trials.total))} of the time, with 95% confidence."
        ]
    if not read:
        overall = _percent(failures / trials.total)
        return [f"No input is shown to matter: {name} is 1 in {overall} of trials, whatever the setting."]
    sure = set(read) == set(posterior.causes) and posterior.adequate is not False
    logic = formula(outline(posterior.tree.wiring))
    lead = "Answer" if sure else "Best guess"
    sentences = [f"{lead}: {name} is driven by {logic}." if logic else f"{lead}: {name} depends on {_joined(read)}."]
    if len(patterns):
        for word, (_, row) in (("most", next(patterns.iterrows())), ("least", next(patterns[::-1].iterrows()))):
            sentences.append(
                f"It is {word} likely with {row['setting']}: {_percent(row['rate'])} "
                f"(90% interval {_percent(row['lower'])} to {_percent(row['upper'])})."
            )
    return sentences


def _cautions(posterior: TreePosterior) -> list[str]:
    cautions, trials = [], posterior.trials
    if posterior.adequate is False:
        cautions.append(
            f"No tree fits: on held-out trials this one captures at most {posterior.captured:.0%} of the explainable "
            "variation. Read it as an approximation; its intervals are too narrow."
        )
    elif posterior.adequate is None and trials.rarer:
        cautions.append("The trials are too few to check that a tree fits.")
    if posterior.untested_inputs:
        cautions.append(f"Never varied, so the trials say nothing of: {_joined(posterior.untested_inputs)}.")
    twins = defaultdict(list)
    for position in trials.varied:
        column = trials.pooled.settings[:, position]
        twins[(column ^ column[0]).tobytes()].append(trials.inputs[position])
    for names in twins.values():
        if len(names) > 1 and posterior.relevance[names].sum() > 0.5 and trials.total > 20:
            cautions.append(f"{_joined(names)} always changed together, so their effects cannot be told apart.")
    if posterior.r_hat > CHAINS_DISAGREE:
        cautions.append(f"The chains settled on different trees (R-hat {posterior.r_hat:.2f}); more trials would help.")
    return cautions


def _patterns(posterior: TreePosterior, read: Sequence[str]) -> pd.DataFrame:
    """Each setting of the tree's own inputs that was tried, the riskiest first."""
    if not 0 < len(read) <= MOST_INPUTS_SPELLED_OUT:
        return pd.DataFrame()
    pooled, rows = posterior.trials.pooled, []
    settings = pooled.settings[:, [pooled.inputs.index(name) for name in read]]
    _, pattern_of = np.unique(setting_keys(settings), return_inverse=True)
    for pattern in range(pattern_of.max() + 1):
        members = np.flatnonzero(pattern_of == pattern)
        sample = np.random.default_rng(0).permutation(members)[:32]
        rates = rates_of(posterior.draws, pooled.settings[sample]).mean(axis=1)
        words = ", ".join(
            f"{name} {'on' if on else 'off'}" for name, on in zip(read, settings[members[0]], strict=True)
        )
        counts = int(pooled.counts[members].sum()), int(pooled.failures[members].sum())
        rows.append((words, *counts, rates.mean(), *np.quantile(rates, [0.05, 0.95])))
    table = pd.DataFrame(rows, columns=["setting", "trials", "failures", "rate", "lower", "upper"])
    return table.sort_values("rate", ascending=False, kind="stable")


def _subtrees(posterior: TreePosterior) -> pd.DataFrame:
    """The gates that the drawing shows, from the top."""
    tree, rows = posterior.tree, []
    under, shown = dict(zip(tree.gates, inputs_under(tree.flat), strict=True)), [outline(tree.wiring)]
    for branch in shown:
        shown += [operand for operand in branch.operands if operand.operands]
        names = [tree.inputs[node] for node in sorted(under[branch.name])]
        if len(names) > 1:
            inputs = ", ".join(names) if len(names) <= MOST_INPUTS_SPELLED_OUT else f"{len(names)} inputs"
            rows.append((branch.name, inputs, round(posterior.support.get(frozenset(names), 0.0), 2)))
    return pd.DataFrame(rows, columns=["gate", "inputs", "support"])


def _joined(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _percent(share: float) -> str:
    nearer_end = min(share, 1 - share)
    return f"{share:.{0 if nearer_end >= 0.095 or nearer_end == 0 else 1 if nearer_end >= 0.001 else 3}%}"
