"""`fit`: how often its intervals cover, the vitamin A trial, and its speed beside NUTS and pgmpy.

Name some of coverage, vitamin, nuts and pgmpy, or run all. A number sets how many systems of each kind are drawn.
"""

import sys
import warnings

import numpy as np
import pandas as pd

import ppltrees as pt
from inference.harness import data_folder, print_table, timed
from ppltrees.base.chains import diagnose
from ppltrees.graphs.fitting.known.latent_classes import CLASS_PRIOR, CLASSES, ROW_PRIOR

PLAIN = {"W": "", "X": "W", "M": "X", "Y": "WM"}
CONFOUNDED = {"U": "", "X": "U", "Y": "UX"}
INSTRUMENT = {"U": "", "Z": "", "X": "ZU", "Y": "UX"}
FRONT_DOOR = {"U": "", "X": "U", "M": "X", "Y": "UM"}


def tables(graph: dict[str, str], random: np.random.Generator, own_prior: bool = False) -> pt.Network:
    """Uniform rows and an on/off hidden cause, or the prior of `fit` itself for the hidden cause and its children."""
    sizes, variables = {name: CLASSES if own_prior and name == "U" else 2 for name in graph}, []
    for name, parents in graph.items():
        weight = 1.0 if not own_prior or "U" not in name + parents else CLASS_PRIOR if name == "U" else ROW_PRIOR / 2
        rows = random.dirichlet(np.full(sizes[name], weight), int(np.prod([sizes[each] for each in parents])))
        variables.append(pt.categorical(name, range(sizes[name]), list(parents), rows, latent=name == "U"))
    return pt.Network(variables)


def sums(graph: dict[str, str], random: np.random.Generator, switches: str = "") -> pt.Network:
    """Standard normal weights, but an instrument's is 1. The `switches` are logistic."""
    return pt.Network(
        (pt.logistic if name in switches else pt.linear)(
            name, {each: 1.0 if each == "Z" else random.normal() for each in parents}, latent=name == "U"
        )
        for name, parents in graph.items()
    )


# How to draw the truth, the rows, the share of them that set X, and the share of cells that are missing.
KINDS = {
    "tables": (lambda random: tables(PLAIN, random), 300, 0.3, 0),
    "tables, 15% missing": (lambda random: tables(PLAIN, random), 300, 0.3, 0.15),
    "linear and logistic": (lambda random: sums(PLAIN, random, "XM"), 300, 0.3, 0),
    "latent, own prior, instrument": (lambda random: tables(INSTRUMENT, random, own_prior=True), 1000, 0, 0),
    "latent, some rows set X": (lambda random: tables(CONFOUNDED, random), 1000, 0.3, 0),
    "latent, front door": (lambda random: tables(FRONT_DOOR, random), 1000, 0, 0),
    "latent, linear, instrument": (lambda random: sums(INSTRUMENT, random), 1000, 0, 0),
    "latent, logistic X, some rows set X": (lambda random: sums(CONFOUNDED, random, "X"), 1000, 0.3, 0),
    "latent, not identified": (lambda random: tables(CONFOUNDED, random), 1000, 0, 0),
}


def effect(model: pt.Network | pt.FittedPosterior) -> pd.Series:
    return model.average_effect("Y", {"X": 1}, {"X": 0})


def coverage(systems: int) -> None:
    found = []
    for kind, (draw, count, intervened, missing) in KINDS.items():
        covered, widths, untrusted = [], [], 0
        for seed in range(systems):
            truth = draw(random := np.random.default_rng([seed, systems]))
            rows, names = truth.experiment(count, intervened, random, targets=["X"]), list(truth.observed)
            rows[names] = rows[names].mask(random.random((count, len(names))) < missing)
            posterior = pt.fit(rows, truth, "target", draws=200, seed=random)
            _, lower, upper = effect(posterior)
            covered.append(lower <= effect(truth)["estimate"] <= upper)
            widths.append(upper - lower)
            untrusted += not posterior.trusted
        found.append(
            {
                "kind": kind,
                "covered": float(np.mean(covered)),
                "width": float(np.median(widths)),
                "untrusted": untrusted,
            }
        )
        print(found[-1], file=sys.stderr, flush=True)
    print_table(f"90% intervals of average_effect, over {systems} systems of each kind", found)


