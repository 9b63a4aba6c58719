"""Comparing 8-bit images."""

import cv2
import numpy as np

from nirvis.io.images import swap_red_and_blue


def read_png(path):
    """Return the stored integers of a PNG file, as gray or RGB."""
    return swap_red_and_blue(cv2.imread(str(path), cv2.IMREAD_UNCHANGED))


def compute_psnr_db(actual, expected):
    """Return the peak signal-to-noise ratio of two uint8 images of the same shape."""
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    mean_squared_error = np.mean(np.square(actual.astype(float) - expected))
    return 10 * np.log10(255**2 / mean_squared_error) if mean_squared_error else np.inf
