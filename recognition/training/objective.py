"""The classifier, and the loss of one batch."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from recognition.losses import DOMAIN_LOSSES, compute_margin_loss

from .recipe import Stage

# The logit scale at the start of the margin warm-up, our own estimate. With the full scale and margin, an untrained
# network lowers its loss fastest by collapsing all embeddings.
_INITIAL_SCALE = 16


class Objective(nn.Module):
    """The identity loss of a cosine classifier, plus the stage's weighted domain loss."""

    def __init__(self, class_count: int, embedding_size: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(class_count, embedding_size) / embedding_size**0.5)

    def forward(
        self,
        embeddings: Tensor,
        labels: np.ndarray,
        valid_mask: np.ndarray,
        has_both_spectra: np.ndarray,
        stage: Stage,
        step: int,
        rng: np.random.Generator,
    ) -> dict[str, Tensor]:
        """Return `loss`, `identity_loss`, `domain_loss` and `accuracy`.

        Args:
            embeddings: (N, D), for the global batch.
            labels: (N,) class indices.
            valid_mask: (N,), False for an unreadable image.
            has_both_spectra: (N,), True if the image's identity has NIR and VIS images.
            stage: the loss settings.
            step: the step within the stage.
            rng: the source of dropout masks and sampled classes.
        """
        identity_loss, accuracy = self._classify_batch(embeddings[valid_mask], labels[valid_mask], stage, step, rng)
        domain_loss = torch.zeros_like(identity_loss)
        if stage.domain_loss != "none":
            identity_mask = (valid_mask & has_both_spectra).reshape(-1, 2 * stage.shots).all(1)
            if identity_mask.sum() > 1:  # the kernel's bandwidth is derived from distances between identities
                grouped_embeddings = functional.normalize(embeddings).view(len(identity_mask), 2, stage.shots, -1)
                nir, vis = grouped_embeddings[identity_mask].unbind(1)
                domain_loss = DOMAIN_LOSSES[stage.domain_loss](nir, vis)
        return {
            "loss": identity_loss + stage.domain_weight * domain_loss,
            "identity_loss": identity_loss,
            "domain_loss": domain_loss,
            "accuracy": accuracy,
        }

    def _classify_batch(
        self, embeddings: Tensor, labels: np.ndarray, stage: Stage, step: int, rng: np.random.Generator
    ) -> tuple[Tensor, Tensor]:
        """Return the margin loss and the accuracy."""
        if stage.dropout:
            embeddings = embeddings * torch.from_numpy(rng.random(embeddings.shape) >= stage.dropout).to(embeddings)
        weight: Tensor = self.weight
        if len(weight) > stage.sampled_classes:  # Partial FC (An et al.): the batch's classes, and random negatives
            classes = np.union1d(labels, rng.choice(len(weight), stage.sampled_classes, replace=False))
            weight, labels = weight[classes], np.searchsorted(classes, labels)
        cosines = functional.normalize(embeddings) @ functional.normalize(weight).T
        targets = torch.from_numpy(labels).to(cosines.device)
        warmup_factor = min(1.0, (step + 1) / (stage.margin_warmup_steps + 1))
        scale = warmup_factor * stage.scale + (1 - warmup_factor) * min(stage.scale, _INITIAL_SCALE)
        m1, m2, m3 = 1 + warmup_factor * (stage.m1 - 1), warmup_factor * stage.m2, warmup_factor * stage.m3
        return compute_margin_loss(cosines, targets, scale, m1, m2, m3), (cosines.argmax(1) == targets).float().mean()
