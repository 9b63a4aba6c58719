"""The NIR albedo of hair and fabrics, from their red albedo."""

import numpy as np

from nirvis.heads.head import Array

# (red albedo, NIR albedo) of black, dark brown, brown, dark blond and white hair. In real NIR photos, black hair has
# 0.11 to 0.15 of the cheek's 8-bit value, which sets the first point. The others are our estimates: melanin absorbs
# far less at 850 nm than in red, so the albedo rises quickly once the hair is not saturated with it.
_HAIR_ALBEDOS = np.log([(1e-4, 1e-4), (0.014, 0.02), (0.032, 0.056), (0.085, 0.2), (0.19, 0.38), (0.6, 0.62), (1, 0.8)])


def compute_hair_nir_albedo(red_albedo: Array) -> Array:
    """Return the float32 NIR albedo of hair with a positive `red_albedo`."""
    return np.exp(np.interp(np.log(red_albedo), *_HAIR_ALBEDOS.T)).astype(np.float32)


def compute_fabric_nir_albedo(red_albedo: Array) -> Array:
    """Return the NIR albedo of a fabric. Most dyes are transparent in NIR, so patterns fade. It is our estimate."""
    return 0.55 + 0.2 * red_albedo
