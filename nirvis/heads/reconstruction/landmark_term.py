"""The fit's landmark term: where Face Mesh's landmarks are on the template, and a model of their error.

The D measurements of a face are its landmarks' (x, y, depth) in the aligned crop, followed by the extent of their
convex hull in 13 directions. `python -m benchmarks.photo_calibration` learns the model from rendered photos.
"""

import functools
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nirvis.heads.head import Array
from nirvis.heads.procedural.coordinates import get_vertex_coordinates
from nirvis.heads.procedural.shape_model import ShapeModel
from nirvis.heads.procedural.template import read_model_arrays

from .pose import (
    NormalEquations,
    PosedSkin,
    build_normal_equations,
    find_nearest_vertices,
    get_skin_basis,
    project_jacobian,
)

LANDMARK_MODEL_PATH = Path(__file__).with_name("points.npz")
FACE_LANDMARK_COUNT = 468  # Face Mesh's other 10 landmarks are on the irises
_HULL_ANGLES = np.radians(np.linspace(10, 170, 13))  # from the image's right side, past the chin, to its left side
_HULL_DIRECTIONS = np.stack([np.cos(_HULL_ANGLES), np.sin(_HULL_ANGLES)], axis=1)


@dataclass(frozen=True, eq=False)
class LandmarkModel:
    """Each landmark as a weighted sum of three skin vertices, and a Gaussian model of the measurements' error."""

    positions: Array  # (468, 3, 3) of each landmark's three vertices, on the undeformed template
    weights: Array  # (468, 3) of those vertices
    bias: Array  # (6, D) the mean error, as coefficients of `compute_pose_features`
    sigmas: Array  # (D,) of the independent part of the error
    modes: Array  # (K, D) principal components of the correlated part, each scaled to 1 σ

    def interpolate_landmarks(self, skins: Array) -> Array:
        """Return the (..., 468, 3) landmarks of (..., S, 3) skins or offsets."""
        return np.einsum("pc,...pcd->...pd", self.weights, skins[..., self._vertex_indices, :])

    def whiten_residuals(self, residuals: Array) -> Array:
        """Transform (..., D) `residuals` so that the modelled error has an identity covariance."""
        directions, attenuation = self._whitening_basis
        scaled = residuals / self.sigmas
        return scaled - (scaled @ directions.T * attenuation) @ directions

    @functools.cached_property
    def _vertex_indices(self) -> Array:
        return find_nearest_vertices(self.positions)

    @functools.cached_property
    def _whitening_basis(self) -> tuple[Array, Array]:
        _, singular_values, directions = np.linalg.svd(self.modes / self.sigmas, full_matrices=False)
        return directions, 1 - 1 / np.sqrt(1 + singular_values**2)


@functools.cache
def load_landmark_model() -> LandmarkModel:
    return LandmarkModel(**read_model_arrays(LANDMARK_MODEL_PATH))


def build_landmark_equations(model: ShapeModel, posed: PosedSkin, detected: Array, weight: float) -> NormalEquations:
    """Linearize the landmark term at `posed`, for the (468, 3) `detected` landmarks in the aligned crop."""
    landmark_model, camera, hull_vertices = load_landmark_model(), posed.camera, get_hull_vertices()
    landmarks = landmark_model.interpolate_landmarks(posed.vertices)
    bias = compute_pose_features(camera.pinhole.axes[:, 2]) @ landmark_model.bias
    predicted = compute_measurements(camera.project_with_depth(landmarks), posed.pixels[hull_vertices]) + bias
    residuals = compute_measurements(detected, detected) - predicted

    landmark_jacobian = camera.compute_jacobian(landmarks, _get_landmark_basis(model))
    landmark_jacobian[..., 2] -= landmark_jacobian[..., 2].mean(axis=1, keepdims=True)
    extreme_vertices = hull_vertices[(posed.pixels[hull_vertices] @ _HULL_DIRECTIONS.T).argmax(axis=0)]
    hull_jacobian = project_jacobian(
        camera.compute_jacobian(posed.vertices[extreme_vertices], get_skin_basis(model)[:, extreme_vertices]),
        _HULL_DIRECTIONS,
    )
    jacobian = np.hstack([landmark_jacobian.reshape(len(landmark_jacobian), -1), hull_jacobian])
    return build_normal_equations(
        landmark_model.whiten_residuals(jacobian), landmark_model.whiten_residuals(residuals), weight
    )


def compute_measurements(landmarks: Array, hull_points: Array) -> Array:
    """Return the (D,) measurements of (468, 3) `landmarks` and (N, 2 or 3) `hull_points`. Depths get a mean of 0."""
    centered = landmarks - (0, 0, landmarks[:, 2].mean())
    return np.concatenate([centered.ravel(), (hull_points[:, :2] @ _HULL_DIRECTIONS.T).max(axis=0)])


def compute_pose_features(view_direction: Array) -> Array:
    """Return the monomials up to degree 2 of the x and z of `view_direction`, the unit vector toward the camera."""
    x, _, z = view_direction
    return np.array([1, x, z, x * x, x * z, z * z])


@functools.cache
def get_hull_vertices() -> Array:
    """Return the vertices that can be on the outline of the cheeks and chin: in front of the ears, above the neck."""
    coords = get_vertex_coordinates()
    max_y = 50 - np.maximum(-65 - coords.z, 0) * 0.7
    return np.flatnonzero((coords.y < max_y) & (coords.z < 10) & (coords.z > -125) & (coords.eyelid_distance_mm > 8))


@functools.lru_cache(maxsize=2)
def _get_landmark_basis(model: ShapeModel) -> Array:
    return load_landmark_model().interpolate_landmarks(get_skin_basis(model))
