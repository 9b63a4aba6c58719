"""A linear (PCA) model of the generated people's shapes, which imported meshes and photos are fitted to."""

import functools

import numpy as np

from .scan_prior import ShapeModel
from .shape import compute_shape_distribution

__all__ = ["ShapeModel", "load_shape_model"]

_COMPONENT_COUNT = 200
_MIN_HEAD_Z_M = -0.13  # lower vertices (the neck and shoulders) do not influence the components


@functools.cache
def load_shape_model() -> ShapeModel:
    """Return the principal components of the default population's shapes."""
    mean, factors = compute_shape_distribution()
    head_factors = factors[:, mean[:, 2] > _MIN_HEAD_Z_M].reshape(len(factors), -1)
    # The Gram matrix is much smaller than the covariance matrix, and its eigenvectors give the same components.
    _, eigenvectors = np.linalg.eigh(head_factors @ head_factors.T)
    weights = eigenvectors.T[: -_COMPONENT_COUNT - 1 : -1]
    weights *= np.sign(weights.sum(1, keepdims=True))  # an eigenvector's sign depends on the LAPACK build
    return ShapeModel(mean, np.tensordot(weights, factors, 1))
