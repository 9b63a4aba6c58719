"""A cavity map: the occlusion where a person's face is more concave than the mean face.

Real skin is shaded in its hollows by folds and pores that a smooth mesh lacks. The amounts are our own estimates.
"""

import functools

import numpy as np

from nirvis.geometry.falloff import smoothstep
from nirvis.geometry.vectors import compute_vertex_normals
from nirvis.heads.head import Array

from .atlas import get_low_frequency_atlas
from .shape import compute_mean_shape
from .template import load_template

_SIGMA_MM = 5  # of the neighborhood that a texel's depth is measured against
_ABSORBANCE_PER_MM, _MAX_DEPTH_MM = 0.27, 0.8


def compute_cavity_absorbance(shape: Array) -> Array:
    """Return a coarse texture of the absorbance for the (N, 3) `shape`. It is negative where the face is convex."""
    atlas = get_low_frequency_atlas()
    offsets_mm = atlas.interpolate_vertex_values(1000 * (shape - compute_mean_shape()))
    relative_offsets_mm = atlas.blur_texture(offsets_mm, _SIGMA_MM) - offsets_mm
    depth_mm = np.einsum("hwc,hwc->hw", relative_offsets_mm, _compute_masked_normals())
    return _ABSORBANCE_PER_MM * depth_mm.clip(-_MAX_DEPTH_MM, _MAX_DEPTH_MM)


@functools.cache
def _compute_masked_normals() -> Array:
    """Return a coarse texture of the mean face's normals, which is 0 on the eyelid margins and between the lips."""
    atlas = get_low_frequency_atlas()
    coords = atlas.coordinates
    mask = coords.front_mask * smoothstep(coords.eyelid_distance_mm, 0, 2) * smoothstep(coords.lip_ring, 3, 5)
    mask = mask * (1 - 0.8 * coords.compute_patch(0, -10, 18, 26))  # the sides of the nose are already steep and dark
    normals = compute_vertex_normals(compute_mean_shape(), load_template().triangles)
    return atlas.interpolate_vertex_values(normals) * (mask * smoothstep(coords.z, -130, -115))[..., None]
