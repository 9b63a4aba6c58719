"""Runs one task: lease an identity, render it, and publish it or count the failure.

A task is idempotent, and may be interrupted at any point.
"""

import contextlib
import logging
import tempfile
import threading
from collections import deque
from collections.abc import Callable
from pathlib import Path

from nirvis.config.spec import EngineName
from nirvis.dataset.store import Dataset
from nirvis.errors import InputError, StorageError
from nirvis.pipeline.estimate import estimate_first_pair_seconds, estimate_timeout_s
from nirvis.pipeline.identity import finish_identity
from nirvis.pipeline.supervisor import TaskOutcome

from . import leases
from .data_directory import DataDirectory, is_disk_full
from .engines import EngineRequirement, has_current_revision, read_engine_requirement
from .heartbeats import WorkerInfo, get_worker_host, list_ready_workers
from .identity_warnings import write_warning
from .leases import Lease
from .process_group import ProcessGroup
from .render_process import RenderProcess, RenderRequest

logger = logging.getLogger("nirvis")
# A worker exits as unhealthy after other workers complete this many identities that it failed.
_MAX_WORKER_SPECIFIC_FAILURES = 3
_MAX_TRACKED_FAILURES = 100


class WorkerUnhealthyError(Exception):
    """This worker cannot render what other workers can, and must withdraw."""


