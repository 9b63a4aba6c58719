"""Partitioning of a registered mesh into parts, one for each material, material type and UDIM tile."""

import dataclasses
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from nirvis.errors import InputError
from nirvis.geometry.raster import rasterize_uvs
from nirvis.geometry.uv import sample_texture
from nirvis.geometry.vectors import compute_vertex_normals, normalize_vectors
from nirvis.heads.head import Array, MaterialType, Mesh

from . import decimation
from .classification import MATERIAL_TYPES, SKIN_ID, TYPE_IDS
from .point_sets import compact_triangles
from .report import ImportReport
from .submesh import TextureKind
from .texture_search import FIRST_TILE, TextureFile, TextureFinder
from .welded_mesh import SubmeshInfo, WeldedMesh

MAX_PARTS = 200
# A patch is the triangles with one submesh, type id and tile. These are the ranges of the three in a packed key.
_PATCH_KEY_SHAPE = (2**32, 16, 4096)


@dataclasses.dataclass(frozen=True, eq=False)
class UntexturedPart:
    """A part whose textures have been located but not loaded."""

    name: str
    material_type: MaterialType
    mesh: Mesh
    submesh: SubmeshInfo  # the first of those that were merged into the part
    texture_files: dict[TextureKind, TextureFile]
    vertex_colours: Array | None  # None if there are none, or if there is a diffuse texture
    is_face: bool


class _PartKey(NamedTuple):
    """Patches with equal keys have the same appearance, and are merged."""

    material_type: MaterialType
    texture_files: tuple[tuple[TextureKind, TextureFile], ...]
    has_uvs: bool
    uses_vertex_colours: bool
    constants: tuple


def partition_mesh(
    mesh: WeldedMesh,
    type_ids: Array,
    face_indices: Array,
    finder: TextureFinder,
    texel_mm: float | None,
    report: ImportReport,
) -> list[UntexturedPart]:
    """Return the parts of `mesh`, with the face first. Dense skin is decimated to `texel_mm` if that is given.

    Raises:
        InputError: There are more than `MAX_PARTS` parts, or a required texture is missing.
    """
    tiles, uvs = _split_udim_tiles(mesh.uvs)
    if (overflow := np.abs(uvs[face_indices] - 0.5).max() - 0.5) > 0.005:
        report.warnings.append(
            f"Triangles of the face in {finder.mesh_path} cross the edge of their texture by {overflow:.0%} of its "
            "size, and are textured incorrectly. Keep each UV island within one tile."
        )
    mesh = dataclasses.replace(mesh, uvs=uvs.clip(0, 1))
    packed_keys = np.ravel_multi_index((mesh.submesh_ids, type_ids, tiles), _PATCH_KEY_SHAPE)
    unique_keys, patch_ids = np.unique(packed_keys, return_inverse=True)
    patches = np.column_stack(np.unravel_index(unique_keys, _PATCH_KEY_SHAPE)).tolist()
    finder = dataclasses.replace(finder, tiles=frozenset(tile for _, _, tile in patches))

    files_cache: dict[tuple, dict[TextureKind, TextureFile]] = {}
    patch_ids_by_key: dict[_PartKey, list[int]] = defaultdict(list)
    for patch_id in np.argsort(-np.bincount(patch_ids[face_indices], minlength=len(patches)), kind="stable"):
        submesh_id, type_id, tile = patches[patch_id]
        submesh, material_type = mesh.submeshes[submesh_id], MATERIAL_TYPES[type_id]
        cache_key = submesh.material, material_type, tile
        if submesh.has_uvs and cache_key not in files_cache:
            files = finder.find_textures(*cache_key, report)
            skin_files = files_cache.get((submesh.material, MaterialType.SKIN, tile), {})
            if skin_files and not files:  # eyes or teeth may have their own islands in the skin's textures
                skin_uvs = mesh.uvs[(type_ids == SKIN_ID) & (tiles == tile)]
                files = skin_files if _are_uvs_disjoint(mesh.uvs[patch_ids == patch_id], skin_uvs) else {}
            files_cache[cache_key] = files
        files = files_cache[cache_key] if submesh.has_uvs else {}
        patch_ids_by_key[_make_part_key(submesh, material_type, files)].append(patch_id)
    if len(patch_ids_by_key) > MAX_PARTS:
        raise InputError(
            f"{finder.mesh_path} has {len(patch_ids_by_key)} materials, and the limit is {MAX_PARTS}. Merge some."
        )

    vertices, colours, normals, cluster_ids = _compute_vertex_attributes(mesh, type_ids, texel_mm, report)
    has_split_skin = sum(key.material_type is MaterialType.SKIN for key in patch_ids_by_key) > 1
    parts: list[UntexturedPart] = []
    for key, member_ids in patch_ids_by_key.items():
        mask = np.isin(patch_ids, member_ids)
        triangles, uvs = mesh.triangles[mask], mesh.uvs[mask]
        if cluster_ids is not None:
            triangles, uvs = decimation.decimate_triangles(triangles, uvs, cluster_ids)
        if not len(triangles):
            continue
        used_mask, triangles = compact_triangles(triangles, len(vertices))
        # Normals of the complete, dense mesh keep the shading continuous across parts and through decimation.
        needs_normals = key.material_type is MaterialType.SKIN and (has_split_skin or cluster_ids is not None)
        type_count = sum(part.material_type is key.material_type for part in parts)
        parts.append(
            UntexturedPart(
                name=f"{key.material_type} {type_count + 1}" if type_count else str(key.material_type),
                material_type=key.material_type,
                mesh=Mesh(vertices[used_mask], triangles, uvs, normals[used_mask] if needs_normals else None),
                submesh=mesh.submeshes[patches[member_ids[0]][0]],
                texture_files=dict(key.texture_files),
                vertex_colours=colours[used_mask] if key.uses_vertex_colours else None,
                is_face=not parts,
            )
        )
    return parts


