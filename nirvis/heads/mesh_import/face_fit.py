"""Non-rigid ICP of the face model to a mesh, which gives its pose, scale and landmarks, and a face score."""

from dataclasses import dataclass
from operator import attrgetter

import cv2
import numpy as np

from nirvis.geometry.raster import rasterize_front_view
from nirvis.geometry.vectors import compute_area_vectors, compute_vertex_normals, normalize_vectors
from nirvis.heads.head import Array
from nirvis.heads.procedural.template import load_template

from .face_model import FACE_WINDOW, load_face_model
from .point_sets import KdTree
from .transforms import apply_pose_update, compute_pose_jacobian, get_scale, transform_points

_PIXEL_M = 0.0008
_NORMAL_WEIGHT_M = 0.008  # in matching, one radian between normals counts as this distance, which aligns creases
_TANGENTIAL_WEIGHT = 0.3  # of a residual along the surface, relative to one along the normal
_LANDMARK_WEIGHT = 2e3  # the inverse of a σ of 0.5 mm
_POSE_DAMPING = 10.0
_POSE_PARAMETER_COUNT = 7
_MIN_COARSE_SCORE = 0.25  # faces score 0.6 or more after the coarse schedule
_AMBIGUOUS_SCORES = (0.45, 0.85)  # in this range, the rarer mouth shapes are also tried

# For each iteration, in metres: the scale of the Cauchy weight, and the σ of a match. A large σ makes the model stiff.
type _Schedule = tuple[tuple[float, float], ...]
_COARSE_SCHEDULE: _Schedule = ((0.008, 0.03), (0.006, 0.02), (0.005, 0.012), (0.005, 0.01))
_MEDIUM_SCHEDULE: _Schedule = ((0.005, 0.008), (0.004, 0.006), (0.003, 0.004), (0.003, 0.004), (0.002, 0.003))
_FINE_SCHEDULE: _Schedule = ((0.002, 0.003),) * 2 + ((0.002, 0.002),) * 4 + ((0.001, 0.001),) * 8


@dataclass(frozen=True, eq=False)
class FaceFit:
    pose: Array  # 4x4, from mesh coordinates to those of `shape`
    shape: Array  # the template's vertices, fitted to the mesh
    fit_score: float  # the correlation of its band-passed normals with the mesh's, times `coverage`
    coverage: float  # the fraction of the face that is on the mesh

    @property
    def landmarks(self) -> Array:
        return load_template().compute_landmarks(self.shape)


@dataclass(frozen=True, eq=False)
class _FitState:
    pose: Array
    coefficients: Array
    cost: float = 0.0

    @property
    def shape(self) -> Array:
        model = load_face_model()
        return model.mean + np.tensordot(self.coefficients, model.basis, 1)


class _NoOverlapError(Exception):
    """The mesh covers too little of the face window."""


def fit_face(vertices: Array, triangles: Array, pose: Array, landmarks: Array | None = None) -> FaceFit:
    """Fit the face model from an approximate `pose`. `landmarks`, in mesh coordinates, constrain the fit if given."""

    def score_state(state: _FitState) -> FaceFit:
        scores = _compute_fit_score(transform_points(state.pose, vertices), triangles, state.shape)
        return FaceFit(state.pose, state.shape, *scores)

    model = load_face_model()
    state = _FitState(pose, np.zeros(len(model.basis), np.float32))
    try:
        state = _FitTarget(vertices, triangles, state.pose, landmarks).optimize_state(state, _COARSE_SCHEDULE)
        target = _FitTarget(vertices, triangles, state.pose, landmarks)
    except _NoOverlapError:
        return FaceFit(state.pose, state.shape, 0.0, 0.0)
    if landmarks is None and (coarse_fit := score_state(state)).fit_score < _MIN_COARSE_SCORE:
        return coarse_fit
    # The coefficients are reset, because they have compensated for the error of the initial pose.
    state = target.optimize_state(_FitState(state.pose, np.zeros_like(state.coefficients)), _COARSE_SCHEDULE[2:])
    # The lips converge to the nearest crease, which may be a local minimum.
    fits = []
    for initializations in model.mouth_initializations:
        starts = (_FitState(state.pose, state.coefficients + offset) for offset in initializations)
        best_state = min((target.optimize_state(start, _MEDIUM_SCHEDULE) for start in starts), key=attrgetter("cost"))
        fits.append(score_state(target.optimize_state(best_state, _FINE_SCHEDULE)))
        if not _AMBIGUOUS_SCORES[0] < fits[-1].fit_score < _AMBIGUOUS_SCORES[1]:
            break
    return max(fits, key=attrgetter("fit_score"))


