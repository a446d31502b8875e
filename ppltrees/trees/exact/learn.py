"""`learn_tree`: from a black box to its hidden tree, checked."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pandas as pd

from ppltrees.base.arguments import distinct_names, fraction, whole_number
from ppltrees.base.arrays import Bits, Floats
from ppltrees.base.errors import InputError, LimitError, OracleError, unknown_name
from ppltrees.base.seeds import Seed, generator
from ppltrees.base.storage import PathLike
from ppltrees.scm.network import Network
from ppltrees.scm.trees.draft import Draft
from ppltrees.scm.trees.numeric import NumericTree
from ppltrees.scm.trees.settings import Inputs, Settings, as_frame
from ppltrees.scm.trees.shape import tree_of_shape
from ppltrees.scm.trees.tree import CausalTree
from ppltrees.studies.command import Command
from ppltrees.studies.journal import Purpose
from ppltrees.studies.rules import Rule, Rules
from ppltrees.studies.runner import Runner
from ppltrees.studies.space import Space
from ppltrees.studies.study import Study
from ppltrees.trees.exact.box import Box, Function, answer_reader, calling, model_domains, querying, running
from ppltrees.trees.exact.buildtree import check_candidates, sample_size
from ppltrees.trees.exact.checks import Checks, mixed_density
from ppltrees.trees.exact.oracle import Oracle
from ppltrees.trees.exact.precision import Precision
from ppltrees.trees.exact.result import LearnedTree
from ppltrees.trees.exact.strategy import Strategy
from ppltrees.trees.exact.verification import Teacher, answers_frame, learn_and_verify

METHODS = ("insertion", "buildtree")
PURPOSE = "learn-tree"
MAX_INPUTS, MAX_LEVELS, MAX_DEGREE = 2048, 255, 8
MAX_QUERIES = 2_000_000
MAX_ANSWERED_CELLS = 2**29
DEFAULT_EPSILON = DEFAULT_FAITHFULNESS = 0.05
# The paper's experiments learn from five examples, or from one when the structure is given. Fewer are only hints.
SMALLEST_SAMPLE = 5


def learn_tree(
    oracle: Function | Network,
    inputs: Inputs | None = None,
    examples: Settings | None = None,
    method: str = "insertion",
    max_degree: int = 4,
    structure: object = None,
    epsilon: float | None = None,
    delta: float = 0.05,
    seed: Seed = 0,
    *,
    target: str | None = None,
    numeric: bool | None = None,
    shared: bool = True,
    exclusive: Iterable[Sequence[str]] | None = None,
    allowed: Rule | None = None,
    max_queries: int | None = None,
    faithfulness: float | None = None,
    precision: float | None = None,
    counterexamples: Teacher | None = None,
    answers: Settings | None = None,
    journal: PathLike | None = None,
) -> LearnedTree:
    """Learn the causal tree inside `oracle`: a model, a `Command`, or a function from a setting to an exact answer.

    `inputs` names on/off inputs, or maps each input to its levels. The answer is a probability, or any number if it is
    `numeric`, which is detected if left out. An input may feed several gates, unless `shared` is False.
    Only settings that keep to `exclusive` and `allowed` are tried.

    `examples` are naturally occurring inputs, such as a known failure. `structure` fixes the tree's shape.
    `epsilon` and `delta` are the certificate wanted; `epsilon` is 0.05 by default.
    `precision` is the step to which answers are rounded, needed only if it is coarser than four decimals.
    `counterexamples` takes each tree and returns an input at which it is wrong, or None.
    `answers` come from an earlier run, or from the `answers` attribute of the error or Ctrl-C that stopped one.
    A `journal` keeps each answer as it comes, and a later run goes on from it.
    """
    if method not in METHODS:
        raise unknown_name("method", method, METHODS)
    if faithfulness is not None and (method != "buildtree" or examples is not None):
        raise InputError("faithfulness only sets how many examples method='buildtree' draws")
    if whole_number("max_degree", max_degree, 2) > MAX_DEGREE:
        raise LimitError(f"max_degree is at most {MAX_DEGREE}; wider AND, OR and XOR gates need only 2")
    wanted = DEFAULT_EPSILON if epsilon is None else fraction("epsilon", epsilon), fraction("delta", delta)
    source = oracle if callable(oracle) else Network.of(oracle, "a function, a command or a model")
    if isinstance(source, Network) and journal is not None:
        raise InputError("a model's answers cost nothing, so it takes no journal")
    space, random = _space(source, inputs), generator(seed)
    rules, name = Rules(space, exclusive or (), allowed), _target(source, space, target)
    most = min(MAX_QUERIES, MAX_ANSWERED_CELLS // len(space))
    budget = most if max_queries is None else min(most, whole_number("max_queries", max_queries, 1))
    box = _box(source, space, name, numeric)
    black_box = Oracle(box, rules, budget, Precision(precision))
    shape = None if structure is None else _shape(structure, space.names)
    given = sample = _examples(examples, rules)
    if method == "buildtree":
        _check_for_buildtree(rules, max_degree, shape)
        given = given[:0]  # BuildTree learns from every example, which leaves none to check it.
        if not len(sample):
            sample = _theorem_3(space, max_degree, *wanted, faithfulness, random)
    is_sample = examples is not None and epsilon is None and (shape is not None or len(sample) >= SMALLEST_SAMPLE)
    checks = Checks(black_box, given, is_sample, *wanted, random)
    if checks.wanted > most:
        raise LimitError(f"epsilon={wanted[0]:g} calls for {checks.wanted:,} checks, past the limit on experiments")
    patient = max_queries is not None or counterexamples is not None
    strategy = Strategy(black_box, method, sample, max_degree, shape, bool(shared), patient, random)
    earlier = [] if answers is None else [_earlier_answers(answers, space)]
    with ExitStack() as stack:
        runner = None
        if not isinstance(source, Network) and (journal is not None or isinstance(source, Command)):
            runner = stack.enter_context(Runner(_study(source, rules, name, journal), source))
            box.experiment, runs = running(runner), runner.study.runs
            settings = space.encode(runs.space.decode(runs.codes)).astype(np.uint8)
            earlier.append((settings[runs.counts > 0], runs.totals[runs.counts > 0]))
        try:
            if earlier:
                black_box.remember(*map(np.concatenate, zip(*earlier, strict=True)))
            found = learn_and_verify(strategy, black_box, checks, counterexamples, name, method)
        except (OracleError, KeyboardInterrupt) as stop:
            stop.answers = answers_frame(black_box, name)  # type: ignore[union-attr]
            raise
    return found if runner is None else replace(found, notes=(*found.notes, *runner.notes))


def _space(source: Function | Network, inputs: Inputs | None) -> Space:
    if isinstance(source, Network):
        inputs = model_domains(source, inputs)
    elif inputs is None:
        raise InputError("name the inputs: only a tree knows its own")
    space = Space.of(inputs)
    if len(space) > MAX_INPUTS:
        raise LimitError(f"{len(space):,} inputs pass the limit of {MAX_INPUTS:,}")
    for name, size in zip(space.names, space.sizes, strict=True):
        if size == 1:
            raise InputError(f"input {name!r} has only one level, so there is nothing to try")
        if size > MAX_LEVELS:
            raise LimitError(f"the {size:,} levels of {name!r} pass the limit of {MAX_LEVELS}")
    return space


def _target(source: Function | Network, space: Space, target: str | None) -> str:
    if isinstance(source, Network):
        if target is None and not isinstance(source, CausalTree):
            raise InputError("this model is not a tree, so name its outcome with target")
        return source.variable(target or source.target).name  # type: ignore[attr-defined]
    if isinstance(source, Command):
        target = target or {"status": "failed", "seconds": "seconds"}.get(source.measure, "value")
    (name,) = distinct_names("target", [target or "target"])
    while name in space.by_name:
        name += "_"
    return name


def _box(source: Function | Network, space: Space, target: str, numeric: bool | None) -> Box:
    if isinstance(source, Network):
        return Box(querying(source, space, target), space, isinstance(source, NumericTree) or bool(numeric), exact=True)
    if isinstance(source, Command) and source.measure == "seconds":
        numeric = True
    return Box(calling(source, space), space, numeric)


def _study(source: Function, rules: Rules, target: str, journal: PathLike | None) -> Study[None]:
    """The name of a command's verdict says which way round it is. Any other outcome may be any number."""
    outcome = target if isinstance(source, Command) and source.measure == "status" else "answer"
    while outcome in rules.space.by_name:
        outcome += "_"
    study: Study[None] = Study(
        rules.space,
        journal,
        reader=answer_reader(source),
        purpose=Purpose(name=PURPOSE),
        outcome=outcome,
        exclusive=rules.exclusive,
        allowed=rules.allowed,
    )
    if study.purpose != Purpose(name=PURPOSE) or study.space.names != rules.space.names:
        raise InputError(f"the journal {journal} is not of learn_tree with these inputs in this order; name another")
    return study


