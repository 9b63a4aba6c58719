"""The intrinsics of a stored image, with radial distortion as in OpenCV's camera model."""

import functools
from dataclasses import dataclass

import numpy as np

from nirvis.config.camera import MAX_UNDISTORTED_RADIUS
from nirvis.heads.head import Array

_TABLE_RADII = np.linspace(0, 1.2 * MAX_UNDISTORTED_RADIUS, 8192)


@dataclass(frozen=True, eq=False)
class Intrinsics:
    """Converts between pixels and normalized coordinates, which are (x / z, y / z) with y down.

    Integer pixel coordinates are pixel centers.
    """

    shape: tuple[int, int]  # height and width
    focal_px: float
    principal_px: Array  # (2,)
    k1: float = 0.0
    k2: float = 0.0

    def distort_points(self, normalized: Array) -> Array:
        """Return the (..., 2) pixel coordinates of (..., 2) `normalized` ones."""
        scales = self._compute_scale(np.square(normalized).sum(axis=-1, keepdims=True))
        return normalized * scales * self.focal_px + self.principal_px

    def undistort_points(self, pixels: Array) -> Array:
        """Return the (..., 2) normalized coordinates of (..., 2) `pixels`, which must be in or near the image."""
        distorted = (pixels - self.principal_px) / self.focal_px
        if not (self.k1 or self.k2):
            return distorted
        scales = self._compute_scale(_TABLE_RADII**2)
        table = _TABLE_RADII * scales
        end = np.append(np.diff(table) <= 0, True).argmax() + 1  # beyond its first maximum, the model is meaningless
        radii = np.hypot(distorted[..., :1], distorted[..., 1:])
        return distorted / np.interp(radii, table[:end], scales[:end])

    @functools.cached_property
    def pixel_rays(self) -> Array:
        """The (H, W, 2) normalized coordinates of each pixel's center."""
        height, width = self.shape
        return self.undistort_points(np.stack(np.meshgrid(np.arange(width), np.arange(height)), axis=-1))

    def compute_half_extents(self) -> Array:
        """Return the normalized (x, y) of the corners of the centered rectangles inside and around the image."""
        half_size, fractions = np.array(self.shape[::-1]) / 2, np.linspace(0, 1, 33)
        right_edge, bottom_edge = (np.column_stack([fractions**0, fractions])[:, ::step] for step in (1, -1))
        x = self.undistort_points(self.principal_px + right_edge * half_size)[:, 0]
        y = self.undistort_points(self.principal_px + bottom_edge * half_size)[:, 1]
        return np.array([[x.min(), y.min()], [x.max(), y.max()]])

    def _compute_scale(self, squared_radii: Array) -> Array:
        return 1 + squared_radii * (self.k1 + self.k2 * squared_radii)
