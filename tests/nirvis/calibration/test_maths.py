import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import wasserstein_distance

from nirvis.calibration.face_geometry import fit_geometry_ranges, fit_pose_half_widths
from nirvis.calibration.light_model import widen_cone
from nirvis.calibration.ranges import LIGHT_SETTINGS, FittedSetting, fit_ranges, get_range
from nirvis.calibration.statistics import CropRegions, compute_distribution_distance
from nirvis.config.spec import PoseSettings, Spec
from nirvis.sampling.shots import sample_pose


@given(st.integers(0, 1000))
def test_distribution_distance_is_the_wasserstein_distance(seed):
    rng = np.random.default_rng(seed)
    first, second = rng.normal(size=10), rng.exponential(size=50)
    assert compute_distribution_distance(first, second) == pytest.approx(wasserstein_distance(first, second))


def test_noise_feature_is_the_sigma_of_white_noise_on_smooth_shading():
    crops = np.linspace(50, 200, 112) + np.random.default_rng(0).normal(0, 3, (4, 112, 112))
    assert CropRegions().measure_detail(crops)[:, 1].mean() == pytest.approx(3, rel=0.05)


def test_geometry_ranges_are_free_of_the_bias_and_noise_of_the_mesh():
    rng = np.random.default_rng(0)

    def simulate_mesh(true):
        return true * (0.7, 0.7, 1, 1, 1) + rng.normal((2, -9, 0.02, 0.5, -1), (2, 2, 0.01, 0.3, 0.3), true.shape)

    hidden = PoseSettings((0, 40), (-20, 0))
    poses = (sample_pose(hidden, rng) for _ in range(400))
    real = simulate_mesh(np.array([(pose.yaw_deg, pose.pitch_deg, 0.9, 0, 4) for pose in poses]))
    true = rng.uniform((-10, -30, 1, 0, 0), (50, 10, 1, 0, 0), (400, 5))
    half_widths = fit_pose_half_widths(real, measured := simulate_mesh(true), true, hidden)
    ranges = fit_geometry_ranges(real, measured, true, half_widths, Spec())
    assert [*ranges["pose.yaw_deg"], *ranges["pose.pitch_deg"]] == pytest.approx([0, 40, -20, 0], abs=2)
    assert ranges["camera.crop_zoom"] == pytest.approx((0.9, 0.9), abs=0.01)
    assert ranges["camera.crop_shift_y_px"] == pytest.approx((4, 4), abs=0.1)


@pytest.mark.parametrize(("photo_count", "expected"), [(5, (45, 55)), (10_000, (50, 50))])
def test_few_photos_keep_part_of_the_initial_width(photo_count, expected):
    setting, prior = FittedSetting("flood.cone_deg", "linear", 20, 5), {"flood.cone_deg": (60, 80)}
    ranges, _ = fit_ranges([setting], prior, prior, lambda r: np.subtract(r[setting.name], 50), photo_count, 30)
    assert ranges[setting.name] == pytest.approx(expected, abs=0.5)


def test_cone_that_leaves_the_forehead_dark_is_widened():
    ranges = {setting.name: get_range(Spec(), setting.name) for setting in LIGHT_SETTINGS}
    assert widen_cone(ranges)["flood.cone_deg"] == pytest.approx((70, 70))
    min_cone_deg, _ = widen_cone(ranges | {"flood.cone_deg": (30, 30), "flood.aim_y_deg": (-7, 0)})["flood.cone_deg"]
    assert min_cone_deg / 2 > 7 + np.degrees(np.arctan(0.09 / 0.35))  # a point 9 cm above the nose, at 35 cm
