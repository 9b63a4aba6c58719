"""The batch engine's implementation of `RenderEngine`."""

import itertools
import os
from collections.abc import Iterable, Iterator, Sequence

import drjit as dr
import numpy as np

from nirvis.config.spec import Device, EngineName, Quality, Spectrum
from nirvis.engines import PreparedHead, PreparedShot
from nirvis.engines.pixel_filter import widen_pixel_filter
from nirvis.heads.head import Array
from nirvis.optics.environments import EnvironmentLibrary

from .background import crop_shot, find_window, render_background
from .bsdf import SpecularAlbedoTable
from .compositing import Compositor, compute_scatter_taps
from .device import select_backend
from .geometry import MAX_SHOT_COUNT, DeviceGeometry
from .materials import DeviceMaterials
from .pixels import PixelGrid
from .shots import DeviceShots
from .tracing import PixelTracer

SAMPLE_COUNTS: dict[Quality, int] = {"draft": 2, "standard": 4}  # for each pixel; powers of two
_PIXEL_FILTER = np.array([0.06, 0.88, 0.06], np.float32)  # widens a pixel's box to about Cycles' filter
_HAIR_FILTER = np.array([0.14, 0.72, 0.14], np.float32)  # strands are finer than a pixel, and would alias
_MAX_BATCH_PIXELS = 1 << 19  # a pixel takes about 600 bytes of buffers


class BatchEngine:
    """See `RenderEngine`. Mitsuba has one variant at a time, so all engines of a process must use one device."""

    name: EngineName = "batch"

    def __init__(self, device: Device = "auto", thread_count: int = 0) -> None:
        self.device = select_backend(device)
        self.set_thread_count(thread_count)
        self._table = SpecularAlbedoTable()

    def set_thread_count(self, thread_count: int) -> None:
        dr.set_thread_count(thread_count or os.process_cpu_count() or 1)

    def close(self) -> None:
        dr.sync_thread()
        dr.flush_malloc_cache()

    def render_shots(
        self, head: PreparedHead, shots: Iterable[PreparedShot], environments: EnvironmentLibrary
    ) -> Iterator[dict[Spectrum, Array]]:
        batch_size = max(1, min(MAX_SHOT_COUNT, _MAX_BATCH_PIXELS // head.spec.size**2))
        if head.spec.camera.framing == "frame":
            batch_size = 1  # the person's window has another shape in each frame
        for batch in itertools.batched(shots, batch_size, strict=False):
            images = self._render_batch(head, batch, environments)
            dr.sync_thread()  # runs the deferred release of the batch's scene
            yield from images

    def _render_batch(
        self, head: PreparedHead, shots: Sequence[PreparedShot], environments: EnvironmentLibrary
    ) -> list[dict[Spectrum, Array]]:
        spec, appearances = head.spec, [shot.shot.look for shot in shots]
        maps = [environments.load_map(shot.shot.lights.environment) for shot in shots]
        geometry = DeviceGeometry(head.head, appearances)
        materials = DeviceMaterials(head, geometry.parts, shots)
        window, traced_shots = np.s_[:, :], shots
        if spec.camera.framing == "frame":
            window = find_window(head.head, shots[0])
            traced_shots = [crop_shot(shots[0], window)]
        grid, device_shots = PixelGrid(len(shots), traced_shots[0].camera.shape), DeviceShots(traced_shots, maps)
        tracer = PixelTracer(grid, geometry, materials, device_shots, self._table, SAMPLE_COUNTS[spec.quality])
        buffers = tracer.trace_pixels()
        radiance = Compositor(
            grid, device_shots, buffers, compute_scatter_taps(spec.wavelength_nm, head.skin_tone)
        ).composite_pixels()
        layers = map(grid.download_images, (radiance, buffers.transmittance, buffers.hair_coverage))
        pairs = []
        for shot, environment, foreground, transmittance, hair_coverage in zip(shots, maps, *layers, strict=True):
            image = render_background(shot, environment)
            composite = foreground + transmittance * image[window]
            image[window] = _filter_pixels(composite, hair_coverage)
            images: dict[Spectrum, Array] = {"vis": image[..., :3], "nir": image[..., 3]}
            pairs.append({spectrum: np.ascontiguousarray(images[spectrum]) for spectrum in shot.lighting})
        return pairs


def _filter_pixels(image: Array, hair_coverage: Array) -> Array:
    """Apply the pixel filter to an (H, W, 4) image, and a wider one where the (H, W, 1) `hair_coverage` is high."""
    sharp, soft = (widen_pixel_filter(image, kernel) for kernel in (_PIXEL_FILTER, _HAIR_FILTER))
    return sharp + np.minimum(2 * hair_coverage, 1) * (soft - sharp)
