"""The statistics of a set of crops that calibration matches, and the distance between two sets. Values are 0 to 255."""

from dataclasses import dataclass

import cv2
import numpy as np

from nirvis.geometry.alignment import TEMPLATE_SIZE
from nirvis.heads.head import Array

from .face_geometry import clip_outliers

THUMBNAIL_SIZE = 28

# The constants in this module are our own choices.
# For each feature of a crop, the difference that other people in front of the same camera can explain.
LIGHT_TOLERANCES = {
    "brightness": 1.5,  # the face's mean level
    "left to right": 1.5,  # this and the next four are percentages of the brightness
    "top to bottom": 3.0,
    "center to edge": 3.0,
    "shadows": 4.0,
    "highlights": 2.0,
    "background": 2.0,  # a level
}
DETAIL_TOLERANCES = {
    "sharpness": 2.0,  # fine detail as a percentage of coarse detail
    "noise": 0.1,  # σ in levels
}
_PHOTOS_PER_PERSON = 2  # photos of one person are correlated, so they count as fewer samples
_MEAN_CROP_COST, _MEAN_DETAIL_COST = 10.0, 12.0  # per level; a feature that is off by its standard error costs about 1
_DETAIL_SIGMA_PX = 2.0  # of the thumbnail
_MEAN_CROP_SOFTNESS = 4.0  # in levels; a pixel's cost is quadratic below it, and linear above
_FACE_CENTER_PX, _FACE_RADII_PX = (55.5, 70.0), (31.0, 36.0)  # of an ellipse in the template, below most fringes
_BACKGROUND_WIDTH_PX, _BACKGROUND_TOP_PX = 8, 40  # the strips at the sides, below most hair
_EXTREME_FRACTION = 0.12  # of the face's pixels, for the shadows and the highlights
_SMOOTH_FRACTION = 0.7  # of the face's pixels; the others are edges, which hide the noise
_SMOOTH_MEAN_PER_SIGMA = 0.474  # the mean of the lowest 70% of a half-normal distribution
_NOISE_KERNEL = np.array([1, -2, 1], np.float32) / np.sqrt(6, dtype=np.float32)  # keeps the σ of white noise


@dataclass(frozen=True, eq=False)
class CropStatistics:
    """The mean thumbnail of N crops, and (N, F) features in the order of `LIGHT_TOLERANCES` and `DETAIL_TOLERANCES`."""

    mean_thumbnail: Array
    light: Array
    detail: Array


