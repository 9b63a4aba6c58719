"""Finds the largest face in a photo: its 478 Face Mesh points, or five landmarks if it is in profile."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import NamedTuple

import cv2
import numpy as np

from nirvis.errors import InputError
from nirvis.heads.head import Array

from .face_detector import FaceBox
from .networks import load_face_models
from .profiles import confirm_profile, get_profile_landmarks, is_profile
from .warping import apply_similarity
from .windows import DETECTOR_WINDOW_PX, SearchWindow, detect_boxes, extract_window, make_search_window, make_window

# Indices of Face Mesh points. In a pair of rows, the first is on the image's left.
EYE_INDICES = np.array(
    [
        [133, 173, 157, 158, 159, 160, 161, 246, 33, 7, 163, 144, 145, 153, 154, 155],
        [362, 398, 384, 385, 386, 387, 388, 466, 263, 249, 390, 373, 374, 380, 381, 382],
    ]
)
IRIS_INDICES = np.array([[468, 469, 470, 471, 472], [473, 474, 475, 476, 477]])  # the centre, then the rim
BROW_INDICES = np.array(
    [[70, 63, 105, 66, 107, 55, 65, 52, 53, 46], [300, 293, 334, 296, 336, 285, 295, 282, 283, 276]]
)
OUTER_LIP_INDICES = np.array(
    [61, 185, 40, 39, 37, 0, 267, 269, 270, 409, 291, 375, 321, 405, 314, 17, 84, 181, 91, 146]
)
INNER_LIP_INDICES = np.array(
    [78, 191, 80, 81, 82, 13, 312, 311, 310, 415, 308, 324, 318, 402, 317, 14, 87, 178, 88, 95]
)
# Each of the template's five landmarks is the midpoint of two mesh points.
_FIVE_LANDMARK_INDICES = np.array([[33, 133], [362, 263], [4, 4], [61, 61], [291, 291]])
_OUTER_EYE_CORNER_INDICES = [33, 263]

_MESH_INPUT_PX = 192
_MESH_WINDOW_SCALE = 1.5  # window side over face size, as in MediaPipe's face landmark graph

# The remaining constants are our own choices.
_MAX_CANDIDATES = 8  # detections passed to Face Mesh, largest first
_MIN_TILE_PX, _MAX_TILE_LEVEL, _TILE_OVERSAMPLING = 256, 3, 1.3
_JITTER_SHIFT, _JITTER_SCALE, _JITTER_ROLL_RAD = 0.015, 0.05, 0.05
_MIN_PROFILE_MESH_LOGIT = 14  # a fit with a lower logit is discarded if the detectors confirm a profile
# Face Mesh also fits an upright mesh to an upside-down face. In 72 such fits to London and ORL photos, its logit was
# at most 19.2; the median of correct fits was 24.
_CONFIDENT_LOGIT = 22
# On a dim face, Face Mesh can prefer the upside-down fit while the detectors do not, so the score combines them.
# Both values were chosen on 271 photos and renders, each upright and upside down.
_DETECTOR_LOGIT_WEIGHT = 2
_MIN_ROTATED_SCORE_GAIN = 4  # photos are usually upright, so a rotated fit must be clearly better
_ROTATION_WINDOW_SCALE = 2.5  # window side over face size


@dataclass(frozen=True, eq=False)
class DetectedFace:
    points: Array  # (478, 3) in pixels: x, y, and depth on the same scale
    other_face_count: int = 0  # smaller faces in the same photo

    @property
    def landmarks(self) -> Array:
        return get_five_landmarks(self.points)


@dataclass(frozen=True, eq=False)
class DetectedProfile:
    landmarks: Array  # (5, 2) in pixels, in the template's order
    other_face_count: int = 0


class _MeshFit(NamedTuple):
    points: Array  # (478, 3) in the photo's pixels
    logit: float


def get_five_landmarks(points: Array) -> Array:
    """Return the (5, 2) eye centres, nose tip and mouth corners of mesh `points`, in the template's order."""
    return points[_FIVE_LANDMARK_INDICES, :2].mean(axis=1)


def format_face_count_warning(path: PurePath, face: DetectedFace | DetectedProfile) -> str:
    return f"{path.name} shows {face.other_face_count + 1} faces. The largest was used."


