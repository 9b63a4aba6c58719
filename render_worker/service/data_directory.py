"""The data directory that the API and the workers share. Each machine may mount it at a different path."""

import contextlib
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from nirvis.config.settings import describe_settings
from nirvis.config.spec import Spec
from nirvis.errors import InputError, translate_write_errors
from nirvis.io.files import read_versioned_json, write_json

FORMAT = 1
UPLOAD_KINDS = tuple(setting.name for setting in describe_settings(Spec) if setting.kind == "path")
UPLOAD_RECORD_NAME, UPLOAD_ITEMS_NAME, UPLOAD_FILES_NAME = "upload.json", "names.json", "files"
_MIN_FREE_BYTES = 1 << 20


class DataDirectory:
    """The paths in `NIRVIS_DATA`, and the operations on it that must be atomic."""

    def __init__(self, root: Path) -> None:
        self.root = root = root.resolve()
        self.datasets, self.uploads, self.workers = root / "datasets", root / "uploads", root / "workers"
        self.incoming, self.trash = root / "incoming", root / "trash"
        self.preemption_flag = root / "crowded"  # exists while one dataset has no render process and another has some
        self._marker_path = root / "service.json"

    def validate_format(self) -> None:
        """Raise InputError unless an API has initialized the directory, in a supported format."""
        if not self._marker_path.exists():
            raise InputError(f"NIRVIS_DATA={self.root} has no service.json. Set it to the API's data directory.")
        read_versioned_json(self._marker_path, FORMAT)

    def get_service_id(self) -> str:
        """Return an id that is stable across restarts, and differs for a copy of the directory."""
        metadata = self._marker_path.stat()
        return f"{metadata.st_ino}-{metadata.st_mtime_ns}"

    @contextlib.contextmanager
    def open_exclusive(self) -> Iterator[None]:
        """Lock the directory against other API processes, and initialize it if it is new.

        Raises:
            InputError: It is locked, has an unsupported format, or has unrelated files where the service deletes files.
            StorageError: It is not writable.
        """
        if self._marker_path.exists():
            self.validate_format()
        elif conflicts := [path.name for path in (self.incoming, self.trash, self.workers) if path.exists()]:
            raise InputError(f"NIRVIS_DATA={self.root} has {conflicts[0]} but no service.json. Use a new directory.")
        lock = FileLock(self.root / "api.lock", blocking=False)
        with translate_write_errors(self.root):
            self.root.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire()
            except Timeout:
                raise InputError(
                    f"NIRVIS_DATA={self.root} is locked by another API process. Stop it, or use another directory."
                ) from None
        try:
            if not self._marker_path.exists():
                write_json(self._marker_path, {"format": FORMAT})
            with translate_write_errors(self.root):
                for directory in (self.datasets, self.uploads, self.workers, self.incoming, self.trash):
                    directory.mkdir(exist_ok=True)
            for staging_directory in self.incoming.iterdir():
                self.move_to_trash(staging_directory)
            yield
        finally:
            lock.release()

    @contextlib.contextmanager
    def create_staging_directory(self) -> Iterator[Path]:
        """Yield an empty directory whose name is a new id. It is deleted on exit unless the caller has renamed it."""
        directory = self.incoming / uuid.uuid4().hex[:12]
        with translate_write_errors(self.root):
            directory.mkdir()
            try:
                yield directory
            finally:
                self.move_to_trash(directory)

    def move_to_trash(self, directory: Path) -> None:
        """Remove `directory`, if it exists, by one atomic rename. `empty_trash` deletes its files later."""
        with translate_write_errors(self.root), contextlib.suppress(FileNotFoundError):
            directory.rename(self.trash / uuid.uuid4().hex)

    def empty_trash(self) -> None:
        for directory in self.trash.glob("*"):
            shutil.rmtree(directory, ignore_errors=True)

    def has_upload(self, upload_id: str) -> bool:
        """Return True if the upload exists. `upload_id` may be untrusted input."""
        is_valid_id = bool(re.fullmatch("[0-9a-f]{12}", upload_id))
        return is_valid_id and (self.uploads / upload_id / UPLOAD_RECORD_NAME).exists()

    def read_upload_record(self, upload_id: str) -> dict[str, Any]:
        return read_versioned_json(self.uploads / upload_id / UPLOAD_RECORD_NAME, FORMAT)

    def get_upload_root(self, upload_id: str) -> Path:
        """Return the directory that contains the upload's extracted files."""
        return self.uploads / upload_id / UPLOAD_FILES_NAME

    def get_sandbox_root(self, spec: Spec) -> Path | None:
        """Return the directory outside which the heads or photos of `spec` may read no file."""
        upload_id = spec.heads or spec.photos
        return self.get_upload_root(upload_id) if upload_id else None

    def read_upload_items(self, upload_id: str) -> list[str]:
        """Return the names of the upload's identities or environment maps."""
        return read_versioned_json(self.uploads / upload_id / UPLOAD_ITEMS_NAME, FORMAT)["names"]

    def resolve_upload_paths(self, spec: Spec) -> Spec:
        """Return `spec` with each upload id replaced by the upload's path on this machine."""
        paths = {
            kind: str(self.get_upload_root(upload_id) / self.read_upload_record(upload_id)["top"])
            for kind, upload_id in get_upload_ids(spec).items()
        }
        return spec.apply_overrides(paths)

    def strip_local_paths(self, message: str, spec: Spec) -> str:
        """Return `message` with paths made relative to the uploads of `spec`, or else to the data directory."""
        for upload_id in get_upload_ids(spec).values():
            message = message.replace(f"{self.get_upload_root(upload_id)}{os.sep}", "")
        return message.replace(f"{self.root}{os.sep}", "")


def get_upload_ids(spec: Spec) -> dict[str, str]:
    """Return the upload ids that `spec` references, by upload kind."""
    return {kind: upload_id for kind in UPLOAD_KINDS if (upload_id := getattr(spec, kind))}


def is_disk_full(directory: Path) -> bool:
    return shutil.disk_usage(directory).free < _MIN_FREE_BYTES
