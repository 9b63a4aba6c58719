"""LFW's protocol: the accuracy on a list of pairs, with each fold's threshold chosen on the other folds."""

from pathlib import Path
from typing import Any

import numpy as np

from nirvis.dataset.image_records import Identity
from nirvis.errors import InputError
from recognition.data.insightface import read_insightface_pairs
from recognition.data.pair_lists import PairList, read_pair_list
from recognition.data.photos import locate_faces
from recognition.data.sources import read_identities
from recognition.embedding import Embedder
from recognition.models.model import Model

from .leakage import reject_training_identities
from .metrics import compute_fold_accuracies
from .ranking import is_dataset
from .results import EvaluationResult
from .scoring import measure_verification, summarize_scores


def load_pairs(
    data_path: Path,
    list_path: Path | None,
    model: Model,
    model_name: str,
    bit_depth: int | None,
    is_aligned: bool | None,
) -> PairList:
    """Return the pairs of `list_path` among the images of `data_path`, or without a list those of a `.bin` file.

    Raises:
        InputError: the data is invalid, lacks one kind of pair, or has a training identity of `model`.
    """
    if list_path:
        identities = read_identities(data_path, bit_depth, allow_unlabelled=True)
        pair_list = read_pair_list(list_path, identities)
    else:
        pair_list = read_insightface_pairs(data_path)
    genuine_count, pair_count = int(pair_list.is_genuine.sum()), len(pair_list.pairs)
    if genuine_count in (0, pair_count) or pair_count < pair_list.fold_count:
        raise InputError(
            f"{list_path or data_path} has {pair_count:,} pairs, of which {genuine_count:,} are genuine. "
            f"Evaluation needs genuine and impostor pairs, and at least {pair_list.fold_count} in all."
        )
    records = dict.fromkeys(record for pair in pair_list.pairs for record in pair)
    if list_path:
        identities = [identity for identity in identities if any(record in records for record in identity.images)]
    else:
        identities = [Identity(str(record), [record]) for record in records]
    reject_training_identities(identities, model, model_name, str(data_path), "Use another model or other pairs.")
    located = locate_faces(records, True if not list_path or is_dataset(data_path) else is_aligned)
    pairs = [(located[first], located[second]) for first, second in pair_list.pairs]
    return PairList(pairs, pair_list.is_genuine, pair_list.fold_count)


def evaluate_pairs(pair_list: PairList, embedder: Embedder) -> tuple[dict[str, Any], EvaluationResult]:
    """Return the summary that `--json` prints, and the result for the report's plots.

    A pair with an image without a detected face is rejected. If it is an impostor pair, the FAR does not count it.
    """
    records = [record for pair in pair_list.pairs for record in pair]
    embeddings, is_genuine = embedder.embed_records(records), pair_list.is_genuine
    scores = (embeddings[::2] * embeddings[1::2]).sum(1)
    scores[[not (first.detected and second.detected) for first, second in pair_list.pairs]] = -np.inf
    accuracies, thresholds = compute_fold_accuracies(scores, is_genuine, pair_list.fold_count)
    genuine_scores, impostor_scores = np.sort(scores[is_genuine]), np.sort(scores[~is_genuine & np.isfinite(scores)])
    summary = {
        "comparison": f"{len(scores):,} pairs in {pair_list.fold_count} folds",
        "accuracy": float(accuracies.mean()),
        "accuracy_std": float(accuracies.std()),
        "threshold": float(thresholds.mean()),
        **measure_verification(genuine_scores, impostor_scores),
        "no_face": sum(not record.detected for record in set(records)),
        "folds": [
            {"fold": fold, "accuracy": accuracy, "threshold": threshold}
            for fold, (accuracy, threshold) in enumerate(zip(accuracies.tolist(), thresholds.tolist(), strict=True), 1)
        ],
    }
    return summary, EvaluationResult(
        str(summary["comparison"]), summarize_scores(summary, genuine_scores, impostor_scores), []
    )
