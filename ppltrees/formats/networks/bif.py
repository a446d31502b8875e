"""BIF, the Interchange Format for Bayesian Networks (version 0.15), as JavaBayes, bnlearn, aGrUM and pgmpy write it."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import product

import numpy as np

from ppltrees.base.arrays import Floats
from ppltrees.base.errors import InputError
from ppltrees.base.names import NameFinder
from ppltrees.formats.networks.assembly import (
    Declared,
    Findings,
    checked,
    network_properties,
    numbers,
    variable_properties,
)
from ppltrees.scm.network import Network

# Comments, properties and quoted text may hold any character, so they are taken out before the rest is read.
FREE_TEXT = re.compile(
    r'(?P<comment>/\*.*?(?:\*/|\Z)|//[^\r\n]*)|(?P<quoted>"[^"]*")'
    r'|(?P<property>(?<![^\s{};])property(?=\s*+"|\s++[^\s,{}|()])(?:"[^"]*"|[^;"])*+;)',
    re.DOTALL | re.IGNORECASE,
)
QUOTED, PROPERTY = re.compile(r"\x00(\d+)\x00"), re.compile(r"\x01(\d+)\x01")
BLOCK = re.compile(r"\s*+(network|variable|probability)\b([^{}]*+)\{((?:[^{}]++|\{[^{}]*+\})*+)\}\s*+;?", re.IGNORECASE)
DECLARATION = re.compile(r"type\s+discrete\s*\[\s*(\d+)\s*\]\s*\{([^}]*)\}", re.IGNORECASE)
ROW = re.compile(r"(?:(table|default)\b|\((.*)\))([^()]*)", re.IGNORECASE | re.DOTALL)
# What every other reader takes as one word.
WORD = re.compile(r"(?:\d+(?![eE]))?[A-Za-z_][\w.%-]*", re.ASCII)
KEYWORDS = ("network", "variable", "probability", "property", "type", "discrete", "default", "table")


def read_bif(text: str) -> Network:
    file = _File(text)
    blocks = list(file.blocks())
    found = Findings(file.variable(header, body) for keyword, header, body in blocks if keyword == "variable")
    for header, body in ((header, body) for keyword, header, body in blocks if keyword == "probability"):
        inside = header.strip().removeprefix("(").removesuffix(")")
        parts = [file.unquoted(part) for part in re.split(r"[,|]", inside) if part.strip()]
        words = parts if all(map(found.names.get, parts)) else file.words(inside)
        name, variable, shape = found.family(words)
        variable.table = _table(
            file, name, body, shape, {each: found.variables[each].states for each in variable.parents}
        )
    return found.network(" ".join(file.properties(body) for keyword, _, body in blocks if keyword == "network"))


class _File:
    """The text with a numbered stand-in for each property and piece of quoted text, and the same line numbers."""

    def __init__(self, text: str) -> None:
        self._taken: list[str] = []
        self._text = FREE_TEXT.sub(self._stand_in, text.translate({0: " ", 1: " "})).rstrip()

    def _stand_in(self, found: re.Match[str]) -> str:
        lines = "\n" * found[0].count("\n")
        if found.lastgroup == "comment":
            return f" {lines}"
        mark = "\0" if found.lastgroup == "quoted" else "\x01"
        self._taken.append(found[0])
        return f"{mark}{len(self._taken) - 1}{mark}{lines}"

    def blocks(self) -> Iterator[tuple[str, str, str]]:
        position, text = 0, self._text
        while position < len(text):
            block = BLOCK.match(text, position)
            if block is None:
                line = text.count("\n", 0, len(text) - len(text[position:].lstrip())) + 1
                raise InputError(f"line {line} does not start a whole BIF block; is the file cut short?")
            yield block[1].lower(), block[2], block[3]
            position = block.end()

    def unquoted(self, text: str) -> str:
        return QUOTED.sub(lambda found: self._taken[int(found[1])][1:-1], text.strip())

    def properties(self, body: str) -> str:
        return " ".join(self._taken[int(number)] for number in PROPERTY.findall(body))

    def words(self, text: str, count: int | None = None) -> list[str]:
        """Commas, bars and spaces all separate. If that gives more than `count`, spaces are part of the words."""
        words = text.replace(",", " ").replace("|", " ").split()
        if count is not None and len(words) > count:
            words = [word for word in text.split(",") if word.strip()]
        return [self.unquoted(word) for word in words] if "\0" in text else [word.strip() for word in words]

    def variable(self, header: str, body: str) -> tuple[str, Declared]:
        name, declaration = self.unquoted(header), DECLARATION.search(body)
        if declaration is None:
            raise InputError(f"{name!r} has no line 'type discrete [ n ] {{ states }}'")
        states = self.words(declaration[2], int(declaration[1]))
        if len(states) != int(declaration[1]):
            raise InputError(f"{name!r} declares {declaration[1]} states but lists {len(states)}")
        return name, Declared(states, self.properties(body))


def _table(file: _File, name: str, body: str, shape: tuple[int, ...], parents: dict[str, list[str]]) -> Floats:
    """A row for a setting overrides `table`, and either overrides `default`."""
    rows: dict[tuple[int, ...] | str, list[str]] = {}
    finders = [
        (each, NameFinder(states), {state: at for at, state in enumerate(states)}) for each, states in parents.items()
    ]
    for statement in filter(None, map(str.strip, PROPERTY.sub("", body).split(";"))):
        if (row := ROW.fullmatch(statement)) is None:
            raise InputError(f"cannot read {file.unquoted(statement)[:40]!r} in the table of {name!r}")
        key: tuple[int, ...] | str = (row[1] or "").lower()
        if not key:
            if len(words := file.words(row[2], len(parents))) != len(parents):
                raise InputError(
                    f"row ({file.unquoted(row[2])}) of {name!r} needs a state for each of its {len(parents)} parents"
                )
            spelled = zip(finders, words, strict=True)
            key = tuple(codes[finder.find(word, "state", f"of {each!r}")] for (each, finder, codes), word in spelled)
        if key in rows:
            raise InputError(f"{file.unquoted(statement)[:40]!r} in the table of {name!r} must appear once")
        rows[key] = row[3].replace(",", " ").split()
    table = np.full(shape, np.nan)
    if "default" in rows:
        table[...] = numbers(rows["default"], shape[-1:], name)
    if "table" in rows:  # Here the variable's own states change slowest.
        table[...] = np.moveaxis(numbers(rows["table"], (shape[-1], *shape[:-1]), name), 0, -1)
    for key, words in rows.items():
        if isinstance(key, tuple):
            table[key] = numbers(words, shape[-1:], name)
    if (lacking := np.isnan(table[..., 0])).any():
        raise InputError(f"the table of {name!r} has {(~lacking).sum()} rows, and needs {lacking.size}")
    return table


def bif_text(network: Network) -> str:
    spellings = Counter(name.casefold() for name in network.names)
    lines = ["network model {", *_property_lines(network_properties(network)), "}"]
    for name, each in network.variables.items():
        each.known_table()
        unsafe = [
            state for state in map(str, each.states) if not _is_word(state) and not re.fullmatch(r"-?[0-9]+", state)
        ]
        if unsafe or not _is_word(name) or spellings[name.casefold()] > 1:
            what = f"state {unsafe[0]!r} of {name!r}" if unsafe else f"name {name!r}"
            raise InputError(f"other programs would misread the {what} in BIF; save as XMLBIF (.xmlbif) or .json")
        declaration = f"    type discrete [ {each.domain.size} ] {{ {', '.join(map(str, each.states))} }};"
        lines += [f"variable {name} {{", declaration, *_property_lines(variable_properties(network, each)), "}"]
    for name, each in network.variables.items():
        lines.append(f"probability ( {name}{' | ' * bool(each.parents)}{', '.join(each.parents)} ) {{")
        settings = product(*(map(str, network.variable(parent).states) for parent in each.parents))
        for setting, row in zip(settings, each.known_table().reshape(-1, each.domain.size).tolist(), strict=True):
            label = f"( {', '.join(setting)} )" if setting else "table"
            lines.append(f"    {label} {', '.join(map(repr, row))};")
        lines.append("}")
    return checked("\n".join([*lines, ""]), network, read_bif)


def _is_word(text: str) -> bool:
    return bool(WORD.fullmatch(text)) and text not in KEYWORDS


def _property_lines(properties: list[str]) -> list[str]:
    return [f"    property {each} ;" for each in properties]
