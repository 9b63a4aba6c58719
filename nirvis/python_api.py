"""The functions that `import nirvis` exports."""

import contextlib
import dataclasses
import functools
import operator
import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, get_args

import numpy as np

from .config.spec import Device, EngineName, Spec
from .config.spec_file import resolve_spec_paths
from .engines import RenderEngine, resolve_engine
from .errors import InputError, RenderError
from .heads.head import Array, Head
from .heads.sources import ProceduralSource, format_identity_name, list_detail_warnings
from .pipeline.background import run_in_background
from .pipeline.estimate import estimate_timeout_s
from .pipeline.events import IdentityFailed, IdentityWarning, JobStarted, PairsRendered
from .pipeline.identity import create_shot_record
from .pipeline.job import RenderJob
from .pipeline.pool import get_cpu_count
from .pipeline.renderer import RenderedPair, Renderer
from .threads import limit_blas_threads


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class PairBatch:
    """The N pairs of one head. The images are uint8, or uint16 if `spec.sensor.encoding` is "linear16".

    Attributes:
        vis: The (N, H, W, 3) RGB images.
        nir: The (N, H, W) NIR images of the same shots.
        landmarks: The (N, 5, 2) pixel coordinates, as (x, y), of the eyes, the nose tip and the mouth corners.
        masks: The (N, H, W) part masks if `spec.masks` is set, or else None.
        shots: The pose, camera, lights and sensor parameters of each shot, with the fields of `shots.json`.
        passes: The ground truth that `spec.passes` names, stacked along a first axis of N. "depth" and "normal" are
            arrays; "landmarks" and "camera" are dicts of arrays, with the keys of their JSON files.
    """

    vis: Array
    nir: Array
    landmarks: Array
    masks: Array | None
    shots: list[dict[str, Any]]
    passes: dict[str, Any] = dataclasses.field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.vis)

    def __repr__(self) -> str:
        return f"PairBatch(vis={self.vis.shape}, nir={self.nir.shape}, dtype={self.vis.dtype})"


def generate_head(seed: int = 0, index: int = 0, *, spec: Spec | None = None) -> Head:
    """Generate a person: the identity `index` of a dataset with this `seed`. It needs no extra.

    Args:
        seed: The dataset's seed.
        index: The identity's index in the dataset, from 0.
        spec: Sets the population (`people`) and the level of detail (`size`, `camera`). Its seed is not used.

    Returns:
        The head. Its `attributes` describe the person.

    Raises:
        InputError: `seed` or `index` is not a non-negative integer.

    Example:
        >>> nirvis.generate_head(seed=0, index=3).name
        '000003'
    """
    name = format_identity_name(_validate_integer("index", index, minimum=0))
    source = ProceduralSource(_resolve_spec(spec).apply_overrides({"seed": seed}))
    with limit_blas_threads():
        return dataclasses.replace(source.load_head(name), name=name)


def load_head(path: str | os.PathLike[str]) -> Head:
    """Import a head from a mesh file, or from a directory that contains one mesh or one saved head.

    OBJ, PLY and saved heads need no extra; other formats need `cycles`. The head's `warnings` are issued as
    `UserWarning`.

    Args:
        path: The file or directory.

    Returns:
        The head at full detail, in metres and aligned to its face. Its `notes` list what was found and assumed.

    Raises:
        InputError: `path` is missing or invalid, or contains several heads.
        RenderError: The importer crashed or timed out.

    Example:
        >>> head = nirvis.load_head("scan.glb")
    """
    spec = _resolve_spec(Spec().apply_overrides({"heads": path}))
    (head,) = run_in_background(functools.partial(_yield_single_head, spec), estimate_timeout_s(spec))
    for message in head.warnings:
        warnings.warn(f"{head.name}: {message}", stacklevel=2)
    return head


def render_pairs(
    head: Head, spec: Spec | None = None, *, device: Device = "auto", engine: RenderEngine | None = None
) -> PairBatch:
    """Render `spec.pairs` aligned NIR-VIS pairs of `head` into memory.

    The shots depend on `spec.seed` and `head.name`, and are those that `render_dataset` samples for this head.

    Args:
        head: A result of `generate_head` or `load_head`.
        spec: The settings; the default is `Spec()`. `identities`, `heads`, `photos` and `people` are not used.
        device: "cpu", "gpu", or "auto" for a GPU if there is one.
        engine: An engine with which to render in this process. By default, a child process renders with
            `spec.engine`.

    Returns:
        The images and their annotations.

    Raises:
        InputError: An argument is invalid, the engine cannot run, or `device` is "gpu" and there is none.
        RenderError: The engine failed, crashed or timed out.

    Example:
        >>> pairs = nirvis.render_pairs(nirvis.generate_head(), nirvis.Spec(pairs=8))
        >>> pairs.nir.shape
        (8, 112, 112)
    """
    if not isinstance(head, Head):
        raise InputError(f"head must be a result of nirvis.generate_head or nirvis.load_head, not {head!r:.80}.")
    spec = _resolve_spec(spec)
    render_head = functools.partial(_render_head, head, spec, _validate_device(device), engine)
    for message in list_detail_warnings(head, spec):
        warnings.warn(f"{head.name}: {message}", stacklevel=2)
    pairs = list(render_head()) if engine else run_in_background(render_head, estimate_timeout_s(spec))
    return PairBatch(
        vis=np.stack([pair.images["vis"] for pair in pairs]),
        nir=np.stack([pair.images["nir"] for pair in pairs]),
        landmarks=np.stack([pair.landmarks for pair in pairs]),
        masks=np.array([pair.mask for pair in pairs]) if spec.masks else None,
        shots=[create_shot_record(pair) for pair in pairs],
        passes=_stack_values([pair.passes for pair in pairs]),
    )


