"""What noisy trials say about a hidden tree."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ppltrees.base.arguments import fraction
from ppltrees.base.arrays import Bits, Floats
from ppltrees.base.description import Description
from ppltrees.base.result import Result
from ppltrees.scm.trees.propagation import FlatTree
from ppltrees.scm.trees.settings import Settings, as_frame, settings_matrix
from ppltrees.scm.trees.tree import CausalTree
from ppltrees.trees.noisy.adequacy import Adequacy, check_adequacy
from ppltrees.trees.noisy.draws import average_effects, inputs_read, inputs_under, rate_blocks, rates_of, spread
from ppltrees.trees.noisy.prior import as_prior
from ppltrees.trees.noisy.trials import Trials

# An input is called a cause above the first posterior probability, and idle below the second.
SURE, DOUBTED = 0.9, 0.25
SETTINGS_WATCHED = 32


@dataclass(frozen=True, repr=False, eq=False)
class TreePosterior(Result[CausalTree]):
    """Draws of a tree's structure and tables, chain after chain, and the single best `tree`.

    `history` pairs the trials spent with the uncertainty then, for a study.
    """

    kind = "tree-posterior"
    tree: CausalTree
    draws: tuple[FlatTree, ...]
    chains: int
    sampler: str
    trials: Trials
    history: tuple[tuple[int, float], ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def problems(self) -> tuple[str, ...]:
        return ("No tree fits the trials.",) if self.adequate is False else ()

    @property
    def best_model(self) -> CausalTree:
        return self.tree.doubted(self.problems)

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.trials.inputs

    @property
    def skipped(self) -> int:
        return self.trials.skipped

    @property
    def adequate(self) -> bool | None:
        """False when no tree fits, and None when the trials are too few to tell."""
        return self._adequacy.adequate

    @property
    def captured(self) -> float | None:
        """The tree's share of the explainable variation in held-out trials."""
        return self._adequacy.captured

    @cached_property
    def relevance(self) -> pd.Series[float]:
        """The posterior probability that each input matters. It is NaN for an untested one."""
        probabilities, varied = np.full(len(self.inputs), np.nan), self.trials.varied
        probabilities[varied] = inputs_read(self.draws).mean(axis=0)[varied]
        return pd.Series(probabilities, index=pd.Index(self.inputs, name="input"), name="relevance")

    @property
    def causes(self) -> tuple[str, ...]:
        return tuple(self.relevance.index[self.relevance >= SURE])

    @property
    def idle_inputs(self) -> tuple[str, ...]:
        """The inputs that were tried both ways and seem to do nothing. None is cleared until the outcome has varied."""
        return tuple(self.relevance.index[self.relevance <= DOUBTED]) if self.trials.rarer else ()

    @property
    def untested_inputs(self) -> tuple[str, ...]:
        """The inputs that had the same value in every trial."""
        return tuple(self.relevance.index[self.relevance.isna()])

    @property
    def undecided_inputs(self) -> tuple[str, ...]:
        settled = {*self.causes, *self.idle_inputs, *self.untested_inputs}
        return tuple(name for name in self.inputs if name not in settled)

    @cached_property
    def support(self) -> Mapping[frozenset[str], float]:
        """The posterior probability that exactly these inputs feed one gate, for each set that was drawn."""
        seen = Counter(under for tree in self.draws for under in dict.fromkeys(inputs_under(tree)) if under)
        return {frozenset(self.inputs[node] for node in under): n / len(self.draws) for under, n in seen.most_common()}

    @cached_property
    def uncertainty(self) -> float:
        """The posterior standard deviation of P(outcome), as a root mean square over the settings."""
        return self.history[-1][1] if self.history else spread(rates_of(self.draws, self.watched_settings(1024)))

    @cached_property
    def r_hat(self) -> float:
        """Split R-hat of the predictions, pooled over settings. Near 1, the chains agree."""
        rates = rates_of(self.draws, self.watched_settings(256)).reshape(
            self.chains, len(self.draws) // self.chains, -1
        )
        half = rates.shape[1] // 2
        halves = np.concatenate([rates[:, :half], rates[:, -half:]])
        within, between = halves.var(axis=1, ddof=1).mean(), halves.mean(axis=1).var(axis=0, ddof=1).mean()
        return float(np.sqrt((half - 1) / half + between / within)) if within else 1.0

    def predict(self, frame: Settings) -> Floats:
        """The posterior mean of P(outcome | do(row)). Columns are matched by name, and others are ignored."""
        blocks = rate_blocks(self.draws, settings_matrix(frame, self.inputs))
        return np.concatenate([rates.mean(axis=0) for _, rates in blocks])

    def interval(self, frame: Settings, prob: float = 0.9) -> pd.DataFrame:
        """Central credible intervals for `predict`. A row that switches an untested input gets 0 to 1."""
        tail, table = (1 - fraction("prob", prob)) / 2, as_frame(frame)
        settings = settings_matrix(table, self.inputs)
        blocks = rate_blocks(self.draws, settings)
        ends = np.concatenate([np.quantile(rates, [tail, 1 - tail], axis=0).T for _, rates in blocks])
        unknown = self.relevance.isna().to_numpy() & (inputs_read(self.draws).max(axis=0) == 0)
        ends[(settings != self.trials.settings[0])[:, unknown].any(axis=1)] = 0.0, 1.0
        return pd.DataFrame(ends, index=table.index, columns=["lower", "upper"])

    def effects(self, prob: float = 0.9) -> pd.DataFrame:
        """Each input's relevance, and its effect on P(outcome) while the others are on half of the time."""
        tail, effects = (1 - fraction("prob", prob)) / 2, average_effects(self.draws)
        lower, upper = np.quantile(effects, [tail, 1 - tail], axis=0)
        table = pd.DataFrame(
            {"relevance": self.relevance, "effect": effects.mean(axis=0), "lower": lower, "upper": upper}
        )
        return table.where(self.relevance.notna(), axis=0)

    def model(self, prior: object = None) -> Callable[[], Any]:
        """The Pyro model of these trials under the structure of `tree`, with `prior` on its tables."""
        from ppltrees.trees.noisy.pyro_model import TreeModel

        return TreeModel(self.tree, self.trials, as_prior(prior))

    def to_arviz(self, frame: Settings | None = None) -> Any:
        """Draws for ArviZ. `prediction` is P(outcome) at the rows of `frame`, by default some of those tried."""
        from ppltrees.trees.noisy.arviz_export import to_arviz

        watched = self.watched_settings(SETTINGS_WATCHED) if frame is None else settings_matrix(frame, self.inputs)
        return to_arviz(self.draws, self.chains, self.trials, watched)

    def watched_settings(self, most: int) -> Bits:
        """Up to `most` of the settings tried, the same ones at every call."""
        settings = self.trials.pooled.settings
        return settings[np.sort(np.random.default_rng(0).permutation(len(settings))[:most])]

    def sections(self) -> Description:
        from ppltrees.trees.noisy.summary import describe

        return describe(self)

    @cached_property
    def _adequacy(self) -> Adequacy:
        return check_adequacy(self.draws, self.trials)
