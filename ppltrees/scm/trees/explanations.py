"""What a tree says in plain terms: how much each input and node matters, and how to steer each node."""

import math
from collections.abc import Mapping

import numpy as np

from ppltrees.base.arrays import Floats
from ppltrees.base.errors import LimitError
from ppltrees.base.seeds import generator
from ppltrees.scm.domain import Codes, State
from ppltrees.scm.trees.draft import Draft
from ppltrees.scm.trees.logic.cut_sets import Reading, named_levels
from ppltrees.scm.trees.propagation import backward, forward, peak_effects
from ppltrees.scm.trees.settings import code_type, every_setting
from ppltrees.scm.trees.wiring import Wiring

# Where inputs are shared the largest effect is NP-hard, so it is looked for at this many settings, or at all if fewer.
SETTINGS_SEARCHED = 2**12
# That search tries fewer settings of a large tree, to stay within this many values of nodes: about a second.
MOST_SEARCH_WORK = 2**29


def node_effects(wiring: Wiring, codes: Codes) -> dict[str, Floats]:
    """For each variable, the change in the target when it goes from off to on, or from its first level to its last."""
    leaves = wiring.leaf_values(codes)
    if wiring.read_once:
        slopes = backward(wiring.flat, forward(wiring.flat, leaves))
        effects = dict(zip(wiring.names, slopes, strict=True))
        for node in wiring.leaves_read:
            leaf = wiring.leaves[node]
            effects[wiring.inputs[leaf.input]] = slopes[node] * (leaf.values[-1] - leaf.values[0])
        return effects
    by_level = (_at_each_level(wiring, codes, number) for number in range(len(wiring.inputs)))
    effects = {name: levels[-1] - levels[0] for name, levels in zip(wiring.inputs, by_level, strict=True)}
    for name in wiring.names:
        if name not in effects:
            effects[name] = _forced(wiring, leaves, name, 1.0) - _forced(wiring, leaves, name, 0.0)
    return effects


def _at_each_level(wiring: Wiring, codes: Codes, number: int) -> Floats:
    """(levels, rows) predictions."""
    levels = np.arange(wiring.domains[wiring.inputs[number]].size)
    rows = np.tile(codes, (len(levels), 1))
    rows[:, number] = levels.repeat(len(codes))
    return wiring.predict(rows).reshape(len(levels), len(codes))


def _forced(wiring: Wiring, leaves: Floats, name: str, value: float) -> Floats:
    flat, held = wiring.flat, np.array([each == name for each in wiring.names])
    tables = np.where(held[flat.inputs :].repeat(np.diff(flat.table_start)), value, flat.tables)
    return np.asarray(forward(flat._replace(tables=tables), np.where(held[: flat.inputs, None], value, leaves))[-1])


def steepest(by_level: Floats) -> float:
    """The change of greatest size from an earlier level to a later one, in any column of (levels, columns)."""
    column = by_level[:, np.ptp(by_level, axis=0).argmax()]
    return float(np.ptp(column) * (1 if column.argmax() >= column.argmin() else -1))


