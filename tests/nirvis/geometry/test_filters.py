import functools

import numpy as np
import pytest

from nirvis.geometry.filters import apply_bilateral_filter, apply_gaussian_filter
from nirvis.geometry.uv import label_uv_islands
from nirvis.heads.head import Mesh
from tests.support.shapes import make_square_mesh


def make_two_island_mesh():
    left, right = make_square_mesh(0.1, (0, 0, 0.49, 1)), make_square_mesh(0.1, (0.51, 0, 1, 1))
    vertices, uvs = np.vstack([left.vertices, right.vertices]), np.vstack([left.uvs, right.uvs])
    return Mesh(vertices, np.vstack([left.triangles, right.triangles + 4]), uvs)


@pytest.mark.parametrize("shape", [(128, 128), (512, 512), (128, 512)])
def test_gaussian_sigma_is_in_millimeters_at_any_resolution(shape):
    x_mm, y_mm = np.meshgrid(*((np.arange(count) + 0.5) * 100 / count - 50 for count in shape[::-1]))
    spot = np.exp(-(x_mm**2 + y_mm**2) / (2 * 3**2)).astype(np.float32)
    blurred = apply_gaussian_filter(spot, make_square_mesh(0.1), sigma_mm=4)
    for coordinates_mm in (x_mm, y_mm):  # variances add: 3² + 4² = 5²
        assert np.sqrt(np.average(coordinates_mm**2, weights=blurred)) == pytest.approx(5, rel=0.03)


@pytest.mark.parametrize(
    "apply_filter", [apply_gaussian_filter, functools.partial(apply_bilateral_filter, sigma_value=0.5)]
)
def test_filter_does_not_cross_island_borders(apply_filter):
    texture = np.zeros((200, 200), np.float32)
    texture[:, :98], texture[:, 102:] = 0.3, 0.6
    filtered = apply_filter(texture, make_two_island_mesh(), sigma_mm=5)
    np.testing.assert_allclose(filtered[:, :98], 0.3, atol=1e-4, rtol=0)
    np.testing.assert_allclose(filtered[:, 102:], 0.6, atol=1e-4, rtol=0)


@pytest.mark.parametrize("size", [128, 512])
def test_bilateral_filter_removes_noise_and_preserves_an_edge(size):
    step_edge = np.where(np.arange(size) < size // 2, 0.1, 0.5) + np.zeros((size, 1))
    noisy = (step_edge + np.random.default_rng(0).normal(0, 0.02, step_edge.shape)).astype(np.float32)
    assert np.std(apply_bilateral_filter(noisy, make_square_mesh(0.1), 1.5, 0.06) - step_edge) < 0.007


def test_triangles_that_share_uvs_form_one_island():
    assert label_uv_islands(make_two_island_mesh()).tolist() == [0, 0, 1, 1]
