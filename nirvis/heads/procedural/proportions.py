"""Anthropometric measurements of a face, and how their means depend on sex, age, build and ancestry."""

import functools
from dataclasses import dataclass

import numpy as np

from nirvis.heads.head import Array

from .gaussian_blendshapes import Vector
from .template import load_template


@dataclass(frozen=True)
class _Measurement:
    """The signed distance along one axis between two template points, and its distribution in mm."""

    endpoints: tuple[Vector, Vector]
    axis: int
    ancestry_offsets: tuple[float, ...]  # in the order of `AncestryWeights`
    sigma: float  # among people with equal traits
    male_offset: float  # added for men and subtracted for women
    age_slope: float = 0  # the change from 20 to 80 years
    build_slope: float = 0  # the change per σ of build


def _mirror_point(x: float, y: float, z: float) -> tuple[Vector, Vector]:
    return (x, y, z), (-x, y, z)


_X, _Y, _Z = range(3)  # width, depth and height
# Template coordinates in mm. BORDER is the outer border of a lip, and EDGE is where it meets the other lip.
_INNER_EYE, _OUTER_EYE = (17.5, -1.3, -0.4), (43.9, 1.3, 0.4)
_NASION, _NOSE_TIP, _NOSE_BASE = (0, -14, 0), (0, -31.3, -37), (0, -20.5, -47.4)
_UPPER_BORDER, _UPPER_EDGE, _LOWER_EDGE = (0, -23.4, -59.7), (0, -18.5, -67), (0, -17.1, -67.8)
_MOUTH_CORNER = (24.6, -4.6, -67)

