"""A smooth approximation of a head's outer surface, which hair and glasses are fitted to."""

import functools

import cv2
import numpy as np

from nirvis.geometry.vectors import normalize_vectors
from nirvis.heads.head import Array

from .coordinates import SKULL_CENTER_MM, get_vertex_coordinates
from .template import load_template

_ROW_COUNT, _COLUMN_COUNT = 33, 49  # of the latitude-longitude grid
_MAX_REMAP_WIDTH = 32_000  # `cv2.remap` rejects a side of 32,767 or more
_KERNEL_CONCENTRATION = 150  # of the von Mises-Fisher smoothing kernel, which gives a σ of 4.7°


class SkullSurface:
    """The surface of an (N, 3) `shape` without its ears, as a radius for each direction. Lengths are mm."""

    def __init__(self, shape: Array) -> None:
        surface_vertices, weights = _compute_smoothing_weights()
        template_z = get_vertex_coordinates().z
        cranium = shape[: len(template_z)][template_z > 25] * 1000
        self.center = np.array([0, (cranium[:, 1].min() + cranium[:, 1].max()) / 2 - 6, 16], np.float32)
        self.half_width = float(cranium[:, 0].max())
        self.top_z = float(cranium[:, 2].max())
        vertex_radii = np.linalg.norm(shape[surface_vertices] * 1000 - self.center, axis=1)
        self._radii = (weights @ vertex_radii).reshape(_ROW_COUNT, _COLUMN_COUNT)

    def query_points(self, points: Array) -> tuple[Array, Array]:
        """Return the unit radial direction of each of the (..., 3) `points`, and its height above the surface."""
        # Each coordinate is a contiguous (rows, columns) array: `cv2.remap` needs two axes, and NumPy is faster.
        count = points.size // 3
        row_count = count // _MAX_REMAP_WIDTH + 1
        offsets = np.ones((3, row_count, -(-count // row_count)), np.float32)
        offsets.reshape(3, -1)[:, :count] = points.reshape(-1, 3).T - self.center[:, None]
        distances = np.sqrt(np.square(offsets).sum(axis=0))
        x, y, z = offsets / distances
        columns = (np.arctan2(x, -y) / (2 * np.pi) + 0.5) * (_COLUMN_COUNT - 1)
        rows = np.arccos(z.clip(-1, 1)) / np.pi * (_ROW_COUNT - 1)
        radii = cv2.remap(self._radii, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        directions, heights = cv2.merge([x, y, z]).reshape(-1, 3), (distances - radii).ravel()
        return directions[:count].reshape(points.shape), heights[:count].reshape(points.shape[:-1])


@functools.cache
def _compute_smoothing_weights() -> tuple[Array, Array]:
    """Return the indices of the V outer-surface vertices, and their (grid directions, V) normalized kernel weights."""
    coords = get_vertex_coordinates()
    is_near_ear = (coords.abs_x > 55) & (np.hypot((coords.y - 76) / 20, (coords.z + 12) / 30) < 1)
    is_exterior = (coords.eyelid_distance_mm > 5) & (coords.lip_ring > 6) & (coords.z > -125)
    vertices = np.flatnonzero(~is_near_ear & (coords.ear_mask == 0) & is_exterior)
    polar, azimuth = np.meshgrid(
        np.linspace(0, np.pi, _ROW_COUNT), np.linspace(-np.pi, np.pi, _COLUMN_COUNT), indexing="ij"
    )
    grid = np.stack([np.sin(polar) * np.sin(azimuth), -np.sin(polar) * np.cos(azimuth), np.cos(polar)], -1)
    vertex_directions = normalize_vectors(load_template().base_vertices[vertices] * 1000 - SKULL_CENTER_MM)
    cosines = (grid.reshape(-1, 3) @ vertex_directions.T).astype(np.float32)
    weights = np.exp(np.maximum(_KERNEL_CONCENTRATION * (cosines - cosines.max(1, keepdims=True)), -30))
    return vertices, weights / weights.sum(1, keepdims=True)
