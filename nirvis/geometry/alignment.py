"""The five-point face template, and the similarity transform that aligns landmarks to it."""

import numpy as np

from nirvis.heads.head import Array

TEMPLATE_SIZE = 112
# ArcFace's eye centers, nose tip and mouth corners as (x, y). Integer coordinates are pixel centers.
ARCFACE_TEMPLATE = np.array(
    [[38.2946, 51.6963], [73.5318, 51.5014], [56.0252, 71.7366], [41.5493, 92.3655], [70.7299, 92.2041]]
)


def scale_template(size: int, scale: float = 1.0) -> Array:
    """Return the (5, 2) template for an image of `size` pixels that spans `scale` times the aligned crop's width."""
    return ((ARCFACE_TEMPLATE + 0.5) / TEMPLATE_SIZE - 0.5) * size / scale + (size - 1) / 2


def fit_similarity(points: Array, target: Array) -> Array:
    """Return the (2, 3) least-squares rotation, scale and translation from (N, 2) `points` to (N, 2) `target`."""
    # As complex numbers, rotation and scale are one multiplication.
    complex_points, complex_target = points @ (1, 1j), target @ (1, 1j)
    points_mean, target_mean = complex_points.sum() / len(points), complex_target.sum() / len(points)
    centered_points = complex_points - points_mean
    factor = np.vdot(centered_points, complex_target) / np.vdot(centered_points, centered_points)
    translation = target_mean - factor * points_mean
    return np.array([[factor.real, -factor.imag, translation.real], [factor.imag, factor.real, translation.imag]])
