"""One parser for DOT, dagitty, and plain lines such as `a -> b`, which are all lists of nodes and edges."""

import html
import re
from dataclasses import dataclass, field

from ppltrees.base.errors import InputError

TOKEN = re.compile(
    r'/\*.*?\*/|//[^\n]*|#[^\n]*|("(?:[^"\\]|\\.)*"|<-+>|-+>|<-+|--+|<(?:[^<>]|<[^<>]*>)*>|[\w.]+(?:-\w[\w.]*)*|-[\d.]+|\S)',
    re.DOTALL,
)
ARROW = re.compile(r"<-+>|-+>|<-+|--+")
HEADINGS = ("strict", "digraph", "graph", "dag", "pdag", "mag", "pag")
MOST_DEPTH = 50
Attributes = dict[str, str]


@dataclass
class Statements:
    """Each edge is (from, arrow, to, attributes)."""

    nodes: dict[str, Attributes] = field(default_factory=dict)
    edges: list[tuple[str, str, str, Attributes]] = field(default_factory=list)


class Parser:
    def __init__(self, text: str) -> None:
        self._text, self._found = text, Statements()
        self._tokens = [(token[1], token.start()) for token in TOKEN.finditer(text) if token[1]][::-1]

    def parse(self) -> Statements:
        opening = [token.lower() for token, _ in self._tokens[:-5:-1]]
        if (
            "{" in opening[1:]
            and opening[0] in HEADINGS
            and not any(map(ARROW.fullmatch, opening[: opening.index("{")]))
        ):
            if opening[0] in ("mag", "pag"):
                raise InputError(f"it is a {opening[0].upper()}, whose edges are not direct causes; give a DAG")
            del self._tokens[-opening.index("{") :]
        self._statements({"node": {}, "edge": {}, "graph": {}}, 0)
        if self._tokens:
            raise self._unexpected()
        return self._found

    def _statements(self, defaults: dict[str, Attributes], depth: int) -> list[str]:
        """Up to a closing brace. Returns the nodes that they name."""
        named, defaults = [], dict(defaults)
        while self._next() not in ("}", ""):
            if self._took(";") or self._took(","):
                continue
            if self._next().lower() in defaults and self._next(1) == "[":
                kind = self._name().lower()
                defaults[kind] = defaults[kind] | self._attributes()
            elif self._next(1) == "=":
                self._name(), self._took("="), self._name()
            else:
                named += self._chain(defaults, depth)
        return named

    def _chain(self, defaults: dict[str, Attributes], depth: int) -> list[str]:
        groups, arrows = [self._group(defaults, depth)], []
        while ARROW.fullmatch(self._next()):
            arrows.append(re.sub("-+", "-", self._tokens.pop()[0]))
            groups.append(self._group(defaults, depth))
        attributes = self._attributes()
        for name in groups[0] if not arrows else ():
            self._found.nodes[name] |= attributes
        for before, arrow, after in zip(groups, arrows, groups[1:], strict=False):
            self._found.edges += [
                (one, arrow, other, defaults["edge"] | attributes) for one in before for other in after
            ]
        return [name for group in groups for name in group]

    def _group(self, defaults: dict[str, Attributes], depth: int) -> list[str]:
        if self._took("subgraph") and self._next() != "{":
            self._name()
        if self._took("{"):
            named = self._statements(defaults, depth + 1) if depth < MOST_DEPTH else []
            if not self._took("}"):
                raise self._unexpected()
            return list(dict.fromkeys(named))
        name = self._name()
        while self._took(":"):  # A port.
            self._name()
        self._found.nodes.setdefault(name, dict(defaults["node"]))
        return [name]

    def _attributes(self) -> Attributes:
        attributes = {}
        while self._took("["):
            while not self._took("]"):
                if not (self._took(",") or self._took(";")):
                    key = self._name().lower()
                    attributes[key] = self._name() if self._took("=") else "true"
        return attributes

    def _name(self) -> str:
        token = self._next()
        if ARROW.fullmatch(token) or not (len(token) > 1 or re.fullmatch(r"\w", token)):
            raise self._unexpected()
        self._tokens.pop()
        if token[0] == '"':
            return re.sub(r'\\(["\\n])', lambda found: "\n" if found[1] == "n" else found[1], token[1:-1])
        return html.unescape(re.sub(r"<[^<>]*>", "", token[1:-1])) if token[0] == "<" else token

    def _next(self, ahead: int = 0) -> str:
        return self._tokens[-1 - ahead][0] if len(self._tokens) > ahead else ""

    def _took(self, word: str) -> bool:
        if found := self._next().lower() == word:
            self._tokens.pop()
        return found

    def _unexpected(self) -> InputError:
        if not self._tokens:
            return InputError("it ends in the middle of a statement; is the file cut short?")
        line = self._text.count("\n", 0, self._tokens[-1][1]) + 1
        return InputError(f"line {line} has {self._next()!r} where it is not expected; put a name with signs in quotes")
