"""Exact t-SNE (van der Maaten and Hinton, 2008) of a few hundred points. Importing scikit-learn's takes far longer."""

import numpy as np

# The optimization settings are those of scikit-learn's TSNE.
_ITERATION_COUNT, _EXAGGERATED_ITERATION_COUNT = 500, 250
_EXAGGERATION, _LEARNING_RATE = 12, 50


def compute_tsne(points: np.ndarray, perplexity: float) -> np.ndarray:
    """Return (N, 2) positions for the (N, D) `points`. The same points give the same positions."""
    affinities = compute_neighbour_probabilities(points, perplexity)
    affinities = (affinities + affinities.T) / (2 * len(points))
    positions = 1e-4 * np.random.default_rng(0).standard_normal((len(points), 2))
    velocities, gains = np.zeros_like(positions), np.ones_like(positions)
    for iteration in range(_ITERATION_COUNT):
        exaggeration, momentum = (_EXAGGERATION, 0.5) if iteration < _EXAGGERATED_ITERATION_COUNT else (1, 0.8)
        kernel = 1 / (1 + _compute_squared_distances(positions))
        np.fill_diagonal(kernel, 0)
        weights = (exaggeration * affinities - kernel / kernel.sum()) * kernel
        gradients = 4 * (weights.sum(1, keepdims=True) * positions - weights @ positions)
        gains = np.where(velocities * gradients < 0, gains + 0.2, 0.8 * gains).clip(0.01)
        velocities = momentum * velocities - _LEARNING_RATE * gains * gradients
        positions += velocities
    return positions


def compute_neighbour_probabilities(points: np.ndarray, perplexity: float) -> np.ndarray:
    """Return one Gaussian distribution over the other points in each row, with the width that gives `perplexity`."""
    distances = _compute_squared_distances(points.astype(float))
    is_other = ~np.eye(len(points), dtype=bool)
    distances = (distances - distances.min(1, keepdims=True, where=is_other, initial=np.inf)).clip(0)
    log_precisions = np.zeros((len(points), 1))
    for step in 16 * 0.5 ** np.arange(24):  # bisection
        probabilities = np.exp(-np.exp(log_precisions) * distances) * is_other
        probabilities /= probabilities.sum(1, keepdims=True)
        entropies = -(probabilities * np.log(probabilities + 1e-300)).sum(1, keepdims=True)
        log_precisions += step * np.sign(entropies - np.log(perplexity))
    return probabilities


def _compute_squared_distances(points: np.ndarray) -> np.ndarray:
    squared_norms = np.square(points).sum(1)
    return squared_norms[:, None] + squared_norms - 2 * points @ points.T
