import cv2
import numpy as np
import pytest
import torch

from recognition.models.compact import ContrastNet
from recognition.models.local_contrast import LocalContrast


@pytest.mark.parametrize("seed", range(3))
def test_output_does_not_depend_on_gain_or_offset(seed):
    images = torch.rand(2, 1, 20, 14, generator=torch.Generator().manual_seed(seed))
    layer = LocalContrast(20, 14, sigma_px=2)
    torch.testing.assert_close(layer(0.4 * images + 0.3), layer(images), atol=0.01, rtol=0)


def test_shadowed_half_of_a_texture_keeps_most_of_its_contrast():
    texture = np.random.default_rng(0).uniform(0.5, 1, (48, 96))
    shading = cv2.GaussianBlur(np.tile(np.where(np.arange(96) < 48, 0.4, 1), (48, 1)), (0, 0), 4)
    output = LocalContrast(48, 96, sigma_px=3)(torch.tensor(texture * shading).float()[None, None])[0, 0]
    shadowed, lit = output[:, :32], output[:, 64:]
    assert shadowed.std() > 0.7 * lit.std()
    assert abs(shadowed.mean() - lit.mean()) < 0.05


def test_uniform_image_gives_zeros():
    assert LocalContrast(8, 8, sigma_px=1)(torch.full((1, 1, 8, 8), 0.7)).abs().max() < 1e-3


@pytest.mark.parametrize("size", [16, 17, 31, 64, 112, 127])
def test_network_accepts_any_input_size(size):
    assert ContrastNet(size)(torch.rand(2, 1, size, size)).shape == (2, 256)
