"""Keeps a short task queue in Redis, filled round-robin from the datasets. Lost tasks are rebuilt from disk."""

import contextlib
import logging
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from typing import Any

from nirvis.errors import InputError, StorageError
from render_worker.service.broker import BROKER_ERRORS, Broker
from render_worker.service.config import ServiceConfig
from render_worker.service.data_directory import DataDirectory, is_disk_full
from render_worker.service.engines import NIRVIS_VERSIONS

from .job import OUTDATED_MESSAGE, Job
from .job_store import JobStore
from .worker_registry import WorkerRegistry

logger = logging.getLogger("nirvis")
_CYCLE_INTERVAL_S = 0.2
_QUEUE_RESERVE_S = 1  # outlasts a cycle, even one that rescans a large dataset
_ERROR_BACKOFF_S = 5
_FIRST_POLL_TIMEOUT_S = 2


class Scheduler:
    """Owns the jobs and the worker registry, and updates them in background threads.

    Attributes:
        redis_is_up: The result of the last Redis call, or None before the first.
        queued_task_count: The number of tasks in Redis.
    """

    def __init__(self, config: ServiceConfig) -> None:
        self.config, self.data_directory = config, DataDirectory(config.data)
        self.broker, self._service_id = Broker(config.broker_url), self.data_directory.get_service_id()
        self.jobs, self.registry = JobStore(self.data_directory), WorkerRegistry(self.data_directory, config.lease_s)
        self.redis_is_up: bool | None = None
        self._redis_error = ""
        self.queued_task_count = 0
        self._stop_event, self._first_poll_event = threading.Event(), threading.Event()

    @contextlib.contextmanager
    def run_in_background(self) -> Iterator[None]:
        """Schedule tasks and empty the trash until the context exits."""
        for step in (self._run_cycle, self.data_directory.empty_trash):
            threading.Thread(target=self._run_periodically, args=(step,), daemon=True).start()
        try:
            self._first_poll_event.wait(_FIRST_POLL_TIMEOUT_S)  # so that early responses report Redis and the workers
            yield
        finally:
            self._stop_event.set()

    def get_blocked_reason(self, job: Job) -> str | None:
        """Return why an incomplete dataset makes no progress, or None if nothing blocks it."""
        if not job.is_active:
            return OUTDATED_MESSAGE if job.is_outdated and job.remaining_count else None
        if is_disk_full(self.data_directory.root):
            return "The disk is full. Rendering resumes automatically when space is available."
        if self.redis_is_up is False:
            return f"Rendering resumes automatically when Redis is available. {self._redis_error}"
        ready_workers = self.registry.ready_workers
        if not ready_workers or not (job.engine or self.registry.select_engine(job.dataset.spec)):
            return self.registry.describe_missing_worker(job.dataset.spec)
        if job.engine and not self.registry.has_engine(job.engine):
            return f"No worker has version {job.engine.version} of the {job.engine.name} engine. Start one that does."
        return job.error or (ready_workers[0].problem if all(worker.problem for worker in ready_workers) else None)

    def _run_periodically(self, step: Callable[[], None]) -> None:
        while not self._stop_event.is_set():
            try:
                step()
            except Exception:  # the data directory may be a network mount that recovers
                logger.exception("A scheduler step failed. Retrying in %d s", _ERROR_BACKOFF_S)
                self._stop_event.wait(_ERROR_BACKOFF_S)
            self._stop_event.wait(_CYCLE_INTERVAL_S)

    def _run_cycle(self) -> None:
        self.registry.refresh_workers()
        queued_tasks, queued_by_dataset = [], defaultdict(set)
        with self._track_redis_status():
            self.broker.claim_database(self._service_id)
            self.broker.handle_registrations(self._build_registration_response)
            queued_tasks = self.broker.list_queued_tasks()
        self._first_poll_event.set()
        for dataset_id, identity in queued_tasks:
            queued_by_dataset[dataset_id].add(identity)
        for job in self.jobs.list_jobs():
            job.error = None
            with self._isolate_errors(job):
                job.update_state(queued_by_dataset.get(job.id, ()), self.config.lease_s)
                if job.is_active and not job.engine and (engine := self.registry.select_engine(job.dataset.spec)):
                    job.assign_engine(engine)
        self.queued_task_count = len(queued_tasks)
        if self.redis_is_up:
            with self._track_redis_status():
                self._enqueue_tasks()
        self._update_preemption_flag()

    def _build_registration_response(self, worker_id: str) -> dict[str, Any]:
        return {"versions": NIRVIS_VERSIONS, "sees_you": self.registry.has_heartbeat_file(worker_id)}

    def _list_runnable_jobs(self) -> list[Job]:
        """Return the active jobs whose engine a ready worker has."""
        return [job for job in self.jobs.list_active_jobs() if job.engine and self.registry.has_engine(job.engine)]

    def _enqueue_tasks(self) -> None:
        """Fill the queue with a task for each process, plus those that the workers complete in `_QUEUE_RESERVE_S`.

        A dataset's first task has high priority.
        """
        jobs = deque(sorted(self._list_runnable_jobs(), key=lambda job: job.last_enqueue_time))
        identities_per_second = sum(job.progress.compute_rate() or 0 for job in jobs)
        target_depth = self.registry.process_count + 1 + int(identities_per_second * _QUEUE_RESERVE_S)
        while jobs:
            job = jobs.popleft()
            is_first_task = not job.last_enqueue_time
            if self.queued_task_count >= target_depth * (2 if is_first_task else 1):
                return
            with self._isolate_errors(job):
                if identity := job.reserve_next_identity():
                    self.broker.send_task(job.id, identity, high_priority=is_first_task)
                    self.queued_task_count += 1
                    jobs.append(job)

    def _update_preemption_flag(self) -> None:
        has_leases = [bool(job.lease_holders) for job in self._list_runnable_jobs()]
        with contextlib.suppress(OSError):
            if any(has_leases) and not all(has_leases):
                self.data_directory.preemption_flag.touch()
            else:
                self.data_directory.preemption_flag.unlink(missing_ok=True)

    @contextlib.contextmanager
    def _track_redis_status(self) -> Iterator[None]:
        """Suppress broker errors, and update `redis_is_up`. Only changes are logged."""
        try:
            yield
        except BROKER_ERRORS as error:
            if self.redis_is_up is not False:
                logger.warning("Redis is unavailable: %s", error)
            self._redis_error, self.redis_is_up = str(error), False
        else:
            if self.redis_is_up is False:
                logger.info("Redis is available again")
            self.redis_is_up = True

    @contextlib.contextmanager
    def _isolate_errors(self, job: Job) -> Iterator[None]:
        """Store an I/O error in `job.error`, so that it does not block other jobs."""
        try:
            yield
        except (InputError, StorageError, OSError) as error:
            job.error = self.data_directory.strip_local_paths(str(error), job.dataset.spec)
