"""Sampling a portrait at pixel positions of the aligned crop, with values relative to the face's median color."""

import cv2
import numpy as np

from nirvis.geometry.alignment import TEMPLATE_SIZE
from nirvis.geometry.falloff import smoothstep
from nirvis.heads.head import Array
from nirvis.io.images import LUMINANCE_WEIGHTS, resize_image
from nirvis.photos.warping import sample_image

from .portrait import PORTRAIT_SCALE, Portrait
from .pose import PosedSkin
from .shading import FAR_PLANE_M, render_depth_buffer

# Added to a relative brightness before its logarithm is taken, which limits the influence of noise in shadows.
BRIGHTNESS_OFFSET = 0.04
_IMAGE_SCALE, _DEPTH_BUFFER_SCALE = 1.5, 0.75  # samples per pixel of the aligned crop
_BLUR_SIGMA_PX = 0.55
_MARGIN_PX = TEMPLATE_SIZE * (PORTRAIT_SCALE - 1) / 2  # how far the portrait extends beyond the aligned crop
_FACE_CENTER_GRID_PX = np.mgrid[36:76:2, 55:88:2].T  # the nose and cheeks


class ImageSampler:
    """A blurred copy of a portrait at a fixed resolution. `pixels` arguments are (..., 2) in the aligned crop."""

    def __init__(self, portrait: Portrait) -> None:
        size = round(TEMPLATE_SIZE * PORTRAIT_SCALE * _IMAGE_SCALE)
        linear = resize_image(portrait.to_linear(), (size, size))
        linear = cv2.GaussianBlur(linear, (0, 0), _BLUR_SIGMA_PX * _IMAGE_SCALE)
        face_color = np.median(_sample_at_crop_pixels(linear, _FACE_CENTER_GRID_PX), axis=(0, 1)) + 1e-4
        self._brightness = linear @ LUMINANCE_WEIGHTS / (face_color @ LUMINANCE_WEIGHTS)
        self._log_color = np.log(linear / face_color + 1.5 * BRIGHTNESS_OFFSET)
        self._valid_mask = resize_image(portrait.valid_mask, (size, size))

    def sample_brightness(self, pixels: Array) -> Array:
        """Return the linear luminance, relative to the face's."""
        return _sample_at_crop_pixels(self._brightness, pixels)

    def sample_log_color(self, pixels: Array) -> Array:
        """Return the logarithm of the linear RGB color, relative to the face's."""
        return _sample_at_crop_pixels(self._log_color, pixels)

    def compute_visibility(self, posed: PosedSkin) -> Array:
        """Return (S,) weights: 1 if a vertex is visible; 0 if occluded, at a grazing angle or outside the photo."""
        reversed_depth = FAR_PLANE_M - posed.camera.pinhole.compute_depth(posed.vertices)
        buffer_pixels = (posed.pixels + _MARGIN_PX) * _DEPTH_BUFFER_SCALE
        buffer_size = round(TEMPLATE_SIZE * PORTRAIT_SCALE * _DEPTH_BUFFER_SCALE)
        depth_buffer = render_depth_buffer(np.column_stack([buffer_pixels + 0.5, reversed_depth]), buffer_size)
        unoccluded = smoothstep(sample_image(depth_buffer, buffer_pixels) - reversed_depth, 0.012, 0.005)
        in_photo = _sample_at_crop_pixels(self._valid_mask, posed.pixels)
        return smoothstep(posed.view_cosines, 0.1, 0.4) * unoccluded * in_photo


def _sample_at_crop_pixels(image: Array, pixels: Array) -> Array:
    return sample_image(image, (pixels + _MARGIN_PX + 0.5) * _IMAGE_SCALE - 0.5)
