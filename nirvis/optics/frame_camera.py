"""The camera of a whole sensor frame, which has a field of view and shows the face anywhere in it."""

import math
from dataclasses import dataclass

import numpy as np

from nirvis.heads.head import Array

from .camera import LEVEL_CAMERA_AXES, PinholeCamera, make_axis_rotation
from .lens import Intrinsics

_FACE_HALF_SIZE_M = np.array([0.09, 0.12])  # our estimate for a large face, about the mean of its five landmarks
_MAX_RENDERED_PIXELS = 2048**2  # as for the largest `size`
_MARGIN_PX = 2  # around the undistorted image, for interpolation
_MAX_TILT_SINE = 0.98


@dataclass(frozen=True)
class FrameParameters:
    """One sample of the ranges of the same names in `FrameSettings`."""

    fov_deg: float
    k1: float
    k2: float
    face_x: float
    face_y: float


def compute_focal_px(width: int, fov_deg: float) -> float:
    """Return the focal length that gives an undistorted image of `width` pixels the horizontal angle `fov_deg`."""
    return width / 2 / math.tan(math.radians(fov_deg) / 2)


def build_frame_camera(
    face_center: Array,
    world_to_head: Array,
    distance_m: float,
    elevation_deg: float,
    frame: FrameParameters,
    shape: tuple[int, int],
) -> PinholeCamera:
    """Return a camera without roll that pans and tilts so that `face_center` is at the position that `frame` gives.

    With distortion, the result covers the frame's rays, and its `lens` converts its image to the frame.

    Args:
        face_center: (3,) point in the head's frame.
        world_to_head: (3, 3) rotation from `compute_world_to_head`.
        distance_m: Distance from the camera to `face_center`.
        elevation_deg: Angle of the camera above `face_center`.
        frame: The lens, and the position of the face.
        shape: Height and width of the frame.
    """
    size = np.array(shape[::-1])
    lens = Intrinsics(shape, compute_focal_px(shape[1], frame.fov_deg), (size - 1) / 2, frame.k1, frame.k2)
    inner_extent, outer_extent = lens.compute_half_extents()
    right, down = _locate_face(inner_extent, distance_m, np.array([frame.face_x, frame.face_y]))
    ray = np.array([right, -down, -1]) / math.hypot(right, down, 1)  # in the camera's axes
    # The tilt at which the ray has the requested elevation. A steep camera cannot reach it at the frame's sides.
    tilt_sine = -math.sin(math.radians(elevation_deg)) / math.hypot(ray[1], ray[2])
    tilt_deg = math.degrees(math.asin(np.clip(tilt_sine, -_MAX_TILT_SINE, _MAX_TILT_SINE)) + math.atan(down))
    tilted_axes = make_axis_rotation(0, tilt_deg) @ LEVEL_CAMERA_AXES
    ray_x, ray_y, _ = tilted_axes @ ray
    axes = world_to_head @ make_axis_rotation(2, math.degrees(math.atan2(ray_x, ray_y))) @ tilted_axes
    position = face_center - distance_m * (axes @ ray)
    if not (frame.k1 or frame.k2):
        return PinholeCamera(position, axes, lens.focal_px, lens.principal_px, shape[1], shape[0])
    focal_px = min(lens.focal_px, math.sqrt(_MAX_RENDERED_PIXELS / (4 * outer_extent.prod())))
    # With the frame's parity, the pixel centers coincide near the axis, where resampling then does not blur.
    rendered_size = size + 2 * (np.ceil(outer_extent * focal_px - size / 2).astype(int) + _MARGIN_PX)
    width, height = rendered_size.tolist()
    return PinholeCamera(position, axes, focal_px, (rendered_size - 1) / 2, width, height, lens)


def _locate_face(half_extent: Array, distance_m: float, fractions: Array) -> Array:
    """Return the normalized (x, y) of the face's center. A face that is larger than the frame is centered."""
    position = np.zeros(2)
    for _ in range(4):  # the face's depth, and so its size, depend on its position
        depth_m = distance_m / math.hypot(*position, 1)
        free_extent = np.maximum(half_extent - _FACE_HALF_SIZE_M * np.hypot(half_extent, 1) / depth_m, 0)
        position = (2 * fractions - 1) * free_extent
    return position
