"""Simulated systems for the studies of `discover`, written in plain NumPy so that they share no code with it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.special import softmax

# From the parents' columns, (rows, parents), to the variable's own.
Rule = Callable[[np.ndarray, np.random.Generator], np.ndarray]

CURVES = (
    np.tanh,
    lambda x: np.sin(1.3 * x),
    lambda x: np.logaddexp(0, 2 * x) / 2,
    lambda x: np.sqrt(1 + 2 * x**2) + 0.3 * x,
    lambda x: 1.5 * np.exp(-(x**2) / 2) + 0.4 * x,
)
NOISES = {
    "normal": lambda random, rows: random.standard_normal(rows),
    "uniform": lambda random, rows: random.uniform(-1.73, 1.73, rows),
    "skewed": lambda random, rows: (random.gamma(2, size=rows) - 2) / 1.41,
    "heavy": lambda random, rows: random.standard_t(3, rows) / 1.5,
}
# Columns that are far from normal, each made from a standardised value. Their children see log(1 + value).
ODD_COLUMNS = {
    "log-normal": lambda x, random: np.exp(x),
    "count": lambda x, random: random.poisson(np.exp(1.5 + 0.7 * x.clip(max=5))).astype(float),
    "zero-heavy": lambda x, random: np.expm1(x).clip(0),
}
CALIBRATION_ROWS = 4000


@dataclass
class System:
    """Variables are in causal order, with the `hidden` ones first. `states` is 0 for a continuous one."""

    parents: list[list[int]]
    states: list[int]
    rules: list[Rule] = field(default_factory=list)
    hidden: int = 0
    # The observed variables' names, which give no hint of the order.
    names: dict[int, str] = field(default_factory=dict)
    odd: dict[int, Rule] = field(default_factory=dict)

    @property
    def edges(self) -> list[tuple[str, str]]:
        pairs = [(cause, effect) for effect, causes in enumerate(self.parents) for cause in causes]
        return [(self.names[cause], self.names[effect]) for cause, effect in pairs if cause >= self.hidden]

    @property
    def confounded(self) -> set[frozenset[str]]:
        children = [
            [name for at, name in self.names.items() if cause in self.parents[at]] for cause in range(self.hidden)
        ]
        return {frozenset((first, second)) for each in children for first in each for second in each if first != second}

    def run(self, rows: int, random: np.random.Generator, changes: Mapping[int, Callable] | None = None) -> np.ndarray:
        """`changes` maps a variable to a function from its natural column to the one that it takes."""
        values = np.zeros((rows, len(self.parents)))
        for variable, rule in enumerate(self.rules):
            natural = rule(values[:, self.parents[variable]], random)
            values[:, variable] = changes[variable](natural) if changes and variable in changes else natural
        return values

    def frame(self, values: np.ndarray) -> pd.DataFrame:
        columns = {
            name: values[:, at].astype(int) if self.states[at] else values[:, at] for at, name in self.names.items()
        }
        return pd.DataFrame(columns).sort_index(axis=1)

    def experiment(self, rows: int, random: np.random.Generator, intervened: float = 0.5, targets=None) -> pd.DataFrame:
        """A share of the rows set one of `targets`: a state evenly, and a number from the standard normal."""
        targets = list(self.names) if targets is None else targets
        chosen = np.where(random.permutation(rows) < intervened * rows, random.choice(targets, rows), -1)
        return self.under(chosen, random)

    def under(self, chosen: np.ndarray, random: np.random.Generator) -> pd.DataFrame:
        def setter(variable: int) -> Callable:
            size = self.states[variable]
            values = random.integers(size, size=len(chosen)) if size else random.standard_normal(len(chosen))
            values = self.odd[variable](values, random) if variable in self.odd else values
            return lambda natural: np.where(chosen == variable, values, natural)

        values = self.run(len(chosen), random, {variable: setter(variable) for variable in self.names})
        return self.frame(values).assign(target=[self.names.get(each, "") for each in chosen])


def random_system(
    size: int,
    seed: int,
    mechanism: str = "blend",
    discrete: float = 0.0,
    confounders: int = 0,
    noise: str = "normal",
    edges: float = 2.0,
    odd: str | None = None,
) -> System:
    """`mechanism` is "linear", "smooth", "interacting" or a "blend", with `edges` edges for each variable on average.

    A hidden cause has two or three children. Continuous variables are standardised as they are made.
    Half of them are of the kind `odd`, if one is named.
    """
    random = np.random.default_rng([seed, size, confounders])
    chance = min(0.8, 2 * edges / (size - 1))
    parents = [[] for _ in range(confounders)]
    parents += [(confounders + np.flatnonzero(random.random(at) < chance)[-5:]).tolist() for at in range(size)]
    for cause in range(confounders):
        for child in random.choice(size, random.choice([2, 2, 3]), replace=False):
            parents[confounders + child].insert(0, cause)
    states = [2 if discrete == 1 else 0] * confounders
    states += np.where(random.permutation(size) < discrete * size, random.integers(2, 4, size), 0).tolist()
    names = {confounders + at: f"v{number:02}" for at, number in enumerate(random.permutation(size))}
    system, values = (
        System(parents, states, hidden=confounders, names=names),
        np.zeros((CALIBRATION_ROWS, len(parents))),
    )
    for variable, causes in enumerate(parents):
        kind = random.choice(["linear", "smooth", "interacting"]) if mechanism == "blend" else mechanism
        own_noise = NOISES[random.choice(list(NOISES)) if noise == "any" else noise]
        logged = np.isin(causes, list(system.odd))
        rule = _rule(
            kind,
            [states[each] for each in causes],
            states[variable],
            own_noise,
            _seen(values[:, causes], logged),
            random,
        )
        if odd and variable >= confounders and not states[variable] and random.random() < 0.5:
            system.odd[variable] = ODD_COLUMNS[odd]
        rule = _between(logged, rule, system.odd.get(variable))
        values[:, variable] = rule(values[:, causes], random)
        system.rules.append(rule)
    return system


def _seen(causes: np.ndarray, logged: np.ndarray) -> np.ndarray:
    return np.where(logged, np.log1p(np.abs(causes)), causes)


def _between(logged: np.ndarray, rule: Rule, odd: Rule | None) -> Rule:
    if odd is None:
        return lambda causes, random: rule(_seen(causes, logged), random)
    return lambda causes, random: odd(rule(_seen(causes, logged), random), random)


def _rule(kind: str, parent_states: list[int], states: int, noise: Callable, sample: np.ndarray, random) -> Rule:
    if not states:
        signal = _signal(kind, parent_states, sample, random)
        deviation = random.uniform(0.5, 1.0)
        centre, spread = signal(sample).mean(), np.hypot(signal(sample).std(), deviation)
        return lambda causes, random: (signal(causes) - centre + deviation * noise(random, len(causes))) / spread
    signals = [_signal(kind, parent_states, sample, random) for _ in range(states - 1)]
    offsets = [random.normal(0, 0.4) - 1.7 * each(sample).mean() for each in signals]

    def rule(causes: np.ndarray, random: np.random.Generator) -> np.ndarray:
        logits = [np.zeros(len(causes)), *(1.7 * each(causes) + at for each, at in zip(signals, offsets, strict=True))]
        return np.argmax(np.transpose(logits) + random.gumbel(size=(len(causes), states)), axis=1)

    return rule


def _signal(kind: str, parent_states: list[int], sample: np.ndarray, random) -> Callable:
    """A sum with a standardised term for each parent and, if they interact, a product of two."""
    shapes = []
    for states, column in zip(parent_states, sample.T, strict=True):
        if states:
            shape = lambda x, levels=random.permutation(states): levels[x.astype(int)]  # noqa: B008, E731
        else:
            shape = CURVES[random.integers(len(CURVES))] if kind == "smooth" else np.positive
        shapes.append((shape, shape(column).mean(), shape(column).std() + 1e-9))
    weights = random.uniform(0.4, 1.0, len(shapes) + 1) * random.choice([-1, 1], len(shapes) + 1)
    pair = random.choice(len(shapes), 2, replace=False) if kind == "interacting" and len(shapes) > 1 else None

    def signal(causes: np.ndarray) -> np.ndarray:
        terms = [
            (shape(column) - centre) / spread for (shape, centre, spread), column in zip(shapes, causes.T, strict=True)
        ]
        total = sum((weight * term for weight, term in zip(weights, terms, strict=False)), np.zeros(len(causes)))
        return total if pair is None else total + 1.5 * weights[-1] * np.tanh(terms[pair[0]]) * terms[pair[1]]

    return signal


def enco_system(shape: str, seed: int, size: int = 25, states: int = 10) -> System:
    """The "collider", "random" and "full" graphs of Lippe, Cohen and Gavves (2022), with their neural mechanisms."""
    random = np.random.default_rng(seed)
    if shape == "collider":
        parents = [[] for _ in range(size - 1)] + [list(range(size - 1))]
    else:
        chance, most = (1.0, size) if shape == "full" else (0.3, 10)
        parents = [sorted(random.permutation(np.flatnonzero(random.random(at) < chance))[:most]) for at in range(size)]
    names = {at: f"v{number:02}" for at, number in enumerate(random.permutation(size))}
    return System(parents, [states] * size, [_neural(len(each), states, random) for each in parents], names=names)


def _neural(degree: int, states: int, random: np.random.Generator) -> Rule:
    def orthogonal(rows: int, columns: int) -> np.ndarray:
        basis = np.linalg.qr(random.standard_normal((max(rows, columns), min(rows, columns))))[0]
        return 2.5 * (basis if rows >= columns else basis.T)

    embeddings = random.standard_normal((max(degree, 1), states, 4))
    first, second = orthogonal(4 * max(degree, 1), 48), orthogonal(48, states)
    bias, own = random.uniform(-0.5, 0.5, 48), softmax(random.normal(0, 1, states))

    def rule(causes: np.ndarray, random: np.random.Generator) -> np.ndarray:
        if not degree:
            return random.choice(states, len(causes), p=own)
        hidden = embeddings[np.arange(degree), causes.astype(int)].reshape(len(causes), -1) @ first + bias
        logits = np.maximum(hidden, 0.1 * hidden) @ second
        return np.argmax(logits + random.gumbel(size=logits.shape), axis=1)

    return rule
