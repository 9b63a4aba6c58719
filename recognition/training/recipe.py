"""Recipes: the settings of a run, as a TOML file with one or more stages. docs/training.md describes each setting."""

import difflib
import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from nirvis.errors import InputError
from nirvis.io.files import read_versioned_json
from recognition.models import BACKBONES
from recognition.models.compact import READOUT_ARCHITECTURES

SETTINGS_FORMAT = 1  # of a run's settings.json
_BUILT_IN_DIRECTORY = Path(__file__).parents[1] / "recipes"


class StrictModel(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class AugmentationSettings(StrictModel):
    """Strengths and probabilities, where 0 disables an augmentation. Lengths are in pixels of a 112 px crop."""

    flip: float = Field(default=0.5, ge=0, le=1)
    shift_px: float = Field(default=2.0, ge=0, le=56)
    rotation_deg: float = Field(default=4.0, ge=0, le=180)
    zoom: float = Field(default=0.05, ge=0, le=1)
    stretch: float = Field(default=0.0, ge=0, le=1)
    perspective: float = Field(default=0.0, ge=0, le=0.25)
    elastic_px: float = Field(default=0.0, ge=0, le=10)
    skin: float = Field(default=0.0, ge=0, le=2)
    surroundings: float = Field(default=0.0, ge=0, le=1)
    shadow: float = Field(default=0.0, ge=0, le=2)
    glasses: float = Field(default=0.0, ge=0, le=1)
    borders: float = Field(default=0.1, ge=0, le=1)
    low_resolution: float = Field(default=0.1, ge=0, le=1)
    blur_px: float = Field(default=1.0, ge=0, le=10)
    sharpen: float = Field(default=0.5, ge=0, le=10)
    grey: float = Field(default=0.2, ge=0, le=1)
    shading: float = Field(default=0.15, ge=0, le=2)
    gamma: float = Field(default=0.3, ge=0, le=2)
    contrast: float = Field(default=0.2, ge=0, le=1)
    occlusion: float = Field(default=0.1, ge=0, le=1)
    noise: float = Field(default=0.02, ge=0, le=1)


class Stage(StrictModel):
    """The data, optimizer and loss of one training stage."""

    data: Literal["all", "rendered"] = "all"
    epochs: int = Field(default=10, ge=0)
    steps: int = Field(default=0, ge=0)
    batch_size: int = Field(default=512, ge=2)
    shots: int = Field(default=0, ge=0)
    head_only: bool = False
    optimizer: Literal["sgd", "adamw", "muon", "relative"] = "sgd"
    lr: float = Field(default=0.01, gt=0)
    schedule: Literal["halving", "linear", "constant"] = "halving"
    halving_epochs: int = Field(default=10, ge=1)
    decay_factor: float = Field(default=0.5, gt=0, le=1)
    warmup: float = Field(default=0.05, ge=0, le=1)
    momentum: float = Field(default=0.9, ge=0, lt=1)
    weight_decay: float = Field(default=1e-4, ge=0)
    clip: float = Field(default=5.0, gt=0)
    dropout: float = Field(default=0.0, ge=0, lt=1)
    scale: float = Field(default=64.0, gt=0)
    m1: float = Field(default=1.0, gt=0)
    m2: float = Field(default=0.0, ge=0)
    m3: float = Field(default=0.4, ge=0)
    margin_warmup_steps: int = Field(default=0, ge=0)
    sampled_classes: int = Field(default=50_000, ge=2)
    domain_loss: Literal["none", "mmd", "pmse", "centroid-mmd", "id-mmd"] = "none"
    domain_weight: float = Field(default=1.0, ge=0)
    distillation: float = Field(default=0.0, ge=0)


class Recipe(StrictModel):
    """The settings of a run. Its stages run in order."""

    backbone: Literal["init", *BACKBONES] = "lightcnn29"  # type: ignore[valid-type]
    size: int = Field(default=112, ge=16, le=512)
    seed: int = Field(default=0, ge=0, lt=2**63)
    spectra: Literal["both", "vis", "grey", "nir"] = "both"
    fraction: float = Field(default=1.0, ge=0, le=1)
    trained_share: float = Field(default=1.0, gt=0, le=1)
    validation: float = Field(default=0.05, ge=0, le=0.5)
    shared_names: Literal["auto", "merge", "separate"] = "auto"
    precision: Literal["mixed", "float32"] = "mixed"
    checkpoint_steps: int = Field(default=1000, ge=1)
    cache_mb: int = Field(default=2000, ge=0)
    augment: AugmentationSettings = AugmentationSettings()
    stages: dict[str, Stage] = Field(min_length=1)

    @field_validator("backbone", mode="before")
    @classmethod
    def _migrate_backbone(cls, name: Any) -> Any:
        """Runs of nirvis 0.3 stored "shallow-fused" or "fused", and trained the network without its readout."""
        return READOUT_ARCHITECTURES.get(name, name) if isinstance(name, str) else name


def load_recipe(name: str, overrides: list[str]) -> Recipe:
    """Load and validate a recipe.

    Args:
        name: a built-in recipe's name, the path of a TOML file, or the path of a run's `settings.json`.
        overrides: assignments such as "lr=0.1", "augment.noise=0" or "stages.domain.epochs=2".

    Raises:
        InputError: the recipe does not exist, or a setting is unknown or invalid.
    """
    table = _read_recipe_table(name)
    for override in overrides:
        _apply_override(override, table)
    stage_defaults = {key: table.pop(key) for key in Stage.model_fields if key in table}
    stages = {stage_name: stage_defaults | stage for stage_name, stage in table["stages"].items()}
    try:
        recipe = Recipe.model_validate(table | {"stages": stages})
    except ValidationError as error:
        details = error.errors()[0]
        fields_by_table = {"augment": AugmentationSettings.model_fields, "stages": Stage.model_fields}
        valid_keys = fields_by_table.get(str(details["loc"][0]), Recipe.model_fields | Stage.model_fields)
        raise InputError(f"Recipe {name}: {format_validation_error(details, valid_keys)}.") from None
    for stage_name, stage in recipe.stages.items():
        if stage.domain_loss != "none" and not stage.shots:
            raise InputError(
                f"Recipe {name}: domain_loss={stage.domain_loss} in stage {stage_name} needs P×(K+K) batches, "
                "but shots=0. Set shots to K."
            )
        if stage.shots and stage.batch_size % (2 * stage.shots):
            raise InputError(
                f"Recipe {name}: batch_size={stage.batch_size} in stage {stage_name} must be a multiple of "
                f"{2 * stage.shots}, which is 2 × shots."
            )
    return recipe


def _read_recipe_table(name: str) -> dict[str, Any]:
    built_in_paths = {path.stem: path for path in _BUILT_IN_DIRECTORY.glob("*.toml")}
    path = built_in_paths.get(name, Path(name))
    if not path.is_file():
        raise InputError(f"--recipe {name} does not exist. Pass {', '.join(sorted(built_in_paths))} or a TOML file.")
    try:
        if path.suffix.lower() == ".json":
            document = read_versioned_json(path, SETTINGS_FORMAT)
        else:
            document = {"recipe": tomllib.loads(path.read_text("utf-8-sig"))}
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML in UTF-8: {error}. Correct it.") from None
    table = document.get("recipe")
    if not isinstance(table, dict) or not table:
        raise InputError(f"{path} contains no recipe. Pass a run's settings.json, or a TOML file with settings.")
    stages = table.setdefault("stages", {"main": {}})
    if not isinstance(stages, dict) or not all(isinstance(stage, dict) for stage in stages.values()):
        raise InputError(f"{path}: every stage must be a table. Start each with a header such as [stages.main].")
    stage_order = document.get("stage_order")  # JSON tools may sort an object's keys
    if isinstance(stage_order, list) and sorted(map(str, stage_order)) == sorted(stages):
        table["stages"] = {stage_name: stages[str(stage_name)] for stage_name in stage_order}
    return table


def _apply_override(override: str, table: dict[str, Any]) -> None:
    """Set an unqualified key in every stage that defines it, and at the top level unless only stages define it."""
    key, separator, value = (part.strip() for part in override.partition("="))
    match key.split("."):
        case [_] if separator:
            stages = [stage for stage in table["stages"].values() if key in stage]
            for target in stages if stages and key not in table else [table, *stages]:
                target[key] = value
        case ["augment", setting] if separator and isinstance(table.setdefault("augment", {}), dict):
            table["augment"][setting] = value
        case ["stages", stage_name, setting] if separator and stage_name in table["stages"]:
            table["stages"][stage_name][setting] = value
        case _:
            forms = f"KEY=VALUE, augment.KEY=VALUE or stages.{'|'.join(table['stages'])}.KEY=VALUE"
            raise InputError(f"--set {override} is invalid. Use {forms}.")


def format_validation_error(error: Any, valid_keys: Collection[str]) -> str:
    """Describe one of pydantic's errors. `valid_keys` are the settings of the table that it is in."""
    key = ".".join(map(str, error["loc"]))
    if error["type"] != "extra_forbidden":
        return f"{key} is {error['input']!r:.60}. {error['msg']}"
    suggestions = difflib.get_close_matches(error["loc"][-1].lower(), valid_keys, 1)
    advice = f"The closest match is {suggestions[0]}" if suggestions else f"The settings are {', '.join(valid_keys)}"
    return f"{key} is not a setting. {advice}"
