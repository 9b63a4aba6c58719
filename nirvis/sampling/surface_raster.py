"""The surface that each pixel of a camera shows, for the masks and the ground-truth passes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nirvis.geometry.raster import Raster, rasterize_triangles
from nirvis.geometry.uv import sample_texture
from nirvis.heads.head import Array, Part
from nirvis.optics.camera import PinholeCamera

from .appearance import Appearance, apply_morphs

_MIN_DEPTH_M, _MIN_OPACITY = 0.005, 0.5


@dataclass(frozen=True, eq=False)
class SurfaceRaster:
    """The nearest opaque triangle at each pixel's center. The M triangles are those of all parts, in their order."""

    raster: Raster  # with perspective-correct weights
    vertices: Array  # (N, 3) with the morphs applied
    triangles: Array  # (M, 3)
    part_indices: Array  # (M,)
    uvs: Array  # (M, 3, 2)


def rasterize_parts(parts: Sequence[Part], appearance: Appearance, camera: PinholeCamera) -> SurfaceRaster:
    """Rasterize `parts` into the image of `camera`, without its distortion. Mostly transparent texels are holes."""
    meshes = [part.mesh for part in parts]
    vertices = np.concatenate([apply_morphs(mesh.vertices, mesh.morphs, appearance) for mesh in meshes])
    vertex_starts = np.cumsum([0, *(len(mesh.vertices) for mesh in meshes[:-1])])
    triangles = np.concatenate([mesh.triangles + start for mesh, start in zip(meshes, vertex_starts, strict=True)])
    part_indices = np.repeat(np.arange(len(parts)), [len(mesh.triangles) for mesh in meshes])
    uvs, depths = np.concatenate([mesh.uvs for mesh in meshes]), camera.compute_depth(vertices)
    is_in_front = depths > _MIN_DEPTH_M
    pixels = np.zeros((len(vertices), 2), np.float32)
    pixels[is_in_front] = camera.project_points(vertices[is_in_front]) + 0.5
    corners_px = pixels[triangles] * is_in_front[triangles].all(axis=1)[:, None, None]  # the others get no area
    inverse_depths = (1 / np.maximum(depths, _MIN_DEPTH_M))[triangles]

    def correct_perspective(triangle_indices: Array, weights: Array) -> Array:
        weights = weights * inverse_depths[triangle_indices]
        return weights / weights.sum(axis=1, keepdims=True)

    def select_opaque(triangle_indices: Array, u: Array, v: Array) -> Array:
        is_opaque, fragment_parts = np.ones(len(u), bool), part_indices[triangle_indices]
        for index, part in enumerate(parts):
            if part.textures.opacity is not None:
                selected = np.flatnonzero(fragment_parts == index)
                weights = np.column_stack([1 - u[selected] - v[selected], u[selected], v[selected]])
                weights = correct_perspective(triangle_indices[selected], weights)
                fragment_uvs = np.einsum("kc,kcd->kd", weights, uvs[triangle_indices[selected]])
                is_opaque[selected] = sample_texture(part.textures.opacity, fragment_uvs) >= _MIN_OPACITY
        return is_opaque

    raster = rasterize_triangles(corners_px, camera.shape, inverse_depths, select_opaque)
    weights = correct_perspective(raster.triangle_indices, raster.barycentric_weights)
    return SurfaceRaster(
        Raster(raster.coverage_mask, raster.triangle_indices, weights), vertices, triangles, part_indices, uvs
    )
