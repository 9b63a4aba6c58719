"""The camera and expression of one photo, and the linearization that the fit uses.

The fit's parameter vector is: the shape coefficients; the morph weights; then the 7 camera parameters, which are a
rotation vector (3), the log of the scale (1), the translation (2) and the inverse distance (1).
"""

import functools
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from nirvis.geometry.alignment import TEMPLATE_SIZE
from nirvis.geometry.vectors import compute_vertex_normals, normalize_vectors
from nirvis.heads.head import Array
from nirvis.heads.procedural.shape_model import ShapeModel
from nirvis.heads.procedural.template import load_template
from nirvis.optics.camera import PinholeCamera

CAMERA_PARAMETER_COUNT = 7
PIVOT = np.array([0, -0.005, -0.035], np.float32)  # the center of the face, through which the optical axis passes
_MIN_INVERSE_DISTANCE, _MAX_INVERSE_DISTANCE = 0.2, 4  # 5 m and 0.25 m


@dataclass(frozen=True, eq=False)
class Pose:
    """The camera and the expression that were fitted to one photo."""

    camera: PinholeCamera  # projects into the aligned crop
    morphs: dict[str, float]  # weights by name

    def apply_expression(self, shape: Array) -> Array:
        """Return the neutral (N, 3) `shape` with this expression added."""
        offsets = load_template().morphs
        return shape + sum(np.float32(weight) * offsets[name] for name, weight in self.morphs.items())


@dataclass(frozen=True, eq=False)
class NormalEquations:
    """The Gauss-Newton system `matrix @ update = rhs` of one or more energy terms."""

    matrix: Array  # (P, P)
    rhs: Array  # (P,)

    def __add__(self, other: Self) -> Self:
        return type(self)(self.matrix + other.matrix, self.rhs + other.rhs)


def build_normal_equations(jacobian: Array, residuals: Array, weights: Array | float) -> NormalEquations:
    """Return the weighted least-squares system for a (P, N) `jacobian` and N `residuals` (observed - predicted)."""
    weighted = jacobian * np.asarray(weights, jacobian.dtype)
    return NormalEquations((weighted @ jacobian.T).astype(float), weighted @ residuals.astype(float))


@dataclass(frozen=True, eq=False)
class CameraParameters:
    """A perspective camera, parameterized so that its distance changes the perspective but not the image scale."""

    rotation: Array  # (3, 3) from head axes to image axes: right, down and away from the camera
    scale: float  # pixels per metre at `PIVOT`
    translation: Array  # (2,) the pixel position of `PIVOT`
    inverse_distance: float  # 1/m, from the camera to `PIVOT`

    @property
    def pinhole(self) -> PinholeCamera:
        """The equivalent pinhole camera, which projects into the aligned crop."""
        axes = self.rotation.T * (1, -1, -1)
        position = PIVOT + axes[:, 2] / self.inverse_distance
        return PinholeCamera(position, axes, self.scale / self.inverse_distance, self.translation, TEMPLATE_SIZE)

    def project_with_depth(self, points: Array) -> Array:
        """Return (N, 3): the pixel position of each point, and its depth behind `PIVOT` in pixels."""
        return np.column_stack([self.pinhole.project_points(points), self.scale * (points - PIVOT) @ self.rotation[2]])

    def compute_jacobian(self, points: Array, basis: Array) -> Array:
        """Return the (K + 7, N, 3) derivatives of `project_with_depth(points)`.

        The first K are with respect to the weights of the (K, N, 3) offsets `basis`, the last 7 to the camera.
        """
        camera_points = (points - PIVOT) @ self.rotation.T
        projected = self.project_with_depth(points) - np.append(self.translation, 0)
        perspective = 1 / (1 + self.inverse_distance * camera_points[:, 2:])
        jacobian = np.zeros((len(basis) + CAMERA_PARAMETER_COUNT, len(points), 3), np.float32)
        # The basis and the rotation move points in camera space. The chain rule then maps that motion to the image.
        jacobian[:-7] = basis @ self.rotation.T.astype(np.float32)
        jacobian[-7:-4] = np.cross(np.eye(3)[:, None], camera_points)
        for axis in (0, 1):
            depth_coupling = (self.inverse_distance / self.scale * projected[:, axis]).astype(np.float32)
            jacobian[..., axis] -= jacobian[..., 2] * depth_coupling
        jacobian *= (self.scale * np.hstack([perspective, perspective, np.ones_like(perspective)])).astype(np.float32)
        jacobian[-4] = projected  # log scale
        jacobian[-3, :, 0] = jacobian[-2, :, 1] = 1  # translation
        jacobian[-1, :, :2] = -projected[:, :2] * camera_points[:, 2:] * perspective  # inverse distance
        return jacobian

    def apply_update(self, update: Array) -> Self:
        """Return the camera after a (7,) `update` of its parameters."""
        inverse_distance = np.clip(self.inverse_distance + update[6], _MIN_INVERSE_DISTANCE, _MAX_INVERSE_DISTANCE)
        return type(self)(
            rotation=cv2.Rodrigues(update[:3])[0] @ self.rotation,
            scale=self.scale * np.exp(update[3]),
            translation=self.translation + update[4:6],
            inverse_distance=float(inverse_distance),
        )


@dataclass(frozen=True, eq=False)
class PosedSkin:
    """The S skin vertices, with their expression applied, and the camera that observes them."""

    vertices: Array  # (S, 3)
    camera: CameraParameters

    @functools.cached_property
    def pixels(self) -> Array:
        """(S, 2) positions in the aligned crop."""
        return self.camera.pinhole.project_points(self.vertices)

    @functools.cached_property
    def normals(self) -> Array:
        return compute_vertex_normals(self.vertices, load_template().triangles)

    @functools.cached_property
    def view_cosines(self) -> Array:
        """(S,) cosines between the normals and the directions to the camera."""
        return np.sum(self.normals * normalize_vectors(self.camera.pinhole.position - self.vertices), axis=1)


@functools.lru_cache(maxsize=2)
def get_skin_basis(model: ShapeModel) -> Array:
    """Return the (K, S, 3) offsets of the skin per unit of each shape coefficient, then of each morph weight."""
    template = load_template()
    return np.concatenate([model.basis, template.morph_targets])[:, : template.skin_vertex_count].astype(np.float32)


def project_jacobian(jacobian: Array, directions: Array) -> Array:
    """Return the (P, N) components of a (P, N, 3) camera `jacobian` along (N, 2) image `directions`."""
    x, y = directions.astype(np.float32).T
    return jacobian[..., 0] * x + jacobian[..., 1] * y


def find_nearest_vertices(positions: Array) -> Array:
    """Return the index of the skin vertex nearest to each of the (..., 3) `positions` on the undeformed template.

    Calibration files store positions instead of indices, so that they stay valid if the vertices are renumbered.
    """
    template = load_template()
    skin = template.base_vertices[: template.skin_vertex_count].astype(float)
    return np.argmin(np.sum(skin**2, axis=1) - 2 * positions @ skin.T, axis=-1)
