"""The pixels that need no ray tracing: the background, and the part of a frame that is outside the person."""

from dataclasses import replace

import numpy as np

from nirvis.engines import PreparedShot
from nirvis.engines.constants import NEAR_CLIP_M
from nirvis.heads.head import Array, Head
from nirvis.optics.background import sample_background
from nirvis.optics.environment_map import EnvironmentMap

from .shots import get_channel_matrix, get_environment_rotation

type Window = tuple[slice, slice]  # rows and columns

_MORPH_MARGIN_M, _FILTER_MARGIN_PX = 0.02, 4


def render_background(shot: PreparedShot, environment: EnvironmentMap) -> Array:
    """Return the (H, W, 4) radiance at the center of each pixel."""
    rows, columns = map(np.arange, shot.camera.shape)
    rgb = sample_background(environment, get_environment_rotation(shot), shot.camera, rows, columns)
    channel_matrix, nir = get_channel_matrix(shot), shot.lighting.get("nir")
    if nir:
        channel_matrix[3] *= nir.background_gain
    radiance = rgb @ channel_matrix.T.astype(np.float32)
    if nir and nir.wall.level:
        radiance[..., 3] += nir.wall.compute_radiance(rgb[..., 0])
    return radiance


def find_window(head: Head, shot: PreparedShot) -> Window:
    """Return a rectangle of the shot's image that contains all of `head` that is in view."""
    camera, size = shot.camera, shot.camera.shape[::-1]
    vertices = np.concatenate([part.mesh.vertices for part in head.parts])
    lower, upper = np.zeros(2), np.array(size)
    if camera.compute_depth(vertices).min() > NEAR_CLIP_M:
        x, y = camera.project_points(vertices).T
        face_depth_m = max(float(camera.compute_depth(head.landmarks).min()), NEAR_CLIP_M)
        margin_px = _MORPH_MARGIN_M * camera.focal_px / face_depth_m + _FILTER_MARGIN_PX
        lower = np.clip(np.array([x.min(), y.min()]) - margin_px, 0, upper - 1)
        upper = np.clip(np.array([x.max(), y.max()]) + margin_px, lower + 1, upper)
    return slice(int(lower[1]), int(upper[1])), slice(int(lower[0]), int(upper[0]))


def crop_shot(shot: PreparedShot, window: Window) -> PreparedShot:
    """Return `shot` with a camera whose image is `window`."""
    rows, columns = window
    principal_px = shot.camera.principal_px - (columns.start, rows.start)
    width, height = columns.stop - columns.start, rows.stop - rows.start
    return replace(shot, camera=replace(shot.camera, principal_px=principal_px, size=width, height=height))
