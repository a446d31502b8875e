"""How far two networks differ on what each single intervention does to each other variable."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ppltrees.base.arrays import Floats
from ppltrees.base.errors import InputError, LimitError
from ppltrees.base.names import NameFinder
from ppltrees.base.progress import report
from ppltrees.scm.domain import Codes, Domain
from ppltrees.scm.draws import ancestry, descendants
from ppltrees.scm.network import Network
from ppltrees.scm.queries.interventional import exact_marginals
from ppltrees.scm.variable import Variable

SAMPLED_ROWS = 20_000
# A continuous target is set to these quantiles of its true distribution.
SET_QUANTILES = (0.1, 0.5, 0.9)
DISTANCES = ["total_variation", "kl", "wasserstein", "wasserstein_in_deviations"]


class Setting(NamedTuple):
    """One intervention, with the target's code in each model."""

    target: str
    state: Any
    learned: Any
    true: Any


class Distances(NamedTuple):
    """`outcomes` has a row for each intervention and outcome, and `probabilities` one for each state of those."""

    outcomes: pd.DataFrame
    probabilities: pd.DataFrame
    exact: bool


def interventional_distances(model: Network, truth: Network, seed: int) -> Distances:
    names = truth.observed
    if all(each.table is not None for network in (model, truth) for each in network.variables.values()):
        settings = [each for name in names for each in _state_settings(model.variable(name), truth.variable(name))]
        try:
            found = exact_marginals(model, [(each.target, each.learned) for each in settings])
            real = exact_marginals(truth, [(each.target, each.true) for each in settings])
        except LimitError:
            pass
        else:
            by_outcome = [
                _between_states(model.variable(name), truth.variable(name), found[name], real[name]) for name in names
            ]
            return _gathered(settings, names, by_outcome, exact=True)
    return _sampled(model, truth, seed)


def state_positions(learned: Variable, true: Variable) -> list[int]:
    """Where each learned state stands among the true ones. A table read from a file may spell them as text."""
    finder, where = NameFinder(map(str, true.states)), f"of the learned {learned.name!r}"
    return [
        true.states.index(state) if state in true.states else finder.names.index(finder.find(state, "state", where))
        for state in learned.states
    ]


def _state_settings(learned: Variable, true: Variable) -> list[Setting]:
    return [Setting(true.name, true.states[at], own, at) for own, at in enumerate(state_positions(learned, true))]


def _between_states(learned: Variable, true: Variable, found: Floats, real: Floats) -> dict[str, Any]:
    """For each intervention: the distances, and the state on which the models differ most.

    A state that the learner never saw has probability zero for it.
    """
    guess = np.zeros_like(real)
    guess[:, state_positions(learned, true)] = found
    with np.errstate(divide="ignore", invalid="ignore"):
        terms = np.where(real > 0, real * np.log(real / guess), 0.0)
    rows, worst = np.arange(len(real)), np.abs(guess - real).argmax(axis=1)
    return {
        "total_variation": np.abs(guess - real).sum(axis=1) / 2,
        "kl": terms.sum(axis=1).clip(0),
        "outcome_state": np.array(true.states, dtype=object)[worst],
        "learned": guess[rows, worst],
        "true": real[rows, worst],
        "probabilities": np.stack([guess, real], axis=-1),
    }


def _gathered(
    settings: list[Setting], names: tuple[str, ...], by_outcome: list[dict[str, Any]], exact: bool
) -> Distances:
    labels = pd.DataFrame([(f"do({each.target}={each.state})", *each[:2]) for each in settings], dtype=object)
    labels = labels.set_axis(["intervention", "target", "state"], axis=1)
    frames, pairs = [], [np.empty((0, 2))]
    for name, columns in zip(names, by_outcome, strict=True):
        others = (labels["target"] != name).to_numpy()
        if "probabilities" in columns:
            pairs.append(columns.pop("probabilities")[others].reshape(-1, 2))
        frames.append(labels.assign(outcome=name, **columns)[others])
    outcomes = pd.concat(frames).sort_index(kind="stable").reset_index(drop=True)
    return Distances(outcomes, pd.DataFrame(np.vstack(pairs), columns=["learned", "true"]), exact)