def vitamin_a() -> pd.DataFrame:
    """Assigned, treated and survived: Sommer and others (1986), as Balke and Pearl (1997) give it."""
    rows = [[0, 0, 0], [0, 0, 1], [1, 0, 0], [1, 0, 1], [1, 1, 0], [1, 1, 1]]
    return pd.DataFrame(np.repeat(rows, [74, 11514, 34, 2385, 12, 9665], axis=0), columns=["Z", "X", "Y"])


def edges(graph: dict[str, str]) -> list[tuple[str, str]]:
    return [(parent, name) for name, parents in graph.items() for parent in parents]


def vitamin(_: int) -> None:
    fits = (pt.fit(vitamin_a(), edges(INSTRUMENT), latent=["U"], seed=seed) for seed in range(3))
    print_table("The vitamin A trial, whose bounds are -0.195 and 0.005, under three seeds", map(effect, fits))


def nuts(_: int) -> None:
    """NUTS gets the easier model, an on/off hidden cause with uniform priors, which is summed out for it."""
    truth, found = tables(FRONT_DOOR, np.random.default_rng(0)), []
    pt.fit(truth.sample(10), truth)
    jobs = {"front door": (truth.experiment(5000, 0), FRONT_DOOR), "vitamin A": (vitamin_a(), INSTRUMENT)}
    for name, (rows, graph) in jobs.items():
        found.append({"data": name})
        for sampler in ("auto", "nuts"):
            posterior, seconds = timed(lambda: pt.fit(rows, edges(graph), latent=["U"], sampler=sampler))  # noqa: B023
            drawn = posterior.effect_draws("Y", {"X": 1}, {"X": 0}).values
            drawn = drawn.reshape(-1, len(drawn) // 1000).mean(axis=1).reshape(4, -1, 1)
            found[-1] |= {f"{sampler} seconds": seconds.cpu, sampler: diagnose(drawn).effective_draws / seconds.cpu}
        found[-1]["ratio"] = found[-1]["auto"] / found[-1]["nuts"]
    print_table("Effective draws of the effect, a processor second", found)


def pgmpy(_: int) -> None:
    from pgmpy.models import DiscreteBayesianNetwork
    from pgmpy.parameter_estimator import DiscreteBayesianEstimator

    alarm, found = pt.load(data_folder() / "networks" / "alarm.bif.gz"), []
    for count in (1000, 10_000, 100_000):
        rows = alarm.sample(count)
        jobs = {
            "fit": lambda: pt.fit(rows, alarm.edges),  # noqa: B023
            "fit and its network": lambda: pt.fit(rows, alarm.edges).network,  # noqa: B023
            "pgmpy": lambda: DiscreteBayesianNetwork(alarm.edges).fit(rows, estimator=DiscreteBayesianEstimator()),  # noqa: B023
        }
        seconds = {name: min(timed(job)[1].cpu for _ in range(5)) for name, job in jobs.items()}
        found.append({"rows": count, **seconds, "ratio": seconds["pgmpy"] / seconds["fit and its network"]})
    print_table("Processor seconds to fit alarm", found)


if __name__ == "__main__":
    warnings.simplefilter("ignore", pt.TrustWarning)
    studies = {each.__name__: each for each in (coverage, vitamin, nuts, pgmpy)}
    systems = next((int(each) for each in sys.argv[1:] if each.isdecimal()), 400)
    for study in [each for each in sys.argv[1:] if not each.isdecimal()] or studies:
        studies[study](systems)
