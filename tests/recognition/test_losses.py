import math
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.autograd import gradcheck

from recognition.losses import (
    compute_centroid_mmd_loss,
    compute_id_mmd_loss,
    compute_margin_loss,
    compute_mmd_loss,
    compute_pmse_loss,
)
from recognition.training.recipe import load_recipe


def sample_unit_vectors(seed, *shape):
    vectors = np.random.default_rng(seed).normal(size=shape)
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def make_kernel(points):
    distances = [sum((a - b) ** 2) for i, a in enumerate(points) for j, b in enumerate(points) if i != j]
    bandwidth = sum(distances) / len(distances)
    return lambda a, b: sum(math.exp(-sum((a - b) ** 2) / (bandwidth * 2.0**power)) for power in range(-2, 3))


def compute_reference_mmd(nir, vis):
    kernel = make_kernel([*nir, *vis])

    def average_kernel(points_a, points_b):
        return np.mean([kernel(a, b) for a in points_a for b in points_b])

    return average_kernel(nir, nir) + average_kernel(vis, vis) - 2 * average_kernel(nir, vis)


@pytest.mark.parametrize(("m1", "m2", "m3"), [(1, 0, 0.4), (1, 0.5, 0), (1.35, 0, 0), (0.9, 0.4, 0.15)])
def test_margin_loss_equals_equation_3(m1, m2, m3):
    embeddings, weights, labels = sample_unit_vectors(0, 5, 8), sample_unit_vectors(1, 4, 8), [0, 3, 1, 1, 2]
    expected_losses = []
    for embedding, label in zip(embeddings, labels, strict=True):
        positive = math.exp(64 * (math.cos(m1 * math.acos(weights[label] @ embedding) + m2) - m3))
        negatives = sum(math.exp(64 * (weight @ embedding)) for index, weight in enumerate(weights) if index != label)
        expected_losses.append(-math.log(positive / (positive + negatives)))
    loss_function = partial(compute_margin_loss, labels=torch.tensor(labels), scale=64, m1=m1, m2=m2, m3=m3)
    cosines = torch.tensor(embeddings @ weights.T, requires_grad=True)
    assert loss_function(cosines).item() == pytest.approx(np.mean(expected_losses))
    assert gradcheck(loss_function, cosines)


@given(st.integers(0, 99), st.integers(2, 4), st.integers(1, 3))
def test_domain_losses_equal_equations_4_to_6(seed, identity_count, shot_count):
    nir, vis = sample_unit_vectors(seed, 2, identity_count, shot_count, 5)
    nir_rows, vis_rows = nir.reshape(-1, 5), vis.reshape(-1, 5)
    nir_centroids, vis_centroids = nir.mean(1), vis.mean(1)
    kernel = make_kernel([*nir_centroids, *vis_centroids])
    centroid_pairs = zip(nir_centroids, vis_centroids, strict=True)
    expected_losses = {
        compute_mmd_loss: compute_reference_mmd(nir_rows, vis_rows),
        compute_pmse_loss: np.mean([sum((a - b) ** 2) for a, b in zip(nir_rows, vis_rows, strict=True)]),
        compute_id_mmd_loss: np.mean([kernel(a, a) + kernel(b, b) - 2 * kernel(a, b) for a, b in centroid_pairs]),
        compute_centroid_mmd_loss: compute_reference_mmd(nir_centroids, vis_centroids),
    }
    for loss_function, expected in expected_losses.items():
        assert loss_function(torch.tensor(nir), torch.tensor(vis)).item() == pytest.approx(expected)


@pytest.mark.parametrize(
    "loss_function", [compute_mmd_loss, compute_pmse_loss, compute_id_mmd_loss, compute_centroid_mmd_loss]
)
def test_domain_losses_pass_gradcheck(loss_function):
    # The default bandwidth has no gradient by design, so finite differences need a constant one.
    function = loss_function if loss_function is compute_pmse_loss else partial(loss_function, bandwidth=1.3)
    assert gradcheck(
        function, [torch.tensor(array, requires_grad=True) for array in sample_unit_vectors(0, 2, 3, 2, 4)]
    )


def test_default_bandwidth_has_no_gradient():
    nir, vis = torch.tensor(sample_unit_vectors(0, 2, 3, 1, 4))
    mean_squared_distance = torch.pdist(torch.cat([nir, vis])[:, 0]).square().mean().item()
    nir.requires_grad_()
    gradients = [
        torch.autograd.grad(compute_id_mmd_loss(nir, vis, value), nir) for value in (None, mean_squared_distance)
    ]
    torch.testing.assert_close(*gradients)


def test_shuffling_identities_increases_id_mmd_but_not_centroid_mmd():
    nir = torch.tensor(sample_unit_vectors(0, 8, 1, 16))
    vis = nir + 0.1 * torch.tensor(sample_unit_vectors(1, 8, 1, 16))
    assert compute_id_mmd_loss(nir, vis.roll(1, 0)) > 10 * compute_id_mmd_loss(nir, vis)
    assert compute_centroid_mmd_loss(nir, vis.roll(1, 0)).item() == pytest.approx(
        compute_centroid_mmd_loss(nir, vis).item()
    )


def test_collapsed_embeddings_give_zero_loss():
    assert compute_id_mmd_loss(torch.ones(3, 2, 4), torch.ones(3, 2, 4)) == 0


@pytest.mark.parametrize(("recipe_name", "stage_name"), [("paper", "domain"), ("finetune", "whole")])
def test_id_mmd_weight_is_equivalent_to_the_authors_weight_at_the_recipes_batch(recipe_name, stage_name):
    stage = load_recipe(recipe_name, []).stages[stage_name]
    identity_count = stage.batch_size // (2 * stage.shots)
    centers = sample_unit_vectors(0, identity_count, 1, 256)
    noise = sample_unit_vectors(1, 2, identity_count, stage.shots, 256)
    nir, vis = torch.nn.functional.normalize(torch.tensor(centers + 0.8 * noise), dim=-1)
    authors_loss = 100 * compute_centroid_mmd_loss(nir, vis).item()
    assert stage.domain_weight * compute_id_mmd_loss(nir, vis).item() == pytest.approx(authors_loss, rel=0.2)
