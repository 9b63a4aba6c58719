import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import sqrtm
from sklearn.metrics import roc_curve, top_k_accuracy_score

from nirvis.dataset.image_records import Identity, ImageRecord
from recognition.evaluation.metrics import (
    compute_accept_rates,
    compute_frechet_distance,
    compute_thresholds,
    is_far_measurable,
)
from recognition.evaluation.scoring import score_split
from recognition.evaluation.splits import make_benchmark_split

tied_scores = st.lists(st.integers(0, 6), min_size=1, max_size=120)


def compute_reference_rate(is_genuine, scores, far):
    fars, rates, _ = roc_curve(is_genuine, scores, drop_intermediate=False)
    return rates[fars <= far].max()


def make_split(identity_count, probe_count, undetected=()):
    """`undetected` lists the (label, spectrum, shot) of each image without a face."""
    shots = [("vis", 0), *(("nir", shot) for shot in range(probe_count))]
    identities = []
    for label in range(identity_count):
        records = [
            ImageRecord("", spectrum, str(shot), detected=(label, spectrum, shot) not in undetected)
            for spectrum, shot in shots
        ]
        identities.append(Identity(str(label), records, attributes={"sex": "ab"[label % 2]}))
    return make_benchmark_split(identities)


@given(tied_scores, tied_scores, st.sampled_from([0.01, 0.1, 0.29, 0.5, 1.0]))
def test_verification_rate_agrees_with_scikit_learn(genuine, impostor, far):
    thresholds = compute_thresholds(np.sort(impostor).astype(float), [far])
    expected = compute_reference_rate([1] * len(genuine) + [0] * len(impostor), genuine + impostor, far)
    assert compute_accept_rates(np.sort(genuine).astype(float), thresholds) == pytest.approx(expected)


@given(st.integers(0, 999))
def test_split_with_many_ties_agrees_with_scikit_learn(seed):
    labels = np.repeat(range(8), 3)
    is_genuine = labels[:, None] == np.arange(8)
    scores = (np.random.default_rng(seed).integers(0, 5, is_genuine.shape) + 2 * is_genuine) / 8
    metrics = score_split(make_split(8, 3), np.eye(8), scores).metrics
    assert metrics["rank1"] == pytest.approx(top_k_accuracy_score(labels, scores, k=1))
    assert metrics["vr_at_far"] == {
        "0.01": pytest.approx(compute_reference_rate(is_genuine.flat, scores.flat, 0.01)),
        "0.001": None,
        "0.0001": None,
    }


def test_far_needs_at_least_its_reciprocal_in_impostor_pairs():
    assert [is_far_measurable(pair_count, 0.001) for pair_count in (0, 999, 1000)] == [False, False, True]


def test_image_without_face_is_a_miss_and_has_no_impostor_pairs():
    split = make_split(12, 2, undetected=[(0, "nir", 0), (11, "vis", 0)])
    metrics = score_split(split, np.eye(12), np.eye(12).repeat(2, axis=0)).metrics
    assert metrics["rank1"] == metrics["vr_at_far"]["0.01"] == 21 / 24
    assert metrics["impostor_pairs"] == 23 * 11 - 21
    assert [group["rank1"] for group in metrics["groups"]["sex"].values()] == [11 / 12, 10 / 12]


def test_frechet_distance_matches_the_matrix_square_root_formula():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(50, 4)), 1 + rng.normal(size=(70, 4)) @ rng.normal(size=(4, 4))
    covariance_x, covariance_y = np.cov(x.T), np.cov(y.T)
    covariance_term = np.trace(covariance_x + covariance_y - 2 * sqrtm(covariance_x @ covariance_y).real)
    assert compute_frechet_distance(x, y) == pytest.approx(sum((x.mean(0) - y.mean(0)) ** 2) + covariance_term)
