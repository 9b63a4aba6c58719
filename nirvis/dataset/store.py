"""The files of a rendered dataset. They are the only record of its progress."""

import contextlib
import io
import json
import os
import re
import shutil
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np

from nirvis.config.spec import SPECTRA, Spec
from nirvis.config.spec_file import apply_manifest_settings
from nirvis.errors import InputError, translate_write_errors
from nirvis.heads.head import Array
from nirvis.io.files import read_versioned_json, sync_directory, write_json
from nirvis.io.images import write_png

FORMAT = 1
MANIFEST_NAME = "dataset.json"
SHOTS_NAME = "shots.json"
PREVIEW_NAME = "preview.png"
WORK_DIRECTORY_NAME = ".work"
# The directories beside `identities` that have one file per shot in a subdirectory per identity, and the files' suffix.
ANNOTATION_SUFFIXES = {"masks": ".png", "depth": ".npy", "normal": ".npy", "landmarks": ".json", "camera": ".json"}
# A complete line of a writer's log. After a power loss, a line can be truncated or contain zero bytes.
_RECORD_PATTERN = re.compile(rb"^(\d+) ([^\0\n]+) end$", re.MULTILINE)


def read_manifest(root: Path) -> dict[str, Any]:
    """Return the manifest of the rendered dataset in `root`.

    Raises:
        InputError: It is missing or invalid, has a newer format, or belongs to a dataset of aligned photos.
    """
    manifest = read_versioned_json(root / MANIFEST_NAME, FORMAT)
    if "revision" not in manifest.get("versions", {}):
        raise InputError(f"{root} contains a dataset that nirvis did not render. Use another directory.")
    return manifest


class Dataset:
    """A dataset's directory. No method creates `root`, so a process that outlives a deleted dataset leaves no files.

    Args:
        work_directory: Where unfinished identities are written, on the file system of `root`. The default,
            `root/.work`, suits only a directory that contains no user files; see `get_work_directory`.
    """

    def __init__(self, root: Path, spec: Spec, work_directory: Path | None = None) -> None:
        self.root, self.spec = root, spec
        self.identities_directory = root / "identities"
        self.failures_directory = root / "failed"
        self.work_directory = work_directory or root / WORK_DIRECTORY_NAME
        self.environment_cache_directory = self.work_directory / "panoramas" if spec.environments else None

    @classmethod
    def open(cls, root: Path) -> Self:
        """Return the dataset in `root`, with the spec of its manifest."""
        settings = {"engine": "cycles", **read_manifest(root)["spec"]}  # nirvis 0.3.0 had no other engine
        return cls(root, apply_manifest_settings(Spec(), settings))

    def list_completed(self) -> set[str]:
        """Return the names of the published identities."""
        return {entry.name for entry in _scan_directory(self.identities_directory) if entry.is_dir()}

    def list_failed(self) -> set[str]:
        """Return the names of the identities that have a failure record."""
        file_names = (entry.name for entry in _scan_directory(self.failures_directory))
        return {name.removesuffix(".json") for name in file_names if name.endswith(".json")}

    def is_completed(self, name: str) -> bool:
        return (self.identities_directory / name).is_dir()

    def read_failure(self, name: str) -> str:
        """Return the error message of the failed identity `name`."""
        return read_versioned_json(self._get_failure_path(name), FORMAT)["error"]

    def read_shots(self, name: str) -> dict[str, Any]:
        """Return the content of the `shots.json` of the identity `name`."""
        return read_versioned_json(self.identities_directory / name / SHOTS_NAME, FORMAT)

    def get_image_name(self, shot_index: int) -> str:
        digit_count = max(3, len(str(self.spec.pairs - 1)))
        return f"{shot_index:0{digit_count}}.png"

    def list_annotation_directories(self) -> list[str]:
        """Return the keys of `ANNOTATION_SUFFIXES` that the spec enables: the masks, and the passes."""
        return ["masks"] * self.spec.masks + self.spec.passes.list_names()

    def get_annotation_name(self, directory: str, shot_index: int) -> str:
        return self.get_image_name(shot_index).removesuffix(".png") + ANNOTATION_SUFFIXES[directory]

    def get_annotation_path(self, directory: str, name: str, shot_index: int) -> Path:
        """Return the file of one shot of the identity `name` in `directory`, a key of `ANNOTATION_SUFFIXES`."""
        return self.root / directory / name / self.get_annotation_name(directory, shot_index)

    def record_failure(self, name: str, error: str) -> None:
        _create_directories(self.failures_directory)
        write_json(self._get_failure_path(name), {"format": FORMAT, "identity": name, "error": error})

    def delete_failure(self, name: str) -> None:
        self._get_failure_path(name).unlink(missing_ok=True)

    def _get_failure_path(self, name: str) -> Path:
        return self.failures_directory / f"{name}.json"


