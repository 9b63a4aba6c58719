"""Windows: (2, 3) similarities from a photo to the square input image of a network, and detection within them."""

from typing import NamedTuple

import cv2
import numpy as np

from nirvis.heads.head import Array

from .face_detector import FaceBox
from .networks import load_face_models
from .warping import apply_similarity, get_similarity_scale, warp_image

DETECTOR_WINDOW_PX = 256
_TARGET_PEAK, _MIN_PEAK = 200, 12  # of the 99th percentile of a window, after and before brightening; our own choices


class SearchWindow(NamedTuple):
    window: Array
    is_full_range: bool


def make_window(centre: Array, side: float, roll: float, size: int) -> Array:
    """Return the similarity from a square of the photo, rotated by `roll` radians, to an image of `size` pixels."""
    linear = np.array([[np.cos(roll), np.sin(roll)], [-np.sin(roll), np.cos(roll)]]) * size / side
    return np.column_stack([linear, (size - 1) / 2 - linear @ centre])


def make_search_window(centre: Array, side: float, roll: float = 0, is_full_range: bool = False) -> SearchWindow:
    return SearchWindow(make_window(centre, side, roll, DETECTOR_WINDOW_PX), is_full_range)


def extract_window(photo: Array, window: Array, size: int) -> Array:
    """Warp and brighten a window, since NIR frames are often much darker than the networks' training images."""
    image = warp_image(photo, window, size)
    peak = max(float(np.percentile(image[::4, ::4], 99)), _MIN_PEAK)
    return cv2.convertScaleAbs(image, alpha=max(1.0, _TARGET_PEAK / peak))


def detect_boxes(photo: Array, search_window: SearchWindow, is_mirrored: bool = False) -> list[FaceBox]:
    """Return the detections in a window, in the photo's pixels. If `is_mirrored`, the detector sees it flipped."""
    models, (window, is_full_range) = load_face_models(), search_window
    detector = models.full_range_detector if is_full_range else models.short_range_detector
    image, to_photo = extract_window(photo, window, DETECTOR_WINDOW_PX), cv2.invertAffineTransform(window)
    boxes = []
    for box in detector.detect_boxes(cv2.flip(image, 1) if is_mirrored else image):
        points = np.vstack([box.centre, box.keypoints])
        if is_mirrored:
            points = points[[0, 2, 1, 3, 4]] * (-1, 1) + (1, 0)
        points = apply_similarity(to_photo, points * DETECTOR_WINDOW_PX - 0.5)
        boxes.append(FaceBox(points[0], box.width * DETECTOR_WINDOW_PX / get_similarity_scale(window), points[1:]))
    return boxes
