"""Estimation of skin, iris and hair albedo from a photo with an unknown exposure and white balance."""

import cv2
import numpy as np

from nirvis.heads.head import Array
from nirvis.heads.procedural.pigments import HAIR_COLORS, IRIS_COLORS, compute_skin_albedo
from nirvis.io.images import LUMINANCE_WEIGHTS
from nirvis.photos.faces import EYE_INDICES, IRIS_INDICES, OUTER_LIP_INDICES
from nirvis.photos.warping import rasterize_polygon

from .portrait import Portrait
from .view import FittedView

# A photo shows this much of the skin's surface reflectance outside its highlights. The first part stays in the albedo,
# since the textures keep some sheen, and the material's specular layer gives the second.
_BAKED_SHEEN_ALBEDO, SKIN_SPECULAR_ALBEDO = 0.012, 0.008
_SURFACE_ALBEDO = _BAKED_SHEEN_ALBEDO + SKIN_SPECULAR_ALBEDO

_MELANIN_GRID, _ASSUMED_HEMOGLOBIN = np.linspace(-0.15, 2.7, 58), 0.1
_WHITE_LEVEL = 0.92  # the linear value of an albedo of 1 in a correctly exposed photo
_SCENE_PERCENTILE, _SCENE_WEIGHT = 99.5, 0.85  # the scene's brightest values show an underexposure
_SCENE_SIGMA = 0.45  # of the log white level
# The sclera is compared with the skin below it, which is in the same shadow of the brow. Half-closed eyelids still
# darken it, so the σ of the log white level is larger above that estimate than below it.
_SCLERA_ALBEDO, _SCLERA_SIGMAS = 0.51, (0.28, 0.5)
_SCLERA_LOG_CHROMA = np.array([0.15, -0.035, -0.08])
_UNDER_EYE_RANGE_MM = (2, 7)
# Melanin hides the lips' blood. Their log red-to-green ratio, less the skin's, is linear in the log albedo.
_LIP_REDNESS_OF_WHITE, _LIP_REDNESS_SLOPE = 0.6, 0.25
_LIP_REDNESS_SIGMAS = (0.15, 0.45)  # below and above that line, where lipstick moves it
_MAX_SKIN_LOG_CHROMA = 0.1  # a larger difference from the pigment model is attributed to the light's color
_NEUTRAL_LIGHT_LOG_CHROMA = 0.15  # beyond this difference, the light's color predominates
_IRIS_IRRADIANCE_FRACTION = 0.8  # of the irradiance on the face
_CORNEA_REFLECTANCE = 0.012
_MIN_IRIS_PIXELS = 6
# Colors for grayscale photos, in order of increasing luminance.
_IRIS_PALETTE = np.array([IRIS_COLORS[name] for name in ("dark brown", "brown", "hazel", "grey")])
_HAIR_PALETTE = np.array([HAIR_COLORS["black"], HAIR_COLORS["dark brown"], HAIR_COLORS["brown"], (0.3, 0.27, 0.23)])


def estimate_skin_color(view: FittedView, lit_color: Array) -> Array:
    """Return the (3,) albedo of skin that has the linear `lit_color` in `view`.

    The likelihood of each melanin amount comes from the scene's brightest values, the sclera and the lips.
    """
    portrait, albedos = view.portrait, np.array([compute_skin_albedo(m, _ASSUMED_HEMOGLOBIN) for m in _MELANIN_GRID])
    luminances = albedos @ LUMINANCE_WEIGHTS
    log_reflectances = np.log(luminances + _SURFACE_ALBEDO)
    scene_peak = np.percentile(
        view.linear[::3, ::3][portrait.valid_mask[::3, ::3] > 0] @ LUMINANCE_WEIGHTS, _SCENE_PERCENTILE
    )
    scene_white = _WHITE_LEVEL * (scene_peak + 1e-3) ** _SCENE_WEIGHT
    energies = ((np.log(lit_color @ LUMINANCE_WEIGHTS / scene_white) - log_reflectances) / _SCENE_SIGMA) ** 2 / 2
    sclera, under_eye = _measure_eye_colors(view)
    under_eye_reflectance = _SCLERA_ALBEDO * (under_eye @ LUMINANCE_WEIGHTS) / (sclera @ LUMINANCE_WEIGHTS)
    energies += _compute_split_normal_energy(np.log(under_eye_reflectance) - log_reflectances, _SCLERA_SIGMAS)
    if not portrait.is_grayscale:
        lip_ratios = (np.median(view.linear[portrait.rasterize_loops(OUTER_LIP_INDICES) > 0], 0) + 1e-3) / lit_color
        expected_redness = _LIP_REDNESS_OF_WHITE + _LIP_REDNESS_SLOPE * np.log(luminances)
        redness_errors = np.log(lip_ratios[0] / lip_ratios[1]) - expected_redness
        energies += _compute_split_normal_energy(redness_errors, _LIP_REDNESS_SIGMAS)
    albedo = np.exp(np.average(np.log(albedos), axis=0, weights=np.exp(energies.min() - energies)))
    if portrait.is_grayscale:
        return (albedo + _BAKED_SHEEN_ALBEDO).astype(np.float32)

    # The difference from the pigment model is the light's color to the extent that the sclera has it too.
    difference = _compute_log_chroma(lit_color / (albedo + _SURFACE_ALBEDO))
    sclera_difference = _compute_log_chroma(sclera) - _SCLERA_LOG_CHROMA
    difference *= 1 - 0.6 * np.clip(sclera_difference @ difference / (difference @ difference + 0.01), 0, 1)
    difference /= 1 + (np.abs(difference).max() / _NEUTRAL_LIGHT_LOG_CHROMA) ** 4 / 4
    albedo *= np.exp(_MAX_SKIN_LOG_CHROMA * np.tanh(difference / _MAX_SKIN_LOG_CHROMA))
    return (albedo + _BAKED_SHEEN_ALBEDO).astype(np.float32)


