"""Classification of the triangles of a registered mesh by material type: by name if possible, otherwise by position."""

import re

import numpy as np

from nirvis.geometry.raster import rasterize_front_view
from nirvis.geometry.vectors import compute_area_vectors
from nirvis.heads.head import Array, MaterialType

from . import naming
from .welded_mesh import SubmeshInfo, WeldedMesh

# A type id is an index into MATERIAL_TYPES, or EXCLUDED_ID.
MATERIAL_TYPES = list(MaterialType)
TYPE_IDS = {material_type: index for index, material_type in enumerate(MATERIAL_TYPES)}
SKIN_ID, EXCLUDED_ID = TYPE_IDS[MaterialType.SKIN], -1

_MIDFACE_WINDOW = (-0.04, 0.04, -0.055, -0.025)  # the cheeks and the nose
_COARSE_LOD_PATTERN = re.compile(r"lod[ _-]?0*[1-9]", re.IGNORECASE)
_SKIN_TOKENS = naming.parse_token_set("skin body head face neck ear ears")
_FACE_DESCRIPTION_TOKENS = naming.parse_token_set("closed open with without no")  # as in "head_eyes_closed"
_MAX_STRAND_WIDTH_M = 0.0004


def classify_by_name(mesh: WeldedMesh) -> list[MaterialType | None]:
    """Return the material type of each submesh: SKIN if its names imply none, and None if it must not be rendered."""
    is_coarse = [bool(_COARSE_LOD_PATTERN.search(submesh.name)) for submesh in mesh.submeshes]
    has_finest_lod = not all(is_coarse)
    return [
        None if has_finest_lod and is_coarse_lod else _classify_submesh(submesh)
        for submesh, is_coarse_lod in zip(mesh.submeshes, is_coarse, strict=True)
    ]


def classify_triangles(mesh: WeldedMesh, landmarks: Array) -> tuple[Array, Array]:
    """Return the (M,) type id of each triangle, and the indices of the triangles of the cheeks and nose."""
    named_ids = np.array([TYPE_IDS[kind] if kind else EXCLUDED_ID for kind in classify_by_name(mesh)])[mesh.submesh_ids]
    face_indices, is_second_face = _find_midface_triangles(mesh, named_ids)

    # These arrays have one row for each connected component.
    component_ids = mesh.component_ids
    minima, maxima = _compute_component_bounds(mesh)
    centres, extents, triangle_counts = (minima + maxima) / 2, maxima - minima, np.bincount(component_ids)
    is_face = np.bincount(component_ids[face_indices], minlength=len(triangle_counts)) > 0
    eye_distances = np.linalg.norm((centres[:, None] - landmarks[:2]) * (1, 0.4, 1), axis=2).min(axis=1)
    is_eye = (eye_distances < 0.009) & (extents.max(axis=1) < 0.045) & (extents[:, 2] > 0.7 * extents[:, 0])
    is_eye &= triangle_counts >= 16
    mouth_offsets = np.abs(centres - landmarks[3:].mean(axis=0) - (0, 0.025, 0))
    is_in_mouth = (mouth_offsets < (0.035, 0.035, 0.025)).all(axis=1) & (extents.max(axis=1) < 0.09)
    is_in_mouth &= triangle_counts[is_face].max(initial=0) > 100  # disconnected triangles of a face are not teeth
    # Backdrops, stands, other heads, and Blender's default cube.
    is_unrelated = ((minima > (0.13, 0.25, 0.2)) | (maxima < (-0.13, -0.09, -0.45))).any(axis=1)
    is_unrelated |= extents.max(axis=1) > 2.5
    is_unrelated |= (triangle_counts <= 24) & (np.sort(extents, axis=1)[:, 1] > 0.15)

    material_ids = np.unique([id(submesh.material) for submesh in mesh.submeshes], return_inverse=True)[1]
    material_ids = material_ids[mesh.submesh_ids]
    has_face_material = np.isin(material_ids, material_ids[face_indices])
    if (named_ids[face_indices] != SKIN_ID).all():  # for example, the object is named after a person called Iris
        named_ids[np.isin(mesh.submesh_ids, mesh.submesh_ids[face_indices])] = SKIN_ID
    rules = [  # the first rule that matches applies
        (is_second_face | (is_unrelated & ~is_face)[component_ids], EXCLUDED_ID),
        (is_face[component_ids] & has_face_material & (named_ids != EXCLUDED_ID), SKIN_ID),
        ((named_ids == TYPE_IDS[MaterialType.EYE]) & (eye_distances > 0.045)[component_ids], EXCLUDED_ID),
        (named_ids != SKIN_ID, named_ids),
        (is_face[component_ids], SKIN_ID),
        (is_eye[component_ids], TYPE_IDS[MaterialType.EYE]),
        (is_in_mouth[component_ids], TYPE_IDS[MaterialType.TEETH]),
        (has_face_material | _select_by_tokens(mesh, _SKIN_TOKENS), SKIN_ID),
        (centres[component_ids, 2] < -0.13, TYPE_IDS[MaterialType.CLOTHES]),
    ]
    type_ids = np.select([mask for mask, _ in rules], [type_id for _, type_id in rules], TYPE_IDS[MaterialType.HAIR])
    type_ids[face_indices] = SKIN_ID
    return type_ids, face_indices


