"""MediaPipe's BlazeFace detectors, with the anchors and suppression of `mediapipe/modules/face_detection`."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from nirvis.heads.head import Array

_SUPPRESSION_IOU = 0.3
_MIN_ROLL_EYE_RATIO = 0.5  # our own choice


@dataclass(frozen=True)
class DetectorConfig:
    input_size: int
    input_name: str
    output_names: tuple[str, str]  # the boxes with their keypoints, and the logits
    anchor_grids: tuple[tuple[int, int], ...]  # for each feature map: cells per side, and anchors per cell
    min_score: float


SHORT_RANGE = DetectorConfig(128, "input", ("regressors", "classificators"), ((16, 2), (8, 6)), min_score=0.5)
FULL_RANGE = DetectorConfig(192, "input_1", ("Identity", "Identity_1"), ((48, 1),), min_score=0.6)


@dataclass(frozen=True, eq=False)
class FaceBox:
    """A detection. `FaceDetector` returns it in fractions of the image's side."""

    centre: Array  # (2,)
    width: float
    keypoints: Array  # (4, 2): the person's right eye, left eye, nose tip and mouth centre

    @property
    def eye_vector(self) -> Array:
        return self.keypoints[1] - self.keypoints[0]

    @property
    def mouth_vector(self) -> Array:
        """From between the eyes to the mouth."""
        return self.keypoints[3] - self.keypoints[:2].mean(axis=0)

    @property
    def roll(self) -> float:
        """In radians. The eyes determine it in a frontal view, and the mouth in a profile, where the eyes coincide."""
        x, y = self.mouth_vector
        eye_ratio = np.linalg.norm(self.eye_vector) / (np.hypot(x, y) + 1e-9)
        return float(np.arctan2(*self.eye_vector[::-1]) if eye_ratio > _MIN_ROLL_EYE_RATIO else np.arctan2(-x, y))


class FaceDetector:
    """The detector in `model`, the content of the `.tflite` file that `config` describes."""

    def __init__(self, model: bytes, config: DetectorConfig) -> None:
        from .tflite_import import Network  # it needs the `photos` extra

        self._network = Network(model, [config.input_name], config.output_names)
        self._config = config
        self._anchors = np.concatenate(
            [
                np.repeat((np.indices((cell_count, cell_count))[::-1].reshape(2, -1).T + 0.5) / cell_count, count, 0)
                for cell_count, count in config.anchor_grids
            ]
        )

    def detect_boxes(self, image: Array) -> list[FaceBox]:
        """Return the faces in a square uint8 RGB `image`, by descending score."""
        size = self._config.input_size
        regressions, logits = self._run_network(image)
        scores = 1 / (1 + np.exp(-np.clip(logits[:, 0], -80, 80)))
        indices = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores >= self._config.min_score)]
        # Each box has six rows: its centre, its size and four keypoints.
        boxes = regressions[indices, :12].reshape(-1, 6, 2) / size
        boxes[:, [0, 2, 3, 4, 5]] += self._anchors[indices, None]
        return [FaceBox(box[0], float(box[1, 0]), box[2:]) for box in _merge_overlapping_boxes(boxes, scores[indices])]

    def predict_max_logit(self, image: Array) -> float:
        """Return the logit of the best anchor in a square uint8 RGB `image`, even if it is below the threshold."""
        return float(self._run_network(image)[1].max())

    def _run_network(self, image: Array) -> Sequence[Array]:
        size = self._config.input_size
        # Like MediaPipe, this maps pixel index 0 to 0, which `cv2.resize` does not.
        resized = cv2.warpAffine(image, np.eye(2, 3) * size / len(image), (size, size))
        return self._network.run(resized / np.float32(127.5) - 1)


def _merge_overlapping_boxes(boxes: Array, scores: Array) -> list[Array]:
    """Weighted non-maximum suppression: average each best remaining box with those that overlap it."""
    merged_boxes = []
    while len(boxes):
        minima, maxima = boxes[:, 0] - boxes[:, 1] / 2, boxes[:, 0] + boxes[:, 1] / 2
        intersections = np.maximum(np.minimum(maxima, maxima[0]) - np.maximum(minima, minima[0]), 0).prod(axis=1)
        areas = boxes[:, 1].prod(axis=1)
        overlaps = intersections > _SUPPRESSION_IOU * (areas + areas[0] - intersections)
        overlaps[0] = True
        merged_boxes.append(np.average(boxes[overlaps], axis=0, weights=scores[overlaps]))
        boxes, scores = boxes[~overlaps], scores[~overlaps]
    return merged_boxes
