"""Creates, looks up and deletes the service's datasets."""

import logging
import threading
from datetime import UTC, datetime
from typing import Any

from nirvis.config.settings import SettingError
from nirvis.config.spec import Spec
from nirvis.dataset.manifest import create_manifest
from nirvis.dataset.store import MANIFEST_NAME
from nirvis.errors import InputError
from nirvis.io.files import sync_directory, write_json
from render_worker.service.data_directory import FORMAT, UPLOAD_KINDS, DataDirectory, get_upload_ids
from render_worker.service.engines import NIRVIS_VERSIONS

from .job import JOB_RECORD_NAME, ConflictError, Job

logger = logging.getLogger("nirvis")
MAX_DATASET_COUNT = 10_000


class JobStore:
    """The jobs of all datasets in `data_directory`. All methods are thread-safe."""

    def __init__(self, data_directory: DataDirectory) -> None:
        self._data_directory, self._lock = data_directory, threading.Lock()
        jobs = []
        for record_path in data_directory.datasets.glob(f"*/{JOB_RECORD_NAME}"):
            try:
                jobs.append(Job(data_directory, record_path.parent))
            except InputError as error:
                logger.error("Skipping dataset %s: %s", record_path.parent.name, error)
        self._jobs = {job.id: job for job in sorted(jobs, key=lambda job: job.created)}

    def list_jobs(self) -> list[Job]:
        """Return all jobs, oldest first."""
        return list(self._jobs.values())

    def list_active_jobs(self) -> list[Job]:
        return [job for job in self.list_jobs() if job.is_active]

    def get_job(self, dataset_id: str) -> Job | None:
        return self._jobs.get(dataset_id)

    def count_identities(self, spec: Spec) -> int:
        """Return the number of identities in `spec`.

        Raises:
            SettingError: `heads`, `photos` or `environments` is not the id of an upload of that kind.
        """
        for kind, upload_id in get_upload_ids(spec).items():
            if not self._data_directory.has_upload(upload_id):
                raise SettingError((kind,), f"must be the id of an upload, not {upload_id!r:.80}")
            if (actual_kind := self._data_directory.read_upload_record(upload_id)["kind"]) != kind:
                raise SettingError((kind,), f"must be an upload of {kind}, but {upload_id} contains {actual_kind}")
        source_id = spec.heads or spec.photos
        return self._data_directory.read_upload_record(source_id)["items"] if source_id else spec.identities

    def create_job(self, spec: Spec, name: str, idempotency_key: str | None) -> Job:
        """Create a dataset, or return the one that was created with `idempotency_key`.

        Raises:
            ConflictError: `idempotency_key` was used with another spec, or the dataset limit is reached.
            SettingError: `spec` references an invalid upload.
        """
        with self._lock:
            for job in self.list_jobs():
                if idempotency_key and job.idempotency_key == idempotency_key:
                    if not _matches_spec(job, spec):
                        raise ConflictError(
                            f"This Idempotency-Key created dataset {job.id} from another spec. Use a new key."
                        )
                    return job
            if len(self._jobs) >= MAX_DATASET_COUNT:
                raise ConflictError(
                    f"The service has reached its limit of {MAX_DATASET_COUNT:,} datasets. Delete some."
                )
            record = {
                "format": FORMAT,
                "name": name,
                "created": datetime.now(UTC).isoformat(),
                "total": self.count_identities(spec),
                "key": idempotency_key,
            }
            # `Job.assign_engine` adds the engine's version, which only the workers know.
            manifest = create_manifest(spec.apply_overrides(dict.fromkeys(UPLOAD_KINDS)), NIRVIS_VERSIONS)
            manifest["spec"] = spec.to_dict()
            if spec.environments:
                manifest["environments_hash"] = self._data_directory.read_upload_record(spec.environments)["hash"]
            with self._data_directory.create_staging_directory() as staging_directory:
                write_json(staging_directory / MANIFEST_NAME, manifest)
                write_json(staging_directory / JOB_RECORD_NAME, record)
                sync_directory(staging_directory)
                root = staging_directory.rename(self._data_directory.datasets / staging_directory.name)
            job = self._jobs[root.name] = Job(self._data_directory, root)
            return job

    def resume_job(self, job: Job) -> None:
        """Resume `job` unless it is done. Raises ConflictError if it is outdated or one of its uploads is deleted."""
        with self._lock:
            if job.state != "done":
                try:
                    self.count_identities(job.dataset.spec)
                except SettingError as error:
                    raise ConflictError(
                        f"The dataset's {error.path[0]} upload is deleted. Post a new dataset."
                    ) from None
                job.resume()

    def delete_job(self, job: Job) -> None:
        with self._lock:
            job.delete()
            self._jobs.pop(job.id, None)

    def delete_upload(self, upload_id: str) -> None:
        """Delete an upload. Raises ConflictError if an active job uses it."""
        with self._lock:
            for job in self.list_active_jobs():
                if upload_id in get_upload_ids(job.dataset.spec).values():
                    raise ConflictError(
                        f"Dataset {job.id} is using upload {upload_id}. Cancel it, or wait until it ends."
                    )
            self._data_directory.move_to_trash(self._data_directory.uploads / upload_id)


def _matches_spec(job: Job, spec: Spec) -> bool:
    """Return True if a request with `spec` may be a repetition of the one that created `job`."""
    stored, requested = job.dataset.spec.to_dict(), spec.to_dict()
    if spec.engine == "auto":
        requested["engine"] = stored["engine"]
    return _matches_unless_default(stored, requested, Spec().to_dict()) if job.is_outdated else stored == requested


def _matches_unless_default(stored: Any, requested: Any, default: Any) -> bool:
    """Ignore the settings that a request leaves at their defaults, which an older version may have had otherwise."""
    if isinstance(requested, dict):
        return all(_matches_unless_default(stored[name], value, default[name]) for name, value in requested.items())
    return requested in (stored, default)
