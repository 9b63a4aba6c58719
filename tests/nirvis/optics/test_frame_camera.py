import contextlib

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nirvis.config.settings import SettingError
from nirvis.config.spec import Spec
from nirvis.optics.flood import build_flood
from nirvis.sampling.passes import describe_camera
from nirvis.sampling.shots import sample_shot
from tests.support.shapes import LANDMARKS, make_card_head

HEAD, CENTER = make_card_head(), LANDMARKS.mean(axis=0)
FRONTAL = {"yaw_deg": 0, "pitch_deg": 0, "roll_deg": 0}


def sample_camera(index=0, **overrides):
    spec = Spec(pose=FRONTAL).apply_overrides(overrides)
    shot = sample_shot(spec, "a", index, HEAD, ["sky.hdr"])
    return shot, shot.compute_camera(HEAD, spec), spec


@settings(max_examples=40)
@given(st.integers(0, 999), st.floats(40, 110), st.floats(-0.4, 0.3), st.floats(0, 0.2))
def test_valid_lens_matches_opencv_and_shows_the_whole_face(index, fov_deg, k1, k2):
    frame = {"width": 96, "height": 64, "fov_deg": fov_deg, "k1": k1, "k2": k2}
    camera_settings = {"framing": "frame", "distance_m": [0.7, 3], "elevation_deg": [-60, 60]}
    with contextlib.suppress(SettingError):  # a lens that folds
        shot, camera, _ = sample_camera(index, frame=frame, camera=camera_settings)
        record = describe_camera(camera)
        rvec, translation, intrinsics, distortion = (np.array(record[key]) for key in ("rvec", "t", "K", "distortion"))
        assert cv2.calibrationMatrixValues(intrinsics, (96, 64), 0, 0)[0] == pytest.approx(fov_deg, abs=0.1)
        rays = np.dstack([camera.stored_intrinsics.pixel_rays, np.ones((64, 96))]).reshape(-1, 3)
        pixels = cv2.projectPoints(rays, np.zeros(3), np.zeros(3), intrinsics, distortion)[0].reshape(64, 96, 2)
        assert np.abs(pixels - np.dstack(np.meshgrid(range(96), range(64)))).max() < 0.01
        rendered_px = rays[:, :2] * camera.focal_px + camera.principal_px
        assert (rendered_px > -0.01).all() and (rendered_px < np.array(camera.shape[::-1]) - 0.99).all()

        sphere = CENTER + 0.085 * np.vstack([np.eye(3), -np.eye(3)])
        outline = cv2.projectPoints(sphere, rvec, translation, intrinsics, distortion)[0][:, 0]
        assert (outline > -0.5).all() and (outline < (95.5, 63.5)).all()
        assert np.linalg.norm(camera.position - CENTER) == pytest.approx(shot.distance_m)
        assert camera.axes[2, 0] == pytest.approx(0, abs=1e-9)  # the horizon is level


def test_faces_cover_the_frame():
    cameras = [sample_camera(index, camera={"framing": "frame", "distance_m": 2})[1] for index in range(150)]
    counts, _, _ = np.histogram2d(*np.array([c.project_points(CENTER) for c in cameras]).T, 3, ((0, 640), (0, 480)))
    assert counts.min() >= 5


@pytest.mark.parametrize("framing", ["aligned", "frame"])
def test_elevation_mounts_the_camera_below_the_face(framing):
    _, camera, _ = sample_camera(camera={"framing": framing, "elevation_deg": -30, "distance_m": 1})
    assert camera.position - CENTER == pytest.approx([0, -(0.75**0.5), -0.5])


def test_flood_has_its_offset_aim_and_layout():
    flood = {"offset_x_mm": 100, "offset_y_mm": -50, "aim_x_deg": 30, "emitters": 4, "layout": "ring", "span_mm": 40}
    shot, camera, spec = sample_camera(flood=flood)
    ring = build_flood(shot, camera, spec)
    expected_mm = np.array([(100, 0, -30), (120, 0, -50), (100, 0, -70), (80, 0, -50)])
    assert 1000 * (ring.emitter_positions - camera.position) == pytest.approx(expected_mm)
    assert -ring.axes[:, 2] == pytest.approx([0.5, 0.75**0.5, 0])
    shot, camera, spec = sample_camera(flood={"offset_x_mm": 0, "aim_y_deg": 30, "emitters": 2, "span_mm": 40})
    row = build_flood(shot, camera, spec)
    assert 1000 * (row.emitter_positions - camera.position) == pytest.approx(np.array([(-20, 0, 0), (20, 0, 0)]))
    assert -row.axes[:, 2] == pytest.approx([0, 0.75**0.5, 0.5])
