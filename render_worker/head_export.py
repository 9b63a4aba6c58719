"""Saving the heads of a source, each with a preview image."""

import functools
import itertools
import uuid
from collections.abc import Generator, Iterator
from pathlib import Path

import cv2
import numpy as np

from nirvis.config.spec import Spec
from nirvis.dataset.preview import add_captions, build_contact_sheet
from nirvis.dataset.store import PREVIEW_NAME
from nirvis.dataset.work_directory import lock_work_directory
from nirvis.errors import InputError, translate_write_errors
from nirvis.heads.head import Array, Head
from nirvis.heads.mesh_import.catalog import SAVED_HEAD_FILE_NAME
from nirvis.heads.saved import FORMAT_VERSION, save_head
from nirvis.heads.sources import (
    HeadSource,
    describe_origin,
    load_head_for_spec,
    load_source_models,
    open_source,
)
from nirvis.io.files import check_not_nested, list_visible_entries, read_versioned_json, sync_directory, write_atomic
from nirvis.io.images import encode_png, quantize_image, read_image
from nirvis.optics.environments import DAYLIGHT_ENVIRONMENT
from nirvis.pipeline.child import TaskHandler
from nirvis.pipeline.pool import ProcessPool, TaskResult, choose_process_count, get_threads_per_process
from nirvis.pipeline.renderer import RenderedPair, Renderer
from nirvis.sampling.shots import HeadPose, KeyLight, LightParameters, Shot

_MAX_OVERVIEW_HEADS = 24
_OVERVIEW_COLUMN_COUNT = 2
# The preview's settings and lights were chosen by eye.
_PREVIEW_SETTINGS = {
    "size": 176,
    "quality": "draft",
    "environments": None,
    "masks": False,
    "passes": [],
    "camera": {"framing": "portrait", "portrait_scale": 1.4},
    "sensor": {"enabled": False, "encoding": "display8"},
}
_PREVIEW_LIGHTS = LightParameters(
    DAYLIGHT_ENVIRONMENT, key=KeyLight(ratio=1.0, azimuth_deg=-30, elevation_deg=25, angle_deg=40)
)
_SIDE_VIEW_YAW_DEG = 60
_LANDMARK_COLOR = (0, 255, 80)
_LANDMARK_RADIUS_PX = 1.25
_FRACTIONAL_BITS = 4  # of the fixed-point coordinates of cv2.circle


class HeadExport:
    """Saves the heads of `spec` in `output_directory`. The constructor validates both, and writes nothing.

    Raises:
        InputError: The source is invalid, or `output_directory` contains other files or is inside the source.
    """

    def __init__(self, output_directory: Path, spec: Spec) -> None:
        source = open_source(spec)
        self.names, self.warnings = source.list_names(), source.list_warnings()
        self._output_directory, self._spec = output_directory, spec
        entries = list_visible_entries(output_directory)
        other_entries = [entry for entry in entries if not (entry / SAVED_HEAD_FILE_NAME).is_file()]
        if len(other_entries) < len(entries):  # beside saved heads, preview.png is the overview of an earlier run
            other_entries = [entry for entry in other_entries if entry.name != PREVIEW_NAME]
        if other_entries:
            raise InputError(
                f"{output_directory} contains {other_entries[0].name}, which is not a saved head. "
                "Use a new or empty directory."
            )
        if source_path := spec.heads or spec.photos:
            check_not_nested(output_directory, Path(source_path))

    def run(self, process_count: int | None = None) -> Generator[TaskResult]:
        """Save each head, and yield a result whose task is its name and whose events are its notes."""
        process_count = min(process_count or choose_process_count(len(self.names)), len(self.names))
        thread_count = get_threads_per_process(process_count)
        with lock_work_directory(self._output_directory) as work_directory:
            arguments = (self._output_directory, work_directory, self._spec, thread_count)
            with ProcessPool(functools.partial(_create_handler, *arguments), process_count) as pool:
                yield from pool.collect_results(self.names)

    def write_overview(self) -> Path | None:
        """Combine the previews of the first heads into one image. Return its path, or None if no head is saved."""
        paths = filter(Path.is_file, (self._output_directory / name / PREVIEW_NAME for name in self.names))
        previews = [quantize_image(read_image(path)) for path in itertools.islice(paths, _MAX_OVERVIEW_HEADS)]
        if not previews:
            return None
        tiles = (preview for preview in previews if preview.shape == previews[0].shape)
        overview = build_contact_sheet(list(itertools.batched(tiles, _OVERVIEW_COLUMN_COUNT, strict=False)))
        write_atomic(overview_path := self._output_directory / PREVIEW_NAME, encode_png(overview))
        return overview_path


def _create_handler(output_directory: Path, work_directory: Path, spec: Spec, thread_count: int) -> TaskHandler:
    load_source_models(spec)
    source, renderer = open_source(spec), Renderer("cpu", thread_count)
    preview_spec = spec.apply_overrides(_PREVIEW_SETTINGS)
    renderer.get_engine(preview_spec)  # an engine that cannot run stops the command, instead of failing every head

    def export_head(name: str) -> Iterator[str]:
        head_directory = output_directory / name
        if head_directory.exists():
            _check_saved_origin(head_directory, source.compute_fingerprint(name), spec.size)
            yield "Already saved."
            return
        head, temporary_directory = load_head_for_spec(source, name, spec), work_directory / uuid.uuid4().hex
        save_head(head, temporary_directory, {**describe_origin(source, name, spec), "size": spec.size})
        preview = _render_preview(renderer, source, name, head, preview_spec)
        write_atomic(temporary_directory / PREVIEW_NAME, encode_png(preview))
        with translate_write_errors(head_directory):
            sync_directory(temporary_directory)
            temporary_directory.rename(head_directory)
        yield from head.notes

    return export_head


def _check_saved_origin(head_directory: Path, fingerprint: str, size: int) -> None:
    origin = read_versioned_json(head_directory / SAVED_HEAD_FILE_NAME, FORMAT_VERSION).get("origin") or {}
    if (origin.get("hash"), origin.get("size")) != (fingerprint, size):
        raise InputError(
            f"{head_directory} was saved from different files or settings. Delete it, or use a new directory."
        )


def _render_preview(renderer: Renderer, source: HeadSource, name: str, head: Head, spec: Spec) -> Array:
    """Return a row of the source's own tiles, a front and a side view with landmarks, and the front view in NIR."""
    source_tiles = source.render_preview_tiles(name, renderer, spec) if hasattr(source, "render_preview_tiles") else []
    shots = [Shot(_PREVIEW_LIGHTS, HeadPose(yaw_deg)) for yaw_deg in (0, _SIDE_VIEW_YAW_DEG)]
    front, side = renderer.render_shots(head, spec, shots)
    tiles = [*source_tiles, _draw_landmarks(front), _draw_landmarks(side), front.images["nir"]]
    return add_captions(build_contact_sheet([tiles]), name)


def _draw_landmarks(pair: RenderedPair) -> Array:
    image, scale = np.ascontiguousarray(pair.images["vis"]), 1 << _FRACTIONAL_BITS
    for center in np.rint(pair.landmarks * scale).astype(int).tolist():
        radius = round(_LANDMARK_RADIUS_PX * scale)
        cv2.circle(image, center, radius, _LANDMARK_COLOR, cv2.FILLED, cv2.LINE_AA, shift=_FRACTIONAL_BITS)
    return image
