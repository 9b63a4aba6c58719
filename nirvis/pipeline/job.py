"""Rendering a dataset on one machine."""

import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator
from pathlib import Path
from typing import Any

from nirvis.config.spec import Device, EngineName, Spec
from nirvis.dataset.manifest import check_resumable, create_manifest, write_manifest
from nirvis.dataset.preview import write_preview
from nirvis.dataset.store import MANIFEST_NAME, Dataset, read_manifest
from nirvis.dataset.work_directory import clear_work_directory, get_work_directory, lock_work_directory
from nirvis.engines import RenderEngine, resolve_engine
from nirvis.errors import InputError
from nirvis.heads.sources import load_source_models, open_source
from nirvis.io.files import validate_output_directory
from nirvis.optics.environments import EnvironmentLibrary

from .child import TaskOutcome, execute_task
from .estimate import check_disk_space, estimate_cost, estimate_timeout_s
from .events import IdentityFailed, IdentityWarning, JobEvent, JobFinished, JobStarted, PairsRendered
from .gpus import create_gpu_environments
from .identity import finish_identity
from .pool import MAX_GPU_PROCESSES, ProcessPool, choose_process_count, get_cpu_count, get_threads_per_process
from .renderer import Renderer
from .tasks import IdentityTask, create_task_handler, create_writer, get_max_partition_count, handle_task, plan_tasks

_MIN_WORK_PER_PROCESS_S = 0.6  # about the start-up time of a process, so less work does not justify another


