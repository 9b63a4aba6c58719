"""Widening the pixel filter after rendering."""

import cv2

from nirvis.heads.head import Array


def widen_pixel_filter(image: Array, kernel: Array) -> Array:
    """Return the (H, W) or (H, W, C) `image` convolved with the symmetric 1D `kernel` along both axes.

    A narrow pixel filter gives less noise at low sample counts. An engine renders with one, and then chooses `kernel`
    so that the combined filter approximates `PIXEL_FILTER_WIDTH_PX`.
    """
    return cv2.sepFilter2D(image, -1, kernel, kernel)
