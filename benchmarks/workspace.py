"""The datasets, photos and models that the timed commands read."""

import functools
import json
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from nirvis.io.files import write_json
from nirvis.version import RENDER_REVISION

from .cases import BenchmarkCase
from .inputs import CACHE_DIRECTORY, hardlink_tree
from .samples import get_sample_path
from .usage import Command, Usage, measure_command

NIRVIS = (sys.executable, "-m", "render_worker")
PAIRS_PER_IDENTITY = 4
_SAMPLE_OPTIONS = ("--identities", 40, "--pairs", PAIRS_PER_IDENTITY, "--seed", 60221)  # a seed used for nothing else
_MAX_DISTINCT_IDENTITY_COUNT = 1000  # a larger dataset is only listed or copied, so it has hard links


class Workspace:
    """A temporary directory, in which each input is created on first use."""

    def __init__(self, directory: Path) -> None:
        self.directory, self.output_directory = directory, directory / "out"
        self.onnx_path = get_sample_path("models/mfn.onnx")

    def make_case(
        self, name: str, description: str, build_command: Callable[[int], Command], small_size: int = 0, unit: str = ""
    ) -> BenchmarkCase:
        """Return the case that runs `build_command(size)`. Only the command is timed, not the function."""

        def measure_case(size: int) -> Usage:
            shutil.rmtree(self.output_directory, ignore_errors=True)
            return measure_command(build_command(size))

        return BenchmarkCase(name, description, measure_case, small_size, unit)

    @functools.cached_property
    def sample_directory(self) -> Path:
        directory = CACHE_DIRECTORY / f"dataset-{RENDER_REVISION}"
        measure_command((*NIRVIS, "render", directory, *_SAMPLE_OPTIONS))  # it does nothing if the dataset is complete
        return directory

    def get_dataset(self, image_count: int) -> Path:
        """Return a complete dataset that repeats the sample's people under distinct names, origins and noise."""
        identity_count, directory = image_count // (2 * PAIRS_PER_IDENTITY), self.directory / f"dataset-{image_count}"
        if not directory.exists():
            sample_identities, rng = sorted(self.sample_directory.glob("identities/*")), np.random.default_rng(0)
            for index in range(identity_count):
                identity_directory = directory / f"identities/{index:06}"
                hardlink_tree(sample_identities[index % len(sample_identities)], identity_directory)
                record = json.loads((identity_directory / "shots.json").read_bytes())
                record["source"] |= {"hash": str(index), "origin_keys": [str(index)]}
                write_json(identity_directory / "shots.json", record)
                if identity_count <= _MAX_DISTINCT_IDENTITY_COUNT:
                    for path in list(identity_directory.glob("*/*.png")):
                        _replace_with_noisy_copy(path, rng)
            manifest = json.loads((self.sample_directory / "dataset.json").read_bytes())
            manifest["spec"]["identities"] = identity_count
            write_json(directory / "dataset.json", manifest)
        return directory

    def get_person_photos(self, person_count: int, spectra: tuple[str, ...], shot_count: int) -> Path:
        """Return rendered crops as plain files in PERSON/SPECTRUM/, as a user's photos are."""
        directory = self.directory / f"photos-{person_count}-{'-'.join(spectra)}-{shot_count}"
        if not directory.exists():
            sample_identities, rng = sorted(self.sample_directory.glob("identities/*")), np.random.default_rng(1)
            for index in range(person_count):
                for spectrum in spectra:
                    (spectrum_directory := directory / f"p{index}" / spectrum).mkdir(parents=True)
                    shot_paths = sorted((sample_identities[index % len(sample_identities)] / spectrum).iterdir())
                    for path in shot_paths[:shot_count]:
                        _replace_with_noisy_copy(Path(shutil.copy(path, spectrum_directory)), rng)
        return directory

    def get_orl_photos(self, photo_count: int) -> Path:
        """Return real grey photos of ORL's 40 people, with equally many of each."""
        directory = self.directory / f"orl-{photo_count}"
        if not directory.exists():
            for person_directory in get_sample_path("orl").glob("s*"):
                (directory / person_directory.name).mkdir(parents=True)
                for path in sorted(person_directory.iterdir())[: photo_count // 40]:
                    shutil.copyfile(path, directory / person_directory.name / path.name)
        return directory


def _replace_with_noisy_copy(path: Path, rng: np.random.Generator) -> None:
    image = cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
    path.unlink()  # it may be a hard link
    cv2.imwrite(str(path), cv2.add(image, rng.integers(0, 2, image.shape, np.uint8)))
