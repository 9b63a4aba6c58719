"""ONNX operators as differentiable PyTorch functions. Each takes the node's attributes, and then its inputs."""

from .arithmetic import ARITHMETIC_OPERATORS
from .layers import LAYER_OPERATORS
from .shapes import SHAPE_OPERATORS

OPERATORS = ARITHMETIC_OPERATORS | LAYER_OPERATORS | SHAPE_OPERATORS
