"""The paper's EXP oracle: a black box whose answers are validated, remembered and counted."""

import math
from collections.abc import Callable, Iterable, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ppltrees.base.arrays import Bits, Floats, Ints
from ppltrees.base.errors import InputError, OracleError
from ppltrees.scm.domain import SPELLINGS
from ppltrees.scm.network import Network
from ppltrees.scm.trees.settings import settings_matrix
from ppltrees.scm.trees.tree import CausalTree
from ppltrees.trees.exact.precision import Precision

Box = Callable[[dict[str, int]], Any]

# pgmpy takes about a second a query at a thousand inputs, so larger trees answer by our own propagation.
MOST_PGMPY_INPUTS = 32
MOST_INPUTS_SHOWN = 40
# Rounding may carry a true probability this far past 0 or 1, or from its own repeat.
ARITHMETIC_SLACK = 1e-6
# Experiments that are run again when a box may be random, and when answers come from an earlier run.
REPEATS, RECHECKED = 12, 4


class OutOfQueries(Exception):
    """The learner asked for an experiment that the budget does not allow."""


class Oracle:
    """Answers are numbered in the order received. `remembered` answers from an earlier run spare the box."""

    def __init__(self, box: Box, inputs: Sequence[str], budget: int, precision: Precision) -> None:
        self.inputs, self.budget, self.precision = tuple(inputs), budget, precision
        self.remembered: dict[bytes, float] = {}
        self._box, self._gave_a_fraction = box, False
        self._numbers: dict[bytes, int] = {}
        self._words = np.empty((64, -(-len(inputs) // 64)), dtype=np.uint64)
        self._answers = np.empty(64)

    def __len__(self) -> int:
        return len(self._numbers)

    @property
    def answers(self) -> Floats:
        return self._answers[: len(self)]

    def settings(self, numbers: Ints | Sequence[int] | slice = slice(None)) -> Bits:
        return np.unpackbits(self._words[: len(self)][numbers].view(np.uint8), axis=1, count=len(self.inputs))

    def key(self, setting: Bits) -> bytes:
        return np.packbits(setting).tobytes().ljust(8 * self._words.shape[1], b"\0")

    def known_number(self, setting: Bits) -> int:
        """The number of this setting's answer, or -1 if it has not been asked."""
        return self._numbers.get(self.key(setting), -1)

    def number(self, setting: Bits) -> int:
        """The number of this setting's answer, running the experiment if it is new."""
        key = self.key(setting)
        if key not in self._numbers:
            count = len(self)
            if count >= self.budget:
                raise OutOfQueries
            answer = self.remembered[key] if key in self.remembered else self._run(setting)
            if count == len(self._answers):
                self._words, self._answers = np.tile(self._words, (2, 1)), np.tile(self._answers, 2)
            self._words[count], self._answers[count] = np.frombuffer(key, dtype=np.uint64), answer
            self.precision.see(answer)
            self._numbers[key] = count
            if 0 < answer < 1 and not self._gave_a_fraction:
                self._gave_a_fraction = True
                self.repeat([] if key in self.remembered else [count])
        return self._numbers[key]

    def ask(self, setting: Bits) -> float:
        number = self.number(setting)
        return float(self._answers[number])

    def matching(self, setting: Bits, among: Bits) -> Ints:
        """The numbers of the answers whose settings equal `setting` on the inputs marked in `among`."""
        wanted, mask = (np.frombuffer(self.key(each), dtype=np.uint64) for each in (setting, among))
        return np.flatnonzero(~((self._words[: len(self)] ^ wanted) & mask).any(axis=1))

    def repeat(self, numbers: Iterable[int]) -> None:
        """Run experiments again, which is not counted, to find out whether the box is random."""
        for number in numbers:
            setting, first = self.settings([number])[0], self._answers[number]
            second = self._run(setting)
            if abs(second - first) > max(self.precision.tolerance, ARITHMETIC_SLACK * first):
                raise OracleError(
                    f"the oracle answered {first:.10g} and then {second:.10g} for {self._shown(setting)}. "
                    "learn_tree needs exact probabilities; for random outcomes use explore"
                )
            self.precision.allow(abs(second - first))

    def repeat_if_all_or_nothing(self) -> None:
        """Answers of only 0 and 1 may be a flaky box's draws. Repeat both kinds, those with most inputs on first."""
        if not self._gave_a_fraction:
            fullest = np.argsort(-self.settings().sum(axis=1, dtype=np.int64), kind="stable")
            kinds = [each for each in (fullest[self.answers[fullest] == value] for value in (1, 0)) if len(each)]
            turns = np.concatenate([np.resize(each, REPEATS // len(kinds)) for each in kinds])
            self.repeat(turns[: self.budget - len(self)].tolist())

    def remember(self, settings: Bits, answers: Floats) -> None:
        """Take over the answers of an earlier run, if a few from lowest to highest show that the box is the same."""
        ranks = np.unique(np.linspace(0, len(answers) - 1, min(len(answers), RECHECKED)).astype(int))
        for row in np.argsort(answers, kind="stable")[ranks]:
            if abs((now := self._run(settings[row])) - answers[row]) > ARITHMETIC_SLACK * answers.max():
                raise InputError(
                    f"the earlier answers are from another oracle: for {self._shown(settings[row])} "
                    f"they have {answers[row]:.10g}, and it now gives {now:.10g}"
                )
        self.remembered = dict(zip(map(self.key, settings), answers.tolist(), strict=True))

    def frame(self, target: str) -> pd.DataFrame:
        """Every experiment paid for, in this run or an earlier one, with its answer in the last column."""
        spare = {key: answer for key, answer in self.remembered.items() if key not in self._numbers}
        packed = np.frombuffer(b"".join([*self._numbers, *spare]), np.uint8).reshape(-1, 8 * self._words.shape[1])
        frame = pd.DataFrame(np.unpackbits(packed, axis=1, count=len(self.inputs)).view(np.int8), columns=self.inputs)
        frame[target] = [*self.answers, *spare.values()]
        return frame

    def _run(self, setting: Bits) -> float:
        try:
            answer = self._box(dict(zip(self.inputs, setting.tolist(), strict=True)))
        except (Exception, SystemExit) as error:
            raise OracleError(f"the oracle raised {error!r} for {self._shown(setting)}") from error
        if hasattr(answer, "item") and math.prod(answer.shape) == 1:  # A NumPy, pandas or torch scalar.
            answer = answer.item()
        if not isinstance(answer, Real) or not -ARITHMETIC_SLACK <= float(answer) <= 1 + ARITHMETIC_SLACK:
            raise OracleError(
                f"the oracle returned {repr(answer)[:60]} for {self._shown(setting)}, not a probability from 0 to 1"
            )
        return min(1.0, max(0.0, float(answer)))

    def _shown(self, setting: Bits) -> str:
        if len(self.inputs) <= MOST_INPUTS_SHOWN:
            return str(dict(zip(self.inputs, setting.tolist(), strict=True)))
        rare = int(2 * setting.sum() <= len(setting))
        names = [name for name, value in zip(self.inputs, setting, strict=True) if value == rare]
        return f"{dict.fromkeys(names, rare)} with all other inputs {1 - rare}"


def model_box(model: Network, inputs: Sequence[str], target: str | None) -> Box:
    """P(target is on | do(inputs)) in a model whose inputs and target have two states each."""
    if target is None:
        if not isinstance(model, CausalTree):
            raise InputError("this model is not a tree, so name its outcome with target")
        target = model.target
    if target in inputs:
        raise InputError(f"{target!r} cannot be both an input and the target")
    on = {name: _on_state(model, name) for name in (*inputs, target)}
    whole_tree = isinstance(model, CausalTree) and target == model.target and set(inputs) == set(model.inputs)
    if isinstance(model, CausalTree) and whole_tree and len(inputs) > MOST_PGMPY_INPUTS:
        return lambda setting: model.wiring.predict(settings_matrix(setting, model.domains))[0]
    from ppltrees.scm.queries.pgmpy_query import pgmpy_query

    query = pgmpy_query(model, target, inputs)
    return lambda setting: query({name: on[name] ^ (1 - value) for name, value in setting.items()})[on[target]]


def _on_state(model: Network, name: str) -> int:
    """The position of the state that reads as on (1, true, yes), or else of the second state."""
    states = model.variable(name).states
    if len(states) != 2:
        raise InputError(f"{name!r} has {len(states)} states, but a tree's inputs and target have two")
    first, second = (SPELLINGS.get(str(state).casefold()) for state in states)
    return 0 if first == 1 or second == 0 else 1
