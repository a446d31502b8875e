import random
import signal

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch

import ppltrees as pt

QUICK = {"steps": 6, "batch": 2, "checkpoint_every": 4, "held_out_batches": 1}
RELATIONAL = {
    "network": {"model": "relational", "width": 16, "blocks": 1, "thresholds": [0.4]},
    "tables": {"most_variables": 6, "most_rows": 400},
}
PAPER = {"network": {"model": "crn", "size": 3, "standardise": True, "belief_width": 16, "episode_steps": 20}}


def switches():
    """A Pyro prior over Pyro models."""
    effect = pyro.sample("effect", dist.Uniform(0.6, 0.9))

    def model():
        first = pyro.sample("first", dist.Bernoulli(0.5))
        pyro.sample("second", dist.Bernoulli(0.05 + effect * first))
        pyro.sample("third", dist.Bernoulli(0.3))

    return model


def stop_at(step):
    return pt.on_progress(lambda event: event.done == step and signal.raise_signal(signal.SIGINT))


def test_a_short_run_teaches_the_crn_the_graph_through_outcomes_alone(tmp_path):
    network = PAPER["network"] | {"reader_layers": 1, "reader_width": 32, "episode_steps": 40}
    recipe = {"network": network, "episodes": {"lookahead": 20, "moments": 2}, "learning_rate": 0.01}
    run = pt.crn.train(recipe, tmp_path, steps=200, batch=64, held_out_batches=8)
    accuracy = run.history[-1].accuracy
    assert accuracy[0] < 0.6 and accuracy[-1] > 0.8
    assert pt.crn.Belief(run.weights).observe([0, 1, 1], 0).edge_probabilities.shape == (3, 3)


def test_a_short_run_teaches_the_relational_network(tmp_path):
    run = pt.crn.train(RELATIONAL, tmp_path, steps=100, batch=2, checkpoint_every=1000, learning_rate=0.01)
    truth = pt.Network([pt.binary("a"), pt.binary("b", ["a"], [0.1, 0.9]), pt.binary("c")])
    rows = truth.experiment(400)
    assert (
        pt.crn.edge_probabilities([rows], "target", weights=pt.crn.new_model(run.recipe.network))[0].at["a", "b"] < 0.5
    )
    assert pt.discover(rows, "target", "crn", weights=run.weights).network.edges == truth.edges


@pytest.mark.parametrize("recipe", [RELATIONAL, PAPER, {"network": {"model": "lstm"}, "optimizer": "adam"}])
def test_a_stopped_run_resumes_to_the_same_bytes_with_or_without_workers(tmp_path, recipe):
    whole = pt.crn.train(recipe | QUICK, tmp_path / "whole", device="cpu")
    with stop_at(2), pytest.raises(KeyboardInterrupt, match="step 3 is saved"):
        pt.crn.train(recipe | QUICK, tmp_path / "parts", device="cpu")
    steps = []
    with pt.on_progress(lambda event: steps.append(event.done)):
        resumed = pt.crn.train(recipe | QUICK, tmp_path / "parts", device="cpu", workers=1)
    assert steps == [4, 5, 6]
    assert resumed.weights.read_bytes() == whole.weights.read_bytes()
    assert resumed.history == whole.history


@pytest.mark.parametrize("recipe", [{"network": RELATIONAL["network"], "tables": {"most_rows": 300}}, PAPER])
def test_a_users_generator_trains_either_kind_and_global_random_state_is_left_alone(tmp_path, recipe):
    def states():
        return torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()  # noqa: NPY002

    before = states()
    first, second = (pt.crn.train(recipe | QUICK, tmp_path / name, generator=switches, device="cpu") for name in "ab")
    assert states() == before
    assert first.weights.read_bytes() == second.weights.read_bytes()
    assert first.history != pt.crn.train(recipe | QUICK, tmp_path / "c", device="cpu").history


def test_training_can_start_from_the_shipped_network(tmp_path):
    recipe = QUICK | {"tables": RELATIONAL["tables"], "start_from": "relational", "learning_rate": 1e-6}
    tuned, shipped = pt.crn.train(recipe, tmp_path, steps=1).model, pt.crn.shipped("relational")
    gaps = [(new - old).abs().max() for new, old in zip(tuned.parameters(), shipped.parameters(), strict=True)]
    assert 0 < max(gaps) < 1e-4


def test_another_runs_folder_is_never_overwritten(tmp_path):
    weights = pt.crn.train(PAPER | QUICK, tmp_path).weights
    before = weights.read_bytes()
    with pytest.raises(pt.InputError, match="seed is 0, not 1"):
        pt.crn.train(PAPER | QUICK, tmp_path, seed=1)
    (tmp_path / "checkpoint.safetensors").unlink()
    with pytest.raises(pt.InputError, match="already holds trained weights"):
        pt.crn.train(PAPER | QUICK, tmp_path)
    assert weights.read_bytes() == before


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"stepz": 3}, "did you mean 'steps'"),
        ({"steps": 0}, "steps"),
        ({"network": {"model": "gpt"}}, "relational"),
        ({"network": {"model": "lstm", "standardise": True}}, "standardise"),
        ({"tables": {"most_rows": 50}}, r"takes no \[tables\]"),
        ({"device": "tpu"}, "device is"),
        ({"start_from": "relational"}, r"\[network\] must be"),
        ({"learning_rate": 1e30}, "diverged"),
        ({"generator": lambda: 3}, "must return a Pyro model or a Network"),
        ({"generator": lambda: 1 / 0}, "raised ZeroDivisionError"),
        ({"generator": lambda: pt.random_network(4)}, "need 3 binary variables"),
        ({"generator": lambda: pt.random_tree(2)}, "latent"),
        ({"generator": switches, "episodes": {"sharpness": 1}}, "yours replaces"),
    ],
)
def test_a_bad_recipe_gets_one_clear_error(tmp_path, changes, message):
    with pytest.raises(pt.InputError, match=message):
        pt.crn.train(PAPER | QUICK, tmp_path, **changes)


def test_weights_round_trip_and_other_files_are_refused(tmp_path):
    run = pt.crn.train(PAPER | QUICK, tmp_path)
    pt.crn.save_weights(pt.crn.load_weights(run.weights), tmp_path / "copy.safetensors")
    assert (tmp_path / "copy.safetensors").read_bytes() == run.weights.read_bytes()
    (tmp_path / "cut.safetensors").write_bytes(run.weights.read_bytes()[:-9])
    for name in ("cut", "checkpoint", "absent"):
        with pytest.raises(pt.InputError, match=name):
            pt.crn.load_weights(tmp_path / f"{name}.safetensors")
    with pytest.raises(pt.InputError, match="model 'relational' or its file, not 'crn'"):
        pt.crn.edge_probabilities([], None, weights=run.weights)
