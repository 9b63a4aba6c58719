"""Runs of earlier releases. That of 0.3.0 has two epochs of the `cpu` recipe, and its `model.pt` has a readout."""

import csv
import json

import numpy as np
import pytest

import recognition
from nirvis.config.spec_file import read_spec
from recognition.cli import run_command
from recognition.data.crops import prepare_crop
from recognition.models.thresholds import encode_thresholds
from recognition.train import train_model
from tests.support.image_comparison import read_png

torch = pytest.importorskip("torch")


@pytest.fixture(scope="module")
def dataset_directory(unpack_fixture):
    return unpack_fixture("dataset")


@pytest.fixture
def fixture_directory(unpack_fixture):
    return unpack_fixture("run")


def assert_embeddings_match(fixture_directory, dataset_directory, model_name):
    stored = np.load(fixture_directory / "embeddings.npz")
    model = recognition.load_model(fixture_directory / "run" / f"{model_name}.pt")
    images = [read_png(dataset_directory / path.removeprefix("dataset/")) for path in stored["paths"]]
    # Release 0.3.0 added the network's outputs for an image and its mirror image before it normalized them.
    crops = [prepare_crop(image, 1, model.backbone.input_size, "image") for image in images]
    batch = torch.from_numpy(np.stack(crops)) / 255
    with torch.no_grad():
        embeddings = torch.nn.functional.normalize(model.backbone(batch) + model.backbone(batch.flip(3)))
    np.testing.assert_allclose(embeddings, stored[model_name], atol=1e-4)


def read_losses(path):
    with path.open(newline="") as file:
        return [float(row["loss"]) for row in csv.DictReader(file)]


@pytest.mark.parametrize("model_name", ["model", "checkpoint"])
def test_model_gives_the_embeddings_that_it_gave(fixture_directory, dataset_directory, model_name):
    assert_embeddings_match(fixture_directory, dataset_directory, model_name)


def test_run_resumes_with_the_loss_that_it_had(fixture_directory, dataset_directory, run_module):
    options = ["--data", dataset_directory, "--out", fixture_directory / "run", "--device", "cpu", "--epochs", 3]
    settings_path = fixture_directory / "run" / "settings.json"
    assert f"--recipe {settings_path}" in run_module("recognition.train", *options, "--recipe", "cpu", exit_code=2)
    run_module("recognition.train", *options, "--recipe", settings_path)
    expected_losses = read_losses(fixture_directory / "resumed_metrics.csv")
    assert read_losses(fixture_directory / "run" / "metrics.csv") == pytest.approx(expected_losses, rel=0.01)


def test_repeating_the_finished_run_keeps_its_readout(fixture_directory, dataset_directory, run_module):
    run_directory = fixture_directory / "run"
    options = ["--recipe", run_directory / "settings.json", "--device", "cpu"]
    run_module("recognition.train", "--data", dataset_directory, "--out", run_directory, *options)
    assert_embeddings_match(fixture_directory, dataset_directory, "model")


def test_model_still_rejects_evaluation_on_its_training_identities(fixture_directory, dataset_directory, run_module):
    options = ["--data", dataset_directory, "--out", fixture_directory / "report"]
    output = run_module("recognition.evaluate", fixture_directory / "run" / "model.pt", *options, exit_code=2)
    assert "train" in output


def test_release_0_4_0_run_from_an_onnx_model_resumes_with_the_loss_that_it_had(unpack_fixture, run_module):
    directory = unpack_fixture("run", release="0.4.0")
    options = ["--init", directory / "net.onnx", "--data", directory / "dataset", "--out", directory / "run"]
    options += ["--recipe", directory / "run" / "settings.json", "--set", "stages.whole.epochs=3", "--device", "cpu"]
    run_module("recognition.train", *options)
    expected_losses = read_losses(directory / "resumed_metrics.csv")
    assert read_losses(directory / "run" / "metrics.csv") == pytest.approx(expected_losses, rel=0.01)


@pytest.mark.parametrize("name", ["model.onnx", "model.pt"])
def test_release_0_5_0_model_keeps_its_input_thresholds_and_embeddings(unpack_fixture, name):
    directory = unpack_fixture("runs", release="0.5.0")
    model, stored = recognition.load_model(directory / name), np.load(directory / "embeddings.npz")
    expected = json.loads((directory / "expected.json").read_text())
    assert model.describe_input() == expected["input"]
    assert json.loads(json.dumps(encode_thresholds(model.thresholds))) == expected["thresholds"]
    assert len(model.training_hashes)
    np.testing.assert_allclose(model.embed_images(stored["images"]), stored["embeddings"], atol=1e-4)


def test_release_0_5_0_run_resumes_with_the_loss_that_it_had(unpack_fixture):
    directory = unpack_fixture("runs", release="0.5.0")
    options = ["--init", directory / "model.pt", "--data", directory / "adapt/renders", "--out", directory / "train"]
    options += ["--recipe", directory / "train/settings.json", "--epochs", 3, "--device", "cpu"]
    with pytest.raises(SystemExit, match="0"):
        run_command(train_model, list(map(str, options)))
    expected_losses = read_losses(directory / "resumed_metrics.csv")
    assert read_losses(directory / "train/metrics.csv") == pytest.approx(expected_losses, rel=0.01)


def test_release_0_5_0_adaptation_resumes_with_its_renders_and_recipe(unpack_fixture, capsys):
    directory = unpack_fixture("runs", release="0.5.0")

    def read_weights():
        return torch.cat([weight.flatten() for weight in torch.load(directory / "adapt/progress.pt")["weights"]])

    saved_weights = read_weights()
    _, results = recognition.adapt_model(
        *(directory / name for name in ("net.onnx", "photos", "adapt")),
        spec=read_spec(directory / "spec.json"),
        tolerance=100,
        device="cpu",
        settings={"steps": 6, "identities": 16, "pairs": 2, "lr": 0.02},
    )
    assert "Resuming after step 5 of 6." in capsys.readouterr().err
    assert results["recipe"].items() >= json.loads((directory / "expected.json").read_text())["recipe"].items()
    original = recognition.load_model(directory / "net.onnx", trainable=True).backbone
    original_weights = torch.cat([weight.detach().flatten() for weight in original.parameters()])
    # The embeddings depend on this version's objective and whitening. The last step has a sixth of the learning rate.
    assert 0 < torch.dist(read_weights(), saved_weights) < torch.dist(original_weights, saved_weights) / 4
