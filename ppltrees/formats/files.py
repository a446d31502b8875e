"""`load` and `save`: the file's name chooses the format."""

import gzip
import json
from importlib import import_module
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ppltrees.base.description import Described
from ppltrees.base.errors import InputError, LimitError, listed
from ppltrees.base.storage import PathLike, check_replaceable, read_text, write_bytes
from ppltrees.formats.documents import FORMAT_VERSION
from ppltrees.formats.fault_trees.galileo import read_galileo
from ppltrees.formats.fault_trees.open_psa import is_open_psa, read_open_psa
from ppltrees.scm.network import Network

MAX_JSON_BYTES = 2**28
MAX_EXCHANGE_BYTES = 2**25

SUFFIXES = (".json", ".bif", ".xmlbif", ".xml", ".dot", ".dft")
# By name, so that opening one kind of file does not import every learner.
DOCUMENTS = {
    "network": "documents.NetworkDocument",
    "learned-tree": "learned_tree.LearnedTreeDocument",
    "tree-posterior": "tree_posterior.TreePosteriorDocument",
    "graph-posterior": "graph_posterior.GraphPosteriorDocument",
}


def load(path: PathLike) -> Any:
    """The model or result in a .json, .bif or .xmlbif file, or a fault tree in .dft or .xml, gzipped or not."""
    suffix = _suffix(path)
    if suffix == ".dot":
        raise InputError(f"cannot read {path}: DOT holds a drawing, not a model")
    text = read_text(path, MAX_JSON_BYTES if suffix == ".json" else MAX_EXCHANGE_BYTES)
    try:
        if not text.strip():
            raise InputError("it is empty")
        if suffix == ".json":
            return _read_json(text)
        if suffix == ".dft":
            return read_galileo(text)
        if is_open_psa(text):
            return read_open_psa(text)
        if suffix == ".bif":
            from ppltrees.formats.bif import read_bif

            return read_bif(text)
        from ppltrees.formats.xmlbif import read_xmlbif

        return read_xmlbif(text)
    except ValueError as error:
        kind = LimitError if isinstance(error, LimitError) else InputError
        raise kind(f"cannot read {path}: {error}") from error


def save(model: object, path: PathLike, *, rows: bool = False) -> None:
    """Write a model or result. JSON keeps all of it; the other formats take a result's single best model.

    A posterior holds the rows that it was learned from only with `rows`.
    """
    suffix = _writable_suffix(path)
    if suffix == ".json":
        text = _json_text(model, rows)
    elif suffix == ".dot":
        from ppltrees.formats.dot import dot_text

        text = dot_text(Network.of(model))
    elif suffix == ".bif":
        from ppltrees.formats.bif import bif_text

        text = bif_text(Network.of(model))
    else:
        from ppltrees.formats.xmlbif import xmlbif_text

        text = xmlbif_text(Network.of(model))
    content, limit = text.encode(), MAX_JSON_BYTES if suffix == ".json" else MAX_EXCHANGE_BYTES
    if len(content) > limit:
        raise LimitError(f"cannot write {path}: it would pass the limit of {limit >> 20:,} MiB")
    write_bytes(path, gzip.compress(content, 6, mtime=0) if Path(path).suffix.lower() == ".gz" else content)


def check_model_path(path: PathLike) -> None:
    _writable_suffix(path)
    check_replaceable(path)


def is_model_file(path: PathLike) -> bool:
    return Path(Path(path).name.lower().removesuffix(".gz")).suffix in SUFFIXES


def _suffix(path: PathLike) -> str:
    if not is_model_file(path):
        raise InputError(f"{path} is not named as a model file: end it in one of {listed(SUFFIXES)}")
    return Path(Path(path).name.lower().removesuffix(".gz")).suffix


def _writable_suffix(path: PathLike) -> str:
    if (suffix := _suffix(path)) == ".dft":
        raise InputError(f"cannot write {path}: fault trees are only read; save it as .json")
    return suffix


def _document_type(kind: str) -> Any:
    module, name = DOCUMENTS[kind].split(".")
    return getattr(import_module(f"ppltrees.formats.{module}"), name)


def _json_text(model: object, rows: bool) -> str:
    kind = "network" if isinstance(model, Network) else model.kind if isinstance(model, Described) else ""
    if kind in DOCUMENTS:
        return f"{_document_type(kind).of(model, rows).model_dump_json()}\n"
    raise InputError(
        f"cannot save a {type(model).__name__}: save takes a result or a model (see Network.from_pgmpy), then a path"
    )


def _read_json(text: str) -> Any:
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
        return _document_type(content["kind"]).model_validate(content).restore()
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"at {'.'.join(map(str, first['loc']))}: {first['msg']}") from error
