"""XMLBIF, versions 0.2 and 0.3, as JavaBayes, AIspace, Weka, aGrUM and pgmpy write it."""

from xml.etree import ElementTree

import numpy as np

from ppltrees.base.errors import InputError
from ppltrees.formats.networks.assembly import (
    Declared,
    Findings,
    checked,
    network_properties,
    numbers,
    texts,
    variable_properties,
    xml_root,
)
from ppltrees.scm.network import Network


def read_xmlbif(text: str) -> Network:
    root = xml_root(text)
    networks = list(root.iter("network"))
    if len(networks) != 1:
        raise InputError(f"it has {len(networks)} NETWORK elements, and needs one")
    found = Findings(map(_variable, networks[0].iter("variable")))
    for element in (each for each in networks[0] if each.tag in ("definition", "probability")):
        name, variable, shape = found.family(["".join(texts(element, "for")), *texts(element, "given")])
        variable.table = numbers(" ".join(texts(element, "table")).replace(",", " ").split(), shape, name)
        if root.get("version") in ("0.1", "0.2"):  # These list a table as BIF does, its own states slowest.
            variable.table = np.moveaxis(variable.table.reshape(shape[-1], *shape[:-1]), 0, -1)
    return found.network(" ".join(texts(networks[0], "property")))


def _variable(element: ElementTree.Element) -> tuple[str, Declared]:
    name = "".join(texts(element, "name"))
    if (kind := element.get("type", "nature").lower()) in ("decision", "utility"):
        raise InputError(f"{name!r} is a {kind} node, and only chance nodes can be read")
    return name, Declared(texts(element, "outcome", "value"), ";".join(texts(element, "property")))


def xmlbif_text(network: Network) -> str:
    def add(parent: ElementTree.Element, tag: str, *contents: object) -> None:
        for content in contents:
            ElementTree.SubElement(parent, tag).text = str(content)

    root = ElementTree.Element("BIF", VERSION="0.3")
    whole = ElementTree.SubElement(root, "NETWORK")
    add(whole, "NAME", "model")
    add(whole, "PROPERTY", *network_properties(network))
    for name, each in network.variables.items():
        element = ElementTree.SubElement(whole, "VARIABLE", TYPE="nature")
        add(element, "NAME", name)
        add(element, "OUTCOME", *each.states)
        add(element, "PROPERTY", *variable_properties(network, each))
    for name, each in network.variables.items():
        element = ElementTree.SubElement(whole, "DEFINITION")
        add(element, "FOR", name)
        add(element, "GIVEN", *each.parents)
        add(element, "TABLE", " ".join(map(repr, each.known_table().ravel().tolist())))
    ElementTree.indent(root)
    text = ElementTree.tostring(root, encoding="unicode")
    return checked(f'<?xml version="1.0" encoding="UTF-8"?>\n{text}\n', network, read_xmlbif)
