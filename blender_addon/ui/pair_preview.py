"""Renders the viewport's shot through the dataset pipeline, and displays the two images."""

import contextlib
from typing import Any

import bpy
import numpy as np

from nirvis.config.spec import Spectrum
from nirvis.heads.head import Array
from nirvis.io.images import encode_srgb, resize_image
from nirvis.pipeline.renderer import Renderer

from ..cycles.engine import CyclesEngine
from ..cycles.nodes import create_image
from . import viewport

_THUMBNAIL_SIZE_PX = 256


def render_pair(state: Any) -> dict[Spectrum, Array]:
    """Render in the engine's own scene, so that the viewport's node edits, objects and settings have no effect."""
    spec, identity, shot = viewport.resolve_state(state)
    has_gpu = bpy.context.preferences.addons["cycles"].preferences.has_active_device()
    with contextlib.closing(CyclesEngine("GPU" if has_gpu else "CPU")) as engine:
        (pair,) = Renderer(engine=engine).render_shots(identity.head, spec, [shot])
    return pair.images


def store_pair(state: Any, images: dict[Spectrum, Array]) -> None:
    """Store `images` in `state` as one image, with VIS on the left and NIR on the right, and as two thumbnails."""
    display_images = {spectrum: _convert_for_display(pixels) for spectrum, pixels in images.items()}
    _replace_image(state, "pair_image", "nirvis pair", np.hstack(list(display_images.values())))
    for spectrum, pixels in display_images.items():
        scale = _THUMBNAIL_SIZE_PX / max(pixels.shape[:2])
        thumbnail = resize_image(pixels, tuple(round(length * scale) for length in pixels.shape[:2]))
        preview = _replace_image(state, f"{spectrum}_image", f".nirvis {spectrum}", thumbnail).preview_ensure()
        preview.image_size = thumbnail.shape[1::-1]
        rgba = np.dstack([thumbnail, np.ones_like(thumbnail[..., 0])])
        preview.image_pixels_float.foreach_set(rgba[::-1].ravel())


def open_in_image_editor(context: bpy.types.Context, image: bpy.types.Image) -> None:
    """Show `image` in an image editor that is empty or already shows it, or else in a new window."""
    windows = context.window_manager.windows
    available_editors = (
        (window, area)
        for window in windows
        for area in window.screen.areas
        if area.type == "IMAGE_EDITOR" and area.spaces.active.image in (image, None)
    )
    window, area = next(available_editors, (None, None))
    if area is None:
        bpy.ops.wm.window_new()
        window, area = windows[-1], windows[-1].screen.areas[0]
        area.ui_type = "IMAGE_EDITOR"
    area.spaces.active.image = image
    with context.temp_override(window=window, area=area, region=area.regions[-1]):
        bpy.ops.image.view_all(fit_view=True)


def _convert_for_display(pixels: Array) -> Array:
    """Convert 8-bit display values or 16-bit linear values to (H, W, 3) sRGB floats."""
    normalized = pixels / np.float32(np.iinfo(pixels.dtype).max)
    rgb = np.atleast_3d(normalized) * np.ones(3, np.float32)
    return (encode_srgb(rgb) if pixels.dtype == np.uint16 else rgb).astype(np.float32)


def _replace_image(state: Any, property_name: str, image_name: str, pixels: Array) -> bpy.types.Image:
    image = create_image(image_name, pixels)
    image.pack()
    image.colorspace_settings.name = "sRGB"
    if previous_image := getattr(state, property_name):
        previous_image.user_remap(image)  # an image editor then shows the new image
        bpy.data.images.remove(previous_image)
    image.name = image_name
    setattr(state, property_name, image)
    return image
