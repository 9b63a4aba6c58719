"""The onnx package's reference evaluator, which verifies models where ONNX Runtime is not installed."""

from typing import Any

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun


class BatchNormalization(OpRun):
    """Inference with the stored statistics. For opsets 9 to 13, onnx's own class mixes in those of the batch."""

    def _run(self, x: np.ndarray, *parameters: np.ndarray, **attributes: Any) -> tuple[np.ndarray]:
        channel_shape = (-1, *[1] * (x.ndim - 2))
        scale, shift, mean, variance = (parameter.reshape(channel_shape) for parameter in parameters)
        normalized = (x - mean) / np.sqrt(variance + attributes["epsilon"])
        return ((scale * normalized + shift).astype(x.dtype),)


def create_reference_evaluator(proto: onnx.ModelProto) -> ReferenceEvaluator:
    """Return an evaluator with the `run` method of an ONNX Runtime session."""
    return ReferenceEvaluator(proto, new_ops=[BatchNormalization])
