"""Texture filters whose widths are in millimeters on the surface, and that never cross the border of a UV island."""

import hashlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from nirvis.heads.head import Array, Mesh
from nirvis.io.images import resize_image

from .uv import compute_uv_stretch_mm, label_uv_islands, rasterize_uv_layout

_PADDING_TEXELS = 3  # around an island, which an interpolated texture lookup can read
_MAX_CACHED_TEXELS = 1 << 23  # at about 2 bytes each
_MAX_LAYOUT_SIZE = 2048  # the islands of a larger texture are rasterized at this size and upsampled
_MAX_SIGMA_TEXELS = 3  # a wider filter runs on a subsampled grid, which bounds its cost per texel
_MASKED_VALUE = -4.0  # so far from any albedo that the bilateral filter gives it zero weight


@dataclass(frozen=True, eq=False)
class _Island:
    label: int
    box: tuple[slice, slice]  # rows and columns of the texture
    mask: Array  # the texels of `box` that the island's triangles cover
    padded_mask: Array  # `mask` and its padding


type _Layout = tuple[Array, list[_Island]]  # the label of each triangle, and the islands that cover any texel

# Least recently used first. Generated people share their UVs, and finding islands costs more than filtering them.
_layout_cache: dict[tuple[bytes, int, int], _Layout] = {}


def apply_gaussian_filter(texture: Array, mesh: Mesh, sigma_mm: float) -> Array:
    """Return the (H, W) or (H, W, C) `texture` of `mesh`, blurred by a Gaussian of `sigma_mm`."""
    result = texture.copy()
    for island, texel_size_mm in _iterate_islands(mesh, texture.shape):
        blurred = _blur_masked_patch(texture[island.box], island.mask, sigma_mm / texel_size_mm)
        result[island.box] = cv2.copyTo(blurred, island.padded_mask.view(np.uint8), result[island.box].copy())
    return result


def apply_bilateral_filter(texture: Array, mesh: Mesh, sigma_mm: float, sigma_value: float) -> Array:
    """Return the (H, W) albedo `texture` of `mesh` smoothed by `sigma_mm`, preserving steps above `sigma_value`."""
    result = texture.copy()
    for island, texel_size_mm in _iterate_islands(mesh, texture.shape):
        sigma_texels = sigma_mm / float(np.sqrt(texel_size_mm.prod()))
        patch = np.where(island.mask, texture[island.box], np.float32(_MASKED_VALUE))
        stride = min(int(sigma_texels / _MAX_SIGMA_TEXELS) + 1, *patch.shape)
        grid_sigma = sigma_texels / stride
        diameter = 2 * int(np.ceil(2 * min(grid_sigma, _MAX_SIGMA_TEXELS))) + 1
        for row, column in itertools.product(range(stride), repeat=2):
            grid = patch[row::stride, column::stride]
            grid[:] = cv2.bilateralFilter(np.ascontiguousarray(grid), diameter, sigma_value, max(grid_sigma, 1e-3))
        np.copyto(result[island.box], patch, where=island.mask)
    return result


def _blur_masked_patch(patch: Array, mask: Array, sigma_texels: Array) -> Array:
    """Return the Gaussian-weighted mean of the texels under `mask`. `sigma_texels` is (2,), for x and y."""
    weights = mask.astype(np.float32)
    size = np.array(mask.shape[::-1])
    grid_size = np.ceil(size / np.maximum(sigma_texels // _MAX_SIGMA_TEXELS, 1)).astype(int)
    sigma_x, sigma_y = np.clip(sigma_texels * grid_size / size, 1e-3, 2 * _MAX_SIGMA_TEXELS)

    def blur_values(values: Array) -> Array:
        grid = resize_image(values, (grid_size[1], grid_size[0]))
        grid = cv2.GaussianBlur(grid, (0, 0), sigma_x, sigmaY=sigma_y, borderType=cv2.BORDER_CONSTANT)
        return resize_image(grid, mask.shape)

    weight_sums = blur_values(weights)
    if patch.ndim == 3:  # NumPy broadcasts slowly along a short last axis
        weights, weight_sums = (cv2.merge([values] * patch.shape[2]) for values in (weights, weight_sums))
    return np.where(weight_sums > 1e-6, blur_values(patch * weights) / np.maximum(weight_sums, 1e-6), patch)


def _iterate_islands(mesh: Mesh, shape: tuple[int, ...]) -> Iterator[tuple[_Island, Array]]:
    """Yield each island with the (2,) width and height of its texels in mm."""
    if shape[:2] == (1, 1):
        return
    labels, islands = _get_layout(mesh, shape)
    stretch_mm, uv_areas = compute_uv_stretch_mm(mesh)
    # An area-weighted geometric mean, so that a few degenerate triangles do not dominate.
    weighted_logs = [uv_areas * np.log(stretch_mm[:, axis] + 1e-6) for axis in (0, 1)]
    log_sums = np.stack([np.bincount(labels, values) for values in weighted_logs], axis=1)
    island_areas = np.maximum(np.bincount(labels, uv_areas), 1e-20)
    texel_sizes_mm = np.exp(log_sums / island_areas[:, None]) / (shape[1], shape[0])
    for island in islands:
        yield island, texel_sizes_mm[island.label]


def _get_layout(mesh: Mesh, shape: tuple[int, ...]) -> _Layout:
    key = (hashlib.sha1(mesh.uvs.tobytes()).digest(), shape[0], shape[1])
    layout = _layout_cache[key] = _layout_cache.pop(key) if key in _layout_cache else _compute_layout(mesh, shape)
    while len(_layout_cache) > 1 and sum(height * width for _, height, width in _layout_cache) > _MAX_CACHED_TEXELS:
        del _layout_cache[next(iter(_layout_cache))]
    return layout


def _compute_layout(mesh: Mesh, shape: tuple[int, ...]) -> _Layout:
    labels = label_uv_islands(mesh)
    raster_shape = min(shape[0], _MAX_LAYOUT_SIZE), min(shape[1], _MAX_LAYOUT_SIZE)
    triangle_map, _ = rasterize_uv_layout(mesh, raster_shape)
    rows, columns = np.nonzero(triangle_map >= 0)
    texel_labels, island_count = labels[triangle_map[rows, columns]], labels.max() + 1
    box_starts, box_stops = np.full((2, island_count), np.inf), np.full((2, island_count), -np.inf)
    for axis, coordinates in enumerate((rows, columns)):
        scale = shape[axis] / raster_shape[axis]
        np.minimum.at(box_starts[axis], texel_labels, coordinates * scale)
        np.maximum.at(box_stops[axis], texel_labels, (coordinates + 1) * scale)

    label_map: Array = np.where(triangle_map < 0, -1, labels[triangle_map]).astype(np.float32)
    padded_map = label_map = cv2.resize(label_map, (shape[1], shape[0]), interpolation=cv2.INTER_NEAREST)
    for _ in range(_PADDING_TEXELS):
        dilated_map = cv2.dilate(padded_map, np.ones((3, 3), np.uint8))
        padded_map = np.where(padded_map < 0, dilated_map, padded_map)

    islands = []
    for label in np.flatnonzero(np.isfinite(box_starts[0])):
        row_slice, column_slice = (
            slice(max(int(start) - _PADDING_TEXELS, 0), int(stop) + _PADDING_TEXELS)
            for start, stop in zip(box_starts[:, label], box_stops[:, label], strict=True)
        )
        box = row_slice, column_slice
        islands.append(_Island(label, box, label_map[box] == label, padded_map[box] == label))
    return labels, islands
