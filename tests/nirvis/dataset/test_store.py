import numpy as np
import pytest

from nirvis import Spec
from nirvis.dataset.store import Dataset, IdentityWriter
from nirvis.pipeline.identity import finish_identity

IMAGES = {"vis": np.zeros((16, 16, 3), np.uint8), "nir": np.zeros((16, 16), np.uint8)}


@pytest.fixture
def writer(tmp_path):
    """A writer that has both pairs of its identity."""
    writer = IdentityWriter(Dataset(tmp_path, Spec(pairs=2, size=16)), "ann", "tag")
    writer.write_header({"device": "CPU"})
    for index in range(2):
        writer.write_pair(index, IMAGES, None, {"seed": index})
    return writer


def test_publication_replaces_the_failure_record(writer):
    writer.dataset.record_failure("ann", "It crashed.")
    assert finish_identity(writer)
    assert (writer.dataset.list_completed(), writer.dataset.list_failed()) == ({"ann"}, set())
    assert writer.dataset.read_shots("ann") == {"format": 1, "device": "CPU", "shots": [{"seed": 0}, {"seed": 1}]}


def test_error_discards_the_pairs_and_is_recorded(writer):
    assert not finish_identity(writer, "It crashed.")
    assert writer.dataset.read_failure("ann") == "It crashed." and writer.list_missing_indices() == [0, 1]


def test_truncated_record_is_rendered_again(writer):
    (log_path,) = writer.directory.glob("records/*")
    log_path.write_bytes(log_path.read_bytes()[:-8])
    assert writer.list_missing_indices() == [1]
    writer.write_pair(1, IMAGES, None, {"seed": 7})
    assert finish_identity(writer) and writer.dataset.read_shots("ann")["shots"] == [{"seed": 0}, {"seed": 7}]


@pytest.mark.parametrize(("name", "expected_indices"), [("identity/nir/000.png", [0]), ("header.json", [0, 1])])
def test_file_emptied_by_a_power_loss_is_rendered_again(writer, name, expected_indices):
    (writer.directory / name).write_bytes(b"")
    assert writer.list_missing_indices() == expected_indices
    assert not finish_identity(writer) and not writer.dataset.list_completed()


def test_user_notes_are_neither_identities_nor_failures(writer):
    for directory in (writer.dataset.identities_directory, writer.dataset.failures_directory):
        directory.mkdir()
        (directory / "notes.txt").touch()
    assert writer.dataset.list_completed() == writer.dataset.list_failed() == set()
