"""Every reader decodes a 16-bit copy of a dataset to the 8-bit images from which it was made."""

import json

import cv2
import numpy as np
import pytest

from nirvis.dataset.shards import write_shards
from nirvis.errors import InputError
from recognition import FaceDataset
from recognition.data.benchmarks import Benchmark
from recognition.data.crops import read_crop
from recognition.data.sources import read_identities
from recognition.evaluate import evaluate_model
from recognition.evaluation.ranking import load_gallery_and_probes
from recognition.match import match_probes
from recognition.quality import measure_quality
from tests.support.pattern_datasets import write_pattern_dataset


def read_png(path):
    return cv2.imread(str(path), cv2.IMREAD_UNCHANGED)


def read_crops(identities):
    return np.array([read_crop(record, 3) for identity in identities for record in identity.images])


def write_photos(root, bit_depths=None, divisor=1):
    """Write photos of which one is much darker than the others, with 16-bit files for the spectra in `bit_depths`."""
    write_pattern_dataset(root, is_rendered=False)
    for path in root.glob("identities/*/*/*.png"):
        image = read_png(path) // (8 if path.match("000002/*/001.png") else divisor)
        if bit_depths:
            image = np.rint(image / 255 * (2 ** bit_depths[path.parent.name] - 1)).astype(np.uint16)
        cv2.imwrite(str(path), image)
    return root


@pytest.fixture
def photos(tmp_path):
    return write_photos(tmp_path / "8")


@pytest.fixture
def sensor_photos(tmp_path):
    return write_photos(tmp_path / "16", {"vis": 12, "nir": 10})


def test_each_spectrum_has_one_inferred_depth_in_directories_and_shards(photos, sensor_photos, tmp_path):
    write_shards(sensor_photos, tmp_path / "shards", 13)
    for path in (sensor_photos, tmp_path / "shards"):
        np.testing.assert_array_equal(read_crops(read_identities(path)), read_crops(read_identities(photos)))


def test_stated_depth_applies_to_dark_photos_and_is_kept_in_shards(tmp_path):
    expected_crops = read_crops(read_identities(write_photos(tmp_path / "8", divisor=8)))
    root = write_photos(tmp_path / "16", {"vis": 12, "nir": 12}, divisor=8)
    write_shards(root, tmp_path / "shards", 13, bit_depth=12)
    np.testing.assert_array_equal(read_crops(read_identities(tmp_path / "shards")), expected_crops)
    images = [sample.image.numpy() for sample in FaceDataset(root, size=32, bit_depth=12)]
    np.testing.assert_allclose(images, expected_crops / 255, atol=1e-6)


@pytest.mark.parametrize(
    ("command", "data_options"),
    [(evaluate_model, ["--data"]), (measure_quality, ["--data"]), (match_probes, ["--gallery", "--probes"])],
)
def test_commands_reject_a_depth_that_is_too_low(command, data_options, sensor_photos, model_path, run_cli):
    options = [argument for option in data_options for argument in (option, sensor_photos)]
    result = run_cli(command, model_path, *options, "--bit-depth", 10)
    assert result.exit_code == 2
    assert "Pass --bit-depth 12" in result.stderr


def test_depth_outside_the_valid_range_is_rejected(photos):
    with pytest.raises(InputError, match="bit_depth must be an integer from 8 to 16, got 32"):
        FaceDataset(photos, bit_depth=32)


def test_benchmark_has_one_inferred_depth_per_spectrum(photos, sensor_photos):
    for root in (photos, sensor_photos):
        for spectrum, list_name in (("vis", "gallery_vis1.txt"), ("nir", "probe_nir1.txt")):
            paths = sorted(root.glob(f"identities/*/{spectrum}/*.png"))
            names = [path.rename(root / f"{spectrum}_{path.parts[-3]}_{path.name}").name for path in paths]
            (root / list_name).write_text("\n".join(names))
        (root / "dataset.json").unlink()
    expected_crops, crops = (read_crops(Benchmark("lamp", r).list_test_identities(1)) for r in (photos, sensor_photos))
    np.testing.assert_array_equal(crops, expected_crops)


@pytest.mark.parametrize("bit_depth", [None, 10])
def test_dark_linear_render_keeps_the_full_16_bit_range(bit_depth, dataset, tmp_path):
    manifest = json.loads((dataset / "dataset.json").read_text()) | {"spec": {"sensor": {"encoding": "linear16"}}}
    (dataset / "dataset.json").write_text(json.dumps(manifest))
    for path in dataset.glob("identities/*/*/*.png"):
        cv2.imwrite(str(path), np.full((8, 8), 655, np.uint16))  # 1% of white, which is 25 in sRGB
    write_shards(dataset, tmp_path / "shards", 100, bit_depth=bit_depth)
    for path in (dataset, tmp_path / "shards"):
        assert (read_crops(read_identities(path, bit_depth)) == 25).all()
    probe_path = dataset / "identities/000001/nir/002.png"
    _, (probe,) = load_gallery_and_probes(dataset, probe_path, bit_depth)
    assert probe.path == str(probe_path)
    assert (read_crop(probe, 1) == 25).all()
