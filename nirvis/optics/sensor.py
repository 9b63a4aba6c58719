"""The sensor model: metering, then vignetting, blur, resolution, noise, the tone curve and compression."""

import functools
import math

import cv2
import numpy as np

from nirvis.config.camera import SensorSettings
from nirvis.errors import RenderError
from nirvis.geometry.alignment import TEMPLATE_SIZE
from nirvis.heads.head import Array
from nirvis.io.images import LUMINANCE_WEIGHTS, encode_srgb, quantize_image, resize_image
from nirvis.sampling.shots import SensorParameters

from .degradations import apply_motion_blur, apply_vignette, compress_image, reduce_resolution

_MIDDLE_GRAY = 0.18  # the photographic standard
_SRGB_GAMMA = 2.2
# The tone curve's lookup table is uniform in the square root of the linear value, where the curve is nearly straight.
_TABLE_SIZE = 4096
_TABLE_INPUTS = np.linspace(0, 1, _TABLE_SIZE, dtype=np.float32) ** 2

# Our own estimates.
_LIGHT_SKIN_ALBEDO = 0.33
_MIN_ALBEDO_RATIO = 0.15  # to light skin; darker skin is not metered any lower
_READ_NOISE_FRACTION = 0.1  # of the variance at middle gray, which remains at black
_HIGHLIGHT_PERCENTILE, _MAX_HIGHLIGHT_VALUE = 96, 0.9
_MAX_HIGHLIGHT_COMPENSATION = 3.0  # beyond this factor, highlights clip so that the rest of the face stays visible
_GLARE_PERCENTILE, _GLARE_RATIO = 75, 2.5  # on a lens, NIR above this multiple of that percentile is glare
_MAX_BLURRED_VALUE = 4  # without a limit, the blur would spread a sun in the background over the face
_ALIASED_VALUE, _HIGHLIGHT_BLUR_PX = 1.5, 0.65
_CLIPPED_VALUE = 1.1  # above 1, so that noise leaves white areas white
_FACE_OUTLINE_SCALE = 1.2  # of the landmarks about their mean
_FOREHEAD_HEIGHT = 0.55  # above the eyes, as a fraction of the distance from the mouth to the eyes
_LENS_WIDTH = 0.8  # of glasses, as a fraction of the same distance


def compute_metering_target(exposure: float, skin_albedo: float | None, sensor: SensorSettings) -> float:
    """Return the target for the face's mean linear value: `exposure`, reduced for skin that is dark in VIS.

    Pass None as `skin_albedo` for NIR, where all skin is light.
    """
    albedo_ratio = (skin_albedo or _LIGHT_SKIN_ALBEDO) / _LIGHT_SKIN_ALBEDO
    return exposure * min(max(albedo_ratio, _MIN_ALBEDO_RATIO), 1) ** sensor.tone_kept


def compute_exposure_gain(linear: Array, landmarks_px: Array, target: float) -> float:
    """Return the gain that brings the face's mean to `target`, or a lower gain if its highlights would clip.

    In NIR, the flood's glare on glasses is not metered.

    Args:
        linear: (H, W) or (H, W, 3) linear image.
        landmarks_px: (5, 2) landmarks, which locate the face.
        target: The result of `compute_metering_target`.

    Raises:
        RenderError: The face contains NaN or infinite values.
    """
    center, eyes, mouth_corners = landmarks_px.mean(axis=0), landmarks_px[:2], landmarks_px[3:]
    forehead = eyes + _FOREHEAD_HEIGHT * (eyes - mouth_corners)
    points = np.vstack([center + _FACE_OUTLINE_SCALE * (landmarks_px - center), forehead])
    outline = cv2.convexHull(np.rint(points).astype(np.int32))
    face_mask = cv2.fillConvexPoly(np.zeros(linear.shape[:2], np.uint8), outline, (1,))
    if linear.ndim == 2:
        glare_threshold = _GLARE_RATIO * _compute_percentile(linear[face_mask.view(bool)], _GLARE_PERCENTILE)
        lens_width_px = _LENS_WIDTH * np.linalg.norm((eyes - mouth_corners).mean(axis=0))
        left_eye, right_eye = np.rint(eyes).astype(int).tolist()
        lens_mask = cv2.line(np.zeros_like(face_mask), left_eye, right_eye, (1,), math.ceil(lens_width_px) or 1)
        face_mask[lens_mask.view(bool) & (linear > glare_threshold) & (linear < np.inf)] = 0
    channel_means = cv2.mean(linear, face_mask)
    mean_luminance = float(LUMINANCE_WEIGHTS @ channel_means[:3]) if linear.ndim == 3 else channel_means[0]
    if not math.isfinite(mean_luminance):
        raise RenderError(f"The rendered face has a mean luminance of {mean_luminance}, so it cannot be exposed.")
    gain = target / max(mean_luminance, 1e-9)
    max_channel = functools.reduce(cv2.max, cv2.split(linear))
    highlight = gain * _compute_percentile(max_channel[face_mask.view(bool)], _HIGHLIGHT_PERCENTILE)
    return gain / min(max(highlight / _MAX_HIGHLIGHT_VALUE, 1), _MAX_HIGHLIGHT_COMPENSATION)


