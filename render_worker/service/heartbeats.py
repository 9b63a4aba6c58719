"""Heartbeat files: each worker describes itself in `workers/<id>.json`, and updates that file's mtime while it runs."""

import contextlib
import os
import uuid
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

from nirvis.errors import InputError, StorageError
from nirvis.io.files import read_versioned_json, write_json

from .data_directory import FORMAT, DataDirectory

WorkerState = Literal["starting", "ready", "withdrawn"]


@dataclass(frozen=True)
class WorkerInfo:
    """The content of a heartbeat file. The field names are its JSON keys."""

    id: str
    host: str
    pid: int
    reads_photos: bool
    state: WorkerState = "starting"
    device: str = ""
    processes: int = 0
    problem: str | None = None
    engines: dict[str, str] = field(default_factory=dict)  # the version of each engine that passed the health check


class HeartbeatWriter:
    """Maintains one worker's heartbeat file."""

    def __init__(self, data_directory: DataDirectory, worker_id: str) -> None:
        self._path = get_heartbeat_path(data_directory, worker_id)
        self._written_info: WorkerInfo | None = None

    def write_info(self, info: WorkerInfo) -> None:
        """Replace the file. Raises StorageError if the disk is full or read-only."""
        fields = asdict(info)
        engines = fields.pop("engines")  # format 1 fixes the keys of "worker"
        write_json(self._path, {"format": FORMAT, "worker": fields, "engines": engines})
        self._written_info = info

    def send_heartbeat(self, info: WorkerInfo) -> None:
        """Write `info` if it has changed, and update the mtime, which succeeds even on a full disk."""
        with contextlib.suppress(StorageError):
            if info != self._written_info or not self._path.exists():
                self.write_info(info)
        with contextlib.suppress(OSError):
            os.utime(self._path)

    def delete_file(self) -> None:
        self._path.unlink(missing_ok=True)


def create_worker_id(host: str) -> str:
    return f"{host}-{uuid.uuid4().hex[:6]}"


def get_worker_host(worker_id: str) -> str:
    return worker_id.rpartition("-")[0]


def get_heartbeat_path(data_directory: DataDirectory, worker_id: str) -> Path:
    return data_directory.workers / f"{worker_id}.json"


def read_worker_info(path: Path) -> WorkerInfo | None:
    """Return the content of a heartbeat file, or None if it is missing or unreadable."""
    try:
        record = read_versioned_json(path, FORMAT)
    except InputError:
        return None
    return WorkerInfo(**record["worker"], engines=record.get("engines", {}))


def list_ready_workers(data_directory: DataDirectory) -> list[WorkerInfo]:
    infos = map(read_worker_info, data_directory.workers.glob("*.json"))
    return [info for info in infos if info and info.state == "ready"]
