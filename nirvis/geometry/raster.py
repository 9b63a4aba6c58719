"""A triangle rasterizer in NumPy, for views of a mesh and for its UV layout."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nirvis.heads.head import Array

MAX_BATCH_PIXELS = 1_000_000  # bounding-box pixels that are tested at once, which bounds the memory
_EDGE_TOLERANCE = 1e-4  # in barycentric coordinates; prevents cracks between adjacent triangles


@dataclass(frozen=True, eq=False)
class Raster:
    """The visible triangle at each of the K covered pixels, in row-major order."""

    coverage_mask: Array  # (H, W) bool
    triangle_indices: Array  # (K,)
    barycentric_weights: Array  # (K, 3)

    def interpolate_attributes(self, corner_values: Array) -> Array:
        """Return (K, C) values at the covered pixels, from (K, 3, C) values at the corners of their triangles."""
        return np.einsum("kc,kcd->kd", self.barycentric_weights, corner_values)

    def scatter_to_image(self, values: Array) -> Array:
        """Return an (H, W, ...) image with the (K, ...) `values` at the covered pixels, and 0 elsewhere."""
        image = np.zeros(self.coverage_mask.shape + values.shape[1:], values.dtype)
        image[self.coverage_mask] = values
        return image


def rasterize_triangles(
    corners: Array,
    shape: tuple[int, int],
    inverse_depth: Array | None = None,
    select_fragments: Callable[[Array, Array, Array], Array] | None = None,
) -> Raster:
    """Rasterize triangles by sampling the pixel centers.

    Args:
        corners: (M, 3, 2) x and y of each corner. Pixel i spans the coordinates from i to i + 1.
        shape: Height and width of the image.
        inverse_depth: (M, 3) at each corner; the largest value is visible. Without it, the last triangle is visible.
        select_fragments: Returns the mask of the fragments to keep, from their triangles and their weights of the
            second and third corners. It runs before the depth test.
    """
    a, b, c = corners.astype(np.float32).transpose(1, 0, 2)
    size = np.array(shape[::-1])
    min_corners, max_corners = np.minimum(np.minimum(a, b), c), np.maximum(np.maximum(a, b), c)
    box_origins = np.ceil(min_corners - 0.5).clip(0, size).astype(np.int32)
    box_sizes = np.floor(max_corners + 0.5).clip(0, size).astype(np.int32) - box_origins
    edge_1, edge_2, origin_offsets = b - a, c - a, (box_origins + 0.5 - a).astype(np.float32)
    determinants = edge_1[:, 0] * edge_2[:, 1] - edge_1[:, 1] * edge_2[:, 0]
    pixel_counts = np.where(np.abs(determinants) > 1e-9, box_sizes[:, 0] * box_sizes[:, 1], 0)

    depth_buffer = np.full(size.prod(), -np.inf, np.float32)
    index_buffer = np.full(size.prod(), -1, np.int32)
    weight_buffer = np.zeros((size.prod(), 2), np.float32)
    for batch in _split_into_batches(pixel_counts):
        # One fragment for each pixel of each triangle's bounding box.
        batch_counts = pixel_counts[batch]
        triangles = np.repeat(batch, batch_counts)
        box_indices = np.arange(len(triangles)) - np.repeat(np.cumsum(batch_counts) - batch_counts, batch_counts)
        rows, columns = np.divmod(box_indices.astype(np.int32), box_sizes[triangles, 0])
        x = origin_offsets[triangles, 0] + columns.astype(np.float32)
        y = origin_offsets[triangles, 1] + rows.astype(np.float32)
        u = (x * edge_2[triangles, 1] - y * edge_2[triangles, 0]) / determinants[triangles]
        v = (y * edge_1[triangles, 0] - x * edge_1[triangles, 1]) / determinants[triangles]
        inside = np.flatnonzero((u >= -_EDGE_TOLERANCE) & (v >= -_EDGE_TOLERANCE) & (u + v <= 1 + _EDGE_TOLERANCE))
        if select_fragments:
            inside = inside[select_fragments(triangles[inside], u[inside], v[inside])]
        triangles, u, v = triangles[inside], u[inside], v[inside]
        pixels = (box_origins[triangles, 1] + rows[inside]) * size[0] + box_origins[triangles, 0] + columns[inside]
        if inverse_depth is not None:
            depth_a, depth_b, depth_c = inverse_depth[triangles].T
            depths = (depth_a * (1 - u - v) + depth_b * u + depth_c * v).astype(np.float32)
            np.maximum.at(depth_buffer, pixels, depths)
            visible_mask = depths == depth_buffer[pixels]
            triangles, u, v, pixels = (values[visible_mask] for values in (triangles, u, v, pixels))
        index_buffer[pixels], weight_buffer[pixels, 0], weight_buffer[pixels, 1] = triangles, u, v
    coverage_mask = index_buffer >= 0
    u, v = weight_buffer[coverage_mask].T
    return Raster(coverage_mask.reshape(shape), index_buffer[coverage_mask], np.stack([1 - u - v, u, v], axis=1))


def rasterize_uvs(uvs: Array, shape: tuple[int, int], inverse_depth: Array | None = None) -> Raster:
    """Rasterize (M, 3, 2) `uvs` into a texture of `shape`, with V = 1 at row 0. See `rasterize_triangles`."""
    height, width = shape
    corners = uvs * np.array([width, -height], np.float32) + np.array([0, height], np.float32)
    return rasterize_triangles(corners, shape, inverse_depth)


def rasterize_front_view(
    vertices: Array, triangles: Array, window: tuple[float, float, float, float], pixel_size: float
) -> Raster:
    """Rasterize an orthographic front view of a mesh that has the axes of a `Head`.

    `window` is (left, right, bottom, top). It and `pixel_size` have the units of `vertices`.
    """
    left, right, bottom, top = window
    x, y = (vertices[:, 0] - left) / pixel_size, (top - vertices[:, 2]) / pixel_size
    projected_vertices = np.stack([x, y], axis=1).astype(np.float32)
    shape = round((top - bottom) / pixel_size), round((right - left) / pixel_size)
    return rasterize_triangles(projected_vertices[triangles], shape, -vertices[:, 1].astype(np.float32)[triangles])


def _split_into_batches(pixel_counts: Array) -> list[Array]:
    """Return the indices of the triangles that have pixels, in batches of about `MAX_BATCH_PIXELS`."""
    triangle_indices = np.flatnonzero(pixel_counts)
    batch_ids = np.cumsum(pixel_counts[triangle_indices]) // MAX_BATCH_PIXELS
    return np.split(triangle_indices, np.flatnonzero(np.diff(batch_ids)) + 1)
