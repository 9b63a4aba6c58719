import csv
import itertools
import signal
import subprocess
import sys

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from recognition import load_model
from recognition.evaluate import evaluate_model
from recognition.train import train_model
from recognition.training.learner import Learner
from tests.support.pattern_datasets import write_pattern_dataset

# Sends itself SIGKILL when its third checkpoint is written but not yet renamed.
TRAIN_UNTIL_THIRD_CHECKPOINT = """
import os, pathlib, runpy, signal
replace, checkpoint_count = pathlib.Path.replace, 0
def replace_or_kill(source, destination):
    global checkpoint_count
    checkpoint_count += destination.name == "checkpoint.pt"
    if checkpoint_count == 3:
        os.kill(os.getpid(), signal.SIGKILL)
    return replace(source, destination)
pathlib.Path.replace = replace_or_kill
runpy.run_module("recognition.train", run_name="__main__")
"""


def make_arguments(data_path, run_directory, recipe="cpu", **settings):
    """Return the arguments of a very short run, with `settings` as overrides."""
    defaults = {"size": 16, "batch_size": 16 if recipe == "finetune" else 8, "epochs": 1}
    if recipe == "cpu":
        defaults |= {"shots": 1, "domain_loss": "id-mmd", "domain_weight": 0.2}
    overrides = [f"--set={key}={value}" for key, value in (defaults | settings).items()]
    return ["--data", str(data_path), "--out", str(run_directory), "--recipe", recipe, "--device", "cpu", *overrides]


def read_weights(path):
    return load_model(path).backbone.state_dict()


def assert_equal_weights(path_a, path_b):
    torch.testing.assert_close(read_weights(path_a), read_weights(path_b), rtol=0, atol=0)


def read_metrics(run_directory, *columns):
    rows = csv.DictReader((run_directory / "metrics.csv").read_text().splitlines())
    return [[row[column] for column in columns] for row in rows]


def test_training_learns_its_identities_and_records_the_run(run_cli, tmp_path):
    data_path, run_directory = write_pattern_dataset(tmp_path / "data", identity_count=12), tmp_path / "run"
    assert run_cli(train_model, *make_arguments(data_path, run_directory, epochs=12, batch_size=20)).exit_code == 0
    history = read_metrics(run_directory, "accuracy", "validation_rank1")
    assert len(history) == 12
    assert float(history[-1][0]) > 0.8
    assert float(history[-1][1]) == 1
    events = EventAccumulator(str(run_directory / "tensorboard")).Reload().Scalars("epoch/accuracy")
    assert [event.value for event in events] == pytest.approx([float(accuracy) for accuracy, _ in history])

    evaluation = (evaluate_model, run_directory / "model.pt", "--json", "--no-report")
    result = run_cli(*evaluation, "--data", data_path)
    assert result.exit_code == 2
    assert "trained on 10 of the identities" in result.stderr
    assert run_cli(*evaluation, "--data", data_path, "--unseen").parse_json()["folds"][0]["people"] == 2
    other_identities_with_same_names = write_pattern_dataset(tmp_path / "other", seed=1)
    assert run_cli(*evaluation, "--data", other_identities_with_same_names).parse_json()["rank1"] > 0.9


def test_model_file_is_the_trained_network_and_is_restored_from_the_checkpoint(dataset, run_cli, tmp_path):
    run_directory = tmp_path / "run"
    for _ in range(2):
        assert run_cli(train_model, *make_arguments(dataset, run_directory)).exit_code == 0
        assert_equal_weights(run_directory / "model.pt", run_directory / "checkpoint.pt")
        (run_directory / "model.pt").unlink()


@pytest.fixture
def run_with_readout(dataset, run_cli, tmp_path):
    """A finished run as nirvis 0.3 left it: `model.pt` has a readout, and the recipe names the fused backbone."""
    run_directory = tmp_path / "run"
    run_cli(train_model, *make_arguments(dataset, run_directory, backbone="shallow"))
    checkpoint = torch.load(run_directory / "checkpoint.pt")
    checkpoint["settings"]["recipe"]["backbone"] = "shallow-fused"
    torch.save(checkpoint, run_directory / "checkpoint.pt")
    model = load_model(run_directory / "model.pt")
    model.architecture = "shallow-fused"
    model.backbone.add_readout(192 * 2 * 2)
    model.save(run_directory / "model.pt")
    return run_directory


