"""Translation of an ONNX model to a `GraphNet`, and the inverse: writing its weights into the original model."""

import dataclasses
import graphlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
import onnx.inliner
import torch
from torch import Tensor

from nirvis.errors import InputError

from .graph import GraphNet, Node, list_node_inputs, list_operators, override_batch_size, prune_nodes, run_nodes
from .imported import Signature, summarize_error
from .operators import OPERATORS

_LINEAR_OPERATORS = {"Conv", "Gemm", "MatMul", "Einsum"}
_LAYER_OPERATORS = _LINEAR_OPERATORS | {"PRelu", *(name for name in OPERATORS if name.endswith("Normalization"))}
_AFFINE_OPERATORS = {"Add", "Mul", "Concat"}  # biases, layer scales, position embeddings and class tokens
_VIEW_OPERATORS = {"Identity", "Cast", "CastLike", "Transpose", "Reshape", "Squeeze", "Unsqueeze", "Expand", "Tile"}
_VIEW_OPERATORS |= {"Slice", "Split", "Gather"}
_SHAPE_QUERY_OPERATORS = {"Shape", "Size"}
_CONSTANT_DTYPES = {
    "value_float": np.float32,
    "value_floats": np.float32,
    "value_int": np.int64,
    "value_ints": np.int64,
}


@dataclasses.dataclass(frozen=True)
class ParsedGraph:
    nodes: list[Node]
    constants: dict[str, onnx.TensorProto]
    input_name: str

    def load_constants(self, nodes: list[Node]) -> dict[str, Tensor]:
        """Return the constants that `nodes` read, in the order of their first use."""
        names = dict.fromkeys(name for node in nodes for name in list_node_inputs(node) if name in self.constants)
        return {name: _convert_tensor(self.constants[name]) for name in names}

    def compute_first_layer_input(self, inputs: Tensor) -> Tensor:
        """Return what the first linear layer, or the first operator without a translation, receives of `inputs`."""
        derived_names = {self.input_name}
        for operator, input_names, output_names, _ in self.nodes:
            name = next((name for name in input_names if name in derived_names), None)
            if name and (operator in _LINEAR_OPERATORS or operator not in OPERATORS):
                nodes = prune_nodes(self.nodes, name)
                return run_nodes(nodes, self.load_constants(nodes) | {self.input_name: inputs}, [name])[0]
            if name and operator not in _SHAPE_QUERY_OPERATORS:
                derived_names.update(output_names)
        return inputs


def parse_graph(proto: onnx.ModelProto, input_name: str) -> ParsedGraph:
    """Return the nodes of `proto` as plain values. Operators of other domains are prefixed with the domain."""
    if proto.functions:
        proto = onnx.inliner.inline_local_functions(proto)
    opset = max((entry.version for entry in proto.opset_import if entry.domain in ("", "ai.onnx")), default=1)
    constants: dict[str, onnx.TensorProto] = {}
    return ParsedGraph(_parse_nodes(proto.graph, opset, constants), constants, input_name)


def translate_graph(
    proto: onnx.ModelProto, graph: ParsedGraph, signature: Signature, expected: Tensor, max_error: float
) -> GraphNet:
    """Return a network that runs at any batch size, and whose embeddings of the test images are `expected`.

    Raises:
        InputError: there is no such translation. The message is a clause that names the cause.
    """
    nodes = prune_nodes(graph.nodes, signature.output_name)
    if unsupported := sorted(set(list_operators(nodes)).difference(OPERATORS)):
        raise InputError(f"uses {', '.join(unsupported)}, which nirvis cannot translate to PyTorch")
    constants = graph.load_constants(nodes)
    trainable_names = _find_trainable_constants(nodes, constants, signature.batch_size)
    original = onnx.ModelProto()
    original.CopyFrom(proto)
    stored_tensors = dict(_iterate_stored_tensors(original.graph))
    trainable_names = [name for name in trainable_names if name in stored_tensors]
    for name in trainable_names:
        _clear_values(stored_tensors[name])
    serialized = torch.frombuffer(bytearray(original.SerializeToString()), dtype=torch.uint8)
    record: dict[str, Any] = {"nodes": nodes, "input": graph.input_name, "trainable": trainable_names}
    record |= {"onnx": serialized, "batch_size": signature.batch_size}
    network = GraphNet(record, constants, signature)
    # vmap over a fixed batch size always applies, but it is slower than the other two.
    for candidate_nodes, batch_size in (
        (nodes, 0),
        (override_batch_size(nodes), 0),
        (nodes, signature.batch_size or 1),
    ):
        record["nodes"] = candidate_nodes
        if network.select_batch_size([batch_size], expected, max_error):
            return network
    try:
        network.embed_test_images()
    except Exception as error:
        raise InputError(f"uses an operator option that nirvis cannot translate ({summarize_error(error)})") from None
    raise InputError("gives other embeddings after its translation to PyTorch, so an operator option is unsupported")


