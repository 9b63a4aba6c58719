"""Sampling a shot: everything that the two images of a pair share, and each camera's sensor parameters.

The field names of these dataclasses are the keys of `shots.json`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from statistics import NormalDist
from typing import Any, Literal

import numpy as np

from nirvis.config.camera import Compression
from nirvis.config.settings import FloatOrRange, Range, Settings, get_bounds
from nirvis.config.spec import SPECTRA, PoseSettings, Spec, Spectrum
from nirvis.geometry.alignment import TEMPLATE_SIZE, scale_template
from nirvis.heads.head import Array, Head
from nirvis.optics.camera import (
    PinholeCamera,
    compute_world_to_head,
    fit_aligned_camera,
    get_crop_scale,
    make_axis_rotation,
)
from nirvis.optics.environments import select_night_environments, select_sunlit_environments
from nirvis.optics.frame_camera import FrameParameters, build_frame_camera

from .appearance import Appearance, apply_morphs, sample_appearance
from .seeds import create_rng

# Our own choices. The key light is in front of the face, and mostly above it.
_KEY_AZIMUTH_DEG, _KEY_ELEVATION_DEG, _KEY_ANGLE_DEG = (-80, 80), (-10, 60), (5, 45)
_FRONTAL_KEY_GAIN, _FRONTAL_AZIMUTH_DEG, _FRONTAL_ELEVATION_DEG = 4, (-20, 20), (0, 25)  # as in an enrollment photo
_GREEN_TINT_SCALE = 0.25  # real lights vary mostly in color temperature, and little from green to magenta
# In sunlight, the key light is the sun. Its ratio to the sky's light is our estimate, from haze to a clear sky.
_SUN_RATIO, _SUN_AZIMUTH_DEG, _SUN_ELEVATION_DEG, _SUN_ANGLE_DEG = (1, 4), (-130, 130), (10, 65), (0.53, 0.53)
# At night the VIS camera has no flood, so its image is darker and noisier. Our own estimates.
_NIGHT_VIS_EXPOSURE_GAIN, _NIGHT_VIS_NOISE_GAIN = 0.5, 3.0
# Each wavelength needs its own NIR textures. An LED's spectrum is about this wide, so finer steps would add little.
_MAX_WAVELENGTH_STEP_NM = 30

Condition = Literal["any", "night", "sunlight"]


@dataclass(frozen=True)
class HeadPose:
    """The head's rotation. Positive yaw is toward the image's right, and positive pitch is up."""

    yaw_deg: float = 0.0
    pitch_deg: float = 0.0
    roll_deg: float = 0.0


@dataclass(frozen=True)
class KeyLight:
    """An additional directional light. At an azimuth and elevation of 0, it is behind the camera."""

    ratio: float = 0.0  # its irradiance divided by the environment's irradiance on the face
    azimuth_deg: float = 0.0  # positive is toward the image's right
    elevation_deg: float = 0.0
    angle_deg: float = 20.0  # angular diameter


@dataclass(frozen=True)
class FloodParameters:
    """One sample of the ranges of the same names in `FloodSettings`."""

    cone_deg: float
    offset_x_mm: float
    offset_y_mm: float
    aim_x_deg: float
    aim_y_deg: float


@dataclass(frozen=True)
class ViewParameters:
    """One sample of the ranges of the same names in `CameraSettings`."""

    elevation_deg: float = 0.0
    crop_zoom: float = 1.0
    crop_shift_x_px: float = 0.0
    crop_shift_y_px: float = 0.0


@dataclass(frozen=True)
class LightParameters:
    """The sampled lights of a shot. `compute_lighting` converts them to physical lights."""

    environment: str  # a name in the `EnvironmentLibrary`
    rotation_deg: float = 0.0
    tint: tuple[float, ...] = (1.0, 1.0, 1.0)
    key: KeyLight = KeyLight()
    flood_ratio: float = 10.0
    flood: FloodParameters | None = None  # None is the midpoints of the spec's ranges
    condition: Condition = "any"
    nir_background_gain: float = 1.0
    nir_background_level: float = 0.0


@dataclass(frozen=True)
class SensorParameters:
    """One sample from a camera's `ResponseSettings`."""

    exposure: float = 0.26
    noise: float = 0.0
    blur_px: float = 0.0
    gamma: float = 2.2
    contrast: float = 0.0
    black_level: float = 0.0
    vignette: float = 0.0
    motion_blur_px: float = 0.0
    downscale: float = 1.0
    compression: Compression = "none"
    compression_quality: float = 90.0