def _split_udim_tiles(uvs: Array) -> tuple[Array, Array]:
    """Return the (M,) UDIM number of each triangle, and the UVs relative to its tile."""
    centres = uvs.sum(axis=1) / 3 - np.float32(1e-6) * (uvs[:, 0] > 0.5)  # a centre at exactly 1 is in the first tile
    origins = np.floor(centres).clip(-99, 99).astype(np.int32)
    is_udim = (origins >= 0).all(axis=1) & (origins[:, 0] < 10)
    tiles = FIRST_TILE + (origins[:, 0] + 10 * origins[:, 1]) * is_udim
    return tiles, uvs - origins[:, None].astype(np.float32)


def _make_part_key(
    submesh: SubmeshInfo, material_type: MaterialType, files: dict[TextureKind, TextureFile]
) -> _PartKey:
    material, has_diffuse = submesh.material, "diffuse" in files
    uses_vertex_colours = submesh.has_colours and not has_diffuse
    constants = (
        None if has_diffuse or material_type is MaterialType.SKIN else material.colour,
        (submesh.colour_space, material.vertex_colour_gain) if uses_vertex_colours else None,
        material.roughness,
        material.specular,
    )
    return _PartKey(material_type, tuple(sorted(files.items())), submesh.has_uvs, uses_vertex_colours, constants)


def _compute_vertex_attributes(
    mesh: WeldedMesh, type_ids: Array, texel_mm: float | None, report: ImportReport
) -> tuple[Array, Array, Array, Array | None]:
    """Return the positions, colours and normals after any decimation, and each original vertex's cluster id or None."""
    normals = compute_vertex_normals(mesh.vertices, mesh.triangles)
    if not texel_mm or np.count_nonzero(type_ids == SKIN_ID) <= decimation.MAX_UNDECIMATED_TRIANGLES:
        return mesh.vertices, mesh.colours, normals, None
    group_ids = np.zeros(len(mesh.vertices), np.int32)
    group_ids[mesh.triangles] = type_ids[:, None]
    # Clustering would collapse strands and frames, so each of their vertices is its own group.
    is_thin = np.isin(group_ids, [TYPE_IDS[MaterialType.HAIR], TYPE_IDS[MaterialType.GLASSES]])
    group_ids = np.where(is_thin, np.arange(len(group_ids)) + len(MATERIAL_TYPES), group_ids)
    cluster_ids = decimation.cluster_vertices(mesh.vertices, group_ids, texel_mm)
    vertices, colours, normals = (
        decimation.average_by_cluster(cluster_ids, values) for values in (mesh.vertices, mesh.colours, normals)
    )
    report.notes.append(f"Decimated from {len(cluster_ids):,} to {len(vertices):,} vertices for the image size.")
    return vertices, colours, normalize_vectors(normals), cluster_ids


def _are_uvs_disjoint(uvs: Array, skin_uvs: Array) -> bool:
    skin_mask = rasterize_uvs(skin_uvs, (128, 128)).coverage_mask
    return bool(sample_texture(skin_mask, uvs.mean(axis=1)).mean() < 0.2)
