"""Vectors, normals and connected components."""

import cv2
import numpy as np

from nirvis.heads.head import Array


def normalize_vectors(vectors: Array) -> Array:
    """Scale the vectors along the last axis to unit length. Zero vectors stay zero."""
    return vectors / np.sqrt(np.einsum("...i,...i", vectors, vectors) + np.float32(1e-30))[..., None]


def normalize_normal_map(normal_map: Array) -> Array:
    """Return `normalize_vectors` of an (H, W, 3) image. OpenCV is faster than NumPy along the short last axis."""
    lengths = cv2.transform(np.square(normal_map), np.ones((3, 3), np.float32))
    lengths += np.float32(1e-30)
    np.sqrt(lengths, out=lengths)
    return np.divide(normal_map, lengths, out=lengths)


def compute_area_vectors(corners: Array) -> Array:
    """Return the (M, 3) normals of (M, 3, 3) triangles, each with a length of twice the triangle's area."""
    return np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])


def combine_shapes(weights: Array, shapes: Array) -> Array:
    """Return the (..., N, 3) sums of (K, N, 3) `shapes` with (..., K) `weights`.

    BLAS rounds this product differently for each thread count, and a head must not depend on the number of processes.
    """
    return np.einsum("...k,kni->...ni", weights, shapes)


def sum_by_segment(segment_ids: Array, values: Array, segment_count: int) -> Array:
    """Return the (segment_count, C) float32 sums of the (N, C) `values`, grouped by the (N,) `segment_ids`."""
    column_sums = [np.bincount(segment_ids, column, segment_count) for column in values.T]
    return np.stack(column_sums, axis=1).astype(np.float32)


def compute_vertex_normals(vertices: Array, triangles: Array) -> Array:
    """Return the (N, 3) area-weighted unit normals of `vertices`."""
    area_vectors = compute_area_vectors(vertices[triangles])
    corner_sums = [sum_by_segment(vertex_indices, area_vectors, len(vertices)) for vertex_indices in triangles.T]
    return normalize_vectors(np.sum(corner_sums, axis=0))


def label_connected_components(node_count: int, sources: Array, targets: Array) -> Array:
    """Return each node's component, numbered from 0, in the graph with the undirected edges `sources` to `targets`."""
    labels = np.arange(node_count)
    while len(sources):
        # Attach each edge's larger label to its smaller one, then compress the paths by pointer jumping.
        np.minimum.at(labels, np.maximum(sources, targets), np.minimum(sources, targets))
        while not np.array_equal(parent_labels := labels[labels], labels):
            labels = parent_labels
        sources, targets = labels[sources], labels[targets]
        sources, targets = sources[sources != targets], targets[sources != targets]
    return np.unique(labels, return_inverse=True)[1]
