"""The cosine thresholds that a model file stores for decisions."""

import dataclasses
from typing import Any

import numpy as np

from recognition.evaluation.metrics import compute_thresholds, is_far_measurable

# 0.5, 0.2, 0.1, 0.05 and so on, down to 1e-8
_STORED_FARS = [float(f"{digit}e-{exponent}") for exponent in range(1, 9) for digit in (5, 2, 1)]


@dataclasses.dataclass(frozen=True)
class Thresholds:
    """Two faces are accepted as one person if their cosine exceeds the threshold.

    Attributes:
        source: the data that they were measured on, as a phrase such as "400 held-out generated people".
        impostor_pair_count: the number of pairs of different people in it.
        cosines: the threshold for each false accept rate that this number can measure.
    """

    source: str
    impostor_pair_count: int
    cosines: dict[float, float]

    def get_cosine(self, far: float) -> float | None:
        """Return the lowest stored threshold whose false accept rate is at most `far`, or None if there is none."""
        return min((cosine for stored_far, cosine in self.cosines.items() if stored_far <= far), default=None)


def measure_thresholds(impostor_cosines: np.ndarray, source: str) -> Thresholds:
    """Return the thresholds of the cosines between `embed_images` embeddings of different people, in any order."""
    scores = np.sort(impostor_cosines, axis=None)
    fars = [far for far in _STORED_FARS if is_far_measurable(len(scores), far)]
    return Thresholds(source, len(scores), dict(zip(fars, compute_thresholds(scores, fars).tolist(), strict=True)))


def encode_thresholds(thresholds: dict[str, Thresholds]) -> dict[str, Any]:
    """Return the thresholds of each comparison, such as "nir-vis", as JSON data."""
    return {
        comparison: dataclasses.asdict(entry) | {"cosines": {str(far): cosine for far, cosine in entry.cosines.items()}}
        for comparison, entry in thresholds.items()
    }


def decode_thresholds(record: dict[str, Any]) -> dict[str, Thresholds]:
    return {
        comparison: Thresholds(
            **entry | {"cosines": {float(far): float(value) for far, value in entry["cosines"].items()}}
        )
        for comparison, entry in record.items()
    }
