"""Constructors for grid, tube and ribbon meshes, and operations that extract and merge meshes."""

import functools
from collections.abc import Mapping, Sequence

import numpy as np

from nirvis.geometry.vectors import normalize_vectors, sum_by_segment
from nirvis.heads.head import Array, Mesh

MIN_MORPH_OFFSET_M = 1e-4  # a part omits the morphs that move none of its vertices further than this
_RIBBON_BEND = 0.3  # the sine of the angle between a ribbon's normal and the shading normals at its edges


def smooth_vertex_values(values: Array, triangles: Array) -> Array:
    """Return (N, C) `values` with each replaced by the mean over the triangles adjacent to its vertex."""
    a, b, c = values.take(triangles.T, axis=0)
    vertex_indices = triangles.T.ravel().astype(np.intp)
    sums = sum_by_segment(vertex_indices, np.tile((a + b + c).T / 3, 3).T, len(values))
    return sums / np.maximum(np.bincount(vertex_indices, minlength=len(values)), 1)[:, None].astype(np.float32)


def build_grid_mesh(
    points: Array, uvs: Array | float = 0.5, normals: Array | None = None, closed: bool = False
) -> Mesh:
    """Triangulate one or more grids of points.

    Args:
        points: (..., rows, columns, 3). Seen from the front side, rows advance downward and columns to the right.
        uvs: Broadcastable to (..., rows, columns, 2).
        normals: Optional shading normals, with the shape of `points`.
        closed: Whether to connect the last column to the first.
    """
    row_count, column_count = points.shape[-3:-1]
    triangles = _triangulate_grids(points.size // 3, row_count, column_count, closed)
    vertices = points.reshape(-1, 3).astype(np.float32)
    # A row that collapses to a point makes half of the adjacent triangles degenerate.
    corners = vertices.T.take(triangles.T, axis=1)  # (axis, corner, triangle)
    triangles = triangles.compress((corners != corners[:, [1, 2, 0]]).any(axis=0).all(axis=0), axis=0)
    vertex_uvs = np.empty((*points.shape[:-1], 2), np.float32)
    vertex_uvs[...] = uvs
    corner_uvs = vertex_uvs.reshape(-1, 2).take(triangles, axis=0)
    return Mesh(vertices, triangles, corner_uvs, None if normals is None else normals.reshape(-1, 3).astype(np.float32))


def _triangulate_grids(vertex_count: int, row_count: int, column_count: int, closed: bool) -> Array:
    starts = np.arange(0, vertex_count, row_count * column_count, dtype=np.int32)
    return (starts[:, None] + _triangulate_grid(row_count, column_count, closed)).reshape(-1, 3)


@functools.cache
def _triangulate_grid(row_count: int, column_count: int, closed: bool) -> Array:
    indices = np.arange(row_count * column_count, dtype=np.int32).reshape(row_count, column_count)
    if closed:
        indices = np.concatenate([indices, indices[:, :1]], 1)
    a, b, c, d = indices[:-1, :-1], indices[1:, :-1], indices[1:, 1:], indices[:-1, 1:]
    return np.stack([a, b, d, b, c, d], -1).ravel()


def compute_cross_products(a: Array, b: Array) -> Array:
    """Return `np.cross` of (..., 3) arrays, without its overhead."""
    (ax, ay, az), (bx, by, bz) = (a[..., 0], a[..., 1], a[..., 2]), (b[..., 0], b[..., 1], b[..., 2])
    return np.stack([ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx], -1)


def compute_tangents(paths: Array) -> Array:
    """Return the unit tangents of (..., P, 3) `paths`, by central differences."""
    indices = np.arange(paths.shape[-2])
    return normalize_vectors(paths.take(indices + 1, -2, mode="clip") - paths.take(indices - 1, -2, mode="clip"))


def sweep_polygon(path: Array, depth_axis: Array, width: Array | float, depth: Array | float, sides: int = 6) -> Array:
    """Return the (..., P, sides, 3) grid of a tube that measures `depth` along `depth_axis`, and `width` across it.

    `width` and `depth` are numbers, or have one value for each point of the (..., P, 3) `path`.
    """
    tangents = compute_tangents(path)
    binormals = normalize_vectors(compute_cross_products(tangents, depth_axis))
    angles = np.arange(sides)[:, None] * (2 * np.pi / sides)
    half_width = binormals * np.asarray(width)[..., None] / 2
    half_depth = compute_cross_products(tangents, binormals) * np.asarray(depth)[..., None] / 2
    return path[..., None, :] + np.cos(angles) * half_width[..., None, :] - np.sin(angles) * half_depth[..., None, :]


def build_tube_mesh(path: Array, depth_axis: Array, width: Array | float, depth: Array | float) -> Mesh:
    """Return the hexagonal tube of `sweep_polygon`."""
    return build_grid_mesh(sweep_polygon(path, depth_axis, width, depth), closed=True)


def add_mirror_image(grid: Array) -> Array:
    """Return the (rows, columns, 3) `grid` stacked with its mirror image in X, which has the same winding."""
    return np.array([grid, grid[:, ::-1] * (-1, 1, 1)])


def build_ribbon_mesh(
    strands: Array,
    facing: Array,
    widths: Array,
    texture_u: Array,
    u_spans: Array | float = 0.015,
    root_scale: float = 0.5,
) -> Mesh:
    """Return one flat strip along each strand, tapered to a point at the tip.

    Args:
        strands: (n, P, 3) points from root to tip.
        facing: The direction that each strip faces, broadcastable to `strands`.
        widths: (n,) maximum widths.
        texture_u: (n,) values from 0 to 1 that select columns of the hair texture, whose V runs from tip to root.
        u_spans: The range of U across each strip.
        root_scale: The width at the root, relative to the maximum.
    """
    strands, facing = strands.astype(np.float32, copy=False), facing.astype(np.float32, copy=False)
    strand_count, point_count = strands.shape[:2]
    t = np.linspace(0, 1, point_count, dtype=np.float32)
    tangents = compute_tangents(strands)
    lateral = normalize_vectors(compute_cross_products(facing, tangents))
    taper = (1 - t**3) * np.minimum(1, root_scale + 4 * t) / 2
    offsets = lateral * np.outer(widths.astype(np.float32), taper)[..., None]
    # Bending the normals around the strand, as on a cylinder, gives the anisotropic highlight of hair.
    normals = compute_cross_products(tangents, lateral) * (1 - _RIBBON_BEND**2) ** 0.5
    uvs = np.empty((strand_count, point_count, 2, 2), np.float32)
    uvs[..., 0, 0] = (texture_u * (1 - u_spans))[:, None]
    uvs[..., 1, 0] = (texture_u * (1 - u_spans) + u_spans)[:, None]
    uvs[..., 1] = 0.98 - 0.96 * t[:, None]
    # The last triangle of each strip is degenerate.
    starts = np.arange(strand_count, dtype=np.int32)[:, None] * (2 * point_count)
    triangles = (starts + _triangulate_grid(point_count, 2, False)[:-3]).reshape(-1, 3)
    return Mesh(
        vertices=np.concatenate([strands - offsets, strands + offsets], -1).reshape(-1, 3),
        triangles=triangles,
        uvs=uvs.reshape(-1, 2).take(triangles, axis=0),
        normals=np.concatenate([normals - _RIBBON_BEND * lateral, normals + _RIBBON_BEND * lateral], -1).reshape(-1, 3),
    )


def select_triangles(mesh: Mesh, triangle_mask: Array) -> Mesh:
    """Return the triangles of a `mesh` without morphs that are in `triangle_mask`, and the vertices that they use."""
    triangles, is_used = mesh.triangles.compress(triangle_mask, axis=0), np.zeros(len(mesh.vertices), bool)
    is_used[triangles] = True
    return Mesh(
        vertices=mesh.vertices.compress(is_used, axis=0),
        triangles=(np.cumsum(is_used, dtype=np.int32) - 1).take(triangles),
        uvs=mesh.uvs.compress(triangle_mask, axis=0),
        normals=None if mesh.normals is None else mesh.normals.compress(is_used, axis=0),
    )


def extract_submesh(shape: Array, triangles: Array, uvs: Array | float, morphs: Mapping[str, Array]) -> Mesh:
    """Return `triangles` with only the vertices of `shape` that they use. `uvs` are broadcastable to (N, 2)."""
    used_vertices, local_indices = np.unique(triangles, return_inverse=True)
    return Mesh(
        vertices=shape[used_vertices].astype(np.float32),
        triangles=local_indices.reshape(-1, 3).astype(np.int32),
        uvs=np.broadcast_to(uvs, (len(shape), 2))[triangles].astype(np.float32),
        morphs=gather_morphs(morphs, used_vertices),
    )


def gather_morphs(morphs: Mapping[str, Array], vertex_indices: Array) -> dict[str, Array]:
    """Return the offsets of `morphs` at `vertex_indices`, omitting the morphs that are negligible there."""
    gathered = {name: offsets.take(vertex_indices, axis=0) for name, offsets in morphs.items()}
    return {name: offsets for name, offsets in gathered.items() if np.abs(offsets).max(initial=0) > MIN_MORPH_OFFSET_M}


def merge_meshes(meshes: Sequence[Mesh]) -> Mesh:
    """Concatenate `meshes`. A morph that a mesh lacks is zero there. Normals are kept only if every mesh has them."""
    vertex_offsets = np.cumsum([0, *(len(mesh.vertices) for mesh in meshes[:-1])])
    triangles = [mesh.triangles + offset for mesh, offset in zip(meshes, vertex_offsets, strict=True)]
    normals = [mesh.normals for mesh in meshes if mesh.normals is not None]
    return Mesh(
        vertices=np.concatenate([mesh.vertices for mesh in meshes]),
        triangles=np.concatenate(triangles).astype(np.int32),
        uvs=np.concatenate([mesh.uvs for mesh in meshes]),
        normals=np.concatenate(normals) if len(normals) == len(meshes) else None,
        morphs={
            name: np.concatenate([mesh.morphs.get(name, np.zeros_like(mesh.vertices)) for mesh in meshes])
            for name in sorted({name for mesh in meshes for name in mesh.morphs})
        },
    )
