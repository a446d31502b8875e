"""What a tree says in plain terms: how much each input matters, and how to steer each node."""

import numpy as np
import pandas as pd

from ppltrees.base.arrays import Floats
from ppltrees.scm.trees.draft import Draft
from ppltrees.scm.trees.propagation import backward, forward, peak_effects
from ppltrees.scm.trees.tree import CausalTree


def input_effects(tree: CausalTree) -> pd.DataFrame:
    """Changes in P(target = 1) from switching an input on: the largest in size, and the mean over the other inputs."""
    count, rates = len(tree.inputs), tree.rates
    effects = pd.DataFrame(
        {"largest_effect": peak_effects(tree.normalize().flat)[:count]}, index=pd.Index(tree.inputs, name="input")
    )
    if all(name in rates for name in set(tree.inputs) - set(tree.idle_inputs)):
        means = np.array([rates.get(name, 0.0) for name in tree.inputs]).reshape(count, 1)
        effects["average_effect"] = backward(tree.flat, forward(tree.flat, means))[:count, 0]
    return effects


def controls(tree: CausalTree, name: str) -> dict[str, dict[str, int]]:
    """The paper's control and context inputs, leaving out those that make no difference."""
    normal = tree.normalize()
    names = (*normal.inputs, *normal.gates)
    if name not in names:
        return {"on": {}, "off": {}, "expose": {}}
    draft, node = Draft.from_flat(normal.flat), names.index(name)
    context, children, below = {}, draft.children(), node
    while below in children:
        gate = children[below]
        slopes = np.diff(draft.tables[gate][0], axis=draft.parents[gate].index(below))
        others = [parent for parent in draft.parents[gate] if parent != below]
        context.update(_best_setting(others, np.abs(slopes).reshape((2,) * len(others))))
        below = gate
    wishes = {"on": {node: 1}, "off": {node: 0}, "expose": context}
    return {
        purpose: {names[each]: value for each, value in sorted(_inputs_for(draft, wanted).items())}
        for purpose, wanted in wishes.items()
    }


def _inputs_for(draft: Draft, wanted: dict[int, int]) -> dict[int, int]:
    pending, inputs = list(wanted.items()), {}
    for node, value in pending:
        if node < draft.inputs:
            inputs[node] = value
        else:
            pending += _best_setting(list(draft.parents[node]), draft.tables[node][0] * (2 * value - 1)).items()
    return inputs


def _best_setting(parents: list[int], scores: Floats) -> dict[int, int]:
    """A setting with the highest score, in which each parent that is listed has to be as it is."""
    corner: list[int | slice] = [int(value) for value in np.unravel_index(scores.argmax(), scores.shape)]
    good_enough = scores.max() - 1e-12 * np.abs(scores).max()
    for axis in range(len(parents)):
        freed = [*corner[:axis], slice(None), *corner[axis + 1 :]]
        if scores[tuple(freed)].min() >= good_enough:
            corner = freed
    return {parent: value for parent, value in zip(parents, corner, strict=True) if isinstance(value, int)}
