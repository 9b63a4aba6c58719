"""Networks that are small enough to train on a CPU."""

import math
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from .backbone import Backbone
from .local_contrast import LocalContrast

EMBEDDING_SIZE = 256


def _make_conv_norm(in_channels: int, out_channels: int, stride: int = 1, kernel_size: int = 3) -> list[nn.Module]:
    convolution = nn.Conv2d(in_channels, out_channels, kernel_size, stride, kernel_size // 2, bias=False)
    return [convolution, nn.BatchNorm2d(out_channels)]


def _make_plain_block(in_channels: int, out_channels: int) -> list[nn.Module]:
    return [*_make_conv_norm(in_channels, out_channels), nn.ReLU(inplace=True)]


def _make_strided_block(in_channels: int, out_channels: int, kernel_size: int = 3) -> list[nn.Module]:
    return [*_make_conv_norm(in_channels, out_channels, 2, kernel_size), nn.ReLU(inplace=True)]


def _make_pooled_block(in_channels: int, out_channels: int) -> list[nn.Module]:
    convolution, norm = _make_conv_norm(in_channels, out_channels)
    return [convolution, nn.MaxPool2d(2, ceil_mode=True), norm, nn.ReLU(inplace=True)]


def _make_embedding_layer(feature_count: int) -> nn.Module:
    return nn.Sequential(nn.Linear(feature_count, EMBEDDING_SIZE, bias=False), nn.BatchNorm1d(EMBEDDING_SIZE))


class ResidualBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            *_make_conv_norm(width, width), nn.ReLU(inplace=True), *_make_conv_norm(width, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        return (x + self.branch(x)).relu_()


class CompactNet(Backbone):
    """Downsamples a grey face by 16, after cropping `margin` columns of background from each side."""

    # The trunk layers that a readout pools: layer index -> input size / pooling window.
    readout_layers: ClassVar[dict[int, int]]

    def __init__(self, input_size: int, margin: int, layers: list[nn.Module], out_channels: int) -> None:
        super().__init__(1, input_size, EMBEDDING_SIZE)
        self.margin, self.trunk = margin, nn.Sequential(*layers)
        cell_count = math.ceil(input_size / 16) * math.ceil((input_size - 2 * margin) / 16)
        self.embedding = _make_embedding_layer(out_channels * cell_count)
        self.readout: nn.Linear | None = None

    def add_readout(self, feature_count: int) -> None:
        """Add a linear projection of pooled early layers to the embedding. Models of nirvis 0.2 and 0.3 have one."""
        self.readout = nn.Linear(feature_count, EMBEDDING_SIZE)
        self.embedding_size = 2 * EMBEDDING_SIZE

    def forward(self, images: Tensor) -> Tensor:
        x = self._standardize_images(images)
        if self.readout is None:
            return self.embedding(self.trunk(x).flatten(1))
        pooled_features = []
        for index, layer in enumerate(self.trunk):
            x = layer(x)
            if index in self.readout_layers:
                window = math.ceil(self.input_size / self.readout_layers[index])
                pooled_features.append(functional.avg_pool2d(x, window, ceil_mode=True).flatten(1))
        return torch.cat([self.readout(torch.cat(pooled_features, 1)), self.embedding(x.flatten(1))], 1)

    def _standardize_images(self, images: Tensor) -> Tensor:
        """Crop the margins, and remove exposure and contrast, which depend on the camera and not on the identity."""
        x = images[..., self.margin : self.input_size - self.margin]
        x = x - x.mean((2, 3), keepdim=True)
        return x / ((x * x).mean((2, 3), keepdim=True) + 1e-4).sqrt()


class ShallowNet(CompactNet):
    """Four wide convolutions. Deeper networks fit renders equally well, but generalize less to photos."""

    readout_layers: ClassVar = {10: 32}

    def __init__(self, input_size: int) -> None:
        layers = [
            *_make_strided_block(1, 32, kernel_size=5),
            *_make_pooled_block(32, 96),
            *_make_pooled_block(96, 192),
            *_make_pooled_block(192, 256),
        ]
        super().__init__(input_size, margin=input_size // 16, layers=layers, out_channels=256)


class SmallNet(CompactNet):
    """Eight narrow convolutions."""

    readout_layers: ClassVar = {6: 16, 10: 32}

    def __init__(self, input_size: int) -> None:
        layers = [
            *_make_strided_block(1, 32, kernel_size=5),
            *_make_strided_block(32, 64),
            ResidualBlock(64),
            *_make_strided_block(64, 128),
            ResidualBlock(128),
            *_make_strided_block(128, 192),
        ]
        super().__init__(input_size, margin=input_size // 8, layers=layers, out_channels=192)


class ContrastNet(Backbone):
    """Four convolutions on the local contrast of a grey face, whose output is downsampled by only 8.

    Both choices generalize better from renders to photos than an input with its low frequencies, or a coarser output.
    """

    def __init__(self, input_size: int) -> None:
        super().__init__(1, input_size, EMBEDDING_SIZE)
        self.top_margin, self.side_margin = input_size // 14, input_size * 3 // 28  # of hair and background
        height, width = input_size - self.top_margin, input_size - 2 * self.side_margin
        self.trunk = nn.Sequential(
            LocalContrast(height, width, sigma_px=input_size / 20),
            nn.Conv2d(1, 32, kernel_size=8, stride=4, padding=2, bias=False),
            nn.BatchNorm2d(32),
            nn.ReLU(inplace=True),
            *_make_pooled_block(32, 64),
            *_make_plain_block(64, 96),
            *_make_plain_block(96, 96),
        )
        self.embedding = _make_embedding_layer(96 * math.ceil(height // 4 / 2) * math.ceil(width // 4 / 2))

    def forward(self, images: Tensor) -> Tensor:
        faces = images[..., self.top_margin :, self.side_margin : self.input_size - self.side_margin]
        return self.embedding(self.trunk(faces).flatten(1))


# The architecture names in model files with a readout, and the name of the same network without one.
READOUT_ARCHITECTURES = {"shallow-fused": "shallow", "fused": "small"}
