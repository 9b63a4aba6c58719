"""A pool of supervised processes, and the choice of its size."""

import os
import queue
import threading
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from nirvis.errors import InputError

from .supervisor import Initializer, SupervisedProcess, TaskOutcome

MAX_GPU_PROCESSES = 2  # of Cycles, per GPU: one prepares a head while the other renders
_MEMORY_BYTES_PER_PROCESS = 1_500_000_000  # an estimate: a Cycles process peaks at about 0.6 GB at 112 px
_MAX_ATTEMPTS = 2  # the first crash may be caused by the out-of-memory killer, not by the task


@dataclass(frozen=True)
class TaskResult:
    """A finished task, the events that it yielded, and its error message, which is None on success."""

    task: Any
    events: list[Any]
    error: str | None


def get_cpu_count() -> int:
    """Return the number of logical CPUs that this process may use."""
    return os.process_cpu_count() or 1


def get_max_process_count() -> int:
    """Return the number of render processes that fit in this machine's memory."""
    if not hasattr(os, "sysconf"):  # Windows
        return get_cpu_count()
    return max(1, os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // _MEMORY_BYTES_PER_PROCESS)


def choose_process_count(limit: int) -> int:
    """Return one process per CPU, capped by the memory and by `limit`.

    Processes scale better than an engine's threads, which are idle while a shot is set up and written.
    """
    return max(1, min(get_cpu_count(), get_max_process_count(), limit))


def get_threads_per_process(process_count: int) -> int:
    return max(1, get_cpu_count() // process_count)


class ProcessPool:
    """Runs tasks in parallel. A task that crashes or times out is retried once, and never stops the other tasks.

    Args:
        initializer: See `SupervisedProcess`.
        process_count: The number of processes. They start at once.
        timeout_s: The longest interval for which a task may yield no event.
        environments: Environment variables for the processes, assigned round-robin.
    """

    def __init__(
        self,
        initializer: Initializer,
        process_count: int,
        timeout_s: float = 600,
        environments: Sequence[Mapping[str, str]] = ({},),
    ) -> None:
        self._timeout_s = timeout_s
        self._processes = [
            SupervisedProcess(initializer, environments[index % len(environments)]) for index in range(process_count)
        ]
        self._threads: list[threading.Thread] = []
        self._cancelled = threading.Event()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_threads()
        self.shrink(0)

    def shrink(self, process_count: int) -> None:
        """Stop all but `process_count` processes. No task may be running."""
        while len(self._processes) > process_count:
            self._processes.pop().stop()

    def collect_results(self, tasks: Iterable[Any]) -> Iterator[TaskResult]:
        """Yield the result of each task, in order of completion. It raises the errors of `run`."""
        events_by_task = defaultdict[int, list[Any]](list)
        for task, event in self.run(tasks):
            if isinstance(event, TaskOutcome):
                yield TaskResult(task, events_by_task.pop(id(task), []), event.error)
            else:
                events_by_task[id(task)].append(event)

    def run(self, tasks: Iterable[Any]) -> Generator[tuple[Any, Any]]:
        """Yield `(task, event)` for each event of each task. A task's last event is its `TaskOutcome`.

        The processes continue with further tasks while the caller handles an event.

        Raises:
            InputError: A process could not be started, or the initializer raised.
            StorageError: A task raised it.
        """
        pending_tasks = queue.SimpleQueue[Any]()
        for task in tasks:
            pending_tasks.put(task)
        events = queue.SimpleQueue[tuple[Any, Any] | Exception | None]()  # None marks the end of a thread

        def run_pending_tasks(process: SupervisedProcess) -> None:
            try:
                while not self._cancelled.is_set():
                    task = pending_tasks.get_nowait()
                    for event in self._run_with_retry(process, task):
                        events.put((task, event))
            except queue.Empty:
                pass
            except Exception as error:
                events.put(error)
            events.put(None)

        self._cancelled.clear()
        try:
            for process in self._processes:
                thread = threading.Thread(target=run_pending_tasks, args=(process,), daemon=True)
                thread.start()
                self._threads.append(thread)
            for _ in self._processes:
                while (item := events.get()) is not None:
                    if isinstance(item, Exception):
                        raise item
                    yield item
        finally:
            self._stop_threads()

    def _run_with_retry(self, process: SupervisedProcess, task: Any) -> Iterator[Any]:
        for _ in range(_MAX_ATTEMPTS):
            for event in process.run(task, self._timeout_s, lambda: not self._cancelled.is_set()):
                if not isinstance(event, TaskOutcome):
                    yield event
            if event.status == "setup_failed":
                raise InputError(event.error)
            if event.status not in ("crashed", "timeout"):
                yield event
                return
        yield TaskOutcome(event.status, f"All {_MAX_ATTEMPTS} attempts failed. {event.error}")

    def _stop_threads(self) -> None:
        self._cancelled.set()
        while self._threads:
            self._threads.pop().join()
