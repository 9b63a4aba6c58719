"""Fits the ranges of a spec so that rendered people have the statistics of real crops."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from nirvis.config.spec import PoseSettings, Spec
from nirvis.errors import InputError
from nirvis.heads.head import Array

from .face_geometry import GEOMETRY_SETTINGS, fit_geometry_ranges, fit_pose_half_widths, measure_renders
from .light_model import LightModel, widen_cone
from .people import LinearRender, PeopleSample, capture_crops
from .ranges import (
    DETAIL_SETTINGS,
    LIGHT_SETTINGS,
    Ranges,
    apply_values,
    fit_ranges,
    get_range,
    sample_values,
)
from .real_crops import RealCrops
from .statistics import (
    DETAIL_TOLERANCES,
    LIGHT_TOLERANCES,
    THUMBNAIL_SIZE,
    CropRegions,
    FeatureTarget,
    compute_moments,
    downsample_images,
)

FITTED_NAMES = (*GEOMETRY_SETTINGS, *(setting.name for setting in (*LIGHT_SETTINGS, *DETAIL_SETTINGS)))
CORRECTION_COUNT = 3

# Our own choices.
_MAX_LIGHT_ITERATIONS, _MAX_DETAIL_ITERATIONS = 30, 5
_DIRECTION_DEVIATION_DEG = 10.0  # of a prior; a steep flood must show in the shadows, not just darken the hair
_MIN_MEASURED_RENDERS = 3
_PROBE_RANGE_DEG = np.array([(-30, 30), (-20, 20)])  # of the yaw and the pitch


def create_regions(real: RealCrops) -> CropRegions:
    """Return the regions for the median framing of the photos."""
    zoom, shift_x_px, shift_y_px = np.median(real.geometry[:, 2:], axis=0)
    return CropRegions(zoom, (shift_x_px, shift_y_px))


def fit_camera_ranges(real: RealCrops, people: PeopleSample, spec: Spec, names: Collection[str]) -> Ranges:
    """Return a range for each of `names`, a subset of `FITTED_NAMES`. The ranges of `spec` are the priors."""
    return {
        name: bounds for name, bounds in _CameraFit(real, people, spec, names).fit_ranges().items() if name in names
    }


class _CameraFit:
    """Fits the light on a `LightModel`. Complete renders of each solution correct that model, and the geometry."""

    def __init__(self, real: RealCrops, people: PeopleSample, spec: Spec, names: Collection[str]) -> None:
        self._people, self._spec, self._names = people, spec, names
        self._regions = create_regions(real)
        self._real, self._real_geometry = self._regions.measure_crops(real.images), real.geometry
        self._prior = {setting.name: get_range(spec, setting.name) for setting in (*LIGHT_SETTINGS, *DETAIL_SETTINGS)}
        measured, true = self._probe_face_mesh()
        self._pose_half_widths = fit_pose_half_widths(real.geometry, measured, true, spec.pose)
        self._update_geometry(measured, true)
        self._model = LightModel(people, self._spec, self._regions)
        self._corrections = np.zeros((len(people.names), THUMBNAIL_SIZE, THUMBNAIL_SIZE))

    def fit_ranges(self) -> Ranges:
        ranges, _ = min(map(self._fit_light, self._list_initial_ranges()), key=lambda result: result[1])
        measurements = []
        for _ in range(CORRECTION_COUNT):
            values = sample_values(ranges, len(self._people.names))
            shot_values = (dict(zip(values, row, strict=True)) for row in zip(*values.values(), strict=True))
            renders = self._people.render_people([apply_values(self._spec, row) for row in shot_values])
            ranges = self._fit_detail(ranges, renders)
            crops = self._capture_crops(ranges, renders)
            self._corrections = downsample_images(crops, THUMBNAIL_SIZE) - self._model.predict_thumbnails(values)
            ranges, _ = self._fit_light(ranges)
            # Light, blur and noise change the mesh's error. It has heavy tails, so all corrections' renders are pooled.
            measurements.append(measure_renders(crops, [render.shot.shot for render in renders]))
            self._update_geometry(*map(np.concatenate, zip(*measurements, strict=True)))
        return ranges | {name: get_range(self._spec, name) for name in GEOMETRY_SETTINGS}

    def _probe_face_mesh(self) -> tuple[Array, Array]:
        """Return `measure_renders` for poses around those of the photos, under the default camera."""
        yaw_deg, pitch_deg = np.median(self._real_geometry[:, :2], axis=0).clip(-30, 30)[:, None] + _PROBE_RANGE_DEG
        pose, defaults = PoseSettings(tuple(yaw_deg), tuple(pitch_deg), (0, 0), spread=10), Spec()
        spec = replace(self._spec, pose=pose, camera=defaults.camera, flood=defaults.flood, sensor=defaults.sensor)
        renders = self._people.render_people([spec] * len(self._people.names))
        measured, true = measure_renders(capture_crops(renders), [render.shot.shot for render in renders])
        if len(measured) < _MIN_MEASURED_RENDERS:
            raise InputError("The face mesh finds no faces in renders of the initial spec. Calibrate without --spec.")
        return measured, true

    def _update_geometry(self, measured: Array, true: Array) -> None:
        if len(measured) >= _MIN_MEASURED_RENDERS:
            ranges = fit_geometry_ranges(self._real_geometry, measured, true, self._pose_half_widths, self._spec)
            self._spec = apply_values(self._spec, {name: ranges[name] for name in ranges if name in self._names})

    def _list_initial_ranges(self) -> list[Ranges]:
        """The cost has no gradient while the cone's edge misses the face, or while the wall is black."""
        alternative = {
            "flood.cone_deg": (35.0, 35.0),
            "sensor.nir.vignette": (0.3, 0.3),
            "camera.distance_m": (0.45, 0.7),
            "ambient.nir_background_level": (0.05, 0.1),
        }
        return [self._prior, self._prior | {name: alternative[name] for name in alternative if name in self._names}]

    def _fit_light(self, initial: Ranges) -> tuple[Ranges, float]:
        target = FeatureTarget(self._real.light, LIGHT_TOLERANCES)
        prior_direction_deg = _compute_flood_direction_deg(self._prior)

        def constrain_ranges(ranges: Ranges) -> Ranges:
            return widen_cone(ranges) if "flood.cone_deg" in self._names else ranges

        def compute_residuals(ranges: Ranges) -> Array:
            values = sample_values(constrain_ranges(ranges), len(self._people.names))
            thumbnails = self._model.predict_thumbnails(values) + self._corrections
            return np.concatenate(
                [
                    self._regions.compute_mean_crop_residuals(thumbnails.mean(axis=0) - self._real.mean_thumbnail),
                    target.compute_residuals(compute_moments(self._regions.measure_light(thumbnails))),
                    (_compute_flood_direction_deg(ranges) - prior_direction_deg) / _DIRECTION_DEVIATION_DEG,
                ]
            )

        settings = [setting for setting in LIGHT_SETTINGS if setting.name in self._names]
        photo_count = len(self._real.light)
        ranges, cost = fit_ranges(settings, self._prior, initial, compute_residuals, photo_count, _MAX_LIGHT_ITERATIONS)
        return constrain_ranges(ranges), cost

    def _fit_detail(self, initial: Ranges, renders: Sequence[LinearRender]) -> Ranges:
        target = FeatureTarget(self._real.detail, DETAIL_TOLERANCES)

        def compute_residuals(ranges: Ranges) -> Array:
            features = self._regions.measure_detail(self._capture_crops(ranges, renders))
            return target.compute_residuals(compute_moments(features))

        settings = [setting for setting in DETAIL_SETTINGS if setting.name in self._names]
        return fit_ranges(
            settings, self._prior, initial, compute_residuals, len(self._real.light), _MAX_DETAIL_ITERATIONS
        )[0]

    def _capture_crops(self, ranges: Ranges, renders: Sequence[LinearRender]) -> Array:
        """Return the crops of `renders` with the blur and the noise of `ranges`."""
        values = sample_values(ranges, len(renders))
        rows = zip(renders, values["sensor.nir.blur_px"].tolist(), values["sensor.nir.noise"].tolist(), strict=True)
        return capture_crops([render.replace_sensor(blur_px=blur_px, noise=noise) for render, blur_px, noise in rows])


def _compute_flood_direction_deg(ranges: Ranges) -> Array:
    """Return the (x, y) angles of the flood from the lens at the mean offset, as seen from the nearest face."""
    offset_mm = np.mean([ranges["flood.offset_x_mm"], ranges["flood.offset_y_mm"]], axis=1)
    return np.degrees(np.arctan2(offset_mm, 1000 * ranges["camera.distance_m"][0]))