def render_dataset(
    output_directory: str | os.PathLike[str],
    spec: Spec | None = None,
    *,
    device: Device = "auto",
    processes: int | None = None,
    on_progress: Callable[[int, int], object] | None = None,
    engine: RenderEngine | None = None,
) -> Path:
    """Render a dataset to disk, as `nirvis render` does. The same call resumes an interrupted dataset.

    It prints nothing. Warnings about the source and its heads are issued as `UserWarning`.

    Args:
        output_directory: A new or empty directory, or one that contains a part of this dataset.
        spec: The settings; the default is `Spec()`. Relative paths in it start at the working directory.
        device: "cpu", "gpu", or "auto" for a GPU if there is one.
        processes: The number of child processes. The default is one per CPU core.
        on_progress: Called with the number of finished pairs and the total, whenever the former changes.
        engine: An engine with which to render in this process, instead of in child processes.

    Returns:
        The absolute path of `output_directory`.

    Raises:
        InputError: An argument is invalid, or `output_directory` contains other files or another dataset.
        RenderError: Some identities failed. All others are in the dataset.
        StorageError: The disk is full or cannot be written.

    Example:
        >>> nirvis.render_dataset("out", nirvis.Spec(identities=100, pairs=20), on_progress=print)
    """
    process_count = None if processes is None else _validate_integer("processes", processes, minimum=1)
    directory = Path(output_directory).expanduser().absolute()
    job = RenderJob(directory, _resolve_spec(spec), _validate_device(device), engine, _resolve_engine_in_background)
    for message in job.warnings:
        warnings.warn(message, stacklevel=2)
    failures: list[IdentityFailed] = []
    with contextlib.closing(job.run(process_count)) as events:
        for event in events:
            match event:
                case JobStarted():
                    finished_count, total_count = event.completed_pair_count, event.total_pair_count
                case PairsRendered() if on_progress:
                    finished_count += event.pair_count
                    on_progress(finished_count, total_count)
                case IdentityWarning():
                    warnings.warn(f"{event.name}: {event.message}", stacklevel=2)
                case IdentityFailed():
                    failures.append(event)
    if failures:
        raise RenderError(
            f"{len(failures):,} of {len(job.names):,} identities failed; the errors are in "
            f"{job.dataset.failures_directory}. {failures[0].name}: {failures[0].message}"
        )
    return job.dataset.root


def _stack_values(values: list[Any]) -> Any:
    """Return `values` as one array, or a list of nested dicts as a nested dict of arrays."""
    if isinstance(values[0], dict):
        return {key: _stack_values([value[key] for value in values]) for key in values[0]}
    return np.array(values)


def _resolve_spec(spec: Spec | None) -> Spec:
    """Return `spec` with absolute paths: the child process does not follow changes of the working directory."""
    if spec is not None and not isinstance(spec, Spec):
        raise InputError(f"spec must be a nirvis.Spec, not {spec!r:.80}.")
    return resolve_spec_paths(spec or Spec(), Path.cwd())


def _validate_integer(name: str, value: Any, minimum: int) -> int:
    with contextlib.suppress(TypeError):
        if (integer := operator.index(value)) >= minimum:
            return integer
    raise InputError(f"{name} must be an integer of at least {minimum}, not {value!r:.80}.")


def _validate_device(device: Device) -> Device:
    if device not in get_args(Device):
        raise InputError(f"device must be one of {', '.join(get_args(Device))}, not {device!r:.80}.")
    return device


def _resolve_engine_in_background(spec: Spec, device: Device) -> EngineName:
    """Keep Dr.Jit and CUDA out of the caller's process, which may fork later."""
    (engine_name,) = run_in_background(functools.partial(_yield_engine_name, spec, device), estimate_timeout_s(spec))
    return engine_name


def _yield_engine_name(spec: Spec, device: Device) -> Iterator[EngineName]:
    yield resolve_engine(spec, device)


def _yield_single_head(spec: Spec) -> Iterator[Head]:
    from .heads.mesh_import.source import load_single_head

    yield load_single_head(Path(str(spec.heads)))


def _render_head(head: Head, spec: Spec, device: Device, engine: RenderEngine | None) -> Iterable[RenderedPair]:
    renderer = Renderer(engine=engine) if engine else _get_renderer(device)
    renderer.refresh_environments(spec)
    return renderer.render_pairs(head, spec, head.name, range(spec.pairs))


@functools.cache
def _get_renderer(device: Device) -> Renderer:
    return Renderer(device, get_cpu_count())
