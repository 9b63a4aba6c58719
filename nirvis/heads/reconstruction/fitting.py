"""Maximum a posteriori fitting of one shape to a person's photos, with a camera and an expression for each photo."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from nirvis.config.people import AppearanceSettings
from nirvis.heads.head import Array, Head, MaterialTextures, MaterialType, Part, make_constant_texture
from nirvis.heads.procedural.scan_prior import ShapeModel, load_scan_prior
from nirvis.heads.procedural.shape import close_lips
from nirvis.heads.procedural.shape_model import load_shape_model
from nirvis.heads.procedural.template import load_template
from nirvis.optics.camera import PinholeCamera
from nirvis.sampling.appearance import EXPRESSIONS, sample_appearance

from .image_sampler import ImageSampler
from .landmark_term import FACE_LANDMARK_COUNT, build_landmark_equations, load_landmark_model
from .photometric_term import PhotometricTerm
from .portrait import Portrait, align_landmarks
from .pose import CAMERA_PARAMETER_COUNT, PIVOT, CameraParameters, NormalEquations, Pose, PosedSkin, get_skin_basis
from .silhouette_term import build_silhouette_equations

# The σ of the silhouette search in each Gauss-Newton iteration. Iterations with None use only the landmarks.
_SEARCH_SCHEDULE_PX = (None, None, None, 3, 3, 2.5, 2.5, 2, 2, 2, 1.5, 1.5, 1.5)
# The landmarks' weight once the image terms are active. It is low because Face Mesh is biased toward its mean face.
_REDUCED_LANDMARK_WEIGHT = 0.3
_INVERSE_DISTANCE_MEAN, _INVERSE_DISTANCE_SIGMA = 0.8, 0.45  # 1/m, so a camera at about 1.25 m
_MORPH_SIGMA = 0.05  # of each morph weight, in addition to the variation between sampled expressions
_MAX_MORPH_WEIGHT = 1.2
# With no larger weight after the landmark iterations, the expression is neutral. A narrower prior then attributes the
# corners of the mouth and the height of the eyebrows to the person's shape.
_MAX_NEUTRAL_WEIGHT, _NEUTRAL_MORPH_SIGMA = 0.3, 0.02
_EXPRESSION_SAMPLE_COUNT = 400
# Chosen on renders. The scans are of few people, so the generated people's main modes supply part of the variance.
_SCAN_MODE_GAIN, _GENERATED_MODE_GAIN, _GENERATED_MODE_COUNT = 0.8, 0.7, 130


@dataclass(frozen=True, eq=False)
class ShapeFit:
    shape: Array  # (N, 3) with a neutral expression
    poses: list[Pose]  # one for each photo
    landmark_errors_px: list[float]  # for each photo, the RMS distance of its landmarks in the aligned crop


def fit_shape(portraits: Sequence[Portrait], other_landmarks: Sequence[Array] = ()) -> ShapeFit:
    """Return the most probable shape and poses for one person's `portraits`, and more photos' Face Mesh points."""
    model = _load_closed_lip_model()
    photos = [_PhotoState(model, portrait.landmarks, portrait) for portrait in portraits]
    photos += [_PhotoState(model, landmarks) for landmarks in other_landmarks]
    return _run_gauss_newton(model, photos, _SEARCH_SCHEDULE_PX)


def fit_pose(shape: Array, portrait: Portrait) -> Pose:
    """Return the most probable camera and expression in `portrait`, given the person's (N, 3) `shape`."""
    model = ShapeModel(shape, np.zeros((0, *shape.shape), np.float32))
    return _run_gauss_newton(model, [_PhotoState(model, portrait.landmarks, portrait)], _SEARCH_SCHEDULE_PX).poses[0]


def estimate_camera(portrait: Portrait) -> PinholeCamera:
    """Return a quick estimate of the camera that projects into the aligned crop, from the landmarks alone."""
    model = _load_closed_lip_model()
    return _run_gauss_newton(model, [_PhotoState(model, portrait.landmarks)], (None, None)).poses[0].camera


