import cv2
import numpy as np
import pytest

from nirvis.geometry.alignment import ARCFACE_TEMPLATE, fit_similarity
from nirvis.photos.warping import warp_image
from tests.support.photo_fixtures import hopper, hopper_points  # noqa: F401


@pytest.fixture(scope="session")
def color_crop(hopper, hopper_points):  # noqa: F811
    """An aligned RGB crop of 112 px."""
    return warp_image(np.asarray(hopper), fit_similarity(hopper_points, ARCFACE_TEMPLATE), 112)


@pytest.fixture(scope="session")
def gray_crop(color_crop):
    return cv2.cvtColor(color_crop, cv2.COLOR_RGB2GRAY)


@pytest.fixture
def write_photos(tmp_path):
    """A function that writes `images` to a new directory, and returns the directory."""

    def write_images(images, directory_name="photos", suffix=".png"):
        directory = tmp_path / directory_name
        directory.mkdir(parents=True)
        for index, image in enumerate(images):
            cv2.imwrite(str(directory / f"{index}{suffix}"), image[..., ::-1] if image.ndim == 3 else image)
        return directory

    return write_images
