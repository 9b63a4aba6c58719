"""Health, worker and metrics routes. They read the scheduler's cached state, and never block on Redis."""

import dataclasses
import shutil
from collections import Counter
from collections.abc import Iterator
from typing import Literal, get_args

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from pydantic import BaseModel, Field

from api.scheduler.job import JobState
from api.scheduler.scheduler import Scheduler
from render_worker.service.heartbeats import WorkerState

from .dependencies import SchedulerDependency

router = APIRouter(tags=["Monitoring"])


class HealthStatus(BaseModel):
    status: Literal["ok", "degraded"] = Field(
        description="`ok`, or `degraded` if nothing can be rendered without Redis"
    )
    redis: Literal["up", "down"] = Field(description="`up` if the last call to Redis succeeded, otherwise `down`")


class WorkerStatus(BaseModel):
    id: str = Field(description="The host name and a random suffix; it changes when the worker restarts")
    host: str = Field(description="The name of its machine or container")
    pid: int = Field(description="Its process id there")
    state: WorkerState = Field(
        description="`starting` during its health check, `ready` to render, or `withdrawn` because it is unhealthy"
    )
    device: str = Field(description="What its engines render on, such as CPU or CUDA")
    processes: int = Field(description="Number of render processes")
    busy: int = Field(description="Number of processes that are rendering an identity")
    reads_photos: bool = Field(description="Whether the worker has the photos extra")
    problem: str | None = Field(description="Why it withdrew, or why it cannot write")
    engines: dict[str, str] = Field(description="The Blender or Mitsuba version of each engine that it can run")


@router.get("/health")
async def get_health(scheduler: SchedulerDependency) -> HealthStatus:
    """Respond with 200 whenever the API is running. No token is required."""
    if scheduler.redis_is_up:
        return HealthStatus(status="ok", redis="up")
    return HealthStatus(status="degraded", redis="down")


@router.get("/workers")
def list_workers(scheduler: SchedulerDependency) -> list[WorkerStatus]:
    """List the live workers, and those that withdrew in the last hour."""
    lease_counts = Counter(worker_id for job in scheduler.jobs.list_jobs() for worker_id in job.lease_holders.values())
    return [
        WorkerStatus(**dataclasses.asdict(worker), busy=lease_counts[worker.id])
        for worker in scheduler.registry.workers
    ]


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
def get_metrics(scheduler: SchedulerDependency) -> Response:
    """Return gauges in the Prometheus text format."""
    return Response(generate_latest(_SchedulerCollector(scheduler)), media_type=CONTENT_TYPE_LATEST)


@dataclasses.dataclass
class _SchedulerCollector(Collector):
    scheduler: Scheduler

    def collect(self) -> Iterator[GaugeMetricFamily]:
        scheduler, jobs = self.scheduler, self.scheduler.jobs.list_jobs()
        job_counts = Counter(job.state for job in jobs)
        worker_counts = Counter(worker.state for worker in scheduler.registry.workers)
        identity_counts = {
            "done": sum(job.progress.done_count for job in jobs),
            "failed": sum(len(job.progress.failed_identities) for job in jobs),
            "left": sum(job.remaining_count for job in jobs if job.is_active),
        }
        pairs_per_second = sum((job.progress.compute_rate() or 0) * job.dataset.spec.pairs for job in jobs)
        free_bytes = shutil.disk_usage(scheduler.data_directory.root).free
        yield _make_state_gauge("nirvis_datasets", "Datasets", {key: job_counts[key] for key in get_args(JobState)})
        yield _make_state_gauge("nirvis_identities", "Identities of all datasets", identity_counts)
        yield _make_state_gauge("nirvis_workers", "Workers", {key: worker_counts[key] for key in get_args(WorkerState)})
        yield GaugeMetricFamily("nirvis_pairs_per_second", "Render rate of all datasets", pairs_per_second)
        yield GaugeMetricFamily("nirvis_queue_messages", "Tasks queued in Redis", scheduler.queued_task_count)
        yield GaugeMetricFamily("nirvis_redis_up", "1 while Redis is reachable", bool(scheduler.redis_is_up))
        yield GaugeMetricFamily("nirvis_disk_free_bytes", "Free space in the data directory", free_bytes)


def _make_state_gauge(name: str, description: str, counts_by_state: dict[str, int]) -> GaugeMetricFamily:
    gauge = GaugeMetricFamily(name, description, labels=["state"])
    for state, count in counts_by_state.items():
        gauge.add_metric([state], count)
    return gauge
