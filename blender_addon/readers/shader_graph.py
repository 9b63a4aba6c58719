"""Symbolic evaluation of shader nodes, as an affine function of one image or colour attribute."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from nirvis.heads.head import Array

_CHANNEL_INDICES = {"Red": 0, "Green": 1, "Blue": 2, "Alpha": 3}
_PASS_THROUGH_TYPES = ("REROUTE", "SEPARATE_COLOR", "RGBTOBW")
_FACTOR_NAMES = ("Fac", "Factor")


@dataclass(frozen=True, eq=False)
class ShaderValue:
    """`bias + gain * source`, where `source` is an image node or a colour attribute node. Without one it is `bias`."""

    source: Any = None
    channel: int | None = None
    gain: Array = field(default_factory=lambda: np.ones(3))
    bias: Array = field(default_factory=lambda: np.zeros(3))
    unsupported: tuple[str, ...] = ()  # descriptions of the nodes that were skipped

    @property
    def is_image(self) -> bool:
        return self.source is not None and self.source.type == "TEX_IMAGE"

    @property
    def is_constant(self) -> bool:
        return self.source is None and not self.unsupported


class ShaderEvaluator:
    """Evaluates the input sockets of one node tree. Each socket is evaluated once, even if the tree has a cycle."""

    def __init__(self) -> None:
        self._values: dict[Any, ShaderValue] = {}

    def evaluate_input(self, socket: Any) -> ShaderValue:
        if socket not in self._values:
            self._values[socket] = _make_constant(socket)
            if link := get_link(socket):
                self._values[socket] = self._evaluate_output(link.from_node, link.from_socket)
        return self._values[socket]

    def _evaluate_output(self, node: Any, output: Any) -> ShaderValue:
        if node.type in ("RGB", "VALUE"):
            return _make_constant(output)
        if (node.type == "TEX_IMAGE" and node.image) or node.type in ("ATTRIBUTE", "VERTEX_COLOR"):
            return ShaderValue(node, _CHANNEL_INDICES.get(output.name))
        inputs = [socket for socket in node.inputs if socket.enabled]
        factors = [self.evaluate_input(socket) for socket in inputs if socket.name in _FACTOR_NAMES]
        operands = [self.evaluate_input(socket) for socket in inputs if socket.name not in _FACTOR_NAMES]
        if operands and (node.type in _PASS_THROUGH_TYPES or node.mute):
            return replace(operands[0], channel=_CHANNEL_INDICES.get(output.name, operands[0].channel))
        if node.type in ("NORMAL_MAP", "BUMP"):
            return self._evaluate_normal(node)
        if all(factor.is_constant for factor in factors):
            weight = float(factors[0].bias[0]) if factors else 1.0
            if value := _apply_operation(_get_operation(node), weight, operands):
                return value
        # The best approximation is the first image, or else the first colour attribute, unmodified.
        value = max([ShaderValue(), *operands], key=lambda operand: (operand.is_image, operand.source is not None))
        return replace(value, unsupported=(*value.unsupported, f'the node "{node.label or node.name}"'))

    def _evaluate_normal(self, node: Any) -> ShaderValue:
        """The gain of the result is the strength. The image's encoding is detected later, so its gain is dropped."""
        if node.type == "BUMP" and (normal := self.evaluate_input(node.inputs["Normal"])).is_image:
            return replace(normal, unsupported=(*normal.unsupported, f'the node "{node.label or node.name}"'))
        value = self.evaluate_input(node.inputs["Height" if node.type == "BUMP" else "Color"])
        strength = self.evaluate_input(node.inputs["Strength"])
        return replace(value, gain=strength.bias if strength.is_constant else np.ones(3), bias=np.zeros(3))


def get_link(socket: Any) -> Any:
    """Return the active link into `socket`, or None."""
    return next((link for link in socket.links if not link.is_muted), None)


def trace_uv_input(image_node: Any) -> tuple[str, Array, list[str]]:
    """Return the UV map that `image_node` names (empty for the default), its 3x3 transform, and any skipped nodes."""
    matrix, visited = np.eye(3), set()
    unsupported: list[str] = []
    socket = image_node.inputs["Vector"]
    while socket and (link := get_link(socket)) and (node := link.from_node) not in visited:
        visited.add(node)
        if node.type in ("UVMAP", "ATTRIBUTE"):
            return node.uv_map if node.type == "UVMAP" else node.attribute_name, matrix, unsupported
        if node.type == "MAPPING" and not node.mute and not any(map(get_link, node.inputs[1:])):
            matrix = matrix @ _get_mapping_matrix(node)
        elif not (node.mute or _is_uv_pass_through(node, link.from_socket)):
            unsupported.append(f'the texture coordinates from the node "{node.label or node.name}"')
        socket = next(iter(node.inputs), None)
    return "", matrix, unsupported


def _is_uv_pass_through(node: Any, output: Any) -> bool:
    if node.type == "MATH":  # with the two XYZ nodes, how the glTF importer implements different wrap modes in U and V
        return node.operation in ("WRAP", "PINGPONG")
    return node.type in ("REROUTE", "COMBXYZ", "SEPXYZ") or (node.type == "TEX_COORD" and output.name == "UV")


def _get_mapping_matrix(node: Any) -> Array:
    inputs = {socket.name: socket.default_value for socket in node.inputs if socket.enabled}
    matrix = np.eye(3)
    matrix[:2, :2] = np.array(inputs["Rotation"].to_matrix())[:2, :2] * inputs["Scale"][:2]
    matrix[:2, 2] = inputs.get("Location", (0, 0))[:2]
    return np.linalg.pinv(matrix) if node.vector_type == "TEXTURE" else matrix


def _make_constant(socket: Any) -> ShaderValue:
    value = socket.default_value if socket.type in ("VALUE", "RGBA", "VECTOR") else 0
    return ShaderValue(gain=np.zeros(3), bias=np.resize(np.array(value, float), 3))


def _get_operation(node: Any) -> str:
    match node.type:
        case "MATH" | "VECT_MATH":
            return node.operation
        case "MIX":
            return node.blend_type if node.data_type == "RGBA" else "MIX"
        case "MIX_RGB":
            return node.blend_type
    return node.type


def _apply_operation(operation: str, weight: float, operands: list[ShaderValue]) -> ShaderValue | None:
    """Return the result of a node with the mix factor `weight`, or None if it is not affine in one source."""
    if operation == "MIX" and weight in (0, 1):
        return operands[int(weight)]
    variables = [operand for operand in operands if not operand.is_constant]
    if operation == "MULTIPLY" and len(variables) == 2:
        image = next((operand for operand in variables if operand.is_image), None)
        if image and any(operand.source and not operand.is_image for operand in variables):
            return replace(image, unsupported=(*image.unsupported, "the vertex colours that multiply its texture"))
    if len(variables) > 1:
        return None

    def evaluate_at(source_value: float) -> Array | None:
        match operation, [operand.bias + operand.gain * source_value for operand in operands]:
            case "MULTIPLY", [a, b]:
                return a + weight * (a * b - a)
            case "ADD", [a, b]:
                return a + weight * b
            case "SUBTRACT", [a, b]:
                return a - weight * b
            case "MIX", [a, b]:
                return a + weight * (b - a)
            case "MULTIPLY_ADD", [a, b, c]:
                return a * b + c
            case "INVERT", [a]:
                return a + weight * (1 - 2 * a)
        return None

    at_zero, at_one = evaluate_at(0), evaluate_at(1)
    if at_zero is None or at_one is None:
        return None
    return replace(variables[0] if variables else ShaderValue(), gain=at_one - at_zero, bias=at_zero)
