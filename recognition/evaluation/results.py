"""Evaluating a model on splits, and aggregating the folds."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nirvis.config.spec import Spectrum
from recognition.embedding import Embedder

from .scoring import Scores, score_split
from .splits import EvaluationSplit

# As in Figure 5 of Miao et al.
_TSNE_IDENTITY_COUNT = 10
_TSNE_IMAGES_PER_SPECTRUM = 10


class TsneSample(NamedTuple):
    label: int
    spectrum: Spectrum
    embedding: np.ndarray


@dataclass(frozen=True)
class EvaluationResult:
    title: str
    scores: Scores
    tsne_samples: list[TsneSample]


def evaluate_split(split: EvaluationSplit, embedder: Embedder, with_tsne_samples: bool = False) -> EvaluationResult:
    """Embed and score the images of `split`."""
    embeddings = embedder.embed_records(split.gallery + split.probes)
    scores = score_split(split, embeddings[: len(split.gallery)], embeddings[len(split.gallery) :])
    return EvaluationResult(split.title, scores, _select_tsne_samples(split, embedder) if with_tsne_samples else [])


def summarize_results(results: dict[int, EvaluationResult]) -> dict[str, Any]:
    """Return the mean and the population standard deviation over the folds, as `--json` prints them.

    The verification rate and the threshold at a FAR are None unless every fold can measure it.
    """
    folds = [{"fold": fold, **result.scores.metrics} for fold, result in results.items()]
    summary: dict[str, Any] = {"comparison": next(iter(results.values())).title}
    for suffix, statistic in (("", np.mean), ("_std", np.std)):
        summary[f"rank1{suffix}"] = float(statistic([fold["rank1"] for fold in folds]))
        for name in ("vr_at_far", "threshold_at_far"):
            values_by_far = {far: [fold[name][far] for fold in folds] for far in folds[0][name]}
            summary[name + suffix] = {
                far: None if None in values else float(statistic(values)) for far, values in values_by_far.items()
            }
    groups = [fold.pop("groups") for fold in folds]  # only datasets have groups, and they have one fold
    return {**summary, "groups": groups[0], "folds": folds}


def _select_tsne_samples(split: EvaluationSplit, embedder: Embedder) -> list[TsneSample]:
    selected_labels = np.random.default_rng(0).permutation(len(split.identities))[:_TSNE_IDENTITY_COUNT]
    samples = []
    for label in selected_labels.tolist():
        for records, labels in ((split.gallery, split.gallery_labels), (split.probes, split.probe_labels)):
            candidates = [records[index] for index in np.flatnonzero(labels == label) if records[index].detected]
            selected_records = candidates[:_TSNE_IMAGES_PER_SPECTRUM]
            for record, embedding in zip(selected_records, embedder.embed_records(selected_records), strict=True):
                samples.append(TsneSample(label, record.spectrum, embedding))
    return samples