def detect_face(photo: Array, path: Path, jitter_count: int = 1) -> DetectedFace:
    """Return the result of `locate_face`, and raise InputError if that face is in profile."""
    face = locate_face(photo, path, jitter_count)
    if isinstance(face, DetectedProfile):
        raise InputError(f"{path}: the face is in profile. Use a more frontal photo.")
    return face


def locate_face(photo: Array, path: Path, jitter_count: int = 1) -> DetectedFace | DetectedProfile:
    """Return the largest face in a photo, at any rotation.

    Args:
        photo: (H, W, 3) uint8 RGB.
        path: The photo's name in error messages.
        jitter_count: The number of slightly different windows over which the points are averaged, to reduce noise.

    Raises:
        InputError: No face was found, or the face models are unavailable.
    """
    for search_windows in _generate_searches(photo.shape):
        candidates = _detect_candidates(photo, search_windows)
        faces = _fit_faces(photo, candidates)
        profiles = _find_profiles(photo, candidates, [fit for fit in faces if fit.logit >= _MIN_PROFILE_MESH_LOGIT])
        faces = [fit for fit in faces if not any(_overlaps_face(box.centre, [fit]) for box in profiles)]
        other_face_count = len(faces) + len(profiles) - 1
        largest_fit = max(faces, key=lambda fit: _measure_extent(fit.points), default=None)
        if profiles and not (largest_fit and _measure_extent(largest_fit.points) > profiles[0].width):
            return DetectedProfile(get_profile_landmarks(profiles[0]), other_face_count)
        if largest_fit:
            points, refined_fit = _resolve_rotation(photo, largest_fit)
            if jitter_count > 1:
                windows = [_make_mesh_window(points, index / jitter_count) for index in range(jitter_count)]
                fits = [_fit_mesh(photo, window) for window in windows]
            else:
                fits = [refined_fit]
            return DetectedFace(np.mean([fit.points for fit in fits if fit] or [points], axis=0), other_face_count)
    raise InputError(f"No face was detected in {path}. Use a sharper photo, or crop it around the face.")


def _generate_searches(shape: tuple[int, ...]) -> Iterator[list[SearchWindow]]:
    """Yield the windows of each search: the complete photo, then smaller and smaller tiles, then rotations."""
    size = np.array(shape[1::-1])
    centre, side = (size - 1) / 2, float(size.max())
    # The short-range detector needs a margin around a tight crop.
    yield [make_search_window(centre, 1.4 * side), make_search_window(centre, side, is_full_range=True)]
    for tile_px in side / 2.0 ** np.arange(1, _MAX_TILE_LEVEL + 1):
        if tile_px >= _MIN_TILE_PX:
            counts = np.ceil(_TILE_OVERSAMPLING * size / tile_px).astype(int)
            axes = [np.linspace(tile_px / 2, size[axis] - tile_px / 2, counts[axis]) for axis in range(2)]
            yield [make_search_window(np.array(xy), tile_px, is_full_range=True) for xy in itertools.product(*axes)]
    yield _make_rotated_windows(centre, 1.2 * side, is_full_range=False)
    yield _make_rotated_windows(centre, side, is_full_range=True)


def _resolve_rotation(photo: Array, fit: _MeshFit) -> tuple[Array, _MeshFit | None]:
    """Return the points of `fit`, or of a clearly better fit at another rotation, and their refinement."""
    points, refined_fit = fit.points, _fit_mesh(photo, _make_mesh_window(fit.points))
    if refined_fit and refined_fit.logit >= _CONFIDENT_LOGIT:
        return points, refined_fit
    min_score = _score_orientation(photo, refined_fit or _MeshFit(points, 0)) + _MIN_ROTATED_SCORE_GAIN
    centre, side = points[:, :2].mean(axis=0), _ROTATION_WINDOW_SCALE * _measure_extent(points)
    for search_window in _make_rotated_windows(centre, side, is_full_range=False):
        for candidate in _fit_faces(photo, _detect_candidates(photo, [search_window])):
            roll_change = _measure_roll(candidate.points) - _measure_roll(fit.points)
            if np.cos(roll_change) > np.cos(np.pi / 6) or not _overlaps_face(centre, [candidate]):
                continue
            refined_candidate = _fit_mesh(photo, _make_mesh_window(candidate.points))
            if refined_candidate and (score := _score_orientation(photo, refined_candidate)) > min_score:
                points, refined_fit, min_score = candidate.points, refined_candidate, score
    return points, refined_fit


