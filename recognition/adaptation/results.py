"""The figures of an adaptation, as `results.json` stores them."""

from typing import Any

import numpy as np

from recognition.evaluation.metrics import REPORTED_FARS
from recognition.models.thresholds import Thresholds, measure_thresholds

from .pair_scores import PairScores
from .validation import DEGRADED_PHOTOS, PHOTOS, RENDERS, TEST, Embeddings, Validator

TITLES = {
    TEST: "NIR-VIS, your test set",
    RENDERS: "NIR-VIS, held-out pairs",
    PHOTOS: "VIS-VIS, held-out photos",
    DEGRADED_PHOTOS: "VIS-VIS, held-out photos and degraded copies",
}
_SOURCES = {
    TEST: "the adaptation's test set",
    RENDERS: "held-out NIR-VIS pairs",
    PHOTOS: "held-out VIS photos",
    DEGRADED_PHOTOS: "held-out VIS photos and their degraded copies",
}
_ROC_POINT_COUNT = 60
_MIN_TEST_IMPOSTOR_COUNT = 10_000  # measures a false accept rate of 0.01%


def summarize_adaptation(
    validator: Validator, embeddings: Embeddings, scores: dict[str, PairScores], tolerance_points: float
) -> dict[str, Any]:
    """Compare the adapted model's `embeddings` and `scores` with the original's.

    "old_templates" is the adapted model's probes against the original model's gallery.
    """
    mixed_scores = validator.score_pairs(validator.original_embeddings, embeddings)
    variants = {"before": validator.original_scores, "after": scores, "old_templates": mixed_scores}
    comparisons = {}
    for name in filter(scores.__contains__, TITLES):
        before = validator.original_scores[name]
        resampled_rates = {variant: variants[variant][name].resample_rates() for variant in variants}
        comparisons[name] = {
            "far": before.main_far,
            "people": before.identity_count,
            "genuine_pairs": len(before.genuine_scores),
            "impostor_pairs": len(before.impostor_scores),
            "change_interval": _compute_interval(resampled_rates["after"] - resampled_rates["before"]),
            **{variant: _summarize_scores(variants[variant][name], resampled_rates[variant]) for variant in variants},
        }
    tones = np.array([str(identity.attributes.get("skin_tone", "")) for identity in validator.render_identities])
    skin_tones = {
        str(tone): {
            "people": int((tones == tone).sum()),
            "before": validator.original_scores[RENDERS].compute_group_rates(tones == tone),
            "after": scores[RENDERS].compute_group_rates(tones == tone),
        }
        for tone in filter(None, np.unique(tones))
    }
    return {
        "comparisons": comparisons,
        "skin_tones": skin_tones,
        "agreement": validator.compute_agreement(embeddings),
        "old_templates_match": validator.compute_vis_loss(mixed_scores) <= tolerance_points + 1e-9,
    }


def select_thresholds(scores: dict[str, PairScores]) -> dict[str, Thresholds]:
    """Return the thresholds that the model files record, from the most trustworthy impostor scores.

    Without enough real NIR pairs, the NIR-VIS thresholds are the stricter of the held-out pairs' and the photos',
    because training separates generated people better than real ones.
    """
    vis_name = max((PHOTOS, DEGRADED_PHOTOS), key=lambda name: _get_strictness(scores.get(name)))
    nir_name = max((RENDERS, vis_name), key=lambda name: _get_strictness(scores[name]))
    if TEST in scores and len(scores[TEST].impostor_scores) >= _MIN_TEST_IMPOSTOR_COUNT:
        nir_name = TEST
    names = {"nir-vis": nir_name, "vis-vis": vis_name}
    return {kind: measure_thresholds(scores[name].impostor_scores, _SOURCES[name]) for kind, name in names.items()}


def _get_strictness(scores: PairScores | None) -> float:
    return float(np.quantile(scores.impostor_scores, 0.999)) if scores else -np.inf


def _summarize_scores(scores: PairScores, resampled_rates: np.ndarray) -> dict[str, Any]:
    thresholds = {str(far): scores.compute_threshold(far) for far in REPORTED_FARS}
    roc_fars = np.geomspace(1 / len(scores.impostor_scores), 1, _ROC_POINT_COUNT)
    return {
        "rate": scores.compute_main_rate(),
        "interval": _compute_interval(resampled_rates),
        "rank1": scores.rank1,
        "d_prime": scores.compute_d_prime(),
        "thresholds": thresholds,
        "rates": {
            far: None if threshold is None else scores.compute_rates([float(far)]).item()
            for far, threshold in thresholds.items()
        },
        "roc": [roc_fars.tolist(), scores.compute_rates(roc_fars).tolist()],
    }


def _compute_interval(resampled_values: np.ndarray) -> list[float]:
    """Return the 95% percentile interval."""
    return list(np.nanquantile(resampled_values, [0.025, 0.975]).tolist())
