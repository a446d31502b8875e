"""The answers behind the report's controls, computed here so that the page only looks them up."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ppltrees.base.arrays import Floats
from ppltrees.base.errors import LimitError
from ppltrees.base.result import Result
from ppltrees.scm.domain import Domain
from ppltrees.scm.draws import descendants
from ppltrees.scm.network import Network
from ppltrees.scm.queries.interventional import exact_marginals
from ppltrees.scm.queries.overview import MOST_DRAWS, MOST_VALUES, Overview, overview
from ppltrees.scm.queries.posterior import PosteriorQuestions
from ppltrees.scm.queries.questions import Questions
from ppltrees.scm.trees.settings import completed, every_setting, settings_frame
from ppltrees.scm.trees.tree import CausalTree

PROB = 0.9
# These keep a page under a few megabytes.
MOST_SETTINGS, MOST_TARGETS, MOST_OUTCOMES = 4096, 100, 100


def explorer_data(thing: object) -> dict[str, Any] | None:
    """None for what holds no model."""
    model = thing.best_model if isinstance(thing, Result) else thing
    if isinstance(model, CausalTree):
        return _switches(thing, model.doubted(()))
    return (
        _interventions(thing if isinstance(thing, Questions) else model, model) if isinstance(model, Network) else None
    )


def _switches(thing: Any, tree: CausalTree) -> dict[str, Any] | None:
    """The outcome at every setting of the inputs that matter most."""
    if not tree.inputs:
        return None
    strength = tree.effects()["largest_effect"].abs().sort_values(ascending=False, kind="stable")
    is_posterior = thing.kind == "tree-posterior"
    free: dict[str, Domain] = {}
    for name in (str(name) for name, effect in strength.items() if effect > 0 or is_posterior):
        if math.prod(each.size for each in free.values()) * tree.domains[name].size <= MOST_SETTINGS:
            free[name] = tree.domains[name]
    free = {name: domain for name, domain in tree.domains.items() if name in free}
    # The others are held where they let the strongest input through, so that the switches are not all dead.
    exposing = tree.explain(str(strength.index[0]))["expose"] if strength.iloc[0] > 0 else {}
    base, settings = completed(exposing, tree.domains), every_setting(free)
    codes, places = np.tile(base, (len(settings), 1)), [tree.inputs.index(name) for name in free]
    codes[:, places] = settings
    frame = settings_frame(codes, tree.domains)
    answers = np.column_stack(
        [thing.predict(frame), thing.interval(frame, prob=PROB)] if is_posterior else [tree.predict(frame)]
    )
    held = [
        f"{name}={_labels(tree.domains[name])[base[at]]}"
        for at, name in enumerate(tree.inputs)
        if name not in free and strength[name] > 0
    ]
    is_chance = tree.variable(tree.target).domain.is_discrete
    return {
        "kind": "switches",
        "outcome": f"P({tree.target})" if is_chance else tree.target,
        "range": [0, 1] if is_chance else _rounded(np.quantile(answers[np.isfinite(answers)], [0, 1])),
        "inputs": [
            {"name": name, "levels": _labels(free[name]), "start": int(base[at])}
            for name, at in zip(free, places, strict=True)
        ],
        "answers": _rounded(answers),
        "note": " ".join(
            [f"The bar is a {PROB:.0%} interval."] * is_posterior + [f"Held fixed: {', '.join(held)}."] * bool(held)
        ),
    }


def _interventions(subject: Questions, network: Network) -> dict[str, Any] | None:
    """Each variable under each value of each cause."""
    domains, is_posterior = subject.variable_domains, isinstance(subject, PosteriorQuestions)
    names = [name for name in network.causal_order if name in domains and not network.variable(name).latent]
    linked = {name for edge in network.edges for name in edge}
    targets = sorted(names, key=lambda name: name not in linked)[:MOST_TARGETS]
    if not targets or any(each.mechanism is None for each in network.variables.values()):
        return None
    if is_posterior:
        found = overview(subject, targets, names, 1021, MOST_DRAWS)
        draws = len(found.untouched[names[0]])
        note = f"Each bar is a {PROB:.0%} interval, from {draws} draws of the posterior. For more digits, use query."
    elif (exact := _exact_overview(network, targets, names)) is not None:
        found, note = exact, "The answers are exact."
    else:
        found, note = overview(subject, targets, names, 8191, 8), "The answers are sampled. For their error, use query."

    def summary(name: str, answers: Floats) -> list[Any]:
        shown = answers if domains[name].is_discrete else answers[..., :1]
        ends: Any = np.quantile(shown, [(1 - PROB) / 2, (1 + PROB) / 2], axis=0) if is_posterior else []
        return _rounded(np.stack([shown.mean(axis=0), *ends], axis=-1))

    def target(name: str) -> dict[str, Any]:
        changed, labels = found.changed.get(name, {}), _labels(domains[name])
        largest = sorted(changed, key=lambda each: -_change(changed[each], found.untouched[each], domains[each]))
        others = [each for each in names if each != name]
        return {
            "name": name,
            "values": [labels[code] if labels else f"{code:.10g}" for code in found.codes[name].tolist()],
            "outcomes": [[names.index(each), summary(each, changed[each])] for each in largest[:MOST_OUTCOMES]],
            "unchanged": len(others) - len(changed),
            "warnings": [*subject.doubts([name], others), *subject.remarks([name], others)],
        }

    def outcome(name: str) -> dict[str, Any]:
        untouched, domain = found.untouched[name], domains[name]
        shown = [0, 1] if domain.is_discrete else _span(name, found)
        rows = [1 if domain.on_state is None else domain.on_state] if domain.size == 2 else range(domain.size or 1)
        labels = [str(state) for state in domain.states or ["mean"]]
        return {
            "name": name,
            "rows": [[row, labels[row]] for row in rows],
            "range": shown,
            "untouched": summary(name, untouched),
        }

    ordered = sorted(targets, key=lambda name: -len(found.changed.get(name, ())))
    return {
        "kind": "interventions",
        "targets": list(map(target, ordered)),
        "outcomes": list(map(outcome, names)),
        "note": note,
    }


def _exact_overview(network: Network, targets: list[str], names: list[str]) -> Overview | None:
    if any(each.table is None for each in network.variables.values()):
        return None
    codes = {name: np.arange(min(network.variable(name).domain.size, MOST_VALUES)) for name in targets}
    settings = [(name, code) for name in targets for code in codes[name].tolist()]
    try:
        marginals = exact_marginals(network, [*settings, ("", 0)])  # The last sets nothing.
    except LimitError:
        return None
    order, changed = [network.variable(name) for name in network.causal_order], {}
    for target in targets:
        first, effects = settings.index((target, 0)), descendants(order, [target]) - {target}
        changed[target] = {
            name: marginals[name][None, first : first + len(codes[target])] for name in names if name in effects
        }
    return Overview(codes, {name: marginals[name][-1:] for name in names}, changed)


def _change(changed: Floats, untouched: Floats, domain: Domain) -> float:
    """The largest shift of a probability, or of a mean in units of three deviations."""
    before, shift = untouched.mean(axis=0), np.abs(changed.mean(axis=0) - untouched.mean(axis=0))
    return float(shift.max() if domain.is_discrete else shift[:, 0].max() / (3 * before[1] or 1.0))


def _span(name: str, found: Overview) -> list[Any]:
    """Two deviations each way, and further if some intervention takes the mean there."""
    mean, deviation = found.untouched[name].mean(axis=0)
    means = [np.quantile(each[name][..., 0], [0.05, 0.95], axis=0) for each in found.changed.values() if name in each]
    ends = np.concatenate([[mean - 2 * deviation, mean + 2 * deviation], *(each.ravel() for each in means)])
    return _rounded(np.array([ends.min(), ends.max()]))


def _labels(domain: Domain) -> list[str]:
    return [str(state) for state in domain.states or ()]


def _rounded(numbers: Floats) -> list[Any]:
    """To six digits, which keeps the page small. An interval's end that is infinite becomes null."""
    plain: list[Any] = [float(f"{each:.6g}") if math.isfinite(each) else None for each in numbers.ravel().tolist()]
    return list(np.reshape(plain, numbers.shape).tolist())
