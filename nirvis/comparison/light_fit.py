"""Fits a light and a camera to one NIR photo, from renders of the person's head under single lights.

The fit has 19 numbers, and none of them changes the head or its materials.
"""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.optimize import least_squares

from nirvis.calibration.flood_model import (
    compute_axis_cosine,
    compute_cone_attenuation,
    compute_direction_weights,
    compute_face_plane_mm,
    light_by_ambient,
)
from nirvis.geometry.alignment import TEMPLATE_SIZE
from nirvis.heads.head import Array
from nirvis.optics.camera import CROP_WIDTH_MM
from nirvis.optics.degradations import compute_vignette_gain
from nirvis.optics.sensor import apply_tone_curve
from nirvis.sampling.shots import KeyLight, Shot

# The constants in this module are our own choices.
# The azimuth and the elevation of large lights that stand for the unknown room.
_FILL_DIRECTIONS_DEG = {"left": (-65, 0), "right": (65, 0), "above": (0, 55), "below": (0, -55)}
_FILL_ANGLE_DEG, _FILL_ONLY_RATIO = 40.0, 1e4
_AMBIENT_NAMES = ("ambient_environment", *(f"ambient_{name}" for name in _FILL_DIRECTIONS_DEG))
# The initial value, the minimum and the maximum of each parameter.
_PARAMETERS = {
    "flood_x_deg": (0.0, -40, 40),
    "flood_y_deg": (0.0, -40, 40),
    "cone": (1.1, 0.6, 4),  # this and the aim are relative to the angle that the aligned crop subtends
    "aim_x": (0.0, -1, 1),
    "aim_y": (0.0, -1, 1),
    **dict.fromkeys(_AMBIENT_NAMES, (0.05, 0, 10)),  # irradiance relative to the flood's
    "background": (0.05, 0, 4),
    "exposure": (0.25, 0.002, 1.5),
    "vignette": (0.1, 0, 0.95),
    "gamma": (2.2, 1, 4),
    "contrast": (0.15, -0.5, 1),
    "black_level": (0.0, -0.2, 0.3),
    "blur_px": (0.8, 0.2, 3),  # this and the shifts are in pixels of a 112 px image
    "shift_x_px": (0.0, -2, 2),
    "shift_y_px": (0.0, -2, 2),
}
_BACKGROUND_WEIGHT, _BACKGROUND_STRIDE = 0.5, 4  # on the residuals of pixels that show only the background
_MAX_BLURRED_RADIANCE = 4.0
_MAX_ITERATION_COUNT = 20


@dataclass(frozen=True, eq=False)
class LightLayers:
    """Linear (H, W) renders of one shot, each under one light."""

    floods: list[Array]  # one at a known direction, or one at each of `BASIS_DIRECTIONS_DEG`
    ambient: list[Array]  # one for each of `list_ambient_shots`, or for only the first
    background: Array  # a wall of level 1, without the person
    distance_m: float
    crop_scale: float


def list_ambient_shots(shot: Shot) -> list[Shot]:
    """Return `shot` lit by only its environment, and by only each fill light."""
    ambient = light_by_ambient(shot)
    fills = (KeyLight(_FILL_ONLY_RATIO, *direction, _FILL_ANGLE_DEG) for direction in _FILL_DIRECTIONS_DEG.values())
    return [ambient, *(replace(ambient, lights=replace(ambient.lights, key=key)) for key in fills)]


