"""Detection of a face in a mesh with unknown axes, unit and origin.

In a roughly frontal view the nose tip is a peak of the height map. Around each peak of each view, the slope toward the
peak is sampled on a log-polar grid, where scale and roll are shifts, and is compared with that of the mean face.
"""

import functools
from itertools import pairwise
from operator import itemgetter
from typing import NamedTuple

import cv2
import numpy as np

from nirvis.geometry.raster import rasterize_front_view
from nirvis.geometry.vectors import compute_vertex_normals, normalize_vectors
from nirvis.heads.head import Array

from .face_model import FACE_WINDOW, compute_mean_landmarks, load_face_model
from .point_sets import KdTree, sample_surface
from .transforms import apply_pose_update, compute_pose_jacobian, get_scale, make_similarity, transform_points


class SearchBudget(NamedTuple):
    axis_count: int  # each axis gives two opposite views
    pose_count: int  # candidates that are refined


QUICK_SEARCH, THOROUGH_SEARCH = SearchBudget(40, 12), SearchBudget(110, 64)

_SAMPLE_COUNT, _VIEW_SIZE_PX, _PEAKS_PER_RESPONSE = 60_000, 128, 6
_ANGLE_COUNT, _RING_COUNT, _SCALE_COUNT, _RING_RATIO = 32, 14, 15, 1.15
_INNER_RADIUS_PX, _INNER_RADIUS_M = 1.6, 0.009  # of the innermost ring: the minimum in a view, and on the mean face
_ANGLES = np.arange(_ANGLE_COUNT) * 2 * np.pi / _ANGLE_COUNT
_BACKGROUND_HEIGHT = -1e3
_DUPLICATE_POSE_DISTANCE_M = 0.015
_ICP_DISTANCE_SCALES_M = (0.015, 0.012, 0.008, 0.006, 0.005, 0.005, 0.005)
_ICP_DAMPING = np.diag([1e-3, 1e-3, 1e-3, 0.3, 0.3, 0.3, 3e-3])  # rotation, translation and scale


class _ReferenceFace(NamedTuple):
    descriptors: Array  # one for each roll angle
    nose_tip: Array
    points: Array
    normals: Array


def find_face_poses(vertices: Array, triangles: Array, budget: SearchBudget = QUICK_SEARCH) -> list[Array]:
    """Return candidate 4x4 similarities from the mesh to the mean face, best first."""
    points, normals = sample_surface(vertices, triangles, _SAMPLE_COUNT)
    candidates = [pose for axis in _sample_hemisphere(budget.axis_count) for pose in _propose_poses(points, axis)]
    poses: list[Array] = []
    for _, pose in sorted(candidates, key=itemgetter(0))[: 8 * budget.pose_count]:
        if len(poses) < budget.pose_count and not _is_duplicate_pose(pose, poses):
            poses.append(pose)
    tree = KdTree(points)
    refined = sorted((_refine_pose(pose, points, normals, tree) for pose in poses), key=itemgetter(0))
    poses = [pose for residual, pose in refined if residual < 1]
    return [pose for index, pose in enumerate(poses) if not _is_duplicate_pose(pose, poses[:index])]


def _is_duplicate_pose(pose: Array, other_poses: list[Array]) -> bool:
    landmarks = compute_mean_landmarks()
    displacements = (transform_points(pose @ np.linalg.inv(other), landmarks) - landmarks for other in other_poses)
    return any(np.abs(displacement).max() < _DUPLICATE_POSE_DISTANCE_M for displacement in displacements)


def _sample_hemisphere(count: int) -> Array:
    """Return `count` directions on a Fibonacci spiral."""
    z, azimuth = (np.arange(count) + 0.5) / count, np.arange(count) * np.pi * (3 - np.sqrt(5))
    radius = np.sqrt(1 - z**2)
    return np.stack([radius * np.cos(azimuth), radius * np.sin(azimuth), z], axis=1)


