"""The training loop, for the paper's models and the relational network alike."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, Dataset

from ppltrees.base.arguments import whole_number
from ppltrees.base.description import Described, Description
from ppltrees.base.errors import InputError
from ppltrees.base.progress import report
from ppltrees.base.storage import PathLike, check_writable
from ppltrees.crn.relational.network import RelationalNetwork
from ppltrees.crn.settings import PaperSettings
from ppltrees.crn.training.checkpoints import Evaluation, RunState, as_begun, resume, save_checkpoint
from ppltrees.crn.training.episode_task import EpisodeTask
from ppltrees.crn.training.processes import Team, ignore_stop_requests, joined, stop_requests
from ppltrees.crn.training.recipe import Recipe, read_recipe
from ppltrees.crn.training.table_task import TableTask
from ppltrees.crn.weights import SHIPPED, Model, load_weights, new_model, save_weights, shipped
from ppltrees.simulation.generators import UserGenerator

CHECKPOINT, WEIGHTS = "checkpoint.safetensors", "weights.safetensors"
TRAINING_STREAM, HELD_OUT_STREAM = 1, 2
# A batch of dense graphs can have ten times the usual gradient, and momentum would follow it for many steps.
MOST_GRADIENT = 2.0


@dataclass(frozen=True, repr=False, eq=False)
class TrainingRun(Described):
    """`rank` is 0 unless this is one of the further processes that torchrun started."""

    model: Model
    recipe: Recipe
    history: tuple[Evaluation, ...]
    weights: Path
    rank: int

    def describe(self) -> Description:
        score = "edge_accuracy" if isinstance(self.recipe.network, PaperSettings) else "edge_f1"
        rows = [(each.step, each.loss, each.accuracy[-1]) for each in self.history]
        facts = {
            "model": self.recipe.network.model,
            "steps": self.recipe.steps,
            score: self.history[-1].accuracy[-1],
            "weights": str(self.weights),
        }
        held_out = pd.DataFrame(rows, columns=["step", "loss", score])
        return Description("Trained network", facts, tables={"held_out": held_out})


def train(
    recipe: Recipe | Mapping[str, Any] | PathLike | None,
    folder: PathLike,
    *,
    generator: str | Callable[[], object] | None = None,
    device: str = "auto",
    workers: int = 0,
    **changes: Any,
) -> TrainingRun:
    """Train by `recipe`, with any of its keys replaced by `changes`, and leave the weights in `folder`.

    Called again after a stop or a kill, it resumes from the folder's checkpoint and ends on the same weights.
    `generator` draws a Pyro model or a Network each time it is called. `workers` processes prepare batches.
    """
    own = None if generator is None else UserGenerator(generator)
    plan = read_recipe(recipe, changes if own is None else changes | {"generator": own.name})
    if own is None and plan.generator is not None:
        own = UserGenerator(plan.generator)
    whole_number("workers", workers)
    plan = as_begun(plan, Path(folder, CHECKPOINT))
    with joined(device) as team:
        trainer = _Trainer(plan, own, Path(folder), team)
        trainer.run(workers)
    return TrainingRun(trainer.model.cpu().eval(), plan, trainer.state.history, Path(folder, WEIGHTS), team.rank)


@dataclass(frozen=True)
class _Batches(Dataset[Any]):
    """Each batch is a function of the seed, the process and the step, whoever prepares it."""

    task: Any
    key: tuple[int, ...]

    def __getitem__(self, step: int) -> Any:
        try:
            return self.task.batch(np.random.default_rng([*self.key, step]))
        except InputError as error:
            # Raised inside a worker, it would arrive wrapped in a traceback.
            return error


class _Trainer:
    def __init__(self, recipe: Recipe, generator: UserGenerator | None, folder: Path, team: Team) -> None:
        self.recipe, self.folder, self.team = recipe, folder, team
        self.task: Any
        if isinstance(recipe.network, PaperSettings):
            self.task = EpisodeTask(
                recipe.network.size, recipe.network.episode_steps, recipe.batch, recipe.episodes, generator
            )
        else:
            self.task = TableTask(recipe.batch, recipe.tables, generator, recipe.network.regressions)
        self.model = _starting_model(recipe).to(team.device).train()
        self.optimizers = _optimizers(self.model, recipe)
        self.state = RunState(recipe=recipe, processes=team.size)
        self.held_out = [
            self.task.batch(np.random.default_rng([HELD_OUT_STREAM, recipe.seed, number]))
            for number in range(recipe.held_out_batches if team.rank == 0 else 0)
        ]
        if team.rank == 0:
            self._open_folder()
        self.state, saved = team.first_says((self.state, [each.state_dict() for each in self.optimizers]))
        for optimizer, slots in zip(self.optimizers, saved if team.rank else [], strict=False):
            optimizer.load_state_dict(slots)

    def run(self, workers: int) -> None:
        # The wrapper also hands every process the first one's weights.
        trained = DistributedDataParallel(self.model) if self.team.size > 1 else self.model
        with stop_requests() as requests:
            for step, batch in enumerate(self._batches(workers), self.state.step + 1):
                self._learn(trained, batch, step)
                stopping = self.team.any(bool(requests)) and step < self.recipe.steps
                due = step % self.recipe.checkpoint_every == 0 or step == self.recipe.steps
                if self.team.rank == 0:
                    if due or stopping:
                        self._save(step, evaluate=due)
                    scores = [f"held-out score {each.accuracy[-1]:.3f}" for each in self.state.history[-1:]]
                    report("training", step, self.recipe.steps, "".join(scores))
                if stopping:
                    raise KeyboardInterrupt(f"step {step:,} is saved in {self.folder}; train again to resume")
            if self.team.rank == 0:
                save_weights(self.model, self.folder / WEIGHTS)
            self.state = self.team.first_says(self.state)

    def _open_folder(self) -> None:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot make the folder {self.folder}: {error.strerror}") from error
        if check_writable(self.folder / CHECKPOINT).exists():
            self.state = resume(self.folder / CHECKPOINT, self.state, self.model, self.optimizers)
        elif (self.folder / WEIGHTS).exists():
            raise InputError(f"{self.folder} already holds trained weights; choose another folder")

    def _batches(self, workers: int) -> Iterator[Any]:
        loader = DataLoader(
            _Batches(self.task, (TRAINING_STREAM, self.recipe.seed, self.team.rank)),
            batch_size=None,
            sampler=range(self.state.step, self.recipe.steps),
            num_workers=workers,
            prefetch_factor=6 if workers else None,
            collate_fn=_unchanged,
            worker_init_fn=ignore_stop_requests,
            generator=torch.Generator(),
        )
        for batch in loader:
            if isinstance(batch, InputError):
                raise batch
            yield batch

    def _learn(self, trained: nn.Module, batch: Any, step: int) -> None:
        with torch.autocast(self.team.device.type, torch.bfloat16, enabled=self.recipe.precision == "bfloat16"):
            loss = self.task.loss(trained, batch, self.team.device)
        loss.backward()
        if isinstance(self.task, TableTask):
            nn.utils.clip_grad_norm_(self.model.parameters(), MOST_GRADIENT)
        for optimizer in self.optimizers:
            optimizer.param_groups[0]["lr"] = _learning_rate(self.recipe, step)
            optimizer.step()
            optimizer.zero_grad()

    @torch.no_grad()
    def _save(self, step: int, evaluate: bool) -> None:
        history, device = self.state.history, self.team.device
        batches = self.held_out if evaluate else self.held_out[:1]
        loss = torch.stack([self.task.loss(self.model, batch, device) for batch in batches]).mean().item()
        if not math.isfinite(loss):
            raise InputError(f"training diverged by step {step:,}; lower learning_rate")
        if evaluate:
            accuracy = torch.stack([self.task.accuracy(self.model, batch, device) for batch in self.held_out]).mean(0)
            history += (Evaluation(step=step, loss=loss, accuracy=tuple(accuracy.double().round(decimals=4).tolist())),)
        self.state = self.state.model_copy(update={"step": step, "history": history})
        save_checkpoint(self.folder / CHECKPOINT, self.state, self.model, self.optimizers)


def _unchanged(batch: Any) -> Any:
    return batch


def _starting_model(recipe: Recipe) -> Model:
    if recipe.start_from is None:
        return new_model(recipe.network, recipe.seed)
    model = shipped(recipe.start_from) if recipe.start_from in SHIPPED else load_weights(recipe.start_from)
    if isinstance(model, RelationalNetwork) and not model.settings.regressions:
        model = _with_regressions(model, recipe)
    if model.settings != recipe.network:
        raise InputError(f"to start from {recipe.start_from}, the recipe's [network] must be: {model.settings}")
    return model


def _with_regressions(counting: RelationalNetwork, recipe: Recipe) -> Model:
    """If the recipe's network is this one with regressions, it starts with this one's answers for tables of states."""
    if recipe.network != counting.settings.model_copy(update={"regressions": True}):
        return counting
    model = new_model(recipe.network, recipe.seed)
    model.load_state_dict(counting.state_dict(), strict=False)
    return model


def _optimizers(model: Model, recipe: Recipe) -> list[torch.optim.Optimizer]:
    """Muon takes the weight matrices, at Adam's scale of step, and Adam the rest."""
    if recipe.optimizer == "adam":
        return [torch.optim.Adam(model.parameters(), fused=True)]
    matrices: list[nn.Parameter] = []
    others: list[nn.Parameter] = []
    for name, parameter in model.named_parameters():
        is_matrix = "weight" in name and parameter.ndim == 2 and min(parameter.shape) >= 16
        (matrices if is_matrix else others).append(parameter)
    return [
        torch.optim.Muon(matrices, weight_decay=0.02, adjust_lr_fn="match_rms_adamw"),
        torch.optim.Adam(others, betas=(0.9, 0.99), fused=True),
    ]


def _learning_rate(recipe: Recipe, step: int) -> float:
    """With "decay": up over the first 100 steps at most, level, then down to zero over the second half."""
    if recipe.schedule == "constant":
        return recipe.learning_rate
    rising, falling = step / min(100, recipe.steps / 20), (recipe.steps - step + 1) / (recipe.steps / 2)
    return recipe.learning_rate * min(1, rising, falling)
