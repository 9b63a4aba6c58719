"""A run's files: its settings, checkpoint, model and metrics."""

import csv
import io
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from nirvis.errors import InputError, translate_write_errors
from nirvis.io.files import (
    delete_temporary_files,
    read_versioned_json,
    validate_format,
    write_atomic,
    write_versioned_json,
)
from recognition.console import log_message
from recognition.models import Backbone
from recognition.models.compact import READOUT_ARCHITECTURES
from recognition.models.loading import load_model, load_record
from recognition.models.model import MODEL_FORMAT, Model, save_record
from recognition.run_lock import acquire_run_lock

from .event_log import EventLog
from .recipe import SETTINGS_FORMAT, Recipe
from .split import SPLIT_VERSION

_DATA_KEYS = ("training_data", "training_images")


class RunDirectory:
    """Only the main process writes the run's files, but every process appends to `skipped.txt`."""

    def __init__(self, path: Path, is_main_process: bool) -> None:
        self.path, self._is_main_process = path, is_main_process
        self.model_path, self.checkpoint_path = path / "model.pt", path / "checkpoint.pt"
        self._event_log: EventLog | None = None
        self._skip_messages: set[str] = set()
        self._skip_lock = threading.Lock()

    def read_split_version(self) -> int:
        """Return the split version of the run to resume, or that of a new run.

        Raises:
            InputError: training would overwrite a file that it did not write.
        """
        if not self._is_main_process:
            return SPLIT_VERSION
        self._reject_foreign_files()
        if not self.checkpoint_path.exists():
            return SPLIT_VERSION
        return int(self._read_checkpoint(mmap=True)["settings"].get("split_version", 1))

    def read_network(self, settings: dict[str, Any]) -> Backbone | None:
        """Return the checkpoint's network in the main process, if there is a checkpoint of the same initial model."""
        if not (self._is_main_process and self.checkpoint_path.exists()):
            return None
        if self._read_checkpoint(mmap=True)["settings"]["init"] != settings["init"]:
            return None
        return load_model(self.checkpoint_path, trainable=True).backbone

    @contextmanager
    def open_run(self, settings: dict[str, Any], metadata: dict[str, Any]) -> Iterator[dict[str, Any] | None]:
        """Lock the directory, write `settings.json`, and yield the checkpoint to resume from, if there is one.

        Args:
            settings: what must match the checkpoint, except for a longer last stage.
            metadata: further entries for `settings.json`, which may change when a run resumes.

        Raises:
            InputError: another process has the lock, or the directory contains a different run.
        """
        with translate_write_errors(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
        if not self._is_main_process:
            yield None
            return
        with acquire_run_lock(self.path / ".nirvis-train.lock", "training"):
            checkpoint = self._read_checkpoint() if self.checkpoint_path.exists() else None
            if checkpoint:
                self._check_resumable(checkpoint["settings"], settings)
            delete_temporary_files(self.path)
            record = {**settings, **metadata, "torch": torch.__version__}
            write_versioned_json(self.path / "settings.json", record, SETTINGS_FORMAT)
            # A killed run may have logged steps after its last checkpoint, and they will be logged again.
            self._event_log = EventLog(self.path / "tensorboard", checkpoint["step"] + 1 if checkpoint else 0)
            yield checkpoint

    def save_checkpoint(self, model: Model, training_state: dict[str, Any]) -> None:
        """Write `checkpoint.pt` first, because the other files can be regenerated from it."""
        save_record(self.checkpoint_path, model.to_record() | training_state)
        model.save(self.model_path)
        self._write_metrics(training_state["history"])

    def restore_outputs(self, model: Model, history: list[dict[str, Any]]) -> None:
        """Rewrite `model.pt` and `metrics.csv` of a finished run, which may have been killed before writing them."""
        if not self._contains_readout_of(model):
            model.save(self.model_path)
        self._write_metrics(history)

    def log_scalars(self, step: int, prefix: str, values: dict[str, float]) -> None:
        if self._event_log:
            self._event_log.write_scalars(step, {f"{prefix}/{name}": value for name, value in values.items()})

    def log_skipped_image(self, message: str) -> None:
        """Print `message` and append it to `skipped.txt`, once. This method is thread-safe."""
        with self._skip_lock:
            if message not in self._skip_messages:
                self._skip_messages.add(message)
                log_message(f"Skipped: {message}")
                path = self.path / "skipped.txt"
                with translate_write_errors(path), path.open("a", encoding="utf-8", errors="replace") as file:
                    print(message, file=file)

    def _reject_foreign_files(self) -> None:
        """A run writes `settings.json` first, and `checkpoint.pt` before `model.pt`. Other files may coexist."""
        if self.path.is_file():
            raise InputError(f"--out {self.path} is a file. Pass a directory.")
        if self.model_path.exists() and not self.checkpoint_path.exists():
            raise InputError(f"{self.model_path} exists without a checkpoint to resume from. Pass another --out.")
        if _is_run_settings(self.path / "settings.json"):
            return
        names = [] if self.checkpoint_path.exists() else ["metrics.csv", "skipped.txt", "tensorboard"]
        for name in ["settings.json", *names]:
            if (self.path / name).exists():
                raise InputError(
                    f"{self.path / name} is not from a training run, and training would modify it. "
                    "Move it, or pass another --out."
                )

    def _read_checkpoint(self, mmap: bool = False) -> dict[str, Any]:
        checkpoint: dict[str, Any] = load_record(self.checkpoint_path, mmap)
        if not isinstance(checkpoint, dict) or not {"settings", "head"} <= checkpoint.keys():
            raise InputError(f"{self.checkpoint_path} is not a checkpoint of nirvis. Move it, or pass another --out.")
        validate_format(checkpoint, self.checkpoint_path, MODEL_FORMAT)
        return checkpoint

    def _check_resumable(self, saved_settings: dict[str, Any], settings: dict[str, Any]) -> None:
        saved_recipe = Recipe(**saved_settings["recipe"]).model_dump()  # adds the defaults of newer settings
        # nirvis 0.3 recorded none of these.
        defaults = {"training_images": settings["training_images"], "split_version": 1}
        defaults["stage_order"] = list(saved_recipe["stages"])
        saved, requested = _flatten_keys(defaults | saved_settings | {"recipe": saved_recipe}), _flatten_keys(settings)
        last_stage = f"recipe.stages.{list(settings['recipe']['stages'])[-1]}"
        for key in requested | saved:
            is_length = key in (f"{last_stage}.epochs", f"{last_stage}.steps")
            is_extension = is_length and 0 < saved.get(key, 0) < requested.get(key, 0)
            if saved.get(key) == requested.get(key) or is_extension:
                continue
            if key in _DATA_KEYS:
                cause = "on other images, or at another --bit-depth. To resume it, restore its data"
            else:
                cause = (
                    f"whose {key.removeprefix('recipe.')} is {saved.get(key)}, not {requested.get(key)}. "
                    f"To resume it, pass the same data and --recipe {self.path}/settings.json"
                )
            raise InputError(
                f"{self.path} contains a run {cause}. "
                f"To fine-tune its model, pass another --out and --init {self.model_path}."
            )

    def _contains_readout_of(self, model: Model) -> bool:
        """Return True if `model.pt` is `model` with a readout. A readout cannot be regenerated, so it must be kept."""
        try:
            saved_model = load_model(self.model_path)
        except InputError:
            return False
        if READOUT_ARCHITECTURES.get(saved_model.architecture) != model.architecture:
            return False
        return next(saved_model.backbone.parameters()).equal(next(model.backbone.parameters()).cpu())

    def _write_metrics(self, history: list[dict[str, Any]]) -> None:
        text = io.StringIO()
        writer = csv.DictWriter(text, list(dict.fromkeys(name for row in history for name in row)))
        writer.writeheader()
        writer.writerows(history)
        write_atomic(self.path / "metrics.csv", text.getvalue().encode())


def _is_run_settings(path: Path) -> bool:
    try:
        return {"recipe", "training_data"} <= read_versioned_json(path, SETTINGS_FORMAT).keys()
    except InputError:
        return False


def _flatten_keys(table: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return the leaves of nested dictionaries by their dotted keys."""
    leaves: dict[str, Any] = {}
    for key, value in table.items():
        leaves |= _flatten_keys(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return leaves