class TaskRunner:
    """Runs tasks on `process_group`. All Celery threads of a worker share one instance."""

    def __init__(
        self,
        data_directory: DataDirectory,
        process_group: ProcessGroup,
        base_timeout_s: float,
        stop_event: threading.Event,
    ) -> None:
        self._data_directory, self._process_group = data_directory, process_group
        self._base_timeout_s, self._stop_event = base_timeout_s, stop_event
        # (identity directory, error) for each failure since this worker's last success.
        self._recent_failures: deque[tuple[Path, str]] = deque(maxlen=_MAX_TRACKED_FAILURES)
        self._compiling_engines: set[str] = set()

    def check_engines(self, engines: list[EngineName], should_continue: Callable[[], bool]) -> dict[str, str]:
        """Run the health check with each of `engines`, and return the device name of each one that passes.

        Raises:
            WorkerUnhealthyError: No engine passes.
            StorageError: A disk is full.
        """
        process, errors = self._process_group.processes[0], []
        for engine in engines:
            try:
                self._check_health(process, engine, should_continue)
            except WorkerUnhealthyError as error:
                logger.warning("%s", error)
                errors.append(str(error))
        if not process.devices_by_engine:
            raise WorkerUnhealthyError(" ".join(errors))
        # On a GPU, the first real identity can need kernels that the health check did not compile.
        self._compiling_engines = {engine for engine, device in process.devices_by_engine.items() if device != "CPU"}
        return dict(process.devices_by_engine)

    def run_task(self, worker: WorkerInfo, dataset_id: str, identity: str) -> None:
        """Make one attempt at `identity`, unless it is terminal, leased, or better suited to another than `worker`.

        Raises:
            StorageError: A disk is full or read-only. No attempt is counted.
            WorkerUnhealthyError: This worker caused the failure. No attempt is counted.
        """
        self._check_recent_failures()
        if not (opened := self._open_dataset(dataset_id)):
            return
        dataset, engine = opened
        if not engine.is_met_by(worker) or self._should_defer(worker, dataset, engine, identity):
            return  # the scheduler sends the task again
        with self._process_group.acquire_process(engine.name) as process:
            lease = Lease(self._resolve_uploads(dataset), identity, worker.id)
            if self._stop_event.is_set() or not lease.acquire():
                return
            try:
                if not leases.is_terminal(dataset, identity):
                    self._run_attempt(process, lease, dataset, engine)
            except StorageError:
                if lease.renew():  # otherwise the write failed because the dataset was cancelled or deleted
                    raise
            finally:
                if not lease.renew() or leases.is_terminal(dataset, identity):
                    # An atomic rename, because the next attempt may be adopting this directory.
                    self._data_directory.move_to_trash(lease.writer.directory)
                lease.release()

    def _check_health(self, process: RenderProcess, engine: EngineName, should_continue: Callable[[], bool]) -> None:
        """Raise WorkerUnhealthyError if `process` cannot render a test image, or StorageError if a disk is full."""
        outcome = process.run_health_check(engine, should_continue)
        if outcome.status not in ("completed", "cancelled"):
            self._check_disk_space()
            raise WorkerUnhealthyError(f"The health check of the {engine} engine failed: {outcome.error}")

    def _run_attempt(self, process: RenderProcess, lease: Lease, dataset: Dataset, engine: EngineRequirement) -> None:
        def should_continue() -> bool:
            return not self._stop_event.is_set() and lease.renew()

        writer, spec = lease.writer, dataset.spec
        lease.adopt_previous_pairs()
        if writer.list_missing_indices():
            sandbox_root = self._data_directory.get_sandbox_root(spec)
            request = RenderRequest(writer, sandbox_root, self._data_directory.preemption_flag)
            timeout_s = self._base_timeout_s * (1 + estimate_first_pair_seconds(spec) / 10)
            if engine.name in self._compiling_engines:
                timeout_s = max(timeout_s, estimate_timeout_s(spec))
            result = process.render_pairs(request, timeout_s, should_continue)
            if not should_continue():
                return
            if result.outcome.status != "completed":
                # The failure counts against the identity only if the disks and this worker are healthy.
                self._check_disk_space()
                self._check_health(process, engine.name, should_continue)
                if should_continue():
                    self._handle_failure(lease, dataset, engine, result.outcome)
                return
            self._compiling_engines.discard(engine.name)
            if result.warnings:
                text = self._data_directory.strip_local_paths(" ".join(result.warnings), spec)
                write_warning(dataset, writer.name, text)
        if should_continue() and finish_identity(writer):
            self._recent_failures.clear()

    def _handle_failure(self, lease: Lease, dataset: Dataset, engine: EngineRequirement, outcome: TaskOutcome) -> None:
        identity = lease.writer.name
        error = self._data_directory.strip_local_paths(outcome.error or outcome.status, dataset.spec)
        logger.warning("Identity %s of dataset %s failed: %s", identity, dataset.root.name, error)
        # Invalid input fails deterministically, so one other worker suffices to rule out a local read error.
        is_only_worker = set(self._list_capable_worker_ids(dataset, engine)) <= {lease.worker_id}
        if outcome.status == "rejected" and (is_only_worker or leases.read_failed_attempts(dataset, identity)):
            leases.mark_failed(dataset, identity, error)
        else:
            leases.record_failed_attempt(dataset, identity, lease.worker_id, error)
            self._recent_failures.append((dataset.identities_directory / identity, error))

    def _open_dataset(self, dataset_id: str) -> tuple[Dataset, EngineRequirement] | None:
        """Return None for a stale task, whose dataset is deleted or was created by another render revision."""
        try:
            dataset = Dataset.open(self._data_directory.datasets / dataset_id)
            engine, is_current = read_engine_requirement(dataset), has_current_revision(dataset)
        except InputError:
            return None
        if not is_current and leases.get_lease_directory(dataset).exists():  # so the API is another version
            raise WorkerUnhealthyError(f"Dataset {dataset_id} requires another version of nirvis. Install the API's.")
        return (dataset, engine) if engine and is_current else None

    def _resolve_uploads(self, dataset: Dataset) -> Dataset:
        try:
            return Dataset(dataset.root, self._data_directory.resolve_upload_paths(dataset.spec))
        except InputError as error:
            raise StorageError(str(error)) from None

    def _should_defer(self, worker: WorkerInfo, dataset: Dataset, engine: EngineRequirement, identity: str) -> bool:
        """Return True if another worker is preferred: one that has the photos extra, or has not failed `identity`.

        Another host comes first, because a worker that was killed and restarted has a new id on the same host.
        """
        failed_ids = leases.read_failed_attempts(dataset, identity)
        if not failed_ids and not dataset.spec.photos:
            return False
        capable_ids = self._list_capable_worker_ids(dataset, engine)
        failed_hosts = set(map(get_worker_host, failed_ids))
        preferred_ids = (
            [worker_id for worker_id in capable_ids if get_worker_host(worker_id) not in failed_hosts]
            or [worker_id for worker_id in capable_ids if worker_id not in failed_ids]
            or capable_ids
        )
        return bool(preferred_ids) and worker.id not in preferred_ids

    def _list_capable_worker_ids(self, dataset: Dataset, engine: EngineRequirement) -> list[str]:
        workers = filter(engine.is_met_by, list_ready_workers(self._data_directory))
        return [worker.id for worker in workers if worker.reads_photos or not dataset.spec.photos]

    def _check_recent_failures(self) -> None:
        errors = [error for directory, error in dict(self._recent_failures.copy()).items() if directory.exists()]
        if len(errors) >= _MAX_WORKER_SPECIFIC_FAILURES:
            raise WorkerUnhealthyError(
                f"Other workers completed {len(errors)} identities that this worker failed. Last error: {errors[-1]}"
            )

    def _check_disk_space(self) -> None:
        """Raise StorageError if a disk is full, which libraries report as unrelated errors or crashes."""
        for directory in (self._data_directory.root, Path(tempfile.gettempdir())):
            with contextlib.suppress(OSError):
                if is_disk_full(directory):
                    raise StorageError(f"The disk that contains {directory} is full.")
