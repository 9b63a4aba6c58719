import cv2
import numpy as np
import pytest

from nirvis.engines import create_engine
from nirvis.optics.environments import EnvironmentLibrary


@pytest.fixture(scope="module")
def batch_engine():
    """A batch engine, on the GPU if there is one."""
    engine = create_engine("batch", "auto", thread_count=1)
    yield engine
    engine.close()


@pytest.fixture(scope="module")
def environments(tmp_path_factory):
    """A uniform white map, and a sky with a dark ground, a small warm sun and a large window."""
    directory = tmp_path_factory.mktemp("environments")
    cv2.imwrite(str(directory / "uniform.hdr"), np.ones((32, 64, 3), np.float32))
    bgr_sky = np.full((64, 128, 3), (0.1, 0.15, 0.2), np.float32)
    bgr_sky[:32] = (1.0, 0.7, 0.5)
    bgr_sky[18:20, 110:112] = (200, 300, 400)
    bgr_sky[22:34, 66:80] = 5
    cv2.imwrite(str(directory / "sky.hdr"), bgr_sky)
    return EnvironmentLibrary(str(directory))
