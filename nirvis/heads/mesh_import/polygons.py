"""Conversions that the OBJ and PLY readers share."""

from pathlib import Path

import numpy as np

from nirvis.heads.head import Array

from .submesh import validate_mesh_size


def triangulate_polygons(corner_counts: Array, path: Path) -> tuple[Array, Array]:
    """Triangulate polygons as fans.

    Returns:
        (M, 3) indices into the concatenated corners of all polygons, and the (M,) polygon index of each triangle.
    """
    triangle_counts = np.maximum(corner_counts - 2, 0)
    validate_mesh_size(path, 0, int(triangle_counts.sum()))
    polygon_indices = np.repeat(np.arange(len(corner_counts)), triangle_counts)
    first_corners = (np.cumsum(corner_counts) - corner_counts)[polygon_indices]
    offsets = np.arange(len(polygon_indices)) - (np.cumsum(triangle_counts) - triangle_counts)[polygon_indices]
    corners = [first_corners, first_corners + offsets + 1, first_corners + offsets + 2]
    return np.stack(corners, axis=1), polygon_indices


def normalize_vertex_colours(values: Array) -> Array:
    """Scale colours with a maximum of 1, 255 or 65535 to [0, 1]. Fitted colours may exceed their range slightly."""
    values = np.nan_to_num(values.astype(np.float32))
    peak = np.percentile(values, 99)
    maximum = 1 if peak < 2 else 255 if peak < 512 else 65535
    return np.clip(values / maximum, 0, 1)