def _sample_slopes(height_map: Array, peaks: Array, radii: Array) -> Array:
    """Return the (P, rings, angles) slopes around (P, 2) `peaks`. The background clips to the steepest slope."""
    x = (peaks[:, :1] + np.outer(radii, np.cos(_ANGLES)).ravel()).astype(np.float32)
    y = (peaks[:, 1:] + np.outer(radii, np.sin(_ANGLES)).ravel()).astype(np.float32)
    heights = cv2.remap(height_map, x, y, cv2.INTER_LINEAR, borderValue=(_BACKGROUND_HEIGHT,))
    differences = heights.reshape(len(peaks), -1, _ANGLE_COUNT) - height_map[peaks[:, 1], peaks[:, 0], None, None]
    return np.clip(differences / radii[:, None], -1.8, 0.6).astype(np.float32)


@functools.cache
def _get_nuisance_basis() -> Array:
    """Return an orthonormal basis of the slope changes that a small view error or the nose's length causes."""
    ring, angle = np.meshgrid(_RING_RATIO ** -np.arange(_RING_COUNT), _ANGLES, indexing="ij")
    patterns = np.array([np.cos(angle), np.sin(angle), ring, ring**0, ring * np.cos(angle), ring * np.sin(angle)])
    basis, _ = np.linalg.qr(patterns.reshape(len(patterns), -1).T)
    return basis.astype(np.float32)


def _compute_descriptors(slopes: Array) -> Array:
    """Flatten `slopes`, and halve their components in the nuisance basis."""
    descriptors, basis = slopes.reshape(-1, _RING_COUNT * _ANGLE_COUNT), _get_nuisance_basis()
    return descriptors - 0.5 * descriptors @ basis @ basis.T


@functools.cache
def _get_reference_face() -> _ReferenceFace:
    model = load_face_model()
    raster = rasterize_front_view(model.mean, model.triangles, FACE_WINDOW, 0.001)
    points = raster.interpolate_attributes(model.mean[model.triangles[raster.triangle_indices]])
    heights_mm = np.maximum(raster.scatter_to_image(-1000 * points[:, 1]), -30)
    height_map = np.where(raster.coverage_mask, heights_mm, _BACKGROUND_HEIGHT)[::-1].astype(np.float32)
    peak = np.array([cv2.minMaxLoc(height_map)[3]])
    slopes = _sample_slopes(height_map, peak, 1000 * _INNER_RADIUS_M * _RING_RATIO ** np.arange(_RING_COUNT))
    rolled_slopes = np.array([np.roll(slopes, roll, axis=-1) for roll in range(_ANGLE_COUNT)])
    voxels = np.floor(model.mean[model.visible_indices] / 0.008)
    indices = model.visible_indices[np.unique(voxels, axis=0, return_index=True)[1]]
    normals = compute_vertex_normals(model.mean, model.triangles)
    nose_tip = points[points[:, 1].argmin()]
    return _ReferenceFace(_compute_descriptors(rolled_slopes), nose_tip, model.mean[indices], normals[indices])


def _find_peaks(height_map: Array) -> Array:
    """Return the (P, 2) x and y of the strongest difference-of-Gaussians peaks, which include even a flat nose."""
    coverage = (height_map > _BACKGROUND_HEIGHT + 1).astype(np.float32)
    interior_mask = cv2.erode(coverage, np.ones((7, 7))) > 0
    levels = [
        cv2.GaussianBlur(height_map * coverage, (0, 0), sigma) / (cv2.GaussianBlur(coverage, (0, 0), sigma) + 1e-9)
        for sigma in (1, 3, 8)
    ]
    peaks = []
    for fine, coarse in pairwise(levels):
        prominence = np.where(interior_mask, fine - coarse, 0)
        for response in (prominence, fine):
            is_peak = (response == cv2.dilate(response, np.ones((5, 5)))) & (prominence > 0)
            order = np.argsort(-prominence[is_peak], kind="stable")
            peaks.append(np.argwhere(is_peak)[order[:_PEAKS_PER_RESPONSE], ::-1])
    return np.unique(np.vstack(peaks), axis=0)


