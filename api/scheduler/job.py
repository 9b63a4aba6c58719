"""One dataset in the service: its state, and its in-flight identities."""

import logging
import threading
import time
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Literal

from nirvis.dataset.manifest import ENGINE_VERSION_KEYS
from nirvis.dataset.preview import write_preview
from nirvis.dataset.store import MANIFEST_NAME, Dataset, read_manifest
from nirvis.errors import InputError, translate_write_errors
from nirvis.heads.sources import ProceduralSource
from nirvis.io.files import read_versioned_json, write_versioned_json
from render_worker.service import leases
from render_worker.service.data_directory import FORMAT, DataDirectory
from render_worker.service.engines import EngineRequirement, has_current_revision, read_engine_requirement

from .heartbeat_monitor import HeartbeatMonitor
from .progress import ProgressTracker

logger = logging.getLogger("nirvis")
JobState = Literal["queued", "running", "done", "partial", "failed", "cancelled"]
JOB_RECORD_NAME = "job.json"
OUTDATED_MESSAGE = (
    "The dataset was created by a version of nirvis that renders different pixels, so it cannot be resumed. "
    "Download the completed identities, or post its spec as a new dataset."
)
_CANCELLED_MARKER_NAME = "cancelled"
# A task is sent again if no lease appears within this time after its message has left Redis.
_DELIVERY_TIMEOUT_S = 2


class ConflictError(Exception):
    """The current state does not allow the request (HTTP 409)."""


