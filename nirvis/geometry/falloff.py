"""Smooth weighting functions for masks and blends."""

import numpy as np

from nirvis.heads.head import Array


def smoothstep(values: Array, edge0: Array | float, edge1: Array | float) -> Array:
    """Return float32 Hermite interpolation from 0 at `edge0` to 1 at `edge1`. `edge1` may be less than `edge0`."""
    t = ((values - edge0) / (edge1 - edge0)).astype(np.float32, copy=False).clip(0, 1)
    return t * t * (3 - 2 * t)


def compute_gaussian_falloff(values: Array, center: Array | float, width: Array | float) -> Array:
    """Return float32 exp(-((values - center) / width)²)."""
    # Clamping the exponent avoids denormal floats, which are about 100 times slower to compute with.
    return np.exp(-np.minimum(np.square((values - center) / width), 20, dtype=np.float32))
