"""Rewrites that keep every prediction: the control normal form, and the canonical form that compares trees.

Predictions cannot tell a latent gate from its rescaled or flipped twin, nor one grouping of a wide gate from another.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import combinations
from statistics import fmean
from typing import NamedTuple

import numpy as np

from ppltrees.base.arrays import Floats
from ppltrees.scm.builders import binary
from ppltrees.scm.trees.draft import Draft, per_copy
from ppltrees.scm.trees.propagation import FlatTree, forward
from ppltrees.scm.trees.wiring import Wiring
from ppltrees.scm.variable import Variable

ROUNDING = 1e-14
DUST = 1e-12
# Tables this close, as a share of their range, have the same canonical form.
SAME_TABLE = 1e-7
WIDEST_FULL_SEARCH = 8


class Group(NamedTuple):
    """Nested two-parent gates that act as one wide gate, so that any grouping of the operands would do."""

    top: int
    operands: tuple[int, ...]


def normalized_gates(wiring: Wiring) -> list[Variable]:
    """The paper's Algorithm 1. A gate that is constant is folded into its child, and its inputs become idle."""
    draft, names = Draft.from_flat(wiring.flat), wiring.names
    children = {parent: gate for gate, parents in draft.parents.items() for parent in parents}
    for gate in list(draft.parents)[:-1]:
        # Exact logic is normal already, and only that can feed several gates.
        if not (wiring.shared_gates and np.isin(draft.tables[gate], (0, 1)).all()):
            normalize_gate(draft, gate, children[gate])
    needed, gates = {draft.root}, []
    for gate in reversed(draft.parents):
        if gate in needed:
            needed.update(draft.parents[gate])
            parents, table = [names[parent] for parent in draft.parents[gate]], draft.tables[gate].clip(0, 1)
            if parents == [names[gate]]:  # A target that is itself a condition.
                leaf = wiring.leaves[draft.parents[gate][0]]
                parents, table = [wiring.inputs[leaf.input]], np.array(leaf.values)
            gates.append(binary(names[gate], parents, table))
    return gates[::-1]


def normalize_gate(draft: Draft, gate: int, child: int) -> None:
    """Stretch one table to reach 0 and 1, or fold it into its child if it is constant."""
    entries = draft.tables[gate].reshape(len(draft.tables[gate]), -1)
    low, high = entries[:, entries[0].argmin()], entries[:, entries[0].argmax()]
    if high[0] - low[0] <= ROUNDING * abs(high[0]):
        draft.hold(child, gate, low)
    else:
        draft.rescale(gate, child, low, np.where(high == low, low + high[0] - low[0], high))


def canonical(flat: FlatTree, tolerance: float = SAME_TABLE) -> Draft:
    """Normalised and oriented, without parents that do nothing, and with every gate split as far as it goes."""
    draft = Draft.from_flat(flat)
    children = draft.children()
    for gate in draft.order():
        for parent in draft.parents[gate]:
            table = draft.tables[gate]
            slope = np.abs(np.diff(table, axis=1 + draft.parents[gate].index(parent))).max()
            if slope <= max(ROUNDING * np.abs(table).max(), tolerance**2 * np.ptp(table)):
                draft.hold(gate, parent, 0.0)
        if len(draft.parents[gate]) == 1 and (only := draft.parents[gate][0]) in draft.parents:
            draft.tables[gate], draft.parents[gate] = draft.composed(gate, draft.parents[only]), draft.parents[only]
        if gate != draft.root:
            normalize_gate(draft, gate, children[gate])
            if len(draft.parents[gate]) == 1 and gate in draft.parents[children[gate]]:
                draft.rescale(gate, children[gate], draft.tables[gate][:, 0], draft.tables[gate][:, 1])
                draft.rewire(children[gate], gate, draft.parents[gate][0])
    for gate in draft.order():
        split(draft, gate, tolerance * np.ptp(draft.tables[gate]))
    orient(draft)
    return draft


def tidy(flat: FlatTree) -> FlatTree:
    """A learner's tree as users get it: canonical, parents in the order of the inputs, and no dust beside 0 or 1."""
    draft = canonical(flat, DUST)
    first = {node: node for node in range(draft.inputs)}
    for gate in draft.order():
        parents, table = draft.parents[gate], draft.tables[gate]
        order = sorted(range(len(parents)), key=lambda axis: first[parents[axis]])
        first[gate] = min((first[parent] for parent in parents), default=0)
        table = np.where(np.abs(table - table.round()) <= DUST * np.abs(table).max(), table.round() + 0.0, table)
        draft.parents[gate] = tuple(parents[axis] for axis in order)
        table = table if gate == draft.root else table.clip(0, 1)
        draft.tables[gate] = table.transpose(0, *(1 + axis for axis in order))
    return draft.layout().flat


