"""The files in version-1 were written by the first release, which also gave the answers in answers.json."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import ppltrees as pt

FOLDER = Path(__file__).with_name("version-1")
ANSWERS = json.loads((FOLDER / "answers.json").read_text())
WEIGHTS = {"trained": FOLDER / "weights.safetensors", "counts": FOLDER.parents[2] / "models/crn/counts.safetensors"}


@pytest.fixture(scope="module")
def rows():
    return pt.read_table(FOLDER / "rows.csv")


@pytest.mark.parametrize("name", WEIGHTS)
def test_old_weights_give_the_same_answers(rows, name):
    (batch,) = pt.crn.edge_probabilities([rows.drop(columns="dose")], "target", weights=WEIGHTS[name])
    np.testing.assert_allclose(batch, ANSWERS[name]["batch"], atol=2e-5)
    posterior = pt.discover(rows, "target", "crn", bins=3, weights=WEIGHTS[name])
    # Directions that the design leaves open were shares of 1,000 draws, with a standard error of 0.016.
    np.testing.assert_allclose(posterior.edge_probabilities, ANSWERS[name]["discover"], atol=0.05)
    linked = np.add(ANSWERS[name]["discover"], np.transpose(ANSWERS[name]["discover"]))
    np.testing.assert_allclose(posterior.edge_probabilities + posterior.edge_probabilities.T, linked, atol=0.005)
    assert posterior.describe().to_dict()["hidden_causes"] == "assumed absent"


def test_old_weights_saved_again_are_the_same_network(rows, tmp_path):
    pt.crn.save_weights(pt.crn.load_weights(WEIGHTS["trained"]), tmp_path / "again.safetensors")
    (again,) = pt.crn.edge_probabilities([rows.drop(columns="dose")], "target", weights=tmp_path / "again.safetensors")
    np.testing.assert_allclose(again, ANSWERS["trained"]["batch"], atol=2e-5)


def test_an_old_run_resumes_with_its_own_recipe(tmp_path):
    shutil.copy(FOLDER / "checkpoint.safetensors", tmp_path)
    steps = []
    with pt.on_progress(lambda event: event.stage == "training" and steps.append(event.done)):
        run = pt.crn.train(ANSWERS["recipe"], tmp_path)
    assert steps == [99, 100]
    assert run.model.settings == pt.crn.load_weights(WEIGHTS["trained"]).settings


def test_training_from_old_weights_gives_them_regressions_and_starts_from_their_answers(rows, tmp_path):
    recipe = ANSWERS["recipe"] | {"start_from": str(WEIGHTS["trained"]), "steps": 1, "learning_rate": 1e-9}
    model = pt.crn.train(recipe, tmp_path).model
    tables = [rows.drop(columns=["dose", "grade"])]
    before, after = (
        pt.crn.edge_probabilities(tables, "target", confounders=False, weights=each)
        for each in (WEIGHTS["trained"], model)
    )
    assert model.settings.regressions
    np.testing.assert_allclose(after, before, atol=1e-4)
