import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nirvis.config.spec import Spec
from nirvis.geometry.alignment import ARCFACE_TEMPLATE, fit_similarity
from nirvis.sampling.shots import HeadPose, LightParameters, Shot
from tests.support.shapes import LANDMARKS, make_card_head


def project_landmarks(pose, distance_m=0.6, **overrides):
    shot = Shot(LightParameters(""), pose, distance_m)
    return shot.compute_camera(make_card_head(), Spec(**overrides)).project_points(LANDMARKS)


@given(st.floats(-80, 80), st.floats(-50, 50), st.floats(-45, 45), st.floats(0.2, 5))
def test_projected_landmarks_are_already_aligned(yaw_deg, pitch_deg, roll_deg, distance_m):
    landmarks_px = project_landmarks(HeadPose(yaw_deg, pitch_deg, roll_deg), distance_m)
    assert fit_similarity(landmarks_px, ARCFACE_TEMPLATE) == pytest.approx(np.eye(2, 3), abs=1e-6)


def test_positive_yaw_moves_the_nose_right_and_positive_pitch_moves_it_up():
    nose_x, nose_y = project_landmarks(HeadPose())[2]
    assert project_landmarks(HeadPose(yaw_deg=30))[2, 0] > nose_x + 3
    assert project_landmarks(HeadPose(pitch_deg=20))[2, 1] < nose_y - 2


def test_image_size_does_not_change_the_framing():
    assert project_landmarks(HeadPose(20), size=224) == pytest.approx(2 * project_landmarks(HeadPose(20)) + 0.5)


def test_portrait_is_centered_on_the_aligned_crop():
    portrait_px = project_landmarks(HeadPose(20), size=224, camera={"framing": "portrait", "portrait_scale": 2})
    assert portrait_px == pytest.approx(project_landmarks(HeadPose(20)) + 56)
