"""Elementwise operators and reductions."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from .arguments import DTYPES, Attributes, Operators, get_list

_FUNCTIONS_WITHOUT_ATTRIBUTES: Operators = {
    "Abs": torch.abs,
    "Add": torch.add,
    "And": torch.logical_and,
    "Ceil": torch.ceil,
    "Cos": torch.cos,
    "Div": lambda a, b: torch.div(a, b, rounding_mode=None if a.is_floating_point() else "trunc"),
    "Equal": torch.eq,
    "Erf": torch.erf,
    "Exp": torch.exp,
    "Floor": torch.floor,
    "Greater": torch.gt,
    "GreaterOrEqual": torch.ge,
    "HardSwish": functional.hardswish,
    "IsNaN": torch.isnan,
    "Less": torch.lt,
    "LessOrEqual": torch.le,
    "Log": torch.log,
    "MatMul": torch.matmul,
    "Max": lambda *inputs: functools.reduce(torch.maximum, inputs),
    "Min": lambda *inputs: functools.reduce(torch.minimum, inputs),
    "Mish": functional.mish,
    "Mul": torch.mul,
    "Neg": torch.neg,
    "Not": torch.logical_not,
    "Or": torch.logical_or,
    "Pow": lambda x, exponent: x.pow(exponent).to(x.dtype),
    "Reciprocal": torch.reciprocal,
    "Relu": torch.relu,
    "Round": torch.round,
    "Sigmoid": torch.sigmoid,
    "Sign": torch.sign,
    "Sin": torch.sin,
    "Softplus": functional.softplus,
    "Sqrt": torch.sqrt,
    "Sub": torch.sub,
    "Sum": lambda *inputs: functools.reduce(torch.add, inputs),
    "Tanh": torch.tanh,
    "Where": torch.where,
}


def _compute_product(x: Tensor, axes: list[int], keepdim: bool) -> Tensor:
    for axis in sorted((axis % x.ndim for axis in axes), reverse=True):
        x = x.prod(axis, keepdim)
    return x


_REDUCTIONS: Operators = {
    "ReduceL1": lambda x, axes, keepdim: x.abs().sum(axes, keepdim),
    "ReduceL2": lambda x, axes, keepdim: torch.linalg.vector_norm(x, 2, axes, keepdim),
    "ReduceMax": torch.amax,
    "ReduceMean": torch.mean,
    "ReduceMin": torch.amin,
    "ReduceProd": _compute_product,
    "ReduceSum": torch.sum,
    "ReduceSumSquare": lambda x, axes, keepdim: x.square().sum(axes, keepdim),
}


def _apply_function(function: Callable[..., Tensor], _: Attributes, *inputs: Tensor) -> Tensor:
    return function(*inputs)


def _apply_reduction(
    reduction: Callable[..., Tensor], attributes: Attributes, x: Tensor, axes: Tensor | None = None
) -> Tensor:
    axis_list = get_list(attributes, "axes", axes)
    if not axis_list and attributes.get("noop_with_empty_axes"):
        return x
    return reduction(x, axis_list or list(range(x.ndim)), bool(attributes.get("keepdims", 1)))


def _apply_clip(attributes: Attributes, x: Tensor, minimum: Any = None, maximum: Any = None) -> Tensor:
    # Bounds as numbers are several times faster than tensors in the backward pass.
    bounds = [
        attributes.get(name) if value is None else value.item() for name, value in (("min", minimum), ("max", maximum))
    ]
    return x if bounds == [None, None] else x.clamp(*bounds)


def _apply_softmax(function: Callable[..., Tensor], attributes: Attributes, x: Tensor) -> Tensor:
    if attributes["opset"] >= 13:
        return function(x, attributes.get("axis", -1))
    return function(x.flatten(attributes.get("axis", 1)), -1).reshape(x.shape)


def _apply_cumulative_sum(attributes: Attributes, x: Tensor, axis: Tensor) -> Tensor:
    dimension = int(axis)
    sums = x.flip(dimension).cumsum(dimension).flip(dimension) if attributes.get("reverse") else x.cumsum(dimension)
    return sums - x if attributes.get("exclusive") else sums


def _apply_hard_sigmoid(attributes: Attributes, x: Tensor) -> Tensor:
    return (attributes.get("alpha", 0.2) * x + attributes.get("beta", 0.5)).clamp(0, 1)


ARITHMETIC_OPERATORS: Operators = {
    **{name: functools.partial(_apply_function, function) for name, function in _FUNCTIONS_WITHOUT_ATTRIBUTES.items()},
    **{name: functools.partial(_apply_reduction, reduction) for name, reduction in _REDUCTIONS.items()},
    "Cast": lambda attributes, x: x.to(DTYPES[attributes["to"]]),
    "CastLike": lambda _, x, target: x.to(target.dtype),
    "Clip": _apply_clip,
    "CumSum": _apply_cumulative_sum,
    "Einsum": lambda attributes, *inputs: torch.einsum(attributes["equation"], *inputs),
    "Elu": lambda attributes, x: functional.elu(x, attributes.get("alpha", 1.0)),
    "Gelu": lambda attributes, x: functional.gelu(x, approximate=attributes.get("approximate", "none")),
    "HardSigmoid": _apply_hard_sigmoid,
    "LeakyRelu": lambda attributes, x: functional.leaky_relu(x, attributes.get("alpha", 0.01)),
    "LogSoftmax": functools.partial(_apply_softmax, torch.log_softmax),
    "Mod": lambda attributes, a, b: a.fmod(b) if attributes.get("fmod") else a.remainder(b),
    "Softmax": functools.partial(_apply_softmax, torch.softmax),
    "Swish": lambda attributes, x: x * torch.sigmoid(attributes.get("alpha", 1.0) * x),
}
