"""Local contrast normalization, which removes most of the lighting from a network's input."""

import torch
from torch import Tensor, nn

_GLOBAL_VARIANCE_WEIGHT = 0.3  # keeps the noise of smooth skin from being amplified
_MIN_VARIANCE = 1e-5


class LocalContrast(nn.Module):
    """Subtracts the Gaussian local mean of (N, 1, height, width) images, and divides by their local deviation."""

    row_blur: Tensor
    column_blur: Tensor

    def __init__(self, height: int, width: int, sigma_px: float) -> None:
        super().__init__()
        row_blur, column_blur = (make_blur_matrix(torch.arange(size), sigma_px) for size in (height, width))
        self.register_buffer("row_blur", row_blur, persistent=False)
        self.register_buffer("column_blur", column_blur.T.contiguous(), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        centered = images - images.mean((2, 3), keepdim=True)  # limits the rounding error of 16-bit products
        detail = centered - self.row_blur @ centered @ self.column_blur
        variance = self.row_blur @ (detail * detail) @ self.column_blur
        floor = _GLOBAL_VARIANCE_WEIGHT * variance.mean((2, 3), keepdim=True) + _MIN_VARIANCE
        return detail / (variance + floor).sqrt()


def make_blur_matrix(positions: Tensor, sigma: float | Tensor) -> Tensor:
    """Return the (..., N, N) Gaussian blur of samples at (N,) `positions`. Each row sums to 1, also at the borders."""
    exponents = -0.5 * ((positions[:, None] - positions) / sigma).square()
    return exponents.clamp(min=-30).softmax(-1)  # smaller weights would be denormal, which CPUs multiply slowly
