"""BIF, through pgmpy. Its reader drops what it does not recognise, so each block is checked and tidied first."""

import math
import re
from collections import Counter
from collections.abc import Iterator

from pgmpy.readwrite import BIFReader, BIFWriter

from ppltrees.base.arguments import distinct_names
from ppltrees.base.errors import InputError
from ppltrees.base.names import NameFinder
from ppltrees.formats.exchange import assemble, written
from ppltrees.scm.mechanisms.base import check_table_size
from ppltrees.scm.network import Network

COMMENT = re.compile(r'("[^"\n]*")|/\*.*?(?:\*/|\Z)|//[^\n]*', re.DOTALL)
BLOCK = re.compile(r"\s*+(network|variable|probability)\b([^{}]*+)\{((?:[^{}]++|\{[^{}]*+\})*+)\}\s*+;?", re.IGNORECASE)
DECLARATION = re.compile(r"type\s+discrete\s*\[\s*(\d+)\s*\]\s*\{([^}]*)\}", re.IGNORECASE)
ROW = re.compile(r"(?:table\b|\(([^)]*)\))([\d\s.,eE+-]+)", re.IGNORECASE)


def read_bif(text: str) -> Network:
    blocks = list(_blocks(text))
    declared = [(_unquoted(header), body) for keyword, header, body in blocks if keyword == "variable"]
    distinct_names("variable", [name for name, _ in declared])
    states = {name: _states(name, body) for name, body in declared}
    alias = {name: f"v{number}" for number, name in enumerate(states)}
    tidy = [
        f"variable {alias[name]} {{\ntype discrete [ {len(each)} ] {{ {', '.join(map(str, range(len(each))))} }};\n}}\n"
        for name, each in states.items()
    ]
    parents: dict[str, list[str]] = {}
    names = NameFinder(states)
    for header, body in ((header, body) for keyword, header, body in blocks if keyword == "probability"):
        name, *causes = _family(header, names)
        if parents.setdefault(name, causes) is not causes:
            raise InputError(f"{name!r} has two tables")
        given = f" | {', '.join(alias[cause] for cause in causes)}" if causes else ""
        tidy.append(f"probability ( {alias[name]}{given} ) {{\n{_rows(name, causes, body, states)}}}\n")
    if not states:
        raise InputError("it declares no variable")
    columns = BIFReader(string="".join(tidy)).variable_cpds
    return assemble(states, parents, {name: columns[alias[name]] for name in parents}, dict(declared))


def bif_text(network: Network) -> str:
    spellings = Counter(name.casefold() for name in network.names)
    for name in network.names:
        if not re.fullmatch(r"[\w.-]+", name) or spellings[name.casefold()] > 1:
            raise InputError(f"other programs would misread the name {name!r} in BIF; save as .json or .xmlbif")
    return written(network, BIFWriter, str, read_bif)


def _blocks(text: str) -> Iterator[tuple[str, str, str]]:
    text = COMMENT.sub(lambda found: found[1] or "\n" * found[0].count("\n"), text).rstrip()
    position = 0
    while position < len(text):
        block = BLOCK.match(text, position)
        if block is None:
            line = text.count("\n", 0, len(text) - len(text[position:].lstrip())) + 1
            raise InputError(f"line {line} does not start a whole BIF block; is the file cut short?")
        yield block[1].lower(), block[2], block[3]
        position = block.end()


def _unquoted(text: str) -> str:
    return text.strip().strip('"')


def _words(text: str) -> list[str]:
    words = text.split(",") if "," in text else re.findall(r'"[^"]*"|\S+', text)
    return [_unquoted(word) for word in words if word.strip()]


def _states(name: str, body: str) -> list[str]:
    declaration = DECLARATION.search(body)
    if declaration is None:
        raise InputError(f"{name!r} has no line 'type discrete [ n ] {{ states }}'")
    states = _words(declaration[2])
    if len(states) != int(declaration[1]):
        raise InputError(f"{name!r} declares {declaration[1]} states but lists {len(states)}")
    return states


def _family(header: str, names: NameFinder) -> list[str]:
    inside = header.strip().removeprefix("(").removesuffix(")").replace("|", ",")
    words = [_unquoted(inside)] if names.get(_unquoted(inside)) else _words(inside) or [""]
    return names.find_all(words, "variable", "in a table's heading")


def _rows(name: str, parents: list[str], body: str, states: dict[str, list[str]]) -> str:
    """The rows of one table, with states replaced by their positions."""
    shape = [len(states[each]) for each in (*parents, name)]
    check_table_size(name, shape)
    rows: dict[str, str] = {}
    finders = {each: NameFinder(states[each]) for each in parents}
    for statement in filter(None, map(str.strip, body.split(";"))):
        if statement.lower().startswith("property"):
            continue
        row = ROW.fullmatch(statement)
        if row is None:
            raise InputError(f"cannot read {statement[:40]!r} in the table of {name!r}")
        numbers, label, size = row[2].replace(",", " ").split(), "table", math.prod(shape)
        if row[1] is not None:
            words, size = [_unquoted(row[1])] if len(parents) == 1 else _words(row[1]), shape[-1]
            if len(words) != len(parents):
                raise InputError(f"row ({row[1]}) of {name!r} needs a state for each of its {len(parents)} parents")
            spelled = zip(parents, words, strict=True)
            label = str(
                [states[each].index(finders[each].find(word, "state", f"of {each!r}")) for each, word in spelled]
            )
        if len(numbers) != size or label in rows:
            raise InputError(f"{statement[:40]!r} in the table of {name!r} must appear once, with {size} numbers")
        rows[label] = (
            f"{label.replace('[', '(').replace(']', ')')} {', '.join(str(float(each)) for each in numbers)};\n"
        )
    if len(rows) != (1 if "table" in rows else math.prod(shape[:-1])):
        raise InputError(f"the table of {name!r} has {len(rows)} rows, and needs {math.prod(shape[:-1])}")
    return "".join(rows.values())
