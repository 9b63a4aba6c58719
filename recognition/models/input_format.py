"""The tensor format that a network takes, and the options with which a user states it."""

import dataclasses
import math
import numbers
from collections.abc import Callable, Sequence
from typing import Any, Literal, Self

import torch
from torch import Tensor

from nirvis.errors import InputError

type ChannelOrder = Literal["rgb", "bgr"]
type Normalization = tuple[float, float]  # the mean and the standard deviation, for pixel values from 0 to 255

RAW_RANGE: Normalization = (0.0, 1.0)  # [0, 255]
UNIT_RANGE: Normalization = (0.0, 255.0)  # [0, 1]
SIGNED_RANGE: Normalization = (127.5, 127.5)  # [-1, 1]
MIN_INPUT_SIZE, MAX_INPUT_SIZE = 8, 1024


@dataclasses.dataclass(frozen=True)
class InputFormat:
    """A network takes (pixel - mean) / std, for pixel values from 0 to 255.

    `mean` and `std` have one element, or one for each channel in `channel_order`.
    """

    channel_count: int
    height: int
    width: int
    is_nhwc: bool = False
    channel_order: ChannelOrder = "rgb"
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (255.0,)

    def __str__(self) -> str:
        channels = self.channel_order.upper() if self.channel_count == 3 else "grey"
        mean, std = (",".join(f"{value:g}" for value in values) for values in (self.mean, self.std))
        layout = "NHWC" if self.is_nhwc else "NCHW"
        return f"{self.height}x{self.width} {channels} in {layout} layout, as (pixel - {mean}) / {std}"

    @property
    def square_size(self) -> int:
        """The side of the square crop whose centre the network takes."""
        return max(self.height, self.width)

    @property
    def crop_offsets(self) -> tuple[int, int]:
        """The first row and column. SphereFace's 112x96 template is the centre of ArcFace's 112x112 template."""
        return (self.square_size - self.height) // 2, (self.square_size - self.width) // 2

    def get_shape(self, batch_size: int) -> tuple[int, int, int, int]:
        if self.is_nhwc:
            return batch_size, self.height, self.width, self.channel_count
        return batch_size, self.channel_count, self.height, self.width

    def replace_normalization(self, normalization: Normalization) -> Self:
        return dataclasses.replace(self, mean=normalization[:1], std=normalization[1:])

    def convert_images(self, images: Tensor) -> Tensor:
        """Return the network's input for (N, channel_count, square_size, square_size) RGB or grey images in [0, 1]."""
        top, left = self.crop_offsets
        x = images[..., top : top + self.height, left : left + self.width]
        if self.channel_order == "bgr":
            x = x.flip(1)
        mean, std = (x.new_tensor(values).view(-1, 1, 1) for values in (self.mean, self.std))
        x = x * (255 / std) - mean / std
        return x.permute(0, 2, 3, 1) if self.is_nhwc else x


