"""Decimation of dense scans by vertex clustering."""

import numpy as np

from nirvis.geometry.vectors import label_connected_components, sum_by_segment
from nirvis.heads.head import Array

from .point_sets import find_unique_rows, find_wedges

MAX_UNDECIMATED_TRIANGLES = 150_000
_FACE_CENTRE = np.array([0, 0.01, -0.035], np.float32)
_LEVEL_RADII_M = (0.075, 0.16)  # the cell size doubles at each of these distances from the face


def cluster_vertices(vertices: Array, group_ids: Array, texel_mm: float) -> Array:
    """Return the cluster id of each vertex. Cells are `texel_mm` wide on the face, and no cluster spans two groups."""
    distances = np.linalg.norm(vertices - _FACE_CENTRE, axis=1)
    levels = (distances > _LEVEL_RADII_M[0]).astype(np.int32) + (distances > _LEVEL_RADII_M[1])
    cell_sizes = np.float32(texel_mm / 1000) * 2.0**levels
    cells = np.floor(vertices / cell_sizes[:, None]).astype(np.int32)
    return find_unique_rows(np.column_stack([cells, levels + 4 * group_ids.astype(np.int32)]))[1]


def average_by_cluster(cluster_ids: Array, values: Array) -> Array:
    counts = np.bincount(cluster_ids).astype(np.float32)
    return sum_by_segment(cluster_ids, values, len(counts)) / counts[:, None]


def decimate_triangles(triangles: Array, uvs: Array, cluster_ids: Array) -> tuple[Array, Array]:
    """Return the triangles that span three clusters, and their UVs, averaged separately on each side of a seam."""
    first_corners, wedges = find_wedges(triangles, uvs)
    wedges, triangles = wedges.reshape(-1, 3), cluster_ids[triangles].astype(np.int32)
    is_collapsed = triangles == np.roll(triangles, 1, axis=1)
    previous_wedges = np.roll(wedges, 1, axis=1)
    wedge_clusters = label_connected_components(len(first_corners), wedges[is_collapsed], previous_wedges[is_collapsed])
    cluster_uvs = average_by_cluster(wedge_clusters, uvs.reshape(-1, 2)[first_corners])
    keep_mask = ~is_collapsed.any(axis=1)
    return triangles[keep_mask], cluster_uvs[wedge_clusters[wedges[keep_mask]]]
