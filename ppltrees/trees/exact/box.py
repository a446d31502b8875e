"""The black box itself: a function, a model or a command, run for one setting and checked."""

from __future__ import annotations

import math
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np

from ppltrees.base.errors import InputError, OracleError
from ppltrees.scm.domain import ON_OFF, SPELLINGS, Codes, Domain
from ppltrees.scm.network import Network
from ppltrees.scm.trees.numeric import NumericTree
from ppltrees.scm.trees.settings import Inputs, input_domains
from ppltrees.scm.trees.tree import CausalTree
from ppltrees.studies.command import Command
from ppltrees.studies.outcomes import SKIP, Counts, Outcome
from ppltrees.studies.runner import Runner
from ppltrees.studies.space import Space

Function = Callable[[dict[str, Any]], Any]
# From codes to an answer, or to SKIP.
Experiment = Callable[[Codes], Any]

# pgmpy takes about a second a query at a thousand inputs, so larger trees answer by our own propagation.
MOST_PGMPY_INPUTS = 32
# Rounding may carry a true probability this far past 0 or 1, or from its own repeat.
ARITHMETIC_SLACK = 1e-6
# An answer this far past 0 or 1 is a measurement. One that is only just past may be a probability gone wrong,
# and is refused unless a measurement follows within so many answers.
PLAINLY_A_NUMBER, PATIENCE = 1.0, 24
# Squares of larger answers overflow.
LARGEST_ANSWER = 1e150


class Box:
    """`numeric` is None until the answers show whether they are probabilities. A model's are known to be `exact`."""

    def __init__(self, experiment: Experiment, space: Space, numeric: bool | None, exact: bool = False) -> None:
        self.experiment, self.space, self.numeric, self.exact = experiment, space, numeric, exact
        self._complaint, self._patience = "", PATIENCE

    def __call__(self, codes: Codes) -> float | None:
        """None if the run was skipped."""
        answer = self.experiment(codes)
        return None if answer is SKIP else self.read(answer, codes)

    def read(self, answer: Any, codes: Codes) -> float:
        if (number := _as_number(answer)) is None:
            wanted = "a finite number" if self.numeric else "a probability from 0 to 1"
            raise OracleError(f"the oracle returned {answer!r:.60} for {self.shown(codes)}, not {wanted}")
        excess = abs(number - 0.5) - 0.5
        if self.numeric or (self.numeric is None and excess >= PLAINLY_A_NUMBER):
            self.numeric = True
            return number
        if excess > ARITHMETIC_SLACK and not self._complaint:
            self._complaint = f"the oracle returned {number!r} for {self.shown(codes)}, not a probability from 0 to 1"
        self._patience -= bool(self._complaint)
        if self.numeric is False or not self._patience:
            self.check_range()
        return number if excess > ARITHMETIC_SLACK else min(1.0, max(0.0, number))

    def check_range(self) -> None:
        if self._complaint and not self.numeric:
            raise OracleError(f"{self._complaint}; if it is a measurement, say numeric=True (--numeric)")

    def shown(self, codes: Codes) -> str:
        return self.space.shown(self.space.settings(codes[None])[0])


def _as_number(answer: Any) -> float | None:
    if hasattr(answer, "item") and math.prod(answer.shape) == 1:  # A NumPy, pandas or torch scalar.
        answer = answer.item()
    return float(answer) if isinstance(answer, Real) and -LARGEST_ANSWER < answer < LARGEST_ANSWER else None  # type: ignore[operator]


def calling(function: Function, space: Space) -> Experiment:
    def experiment(codes: Codes) -> Any:
        (setting,) = space.settings(codes[None])
        try:
            return function(setting)
        except (Exception, SystemExit) as error:
            raise OracleError(
                f"the oracle raised {error!r} for {space.shown(space.settings(codes[None])[0])}"
            ) from error

    return experiment


def running(runner: Runner) -> Experiment:
    """Through a study, which records each answer before it is used."""

    def experiment(codes: Codes) -> Any:
        (outcome,) = runner.run(codes[None])
        return outcome.failures if isinstance(outcome, Counts) and outcome.trials else outcome

    return experiment


def answer_reader(trial: object) -> Callable[[Any, str], Outcome]:
    """For the study. Only a command may skip: from a function, None is far more often a forgotten return."""

    def read(answer: Any, what: str) -> Outcome:
        if answer is None and isinstance(trial, Command):
            return SKIP
        if (number := _as_number(answer)) is None:
            raise InputError(f"{what} is {answer!r:.60}, not a probability from 0 to 1 or a finite number")
        return Counts(int(number), 1) if number in (0, 1) else number

    return read


def model_domains(model: Network, inputs: Inputs | None) -> dict[str, Domain]:
    """A tree's inputs keep their levels. Another model's are on or off if they have two states."""
    if isinstance(model, CausalTree) and inputs is None:
        return dict(model.domains)
    if inputs is None:
        raise InputError("name the inputs: only a tree knows its own")
    domains = input_domains(inputs)
    for name in () if isinstance(inputs, dict) else domains:
        if not (own := model.variable(name).domain).is_discrete:
            raise InputError(f"{name!r} is continuous, and a tree's inputs have levels")
        domains[name] = own if isinstance(model, CausalTree) or own.size != 2 else ON_OFF
    return domains


def querying(model: Network, space: Space, target: str) -> Experiment:
    """P(target is on | do(inputs)), or the mean of a numeric tree's target."""
    if target in space.by_name:
        raise InputError(f"{target!r} cannot be both an input and the target")
    states = {name: _state_indices(model, name, domain) for name, domain in space.by_name.items()}
    if isinstance(model, CausalTree) and target == model.target and set(space.names) == set(model.inputs):
        places, starts = np.argsort([model.inputs.index(name) for name in states]), space.sizes.cumsum() - space.sizes
        joined = np.concatenate(list(states.values()))
        if isinstance(model, NumericTree):
            return lambda codes: model.means(joined[starts + codes][None, places])[0]
        if len(space) > MOST_PGMPY_INPUTS:
            return lambda codes: model.wiring.predict(joined[starts + codes][None, places])[0]
    if (size := model.variable(target).domain.size) != 2:
        raise InputError(f"{target!r} has {size or 'no'} states, but a model's target needs two for exact answers")
    from ppltrees.scm.queries.pgmpy_query import pgmpy_query

    query, on = pgmpy_query(model, target, space.names), _on_state(model, target)
    return lambda codes: query({name: states[name][code] for name, code in zip(states, codes, strict=True)})[on]


def _state_indices(model: Network, name: str, domain: Domain) -> list[int]:
    """The model's own position for each of the input's levels."""
    own = model.variable(name).domain
    if domain == ON_OFF and own.size == 2:
        return [1 - _on_state(model, name), _on_state(model, name)]
    return [own.code(level, name) for level in domain.states or ()]


def _on_state(model: Network, name: str) -> int:
    """Of two states, the one that reads as on (1, true, yes), or else the second."""
    first, second = (SPELLINGS.get(str(state).casefold()) for state in model.variable(name).states)
    return 0 if first == 1 or second == 0 else 1
