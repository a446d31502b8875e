"""Adapt the shipped relational network to the kind of system that you study, written as a Pyro prior."""

import tempfile

import pyro
import pyro.distributions as dist

import ppltrees as pt


def alarms():
    """Five alarms. Each may be tripped, weakly, by any earlier one."""
    wired = pyro.sample("wired", dist.Bernoulli(0.4).expand([5, 5]).to_event(2))
    strength = float(pyro.sample("strength", dist.Uniform(0.2, 0.5)))
    causes = [[f"alarm{cause}" for cause in range(effect) if wired[cause, effect]] for effect in range(5)]
    return pt.Network(pt.noisy_or(f"alarm{at}", each, strength, leak=0.1) for at, each in enumerate(causes))


if __name__ == "__main__":
    # A few steps show the mechanics. Use some hundreds, and a folder that you keep.
    recipe = {"start_from": "relational", "steps": 10, "learning_rate": 2e-4, "tables": {"most_rows": 2000}}
    with tempfile.TemporaryDirectory() as folder:
        run = pt.crn.train(recipe, folder, generator=alarms)
        pyro.set_rng_seed(1)
        truth = alarms()
        posterior = pt.discover(truth.experiment(2000), "target", method="crn", weights=run.weights)
    print(run, pt.compare(posterior, truth), sep="\n\n")
