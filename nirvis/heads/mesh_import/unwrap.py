"""UV unwrapping of meshes that have no UVs, and baking of vertex colours to a texture."""

import numpy as np

from nirvis.geometry.raster import rasterize_uvs
from nirvis.geometry.vectors import normalize_vectors
from nirvis.heads.head import Array, Mesh

from .texture_arrays import pad_islands
from .winding import SKULL_CENTRE


def unwrap_mesh(mesh: Mesh, is_eye: bool) -> tuple[Array, Array]:
    """Project `mesh` to a disc with the front at its centre, or to one disc for each eye.

    Returns:
        The (M, 3, 2) UVs, and the (M, 3) distance of each corner from the centre of projection.
    """
    corners = mesh.vertices[mesh.triangles]
    if not is_eye:
        return _project_to_disc(corners - SKULL_CENTRE)
    is_left_eye = corners[:, 0, 0] > 0
    for side in np.unique(is_left_eye):
        eye_points = corners[is_left_eye == side].reshape(-1, 3)
        centre = (eye_points.min(axis=0) + eye_points.max(axis=0)) / 2
        corners[is_left_eye == side] -= (centre[0], eye_points[:, 1].min() + 0.012, centre[2])
    uvs, distances = _project_to_disc(corners)
    uvs[..., 0] = (uvs[..., 0] + is_left_eye[:, None]) / 2
    return uvs, distances


def bake_vertex_colours(mesh: Mesh, distances: Array, colours: Array) -> Array:
    """Bake (N, 3) `colours` to a texture. Where UVs overlap, as behind an ear, the greatest of `distances` is used."""
    texels_per_side = 6 * np.sqrt(len(mesh.vertices))
    side = int(np.clip(2 ** np.ceil(np.log2(texels_per_side)), 256, 2048))
    layout = rasterize_uvs(mesh.uvs, (side, side), distances)
    texel_colours = layout.interpolate_attributes(colours[mesh.triangles[layout.triangle_indices]])
    return pad_islands(layout.scatter_to_image(texel_colours), layout.coverage_mask)


def _project_to_disc(corners: Array) -> tuple[Array, Array]:
    polar_angles = np.arccos(np.clip(-normalize_vectors(corners)[..., 1], -1, 1))
    uvs = 0.5 + 0.49 * np.sin(polar_angles / 3)[..., None] / np.sin(np.pi / 3) * normalize_vectors(corners[..., ::2])
    # A triangle at the rear pole would span the whole disc, so it is collapsed to its first corner.
    spans_disc = (np.ptp(uvs, axis=1).max(axis=1) > 0.15) & (polar_angles.min(axis=1) > 2)
    uvs[spans_disc] = uvs[spans_disc, :1]
    return uvs.astype(np.float32), np.linalg.norm(corners, axis=2)
