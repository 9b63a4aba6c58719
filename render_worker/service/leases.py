"""Leases and attempt counts of identities. Both are files in the dataset's work directory."""

import contextlib
import hashlib
import os
import uuid
from pathlib import Path

from nirvis.dataset.store import Dataset, IdentityWriter
from nirvis.errors import translate_write_errors
from nirvis.io.files import read_versioned_json, write_json

from .data_directory import FORMAT

MAX_ATTEMPTS = 3


class Lease:
    """The exclusive right to make one attempt at one identity.

    Attributes:
        worker_id: The worker that makes the attempt.
        writer: Writes the attempt's pairs, into a directory that no other attempt uses.
    """

    def __init__(self, dataset: Dataset, identity: str, worker_id: str) -> None:
        self.worker_id = worker_id
        attempt_id, self._identity_hash = uuid.uuid4().hex[:12], _hash_identity(identity)
        self._path, self._signature = get_lease_directory(dataset) / identity, f"{worker_id} {attempt_id}"
        self.writer = IdentityWriter(dataset, identity, f"{self._identity_hash}-{attempt_id}")

    def acquire(self) -> bool:
        """Return False if another attempt has the lease, or the dataset is no longer scheduled."""
        with translate_write_errors(self._path.parent):
            try:
                self._path.touch(exist_ok=False)
            except (FileExistsError, FileNotFoundError):
                return False
            try:
                self._path.write_text(self._signature)
            except OSError:
                self._path.unlink(missing_ok=True)
                raise
        return True

    def adopt_previous_pairs(self) -> None:
        """Rename the previous attempt's directory to this one's, which also fences off that attempt's process."""
        for directory in self.writer.dataset.work_directory.glob(f"draft-{self._identity_hash}-*"):
            with contextlib.suppress(OSError):
                directory.rename(self.writer.directory)

    def renew(self) -> bool:
        """Update the lease's mtime. Returns False if the lease has expired or been revoked."""
        if _read_signature(self._path) != self._signature:
            return False
        with contextlib.suppress(OSError):
            os.utime(self._path)
        return True

    def release(self) -> None:
        if _read_signature(self._path) == self._signature:
            self._path.unlink(missing_ok=True)


def get_lease_directory(dataset: Dataset) -> Path:
    """Return the directory of lease files. Only the scheduler creates it, so removing it stops all workers."""
    return dataset.work_directory / "leases"


def read_lease_holder(dataset: Dataset, identity: str) -> str:
    """Return the id of the worker that has the lease on `identity`, or "" if there is none."""
    return _read_signature(get_lease_directory(dataset) / identity).partition(" ")[0]


def is_terminal(dataset: Dataset, identity: str) -> bool:
    """Return True if `identity` is published or recorded as failed."""
    is_published = (dataset.identities_directory / identity).exists()
    return is_published or (dataset.failures_directory / f"{identity}.json").exists()


def read_failed_attempts(dataset: Dataset, identity: str) -> list[str]:
    """Return the worker id of each failed attempt at `identity`."""
    path = _get_attempts_path(dataset, identity)
    return read_versioned_json(path, FORMAT)["workers"] if path.exists() else []


def record_failed_attempt(dataset: Dataset, identity: str, worker_id: str, error: str) -> None:
    """Count a failed attempt. Attempt number `MAX_ATTEMPTS` marks the identity as failed."""
    worker_ids = [*read_failed_attempts(dataset, identity), worker_id]
    if len(worker_ids) < MAX_ATTEMPTS:
        write_json(_get_attempts_path(dataset, identity), {"format": FORMAT, "workers": worker_ids})
    else:
        mark_failed(dataset, identity, f"All {MAX_ATTEMPTS} attempts failed. Last error: {error}")


def mark_failed(dataset: Dataset, identity: str, error: str) -> None:
    """Record `identity` as failed, and reset its attempt count for a later resume."""
    dataset.record_failure(identity, error)
    _get_attempts_path(dataset, identity).unlink(missing_ok=True)


def _get_attempts_path(dataset: Dataset, identity: str) -> Path:
    return dataset.work_directory / f"strikes-{_hash_identity(identity)}.json"


def _hash_identity(identity: str) -> str:
    """Return a fixed-length name without glob characters."""
    return hashlib.sha256(ascii(identity).encode()).hexdigest()[:20]


def _read_signature(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
