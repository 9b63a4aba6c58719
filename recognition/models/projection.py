"""Folding a linear map of the embeddings into a network's last layer, which leaves its architecture unchanged."""

from collections.abc import Iterator
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from .backbone import Backbone
from .graph import GraphNet
from .imported import MAX_RELATIVE_ERROR, compute_relative_error, make_test_images

# The operations from the output back to the last linear layer: an added vector, a factor for each element, and that
# layer's weight, as a view whose first axis is the layer's output.
type _Step = tuple[Literal["offset", "scale", "weight"], Tensor]

_REARRANGING_OPERATORS = {"Cast", "Dropout", "Flatten", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze"}


@torch.no_grad()
def project_embeddings(backbone: Backbone, matrix: Tensor) -> bool:
    """Change the weights so that the embeddings become `embeddings @ matrix`, up to a final L2 normalization.

    Returns:
        False, with the weights unchanged, if a nonlinear operation follows the last linear layer.
    """
    was_training, images = backbone.training, make_test_images(backbone)
    matrix = matrix.to(backbone.device, torch.float32)
    try:
        expected = functional.normalize(backbone.eval()(images).to(matrix.device) @ matrix)
        steps = list(_trace_graph(backbone) if isinstance(backbone, GraphNet) else _trace_modules(backbone, images))
        size = backbone.embedding_size
        if not steps or steps[-1][0] != "weight" or any(len(tensor) != size for _, tensor in steps):
            return False
        originals = [tensor.clone() for _, tensor in steps]
        transform = matrix.T
        for kind, tensor in steps:
            if kind == "scale":
                transform = transform * tensor / tensor[:, None]
            else:
                tensor.copy_(torch.tensordot(transform, tensor, 1))
        if compute_relative_error(functional.normalize(backbone(images)), expected) <= MAX_RELATIVE_ERROR:
            return True
        for (_, tensor), original in zip(steps, originals, strict=True):
            tensor.copy_(original)
        return False
    finally:
        backbone.train(was_training)


def _list_batch_norm_steps(
    scale: Tensor | None, shift: Tensor | None, mean: Tensor, variance: Tensor, epsilon: float
) -> list[_Step]:
    steps: list[_Step] = [] if shift is None else [("offset", shift)]
    return [*steps, ("scale", (1 if scale is None else scale) * (variance + epsilon).rsqrt()), ("offset", mean)]


def _trace_graph(network: GraphNet) -> Iterator[_Step]:
    producers = {name: node for node in network.graph["nodes"] for name in node[2]}
    constants = network.get_constants()

    def resolve_constant(name: str) -> Tensor | None:
        if name not in producers or producers[name][0] not in _REARRANGING_OPERATORS:
            return constants.get(name)
        value = resolve_constant(producers[name][1][0])
        return value.T if value is not None and value.ndim == 2 and producers[name][0] == "Transpose" else value

    name = network.signature.output_name
    while name in producers:
        operator, input_names, _, attributes = producers[name]
        values = list(map(resolve_constant, input_names))
        operands = [value for value in values if value is not None]
        if operator in ("Conv", "Gemm", "MatMul") and values[1] is not None:
            yield from (("offset", bias.view(-1)) for bias in operands[1:])
            yield "weight", values[1] if operator == "Conv" or attributes.get("transB") else values[1].movedim(-1, 0)
            return
        if operator == "BatchNormalization" and len(operands) == 4:
            scale, shift, mean, variance = operands
            yield from _list_batch_norm_steps(scale, shift, mean, variance, attributes.get("epsilon", 1e-5))
        elif operator in ("Add", "Sub") and operands:
            yield "offset", operands[0].view(-1)
        elif operator in ("Mul", "Div") and operands and operands[0].numel() > 1:
            yield "scale", operands[0].flatten() ** (1 if operator == "Mul" else -1)
        elif operator not in (*_REARRANGING_OPERATORS, "Div", "Mul", "LpNormalization"):
            return
        name = next((name for name, value in zip(input_names, values, strict=True) if value is None), "")


def _trace_modules(backbone: Backbone, images: Tensor) -> Iterator[_Step]:
    layers: list[nn.Module] = []

    def record_layer(layer: nn.Module, *_: object) -> None:
        layers.append(layer)

    layer_types = (nn.Linear, nn.Conv2d, nn.BatchNorm1d, nn.BatchNorm2d)
    hooks = [
        layer.register_forward_hook(record_layer) for layer in backbone.modules() if isinstance(layer, layer_types)
    ]
    backbone(images)
    for hook in hooks:
        hook.remove()
    for layer in reversed(layers):
        if isinstance(layer, nn.Linear | nn.Conv2d):
            if layer.bias is not None:
                yield "offset", layer.bias
            yield "weight", layer.weight
            return
        assert isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d)
        if layer.running_mean is not None and layer.running_var is not None:
            yield from _list_batch_norm_steps(
                layer.weight, layer.bias, layer.running_mean, layer.running_var, layer.eps
            )
