"""An ONNX graph as a PyTorch network, so that a model published only as ONNX can be fine-tuned."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any, Self

import torch
from torch import Tensor, nn

from .imported import ImportedNet, Signature
from .input_format import InputFormat
from .operators import OPERATORS
from .operators.arguments import Attributes

type Node = tuple[str, list[str], list[str], Attributes]  # operator name, input names, output names, attributes

_BRANCH_NAMES = ("else_branch", "then_branch")  # of an If node, whose attributes have (nodes, output names) for each
# Operators that read their later inputs as Python numbers, or copy them to the device of the first.
_OPERATORS_WITH_HOST_ARGUMENTS = {
    *("Clip", "CumSum", "Expand", "Gather", "GatherND", "Pad", "Range", "Reshape", "Resize", "ScatterND", "SequenceAt"),
    *("Slice", "Split", "SplitToSequence", "Squeeze", "Tile", "Unsqueeze"),
    *(name for name in OPERATORS if name.startswith("Reduce")),
}
_FORMAT_2_WEIGHT_INDICES = {"Conv": (1, 2), "Gemm": (1, 2), "MatMul": (1,), "PRelu": (1,), "BatchNormalization": (1, 2)}


class GraphNet(ImportedNet):
    """Interprets a list of ONNX nodes with PyTorch operators.

    Args:
        graph: the `nodes`, the `input` name, the names of the `trainable` constants, as `onnx` the serialized original
            model without their values, and a `batch_size` at which that runs. Model files store it as it is.
        constants: the graph's initializers, by name. The trainable ones become the parameters, in this order.
        signature: how to call the graph.
    """

    is_trainable = True

    def __init__(self, graph: dict[str, Any], constants: dict[str, Tensor], signature: Signature) -> None:
        super().__init__(signature)
        self.graph, self.constant_names, self.constants = graph, list(constants), nn.Module()
        trainable_names = set(graph["trainable"])
        for index, (name, value) in enumerate(constants.items()):
            if name in trainable_names:
                self.constants.register_parameter(str(index), nn.Parameter(value.clone()))
            else:
                self.constants.register_buffer(str(index), value.clone())
        # Shapes and bounds stay on the CPU: reading one from a GPU would wait for all queued kernels.
        self._host_constants = {
            name: value
            for name, value in constants.items()
            if name not in trainable_names and (value.ndim == 0 or not value.is_floating_point())
        }

    def get_config(self) -> dict[str, Any]:
        return {"graph": self.graph, "constants": self.constant_names, "signature": dataclasses.asdict(self.signature)}

    def get_constants(self) -> dict[str, Tensor]:
        """Return the current value of each constant, by its name in the ONNX graph."""
        return {name: getattr(self.constants, str(index)) for index, name in enumerate(self.constant_names)}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        """Rebuild the network from the content of a model file."""
        constants = {name: record["state_dict"][f"constants.{index}"] for index, name in enumerate(record["constants"])}
        if "signature" in record:
            return cls(record["graph"], constants, Signature.from_record(record["signature"]))
        graph, signature = _migrate_format_2_graph(record["graph"])
        return cls(graph, constants, signature)

    def run_network(self, inputs: Tensor) -> Tensor:
        values = self.get_constants() | self._host_constants | {self.graph["input"]: inputs}
        return run_nodes(self.graph["nodes"], values, [self.signature.output_name])[0]

    def run_batches(self, batches: Tensor) -> Tensor:
        return torch.vmap(self.run_network)(batches)


def run_nodes(nodes: list[Node], inputs: Mapping[str, Any], output_names: list[str]) -> tuple[Tensor, ...]:
    """Return the values of `output_names`. Each intermediate value is released after its last use."""
    values = dict(inputs)
    last_uses = {name: index for index, node in enumerate(nodes) for name in list_node_inputs(node)}
    for index, (operator, input_names, result_names, attributes) in enumerate(nodes):
        arguments = [values[name] if name else None for name in input_names]
        if operator == "If":
            branch_nodes, branch_outputs = attributes[_BRANCH_NAMES[bool(arguments[0])]]
            result = run_nodes(branch_nodes, values, branch_outputs)
        elif operator in _OPERATORS_WITH_HOST_ARGUMENTS:
            result = OPERATORS[operator](attributes, *arguments)
        else:
            result = OPERATORS[operator](attributes, *_move_to_common_device(arguments))
        for name in input_names:
            if last_uses.get(name) == index and name not in output_names:
                values.pop(name, None)
        values.update(zip(result_names, result if isinstance(result, tuple) else (result,), strict=False))
    return tuple(values[name] for name in output_names)


def list_node_inputs(node: Node) -> list[str]:
    """Return the names that `node` reads, including those that its branches read."""
    operator, input_names, _, attributes = node
    names = [name for name in input_names if name]
    for nodes, output_names in (attributes[name] for name in _BRANCH_NAMES if operator == "If"):
        names += [*output_names, *(name for child in nodes for name in list_node_inputs(child))]
    return names


def list_operators(nodes: list[Node]) -> list[str]:
    """Return the operator of each node, or for an If node those of its branches."""
    operators = []
    for operator, _, _, attributes in nodes:
        branches = [attributes[name][0] for name in _BRANCH_NAMES if operator == "If"]
        operators += [name for branch in branches for name in list_operators(branch)] if branches else [operator]
    return operators


def prune_nodes(nodes: list[Node], output_name: str) -> list[Node]:
    """Return the nodes on which `output_name` depends."""
    required_names, required_nodes = {output_name}, []
    for node in reversed(nodes):
        if required_names.intersection(node[2]):
            required_nodes.append(node)
            required_names.update(list_node_inputs(node))
    return required_nodes[::-1]


def override_batch_size(nodes: Iterable[Node]) -> list[Node]:
    """Return `nodes` with each Reshape changed to keep the size of its input's first axis."""
    return [(*node[:3], node[3] | {"keeps_batch_axis": 1}) if node[0] == "Reshape" else node for node in nodes]


def _move_to_common_device(arguments: list[Any]) -> list[Any]:
    """Copy tensors that were computed from shapes, and so are on the CPU, to the device of the other arguments."""
    device = next((value.device for value in arguments if value is not None and not value.is_cpu), None)
    if device is None:
        return arguments
    return [
        value if value is None else value.to(device, non_blocking=value.is_cpu and device.type == "cuda")
        for value in arguments
    ]


def _migrate_format_2_graph(graph: dict[str, Any]) -> tuple[dict[str, Any], Signature]:
    """Convert the graph of a model file of nirvis 0.3 or 0.4, which lacks the original ONNX model."""
    (channel_count, size, embedding_size), (minimum, maximum) = graph["shape"], graph["pixel_range"]
    std = 255 / (maximum - minimum)
    input_format = InputFormat(channel_count, size, size).replace_normalization((-minimum * std, std))
    trainable_names = [
        name
        for operator, input_names, _, _ in graph["nodes"]
        for index, name in enumerate(input_names)
        if index in _FORMAT_2_WEIGHT_INDICES.get(operator, ())
    ]
    migrated = {"nodes": override_batch_size(graph["nodes"]), "input": graph["input"], "trainable": trainable_names}
    return migrated, Signature(input_format, 0, graph["output"], embedding_size)
