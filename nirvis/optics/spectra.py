"""Wavelength-dependent properties of skin and of light sources."""

from typing import Literal

import numpy as np

BLUE_NM, GREEN_NM, RED_NM = 460.0, 540.0, 610.0  # the wavelengths that represent the RGB channels
MEAN_VISIBLE_NM = (380.0 + 700.0) / 2
SUBSURFACE_FRACTION = 0.5  # of the skin's diffuse light; the remainder exits where it entered. Our own estimate
LightKind = Literal["daylight", "tungsten", "led"]

# Wavelength, a and b of the least-squares line R = a + b·R610 through the 100 subjects of Cooksey, Allen and Tsai,
# "Reference Data Set of Human Skin Reflectance", NIST, 2017.
_SKIN_REGRESSION = np.array([
    (700, 0.209, 0.797), (710, 0.231, 0.761), (720, 0.253, 0.722), (730, 0.274, 0.681), (740, 0.291, 0.639),
    (750, 0.307, 0.599), (760, 0.322, 0.562), (770, 0.342, 0.533), (780, 0.361, 0.508), (790, 0.378, 0.480),
    (800, 0.393, 0.452), (810, 0.406, 0.425), (820, 0.416, 0.399), (830, 0.425, 0.372), (840, 0.434, 0.347),
    (850, 0.444, 0.321), (860, 0.450, 0.300), (870, 0.455, 0.278), (880, 0.458, 0.258), (890, 0.459, 0.240),
    (900, 0.460, 0.222), (910, 0.458, 0.205), (920, 0.456, 0.187), (930, 0.455, 0.172), (940, 0.455, 0.158),
    (950, 0.448, 0.141), (960, 0.440, 0.127), (970, 0.439, 0.115), (980, 0.442, 0.110), (990, 0.448, 0.106),
    (1000, 0.456, 0.105),
])  # fmt: skip

# Wavelengths, and the approximate spectral power relative to 610 nm. Water vapor absorbs daylight at 940 nm.
# "led" also represents fluorescent light.
_RELATIVE_POWER = {
    "daylight": ((700, 800, 850, 900, 940, 1000), (0.87, 0.73, 0.67, 0.5, 0.31, 0.5)),
    "led": ((700, 750, 800), (0.15, 0.04, 0.02)),
}
_TUNGSTEN_TEMPERATURE_K = 2856.0  # CIE illuminant A
_SECOND_RADIATION_CONSTANT_NM_K = 1.4388e7  # hc/k in Planck's law
_MELANIN_POWER_LAW = 3.33  # melanin's absorption is proportional to λ^-3.33
# Wavelengths and scatter distances in mm, our own estimates. Above 850 nm, absorption by water limits the distance.
_SCATTER_DISTANCES = ((BLUE_NM, GREEN_NM, RED_NM, 850), (0.5, 0.7, 1.2, 2.2))


def compute_skin_nir_albedo(red_albedo: float, wavelength_nm: float) -> float:
    """Return a person's mean skin albedo in NIR. The regression applies across people, not across texels."""
    wavelengths_nm, intercepts, slopes = _SKIN_REGRESSION.T
    intercept = np.interp(wavelength_nm, wavelengths_nm, intercepts)
    slope = np.interp(wavelength_nm, wavelengths_nm, slopes)
    return float(intercept + slope * red_albedo)


def compute_melanin_exponent(wavelength_nm: float) -> float:
    """Return melanin's absorption at `wavelength_nm`, relative to its absorption at 610 nm."""
    return (RED_NM / wavelength_nm) ** _MELANIN_POWER_LAW


def compute_nir_blur_mm(wavelength_nm: float, green_to_red_mm: float) -> float:
    """Return the σ of the Gaussian that converts green normals to NIR normals (Miao et al., Eq. 2)."""
    return green_to_red_mm * (wavelength_nm - GREEN_NM) / (RED_NM - GREEN_NM)


def compute_roughness_gain(wavelength_nm: float, loss_per_um: float) -> float:
    """Return the ratio of the roughness at `wavelength_nm` to the roughness in VIS."""
    return 1 - loss_per_um * (wavelength_nm - MEAN_VISIBLE_NM) / 1000


def get_scatter_distance_mm(wavelength_nm: float) -> float:
    """Return the parameter d of Burley's diffusion profile for skin."""
    return float(np.interp(wavelength_nm, *_SCATTER_DISTANCES))


def compute_nir_to_red_ratio(kind: LightKind, wavelength_nm: float) -> float:
    """Return the spectral power of a light source at `wavelength_nm`, relative to its power at 610 nm."""
    if kind == "tungsten":
        return _compute_tungsten_radiance(wavelength_nm) / _compute_tungsten_radiance(RED_NM)
    return float(np.interp(wavelength_nm, *_RELATIVE_POWER[kind]))


def _compute_tungsten_radiance(wavelength_nm: float) -> float:
    """Planck's law, up to a constant factor."""
    exponent = _SECOND_RADIATION_CONSTANT_NM_K / (wavelength_nm * _TUNGSTEN_TEMPERATURE_K)
    return float(wavelength_nm**-5 / np.expm1(exponent))
