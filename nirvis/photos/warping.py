"""Similarity transforms and image resampling. Integer coordinates are pixel centres, as in the template."""

import cv2
import numpy as np

from nirvis.heads.head import Array

# Tuned by eye: where bilinear sampling starts to alias, and where it starts to look blocky.
_MAX_PREFILTER_SCALE, _MIN_BICUBIC_SCALE = 0.8, 1.2
_PREFILTER_OVERSAMPLING = 1.25
_REMAP_ROW_LENGTH = 1024  # `cv2.remap` rejects a map with a side of 32,767 or more
_SUBPIXEL_BITS = 4


def apply_similarity(similarity: Array, points: Array) -> Array:
    """Transform (N, 2) or (N, 3) `points` by a (2, 3) `similarity`. The third coordinate, depth, is only scaled."""
    planar_points = points[:, :2] @ similarity[:, :2].T + similarity[:, 2]
    return np.hstack([planar_points, points[:, 2:] * get_similarity_scale(similarity)])


def get_similarity_scale(similarity: Array) -> float:
    """Return the scale factor of a (2, 3) `similarity`."""
    return float(np.hypot(*similarity[:, 0]))


def warp_image(image: Array, similarity: Array, size: int, border: int = cv2.BORDER_REPLICATE) -> Array:
    """Return the square of `size` pixels into which `similarity` maps `image`, area-filtered if it is downscaled."""
    scale = get_similarity_scale(similarity)
    if scale < _MAX_PREFILTER_SCALE:
        output_corners = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * size
        corners = apply_similarity(cv2.invertAffineTransform(similarity), output_corners)
        image_size = np.array(image.shape[1::-1])
        start = np.clip(corners.min(0) - 2 / scale, 0, image_size - 1).astype(int)
        stop = np.clip(corners.max(0) + 2 / scale, start + 1, image_size).astype(int)
        reduced_size = np.ceil((stop - start) * scale * _PREFILTER_OVERSAMPLING).astype(int)
        region = image[start[1] : stop[1], start[0] : stop[0]]
        image = cv2.resize(region, reduced_size.tolist(), interpolation=cv2.INTER_AREA)
        step = (stop - start) / reduced_size
        reduced_to_image = np.column_stack([np.diag(step), start + step / 2 - 0.5])
        similarity = similarity @ np.vstack([reduced_to_image, (0, 0, 1)])
    interpolation = cv2.INTER_CUBIC if scale > _MIN_BICUBIC_SCALE else cv2.INTER_LINEAR
    return cv2.warpAffine(image, similarity, (size, size), flags=interpolation, borderMode=border)


def sample_image(image: Array, pixels: Array) -> Array:
    """Sample a float32 `image` bilinearly at (H, W, 2) or (N, 2) `pixels`. Samples outside the image are 0."""
    positions = pixels.astype(np.float32)
    if positions.ndim == 3:
        return cv2.remap(image, positions[..., 0], positions[..., 1], cv2.INTER_LINEAR)
    grid = np.resize(positions, (len(positions) // _REMAP_ROW_LENGTH + 1, _REMAP_ROW_LENGTH, 2))
    return sample_image(image, grid).reshape(-1, *image.shape[2:])[: len(positions)]


def rasterize_polygon(corners: Array, size: int) -> Array:
    """Return a (size, size) float32 mask that is 1 inside the polygon with the (N, 2) `corners`."""
    fixed_point_corners = np.rint(corners[:, :2] * 2**_SUBPIXEL_BITS).astype(np.int32)
    mask = cv2.fillPoly(np.zeros((size, size), np.uint8), [fixed_point_corners], [1], shift=_SUBPIXEL_BITS)
    return mask.astype(np.float32)