def restore_onnx(network: GraphNet) -> onnx.ModelProto:
    """Return the model from which `network` was translated, with the current weights in their original types."""
    proto = onnx.load_from_string(network.graph["onnx"].numpy().tobytes())
    stored_tensors, constants = dict(_iterate_stored_tensors(proto.graph)), network.get_constants()
    trainable_names = set(network.graph["trainable"])
    for name, value in constants.items():
        tensor, value = stored_tensors.get(name), value.detach().cpu()
        # `project_embeddings` also changes batch statistics.
        if tensor is not None and (name in trainable_names or not value.equal(_convert_tensor(tensor))):
            values = value.numpy().astype(onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type))
            _clear_values(tensor)
            tensor.raw_data = onnx.numpy_helper.from_array(values).raw_data
    return proto


def _iterate_stored_tensors(graph: onnx.GraphProto) -> Iterator[tuple[str, onnx.TensorProto]]:
    yield from ((tensor.name, tensor) for tensor in graph.initializer)
    for node in graph.node:
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            yield node.output[0], node.attribute[0].t


def _clear_values(tensor: onnx.TensorProto) -> None:
    for field in ("raw_data", "float_data", "double_data", "int32_data"):
        tensor.ClearField(field)


def _convert_tensor(tensor: onnx.TensorProto) -> Tensor:
    array = onnx.numpy_helper.to_array(tensor)
    return torch.from_numpy(array.astype(array.dtype if array.dtype.kind in "biu" else np.float32))


def _parse_nodes(graph: onnx.GraphProto, opset: int, constants: dict[str, onnx.TensorProto]) -> list[Node]:
    """Return the nodes of `graph`, and add its constants, and those of its subgraphs, to `constants`."""
    constants.update(_iterate_stored_tensors(graph))
    nodes: list[Node] = []
    for node in graph.node:
        if node.op_type == "Constant":
            if dtype := _CONSTANT_DTYPES.get(node.attribute[0].name):
                values = np.array(onnx.helper.get_attribute_value(node.attribute[0]), dtype)
                constants[node.output[0]] = onnx.numpy_helper.from_array(values)
            continue
        attributes = {field.name: _parse_attribute(field, opset, constants) for field in node.attribute}
        if node.op_type.endswith("Softmax"):
            attributes["opset"] = opset
        elif node.op_type == "Split":
            attributes["num_outputs"] = len(node.output)
        operator = node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}"
        nodes.append((operator, list(node.input), list(node.output), attributes))
    return _sort_nodes(nodes)


def _sort_nodes(nodes: list[Node]) -> list[Node]:
    """Return `nodes` in topological order. ONNX requires it, but ONNX Runtime's float16 converter does not keep it."""
    indices = {name: index for index, node in enumerate(nodes) for name in node[2]}
    dependencies = {
        index: [indices[name] for name in list_node_inputs(node) if name in indices] for index, node in enumerate(nodes)
    }
    if all(earlier < index for index, earlier_indices in dependencies.items() for earlier in earlier_indices):
        return nodes
    return [nodes[index] for index in graphlib.TopologicalSorter(dependencies).static_order()]


def _parse_attribute(field: onnx.AttributeProto, opset: int, constants: dict[str, onnx.TensorProto]) -> Any:
    match value := onnx.helper.get_attribute_value(field):
        case bytes():
            return value.decode(errors="replace")
        case onnx.TensorProto():  # the single value of ConstantOfShape
            return _convert_tensor(value).flatten()[0].item(), value.data_type
        case onnx.GraphProto():
            return _parse_nodes(value, opset, constants), [output.name for output in value.output]
    return value


def _find_trainable_constants(nodes: list[Node], constants: dict[str, Tensor], batch_size: int) -> list[str]:
    """Return the names of the weights. Batch statistics, scalars and the normalization of the input are not weights."""
    sources = {name: name for name, value in constants.items() if value.is_floating_point() and value.isfinite().all()}
    feature_names, trainable_names = set[str](), set[str]()
    for operator, input_names, output_names, _ in nodes:
        if operator in _VIEW_OPERATORS and input_names[0] in sources:
            sources |= dict.fromkeys(output_names, sources[input_names[0]])
            continue
        has_features = not feature_names.isdisjoint(input_names)
        operands = [sources[name] for name in input_names[:3] if name in sources]
        if operator in _LAYER_OPERATORS:
            trainable_names.update(operands)
        elif operator in _AFFINE_OPERATORS and has_features:
            for name in operands:
                value = constants[name]
                # A constant that was expanded to a fixed batch would learn other values for each of its rows.
                if value.numel() > 1 and not (value.ndim > 1 and len(value) == batch_size > 1):
                    trainable_names.add(name)
        if operator in _LINEAR_OPERATORS or (has_features and operator not in _SHAPE_QUERY_OPERATORS):
            feature_names.update(output_names)
    return [name for name in constants if name in trainable_names]
