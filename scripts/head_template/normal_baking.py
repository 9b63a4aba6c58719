"""Baking the detail of the scans' mean that the template's coarser mesh lacks into a normal map. Lengths are mm."""

import numpy as np
from scipy.spatial import KDTree

from nirvis.geometry.falloff import smoothstep
from nirvis.geometry.vectors import compute_area_vectors, normalize_vectors, sum_by_segment
from nirvis.heads.head import Array
from nirvis.heads.procedural.atlas import get_atlas
from nirvis.heads.procedural.scan_prior import SLOPE_STEP
from nirvis.heads.procedural.template import Template

from .ict import ScanModel
from .registration import sample_quads

_RESOLUTION = 512
_MAX_DISTANCE_MM = 2.0  # to the scan; a difference of 1 between unit normals counts as 1 mm
_MIN_COSINE = 0.6


def bake_scan_slopes(template: Template, mean_m: Array, scan: ScanModel) -> Array:
    """Return the (H, W, 2) int8 slopes of the scan in the tangent space of the registered (N, 3) shape `mean_m`."""
    atlas, skin = get_atlas(_RESOLUTION), 1000 * mean_m[: template.skin_vertex_count]
    points = atlas.interpolate_vertex_values(skin)
    normals = normalize_vectors(atlas.interpolate_vertex_values(compute_shading_normals(skin, template.triangles)))
    along_u = np.gradient(points, axis=1)
    tangents = normalize_vectors(along_u - normals * np.vecdot(along_u, normals)[..., None])

    samples = sample_quads(scan)
    scan_normals = normalize_vectors(samples @ compute_shading_normals(scan.mean_mm, scan.triangles))
    distances, nearest = KDTree(np.hstack([samples @ scan.mean_mm, scan_normals])).query(np.dstack([points, normals]))
    x, y, z = (np.vecdot(scan_normals[nearest], axis) for axis in (tangents, np.cross(normals, tangents), normals))

    coords = atlas.coordinates
    is_matched = (distances < _MAX_DISTANCE_MM) & (coords.lip_ring > 2.5) & (coords.eyelid_distance_mm > 0)
    weights = is_matched * coords.front_mask * smoothstep(coords.z, -125, -115)
    slopes = np.dstack([x, y]) * (weights / np.maximum(z, _MIN_COSINE))[..., None]
    slopes = (slopes + slopes[:, ::-1] * (-1, 1)) / 2
    return np.rint(slopes / SLOPE_STEP).clip(-127, 127).astype(np.int8)


def compute_shading_normals(vertices: Array, triangles: Array) -> Array:
    """Return the (N, 3) angle-weighted vertex normals, which both engines shade with."""
    corners = vertices[triangles]
    edges = normalize_vectors(np.roll(corners, -1, axis=1) - corners)
    angles = np.arccos(np.clip(-np.vecdot(edges, np.roll(edges, 1, axis=1)), -1, 1))
    weighted_normals = angles[..., None] * normalize_vectors(compute_area_vectors(corners))[:, None]
    return normalize_vectors(sum_by_segment(triangles.ravel(), weighted_normals.reshape(-1, 3), len(vertices)))
