"""The submeshes of a head's files, merged into one mesh without duplicate vertices."""

import dataclasses
import functools
from pathlib import Path
from typing import Self

import numpy as np

from nirvis.errors import InputError
from nirvis.geometry.vectors import label_connected_components
from nirvis.heads.head import Array

from .point_sets import compact_triangles, find_unique_rows
from .submesh import ColourSpace, Material, Submesh, validate_mesh_size
from .transforms import make_similarity, transform_points

MIN_TRIANGLES = 300
_NORMALIZED_RADIUS = 0.1  # the median distance of a vertex from the centre, which is about that of a head in metres


@dataclasses.dataclass(frozen=True, eq=False)
class SubmeshInfo:
    """A `Submesh` without its arrays."""

    name: str
    material: Material
    has_uvs: bool
    has_colours: bool
    colour_space: ColourSpace


@dataclasses.dataclass(frozen=True, eq=False)
class WeldedMesh:
    vertices: Array  # (N, 3) float32
    colours: Array  # (N, 3), as the submeshes encode them
    triangles: Array  # (M, 3)
    uvs: Array  # (M, 3, 2)
    submesh_ids: Array  # (M,) indices into `submeshes`
    submeshes: tuple[SubmeshInfo, ...]
    file_to_mesh: Array  # 4x4, from file coordinates to those of `vertices`

    @functools.cached_property
    def component_ids(self) -> Array:
        """The (M,) connected component of each triangle."""
        a, b, c = self.triangles.T
        return label_connected_components(len(self.vertices), np.concatenate([a, a]), np.concatenate([b, c]))[a]

    def apply_transform(self, matrix: Array) -> Self:
        vertices = transform_points(matrix, self.vertices).astype(np.float32)
        mesh = dataclasses.replace(self, vertices=vertices, file_to_mesh=matrix @ self.file_to_mesh)
        vars(mesh)["component_ids"] = self.component_ids  # unchanged, and slow to recompute
        return mesh

    def select_triangles(self, mask: Array) -> Self:
        return dataclasses.replace(
            self, triangles=self.triangles[mask], uvs=self.uvs[mask], submesh_ids=self.submesh_ids[mask]
        )


def weld_submeshes(submeshes: list[Submesh], path: Path) -> WeldedMesh:
    """Merge coincident vertices, which formats split at UV seams, and scale the mesh to about the size of a head.

    Raises:
        InputError: The mesh in `path` has too many or too few triangles, or vertices that are not finite.
    """
    submeshes = [submesh for submesh in submeshes if len(submesh.triangles)]
    triangle_counts = [len(submesh.triangles) for submesh in submeshes]
    validate_mesh_size(path, 0, triangle_count := sum(triangle_counts))
    if triangle_count < MIN_TRIANGLES:
        raise InputError(
            f"{path} has {triangle_count} triangles, too few for a face (the minimum is {MIN_TRIANGLES}). "
            "Remove it, or export the head again."
        )
    vertices, colours, triangles = _concatenate_submeshes(submeshes)
    if invalid_count := np.count_nonzero(~(np.abs(vertices) < 1e30).all(axis=1)):
        raise InputError(f"{path} has {invalid_count:,} vertices that are NaN or infinite. Repair or export it again.")
    subsample = vertices[:: len(vertices) // 5000 + 1]
    centre = np.median(subsample, axis=0)
    radius = np.median(np.linalg.norm(subsample - centre, axis=1))
    file_to_mesh = make_similarity(np.eye(3) * _NORMALIZED_RADIUS / max(radius, 1e-30), centre)
    vertices = transform_points(file_to_mesh, vertices).clip(-1e6, 1e6).astype(np.float32)
    unique_indices, inverse = find_unique_rows(vertices)
    triangles = inverse[triangles].astype(np.int32)

    # A vertex without colour must not replace the colour of a coincident vertex.
    unique_colours = colours[unique_indices]
    is_missing = np.isnan(unique_colours[inverse, 0]) & ~np.isnan(colours[:, 0])
    unique_colours[inverse[is_missing]] = colours[is_missing]

    uvs = [_sanitize_uvs(submesh) for submesh in submeshes]
    infos = tuple(
        SubmeshInfo(
            submesh.name,
            submesh.material,
            has_uvs=bool(np.ptp(submesh_uvs[..., 0]) > 0),
            has_colours=_has_varying_colours(submesh),
            colour_space=submesh.colour_space,
        )
        for submesh, submesh_uvs in zip(submeshes, uvs, strict=True)
    )
    submesh_ids = np.repeat(np.arange(len(submeshes)), triangle_counts)
    a, b, c = triangles.T
    has_area = (a != b) & (b != c) & (c != a)
    if np.count_nonzero(has_area) < MIN_TRIANGLES:
        raise InputError(f"{path} has fewer than {MIN_TRIANGLES} non-degenerate triangles. Export the head again.")
    mesh = WeldedMesh(
        vertices[unique_indices],
        np.nan_to_num(unique_colours),
        triangles,
        np.concatenate(uvs),
        submesh_ids,
        infos,
        file_to_mesh,
    )
    return mesh.select_triangles(has_area)


def _concatenate_submeshes(submeshes: list[Submesh]) -> tuple[Array, Array, Array]:
    """Return the vertices that triangles use, their colours (NaN where absent) and the triangles."""
    vertex_arrays = {id(submesh.vertices): submesh.vertices for submesh in submeshes}
    offsets = dict(zip(vertex_arrays, np.cumsum([0, *map(len, vertex_arrays.values())]), strict=False))
    vertices = np.concatenate(list(vertex_arrays.values()), dtype=float)
    colours = np.full(vertices.shape, np.nan, np.float32)
    triangle_arrays = [submesh.triangles + offsets[id(submesh.vertices)] for submesh in submeshes]
    for submesh, triangles in zip(submeshes, triangle_arrays, strict=True):
        if submesh.colours is not None:
            colours[triangles] = submesh.colours[submesh.triangles]
    used_mask, triangles = compact_triangles(np.concatenate(triangle_arrays), len(vertices))
    return vertices[used_mask], colours[used_mask], triangles


def _sanitize_uvs(submesh: Submesh) -> Array:
    if submesh.uvs is None:
        return np.zeros((len(submesh.triangles), 3, 2), np.float32)
    return np.nan_to_num(submesh.uvs, posinf=0, neginf=0).clip(-100, 100)


def _has_varying_colours(submesh: Submesh) -> bool:
    """Exporters fill a colour attribute that was never painted with a constant grey."""
    return submesh.colours is not None and float(np.ptp(submesh.colours[submesh.triangles[:, 0]])) > 0.01
