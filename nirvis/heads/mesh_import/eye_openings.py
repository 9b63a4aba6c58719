"""Detection of open eyes from geometry alone, for faces that have no colour and no separate eyeballs.

An open eye has two concave creases, where the eyeball meets each lid, and a convex lid margin outside each crease.
A closed eye has one crease. Lengths in this module are millimetres from the eye's landmark, unless named otherwise.
"""

import itertools
from dataclasses import dataclass

import cv2
import numpy as np

from nirvis.geometry.falloff import smoothstep
from nirvis.heads.head import Array, Mesh

from .fill_meshes import DEPTH_PIXEL_M, fit_eyeball_centre, render_depth_patch

_PATCH_RADIUS_MM, _PIXEL_MM = 20, 1000 * DEPTH_PIXEL_M
_SMOOTHING_MM, _LID_THICKNESS_MM = 0.75, 2.0
# The searched outlines: centre X, half width, centre Z, and the rise from the centre to the corner at +X.
_CORNER_GRID = np.array(list(itertools.product(range(-3, 4), range(10, 16), range(-2, 4), range(-2, 3))), np.float32)
_UPPER_HEIGHTS_MM, _LOWER_HEIGHTS_MM = np.arange(2, 7.6, 0.5), -np.arange(0.5, 5.6, 0.5)
_SAMPLE_POSITIONS = np.linspace(-0.8, 0.8, 13)  # along a lid, whose corners are at -1 and 1
_MIN_OPENING_MM = 4.0
# Per mm. On 15 faces, 12 of them generated, open eyes scored 0.24 to 0.43 and closed eyes 0.01 to 0.18.
_MIN_CREASE_CURVATURE = 0.21


@dataclass(frozen=True, eq=False)
class EyeOpening:
    """The area between two parabolas that meet at the corners of an eye."""

    landmark_m: Array
    corners: Array  # a row of `_CORNER_GRID`
    upper_height: float
    lower_height: float
    curvature: float  # of the weaker crease

    @property
    def iris_centre_m(self) -> Array:
        """The (x, z) of the iris. The upper lid covers more of it than the lower lid does."""
        centre_x, _, centre_z, _ = self.corners
        height = 0.6 * self.upper_height + 0.4 * self.lower_height
        return self.landmark_m[::2] + np.array([centre_x, centre_z + height]) / 1000

    def select_points(self, points_m: Array) -> Array:
        """Return (K,) weights that are 1 for the (K, 3) points on the visible eyeball."""
        x, y, z = 1000 * (points_m - self.landmark_m).T
        positions = (x - self.corners[0]) / self.corners[1]
        upper, lower = (_evaluate_lid(self.corners, positions, h) for h in (self.upper_height, self.lower_height))
        return smoothstep(np.minimum(upper - z, z - lower), -0.3, 0.3) * (y < 12)


def detect_eye_openings(mesh: Mesh, landmarks: Array) -> list[EyeOpening]:
    """Return the openings of both eyes of the face `mesh`, or an empty list if they are closed or are empty sockets."""
    if any(fit_eyeball_centre([mesh], landmark) is not None for landmark in landmarks[:2]):
        return []
    openings = [_fit_opening(mesh, landmark) for landmark in landmarks[:2]]
    return openings if np.mean([opening.curvature for opening in openings]) > _MIN_CREASE_CURVATURE else []


def _evaluate_lid(corners: Array, positions: Array, height: Array | float) -> Array:
    return corners[2] + corners[3] * positions + height * (1 - positions**2)


def _fit_opening(mesh: Mesh, landmark: Array) -> EyeOpening:
    _, _, depth = render_depth_patch([mesh], landmark, _PATCH_RADIUS_MM / 1000)
    depth = cv2.GaussianBlur(1000 * np.minimum(depth, 0.02), (0, 0), _SMOOTHING_MM / _PIXEL_MM)
    concavity = np.clip(-cv2.Sobel(depth, cv2.CV_64F, 0, 2, ksize=1) / _PIXEL_MM**2, -0.5, 0.5)
    corners = _CORNER_GRID.T[:, :, None, None]

    def measure_concavity(heights: Array, offset: float = 0.0) -> Array:
        """Return the mean along each lid, for each row of `_CORNER_GRID` and each of `heights`."""
        x = corners[0] + corners[1] * _SAMPLE_POSITIONS
        z = _evaluate_lid(corners, _SAMPLE_POSITIONS, heights[:, None]) + offset
        rows, columns = (_PATCH_RADIUS_MM - z) / _PIXEL_MM, (_PATCH_RADIUS_MM + x) / _PIXEL_MM
        return concavity[rows.astype(int), columns.astype(int)].mean(axis=-1)

    def score_lid(heights: Array, outward_offset: float) -> Array:
        crease, margin = measure_concavity(heights), -measure_concavity(heights, outward_offset)
        return np.minimum(crease, (crease + margin) / 2)

    upper_scores = score_lid(_UPPER_HEIGHTS_MM, _LID_THICKNESS_MM)[:, :, None]
    lower_scores = score_lid(_LOWER_HEIGHTS_MM, -_LID_THICKNESS_MM)[:, None, :]
    is_wide_enough = _UPPER_HEIGHTS_MM[:, None] - _LOWER_HEIGHTS_MM >= _MIN_OPENING_MM
    scores = np.where(is_wide_enough, np.minimum(upper_scores, lower_scores), -np.inf)
    corner_index, upper_index, lower_index = np.unravel_index(scores.argmax(), scores.shape)
    heights = float(_UPPER_HEIGHTS_MM[upper_index]), float(_LOWER_HEIGHTS_MM[lower_index])
    return EyeOpening(landmark, _CORNER_GRID[corner_index], *heights, float(scores.max()))
