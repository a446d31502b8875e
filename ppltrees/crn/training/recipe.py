"""A recipe: everything that decides a training run, as TOML."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from ppltrees.base.errors import InputError
from ppltrees.base.storage import PathLike, read_text
from ppltrees.crn.settings import NetworkSettings, RelationalSettings, Settings, validated

MAX_RECIPE_BYTES = 2**20


class EpisodeSettings(Settings):
    """How the paper's models meet their episodes.

    The decoders are trained at `moments` steps of each episode, the last among them, or at every step. At each,
    the belief predicts the next `lookahead` samples, and that loss counts for `outcome_weight`.
    """

    lookahead: int = Field(default=1, ge=1, le=2000)
    outcome_weight: float = Field(default=1.0, ge=0)
    moments: int | None = Field(default=None, ge=1)
    edge_probability: float = Field(default=0.5, ge=0, le=1)
    sharpness: float = Field(default=5.0, ge=0)
    bias: Literal["range", "ends"] = "range"


class TableSettings(Settings):
    """The tables that the relational network trains on."""

    most_variables: int = Field(default=110, ge=2, le=256)
    most_rows: int = Field(default=300_000, ge=20, le=10**7)
    paper_share: float = Field(default=0.12, ge=0, le=1)


class Recipe(Settings):
    """`batch` counts episodes, or tables of 20 variables; smaller tables come in greater numbers."""

    network: NetworkSettings = RelationalSettings()
    generator: str | None = None
    start_from: str | None = None
    steps: int = Field(default=2000, ge=1)
    batch: int = Field(default=8, ge=1, le=2**14)
    optimizer: Literal["adam", "muon"] = "muon"
    learning_rate: float = Field(default=2e-3, gt=0)
    schedule: Literal["constant", "decay"] = "decay"
    precision: Literal["float32", "bfloat16"] = "float32"
    checkpoint_every: int = Field(default=200, ge=1)
    held_out_batches: int = Field(default=8, ge=1, le=1024)
    seed: int = Field(default=0, ge=0)
    episodes: EpisodeSettings = EpisodeSettings()
    tables: TableSettings = TableSettings()

    @model_validator(mode="after")
    def _refuse_unused_settings(self) -> Self:
        relational = isinstance(self.network, RelationalSettings)
        if self.episodes != EpisodeSettings() if relational else self.tables != TableSettings():
            raise ValueError(f"model {self.network.model!r} takes no [{'episodes' if relational else 'tables'}]")
        for part in (self.episodes, self.tables) if self.generator else ():
            for key in ("edge_probability", "sharpness", "bias", "most_variables", "paper_share"):
                if getattr(part, key, None) != getattr(type(part)(), key, None):
                    raise ValueError(f"{key} belongs to the built-in generator, which yours replaces")
        return self


def read_recipe(recipe: Recipe | Mapping[str, Any] | PathLike | None, changes: Mapping[str, Any]) -> Recipe:
    """A recipe from a file, a mapping or the defaults. A file's paths are relative to the file."""
    if recipe is None or isinstance(recipe, Recipe | Mapping):
        return validated(Recipe, {**dict(recipe or {}), **changes}, "the recipe")
    try:
        fields = tomllib.loads(read_text(recipe, MAX_RECIPE_BYTES))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{recipe} is not TOML: {error}") from error
    if not fields:
        raise InputError(f"{recipe} is empty; leave the recipe out to train with the defaults")
    for key, mark in (("generator", ".py:"), ("start_from", ".safetensors")):
        if isinstance(fields.get(key), str) and mark in fields[key]:
            fields[key] = str(Path(recipe).parent / fields[key])
    return validated(Recipe, fields | dict(changes), str(recipe))
