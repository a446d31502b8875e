"""Write a Pyro model, learn it back from experiments, and compare the interventional distributions."""

import pyro
import pyro.distributions as dist
import torch

import ppltrees as pt


def clinic():
    age = pyro.sample("age", dist.Categorical(torch.tensor([0.3, 0.45, 0.25])))
    exercise = pyro.sample("exercise", dist.Bernoulli(0.75 - 0.25 * age))
    drug = pyro.sample("drug", dist.Bernoulli(0.15 + 0.3 * age))
    pressure = pyro.sample("pressure", dist.Bernoulli(logits=1.2 * age - 1.3 * exercise - 1.8 * drug))
    pyro.sample("headache", dist.Bernoulli(0.6 if pressure else 0.1))


truth = pt.Network.from_pyro(clinic)
posterior = pt.discover(truth.experiment(4000, intervened=0.5, seed=0), interventions="target")

comparison = pt.compare(posterior, truth)
print(f"SHD {comparison.shd}")
print(comparison.interventions.round(4))

print("\nP(headache | do(drug = 1))")
answer = posterior.interval("headache", do={"drug": 1})
answer["learned"] = posterior.query("headache", do={"drug": 1})
answer["true"] = truth.query("headache", do={"drug": 1})
print(answer.round(3))

pt.plot(comparison, "clinic.png")
