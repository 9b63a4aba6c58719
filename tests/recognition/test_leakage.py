"""A model rejects evaluation on a person that it was trained on, however that person's images were produced."""

import hashlib
import json
import shutil
from importlib.util import find_spec

import numpy as np
import onnx
import pytest
import torch
from matplotlib.cbook import get_sample_data
from PIL import Image

from nirvis.io.cache import get_cache_directory
from recognition import load_model
from recognition.evaluate import evaluate_model
from recognition.export import export_model
from recognition.quality import measure_quality
from recognition.train import train_model
from tests.support.cli import run_nirvis
from tests.support.pattern_datasets import write_pattern_dataset

USER_CACHE_HOME = str(get_cache_directory().parent)  # read before a fixture replaces it
RENDER_OPTIONS = ["--pairs", 2, "--quality", "draft", "--processes", 1, "--device", "cpu"]


@pytest.fixture
def train_on(run_cli, tmp_path):
    """A function that trains for one step on some datasets, and returns the model's path."""

    def run_training(*data_paths, name="run", options=()):
        arguments = [f"--data={path}" for path in data_paths] + ["--recipe=cpu", "--set=size=16", "--set=steps=1"]
        result = run_cli(train_model, *arguments, "--set=batch_size=4", "--out", tmp_path / name, *options)
        assert result.exit_code == 0, result.stderr
        return tmp_path / name / "model.pt"

    return run_training


@pytest.fixture
def assert_leak_count(run_cli):
    """A function that asserts how many identities of a dataset `evaluate` reports as training identities."""

    def assert_count(model_path, data_path, expected_count):
        result = run_cli(evaluate_model, model_path, "--data", data_path, "--no-report")
        assert result.exit_code == (2 if expected_count else 0), result.stderr
        assert not expected_count or f"trained on {expected_count} of" in result.stderr

    return assert_count


def run_checked(command, *arguments):
    result = run_nirvis(command, *arguments, *(RENDER_OPTIONS if command == "render" else []))
    assert result.returncode == 0, result.stderr


def align_photos(photos_directory, output_directory, size):
    landmarks_path = output_directory.with_suffix(".txt")
    paths = [path.relative_to(photos_directory) for path in photos_directory.rglob("*.png")]
    landmarks_path.write_text("".join(f"{path} 11 15 21 15 16 20 12 25 20 25\n" for path in paths))
    run_checked("align", photos_directory, output_directory, "--landmarks", landmarks_path, "--size", size)
    return output_directory


def write_photos(directory, **options):
    """Write a plain directory of identities, without a dataset's files, and return it."""
    dataset = write_pattern_dataset(directory.with_suffix(".dataset"), is_rendered=False, **options)
    return (dataset / "identities").rename(directory)


def test_generated_people_are_detected_in_another_population_and_as_saved_heads(train_on, assert_leak_count, tmp_path):
    run_checked("render", tmp_path / "training", "--identities", 2, "--size", 32)
    model_path = train_on(tmp_path / "training")
    # Another size makes every image differ, so that only the origin keys can match.
    (tmp_path / "spec.toml").write_text("people.glasses = 0.41")
    run_checked("render", tmp_path / "glasses", "--identities", 3, "--size", 24, "--spec", tmp_path / "spec.toml")
    assert_leak_count(model_path, tmp_path / "glasses", 2)
    run_checked("pack", tmp_path / "glasses", tmp_path / "shards")
    assert_leak_count(model_path, tmp_path / "shards", 2)
    assert_leak_count(model_path, (tmp_path / "shards/shard-000000.tar").rename(tmp_path / "lone.tar"), 2)

    run_checked("heads", tmp_path / "heads", "--identities", 1, "--size", 24, "--processes", 1)
    (tmp_path / "heads/000000").rename(tmp_path / "heads/ann")
    run_checked("render", tmp_path / "saved", "--heads", tmp_path / "heads", "--size", 24, "--seed", 5)
    assert_leak_count(model_path, tmp_path / "saved", 1)

    run_checked("render", tmp_path / "others", "--identities", 2, "--size", 32, "--seed", 1)
    assert_leak_count(model_path, tmp_path / "others", 0)


def test_photos_are_detected_at_any_crop_size(train_on, assert_leak_count, tmp_path):
    photos = write_photos(tmp_path / "photos", identity_count=3)
    small, large = (align_photos(photos, tmp_path / f"aligned-{size}", size) for size in (24, 48))
    model_path = train_on(small)
    assert_leak_count(model_path, large, 3)
    assert_leak_count(model_path, photos, 3)
    assert_leak_count(train_on(photos, name="unaligned"), large, 3)
    assert_leak_count(model_path, align_photos(write_photos(tmp_path / "others", seed=1), tmp_path / "out", 24), 0)


