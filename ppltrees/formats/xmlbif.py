"""XMLBIF, through pgmpy."""

from xml.etree.ElementTree import ParseError
from xml.sax.saxutils import escape

from pgmpy.readwrite import XMLBIFReader, XMLBIFWriter

from ppltrees.base.arguments import distinct_names
from ppltrees.base.errors import InputError
from ppltrees.formats.exchange import assemble, written
from ppltrees.scm.network import Network


def read_xmlbif(text: str) -> Network:
    try:
        found = XMLBIFReader(string=text.lstrip())
        distinct_names("variable", [name.strip() for name in found.variables])
        distinct_names("table", [each.text.strip() for each in found.network.findall("DEFINITION/FOR")])
        states = {name.strip(): [state.strip() for state in each] for name, each in found.variable_states.items()}
        parents = {name.strip(): [cause.strip() for cause in each] for name, each in found.variable_parents.items()}
    except ParseError as error:
        raise InputError(f"it is not whole XML ({error}); is the file cut short?") from error
    except KeyError as error:
        raise InputError(f"there is a table for {error}, but no such VARIABLE") from error
    except (AttributeError, ZeroDivisionError) as error:
        raise InputError("a NETWORK, NAME, OUTCOME, FOR or TABLE element is missing or empty") from error
    columns = {name.strip(): table for name, table in found.variable_CPD.items()}
    properties = {name.strip(): ";".join(filter(None, each)) for name, each in found.variable_property.items()}
    return assemble(states, parents, columns, properties)


def xmlbif_text(network: Network) -> str:
    return written(network, XMLBIFWriter, escape, read_xmlbif)
