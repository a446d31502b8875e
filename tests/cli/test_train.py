import json
import os
import socket
import subprocess
import sys
import time

import pytest
import torch

import ppltrees as pt
from ppltrees.crn.training import loop as training
from ppltrees.crn.training.episode_task import EpisodeTask

RECIPE = """
steps = 60
batch = 4
optimizer = "adam"
checkpoint_every = 2
held_out_batches = 1
[network]
model = "crn"
size = 3
episode_steps = 10
"""
ONE_THREAD = os.environ | {"OMP_NUM_THREADS": "1"}


@pytest.fixture
def recipe(tmp_path):
    (tmp_path / "recipe.toml").write_text(RECIPE)
    return tmp_path / "recipe.toml"


def test_it_trains_with_a_generator_named_beside_the_recipe(cli, tmp_path):
    (tmp_path / "mine.py").write_text("import ppltrees as pt\ndef draw(): return pt.random_network(3)\n")
    (tmp_path / "recipe.toml").write_bytes(f'\ufeffgenerator = "mine.py:draw"{RECIPE}'.replace("\n", "\r\n").encode())
    finished = cli("train", tmp_path / "recipe.toml", "-o", tmp_path / "run", "--steps", 3, "--json")
    result = json.loads(finished.out)
    assert finished.status == 0 and [row["step"] for row in result["held_out"]] == [2, 3]
    assert pt.crn.load_weights(result["weights"]).settings.size == 3


@pytest.mark.parametrize(
    ("text", "message"), [("", "is empty"), ("steps = ", "line 1"), ("[network]\nmodel='crn'\nsise=3", "'size'")]
)
def test_a_bad_recipe_exits_with_status_2_and_makes_no_folder(cli, recipe, text, message):
    recipe.write_text(text + "\n")
    finished = cli("train", recipe, "-o", recipe.parent / "run")
    assert finished.status == 2 and message in finished.err
    assert not (recipe.parent / "run").exists()


def test_a_killed_run_resumes_to_the_same_weights(recipe, tmp_path):
    command = [sys.executable, "-m", "ppltrees", "train", recipe, "--device", "cpu", "-o"]
    with subprocess.Popen([*command, tmp_path / "killed"], env=ONE_THREAD) as process:
        while process.poll() is None and not (tmp_path / "killed/checkpoint.safetensors").exists():
            time.sleep(0.005)
        process.kill()
    assert not (tmp_path / "killed/weights.safetensors").exists()
    for name in ("killed", "whole"):
        subprocess.run([*command, tmp_path / name], env=ONE_THREAD, check=True, capture_output=True)
    resumed, whole = ((tmp_path / name / "weights.safetensors").read_bytes() for name in ("killed", "whole"))
    assert resumed == whole


def test_two_processes_under_torchrun_resume_and_average_their_gradients(recipe, tmp_path):
    """The generator raises in its first life, after a checkpoint. The reference is both batches in one process."""
    (tmp_path / "mine.py").write_text(
        "import itertools, os, torch, ppltrees as pt\n"
        "calls = itertools.count()\n"
        "def draw():\n"
        "    if next(calls) > 14 and 'FAIL' in os.environ: raise OSError('lost')\n"
        "    return pt.random_network(3, int(torch.randint(999, ())))\n"
    )
    generator = f"{tmp_path}/mine.py:draw"

    def torchrun(**variables):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
        options = ["--device", "cpu", "--steps", "5", "--generator", generator, "--json", "-o", tmp_path / "run"]
        command = [*launcher, f"--master-port={port}", "-m", "ppltrees", "train", recipe, *options]
        loopback = {"GLOO_SOCKET_IFNAME": socket.if_nameindex()[0][1]}
        return subprocess.run(command, env=ONE_THREAD | loopback | variables, capture_output=True, text=True)

    assert "lost" in torchrun(FAIL="1").stderr
    assert (tmp_path / "run/checkpoint.safetensors").exists()
    finished = torchrun()
    assert finished.returncode == 0, finished.stderr
    together = pt.crn.load_weights(json.loads(finished.stdout)["weights"])

    plan = training.read_recipe(recipe, {"steps": 5})
    task, model = (
        EpisodeTask(3, 10, 4, plan.episodes, training.UserGenerator(generator)),
        pt.crn.new_model(plan.network),
    )
    optimizer = torch.optim.Adam(model.parameters())
    for step in range(5):
        batches = [training._Batches(task, (training.TRAINING_STREAM, 0, rank))[step] for rank in (0, 1)]
        optimizer.zero_grad()
        (sum(task.loss(model, batch, torch.device("cpu")) for batch in batches) / 2).backward()
        optimizer.param_groups[0]["lr"] = training._learning_rate(plan, step + 1)
        optimizer.step()
    gap = torch.nn.utils.parameters_to_vector(together.parameters()) - torch.nn.utils.parameters_to_vector(
        model.parameters()
    )
    assert gap.abs().mean() < plan.learning_rate / 1000
