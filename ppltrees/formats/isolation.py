"""The JSON document of what `isolate` found. The command line may hold secrets, so it is left out."""

from __future__ import annotations

from typing import Literal

import pandas as pd

from ppltrees.base.errors import InputError
from ppltrees.formats.documents import Document, DomainRecord, StoredState
from ppltrees.studies.sheets import COUNTS
from ppltrees.studies.space import Space
from ppltrees.trees.isolate.result import Isolation

Setting = dict[str, StoredState]


class IsolationDocument(Document):
    """Settings are stored as a journal stores them. Each of `trials` is a setting, its failures and its trials."""

    kind: Literal["isolation"] = "isolation"
    inputs: list[DomainRecord]
    failing: str
    passing: str
    trials: list[tuple[str, int, int]] | None
    cause: Setting
    confidence: float
    runs: int
    failure_rate: float
    background: float
    outlives_removal: bool | None
    outcome: str
    rivals: tuple[tuple[Setting, float], ...]
    history: tuple[tuple[int, float], ...]
    answer: tuple[str, ...]
    doubts: tuple[str, ...]
    notes: tuple[str, ...]

    @classmethod
    def of(cls, found: Isolation, rows: bool) -> IsolationDocument:
        space, trials = Space.of(found.inputs), None
        if rows and found.trials is not None:
            trials = list(zip(space.store(found.trials), *found.trials.iloc[:, -2:].T.to_numpy().tolist(), strict=True))
        return cls.model_validate(
            {
                "inputs": [DomainRecord.fields_of(*each) for each in found.inputs.items()],
                "failing": space.store(found.failing)[0],
                "passing": space.store(found.passing)[0],
                "trials": trials,
                **{name: getattr(found, name) for name in _PLAIN_FIELDS},
            }
        )

    def restore(self) -> Isolation:
        space = Space.of({each.name: each.domain for each in self.inputs})
        stored = [setting for setting, _, _ in self.trials or ()]
        causes = [pair for cause, _ in ((self.cause, 0), *self.rivals) for pair in cause.items()]
        known = all(name in space.by_name and level in (space.by_name[name].states or ()) for name, level in causes)
        if not (known and all(map(space.holds, [self.failing, self.passing, *stored]))):
            raise InputError("its settings do not match its inputs")
        failing, passing = space.stored_settings([self.failing, self.passing])
        trials = None
        if self.trials is not None:
            outcomes = pd.DataFrame([each[1:] for each in self.trials], columns=[self.outcome, COUNTS])
            trials = pd.concat([space.stored_frame(stored), outcomes], axis=1)
        plain = {name: getattr(self, name) for name in _PLAIN_FIELDS}
        return Isolation(inputs=space.by_name, failing=failing, passing=passing, trials=trials, **plain)


_PLAIN_FIELDS = list(IsolationDocument.model_fields)[list(IsolationDocument.model_fields).index("cause") :]