def are_hair_cards(vertices: Array, triangles: Array) -> bool:
    """Return True if hair is modelled as wide strips, which render as solid sheets without an opacity texture."""
    corners = vertices[triangles]
    longest_edges = np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2).max(axis=1)
    widths = np.linalg.norm(compute_area_vectors(corners), axis=1) / longest_edges
    return bool(np.median(widths) > _MAX_STRAND_WIDTH_M)


def _classify_submesh(submesh: SubmeshInfo) -> MaterialType | None:
    material = submesh.material
    describes_face = not _FACE_DESCRIPTION_TOKENS.isdisjoint(naming.tokenize_name(submesh.name))
    material_type = (
        naming.infer_material_type(material.name)
        or naming.infer_material_type("" if describes_face else submesh.name)
        or MaterialType.SKIN
    )
    if material.is_transparent and material_type in (MaterialType.GLASSES, MaterialType.LENS):
        return MaterialType.LENS
    is_shell = naming.is_shell_name(material.name) or naming.is_shell_name(submesh.name)
    return None if is_shell or (material.is_transparent and material_type is not MaterialType.HAIR) else material_type


def _compute_component_bounds(mesh: WeldedMesh) -> tuple[Array, Array]:
    """Return the (C, 3) minimum and maximum corners of the connected components."""
    minima, maxima = np.full((2, 3, mesh.component_ids.max() + 1), [[[1e9]], [[-1e9]]], np.float32)
    for axis in range(3):
        for vertex_indices in mesh.triangles.T:
            np.minimum.at(minima[axis], mesh.component_ids, mesh.vertices[vertex_indices, axis])
            np.maximum.at(maxima[axis], mesh.component_ids, mesh.vertices[vertex_indices, axis])
    return minima.T, maxima.T


def _select_by_tokens(mesh: WeldedMesh, tokens: frozenset[str]) -> Array:
    names = [submesh.material.name or submesh.name for submesh in mesh.submeshes]
    return np.array([not tokens.isdisjoint(naming.tokenize_name(name)) for name in names])[mesh.submesh_ids]


def _find_midface_triangles(mesh: WeldedMesh, named_ids: Array) -> tuple[Array, Array]:
    """Return the visible triangles of the cheeks and nose, and the mask of overlapping faces, such as expressions."""

    def rasterize_midface(mask: Array) -> tuple[Array, float]:
        indices = np.flatnonzero(mask)
        raster = rasterize_front_view(mesh.vertices, mesh.triangles[indices], _MIDFACE_WINDOW, 0.002)
        return indices[raster.triangle_indices], float(raster.coverage_mask.mean())

    near_mask = (np.abs(mesh.vertices[mesh.triangles[:, 0]] - (0, 0, -0.04)) < (0.07, 0.05, 0.05)).all(axis=1)
    skin_mask = near_mask & (named_ids == SKIN_ID)
    patch_ids = mesh.submesh_ids * (mesh.component_ids.max() + 1) + mesh.component_ids
    unique_ids, counts = np.unique(patch_ids[skin_mask], return_counts=True)
    largest_ids = unique_ids[np.argsort(-counts, kind="stable")[:64]]
    face_ids = []
    if len(largest_ids) > 1:
        face_ids = [patch for patch in largest_ids if rasterize_midface(skin_mask & (patch_ids == patch))[1] > 0.9]
    face_indices, coverage = rasterize_midface(skin_mask & (patch_ids == face_ids[0]) if face_ids else skin_mask)
    if coverage <= 0.5:
        face_indices, _ = rasterize_midface(near_mask)
    return face_indices, np.isin(patch_ids, face_ids[1:])
