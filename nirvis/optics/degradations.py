"""Defects of a real camera's image. None of them moves a feature, so the ground truth stays valid."""

import math

import cv2
import numpy as np

from nirvis.config.camera import Compression
from nirvis.heads.head import Array
from nirvis.io.images import resize_image, swap_red_and_blue

# Lossy WebP is a VP8 key frame: block prediction, a 4x4 transform and a deblocking filter.
_CODECS = {"jpeg": (".jpg", cv2.IMWRITE_JPEG_QUALITY), "video": (".webp", cv2.IMWRITE_WEBP_QUALITY)}
_SAMPLES_PER_MOTION_PX = 4


def apply_vignette(linear: Array, corner_loss: float) -> Array:
    """Darken `linear` by the cos⁴ law, scaled so that its corners lose the fraction `corner_loss` of their light."""
    if not corner_loss:
        return linear
    gains = compute_vignette_gain(linear.shape, corner_loss)
    return linear * (gains if linear.ndim == 2 else gains[..., None])


def compute_vignette_gain(shape: tuple[int, ...], corner_loss: float | Array) -> Array:
    """Return the (H, W) gains of `apply_vignette`, or (N, H, W) gains for an (N, 1, 1) `corner_loss`."""
    height, width = shape[:2]
    rows, columns = (np.arange(length, dtype=np.float32) - (length - 1) / 2 for length in (height, width))
    corner_tangent_squared = (1 - corner_loss) ** -0.5 - 1
    tangents_squared = (rows[:, None] ** 2 + columns**2) * (4 * corner_tangent_squared / (height**2 + width**2))
    return 1 / np.square(1 + tangents_squared)


def apply_motion_blur(linear: Array, length_px: float, angle: float) -> Array:
    """Average `linear` along a centered line of `length_px` pixels at `angle` radians."""
    sample_count, radius = math.ceil(_SAMPLES_PER_MOTION_PX * length_px), math.ceil(length_px / 2)
    distances = ((np.arange(sample_count) + 0.5) / sample_count - 0.5) * length_px
    row_weights, column_weights = (
        np.maximum(1 - np.abs(np.arange(-radius, radius + 1)[:, None] - distances * component), 0)
        for component in (math.sin(angle), math.cos(angle))
    )
    return cv2.filter2D(linear, -1, row_weights @ column_weights.T / sample_count)


def reduce_resolution(linear: Array, downscale: float) -> Array:
    """Return `linear` as a sensor with `downscale` times fewer pixels across would capture it."""
    return resize_image(linear, tuple(max(round(length / downscale), 1) for length in linear.shape[:2]))


def compress_image(image: Array, compression: Compression, quality: float) -> Array:
    """Return a uint8 gray or RGB `image` after lossy encoding and decoding."""
    if compression == "none":
        return image
    suffix, quality_flag = _CODECS[compression]
    content = cv2.imencode(suffix, swap_red_and_blue(image), (quality_flag, round(quality)))[1]
    return swap_red_and_blue(cv2.imdecode(content, cv2.IMREAD_GRAYSCALE if image.ndim == 2 else cv2.IMREAD_COLOR))
