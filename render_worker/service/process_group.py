"""A worker's render processes, and their allocation to tasks."""

import contextlib
import functools
import threading
from collections.abc import Iterator

from nirvis.config.spec import Device
from nirvis.pipeline.gpus import create_gpu_environments
from nirvis.pipeline.pool import MAX_GPU_PROCESSES, get_max_process_count
from nirvis.pipeline.supervisor import SupervisedProcess

from .preview_rendering import PreviewHandler
from .render_process import RenderProcess


class ProcessGroup:
    """One render process per core, as far as memory allows. GPUs are assigned round-robin, one per process.

    Attributes:
        processes: All processes. Tasks use the idle one with the lowest index, whose caches are warmest.
    """

    def __init__(self, device: Device, core_count: int) -> None:
        self._device, self._core_count = device, core_count
        self._gpu_environments = create_gpu_environments(device)
        self.processes: list[RenderProcess] = []
        self._busy_processes: set[RenderProcess] = set()
        self._limits_by_engine: dict[str, int] = {}
        self._condition = threading.Condition()
        self._preview_process: SupervisedProcess | None = None

    @property
    def busy_count(self) -> int:
        return len(self._busy_processes)

    def start_processes(self) -> None:
        for index in range(min(self._core_count, get_max_process_count())):
            environment = self._gpu_environments[index % len(self._gpu_environments)]
            self.processes.append(RenderProcess(self._device, environment))

    def apply_gpu_limit(self, devices_by_engine: dict[str, str]) -> None:
        """Restrict Cycles on GPUs to `MAX_GPU_PROCESSES` each, and stop the processes that no engine can use.

        The batch engine has no limit, because generating heads on the CPU is its bottleneck.
        """
        if devices_by_engine.get("cycles", "CPU") != "CPU":
            limit = self._limits_by_engine["cycles"] = MAX_GPU_PROCESSES * len(self._gpu_environments)
            while len(devices_by_engine) == 1 and len(self.processes) > limit:
                self.processes.pop().stop()

    @contextlib.contextmanager
    def acquire_process(self, engine: str) -> Iterator[RenderProcess]:
        """Block until a process that may run `engine` is idle, and reserve it until the context exits."""
        eligible_processes = self.processes[: self._limits_by_engine.get(engine)]
        with self._condition:
            self._condition.wait_for(lambda: not self._busy_processes.issuperset(eligible_processes))
            process = next(process for process in eligible_processes if process not in self._busy_processes)
            self._busy_processes.add(process)
        try:
            self.distribute_cores(self.busy_count)
            yield process
        finally:
            with self._condition:
                self._busy_processes.remove(process)
                self._condition.notify_all()

    def distribute_cores(self, busy_count: int) -> None:
        """Divide all cores among `busy_count` processes."""
        for process in self.processes:
            process.set_thread_count(self._core_count // max(busy_count, 1))

    def get_preview_process(self) -> SupervisedProcess:
        """Return the extra process for previews, which starts on first use."""
        if self._preview_process is None:
            initializer = functools.partial(PreviewHandler, self._device, self._core_count)
            self._preview_process = SupervisedProcess(initializer, self._gpu_environments[0])
        return self._preview_process

    def stop_preview_process(self) -> None:
        if self._preview_process:
            self._preview_process.stop()

    def stop_processes(self) -> None:
        self.stop_preview_process()
        for process in self.processes:
            process.stop()
