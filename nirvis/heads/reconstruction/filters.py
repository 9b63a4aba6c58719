"""Filters for images and textures whose pixels have weights."""

import cv2
import numpy as np

from nirvis.heads.head import Array
from nirvis.heads.procedural.atlas import TextureAtlas, get_atlas
from nirvis.io.images import resize_image

_COARSE_RESOLUTION = 256


def get_coarse_atlas() -> TextureAtlas:
    """Return the low-resolution atlas that is used for lighting and masks."""
    return get_atlas(_COARSE_RESOLUTION)


def blur_weighted(values: Array, weights: Array, sigma_mm: float, prior_weight: float = 1e-4) -> Array:
    """Return the normalized convolution of a coarse texture. It tends to 0 where `weights` are below `prior_weight`."""
    weights = weights[..., None] if values.ndim == 3 else weights
    texel_mm = get_coarse_atlas().texel_mm
    size = min(len(values), round(2 * len(values) * texel_mm / sigma_mm))  # blurring is faster at 2 texels per σ

    def blur_texture(texture: Array) -> Array:
        downsampled = resize_image(texture.astype(np.float32), (size, size))
        blurred = cv2.GaussianBlur(downsampled, (0, 0), sigma_mm / texel_mm * size / len(values))
        return resize_image(blurred, values.shape).reshape(texture.shape)

    return blur_texture(values * weights) / (blur_texture(weights) + np.float32(prior_weight))


def fill_holes(image: Array, weights: Array) -> Array:
    """Return the (H, W, 3) `image` where the (H, W) `weights` are 1, and a smooth interpolation where they are 0.

    This is push-pull interpolation: each level of a Gaussian pyramid fills the holes of the level below it.
    """
    weights = weights.astype(np.float32)
    if weights.size == 1:
        return image
    coarse_weights = cv2.pyrDown(weights)
    coarse_image = cv2.pyrDown(image * weights[..., None]) / (coarse_weights[..., None] + np.float32(1e-9))
    filled = cv2.pyrUp(fill_holes(coarse_image, np.minimum(3 * coarse_weights, 1)), dstsize=weights.shape[::-1])
    return blend_textures(filled, image, weights)


def blend_textures(first: Array, second: Array, weight: Array) -> Array:
    """Interpolate from `first` to `second` by the 2D `weight`, which is resized to them."""
    weight = resize_image(weight, first.shape)
    return first + (second - first) * (weight[..., None] if first.ndim == 3 else weight)


def clip_softly(values: Array, limit: float | Array) -> Array:
    """Return `values` nearly unchanged where they are small, and approaching ±`limit` where they are large."""
    return limit * np.tanh(values / limit)


def mirror_texture(texture: Array) -> Array:
    """Swap the left and right sides of the face. The UV layout is symmetric."""
    return texture[:, ::-1]
