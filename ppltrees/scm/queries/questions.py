"""The questions that networks, trees and posteriors all answer, in the user's names and states."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from ppltrees.base.arguments import distinct_names, fraction
from ppltrees.base.errors import InputError, LimitError, unknown_name
from ppltrees.base.result import warn_of
from ppltrees.base.seeds import Seed, generator
from ppltrees.scm.domain import Domain, State, as_number
from ppltrees.scm.draws import Draw
from ppltrees.scm.interventions import Do, Intervention, assignments, resolved
from ppltrees.scm.mechanisms.base import MAX_TABLE_CELLS
from ppltrees.scm.queries.answers import MOST_ROWS, ONE_MODEL, Answers, Effort, Question, answers
from ppltrees.scm.queries.counterfactuals import Counterfactual
from ppltrees.scm.queries.distributions import LEVELS, STATISTICS, Distribution, Effect
from ppltrees.scm.queries.evidence import Between

Given = Mapping[str, State] | None
Answer = TypeVar("Answer", "pd.Series[float]", pd.DataFrame)

ENDS = ("estimate", "lower", "upper")
# Setting a variable to a bin draws it from this many quantiles of its own values in that bin.
VALUES_IN_A_BIN = 16
# A number may be set past the range of its rows by this share of it, before the answer is doubted.
REACH = 0.25
# A policy that makes a cycle in a smaller share of the draws than this is not worth a warning.
MOST_CYCLES = 0.05


class Questions(ABC):
    """A subclass supplies `variable_domains`, `problems` and `model_draws`.

    Every answer has `attrs`: its `standard_error`, which is 0 unless it was sampled, its `problems` and its `notes`.
    """

    @property
    @abstractmethod
    def variable_domains(self) -> Mapping[str, Domain]:
        """The variables that a question may name. Every draw has them, with these domains."""

    @property
    @abstractmethod
    def problems(self) -> tuple[str, ...]: ...

    @abstractmethod
    def model_draws(self, intervened: frozenset[str], condition: str | None) -> Sequence[Draw]:
        """Equally weighted models, in the same order whatever the arguments, that hold when these variables are set."""

    @property
    def bins(self) -> Mapping[str, Domain]:
        """For a continuous variable, the ranges in which it is answered, and may be set or given."""
        return {}

    @property
    def ranges_seen(self) -> Mapping[str, tuple[float, float]]:
        """For a continuous variable that was learned from rows, about the least and greatest value in them."""
        return {}

    @property
    def condition_names(self) -> Sequence[str]:
        """What `condition` may be."""
        return ()

    def doubts(self, intervened: Collection[str], asked: Collection[str]) -> tuple[str, ...]:
        """Further problems, of one answer about these variables alone. There may be no targets."""
        return ()

    def remarks(self, intervened: Collection[str], asked: Collection[str]) -> tuple[str, ...]:
        """What a reader should know of an answer, though it can be trusted. There may be no targets."""
        return ()

    def query(
        self,
        variable: str | Sequence[str],
        do: Do = None,
        given: Given = None,
        *,
        condition: str | None = None,
        seed: Seed = 0,
    ) -> pd.Series[float]:
        """The distribution of a variable after the interventions `do`, given the evidence.

        A list of variables gives their joint distribution, with a MultiIndex. A continuous variable gives its mean, sd
        and three quantiles. For each target `do` has a value, a mapping from values to probabilities, or a variable
        that is its policy. An answer that cannot be exact is sampled, and its name then ends in its standard error.
        """
        question = self._distribution(variable, do, given, condition, seed)
        found, index = self._answers(question, condition, seed, averaged=True), self._index(variable, question)
        values, error, name = found.mean, found.standard_error.max(), "probability"
        if found.pooled:
            deviation = math.sqrt(found.weights @ (found.values[:, 1] ** 2 + (found.values[:, 0] - values[0]) ** 2))
            values = np.array([values[0], deviation, *found.pooled_quantiles(0, LEVELS)])
            error, name = found.standard_error[0], next(iter(question.asked))
        answer = self._annotated(pd.Series(values, index, name=name), question, [*question.asked], found, error)
        warn_of(answer.attrs["problems"])
        return answer

    def average_effect(
        self,
        variable: str,
        do: Do,
        versus: Do = None,
        given: Given = None,
        prob: float = 0.9,
        *,
        state: State | None = None,
        condition: str | None = None,
        seed: Seed = 0,
    ) -> pd.Series[float]:
        """How much `do` raises a variable above `versus`, which by default does nothing: estimate, lower, upper.

        It is the change in the mean, in P(on), or in the probability of `state`, by default the second of two.
        The interval holds `prob` of a posterior. For a single model it shows only the error of sampling, if any.
        """
        tail = (1 - fraction("prob", prob)) / 2
        question, name = self._effect(variable, do, versus, given, state, condition, seed)
        found = self._answers(question, condition, seed)
        ends = self._effect_ends(question, found, tail, condition, seed)
        answer = pd.Series(ends, ENDS, name=name)
        answer = self._annotated(answer, question, [variable], found, found.standard_error[0])
        warn_of(answer.attrs["problems"])
        return answer

    def counterfactual(
        self,
        variable: str,
        do: Do,
        observed: Given,
        prob: float = 0.9,
        *,
        condition: str | None = None,
        seed: Seed = 0,
    ) -> Any:
        """What a variable would have been under `do`, in a case where `observed` was seen with nothing done.

        For each state, a row of `estimate`, `lower` and `upper`. The estimate gives each variable the same noise in
        both worlds, and the bounds hold whatever the mechanisms behind the tables. A posterior widens them by `prob`.
        For a continuous variable, a Series: its mean, and a range that holds its value with probability `prob`.
        """
        tail, domain = (1 - fraction("prob", prob)) / 2, self._answer_domain(variable)
        seen, words = self._seen("observed", observed)
        intervention = self._intervention(do, condition, seed)
        if all(name in seen and seen[name] == change for name, change in intervention.changes.items()):
            intervention = Intervention()  # Setting what was so anyway changes nothing.
        question = Counterfactual(variable, domain, intervention, seen, words)
        found = self._answers(question, condition, seed)
        if domain.is_discrete:
            lower, upper = found.values.reshape(len(found.values), 3, -1).transpose(1, 0, 2)[1:]
            ends = self._widened(replace(found, values=lower), replace(found, values=upper), tail)
            estimate = found.mean[: domain.size]
            columns = estimate, np.minimum(ends[0], estimate), np.maximum(ends[1], estimate)
            answer: Any = pd.DataFrame(
                dict(zip(ENDS, columns, strict=True)), pd.Index(domain.states or (), name=variable)
            )
        else:
            values = found.mean[0], found.pooled_quantiles(0, [tail])[0], found.pooled_quantiles(1, [1 - tail])[0]
            answer = pd.Series(values, ENDS, name=variable)
        answer = self._annotated(answer, question, [variable], found, found.standard_error.max())
        warn_of(answer.attrs["problems"])
        return answer

    # How much work an answer gets, and how its interval is formed. A posterior does these differently.

    def _effort(self) -> tuple[Effort, int]:
        """With the number of chains that the draws come in."""
        return ONE_MODEL, 1

    def _effect_ends(
        self, question: Effect, found: Answers, tail: float, condition: str | None, seed: Seed
    ) -> Sequence[float]:
        if found.exact:
            return [found.mean[0]] * 3
        from scipy.special import stdtrit

        margin = stdtrit(len(found.values) - 1, 1 - tail) * found.standard_error[0]
        return found.mean[0], found.mean[0] - margin, found.mean[0] + margin

    def _widened(self, lower: Answers, upper: Answers, tail: float) -> tuple[Any, Any]:
        return lower.mean, upper.mean

    # From the user's words to a question, and back.

    def _answers(
        self, question: Question, condition: str | None, seed: Seed, averaged: bool = False, most_rows: int = MOST_ROWS
    ) -> Answers:
        condition = self._condition(condition)
        targets = [frozenset(each.changes) for each in question.interventions]
        lists = {each: self.model_draws(each, condition) for each in dict.fromkeys(targets)}
        sizes, (effort, chains) = (
            {name: self.variable_domains[name].size for each in targets for name in each},
            self._effort(),
        )
        worlds = [lists[each] for each in targets]
        return answers(question, worlds, sizes, effort, generator(seed), chains, averaged, most_rows)

    def _condition(self, condition: str | None) -> str | None:
        if condition is not None and str(condition) not in self.condition_names:
            raise unknown_name("condition", condition, self.condition_names)
        return None if condition is None else str(condition)

    def _distribution(
        self, variable: str | Sequence[str], do: Do, given: Given, condition: str | None, seed: Seed
    ) -> Distribution:
        asked = {name: self._answer_domain(name) for name in distinct_names("variable", variable)}
        intervention, (seen, words) = self._intervention(do, condition, seed), self._seen("given", given)
        if not asked:
            raise InputError("name one or more variables to ask about")
        for name, domain in asked.items():
            if len(asked) > 1 and not domain.is_discrete:
                raise InputError(f"{name!r} is continuous, so it has no joint table; ask for it alone, or use sample")
            if intervention and name in seen and name not in intervention.changes:
                raise InputError(
                    f"{name!r} is both asked about and given. For what it would have been in a case that was seen, "
                    "use counterfactual"
                )
        if (cells := math.prod(domain.size for domain in asked.values())) > MAX_TABLE_CELLS:
            raise LimitError(f"these variables have {cells:,} joint states; the limit is {MAX_TABLE_CELLS:,}")
        for name, code in intervention.values.items():
            known = seen.get(name, code)
            if not (known.low < code <= known.high if isinstance(known, Between) else known == code):
                raise InputError(
                    f"the evidence {words} is impossible, since do sets {name!r} to something else. "
                    "For what would have happened in a case that was seen, use counterfactual"
                )
        return Distribution(asked, intervention, seen, words)

    def _effect(
        self, variable: str, do: Do, versus: Do, given: Given, state: State | None, condition: str | None, seed: Seed
    ) -> tuple[Effect, str]:
        """With its name."""
        domain = self._answer_domain(variable)
        if state is None and not self.variable_domains[variable].is_discrete:
            domain, scores, name = self.variable_domains[variable], [1.0], f"the mean of {variable}"
        elif state is None and domain.on_state is None and domain.numbers is not None:
            scores, name = list(domain.numbers), f"the mean of {variable}"
        elif not domain.is_discrete:
            raise InputError(f"{variable!r} is continuous, so it has no state {state!r}; leave out state for its mean")
        elif state is None and domain.size != 2:
            raise InputError(
                f"{variable!r} has no mean; choose one of its states, as in state={(domain.states or ())[-1]!r}"
            )
        else:
            code = domain.code(state, variable) if state is not None else int(domain.on_state != 0)
            scores, name = np.eye(domain.size)[code].tolist(), f"P({variable}={(domain.states or ())[code]})"
        arms = [self._distribution(variable, each, given, condition, seed) for each in (do, versus)]
        treated, untreated = (replace(arm, asked={variable: domain}, mean_only=True) for arm in arms)
        return Effect(treated, untreated, np.array(scores)), f"effect on {name}"

    def _answer_domain(self, name: str) -> Domain:
        if not isinstance(name, str) or name not in self.variable_domains:
            raise unknown_name("variable", name, self.variable_domains)
        return self.bins.get(name, self.variable_domains[name])

    def _index(self, variable: str | Sequence[str], question: Distribution) -> pd.Index[Any]:
        (name, domain), *_ = question.asked.items()
        if not domain.is_discrete:
            return pd.Index(STATISTICS, name="statistic")
        if isinstance(variable, str):
            return pd.Index(domain.states or (), name=name)
        states = [list(each.states or ()) for each in question.asked.values()]
        return pd.MultiIndex.from_product(states, names=list(question.asked))

    def _bin(self, name: str, value: object) -> Between | None:
        """The range that a bin's label stands for. None for any other value."""
        if name not in self.bins or not isinstance(value, str) or as_number(value) is not None:
            return None
        code, cuts = self.bins[name].code(value, name), (-math.inf, *self.bins[name].cuts, math.inf)
        return Between(cuts[code], cuts[code + 1])

    def _seen(self, role: str, given: Given) -> tuple[dict[str, Any], str]:
        """Codes, and the evidence in words."""
        pairs = assignments(role, given, self.variable_domains)
        seen = {
            name: self._bin(name, value) or self.variable_domains[name].code(value, name)
            for name, value in pairs.items()
        }
        words = [f"{name}={value}" for name, value in pairs.items()]
        return seen, ", ".join(words[:8]) + (f" and {len(words) - 8} more" if len(words) > 8 else "")

    def _intervention(self, do: Do, condition: str | None, seed: Seed) -> Intervention:
        if isinstance(do, Intervention) or not self.bins:
            return resolved(do, self.variable_domains)
        pairs = assignments("do", do, self.variable_domains)
        for name, how in pairs.items():
            chances = list(how.items()) if isinstance(how, Mapping | pd.Series) else [(how, 1.0)]
            if any(self._bin(name, value) for value, _ in chances):
                spread: dict[Any, float] = defaultdict(float)
                for value, chance in chances:
                    for number in (numbers := self._values_meant(name, value, condition, seed)):
                        spread[number] += chance / len(numbers)
                pairs[name] = spread
        return resolved(pairs, self.variable_domains)

    def _values_meant(self, name: str, value: Any, condition: str | None, seed: Seed) -> list[Any]:
        if (limits := self._bin(name, value)) is None:
            return [value]
        question = Distribution({name: self.variable_domains[name]}, Intervention(), {name: limits}, f"{name}={value}")
        levels = ((np.arange(VALUES_IN_A_BIN) + 0.5) / VALUES_IN_A_BIN).tolist()
        return list(self._answers(question, condition, seed, most_rows=32).pooled_quantiles(0, levels).tolist())

    def _extrapolations(self, question: Question) -> list[str]:
        settings = dict.fromkeys(pair for each in question.interventions for pair in each.values.items())
        sentences = []
        for name, value in settings:
            low, high = self.ranges_seen.get(name, (value, value))
            if max(low - value, value - high) > REACH * (high - low):
                sentences.append(
                    f"The rows have {name!r} only from {low:.6g} to {high:.6g}, so what {value:.6g} does is a guess."
                )
        return sentences

    def _annotated(self, answer: Answer, question: Question, asked: list[str], found: Answers, error: float) -> Answer:
        intervened: list[str] = list(dict.fromkeys(name for each in question.interventions for name in each.changes))
        problems, notes = [*self.problems], self.remarks(intervened, asked)
        problems += self.doubts(intervened, [*asked, *(name for name in question.seen if name not in intervened)])
        problems += self._extrapolations(question)
        if found.possible < 1 - MOST_CYCLES:
            problems.append(
                f"In {1 - found.possible:.0%} of the graphs a policy reads an effect of its own target. "
                "The answer leaves those out."
            )
        if isinstance(answer, pd.Series):
            answer.attrs["quantity"] = answer.name
            answer.name = f"{answer.name}{f' ± {error:.2g}' * (not found.exact)}{''.join(f'. {n}' for n in notes)}"
        answer.attrs.update(standard_error=float(error), problems=tuple(problems), notes=tuple(notes))
        return answer