@pytest.mark.skipif(not find_spec("tflite"), reason="the photos extra is not installed")
def test_photo_and_its_renders_are_one_person(train_on, assert_leak_count, dataset, tmp_path, monkeypatch):
    (tmp_path / "photos/grace").mkdir(parents=True)
    shutil.copy(get_sample_data("grace_hopper.jpg", asfileobj=False), tmp_path / "photos/grace")
    monkeypatch.setenv("XDG_CACHE_HOME", USER_CACHE_HOME)  # which has the face models
    run_checked("render", tmp_path / "renders", "--photos", tmp_path / "photos", "--size", 24)
    run_checked("align", tmp_path / "photos", tmp_path / "crops", "--size", 24)
    assert_leak_count(train_on(tmp_path / "renders", dataset, name="a"), tmp_path / "crops", 1)
    assert_leak_count(train_on(tmp_path / "crops", dataset, name="b"), tmp_path / "renders", 1)


@pytest.mark.parametrize("is_rendered", [False, True])
def test_copy_of_any_training_image_is_detected_under_another_name(is_rendered, train_on, assert_leak_count, tmp_path):
    dataset = write_pattern_dataset(tmp_path / "data", is_rendered=is_rendered)
    model_path, others = train_on(dataset), write_photos(tmp_path / "others", seed=1)
    assert_leak_count(model_path, others, 0)
    shutil.copy(dataset / "identities/000004/nir/001.png", others / "000002/nir/copy.png")
    assert_leak_count(model_path, others, 1)


def test_blank_image_in_common_is_not_leakage(train_on, assert_leak_count, tmp_path):
    datasets = [write_photos(tmp_path / f"photos-{seed}", seed=seed) for seed in (0, 1)]
    for dataset in datasets:
        Image.new("L", (32, 32)).save(dataset / "000000/nir/black.png")
    assert_leak_count(train_on(datasets[0]), datasets[1], 0)


def test_record_survives_export_fine_tuning_and_checkpoints(train_on, assert_leak_count, dataset, run_cli, tmp_path):
    photos, onnx_path = write_photos(tmp_path / "photos", seed=1), tmp_path / "a.onnx"
    assert run_cli(export_model, train_on(photos, name="a"), onnx_path).exit_code == 0
    assert_leak_count(onnx_path, photos, 6)
    checkpoint_path = train_on(dataset, name="b", options=["--init", onnx_path]).with_name("checkpoint.pt")
    assert_leak_count(checkpoint_path, photos, 6)
    assert_leak_count(checkpoint_path, dataset, 6)
    assert "trained on 6 of" in run_cli(measure_quality, checkpoint_path, "--data", dataset).stderr


def test_models_of_format_1_keep_their_record(train_on, assert_leak_count, model_path, dataset, run_cli, tmp_path):
    photos, onnx_path = write_photos(tmp_path / "photos", seed=1), tmp_path / "a.onnx"
    # Format 1 hashed the `source.hash` of a rendered identity, and one file of a photographed identity.
    contents = [b"0-1", b"0-2", (photos / "000003/vis/002.png").read_bytes()]
    fields = {"format": 1, "trained_on": " ".join(hashlib.blake2b(c, digest_size=8).hexdigest() for c in contents)}
    torch.save(torch.load(model_path) | fields, model_path)
    run_cli(export_model, model_path, onnx_path)
    proto = onnx.load(onnx_path)
    onnx.helper.set_model_props(proto, {"nirvis": json.dumps(fields)})
    onnx.save(proto, onnx_path)
    tuned_path = train_on(write_photos(tmp_path / "others", seed=2), options=["--init", model_path])
    for path in (model_path, onnx_path, tuned_path):
        assert_leak_count(path, dataset, 2)
        assert_leak_count(path, photos, 1)


def test_record_takes_eight_bytes_per_image(model_path):
    model, initial_size = load_model(model_path), model_path.stat().st_size
    model.training_hashes = np.unique(np.random.default_rng(0).integers(2**64, size=100_000, dtype=np.uint64))
    model.save(model_path)
    assert model_path.stat().st_size - initial_size == pytest.approx(800_000, abs=1000)
    np.testing.assert_array_equal(load_model(model_path).training_hashes, model.training_hashes)


def test_fold_is_not_trained_with_a_test_image_or_over_a_users_report(dataset, model_path, run_cli, tmp_path):
    root, run_directory = tmp_path / "oulu", tmp_path / "run"
    for spectrum, directory_name in (("vis", "VL"), ("nir", "NI")):
        files = [f"{directory_name}/Strong/P00{label}/Fear/1.png" for label in range(4)]
        for label, file in enumerate(files):
            (root / file).parent.mkdir(parents=True)
            shutil.copy(dataset / f"identities/{label:06}/{spectrum}/000.png", root / file)
        (root / f"test_{spectrum}_paths.txt").write_text("\n".join(files[:2]))
        (root / f"train_{spectrum}_paths.txt").write_text("\n".join(files[2:]))
    arguments = (train_model, "--data", root, "--protocol", "oulu", "--init", model_path, "--out", run_directory)
    run_directory.mkdir()
    (run_directory / "report.html").write_text("mine")
    assert "report.html exists" in run_cli(*arguments).stderr
    shutil.copy(root / files[0], root / files[3])
    assert "is also in that fold's training set" in run_cli(*arguments).stderr
    assert [path.name for path in run_directory.iterdir()] == ["report.html"]