def fit_light(layers: LightLayers, photo: Array, face_mask: Array) -> tuple[dict[str, float], Array]:
    """Return the parameters that minimize the squared error to the uint8 `photo`, and their image from 0 to 1.

    The flood's direction is fitted only if `layers` has several floods, and its cone only if there is any.
    """
    fixed_names = list(_AMBIENT_NAMES[len(layers.ambient) :])
    fixed_names += ["flood_x_deg", "flood_y_deg"] if len(layers.floods) < 2 else []
    fixed_names += ["cone", "aim_x", "aim_y"] if not layers.floods else []
    names = [name for name in _PARAMETERS if name not in fixed_names]
    initial, minimum, maximum = np.array([_PARAMETERS[name] for name in names]).T
    is_background = np.zeros_like(face_mask)
    is_background[::_BACKGROUND_STRIDE, ::_BACKGROUND_STRIDE] = True
    is_background &= (layers.background > 0.5) & (photo > 0)  # black is outside the photo
    pixel_mask = face_mask | is_background
    weights, expected = np.where(face_mask, 1, _BACKGROUND_WEIGHT)[pixel_mask], photo[pixel_mask] / 255
    model = _ImageModel(layers, face_mask)

    def compute_residuals(vector: Array) -> Array:
        return weights * (model.compute_pixels(dict(zip(names, vector, strict=True)), pixel_mask) - expected)

    # The exposure starts near the photo's level, so that a dark photo needs no more iterations.
    exposure_index = names.index("exposure")
    initial[exposure_index] = np.clip((photo[face_mask].mean() / 255) ** 2.2, 2 * minimum[exposure_index], 1)
    solution = least_squares(
        compute_residuals, initial, bounds=(minimum, maximum), x_scale="jac", ftol=2e-3, max_nfev=_MAX_ITERATION_COUNT
    )
    parameters = dict(zip(names, solution.x.tolist(), strict=True))
    return parameters, model.compute_pixels(parameters, np.ones_like(face_mask)).reshape(face_mask.shape)


class _ImageModel:
    def __init__(self, layers: LightLayers, face_mask: Array) -> None:
        self._layers, self._face_mask, self._size = layers, face_mask, len(face_mask)
        self._floods, self._ambient = np.array(layers.floods, float), np.array(layers.ambient, float)
        self._face_plane_mm = compute_face_plane_mm(self._size, 1 / layers.crop_scale).astype(float)
        self._crop_angle_deg = math.degrees(2 * math.atan(CROP_WIDTH_MM / 2000 / layers.distance_m))

    def compute_pixels(self, parameters: dict[str, float], pixel_mask: Array) -> Array:
        """Return the values from 0 to 1 of the pixels in `pixel_mask`."""
        linear = np.tensordot([parameters[name] for name in _AMBIENT_NAMES[: len(self._ambient)]], self._ambient, 1)
        if len(self._floods):
            linear += self._compute_flood(parameters)
        linear /= linear[self._face_mask].mean() + 1e-9
        linear += parameters["background"] * self._layers.background
        linear *= parameters["exposure"] * compute_vignette_gain(linear.shape, np.float64(parameters["vignette"]))
        pixel_scale = self._size / TEMPLATE_SIZE
        kernels = (
            _make_kernel(parameters["blur_px"] * pixel_scale, parameters[name] * pixel_scale)
            for name in ("shift_x_px", "shift_y_px")
        )
        blurred = cv2.sepFilter2D(np.minimum(linear, _MAX_BLURRED_RADIANCE), -1, *kernels)
        return apply_tone_curve(
            blurred[pixel_mask], *(parameters[name] for name in ("gamma", "contrast", "black_level"))
        )

    def _compute_flood(self, parameters: dict[str, float]) -> Array:
        flood = self._floods[0]
        if len(self._floods) > 1:
            weights = compute_direction_weights(np.array([parameters["flood_x_deg"], parameters["flood_y_deg"]]))
            flood = np.maximum(np.tensordot(weights, self._floods, 1), 0)
        aim_deg = np.array([parameters["aim_x"], parameters["aim_y"]]) * self._crop_angle_deg
        axis_cosine = compute_axis_cosine(self._face_plane_mm, self._layers.distance_m, 0, aim_deg)
        return flood * compute_cone_attenuation(axis_cosine, min(parameters["cone"] * self._crop_angle_deg, 180))


def _make_kernel(sigma_px: float, shift_px: float) -> Array:
    """Return a 1D kernel that blurs an image, and moves it by `shift_px` toward higher indices."""
    radius = math.ceil(4 * sigma_px + abs(shift_px)) + 1
    offsets = np.arange(-radius, radius + 1.0)
    gaussian = np.exp(-0.5 * (offsets / sigma_px) ** 2)
    return np.interp(offsets + shift_px, offsets, gaussian / gaussian.sum(), left=0, right=0)
