"""The metrics of one evaluation split."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from nirvis.dataset.image_records import Identity
from nirvis.io.lists import make_natural_sort_key

from .metrics import REPORTED_FARS, compute_accept_rates, compute_thresholds, find_best_matches, is_far_measurable
from .splits import EvaluationSplit

HISTOGRAM_BIN_EDGES = np.linspace(-1.0001, 1.0001, 101)  # includes cosines that rounding puts beyond ±1
_AGE_GROUP_NAMES = ("0 to 29", "30 to 44", "45 to 59", "60 and over")
_AGE_GROUP_BOUNDS = (30, 45, 60)
_NO_ACCESSORY = "none"
_ROC_POINT_COUNT = 120


@dataclass(frozen=True)
class Scores:
    metrics: dict[str, Any]  # JSON data, as --json prints it
    roc: tuple[np.ndarray, np.ndarray]  # false accept rates and verification rates
    genuine_histogram: np.ndarray
    impostor_histogram: np.ndarray


def score_split(split: EvaluationSplit, gallery_embeddings: np.ndarray, probe_embeddings: np.ndarray) -> Scores:
    """Compute the metrics from unit embeddings.

    An image without a detected face fails its genuine pairs, and its impostor pairs are not counted.
    """
    similarities = probe_embeddings @ gallery_embeddings.T
    similarities[[not record.detected for record in split.probes]] = -np.inf
    similarities[:, [not record.detected for record in split.gallery]] = -np.inf
    is_genuine = split.probe_labels[:, None] == split.gallery_labels
    is_enrolled = is_genuine.any(1)
    rows, best_columns = np.arange(len(probe_embeddings)), find_best_matches(similarities)
    is_correct = is_genuine[rows, best_columns] & np.isfinite(similarities[rows, best_columns])
    genuine_scores, impostor_scores = _partition_scores(similarities, is_genuine)
    verification = measure_verification(genuine_scores, impostor_scores)
    group_threshold = verification["threshold_at_far"][str(REPORTED_FARS[0])]
    metrics = {
        "rank1": float(is_correct[is_enrolled].mean()),
        **verification,
        "people": len(split.identities),
        "gallery": len(gallery_embeddings),
        "probes": len(probe_embeddings),
        "no_face": sum(not record.detected for record in [*split.gallery, *split.probes]),
        "probes_without_gallery": int((~is_enrolled).sum()),
        "groups": _score_groups(split, similarities, is_genuine, is_correct, group_threshold),
    }
    return summarize_scores(metrics, genuine_scores, impostor_scores)


def measure_verification(genuine_scores: np.ndarray, impostor_scores: np.ndarray) -> dict[str, Any]:
    """Return the verification rate and the threshold at each reported FAR, from sorted scores, as JSON data."""
    fars = [far for far in REPORTED_FARS if is_far_measurable(len(impostor_scores), far)]
    thresholds = compute_thresholds(impostor_scores, fars)

    def map_fars(values: np.ndarray) -> dict[str, float | None]:
        return dict.fromkeys(map(str, REPORTED_FARS)) | dict(zip(map(str, fars), values.tolist(), strict=True))

    return {
        "vr_at_far": map_fars(compute_accept_rates(genuine_scores, thresholds)),
        "threshold_at_far": map_fars(thresholds),
        "genuine_pairs": len(genuine_scores),
        "impostor_pairs": len(impostor_scores),
    }


def summarize_scores(metrics: dict[str, Any], genuine_scores: np.ndarray, impostor_scores: np.ndarray) -> Scores:
    """Return `metrics` together with the ROC curve and the histograms of the sorted scores."""
    roc_fars = np.geomspace(1 / len(impostor_scores), 1, _ROC_POINT_COUNT) if len(impostor_scores) else np.zeros(0)
    roc_rates = compute_accept_rates(genuine_scores, compute_thresholds(impostor_scores, roc_fars))
    return Scores(metrics, (roc_fars, roc_rates), _count_per_bin(genuine_scores), _count_per_bin(impostor_scores))


def _partition_scores(similarities: np.ndarray, is_genuine: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted scores of the genuine pairs and of the impostor pairs."""
    impostor_scores = similarities[~is_genuine & np.isfinite(similarities)]
    impostor_scores.sort()
    return np.sort(similarities[is_genuine]), impostor_scores


def _count_per_bin(sorted_scores: np.ndarray) -> np.ndarray:
    return np.diff(np.searchsorted(sorted_scores, HISTOGRAM_BIN_EDGES.astype(sorted_scores.dtype)))


def _score_groups(
    split: EvaluationSplit,
    similarities: np.ndarray,
    is_genuine: np.ndarray,
    is_correct: np.ndarray,
    threshold: float | None,
) -> dict[str, Any]:
    """Return the metrics of each group, by attribute and value.

    As in a deployed system, all groups share one `threshold`: that of an overall FAR of 1%, if that is measurable.
    """
    metrics: dict[str, Any] = defaultdict(dict)
    thresholds = np.array([threshold])
    for attribute, value, probe_mask, gallery_mask in _list_groups(split):
        submatrix = np.ix_(probe_mask, gallery_mask)
        genuine_scores, impostor_scores = _partition_scores(similarities[submatrix], is_genuine[submatrix])
        if not len(genuine_scores):
            continue
        has_far = threshold is not None and is_far_measurable(len(impostor_scores), REPORTED_FARS[0])
        metrics[attribute][value] = {
            "people": len(np.unique(split.probe_labels[probe_mask])),
            "probes": int(probe_mask.sum()),
            "rank1": float(is_correct[probe_mask & is_genuine.any(1)].mean()),
            "vr": None if threshold is None else compute_accept_rates(genuine_scores, thresholds).item(),
            "far": compute_accept_rates(impostor_scores, thresholds).item() if has_far else None,
        }
    return dict(metrics)


def _list_groups(split: EvaluationSplit) -> Iterator[tuple[str, str, np.ndarray, np.ndarray]]:
    """Yield each group's attribute and value, and the masks of its probes and of its gallery images."""
    labels_by_group = _group_labels(split.identities)
    for group in sorted(labels_by_group, key=lambda group: make_natural_sort_key(" ".join(group))):
        labels = labels_by_group[group]
        yield *group, np.isin(split.probe_labels, labels), np.isin(split.gallery_labels, labels)
    # An accessory belongs to a shot and not to a person, so its probes are compared with the whole gallery.
    if names := sorted({name for record in split.probes for name in record.accessories}):
        for name in (_NO_ACCESSORY, *names):
            probe_mask = np.array([name in (record.accessories or (_NO_ACCESSORY,)) for record in split.probes])
            yield "accessory", name, probe_mask, np.ones(len(split.gallery), bool)


def _group_labels(identities: list[Identity]) -> dict[tuple[str, str], list[int]]:
    """Return the labels of the identities that have each (attribute, value)."""
    labels_by_group: dict[tuple[str, str], list[int]] = defaultdict(list)
    for label, identity in enumerate(identities):
        for attribute in ("skin_tone", "sex"):
            if attribute in identity.attributes:
                labels_by_group[attribute, str(identity.attributes[attribute])].append(label)
        if "age_years" in identity.attributes:
            age_group = _AGE_GROUP_NAMES[bisect(_AGE_GROUP_BOUNDS, identity.attributes["age_years"])]
            labels_by_group["age", age_group].append(label)
    return labels_by_group
