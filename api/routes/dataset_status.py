"""Response models of the dataset routes. The field names are the public JSON keys."""

import shutil

from pydantic import BaseModel, Field
from rich.filesize import decimal

from api.scheduler.job import Job, JobState
from api.scheduler.progress import MAX_STATUS_MESSAGES
from api.scheduler.scheduler import Scheduler
from nirvis.config.spec import Spec
from nirvis.pipeline.estimate import estimate_cost


class IdentityFailure(BaseModel):
    identity: str = Field(description="The identity's name")
    error: str = Field(description="Why it failed")


class IdentityWarning(BaseModel):
    identity: str = Field(description="The identity's name")
    text: str = Field(description="Its warnings")


class DatasetStatus(BaseModel):
    id: str = Field(description="Identifies the dataset in the other routes")
    name: str = Field(description="The display name; empty if none was given")
    created: str = Field(description="Creation time, in ISO 8601")
    state: JobState = Field(
        description="`queued` until an identity starts, then `running`. It ends `done`, `partial` (some identities "
        "are missing), `failed` (all are missing) or `cancelled`"
    )
    engine: str = Field(description="`batch` or `cycles`; `auto` until a worker is ready for the dataset")
    total: int = Field(description="Number of identities in the spec")
    done: int = Field(description="Number of completed identities")
    failed: int = Field(description="Number of failed identities")
    pairs: int = Field(description="Pairs per identity")
    pairs_per_second: float | None = Field(description="Rate over the last five minutes")
    seconds_left: float | None = Field(description="Estimated time remaining, in seconds")
    waiting: str | None = Field(description="The reason why rendering is blocked, if it is")
    warning: str | None = Field(description="A condition that will block rendering later")
    errors: list[IdentityFailure] = Field(description=f"The first {MAX_STATUS_MESSAGES} failures")
    remarked: int = Field(description="Number of completed identities with warnings, such as a missing colour map")
    remarks: list[IdentityWarning] = Field(description=f"The warnings of the first {MAX_STATUS_MESSAGES} of those")
    latest: list[str] = Field(description="Recently completed identities, newest first")


class DatasetEstimate(BaseModel):
    identities: int = Field(description="Number of identities")
    pairs: int = Field(description="Total number of pairs")
    bytes: int = Field(description="Disk usage, in bytes")
    core_seconds: float = Field(description="Duration on one recent CPU core")
    seconds: float | None = Field(description="Duration on the ready workers, if no other dataset is active")
    free_bytes: int = Field(description="Free space in the data directory, in bytes")


def build_status(scheduler: Scheduler, job: Job) -> DatasetStatus:
    state, blocked_reason = job.state, scheduler.get_blocked_reason(job)  # state first, so the counts are not older
    progress, spec, remaining_count = job.progress, job.dataset.spec, job.remaining_count
    identities_per_second = progress.compute_rate() if job.is_active and not blocked_reason else None
    return DatasetStatus(
        id=job.id,
        name=job.name,
        created=job.created,
        state=state,
        engine=spec.engine,
        total=job.total_count,
        done=progress.done_count,
        failed=len(progress.failed_identities),
        pairs=spec.pairs,
        pairs_per_second=identities_per_second and round(identities_per_second * spec.pairs, 3),
        seconds_left=identities_per_second and round(remaining_count / identities_per_second, 1),
        waiting=blocked_reason,
        warning=_get_disk_warning(scheduler, spec, remaining_count) if job.is_active else None,
        errors=list_failures(job, progress.failed_identities[:MAX_STATUS_MESSAGES]),
        remarked=len(progress.warned_identities),
        remarks=[IdentityWarning(identity=identity, text=text) for identity, text in progress.warnings.items()],
        latest=progress.latest_identities,
    )


def list_failures(job: Job, identities: list[str]) -> list[IdentityFailure]:
    errors = job.progress.read_errors(identities)
    return [IdentityFailure(identity=identity, error=error) for identity, error in errors.items()]


def build_estimate(scheduler: Scheduler, spec: Spec) -> DatasetEstimate:
    if engine := scheduler.registry.select_engine(spec):
        spec = spec.apply_overrides({"engine": engine.name})
    cost, process_count = estimate_cost(spec, scheduler.jobs.count_identities(spec)), scheduler.registry.process_count
    return DatasetEstimate(
        identities=cost.identity_count,
        pairs=cost.pair_count,
        bytes=cost.disk_bytes,
        core_seconds=cost.core_seconds,
        seconds=cost.core_seconds / min(process_count, cost.identity_count) if process_count else None,
        free_bytes=shutil.disk_usage(scheduler.data_directory.root).free,
    )


def _get_disk_warning(scheduler: Scheduler, spec: Spec, identity_count: int) -> str | None:
    required_bytes = estimate_cost(spec, identity_count).disk_bytes
    free_bytes = shutil.disk_usage(scheduler.data_directory.root).free
    if required_bytes <= free_bytes:
        return None
    return (
        f"The remaining identities need about {decimal(required_bytes)}, but the disk has {decimal(free_bytes)} free."
    )
