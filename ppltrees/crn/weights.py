"""Networks as safetensors files, with their settings as JSON in the header."""

import json
import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, Literal, TypeVar

import safetensors
import safetensors.torch
import torch

from ppltrees.base.errors import InputError, unknown_name
from ppltrees.base.seeds import Seed, child_seed
from ppltrees.base.storage import PathLike, write_bytes
from ppltrees.crn.paper.networks import CRN, LSTMBaseline
from ppltrees.crn.relational.network import RelationalNetwork
from ppltrees.crn.settings import Kind, NetworkSettings, PaperSettings, RelationalSettings, Settings, validated

Model = CRN | LSTMBaseline | RelationalNetwork
Wanted = TypeVar("Wanted", CRN, RelationalNetwork)
SHIPPED = ("relational", "crn")


class WeightsHeader(Settings):
    kind: Literal["weights"] = "weights"
    version: Literal[2] = 2
    network: NetworkSettings


def new_model(settings: PaperSettings | RelationalSettings, seed: Seed = 0) -> Model:
    """An untrained network."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(child_seed(seed))
        if isinstance(settings, RelationalSettings):
            return RelationalNetwork(settings)
        return LSTMBaseline(settings) if settings.model == "lstm" else CRN(settings)


def save_weights(model: Model, path: PathLike) -> None:
    write_tensors(path, model.state_dict(), WeightsHeader(network=model.settings))


def load_weights(path: PathLike) -> Model:
    """The network in a weights file, on the CPU."""
    tensors, header = read_tensors(path, WeightsHeader)
    model = new_model(header.network)
    set_weights(model, tensors, path)
    return model.eval()


def shipped(name: str) -> Model:
    """A network that comes trained: "relational", for real tables, or "crn", the paper's."""
    if name not in SHIPPED:
        raise unknown_name("shipped network", name, SHIPPED)
    return load_weights(Path(__file__).with_name(f"{name}.safetensors"))


def named_model(weights: Model | PathLike) -> Model:
    """The network that a `weights` argument stands for: itself, a shipped one, or a file's."""
    if isinstance(weights, str) and weights in SHIPPED:
        return _shared(weights)
    return load_weights(weights) if isinstance(weights, str | os.PathLike) else weights


def chosen_model(weights: Model | PathLike | None, kind: type[Wanted], default: str) -> Wanted:
    model = named_model(default if weights is None else weights)
    if not isinstance(model, kind):
        found = model.settings.model if isinstance(model, Model) else type(model).__name__
        raise InputError(f"weights must be a network of model {default!r} or its file, not {found!r}")
    return model


@cache
def _shared(name: str) -> Model:
    return shipped(name)


def set_weights(model: Model, tensors: Mapping[str, torch.Tensor], path: PathLike) -> None:
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise InputError(f"{path} holds weights that are not finite")
    try:
        model.load_state_dict(tensors)
    except RuntimeError as error:
        raise InputError(f"the weights in {path} do not fit the network's settings") from error


def write_tensors(path: PathLike, tensors: Mapping[str, torch.Tensor], header: Settings) -> None:
    plain = {name: tensor.detach().cpu().clone().contiguous() for name, tensor in tensors.items()}
    write_bytes(path, safetensors.torch.save(plain, {"ppltrees": header.model_dump_json()}))


def read_tensors(path: PathLike, kind: type[Kind]) -> tuple[dict[str, torch.Tensor], Kind]:
    expected = kind.model_fields["kind"].default
    if not Path(path).is_file():
        raise InputError(f"cannot read {path}: there is no such file")
    try:
        with safetensors.safe_open(path, "pt") as stored:
            fields = json.loads((stored.metadata() or {}).get("ppltrees", "{}"))
            if not isinstance(fields, dict) or fields.get("kind") != expected:
                raise ValueError("its header says otherwise")
            tensors = {name: stored.get_tensor(name) for name in stored.keys()}  # noqa: SIM118
    except (OSError, ValueError, safetensors.SafetensorError) as error:
        raise InputError(f"{path} is not a {expected} file from ppltrees train: {error}") from error
    return tensors, validated(kind, _upgraded(fields), str(path))


def _upgraded(header: dict[str, Any]) -> dict[str, Any]:
    """In version 1, every relational network read counts alone."""
    if header.get("version") != 1:
        return header
    recipe = header.get("recipe")
    network = (recipe if isinstance(recipe, dict) else header).get("network")
    if isinstance(network, dict) and network.get("model") == "relational":
        network["regressions"] = False
    return header | {"version": 2}
