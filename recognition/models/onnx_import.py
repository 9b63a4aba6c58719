"""Reading ONNX models.

ONNX Runtime has no build for Python 3.15. Without it, a model is translated to PyTorch, and the translation is verified
against the onnx package's reference evaluator, which is too slow for anything else.
"""

import contextlib
import dataclasses
import importlib.util
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor

from nirvis.errors import InputError

from .graph import GraphNet
from .imported import (
    MAX_HALF_PRECISION_ERROR,
    MAX_RELATIVE_ERROR,
    ImportedNet,
    Outputs,
    Signature,
    probe_signature,
    summarize_error,
)
from .input_format import RAW_RANGE, InputFormat, InputOptions, Normalization, infer_normalization
from .model import Model
from .onnx_metadata import read_metadata
from .onnx_optimization import replace_prelu_nodes
from .onnx_translation import parse_graph, translate_graph

_INPUT_TYPES = (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16, onnx.TensorProto.DOUBLE, onnx.TensorProto.UINT8)
_QUANTIZED_OPERATOR_PREFIXES = ("Quantize", "Dequantize", "DynamicQuantize", "QLinear")


def read_onnx(path: Path, options: InputOptions, trainable: bool) -> Model:
    """Return the model in `path`, translated to PyTorch if `trainable` is set or ONNX Runtime is not installed.

    Raises:
        InputError: `path` is not valid ONNX, does not map images to embeddings, or has no translation.
    """
    try:
        proto = onnx.load(path, "protobuf")
    except onnx.checker.ValidationError as error:
        raise InputError(
            f"{path} stores its weights in another file, which cannot be read ({summarize_error(error)}). "
            "Copy that file beside it."
        ) from None
    except Exception as error:  # protobuf's and onnx's errors have no common base class
        raise InputError(f"{path} is not valid ONNX ({summarize_error(error)}). Copy or export it again.") from None
    session, metadata = OnnxSession(proto, str(path), is_optimized=not trainable), read_metadata(proto, path)
    output_name = options.embedding_output or metadata.output_name
    probe_options = dataclasses.replace(
        options, input_size=options.input_size or metadata.input_size, embedding_output=output_name
    )
    signature = session.probe_signature(probe_options)
    default_format = metadata.complete_format(signature.input_format) or signature.input_format.replace_normalization(
        session.infer_normalization(signature.input_format)
    )
    input_format = options.override_format(default_format, str(path))
    if session.input_dtype == np.uint8 and (*input_format.mean, *input_format.std) != RAW_RANGE:
        raise InputError(f"{path} takes uint8 pixels, which cannot be normalized. Remove --mean and --std.")
    network = OnnxNet(session, dataclasses.replace(signature, input_format=input_format))
    backbone = network.translate() if trainable or not has_onnx_runtime() else network.detect_batch_size()
    is_unchanged = input_format == default_format and output_name == metadata.output_name
    thresholds = metadata.thresholds if is_unchanged else {}
    return Model("onnx", backbone, metadata.training_hashes, thresholds, is_input_assumed=not metadata.is_present)


def has_onnx_runtime() -> bool:
    return importlib.util.find_spec("onnxruntime") is not None