@dataclass(frozen=True)
class Shot:
    """All sampled parameters of one pair. The defaults give a frontal view of the neutral head."""

    lights: LightParameters
    pose: HeadPose = HeadPose()
    distance_m: float = 0.6
    look: Appearance = field(default_factory=Appearance)
    captures: dict[Spectrum, SensorParameters] = field(
        default_factory=lambda: dict.fromkeys(SPECTRA, SensorParameters())
    )
    seed: int = 0  # of the engine's samples and the sensor's noise
    wavelength_nm: float | None = None  # None is the spec's
    view: ViewParameters = ViewParameters()
    frame: FrameParameters | None = None  # only for a whole frame; None is the midpoints of the spec's ranges

    def pin_wavelength(self, spec: Spec) -> Spec:
        """Return `spec` with this shot's wavelength if it has a range, and otherwise `spec` itself."""
        if isinstance(spec.wavelength, tuple):
            return replace(spec, wavelength=self.wavelength_nm or spec.wavelength_nm)
        return spec

    @property
    def world_to_head(self) -> Array:
        """The (3, 3) rotation from the world frame to the frame of the posed head."""
        return compute_world_to_head(self.pose.yaw_deg, self.pose.pitch_deg, self.pose.roll_deg)

    @property
    def view_to_head(self) -> Array:
        """As `world_to_head`, from a world that is tilted so that +Y points from the camera to the face."""
        return self.world_to_head @ make_axis_rotation(0, -self.view.elevation_deg)

    def compute_landmarks(self, head: Head) -> Array:
        """Return the (5, 3) landmarks of `head` with this shot's morphs applied."""
        return apply_morphs(head.landmarks, head.landmark_morphs, self.look)

    def compute_camera(self, head: Head, spec: Spec) -> PinholeCamera:
        """Return the camera of a whole frame, or else the one that aligns the landmarks of `head` to the template."""
        landmarks, view = self.compute_landmarks(head), self.view
        if spec.camera.framing == "frame":
            frame = self.frame or sample_parameters(FrameParameters, spec.frame)
            return build_frame_camera(
                landmarks.mean(axis=0), self.world_to_head, self.distance_m, view.elevation_deg, frame, spec.image_shape
            )
        shift_px = np.array([view.crop_shift_x_px, view.crop_shift_y_px]) * spec.size / TEMPLATE_SIZE
        target_px = scale_template(spec.size, get_crop_scale(spec.camera) / view.crop_zoom) + shift_px
        return fit_aligned_camera(landmarks, self.view_to_head, self.distance_m, target_px, spec.size)


def sample_shot(spec: Spec, identity: str, index: int, head: Head, environment_names: Sequence[str]) -> Shot:
    """Return shot number `index` of `identity`.

    Each group of parameters has its own generator, so changing one setting leaves the other groups unchanged.
    """

    def create_shot_rng(purpose: str) -> np.random.Generator:
        return create_rng(spec.seed, identity, index, purpose)

    pose, device_rng = sample_pose(spec.pose, create_shot_rng("pose")), create_shot_rng("device")
    wavelength_nm = _sample_wavelength(spec.wavelength, device_rng)
    view = sample_parameters(ViewParameters, spec.camera, device_rng)
    frame = sample_parameters(FrameParameters, spec.frame, device_rng)
    lights = _sample_lights(spec, environment_names, create_shot_rng("lights"), device_rng)
    captures = {
        spectrum: sample_parameters(SensorParameters, getattr(spec.sensor, spectrum), create_shot_rng(spectrum))
        for spectrum in SPECTRA
    }
    if lights.condition == "night":
        vis = captures["vis"]
        captures["vis"] = replace(
            vis, exposure=vis.exposure * _NIGHT_VIS_EXPOSURE_GAIN, noise=vis.noise * _NIGHT_VIS_NOISE_GAIN
        )
    relative_pitch_deg = pose.pitch_deg - view.elevation_deg
    return Shot(
        lights=lights,
        pose=pose,
        distance_m=_sample_log_uniform(spec.camera.distance_m, create_shot_rng("distance")),
        look=sample_appearance(head, spec.looks, pose.yaw_deg, relative_pitch_deg, create_shot_rng("look")),
        captures=captures,
        seed=int(create_shot_rng("seed").integers(2**31)),
        wavelength_nm=wavelength_nm,
        view=view,
        frame=frame if spec.camera.framing == "frame" else None,
    )


def sample_parameters[T](parameter_class: type[T], settings: Settings, rng: np.random.Generator | None = None) -> T:
    """Return the dataclass `parameter_class` with each field sampled uniformly from the setting of the same name.

    Without `rng`, a field is the midpoint of its range. A choice is copied.
    """
    names = [parameter.name for parameter in fields(parameter_class)]  # type: ignore[arg-type]
    fractions = rng.random(len(names)).tolist() if rng else [0.5] * len(names)
    values = (getattr(settings, name) for name in names)
    return parameter_class(
        *(
            value[0] + (value[1] - value[0]) * fraction if isinstance(value, tuple) else value
            for value, fraction in zip(values, fractions, strict=True)
        )
    )


