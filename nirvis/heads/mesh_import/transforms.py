"""3D similarity transforms as 4x4 matrices."""

import cv2
import numpy as np

from nirvis.heads.head import Array


def transform_points(matrix: Array, points: Array) -> Array:
    """Apply an affine 4x4 `matrix` to (..., 3) `points`."""
    return points @ matrix[:3, :3].T + matrix[:3, 3]


def get_scale(similarity: Array) -> float:
    return float(np.linalg.norm(similarity[0, :3]))


def make_similarity(linear: Array, source: Array, target: Array | float = 0.0) -> Array:
    """Return the matrix with the 3x3 part `linear` that maps the point `source` to `target`."""
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = linear, target - linear @ source
    return matrix


def fit_similarity_3d(points: Array, targets: Array) -> Array:
    """Return the least-squares rotation, scale and translation from (N, 3) `points` to `targets`."""
    affine, scale = cv2.estimateAffine3D(points.astype(float), targets.astype(float), force_rotation=True)
    rotation, translation = np.hsplit(affine, [3])
    return make_similarity(scale * rotation, np.zeros(3), translation[:, 0])


def compute_pose_jacobian(points: Array, directions: Array) -> Array:
    """Return the (N, 7) derivatives of `points` along `directions` by rotation, translation and log scale."""
    return np.hstack([np.cross(points, directions), directions, np.sum(points * directions, axis=1, keepdims=True)])


def apply_pose_update(pose: Array, update: Array) -> Array:
    """Move the mesh by the inverse of `update`, which is a motion of the face as in `compute_pose_jacobian`."""
    rotation = cv2.Rodrigues(-update[:3].astype(float))[0]
    scale = np.exp(-np.clip(update[6], -0.1, 0.1))
    return make_similarity(scale * rotation, update[3:6]) @ pose
