"""`learn_tree`: from a black box to its hidden tree, checked."""

from __future__ import annotations

from collections.abc import Sequence

import pandas as pd

from ppltrees.base.arguments import distinct_names, fraction, whole_number
from ppltrees.base.errors import InputError, LimitError, OracleError, unknown_name
from ppltrees.base.seeds import Seed, generator
from ppltrees.scm.network import Network
from ppltrees.scm.trees.draft import Draft
from ppltrees.scm.trees.settings import Settings, as_frame, settings_matrix
from ppltrees.scm.trees.shape import tree_of_shape
from ppltrees.scm.trees.tree import CausalTree
from ppltrees.trees.exact.buildtree import BuildTree, sample_size
from ppltrees.trees.exact.checks import Checks, mixed_density
from ppltrees.trees.exact.insertion.learner import Insertion
from ppltrees.trees.exact.oracle import Box, Oracle, model_box
from ppltrees.trees.exact.precision import Precision
from ppltrees.trees.exact.result import LearnedTree
from ppltrees.trees.exact.verification import Learner, Teacher, learn_and_verify

METHODS = ("insertion", "buildtree")
MAX_INPUTS = 2048
MAX_DEGREE = 8
MAX_QUERIES = 2_000_000
MAX_ANSWERED_CELLS = 2**29
DEFAULT_FAITHFULNESS = 0.05


def learn_tree(
    oracle: Box | Network,
    inputs: Sequence[str] | None = None,
    examples: Settings | None = None,
    method: str = "insertion",
    max_degree: int = 4,
    structure: object = None,
    epsilon: float = 0.05,
    delta: float = 0.05,
    seed: Seed = 0,
    *,
    target: str | None = None,
    max_queries: int | None = None,
    faithfulness: float | None = None,
    precision: float | None = None,
    counterexamples: Teacher | None = None,
    answers: Settings | None = None,
) -> LearnedTree:
    """Learn the causal tree inside `oracle`, a model or a function from {input: 0 or 1} to an exact probability.

    `examples` are naturally occurring inputs; left out, they are drawn. `structure` fixes the tree's shape.
    `precision` is the step to which answers are rounded, needed only if it is coarser than four decimals.
    `counterexamples` takes each tree and returns an input at which it is wrong, or None.
    `answers` come from an earlier run, or from the `answers` attribute of the error or Ctrl-C that stopped one.
    """
    if method not in METHODS:
        raise unknown_name("method", method, METHODS)
    if faithfulness is not None and (method != "buildtree" or examples is not None):
        raise InputError("faithfulness only sets how many examples method='buildtree' draws")
    if whole_number("max_degree", max_degree, 2) > MAX_DEGREE:
        raise LimitError(f"max_degree is at most {MAX_DEGREE}; wider AND, OR and XOR gates need only 2")
    epsilon, delta, random = fraction("epsilon", epsilon), fraction("delta", delta), generator(seed)
    black_box, name = _open_oracle(oracle, inputs, target, max_queries, precision, answers)
    count = len(black_box.inputs)
    given = None if examples is None else settings_matrix(examples, black_box.inputs)
    if given is not None and not len(given):
        raise InputError("examples has no rows; leave it out to have them drawn")
    shape = None if structure is None else _shape(structure, black_box.inputs)
    learner: Learner
    if method == "insertion":
        learner = Insertion(black_box, given, max_degree, shape, random)
        checks = Checks(black_box, given, epsilon, delta, random)
    elif given is not None:
        learner = BuildTree(black_box, given, max_degree, shape)
        checks = Checks(black_box, given[:0], epsilon, delta, random)
    else:
        share = DEFAULT_FAITHFULNESS if faithfulness is None else fraction("faithfulness", faithfulness, closed=False)
        size = sample_size(count, max_degree, epsilon, delta, share)
        if size * count > MAX_ANSWERED_CELLS // 8:
            raise LimitError(f"Theorem 3 calls for {size:,} examples; give examples, or use the insertion method")
        learner = BuildTree(black_box, mixed_density(size, count, random), max_degree, shape)
        checks = Checks(black_box, None, epsilon, delta, random)
    if checks.drawn and checks.wanted > min(MAX_QUERIES, MAX_ANSWERED_CELLS // count):
        raise LimitError(f"epsilon={epsilon:g} calls for {checks.wanted:,} checks, past the limit on experiments")
    try:
        return learn_and_verify(learner, black_box, checks, counterexamples, name, method, shape is not None)
    except (OracleError, KeyboardInterrupt) as stop:
        stop.answers = black_box.frame(name)  # type: ignore[union-attr]
        raise


def _open_oracle(
    oracle: Box | Network,
    inputs: Sequence[str] | None,
    target: str | None,
    max_queries: int | None,
    precision: float | None,
    answers: Settings | None,
) -> tuple[Oracle, str]:
    """The counted oracle, and the name of its target."""
    oracle = oracle if callable(oracle) else Network.of(oracle, "a function or a model")
    if inputs is None and not isinstance(oracle, CausalTree):
        raise InputError("name the inputs: only a tree knows its own")
    if isinstance(inputs, set | frozenset):
        inputs = sorted(inputs)
    names = distinct_names("input", oracle.inputs if inputs is None else inputs)  # type: ignore[union-attr]
    if not names:
        raise InputError("there must be one or more inputs")
    if len(names) > MAX_INPUTS:
        raise LimitError(f"{len(names):,} inputs pass the limit of {MAX_INPUTS:,}")
    budget = min(MAX_QUERIES, MAX_ANSWERED_CELLS // len(names))
    if max_queries is not None:
        budget = min(budget, whole_number("max_queries", max_queries, 1))
    box = model_box(oracle, names, target) if isinstance(oracle, Network) else oracle
    opened = Oracle(box, names, budget, Precision(None if precision is None else fraction("precision", precision)))
    if answers is not None:
        frame = as_frame(answers)
        outcomes = pd.to_numeric(frame.iloc[:, -1], errors="coerce")
        if frame.columns[-1] in names or not outcomes.between(0, 1).fillna(False).all():
            raise InputError("the last column of answers must hold a probability in every row")
        opened.remember(settings_matrix(frame, names), outcomes.to_numpy(float))
    target = target or (oracle.target if isinstance(oracle, CausalTree) else "target")
    while target in names:
        target += "_"
    return opened, target


def _shape(structure: object, inputs: Sequence[str]) -> Draft:
    """The structure over the oracle's own numbering of the inputs. Inputs that it leaves out are not placed."""
    shape = tree_of_shape(structure)
    position = {name: number for number, name in enumerate((*inputs, *(f"\0{gate}" for gate in shape.gates)))}
    for name in shape.inputs:
        if name not in position:
            raise unknown_name("input", name, inputs, "in the structure")
    position |= {gate: position[f"\0{gate}"] for gate in shape.gates}
    parents = {position[gate]: tuple(position[each] for each in shape.variable(gate).parents) for gate in shape.gates}
    if max(map(len, parents.values())) > MAX_DEGREE:
        raise LimitError(f"a gate of the structure has more than {MAX_DEGREE} parents; nest it, or leave structure out")
    return Draft(len(inputs), parents, {}, position[shape.target])
