import numpy as np
import pytest
from PIL import Image

from nirvis.calibration.calibration import CalibrationJob
from nirvis.calibration.fitting import create_regions
from nirvis.calibration.people import PeopleSample, capture_crops
from nirvis.calibration.ranges import get_range
from nirvis.calibration.report import CalibrationReport
from nirvis.config.spec import Spec
from nirvis.config.spec_file import read_spec
from nirvis.errors import InputError
from nirvis.optics.environments import EnvironmentLibrary, find_default_environments

# One environment loads faster than 28, and with so few people glasses would dominate the statistics.
INITIAL_SPEC = Spec(
    pairs=7,
    environments=find_default_environments() / "daylight/vestibule.exr",
    camera={"distance_m": 0.6},
    flood={"cone_deg": 120},
    people={"glasses": 0},
)
# Each fitted setting costs time.
KEPT_NAMES = ["camera.distance_m", "flood.offset_x_mm", "flood.aim_x_deg", "flood.aim_y_deg", "flood.cone_deg"]
KEPT_NAMES += [f"sensor.nir.{name}" for name in ("gamma", "contrast", "black_level", "vignette")]
HIDDEN_OVERRIDES = {
    "seed": 5,
    "pose": {"yaw_deg": (15, 25), "pitch_deg": (-5, 5)},
    "camera": {"crop_zoom": 0.85},
    "flood": {"offset_y_mm": -250, "ratio": 200},
    "ambient": {"nir_background_level": 0.1},
    "sensor": {"nir": {"exposure": 0.14, "blur_px": 1.2, "noise": 0.01}},
}


def test_hidden_spec_is_recovered_from_cycles_renders_of_other_people(tmp_path, write_photos, cycles_engine):
    hidden = INITIAL_SPEC.apply_overrides(HIDDEN_OVERRIDES)
    people = PeopleSample(hidden, list("abcdef"), cycles_engine, EnvironmentLibrary(hidden.environments), lambda: None)
    photos = write_photos(capture_crops(people.render_people([hidden] * 6)))
    job = CalibrationJob(photos, tmp_path / "new/camera.toml", INITIAL_SPEC, KEPT_NAMES, person_count=6)
    steps = []
    report = job.run("cpu", lambda: steps.append(None))
    assert len(steps) == job.step_count

    spec = read_spec(tmp_path / "new/camera.toml")
    tolerances = {
        "pose.yaw_deg": 6,
        "camera.crop_zoom": 0.04,
        "flood.offset_y_mm": 150,
        "ambient.nir_background_level": 0.06,
        "sensor.nir.exposure": 0.05,
        "sensor.nir.blur_px": 0.4,
        "sensor.nir.noise": 0.004,
    }
    for name, tolerance in tolerances.items():
        assert np.mean(get_range(spec, name)) == pytest.approx(np.mean(get_range(hidden, name)), abs=tolerance), name
    assert (spec.pairs, spec.camera.distance_m, spec.sensor.vis) == (7, (0.6, 0.6), Spec().sensor.vis)
    before, after = report.distances["mean crop"]
    assert after < before / 2
    assert Image.open(tmp_path / "new/camera-sheet.png").height > 3 * 112


def test_fit_that_is_farther_from_the_photos_is_discarded(tmp_path, write_photos, gray_crop):
    job = CalibrationJob(write_photos([gray_crop] * 3), tmp_path / "camera.toml", INITIAL_SPEC)
    report = CalibrationReport(job.real, create_regions(job.real), job.real.images, job.real.images // 2)
    job.write_files(report, {"sensor.nir.exposure": (0.05, 0.05)})
    assert read_spec(tmp_path / "camera.toml") == INITIAL_SPEC
    assert "initial settings were kept" in (tmp_path / "camera.toml").read_text()


@pytest.mark.parametrize(
    ("spec_name", "overrides", "kept_names", "message"),
    [
        ("existing.toml", {}, [], "exists.*--overwrite"),
        ("existing.toml/camera.toml", {}, [], "is a file"),
        ("camera.json", {}, [], "suffix .toml"),
        ("camera.toml", {"camera": {"framing": "frame"}}, [], "camera.framing"),
        ("camera.toml", {"flood": {"power": 0}}, [], "flood.power"),
        ("camera.toml", {}, ["flood.cone"], "did you mean flood.cone_deg"),
    ],
)
def test_invalid_argument_is_rejected_and_nothing_is_written(tmp_path, spec_name, overrides, kept_names, message):
    (tmp_path / "existing.toml").write_text("pairs = 3")
    with pytest.raises(InputError, match=message):
        CalibrationJob(tmp_path, tmp_path / spec_name, Spec(**overrides), kept_names)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("existing.toml", "pairs = 3")]
