"""The ResNets of ArcFace (Deng et al., 2019). Attribute names match the keys of insightface's checkpoints."""

import math

from torch import Tensor, nn

from .backbone import Backbone

# The block count of each of the four layers.
IRESNET_DEPTHS: dict[str, tuple[int, ...]] = {
    "iresnet18": (2, 2, 2, 2),
    "iresnet34": (3, 4, 6, 3),
    "iresnet50": (3, 4, 14, 3),
    "iresnet100": (3, 13, 30, 3),
    "iresnet200": (6, 26, 60, 6),
}
EMBEDDING_SIZE = 512


class IResNetBlock(nn.Module):
    def __init__(self, in_channels: int, width: int, stride: int) -> None:
        super().__init__()
        self.bn1, self.conv1 = nn.BatchNorm2d(in_channels), nn.Conv2d(in_channels, width, 3, 1, 1, bias=False)
        self.bn2, self.prelu = nn.BatchNorm2d(width), nn.PReLU(width)
        self.conv2, self.bn3 = nn.Conv2d(width, width, 3, stride, 1, bias=False), nn.BatchNorm2d(width)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.extend([nn.Conv2d(in_channels, width, 1, stride, bias=False), nn.BatchNorm2d(width)])

    def forward(self, x: Tensor) -> Tensor:
        return self.downsample(x) + self.bn3(self.conv2(self.prelu(self.bn2(self.conv1(self.bn1(x))))))


def _make_layer(in_channels: int, width: int, depth: int) -> nn.Sequential:
    return nn.Sequential(
        IResNetBlock(in_channels, width, 2), *(IResNetBlock(width, width, 1) for _ in range(depth - 1))
    )


class IResNet(Backbone):
    def __init__(self, depths: tuple[int, ...], input_size: int) -> None:
        super().__init__(3, input_size, EMBEDDING_SIZE)
        self.conv1, self.bn1, self.prelu = nn.Conv2d(3, 64, 3, 1, 1, bias=False), nn.BatchNorm2d(64), nn.PReLU(64)
        self.layer1, self.layer2 = _make_layer(64, 64, depths[0]), _make_layer(64, 128, depths[1])
        self.layer3, self.layer4 = _make_layer(128, 256, depths[2]), _make_layer(256, 512, depths[3])
        self.bn2 = nn.BatchNorm2d(512)
        self.fc = nn.Linear(512 * math.ceil(input_size / 16) ** 2, EMBEDDING_SIZE)
        self.features = nn.BatchNorm1d(EMBEDDING_SIZE)
        self.features.weight.requires_grad = False

    def forward(self, images: Tensor) -> Tensor:
        x = self.prelu(self.bn1(self.conv1(2 * images - 1)))
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.features(self.fc(self.bn2(x).flatten(1)))