class _FitTarget:
    """The surface of a mesh that is visible from the front in one pose."""

    def __init__(self, vertices: Array, triangles: Array, pose: Array, landmarks: Array | None) -> None:
        points, normals, coverage_mask = _render_front_view(transform_points(pose, vertices), triangles)
        if coverage_mask.mean() < 0.1:
            raise _NoOverlapError
        self._points, self._normals = points[coverage_mask], normals[coverage_mask]
        self._tree = KdTree(np.hstack([self._points, _NORMAL_WEIGHT_M * self._normals]))
        self._target_to_mesh, self._landmarks = np.linalg.inv(pose), landmarks

    def optimize_state(self, state: _FitState, schedule: _Schedule) -> _FitState:
        for distance_scale, sigma in schedule:
            state = self._run_iteration(state, distance_scale, sigma)
        return state

    def _run_iteration(self, state: _FitState, distance_scale: float, sigma: float) -> _FitState:
        """Run one Gauss-Newton iteration on the pose and the coefficients jointly."""
        model, shape = load_face_model(), state.shape
        target_to_model = state.pose @ self._target_to_mesh
        rotation = target_to_model[:3, :3] / get_scale(target_to_model)
        points = shape[model.visible_indices]
        normals = compute_vertex_normals(shape, model.triangles)[model.visible_indices]
        query_points = transform_points(np.linalg.inv(target_to_model), points)
        matches = self._tree.find_nearest(np.hstack([query_points, _NORMAL_WEIGHT_M * normals @ rotation]))
        residuals = transform_points(target_to_model, self._points[matches]) - points
        matched_normals = self._normals[matches] @ rotation.T
        squared_distances = np.sum(residuals**2, axis=1) / distance_scale**2
        weights = 1 / (1 + squared_distances) / sigma

        mean_normals = normalize_vectors(matched_normals + normals)
        equations = [_build_equations(points, model.visible_basis, mean_normals, residuals, weights)]
        for axis in np.eye(3)[[0, 2]]:
            equations.append(
                _build_equations(points, model.visible_basis, axis, residuals, _TANGENTIAL_WEIGHT * weights)
            )
        if self._landmarks is not None:
            landmarks, basis = map(load_template().compute_landmarks, (shape, model.basis))
            errors = transform_points(state.pose, self._landmarks) - landmarks
            landmark_weights = np.full(len(landmarks), _LANDMARK_WEIGHT)
            equations += [_build_equations(landmarks, basis, axis, errors, landmark_weights) for axis in np.eye(3)]
        system = np.vstack(equations)
        gram = (system.T @ system).astype(float)
        prior = np.concatenate([np.full(_POSE_PARAMETER_COUNT, _POSE_DAMPING), np.ones(len(model.basis))])
        gradient = gram[:-1, -1] - np.concatenate([np.zeros(_POSE_PARAMETER_COUNT), state.coefficients])
        update = np.linalg.solve(gram[:-1, :-1] + np.diag(prior), gradient)

        normal_errors = np.sum((matched_normals - normals) ** 2, axis=1) * (_NORMAL_WEIGHT_M / distance_scale) ** 2
        cost = float(np.log1p(squared_distances + normal_errors).sum() + state.coefficients @ state.coefficients)
        coefficients = state.coefficients + update[_POSE_PARAMETER_COUNT:].astype(np.float32)
        return _FitState(apply_pose_update(state.pose, update), coefficients, cost)


def _build_equations(points: Array, basis: Array, directions: Array, residuals: Array, weights: Array) -> Array:
    """Return weighted linear equations that cancel `residuals` along `directions`, with the right-hand side last."""
    directions = np.broadcast_to(directions, points.shape).astype(np.float32)
    shape_jacobian = sum(basis[..., axis] * directions[:, axis] for axis in range(3) if directions[:, axis].any())
    right_side = np.sum(residuals * directions, axis=1, keepdims=True)
    columns = [compute_pose_jacobian(points, directions), np.transpose(shape_jacobian), right_side]
    return np.hstack(columns, dtype=np.float32) * weights[:, None].astype(np.float32)


def _render_front_view(vertices: Array, triangles: Array) -> tuple[Array, Array, Array]:
    """Return images of the positions, the normals (facing the viewer, whatever the winding) and the coverage."""
    raster = rasterize_front_view(vertices, triangles, FACE_WINDOW, _PIXEL_M)
    corners = vertices[triangles[raster.triangle_indices]].astype(np.float32)
    normals = normalize_vectors(compute_area_vectors(corners))
    normal_image = raster.scatter_to_image(np.where(normals[:, 1:2] > 0, -normals, normals))
    normal_image = normalize_vectors(cv2.GaussianBlur(normal_image, (0, 0), 0.8))
    return raster.scatter_to_image(raster.interpolate_attributes(corners)), normal_image, raster.coverage_mask


def _compute_fit_score(vertices: Array, triangles: Array, shape: Array) -> tuple[float, float]:
    """Return the fit score and the coverage. Any smooth surface fits roughly, so band-passed normals are compared."""
    model_points, model_normals, model_mask = _render_front_view(shape, load_face_model().triangles)
    mesh_points, mesh_normals, mesh_mask = _render_front_view(vertices, triangles)
    x, y, z = model_points.transpose(2, 0, 1)
    face_mask = model_mask & ((x / 0.055) ** 2 + ((z + 0.03) / 0.07) ** 2 < 1) & (y < 0.02)
    overlap_mask = face_mask & mesh_mask & (np.abs(mesh_points[..., 1] - y) < 0.008)
    weights = overlap_mask.astype(np.float32)[..., None]

    def blur_overlap(image: Array, sigma_m: float) -> Array:
        weighted_sum = cv2.GaussianBlur(image * weights, (0, 0), sigma_m / _PIXEL_M)
        weight_sum = cv2.GaussianBlur(weights, (0, 0), sigma_m / _PIXEL_M)
        return weighted_sum[overlap_mask] / weight_sum[overlap_mask][:, None]

    def extract_detail(image: Array) -> Array:
        return normalize_vectors((blur_overlap(image, 0.002) - blur_overlap(image, 0.008)).ravel())

    coverage = float(overlap_mask.sum() / max(face_mask.sum(), 1))
    return float(extract_detail(model_normals) @ extract_detail(mesh_normals)) * coverage, coverage
