"""The records of an output directory of `nirvis align`: each crop's source, origin key, stamp and failure.

A source is an element of `aligned` in `dataset.json`, identified by its index. A target is the path of an output file,
relative to the output directory. A stamp is a hash of a crop with all of its inputs, so it changes if any of them does.
"""

import contextlib
import hashlib
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from nirvis.dataset.origins import ORIGINS_NAME
from nirvis.dataset.store import FORMAT
from nirvis.errors import InputError, translate_write_errors
from nirvis.io.files import hash_file, read_versioned_json, write_versioned_json
from nirvis.version import VERSION

from .cropping import CropTask

FAILURES_FILENAME = "no_face.json"
_STAMPS_FILENAME = "stamps.json"
_SAVE_INTERVAL_S = 30


class CropIndex:
    """The records in `output_directory`, by target. The caller must hold the directory's lock.

    Attributes:
        source_indices: The source of each target. nirvis 0.3.0 recorded neither these nor `photo_keys`.
        photo_keys: The origin key of each crop's photo.
    """

    def __init__(self, output_directory: Path) -> None:
        self._output_directory = output_directory
        stamps_record = self._read_record(_STAMPS_FILENAME)
        self.source_indices: dict[str, int] = stamps_record.get("sources", {})
        self.photo_keys: dict[str, str] = self._read_record(ORIGINS_NAME).get("crops", {})
        self._stamps: dict[str, str] = stamps_record.get("crops", {})
        self._errors: dict[str, str] = self._read_record(FAILURES_FILENAME).get("errors", {})
        self._last_save_time = time.monotonic()

    def list_targets(self, source_index: int | None) -> set[str]:
        """Return the targets of a source or, for None, those whose source was not recorded."""
        targets = {*self.source_indices, *self._stamps, *self._errors}
        return {target for target in targets if self.source_indices.get(target) == source_index}

    def is_current(self, task: CropTask, photo_key: str | None, version: str = VERSION) -> bool:
        """Return True if nirvis `version` made the existing crop from the same photo content and parameters."""
        stamp = self._stamps.get(task.target)
        return stamp is not None and stamp == self._compute_stamp(task, photo_key, version)

    def assign_targets(self, source_index: int, photo_keys: Mapping[str, str | None]) -> None:
        """Record the source of the targets in `photo_keys`, and delete the crops whose photo has been replaced."""
        for target, photo_key in photo_keys.items():
            # Reinserting keeps the keys in the photos' order, which a head's fingerprint depends on.
            if self.photo_keys.pop(target, photo_key) != photo_key:
                self.delete_targets([target])
            self.source_indices[target] = source_index
            if photo_key:
                self.photo_keys[target] = photo_key

    def delete_targets(self, targets: Iterable[str]) -> None:
        """Delete the files and all records of `targets`."""
        for target in targets:
            self._delete_file(target)
            for records in (self.source_indices, self.photo_keys, self._stamps, self._errors):
                records.pop(target, None)

    def record_result(self, task: CropTask, error: str | None) -> None:
        """Record a new crop, or its `error`. The records are saved periodically."""
        self._errors.pop(task.target, None)
        self._stamps.pop(task.target, None)
        if error:
            self._errors[task.target] = error
            self._delete_file(task.target)  # from a run with other parameters
        elif stamp := self._compute_stamp(task, self.photo_keys.get(task.target), VERSION):
            self._stamps[task.target] = stamp
        if time.monotonic() - self._last_save_time > _SAVE_INTERVAL_S:
            self.save()

    def delete_empty_directories(self, targets: Iterable[str]) -> None:
        """Delete the directories of `targets` that are empty. No process may be writing crops."""
        directories = {parent for target in targets for parent in Path(target).parents[:-1]}
        for directory in sorted(directories, reverse=True):
            with contextlib.suppress(OSError):
                self._resolve_target(str(directory)).rmdir()

    def save(self) -> None:
        # The stamps are last: if a process is killed in between, the next run repeats the work.
        errors = dict(sorted(self._errors.items()))
        records: dict[str, dict[str, Any]] = {
            FAILURES_FILENAME: {"files": list(errors), "errors": errors},
            ORIGINS_NAME: {"crops": self.photo_keys},
            _STAMPS_FILENAME: {"crops": self._stamps, "sources": self.source_indices},
        }
        for filename, record in records.items():
            write_versioned_json(self._output_directory / filename, record, FORMAT)
        self._last_save_time = time.monotonic()

    def _read_record(self, filename: str) -> dict[str, Any]:
        path = self._output_directory / filename
        return read_versioned_json(path, FORMAT) if path.exists() else {}

    def _resolve_target(self, target: str) -> Path:
        if Path(target).anchor or ".." in Path(target).parts:
            raise InputError(
                f"The records in {self._output_directory} name {target}, which is outside it. Use a new directory."
            )
        return self._output_directory / target

    def _delete_file(self, target: str) -> None:
        with translate_write_errors(self._output_directory):
            self._resolve_target(target).unlink(missing_ok=True)

    def _compute_stamp(self, task: CropTask, photo_key: str | None, version: str) -> str | None:
        if photo_key is None:
            return None
        try:
            crop_hash = hash_file(self._output_directory / task.target)
        except InputError:
            return None
        photo_hash = bytes.fromhex(photo_key.partition(":")[2])
        parameters = f"{version} {task.describe_parameters()}".encode()
        return hashlib.sha256(crop_hash + photo_hash + parameters).hexdigest()[:16]
