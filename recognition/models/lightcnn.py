"""LightCNN (Wu et al., 2018). Attribute names match the keys of its published checkpoints."""

import math
from collections import OrderedDict
from typing import Any

import torch
from torch import Tensor, nn

from .backbone import Backbone

EMBEDDING_SIZE = 256
# Initialization gain of the first layer, our own estimate. A face's local contrast is a few hundredths, so without
# amplification the first bias updates would exceed the signal.
_INPUT_GAIN = 50


class _ChannelPairMaximum(torch.autograd.Function):
    """The elementwise maximum of the two halves of the channels. With autograd's gradient a step is a third slower."""

    @staticmethod
    def forward(context: Any, x: Tensor) -> Tensor:
        first_half, second_half = x.chunk(2, dim=1)
        context.save_for_backward(torch.gt(first_half, second_half, out=torch.empty_like(first_half)))
        return torch.maximum(first_half, second_half)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Tensor:
        first_half_gradient = gradients[0] * context.saved_tensors[0]
        return torch.cat([first_half_gradient, gradients[0] - first_half_gradient], dim=1)


class MaxFeatureMap(nn.Module):
    """Applies a layer with 2C outputs, and returns the maximum of outputs i and C + i."""

    def __init__(self, layer: nn.Conv2d | nn.Linear, gain: float = 1.0) -> None:
        super().__init__()
        self.filter = layer
        # The network has no normalization layers. The maximum preserves the mean square, so a gain of 1 preserves the
        # signal's scale. Zero-sum filters cancel the offset that the maximum adds, which would collapse the embeddings.
        weights = torch.randn(layer.weight.shape).flatten(1)
        weights = (weights - weights.mean(1, keepdim=True)) * gain / math.sqrt(weights.shape[1])
        layer.load_state_dict({"weight": weights.view_as(layer.weight), "bias": torch.zeros(len(weights))})

    def forward(self, x: Tensor) -> Tensor:
        x = self.filter(x)
        return _ChannelPairMaximum.apply(x) if self.training else torch.maximum(*x.chunk(2, dim=1))


def _make_conv(in_channels: int, out_channels: int, kernel_size: int, gain: float = 1.0) -> MaxFeatureMap:
    return MaxFeatureMap(nn.Conv2d(in_channels, 2 * out_channels, kernel_size, padding=kernel_size // 2), gain)


def _make_group(in_channels: int, out_channels: int) -> nn.Sequential:
    layers = OrderedDict[str, nn.Module](
        conv_a=_make_conv(in_channels, in_channels, 1), conv=_make_conv(in_channels, out_channels, 3)
    )
    return nn.Sequential(layers)


def _make_pool() -> nn.MaxPool2d:
    return nn.MaxPool2d(2, ceil_mode=True)


def _make_embedding_layer(input_size: int) -> MaxFeatureMap:
    return MaxFeatureMap(nn.Linear(128 * math.ceil(input_size / 16) ** 2, 2 * EMBEDDING_SIZE))


class ResidualBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv1 = _make_conv(width, width, 3)
        self.conv2 = _make_conv(width, width, 3, gain=0.1)  # initializes the block close to the identity

    def forward(self, x: Tensor) -> Tensor:
        return x + self.conv2(self.conv1(x))


def _make_residual_blocks(width: int, block_count: int) -> nn.Sequential:
    return nn.Sequential(*(ResidualBlock(width) for _ in range(block_count)))


class LightCNN29(Backbone):
    def __init__(self, input_size: int) -> None:
        super().__init__(1, input_size, EMBEDDING_SIZE)
        self.conv1, self.pool = _make_conv(1, 48, 5, _INPUT_GAIN), _make_pool()
        self.block1, self.group1 = _make_residual_blocks(48, 1), _make_group(48, 96)
        self.block2, self.group2 = _make_residual_blocks(96, 2), _make_group(96, 192)
        self.block3, self.group3 = _make_residual_blocks(192, 3), _make_group(192, 128)
        self.block4, self.group4 = _make_residual_blocks(128, 4), _make_group(128, 128)
        self.fc = _make_embedding_layer(input_size)

    def forward(self, images: Tensor) -> Tensor:
        x = self.pool(self.conv1(images))
        x = self.pool(self.group1(self.block1(x)))
        x = self.pool(self.group2(self.block2(x)))
        x = self.group3(self.block3(x))
        x = self.pool(self.group4(self.block4(x)))
        return self.fc(x.flatten(1))


class LightCNN9(Backbone):
    def __init__(self, input_size: int) -> None:
        super().__init__(1, input_size, EMBEDDING_SIZE)
        self.features = nn.Sequential(
            *(_make_conv(1, 48, 5, _INPUT_GAIN), _make_pool()),
            *(_make_group(48, 96), _make_pool()),
            *(_make_group(96, 192), _make_pool()),
            *(_make_group(192, 128), _make_group(128, 128), _make_pool()),
        )
        self.fc1 = _make_embedding_layer(input_size)

    def forward(self, images: Tensor) -> Tensor:
        return self.fc1(self.features(images).flatten(1))
