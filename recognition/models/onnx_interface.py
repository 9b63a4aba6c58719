"""Giving any ONNX model the interface of `recognition.export`, by adding nodes before and after its graph."""

import copy
from collections.abc import Iterator

import numpy as np
import onnx
import onnx.compose
from onnx import TensorProto, helper

from .imported import Signature
from .input_format import InputFormat

INPUT_NAME, OUTPUT_NAME = "images", "embeddings"
_PREFIX = "original/"


def list_standard_variants(proto: onnx.ModelProto, signature: Signature) -> Iterator[tuple[onnx.ModelProto, Signature]]:
    """Yield models from square RGB `images` in [0, 1] to `embeddings`. The caller keeps the first that is correct.

    The last one has the batch size of `signature`, and the others a dynamic one.
    """
    size = signature.input_format.square_size
    input_format = InputFormat(signature.input_format.channel_count, size, size)
    names = [value.name for value in (*proto.graph.input, *proto.graph.output)]
    if (input_format, names, signature.batch_size) == (signature.input_format, [INPUT_NAME, OUTPUT_NAME], 0):
        yield proto, signature
        return
    for batch_size, overrides_reshapes in ((0, False), (0, True), (signature.batch_size, False)):
        variant = copy.deepcopy(proto)
        if overrides_reshapes:
            _override_batch_size(variant.graph)
        standard_signature = Signature(input_format, batch_size, OUTPUT_NAME, signature.embedding_size)
        yield _wrap_graph(variant, signature, standard_signature), standard_signature


def _override_batch_size(graph: onnx.GraphProto) -> None:
    """Make each Reshape with a constant shape copy the size of its input's first axis."""
    shapes = {tensor.name: tensor for tensor in graph.initializer}
    shapes |= {node.output[0]: node.attribute[0].t for node in graph.node if node.op_type == "Constant"}
    for index, node in enumerate(graph.node):
        if node.op_type == "Reshape" and node.input[0] not in shapes and shapes.get(node.input[1], TensorProto()).dims:
            sizes = np.array([0, *onnx.numpy_helper.to_array(shapes[node.input[1]])[1:]], np.int64)
            node.input[1] = f"dynamic_shape_{index}"
            node.ClearField("attribute")  # allowzero
            graph.initializer.append(onnx.numpy_helper.from_array(sizes, node.input[1]))


def _wrap_graph(proto: onnx.ModelProto, original: Signature, standard: Signature) -> onnx.ModelProto:
    proto = onnx.compose.add_prefix(proto, _PREFIX, rename_functions=False, inplace=True)
    proto.ir_version = max(proto.ir_version, 4)  # in earlier versions, initializers must also be inputs
    graph, input_format = proto.graph, original.input_format
    initializer_names = {tensor.name for tensor in graph.initializer}
    (original_input,) = (value for value in graph.input if value.name not in initializer_names)
    input_type, (top, left) = original_input.type.tensor_type.elem_type, input_format.crop_offsets
    mean, std = (np.reshape(values, (-1, 1, 1)) for values in (input_format.mean, input_format.std))
    nodes: list[onnx.NodeProto] = []

    def append_node(operator: str, operand: np.ndarray | None = None, **attributes: object) -> None:
        input_names = [nodes[-1].output[0] if nodes else INPUT_NAME]
        if operand is not None:
            input_names.append(f"preprocessing/operand_{len(nodes)}")
            graph.initializer.append(onnx.numpy_helper.from_array(operand, input_names[-1]))
        nodes.append(helper.make_node(operator, input_names, [f"preprocessing/{len(nodes)}"], **attributes))  # type: ignore[arg-type]

    # Gather has the same form in every opset, unlike Slice.
    if input_format.height != input_format.square_size:
        append_node("Gather", top + np.arange(input_format.height), axis=2)
    if input_format.width != input_format.square_size:
        append_node("Gather", left + np.arange(input_format.width), axis=3)
    if input_format.channel_order == "bgr":
        append_node("Gather", np.array([2, 1, 0]), axis=1)
    append_node("Mul", (255 / std).astype(np.float32))
    append_node("Add", (-mean / std + (0.5 if input_type == TensorProto.UINT8 else 0)).astype(np.float32))
    if input_format.is_nhwc:
        append_node("Transpose", perm=[0, 2, 3, 1])
    append_node("Cast", to=input_type)
    nodes[-1].output[0] = original_input.name
    graph.initializer.append(onnx.numpy_helper.from_array(np.array([-1, standard.embedding_size]), "output_shape"))
    nodes += [
        *map(copy.deepcopy, graph.node),
        helper.make_node("Reshape", [_PREFIX + original.output_name, "output_shape"], ["flat_output"]),
        helper.make_node("Cast", ["flat_output"], [OUTPUT_NAME], to=TensorProto.FLOAT),
    ]
    for field in ("node", "input", "output", "value_info"):
        graph.ClearField(field)
    batch_size = standard.batch_size or "batch"
    input_shape = [batch_size, *standard.input_format.get_shape(0)[1:]]
    graph.node.extend(nodes)
    graph.input.append(helper.make_tensor_value_info(INPUT_NAME, TensorProto.FLOAT, input_shape))
    graph.output.append(
        helper.make_tensor_value_info(OUTPUT_NAME, TensorProto.FLOAT, [batch_size, standard.embedding_size])
    )
    return proto
