"""A preset's whole frames with ground truth, from `nirvis render` to shards and aligned crops."""

import json
import tarfile

import cv2
import numpy as np
import pytest

import nirvis
from nirvis.dataset.listing import list_identities
from nirvis.dataset.shards import write_shards
from nirvis.dataset.store import Dataset
from nirvis.engines import create_engine
from render_worker.commands.options import parse_frame_size, parse_wavelength
from tests.support.cli import run_nirvis


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    directory = tmp_path_factory.mktemp("frames")
    (directory / "spec.toml").write_text("identities = 1\npairs = 2\nquality = 'draft'\n[flood]\nemitters = 1\n")
    options = ["--preset", "door-lock", "--spec", directory / "spec.toml", "--frame", "96x72", "--processes", 1]
    options += ["--wavelength", "850-940", "--passes", "depth,normal,landmarks", "--masks"]
    result = run_nirvis("render", directory / "out", *options)
    assert result.returncode == 0, result.stderr
    return Dataset.open(directory / "out")


def test_options_override_the_spec_file_and_the_preset(dataset):
    spec = dataset.spec
    assert (spec.wavelength, spec.image_shape) == ((850, 940), (72, 96))
    assert (spec.flood.emitters, spec.flood.cone_deg, spec.sensor.nir.compression) == (1, 100, "jpeg")


def test_passes_are_beside_the_masks_and_equal_those_of_the_python_api(dataset):
    root = dataset.root
    assert sorted(path.name for path in (root / "identities/000000").iterdir()) == ["nir", "shots.json", "vis"]
    head = nirvis.generate_head(spec=dataset.spec)
    pairs = nirvis.render_pairs(head, dataset.spec, engine=create_engine("batch", thread_count=1))
    depth, landmarks = (
        np.load(root / "depth/000000/001.npy"),
        json.loads((root / "landmarks/000000/001.json").read_text()),
    )
    assert depth.dtype == np.float32 and np.array_equal(depth, pairs.passes["depth"][1])
    assert np.array_equal(np.load(root / "normal/000000/001.npy"), pairs.passes["normal"][1])
    assert np.array_equal(landmarks["points"], pairs.passes["landmarks"]["points"][1])
    assert np.array_equal(
        json.loads((root / "camera/000000/001.json").read_text())["K"], pairs.passes["camera"]["K"][1]
    )
    assert landmarks["box"] == dataset.read_shots("000000")["shots"][1]["box"]
    mask = cv2.imread(str(root / "masks/000000/001.png"), cv2.IMREAD_UNCHANGED)
    assert np.mean((mask > 0) == (depth > 0)) > 0.97 and 0.02 < np.mean(depth > 0) < 0.7


def test_shards_carry_the_passes_and_the_landmarks_that_align_a_frame(dataset, tmp_path):
    (identity,) = list_identities(dataset.root)
    assert all(image.landmarks for image in identity.images)
    write_shards(dataset.root, tmp_path / "shards", 100)
    with tarfile.open(tmp_path / "shards/shard-000000.tar") as archive:
        for suffix in ("depth.npy", "normal.npy", "landmarks.json", "camera.json"):
            directory, extension = suffix.split(".")
            expected = (dataset.root / directory / f"000000/001.{extension}").read_bytes()
            assert archive.extractfile(f"0000000_00001.{suffix}").read() == expected
        assert json.load(archive.extractfile("0000000_00001.json"))["portrait"]


@pytest.mark.parametrize(("parse", "text"), [(parse_wavelength, "850nm"), (parse_frame_size, "640")])
def test_malformed_option_is_rejected_by_name(parse, text):
    with pytest.raises(nirvis.InputError, match=f"^--.* must be .*, not '{text}'"):
        parse(text)
