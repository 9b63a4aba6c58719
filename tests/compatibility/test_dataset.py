"""A dataset that release 0.3.0 rendered: 4 identities, 2 pairs, 32 px, with masks."""

import json
import tarfile

import pytest

from nirvis.config.spec_file import read_spec
from nirvis.dataset.store import Dataset
from nirvis.optics.environments import find_blender_environments

IDENTITY_NAMES = ["000000", "000001", "000002", "000003"]


@pytest.fixture
def dataset_directory(unpack_fixture):
    return unpack_fixture("dataset")


def read_json(path):
    return json.loads(path.read_text())


def flatten_values(data, prefix=""):
    """Return the leaves of nested JSON data, keyed by their dotted paths."""
    if not isinstance(data, dict | list):
        return {prefix: data}
    items = data.items() if isinstance(data, dict) else enumerate(data)
    return {path: leaf for key, value in items for path, leaf in flatten_values(value, f"{prefix}.{key}").items()}


def test_dataset_lists_its_identities_and_shots(dataset_directory):
    dataset = Dataset.open(dataset_directory)
    assert sorted(dataset.list_completed()) == IDENTITY_NAMES
    assert [len(dataset.read_shots(name)["shots"]) for name in IDENTITY_NAMES] == [2] * 4


def test_dataset_has_no_frontal_key_light(dataset_directory):
    assert Dataset.open(dataset_directory).spec.ambient.frontal_key == 0


def test_manifest_as_a_spec_keeps_every_setting(dataset_directory):
    stored_settings = flatten_values(read_json(dataset_directory / "dataset.json")["spec"])
    spec = read_spec(dataset_directory / "dataset.json")
    assert flatten_values(json.loads(json.dumps(spec.to_dict()))).items() >= stored_settings.items()


@pytest.mark.cycles
def test_manifest_as_a_spec_gives_the_same_poses_lights_and_sensor(dataset_directory, run_module, tmp_path):
    spec_path = dataset_directory / "dataset.json"
    options = ["--identities", 1, "--engine", "cycles", "--environments", find_blender_environments()]
    run_module("render_worker", "render", tmp_path, "--spec", spec_path, *options, "--device", "cpu")
    actual_directory, expected_directory = tmp_path / "identities/000000", dataset_directory / "identities/000000"
    actual, expected = (read_json(path / "shots.json") for path in (actual_directory, expected_directory))
    assert actual["source"]["hash"] != expected["source"]["hash"]  # a seed gave another person then
    for actual_shot, expected_shot in zip(actual["shots"], expected["shots"], strict=True):
        for name in ("look", "camera", "landmarks"):  # these depend on the person
            del expected_shot[name]
        actual_values, expected_values = flatten_values(actual_shot), flatten_values(expected_shot)
        assert {path: actual_values[path] for path in expected_values} == pytest.approx(expected_values, abs=2e-3)


def test_dataset_is_packed_with_every_image_and_mask(dataset_directory, run_module, tmp_path):
    run_module("render_worker", "pack", dataset_directory, tmp_path)
    (shard_path,) = tmp_path.glob("*.tar")
    with tarfile.open(shard_path) as shard:
        packed_images = [shard.extractfile(member).read() for member in shard if member.name.endswith(".png")]
    images = [path.read_bytes() for path in dataset_directory.glob("identities/*/*/*.png")]
    masks = [path.read_bytes() for path in dataset_directory.glob("masks/*/*.png")]
    assert (len(images), len(masks)) == (16, 8)
    assert sorted(packed_images) == sorted(images + masks * 2)  # both spectra of a shot carry its mask