def _score_orientation(photo: Array, fit: _MeshFit) -> float:
    """Return the logit of `fit`, plus the weighted logits of both detectors in a window in which `fit` is upright."""
    centre, side = fit.points[:, :2].mean(axis=0), _ROTATION_WINDOW_SCALE * _measure_extent(fit.points)
    window = make_window(centre, side, _measure_roll(fit.points), DETECTOR_WINDOW_PX)
    image, models = extract_window(photo, window, DETECTOR_WINDOW_PX), load_face_models()
    detectors = (models.short_range_detector, models.full_range_detector)
    return fit.logit + _DETECTOR_LOGIT_WEIGHT * sum(detector.predict_max_logit(image) for detector in detectors)


def _detect_candidates(photo: Array, search_windows: list[SearchWindow]) -> list[FaceBox]:
    """Return the largest detections in all of `search_windows`, by descending size."""
    boxes = [box for search_window in search_windows for box in detect_boxes(photo, search_window)]
    return sorted(boxes, key=lambda box: -box.width)[:_MAX_CANDIDATES]


def _fit_faces(photo: Array, candidates: list[FaceBox]) -> list[_MeshFit]:
    """Return a fit for each distinct one of `candidates` that Face Mesh confirms."""
    fits: list[_MeshFit] = []
    for box in candidates:
        if not _overlaps_face(box.centre, fits):
            fit = _fit_mesh(photo, make_window(box.centre, _MESH_WINDOW_SCALE * box.width, box.roll, _MESH_INPUT_PX))
            if fit and not _overlaps_face(fit.points[:, :2].mean(axis=0), fits):
                fits.append(fit)
    return fits


def _find_profiles(photo: Array, candidates: list[FaceBox], fits: list[_MeshFit]) -> list[FaceBox]:
    """Return each distinct one of `candidates` that is a confirmed profile and overlaps none of `fits`."""
    profiles: list[FaceBox] = []
    for box in filter(is_profile, candidates):
        is_duplicate = any(np.linalg.norm(box.centre - other.centre) < other.width / 2 for other in profiles)
        if not (is_duplicate or _overlaps_face(box.centre, fits)) and (profile := confirm_profile(photo, box)):
            profiles.append(profile)
    return profiles


def _fit_mesh(photo: Array, window: Array) -> _MeshFit | None:
    prediction = load_face_models().face_mesh.predict_points(extract_window(photo, window, _MESH_INPUT_PX))
    if prediction is None:
        return None
    points, logit = prediction
    return _MeshFit(apply_similarity(cv2.invertAffineTransform(window), points - (0.5, 0.5, 0)), logit)


def _overlaps_face(position: Array, fits: list[_MeshFit]) -> bool:
    return any(
        np.linalg.norm(position - points[:, :2].mean(axis=0)) <= _measure_extent(points) / 2 for points, _ in fits
    )


def _measure_extent(points: Array) -> float:
    return float(np.ptp(points[:, :2], axis=0).max())


def _measure_roll(points: Array) -> float:
    left_corner, right_corner = points[_OUTER_EYE_CORNER_INDICES]
    return float(np.arctan2(right_corner[1] - left_corner[1], right_corner[0] - left_corner[0]))


def _make_mesh_window(points: Array, jitter_phase: float | None = None) -> Array:
    """Return the upright window around mesh `points`. A `jitter_phase` in [0, 1) selects a small perturbation."""
    roll = _measure_roll(points)
    to_upright = make_window(np.zeros(2), 1, roll, 1)
    upright_points = apply_similarity(to_upright, points[:, :2])
    centre = (upright_points.min(axis=0) + upright_points.max(axis=0)) / 2 @ to_upright[:, :2]
    side = _MESH_WINDOW_SCALE * _measure_extent(upright_points)
    if jitter_phase is not None:
        angle = 2 * np.pi * jitter_phase
        centre = centre + _JITTER_SHIFT * side * np.array([np.sin(angle), np.cos(angle)])
        side *= 1 + _JITTER_SCALE * np.sin(2 * angle)
        roll += _JITTER_ROLL_RAD * np.cos(2 * angle)
    return make_window(centre, side, roll, _MESH_INPUT_PX)


def _make_rotated_windows(centre: Array, side: float, is_full_range: bool) -> list[SearchWindow]:
    return [make_search_window(centre, side, np.radians(roll_deg), is_full_range) for roll_deg in (90, 180, 270)]
