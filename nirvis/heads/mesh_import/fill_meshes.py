"""Meshes that fill empty eye sockets and hollow mouths, through which the background would be visible."""

import numpy as np

from nirvis.geometry.raster import rasterize_front_view
from nirvis.heads.head import Array, MaterialTextures, MaterialType, Mesh, Part, make_constant_texture
from nirvis.heads.procedural.eyes import build_eyeball_mesh, generate_eye_textures
from nirvis.sampling.seeds import create_rng

from .report import ImportReport

BROWN_IRIS_ALBEDO = (0.09, 0.045, 0.02)
DEPTH_PIXEL_M = 0.0005
_EYE_RADIUS_M = 0.0135
_MIN_SOCKET_AREA_M2 = 12e-6
_MOUTH_RIM_VERTEX_COUNT = 12


def build_fill_meshes(parts: list[Part], landmarks: Array, report: ImportReport) -> list[Part]:
    """Return the eyeballs and the mouth interior that `parts` lack."""
    occluder_types = (MaterialType.SKIN, MaterialType.EYE, MaterialType.TEETH)
    meshes = [part.mesh for part in parts if part.material_type in occluder_types]
    eye_textures = generate_eye_textures(BROWN_IRIS_ALBEDO, create_rng(0, "eyes"), 256)
    fill_parts = [
        Part(f"added {side} eye", MaterialType.EYE, build_eyeball_mesh(centre, _EYE_RADIUS_M), eye_textures)
        for side, landmark in zip(("right", "left"), landmarks[:2], strict=True)
        if (centre := fit_eyeball_centre(meshes, landmark)) is not None
    ]
    if fill_parts:
        report.notes.append("Eyes: brown eyeballs were added, because the sockets were empty or had no colour.")
    mouth_centre = landmarks[3:].mean(axis=0)
    x, z, depth = render_depth_patch(meshes, mouth_centre, 0.015)
    if np.count_nonzero((depth > 0.07) & (np.abs(z) < 0.012) & (np.abs(x) < 0.012)) > 8:
        fill_parts.append(_build_mouth_interior(mouth_centre, float(np.linalg.norm(landmarks[4] - landmarks[3]))))
        report.notes.append("Mouth: open and hollow, so a dark interior was added.")
    return fill_parts


def render_depth_patch(meshes: list[Mesh], centre: Array, half_size: float) -> tuple[Array, Array, Array]:
    """Return front-view images of X, Z and Y relative to `centre`. Y is infinite where there is no surface."""
    coordinates = np.arange(round(2 * half_size / DEPTH_PIXEL_M)) * DEPTH_PIXEL_M + DEPTH_PIXEL_M / 2 - half_size
    x, z = np.meshgrid(coordinates, -coordinates)
    depth = np.full(x.shape, np.inf)
    for mesh in meshes:
        vertices = mesh.vertices - centre
        near_mask = np.abs(vertices[:, ::2]).max(axis=1) < half_size + 0.03
        triangles = mesh.triangles[near_mask[mesh.triangles[:, 0]]]
        raster = rasterize_front_view(
            vertices, triangles, (-half_size, half_size, -half_size, half_size), DEPTH_PIXEL_M
        )
        mesh_depth = raster.interpolate_attributes(vertices[triangles[raster.triangle_indices]])[:, 1]
        depth[raster.coverage_mask] = np.minimum(depth[raster.coverage_mask], mesh_depth)
    return x, z, depth


def fit_eyeball_centre(meshes: list[Mesh], landmark: Array) -> Array | None:
    """Return the centre of an eyeball just behind the lids, or None if the socket is not empty."""
    x, z, depth = render_depth_patch(meshes, landmark, 0.016)
    # The surface of an eye, open or closed, is in front of its landmark, which is midway between its corners.
    socket_mask = (depth > 0.003) & (np.hypot(x / 0.008, z / 0.008) < 1)
    if socket_mask.sum() * DEPTH_PIXEL_M**2 < _MIN_SOCKET_AREA_M2:
        return None
    centre_z = float(z[socket_mask].mean()) + 0.0009
    sphere_heights = np.sqrt(np.maximum(_EYE_RADIUS_M**2 - x**2 - (z - centre_z) ** 2, 0))
    lid_mask = (depth < 0) & (sphere_heights > 0.006)
    centre_y = (
        np.percentile((depth + sphere_heights)[lid_mask], 97) + 0.0006 if lid_mask.any() else _EYE_RADIUS_M - 0.003
    )
    return landmark + np.array([0, centre_y, centre_z])


def _build_mouth_interior(centre: Array, width: float) -> Part:
    """Return a dark, shallow cone behind the lips."""
    count = _MOUTH_RIM_VERTEX_COUNT
    angles = np.arange(count) * 2 * np.pi / count
    rim = np.stack([0.55 * width * np.cos(angles), np.full(count, 0.009), 0.02 * np.sin(angles)], axis=1)
    vertices = (centre + np.vstack([rim, (0, 0.03, 0)])).astype(np.float32)
    triangles = np.array([(index, (index + 1) % count, count) for index in range(count)], np.int32)
    mesh = Mesh(vertices, triangles, np.full((count, 3, 2), 0.5, np.float32))
    textures = MaterialTextures(make_constant_texture(0.03, 0.008, 0.008), make_constant_texture(0.0))
    return Part("added mouth", MaterialType.TEETH, mesh, textures)
