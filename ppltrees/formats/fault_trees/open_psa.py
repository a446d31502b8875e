"""The fault trees of the Open-PSA Model Exchange Format, version 2."""

import math
import operator
from collections.abc import Callable, Mapping
from functools import reduce
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from ppltrees.base.errors import InputError, listed, unknown_name
from ppltrees.formats.fault_trees.assembly import FaultTree, Gate
from ppltrees.scm.trees.tree import CausalTree

REFERENCES = ("gate", "basic-event", "house-event", "event")
# These change the top event's probability, so ignoring them would give a wrong one.
UNSUPPORTED = {"define-CCF-group": "common-cause groups", "define-substitution": "substitutions", "include": "includes"}
ARITHMETIC: dict[str, Callable[[float, float], float]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "exponential": lambda rate, time: -math.expm1(-rate * time),
}


def read_open_psa(text: str) -> CausalTree:
    try:
        root = ElementTree.fromstring(text.lstrip())
        for element in root.iter():
            element.tag = element.tag.rpartition("}")[2]
            if element.tag in UNSUPPORTED:
                raise InputError(f"it has {UNSUPPORTED[element.tag]}, which cannot be read; write them out as gates")
        tree = _declared(root)
    except ElementTree.ParseError as error:
        raise InputError(f"it is not whole XML ({error}); is the file cut short?") from error
    except RecursionError:
        raise InputError("a formula is nested too deeply, or a parameter is defined by itself") from None
    if len(tops := tree.tops()) != 1:
        raise InputError(f"it needs one top event, a gate that no other reads, but has {listed(tops) or 'none'}")
    return tree.causal_tree(tops[0])


def _declared(root: Element) -> FaultTree:
    declared = {element.get("name", "").strip() for element in root.iter() if element.tag.startswith("define-")}
    for element in root.iter():
        # A reference may begin with the path of the fault trees and components that hold what it names.
        if (name := element.get("name", "").strip()) not in declared and name.rpartition(".")[2] in declared:
            element.set("name", name.rpartition(".")[2])
    tree = FaultTree(element.get("name", "") for element in root.iter())
    parameters = {_name(each): _content(each) for each in root.iter("define-parameter")}
    for event in (*root.iter("define-basic-event"), *root.iter("define-house-event")):
        content = _content(event)
        unset = 0.0 if event.tag == "define-house-event" else None
        tree.add_event(_name(event), _value(content[0], parameters) if content else unset)
    for gate in root.iter("define-gate"):
        if len(content := _content(gate)) != 1:
            raise InputError(f"the gate {_name(gate)!r} needs one formula, but has {len(content)}")
        tree.add_gate(_name(gate), _gate(_name(gate), content[0], tree))
    # The format lets a basic event go undefined, if it has no probability.
    for name in map(_name, root.iter("basic-event")):
        if name not in tree.events and name not in tree.gates:
            tree.add_event(name, None)
    return tree


def _name(element: Element) -> str:
    if not (name := element.get("name", "").strip()):
        raise InputError(f"a <{element.tag}> has no name")
    return name


def _content(definition: Element) -> list[Element]:
    return [each for each in definition if each.tag not in ("label", "attributes")]


def _gate(name: str, formula: Element, tree: FaultTree) -> Gate:
    if formula.tag in REFERENCES:
        return Gate([_name(formula)], frozenset([1]))
    if formula.tag == "constant":
        return Gate([], frozenset([0] * int(_number(formula, "value"))))
    operands = [
        _name(each) if each.tag in REFERENCES else tree.add_gate(None, _gate(name, each, tree)) for each in formula
    ]
    if not operands or len(operands) != {"not": 1, "iff": 2, "imply": 2}.get(formula.tag, len(operands)):
        raise InputError(f"<{formula.tag}> in {name!r} cannot have {len(operands)} operands")
    if formula.tag in ("atleast", "cardinality"):
        most = int(_number(formula, "max")) if formula.tag == "cardinality" else None
        return Gate.between(name, operands, int(_number(formula, "min")), most)
    if formula.tag == "iff":
        return Gate(operands, frozenset([0, 2]))
    if formula.tag == "imply":
        return Gate.between(name, [tree.add_gate(None, Gate(operands[:1], frozenset([0]))), operands[1]], 1)
    if (gate := Gate.named(formula.tag, operands)) is None:
        raise InputError(f"{name!r} has a formula of the unknown kind <{formula.tag}>")
    return gate


def _number(element: Element, attribute: str) -> float:
    text = element.get(attribute, "").strip()
    try:
        number = float({"true": "1", "false": "0"}.get(text, text))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"the {attribute} of a <{element.tag}> is {text!r}, not a number")
    return number


def _value(expression: Element, parameters: Mapping[str, list[Element]]) -> float | None:
    """None for what is not a fixed number, such as a random deviate or anything that needs the mission time."""
    if expression.tag in ("float", "int", "bool", "constant"):
        return _number(expression, "value")
    if expression.tag == "parameter":
        if not parameters.get(name := _name(expression)):
            raise unknown_name("parameter", name, parameters)
        value = _value(parameters[name][0], parameters)
        # Kept as a plain number, since parameters that each use the last twice would take for ever.
        parameters[name][0] = Element("unknown") if value is None else Element("float", value=repr(value))
        return value
    terms = [_value(each, parameters) for each in expression] if expression.tag in ARITHMETIC else []
    if not terms or None in terms:
        return None
    try:
        return reduce(ARITHMETIC[expression.tag], (term or 0.0 for term in terms))
    except ArithmeticError as error:
        raise InputError(f"a <{expression.tag}> cannot be computed: {error}") from error