def _examples(examples: Settings | None, rules: Rules) -> Bits:
    if examples is None:
        return np.empty((0, len(rules.space)), np.uint8)
    if not len(rows := rules.space.encode(examples).astype(np.uint8)):
        raise InputError("examples has no rows; leave it out to have them drawn")
    if not (permitted := rules.permits(rows)).all():
        raise InputError(f"example {permitted.argmin() + 1} is against the rules")
    return rows


def _earlier_answers(answers: Settings, space: Space) -> tuple[Bits, Floats]:
    frame = as_frame(answers)
    outcomes = pd.to_numeric(frame.iloc[:, -1], errors="coerce").to_numpy(float)
    if frame.columns[-1] in space.by_name or not np.isfinite(outcomes).all():
        raise InputError("the last column of answers must hold a probability or a number in every row")
    return space.encode(frame).astype(np.uint8), outcomes


def _check_for_buildtree(rules: Rules, degree: int, shape: Draft | None) -> None:
    if rules or rules.space.sizes.max() > 2:
        raise InputError("the paper's BuildTree takes only on/off inputs, with no rules; use the insertion method")
    if shape is None:
        check_candidates(len(rules.space), degree)


def _theorem_3(
    space: Space, degree: int, epsilon: float, delta: float, faithfulness: float | None, random: np.random.Generator
) -> Bits:
    share = DEFAULT_FAITHFULNESS if faithfulness is None else fraction("faithfulness", faithfulness)
    size = sample_size(len(space), degree, epsilon, delta, share)
    if size * len(space) > MAX_ANSWERED_CELLS // 8:
        raise LimitError(f"Theorem 3 calls for {size:,} examples; give examples, or use the insertion method")
    return mixed_density(size, len(space), random)


def _shape(structure: object, inputs: Sequence[str]) -> Draft:
    """The structure over the oracle's own numbering of the inputs. Inputs that it leaves out are not placed."""
    shape = tree_of_shape(structure)
    if not shape.wiring.read_once:
        raise InputError("in a given structure each input feeds one gate; leave structure out to share inputs")
    position = {name: number for number, name in enumerate((*inputs, *(f"\0{gate}" for gate in shape.gates)))}
    for name in shape.inputs:
        if name not in position:
            raise unknown_name("input", name, inputs, "in the structure")
    position |= {gate: position[f"\0{gate}"] for gate in shape.gates}
    parents = {position[gate]: tuple(position[each] for each in shape.variable(gate).parents) for gate in shape.gates}
    if max(map(len, parents.values())) > MAX_DEGREE:
        raise LimitError(f"a gate of the structure has more than {MAX_DEGREE} parents; nest it, or leave structure out")
    return Draft(len(inputs), parents, {}, position[shape.target])