class OnnxSession:
    """An ONNX model with one image input, run by ONNX Runtime or else by the reference evaluator.

    With `is_optimized`, it may run a faster equivalent graph. A session that verifies a file runs the file's own.

    Raises:
        InputError: `proto` is invalid or has other inputs. The message calls it `name`.
    """

    def __init__(self, proto: onnx.ModelProto, name: str, is_optimized: bool = False) -> None:
        self.proto, self.name = proto, name
        initializer_names = {tensor.name for tensor in proto.graph.initializer}
        inputs = [value for value in proto.graph.input if value.name not in initializer_names]
        if not inputs:
            raise InputError(f"{name} is not valid ONNX (it has no input). Copy or export it again.")
        if len(inputs) > 1:
            raise InputError(
                f"{name} has the inputs {', '.join(value.name for value in inputs):.200}. "
                "Export it with the images as its only input."
            )
        self.input = inputs[0]
        if (data_type := self.input.type.tensor_type.elem_type) not in _INPUT_TYPES:
            raise InputError(
                f"{name} has an input of type {onnx.TensorProto.DataType.Name(data_type).lower()}. "
                "Export it with a float32, float16 or uint8 input."
            )
        self.input_dtype = onnx.helper.tensor_dtype_to_np_dtype(data_type)
        try:
            self.graph = parse_graph(proto, self.input.name)
            self._session = _create_session(proto, is_optimized)
        except Exception as error:  # the two libraries' errors have no common base class
            advice = "Export it again" if has_onnx_runtime() else "Install onnxruntime, on Python 3.14 or earlier"
            raise InputError(f"{name} cannot be run ({summarize_error(error)}). {advice}.") from None

    def __deepcopy__(self, _memo: dict[int, Any]) -> "OnnxSession":
        return self  # it is immutable, and ONNX Runtime's session cannot be copied

    @property
    def max_error(self) -> float:
        """The relative error that another implementation of this model may have."""
        has_half_precision = any(
            tensor.data_type == onnx.TensorProto.FLOAT16 for tensor in self.graph.constants.values()
        )
        return MAX_HALF_PRECISION_ERROR if has_half_precision else MAX_RELATIVE_ERROR

    def run(self, inputs: Tensor, output_names: list[str] | None = None) -> Outputs:
        """Return the tensors among the named outputs, or among all outputs."""
        names = output_names or [value.name for value in self.proto.graph.output]
        array = (inputs.round() if self.input_dtype == np.uint8 else inputs).detach().cpu().numpy()
        outputs = self._session.run(names, {self.input.name: np.ascontiguousarray(array, self.input_dtype)})
        return {
            name: torch.from_numpy(output.astype(np.float32 if output.dtype.kind == "f" else np.int64))
            for name, output in zip(names, outputs, strict=True)
            if isinstance(output, np.ndarray) and output.dtype.kind in "biuf"
        }

    def probe_signature(self, options: InputOptions) -> Signature:
        # A graph that was traced at one batch size can declare a dynamic one, but its outputs show the real one.
        batch_sizes = [1, *(shape[0] for value in self.proto.graph.output if (shape := _get_static_shape(value))), 2]
        batch_sizes = [size for size in dict.fromkeys(batch_sizes) if 0 < size <= 256]
        shape = _get_static_shape(self.input) or [0] * 4
        return probe_signature(self.run, shape, batch_sizes, options, self.name)

    def infer_normalization(self, input_format: InputFormat) -> Normalization:
        if self.input_dtype == np.uint8:
            return RAW_RANGE
        with contextlib.suppress(LookupError, RuntimeError, TypeError, ValueError):  # an option without a translation
            return infer_normalization(input_format, self.graph.compute_first_layer_input)
        return infer_normalization(input_format, lambda inputs: inputs)


class OnnxNet(ImportedNet):
    """An ONNX model as a network without parameters or gradients."""

    def __init__(self, session: OnnxSession, signature: Signature) -> None:
        super().__init__(signature)
        self.session = session

    def run_network(self, inputs: Tensor) -> Tensor:
        return self.session.run(inputs, [self.signature.output_name])[self.signature.output_name]

    def detect_batch_size(self) -> "OnnxNet":
        """Use whole batches if the graph computes them correctly, whatever it declares, and return this network."""
        fixed_size = self.signature.batch_size
        if not self.select_batch_size([0], self.embed_test_images(), self.session.max_error):
            self.signature = dataclasses.replace(self.signature, batch_size=fixed_size)
        return self

    def translate(self) -> GraphNet:
        """Return a PyTorch network that is verified to match this one, or raise an InputError that names the cause."""
        session, expected = self.session, self.embed_test_images()
        if not expected.isfinite().all():
            raise InputError(f"{session.name} returns NaN. Check its weights, and --mean and --std.")
        try:
            return translate_graph(session.proto, session.graph, self.signature, expected, session.max_error)
        except InputError as error:
            if not has_onnx_runtime():
                advice = "Running it requires onnxruntime, which has builds up to Python 3.14."
            elif any(node.op_type.startswith(_QUANTIZED_OPERATOR_PREFIXES) for node in session.proto.graph.node):
                advice = "It is quantized: fine-tune the float model that it was made from, and quantize the result."
            else:
                advice = (
                    "It can be evaluated. To fine-tune it, export it without those operators, "
                    "or pass its nn.Module to recognition.load_model."
                )
            raise InputError(f"{session.name} {error}. {advice}") from None


def _create_session(proto: onnx.ModelProto, is_optimized: bool) -> Any:
    if not has_onnx_runtime():
        from .onnx_reference import create_reference_evaluator

        return create_reference_evaluator(proto)

    import onnxruntime

    onnxruntime.disable_telemetry_events()  # in case it was imported before ORT_DISABLE_TELEMETRY was set
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.log_severity_level = 4  # fatal only: errors are raised too, and the probes cause some on purpose
    # Spinning threads would take the cores from PyTorch and from the threads that decode the next batch.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    available_providers = onnxruntime.get_available_providers()
    providers = [name for name in ("CUDAExecutionProvider", "CPUExecutionProvider") if name in available_providers]
    if is_optimized and providers == ["CPUExecutionProvider"]:
        proto = replace_prelu_nodes(proto)
    return onnxruntime.InferenceSession(proto.SerializeToString(), options, providers, enable_fallback=False)


def _get_static_shape(value: onnx.ValueInfoProto) -> list[int]:
    """Return the shape of a graph input or output, with 0 for a dynamic dimension."""
    return [max(dimension.dim_value, 0) for dimension in value.type.tensor_type.shape.dim]
