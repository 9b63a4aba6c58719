"""UV layouts: texture lookups, texel sizes and islands."""

import numpy as np

from nirvis.heads.head import Array, Mesh

from .raster import rasterize_uvs
from .vectors import label_connected_components

_UV_QUANTIZATION = 2.0**20  # steps per UV unit; corners in the same step count as the same point


def convert_uv_to_texel(uvs: Array, shape: tuple[int, ...]) -> Array:
    """Convert (..., 2) `uvs` to (x, y) in a texture of `shape`. Integer coordinates are texel centers."""
    flip, offset, size = np.array([(1, -1), (0, 1), (shape[1], shape[0])], np.float32)
    return (uvs * flip + offset) * size - np.float32(0.5)


def sample_texture(texture: Array, uvs: Array) -> Array:
    """Return the nearest texel for each of the (N, 2) `uvs`, clamped to the texture's edge."""
    texels = np.rint(convert_uv_to_texel(uvs, texture.shape)).astype(int)
    x, y = np.clip(texels, 0, (texture.shape[1] - 1, texture.shape[0] - 1)).T
    return texture[y, x]


def rasterize_uv_layout(mesh: Mesh, shape: tuple[int, ...]) -> tuple[Array, Array]:
    """Return each texel's (H, W) triangle index, or -1 if it has none, and its (H, W, 3) barycentric weights."""
    raster = rasterize_uvs(mesh.uvs, (shape[0], shape[1]))
    return raster.scatter_to_image(raster.triangle_indices + 1) - 1, raster.scatter_to_image(raster.barycentric_weights)


def compute_uv_stretch_mm(mesh: Mesh) -> tuple[Array, Array]:
    """Return each triangle's (M, 2) surface distance in mm per unit of U and of V, and its (M,) area in UV space."""
    # The triangle is the last axis of each array, because NumPy is slow along a short last axis.
    a, b, c = (mesh.vertices.take(indices, axis=0).T.copy() for indices in mesh.triangles.T)
    uv_a, uv_b, uv_c = mesh.uvs.transpose(1, 2, 0).copy()
    edge_1, edge_2, uv_edge_1, uv_edge_2 = b - a, c - a, uv_b - uv_a, uv_c - uv_a
    determinants = np.abs(uv_edge_1[0] * uv_edge_2[1] - uv_edge_1[1] * uv_edge_2[0])
    tangents = [edge_1 * uv_edge_2[axis] - edge_2 * uv_edge_1[axis] for axis in (1, 0)]
    lengths_m = np.sqrt([np.square(tangent).sum(axis=0) for tangent in tangents])
    return (1000 * lengths_m / np.maximum(determinants, 1e-20)).T, determinants / 2


def compute_texel_size_mm(mesh: Mesh, shape: tuple[int, ...], triangle_mask: Array | slice = slice(None)) -> Array:
    """Return the (2,) median width and height on the surface of the texels under `triangle_mask`."""
    selection = Mesh(mesh.vertices, mesh.triangles[triangle_mask], mesh.uvs[triangle_mask])
    stretch_mm, uv_areas = compute_uv_stretch_mm(selection)
    medians_mm = [compute_weighted_median(stretch_mm[:, axis], uv_areas) for axis in (0, 1)]
    return np.array(medians_mm) / (shape[1], shape[0])


def compute_weighted_median(values: Array, weights: Array) -> float:
    """Return the smallest of the (N,) `values` at which the cumulative weight reaches half of the total."""
    order = np.argsort(values)
    cumulative_weights = np.cumsum(weights[order])
    return float(values[order[np.searchsorted(cumulative_weights, cumulative_weights[-1] / 2)]])


def label_uv_islands(mesh: Mesh) -> Array:
    """Return each triangle's island, numbered from 0. Triangles that share a UV coordinate are in one island."""
    keys = np.rint(mesh.uvs.reshape(-1, 2) * _UV_QUANTIZATION).astype(np.int64) @ (1, 1 << 32)
    corner_ids = np.unique(keys, return_inverse=True)[1].reshape(-1, 3)
    labels = label_connected_components(corner_ids.max() + 1, corner_ids[:, :2].ravel(), corner_ids[:, 1:].ravel())
    return labels[corner_ids[:, 0]]
