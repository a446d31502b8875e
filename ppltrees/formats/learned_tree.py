"""The JSON document of what `learn_tree` found, with every answer that it paid for."""

from __future__ import annotations

from dataclasses import fields
from typing import Literal

import pandas as pd

from ppltrees.base.errors import InputError
from ppltrees.formats.documents import Document, NetworkRecord
from ppltrees.scm.trees.settings import settings_frame
from ppltrees.scm.trees.tree import CausalTree
from ppltrees.studies.space import Space
from ppltrees.trees.exact.result import LearnedTree

_PLAIN_FIELDS = [each.name for each in fields(LearnedTree) if each.name not in ("tree", "answers", "history")]


class LearnedTreeDocument(Document):
    """Each of `settings` is stored as a journal stores it: the code of each of the tree's inputs."""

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
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, found: LearnedTree, rows: bool) -> LearnedTreeDocument:
        return cls(
            tree=NetworkRecord.of(found.tree),
            settings=list(map(str, Space.of(found.tree.domains).store(found.answers))),
            answers=found.answers.iloc[:, -1].tolist(),
            history=list(found.history.itertuples(index=False, name=None)),
            **{name: getattr(found, name) for name in _PLAIN_FIELDS},
        )

    def restore(self) -> LearnedTree:
        tree = self.tree.restore()
        if not isinstance(tree, CausalTree):
            raise InputError("its tree has no target")
        space = Space.of(tree.domains)
        if not all(map(space.holds, self.settings)) or len(self.settings) != len(self.answers) or not self.answers:
            raise InputError("its settings do not match its inputs and answers")
        settings = settings_frame(space.stored_codes(self.settings), space.by_name)
        answers = pd.concat([settings, pd.Series(self.answers, name=tree.target)], axis=1)
        history = pd.DataFrame(self.history, columns=["queries", "mean_error"])
        plain = {name: getattr(self, name) for name in _PLAIN_FIELDS}
        return LearnedTree(tree=tree, answers=answers, history=history, **plain)