@functools.cache
def _load_closed_lip_model() -> ShapeModel:
    """Return the shape prior, with modes that keep the lips closed, so that only the expression opens them."""
    scans, generated = load_scan_prior(), load_shape_model()
    modes = [_SCAN_MODE_GAIN * scans.basis, _GENERATED_MODE_GAIN * generated.basis[:_GENERATED_MODE_COUNT]]
    shapes = np.concatenate([[generated.mean], generated.mean + np.concatenate(modes)])
    for shape in shapes:
        close_lips(shape)
    return ShapeModel(shapes[0], shapes[1:] - shapes[0])


def _run_gauss_newton(model: ShapeModel, photos: Sequence["_PhotoState"], schedule: Sequence[float | None]) -> ShapeFit:
    """Each iteration eliminates every photo's own parameters by a Schur complement, then solves for the shape."""
    count = len(model.basis)
    coefficients = np.zeros(count)
    # The errors of one person's photos are correlated, so their total weight grows with the root of their number.
    photo_weight = len(photos) ** -0.5
    for search_sigma_px in schedule:
        matrix, rhs = np.eye(count), -coefficients  # the unit Gaussian prior on the shape
        eliminations = []
        for photo in photos:
            equations = photo.build_equations(coefficients, search_sigma_px)
            # The augmented matrix has three column blocks: shape, pose and the right-hand side.
            shape_rows, pose_rows = np.split(np.column_stack([equations.matrix, equations.rhs]), [count])
            pose_columns = np.s_[count:-1]
            elimination = np.linalg.solve(pose_rows[:, pose_columns], np.delete(pose_rows, pose_columns, axis=1))
            matrix += photo_weight * (shape_rows[:, :count] - shape_rows[:, pose_columns] @ elimination[:, :-1])
            rhs += photo_weight * (shape_rows[:, -1] - shape_rows[:, pose_columns] @ elimination[:, -1])
            eliminations.append(elimination)
        shape_update = np.linalg.solve(matrix, rhs)
        coefficients = coefficients + shape_update
        for photo, elimination in zip(photos, eliminations, strict=True):
            photo.apply_update(elimination[:, -1] - elimination[:, :-1] @ shape_update)
    errors_px = [photo.measure_landmark_error(coefficients) for photo in photos]
    return ShapeFit(model.compute_shape(coefficients), [photo.get_pose() for photo in photos], errors_px)


