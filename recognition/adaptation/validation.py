"""The held-out comparisons, and the check that an adapted model is not worse on VIS."""

import math
from collections.abc import Iterable

import numpy as np
import torch

from recognition.models import Backbone
from recognition.training.augmentation import augment_images
from recognition.training.randomness import BatchRandom
from recognition.training.recipe import AugmentationSettings

from .image_sets import ImageSet, PairedSet
from .pair_scores import Comparison, PairScores
from .photos import PhotoSet

RENDERS, PHOTOS, DEGRADED_PHOTOS, TEST = "renders", "photos", "degraded_photos", "test"
VIS_COMPARISONS = (PHOTOS, DEGRADED_PHOTOS)
# Of the mean cosine between a held-out photo's two embeddings. It limits forgetting that few pairs would not reveal.
MIN_AGREEMENT = 0.9
_DEGRADED_COPY_COUNT = 400
# Our estimate of a poor VIS camera and landmark detector: enough that a good model makes measurable errors.
_DEGRADATION = AugmentationSettings(
    shift_px=4, rotation_deg=8, zoom=0.08, perspective=0.1, low_resolution=0.4, blur_px=2, grey=0, shading=0.4,
    occlusion=0.3, noise=0.04,
)  # fmt: skip

type Embeddings = dict[ImageSet, np.ndarray]


class Validator:
    """Scores networks on data that they are not trained on.

    Attributes:
        comparisons: by name. `PHOTOS` exists only if the user's directories give pairs of one person.
        original_embeddings: those of `original`, for every image set, and `original_scores` its scores.
    """

    def __init__(self, original: Backbone, renders: PairedSet, photos: PhotoSet, test: PairedSet | None) -> None:
        self.photos, self.render_identities = photos.images, renders.identities
        self.comparisons = {RENDERS: Comparison(renders.vis, renders.nir)}
        if photos.has_directory_labels and photos.person_count < len(self.photos):
            self.comparisons[PHOTOS] = Comparison(self.photos, self.photos)
        self.comparisons[DEGRADED_PHOTOS] = Comparison(self.photos, _degrade_photos(self.photos))
        if test:
            self.comparisons[TEST] = Comparison(test.vis, test.nir)
        self.original_embeddings = self.embed_images(original, self.comparisons, {self.photos: photos.embeddings})
        self.original_scores = self.score_pairs(self.original_embeddings, self.original_embeddings)

    def embed_images(self, backbone: Backbone, names: Iterable[str], known: Embeddings | None = None) -> Embeddings:
        """Return `known`, and the embeddings of the other image sets in those comparisons of `names` that exist."""
        embeddings = dict(known or {})
        for comparison in filter(None, map(self.comparisons.get, names)):
            for images in (comparison.gallery, comparison.probes):
                if images not in embeddings:
                    embeddings[images] = images.compute_embeddings(backbone)
        return embeddings

    def score_pairs(self, gallery_embeddings: Embeddings, probe_embeddings: Embeddings) -> dict[str, PairScores]:
        """Score each comparison whose probes are embedded. The gallery may be another model's."""
        return {
            name: PairScores(comparison, gallery_embeddings[comparison.gallery], probe_embeddings[comparison.probes])
            for name, comparison in self.comparisons.items()
            if comparison.probes in probe_embeddings
        }

    def compute_agreement(self, embeddings: Embeddings) -> float:
        """Return the mean cosine between `embeddings` of the held-out photos and the original model's."""
        return float((embeddings[self.photos] * self.original_embeddings[self.photos]).sum(1).mean())

    def compute_vis_loss(self, scores: dict[str, PairScores]) -> float:
        """Return the largest fall of a VIS comparison's true accept rate below the original's, in points."""
        return 100 * max(
            self.original_scores[name].compute_main_rate() - scores[name].compute_main_rate()
            for name in VIS_COMPARISONS
            if name in scores
        )

    def is_within_tolerance(self, embeddings: Embeddings, tolerance_points: float) -> bool:
        vis_loss = self.compute_vis_loss(self.score_pairs(embeddings, embeddings))
        return vis_loss <= tolerance_points + 1e-9 and self.compute_agreement(embeddings) >= MIN_AGREEMENT


def _degrade_photos(photos: ImageSet) -> ImageSet:
    """Return seeded, degraded copies. Each has a new shot, so that its own photo is a genuine pair for it."""
    rows = np.tile(np.arange(len(photos)), min(8, math.ceil(_DEGRADED_COPY_COUNT / len(photos))))
    random = BatchRandom(np.random.default_rng(0), len(rows), slice(None), torch.device("cpu"))
    images = augment_images(torch.from_numpy(photos.crops[rows]) / 255, _DEGRADATION, random)
    return ImageSet((255 * images).round().byte().numpy(), photos.labels[rows], np.full(len(rows), -1))
