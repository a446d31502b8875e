"""`load`, `save` and `read_graph`: the file's name chooses the format."""

from __future__ import annotations

import gzip
import json
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ppltrees.base.description import Described
from ppltrees.base.errors import InputError, LimitError, listed
from ppltrees.base.storage import PathLike, check_replaceable, read_text, write_bytes
from ppltrees.scm.network import Network

if TYPE_CHECKING:
    import networkx as nx

MAX_JSON_BYTES = 2**28
MAX_EXCHANGE_BYTES = 2**25

XMLBIF = (".xmlbif", ".bifxml", ".xml")
DIAGRAMS = (".dot", ".gv", ".dagitty")
# By name, so that opening one kind of file imports no other's reader.
READERS = {
    ".bif": "networks.bif.read_bif",
    **dict.fromkeys(XMLBIF, "networks.xmlbif.read_xmlbif"),
    ".net": "networks.hugin.read_hugin",
    ".xdsl": "networks.genie.read_xdsl",
    ".dft": "fault_trees.galileo.read_galileo",
}
WRITERS = {
    ".bif": "networks.bif.bif_text",
    **dict.fromkeys(XMLBIF, "networks.xmlbif.xmlbif_text"),
    **dict.fromkeys((".dot", ".gv"), "diagrams.dot.dot_text"),
    ".dagitty": "diagrams.dagitty.dagitty_text",
}
REPORTS = (".html", ".htm")
SUFFIXES = (".json", *(READERS | WRITERS), *REPORTS)
# By name, so that opening one kind of file does not import every learner.
DOCUMENTS = {
    "network": "documents.NetworkDocument",
    "fitted-posterior": "fitted_posterior.FittedPosteriorDocument",
    "learned-tree": "learned_tree.LearnedTreeDocument",
    "isolation": "isolation.IsolationDocument",
    "tree-posterior": "tree_posterior.TreePosteriorDocument",
    "graph-posterior": "graph_posterior.GraphPosteriorDocument",
}
# The earlier versions whose layout was another.
OLD_DOCUMENTS = {("graph-posterior", 1): "graph_posterior_v1.GraphPosteriorDocument"}


def load(path: PathLike) -> Any:
    """The model or result in a .json, .bif, .xmlbif, Hugin .net, GeNIe .xdsl or fault tree file, gzipped or not."""
    suffix = _suffix(path, SUFFIXES)
    if suffix in REPORTS:
        raise InputError(f"cannot read {path}: a report is for people. Save the result as .json as well")
    if suffix != ".json" and suffix not in READERS:
        raise InputError(f"cannot read {path} as a model: it has no tables. fit and compare take it as a graph")
    text = _text(path, MAX_JSON_BYTES if suffix == ".json" else MAX_EXCHANGE_BYTES)
    with _reading(path):
        if not text.strip():
            raise InputError("it is empty")
        if suffix == ".json":
            return _read_json(text)
        is_open_psa = suffix in XMLBIF and re.search(r"<(\w+:)?opsa-mef[\s>]", text)
        return _named("fault_trees.open_psa.read_open_psa" if is_open_psa else READERS[suffix])(text)


def read_graph(path: PathLike) -> nx.DiGraph:
    """The causal graph in DOT, dagitty, a list of edges, an adjacency matrix, or any file that `load` reads.

    A node may be `latent`, and an edge may have `oriented=False`. A bidirected edge becomes a latent common cause.
    """
    from ppltrees.formats.diagrams.reading import graph_from_rows, graph_from_text, is_diagram
    from ppltrees.tables.reading import is_text_file, read_rows

    if is_model_file(path) and _ending(path) not in DIAGRAMS:
        return Network.of(load(path)).graph
    text = _text(path, MAX_EXCHANGE_BYTES) if is_text_file(path) else ""
    rows = None if _ending(path) in DIAGRAMS or is_diagram(text) else read_rows(path)
    with _reading(path):
        return graph_from_text(text) if rows is None else graph_from_rows(rows)


