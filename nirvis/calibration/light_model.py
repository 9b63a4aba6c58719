"""Thumbnails of people under any light and tone curve, as weighted sums of a few renders of each.

Light is linear and the sensor runs after the engine, so one prediction of all people takes a few milliseconds.
"""

import itertools
from dataclasses import replace

import numpy as np

from nirvis.config.spec import Spec
from nirvis.heads.head import Array
from nirvis.optics.degradations import compute_vignette_gain
from nirvis.optics.lighting import get_ambient_nir_ratio
from nirvis.optics.sensor import apply_tone_curve, compute_exposure_gain
from nirvis.sampling.shots import Shot

from .flood_model import (
    BASIS_DIRECTIONS_DEG,
    compute_axis_cosine,
    compute_cone_attenuation,
    compute_direction_weights,
    compute_face_plane_mm,
    light_by_ambient,
    light_by_flood,
)
from .people import PeopleSample
from .ranges import Ranges, Values, clip_range, get_range
from .statistics import THUMBNAIL_SIZE, CropRegions, downsample_images

# Our own choices.
_BASIS_DISTANCES_M = np.array([0.55, 0.3, 3.0])  # all directions are rendered at the first
_MAX_DIRECTION_DEG = 50.0  # beyond it, the interpolation of directions is meaningless
_FACE_EDGES_MM = np.array([(-55, 0), (55, 0), (0, 90), (0, -65)])  # the cheeks, the hairline and the chin
_CONE_MARGIN = 0.9  # the fraction of the cone's half angle at which a third of the flood's intensity remains


class LightModel:
    """One shot of each of `people`, with the pose, framing and environment that `spec` gives it."""

    def __init__(self, people: PeopleSample, spec: Spec, regions: CropRegions) -> None:
        small_spec = spec.apply_overrides({"size": 2 * THUMBNAIL_SIZE, "quality": "draft"})
        shots = [people.sample_shot(index, spec) for index in range(len(people.names))]
        layers, max_exposures = [], []
        for index, shot in enumerate(shots):
            renders = people.render_shots(index, small_spec, _list_basis_shots(shot))
            layers.append([downsample_images(render.image, THUMBNAIL_SIZE) for render in renders])
            # Metering lowers the exposure until the highlights do not clip.
            gains = [compute_exposure_gain(renders[0].image, renders[0].shot.landmarks_px, 10**n) for n in (0, -2)]
            max_exposures.append(gains[0] / gains[1] / 100)
        by_direction, by_distance, with_wall, (ambient, with_environment) = np.split(
            np.array(layers, np.float32).swapaxes(0, 1), [5, 7, 10]
        )
        at_distances = np.concatenate([by_direction[:1], by_distance])
        self._flood_layers = np.concatenate([by_direction, by_distance - by_direction[0]])
        self._wall_layers = np.maximum(with_wall - at_distances, 0)
        self._ambient, self._environment = ambient, np.maximum(with_environment - ambient, 0)
        self._max_exposures = _as_images(max_exposures)
        self._ambient_ratios = _as_images(
            [get_ambient_nir_ratio(shot.lights.environment, spec, shot.lights.condition) for shot in shots]
        )
        # Shots at night and in sunlight have their own ratios, which are not fitted.
        self._has_fitted_ratio = _as_images([shot.lights.condition == "any" for shot in shots]) > 0
        self._own_ratios = _as_images([shot.lights.flood_ratio for shot in shots])
        self._flood_power, self._face_mask = spec.flood.power, regions.face_mask
        self._face_plane_mm = compute_face_plane_mm(THUMBNAIL_SIZE, sum(get_range(spec, "camera.crop_zoom")) / 2)

    def predict_thumbnails(self, values: Values) -> Array:
        """Return (N, H, W) thumbnails in levels, given each shot's value of every one of `LIGHT_SETTINGS`."""
        shot_values = {name.rpartition(".")[2]: _as_images(samples) for name, samples in values.items()}
        distance_m = shot_values["distance_m"]
        offset_mm = np.array([shot_values["offset_x_mm"], shot_values["offset_y_mm"]])
        aim_deg = np.array([shot_values["aim_x_deg"], shot_values["aim_y_deg"]])
        direction_deg = np.degrees(np.arctan2(offset_mm, 1000 * distance_m))[..., 0, 0].T
        direction_weights = compute_direction_weights(direction_deg.clip(-_MAX_DIRECTION_DEG, _MAX_DIRECTION_DEG))
        distance_weights = _compute_distance_weights(distance_m.ravel())
        flood = _sum_layers(np.column_stack([direction_weights, distance_weights[:, 1:]]), self._flood_layers)
        axis_cosine = compute_axis_cosine(self._face_plane_mm[:, None], distance_m, offset_mm, aim_deg)
        flood *= compute_cone_attenuation(axis_cosine, shot_values["cone_deg"])
        ratio = self._flood_power * np.where(self._has_fitted_ratio, shot_values["ratio"], self._own_ratios)
        ambient = self._ambient + shot_values["nir_background_gain"] * self._environment
        linear = (ratio * flood + self._ambient_ratios * ambient) / (ratio + self._ambient_ratios)
        linear += shot_values["nir_background_level"] * _sum_layers(distance_weights, self._wall_layers)
        face = np.sort(linear[:, self._face_mask])
        trim_count = face.shape[1] // 8  # metering ignores glare; a symmetric trim keeps the mean
        face_means = _as_images(face[:, trim_count:-trim_count].mean(axis=1)) + 1e-9
        linear *= np.minimum(shot_values["exposure"], self._max_exposures) / face_means
        linear *= compute_vignette_gain(linear.shape[1:], shot_values["vignette"])
        return 255 * apply_tone_curve(linear, shot_values["gamma"], shot_values["contrast"], shot_values["black_level"])