def largest_effects(normal: Wiring) -> Floats:
    """Each input's causal effect of greatest size, for a tree in normal form."""
    effects = np.zeros(len(normal.inputs))
    if normal.read_once:
        peaks = peak_effects(normal.flat)
        for node in normal.leaves_read:
            leaf = normal.leaves[node]
            effects[leaf.input] = peaks[node] * steepest(np.array(leaf.values)[:, None])
        return effects
    rows, witnesses = _searched_settings(normal), _witnesses(normal)
    for number in normal.uses:
        exposing = rows[: 1 + len(rows) // 8].copy()
        for other, level in witnesses.get(number, {}).items():
            exposing[:, other] = level
        effects[number] = steepest(_at_each_level(normal, np.vstack([rows, exposing]), number))
    return effects


def _searched_settings(wiring: Wiring) -> Codes:
    read = {number: wiring.inputs[number] for number in sorted(wiring.uses)}
    domains = {name: wiring.domains[name] for name in read.values()}
    sizes = [domain.size for domain in domains.values()]
    most = int(np.clip(MOST_SEARCH_WORK // (sum(sizes) * len(wiring.names)), 1, SETTINGS_SEARCHED))
    levels = (
        every_setting(domains) if math.prod(sizes) <= most else generator(0).integers(sizes, size=(most, len(sizes)))
    )
    rows = np.zeros((len(levels), len(wiring.inputs)), dtype=code_type(wiring.domains))
    rows[:, list(read)] = levels
    return rows


def _witnesses(wiring: Wiring) -> dict[int, dict[int, int]]:
    """For each input that the tree's logic depends on, levels of the others under which it does."""
    try:
        reading = Reading(wiring)
    except LimitError:
        return {}
    diagram, top = reading.diagram, reading.on()
    paths, found = {top: dict[int, int]()}, {}
    for node in reversed(diagram.under(top)):
        if branches := diagram.branches[node]:
            number, path = diagram.order[diagram.depth[node]], paths.pop(node)
            if number not in found:
                found[number] = path | diagram.example(diagram.differing(min(branches), max(branches)))
            for level, branch in enumerate(branches):
                if branch not in paths:
                    paths[branch] = path | {number: level}
    return found


def outcome_by_level(wiring: Wiring, rates: Mapping[int, Floats]) -> dict[int, Floats]:
    """For each input of a read-once tree, P(target) at each of its levels, while the others keep their rates."""
    means = np.zeros((len(wiring.leaves), 1))
    for node in wiring.leaves_read:
        means[node] = rates[wiring.leaves[node].input] @ wiring.leaves[node].values
    values = forward(wiring.flat, means)
    slopes = backward(wiring.flat, values)[:, 0]
    return {
        wiring.leaves[node].input: values[-1] + slopes[node] * (wiring.leaves[node].values - means[node])
        for node in wiring.leaves_read
    }


def controls(normal: Wiring, name: str) -> dict[str, dict[str, State]]:
    """The paper's control and context inputs, leaving out those that make no difference."""
    if name not in normal.names:
        return {"on": {}, "off": {}, "expose": {}}
    node = len(normal.names) - 1 - normal.names[::-1].index(name)
    if not normal.read_once:
        reading = Reading(normal)
        on = reading.on(node)
        functions = {"on": on, "off": reading.diagram.negated(on), "expose": reading.exposing(name)}
        return {purpose: next(iter(reading.cut_sets(1, each).settings), {}) for purpose, each in functions.items()}
    draft = Draft.from_flat(normal.flat)
    context, children = {}, draft.children()
    below = next((leaf for leaf in normal.leaves_read.tolist() if normal.leaves[leaf].input == node), node)
    while below in children:
        gate = children[below]
        slopes = np.diff(draft.tables[gate][0], axis=draft.parents[gate].index(below))
        others = [parent for parent in draft.parents[gate] if parent != below]
        context.update(_best_setting(others, np.abs(slopes).reshape((2,) * len(others))))
        below = gate
    wishes = {"on": {node: 1}, "off": {node: 0}, "expose": context}
    return {purpose: named_levels(normal, _levels_for(normal, draft, wanted)) for purpose, wanted in wishes.items()}


def _levels_for(wiring: Wiring, draft: Draft, wanted: dict[int, int]) -> dict[int, int]:
    pending, levels = list(wanted.items()), {}
    for node, value in pending:
        if node < draft.inputs:
            leaf = wiring.leaves[node]
            levels[leaf.input] = int(np.argmax(leaf.values) if value else np.argmin(leaf.values))
        else:
            pending += _best_setting(list(draft.parents[node]), draft.tables[node][0] * (2 * value - 1)).items()
    return levels


def _best_setting(parents: list[int], scores: Floats) -> dict[int, int]:
    """A setting with the highest score, in which each parent that is listed has to be as it is."""
    corner: list[int | slice] = [int(value) for value in np.unravel_index(scores.argmax(), scores.shape)]
    good_enough = scores.max() - 1e-12 * np.abs(scores).max()
    for axis in range(len(parents)):
        freed = [*corner[:axis], slice(None), *corner[axis + 1 :]]
        if scores[tuple(freed)].min() >= good_enough:
            corner = freed
    return {parent: value for parent, value in zip(parents, corner, strict=True) if isinstance(value, int)}
