"""The tasks into which a `RenderJob` is divided, and their handler."""

import contextlib
import functools
import hashlib
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from nirvis.config.spec import Device, Spec
from nirvis.dataset.store import Dataset, IdentityWriter
from nirvis.errors import InputError
from nirvis.heads.sources import HeadSource, load_source_models, open_source

from .child import TaskHandler
from .identity import render_identity
from .renderer import Renderer

# Each partition loads the head again. With the batch engine, that is worthwhile only for a full batch of shots.
_MIN_BATCH_PARTITION_PAIRS = 40


@dataclass(frozen=True)
class IdentityTask:
    """The shots of the identity `name` whose index modulo `partition_count` is `partition_index`."""

    name: str
    partition_index: int = 0
    partition_count: int = 1


def get_max_partition_count(spec: Spec) -> int:
    """Return the largest useful number of tasks for one identity."""
    return max(1, spec.pairs // _MIN_BATCH_PARTITION_PAIRS) if spec.engine == "batch" else spec.pairs


def plan_tasks(names: list[str], process_count: int, spec: Spec) -> list[IdentityTask]:
    """Return one task per identity, but partition the last identities so that no process is idle at the end."""
    remainder = len(names) % process_count
    split_index = len(names) - remainder
    partition_count = min(math.ceil(process_count / max(remainder, 1)), get_max_partition_count(spec))
    return [
        *map(IdentityTask, names[:split_index]),
        *(IdentityTask(name, i, partition_count) for name in names[split_index:] for i in range(partition_count)),
    ]


def create_writer(dataset: Dataset, source: HeadSource, name: str) -> IdentityWriter:
    """Return a writer that resumes an earlier run's pairs only if the source files of `name` are unchanged."""
    fingerprint = ""
    with contextlib.suppress(InputError, OSError):  # loading the head reports the cause
        fingerprint = source.compute_fingerprint(name)
    return IdentityWriter(dataset, name, hashlib.sha256(ascii((name, fingerprint)).encode()).hexdigest()[:32])


def create_task_handler(dataset: Dataset, device: Device, thread_count: int) -> TaskHandler:
    """Initialize a child process. It starts the engine now, so that an engine that cannot run fails no identity."""
    load_source_models(dataset.spec)
    renderer = Renderer(device, thread_count)
    renderer.get_engine(dataset.spec)
    return functools.partial(handle_task, renderer, open_source(dataset.spec), dataset)


def handle_task(renderer: Renderer, source: HeadSource, dataset: Dataset, task: IdentityTask | None) -> Iterator[Any]:
    """Render `task`. The task None yields the device's name."""
    if task is None:
        yield renderer.get_engine(dataset.spec).device
    elif not dataset.is_completed(task.name):  # a process can crash after it has published
        writer, shot_indices = create_writer(dataset, source, task.name), None
        if task.partition_count > 1:
            missing_indices = writer.list_missing_indices()
            shot_indices = [index for index in missing_indices if index % task.partition_count == task.partition_index]
        yield from render_identity(renderer, source, writer, shot_indices)
