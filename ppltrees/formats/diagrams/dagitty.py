"""dagitty's text, for its web page and its R package."""

from ppltrees.base.description import printable
from ppltrees.scm.network import Network


def dagitty_text(network: Network) -> str:
    """An edge of unknown direction is written `--`, which makes the graph a pdag."""
    lines = [f"problems={_quoted(' '.join(network.problems))}"] if network.problems else []
    lines += [_quoted(name) + " [latent]" * each.latent for name, each in network.variables.items()]
    for edge in network.edges:
        lines.append(f" {'--' if edge in network.unoriented else '->'} ".join(map(_quoted, edge)))
    return "\n".join([f"{'pdag' if network.unoriented else 'dag'} {{", *lines, "}", ""])


def _quoted(text: str) -> str:
    escaped = printable(text).replace("\\", "\\\\").replace('"', '\\"')
    return f'"{escaped}"'
