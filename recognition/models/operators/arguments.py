"""The arguments of operators."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

type Attributes = dict[str, Any]
type Operators = dict[str, Callable[..., Any]]

# By onnx.TensorProto.DataType. Every floating-point type is computed in float32, in which it can be trained.
DTYPES = {
    **dict.fromkeys((1, 10, 11, 16), torch.float32),
    **{2: torch.uint8, 3: torch.int8, 5: torch.int16, 6: torch.int32, 7: torch.int64, 9: torch.bool},
}


def get_list(attributes: Attributes, name: str, value: Tensor | None) -> Any:
    """Return an argument that is an attribute in early opsets and an input in later ones, or None if it is absent."""
    return attributes.get(name) if value is None else value.flatten().tolist()


def convert_pads(pads: list[int]) -> list[int]:
    """Convert ONNX's order, all starts and then all ends, to PyTorch's pairs, which begin with the last axis."""
    axis_count = len(pads) // 2
    return [pads[axis + offset] for axis in reversed(range(axis_count)) for offset in (0, axis_count)]
