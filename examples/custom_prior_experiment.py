"""A Bayesian experiment: what a prior from engineering knowledge adds to eighty outage drills."""

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import torch

import ppltrees as pt

system = pt.CausalTree(
    [
        pt.noisy_and("storage", ["disk_a", "disk_b"], strength=0.97),
        pt.noisy_or("outage", ["storage", "network"], strength=[0.9, 0.7], leak=0.02),
    ]
)
random = np.random.default_rng(0)
drills = pd.DataFrame(random.integers(2, size=(80, 3)), columns=["disk_a", "disk_b", "network"])
drills["outage"] = random.random(len(drills)) < system.predict(drills)

# The wiring is known, and the numbers are not.
wiring = pt.CausalTree([pt.noisy_and("storage", ["disk_a", "disk_b"]), pt.noisy_or("outage", ["storage", "network"])])


def engineers_prior(gate):
    """Mirrored disks mostly cover for each other, and an outage is a noisy OR with a rare leak."""
    if gate.name == "storage":
        lone_disk = pyro.sample("lone_disk", dist.Beta(1.0, 20.0))
        return torch.stack([torch.tensor(0.0), lone_disk, lone_disk, torch.tensor(1.0)])
    leak = pyro.sample("leak", dist.Beta(1.0, 30.0))
    storage, network = pyro.sample("strengths", dist.Beta(6.0, 2.0).expand([2]).to_event(1))
    spared = torch.stack([torch.tensor(1.0), 1 - network, 1 - storage, (1 - storage) * (1 - network)])
    return 1 - (1 - leak) * spared


fits = {
    "no knowledge": pt.fit_tree(drills, "outage"),
    "engineers' prior": pt.fit_tree(drills, "outage", structure=wiring, prior=engineers_prior, draws=50),
}
questions = pd.DataFrame({"disk_a": [1, 1, 0], "disk_b": [0, 1, 0], "network": [0, 0, 1]})
for name, posterior in fits.items():
    answers = questions.assign(truth=system.predict(questions), mean=posterior.predict(questions))
    print(f"{name} ({posterior.sampler})\n{answers.join(posterior.interval(questions)).round(3)}\n")
