"""A causal graph from DOT, dagitty or a list of edges."""

from __future__ import annotations

import html
import re
from collections.abc import Iterable

import networkx as nx

from ppltrees.base.errors import InputError
from ppltrees.base.names import tidied
from ppltrees.formats.diagrams.statements import ARROW, Parser, Statements
from ppltrees.tables.sources import filled

# The headers that a list of edges may have.
ENDS = (("from", "to"), ("cause", "effect"), ("source", "target"), ("parent", "child"), ("tail", "head"))
MOST_TITLE_ROWS = 10
KINDS = {"directed": "->", "bidirected": "<->", "undirected": "-"}
DIRECTIONS = {"forward": "->", "back": "<-", "both": "<->", "none": "-"}


def is_diagram(text: str) -> bool:
    """Whether it has braces, or an arrow that is not a table's cell."""
    return re.search(r"^[^,\t\n#]*(\{|->|<-|\s--\s)", text, re.MULTILINE) is not None


def graph_from_text(text: str) -> nx.DiGraph:
    if "{" not in text and '"' not in text:
        # In plain lines, all that stands between arrows is one name, spaces included.
        lines = (line for line in re.split(r"[\n;]", re.sub(r"(?m)^\s*#.*", "", text)) if line.strip())
        parts = (re.split(f"({ARROW.pattern})", line) for line in lines)
        text = "\n".join(
            " ".join(p if ARROW.fullmatch(p) or not p.strip() else f'"{p.strip()}"' for p in each) + ";"
            for each in parts
        )
    return _graph(Parser(text).parse())


def graph_from_rows(rows: Iterable[list[str]]) -> nx.DiGraph:
    """Each row is a cause and its effect, or one name alone. Another cell may hold an arrow, or the kind of edge.

    A square of 0 and 1 under a row of names is an adjacency matrix, with causes down the side.
    """
    cells = [[tidied(cell) for cell in row] for row in rows if "".join(row).strip() and not row[0].startswith("#")]
    found = Statements()
    if (matrix := _adjacency(cells)) is not None:
        return matrix
    top, named = _header(cells)
    for row in cells[top:]:
        kinds = [KINDS.get(cell.lower(), cell) for cell in row if ARROW.fullmatch(cell) or cell.lower() in KINDS]
        names = (
            [row[at] for at in named if at < len(row)] if named else [cell for cell in row if not ARROW.fullmatch(cell)]
        )
        names = [name for name in names[:2] if name]
        found.nodes.update({name: {} for name in names})
        if len(names) == 2:
            found.edges.append((names[0], re.sub("-+", "-", kinds[0]) if kinds else "->", names[1], {}))
    return _graph(found)


def _header(cells: list[list[str]]) -> tuple[int, list[int]]:
    """Where the edges start, below any title, and the columns of their ends if a header names them."""
    for top, row in enumerate(cells[:MOST_TITLE_ROWS], 1):
        header = [cell.lower() for cell in row]
        for ends in ENDS:
            # Further down, a row such as "source, target" is more likely an edge.
            if set(ends) <= set(header) and (top == 1 or ends == ENDS[0] or filled(cells[top - 2]) < 2):
                return top, [header.index(end) for end in ends]
    return 0, []


def _adjacency(cells: list[list[str]]) -> nx.DiGraph | None:
    size = len(cells) - 1
    names, body = cells[0][-size:] if cells else [], [row[-size:] for row in cells[1:]]
    if size < 2 or any(len(row) not in (size, size + 1) for row in cells) or set(names) & {"0", "1"}:
        return None
    if not all(cell in ("0", "1", "0.0", "1.0") for row in body for cell in row):
        return None
    causes = [row[0] for row in cells[1:]] if len(cells[1]) > size else names
    edges: list[tuple[str, str, str, dict[str, str]]] = [
        (cause, "->", name, {})
        for cause, row in zip(causes, body, strict=True)
        for name, cell in zip(names, row, strict=True)
        if float(cell)
    ]
    return _graph(Statements({name: {} for name in (*names, *causes)}, edges))


def _graph(found: Statements) -> nx.DiGraph:
    labels = {node: html.unescape(each.get("label", "")) for node, each in found.nodes.items()}
    labels = {node: node if label in ("", "\\N") else label for node, label in labels.items()}
    name_of = labels if len(set(labels.values())) == len(labels) else {node: node for node in labels}
    graph = nx.DiGraph()
    for node, each in found.nodes.items():
        latent = bool({"latent", "unobserved", "u", "l"} & each.keys()) or "dashed" in each.get("style", "")
        graph.add_node(name_of[node], latent=latent, **({"id": node} if name_of[node] != node else {}))
    for first, arrow, second, attributes in found.edges:
        if "invis" in attributes.get("style", ""):
            continue
        one, other, arrow = name_of[first], name_of[second], DIRECTIONS.get(attributes.get("dir", ""), arrow)
        if arrow == "<->":
            hidden = "U({}, {})".format(*sorted((one, other)))
            graph.add_node(hidden, latent=True)
            graph.add_edges_from([(hidden, one), (hidden, other)])
        else:
            graph.add_edge(
                *((other, one) if arrow == "<-" else (one, other)), **({"oriented": False} if arrow == "-" else {})
            )
    if not graph:
        raise InputError("it names no variable")
    return graph
