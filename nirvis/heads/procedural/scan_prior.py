"""The mean and the principal modes of real head scans on the template's vertices, and the mean's finer detail.

`scan_prior.npz` is transferred from USC's ICT-FaceKit (MIT) by `python -m scripts.head_template`.
"""

import functools
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nirvis.geometry.vectors import combine_shapes
from nirvis.heads.head import Array

SCAN_PRIOR_PATH = Path(__file__).with_name("scan_prior.npz")
QUANTIZATION_STEP_M = 1e-5  # of the modes, which are stored as (modes, 3, N) integers
SLOPE_STEP = 0.005


@dataclass(frozen=True, eq=False)
class ShapeModel:
    """Shapes are distributed approximately as `mean + coefficients @ basis`, with coefficients from N(0, 1)."""

    mean: Array  # (N, 3)
    basis: Array  # (C, N, 3), in order of decreasing variance

    def compute_shape(self, coefficients: Array) -> Array:
        """Return the (N, 3) shape for the coefficients of the first `len(coefficients)` components."""
        return (self.mean + combine_shapes(coefficients, self.basis[: len(coefficients)])).astype(np.float32)


@functools.cache
def load_scan_prior() -> ShapeModel:
    """Return the scans' mean and their 100 modes."""
    with np.load(SCAN_PRIOR_PATH) as archive:
        modes = np.multiply(archive["modes"].transpose(0, 2, 1), np.float32(QUANTIZATION_STEP_M), order="C")
        return ShapeModel(archive["mean"], modes)


def read_scan_slopes() -> Array:
    """Return an (H, W, 2) texture of the tangent-space slopes that give the mesh the shading of the scans' mean."""
    with np.load(SCAN_PRIOR_PATH) as archive:
        return archive["slopes"] * np.float32(SLOPE_STEP)
