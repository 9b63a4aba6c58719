"""The pose and framing of a face in a crop, and the ranges that reproduce those of a set of photos.

The face mesh has its own bias and noise. It is therefore applied to renders of known pose and framing too, and only
the difference between the two sets is used.
"""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from nirvis.config.spec import PoseSettings, Spec
from nirvis.errors import InputError
from nirvis.geometry.alignment import ARCFACE_TEMPLATE, TEMPLATE_SIZE, fit_similarity
from nirvis.heads.head import Array
from nirvis.photos.faces import detect_face, get_five_landmarks
from nirvis.sampling.shots import Shot, sample_pose

from .ranges import Ranges, clip_range

# In the order of `FaceGeometry`.
GEOMETRY_SETTINGS = (
    "pose.yaw_deg",
    "pose.pitch_deg",
    "camera.crop_zoom",
    "camera.crop_shift_x_px",
    "camera.crop_shift_y_px",
)

# Face Mesh points that expressions barely move: eye corners, temples and cheeks; the forehead; beside the nostrils.
_LEFT_INDICES, _RIGHT_INDICES = [33, 133, 127, 234, 93], [263, 362, 356, 454, 323]
_UPPER_INDICES, _LOWER_INDICES = [10, 151, 109, 338, 9], [2, 164, 205, 425, 152]

# Our own choices.
_OUTLIER_DEVIATIONS = 4.0  # a value further than this many robust standard deviations from the median is clipped
_MIN_POSE_DEVIATION_DEG = 2.0
_SMALL_SAMPLE_DEVIATION_DEG = 10.0  # counts as one more photo, so that a few similar photos do not give a narrow range
_FRAMING_NOISE_MARGIN = 2.0  # on the variance of the mesh's error, which is larger on real faces
_MAX_VIEW_PITCH_DEG = 70  # within the limit that `Spec` enforces
_POSE_SAMPLE_COUNT = 1000


class FaceGeometry(NamedTuple):
    """What the face mesh measures in a crop of `TEMPLATE_SIZE` pixels."""

    yaw_deg: float
    pitch_deg: float
    zoom: float  # this and the shifts map the template to the five landmarks, about the image's center
    shift_x_px: float
    shift_y_px: float
    roll_deg: float  # it is not fitted, and arrays of this tuple omit it


def measure_face_geometry(crop: Array) -> FaceGeometry | None:
    """Return the geometry of the face in the gray uint8 `crop`, or None if no face is found."""
    try:
        points = detect_face(cv2.cvtColor(crop, cv2.COLOR_GRAY2RGB), Path()).points
    except InputError:
        return None
    right = points[_RIGHT_INDICES].mean(axis=0) - points[_LEFT_INDICES].mean(axis=0)
    down = points[_LOWER_INDICES].mean(axis=0) - points[_UPPER_INDICES].mean(axis=0)
    x, y, z = np.cross(down, right)  # the direction of the face; z points away from the camera
    center = (TEMPLATE_SIZE - 1) / 2
    similarity = fit_similarity(ARCFACE_TEMPLATE - center, get_five_landmarks(points) - center)
    yaw_deg, pitch_deg = np.degrees([math.atan2(x, math.hypot(y, z)), math.atan2(-y, -z)])
    roll_deg = math.degrees(math.atan2(similarity[1, 0], similarity[0, 0]))
    return FaceGeometry(yaw_deg, pitch_deg, math.hypot(*similarity[:, 0]), similarity[0, 2], similarity[1, 2], roll_deg)


def measure_renders(crops: Array, shots: Sequence[Shot]) -> tuple[Array, Array]:
    """Return the measured and the true (M, 5) `FaceGeometry` of the `crops` in which a face is found."""
    rows = [
        (
            *geometry[:5],
            pose.yaw_deg,
            pose.pitch_deg - view.elevation_deg,
            view.crop_zoom,
            view.crop_shift_x_px,
            view.crop_shift_y_px,
        )
        for crop, (pose, view) in zip(crops, ((shot.pose, shot.view) for shot in shots), strict=True)
        if (geometry := measure_face_geometry(crop))
    ]
    measured, true = np.hsplit(np.reshape(rows, (-1, 10)), 2)
    return measured, true


def fit_pose_half_widths(real: Array, measured: Array, true: Array, settings: PoseSettings) -> Array:
    """Return the half-widths of the yaw and pitch ranges that give the spread of the photos.

    Args:
        real: (N, 5) `FaceGeometry` of the photos.
        measured, true: The result of `measure_renders` for a wide range of poses.
        settings: Its `spread` relates a range's width to its standard deviation.
    """
    # With very few renders, noise can flatten the line.
    slopes = np.maximum([np.polyfit(true[:, index], measured[:, index], 1)[0] for index in range(2)], 0.5)
    noise_variances = clip_outliers(measured[:, :2] - slopes * true[:, :2]).var(axis=0)
    variances = np.maximum(clip_outliers(real[:, :2]).var(axis=0, ddof=1) - noise_variances, 0) / slopes**2
    variances += (_SMALL_SAMPLE_DEVIATION_DEG**2 - variances) / (len(real) + 1)
    return np.maximum(np.sqrt(variances), _MIN_POSE_DEVIATION_DEG) / _measure_pose_deviation(settings)


def fit_geometry_ranges(real: Array, measured: Array, true: Array, pose_half_widths: Array, spec: Spec) -> Ranges:
    """Return the ranges of `GEOMETRY_SETTINGS`, after subtracting the mesh's error on renders from the photos.

    The result is the more accurate, the more the renders resemble the photos.
    """
    real, errors = clip_outliers(real), clip_outliers(measured - true)
    centers = real.mean(axis=0) - errors.mean(axis=0)
    jitter_variances = np.maximum(real.var(axis=0) - _FRAMING_NOISE_MARGIN * errors.var(axis=0), 0)
    half_widths = np.concatenate([pose_half_widths, np.sqrt(3 * jitter_variances[2:])])  # the framing is uniform
    # The camera sees the head's pitch less its own elevation, which has a spread too.
    min_elevation, max_elevation = spec.camera.elevation_deg
    half_widths[1] = math.sqrt(max(half_widths[1] ** 2 - (max_elevation - min_elevation) ** 2 / 4, 0))
    bounds = np.column_stack([centers - half_widths, centers + half_widths])
    bounds[1] = np.clip(
        bounds[1] + (min_elevation + max_elevation) / 2,
        max_elevation - _MAX_VIEW_PITCH_DEG,
        min_elevation + _MAX_VIEW_PITCH_DEG,
    )
    return {name: clip_range(name, row) for name, row in zip(GEOMETRY_SETTINGS, bounds, strict=True)}


def clip_outliers(values: Array) -> Array:
    """Clip each column of `values` to a few robust standard deviations around its median."""
    median = np.median(values, axis=0)
    # The 90th percentile keeps a second mode, such as daytime photos among night photos. 1.645 is its normal quantile.
    limit = _OUTLIER_DEVIATIONS * np.percentile(np.abs(values - median), 90, axis=0, method="lower") / 1.645
    return np.clip(values, median - limit, median + limit)


def _measure_pose_deviation(settings: PoseSettings) -> float:
    """Return the standard deviation of an angle that is sampled from [-1, 1] with the spread of `settings`."""
    unit_settings, rng = settings.apply_overrides({"yaw_deg": (-1, 1)}), np.random.default_rng(0)
    return float(np.std([sample_pose(unit_settings, rng).yaw_deg for _ in range(_POSE_SAMPLE_COUNT)]))
