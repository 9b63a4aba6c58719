"""Verification rates of one model on one comparison, with confidence intervals over identities."""

from dataclasses import dataclass

import numpy as np

from recognition.evaluation.metrics import (
    compute_accept_rates,
    compute_thresholds,
    find_best_matches,
    is_far_measurable,
)

from .image_sets import ImageSet

_BOOTSTRAP_SAMPLE_COUNT = 400
_TAIL_FACTOR = 8  # a resample's threshold is among this many times the expected number of false accepts


@dataclass(frozen=True, eq=False)
class Comparison:
    """Each of the `probes` is compared with each `gallery` image of another shot."""

    gallery: ImageSet
    probes: ImageSet


class PairScores:
    """The cosines of a comparison.

    Attributes:
        genuine_scores: sorted, as are `impostor_scores`.
        main_far: 0.1%, or the lowest of 1%, 10% and 100% that there are enough impostor pairs to measure.
    """

    def __init__(self, comparison: Comparison, gallery_embeddings: np.ndarray, probe_embeddings: np.ndarray) -> None:
        gallery, probes = comparison.gallery, comparison.probes
        _, labels = np.unique(np.concatenate([gallery.labels, probes.labels]), return_inverse=True)
        self._gallery_labels, self._probe_labels = np.split(labels, [len(gallery)])
        self.identity_count = int(labels.max()) + 1
        scores = probe_embeddings @ gallery_embeddings.T
        is_same_person = probes.labels[:, None] == gallery.labels
        is_same_shot = probes.shots[:, None] == gallery.shots
        probe_rows, gallery_rows = np.nonzero(is_same_person & ~is_same_shot)
        order = np.argsort(scores[probe_rows, gallery_rows])
        self.genuine_scores = scores[probe_rows, gallery_rows][order]
        self._genuine_labels = self._probe_labels[probe_rows[order]]
        self.impostor_scores = np.sort(scores[~is_same_person])
        self.main_far = next((far for far in (1e-3, 1e-2, 0.1) if is_far_measurable(len(self.impostor_scores), far)), 1)

        scores[is_same_shot] = -np.inf
        enrolled_rows = np.unique(probe_rows)
        self.rank1 = float(is_same_person[enrolled_rows, find_best_matches(scores)[enrolled_rows]].mean())
        (tail_threshold,) = compute_thresholds(self.impostor_scores, [min(1, _TAIL_FACTOR * self.main_far)])
        probe_rows, gallery_rows = np.nonzero(~is_same_person & (scores > tail_threshold))
        order = np.argsort(-scores[probe_rows, gallery_rows])
        self._tail_scores = np.append(scores[probe_rows, gallery_rows][order], tail_threshold)
        self._tail_labels = self._probe_labels[probe_rows[order]], self._gallery_labels[gallery_rows[order]]

    def compute_threshold(self, far: float) -> float | None:
        """Return the cosine above which at most `far` of the impostor pairs lie, or None if they are too few."""
        if not is_far_measurable(len(self.impostor_scores), far):
            return None
        return float(compute_thresholds(self.impostor_scores, [far])[0])

    def compute_rates(self, fars: np.ndarray | list[float]) -> np.ndarray:
        """Return the true accept rate at each of `fars`."""
        return compute_accept_rates(self.genuine_scores, compute_thresholds(self.impostor_scores, fars))

    def compute_main_rate(self) -> float:
        return float(self.compute_rates([self.main_far])[0])

    def compute_d_prime(self) -> float:
        pooled_variance = (self.genuine_scores.var() + self.impostor_scores.var()) / 2
        return float((self.genuine_scores.mean() - self.impostor_scores.mean()) / np.sqrt(pooled_variance + 1e-12))

    def compute_group_rates(self, is_member: np.ndarray) -> tuple[float, float]:
        """Return the true and false accept rates among some identities, at the threshold of all at `main_far`.

        Args:
            is_member: a mask over the identities, in the order of their labels.
        """
        (threshold,) = compute_thresholds(self.impostor_scores, [self.main_far])
        is_accepted = self.genuine_scores[is_member[self._genuine_labels]] > threshold
        is_false_accept = is_member[self._tail_labels[0]] & is_member[self._tail_labels[1]]
        is_false_accept &= self._tail_scores[:-1] > threshold
        true_rate = is_accepted.sum() / max(1, len(is_accepted))
        return float(true_rate), float(is_false_accept.sum() / max(1, self._count_impostor_pairs(is_member)))

    def resample_rates(self) -> np.ndarray:
        """Return the rate at `main_far` for bootstrap resamples of the identities, each with its own threshold.

        Every model gets the same resamples of one comparison, so their rates can be subtracted. A resample without
        genuine pairs gives NaN.
        """
        count, rng = self.identity_count, np.random.default_rng(0)
        rates = []
        for weights in rng.multinomial(count, np.full(count, 1 / count), _BOOTSTRAP_SAMPLE_COUNT):
            false_accept_counts = np.cumsum(weights[self._tail_labels[0]] * weights[self._tail_labels[1]])
            max_count = self.main_far * self._count_impostor_pairs(weights)
            threshold = self._tail_scores[np.searchsorted(false_accept_counts, max_count, "right")]
            genuine_weights = weights[self._genuine_labels]
            rates.append(genuine_weights[self.genuine_scores > threshold].sum() / (genuine_weights.sum() or np.nan))
        return np.array(rates)

    def _count_impostor_pairs(self, weights: np.ndarray) -> float:
        """Return the number of impostor pairs if each identity occurs `weights` times."""
        probe_counts = weights * np.bincount(self._probe_labels, minlength=self.identity_count)
        gallery_counts = weights * np.bincount(self._gallery_labels, minlength=self.identity_count)
        return float(probe_counts.sum() * gallery_counts.sum() - probe_counts @ gallery_counts)
