"""An exact rewrite of ONNX graphs that makes face networks faster in ONNX Runtime on a CPU."""

import copy

import numpy as np
import onnx
from onnx import helper, numpy_helper


def replace_prelu_nodes(proto: onnx.ModelProto) -> onnx.ModelProto:
    """Return a copy of `proto` that computes PRelu(x, a) after a convolution as (1 - a) * Relu(x) + a * x.

    ONNX Runtime keeps convolutions, Relu and Add in its blocked memory layout, but converts to NCHW and back around
    each PRelu. The products are therefore depthwise convolutions.
    """
    proto = copy.deepcopy(proto)
    initializers = {tensor.name: tensor for tensor in proto.graph.initializer}
    operators = {name: node.op_type for node in proto.graph.node for name in node.output}
    nodes = []
    for node in proto.graph.node:
        is_after_layer = node.op_type == "PRelu" and operators.get(node.input[0]) in ("Conv", "BatchNormalization")
        slopes = (
            numpy_helper.to_array(initializers[node.input[1]])
            if is_after_layer and node.input[1] in initializers
            else None
        )
        if slopes is not None and slopes.dtype == np.float32 and slopes.shape[-3:] == (slopes.size, 1, 1) != (1, 1, 1):
            nodes += _create_prelu_nodes(node.input[0], node.output[0], slopes.reshape(-1, 1, 1, 1))
        else:
            nodes.append(copy.deepcopy(node))
    proto.graph.ClearField("node")
    proto.graph.node.extend(nodes)
    return proto


def _create_prelu_nodes(input_name: str, output_name: str, slopes: np.ndarray) -> list[onnx.NodeProto]:
    relu_name = f"{output_name}/relu"
    nodes, term_names = [helper.make_node("Relu", [input_name], [relu_name])], []
    for index, (operand_name, factors) in enumerate([(relu_name, 1 - slopes), (input_name, slopes)]):
        weight_name, term_name = f"{output_name}/weight_{index}", f"{output_name}/term_{index}"
        nodes.append(helper.make_node("Constant", [], [weight_name], value=numpy_helper.from_array(factors)))
        nodes.append(helper.make_node("Conv", [operand_name, weight_name], [term_name], group=len(slopes)))
        term_names.append(term_name)
    return [*nodes, helper.make_node("Add", term_names, [output_name])]
