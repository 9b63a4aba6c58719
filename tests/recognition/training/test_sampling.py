"""The selection of training identities, batches and classes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nirvis.dataset.image_records import Identity, ImageRecord
from recognition.training.batches import BatchSampler, SampleIndex
from recognition.training.objective import Objective
from recognition.training.recipe import Stage, load_recipe
from recognition.training.split import split_identities


def make_identity(label, shot_count=3, is_rendered=True):
    records = [
        ImageRecord(f"{label}/{spectrum}/{shot}", spectrum, str(shot))
        for spectrum in ("vis", "nir")
        for shot in range(shot_count)
    ]
    return Identity(str(label), records, str(label), is_rendered)


@given(st.integers(2, 9), st.integers(2, 5), st.integers(1, 4), st.integers(1, 6))
def test_batches_contain_distinct_identities_with_paired_images(
    identity_count, identities_per_batch, shots_per_batch, shot_count
):
    index = SampleIndex([make_identity(label, shot_count) for label in range(identity_count)])
    stage = Stage(batch_size=2 * identities_per_batch * shots_per_batch, shots=shots_per_batch)
    sampler = BatchSampler(index, stage, (0,))
    batches = [sampler[step] for step in range(sampler.steps_per_epoch)]
    assert set(np.concatenate(batches)) == set(range(2 * identity_count * shot_count))
    paths = np.array([record.path for record in index.records])
    for batch in batches:
        assert len(set(index.labels[batch])) == min(identities_per_batch, identity_count)
        for nir_paths, vis_paths in paths[batch].reshape(-1, 2, shots_per_batch):
            assert all("/vis/" in path for path in vis_paths)
            assert list(nir_paths) == [path.replace("vis", "nir") for path in vis_paths]


@pytest.mark.parametrize("shots_per_batch", [0, 2])
def test_each_epoch_is_resampled_from_the_stages_data(shots_per_batch):
    index = SampleIndex([make_identity(label, is_rendered=label % 2 == 0) for label in range(20)])
    sampler = BatchSampler(index, Stage(batch_size=12, shots=shots_per_batch, data="rendered"), (0,))
    assert set(sampler[0]) != set(sampler[sampler.steps_per_epoch])
    labels = {label for step in range(sampler.steps_per_epoch) for label in index.labels[sampler[step]]}
    assert labels == set(range(0, 20, 2))


def test_validation_identities_are_not_trained_on_even_if_two_datasets_contain_them():
    split = split_identities([[make_identity(label) for label in range(40)]] * 2, load_recipe("cpu", []))
    assert (len(split.training), len(split.validation)) == (38, 2)
    assert len({identity.name for identity in split.training + split.validation}) == 40


def test_fractions_are_nested_and_keep_all_photographed_identities():
    identities = [make_identity(label, is_rendered=label >= 3) for label in range(23)]

    def select_names(fraction):
        split = split_identities([identities], load_recipe("cpu", [f"fraction={fraction}", "validation=0"]))
        return {identity.name for identity in split.training}

    assert (len(select_names(0.1)), len(select_names(0.5))) == (3 + 2, 3 + 10)
    assert {"0", "1", "2"} < select_names(0.1) < select_names(0.5)


@pytest.mark.parametrize(("spectra", "expected"), [("vis", ["vis"]), ("grey", ["vis", "nir"])])
def test_spectra_ablations_use_nir_files_only_for_validation(spectra, expected):
    identities = [make_identity(label, shot_count=2) for label in range(10)]
    split = split_identities([identities], load_recipe("cpu", [f"spectra={spectra}"]))
    assert [record.spectrum for record in split.training[0].images[::2]] == expected
    assert all("/vis/" in record.path for identity in split.training for record in identity.images)
    assert "/nir/" in split.validation[0].get_images("nir")[0].path


def test_step_with_200_000_classes_updates_only_the_sampled_ones():
    objective, labels, mask = Objective(200_000, 8), np.array([5, 199_999, 77_777]), np.ones(3, bool)
    stage, rng = Stage(sampled_classes=100, scale=4), np.random.default_rng(0)
    terms = objective(objective.weight[labels].detach(), labels, mask, mask, stage, 1, rng)
    terms["loss"].backward()
    has_gradient = objective.weight.grad.any(1)
    assert terms["accuracy"] == 1
    assert has_gradient[labels].all()
    assert 100 <= has_gradient.sum() <= 103
