"""Hugin's NET language, for networks of discrete chance nodes."""

import re
from collections.abc import Iterator
from itertools import pairwise

from ppltrees.base.errors import InputError
from ppltrees.formats.networks.assembly import Declared, Findings, numbers
from ppltrees.scm.network import Network

TOKEN = re.compile(r'%[^\r\n]*|("(?:[^"\\]|\\.)*"|[(){}|=;]|[^\s(){}|=;"%]+)', re.DOTALL)
OTHER_NODES = ("continuous", "decision", "utility", "function", "instance")

# The words before a block's braces, and the words of each attribute inside them.
Block = tuple[list[str], dict[str, list[str]]]


def read_hugin(text: str) -> Network:
    blocks = list(_blocks([token for token in TOKEN.findall(text) if token]))
    found = Findings(_node(*block) for block in blocks if block[0][0] not in ("net", "potential"))
    for heading, attributes in (block for block in blocks if block[0][0] == "potential"):
        name, variable, shape = found.family([word for word in heading[1:] if word not in "(|)"])
        if "data" not in attributes:
            raise InputError(f"the potential of {name!r} has no data; let Hugin generate its table, and save it again")
        variable.table = numbers(" ".join(attributes["data"]).replace(",", " ").split(), shape, name)
    return found.network()


def _blocks(tokens: list[str]) -> Iterator[Block]:
    if tokens[:1] == ["class"] and tokens[2:3] == ["{"] and tokens[-1] == "}":
        tokens = tokens[3:-1]
    start, heading = 0, None
    for position, token in enumerate(tokens):
        if token == "{" and heading is None:
            start, heading = position + 1, tokens[start:position]
        elif token == "}" and heading:
            yield heading, _attributes(tokens[start:position])
            start, heading = position + 1, None
        elif token == ";" and heading is None:  # An attribute of the class itself.
            start = position + 1
    if start < len(tokens) or heading is not None:
        raise InputError(
            f"the block {' '.join((heading or tokens[start:])[:6])!r} is not whole; is the file cut short?"
        )


def _attributes(tokens: list[str]) -> dict[str, list[str]]:
    """Without their brackets. aGrUM leaves states such as [1;2[ unquoted, so a semicolon in brackets joins."""
    attributes, words, depth, joining = {}, list[str](), 0, False
    for token in tokens:
        depth += (token == "(") - (token == ")")
        if token == ";" and depth == 0:
            attributes["".join(words[:1])], words = words[2:], []
        elif words and (token == ";" or joining):
            words[-1], joining = words[-1] + token, token == ";"
        elif token not in "()":
            words.append(token)
    return attributes


def _node(heading: list[str], attributes: dict[str, list[str]]) -> tuple[str, Declared]:
    if kinds := [word for word in heading[:-1] if word in OTHER_NODES]:
        raise InputError(f"{heading[-1]!r} is a {kinds[0]} node, and only discrete chance nodes can be read")
    if heading[-2:-1] != ["node"]:
        raise InputError(f"{' '.join(heading[:6])!r} does not start a net, a node or a potential")
    states = [re.sub(r"\\(.)", r"\1", word[1:-1]) if word[0] == '"' else word for word in attributes.get("states", [])]
    if not any(states):  # A numbered node, or one of intervals, need not label its states.
        values = attributes.get("state_values", [])
        states = values if len(values) == len(states) else [f"{low} to {high}" for low, high in pairwise(values)]
    return heading[-1], Declared(states)
