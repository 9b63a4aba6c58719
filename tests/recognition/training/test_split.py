"""A person in several datasets is one class, and is never in both the training set and the validation set."""

import dataclasses
import os
from pathlib import Path

import pytest

from nirvis.dataset.image_records import Identity, ImageRecord
from nirvis.errors import InputError
from recognition.data import image_hashes
from recognition.training.recipe import load_recipe
from recognition.training.split import split_identities

PERSON_COUNT = 20


@pytest.fixture
def write_dataset(tmp_path):
    """A function that writes identities whose files contain the person's number, the spectrum and the shot."""

    def write_identities(prefix, shots=range(3), spectra=("vis", "nir"), origin=None, is_rendered=False):
        identities = []
        for person in range(PERSON_COUNT):
            records = []
            for spectrum in spectra:
                for shot in shots:
                    path = tmp_path / f"{prefix}{person}-{spectrum}-{shot}"
                    path.write_text(f"{person} {spectrum} {shot}")
                    records.append(ImageRecord(str(path), spectrum, str(shot)))
            origin_keys = frozenset([f"{origin}:{person}"] if origin else [])
            identities.append(Identity(f"{prefix}{person}", records, is_rendered=is_rendered, origin_keys=origin_keys))
        return identities

    return write_identities


def split_datasets(*datasets, overrides=(), **options):
    return split_identities(list(datasets), load_recipe("cpu", ["validation=0.2", *overrides]), **options)


def get_persons(identities):
    return {image.read_bytes().split()[0] for identity in identities for image in identity.images}


def assert_counts_without_overlap(split, training_count, validation_count):
    assert (len(split.training), len(split.validation)) == (training_count, validation_count)
    assert get_persons(split.training).isdisjoint(get_persons(split.validation))


def test_identities_with_an_image_in_common_are_one_class(write_dataset):
    split = split_datasets(write_dataset("a"), write_dataset("b", shots=[2, 3]))
    assert_counts_without_overlap(split, 16, 4)
    assert [len(identity.images) for identity in split.training] == [10] * 16
    for identity in split.validation:
        assert len({image.read_bytes() for image in identity.images}) == len(identity.images)


@pytest.mark.parametrize(("is_rendered", "training_count"), [(False, 16), (True, 32)])
def test_identities_with_an_origin_in_common_are_one_person(write_dataset, is_rendered, training_count):
    second_dataset = write_dataset("b", shots=[3, 4], origin="mesh", is_rendered=is_rendered)
    assert_counts_without_overlap(split_datasets(write_dataset("a", origin="mesh"), second_dataset), training_count, 4)


def test_run_of_the_first_split_version_keeps_its_classes(write_dataset):
    split = split_datasets(write_dataset("a"), write_dataset("b", shots=[2, 3]), version=1)
    assert len(split.training + split.validation) == 2 * PERSON_COUNT


def test_identities_of_one_dataset_with_an_image_in_common_are_not_merged_or_used_for_validation(write_dataset):
    split = split_datasets(write_dataset("a") + write_dataset("b", shots=[3, 2])[:10])
    assert_counts_without_overlap(split, 28, 2)
    assert len(split.ambiguous_names) == 20


def test_initial_models_identities_are_not_used_for_validation(write_dataset):
    pretraining = split_datasets(write_dataset("a")[:10], overrides=["validation=0"])
    split = split_datasets(write_dataset("b", shots=[3, 2]), pretraining_hashes=pretraining.training_hashes)
    assert len(split.validation) == 2
    assert get_persons(split.validation).isdisjoint(get_persons(pretraining.training))


def test_name_whose_spectra_are_in_different_datasets_requires_a_decision(write_dataset):
    datasets = write_dataset("ann", spectra=["vis"]), write_dataset("Ann", spectra=["nir"])
    with pytest.raises(InputError, match=r"ann0 has only VIS photos.*shared_names=merge"):
        split_datasets(*datasets)
    assert_counts_without_overlap(split_datasets(*datasets, overrides=["shared_names=merge"]), 16, 4)
    assert len(split_datasets(*datasets, overrides=["shared_names=separate"]).training) == 36


def test_name_in_two_datasets_is_not_used_for_validation(write_dataset):
    assert_counts_without_overlap(split_datasets(write_dataset("a"), write_dataset("a", shots=[3, 4])[:10]), 28, 2)


def test_fingerprint_depends_on_the_bit_depth(write_dataset):
    identities = write_dataset("a")
    fingerprint = split_datasets(identities).image_fingerprint
    identities[0].images[-1] = dataclasses.replace(identities[0].images[-1], bit_depth=12)
    assert split_datasets(identities).image_fingerprint != fingerprint


def test_cached_hashes_are_used_until_a_file_changes(write_dataset, monkeypatch):
    monkeypatch.setattr(image_hashes, "_CHUNK_IMAGE_COUNT", 6)
    records = [record for identity in write_dataset("a") for record in identity.images]
    initial_hashes = image_hashes.hash_images(records)
    path = Path(records[7].path)
    status = path.stat()
    path.write_bytes(b"x" * status.st_size)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))

    read_records, read_bytes = [], ImageRecord.read_bytes
    monkeypatch.setattr(ImageRecord, "read_bytes", lambda record: read_records.append(record) or read_bytes(record))
    assert (image_hashes.hash_images(records) != initial_hashes).nonzero()[0].tolist() == [7]
    assert read_records == records[6:12]
