import json
import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from nirvis.calibration.flood_model import BASIS_DIRECTIONS_DEG
from nirvis.comparison.ablation import build_ablation_specs
from nirvis.comparison.comparison import ComparisonJob
from nirvis.comparison.light_fit import LightLayers, fit_light
from nirvis.comparison.photo_matching import make_shot_from_pose
from nirvis.config.spec import Spec
from nirvis.heads.reconstruction.pose import CameraParameters, Pose
from nirvis.optics.camera import compute_world_to_head
from tests.support.photo_fixtures import run_nirvis  # noqa: F401

FRONTAL_ROTATION = np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]])  # from head axes to right, down and away


def test_ablation_runs_from_no_transform_to_the_default_spec():
    first, *_, paper, last = build_ablation_specs(Spec())
    assert first.transform == replace(Spec().transform, normals=False, diffuse=False, roughness=False, light=False)
    assert (paper, last) == (Spec(nir_model="paper"), Spec())


@given(yaw=st.floats(-60, 60), pitch=st.floats(-60, 60))
def test_shot_has_the_view_direction_and_distance_of_the_fitted_pose(yaw, pitch):
    camera = CameraParameters(FRONTAL_ROTATION @ compute_world_to_head(yaw, pitch, 0).T, 560, np.zeros(2), 2).pinhole
    shot = make_shot_from_pose(Pose(camera, {}))
    assert (shot.pose.yaw_deg, shot.pose.pitch_deg, shot.distance_m) == pytest.approx((yaw, pitch, 0.5), abs=1e-4)


def test_light_fit_recovers_the_flood_and_the_shift_of_a_shaded_sphere():
    def shade_sphere(direction_deg, shift_x_px=0):
        y, x = (27.5 - np.arange(56)[:, None]) / 24, (np.arange(56) - 27.5 - shift_x_px) / 24
        light_x, light_y = np.tan(np.radians(direction_deg))
        cosine = (x * light_x + y * light_y + np.sqrt(np.maximum(1 - x**2 - y**2, 0))) / math.hypot(1, light_x, light_y)
        albedo = 0.6 + 0.2 * np.sin(9 * x) * np.sin(7 * y)
        return albedo * np.maximum(cosine, 0) / (1 + light_x**2 + light_y**2)

    black = np.zeros((56, 56))
    layers = LightLayers([shade_sphere(direction) for direction in BASIS_DIRECTIONS_DEG], [black], black, 1.0, 1.0)
    photo = np.rint(255 * (0.7 * shade_sphere((15, -8), shift_x_px=0.5)) ** (1 / 1.8)).astype(np.uint8)
    face_mask = np.hypot(*np.indices((56, 56)) - 27.5) < 19
    parameters, image = fit_light(layers, photo, face_mask)
    assert (parameters["flood_x_deg"], parameters["flood_y_deg"]) == pytest.approx((15, -8), abs=4)
    assert parameters["shift_x_px"] == pytest.approx(1, abs=0.2)  # in pixels of a 112 px image
    assert np.abs(255 * image - photo)[face_mask].mean() < 1.5


def test_spectrum_directories_above_people_are_paired_in_any_letter_case(tmp_path):
    for file in ("VIS/Ann/1.jpg", "Nir/ann/1.jpg", "VIS/bo/1.jpg", "Nir/ann/2.raw"):
        (tmp_path / "pairs" / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "pairs" / file).touch()
    job = ComparisonJob(tmp_path / "pairs", tmp_path / "out", Spec(), 4)
    assert {name: list(map(str, files)) for name, files in job.nir_files.items()} == {"Ann": ["Nir/ann/1.jpg"]}
    file_warning, identity_warning = job.warnings
    assert "Nir/ann/2.raw" in file_warning
    assert "such as bo" in identity_warning


def test_compare_finds_the_light_and_the_model_that_rendered_the_nir_photos(tmp_path, run_nirvis):  # noqa: F811
    spec = {"identities": 1, "pairs": 1, "size": 160, "camera": {"framing": "portrait", "portrait_scale": 1.4}}
    spec["camera"]["distance_m"], spec["flood"] = 0.5, {"offset_y_mm": -200, "cone_deg": 120}
    (tmp_path / "spec.json").write_text(json.dumps(spec | {"ambient": {"kind": "led"}, "pose": {"yaw_deg": 15}}))
    assert run_nirvis("render", tmp_path / "pairs", "--spec", tmp_path / "spec.json").returncode == 0
    process = run_nirvis("compare", tmp_path / "pairs", tmp_path / "out", "--size", 64)
    assert (process.returncode, process.stderr) == (0, "")
    steps = json.loads((tmp_path / "out/table.json").read_text())["steps"]
    assert steps["+ measured"]["psnr_db"] > max(steps["grey VIS"]["psnr_db"] + 1, 20)
    assert steps["+ measured"]["psnr_db"] == pytest.approx(-10 * np.log10(steps["+ measured"]["mse"]))
    assert steps["+ measured"]["psnr_db"] > steps["+ measured"]["unfitted_psnr_db"] + 2
    (light,) = json.loads((tmp_path / "out/table.json").read_text())["light"].values()
    assert len(light) == 19
    assert light["flood_y_deg"] < -10
    assert Image.open(tmp_path / "out/sheet.png").width > 8 * 64
