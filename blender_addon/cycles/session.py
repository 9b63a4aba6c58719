"""Cycles' render settings, device selection and pixel output."""

from pathlib import Path

import bpy
import numpy as np

from nirvis.config.quality import QualityPreset
from nirvis.config.spec import Device
from nirvis.engines.constants import PIXEL_FILTER_WIDTH_PX
from nirvis.engines.pixel_filter import widen_pixel_filter
from nirvis.errors import InputError, StorageError
from nirvis.heads.head import Array
from nirvis.io.images import read_image

_GPU_BACKENDS = ("OPTIX", "CUDA", "HIP", "METAL", "ONEAPI")  # in order of preference
# Below the reference quality, Cycles renders and denoises with a narrow filter, which this kernel then widens.
_NARROW_FILTER_WIDTH_PX = 1.0
_WIDENING_KERNEL = np.array([0.04, 0.92, 0.04], np.float32)


def configure_scene(scene: bpy.types.Scene, shape: tuple[int, int], preset: QualityPreset) -> None:
    """Set `scene` to render linear images of the (height, width) `shape` with Cycles, at the quality of `preset`."""
    render, cycles = scene.render, scene.cycles
    render.engine = "CYCLES"
    render.resolution_y, render.resolution_x = shape
    render.resolution_percentage = 100
    render.use_persistent_data = True
    render.use_compositing = render.use_sequencer = False
    render.image_settings.file_format, render.image_settings.color_mode = "OPEN_EXR", "RGB"
    render.image_settings.color_depth, render.image_settings.exr_codec = "32", "NONE"
    scene.view_settings.view_transform = "Standard"
    cycles.use_adaptive_sampling = cycles.caustics_reflective = cycles.caustics_refractive = False
    cycles.filter_width = PIXEL_FILTER_WIDTH_PX if preset.is_reference else _NARROW_FILTER_WIDTH_PX
    cycles.use_light_tree = True
    cycles.max_bounces = 8 if preset.is_reference else 1
    cycles.transparent_max_bounces = 32
    cycles.use_denoising = not preset.is_reference
    cycles.denoising_prefilter, cycles.denoising_quality = "FAST", "FAST"


def select_device(requested_device: Device) -> str:
    """Enable the GPUs of the first backend that has any, unless `requested_device` is "cpu".

    The driver lists only the GPUs that are visible to the process, as `CUDA_VISIBLE_DEVICES` restricts them.

    Returns:
        "CPU", or the names of the backend and its GPUs.

    Raises:
        InputError: `requested_device` is "gpu" and there is none. Cycles itself would silently use the CPU.
    """
    if requested_device == "cpu":
        return "CPU"
    preferences = bpy.context.preferences.addons["cycles"].preferences
    compiled_backends = {item[0] for item in preferences.get_device_types(bpy.context)}
    for backend in filter(compiled_backends.__contains__, _GPU_BACKENDS):
        devices = [device for device in preferences.get_devices_for_type(backend) if device.type == backend]
        # Blender 5.3 lists a GPU whose driver is too old, but renders on the CPU instead. 5.2 lacks the attribute.
        if gpus := [device for device in devices if getattr(device, "meets_driver_requirement", True)]:
            preferences.compute_device_type = backend
            for device in preferences.devices:
                device.use = any(device.id == gpu.id for gpu in gpus)  # saved preferences also list absent GPUs
            return f"{backend} {', '.join(gpu.name for gpu in gpus)}"
    if requested_device == "gpu":
        raise InputError(
            "The device is gpu, but Cycles found no GPU that it supports. Update the driver, or use --device cpu."
        )
    return "CPU"


def set_device(scene: bpy.types.Scene, device: str, thread_count: int) -> None:
    """Render `scene` on `device`, a result of `select_device`. A `thread_count` of 0 uses every core."""
    scene.cycles.device = "CPU" if device == "CPU" else "GPU"
    scene.cycles.denoising_use_gpu = device != "CPU"
    # With one render thread, Cycles busy-waits on a second one. With two, both render.
    scene.render.threads_mode, scene.render.threads = "FIXED" if thread_count else "AUTO", max(thread_count, 2)


def render_scene(scene: bpy.types.Scene, sample_count: int, seed: int) -> Array:
    """Return the (H, W, 3) linear image of `scene`.

    Raises:
        StorageError: The temporary file, Blender's only way to return the pixels, could not be written.
    """
    scene.cycles.samples, scene.cycles.seed = sample_count, seed
    scene.update_tag()  # Cycles' settings are Python properties, which do not tag the scene for an update
    path = Path(bpy.app.tempdir, "nirvis.exr")
    scene.render.filepath = str(path)
    bpy.ops.render.render(write_still=True, scene=scene.name)
    try:
        image = read_image(path)
    except InputError:
        raise StorageError(f"Blender could not write {path}. Its disk may be full.") from None
    finally:
        path.unlink(missing_ok=True)
    if scene.cycles.filter_width < PIXEL_FILTER_WIDTH_PX:
        return widen_pixel_filter(image, _WIDENING_KERNEL)
    return image
