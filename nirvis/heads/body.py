"""A clothed mannequin below an imported head, so that a person in a whole frame does not end at the shoulders."""

import colorsys
import zlib
from dataclasses import replace

import numpy as np

from .face import compute_skin_tone
from .head import Array, Head, MaterialTextures, MaterialType, Mesh, Part, make_constant_texture
from .procedural.mesh_builders import build_grid_mesh, merge_meshes

# Cross-sections of an adult, our own estimates: Z from the eyes, half-width, half-depth, and Y from the neck's axis.
_TORSO = np.array([
    (-0.155, 0.062, 0.062, 0), (-0.175, 0.095, 0.072, 0.005), (-0.2, 0.165, 0.085, 0.01), (-0.225, 0.205, 0.098, 0.01),
    (-0.28, 0.205, 0.115, 0), (-0.36, 0.18, 0.122, -0.005), (-0.5, 0.162, 0.115, 0), (-0.62, 0.165, 0.112, 0),
    (-0.78, 0.185, 0.118, 0.005), (-0.8, 0.12, 0.07, 0.005),
])  # fmt: skip
_ARM = np.array([
    (-0.22, 0.005, 0.02, 0.01), (-0.25, 0.035, 0.05, 0.01), (-0.32, 0.048, 0.056, 0.01), (-0.52, 0.042, 0.045, 0.02),
    (-0.76, 0.028, 0.032, -0.02), (-0.84, 0.012, 0.04, -0.03),
])  # fmt: skip
_LEG = np.array([
    (-0.7, 0.08, 0.085, 0), (-0.82, 0.088, 0.095, 0), (-1.1, 0.062, 0.066, 0), (-1.22, 0.062, 0.068, 0.01),
    (-1.48, 0.045, 0.05, 0.015), (-1.53, 0.05, 0.12, -0.045), (-1.57, 0.05, 0.13, -0.05),
])  # fmt: skip
_NECK = np.array([(-0.03, 0.04, 0.04, 0), (-0.09, 0.05, 0.05, 0), (-0.17, 0.055, 0.055, 0)])
_ARM_X_M, _LEG_X_M, _DEFAULT_NECK_CENTER = 0.205, 0.09, np.array([0, 0.08])
_NECK_Z_M = (-0.165, -0.14)  # below the chin and above the shoulders
_MAX_TORSO_END_Z_M = -0.45  # a head that reaches below this has a torso of its own
_MAX_LEGS_END_Z_M = -1.2
_RING_SPACING_M, _CLEARANCE_M, _OVERLAP_M = 0.015, 0.005, 0.05
_ANGLES = np.linspace(0, 2 * np.pi, 40, endpoint=False)
_DIRECTIONS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])


def add_body(head: Head) -> Head:
    """Return `head` with the neck, torso and limbs that it lacks. The torso encloses the shoulders of a bust."""
    solid_types = (MaterialType.SKIN, MaterialType.CLOTHES)
    vertices = np.concatenate(
        [head.landmarks, *(part.mesh.vertices for part in head.parts if part.material_type in solid_types)]
    )
    end_z = float(vertices[:, 2].min())
    if end_z < _MAX_LEGS_END_Z_M:
        return head
    neck = vertices[(vertices[:, 2] > _NECK_Z_M[0]) & (vertices[:, 2] < _NECK_Z_M[1]), :2]
    has_neck = end_z < _NECK_Z_M[0] and len(neck) > 0
    center = (neck.min(axis=0) + neck.max(axis=0)) / 2 if has_neck else _DEFAULT_NECK_CENTER
    rng = np.random.default_rng(zlib.crc32(head.landmarks.tobytes()))
    trousers = _make_fabric(rng, max_value=0.12)
    parts = [Part("body legs", MaterialType.CLOTHES, _build_limbs(_LEG, center, _LEG_X_M), trousers)]
    if end_z > _MAX_TORSO_END_Z_M:
        torso = merge_meshes(
            [_build_tube(_TORSO, center, enclosed_points=vertices), _build_limbs(_ARM, center, _ARM_X_M)]
        )
        parts.append(Part("body torso", MaterialType.CLOTHES, torso, _make_fabric(rng, max_value=0.5)))
    else:
        hips = _build_tube(_TORSO, center, top_z=min(end_z + _OVERLAP_M, _TORSO[0, 0]))
        parts.append(Part("body hips", MaterialType.CLOTHES, hips, trousers))
    if not has_neck:
        skin = MaterialTextures(make_constant_texture(*compute_skin_tone(head)))
        parts.append(Part("body neck", MaterialType.SKIN, _build_tube(_NECK, center), skin))
    return replace(head, parts=(*head.parts, *parts))


def _build_limbs(sections: Array, center: Array, x: float) -> Mesh:
    return merge_meshes([_build_tube(sections, center + np.array([side * x, 0])) for side in (-1, 1)])


def _build_tube(sections: Array, center: Array, top_z: float = 0, enclosed_points: Array | None = None) -> Mesh:
    """Return a closed tube through elliptic `sections` below `top_z`, widened to contain `enclosed_points`."""
    heights, bottom_z = sections[:, 0], sections[-1, 0]
    top_z = max(min(top_z, heights[0]), bottom_z + _OVERLAP_M)
    ring_heights = np.linspace(top_z, bottom_z, int((top_z - bottom_z) / _RING_SPACING_M) + 2)
    rings = []
    for z in ring_heights:
        half_width, half_depth, y = (np.interp(-z, -heights, column) for column in sections[:, 1:].T)
        # The distance of the outline's tangent in each direction. The maximum for two shapes is their convex hull.
        support = np.hypot(*(_DIRECTIONS * (half_width, half_depth)).T) + _DIRECTIONS @ (center + np.array([0, y]))
        if enclosed_points is not None:
            nearby = enclosed_points[np.abs(enclosed_points[:, 2] - z + _RING_SPACING_M / 2) < _RING_SPACING_M, :2]
            support = np.maximum(support, (nearby @ _DIRECTIONS.T).max(axis=0, initial=-np.inf) + _CLEARANCE_M)
        corners = _intersect_tangents(support)
        rings.append(np.column_stack([corners, np.full(len(corners), z)]))
    caps = [np.broadcast_to(ring.mean(axis=0), ring.shape) for ring in (rings[0], rings[-1])]
    return build_grid_mesh(np.array([caps[0], *rings, caps[1]]), closed=True)


def _intersect_tangents(support: Array) -> Array:
    """Return the (K, 2) corners of the polygon whose edges have the normals `_DIRECTIONS` and distances `support`."""
    matrices = np.stack([_DIRECTIONS, np.roll(_DIRECTIONS, -1, axis=0)], axis=1)
    return np.linalg.solve(matrices, np.column_stack([support, np.roll(support, -1)])[..., None])[..., 0]


def _make_fabric(rng: np.random.Generator, max_value: float) -> MaterialTextures:
    color = colorsys.hsv_to_rgb(rng.random(), rng.uniform(0, 0.6), rng.uniform(0.02, max_value))
    return MaterialTextures(make_constant_texture(*color), make_constant_texture(0.05), make_constant_texture(0.85))