@dataclasses.dataclass(frozen=True)
class InputOptions:
    """The validated arguments of `load_model`. None leaves a value to the model file or to inference."""

    channel_order: ChannelOrder | None = None
    mean: tuple[float, ...] | None = None
    std: tuple[float, ...] | None = None
    input_size: tuple[int, int] | None = None
    embedding_output: str | None = None

    @classmethod
    def from_arguments(cls, channel_order: Any, mean: Any, std: Any, input_size: Any, embedding_output: Any) -> Self:
        """Raise an InputError that names the argument if one is invalid."""
        order: Any = None if channel_order is None else str(channel_order).lower()
        if order not in ("rgb", "bgr", None):
            raise InputError(f"channel_order (--channel-order) must be 'rgb' or 'bgr', got {channel_order!r}.")
        means, stds = _parse_channel_values("mean", mean), _parse_channel_values("std", std)
        if stds and min(stds) <= 0:
            raise InputError(f"std (--std) must be positive, got {std!r}.")
        values = [*(means or ()), *(stds or ())]
        if all(abs(value) <= 1 for value in values) and any(0 < value < 1 for value in values):
            # torchvision's convention, for pixel values from 0 to 1
            means, stds = (group and tuple(255 * value for value in group) for group in (means, stds))
        elif stds and min(stds) < 1:
            raise InputError(
                f"mean={mean!r} is for pixel values from 0 to 255, but std={std!r} is below 1. "
                "std (--std) is a divisor: for a scale factor of 1/128, pass 128."
            )
        output_name = None if embedding_output is None else str(embedding_output)
        return cls(order, means, stds, _parse_input_size(input_size), output_name)

    def override_format(self, input_format: InputFormat, model_name: str) -> InputFormat:
        """Return `input_format` with the stated channel order, mean and std.

        Raises:
            InputError: an option contradicts the network's input shape.
        """
        if self.input_size not in (None, (input_format.height, input_format.width)):
            raise InputError(
                f"{model_name} takes images of {input_format.height}x{input_format.width} (height x width), "
                f"not input_size={self.input_size}. Remove --input-size."
            )
        for name, values in (("mean", self.mean), ("std", self.std)):
            if values and len(values) > input_format.channel_count:
                raise InputError(f"{model_name} takes one grey channel, but --{name} has 3 values. Pass one.")
        return dataclasses.replace(
            input_format,
            channel_order=(input_format.channel_count == 3 and self.channel_order) or input_format.channel_order,
            mean=self.mean or input_format.mean,
            std=self.std or input_format.std,
        )


def infer_normalization(input_format: InputFormat, get_first_layer_input: Callable[[Tensor], Tensor]) -> Normalization:
    """Return the pixel range that a network expects, from the normalization that precedes its first layer.

    Without one, the result is the convention of insightface for colour, and that of LightCNN for grey.
    """
    black, white = (get_first_layer_input(torch.full(input_format.get_shape(1), value)).float() for value in (0.0, 1.0))
    scale = float((white - black).median())
    if scale > 1e-4:  # a standardization of each image has a scale of 0, and accepts any range
        mean = -float(black.median()) / scale
        if scale < 0.1 or mean > 10:
            return RAW_RANGE
        if 0.3 < mean < 0.7 or (scale > 10 and mean > -0.5):
            return UNIT_RANGE
    return SIGNED_RANGE if input_format.channel_count == 3 else UNIT_RANGE


def _parse_channel_values(name: str, argument: Any) -> tuple[float, ...] | None:
    if argument is None:
        return None
    try:
        if isinstance(argument, str):
            items: Sequence[Any] = argument.strip("[]() ").replace(",", " ").split()
        else:
            items = torch.as_tensor(argument, dtype=torch.float64).flatten().tolist()
        values = tuple(map(float, items))
    except (TypeError, ValueError, RuntimeError):
        values = ()
    if len(values) not in (1, 3) or not all(map(math.isfinite, values)):
        raise InputError(f"{name} (--{name}) must be one number, or three such as 104,117,123, got {argument!r}.")
    return values[:1] if len(set(values)) == 1 else values


def _parse_input_size(argument: Any) -> tuple[int, int] | None:
    if argument is None:
        return None
    try:
        items = argument.lower().replace(",", "x").split("x") if isinstance(argument, str) else argument
        sizes = [int(item) for item in ([items] if isinstance(items, numbers.Integral) else items)]
    except (TypeError, ValueError):
        sizes = []
    if len(sizes) not in (1, 2) or not all(MIN_INPUT_SIZE <= size <= MAX_INPUT_SIZE for size in sizes):
        raise InputError(
            f"input_size (--input-size) must be a size or HEIGHTxWIDTH, from {MIN_INPUT_SIZE} to {MAX_INPUT_SIZE}, "
            f"got {argument!r}."
        )
    return sizes[0], sizes[-1]
