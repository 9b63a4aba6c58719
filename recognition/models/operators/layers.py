"""Convolution, pooling, normalization and attention."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from .arguments import Attributes, Operators, convert_pads


def _get_pads(attributes: Attributes, x: Tensor, kernel_shape: list[int]) -> list[int]:
    """Return the padding of a convolution or a pooling, in ONNX's order."""
    ones, mode = [1] * len(kernel_shape), attributes.get("auto_pad", "NOTSET")
    if not mode.startswith("SAME"):
        return attributes.get("pads", [0] * 2 * len(kernel_shape))
    axes = zip(
        x.shape[2:], kernel_shape, attributes.get("strides", ones), attributes.get("dilations", ones), strict=True
    )
    totals = [
        max((math.ceil(size / stride) - 1) * stride + (kernel - 1) * dilation + 1 - size, 0)
        for size, kernel, stride, dilation in axes
    ]
    smaller, larger = [total // 2 for total in totals], [total - total // 2 for total in totals]
    return smaller + larger if mode == "SAME_UPPER" else larger + smaller


def _apply_conv(attributes: Attributes, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    axis_count, pads = weight.ndim - 2, _get_pads(attributes, x, list(weight.shape[2:]))
    padding = pads[:axis_count]
    if padding != pads[axis_count:]:
        x, padding = functional.pad(x, convert_pads(pads)), [0] * axis_count
    convolve = (functional.conv1d, functional.conv2d, functional.conv3d)[axis_count - 1]
    stride, dilation = attributes.get("strides", 1), attributes.get("dilations", 1)
    return convolve(x, weight, bias, stride, padding, dilation, attributes.get("group", 1))


def _apply_gemm(attributes: Attributes, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    product = (x.T if attributes.get("transA") else x) @ (weight.T if attributes.get("transB") else weight)
    product = attributes.get("alpha", 1.0) * product
    return product if bias is None else product + attributes.get("beta", 1.0) * bias


def _apply_max_pool(attributes: Attributes, x: Tensor) -> Tensor:
    kernel_shape = attributes["kernel_shape"]
    pads = _get_pads(attributes, x, kernel_shape)
    padding = pads[:2]
    if padding != pads[2:] or 2 * max(pads) > min(kernel_shape):
        x, padding = functional.pad(x, convert_pads(pads), value=-math.inf), [0, 0]
    stride, dilation = attributes.get("strides", 1), attributes.get("dilations", 1)
    return functional.max_pool2d(x, kernel_shape, stride, padding, dilation, bool(attributes.get("ceil_mode")))


def _apply_average_pool(attributes: Attributes, x: Tensor) -> Tensor:
    kernel_shape, stride = attributes["kernel_shape"], attributes.get("strides", 1)
    pads, ceil_mode = _get_pads(attributes, x, kernel_shape), bool(attributes.get("ceil_mode"))
    includes_padding = bool(attributes.get("count_include_pad"))
    if pads[:2] == pads[2:] and 2 * max(pads) <= min(kernel_shape):
        return functional.avg_pool2d(x, kernel_shape, stride, pads[:2], ceil_mode, includes_padding)

    def pool_padded(values: Tensor) -> Tensor:
        return functional.avg_pool2d(functional.pad(values, convert_pads(pads)), kernel_shape, stride, 0, ceil_mode)

    return pool_padded(x) if includes_padding else pool_padded(x) / pool_padded(torch.ones_like(x[:1, :1]))


def _apply_batch_norm(
    attributes: Attributes, x: Tensor, scale: Tensor, shift: Tensor, mean: Tensor, variance: Tensor
) -> Tensor:
    # Exporters fold most batch statistics into the convolutions, so the remaining ones are frozen too.
    epsilon = attributes.get("epsilon", 1e-5)
    return functional.batch_norm(x, mean.detach(), variance.detach(), scale, shift, eps=epsilon)


def _apply_layer_norm(attributes: Attributes, x: Tensor, scale: Tensor, shift: Tensor | None = None) -> Tensor:
    shape, epsilon = x.shape[attributes.get("axis", -1) :], attributes.get("epsilon", 1e-5)
    return functional.layer_norm(x, shape, scale.expand(shape), None if shift is None else shift.expand(shape), epsilon)


def _apply_rms_norm(attributes: Attributes, x: Tensor, scale: Tensor) -> Tensor:
    return functional.rms_norm(x, x.shape[attributes.get("axis", -1) :], eps=attributes.get("epsilon", 1e-5)) * scale


def _apply_group_norm(attributes: Attributes, x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    group_count = attributes.get("num_groups", x.shape[1])  # InstanceNormalization has one group per channel
    return functional.group_norm(x, group_count, scale, shift, attributes.get("epsilon", 1e-5))


def _apply_lp_norm(attributes: Attributes, x: Tensor) -> Tensor:
    return functional.normalize(x, attributes.get("p", 2), attributes.get("axis", -1))


def _apply_local_response_norm(attributes: Attributes, x: Tensor) -> Tensor:
    alpha, beta = attributes.get("alpha", 1e-4), attributes.get("beta", 0.75)
    return functional.local_response_norm(x, attributes["size"], alpha, beta, attributes.get("bias", 1.0))


def _apply_prelu(_: Attributes, x: Tensor, slope: Tensor) -> Tensor:
    aligned_shape = (*[1] * (x.ndim - slope.ndim), *slope.shape)
    if slope.numel() == 1 or slope.numel() == aligned_shape[1]:
        return functional.prelu(x, slope.flatten().to(x.dtype))
    return torch.where(x > 0, x, x * slope)


def _apply_attention(
    attributes: Attributes, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None = None
) -> Tensor:
    is_causal, scale = bool(attributes.get("is_causal")), attributes.get("scale")
    return functional.scaled_dot_product_attention(query, key, value, mask, is_causal=is_causal, scale=scale)


def _apply_resize(
    attributes: Attributes, x: Tensor, _region: Tensor | None, scales: Tensor | None = None, sizes: Tensor | None = None
) -> Tensor:
    if sizes is None:
        assert scales is not None
        size = [math.floor(side * scale) for side, scale in zip(x.shape[-2:], scales.tolist()[-2:], strict=True)]
    else:
        size = sizes.tolist()[-2:]
    mode = {"nearest": "nearest", "linear": "bilinear", "cubic": "bicubic"}[attributes.get("mode", "nearest")]
    transformation = attributes.get("coordinate_transformation_mode", "half_pixel")
    if mode == "nearest":
        return functional.interpolate(x, size, mode="nearest" if transformation == "asymmetric" else "nearest-exact")
    align_corners, antialias = transformation == "align_corners", bool(attributes.get("antialias"))
    return functional.interpolate(x, size, mode=mode, align_corners=align_corners, antialias=antialias)


LAYER_OPERATORS: Operators = {
    "Attention": _apply_attention,
    "AveragePool": _apply_average_pool,
    "BatchNormalization": _apply_batch_norm,
    "Conv": _apply_conv,
    "Dropout": lambda _, x, *options: x,
    "Gemm": _apply_gemm,
    "GlobalAveragePool": lambda _, x: x.mean(tuple(range(2, x.ndim)), keepdim=True),
    "GlobalMaxPool": lambda _, x: x.amax(tuple(range(2, x.ndim)), keepdim=True),
    "GroupNormalization": _apply_group_norm,
    "InstanceNormalization": _apply_group_norm,
    "LRN": _apply_local_response_norm,
    "LayerNormalization": _apply_layer_norm,
    "LpNormalization": _apply_lp_norm,
    "MaxPool": _apply_max_pool,
    "PRelu": _apply_prelu,
    "RMSNormalization": _apply_rms_norm,
    "Resize": _apply_resize,
}
