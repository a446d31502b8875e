"""The settings of each kind of network, as recipes and weight files hold them."""

from typing import Annotated, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from ppltrees.base.errors import InputError, unknown_name

MAX_PAPER_VARIABLES = 8

Width = Annotated[int, Field(ge=16, le=1024, multiple_of=16)]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class RelationalSettings(Settings):
    """Each threshold adds a round, which reads the table given the parents that are more probable than it.

    Without `regressions` the network reads counts alone, and knows nothing of numbers, hidden causes or soft targets.
    """

    model: Literal["relational"] = "relational"
    width: Width = 64
    blocks: int = Field(default=2, ge=1, le=8)
    thresholds: tuple[Annotated[float, Field(gt=0, lt=1)], ...] = Field(default=(0.35, 0.55, 0.2, 0.45), max_length=16)
    regressions: bool = True


class PaperSettings(Settings):
    """The paper's CRN or one of its baselines. The defaults are the paper's."""

    model: Literal["crn", "supervised", "zero-belief", "lstm"] = "crn"
    size: int = Field(default=5, ge=2, le=MAX_PAPER_VARIABLES)
    episode_steps: int = Field(default=100, ge=1, le=2000)
    belief_width: Width = 64
    standardise: bool = False
    reader_layers: int = Field(default=0, ge=0, le=16)
    reader_width: Width = 128

    @model_validator(mode="after")
    def _refuse_unused_settings(self) -> Self:
        if self.standardise and self.model in ("lstm", "zero-belief"):
            raise ValueError(f"model {self.model!r} has no summed belief to standardise")
        return self


NetworkSettings = Annotated[RelationalSettings | PaperSettings, Field(discriminator="model")]
Kind = TypeVar("Kind", bound=Settings)


def validated(kind: type[Kind], fields: object, source: str) -> Kind:
    """`fields` as settings, or one error that names the first bad key."""
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        problem = error.errors()[0]
        if problem["type"] == "extra_forbidden":
            schema = kind.model_json_schema()
            keys = [key for part in (schema, *schema.get("$defs", {}).values()) for key in part["properties"]]
            if problem["loc"][-1] not in keys:
                raise unknown_name("key", problem["loc"][-1], keys, f"in {source}") from error
        place = ".".join(map(str, problem["loc"]))
        raise InputError(f"{source}: {place}{': ' if place else ''}{problem['msg']}") from error