def _measure_eye_colors(view: FittedView) -> tuple[Array, Array]:
    """Return the linear colors of the sclera, without the glints, and of the skin below the eyes."""
    portrait, samples = view.portrait, []
    for eyelid_loop in EYE_INDICES:
        is_outside = portrait.rasterize_loops(eyelid_loop) == 0
        colors = view.linear[~is_outside]
        colors = colors[np.argsort(colors @ LUMINANCE_WEIGHTS)]
        sclera = colors[int(0.8 * len(colors)) : int(0.96 * len(colors)) + 1].mean(axis=0)
        distances_mm = cv2.distanceTransform(is_outside.view(np.uint8), cv2.DIST_L2, 3) * portrait.pixel_mm
        distances_mm[: int(portrait.landmarks[eyelid_loop, 1].mean())] = 0
        is_under_eye = (distances_mm > _UNDER_EYE_RANGE_MM[0]) & (distances_mm < _UNDER_EYE_RANGE_MM[1])
        samples.append([sclera, np.median(view.linear[is_under_eye], axis=0)])
    sclera, under_eye = np.mean(samples, axis=0) + 1e-3
    return sclera, under_eye


def _compute_split_normal_energy(errors: Array, sigmas: tuple[float, float]) -> Array:
    """Return the negative log density, up to a constant, with one σ for negative and one for positive `errors`."""
    return (errors / np.where(errors < 0, *sigmas)) ** 2 / 2


def _compute_log_chroma(color: Array) -> Array:
    return np.log(color) - np.log(color) @ LUMINANCE_WEIGHTS


def estimate_iris_color(portrait: Portrait, illuminant: Array) -> Array:
    """Return the (3,) albedo of the irises. `illuminant` is the color that an albedo of 1 would have on the face."""
    colors = _collect_iris_pixels(portrait)
    if len(colors) < _MIN_IRIS_PIXELS:
        return np.array(IRIS_COLORS["brown"])
    albedo = np.median(colors, axis=0) / illuminant / _IRIS_IRRADIANCE_FRACTION
    albedo = np.clip(albedo - _CORNEA_REFLECTANCE, 0.5 * albedo + 0.003, 0.3)
    if portrait.is_grayscale:
        return _interpolate_palette(_IRIS_PALETTE, float(albedo @ LUMINANCE_WEIGHTS))
    # A weighted geometric mean with the nearest standard color regularizes the estimate.
    standard_colors = np.array(list(IRIS_COLORS.values()))
    distances = np.linalg.norm(np.log(standard_colors / albedo), axis=1)
    return albedo**0.75 * standard_colors[distances.argmin()] ** 0.25


def colorize_hair(luminance: float) -> Array:
    """Return a hair albedo with the given `luminance`, for a grayscale photo: brown if dark, and gray if light."""
    return _interpolate_palette(_HAIR_PALETTE, luminance)


def _interpolate_palette(palette: Array, luminance: float) -> Array:
    """Return the color with the given `luminance` and the chromaticity that `palette` has at that luminance."""
    knots = palette @ LUMINANCE_WEIGHTS
    return luminance * np.array([np.interp(luminance, knots, channel / knots) for channel in palette.T])


def _collect_iris_pixels(portrait: Portrait) -> Array:
    """Return the (N, 3) linear colors of the lower half of each iris, between the eyelids and outside the pupil."""
    linear, colors = portrait.to_linear(), []
    eyes = zip(portrait.landmarks[EYE_INDICES], portrait.landmarks[IRIS_INDICES, :2], strict=True)
    for eyelid_loop, (center, *rim) in eyes:
        y, x = np.nonzero(rasterize_polygon(eyelid_loop, portrait.size))
        relative_radius = np.hypot(x - center[0], y - center[1]) / np.linalg.norm(rim - center, axis=1).mean()
        is_iris = (relative_radius > 0.4) & (relative_radius < 0.85) & (y > center[1] - 0.5)
        colors.append(linear[y[is_iris], x[is_iris]])
    return np.concatenate(colors)
