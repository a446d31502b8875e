"""The JSON document of a posterior over trees: its draws, its best tree and the trials behind them."""

from __future__ import annotations

from typing import Annotated, Literal

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt

from ppltrees.base.errors import InputError
from ppltrees.formats.documents import Document, NetworkRecord, Record
from ppltrees.scm.trees.propagation import FlatTree, flat_tree
from ppltrees.scm.trees.tree import CausalTree
from ppltrees.studies.journal import Count
from ppltrees.trees.noisy.posterior import TreePosterior
from ppltrees.trees.noisy.trials import Trials, bitstrings, from_bitstrings

Bitstring = Annotated[str, Field(pattern="^[01]+$")]


class DrawRecord(Record):
    """Gates in causal order. Nodes are numbered inputs first, and a table lists P(on), the last parent fastest."""

    parents: list[list[NonNegativeInt]]
    tables: list[list[Annotated[float, Field(ge=0, le=1)]]]

    @classmethod
    def of(cls, tree: FlatTree) -> DrawRecord:
        return cls(
            parents=[each.tolist() for each in np.split(tree.parents, tree.parent_start[1:-1])],
            tables=[each.tolist() for each in np.split(tree.tables.clip(0, 1), tree.table_start[1:-1])],
        )

    def restore(self, inputs: int) -> FlatTree:
        sized = [len(table) for table in self.tables] == [2 ** len(parents) for parents in self.parents]
        ordered = all(parent < inputs + gate for gate, parents in enumerate(self.parents) for parent in parents)
        if not (self.parents and sized and ordered):
            raise InputError("a draw's gates are out of order, or its tables have the wrong size")
        return flat_tree(inputs, self.parents, [np.array(table) for table in self.tables])


class TreePosteriorDocument(Document):
    kind: Literal["tree-posterior"] = "tree-posterior"
    tree: NetworkRecord
    outcome: str
    sampler: str
    chains: PositiveInt
    history: list[tuple[int, float]]
    notes: list[str]
    skipped: NonNegativeInt
    settings: list[Bitstring]
    failures: list[Count]
    trials: list[Count]
    draws: list[DrawRecord]

    @classmethod
    def of(cls, posterior: TreePosterior, rows: bool) -> TreePosteriorDocument:
        trials = posterior.trials
        return cls(
            tree=NetworkRecord.of(posterior.tree),
            outcome=trials.outcome,
            sampler=posterior.sampler,
            chains=posterior.chains,
            history=list(posterior.history),
            notes=list(posterior.notes),
            skipped=trials.skipped,
            settings=bitstrings(trials.settings),
            failures=trials.failures.tolist(),
            trials=trials.counts.tolist(),
            draws=[DrawRecord.of(tree) for tree in posterior.draws],
        )

    def restore(self) -> TreePosterior:
        tree, failures, counts = self.tree.restore(), np.array(self.failures), np.array(self.trials)
        if not isinstance(tree, CausalTree):
            raise InputError("its tree has no target")
        inputs = len(tree.inputs)
        if set(map(len, self.settings)) != {inputs} or not len(self.settings) == len(failures) == len(counts):
            raise InputError("its settings do not match its inputs, failures and trials")
        if (failures > counts).any() or not counts.all():
            raise InputError("it has a row with no trials, or with more failures than trials")
        if len(self.draws) < 4 * self.chains or len(self.draws) % self.chains:
            raise InputError(f"its {len(self.draws)} draws do not make {self.chains} equal chains")
        trials = Trials(
            tree.inputs, self.outcome, from_bitstrings(self.settings, inputs), failures, counts, self.skipped
        )
        draws = tuple(draw.restore(inputs) for draw in self.draws)
        return TreePosterior(tree, draws, self.chains, self.sampler, trials, tuple(self.history), tuple(self.notes))
