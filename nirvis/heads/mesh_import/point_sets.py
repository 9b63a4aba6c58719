"""Deduplication, surface sampling and nearest-neighbour search."""

import cv2
import numpy as np

from nirvis.geometry.vectors import compute_area_vectors, normalize_vectors
from nirvis.heads.head import Array

_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 divided by the golden ratio, as in Fibonacci hashing
_R2_INCREMENTS = (0.7548776662, 0.5698402910)  # 1/p and 1/p² for the plastic number p: a low-discrepancy sequence
_FLANN_SINGLE_KD_TREE = 4


def find_unique_rows(rows: Array) -> tuple[Array, Array]:
    """Deduplicate (N, C) rows of 32-bit numbers by hash, in order of first occurrence.

    Returns:
        The index of each first occurrence, and for each row its index among the unique rows.
    """
    hashes = np.zeros(len(rows), np.uint64)
    for column in (rows + rows.dtype.type(0)).view(np.uint32).T:  # adding 0 converts -0.0 to 0.0
        hashes = (hashes ^ (hashes >> np.uint64(29)) ^ column) * _HASH_MULTIPLIER
    _, first_indices, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    order = np.argsort(first_indices)
    return first_indices[order], np.argsort(order)[inverse]


def find_wedges(triangles: Array, uvs: Array) -> tuple[Array, Array]:
    """Return `find_unique_rows` of the (vertex, UV) pairs of all triangle corners. Such a pair is a wedge."""
    uv_bits = uvs.reshape(-1, 2).astype(np.float32).view(np.int32)
    return find_unique_rows(np.column_stack([triangles.ravel().astype(np.int32), uv_bits]))


def compact_triangles(triangles: Array, vertex_count: int) -> tuple[Array, Array]:
    """Return the mask of the vertices that `triangles` use, and `triangles` reindexed to those vertices."""
    used_mask = np.zeros(vertex_count, bool)
    used_mask[triangles] = True
    return used_mask, (np.cumsum(used_mask, dtype=np.int32) - 1)[triangles]


def sample_surface(vertices: Array, triangles: Array, point_count: int) -> tuple[Array, Array]:
    """Return points and normals on a mesh. Small triangles, which faces have, are sampled more densely."""
    area_vectors = compute_area_vectors(vertices[triangles])
    cumulative_weights = np.cumsum(np.linalg.norm(area_vectors, axis=1).astype(float) ** 0.75)
    sequence = np.arange(point_count) + 0.5
    triangle_indices = np.searchsorted(cumulative_weights, sequence / point_count * cumulative_weights[-1])
    u, v = (sequence * increment % 1 for increment in _R2_INCREMENTS)
    u, v = np.where(u + v > 1, (1 - u, 1 - v), (u, v))
    points = np.einsum("ck,kcd->kd", np.stack([1 - u - v, u, v]), vertices[triangles[triangle_indices]])
    return points.astype(np.float32), normalize_vectors(area_vectors[triangle_indices])


class KdTree:
    """Exact, deterministic nearest-neighbour search. FLANN's default index, a randomized forest, is neither."""

    def __init__(self, points: Array) -> None:
        self._points = np.ascontiguousarray(points, np.float32)
        self._index = cv2.flann.Index(self._points, {"algorithm": _FLANN_SINGLE_KD_TREE, "leaf_max_size": 16})

    def find_nearest(self, queries: Array) -> Array:
        """Return the index of the nearest point to each of the (K, D) `queries`."""
        indices, _ = self._index.knnSearch(np.ascontiguousarray(queries, np.float32), 1, params={"checks": -1})
        return indices[:, 0]
