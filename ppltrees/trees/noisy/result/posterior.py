"""What noisy trials say about a hidden tree."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from ppltrees.base.arguments import fraction, whole_number
from ppltrees.base.arrays import Bools, Floats, Ints
from ppltrees.base.description import Description
from ppltrees.base.errors import InputError, listed
from ppltrees.base.result import Result, warn_of
from ppltrees.scm.domain import NUMBERS, Domain
from ppltrees.scm.draws import Draw
from ppltrees.scm.queries.posterior import PosteriorQuestions
from ppltrees.scm.trees.settings import Settings, as_frame
from ppltrees.scm.trees.tree import CausalTree
from ppltrees.trees.noisy.model.outcome import OutcomeModel
from ppltrees.trees.noisy.model.trials import Trials
from ppltrees.trees.noisy.prior import as_prior
from ppltrees.trees.noisy.result import summary
from ppltrees.trees.noisy.result.arviz_export import to_arviz
from ppltrees.trees.noisy.result.contenders import sign_of
from ppltrees.trees.noisy.result.effects import average_effects, balanced_settings
from ppltrees.trees.noisy.result.examine import SETTINGS_WATCHED
from ppltrees.trees.noisy.result.findings import Findings, watched_settings
from ppltrees.trees.noisy.result.networks import drawn_models, outcome_domain

# A measured input may pass the range that was tried by this share of it before the trials say nothing.
REACH = 0.1


@dataclass(frozen=True, repr=False, eq=False)
class TreePosterior(Result[CausalTree], PosteriorQuestions):
    """A posterior over causal trees for a pass-or-fail or a numeric outcome, from `fit_tree`, `explore` or a `Study`.

    `trials` is None if it was saved without its rows. `history` pairs a study's trials spent with its uncertainty.
    If the system changed during a study, `tree` and all predictions are for its end, and `over_time` has the rest.
    """

    kind = "tree-posterior"
    outcome: OutcomeModel
    typical_tree: CausalTree
    findings: Findings
    chains: int
    sampler: str
    trials: Trials | None
    over_time: CausalTree | None = None
    history: tuple[tuple[int, float], ...] = ()
    notes: tuple[str, ...] = ()
    stored_effects: Floats | None = None

    @cached_property
    def problems(self) -> tuple[str, ...]:
        return summary.problems(self.outcome, self.findings)

    @cached_property
    def tree(self) -> CausalTree:
        """The most typical structure, with its mean tables. It carries the problems, and has no remainder."""
        return self.typical_tree.doubted(self.problems)

    @property
    def best_model(self) -> CausalTree:
        return self.tree

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.outcome.space.names

    @property
    def skipped(self) -> int:
        return self.findings.skipped

    @property
    def adequate(self) -> bool | None:
        """False when no tree fits, and None when the trials are too few to tell."""
        return self.findings.adequate

    @property
    def captured(self) -> float | None:
        """The trees' share of the explainable variation in held-out trials. The remainder has the rest."""
        return self.findings.captured

    @property
    def uncertainty(self) -> float:
        """The posterior standard deviation of the outcome's mean, as a root mean square over the settings."""
        return self.findings.uncertainty

    @property
    def r_hat(self) -> float:
        """The worst split R-hat among the predictions that are watched. Near 1, the chains agree."""
        return self.findings.diagnostics.r_hat

    @property
    def changed_at(self) -> tuple[int, ...]:
        """The runs of a study near which the system itself changed, or began to."""
        return tuple(change.first for change in self.findings.changes)

    @property
    def witness(self) -> dict[str, Any] | None:
        """A study's worst setting, or its best if it had a goal: one that was run, and did what is said of it."""
        return summary.witness_setting(self.outcome, self.findings)

    @cached_property
    def relevance(self) -> pd.Series[float]:
        """The posterior probability that each input is in the tree. It is NaN for an untested one."""
        return pd.Series(self.findings.relevance(self.outcome), pd.Index(self.inputs, name="input"), name="relevance")

    @property
    def causes(self) -> tuple[str, ...]:
        """The inputs with a relevance of at least 0.9, without which the trials cannot be fitted."""
        return self.findings.verdicts(self.outcome)["causes"]

    @property
    def idle_inputs(self) -> tuple[str, ...]:
        """The inputs that had every chance to show an effect, and did not."""
        return self.findings.verdicts(self.outcome)["idle"]

    @property
    def untested_inputs(self) -> tuple[str, ...]:
        """The inputs that had the same value in every trial."""
        return self.findings.verdicts(self.outcome)["untested"]

    @property
    def undecided_inputs(self) -> tuple[str, ...]:
        """The inputs that are neither shown to matter nor cleared."""
        return self.findings.verdicts(self.outcome)["undecided"]

    @cached_property
    def support(self) -> Mapping[frozenset[str], float]:
        """The posterior probability that exactly these inputs feed one gate, for each set that was drawn."""
        names = self.over_time.inputs if self.over_time else (*self.inputs, None)
        sets = (
            {frozenset(filter(None, (names[at] for at in under))) for under in each}
            for each in self.outcome.trees.subtrees
        )
        seen = Counter(under for each in sets for under in sorted(each, key=sorted) if under)
        return {under: count / len(self.outcome) for under, count in seen.most_common()}

    def predict(self, frame: Settings) -> Floats:
        """P(outcome | do(row)), or a number's mean. Columns are matched by name, and others are ignored."""
        codes = self.outcome.space.encode(frame)
        warn_of(self.problems)
        return self.outcome.predict(codes)

    def interval(self, frame: Any, *others: Any, observed: bool = False, **options: Any) -> pd.DataFrame:  # type: ignore[override]
        """`interval(frame, prob=0.9)`: central credible intervals for `predict` or, if `observed`, for a new outcome.

        A row with a level that was never tried gets the outcome's whole range. With a variable's name in place of a
        frame, it is `interval(variable, do, given, prob)`, for the answer of `query`.
        """
        if isinstance(frame, str) or (isinstance(frame, list | tuple) and frame and isinstance(frame[0], str)):
            return super().interval(frame, *others, **options)
        ends = self._interval(as_frame(frame), observed, *others, **options)
        warn_of(self.problems)
        return ends

    def effects(self, prob: float = 0.9) -> pd.DataFrame:
        """Each input's relevance, and its average effect while the others take their levels at random.

        With levels, the effect is between the two that differ most.
        """
        table = self._effect_table(prob)
        warn_of(self.problems)
        return table

    def best(self, goal: str, count: int = 5, *, among: Settings | None = None, prob: float = 0.9) -> pd.DataFrame:
        """The allowed settings at which the outcome is expected to be "lowest" or "highest", the best first.

        Each has its `estimate`, `lower` and `upper`, and its `chance` of being the best. A study knows its rules. From
        a table they are guessed, unless `among` lists the settings to choose from.
        """
        sign, space = sign_of(goal), self.outcome.space
        codes = (
            np.array(self.findings.contenders, space.dtype).reshape(-1, len(space))
            if among is None
            else space.encode(among)
        )
        estimates = self.outcome.predict(codes)
        # The chances are among the few hundred that could be best.
        order = np.argsort(-sign * estimates, kind="stable")[: max(whole_number("count", count, 1), 256)]
        draws = sign * self.outcome.outputs(codes[order])
        chances = (draws >= draws.max(axis=1, keepdims=True, initial=-np.inf) - 1e-9).mean(axis=0)
        settings = (
            space.decode(codes[order])
            if among is None
            else as_frame(among).iloc[order][space.columns_in(as_frame(among))]
        )
        ends = self._interval(settings, False, prob).to_numpy()
        figures = {"estimate": estimates[order], "lower": ends[:, 0], "upper": ends[:, 1], "chance": chances}
        warn_of(self.problems)
        return settings.assign(**{name + "_" * (name in settings): each for name, each in figures.items()}).head(count)

    def model(self, n: Any = None, *, prior: object = None, condition: str | None = None) -> Any:
        """The posterior as a Pyro model of one new trial, or of `n`, with a site for each input and for the outcome.

        Given a prior instead, it returns the Pyro model of the trials, with this prior on the tables of `tree`.
        """
        if prior is None and (n is None or isinstance(n, Integral)):
            return super().model(n, condition=condition)  # type: ignore[arg-type]
        from ppltrees.trees.noisy.result.pyro_model import TreeModel

        if self.trials is None:
            raise InputError("this posterior was saved without its trials; save it with rows=True to model them again")
        return TreeModel(self.typical_tree, self.trials, as_prior(n if prior is None else prior))

    def to_arviz(self, frame: Settings | None = None) -> Any:
        """Draws for ArviZ. `prediction` is at the rows of `frame`, by default the settings that `r_hat` watches."""
        if frame is not None:
            watched = self.outcome.space.encode(frame)
        elif self.trials is None:
            watched = balanced_settings(self.findings.seen, SETTINGS_WATCHED)
        else:
            watched = watched_settings(self.trials, SETTINGS_WATCHED)
        return to_arviz(self.outcome, self.chains, self.effects_by_draw, watched, self.trials)

    def sections(self) -> Description:
        shown, effects = self.over_time or self.typical_tree, self._effect_table(0.9)
        return summary.describe(self.outcome, self.findings, shown, self.support, effects, self.notes)

    # What the shared questions need.

    @cached_property
    def variable_domains(self) -> Mapping[str, Domain]:
        return {**self.outcome.space.by_name, self.outcome.name: outcome_domain(self.outcome)}

    @property
    def chain_count(self) -> int:
        return self.chains

    def model_draws(self, intervened: frozenset[str], condition: str | None) -> Sequence[Draw]:
        return self._drawn_models

    def doubts(self, intervened: Collection[str], asked: Collection[str]) -> tuple[str, ...]:
        untested = [name for name in self.untested_inputs if name in intervened]
        return (f"The trials never varied {listed(untested)}, so they say nothing of setting it.",) * bool(untested)

    def remarks(self, intervened: Collection[str], asked: Collection[str]) -> tuple[str, ...]:
        is_open = any(self.relevance[name] > 0 for name in self.inputs if name not in intervened)
        return ("Inputs that are neither set nor given take each of their levels alike.",) * is_open

    @cached_property
    def _drawn_models(self) -> list[Draw]:
        return drawn_models(self.outcome, self.findings.seen)

    @cached_property
    def effects_by_draw(self) -> Floats:
        """(draws, inputs): what `effects` sums up. A file stores them, since they take a second to work out."""
        return average_effects(self.outcome, self.findings.seen) if self.stored_effects is None else self.stored_effects

    def _effect_table(self, prob: float) -> pd.DataFrame:
        tail, draws = (1 - fraction("prob", prob)) / 2, self.effects_by_draw
        lower, upper = np.quantile(draws, [tail, 1 - tail], axis=0)
        table = pd.DataFrame(
            {"relevance": self.relevance, "effect": draws.mean(axis=0), "lower": lower, "upper": upper}
        )
        return table.where(self.relevance.notna(), axis=0)

    def _interval(self, frame: pd.DataFrame, observed: bool, prob: float = 0.9) -> pd.DataFrame:
        codes = self.outcome.space.encode(frame)
        ends = self.outcome.interval(codes, fraction("prob", prob), observed)
        ends[self._is_uncharted(frame, codes)] = (0.0, 1.0) if self.outcome.noise is None else (-np.inf, np.inf)
        return pd.DataFrame(ends, index=frame.index, columns=["lower", "upper"])

    def _is_uncharted(self, frame: pd.DataFrame, codes: Ints) -> Bools:
        """The rows with a level that was never tried, unless it lies between two that were or a given tree has it."""
        space, is_uncharted = self.outcome.space, np.zeros(len(codes), bool)
        for input, (domain, column) in enumerate(zip(space.domains, space.columns_in(frame), strict=True)):
            seen = self.findings.seen[input]
            if len(seen) == 1 and self.outcome.trees.uses[:, input].any():
                continue
            if domain.cuts:
                numbers, least, most = (
                    NUMBERS.encode(frame[column]),
                    min(domain.numbers or ()),
                    max(domain.numbers or ()),
                )
                is_uncharted |= np.abs(numbers - (least + most) / 2) > (0.5 + REACH) * (most - least)
            elif len(seen) < domain.size:
                is_uncharted |= ~np.isin(codes[:, input], range(seen[0], seen[-1] + 1) if domain.ordered else seen)
        return is_uncharted
