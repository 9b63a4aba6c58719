"""Rank-1 accuracy, verification rates and the Fréchet distance, on arrays."""

from collections.abc import Sequence

import numpy as np

REPORTED_FARS = (0.01, 0.001, 0.0001)  # false accept rates


def find_best_matches(scores: np.ndarray) -> np.ndarray:
    """Return the index of each row's maximum. As in scikit-learn, the last one wins a tie."""
    return scores.shape[1] - 1 - scores[:, ::-1].argmax(1)


def is_far_measurable(impostor_pair_count: int, far: float) -> bool:
    """Return True if a single false accept among `impostor_pair_count` pairs does not exceed `far`."""
    return impostor_pair_count > 0 and 1 / impostor_pair_count <= far


def compute_thresholds(sorted_impostor_scores: np.ndarray, fars: Sequence[float] | np.ndarray) -> np.ndarray:
    """Return, for each of `fars`, the lowest threshold at which the false accept rate is at most that value."""
    pair_count = len(sorted_impostor_scores)
    max_false_accepts = np.floor(np.asarray(fars) * pair_count * (1 + 1e-12)).astype(int)  # 0.29 * 100 is 28.999...
    indices = pair_count - 1 - max_false_accepts
    return np.where(indices >= 0, sorted_impostor_scores[indices.clip(0)], -np.inf)


def compute_accept_rates(sorted_scores: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Return the fraction of `sorted_scores` that exceeds each threshold."""
    rejected_counts = np.searchsorted(sorted_scores, thresholds.astype(sorted_scores.dtype), side="right")
    return (len(sorted_scores) - rejected_counts) / len(sorted_scores)


def find_best_threshold(scores: np.ndarray, is_genuine: np.ndarray) -> float:
    """Return the lowest threshold with the most correct decisions, midway between two adjacent cosines."""
    values = np.unique(np.concatenate([[-1.001, 1.001], scores[np.isfinite(scores)]]))
    candidates = (values[1:] + values[:-1]) / 2
    false_rejects = np.searchsorted(np.sort(scores[is_genuine]), candidates)
    true_rejects = np.searchsorted(np.sort(scores[~is_genuine]), candidates)
    return float(candidates[(true_rejects - false_rejects).argmax()])


def compute_fold_accuracies(
    scores: np.ndarray, is_genuine: np.ndarray, fold_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the accuracy of each consecutive fold of the pairs, and its threshold: the best on all other folds."""
    accuracies, thresholds = [], []
    for indices in np.array_split(np.arange(len(scores)), fold_count):
        thresholds.append(find_best_threshold(np.delete(scores, indices), np.delete(is_genuine, indices)))
        accuracies.append(np.mean((scores[indices] > thresholds[-1]) == is_genuine[indices]))
    return np.array(accuracies), np.array(thresholds)


def compute_frechet_distance(features_a: np.ndarray, features_b: np.ndarray) -> float:
    """Return the squared 2-Wasserstein distance between Gaussians fitted to two (N, D) arrays."""
    covariance_a, covariance_b = np.cov(features_a, rowvar=False), np.cov(features_b, rowvar=False)
    eigenvalues, eigenvectors = np.linalg.eigh(covariance_a)
    root_a = eigenvectors * np.sqrt(eigenvalues.clip(0))
    product_eigenvalues = np.linalg.eigvalsh(root_a.T @ covariance_b @ root_a)
    covariance_term = np.trace(covariance_a + covariance_b) - 2 * np.sqrt(product_eigenvalues.clip(0)).sum()
    mean_term = np.square(features_a.mean(0) - features_b.mean(0)).sum()
    return max(0.0, float(mean_term + covariance_term))
