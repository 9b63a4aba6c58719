import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_curve

from recognition.adaptation.image_sets import ImageSet
from recognition.adaptation.pair_scores import Comparison, PairScores
from recognition.adaptation.photos import label_people
from recognition.adaptation.whitening import compute_whitening_matrix
from recognition.training.cpu_gradients import FastCpuGradients
from recognition.training.optimizers import RelativeAdam, freeze_last_layers

SEEDS = st.integers(0, 2**32 - 1)


def normalize_rows(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def sample_people(rng, person_count, image_count, noise, dimension=128):
    labels = np.arange(person_count).repeat(image_count)
    centers = rng.normal(size=(person_count, dimension))
    return labels, normalize_rows(centers[labels] + noise * rng.normal(size=(len(labels), dimension)))


def score_all_pairs(labels, embeddings):
    images = ImageSet(np.empty((len(labels), 0)), labels, np.arange(len(labels)))
    return PairScores(Comparison(images, images), embeddings, embeddings)


@given(SEEDS)
def test_rates_equal_those_of_scikit_learn(seed):
    labels, embeddings = sample_people(np.random.default_rng(seed), 15, 3, noise=2)
    scores = score_all_pairs(labels, embeddings)
    is_pair = ~np.eye(len(labels), dtype=bool)
    fars, rates, _ = roc_curve(
        (labels[:, None] == labels)[is_pair], (embeddings @ embeddings.T)[is_pair], drop_intermediate=False
    )
    assert scores.main_far == 0.001
    assert scores.compute_main_rate() == pytest.approx(rates[fars <= 0.001].max())
    true_rate, false_rate = scores.compute_group_rates(np.ones(15, bool))
    assert true_rate == pytest.approx(scores.compute_main_rate())
    assert false_rate <= 0.001


def test_bootstrap_spread_matches_that_of_independent_samples_of_people():
    rng = np.random.default_rng(0)
    samples = [score_all_pairs(*sample_people(rng, 100, 3, noise=1.6)) for _ in range(40)]
    true_spread = np.std([scores.compute_main_rate() for scores in samples])
    assert 0.7 < np.mean([scores.resample_rates().std() for scores in samples[:3]]) / true_spread < 1.8


@pytest.mark.parametrize("directory_kind", ["people", "one", "arbitrary", "each photo"])
def test_people_are_found_whatever_the_directories_mean(directory_kind):
    rng = np.random.default_rng(0)
    labels, embeddings = sample_people(rng, 30, 4, noise=0.6)
    directories = {
        "people": labels,
        "one": 0 * labels,
        "arbitrary": rng.permutation(labels),
        "each photo": np.arange(120),
    }
    found_labels, has_directory_labels = label_people(embeddings, directories[directory_kind])
    assert has_directory_labels == (directory_kind == "people")
    assert np.array_equal(found_labels[:, None] == found_labels, labels[:, None] == labels)


def test_directories_are_people_even_if_most_of_their_pairs_do_not_match():
    poses, embeddings = sample_people(np.random.default_rng(0), 60, 3, noise=0.6)
    assert label_people(embeddings, poses // 2)[1]  # such as frontal photos and profiles
    assert not label_people(embeddings, poses // 30)[1]  # such as women and men


def test_whitening_removes_the_impostor_scores_of_a_shared_attribute():
    labels, embeddings = sample_people(np.random.default_rng(0), 600, 1, noise=0)
    embeddings[:, 0] += 0.4 * (-1) ** labels  # such as sex
    embeddings = normalize_rows(embeddings)
    matrix = compute_whitening_matrix(embeddings[:400], labels[:400], strength=1)
    before, after = embeddings[400:], normalize_rows(embeddings[400:] @ matrix)
    upper_triangle = np.triu_indices(200, 1)
    assert (after @ after.T)[upper_triangle].std() < 0.65 * (before @ before.T)[upper_triangle].std()
    assert (before * after).sum(1).mean() > 0.95
    np.testing.assert_allclose(compute_whitening_matrix(embeddings, labels, strength=0), np.eye(128), atol=1e-5)


@pytest.mark.parametrize("slope_count", [1, 5])
def test_fast_prelu_gradients_equal_pytorchs(slope_count):
    torch.manual_seed(0)
    inputs, slopes = torch.randn(2, 5, 4, 4, requires_grad=True), torch.randn(slope_count, requires_grad=True)
    weights = torch.randn(2, 5, 4, 4)
    with FastCpuGradients():
        outputs = torch.nn.functional.prelu(inputs, slopes)
    assert "_PRelu" in outputs.grad_fn.name()
    expected = torch.autograd.grad(torch.prelu(inputs, slopes), [inputs, slopes], weights)
    torch.testing.assert_close(torch.autograd.grad(outputs, [inputs, slopes], weights), expected)


def test_relative_step_is_proportional_to_the_scale_of_each_channel():
    weight = torch.nn.Parameter(torch.tensor([[3.0, -3.0], [0.01, 0.01]]))
    weight.grad = torch.tensor([[1e-5, 1e-5], [-7.0, 7.0]])
    RelativeAdam([weight], lr=0.1).step()
    torch.testing.assert_close(weight.detach(), torch.tensor([[2.7, -3.3], [0.011, 0.009]]))


def test_frozen_layers_are_the_last_ones_with_their_biases():
    network = torch.nn.Sequential(*(torch.nn.Linear(3, 3) for _ in range(4)))
    freeze_last_layers(network, trained_share=0.5)
    assert [parameter.requires_grad for parameter in network.parameters()] == [True] * 4 + [False] * 4
