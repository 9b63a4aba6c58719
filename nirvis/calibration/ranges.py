"""The range settings that calibration fits, and their least-squares fit."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy.optimize import least_squares

from nirvis.config.settings import Range, Setting, Settings, describe_settings, get_bounds
from nirvis.config.spec import Spec
from nirvis.heads.head import Array
from nirvis.sampling.seeds import create_rng

type Ranges = dict[str, Range]  # by dotted setting name
type Values = dict[str, Array]  # one value for each shot, by dotted setting name

_SCALES: dict[str, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    "linear": (np.positive, np.positive),
    "log": (lambda value: np.log(np.maximum(value, 1e-3)), np.exp),
    "sqrt": (np.sqrt, lambda value: np.maximum(value, 0) ** 2),
}
_LOG_UNIFORM_NAMES = {"camera.distance_m", "flood.ratio"}  # as in `sample_shot`
_PRIOR_PHOTO_COUNT = 5  # our own choice, as are the next three, which are in standard deviations of a prior
_MIN_INITIAL_HALF_WIDTH = 0.1  # at a width of 0, the spread of a feature has no gradient
_MIN_HALF_WIDTH = 0.2  # a narrower range becomes one number
_DIFFERENCE_STEP = 0.02  # large enough for functions of 8-bit images


@dataclass(frozen=True)
class FittedSetting:
    """A range setting, and Gaussian priors that keep its center and half-width near their initial values."""

    name: str
    scale: Literal["linear", "log", "sqrt"]  # on which the center, the half-width and both deviations are measured
    center_deviation: float
    half_width_deviation: float

    def encode_range(self, bounds: Range) -> Array:
        """Return the center and the half-width of `bounds`, in standard deviations of the priors."""
        minimum, maximum = _SCALES[self.scale][0](np.array(bounds))
        return np.array([minimum + maximum, maximum - minimum]) / 2 / (self.center_deviation, self.half_width_deviation)

    def decode_range(self, center: float, half_width: float) -> Range:
        """Invert `encode_range`, within the setting's limits."""
        offsets = np.array([-1, 1]) * half_width * self.half_width_deviation
        return clip_range(self.name, _SCALES[self.scale][1](center * self.center_deviation + offsets))


# The priors are our own choices.
LIGHT_SETTINGS = (
    FittedSetting("camera.distance_m", "log", 0.4, 0.3),
    FittedSetting("flood.offset_x_mm", "linear", 120, 50),
    FittedSetting("flood.offset_y_mm", "linear", 120, 50),
    FittedSetting("flood.cone_deg", "log", 0.6, 0.1),
    FittedSetting("flood.aim_x_deg", "linear", 6, 2),
    FittedSetting("flood.aim_y_deg", "linear", 6, 2),
    FittedSetting("flood.ratio", "log", 2, 1),
    FittedSetting("ambient.nir_background_gain", "log", 1.2, 0.3),
    FittedSetting("ambient.nir_background_level", "sqrt", 0.3, 0.1),
    FittedSetting("sensor.nir.exposure", "log", 1, 0.3),
    FittedSetting("sensor.nir.gamma", "log", 0.18, 0.04),
    FittedSetting("sensor.nir.contrast", "linear", 0.25, 0.08),
    FittedSetting("sensor.nir.black_level", "linear", 0.04, 0.01),
    FittedSetting("sensor.nir.vignette", "linear", 0.35, 0.05),
)
DETAIL_SETTINGS = (
    FittedSetting("sensor.nir.blur_px", "linear", 1, 0.3),
    FittedSetting("sensor.nir.noise", "sqrt", 0.08, 0.02),
)


