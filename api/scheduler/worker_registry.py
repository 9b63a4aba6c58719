"""The API's view of the workers, read from their heartbeat files."""

from collections import Counter

from nirvis.config.spec import EngineName, Spec
from render_worker.service.data_directory import DataDirectory
from render_worker.service.engines import EngineRequirement
from render_worker.service.heartbeats import WorkerInfo, get_heartbeat_path, read_worker_info

from .heartbeat_monitor import HeartbeatMonitor

_WITHDRAWN_RETENTION_S = 3600


class WorkerRegistry:
    """The live and recently withdrawn workers.

    Attributes:
        workers: The result of the last `refresh_workers`.
    """

    def __init__(self, data_directory: DataDirectory, heartbeat_timeout_s: float) -> None:
        self._data_directory, self._heartbeat_timeout_s = data_directory, heartbeat_timeout_s
        self._monitor = HeartbeatMonitor(data_directory.workers)
        self.workers: list[WorkerInfo] = []

    @property
    def ready_workers(self) -> list[WorkerInfo]:
        return [worker for worker in self.workers if worker.state == "ready"]

    @property
    def process_count(self) -> int:
        """The number of render processes of all ready workers."""
        return sum(worker.processes for worker in self.ready_workers)

    def refresh_workers(self) -> None:
        """Read the heartbeat files, and delete the expired ones."""
        workers: dict[object, WorkerInfo] = {}
        for file_name, age_s in sorted(self._monitor.poll_ages().items()):
            path = self._data_directory.workers / file_name
            if worker := read_worker_info(path):
                is_withdrawn = worker.state == "withdrawn"
                if age_s >= (_WITHDRAWN_RETENTION_S if is_withdrawn else self._heartbeat_timeout_s):
                    path.unlink(missing_ok=True)
                else:
                    # A worker in a restart loop gets a new id each time, and is listed once.
                    workers[(worker.host, worker.problem) if is_withdrawn else worker.id] = worker
        self.workers = list(workers.values())

    def has_heartbeat_file(self, worker_id: str) -> bool:
        return get_heartbeat_path(self._data_directory, worker_id).exists()

    def select_engine(self, spec: Spec) -> EngineRequirement | None:
        """Return the engine for a new dataset of `spec`, or None if no ready worker has a suitable one.

        "auto" prefers the batch engine. If workers have several versions, the one with the most processes is used.
        """
        workers = self.ready_workers
        if spec.photos:
            workers = [worker for worker in workers if worker.reads_photos] or workers
        for name in list_candidate_engines(spec):
            process_counts = Counter[str]()
            for worker in workers:
                if name in worker.engines:
                    process_counts[worker.engines[name]] += worker.processes
            if process_counts:
                return EngineRequirement(name, max(process_counts, key=process_counts.__getitem__))
        return None

    def describe_missing_worker(self, spec: Spec) -> str:
        """Return why no ready worker can render `spec`."""
        workers_by_state = {worker.state: worker for worker in self.workers}
        if "ready" in workers_by_state:
            return f"No worker has the {' or '.join(list_candidate_engines(spec))} engine. Start one that does."
        if "starting" in workers_by_state:
            return "A worker is starting."
        if "withdrawn" in workers_by_state:
            return f"No worker is available. The last one withdrew: {workers_by_state['withdrawn'].problem}"
        return "No worker is registered. Start one with: nirvis worker"

    def has_engine(self, engine: EngineRequirement) -> bool:
        return any(map(engine.is_met_by, self.ready_workers))


def list_candidate_engines(spec: Spec) -> list[EngineName]:
    """Return the engines that may render `spec`, in order of preference."""
    if spec.engine != "auto":
        return [spec.engine]
    return ["cycles"] if spec.quality == "reference" else ["batch", "cycles"]
