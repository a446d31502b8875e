"""The JSON document of what `learn_tree` found, with every answer that it paid for."""

from __future__ import annotations

from dataclasses import fields
from typing import Literal

import numpy as np
import pandas as pd

from ppltrees.base.errors import InputError
from ppltrees.formats.documents import Document, NetworkRecord
from ppltrees.scm.trees.tree import CausalTree
from ppltrees.trees.exact.result import LearnedTree

_PLAIN_FIELDS = [each.name for each in fields(LearnedTree) if each.name not in ("tree", "answers", "history")]


class LearnedTreeDocument(Document):
    """Each of `settings` has a character, 0 or 1, for each of the tree's inputs."""

    kind: Literal["learned-tree"] = "learned-tree"
    tree: NetworkRecord
    method: str
    structure_given: bool
    queries: int
    verified: bool
    epsilon: float
    delta: float
    distribution: str
    checks: int
    tolerance: float
    error: float
    error_measured_on: str
    out_of_queries: bool
    settings: list[str]
    answers: list[float]
    history: list[tuple[int, float]]

    @classmethod
    def of(cls, found: LearnedTree, rows: bool) -> LearnedTreeDocument:
        characters = found.answers[list(found.tree.inputs)].to_numpy(np.uint8) + ord("0")
        return cls(
            tree=NetworkRecord.of(found.tree),
            settings=[row.tobytes().decode() for row in characters],
            answers=found.answers.iloc[:, -1].tolist(),
            history=list(found.history.itertuples(index=False, name=None)),
            **{name: getattr(found, name) for name in _PLAIN_FIELDS},
        )

    def restore(self) -> LearnedTree:
        tree = self.tree.restore()
        if not isinstance(tree, CausalTree):
            raise InputError("its tree has no target")
        whole = all(len(row) == len(tree.inputs) and not row.strip("01") for row in self.settings)
        if not whole or len(self.settings) != len(self.answers) or not self.answers:
            raise InputError("its settings do not match its inputs and answers")
        bits = np.frombuffer("".join(self.settings).encode(), np.int8).reshape(len(self.settings), -1) - ord("0")
        answers = pd.DataFrame(bits, columns=tree.inputs)
        answers[tree.target] = self.answers
        history = pd.DataFrame(self.history, columns=["queries", "mean_error"])
        plain = {name: getattr(self, name) for name in _PLAIN_FIELDS}
        return LearnedTree(tree=tree, answers=answers, history=history, **plain)