def split(draft: Draft, gate: int, tolerance: float) -> None:
    """Move into a gate of their own any parents that act only through one value, for as long as there are some."""
    pending = [gate]
    while pending:
        outer = pending.pop()
        parents = draft.parents[outer]
        sizes = range(2, len(parents) if len(parents) <= WIDEST_FULL_SEARCH else 3)
        for axes in (axes for size in sizes for axes in combinations(range(len(parents)), size)):
            if (tables := factored(draft.tables[outer], axes, tolerance)) is not None:
                inner = draft.add([parents[axis] for axis in axes], tables[0])
                draft.parents[outer] = (inner, *(each for axis, each in enumerate(parents) if axis not in axes))
                draft.tables[outer] = tables[1]
                pending.append(outer)
                break


def factored(table: Floats, axes: tuple[int, ...], tolerance: float) -> tuple[Floats, Floats] | None:
    """An inner table over the parents at `axes` and an outer one that reads it first, if they can make `table`."""
    copies, rest = len(table), table.ndim - 1 - len(axes)
    grid = np.moveaxis(table, [1 + axis for axis in axes], range(1, 1 + len(axes))).reshape(copies, -1, 2**rest)
    column = grid[:, :, np.ptp(grid[0], axis=0).argmax()]
    ends = [column[0].argmin(), column[0].argmax()]
    span = column[:, ends[1]] - column[:, ends[0]]
    if not span[0]:
        return None
    inner = (column - column[:, ends[:1]]) / per_copy(np.where(span, span, span[0]), column)
    outer = grid[:, ends]
    if np.abs(outer[0, 0] + np.outer(inner[0], outer[0, 1] - outer[0, 0]) - grid[0]).max() > tolerance:
        return None
    return inner.reshape(copies, *(2,) * len(axes)), outer.reshape(copies, *(2,) * (rest + 1))


def orient(draft: Draft) -> None:
    """Flip latent gates so that they rise with their inputs. A fault tree then shows no NOT."""
    layout, children = draft.layout(), draft.children()
    ends = forward(layout.flat, np.tile([0.0, 1.0], (draft.inputs, 1)))
    one = np.ones(len(layout.copies))
    for gate, (all_off, all_on) in zip(layout.nodes[draft.inputs : -1], ends[draft.inputs : -1], strict=True):
        if all_off > all_on if abs(all_off - all_on) > 0.25 else all_off + all_on > 1:
            draft.rescale(gate, children[gate], one, 1 - one)


def regroupable(draft: Draft, gate: int, child: int, tolerance: float) -> bool:
    """Whether a two-parent gate and its two-parent child could trade operands."""
    if len(draft.parents[gate]) != 2 or len(draft.parents[child]) != 2:
        return False
    outer = draft.tables[child][0] if draft.parents[child][0] == gate else draft.tables[child][0].T
    inner = draft.tables[gate][0][..., None]
    table = (outer[0] * (1 - inner) + outer[1] * inner)[None]
    return all(factored(table, axes, tolerance * np.ptp(table)) is not None for axes in ((0, 2), (1, 2)))


def groups(draft: Draft, tolerance: float = SAME_TABLE, widest: float = np.inf) -> list[Group]:
    """Every gate that is not merged into its child, with its operands, causes first."""
    operands: dict[int, list[int]] = {}
    for gate in draft.order():
        operands[gate] = []
        for parent in draft.parents[gate]:
            has_room = parent in draft.parents and len(operands[gate]) + len(operands[parent]) < widest
            merged = has_room and regroupable(draft, parent, gate, tolerance)
            operands[gate] += operands.pop(parent) if merged else [parent]
    return [Group(gate, tuple(each)) for gate, each in operands.items()]


def holding(flat: FlatTree, chances: Mapping[int, float]) -> FlatTree:
    """Without these leaves, as if each were always on with its chance."""
    draft = Draft.from_flat(flat)
    held = {leaf: gate for leaf, gate in draft.children().items() if leaf in chances}
    for leaf, gate in held.items():
        draft.hold(gate, leaf, chances[leaf])
    return canonical(draft.layout().flat, 1e-9).layout().flat if held else flat


def averaged_over(wiring: Wiring, inputs: Collection[str]) -> Wiring:
    """With these inputs at each of their levels alike. Gates may split or go, so the latent ones are numbered anew."""
    chances = {at: fmean(leaf.values) for at, leaf in enumerate(wiring.leaves) if wiring.inputs[leaf.input] in inputs}
    flat = holding(wiring.flat, chances)
    latent = (f"h{number}" for number in range(1, len(flat.parent_start) - 1))
    return replace(wiring, flat=flat, names=(*wiring.names[: flat.inputs], *latent, wiring.names[-1]))