class _Simulator:
    """Each variable keeps its own noise throughout, so that models and interventions differ by little else."""

    def __init__(self, network: Network, levels: Mapping[str, Floats]) -> None:
        self.levels, self.ordered = levels, ancestry(network.variables, network.names)
        self.natural = self._redrawn({}, set(network.names))

    def under(self, target: str, code: Any) -> dict[str, Codes]:
        start = self.natural | {target: np.full(SAMPLED_ROWS, code)}
        return self._redrawn(start, descendants(self.ordered, [target]) - {target})

    def _redrawn(self, columns: dict[str, Codes], names: set[str]) -> dict[str, Codes]:
        for each in (each for each in self.ordered if each.name in names):
            parents = [columns[parent] for parent in each.parents]
            columns[each.name] = each.known_mechanism().quantile(self.levels[each.name], parents)
        return columns


def _sampled(model: Network, truth: Network, seed: int) -> Distances:
    random, names = np.random.default_rng(seed), truth.observed
    levels = {
        name: (random.permutation(SAMPLED_ROWS) + 0.5) / SAMPLED_ROWS for name in sorted({*model.names, *truth.names})
    }
    found, real = _Simulator(model, levels), _Simulator(truth, levels)
    pairs = [(model.variable(name), truth.variable(name)) for name in names]
    settings = [each for learned, true in pairs for each in _settings(learned, true, real.natural[true.name])]
    untouched = [
        _between_samples(*pair, found.natural[name], real.natural[name])
        for name, pair in zip(names, pairs, strict=True)
    ]
    results: list[list[dict[str, Any]]] = [[] for _ in names]
    for done, setting in enumerate(settings):
        report("interventions", done, len(settings))
        guess, known = found.under(setting.target, setting.learned), real.under(setting.target, setting.true)
        for at, name in enumerate(names):
            moved = guess[name] is not found.natural[name] or known[name] is not real.natural[name]
            results[at].append(_between_samples(*pairs[at], guess[name], known[name]) if moved else untouched[at])
    by_outcome = [{key: np.concatenate([each[key] for each in own]) for key in own[0]} for own in results]
    for name, columns in zip(names, by_outcome, strict=True):
        if "wasserstein" in columns:
            deviation = _numbers(truth.variable(name), real.natural[name]).std() or 1.0
            columns["wasserstein_in_deviations"] = columns["wasserstein"] / deviation
    return _gathered(settings, names, by_outcome, exact=False)


def _settings(learned: Variable, true: Variable, natural: Codes) -> Iterator[Setting]:
    if learned.domain.is_discrete and true.domain.is_discrete:
        yield from _state_settings(learned, true)
        return
    for code in np.unique(np.quantile(natural, SET_QUANTILES, method="inverted_cdf")).tolist():
        state = true.states[code] if true.domain.is_discrete else float(f"{code:.4g}")
        yield Setting(true.name, state, learned.domain.code(state, true.name), true.domain.code(state, true.name))


def _between_samples(learned: Variable, true: Variable, found: Codes, real: Codes) -> dict[str, Any]:
    """As `_between_states`, for one intervention. Numbers get the Wasserstein distance, and their means."""
    if learned.domain.cuts and not true.domain.is_discrete:
        true, real = learned, np.searchsorted(learned.domain.cuts, real)
    if learned.domain.is_discrete and true.domain.is_discrete:
        return _between_states(learned, true, _shares(found, learned.domain), _shares(real, true.domain))
    guess, known = _numbers(learned, found), _numbers(true, real)
    distance = np.abs(np.sort(guess) - np.sort(known)).mean()
    return {"wasserstein": [distance], "learned": [guess.mean()], "true": [known.mean()]}


def _shares(codes: Codes, domain: Domain) -> Floats:
    """Half a count for each state keeps a divergence finite when a rare state is not drawn."""
    counts = np.bincount(codes, minlength=domain.size) + 0.5
    return np.asarray(counts[None] / counts.sum())


def _numbers(variable: Variable, codes: Codes) -> Floats:
    if not variable.domain.is_discrete:
        return codes
    if variable.domain.numbers is None:
        raise InputError(
            f"{variable.name!r} is a number in one model, but has states that are not numbers in the other"
        )
    return np.array(variable.domain.numbers)[codes]