def test_finished_run_keeps_its_readout_until_it_is_extended(run_with_readout, dataset, run_cli):
    model_path = run_with_readout / "model.pt"
    original_content = model_path.read_bytes()
    assert run_cli(train_model, *make_arguments(dataset, run_with_readout, backbone="shallow")).exit_code == 0
    assert model_path.read_bytes() == original_content

    run_cli(train_model, *make_arguments(dataset, run_with_readout, backbone="shallow", epochs=2))
    assert_equal_weights(model_path, run_with_readout / "checkpoint.pt")
    model_path.write_bytes(original_content)  # the state after a kill between the checkpoint and the model
    run_cli(train_model, *make_arguments(dataset, run_with_readout, backbone="shallow", epochs=2))
    assert_equal_weights(model_path, run_with_readout / "checkpoint.pt")


def test_model_with_readout_can_be_fine_tuned(run_with_readout, dataset, run_cli, tmp_path):
    initial_path, tuned_path = run_with_readout / "model.pt", tmp_path / "tuned/model.pt"
    run_cli(train_model, *make_arguments(dataset, tuned_path.parent, "finetune"), "--init", initial_path)
    assert not torch.equal(read_weights(tuned_path)["readout.weight"], read_weights(initial_path)["readout.weight"])


def test_run_resumes_with_its_own_settings_even_if_they_lack_newer_keys(dataset, run_cli, tmp_path):
    run_directory = tmp_path / "run"
    run_cli(train_model, *make_arguments(dataset, run_directory, **{"augment.glasses": 0}))
    checkpoint = torch.load(run_directory / "checkpoint.pt")
    del checkpoint["settings"]["recipe"]["augment"]["glasses"]
    torch.save(checkpoint, run_directory / "checkpoint.pt")
    settings_path = run_directory / "settings.json"
    assert f"--recipe {settings_path}" in run_cli(train_model, *make_arguments(dataset, run_directory)).stderr
    result = run_cli(train_model, "--data", dataset, "--out", run_directory, "--recipe", settings_path, "--epochs", 2)
    assert result.exit_code == 0
    assert read_metrics(run_directory, "epoch") == [["1"], ["2"]]


def test_paper_recipe_combines_a_vis_dataset_with_a_rendered_one(dataset, run_cli, tmp_path):
    photos = write_pattern_dataset(tmp_path / "photos", seed=1, is_rendered=False, spectra=["vis"])
    arguments = make_arguments(dataset, tmp_path / "run", "paper", batch_size=32, backbone="lightcnn9")
    assert run_cli(train_model, *arguments, "--data", photos).exit_code == 0
    identity_stage, domain_stage = read_metrics(tmp_path / "run", "stage", "step", "domain_loss")
    assert identity_stage == ["identity", "2", "0.0"]  # 54 images
    assert domain_stage[:2] == ["domain", "5"]  # 6 identities, 2 per batch
    assert float(domain_stage[2]) > 0


def test_photographed_training_identities_are_recorded_through_init(dataset, run_cli, tmp_path):
    photos = write_pattern_dataset(tmp_path / "photos", seed=1, is_rendered=False)
    run_cli(train_model, *make_arguments(photos, tmp_path / "a"))
    run_cli(train_model, *make_arguments(dataset, tmp_path / "b", "finetune"), "--init", tmp_path / "a/model.pt")
    result = run_cli(evaluate_model, tmp_path / "b/model.pt", "--data", photos.rename(tmp_path / "moved"))
    assert "trained on 6 of" in result.stderr


def test_head_stage_does_not_change_the_backbone(dataset, model_path, run_cli, tmp_path):
    arguments = make_arguments(dataset, tmp_path / "run", "finetune", **{"stages.whole.epochs": 0})
    run_cli(train_model, *arguments, "--init", model_path)
    assert_equal_weights(tmp_path / "run/model.pt", model_path)


def test_fine_tuning_starts_from_an_imprinted_classifier(dataset, model_path, run_cli, tmp_path):
    arguments = make_arguments(dataset, tmp_path / "run", "finetune", dropout=0, lr=1e-9)
    run_cli(train_model, *arguments, "--init", model_path)
    assert float(read_metrics(tmp_path / "run", "accuracy")[0][0]) > 0.6  # chance level is 1/6


