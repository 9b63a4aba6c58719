"""Measure how well `nirvis calibrate` recovers hidden specs from Cycles renders of other people.

    python -m benchmarks.calibration WORK [CAMERA ...] [--photos 40]

WORK keeps the renders between runs. The camera "orl" is 10 photos of 5 people of the ORL database in
`NIRVIS_SAMPLES`. They are real gray VIS photos, so they test only the robustness to faces and hair that are not ours.
"""

import argparse
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from nirvis.calibration.fitting import FITTED_NAMES
from nirvis.calibration.people import PeopleSample
from nirvis.calibration.ranges import get_range
from nirvis.config.spec import Spec
from nirvis.config.spec_file import read_spec
from nirvis.config.toml_writer import format_toml_value
from nirvis.engines import create_engine
from nirvis.io.images import write_png
from nirvis.optics.environments import EnvironmentLibrary

from .samples import get_sample_path
from .tables import print_table

HIDDEN_SPECS = {
    "dark-room": {
        "pose": {"yaw_deg": [-12, 12], "pitch_deg": [-8, 8]},
        "camera": {"distance_m": [0.45, 0.6]},
        "flood": {"ratio": [200, 1000], "cone_deg": 32},
        "sensor": {"nir": {"exposure": [0.38, 0.5], "gamma": 1.7, "black_level": 0.05, "blur_px": 1.2, "noise": 0.003}},
    },
    "low-flood": {
        "pose": {"yaw_deg": [-10, 40], "pitch_deg": [0, 30]},
        "camera": {"distance_m": [0.5, 0.8], "crop_zoom": 0.88, "crop_shift_y_px": -6},
        "flood": {"ratio": [20, 100], "cone_deg": 120, "offset_x_mm": 120, "offset_y_mm": [-280, -220]},
        "ambient": {"nir_background_level": [0.1, 0.25]},
        "sensor": {"nir": {"exposure": [0.08, 0.16], "blur_px": 0.3, "noise": [0.012, 0.02]}},
    },
    "door-lock": {"preset": "door-lock"},
}


def render_photos(directory: Path, overrides: dict, count: int) -> None:
    """Render one NIR image of each of `count` people, whom calibration does not generate, with Cycles."""
    spec = Spec(seed=1234).apply_overrides(overrides)
    names = [f"{index:06}" for index in range(count)]
    people = PeopleSample(spec, names, create_engine("cycles", "cpu"), EnvironmentLibrary(None), lambda: None)
    renders = people.render_people([spec] * count)
    directory.mkdir(parents=True)
    for name, render in zip(names, renders, strict=True):
        write_png(directory / f"{name}.png", render.capture_crop())


def align_orl_photos(directory: Path) -> None:
    source = directory.with_name("orl-source")
    for person in range(1, 6):
        (source / f"s{person}").mkdir(parents=True, exist_ok=True)
        for path in sorted(get_sample_path(f"orl/s{person}").iterdir())[:2]:
            shutil.copyfile(path, source / f"s{person}" / path.name)
    subprocess.run([sys.executable, "-m", "render_worker", "align", source, directory, "--spectrum", "nir"], check=True)


def measure_camera(work_directory: Path, camera: str, photo_count: int) -> None:
    photos, spec_path = work_directory / f"{camera}-{photo_count}", work_directory / f"{camera}.toml"
    if not photos.exists():
        align_orl_photos(photos) if camera == "orl" else render_photos(photos, HIDDEN_SPECS[camera], photo_count)
    command = [sys.executable, "-m", "render_worker", "calibrate", photos, spec_path, "--overwrite"]
    output = subprocess.check_output([sys.executable, "-m", "benchmarks.measure", *command], text=True)
    print("\n{}: {:.0f} s, {:.0f} CPU seconds, {:.0f} MB\n".format(camera, *np.array(output.split(), float)))
    print(spec_path.read_text().partition("\n\n")[0], end="\n\n")

    def list_rows() -> Iterator[list[str]]:
        specs = Spec(), Spec().apply_overrides(HIDDEN_SPECS.get(camera, {})), read_spec(spec_path)
        for name in FITTED_NAMES:
            yield [name, *(format_toml_value(get_range(spec, name)) for spec in specs)]

    print_table(["Setting", "Initial", "Hidden", "Fitted"], list_rows())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work_directory", type=Path)
    parser.add_argument("cameras", nargs="*", choices=[*HIDDEN_SPECS, "orl"], help="Default: every hidden spec.")
    parser.add_argument("--photos", type=int, default=40, help="Number of photos to render for a hidden spec.")
    arguments = parser.parse_args()
    for camera in arguments.cameras or HIDDEN_SPECS:
        measure_camera(arguments.work_directory, camera, arguments.photos)
