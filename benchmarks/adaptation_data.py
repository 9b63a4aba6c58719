"""Prepares the data of `benchmarks.adaptation` in DIRECTORY, from `NIRVIS_SAMPLES`. The same command resumes."""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path

from nirvis.config.spec_file import write_spec
from recognition.adaptation.pairs import create_render_spec
from recognition.adaptation.recipe import AdaptationRecipe

from .samples import HELD_OUT_HALF, SELECTION_HALF, list_london_people

# No training image has this camera's wavelength, two emitters, low resolution, compression or steepest views.
TEST_OPTIONS = ("--engine", "cycles", "--preset", "door-lock", "--wavelength", 940, "--seed", 90210)


def run_nirvis(*arguments: object) -> None:
    """Run a command. Exit code 1 is accepted: a photo without a detected face is left out."""
    process = subprocess.run([sys.executable, "-m", "render_worker", *map(str, arguments)], check=False)
    if process.returncode != 1:
        process.check_returncode()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--people", type=int, default=640, help="number of generated people for training")
    arguments = parser.parse_args()
    directory, people = arguments.directory, list_london_people()
    for half, members in (("test", people[HELD_OUT_HALF]), ("training", people[SELECTION_HALF])):
        photos, portraits = directory / f"{half}_originals", directory / f"{half}_portraits"
        portraits.mkdir(parents=True, exist_ok=True)
        for person in members:
            shutil.copytree(person, photos / person.name, dirs_exist_ok=True)
            shutil.copy2(person / "neutral_front.jpg", portraits / f"{person.name}.jpg")
        run_nirvis("align", photos, directory / f"{half}_photos")
    spec_path = directory / "training_spec.json"
    write_spec(spec_path, create_render_spec(None, AdaptationRecipe()))
    datasets = {
        "people": ("--identities", arguments.people, "--spec", spec_path),
        "heads": ("--photos", directory / "training_portraits", "--spec", spec_path),
        "test_people": ("--identities", 100, "--pairs", 2, *TEST_OPTIONS),
        "test_heads": ("--photos", directory / "test_portraits", "--pairs", 4, *TEST_OPTIONS),
    }
    for name, options in datasets.items():
        run_nirvis("render", directory / name, *options)


if __name__ == "__main__":
    main()
