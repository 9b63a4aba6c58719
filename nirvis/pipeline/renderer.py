"""Turning a head and its shots into the images that a dataset stores."""

import functools
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from nirvis.config.spec import Device, Spec, Spectrum
from nirvis.engines import (
    PreparedHead,
    PreparedShot,
    RenderEngine,
    create_engine,
    prepare_head,
    prepare_shot,
    resolve_engine,
)
from nirvis.heads.head import Array, Head
from nirvis.io.images import LUMINANCE_WEIGHTS
from nirvis.optics.camera import PinholeCamera
from nirvis.optics.environments import EnvironmentLibrary, stat_environments
from nirvis.optics.sensor import apply_sensor_model, compute_exposure_gain, compute_metering_target
from nirvis.sampling.masks import render_part_mask
from nirvis.sampling.passes import Passes, compute_face_box, compute_passes
from nirvis.sampling.seeds import create_rng
from nirvis.sampling.shots import Shot, sample_shot


@dataclass(frozen=True, eq=False)
class RenderedPair:
    """The images of one shot.

    Attributes:
        landmarks: The (5, 2) pixel coordinates of the eyes, the nose tip and the mouth corners.
        images: The (H, W, 3) VIS and (H, W) NIR images, with the exposure and the sensor model applied.
        mask: The (H, W) part mask, if `spec.masks` is set.
        passes: The ground truth that `spec.passes` names.
        box: The left, top, right and bottom of the face, if the images are whole frames.
    """

    shot: Shot
    camera: PinholeCamera
    landmarks: Array
    images: dict[Spectrum, Array]
    mask: Array | None
    passes: Passes
    box: list[float] | None


class Renderer:
    """The engines of a process and its environment maps, which are reused across heads and specs.

    Args:
        device: Where the engines render.
        thread_count: An engine's number of threads. 0 is one per CPU.
        engine: An engine to use for every spec, instead of the one that `spec.engine` names.
    """

    def __init__(self, device: Device = "auto", thread_count: int = 0, engine: RenderEngine | None = None) -> None:
        self._device, self._thread_count, self._fixed_engine = device, thread_count, engine
        self._engines: dict[str, RenderEngine] = {}
        self._resolve_engine = functools.lru_cache(maxsize=1)(resolve_engine)
        self._open_environments = functools.lru_cache(maxsize=1)(EnvironmentLibrary)
        self._environment_stats: object = None

    def get_engine(self, spec: Spec) -> RenderEngine:
        """Return the engine that renders `spec`, which is created on first use.

        Raises:
            InputError: The engine cannot run, or the device is "gpu" and there is none.
        """
        if self._fixed_engine:
            return self._fixed_engine
        name = self._resolve_engine(spec, self._device)
        if name not in self._engines:
            self._engines[name] = create_engine(name, self._device, self._thread_count)
        return self._engines[name]

    def set_thread_count(self, thread_count: int) -> None:
        """Set the engines' number of threads, from the next image on. It does not affect the pixels."""
        self._thread_count = thread_count
        for engine in [self._fixed_engine] if self._fixed_engine else self._engines.values():
            engine.set_thread_count(thread_count)

    def refresh_environments(self, spec: Spec) -> None:
        """Discard the cached maps if the files of `spec.environments` changed since the previous call."""
        stats = spec.environments and stat_environments(spec.environments)
        if stats != self._environment_stats:
            self._environment_stats = stats
            self._open_environments.cache_clear()

    def render_pairs(
        self, head: Head, spec: Spec, name: str, shot_indices: Iterable[int], cache_directory: Path | None = None
    ) -> Iterator[RenderedPair]:
        """Sample the shots `shot_indices` of the identity `name`, and render them. See `render_shots`."""
        environment_names = self._open_environments(spec.environments, cache_directory).names
        shots = (sample_shot(spec, name, index, head, environment_names) for index in shot_indices)
        return self.render_shots(head, spec, shots, cache_directory)

    def render_shots(
        self, head: Head, spec: Spec, shots: Iterable[Shot], cache_directory: Path | None = None
    ) -> Iterator[RenderedPair]:
        """Pass `shots` to the engine as one batch, and yield each pair when it is ready.

        Args:
            cache_directory: Where processes share the decomposed maps of `spec.environments`.
        """
        environments = self._open_environments(spec.environments, cache_directory)
        prepared_head = prepare_head(head, spec)
        engine = self.get_engine(spec)
        if not isinstance(spec.wavelength, tuple):
            yield from self._render_batch(engine, prepared_head, shots, environments)
            return
        # The materials depend on the wavelength, so the shots of each wavelength are a batch of their own.
        groups: dict[Spec, list[Shot]] = {}
        shot_specs = []
        for shot in shots:
            shot_specs.append(shot.pin_wavelength(spec))
            groups.setdefault(shot_specs[-1], []).append(shot)
        batches = {
            group_spec: self._render_batch(engine, prepared_head.replace_spec(group_spec), group, environments)
            for group_spec, group in groups.items()
        }
        yield from (next(batches[shot_spec]) for shot_spec in shot_specs)

    def _render_batch(
        self, engine: RenderEngine, prepared_head: PreparedHead, shots: Iterable[Shot], environments: EnvironmentLibrary
    ) -> Iterator[RenderedPair]:
        head, spec = prepared_head.head, prepared_head.spec
        # The engine decides how many shots to read ahead.
        engine_shots, prepared_shots = itertools.tee(prepare_shot(prepared_head, shot, environments) for shot in shots)
        linear_pairs = engine.render_shots(prepared_head, engine_shots, environments)
        for linear_pair, prepared_shot in zip(linear_pairs, prepared_shots, strict=True):
            shot, camera = prepared_shot.shot, prepared_shot.camera
            images = {
                spectrum: capture_image(linear_image, prepared_head, prepared_shot, spectrum)
                for spectrum, linear_image in linear_pair.items()
            }
            mask = render_part_mask(head, shot.look, camera) if spec.masks else None
            passes = compute_passes(spec.passes.list_names(), head, shot.look, camera)
            box = compute_face_box(head, shot.look, camera) if spec.camera.framing == "frame" else None
            yield RenderedPair(shot, camera, prepared_shot.landmarks_px, images, mask, passes, box)


def capture_image(
    linear_image: Array, prepared_head: PreparedHead, prepared_shot: PreparedShot, spectrum: Spectrum
) -> Array:
    """Distort an engine's `linear_image`, meter it on the face, and return the sensor's uint8 or uint16 image."""
    linear_image, is_frame = (
        prepared_shot.camera.distort_image(linear_image),
        prepared_head.spec.camera.framing == "frame",
    )
    sensor, shot = prepared_head.spec.sensor, prepared_shot.shot
    parameters = shot.captures[spectrum]
    albedo = float(prepared_head.skin_tone @ LUMINANCE_WEIGHTS) if spectrum == "vis" else None
    target = compute_metering_target(parameters.exposure, albedo, sensor)
    gain = compute_exposure_gain(linear_image, prepared_shot.landmarks_px, target)
    return apply_sensor_model(linear_image * gain, parameters, sensor, create_rng(shot.seed, spectrum), is_frame)
