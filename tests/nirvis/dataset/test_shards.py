import subprocess
import sys

import pytest
import webdataset

from nirvis.dataset.shards import write_shards
from nirvis.errors import InputError
from tests.support.pattern_datasets import write_pattern_dataset

RUN_CLI_WITHOUT_TRAINING_PACKAGES = """
import runpy, sys
sys.modules.update(torch=None, recognition=None)
runpy.run_module("render_worker", run_name="__main__")
"""
PACK_AND_DIE = """
import os, pathlib, sys
from nirvis.dataset.shards import write_shards
write_shards(*map(pathlib.Path, sys.argv[1:]), 10, lambda *_: os._exit(1))
"""


@pytest.fixture
def dataset(tmp_path):
    return write_pattern_dataset(tmp_path / "data")


def test_pack_needs_no_torch_and_webdataset_reads_its_shards(dataset, tmp_path):
    arguments = ["pack", dataset, tmp_path / "shards", "--shard-images", "13"]
    subprocess.run([sys.executable, "-c", RUN_CLI_WITHOUT_TRAINING_PACKAGES, *arguments], check=True)
    shard_paths = sorted(map(str, tmp_path.glob("shards/*.tar")))
    samples = list(webdataset.WebDataset(shard_paths, shardshuffle=False).decode("rgb8").to_tuple("png", "cls", "json"))
    assert (len(shard_paths), len(samples)) == (3, 36)
    for image, label, metadata in samples:
        assert image.shape == (32, 32, 3)
        assert int(metadata["identity"]) == label
        assert f"pattern:0:{label}" in metadata["origin_keys"]
        assert metadata["distance_m"] == int(metadata["shot"])


def test_non_empty_output_directory_is_rejected(dataset):
    with pytest.raises(InputError, match="not an empty directory"):
        write_shards(dataset, dataset, 10)


def test_failed_pack_leaves_no_files(dataset, tmp_path):
    (dataset / "identities/000003/nir/001.png").unlink()
    with pytest.raises(InputError, match=r"000003/nir/001\.png"):
        write_shards(dataset, tmp_path / "shards", 10)
    assert list(tmp_path.iterdir()) == [dataset]


def test_files_of_a_killed_pack_are_deleted_by_the_next(dataset, tmp_path):
    subprocess.run([sys.executable, "-c", PACK_AND_DIE, dataset, tmp_path / "shards"], check=False)
    assert len(list(tmp_path.glob(".packing-*/shards/*.tar"))) == 1
    (tmp_path / ".packing-list").mkdir()
    (tmp_path / ".packing-list/notes.txt").touch()
    write_shards(dataset, tmp_path / "shards", 10)
    assert sorted(path.name for path in tmp_path.iterdir()) == [".packing-list", "data", "shards"]


def test_pack_keeps_the_files_of_a_running_pack(dataset, tmp_path):
    def pack_again(written_count, _total):
        write_shards(dataset, tmp_path / f"other-{written_count}", 100)

    assert write_shards(dataset, tmp_path / "shards", 18, pack_again) == (36, 2)
    assert len(list(tmp_path.glob("shards/*.tar"))) == 2
