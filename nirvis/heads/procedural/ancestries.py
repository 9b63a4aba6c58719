"""Priors on a person's traits for each ancestry. The values are our own estimates, and the distributions overlap."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

# One entry for each field of `AncestryWeights`, in order:
# African, East Asian, European, Latin American, Middle Eastern and South Asian.
_PRIORS: dict[str, ArrayLike] = {
    "melanin_mean": (1.9, 0.36, 0.05, 0.52, 0.3, 1.05),
    "melanin_sigma": (0.55, 0.28, 0.1, 0.26, 0.18, 0.42),
    "hemoglobin_mean": (0.12, 0.1, 0.16, 0.14, 0.12, 0.09),
    "curl_mean": (0.92, 0.03, 0.22, 0.18, 0.33, 0.18),
    "curl_sigma": (0.1, 0.06, 0.22, 0.2, 0.22, 0.18),
    "balding_scale": (0.8, 0.6, 1, 0.75, 1, 0.9),
    "beard_scale": (0.8, 0.45, 1, 0.85, 1.3, 1.15),
    "brow_density_mean": (0, 0.2, 0, 0.15, 0.45, 0.35),
    "brow_log_opacity": (-0.15, -0.5, -0.05, -0.3, -0.2, -0.25),
    "brow_height_offset_mm": (1.1, 0.6, -0.3, -0.3, -1.2, -1),
    "periorbital_melanin": (0.1, 0.03, 0.01, 0.08, 0.16, 0.28),
    "orbit_depth_scale": (0.9, 0.5, 1.1, 0.9, 1.3, 1.1),
    "eyelid_crease_probability": (1, 0.55, 1, 0.95, 1, 1),
    # Sampling weights, in the order of `IRIS_COLORS`.
    "iris_color_weights": (
        (8, 2, 0, 0, 0, 0),
        (8, 2, 0, 0, 0, 0),
        (0.3, 1.7, 1.5, 1.3, 1.6, 3.6),
        (4, 4.5, 1, 0.5, 0, 0),
        (3, 4.5, 1.5, 0.8, 0.1, 0.1),
        (6.5, 3.2, 0.3, 0, 0, 0),
    ),
    # Sampling weights, in the order of `HAIR_COLORS`.
    "hair_color_weights": (
        (9, 1, 0, 0, 0, 0),
        (8, 2, 0, 0, 0, 0),
        (0.3, 1.6, 2.6, 2.4, 2.3, 0.8),
        (4.5, 4.5, 1, 0, 0, 0),
        (4.5, 4.5, 1, 0, 0, 0),
        (8.5, 1.5, 0, 0, 0, 0),
    ),
    # Blend weights of MakeHuman's African, Asian and Caucasian macro targets.
    "macro_weights": (
        (0.9, 0.1, 0),
        (0.05, 0.95, 0),
        (0.05, 0.05, 0.9),
        (0.15, 0.35, 0.5),
        (0.15, 0, 0.85),
        (0.35, 0.05, 0.6),
    ),
}


def blend_by_ancestry(fractions: Mapping[str, float], values: ArrayLike) -> Any:
    """Return the mean of `values`, one per ancestry, weighted by `fractions`: a float, or an array for vectors."""
    mean = np.array(list(fractions.values())) @ np.array(values)
    return mean if mean.ndim else float(mean)  # a NumPy float64 scalar would promote float32 textures


def get_ancestry_prior(fractions: Mapping[str, float], name: str) -> Any:
    """Return the prior `name` for a person with the given ancestry `fractions`."""
    return blend_by_ancestry(fractions, _PRIORS[name])
