"""What the network reads of a batch of tables in each round, given its last guess."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from ppltrees.base.arrays import Bools, Floats
from ppltrees.base.threads import in_parallel
from ppltrees.crn.devices import on_device
from ppltrees.crn.relational import scales
from ppltrees.crn.relational.additive import statistics as fitted
from ppltrees.crn.relational.additive.regressions import Regressions
from ppltrees.crn.relational.counting import Counts
from ppltrees.crn.relational.inputs import Inputs

FIRST_COUNT_INPUTS, LATER_COUNT_INPUTS = 3 * scales.MEASURES + 2, scales.MEASURES + 3
PAIR_INPUTS, VARIABLE_INPUTS = fitted.PAIR_STATISTICS + 10, fitted.VARIABLE_STATISTICS + 9
CELL_INPUTS = fitted.CONDITION_STATISTICS + 10
# A pair is regressed as confounded above these log odds, a chance of 0.35. It costs little to be wrong.
LEAST_CONFOUNDED = math.log(0.35 / 0.65)
# Paths of up to 2**4 edges are looked for.
PATH_DOUBLINGS = 4


class Guess(NamedTuple):
    """Log odds: of (cause, effect), of confounded pairs, and of (condition, variable) not being as declared."""

    causes: torch.Tensor
    confounded: torch.Tensor
    misdeclared: torch.Tensor


class Regressed(NamedTuple):
    """Inputs for each pair, each variable, and each variable in each condition."""

    pairs: torch.Tensor
    variables: torch.Tensor
    cells: torch.Tensor


class Reading(NamedTuple):
    """`counts` is (tables, cause, effect, inputs)."""

    counts: torch.Tensor
    regressed: Regressed | None


class Reader:
    """The tables have equally many variables. Their conditions are padded to one number, and `real` marks their own."""

    def __init__(self, tables: Sequence[Inputs], regress: bool, device: torch.device) -> None:
        self.device, self.size = device, tables[0].size
        self._samples, self._counts = [table.sample for table in tables], Counts(tables)
        self._regressions = in_parallel(Regressions, self._samples) if regress else []
        self._continuous = np.array([sample.continuous for sample in self._samples])
        self._confoundable = np.array([table.confoundable for table in tables])
        self._soft = _padded([sample.soft for sample in self._samples])
        self._hard = _padded([sample.hard for sample in self._samples])
        self._log_size = math.log(self.size) - 3
        self.real = self._tensor(_padded([np.ones((len(sample.hard), 1, 1)) for sample in self._samples]))
        self.judged = on_device(_padded([sample.open_questions for sample in self._samples]), device)
        self.confoundable = on_device(self._confoundable, device)

    def first(self) -> Reading:
        """Before any guess: each pair alone."""
        marginal, regressed = self._counts.marginal, None
        if self._regressions:
            nothing = np.zeros((len(self._samples), self.size, self.size), dtype=bool)
            found = self._regress(nothing, nothing, self._soft)
            numeric = self._continuous[:, :, None] | self._continuous[:, None]
            marginal = np.where(numeric[:, None, ..., None], scales.as_marginal_counts(found), marginal)
            amounts = scales.pair_amounts(found, np.array([each.given_all_others() for each in self._regressions]))
            pairs = self._inputs(amounts, [numeric, nothing, nothing])
            regressed = Regressed(pairs, self._variables(found), self._cells(found, self._soft, 0.0))
        measures = scales.count_measures(on_device(marginal, self.device)).unbind(1)
        diagonal = torch.eye(self.size, device=self.device).expand(len(self._samples), -1, -1)[..., None]
        return Reading(torch.cat([*measures, diagonal, torch.full_like(diagonal, self._log_size)], -1), regressed)

    def given(self, guess: Guess, threshold: float, hinted: bool) -> Reading:
        """Given the causes that are more probable than `threshold`. `hinted` adds those that act only together."""
        odds, least = guess.causes.cpu().numpy(), math.log(threshold / (1 - threshold))
        odds = np.where(self._counts.silent_pairs, np.maximum(odds, 1), odds) if hinted else odds
        if self._regressions:
            counted, causes, regressed = self._counted_and_regressed(guess, odds, least)
        else:
            (counted, causes), regressed = self._counts.given(odds, least, np.zeros_like(self._soft)), None
        parents = self._tensor(causes)
        structure = torch.stack([parents, _long_paths(parents), guess.causes.sigmoid()], -1)
        return Reading(torch.cat([scales.count_measures(on_device(counted, self.device)), structure], -1), regressed)

    def _counted_and_regressed(self, guess: Guess, odds: Floats, least: float) -> tuple[Floats, Bools, Regressed]:
        causes, siblings = self._held(odds, least), self._held(guess.confounded.cpu().numpy(), LEAST_CONFOUNDED)
        shifted = self._soft | ((guess.misdeclared > 0).cpu().numpy() & ~self._hard)
        countable = ~(causes & self._continuous[:, :, None]).any(axis=1) & ~self._continuous
        counted, chosen = self._counts.given(np.where(causes & countable[:, None], odds, -np.inf), least, shifted)
        found = self._regress(causes, siblings, shifted)
        # Where a table cannot hold the family, its regression stands in for the counts.
        numeric = self._continuous[:, :, None] | (~countable | (chosen != causes).any(axis=1))[:, None]
        counted = np.where(numeric[..., None], scales.as_conditional_counts(found), counted)
        marks = [numeric, siblings, guess.confounded.sigmoid().cpu().numpy()]
        pairs = self._inputs(scales.pair_amounts(found, np.zeros(odds.shape)), marks)
        cells = self._cells(found, shifted, guess.misdeclared.sigmoid().cpu().numpy())
        return counted, causes, Regressed(pairs, self._variables(found), cells)

    def _held(self, log_odds: Floats, least: float) -> Bools:
        return np.array([each.held(own, least) for each, own in zip(self._regressions, log_odds, strict=True)])

    def _regress(self, causes: Bools, siblings: Bools, shifted: Bools) -> fitted.Statistics:
        def measured(at: int) -> fitted.Statistics:
            return self._regressions[at].measure(causes[at], siblings[at], shifted[at, : len(self._samples[at].hard)])

        pairs, conditions, variables = zip(*in_parallel(measured, range(len(self._samples))), strict=True)
        return fitted.Statistics(np.array(pairs), _padded(conditions), np.array(variables))

    def _variables(self, found: fitted.Statistics) -> torch.Tensor:
        traits = np.array([each.traits for each in self._regressions])
        line_features = np.array([each.layout.linear for each in self._regressions])
        set_shares = np.array([each.set_shares for each in self._regressions])
        marks = [self._continuous, self._confoundable, set_shares == 1, self._confoundable.any(axis=1, keepdims=True)]
        return self._inputs(scales.variable_amounts(found, traits, line_features, set_shares), marks)

    def _cells(self, found: fitted.Statistics, shifted: Bools, beliefs: Floats | float) -> torch.Tensor:
        unknown = _padded([sample.unknown[:, None] for sample in self._samples])
        anchored = _padded([np.arange(len(sample.hard))[:, None] == sample.anchors for sample in self._samples])
        has_targets = [each.any(axis=2, keepdims=True) for each in (self._hard, self._soft)]
        declared = [self._hard, self._soft, unknown, *has_targets, anchored]
        return self._inputs(found.conditions, [*declared, self._continuous[:, None], shifted, beliefs, self._log_size])

    def _inputs(self, amounts: Floats, marks: Sequence[Any]) -> torch.Tensor:
        """`amounts` on a log scale, then the `marks` as they are."""
        stacked = np.stack([np.broadcast_to(each, amounts.shape[:-1]) for each in marks], axis=-1)
        return torch.cat([scales.compressed(self._tensor(amounts)), self._tensor(stacked)], -1)

    def _tensor(self, array: NDArray[Any]) -> torch.Tensor:
        return on_device(array.astype(np.float32), self.device)


def _padded(by_condition: Sequence[NDArray[Any]]) -> NDArray[Any]:
    shape = len(by_condition), max(map(len, by_condition)), *by_condition[0].shape[1:]
    padded = np.zeros(shape, dtype=by_condition[0].dtype)
    for place, own in zip(padded, by_condition, strict=True):
        place[: len(own)] = own
    return padded


def _long_paths(parents: torch.Tensor) -> torch.Tensor:
    """1 where a path of two or more one-way edges runs from cause to effect, so that the reverse edge makes a cycle."""
    reach = one_way = parents * (1 - parents.mT)
    for _ in range(PATH_DOUBLINGS):
        reach = (reach + reach @ reach).clamp(max=1)
    return (one_way @ reach).clamp(max=1)
