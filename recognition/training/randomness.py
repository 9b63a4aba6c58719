"""The random tensors and the pixel grids that the augmentations share."""

import functools

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional


class BatchRandom:
    """Samples one random value of a given shape for each image of a batch.

    Values are sampled for the global batch, and each process keeps its `rows`, so they do not depend on the process
    count. The default shape broadcasts against (N, C, H, W) images.
    """

    def __init__(self, rng: np.random.Generator, batch_size: int, rows: slice, device: torch.device) -> None:
        self._rng, self._batch_size, self._rows, self._device = rng, batch_size, rows, device

    def sample_uniform(self, minimum: float = 0, maximum: float = 1, shape: tuple[int, ...] = (1, 1, 1)) -> Tensor:
        values = self._rng.random((self._batch_size, *shape), np.float32)[self._rows]
        return minimum + (maximum - minimum) * torch.from_numpy(values).to(self._device)

    def sample_symmetric(self, amplitude: float, shape: tuple[int, ...] = (1, 1, 1)) -> Tensor:
        """Return values that are uniform in [-amplitude, amplitude]."""
        return self.sample_uniform(-amplitude, amplitude, shape)

    def sample_bernoulli(self, probability: float, shape: tuple[int, ...] = (1, 1, 1)) -> Tensor:
        return (self.sample_uniform(shape=shape) < probability).float()

    def sample_smooth_field(self, amplitude: float, grid_size: int, size: int, channel_count: int = 1) -> Tensor:
        """Return (N, channel_count, size, size) values, interpolated from a random `grid_size` × `grid_size` grid."""
        upsampling = make_resampling_matrix(grid_size, size).to(self._device)
        return upsampling @ self.sample_symmetric(amplitude, (channel_count, grid_size, grid_size)) @ upsampling.T

    def sample_pixel_noise(self, size: int) -> Tensor:
        """Return (N, 1, size, size) standard normal noise: random windows of one array, which is cheaper than N."""
        pixel_count = size * size
        noise = torch.from_numpy(self._rng.standard_normal(2 * pixel_count, np.float32)).to(self._device)
        offsets = self.sample_uniform(0, pixel_count, ()).long()
        return noise.unfold(0, pixel_count, 1)[offsets].view(-1, 1, size, size)


def compute_pixel_centers(images: Tensor) -> Tensor:
    """Return the pixel centres along one axis, in coordinates where the image spans [-1, 1]."""
    size = images.shape[-1]
    return (2 * torch.arange(size, device=images.device) + 1) / size - 1


@functools.cache
def make_resampling_matrix(input_size: int, output_size: int) -> Tensor:
    """Return the (output_size, input_size) matrix that resamples one axis bilinearly, with antialiasing."""
    identity = torch.eye(input_size)[None, None]
    return functional.interpolate(identity, (output_size, input_size), mode="bilinear", antialias=True)[0, 0]
