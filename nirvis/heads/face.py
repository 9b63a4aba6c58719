"""The face region of a head, and its skin tone."""

import numpy as np

from nirvis.geometry.uv import compute_weighted_median, sample_texture
from nirvis.geometry.vectors import compute_area_vectors

from .head import Array, Head, MaterialType, Mesh

_FACE_RADIUS_M = 0.065  # about the distance between the eyes
_DEFAULT_SKIN_TONE = np.array([0.45, 0.3, 0.22])  # our estimate of a medium tone, for a face without a skin part


def select_face_triangles(mesh: Mesh, landmarks: Array) -> Array:
    """Return the (M,) mask of the triangles near the mean of the (5, 3) `landmarks`."""
    squared_distances = np.square(mesh.vertices.T.copy() - landmarks.mean(axis=0)[:, None]).sum(axis=0)
    return (squared_distances < _FACE_RADIUS_M**2).take(mesh.triangles[:, 0])


def compute_skin_tone(head: Head) -> Array:
    """Return the (3,) median RGB albedo of the face's skin, excluding regions such as the brows and lips."""
    colors, weights = [], []
    for part in head.parts:
        if part.material_type == MaterialType.SKIN:
            face_mask = select_face_triangles(part.mesh, head.landmarks)
            corners = part.mesh.vertices[part.mesh.triangles[face_mask]]
            center_uvs = part.mesh.uvs[face_mask].mean(axis=1)
            # Weighting by frontal projected area excludes most of the interior of the mouth and nose.
            triangle_weights = np.maximum(-compute_area_vectors(corners)[:, 1], 1e-12)
            for coverage in part.textures.regions.values():
                triangle_weights = triangle_weights * np.maximum(1 - 2 * sample_texture(coverage, center_uvs), 1e-3)
            colors.append(sample_texture(part.textures.diffuse, center_uvs))
            weights.append(triangle_weights)
    if not sum(map(len, weights)):
        return _DEFAULT_SKIN_TONE
    all_colors, all_weights = np.concatenate(colors), np.concatenate(weights)
    return np.maximum([compute_weighted_median(channel, all_weights) for channel in all_colors.T], 1e-3)
