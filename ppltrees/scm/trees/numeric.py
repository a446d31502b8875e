"""A causal tree whose target is a number."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from numbers import Real
from typing import Self

import numpy as np
import pandas as pd

from ppltrees.base.arrays import Floats
from ppltrees.base.description import Description
from ppltrees.base.errors import InputError
from ppltrees.base.result import warn_of
from ppltrees.scm.domain import NUMBERS, Codes, State
from ppltrees.scm.mechanisms.gates import LINEAR, Gates, LogScale, Reads
from ppltrees.scm.network import Network
from ppltrees.scm.trees.explanations import steepest
from ppltrees.scm.trees.leaves import Leaf
from ppltrees.scm.trees.logic.cut_sets import Reading
from ppltrees.scm.trees.propagation import FlatTree, flat_tree
from ppltrees.scm.trees.settings import Inputs, Settings, input_domains, settings_matrix
from ppltrees.scm.trees.tree import CausalTree
from ppltrees.scm.trees.wiring import Wiring
from ppltrees.scm.variable import Variable

# Effects on a log scale have no closed form. This many settings give a mean to about 1% of the target's deviation.
SETTINGS_AVERAGED = 8192


class NumericTree(CausalTree):
    """The gates pass on shares from 0 to 1, and the last one gives the target's score on its `scale`.

    A gate that was drawn on or off would make the target jump between its extremes. So the variables are only the
    inputs and the target, whose mechanism holds the gates. `shape` is the same tree with on/off gates.
    """

    def __init__(self, variables: Iterable[Variable], target: str | None = None) -> None:
        Network.__init__(self, variables)
        self.target = target or self.names[-1]
        self.inputs = tuple(name for name in self.names if name != self.target)
        mechanism, inputs = self.variable(self.target).mechanism, list(map(self.variable, self.inputs))
        if not isinstance(mechanism, Gates) or any(each.parents or not each.domain.is_discrete for each in inputs):
            raise InputError("a numeric tree has inputs with levels, and a target that gates compute from them")
        self.noise, self.scale = mechanism.noise, mechanism.scale
        numbers = [self.inputs.index(parent) for parent in self.variable(self.target).parents]
        leaves = [Leaf(numbers[leaf.sources[0]], tuple(leaf.table.tolist())) for leaf in mechanism.leaves]
        *tables, scores = (gate.table for gate in mechanism.gates)
        self._lowest, self._span = float(scores.min()), float(np.ptp(scores))
        tables.append((scores - self._lowest) / (self._span or 1.0))
        flat = flat_tree(len(leaves), [gate.sources for gate in mechanism.gates], tables)
        self.shape = CausalTree.from_flat(flat, {each.name: each.domain for each in inputs}, self.target, leaves)
        self.conditions, self.gates = self.shape.conditions, self.shape.gates

    @classmethod
    def from_flat(
        cls,
        flat: FlatTree,
        inputs: Inputs,
        target: str = "target",
        leaves: Sequence[Leaf] | None = None,
        noise: float = 0.0,
        scale: LogScale = LINEAR,
    ) -> NumericTree:
        """The last table of `flat` holds scores, and `noise` is their standard deviation."""
        domains = input_domains(inputs)
        while target in domains:
            target += "_"
        leaves = leaves or [Leaf.rank(number, domain.size) for number, domain in enumerate(domains.values())]
        used = sorted({node for node in flat.parents.tolist() if node < flat.inputs})
        read = sorted({leaves[node].input for node in used})
        numbers = {
            node: at for at, node in enumerate([*used, *range(flat.inputs, flat.inputs + len(flat.parent_start))])
        }
        gates = zip(
            np.split(flat.parents, flat.parent_start[1:-1]), np.split(flat.tables, flat.table_start[1:-1]), strict=True
        )
        mechanism = Gates(
            tuple(Reads((read.index(leaves[node].input),), np.array(leaves[node].values, float)) for node in used),
            tuple(Reads(tuple(numbers[node] for node in parents.tolist()), table) for parents, table in gates),
            float(noise),
            scale,
        )
        names = list(domains)
        outcome = Variable(target, NUMBERS, [names[number] for number in read], mechanism)
        return cls([*(Variable(name, domain, (), None) for name, domain in domains.items()), outcome], target)

    @cached_property
    def wiring(self) -> Wiring:
        """Its last node gives the target's score."""
        return self._in_scores(self.shape.wiring)

    def means(self, codes: Codes) -> Floats:
        """The target's mean at (rows, inputs) codes, with no warning."""
        return np.asarray(self.scale.mean(self.wiring.predict(codes), self.noise))

    def predict(self, frame: Settings) -> Floats:
        """The target's mean under do(row), for each row. Columns are matched by name, and others are ignored."""
        codes = settings_matrix(frame, self.domains)
        warn_of(self.problems)
        return self.means(codes)

    def node_probabilities(self, frame: Settings) -> pd.DataFrame:
        """Each gate's share from 0 to 1, and the target's mean."""
        return self.shape.node_probabilities(frame).assign(**{self.target: self.predict(frame)})

    def node_effects(self, frame: Settings) -> pd.DataFrame:
        """The change in the target's score, in each row, when a node goes from 0 to 1."""
        warn_of(self.problems)
        return self._span * self.shape.node_effects(frame)

    def normalize(self) -> Self:
        wiring = self._in_scores(self.shape.normalize().wiring)
        normal = self.from_flat(wiring.flat, self.domains, self.target, wiring.leaves, self.noise, self.scale)
        return self._rebuilt([*map(self.variable, self.inputs), normal.variable(self.target)])

    def effects(self) -> pd.DataFrame:
        """Each input's largest effect on the target's mean among random settings, and its average at known rates.

        With levels, the effect is between the two that differ most.
        """
        random, tables = np.random.default_rng(0), [self.variable(name).table for name in self.inputs]
        sizes = [domain.size for domain in self.domains.values()]
        codes = np.array([random.choice(size, SETTINGS_AVERAGED, p=p) for size, p in zip(sizes, tables, strict=True)]).T
        anywhere = random.integers(sizes, size=codes.shape)
        effects = np.zeros((len(sizes), 2))
        for number in self.wiring.uses:
            by_level = [self._by_level(each, number, sizes[number]) for each in (anywhere, codes)]
            effects[number] = steepest(by_level[0]), steepest(by_level[1].mean(axis=1, keepdims=True))
        frame = pd.DataFrame(effects, pd.Index(self.inputs, name="input"), ["largest_effect", "average_effect"])
        warn_of(self.problems)
        return frame if all(tables[number] is not None for number in self.wiring.uses) else frame[["largest_effect"]]

    def explain(self, node: str) -> dict[str, dict[str, State]]:
        """As for an on/off tree, where "on" is high."""
        return self.shape.doubted(self.problems).explain(node)

    def reading(self, threshold: float | None = None) -> Reading:
        """Whether the target's median reaches `threshold` or, without one, the upper half of its range of scores."""
        if threshold is None:
            return self.shape.reading()
        if not (isinstance(threshold, Real) and math.isfinite(threshold)):
            raise InputError(f"threshold must be a finite number, not {threshold!r}")
        return Reading(self.wiring, float(self.scale.to_score(threshold)[0]))

    def describe(self) -> Description:
        described = super().describe()
        ends = self.scale.to_value(self._lowest + np.array([0.0, self._span])).tolist()
        facts = {
            **described.facts,
            "lowest": ends[0],
            "highest": ends[1],
            "scale": self.scale_words,
            "noise": self.noise,
        }
        return replace(described, facts=facts)

    @property
    def scale_words(self) -> str:
        return "linear" if self.scale.knee is None else "log"

    def _in_scores(self, wiring: Wiring) -> Wiring:
        tables, last = wiring.flat.tables.copy(), wiring.flat.table_start[-2]
        tables[last:] = self._lowest + self._span * tables[last:]
        return replace(wiring, flat=wiring.flat._replace(tables=tables))

    def _by_level(self, codes: Codes, number: int, levels: int) -> Floats:
        is_it = np.arange(codes.shape[1]) == number
        return np.array([self.means(np.where(is_it, level, codes)) for level in range(levels)])
