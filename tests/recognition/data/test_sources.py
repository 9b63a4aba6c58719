import gzip
import subprocess
import sys

import numpy as np
import pytest
import webdataset

from nirvis.dataset.shards import write_shards
from nirvis.errors import InputError
from recognition.data.crops import read_crop
from recognition.data.identity_hashes import compute_identity_hash
from recognition.data.sources import read_identities


def describe_identities(path):
    return [
        (
            identity.name,
            compute_identity_hash(identity),
            identity.attributes,
            [(record.spectrum, record.shot, record.read_bytes()) for record in identity.images],
        )
        for identity in read_identities(path)
    ]


@pytest.mark.cycles
def test_rendered_dataset_is_read_with_its_pairs_and_attributes(tmp_path):
    options = ["--identities", "2", "--pairs", "2", "--size", "32", "--quality", "draft", "--processes", "1"]
    subprocess.run([sys.executable, "-m", "render_worker", "render", tmp_path / "out", *options], check=True)
    identities = read_identities(tmp_path / "out")
    assert len(set(map(compute_identity_hash, identities))) == 2
    assert [read_crop(record, 3).shape for record in identities[0].images] == [(3, 32, 32)] * 4
    assert {"sex", "age_years", "skin_tone"} <= identities[0].attributes.keys()


def test_shards_contain_the_same_identities_as_their_dataset(dataset, tmp_path):
    write_shards(dataset, tmp_path / "shards", 13)
    assert describe_identities(tmp_path / "shards") == describe_identities(dataset)


def test_third_party_shards_are_read_with_or_without_compression(tmp_path):
    with webdataset.TarWriter(str(tmp_path / "a.tar")) as writer:
        for index in range(6):
            writer.write({"__key__": f"x/{index}", "jpg": np.full((16, 16, 3), 40 * index, np.uint8), "cls": index % 2})
    (tmp_path / "b.tar.gz").write_bytes(gzip.compress((tmp_path / "a.tar").read_bytes()))
    for name in ("a.tar", "b.tar.gz"):
        identities = read_identities(tmp_path / name)
        means = [[read_crop(record, 1).mean() for record in identity.images] for identity in identities]
        assert means == [[0, 80, 160], [40, 120, 200]]


@pytest.mark.parametrize("byte_count", [0, 700, 1024, 5000])
def test_truncated_shard_is_rejected(byte_count, dataset, tmp_path):
    write_shards(dataset, tmp_path / "shards", 100)
    shard_path = tmp_path / "shards/shard-000000.tar"
    shard_path.write_bytes(shard_path.read_bytes()[:byte_count])
    with pytest.raises(InputError, match="truncated"):
        read_identities(tmp_path / "shards")