def fit_ranges(
    settings: Sequence[FittedSetting],
    prior: Ranges,
    initial: Ranges,
    compute_residuals: Callable[[Ranges], Array],
    photo_count: int,
    max_iteration_count: int,
) -> tuple[Ranges, float]:
    """Return `initial` with the ranges of `settings` that minimize the residuals and the priors, and that cost.

    A few photos cannot show that a range is narrow, so a `photo_count` that is low keeps part of the prior's width.
    """
    if not settings:
        return initial, 0.0

    def encode_ranges(ranges: Ranges) -> Array:
        return np.array([setting.encode_range(ranges[setting.name]) for setting in settings])

    def decode_ranges(vector: Array) -> Ranges:
        rows = zip(settings, vector[::2], np.maximum(np.abs(vector[1::2]), min_half_widths), strict=True)
        return initial | {setting.name: setting.decode_range(*row) for setting, *row in rows}

    @functools.lru_cache(maxsize=1)  # the Jacobian reuses the last evaluation
    def evaluate_tuple(values: tuple[float, ...]) -> Array:
        return np.concatenate([compute_residuals(decode_ranges(np.array(values))), values - prior_vector])

    def compute_jacobian(vector: Array) -> Array:
        residuals, steps = evaluate_tuple(tuple(vector)), _DIFFERENCE_STEP * np.eye(len(vector))
        return np.column_stack([evaluate_tuple(tuple(vector + step)) - residuals for step in steps]) / _DIFFERENCE_STEP

    prior_vector, start = encode_ranges(prior).ravel(), encode_ranges(initial)
    min_half_widths = prior_vector[1::2] * _PRIOR_PHOTO_COUNT / (_PRIOR_PHOTO_COUNT + photo_count)
    start[:, 1] = np.maximum(start[:, 1], _MIN_INITIAL_HALF_WIDTH)
    # The first trust region is as large as the first vector, so the solver gets offsets from `start`.
    result = least_squares(
        lambda offsets: evaluate_tuple(tuple(start.ravel() + offsets)),
        np.zeros(start.size),
        lambda offsets: compute_jacobian(start.ravel() + offsets),
        x_scale=1.0,
        ftol=2e-4,
        max_nfev=max_iteration_count,
    )
    solution = start + result.x.reshape(-1, 2)
    solution[np.abs(solution[:, 1]) < _MIN_HALF_WIDTH, 1] = 0
    return decode_ranges(solution.ravel()), 2 * result.cost


def sample_values(ranges: Ranges, shot_count: int) -> Values:
    """Sample each range as `sample_shot` does, but stratified, and at the same quantiles in every call."""
    values = {}
    for name, (minimum, maximum) in ranges.items():
        quantiles = _get_quantiles(name, shot_count)
        is_logarithmic = name in _LOG_UNIFORM_NAMES
        samples = (
            minimum * (maximum / minimum) ** quantiles if is_logarithmic else minimum + (maximum - minimum) * quantiles
        )
        values[name] = samples
    return values


def get_range(spec: Spec, name: str) -> Range:
    """Return the bounds of the setting with the dotted `name`."""
    return get_bounds(functools.reduce(getattr, name.split("."), spec))  # type: ignore[arg-type]


def clip_range(name: str, bounds: Sequence[float]) -> Range:
    """Return `bounds` within the limits of the setting with the dotted `name`."""
    setting = _find_setting(name)
    minimum, maximum = (float(min(max(bound, setting.minimum), setting.maximum)) for bound in bounds)
    return minimum, maximum


def apply_values(spec: Spec, values: Mapping[str, Any]) -> Spec:
    """Return `spec` with `values`, whose keys are dotted setting names."""
    overrides: dict[str, Any] = {}
    for name, value in values.items():
        *groups, key = name.split(".")
        functools.reduce(lambda table, group: table.setdefault(group, {}), groups, overrides)[key] = value
    return spec.apply_overrides(overrides)


@functools.cache
def _get_quantiles(name: str, count: int) -> Array:
    return (create_rng(0, "calibration", name).permutation(count) + 0.5) / count


@functools.cache
def _find_setting(name: str) -> Setting:
    *groups, key = name.split(".")
    group: Settings = functools.reduce(getattr, groups, Spec())
    group_type: type = type(group)
    return next(setting for setting in describe_settings(group_type) if setting.name == key)