def _compute_costs(descriptors: Array, reference_descriptors: Array) -> Array:
    """Return the (D, angles) cost of each roll: the distance from the mean face, plus a penalty for asymmetry."""
    energy = np.sum(descriptors**2, axis=1, keepdims=True)
    spectra = np.fft.rfft(descriptors.reshape(-1, _RING_COUNT, _ANGLE_COUNT))
    # The products with the mirror images about all axes form a circular convolution.
    convolution = np.fft.irfft(np.sum(spectra**2, axis=1))
    mirror_products = convolution[:, (2 * np.arange(_ANGLE_COUNT) + _ANGLE_COUNT // 2) % _ANGLE_COUNT]
    return energy - 2 * descriptors @ reference_descriptors.T + 0.5 * (energy - mirror_products)


def _propose_poses(points: Array, axis: Array) -> list[tuple[float, Array]]:
    """Return (cost, pose) for the best peaks of the two views along `axis`."""
    reference = _get_reference_face()
    right = normalize_vectors(np.cross(axis, (0.6, 0.8, 0)))
    mesh_to_view = np.array([right, np.cross(axis, right), axis])
    view_points = mesh_to_view.astype(np.float32) @ points.T
    view_origin = view_points.min(axis=1)
    pixel_size = float((view_points.max(axis=1) - view_origin)[:2].max()) / (_VIEW_SIZE_PX - 1) + 1e-12
    x, y, z = (view_points - view_origin[:, None]) / np.float32(pixel_size)
    pixel_indices = (y + 0.5).astype(np.int32) * _VIEW_SIZE_PX + (x + 0.5).astype(np.int32)
    radii = _INNER_RADIUS_PX * _RING_RATIO ** np.arange(_RING_COUNT + _SCALE_COUNT - 1)
    candidates = []
    for sign in (1, -1):
        height_map: Array = np.full(_VIEW_SIZE_PX**2, _BACKGROUND_HEIGHT, np.float32)
        np.maximum.at(height_map, pixel_indices, sign * z)
        height_map = cv2.morphologyEx(height_map.reshape(_VIEW_SIZE_PX, -1), cv2.MORPH_CLOSE, np.ones((3, 3)))
        peaks = _find_peaks(height_map)
        if not len(peaks):
            continue
        slopes = _sample_slopes(height_map, peaks, radii)
        windows = np.stack([slopes[:, start : start + _RING_COUNT] for start in range(_SCALE_COUNT)], axis=1)
        costs = _compute_costs(_compute_descriptors(windows), reference.descriptors).reshape(len(peaks), -1)
        for peak_index in np.argsort(costs.min(axis=1))[:3]:
            scale_index, roll_index = divmod(int(costs[peak_index].argmin()), _ANGLE_COUNT)
            column, row = peaks[peak_index]
            nose_tip = (
                np.array([column, row, sign * height_map[row, column]]) * pixel_size + view_origin
            ) @ mesh_to_view
            # The view with sign -1 is mirrored, which does not change the vertical axis of a symmetric face.
            roll = _ANGLES[roll_index]
            up, back = np.array([-np.sin(roll), np.cos(roll), 0]) @ mesh_to_view, -sign * axis
            scale = _INNER_RADIUS_M / (_INNER_RADIUS_PX * _RING_RATIO**scale_index * pixel_size)
            pose = make_similarity(scale * np.array([np.cross(back, up), back, up]), nose_tip, reference.nose_tip)
            candidates.append((float(costs[peak_index].min()), pose))
    return candidates


def _refine_pose(pose: Array, points: Array, normals: Array, tree: KdTree) -> tuple[float, Array]:
    """Run point-to-plane ICP against the mean face. Return the residual, from 0 to 1, and the pose."""
    reference = _get_reference_face()
    for distance_scale in _ICP_DISTANCE_SCALES_M:
        matches = tree.find_nearest(transform_points(np.linalg.inv(pose), reference.points))
        residuals = transform_points(pose, points[matches]) - reference.points
        matched_normals = normals[matches] @ pose[:3, :3].T / get_scale(pose)
        squared_distances = np.sum(residuals**2, axis=1) / distance_scale**2
        alignment = np.sum(matched_normals * reference.normals, axis=1) ** 2
        jacobian = compute_pose_jacobian(reference.points, matched_normals)
        weighted_transpose = jacobian.T * (alignment / (1 + squared_distances))
        gradient = weighted_transpose @ np.sum(residuals * matched_normals, axis=1)
        pose = apply_pose_update(pose, np.linalg.solve(weighted_transpose @ jacobian + _ICP_DAMPING, gradient))
    return float(np.mean(np.minimum(squared_distances / 2 + 2 * (1 - alignment), 1))), pose
