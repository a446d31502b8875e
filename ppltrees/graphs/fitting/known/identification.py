"""Whether an effect is identified, and if it is not, why not."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import NamedTuple

from ppltrees.graphs.fitting.known.graph import KnownGraph
from ppltrees.graphs.fitting.known.summary import Facts

YES, BY_INSTRUMENT, NO = "yes", "by instrument", "no"


class Verdict(NamedTuple):
    """`reason` is empty for an effect that the graph and the experiments identify."""

    identified: str
    reason: str = ""


def verdict(graph: KnownGraph, facts: Facts, targets: Collection[str], asked: Collection[str]) -> Verdict:
    if not targets or not (hedge := graph.hedge(targets, asked, facts.experiments)):
        return Verdict(YES)
    latent = [name for name, children in graph.confounders.items() if len(hedge.intersection(children)) > 1]
    shared = f"{_joined(name for name in graph.order if name in hedge)} share the hidden cause {_joined(latent)}"
    instruments = _instruments(graph, hedge, targets)
    if instruments and hedge.difference(targets) <= facts.additive:
        assumption = f"the instrument {_joined(instruments)} identifies the effect only if it is the same for everyone"
        return Verdict(BY_INSTRUMENT, f"Since {shared}, {assumption}.")
    if not facts.modelled.isdisjoint(latent):
        return Verdict(NO, f"Not identified by the graph: {shared}. The answer rests on your model and priors.")
    remedy = f"the interval stays wide until some rows set {_joined(name for name in targets if name in hedge)}"
    bounds = f" The instrument {_joined(instruments)} only bounds it." if instruments else ""
    return Verdict(NO, f"Not identified: {shared}, so {remedy}.{bounds}")


def _instruments(graph: KnownGraph, hedge: set[str], targets: Collection[str]) -> list[str]:
    """The causes of the targets that reach the rest of the hedge only through them, if there is one for each."""
    direct = {parent for name in hedge.difference(targets) for parent in graph.parents[name]}
    confounded = {name for district in graph.districts() if hedge.intersection(district) for name in district}
    by_target = [set(graph.parents[name]) - direct - confounded for name in targets if name in hedge]
    found = sorted(set().union(*by_target))
    return found if all(by_target) and len(found) >= len(by_target) else []


def _joined(names: Iterable[str]) -> str:
    *others, last = list(names) or ["them"]
    return f"{', '.join(others)} and {last}" if others else last
