"""A run resumes only on its own data, and loses no files."""

import resource
import shutil

import pytest
import torch

from recognition.train import train_model
from tests.support.pattern_datasets import write_pattern_dataset


@pytest.fixture
def run_training(run_cli, tmp_path):
    def train_epochs(data_path, epoch_count=1):
        options = ["--recipe=cpu", "--device=cpu", "--set=size=16", "--set=batch_size=36", f"--epochs={epoch_count}"]
        return run_cli(train_model, "--data", data_path, "--out", tmp_path / "run", *options)

    return train_epochs


@pytest.mark.parametrize("is_rendered", [False, True])
def test_run_resumes_on_moved_images_but_not_on_replaced_ones(is_rendered, run_training, tmp_path):
    dataset = write_pattern_dataset(tmp_path / "data", is_rendered=is_rendered)
    run_training(dataset)
    copy = shutil.copytree(dataset, tmp_path / "copy")
    others = write_pattern_dataset(tmp_path / "others", seed=1)
    shutil.copy(others / "identities/000003/vis/001.png", dataset / "identities/000003/vis")
    result = run_training(dataset, epoch_count=2)
    assert result.exit_code == 2
    assert "a run on other images" in result.stderr
    assert "Resuming after step 1 of 2" in run_training(copy, epoch_count=2).stderr


@pytest.mark.parametrize(
    "name", ["settings.json", "metrics.csv", "skipped.txt", "model.pt", "checkpoint.pt", "tensorboard/events"]
)
def test_user_file_with_the_name_of_an_output_is_not_modified(name, dataset, run_training, tmp_path):
    path = tmp_path / "run" / name
    path.parent.mkdir(parents=True)
    path.write_text('{"format": 1}')
    result = run_training(dataset)
    assert result.exit_code == 2
    assert name.partition("/")[0] in result.stderr
    assert path.read_text() == '{"format": 1}'
    assert len(list((tmp_path / "run").iterdir())) == 1


def test_checkpoint_of_another_program_is_not_resumed(dataset, run_training, tmp_path):
    (tmp_path / "run").mkdir()
    torch.save({"format": 1, "epoch": 3}, tmp_path / "run/checkpoint.pt")
    assert "is not a checkpoint of nirvis" in run_training(dataset).stderr


def test_other_user_files_may_be_in_the_run_directory(dataset, run_training, tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "run/log.txt").write_text("mine")
    assert run_training(dataset).exit_code == 0
    assert (tmp_path / "run/log.txt").read_text() == "mine"


@pytest.mark.parametrize(("max_file_size", "name"), [(100, "settings.json"), (200_000, "checkpoint.pt")])
def test_failed_write_is_reported_and_the_run_resumes(max_file_size, name, dataset, run_training):
    run_training(dataset)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_size, limits[1]))  # writes fail as they do on a full disk
    try:
        result = run_training(dataset, epoch_count=2)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert result.exit_code == 2
    assert f"{name} cannot be written: File too large" in result.stderr
    assert "Resuming after step 1 of 2" in run_training(dataset, epoch_count=2).stderr
