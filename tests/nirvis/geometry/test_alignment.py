import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nirvis.geometry.alignment import ARCFACE_TEMPLATE, fit_similarity, scale_template


@given(st.integers(0, 999))
def test_similarity_is_the_least_squares_solution(seed):
    points, target = np.random.default_rng(seed).normal(size=(2, 5, 2))
    equations = [row for x, y in points for row in ([x, -y, 1, 0], [y, x, 0, 1])]
    a, b, x, y = np.linalg.lstsq(equations, target.ravel())[0]
    assert fit_similarity(points, target) == pytest.approx(np.array([[a, -b, x], [b, a, y]]))


def test_template_scales_about_pixel_corners():
    assert scale_template(112) == pytest.approx(ARCFACE_TEMPLATE)
    assert scale_template(224) == pytest.approx(2 * ARCFACE_TEMPLATE + 0.5)