def sample_pose(settings: PoseSettings, rng: np.random.Generator) -> HeadPose:
    """Sample each angle from a normal distribution that is centered on its range and truncated to it."""
    distribution = NormalDist(0, settings.spread)
    tail_probability = max(distribution.cdf(-1), 1e-12)

    def sample_angle(bounds_deg: Range) -> float:
        offset = distribution.inv_cdf(rng.uniform(tail_probability, 1 - tail_probability))
        return bounds_deg[0] + (bounds_deg[1] - bounds_deg[0]) * min(max((offset + 1) / 2, 0), 1)

    return HeadPose(*map(sample_angle, (settings.yaw_deg, settings.pitch_deg, settings.roll_deg)))


def parse_shot_record(record: dict[str, Any]) -> Shot:
    """Return the shot that an entry of `shots.json` describes."""
    lights, frame = record["lights"], record.get("frame")
    flood = FloodParameters(**lights["flood"]) if lights.get("flood") else None
    return Shot(
        lights=LightParameters(**{**lights, "key": KeyLight(**lights["key"]), "flood": flood}),
        pose=HeadPose(**record["pose"]),
        distance_m=record["distance_m"],
        look=Appearance(**record["look"]),
        captures={spectrum: SensorParameters(**record["captures"][spectrum]) for spectrum in SPECTRA},
        seed=record["seed"],
        wavelength_nm=record.get("wavelength_nm"),
        view=ViewParameters(**record.get("view", {})),
        frame=FrameParameters(**frame) if frame else None,
    )


def _sample_wavelength(wavelength: FloatOrRange, rng: np.random.Generator) -> float:
    """Return one of several evenly spaced wavelengths, which include both ends of the range."""
    minimum, maximum = get_bounds(wavelength)
    step_count = math.ceil((maximum - minimum) / _MAX_WAVELENGTH_STEP_NM)
    index = int(rng.random() * (step_count + 1))
    return maximum if index == step_count else minimum + (maximum - minimum) * index / step_count


def _sample_lights(
    spec: Spec, environment_names: Sequence[str], rng: np.random.Generator, device_rng: np.random.Generator
) -> LightParameters:
    ambient, flood = spec.ambient, spec.flood
    log_red_gain, log_green_gain = rng.normal(size=2) * ambient.tint * (1, _GREEN_TINT_SCALE)
    key_ranges: tuple[Range, ...] = (ambient.key_ratio, _KEY_AZIMUTH_DEG, _KEY_ELEVATION_DEG, _KEY_ANGLE_DEG)
    condition: Condition = "any"
    flood_ratio, selector = flood.ratio, device_rng.random()
    if selector < ambient.night:
        condition, flood_ratio = "night", flood.night_ratio
        environment_names = select_night_environments(environment_names)
    elif selector < ambient.night + ambient.sunlight:
        condition, flood_ratio = "sunlight", flood.sunlight_ratio
        environment_names = select_sunlit_environments(environment_names)
        key_ranges = (_SUN_RATIO, _SUN_AZIMUTH_DEG, _SUN_ELEVATION_DEG, _SUN_ANGLE_DEG)
    elif 1 - selector < ambient.frontal_key * (1 - ambient.night - ambient.sunlight):
        ratio = (_FRONTAL_KEY_GAIN * ambient.key_ratio[0], _FRONTAL_KEY_GAIN * ambient.key_ratio[1])
        key_ranges = (ratio, _FRONTAL_AZIMUTH_DEG, _FRONTAL_ELEVATION_DEG, _KEY_ANGLE_DEG)
    # The order of these arguments is the order of the random draws.
    return LightParameters(
        rotation_deg=rng.uniform(*ambient.rotation_deg),
        tint=tuple(np.exp([log_red_gain, log_green_gain, -log_red_gain]).tolist()),
        key=KeyLight(*(rng.uniform(*bounds) for bounds in key_ranges)),
        flood_ratio=_sample_log_uniform(flood_ratio, rng),
        environment=environment_names[rng.integers(len(environment_names))],
        flood=sample_parameters(FloodParameters, flood, device_rng),
        condition=condition,
        nir_background_gain=device_rng.uniform(*ambient.nir_background_gain),
        nir_background_level=device_rng.uniform(*ambient.nir_background_level),
    )


def _sample_log_uniform(bounds: Range, rng: np.random.Generator) -> float:
    return bounds[0] * (bounds[1] / bounds[0]) ** rng.random()
