"""Fit a known graph under two priors of your own, and let ArviZ say which predicts better."""

import arviz as az
import pyro
import pyro.distributions as dist

import ppltrees as pt

# Twelve clinics whose cure rates hardly differ, with about ten patients each.
clinics = [f"clinic {number}" for number in range(1, 13)]
truth = pt.Network(
    [pt.categorical("clinic", clinics, [], [1 / 12] * 12), pt.binary("cured", ["clinic"], [0.75, 0.85] * 6)]
)
rows = truth.sample(120)


def pooled():
    """Each clinic's log odds lie near a shared mean."""
    mean = pyro.sample("mean", dist.Normal(0.0, 1.5))
    offsets = pyro.sample("offsets", dist.Normal(0.0, 0.3).expand([12]).to_event(1))
    return (mean + offsets).sigmoid()


fits = {
    "separate": pt.fit(rows, truth, prior={"cured": dist.Beta(1.0, 1.0)}, sampler="svi"),
    "pooled": pt.fit(rows, truth, prior={"cured": pooled}, sampler="svi"),
}
for name, posterior in fits.items():
    lower, upper = posterior.interval("cured", do={"clinic": "clinic 1"}).loc[1]
    print(f"{name}: clinic 1 cures {lower:.2f} to {upper:.2f}")

ranking = az.compare({name: posterior.to_arviz() for name, posterior in fits.items()})
print(f"The {ranking.index[0]} prior predicts better.")
