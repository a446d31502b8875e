"""Black boxes for the tree studies and tests: ragged random trees, and fault trees in Galileo text."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

import ppltrees as pt
from ppltrees.scm.builders import parent_settings
from ppltrees.scm.trees.leaves import Leaf
from ppltrees.trees.exact.checks import mixed_density


def ragged_tree(seed: int, deterministic: bool, inputs: int | None = None, max_degree: int = 4) -> pt.CausalTree:
    """3 to 24 inputs, up to two of them idle, under gates of mixed degree and kind whose parents all matter."""
    random = np.random.default_rng(seed)
    names = [f"x{number}" for number in range(inputs or random.integers(3, 25))]
    pool = list(random.permutation(names)[random.integers(3) if len(names) > 4 else 0 :])
    variables, lean = [pt.binary(name) for name in names], random.random() * 0.6
    while len(pool) > 1:
        degree = min(len(pool), int(random.integers(2, max_degree + 1)))
        parents = [
            pool.pop() if random.random() < lean else pool.pop(random.integers(len(pool))) for _ in range(degree)
        ]
        on = _logic(degree, random)
        style = "exact" if deterministic else random.choice(["paper", "paper", "flip", "uniform"])
        tables = {
            "exact": on,
            "paper": 0.9 * on + random.uniform(0, 0.1, len(on)),
            "flip": np.abs(on - random.uniform(0.01, 0.2)),
            "uniform": random.random(len(on)),
        }
        pool.append(f"g{len(variables)}")
        variables.append(pt.binary(pool[-1], list(map(str, parents)), tables[style]))
    return pt.CausalTree(variables)


def _logic(degree: int, random: np.random.Generator) -> np.ndarray:
    counts = (parent_settings(degree) ^ (random.random(degree) < 0.25)).sum(axis=1)
    kind = random.choice(["and", "or", "xor", "threshold", "table"])
    while kind == "table":
        table = random.integers(2, size=(2,) * degree)
        if all(np.diff(table, axis=axis).any() for axis in range(degree)):
            return table.ravel().astype(float)
    needed = {"and": degree, "or": 1}.get(kind, random.integers(1, degree + 1))
    return (counts % 2 if kind == "xor" else counts >= needed).astype(float)


def fault_tree(path: Path) -> tuple[Callable[[dict], object], list[str]]:
    """The top event as a function of the basic events that lead to it, which may be bits or arrays of bits."""
    tree = pt.load(path)
    idle = dict.fromkeys(tree.idle_inputs, 0)

    def top_event(setting: dict) -> object:
        if np.ndim(setting[events[0]]):
            return tree.predict(pd.DataFrame(setting).assign(**idle)).astype(int)
        return tree.predict(setting | idle)[0]

    events = [name for name in tree.inputs if name not in idle]
    return top_event, events


def shared_rules(seed: int, inputs: int = 40, used: int = 10) -> pt.CausalTree:
    """The OR of 3 to 8 rules. Each is the AND of 2 to 4 of the same few inputs, a quarter of them negated."""
    random = np.random.default_rng(seed)
    names = [f"x{number}" for number in range(inputs)]
    pool, rules = random.permutation(names)[:used], []
    for number in range(random.integers(3, 9)):
        parents = random.permutation(pool)[: random.integers(2, 5)].tolist()
        wanted = random.random(len(parents)) > 0.25
        rules.append(pt.binary(f"rule{number}", parents, (parent_settings(len(parents)) == wanted).all(axis=1)))
    return pt.CausalTree([*map(pt.binary, names), *rules, pt.noisy_or("y", [rule.name for rule in rules])])


def with_noise(rules: pt.CausalTree, seed: int) -> pt.CausalTree:
    """The same rules under a noisy OR."""
    top = rules.variable(rules.target)
    strengths = np.random.default_rng(seed).uniform(0.2, 0.9, len(top.parents))
    return pt.CausalTree({**rules.variables, top.name: pt.noisy_or(top.name, top.parents, strengths, 0.01)}.values())


def as_function(tree: pt.CausalTree, rounding: Callable[[float], float] = float) -> Callable[[dict], float]:
    """A tree as a plain function, so that a learner cannot see inside it."""
    return lambda setting: rounding(tree.predict(setting)[0])


def boundary_examples(box: Callable[[dict], object], inputs: list[str], rows: int, seed: int) -> pd.DataFrame:
    """Examples of mixed density, each pushed toward the other outcome for as long as its answer holds."""
    random = np.random.default_rng(seed)
    examples = mixed_density(rows, len(inputs), random)
    answers = box(dict(zip(inputs, examples.T, strict=True)))
    for flipped in np.argsort(random.random(examples.shape), axis=1).T:
        pushed = examples.copy()
        pushed[np.arange(rows), flipped] = 1 - answers
        holds = box(dict(zip(inputs, pushed.T, strict=True))) == answers
        examples[holds] = pushed[holds]
    return pd.DataFrame(examples, columns=inputs)


def with_levels(tree: pt.CausalTree, seed: int, graded: bool) -> pt.CausalTree:
    """Half of the inputs get 3 to 6 levels, and each of their leaves a condition of its own or a `graded` value."""
    random, wiring = np.random.default_rng(seed), tree.wiring
    sizes = np.where(random.random(len(tree.inputs)) < 0.5, random.integers(3, 7, len(tree.inputs)), 2).tolist()
    levels = [range(size) if size == 2 or random.random() < 0.5 else list("uvwxyz"[:size]) for size in sizes]

    def leaf(number: int) -> Leaf:
        size, code = sizes[number], int(random.integers(1, sizes[number]))
        if graded and size > 2 and random.random() < 0.5:
            return Leaf(number, tuple(random.random(size).tolist()))
        return (Leaf.at_least if isinstance(levels[number], range) else Leaf.equal)(number, size, code)

    leaves = [leaf(each.input) for each in wiring.leaves]
    return pt.CausalTree.from_flat(wiring.flat, dict(zip(tree.inputs, levels, strict=True)), tree.target, leaves)


def tangled_network(seed: int, inputs: int = 12, gates: int = 11) -> tuple[pt.Network, list[str]]:
    """A network that is no tree, and its inputs. Each noisy gate reads two unread nodes, and perhaps any third."""
    random = np.random.default_rng(seed)
    variables = [pt.binary(f"x{number}") for number in range(inputs)]
    unread = random.permutation([each.name for each in variables]).tolist()
    for number in range(gates):
        last = number == gates - 1
        parents = [unread.pop(0) for _ in range(len(unread) if last else min(len(unread) - 1, 2))]
        if random.random() < 0.5 and not last:
            parents.append(str(random.choice([each.name for each in variables if each.name not in parents])))
        table = 0.8 * _logic(len(parents), random) + random.uniform(0, 0.2, 2 ** len(parents))
        variables.append(pt.binary("y" if last else f"g{number}", parents, table))
        unread.append(variables[-1].name)
    return pt.Network(variables), [each.name for each in variables[:inputs]]
