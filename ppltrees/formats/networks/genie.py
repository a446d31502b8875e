"""GeNIe's XDSL, for chance, deterministic and noisy-MAX nodes."""

from xml.etree.ElementTree import Element

import numpy as np

from ppltrees.base.arrays import Floats
from ppltrees.base.errors import InputError
from ppltrees.base.names import NameFinder
from ppltrees.formats.networks.assembly import Declared, Findings, numbers, texts, xml_root
from ppltrees.scm.network import Network


def read_xdsl(text: str) -> Network:
    root = xml_root(text)
    if root.find("dynamic") is not None:
        raise InputError("it is a dynamic network; unroll it in GeNIe first")
    nodes = [node for group in root.findall("nodes") for node in group]
    found = Findings(map(_declared, nodes))
    for node in nodes:
        name, variable, shape = found.family([node.get("id", ""), *_words(node, "parents")])
        if node.tag == "cpt":
            variable.table = numbers(_words(node, "probabilities"), shape, name)
        elif node.tag == "noisymax":
            variable.table = _noisy_max(node, name, shape)
        else:
            states = NameFinder(variable.states).find_all(_words(node, "resultingstates"), "state", f"of {name!r}")
            variable.table = np.eye(shape[-1])[[variable.states.index(state) for state in states]]
    return found.network()


def _declared(node: Element) -> tuple[str, Declared]:
    if node.tag not in ("cpt", "deterministic", "noisymax"):
        raise InputError(f"{node.get('id')!r} is a {node.tag} node, which cannot be read; make it a chance node")
    return node.get("id", ""), Declared([state.get("id", "") for state in node.findall("state")])


def _words(node: Element, tag: str) -> list[str]:
    return " ".join(texts(node, tag)).split()


def _noisy_max(node: Element, name: str, shape: tuple[int, ...]) -> Floats:
    """Each parent's state, and the leak, proposes a state. The strongest wins, and the states run from strong to none.

    A parent's states are listed in the order of `strengths`, which ends with the one that has no effect.
    """
    *sizes, states = shape
    rows = numbers(_words(node, "parameters"), (sum(sizes) + 1, states), name)
    orders = numbers(_words(node, "strengths"), (sum(sizes),), name).astype(int)
    no_stronger = rows[:, ::-1].cumsum(axis=1)[:, ::-1]
    table, start = no_stronger[-1], 0
    for axis, size in enumerate(sizes):
        own = slice(start, start := start + size)
        if sorted(orders[own]) != list(range(size)) or rows[own][-1, -1] != 1:
            raise InputError(f"the noisy-MAX node {name!r} is not laid out as expected; make it a chance node")
        by_state = no_stronger[own][np.argsort(orders[own])]
        table = table * by_state.reshape(*(size if at == axis else 1 for at in range(len(sizes))), states)
    return np.asarray(-np.diff(table, axis=-1, append=0.0).clip(-1, 0))
