"""The flood as arithmetic on a few renders, so that a fit can move it, aim it and narrow it without an engine.

A direction is an (x, y) pair of angles in degrees by which the flood is to the right of the lens and above it, as
seen from the face.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nirvis.engines.constants import FLOOD_EDGE_FRACTION
from nirvis.geometry.alignment import ARCFACE_TEMPLATE, TEMPLATE_SIZE
from nirvis.heads.head import Array
from nirvis.optics.camera import CROP_WIDTH_MM
from nirvis.sampling.shots import FloodParameters, Shot

_BASIS_ANGLE_DEG = 25.0  # our own choice
BASIS_DIRECTIONS_DEG = _BASIS_ANGLE_DEG * np.array([(0, 0), (-1, 0), (1, 0), (0, -1), (0, 1)])
FLOOD_ONLY_RATIO = 1e9


def light_by_flood(shot: Shot, direction_deg: Sequence[float], background_level: float = 0.0) -> Shot:
    """Return `shot` lit by only a flood from `direction_deg`, whose cone does not darken the face."""
    offset_x_mm, offset_y_mm = (1000 * shot.distance_m * np.tan(np.radians(direction_deg))).tolist()
    lights = replace(
        shot.lights,
        flood_ratio=FLOOD_ONLY_RATIO,
        flood=FloodParameters(180.0, offset_x_mm, offset_y_mm, -direction_deg[0], -direction_deg[1]),
        nir_background_gain=0.0,
        nir_background_level=background_level,
    )
    return replace(shot, lights=lights)


def light_by_ambient(shot: Shot, background_gain: float = 0.0) -> Shot:
    """Return `shot` without the flood."""
    lights = replace(shot.lights, flood_ratio=0.0, nir_background_gain=background_gain, nir_background_level=0.0)
    return replace(shot, lights=lights)


def compute_direction_weights(direction_deg: Array) -> Array:
    """Return (..., 5) weights on renders at `BASIS_DIRECTIONS_DEG` that approximate the (..., 2) `direction_deg`.

    They interpolate quadratically along each axis, and include the flood's greater distance at an angle.
    """
    x, y = np.moveaxis(direction_deg / _BASIS_ANGLE_DEG, -1, 0)
    weights = np.stack([1 - x**2 - y**2, x * (x - 1) / 2, x * (x + 1) / 2, y * (y - 1) / 2, y * (y + 1) / 2], axis=-1)
    return weights * _compute_distance_gain(direction_deg)[..., None] / _compute_distance_gain(BASIS_DIRECTIONS_DEG)


def compute_face_plane_mm(size: int, zoom: float = 1.0) -> Array:
    """Return the (2, size, size) positions, right and up, that an aligned crop shows in the plane of the face."""
    origin = (ARCFACE_TEMPLATE.mean(axis=0) + 0.5) / TEMPLATE_SIZE
    x, y = (np.indices((size, size), np.float32)[::-1] + 0.5) / size - origin[:, None, None].astype(np.float32)
    return np.stack([x, -y]) * np.float32(CROP_WIDTH_MM / zoom)


def compute_axis_cosine(position_mm: Array, distance_m: Array, offset_mm: Array, aim_deg: Array) -> Array:
    """Return the cosine of the angle between the flood's axis and a point in the plane of the face.

    The first axis of `position_mm`, `offset_mm` and `aim_deg` is (x, y). The other axes broadcast.
    """
    x, y = (position_mm - offset_mm) / (1000 * distance_m)
    aim_x, aim_y = np.radians(aim_deg)
    return ((x * np.sin(aim_x) + np.cos(aim_x)) * np.cos(aim_y) + y * np.sin(aim_y)) / np.sqrt(1 + x * x + y * y)


def compute_cone_attenuation(axis_cosine: Array, cone_deg: Array) -> Array:
    """Return the flood's relative intensity, as both engines compute it."""
    edge_cosine = np.cos(np.radians(cone_deg) / 2)
    position = np.clip((axis_cosine - edge_cosine) / ((1 - edge_cosine) * FLOOD_EDGE_FRACTION), 0, 1)
    return position * position * (3 - 2 * position)


def _compute_distance_gain(direction_deg: Array) -> Array:
    return 1 / (1 + (np.tan(np.radians(direction_deg)) ** 2).sum(axis=-1))
