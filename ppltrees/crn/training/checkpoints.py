"""The whole state of a run in one atomic file. Batches are drawn from the step number, so none is random state."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import torch

from ppltrees.base.errors import InputError
from ppltrees.crn.settings import RelationalSettings, Settings
from ppltrees.crn.training.recipe import Recipe
from ppltrees.crn.weights import Model, read_tensors, set_weights, write_tensors


class Evaluation(Settings):
    """Held-out scores. For the paper's models `accuracy` has an entry for each sample of an episode."""

    step: int
    loss: float
    accuracy: tuple[float, ...]


class RunState(Settings):
    kind: Literal["checkpoint"] = "checkpoint"
    version: Literal[2] = 2
    recipe: Recipe
    processes: int
    step: int = 0
    history: tuple[Evaluation, ...] = ()


def save_checkpoint(path: Path, state: RunState, model: Model, optimizers: Sequence[torch.optim.Optimizer]) -> None:
    tensors = {f"model/{name}": tensor for name, tensor in model.state_dict().items()}
    for number, optimizer in enumerate(optimizers):
        for parameter, slots in optimizer.state_dict()["state"].items():
            tensors |= {f"{number}/{parameter}/{slot}": tensor for slot, tensor in slots.items()}
    write_tensors(path, tensors, state)


def as_begun(recipe: Recipe, path: Path) -> Recipe:
    """A recipe that does not mention regressions also fits a run that was begun without them, as in version 1."""
    network = recipe.network
    if isinstance(network, RelationalSettings) and "regressions" not in network.model_fields_set and path.is_file():
        begun = read_tensors(path, RunState)[1].recipe.network
        if begun == network.model_copy(update={"regressions": False}):
            return recipe.model_copy(update={"network": begun})
    return recipe


def resume(path: Path, fresh: RunState, model: Model, optimizers: Sequence[torch.optim.Optimizer]) -> RunState:
    """Put the model and optimizers back as they were, if the checkpoint is of the run that `fresh` begins."""
    tensors, state = read_tensors(path, RunState)
    was, now = (dict(each.recipe) | {"processes": each.processes} for each in (state, fresh))
    for key in was:
        if was[key] != now[key]:
            raise InputError(
                f"{path.parent} holds a run whose {key} is {was[key]}, not {now[key]}; choose another folder"
            )
    weights = {}
    slots: list[dict[int, Any]] = [{} for _ in optimizers]
    for key, tensor in tensors.items():
        owner, name = key.split("/", 1)
        if owner == "model":
            weights[name] = tensor
        else:
            parameter, slot = name.split("/")
            slots[int(owner)].setdefault(int(parameter), {})[slot] = tensor.clone()
    set_weights(model, weights, path)
    for optimizer, saved in zip(optimizers, slots, strict=True):
        optimizer.load_state_dict(optimizer.state_dict() | {"state": saved})
    return state
