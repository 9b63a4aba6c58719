"""The geometry of the NIR flood: its emitters and its cone."""

from dataclasses import dataclass

import numpy as np

from nirvis.config.camera import FloodSettings
from nirvis.config.spec import Spec
from nirvis.heads.head import Array
from nirvis.sampling.shots import FloodParameters, Shot, sample_parameters

from .camera import LEVEL_CAMERA_AXES, PinholeCamera, make_axis_rotation


@dataclass(frozen=True, eq=False)
class Flood:
    """Spot lights of equal power with parallel axes, in the head's frame."""

    emitter_positions: Array  # (E, 3)
    axes: Array  # (3, 3); the columns point right, up and back, so the light leaves along the negated last column
    cone_deg: float
    radius_m: float


def build_flood(shot: Shot, camera: PinholeCamera, spec: Spec) -> Flood:
    """Return the flood of `shot`, which is mounted on `camera` and aimed relative to the face."""
    parameters = shot.lights.flood or sample_parameters(FloodParameters, spec.flood)
    view_axes = shot.view_to_head @ LEVEL_CAMERA_AXES
    # The roll of an aligned camera stands for the alignment of its image, so the device does not share it.
    device_axes = camera.axes if spec.camera.framing == "frame" else view_axes
    offsets_mm = _compute_emitter_offsets_mm(spec.flood) + np.array([parameters.offset_x_mm, parameters.offset_y_mm])
    return Flood(
        camera.position + offsets_mm @ device_axes[:, :2].T / 1000,
        view_axes @ make_axis_rotation(1, -parameters.aim_x_deg) @ make_axis_rotation(0, parameters.aim_y_deg),
        parameters.cone_deg,
        spec.flood.radius_mm / 1000,
    )


def _compute_emitter_offsets_mm(settings: FloodSettings) -> Array:
    """Return the (E, 2) offsets to the right of the flood's center and above it."""
    count, radius_mm = settings.emitters, settings.span_mm / 2
    if count == 1:
        return np.zeros((1, 2))
    if settings.layout == "row":
        return np.linspace((-radius_mm, 0), (radius_mm, 0), count)
    angles = 2 * np.pi * np.arange(count) / count
    return radius_mm * np.column_stack([np.sin(angles), np.cos(angles)])