class _PhotoState:
    """The observations of one photo, and the current estimates of its morph weights and camera."""

    def __init__(self, model: ShapeModel, landmarks: Array, portrait: Portrait | None = None) -> None:
        self._model = model
        self._sampler = ImageSampler(portrait) if portrait else None
        self._photometric_term = PhotometricTerm(model)
        self._is_neutral: bool | None = None
        self._landmarks = align_landmarks(landmarks)[:FACE_LANDMARK_COUNT]
        mean_landmarks = (load_landmark_model().interpolate_landmarks(model.mean) - PIVOT).astype(float)
        transform, scale = cv2.estimateAffine3D(mean_landmarks, self._landmarks, force_rotation=True)
        rotation, translation = np.hsplit(transform, [3])
        self._camera = CameraParameters(rotation, scale, translation[:2, 0], _INVERSE_DISTANCE_MEAN)
        self._morph_weights, _ = _compute_expression_prior(False)

    def build_equations(self, coefficients: Array, search_sigma_px: float | None) -> NormalEquations:
        """Return the sum of all terms except the shape prior. The image terms need a `search_sigma_px`."""
        model, posed = self._model, self._pose_skin(coefficients)
        if search_sigma_px and self._is_neutral is None:
            weights = [weight for name, weight in self.get_pose().morphs.items() if not name.startswith("gaze")]
            self._is_neutral = max(weights) < _MAX_NEUTRAL_WEIGHT
        landmark_weight = _REDUCED_LANDMARK_WEIGHT if search_sigma_px else 1
        equations = self._build_prior() + build_landmark_equations(model, posed, self._landmarks, landmark_weight)
        if search_sigma_px and self._sampler:
            silhouette = build_silhouette_equations(model, posed, self._sampler, search_sigma_px)
            equations += self._photometric_term.build_equations(posed, self._sampler) + silhouette
        return equations

    def apply_update(self, update: Array) -> None:
        """Add `update`, which has the morph weights followed by the camera parameters."""
        self._morph_weights = np.minimum(self._morph_weights + update[:-CAMERA_PARAMETER_COUNT], _MAX_MORPH_WEIGHT)
        self._camera = self._camera.apply_update(update[-CAMERA_PARAMETER_COUNT:])

    def get_pose(self) -> Pose:
        return Pose(self._camera.pinhole, dict(zip(load_template().morphs, self._morph_weights.tolist(), strict=True)))

    def measure_landmark_error(self, coefficients: Array) -> float:
        """Return the RMS distance in pixels between the detected landmarks and those of the fit."""
        predicted = load_landmark_model().interpolate_landmarks(self._pose_skin(coefficients).pixels)
        return float(np.sqrt(np.mean(np.sum((predicted - self._landmarks[:, :2]) ** 2, axis=1))))

    def _pose_skin(self, coefficients: Array) -> PosedSkin:
        weights = np.concatenate([coefficients, self._morph_weights], dtype=np.float32)
        offsets = np.tensordot(weights, get_skin_basis(self._model), 1)
        return PosedSkin(self._model.mean[: len(offsets)] + offsets, self._camera)

    def _build_prior(self) -> NormalEquations:
        """Return the priors on the morph weights and on the camera's distance."""
        mean_weights, precision = _compute_expression_prior(bool(self._is_neutral))
        morph_slice = slice(len(self._model.basis), -CAMERA_PARAMETER_COUNT)
        count = len(get_skin_basis(self._model)) + CAMERA_PARAMETER_COUNT
        matrix, rhs = np.zeros((count, count)), np.zeros(count)
        negative_penalty = (self._morph_weights < 0) / _MORPH_SIGMA**2  # a soft constraint that weights are ≥ 0
        matrix[morph_slice, morph_slice] = precision + np.diag(negative_penalty)
        rhs[morph_slice] = precision @ (mean_weights - self._morph_weights) - negative_penalty * self._morph_weights
        matrix[-1, -1] = 1 / _INVERSE_DISTANCE_SIGMA**2
        rhs[-1] = (_INVERSE_DISTANCE_MEAN - self._camera.inverse_distance) / _INVERSE_DISTANCE_SIGMA**2
        return NormalEquations(matrix, rhs)


@functools.cache
def _compute_expression_prior(is_neutral: bool) -> tuple[Array, Array]:
    """Return the mean and the precision matrix of the morph weights of default shots, or of their neutral ones."""
    template, rng = load_template(), np.random.default_rng(0)
    mesh = replace(template.build_skin_mesh(template.base_vertices), morphs=template.morphs)
    skin = Part("skin", MaterialType.SKIN, mesh, MaterialTextures(make_constant_texture(1, 1, 1)))
    head = Head((skin,), template.compute_landmarks(template.base_vertices))
    weights_by_expression = dict.fromkeys(EXPRESSIONS.keys() - {"neutral"}, 0) if is_neutral else {}
    settings, samples = AppearanceSettings(**weights_by_expression), []
    for _ in range(_EXPRESSION_SAMPLE_COUNT):
        yaw_deg, pitch_deg = rng.normal(0, 18), rng.normal(0, 10)
        morphs = sample_appearance(head, settings, yaw_deg, pitch_deg, rng).morphs
        samples.append([morphs.get(name, 0) for name in mesh.morphs])
    weights = np.array(samples)
    covariance = np.cov(weights.T) + (_NEUTRAL_MORPH_SIGMA if is_neutral else _MORPH_SIGMA) ** 2 * np.eye(
        weights.shape[1]
    )
    return weights.mean(axis=0), np.linalg.inv(covariance)
