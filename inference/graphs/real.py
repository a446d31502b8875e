"""`discover` on a physical light tunnel and on the protein tables of Sachs et al., with nothing set but the design.

python -m inference.graphs.real
"""

import pandas as pd

import ppltrees as pt
from inference.graphs.measures import Edges, best_edges, forecasts, shd, sure_edges, warm_up
from inference.graphs.peers import boss, ges
from inference.harness import data_folder, print_table, timed

DRUGS = {
    "aktinhib": "akt",
    "g0076": "pkc",
    "pma": "pkc",
    "psitect": "pip2",
    "u0126": "mek",
    "ly": "pip3",
    "b2camp": "pka",
}


def _reference(folder: str, names: list[str]) -> Edges:
    """In the table's own spelling. One Sachs table writes Plcg as plc."""
    spelling = {name.lower(): name for name in names}
    spelling.setdefault("plcg", "plc")
    edges = pd.read_csv(data_folder() / folder / "reference-edges.csv")
    return [(spelling[cause.lower()], spelling[effect.lower()]) for cause, effect in edges.to_numpy()]


def _scored(found: Edges, reference: Edges) -> dict:
    links, true_links = set(map(frozenset, found)), set(map(frozenset, reference))
    return {"SHD": shd(found, reference), "links found": len(links & true_links), "others": len(links - true_links)}


def _ours(label: str, folder: str, table: pd.DataFrame, interventions: str | None = None, **options) -> dict:
    posterior, seconds = timed(lambda: pt.discover(table, interventions, **options))
    reference = _reference(folder, list(posterior.edge_probabilities))
    sure = sure_edges(forecasts(posterior.edge_probabilities, reference))
    return {
        "run": label,
        **_scored(best_edges(posterior), reference),
        **sure,
        "problems": len(posterior.problems),
        "seconds": seconds.cpu,
    }


def tunnel() -> list[dict]:
    table = pd.read_csv(data_folder() / "tunnel" / "uniform_reference.csv")
    reference = _reference("tunnel", list(table))
    table = table[[name for name in table if any(name in edge for edge in reference)]]
    actuators = [name for name in table if name in ("red", "green", "blue") or name.startswith(("pol_", "l_"))]
    return [
        _ours("tunnel", "tunnel", table),
        _ours("tunnel, actuators randomized", "tunnel", table, randomized=actuators),
        *(
            {"run": f"tunnel, {peer.__name__}", **_scored(peer(table.assign(target="")), reference)}
            for peer in (ges, boss)
        ),
    ]


def sachs() -> list[dict]:
    raw, binned = (
        pt.read_table(data_folder() / "sachs" / f"sachs.{each}.txt") for each in ("continuous", "interventional")
    )
    controls = {"cd3_cd28": None, "icam2": None}
    return [
        _ours(
            "Sachs, drugs soft",
            "sachs",
            raw,
            conditions=controls | {drug: pt.soft(each) for drug, each in DRUGS.items()},
        ),
        _ours("Sachs, drugs hard", "sachs", raw, conditions=controls | DRUGS),
        _ours("Sachs, discretised", "sachs", binned, "INT"),
    ]


if __name__ == "__main__":
    warm_up()
    print_table("Real tables", [*tunnel(), *sachs()])
