"""Soft masks of the facial features of a registered head, and a front view in which to analyse its textures."""

import functools
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from nirvis.geometry.falloff import smoothstep
from nirvis.geometry.raster import Raster, rasterize_front_view
from nirvis.geometry.uv import sample_texture
from nirvis.geometry.vectors import compute_area_vectors, normalize_vectors
from nirvis.heads.head import Array, Mesh
from nirvis.heads.procedural.template import load_template

from .point_sets import KdTree

_VIEW_WINDOW, _VIEW_PIXEL_M = (-0.07, 0.07, -0.11, 0.06), 0.001
_BARYCENTRIC_SAMPLES = np.array([[4, 1, 1], [1, 4, 1], [1, 1, 4], [2, 2, 2], [3, 3, 0], [0, 3, 3], [3, 0, 3]]) / 6


@dataclass(frozen=True, eq=False)
class FaceMasks:
    """Each `select_*` method maps (K, 3) points to (K,) weights from 0 to 1."""

    fitted_shape: Array  # the template's vertices, fitted to the head
    landmarks: Array

    @functools.cached_property
    def _lip_samples(self) -> tuple[KdTree, Array]:
        """Points on the fitted mouth, and the interpolated index of the edge loop at each."""
        template = load_template()
        triangles = template.triangles[(template.lip_ring[template.triangles] < 14).all(axis=1)]
        points = (_BARYCENTRIC_SAMPLES @ self.fitted_shape[triangles]).reshape(-1, 3)
        return KdTree(points), (template.lip_ring[triangles] @ _BARYCENTRIC_SAMPLES.T).ravel()

    def compute_eye_offsets(self, points: Array) -> Array:
        """Return the offsets of `points` from the landmark of the nearer eye, with X pointing away from the nose."""
        offsets = points - self.landmarks[(points[:, 0] > 0).astype(int)]
        return offsets * np.where(points[:, :1] > 0, 1, (-1, 1, 1))

    def select_lips(self, points: Array, max_loop: float = 7.0) -> Array:
        """Select the mouth up to the template's edge loop `max_loop`, counted from the inside."""
        weights = np.zeros(len(points), np.float32)
        near_mask = (np.abs(points - self.landmarks[3:].mean(axis=0)) < (0.045, 0.03, 0.035)).all(axis=1)
        if near_mask.any():
            tree, loops = self._lip_samples
            weights[near_mask] = smoothstep(loops[tree.find_nearest(points[near_mask])], max_loop + 0.5, max_loop - 0.5)
        return weights

    def select_ellipse(self, points: Array, centre: tuple[float, float], radii: tuple[float, float]) -> Array:
        """Select an ellipse on the front of the face. `centre` is an X and Z as in `compute_eye_offsets`."""
        weights = np.zeros(len(points), np.float32)
        near_mask = (np.abs(points[:, 2] - centre[1]) < radii[1] * 1.1 + 0.005) & (points[:, 1] < 0.04)
        offsets = (self.compute_eye_offsets(points[near_mask])[:, ::2] - centre) / radii
        weights[near_mask] = smoothstep(np.linalg.norm(offsets, axis=1), 1.1, 0.9)
        return weights

    def select_eyes(self, points: Array) -> Array:
        return self.select_ellipse(points, (0, 0.0005), (0.015, 0.0065))

    def select_brows(self, points: Array) -> Array:
        return self.select_ellipse(points, (0.001, 0.02), (0.033, 0.014))

    def select_bare_skin(self, points: Array) -> Array:
        """Select the upper cheeks and the middle of the forehead, where hair and make-up are rarest."""
        cheeks = self.select_ellipse(points, (0.002, -0.026), (0.014, 0.01))
        return np.maximum(cheeks, self.select_ellipse(points, (-0.03, 0.036), (0.02, 0.008)))


@dataclass(frozen=True, eq=False)
class FaceView:
    """An orthographic front view of one part at 1 mm per pixel. Each array has one row for each covered pixel."""

    raster: Raster
    points: Array  # (K, 3)
    uvs: Array  # (K, 2)
    normals: Array  # (K, 3)

    @classmethod
    def from_mesh(cls, mesh: Mesh) -> Self:
        front_indices = np.flatnonzero(mesh.vertices[mesh.triangles[:, 0], 1] < 0.05)
        raster = rasterize_front_view(mesh.vertices, mesh.triangles[front_indices], _VIEW_WINDOW, _VIEW_PIXEL_M)
        visible_indices = front_indices[raster.triangle_indices]
        corners = mesh.vertices[mesh.triangles[visible_indices]]
        uvs = raster.interpolate_attributes(mesh.uvs[visible_indices])
        return cls(
            raster, raster.interpolate_attributes(corners), uvs, normalize_vectors(compute_area_vectors(corners))
        )

    def sample_texture(self, image: Array) -> Array:
        return sample_texture(image, self.uvs)

    def blur_values(self, values: Array, sigma_mm: float) -> Array:
        """Apply a Gaussian filter to (K, ...) `values`, normalized by the coverage."""
        mask = self.raster.coverage_mask
        weighted_sum = cv2.GaussianBlur(self.raster.scatter_to_image(values.astype(np.float32)), (0, 0), sigma_mm)
        weight_sum = cv2.GaussianBlur(mask.astype(np.float32), (0, 0), sigma_mm)
        return (weighted_sum[mask].T / weight_sum[mask]).T