class Job:
    """The scheduling state of the dataset in `root`. Any thread may read its attributes without the lock.

    Attributes:
        lease_holders: The id of the worker that is rendering each leased identity.
        last_enqueue_time: Monotonic time of the last task, or 0 before the first.
        error: The error of the last scheduler cycle, if any.
        engine: The engine and version that workers need, or None before `assign_engine`.
        is_outdated: The dataset's render revision differs from the service's.
    """

    def __init__(self, data_directory: DataDirectory, root: Path) -> None:
        record = read_versioned_json(root / JOB_RECORD_NAME, FORMAT)
        self.id, self.name, self.created = root.name, record["name"], record["created"]
        self.total_count, self.idempotency_key = record["total"], record["key"]
        self.dataset, self._data_directory, self._lock = Dataset.open(root), data_directory, threading.Lock()
        self.progress = ProgressTracker(self.dataset, self._list_identities)
        self.lease_holders: dict[str, str] = {}
        self.last_enqueue_time = 0.0
        self.error: str | None = None
        self.engine = read_engine_requirement(self.dataset)
        self.is_outdated = not has_current_revision(self.dataset)
        if self.is_outdated:  # without the lease directory, workers drop its tasks; unpublished pairs remain
            data_directory.move_to_trash(leases.get_lease_directory(self.dataset))
        self._in_flight: dict[str, float] = {}  # identity -> the time at which to send its task again
        self._lease_monitor = HeartbeatMonitor(leases.get_lease_directory(self.dataset))
        self.progress.rescan_directories()
        self._is_cancelled, self._is_deleted = (root / _CANCELLED_MARKER_NAME).exists(), False
        self._is_finalized = not self.remaining_count and not self.dataset.work_directory.exists()

    @property
    def is_active(self) -> bool:
        return not (self._is_cancelled or self._is_deleted or self._is_finalized or self.is_outdated)

    @property
    def remaining_count(self) -> int:
        return max(self.total_count - self.progress.done_count - len(self.progress.failed_identities), 0)

    @property
    def state(self) -> JobState:
        done_count, failed_count = self.progress.done_count, len(self.progress.failed_identities)
        if self._is_cancelled and not self._is_finalized:
            return "cancelled"
        if self._is_finalized or self.is_outdated:
            if not failed_count and not self.remaining_count:
                return "done"
            return "partial" if done_count else "failed"
        return "running" if done_count or failed_count or self.lease_holders else "queued"

    def cancel(self) -> None:
        """Stop rendering. Published identities remain."""
        with self._lock:
            if self.is_active:
                with translate_write_errors(self.dataset.root):
                    (self.dataset.root / _CANCELLED_MARKER_NAME).touch()
                self._is_cancelled = True
                self._stop_rendering()

    def resume(self) -> None:
        """Undo a cancellation, and retry the failed identities. Raises ConflictError if the dataset is outdated."""
        if self.is_outdated:
            raise ConflictError(OUTDATED_MESSAGE)
        with self._lock:
            self._data_directory.move_to_trash(self.dataset.failures_directory)
            (self.dataset.root / _CANCELLED_MARKER_NAME).unlink(missing_ok=True)
            self.progress.rescan_directories(self._in_flight)
            self._is_cancelled, self._is_finalized, self.last_enqueue_time = False, False, 0.0

    def delete(self) -> None:
        with self._lock:
            self._data_directory.move_to_trash(self.dataset.root)
            self._is_deleted = True

    def assign_engine(self, engine: EngineRequirement) -> None:
        """Record `engine` in the manifest. It never changes afterward, so a dataset never mixes engines."""
        with self._lock:
            if self.is_active and self.engine is None:
                manifest = read_manifest(self.dataset.root)
                manifest["spec"]["engine"] = engine.name
                manifest["versions"][ENGINE_VERSION_KEYS[engine.name]] = engine.version
                write_versioned_json(self.dataset.root / MANIFEST_NAME, manifest, manifest["format"])
                self.dataset, self.engine = Dataset.open(self.dataset.root), engine

    def update_state(self, queued_identities: Collection[str], lease_timeout_s: float) -> None:
        """Synchronize with the disk, expire leases, and finalize the dataset when no identity remains.

        Args:
            queued_identities: This dataset's identities whose tasks are in Redis.
            lease_timeout_s: A lease expires if it is not renewed for this long.
        """
        with self._lock:
            if self._is_deleted:
                return
            if self.progress.is_stale():
                self.progress.rescan_directories(self._in_flight)
                self._is_finalized = self._is_finalized and not self.remaining_count
            if self._is_cancelled and self.dataset.work_directory.exists():  # recreated by a worker that was mid-write
                self._stop_rendering()
            if self.is_active:
                self._update_in_flight(queued_identities, lease_timeout_s)
                if not self.remaining_count and not self._in_flight:
                    # An unrelated directory in identities/ inflates the count, so check the names as well.
                    if identity := self.progress.pop_pending(()):
                        self._in_flight[identity] = 0
                    else:
                        self._finalize_dataset()

    def reserve_next_identity(self) -> str | None:
        """Return the identity to enqueue now: one whose task or worker was lost, or else a pending one."""
        with self._lock:
            if not self.is_active:
                return None
            now = time.monotonic()
            overdue_identities = (
                name for name, deadline in self._in_flight.items() if deadline <= now and name not in self.lease_holders
            )
            if identity := next(overdue_identities, None) or self.progress.pop_pending(self._in_flight):
                with translate_write_errors(self.dataset.root):
                    self._in_flight[identity] = 0  # retried in the next cycle if mkdir fails
                    self.dataset.work_directory.mkdir(exist_ok=True)
                    leases.get_lease_directory(self.dataset).mkdir(exist_ok=True)
                self._in_flight[identity], self.last_enqueue_time = now + _DELIVERY_TIMEOUT_S, now
            return identity

    def _update_in_flight(self, queued_identities: Collection[str], lease_timeout_s: float) -> None:
        now, lease_ages = time.monotonic(), self._lease_monitor.poll_ages()
        untracked = {*lease_ages, *queued_identities} - self._in_flight.keys()  # enqueued by a previous API process
        if untracked := {name for name in untracked if not leases.is_terminal(self.dataset, name)}:
            self._in_flight |= dict.fromkeys(untracked, now)
            self.progress.rescan_directories(self._in_flight)
        self.lease_holders = {
            name: self.lease_holders.get(name) or leases.read_lease_holder(self.dataset, name) for name in lease_ages
        }
        if lease_ages:
            self.progress.start_rate_timer()
        for identity in list(self._in_flight):
            if identity in lease_ages:
                self._in_flight[identity] = now
                if lease_ages[identity] > lease_timeout_s:
                    self._expire_lease(identity, lease_timeout_s)
            elif self.progress.record_completion(identity):
                del self._in_flight[identity]
            elif identity in queued_identities:
                self._in_flight[identity] = now + _DELIVERY_TIMEOUT_S

    def _expire_lease(self, identity: str, lease_timeout_s: float) -> None:
        worker_id = leases.read_lease_holder(self.dataset, identity)
        error = f"The lease expired: worker {worker_id} did not renew it for {lease_timeout_s:g} s."
        logger.warning("Identity %s of dataset %s: %s", identity, self.id, error)
        if not leases.is_terminal(self.dataset, identity):
            leases.record_failed_attempt(self.dataset, identity, worker_id, error)
        (leases.get_lease_directory(self.dataset) / identity).unlink(missing_ok=True)

    def _finalize_dataset(self) -> None:
        try:
            write_preview(self.dataset)
        except InputError as error:
            logger.error("Cannot create the preview of dataset %s: %s", self.id, error)
        self._stop_rendering()
        self._is_finalized = True

    def _stop_rendering(self) -> None:
        self._data_directory.move_to_trash(self.dataset.work_directory)
        self._in_flight, self.lease_holders = {}, {}
        self.progress.reset_rate_timer()
        self.progress.rescan_directories()

    def _list_identities(self) -> Sequence[str]:
        spec = self.dataset.spec
        if upload_id := spec.heads or spec.photos:
            return self._data_directory.read_upload_items(upload_id)
        return ProceduralSource(spec).list_names()