# Our own estimates, of the magnitude that facial anthropometry reports. They were not fitted to a survey.
_MEASUREMENTS = {
    "intercanthal width": _Measurement(_mirror_point(*_INNER_EYE), _X, (1.3, 2, -1.5, -0.4, -1.4, -0.4), 2.6, 0.6),
    "eye width": _Measurement((_OUTER_EYE, _INNER_EYE), _X, (1.7, -0.4, 0.4, 0.3, 1, 1), 1.4, 0.2, -1),
    "eye opening": _Measurement(
        ((31.1, -4.3, 5.4), (31.1, -3.7, -3.8)), _Z, (-0.1, -0.5, 0.4, 0.1, 0.2, 0.2), 1.05, -0.3, -1.2
    ),
    "eye slant": _Measurement((_OUTER_EYE, _INNER_EYE), _Z, (0.4, 1.4, -0.6, -0.1, -0.8, -0.4), 1.1, -0.45, -1.4),
    "brow ridge": _Measurement((_INNER_EYE, (22, -13, 20)), _Y, (-2, -4.5, 0.3, -1.5, 0.5, -0.3), 1.7, 1.5),
    "brow slant": _Measurement(((50, 1, 19), (13, -15, 19)), _Z, (0.3, 0.6, -0.3, 0, -0.3, 0), 1.1, -0.1, -0.6),
    "brow arch": _Measurement(((33, -10, 19), (50, 1, 19)), _Z, (0,) * 6, 0.8, 0),
    "glabella": _Measurement((_NASION, (0, -15, 17)), _Y, (1.5, 0.5, -0.3, 0, -1, 0.3), 0.9, 0.3),
    "nasion depth": _Measurement((_INNER_EYE, _NASION), _Y, (-3.3, -5, 1.7, -1.1, 2.6, -0.4), 1.5, 0.9),
    "nose width": _Measurement(_mirror_point(17.2, -14, -40), _X, (4, -0.6, -5.8, -2, -4.4, -2.8), 1.9, 1.7, 1, 0.5),
    "bridge width": _Measurement(_mirror_point(7, -15, -14), _X, (1.5, 0.8, -1.2, 0, -0.6, -0.4), 1.5, 0.7),
    "tip width": _Measurement(_mirror_point(7.5, -26, -35), _X, (1.3, 0.3, -1.8, -0.5, -1.5, -0.8), 1.3, 0.5, 0.5),
    "nose length": _Measurement((_OUTER_EYE, _NOSE_BASE), _Z, (-2.5, 1, -0.3, -0.8, 1, -1.4), 2.8, 0.1, 2),
    "nose projection": _Measurement((_OUTER_EYE, _NOSE_TIP), _Y, (-5, -9, 2, -2.5, 4, -2), 3, 2),
    "nose tip depth": _Measurement((_NOSE_BASE, _NOSE_TIP), _Y, (-3.5, -3.5, 1, -1.2, 1.6, -1), 1.7, 0.4),
    "nose tip height": _Measurement((_NOSE_TIP, _NOSE_BASE), _Z, (-1.7, -2.2, -1.5, -2.2, -3.2, -2.7), 1.4, -0.6, -1.5),
    "alar depth": _Measurement(((22, -8, -38), (15, -17, -38)), _Y, (0, -0.5, 0, 0, 0.5, 0), 0.9, 0.3),
    "cheekbones": _Measurement((_OUTER_EYE, (42, 0, -24)), _Y, (0.5, 0.8, -0.5, 0.5, -0.8, -0.8), 1.4, -0.2, -0.5, 0.6),
    "philtrum length": _Measurement((_NOSE_BASE, _UPPER_BORDER), _Z, (-1.6, 0, 1, 0.2, -0.4, -1), 1.6, 0.9, 3.5),
    "upper vermilion": _Measurement((_UPPER_BORDER, _UPPER_EDGE), _Z, (4, 0.2, -1.2, 0.1, -0.4, 0.5), 1.5, -0.35, -2.4),
    "lower vermilion": _Measurement(
        (_LOWER_EDGE, (0, -18.8, -79)), _Z, (4.4, 0.2, -0.8, 0.4, 0, 0.8), 1.7, -0.35, -2.8
    ),
    "lip projection": _Measurement((_OUTER_EYE, _UPPER_EDGE), _Y, (4.5, -2.5, -1.5, 0, -1, -0.5), 2.6, 1.2, -2),
    "lip overjet": _Measurement((_LOWER_EDGE, _UPPER_EDGE), _Y, (0,) * 6, 0.8, 0),
    "mouth width": _Measurement(_mirror_point(*_MOUTH_CORNER), _X, (7.2, 3.2, 2, 4.4, 4, 4.8), 2.1, 1.7, 2, 0.5),
    "mouth corners": _Measurement((_MOUTH_CORNER, _UPPER_EDGE), _Z, (0,) * 6, 1.0, -0.7, -0.8),
    "chin height": _Measurement((_LOWER_EDGE, (0, -1, -111.5)), _Z, (0.5, -1, 0.5, -1, -0.5, -2), 3.4, 2.6, 0, 0.8),
    "chin projection": _Measurement((_LOWER_EDGE, (0, -12, -98)), _Y, (-4, -1.5, 1.5, -0.5, 0.5, -1.5), 2.0, 0.3, 2),
    "forehead width": _Measurement(_mirror_point(57, 18, 28), _X, (1, 3, -1, 1, -1, -2), 3.6, 2.5, 0, 1),
    "cheek width": _Measurement(_mirror_point(52, 16, -52), _X, (1, 3.5, -1.5, 2.5, -1.5, -2), 3.6, 3.8, 1, 3.5),
    "face width": _Measurement(_mirror_point(67, 50, -15), _X, (0, 5, -1.5, 2.5, -1, -3), 4.3, 4.2, 0, 2.5),
    "jaw width": _Measurement(_mirror_point(52, 45, -75), _X, (-2, 1.5, -2.5, 1, -2, -4), 4.6, 6, 3, 3.5),
    "ear span": _Measurement(_mirror_point(88, 99, -4), _X, (-3, 5, 0, 1, 0, -2), 5.5, 8, 2, 2),
    "ear length": _Measurement(((73, 91, 13), (71, 85, -44)), _Z, (-3, 0, 1, 0, 1, 0), 3.5, 2.2, 7),
    "neck width": _Measurement(_mirror_point(41, 88, -103), _X, (0,) * 6, 5.5, 10, 2, 4.5),
}
_MAIN_PROPORTIONS = (
    *("intercanthal width", "eye width", "eye slant", "brow slant", "brow arch", "nose width", "tip width"),
    *("nose length", "philtrum length", "mouth width", "mouth corners", "chin height", "cheek width", "jaw width"),
)


def get_main_proportion_mask() -> Array:
    """Return which measurements make a face a caricature if they vary independently of each other."""
    return np.isin(list(_MEASUREMENTS), _MAIN_PROPORTIONS)


def get_trait_slopes_mm() -> Array:
    """Return the (9, measurements) offsets per unit of masculinity, age fraction, build and each ancestry."""
    rows = [
        (2 * item.male_offset, item.age_slope, item.build_slope, *item.ancestry_offsets)
        for item in _MEASUREMENTS.values()
    ]
    return np.array(rows).T


def get_sigmas_mm() -> Array:
    """Return the σ of each measurement among people with equal traits."""
    return np.array([item.sigma for item in _MEASUREMENTS.values()])


def measure_shapes(shapes: Array) -> Array:
    """Return the (..., measurements) values in mm of (..., N, 3) shapes or offsets."""
    vertices, axes = find_endpoints()
    return 1000 * (shapes[..., vertices[:, 0], axes] - shapes[..., vertices[:, 1], axes])


@functools.cache
def find_endpoints() -> tuple[Array, Array]:
    """Return the (measurements, 2) indices of the skin vertices nearest to the endpoints, and each one's axis."""
    template = load_template()
    endpoints = np.array([item.endpoints for item in _MEASUREMENTS.values()])
    skin_mm = template.base_vertices[: template.skin_vertex_count] * 1000
    vertices = np.linalg.norm(endpoints[:, :, None] - skin_mm, axis=-1).argmin(-1)
    return vertices, np.array([item.axis for item in _MEASUREMENTS.values()])
