import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nirvis.photos.warping import warp_image


@given(scale=st.floats(0.1, 2), degrees=st.floats(-180, 180))
def test_warped_gaussian_is_centred_on_the_transformed_point(scale, degrees):
    y, x = np.indices((400, 500))
    gaussian = np.exp(-((x - 260.3) ** 2 + (y - 190.6) ** 2) * (scale / 4) ** 2).astype(np.float32)
    linear = cv2.getRotationMatrix2D((0, 0), degrees, scale)[:, :2]
    image = warp_image(gaussian, np.column_stack([linear, (15, 17) - linear @ (260.3, 190.6)]), 32)
    assert [np.average(axis, weights=image) for axis in np.indices(image.shape)] == pytest.approx((17, 15), abs=0.06)