def apply_sensor_model(
    exposed: Array,
    parameters: SensorParameters,
    sensor: SensorSettings,
    rng: np.random.Generator,
    is_frame: bool = False,
) -> Array:
    """Return the stored image for an (H, W) or (H, W, 3) linear image that already has its exposure gain.

    The result is uint16 if `sensor.encoding` is "linear16", and otherwise uint8. Blur is measured in the pixels of
    `exposed` if `is_frame` is set, and otherwise in those of a 112 px image.
    """
    is_linear = sensor.encoding == "linear16"
    if not sensor.enabled:
        return quantize_image(exposed, np.uint16) if is_linear else quantize_image(encode_srgb(exposed))
    pixel_scale = 1 if is_frame else len(exposed) / TEMPLATE_SIZE
    linear = apply_vignette(exposed, parameters.vignette)
    if exposed.ndim == 3 and not is_frame and not is_linear:
        linear = _antialias_highlights(linear)
    linear = _apply_blur(linear, parameters, pixel_scale, rng)
    linear = _add_noise(reduce_resolution(linear, parameters.downscale), parameters.noise, rng)
    image = quantize_image(linear, np.uint16) if is_linear else _encode_with_lookup_table(linear, parameters)
    return resize_image(compress_image(image, parameters.compression, parameters.compression_quality), exposed.shape)


def apply_tone_curve(linear: Array, gamma: float, contrast: float, black_level: float = 0.0) -> Array:
    """Encode as sRGB with its exponent adjusted to `gamma`, and blend toward a smoothstep S-curve by `contrast`.

    The result is then scaled to the interval from `black_level` to 1, and clipped at 0.
    """
    encoded = encode_srgb(np.clip(linear, 0, 1)) ** (_SRGB_GAMMA / gamma)
    curved = encoded + contrast * (encoded**2 * (3 - 2 * encoded) - encoded)
    return np.maximum(black_level + (1 - black_level) * curved, 0)


def _encode_with_lookup_table(linear: Array, parameters: SensorParameters) -> Array:
    """Return `apply_tone_curve` as uint8, with an error of about a tenth of a level before rounding."""
    table = quantize_image(
        apply_tone_curve(_TABLE_INPUTS, parameters.gamma, parameters.contrast, parameters.black_level)
    )
    indices = np.clip(linear, 0, 1, dtype=np.float32)
    np.sqrt(indices, out=indices)
    indices *= _TABLE_SIZE - 1
    indices += 0.5
    return table.take(indices.astype(np.intp), mode="clip")  # NaN has no valid index


def _compute_percentile(values: Array, percentile: float) -> float:
    """Return the same value as `np.percentile`, without its overhead."""
    sorted_values = np.sort(values)
    index, fraction = divmod((len(values) - 1) * percentile / 100, 1)
    lower, upper = sorted_values[int(index)], sorted_values[min(int(index) + 1, len(values) - 1)]
    return float(lower + fraction * (upper - lower))


def _antialias_highlights(linear: Array) -> Array:
    """Clip an RGB image, and smooth it around the pixels that were far above white.

    A photo clips at a higher resolution than its crop has. Clipping at the crop's own resolution would leave a stepped
    outline against a bright background, and white dots in sunlit hair.
    """
    if linear.max() <= _ALIASED_VALUE:
        return linear
    is_aliased = cv2.dilate((linear[..., 1] > _ALIASED_VALUE).view(np.uint8), np.ones((3, 3), np.uint8))
    clipped = np.clip(linear, 0, _CLIPPED_VALUE, dtype=np.float32)
    smoothed = cv2.GaussianBlur(np.sqrt(clipped), (3, 3), _HIGHLIGHT_BLUR_PX)  # the root approximates the tone curve
    return cv2.copyTo(np.square(smoothed), is_aliased, clipped)


def _apply_blur(linear: Array, parameters: SensorParameters, pixel_scale: float, rng: np.random.Generator) -> Array:
    """Apply the lens blur, and the motion blur in a random direction."""
    if parameters.blur_px or parameters.motion_blur_px or parameters.downscale > 1:
        linear = np.minimum(linear, _MAX_BLURRED_VALUE)
    if parameters.blur_px:
        linear = cv2.GaussianBlur(linear, (0, 0), parameters.blur_px * pixel_scale)
    if parameters.motion_blur_px:
        linear = apply_motion_blur(linear, parameters.motion_blur_px * pixel_scale, rng.uniform(0, math.pi))
    return linear


def _add_noise(linear: Array, sigma: float, rng: np.random.Generator) -> Array:
    """Add read noise, and photon noise whose variance is proportional to the signal. `sigma` is at middle gray."""
    noise = np.maximum(linear, 0)
    noise *= sigma**2 * (1 - _READ_NOISE_FRACTION) / _MIDDLE_GRAY
    noise += sigma**2 * _READ_NOISE_FRACTION
    np.sqrt(noise, out=noise)
    noise *= rng.standard_normal(linear.shape, np.float32)
    return np.add(noise, linear, out=noise)
