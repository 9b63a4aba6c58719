"""The losses of Miao et al. (NeurIPS 2022). Equation numbers are the paper's.

A domain loss takes the unit embeddings of each spectrum as (P identities, K images, D), and returns a scalar.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

# The kernel is a sum of Gaussians with these multiples of the base bandwidth, as in the authors' code.
BANDWIDTH_MULTIPLIERS = (0.25, 0.5, 1.0, 2.0, 4.0)


def compute_margin_loss(cosines: Tensor, labels: Tensor, scale: float, m1: float, m2: float, m3: float) -> Tensor:
    """Return the combined-margin softmax loss (Eq. 3).

    Args:
        cosines: (N, classes) cosines between the embeddings and the class weights.
        labels: (N,) class indices.
        scale: the factor from cosines to logits.
        m1: the multiplicative angular margin.
        m2: the additive angular margin, in radians.
        m3: the additive cosine margin.
    """
    target_cosines = cosines.gather(1, labels[:, None])
    if (m1, m2) != (1, 0):
        angles = target_cosines.clamp(-1 + 1e-7, 1 - 1e-7).acos()  # the derivative of acos is infinite at ±1
        target_cosines = torch.cos(m1 * angles + m2)
    return functional.cross_entropy(scale * cosines.scatter(1, labels[:, None], target_cosines - m3), labels)


def compute_distillation_loss(embeddings: Tensor, targets: Tensor) -> Tensor:
    """Return the mean cosine distance between (N, D) `embeddings` and a frozen model's `targets`."""
    return 1 - functional.cosine_similarity(embeddings, targets).mean()


def compute_mmd_loss(nir: Tensor, vis: Tensor, bandwidth: float | None = None) -> Tensor:
    """Return the maximum mean discrepancy between all NIR and all VIS embeddings (Eq. 4)."""
    return _compute_discrepancy_matrix(nir.flatten(0, 1), vis.flatten(0, 1), bandwidth).mean()


def compute_pmse_loss(nir: Tensor, vis: Tensor) -> Tensor:
    """Return the mean squared distance between the two embeddings of each pair (Eq. 5)."""
    return (nir - vis).square().sum(-1).mean()


def compute_id_mmd_loss(nir: Tensor, vis: Tensor, bandwidth: float | None = None) -> Tensor:
    """Return the mean kernel distance between each identity's NIR and VIS centroids (Eq. 6)."""
    return _compute_discrepancy_matrix(nir.mean(1), vis.mean(1), bandwidth).diagonal().mean()


def compute_centroid_mmd_loss(nir: Tensor, vis: Tensor, bandwidth: float | None = None) -> Tensor:
    """Return the MMD between the NIR centroids and the VIS centroids, which ignores their identities.

    The authors' code computes this for Eq. 6. Once the two spectra have the same mean embedding, the terms that involve
    two different identities average to zero, and it is about `compute_id_mmd_loss` / P.
    """
    return _compute_discrepancy_matrix(nir.mean(1), vis.mean(1), bandwidth).mean()


def _compute_discrepancy_matrix(nir: Tensor, vis: Tensor, bandwidth: float | None) -> Tensor:
    """Return the (N, N) inner products of φ(nir_i) − φ(vis_i) and φ(nir_j) − φ(vis_j), for (N, D) points.

    `bandwidth` defaults to the mean squared distance between distinct points, without gradient.
    """
    points, count = torch.cat([nir, vis]), len(nir)
    points = points - points.mean(0)  # limits cancellation in the subtraction below when all points are close
    squared_norms = points.square().sum(1)
    squared_distances = squared_norms[:, None] + squared_norms[None] - 2 * points @ points.T
    pair_count = len(points) * (len(points) - 1)
    base_bandwidth = bandwidth or (squared_distances.detach().sum() / pair_count).clamp(min=1e-12)
    gaussians = [torch.exp(-squared_distances / (factor * base_bandwidth)) for factor in BANDWIDTH_MULTIPLIERS]
    kernel = torch.stack(gaussians).sum(0)
    return kernel[:count, :count] + kernel[count:, count:] - kernel[:count, count:] - kernel[count:, :count]


DOMAIN_LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "mmd": compute_mmd_loss,
    "pmse": compute_pmse_loss,
    "id-mmd": compute_id_mmd_loss,
    "centroid-mmd": compute_centroid_mmd_loss,
}
