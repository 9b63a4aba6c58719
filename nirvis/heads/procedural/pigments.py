"""Skin, hair and iris colors as linear RGB albedo, and the two-pigment model of skin color."""

from collections.abc import Mapping

import numpy as np

from nirvis.heads.head import Array

type RGB = tuple[float, float, float]

# Absorbance in R, G and B per unit of pigment. With BASE_SKIN_RGB, melanin and hemoglobin span the colors of NIST's
# 100 skin reflectance spectra (Cooksey, Allen and Tsai, 2017).
MELANIN_ABSORBANCE = np.array([0.74, 1.0, 1.22], np.float32)
HEMOGLOBIN_ABSORBANCE = np.array([0.25, 1.0, 0.8], np.float32)
CAROTENE_ABSORBANCE = np.array([0, 0.15, 1], np.float32)
BASE_SKIN_RGB = np.array([0.64, 0.47, 0.365], np.float32)
# Our estimates. Beyond this amount melanin darkens skin with little change of hue; else dark skin would be too red.
_SATURATION_MELANIN, _DENSE_MELANIN_ABSORBANCE = 0.8, np.array([0.74, 0.76, 0.84], np.float32)

# The six standard classes of the individual typology angle (ITA), and the angles that separate them.
_SKIN_TONE_NAMES = ("dark", "brown", "tan", "intermediate", "light", "very light")
_ITA_THRESHOLDS_DEG = (-30, 10, 28, 41, 55)
_RGB_TO_YZ = np.array([[0.2126, 0.7152, 0.0722], [0.0177, 0.1095, 0.8728]])  # sRGB to CIE Y and Z, relative to D65

# The keys appear in `shots.json`. The colors are our own estimates.
IRIS_COLORS: dict[str, RGB] = {
    "dark brown": (0.026, 0.016, 0.013),
    "brown": (0.052, 0.029, 0.019),
    "hazel": (0.066, 0.048, 0.028),
    "green": (0.066, 0.066, 0.044),
    "grey": (0.092, 0.1, 0.105),
    "blue": (0.08, 0.102, 0.135),
}
HAIR_COLORS: dict[str, RGB] = {
    "black": (0.012, 0.01, 0.009),
    "dark brown": (0.032, 0.02, 0.013),
    "brown": (0.085, 0.048, 0.026),
    "dark blond": (0.18, 0.118, 0.072),
    "blond": (0.4, 0.29, 0.185),
    "red": (0.21, 0.08, 0.036),
}
WHITE_HAIR_RGB = np.array([0.58, 0.55, 0.49], np.float32)


def compute_skin_albedo(melanin: float, hemoglobin: float) -> Array:
    """Return the (3,) albedo by the Beer-Lambert law. `melanin` ranges from 0 to about 2.6, `hemoglobin` to 0.3."""
    excess = max(0.0, melanin - _SATURATION_MELANIN)
    melanin_absorbance = (melanin - excess) * MELANIN_ABSORBANCE + excess * _DENSE_MELANIN_ABSORBANCE
    return BASE_SKIN_RGB * np.exp(-melanin_absorbance - hemoglobin * HEMOGLOBIN_ABSORBANCE)


def estimate_melanin(skin_rgb: RGB) -> float:
    """Return the melanin amount that gives the red channel of `skin_rgb`, which hemoglobin affects least."""
    return max(0.0, float(np.log(BASE_SKIN_RGB[0] / skin_rgb[0]) / MELANIN_ABSORBANCE[0]))


def classify_skin_tone(skin_rgb: RGB) -> str:
    """Return the class of the individual typology angle, arctan((L* - 50) / b*) in CIELAB."""
    y, z = np.cbrt(_RGB_TO_YZ @ skin_rgb)
    angle_deg = np.degrees(np.arctan2(116 * y - 66, 200 * (y - z)))
    return _SKIN_TONE_NAMES[np.searchsorted(_ITA_THRESHOLDS_DEG, angle_deg)]


def find_nearest_color_name(colors: Mapping[str, RGB], rgb: RGB) -> str:
    """Return the key of the entry of `colors` that is nearest to `rgb` in log space."""
    return min(colors, key=lambda name: float(np.linalg.norm(np.log(colors[name]) - np.log(np.add(rgb, 1e-4)))))


def to_rgb(color: Array) -> RGB:
    """Convert a (3,) array to a tuple of Python floats."""
    return float(color[0]), float(color[1]), float(color[2])
