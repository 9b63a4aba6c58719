"""Landmarks of faces in profile. Face Mesh rejects or misfits them, so they come from the detectors' keypoints.

The constants are our own choices.
"""

import itertools

import numpy as np

from nirvis.geometry.alignment import ARCFACE_TEMPLATE
from nirvis.heads.head import Array

from .face_detector import FaceBox
from .windows import detect_boxes, make_search_window

# The distance between the eyes over that from the eyes to the mouth. It is 0.87 in a frontal view.
_MAX_PROFILE_EYE_RATIO = 0.5
_WINDOW_SCALES = {False: (2.0, 2.8), True: (2.8, 4.0)}  # window side over face size, by `is_full_range`
_MIN_DETECTION_COUNT = 5  # of 8
_MAX_KEYPOINT_SPREAD = 0.12  # the median distance of the keypoints from their medians, over the face size
_MOUTH_TO_EYE_WIDTH = np.ptp(ARCFACE_TEMPLATE[3:, 0]) / np.ptp(ARCFACE_TEMPLATE[:2, 0])


def is_profile(box: FaceBox) -> bool:
    """Return True if the keypoints of `box` indicate a yaw of more than about 55°."""
    return bool(np.linalg.norm(box.eye_vector) < _MAX_PROFILE_EYE_RATIO * np.linalg.norm(box.mouth_vector))


def confirm_profile(photo: Array, candidate: FaceBox) -> FaceBox | None:
    """Return the median of both detectors' results in several windows around `candidate`, or None if they disagree."""
    boxes = []
    for is_full_range, is_mirrored in itertools.product((False, True), repeat=2):
        for scale in _WINDOW_SCALES[is_full_range]:
            window = make_search_window(candidate.centre, scale * candidate.width, candidate.roll, is_full_range)
            detections = detect_boxes(photo, window, is_mirrored)
            boxes += [box for box in detections if np.linalg.norm(box.centre - candidate.centre) < box.width / 2][:1]
    if len(boxes) < _MIN_DETECTION_COUNT:
        return None
    keypoints = np.array([box.keypoints for box in boxes])
    median_box = FaceBox(candidate.centre, candidate.width, np.median(keypoints, axis=0))
    spread = np.median(np.linalg.norm(keypoints - median_box.keypoints, axis=2)) / candidate.width
    return median_box if spread < _MAX_KEYPOINT_SPREAD and is_profile(median_box) else None


def get_profile_landmarks(box: FaceBox) -> Array:
    """Return the (5, 2) landmarks in the template's order. The mouth is as foreshortened as the eyes."""
    half_mouth = _MOUTH_TO_EYE_WIDTH * box.eye_vector / 2
    return np.vstack([box.keypoints[:3], box.keypoints[3] - half_mouth, box.keypoints[3] + half_mouth])