def save(model: object, path: PathLike, *, rows: bool = False) -> None:
    """Write a model or result. JSON keeps all of it, and .html is its report.

    BIF, XMLBIF, DOT and dagitty take its single best model. A posterior's JSON holds the rows that it was
    learned from only with `rows`.
    """
    suffix = _writable_suffix(path)
    if suffix == ".json":
        text = _json_text(model, rows)
    elif suffix in REPORTS:
        from ppltrees.report.page import page_text

        text = page_text(model)
    else:
        network = Network.of(model)
        text = _named(WRITERS[suffix])(network)
        if suffix not in DIAGRAMS and network.unoriented:
            links = listed(f"{cause} - {effect}" for cause, effect in sorted(network.unoriented))
            message = f"The direction of {links} is not known. {path} marks that, but other programs will see arrows."
            warnings.warn(message, stacklevel=2)
    content, limit = text.encode(), MAX_JSON_BYTES if suffix in (".json", *REPORTS) else MAX_EXCHANGE_BYTES
    if len(content) > limit:
        raise LimitError(f"cannot write {path}: it would pass the limit of {limit >> 20:,} MiB")
    write_bytes(path, gzip.compress(content, 6, mtime=0) if Path(path).suffix.lower() == ".gz" else content)


def check_model_path(path: PathLike) -> None:
    _writable_suffix(path)
    check_replaceable(path)


def is_model_file(path: PathLike) -> bool:
    return _ending(path) in SUFFIXES


def holds_only_a_graph(path: PathLike) -> bool:
    return _ending(path) not in (".json", *READERS, *REPORTS)


def _ending(path: PathLike) -> str:
    return Path(Path(path).name.lower().removesuffix(".gz")).suffix


def _suffix(path: PathLike, known: tuple[str, ...]) -> str:
    if _ending(path) not in known:
        fault = "is in a format that is only read" if is_model_file(path) else "is not named as a model file"
        raise InputError(f"{path} {fault}: end it in one of {listed(known, most=len(known))}")
    return _ending(path)


def _writable_suffix(path: PathLike) -> str:
    return _suffix(path, (".json", *REPORTS, *WRITERS))


def _text(path: PathLike, most_bytes: int) -> str:
    """UTF-8, unless it is XML that declares Latin-1, as GeNIe's does."""
    try:
        return read_text(path, most_bytes)
    except InputError as error:
        content = error.__cause__.object if isinstance(error.__cause__, UnicodeDecodeError) else b""
        if re.match(rb"\s*<\?xml[^>]*encoding=.(iso-8859-1|windows-1252)", content, re.IGNORECASE):
            return content.decode("cp1252", errors="replace")
        raise


@contextmanager
def _reading(path: PathLike) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        kind = LimitError if isinstance(error, LimitError) else InputError
        raise kind(f"cannot read {path}: {error}") from error


def _named(name: str) -> Any:
    module, _, function = name.rpartition(".")
    return getattr(import_module(f"ppltrees.formats.{module}"), function)


def _json_text(model: object, rows: bool) -> str:
    kind = "network" if isinstance(model, Network) else model.kind if isinstance(model, Described) else ""
    if kind in DOCUMENTS:
        return f"{_named(DOCUMENTS[kind]).of(model, rows).model_dump_json()}\n"
    raise InputError(
        f"cannot save a {type(model).__name__}: save takes a result or a model (see Network.from_pgmpy), then a path"
    )


def _read_json(text: str) -> Any:
    from pydantic import ValidationError

    from ppltrees.formats.documents import FORMAT_VERSION

    try:
        content = json.loads(text)
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"it is not whole JSON ({error}); is the file cut short?") from error
    if not isinstance(content, dict) or content.get("format") != "ppltrees":
        raise InputError('it is not a ppltrees model: it lacks "format": "ppltrees"')
    if content.get("version") not in range(1, FORMAT_VERSION + 1):
        version = content.get("version")
        raise InputError(f"its format version is {version!r}, and this ppltrees reads 1 to {FORMAT_VERSION}")
    if str(content.get("kind")) not in DOCUMENTS:
        raise InputError(f"its kind is {content.get('kind')!r}, not one of {listed(DOCUMENTS)}")
    try:
        document = OLD_DOCUMENTS.get((content["kind"], content["version"]), DOCUMENTS[content["kind"]])
        return _named(document).model_validate(content).restore()
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"at {'.'.join(map(str, first['loc']))}: {first['msg']}") from error
