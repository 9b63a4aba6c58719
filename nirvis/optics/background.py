"""The environment as the camera sees it behind the person."""

from dataclasses import dataclass

import cv2
import numpy as np

from nirvis.heads.head import Array

from .camera import PinholeCamera
from .environment_map import EnvironmentMap

_MEDIAN_GRID = (np.arange(12) + 0.5) / 12
_MIN_MEDIAN = 1e-6
# A wall's radiance relative to its level, where the environment is black and where it is infinitely bright.
WALL_RANGE = (0.5, 1.5)


@dataclass(frozen=True)
class Wall:
    """A flood-lit background. The environment's red channel gives it the contrast of a picture of the same scene."""

    level: float = 0.0  # the radiance where the red channel is `median_red`
    median_red: float = 1.0

    def compute_radiance(self, red: Array) -> Array:
        """Return the wall's radiance in the directions in which the environment map has the values `red`."""
        return self.level * (WALL_RANGE[0] + (WALL_RANGE[1] - WALL_RANGE[0]) * red / (red + self.median_red))


def build_wall(level: float, environment: EnvironmentMap, environment_to_head: Array, camera: PinholeCamera) -> Wall:
    """Return the wall whose median radiance in the view of `camera` is `level`."""
    if not level:
        return Wall()
    rows, columns = (_MEDIAN_GRID * length for length in camera.shape)
    red = sample_background(environment, environment_to_head, camera, rows, columns)[..., 0]
    return Wall(level, max(float(np.median(red)), _MIN_MEDIAN))


def sample_background(
    environment: EnvironmentMap, environment_to_head: Array, camera: PinholeCamera, rows: Array, columns: Array
) -> Array:
    """Return the (len(rows), len(columns), 3) values of the environment map at a grid of pixel coordinates."""
    right, up, back = (camera.axes.T @ environment_to_head).astype(np.float32)[..., None, None]
    columns, rows = (
        ((coordinates - principal) / camera.focal_px).astype(np.float32)
        for coordinates, principal in zip((columns, rows), camera.principal_px, strict=True)
    )
    x, y, z = (right * columns - back) - up * rows[:, None]
    height, width = environment.background.shape[:2]
    u = (0.5 - np.arctan2(y, x) / (2 * np.pi)) * width - 0.5
    v = (0.5 - np.arctan2(z, np.sqrt(x * x + y * y)) / np.pi) * height - 0.5
    return cv2.remap(environment.background, u, v.clip(0, height - 1), cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)