class IdentityWriter:
    """Collects the pairs of one identity in the work directory, and then publishes them atomically.

    Several processes may write different pairs through writers with the same `tag`, which names their directory.
    Each writer appends the shots' records to its own log, which is faster than one file per shot.
    """

    def __init__(self, dataset: Dataset, name: str, tag: str) -> None:
        self.dataset, self.name = dataset, name
        self.directory = dataset.work_directory / f"draft-{tag}"
        self._header_path = self.directory / "header.json"
        self._images_directory = self.directory / "identity"
        self._annotation_directories = [self.directory / name for name in dataset.list_annotation_directories()]
        self._records_directory = self.directory / "records"
        self._log_path = self._records_directory / f"{uuid.uuid4().hex}.log"

    def list_missing_indices(self) -> list[int]:
        """Return the indices of the shots that are not completely written."""
        indices = range(self.dataset.spec.pairs)
        if not _is_written(self._header_path):
            return list(indices)
        records = self._read_records()
        return [i for i in indices if i not in records or not all(map(_is_written, self._list_paths(i)))]

    def write_header(self, header: Mapping[str, Any]) -> None:
        """Create the directories, and store the fields of `shots.json` that describe the whole identity."""
        _create_directories(
            self.dataset.work_directory,
            self.directory,
            self._records_directory,
            *self._annotation_directories,
            self._images_directory,
            *(self._images_directory / spectrum for spectrum in SPECTRA),
        )
        write_json(self._header_path, header)

    def write_pair(
        self,
        shot_index: int,
        images: Mapping[Any, Array],
        annotations: Mapping[str, Any] | None,
        record: Mapping[str, Any],
    ) -> None:
        """Write the image of each spectrum, the `annotations` by directory, and the shot's entry of `shots.json`."""
        image_name = self.dataset.get_image_name(shot_index)
        with translate_write_errors(self.dataset.root):
            for spectrum, image in images.items():
                write_png(self._images_directory / spectrum / image_name, image)
            for directory, value in (annotations or {}).items():
                file_name = self.dataset.get_annotation_name(directory, shot_index)
                _write_annotation(self.directory / directory / file_name, value)
            # The record is last, because it marks the pair as complete. The first newline ends a truncated line.
            with self._log_path.open("ab") as log:
                log.write(f"\n{shot_index} {json.dumps(record)} end\n".encode())

    def publish(self) -> None:
        """Move the identity into the dataset by one rename. If another writer published it first, that one stays."""
        dataset = self.dataset
        with translate_write_errors(dataset.root):
            header = json.loads(self._header_path.read_bytes())
            records = self._read_records()
            if len(records) < dataset.spec.pairs:  # another attempt has taken over the directory
                raise FileNotFoundError(f"{self._records_directory} lacks the records of some shots")
            # The records are JSON already, so they are inserted before the header's closing brace without parsing.
            shots = b", ".join(records[index] for index in range(dataset.spec.pairs))
            header_json = json.dumps({"format": FORMAT, **header}).encode().removesuffix(b"}")
            (self._images_directory / SHOTS_NAME).write_bytes(b'%b, "shots": [%b]}\n' % (header_json, shots))
            for directory in self._annotation_directories:
                if _scan_directory(directory) and not dataset.is_completed(self.name):
                    target = dataset.root / directory.name / self.name
                    _create_directories(target.parent)
                    shutil.rmtree(target, ignore_errors=True)
                    _move_directory(directory, target)
            _create_directories(dataset.identities_directory)
            _move_directory(self._images_directory, dataset.identities_directory / self.name)
        dataset.delete_failure(self.name)
        self.discard()

    def discard(self) -> None:
        shutil.rmtree(self.directory, ignore_errors=True)

    def _read_records(self) -> dict[int, bytes]:
        """Return the JSON of each shot that has a complete line in any writer's log."""
        records: dict[int, bytes] = {}
        for entry in _scan_directory(self._records_directory):
            with contextlib.suppress(FileNotFoundError):  # another attempt has taken over the directory
                lines = _RECORD_PATTERN.findall(Path(entry).read_bytes())
                records |= {int(index): record for index, record in lines}
        return records

    def _list_paths(self, shot_index: int) -> list[Path]:
        dataset = self.dataset
        return [
            *(self._images_directory / spectrum / dataset.get_image_name(shot_index) for spectrum in SPECTRA),
            *(path / dataset.get_annotation_name(path.name, shot_index) for path in self._annotation_directories),
        ]


def _write_annotation(path: Path, value: Any) -> None:
    match path.suffix:
        case ".png":
            write_png(path, value)
        case ".npy":
            buffer = io.BytesIO()  # NumPy's own writer reports a full disk without its errno
            np.save(buffer, value)
            path.write_bytes(buffer.getbuffer())
        case _:
            path.write_bytes(json.dumps(value).encode() + b"\n")


def _is_written(path: Path) -> bool:
    """Return True if `path` exists and is not empty, which a file that was not synced may be after a power loss."""
    try:
        return path.stat().st_size > 0
    except OSError:
        return False


def _move_directory(source: Path, target: Path) -> None:
    """Sync `source` to the disk and rename it, unless `target` exists."""
    sync_directory(source)
    try:
        source.rename(target)
    except OSError:
        if not target.is_dir():
            raise


def _create_directories(*directories: Path) -> None:
    for directory in directories:
        with translate_write_errors(directory):
            directory.mkdir(exist_ok=True)


def _scan_directory(directory: Path) -> list[os.DirEntry[str]]:
    """Return the entries of `directory` that are not hidden. It avoids pathlib, which is slow for 200,000 entries."""
    try:
        with os.scandir(directory) as entries:
            return [entry for entry in entries if not entry.name.startswith(".")]
    except FileNotFoundError:
        return []
