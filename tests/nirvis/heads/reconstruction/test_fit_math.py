import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nirvis.heads.reconstruction.filters import fill_holes
from nirvis.heads.reconstruction.pose import CAMERA_PARAMETER_COUNT, CameraParameters
from nirvis.heads.reconstruction.shading import fit_light_intensities
from nirvis.optics.camera import make_axis_rotation

FRONTAL_ROTATION = np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]])


@given(yaw_deg=st.floats(-50, 50), pitch_deg=st.floats(-50, 50), inverse_distance=st.floats(0.5, 3))
def test_camera_jacobian_matches_finite_differences(yaw_deg, pitch_deg, inverse_distance):
    points, offsets = np.random.default_rng(0).normal(0, 0.04, (2, 6, 3))
    rotation = FRONTAL_ROTATION @ make_axis_rotation(2, yaw_deg) @ make_axis_rotation(0, pitch_deg)
    camera, step = CameraParameters(rotation, 560, np.array([56, 70.0]), inverse_distance), 1e-6
    perturbed = [camera.project_with_depth(points + step * offsets)]
    for update in step * np.eye(CAMERA_PARAMETER_COUNT):
        perturbed.append(camera.apply_update(update).project_with_depth(points))
    expected = (perturbed - camera.project_with_depth(points)) / step
    assert camera.compute_jacobian(points, offsets[None]) == pytest.approx(expected, abs=0.02)


def test_light_fit_is_robust_to_dark_outliers():
    responses = np.random.default_rng(0).random((600, 5, 1)) ** 3
    expected = np.array([[1.0], [0], [0.5], [0], [0]])
    observed = np.einsum("nkc,kc->nc", responses, expected)
    observed[:120] *= 0.1
    intensities = fit_light_intensities(responses, observed, np.ones(600))
    assert intensities == pytest.approx(expected, abs=0.04)
    assert intensities.min() >= 0


@given(seed=st.integers(0, 1000), height=st.integers(2, 40), width=st.integers(2, 40))
def test_filled_holes_are_within_the_range_of_the_unchanged_known_pixels(seed, height, width):
    rng = np.random.default_rng(seed)
    is_known = rng.random((height, width)) < 0.2
    is_known[height // 2, width // 2] = True
    image = np.where(is_known[..., None], rng.uniform(1, 2, (height, width, 3)), 100).astype(np.float32)
    filled = fill_holes(image, is_known)
    assert filled[is_known] == pytest.approx(image[is_known], abs=1e-4)
    assert 0.99 < filled.min() <= filled.max() < 2.01