class CropRegions:
    """The face and the background in crops whose template is scaled by `zoom` and moved by `shift_px`."""

    def __init__(self, zoom: float = 1.0, shift_px: tuple[float, float] = (0.0, 0.0)) -> None:
        def compute_face_coordinates(size: int) -> tuple[Array, Array]:
            offsets = (
                np.moveaxis(np.indices((size, size))[::-1] + 0.5, 0, -1) * TEMPLATE_SIZE / size - TEMPLATE_SIZE / 2
            )
            template_px = (offsets - shift_px) / zoom + (TEMPLATE_SIZE - 1) / 2
            x, y = np.moveaxis((template_px - _FACE_CENTER_PX) / _FACE_RADII_PX, -1, 0)
            return x, y

        self._crop_face_mask = np.hypot(*compute_face_coordinates(TEMPLATE_SIZE)) < 1
        x, y = compute_face_coordinates(THUMBNAIL_SIZE)
        self.face_mask = np.hypot(x, y) < 1
        x, y = x[self.face_mask], y[self.face_mask]
        # Its rows give the least-squares coefficients of these terms.
        self._projection = np.linalg.pinv(np.column_stack([x**0, x, y, x**2 + y**2]))[1:]
        self._background_mask = np.zeros_like(self.face_mask)
        width, top = (length * THUMBNAIL_SIZE // TEMPLATE_SIZE for length in (_BACKGROUND_WIDTH_PX, _BACKGROUND_TOP_PX))
        self._background_mask[top:, :width] = self._background_mask[top:, -width:] = True

    def measure_crops(self, crops: Array) -> CropStatistics:
        """Return the statistics of (N, `TEMPLATE_SIZE`, `TEMPLATE_SIZE`) `crops`."""
        thumbnails = downsample_images(crops, THUMBNAIL_SIZE)
        return CropStatistics(thumbnails.mean(axis=0), self.measure_light(thumbnails), self.measure_detail(crops))

    def measure_light(self, thumbnails: Array) -> Array:
        """Return the features of `LIGHT_TOLERANCES` for each of the `thumbnails`."""
        face = thumbnails[:, self.face_mask]
        brightness = face.mean(axis=1)
        percentages = 100 * face / (brightness[:, None] + 1)
        sorted_percentages, count = np.sort(percentages), max(round(_EXTREME_FRACTION * face.shape[1]), 1)
        extremes = sorted_percentages[:, :count].mean(axis=1), sorted_percentages[:, -count:].mean(axis=1)
        # The middle half ignores ears, collars and the black borders of a warp.
        background = np.sort(thumbnails[:, self._background_mask])
        background = background[:, background.shape[1] // 4 : -background.shape[1] // 4].mean(axis=1)
        return np.column_stack([brightness, percentages @ self._projection.T, *extremes, background])

    def compute_mean_crop_residuals(self, difference: Array) -> Array:
        """Return residuals whose sum of squares is about proportional to the mean absolute `difference` of thumbnails.

        The face's detail counts again: the shadows of the nose show the flood's direction, and hair does not bias them.
        """
        detail = (difference - cv2.GaussianBlur(difference, (0, 0), _DETAIL_SIGMA_PX))[self.face_mask]
        return np.concatenate(
            [
                np.sqrt(cost * _MEAN_CROP_SOFTNESS / (2 * values.size))
                * _soften_residuals(values / _MEAN_CROP_SOFTNESS)
                for values, cost in ((difference.ravel(), _MEAN_CROP_COST), (detail, _MEAN_DETAIL_COST))
            ]
        )

    def measure_detail(self, crops: Array) -> Array:
        """Return the features of `DETAIL_TOLERANCES` for each of the `crops`."""
        features = []
        for crop in crops.astype(np.float32):
            fine, medium, coarse = (
                cv2.GaussianBlur(crop, (0, 0), sigma_px)[self._crop_face_mask] for sigma_px in (0.7, 1.5, 4)
            )
            sharpness = 100 * np.std(fine - medium) / (np.std(medium - coarse) + 1e-3)
            # Immerkær's estimator (1996), whose kernel cancels smooth shading.
            responses = np.sort(np.abs(cv2.sepFilter2D(crop, -1, _NOISE_KERNEL, _NOISE_KERNEL)[self._crop_face_mask]))
            features.append((sharpness, responses[: round(_SMOOTH_FRACTION * len(responses))].mean()))
        return np.array(features, float) / (1, _SMOOTH_MEAN_PER_SIGMA)


class FeatureTarget:
    """The mean and the spread of each of the (N, F) `features` of real photos, and the uncertainty of both."""

    def __init__(self, features: Array, tolerances: dict[str, float]) -> None:
        self._moments = compute_moments(features := clip_outliers(features))
        sampling_variances = features.var(axis=0, ddof=1) * _PHOTOS_PER_PERSON / len(features)
        self._errors = np.sqrt(sampling_variances + np.square(list(tolerances.values())))

    def compute_residuals(self, moments: Array) -> Array:
        """Return residuals for the result of `compute_moments`. Their squares grow linearly for a large mismatch."""
        return _soften_residuals((moments - self._moments) / self._errors).ravel()


def compute_moments(features: Array) -> Array:
    """Return the (2, F) mean and mean absolute deviation of (N, F) `features`."""
    mean = features.mean(axis=0)
    return np.array([mean, np.abs(features - mean).mean(axis=0)])


def compute_total_distance(real: CropStatistics, rendered: CropStatistics, regions: CropRegions) -> float:
    """Return the cost that calibration minimizes, without its priors."""
    residuals = np.concatenate(
        [
            regions.compute_mean_crop_residuals(rendered.mean_thumbnail - real.mean_thumbnail),
            FeatureTarget(real.light, LIGHT_TOLERANCES).compute_residuals(compute_moments(rendered.light)),
            FeatureTarget(real.detail, DETAIL_TOLERANCES).compute_residuals(compute_moments(rendered.detail)),
        ]
    )
    return float(residuals @ residuals)


def compute_distribution_distance(first: Array, second: Array) -> float:
    """Return the Wasserstein-1 distance between two samples: the mean absolute difference of their quantiles."""
    quantiles = np.linspace(0.005, 0.995, 100)
    first, second = (np.quantile(values, quantiles, method="inverted_cdf") for values in (first, second))
    return float(np.abs(first - second).mean())


def downsample_images(images: Array, size: int) -> Array:
    """Average (..., H, H) `images` down to a `size` that divides H."""
    factor = images.shape[-1] // size
    return images.reshape(*images.shape[:-2], size, factor, size, factor).mean(axis=(-3, -1))


def _soften_residuals(residuals: Array) -> Array:
    """Return values whose squares are the pseudo-Huber loss, so that what renders cannot match does not dominate."""
    return residuals * np.sqrt(2 / (1 + np.sqrt(1 + residuals**2)))