def test_killed_and_resumed_run_equals_an_uninterrupted_run(dataset, run_cli, tmp_path):
    uninterrupted, killed = tmp_path / "uninterrupted", tmp_path / "killed"
    settings = {"epochs": 2, "checkpoint_steps": 2, "dropout": 0.2}
    arguments = make_arguments(dataset, killed, **settings)
    assert (
        subprocess.run([sys.executable, "-c", TRAIN_UNTIL_THIRD_CHECKPOINT, *arguments]).returncode == -signal.SIGKILL
    )
    assert "Resuming after step 4 of 12" in run_cli(train_model, *arguments).stderr
    run_cli(train_model, *make_arguments(dataset, uninterrupted, **settings))
    assert_equal_weights(killed / "model.pt", uninterrupted / "model.pt")
    assert read_metrics(killed, "step", "loss") == read_metrics(uninterrupted, "step", "loss")
    assert {path.name for path in killed.iterdir()} == {path.name for path in uninterrupted.iterdir()}


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
@pytest.mark.parametrize("interrupted_step", [4, 6])
def test_run_resumes_exactly_between_and_within_stages(
    optimizer, interrupted_step, dataset, model_path, run_cli, tmp_path, monkeypatch
):
    uninterrupted_arguments, interrupted_arguments = (
        make_arguments(dataset, tmp_path / name, "finetune", checkpoint_steps=1, optimizer=optimizer) for name in "ab"
    )
    train_step, step_counter = Learner.train_step, itertools.count(1)

    def train_step_or_exit(*arguments):
        if next(step_counter) == interrupted_step:
            sys.exit(9)
        return train_step(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Learner, "train_step", train_step_or_exit)
        assert run_cli(train_model, *interrupted_arguments, "--init", model_path).exit_code == 9
    for arguments in (interrupted_arguments, uninterrupted_arguments):
        assert run_cli(train_model, *arguments, "--init", model_path).exit_code == 0
    assert_equal_weights(tmp_path / "a/model.pt", tmp_path / "b/model.pt")


def test_two_processes_match_one_process_on_the_same_global_batch(dataset, run_cli, tmp_path):
    settings = {
        "backbone": "lightcnn9",  # it has no batch statistics, which CPU processes do not share
        "precision": "float32",
        "optimizer": "sgd",
        "steps": 3,
        "batch_size": 10,
        "dropout": 0.2,
        "sampled_classes": 2,
        "clip": 1e9,
        "lr": 1e-3,
    }
    single_arguments, distributed_arguments = (make_arguments(dataset, tmp_path / name, **settings) for name in "ab")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command = [*torchrun, "--nproc-per-node=2", "-m", "recognition.train", *distributed_arguments]
    subprocess.run(command, check=True, timeout=600)
    run_cli(train_model, *single_arguments)
    weights = [read_weights(tmp_path / name / "model.pt") for name in "ab"]
    torch.testing.assert_close(*weights, rtol=1e-3, atol=1e-5)


def test_resumed_run_may_add_epochs_but_not_change_settings_or_data(dataset, run_cli, tmp_path):
    run_directory, other_dataset = tmp_path / "run", write_pattern_dataset(tmp_path / "other", seed=1)
    run_cli(train_model, *make_arguments(dataset, run_directory))
    assert "lr is" in run_cli(train_model, *make_arguments(dataset, run_directory, lr=0.5)).stderr
    assert "on other images" in run_cli(train_model, *make_arguments(other_dataset, run_directory)).stderr
    assert run_cli(train_model, *make_arguments(dataset, run_directory, epochs=2)).exit_code == 0
    assert read_metrics(run_directory, "epoch") == [["1"], ["2"]]


def test_corrupt_image_is_reported_once_and_skipped(dataset, run_cli, tmp_path):
    (dataset / "identities/000002/nir/001.png").write_bytes(b"not an image")
    result = run_cli(train_model, *make_arguments(dataset, tmp_path / "run", epochs=2))
    assert result.exit_code == 0
    assert result.stderr.count("000002/nir/001.png") == 1


def test_diverging_run_stops_and_keeps_its_last_finite_model(dataset, model_path, run_cli, tmp_path):
    arguments = make_arguments(dataset, tmp_path / "run", "finetune", **{"stages.whole.lr": 1e30})
    result = run_cli(train_model, *arguments, "--init", model_path)
    assert result.exit_code == 1
    assert "NaN" in result.stderr
    assert read_metrics(tmp_path / "run", "stage") == [["head"]]
    assert all(value.isfinite().all() for value in read_weights(tmp_path / "run/model.pt").values())


def test_processes_with_different_images_are_rejected(dataset, tmp_path):
    write_pattern_dataset(tmp_path / "other", seed=1)
    arguments = make_arguments("{}", tmp_path / "run")
    script = (
        "import os, sys; from recognition import cli, train;"
        "data = ('data', 'other')[int(os.environ['RANK'])];"
        "cli.run_command(train.train_model, [argument.format(data) for argument in sys.argv[1:]])"
    )
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command = [*torchrun, "--nproc-per-node=2", "--no-python", sys.executable, "-c", script, *arguments]
    result = subprocess.run(command, cwd=dataset.parent, capture_output=True, text=True, timeout=600)
    assert result.returncode != 0
    assert "rank 1 has other images" in result.stderr
