"""The expected values are the outputs of MediaPipe 0.10.21's own runtime for the same pixels."""

import numpy as np
import pytest

from nirvis.photos.networks import load_face_models, predict_person_mask


@pytest.fixture(scope="module")
def square_image(hopper):
    return np.asarray(hopper.crop((0, 0, 512, 512)).reduce(2))


@pytest.mark.parametrize(
    ("detector_name", "expected_px"),
    [
        ("short_range_detector", [132.96, 120.82, 97.8, 42.33, -4.35]),
        ("full_range_detector", [133.77, 110.76, 102.1, 41.44, -1.95]),
    ],
)
def test_detector_matches_mediapipe(square_image, detector_name, expected_px):
    (box,) = getattr(load_face_models(), detector_name).detect_boxes(square_image)
    assert 256 * np.r_[box.centre, box.width, box.eye_vector] == pytest.approx(expected_px, abs=0.2)


def test_mesh_lips_eyes_and_irises_match_mediapipe(hopper):
    expected_points = {
        4: [97.77, 104.71, -24.54],
        152: [98.93, 155.86, 7.31],
        61: [79.61, 126.4, 2.23],
        33: [61.66, 81.89, 4.98],
        263: [127.58, 79.81, 6.44],
        468: [74.47, 81.31, 1.31],
        477: [116.97, 83.05, 2.41],
    }
    points, _ = load_face_models().face_mesh.predict_points(np.asarray(hopper.crop((73, 28, 457, 412)).reduce(2)))
    assert points[list(expected_points)] == pytest.approx(np.array(list(expected_points.values())), abs=0.02)


def test_person_mask_matches_mediapipe(square_image):
    mask = predict_person_mask(square_image)
    assert [mask.mean(), mask[100, 130], mask[100, 240]] == pytest.approx([0.5118, 1, 0], abs=1e-3)
