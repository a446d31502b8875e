"""Galileo text: a top event, then gates and basic events, each ended by a semicolon."""

import re

from ppltrees.base.errors import InputError
from ppltrees.formats.fault_trees.assembly import FaultTree, Gate
from ppltrees.scm.trees.tree import CausalTree

_TOKEN = re.compile(r'//[^\r\n]*|/\*.*?\*/|("[^"\n]*"|[;="]|(?:(?!//|/\*)[^\s;="])+)', re.DOTALL)
_VOTE = re.compile(r"(\d+)of(\d+)|vot(\d+)")
_DYNAMIC = re.compile(r"(pand|por|seq|mutex|fdep|pdep|[chw]sp|spare)\b.*")


def read_galileo(text: str) -> CausalTree:
    statements = _statements(text)
    tree, tops = FaultTree(_unquoted(each[0]) for each in statements), list[str]()
    for first, *rest in statements:
        name, kind = _unquoted(first), rest[0].casefold() if rest else ""
        if first.casefold() == "toplevel":
            tops += map(_unquoted, rest)
        elif _DYNAMIC.fullmatch(kind):
            raise InputError(f"{name!r} is a dynamic gate ({kind}), and only static fault trees can be read")
        elif not rest or "=" in rest:
            tree.add_event(name, _probability(name, rest))
        else:
            tree.add_gate(name, _gate(name, kind, list(map(_unquoted, rest[1:]))))
    if len(tops) != 1:
        raise InputError(f'it needs one top event, as in toplevel "System"; but has {len(tops)}')
    return tree.causal_tree(tops[0])


def _statements(text: str) -> list[list[str]]:
    statements: list[list[str]] = [[]]
    for token in filter(None, _TOKEN.findall(text)):
        if token == '"':
            raise InputError(f"a quotation mark is not closed in statement {len(statements)}")
        if token == ";":
            statements.append([])
        else:
            statements[-1].append(token)
    if statements[-1]:
        raise InputError(f"the statement of {statements[-1][0]} has no semicolon; is the file cut short?")
    return list(filter(None, statements))


def _unquoted(token: str) -> str:
    return token.strip('"')


def _gate(name: str, kind: str, operands: list[str]) -> Gate:
    if not operands or (kind == "not" and len(operands) > 1):
        raise InputError(f"the gate {name!r} cannot have {len(operands)} operands")
    if vote := _VOTE.fullmatch(kind):
        if vote[2] and int(vote[2]) != len(operands):
            raise InputError(f"{name!r} is a {kind} gate, but has {len(operands)} operands")
        return Gate.between(name, operands, int(vote[1] or vote[3]))
    if (gate := Gate.named(kind, operands)) is None:
        raise InputError(f"{name!r} is a gate of the unknown kind {kind!r}; the kinds are and, or, xor, not and 2of3")
    return gate


def _probability(name: str, tokens: list[str]) -> float | None:
    """A failure rate, `lambda`, gives no probability without a mission time."""
    if len(tokens) % 3 or set(tokens[1::3]) - {"="}:
        raise InputError(f"cannot make sense of {' '.join([name, *tokens])[:80]!r}; is a semicolon missing?")
    attributes = {key.casefold(): _unquoted(value) for key, value in zip(tokens[::3], tokens[2::3], strict=True)}
    if attributes.get("repl", "1") != "1":
        raise InputError(f"{name!r} is replicated (repl); give each copy a name of its own")
    try:
        return float(attributes["prob"]) if "prob" in attributes else None
    except ValueError:
        raise InputError(f"the probability of {name!r} is {attributes['prob']!r}, not a number") from None
