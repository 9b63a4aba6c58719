"""Fixtures for the tests of photos. A `conftest.py` imports those that it needs."""

import subprocess
import sys

import numpy as np
import pytest
from matplotlib.cbook import get_sample_data
from PIL import Image


@pytest.fixture(scope="session")
def hopper():
    """A public-domain colour portrait of Grace Hopper, 512x600."""
    return Image.open(get_sample_data("grace_hopper.jpg", asfileobj=False)).convert("RGB")


@pytest.fixture(scope="session")
def hopper_points():
    """The eyes, nose tip and mouth corners in `hopper`, model-labelled from the image."""
    return np.array([[222.0, 193], [305, 189], [266, 241], [231, 276], [300, 273]])


@pytest.fixture(scope="session")
def run_nirvis():
    """A function that runs the CLI and returns the completed process."""

    def run_command(*arguments):
        command = [sys.executable, "-m", "render_worker", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    return run_command