def widen_cone(ranges: Ranges) -> Ranges:
    """Return `ranges` with a cone that lights the whole face in every shot.

    Otherwise the fit would imitate dark hair with an unlit forehead.
    """
    names = ("flood.offset_x_mm", "flood.offset_y_mm", "flood.aim_x_deg", "flood.aim_y_deg")
    extremes = np.array(list(itertools.product(*(ranges[name] for name in names), ranges["camera.distance_m"]))).T
    cosines = compute_axis_cosine(_FACE_EDGES_MM.T[..., None], extremes[4], extremes[:2, None], extremes[2:4, None])
    min_cone_deg = 2 * np.degrees(np.arccos(min(cosines.min(), 1))) / _CONE_MARGIN
    cone_deg = np.logaddexp(
        ranges["flood.cone_deg"], min_cone_deg
    )  # a smooth maximum, at which the solver does not stall
    return ranges | {"flood.cone_deg": clip_range("flood.cone_deg", cone_deg)}


def _list_basis_shots(shot: Shot) -> list[Shot]:
    """Return the flood in 5 directions and at 2 more distances, a wall at all 3, and 2 shots of ambient light."""
    shots = [replace(shot, distance_m=distance_m) for distance_m in _BASIS_DISTANCES_M.tolist()]
    return [
        *(light_by_flood(shots[0], direction_deg) for direction_deg in BASIS_DIRECTIONS_DEG.tolist()),
        *(light_by_flood(other, (0, 0)) for other in shots[1:]),
        *(light_by_flood(other, (0, 0), background_level=1) for other in shots),
        *(light_by_ambient(shots[0], background_gain) for background_gain in (0, 1)),
    ]


def _compute_distance_weights(distances_m: Array) -> Array:
    """Return (N, 3) weights that interpolate between `_BASIS_DISTANCES_M`, quadratically in the inverse distance."""
    return np.vander(1 / distances_m, 3) @ np.linalg.inv(np.vander(1 / _BASIS_DISTANCES_M, 3))


def _sum_layers(weights: Array, layers: Array) -> Array:
    """Return the non-negative sum of (K, N, H, W) `layers` with (N, K) `weights`."""
    return np.maximum(np.einsum("nk,knyx->nyx", weights.astype(np.float32), layers), 0)


def _as_images(values: Array) -> Array:
    """Return N values with the shape (N, 1, 1), which broadcasts over N images."""
    return np.asarray(values, np.float32).reshape(-1, 1, 1)