class RenderJob:
    """Renders the identities of `spec` that `output_directory` does not contain yet.

    The constructor chooses the engine and validates the source, the directory and the free disk space. It writes
    nothing.

    Args:
        spec: If its engine is "auto", a dataset that is resumed keeps its engine.
        device: Where the engine renders.
        engine: An engine with which to render in this process, without child processes and their supervision.
        engine_resolver: Chooses the engine of a new dataset. The default loads Dr.Jit into this process.

    Attributes:
        dataset: The output dataset. The engine in its spec is never "auto".
        names: The names of all identities of `spec`.
        warnings: Messages about the whole source, such as files that it skips.
        remaining: The estimated cost of the identities that are not rendered yet.

    Raises:
        InputError: The source is invalid, no engine can run, `output_directory` contains anything but a resumable
            dataset of `spec`, or its disk is too small.
    """

    def __init__(
        self,
        output_directory: Path,
        spec: Spec,
        device: Device = "auto",
        engine: RenderEngine | None = None,
        engine_resolver: Callable[[Spec, Device], EngineName] = resolve_engine,
    ) -> None:
        self._device, self._engine, self._source = device, engine, open_source(spec)
        self.names, self.warnings = self._source.list_names(), self._source.list_warnings()
        engine_name = engine.name if engine else spec.engine
        if engine_name == "auto" and validate_output_directory(output_directory, MANIFEST_NAME):
            engine_name = Dataset.open(output_directory).spec.engine
        if engine_name == "auto":
            engine_name = engine_resolver(spec, device)
        spec = spec.apply_overrides({"engine": engine_name})
        self.dataset = Dataset(output_directory, spec, get_work_directory(output_directory))
        self._manifest = create_manifest(spec)
        self._validated_manifest = self._read_stored_manifest()
        check_resumable(self.dataset, self._manifest, self._source)
        self.remaining = estimate_cost(spec, len(self._list_pending()))
        check_disk_space(output_directory, self.remaining.disk_bytes)

    def run(self, process_count: int | None = None) -> Generator[JobEvent]:
        """Render and publish the identities, write the preview, and yield the progress.

        An identity that fails is recorded in `failed/`. Closing the generator stops the job; a later job resumes it.

        Args:
            process_count: The number of child processes. The default is one per CPU.

        Raises:
            InputError: The engine cannot start, an environment map is invalid, or the directory is locked.
            StorageError: The directory cannot be written.
        """
        dataset = self.dataset
        with lock_work_directory(dataset.root):
            if self._read_stored_manifest() != self._validated_manifest:  # another job ran since the constructor
                check_resumable(dataset, self._manifest, self._source)
            if not (pending_names := self._list_pending()):
                write_manifest(dataset, self._manifest)
            elif self._engine is None:
                yield from self._render_in_pool(pending_names, process_count)
            else:
                yield from self._render_in_this_process(pending_names, self._engine)
            for name in dataset.list_failed().difference(pending_names):  # no longer in the source
                dataset.delete_failure(name)
            write_preview(dataset)
        yield JobFinished(len(dataset.list_completed()), len(dataset.list_failed()))

    def _render_in_pool(self, names: list[str], process_count: int | None) -> Iterator[JobEvent]:
        spec, gpu_environments = self.dataset.spec, create_gpu_environments(self._device)
        max_task_count = len(names) * get_max_partition_count(spec)
        limit = min(max_task_count, int(self.remaining.core_seconds / _MIN_WORK_PER_PROCESS_S))
        process_count = process_count or choose_process_count(limit)
        initializer = functools.partial(
            create_task_handler, self.dataset, self._device, get_threads_per_process(process_count)
        )
        with ProcessPool(initializer, process_count, estimate_timeout_s(spec), gpu_environments) as pool:
            self._prepare_new_dataset()
            (probe,) = pool.collect_results([None])
            if probe.error:
                raise InputError(f"The render engine did not start. {probe.error}")
            device_name = probe.events[0]
            # The batch engine keeps one process per CPU on a GPU too, because generating the heads is its bottleneck.
            if device_name != "CPU" and spec.engine == "cycles":
                pool.shrink(process_count := min(process_count, MAX_GPU_PROCESSES * len(gpu_environments)))
            yield self._start(names, device_name, process_count)
            yield from self._track_tasks(pool.run(plan_tasks(names, process_count, spec)))

    def _render_in_this_process(self, names: list[str], engine: RenderEngine) -> Iterator[JobEvent]:
        load_source_models(self.dataset.spec)
        self._prepare_new_dataset()
        yield self._start(names, engine.device, 1)
        handler = functools.partial(handle_task, Renderer(engine=engine), self._source, self.dataset)
        tasks = map(IdentityTask, names)
        yield from self._track_tasks((task, event) for task in tasks for event in execute_task(handler, task))

    def _prepare_new_dataset(self) -> None:
        """Validate and cache the environment maps. For an existing dataset, their hash in the manifest suffices."""
        dataset = self.dataset
        if self._read_stored_manifest() is None:
            clear_work_directory(dataset.root)  # without a manifest, its files may belong to another spec
            if dataset.environment_cache_directory:
                environments = EnvironmentLibrary(dataset.spec.environments, dataset.environment_cache_directory)
                list(environments.validate_files(get_cpu_count()))

    def _start(self, pending_names: list[str], device_name: str, process_count: int) -> JobStarted:
        write_manifest(self.dataset, self._manifest)
        spec = self.dataset.spec
        total_count, pending_count = len(self.names) * spec.pairs, len(pending_names) * spec.pairs
        return JobStarted(device_name, process_count, total_count - pending_count, total_count, spec.engine)

    def _track_tasks(self, task_events: Iterable[tuple[IdentityTask, Any]]) -> Iterator[JobEvent]:
        """Translate the events of tasks, which may be partitioned or retried, into events of identities."""
        pairs = self.dataset.spec.pairs
        reported_pair_counts = Counter[str]()
        reported_warnings: set[IdentityWarning] = set()
        task_errors = defaultdict[str, list[str | None]](list)
        for task, event in task_events:
            name = task.name
            match event:
                case IdentityWarning() if event not in reported_warnings:
                    reported_warnings.add(event)
                    yield event
                case PairsRendered() if reported_pair_counts[name] + event.pair_count <= pairs:
                    reported_pair_counts[name] += event.pair_count
                    yield event
                case TaskOutcome():
                    task_errors[name].append(event.error)
                    if len(task_errors[name]) == task.partition_count:
                        if unreported_count := pairs - reported_pair_counts.pop(name, 0):  # resumed or failed
                            yield PairsRendered(unreported_count)
                        yield from self._finish_identity(name, next(filter(None, task_errors.pop(name)), None))

    def _finish_identity(self, name: str, error: str | None) -> Iterator[IdentityFailed]:
        """Publish a partitioned identity, or record a failure. An unpartitioned task has published its identity."""
        if self.dataset.is_completed(name):
            return
        writer = create_writer(self.dataset, self._source, name)
        if error is None and writer.list_missing_indices():
            error = "Its source files changed while it was rendered. Run the command again."
        finish_identity(writer, error)
        if error:
            yield IdentityFailed(name, error)

    def _list_pending(self) -> list[str]:
        completed_names = self.dataset.list_completed()
        return [name for name in self.names if name not in completed_names]

    def _read_stored_manifest(self) -> dict[str, Any] | None:
        return read_manifest(self.dataset.root) if (self.dataset.root / MANIFEST_NAME).exists() else None
