"""Painting grooves and ridges into a displacement map, and converting the map to normals."""

import functools
from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import NamedTuple

import cv2
import numpy as np

from nirvis.heads.head import Array

from .atlas import TextureAtlas
from .scan_prior import read_scan_slopes


class GrooveWidth(IntEnum):
    FINE = 0
    NARROW = 1
    MEDIUM = 2
    WIDE = 3


# Both are indexed by `GrooveWidth`.
_SIGMAS_MM = (0.5, 1.1, 2.4, 4.6)  # of the Gaussian cross-section
_ABSORBANCES_PER_MM = (0.9, 0.5, 0.34, 0.18)  # baked occlusion per mm of depth
_MAX_LENGTH_MM = 110


class Groove(NamedTuple):
    """A curve on the face, with a Gaussian cross-section."""

    width: GrooveWidth
    depth_mm: float  # negative for a ridge
    points: Sequence[tuple[float, float]]  # (x, z) template coordinates that the curve passes through
    mirrored: bool = True  # whether the other side of the face has a copy, with independent jitter


def paint_grooves(atlas: TextureAtlas, grooves: Iterable[Groove], rng: np.random.Generator) -> tuple[Array, Array]:
    """Return two textures: the total depth of `grooves` in mm, and their occlusion as an absorbance."""
    t = atlas.get_stroke_steps(_MAX_LENGTH_MM)
    curves, parameters = [], []
    for groove in grooves:
        basis = _get_lagrange_basis(len(groove.points), len(t))
        for side in (-1, 1) if groove.mirrored else (1,):
            curves.append(basis @ (groove.points + rng.normal(0, 0.45, (len(groove.points), 2))))
            frequency, phase, depth_scale = rng.uniform(5, 16), rng.uniform(0, 7), rng.uniform(0.8, 1.2)
            parameters.append((groove.width, side, frequency, phase, groove.depth_mm * depth_scale))
    x, z = np.array(curves).transpose(2, 0, 1)  # (strokes, steps)
    widths, sides, frequencies, phases, depths_mm = np.array(parameters).T[..., None]
    step_mm = np.sqrt(np.diff(x, prepend=x[:, :1]) ** 2 + np.diff(z, prepend=z[:, :1]) ** 2)
    taper, modulation = np.abs(np.sin(np.pi * t)) ** 0.8, 1 + 0.3 * np.sin(t * frequencies + phases)
    areas_mm2 = depths_mm * step_mm * taper * modulation  # of each step's section along the curve
    positions = atlas.map_front_points(sides * x, z)

    total_depth_mm, occlusion = np.zeros((2, atlas.resolution, atlas.resolution), np.float32)
    for width, sigma_mm, absorbance in zip(GrooveWidth, _SIGMAS_MM, _ABSORBANCES_PER_MM, strict=True):
        is_selected = widths[:, 0] == width
        volumes = areas_mm2[is_selected] * (sigma_mm * 2.5)  # a Gaussian's area is its height times σ√(2π)
        depth_mm = atlas.blur_sparse_texture(atlas.splat_points(positions[is_selected], volumes), sigma_mm)
        total_depth_mm += depth_mm
        occlusion += absorbance * depth_mm
    return total_depth_mm, occlusion


@functools.cache
def _get_lagrange_basis(point_count: int, step_count: int) -> Array:
    """Return the (steps, points) matrix that evaluates the polynomial through evenly spaced points."""
    steps, knots = np.linspace(0, 1, step_count), np.linspace(0, 1, point_count)
    return np.vander(steps, point_count) @ np.linalg.inv(np.vander(knots))


def compute_normal_map(atlas: TextureAtlas, height_mm: Array) -> Array:
    """Return the tangent-space unit normals of the height map `height_mm`, on top of the scans' detail."""
    height_mm, scale = height_mm.astype(np.float32, copy=False), 0.5 / atlas.texel_mm
    scan_x, scan_y = _load_scan_slopes(atlas)
    x = scan_x + cv2.Sobel(height_mm, -1, 1, 0, ksize=1, scale=-scale)
    y = scan_y + cv2.Sobel(height_mm, -1, 0, 1, ksize=1, scale=scale)
    z = 1 / np.sqrt(1 + x * x + y * y)
    return cv2.merge([x * z, y * z, z])


@functools.cache
def _load_scan_slopes(atlas: TextureAtlas) -> tuple[Array, ...]:
    return tuple(cv2.split(atlas.resize_texture(read_scan_slopes())))
