"""A dataset of two people that nirvis 0.1.0 (render revision 1) wrote."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from nirvis.dataset.origins import read_origin_keys
from nirvis.dataset.store import Dataset
from nirvis.heads.sources import ProceduralSource
from tests.support.cli import run_nirvis


@pytest.fixture
def old_dataset(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("revision-1.zip"), tmp_path / "old")
    return tmp_path / "old"


def test_old_dataset_is_not_extended_with_different_pixels(old_dataset):
    result = run_nirvis("render", old_dataset, "--spec", old_dataset / "dataset.json", "--identities", 3)
    assert result.returncode == 2 and "(revision 1)" in result.stderr and "new directory" in result.stderr
    assert sorted(path.name for path in old_dataset.iterdir()) == ["dataset.json", "identities", "preview.png"]


def test_old_people_differ_from_the_current_people_of_their_seed(old_dataset):
    source = ProceduralSource(Dataset.open(old_dataset).spec)
    current_keys = {source.compute_fingerprint("000000"), *source.get_origin_keys("000000")}
    assert not read_origin_keys(old_dataset)["000000"] & current_keys


def test_old_dataset_can_be_packed_and_trained_on(old_dataset, tmp_path):
    pytest.importorskip("torch")
    assert "Packed 8 images" in run_nirvis("pack", old_dataset, tmp_path / "shards").stdout
    data_options = ("--data", old_dataset, "--data", tmp_path / "shards")
    options = (*data_options, "--out", tmp_path / "run", "--recipe", "cpu", "--epochs", "1")
    result = subprocess.run([sys.executable, "-m", "recognition.train", *options], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert (tmp_path / "run/model.pt").is_file()
