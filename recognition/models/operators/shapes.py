"""Operators that compute shapes, create tensors or rearrange elements."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from .arguments import DTYPES, Attributes, Operators, convert_pads, get_list


def _apply_reshape(attributes: Attributes, x: Tensor, shape: Tensor) -> Tensor:
    sizes = shape.tolist()
    if not attributes.get("allowzero"):
        sizes = [size or x.shape[axis] for axis, size in enumerate(sizes)]
    if attributes.get("keeps_batch_axis") and x.ndim > 1:  # our own attribute, which overrides a fixed batch size
        sizes[0] = x.shape[0]
    return x.reshape(sizes)


def _apply_flatten(attributes: Attributes, x: Tensor) -> Tensor:
    axis = attributes.get("axis", 1)
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


def _apply_slice(
    attributes: Attributes,
    x: Tensor,
    starts: Tensor | None = None,
    ends: Tensor | None = None,
    axes: Tensor | None = None,
    steps: Tensor | None = None,
) -> Tensor:
    start_list, end_list = get_list(attributes, "starts", starts), get_list(attributes, "ends", ends)
    axis_list = get_list(attributes, "axes", axes) or range(len(start_list))
    step_list = get_list(attributes, "steps", steps) or [1] * len(start_list)
    for axis, start, end, step in zip(axis_list, start_list, end_list, step_list, strict=True):
        size = x.shape[axis]
        start, end, _ = slice(max(start, -size), end, step).indices(size)
        if step < 0:  # PyTorch has no negative steps
            x, start, end, step = x.flip(axis), size - 1 - start, size - 1 - end, -step
        x = x[(*[slice(None)] * (axis % x.ndim), slice(start, end, step))]
    return x


def _apply_split(attributes: Attributes, x: Tensor, sizes: Tensor | None = None) -> tuple[Tensor, ...]:
    axis = attributes.get("axis", 0)
    equal_size = math.ceil(x.shape[axis] / attributes.get("num_outputs", 2))
    return x.split(get_list(attributes, "split", sizes) or equal_size, axis)


def _apply_split_to_sequence(attributes: Attributes, x: Tensor, sizes: Tensor | None = None) -> list[Tensor]:
    axis = attributes.get("axis", 0)
    if sizes is None and not attributes.get("keepdims", 1):
        return list(x.unbind(axis))
    return list(x.split(1 if sizes is None else sizes.tolist(), axis))


def _apply_squeeze(attributes: Attributes, x: Tensor, axes: Tensor | None = None) -> Tensor:
    axis_list = get_list(attributes, "axes", axes)
    return x.squeeze(axis_list) if axis_list else x.squeeze()


def _apply_unsqueeze(attributes: Attributes, x: Tensor, axes: Tensor | None = None) -> Tensor:
    axis_list = get_list(attributes, "axes", axes)
    rank = x.ndim + len(axis_list)
    for axis in sorted(axis % rank for axis in axis_list):
        x = x.unsqueeze(axis)
    return x


def _apply_gather(attributes: Attributes, x: Tensor, indices: Tensor) -> Tensor:
    axis = attributes.get("axis", 0) % x.ndim
    if indices.ndim == 0:
        return x.select(axis, int(indices))
    selected = x.index_select(axis, (indices.flatten() % x.shape[axis]).to(x.device))
    return selected.unflatten(axis, indices.shape)


def _apply_scatter(_: Attributes, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    return x.index_put(indices.to(x.device).unbind(-1), updates.to(x.device))


def _apply_pad(
    attributes: Attributes,
    x: Tensor,
    pads: Tensor | None = None,
    value: Tensor | None = None,
    axes: Tensor | None = None,
) -> Tensor:
    pad_list, all_pads = get_list(attributes, "pads", pads), [0] * 2 * x.ndim
    axis_list = get_list(attributes, "axes", axes) or range(x.ndim)
    for index, axis in enumerate(axis_list):
        all_pads[axis % x.ndim :: x.ndim] = pad_list[index :: len(axis_list)]
    mode = attributes.get("mode", "constant")
    if mode == "constant":
        return functional.pad(
            x, convert_pads(all_pads), value=attributes.get("value", 0) if value is None else value.item()
        )
    torch_mode = {"reflect": "reflect", "edge": "replicate", "wrap": "circular"}[mode]
    return functional.pad(x, convert_pads(all_pads)[:-4], torch_mode)  # PyTorch pads only the spatial axes


def _create_constant(attributes: Attributes, shape: Tensor) -> Tensor:
    value, data_type = attributes.get("value", (0, 1))
    return torch.full(shape.tolist(), value, dtype=DTYPES[data_type])


def _get_shape(attributes: Attributes, x: Tensor) -> Tensor:
    return torch.tensor(x.shape[attributes.get("start", 0) : attributes.get("end")], dtype=torch.int64)


SHAPE_OPERATORS: Operators = {
    "Concat": lambda attributes, *inputs: torch.cat(inputs, attributes["axis"]),
    "ConstantOfShape": _create_constant,
    "Expand": lambda _, x, shape: x.expand(np.broadcast_shapes(x.shape, shape.tolist())),
    "Flatten": _apply_flatten,
    "Gather": _apply_gather,
    "GatherND": lambda _, x, indices: x[indices.unbind(-1)],
    "Identity": lambda _, x: x,
    "Pad": _apply_pad,
    "Range": lambda _, start, limit, step: torch.arange(start.item(), limit.item(), step.item(), dtype=start.dtype),
    "Reshape": _apply_reshape,
    "ScatterND": _apply_scatter,
    "SequenceAt": lambda _, sequence, index: sequence[int(index)],
    "Shape": _get_shape,
    "Size": lambda _, x: torch.tensor(x.numel()),
    "Slice": _apply_slice,
    "Split": _apply_split,
    "SplitToSequence": _apply_split_to_sequence,
    "Squeeze": _apply_squeeze,
    "Tile": lambda _, x, repeats: x.repeat(repeats.tolist()),
    "Transpose": lambda attributes, x: x.permute(attributes.get("perm") or list(reversed(range(x.ndim)))),
    "Unsqueeze": _apply_unsqueeze,
}
