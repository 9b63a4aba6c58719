"""The face networks of this process. Inputs are square uint8 RGB images."""

import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from nirvis.errors import require_extra
from nirvis.heads.head import Array
from nirvis.io.images import resize_image

from . import model_files

if TYPE_CHECKING:
    from .face_detector import FaceDetector
    from .face_mesh import FaceMesh
    from .tflite_import import Network

_SEGMENTER_INPUT_SHAPE = (256, 256)


@dataclass(frozen=True)
class FaceModels:
    short_range_detector: "FaceDetector"
    full_range_detector: "FaceDetector"
    face_mesh: "FaceMesh"
    segmenter: "Network"


@functools.cache
def load_face_models() -> FaceModels:
    """Return the networks, loading them on the first call and downloading their files on first use.

    Raises:
        InputError: The `photos` extra is not installed, or the model files cannot be obtained.
    """
    require_extra("photos", "Face detection", "onnx", "tflite")
    from .face_detector import FULL_RANGE, SHORT_RANGE, FaceDetector
    from .face_mesh import FaceMesh
    from .tflite_import import Network

    contents = model_files.read_model_files()
    return FaceModels(
        FaceDetector(contents[model_files.SHORT_RANGE_DETECTOR], SHORT_RANGE),
        FaceDetector(contents[model_files.FULL_RANGE_DETECTOR], FULL_RANGE),
        FaceMesh(contents[model_files.FACE_MESH]),
        Network(contents[model_files.SEGMENTER], ["input_1"], ["activation_10"]),
    )


def predict_person_mask(image: Array) -> Array:
    """Return an (H, W) float32 mask of `image` that is 1 on people and 0 on the background."""
    (mask,) = load_face_models().segmenter.run(resize_image(image, _SEGMENTER_INPUT_SHAPE) / np.float32(255))
    return resize_image(mask[..., 0], image.shape)
