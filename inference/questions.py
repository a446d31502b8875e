"""Loading a published network and querying it under an intervention, beside pgmpy and pyAgrum."""

import gzip
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np

import ppltrees as pt
from inference.harness import data_folder, print_table, timed

QUERIES = 30


def by_pgmpy(model, asked: str, do: dict, given: dict) -> np.ndarray:
    from pgmpy.inference import VariableElimination

    return VariableElimination(model.do(list(do))).query([asked], do | given, show_progress=False).values


def by_agrum(model, asked: str, do: dict, given: dict) -> np.ndarray:
    """It has no mutilation of its own, so the target's arcs are cut in a copy."""
    import pyagrum

    cut = pyagrum.BayesNet(model)
    for target in do:
        for parent in list(cut.parents(target)):
            cut.eraseArc(parent, cut.idFromName(target))
        cut.cpt(target).fillWith(1).normalize()
    engine = pyagrum.VariableElimination(cut)
    engine.setNumberOfThreads(1)
    engine.setEvidence(do | given)
    return engine.posterior(asked).toarray()


def measure(name: str, folder: Path) -> dict[str, object]:
    import pyagrum
    from pgmpy.readwrite import BIFReader

    path, random = folder / f"{name}.bif", np.random.default_rng(0)
    path.write_bytes(gzip.decompress((data_folder() / "networks" / f"{name}.bif.gz").read_bytes()))
    loaders = {"ours": pt.load, "pgmpy": lambda file: BIFReader(file).get_model(), "pyAgrum": pyagrum.loadBN}
    models, row = {}, {"network": name}
    for who, load in loaders.items():
        load(str(path))
        models[who], seconds = timed(partial(load, str(path)))
        row[f"load, {who}"] = 1000 * seconds.cpu
    net, jobs = models["ours"], []
    for _ in range(QUERIES):
        asked, target, *seen = random.permutation(net.names)[:5].tolist()
        do = {target: net.variable(target).states[0]}
        jobs.append((asked, do, net.sample(1, do, random).iloc[0][seen].to_dict()))
    found = {}
    for who, ask in (("ours", pt.Network.query), ("pgmpy", by_pgmpy), ("pyAgrum", by_agrum)):
        found[who], seconds = timed(lambda: np.concatenate([ask(models[who], *job) for job in jobs]))  # noqa: B023
        row[f"query, {who}"] = 1000 * seconds.cpu / QUERIES
    return row | {"largest gap": max(np.abs(found["ours"] - each).max() for each in found.values())}


if __name__ == "__main__":
    warnings.simplefilter("ignore", FutureWarning)
    with tempfile.TemporaryDirectory() as scratch:
        rows = [measure(name, Path(scratch)) for name in ("alarm", "hepar2", "andes")]
    print_table("Processor milliseconds, for one intervention and three observations", rows)
