"""A tree posterior in words: its problems, its answer, and the evidence."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from itertools import permutations

import pandas as pd

from ppltrees.base.description import Description
from ppltrees.scm.trees.normal_form import averaged_over
from ppltrees.scm.trees.outline import drawing, formula, outline
from ppltrees.scm.trees.tree import CausalTree
from ppltrees.trees.noisy.model.outcome import OutcomeModel
from ppltrees.trees.noisy.result.findings import MOST_INPUTS_SPELLED_OUT, Change, Findings, Pattern

MOST_NAMES = 12
POOLED = " The tree shown is one of several that fit, and predictions pool them."


def problems(model: OutcomeModel, found: Findings) -> tuple[str, ...]:
    sentences = [_change(model, change) for change in found.changes]
    if found.adequate is False:
        sentences.append(
            f"No tree fits: on held-out trials the trees capture {found.captured:.0%} of the explainable variation. "
            f"Read the one shown as an approximation{'' if model.remainder is None else '; predictions add the rest'}."
        )
    sentences += found.diagnostics.problems
    if model.noise is not None and not found.diagnostics.converged:
        sentences[-1] += POOLED
    if found.divergences > len(model) // 100:
        sentences.append(f"{found.divergences:,} of {len(model):,} NUTS steps diverged, so the intervals may be off.")
    if found.diagnostics.converged and found.independent_chains < 2:
        sentences.append("Only one search found this tree, so a better one may have been missed.")
    for group in found.inseparable:
        names = _joined([model.space.names[input] for input in group])
        sentences.append(
            f"{names} always changed together, so they are inseparable: their effects cannot be told apart."
        )
    return tuple(sentences)


def describe(
    model: OutcomeModel,
    found: Findings,
    tree: CausalTree,
    support: Mapping[frozenset[str], float],
    effects: pd.DataFrame,
    notes: Sequence[str],
) -> Description:
    """`tree` is the one to show, which after a change reads the time."""
    verdicts = found.verdicts(model)
    facts: dict[str, object] = {"trials": found.trials}
    if model.noise is None:
        facts["failures"] = round(found.mean * found.trials)
    else:
        facts |= {"mean": found.mean, "scale": "linear" if model.noise.scale.knee is None else "log"}
    facts |= {
        "skipped": found.skipped,
        "causes": verdicts["causes"],
        "undecided": verdicts["undecided"],
        "do_nothing": verdicts["idle"],
        "untested": verdicts["untested"],
        "adequate": found.adequate,
        "captured": found.captured,
        "converged": found.diagnostics.converged,
        "uncertainty": found.uncertainty,
    }
    if found.witness is not None:
        role = "worst" if model.noise is None and found.witness.goal == "highest" else "best"
        facts[f"{role}_setting"] = witness_setting(model, found)
    is_shown = bool(tree.wiring.uses) and (
        bool(verdicts["causes"]) or bool(found.changes) or effects["relevance"].max() > 0.5
    )
    effects = effects.dropna().sort_values("relevance", ascending=False, kind="stable")
    effects = effects[effects["relevance"] > 0.25].map(lambda number: float(f"{number:.3g}") + 0.0)
    tables = {
        "riskiest_settings" if model.noise is None else "settings": _pattern_table(model, found.patterns),
        "subtrees": _subtrees(tree, support),
        "effects": effects.reset_index(),
    }
    return Description(
        f"Posterior over trees for {model.name}",
        facts,
        drawing(tree.wiring) if is_shown else "",
        tables if is_shown else dict.fromkeys(tables, pd.DataFrame()),
        [*_cautions(model, found), *notes],
        answer(model, found, tree),
        _advice(model, found),
    )


def witness_setting(model: OutcomeModel, found: Findings) -> dict[str, object] | None:
    if found.witness is None:
        return None
    levels = zip(model.space.by_name.items(), found.witness.codes, strict=True)
    return {name: (domain.states or ())[code] for (name, domain), code in levels}


def answer(model: OutcomeModel, found: Findings, tree: CausalTree) -> list[str]:
    name, verdicts, relevance = model.name, found.verdicts(model), found.relevance(model)
    if not found.rarer and model.noise is not None:
        return [f"{name} was {found.mean:.4g} in every trial, so nothing points to a cause."]
    if not found.rarer:
        which, other = ("no", 1) if found.mean == 0 else ("every", 0)
        return [
            f"{name} was 1 in {which} trial, so nothing points to a cause. Over the settings tried it is {other} "
            f"less than {_percent(1 - 0.05 ** (1 / found.trials))} of the time, with 95% confidence."
        ]
    if found.inseparable and not verdicts["causes"]:
        return [f"{name} depends on one or more of some inputs that the trials cannot tell apart."]
    if not (relevance > 0.5).any():
        overall = f"is 1 in {_percent(found.mean)} of trials" if model.noise is None else f"averages {found.mean:.4g}"
        return [f"No input is shown to matter: {name} {'follows the time' if found.changes else overall}."]
    sentences = _drivers(model, found, tree)
    ends = ("most likely", "least likely") if model.noise is None else ("highest", "lowest")
    extremes = (*found.patterns[:1], *found.patterns[1:][-1:])
    are_alike = len(extremes) == 2 and all(a.lower <= b.estimate <= a.upper for a, b in permutations(extremes))
    for end, pattern in zip(ends, () if are_alike else extremes, strict=False):
        if pattern.is_outdone:
            continue
        estimate, lower, upper = (_amount(model, each, pattern.upper - pattern.lower) for each in pattern[3:6])
        lead = "Now it" if found.changes else "It"
        sentences.append(f"{lead} is {end} with {pattern.words}: {estimate} (90% interval {lower} to {upper}).")
    if (seen := found.witness) is not None:
        runs = f"{seen.trials:,} run{'s' * (seen.trials != 1)}"
        if model.noise is None:
            role, went = (
                "worst" if seen.goal == "highest" else "best",
                f"was 1 in {round(seen.observed * seen.trials):,} of",
            )
        else:
            role, went = seen.goal, f"averaged {seen.observed:.4g} over"
        sentences.append(f"The {role} setting run has {_setting_words(model, found)}: {name} {went} {runs}.")
    return sentences


def _drivers(model: OutcomeModel, found: Findings, tree: CausalTree) -> list[str]:
    """The logic among the causes. Undecided inputs that the tree also reads are averaged out, and named apart."""
    verdicts, read = found.verdicts(model), [each for each in model.space.names if each not in tree.idle_inputs]
    is_sure = set(read) == set(verdicts["causes"]) and not problems(model, found)
    named = [each for each in read if each in verdicts["causes"]] or read
    doubtful = [each for each in read if each not in named]
    wiring = averaged_over(tree.wiring, doubtful) if doubtful else tree.wiring
    logic = formula(outline(wiring)) if wiring.uses.total() <= 2 * MOST_NAMES else None
    driven, depends = ("is driven", "depends") if verdicts["causes"] else ("may be driven", "may depend")
    words = (
        f"{driven} by {logic}"
        if named and logic and all(each in logic for each in named)
        else f"{depends} on {_joined(named or verdicts['undecided'])}"
    )
    words = re.sub(r"(NOT )?(?:level|rank) of ", lambda ramp: "low " if ramp[1] else "high ", words)
    lead = f"{'Answer' if is_sure else 'Best guess'}: {model.name} {words}."
    return [lead, f"{_joined(doubtful)} may matter too."] if doubtful else [lead]


def _setting_words(model: OutcomeModel, found: Findings) -> str:
    setting, space = witness_setting(model, found) or {}, model.space
    assert found.witness is not None
    switches = {
        name: code
        for name, code, is_one in zip(space.names, found.witness.codes, space.switches, strict=True)
        if is_one
    }
    parts = [f"{name}={level}" for name, level in setting.items() if name not in switches]
    if switches:
        word = "on" if 2 * sum(switches.values()) <= len(switches) or len(switches) <= MOST_NAMES else "off"
        few = [name for name, code in switches.items() if code == (word == "on")]
        parts.append(f"only {_joined(few, len(few))} {word}" if few else f"no switch {word}")
    return ", ".join(parts)


def _change(model: OutcomeModel, change: Change) -> str:
    when = f"near run {change.first:,}"
    if change.first < change.last:
        when = f"gradually, from near run {change.first:,} to near run {change.last:,}"
    return (
        f"The system changed {when}: {model.name} averaged {_amount(model, change.before)} before "
        f"and {_amount(model, change.after)} after. Predictions are for the end of the study."
    )


def _cautions(model: OutcomeModel, found: Findings) -> list[str]:
    cautions = []
    if model.noise is not None and model.noise.scale.knee is not None and found.verdicts(model)["causes"]:
        cautions.append(f"The top gate's table is on the log scale of {model.name}.")
    if found.adequate is None and found.rarer:
        cautions.append("The trials are too few to check that a tree fits.")
    if untested := found.verdicts(model)["untested"]:
        cautions.append(f"Never varied, so the trials say nothing of: {_joined(untested)}.")
    return cautions


def _advice(model: OutcomeModel, found: Findings) -> list[str]:
    if found.changes:
        return ["Find what changed in the system, and then start a new study."]
    if found.inseparable:
        return ["Run trials in which the inseparable inputs differ."]
    if not found.diagnostics.converged and model.noise is None:
        return ["More trials would help the chains to agree, and so would more draws."]
    if found.rarer and (undecided := found.verdicts(model)["undecided"]):
        return [f"More trials could settle {_joined(undecided)}."]
    return []


def _pattern_table(model: OutcomeModel, patterns: Sequence[Pattern]) -> pd.DataFrame:
    columns = ["setting", "trials", "observed", "estimate", "lower", "upper"]
    table = pd.DataFrame([each[: len(columns)] for each in patterns], columns=columns)
    if model.noise is not None:
        return table
    table["observed"] = (table["observed"] * table["trials"]).round().astype(int)
    return table.rename(columns={"observed": "failures", "estimate": "rate"}).round(3)


def _subtrees(tree: CausalTree, support: Mapping[frozenset[str], float]) -> pd.DataFrame:
    """The gates that the drawing shows, from the top."""
    rows, shown = [], [outline(tree.wiring)]
    for branch in shown:
        shown += [operand for operand in branch.operands if operand.operands]
        if len(names := [name for name in tree.inputs if name in branch.inputs]) > 1:
            inputs = ", ".join(names) if len(names) <= MOST_INPUTS_SPELLED_OUT else f"{len(names)} inputs"
            rows.append((branch.name, inputs, round(support.get(branch.inputs, 0.0), 2)))
    return pd.DataFrame(rows, columns=["gate", "inputs", "support"])


def _joined(names: Sequence[str], most: int = MOST_NAMES) -> str:
    names = [*names[:most], f"{len(names) - most:,} more"] if len(names) > most else names
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def _amount(model: OutcomeModel, number: float, doubt: float = 0.0) -> str:
    """With enough digits to show a `doubt` of this size."""
    if model.noise is None:
        return _percent(number)
    if doubt > 0:
        number = round(number, 1 - math.floor(math.log10(doubt))) + 0.0
    return f"{number:,.0f}" if 1e4 <= abs(number) < 1e12 else f"{number:.{10 if doubt > 0 else 4}g}"


def _percent(share: float) -> str:
    nearer_end = min(share, 1 - share)
    return f"{share:.{0 if nearer_end >= 0.095 or nearer_end == 0 else 1 if nearer_end >= 0.001 else 3}%}"
