"""Eyeballs and eyelashes."""

from collections.abc import Mapping
from dataclasses import replace

import cv2
import numpy as np

from nirvis.geometry.vectors import normalize_vectors
from nirvis.heads.head import Array, MaterialTextures, MaterialType, Mesh, Part, make_constant_texture
from nirvis.sampling.appearance import MAX_GAZE_DEG

from .eye_textures import EYE_TEXTURE_WIDTH_MM, HIGH_DETAIL_IMAGE_SIZE, generate_eye_textures
from .mesh_builders import build_grid_mesh, build_ribbon_mesh, gather_morphs, merge_meshes
from .pigments import estimate_melanin
from .template import load_template
from .traits import Traits

# Indices into a row of `Template.eye_margins`.
_INNER_CORNER, UPPER_EYELID_CENTER, _OUTER_CORNER, LOWER_EYELID_CENTER = 0, 6, 14, 21
_CONTACT_INDICES = [4, 5, 6, 7, 8, 19, 20, 21, 22, 23]  # where the eyelids rest on the eyeball

_RIM_RING = -2
_MIN_EYELID_THICKNESS_M = 0.001
_PUPIL_LATERAL_OFFSET_M = 0.001  # our estimate; the caruncle fills the inner corner, so the pupil is off its center
_CORNEA_RADIUS_MM, _CORNEA_HEIGHT_MM = 6.4, 1.0
_PIVOT_DEPTH_MM = 13.5  # from the apex of a real cornea to the eye's center of rotation
_GAZE_AXES = {"gaze_left": (0, 0, 1), "gaze_right": (0, 0, -1), "gaze_up": (-1, 0, 0), "gaze_down": (1, 0, 0)}


def generate_eye_parts(traits: Traits, shape: Array, morphs: Mapping[str, Array], image_size: int) -> list[Part]:
    """Return the eyeballs and the eyelashes, fitted to the (N, 3) `shape`. The eyelashes follow `morphs`."""
    eyeballs = merge_meshes([build_eyeball_mesh(center, radius) for center, radius in _fit_eyeballs(shape)])
    sclera_tint = 0.4 * traits.age_fraction + 0.15 * estimate_melanin(traits.skin_rgb)
    eye_textures = generate_eye_textures(traits.iris_rgb, traits.create_rng("eyes"), image_size, sclera_tint)
    lash_textures = MaterialTextures(
        diffuse=make_constant_texture(*np.minimum(traits.hair_rgb, 0.03) * 0.6),
        specular=make_constant_texture(0.05),
        roughness=make_constant_texture(0.6),
    )
    return [
        Part("eyes", MaterialType.EYE, eyeballs, eye_textures),
        Part("lashes", MaterialType.HAIR, _generate_lash_mesh(traits, shape, morphs, image_size), lash_textures),
    ]


def resolve_eyelid_intersections(shape: Array) -> Array:
    """Return a copy of `shape` in which eyelid vertices inside an eyeball are moved radially out of it."""
    eye_ring, shape = load_template().eye_ring, shape.copy()
    outer_vertices, rim_vertices = np.flatnonzero(eye_ring >= 1), np.flatnonzero(eye_ring == _RIM_RING)
    for center, radius in _fit_eyeballs(shape):
        offsets = shape[outer_vertices] - center
        penetration = np.maximum(radius + _MIN_EYELID_THICKNESS_M - np.linalg.norm(offsets, axis=1, keepdims=True), 0)
        shape[outer_vertices] += normalize_vectors(offsets) * penetration
        # The innermost loop is moved onto the eyeball, which closes the gap behind the inner corner.
        rim = rim_vertices[shape[rim_vertices, 0] * center[0] > 0]
        shape[rim] = center + radius * normalize_vectors(shape[rim] - center)
    return shape


def _fit_eyeballs(shape: Array) -> list[tuple[Array, float]]:
    """Return the center and the radius of each eyeball, in metres."""
    template, spheres = load_template(), []
    for margin, helper in zip(shape[template.eye_margins], shape[template.eye_helpers], strict=True):
        x = margin[[_INNER_CORNER, _OUTER_CORNER, UPPER_EYELID_CENTER, LOWER_EYELID_CENTER], 0].mean()
        x += np.sign(x) * _PUPIL_LATERAL_OFFSET_M
        # With this offset the upper eyelid covers the top of the iris, and the lower eyelid is tangent to it.
        z = margin[[UPPER_EYELID_CENTER, LOWER_EYELID_CENTER], 2].mean() + 0.001
        center = np.array([x, helper[:, 1].mean(), z])
        distances = np.linalg.norm(margin[_CONTACT_INDICES] - center, axis=1)
        spheres.append((center, float(distances.mean() + distances.min()) / 2 - 0.0015))
    return spheres


def build_eyeball_mesh(center: Array, radius: float) -> Mesh:
    """Return the front of an eyeball that faces -Y, with a cornea and gaze morphs. Lengths are metres."""
    cornea_angles = np.arcsin(np.array([0, 0.3, 0.6, 0.85, 1.05]) * _CORNEA_RADIUS_MM / 1000 / radius)
    cornea = slice(len(cornea_angles))
    polar_angles = np.concatenate([cornea_angles, [0.7, 1, 1.35, 1.9]])
    azimuth, polar = np.meshgrid(np.linspace(0, 2 * np.pi, 16, endpoint=False), polar_angles)
    points = radius * np.stack([np.sin(polar) * np.cos(azimuth), -np.cos(polar), np.sin(polar) * np.sin(azimuth)], -1)
    cornea_profile = np.maximum(1 - (radius * np.sin(polar[cornea]) * 1000 / _CORNEA_RADIUS_MM) ** 2, 0)
    points[cornea, :, 1] -= _CORNEA_HEIGHT_MM / 1000 * cornea_profile
    points[0] = points[0, 0]
    uvs = 0.5 + np.clip(points[..., [0, 2]] * 1000 / EYE_TEXTURE_WIDTH_MM, -0.5, 0.5)
    if center[0] < 0:
        uvs[..., 0] = 1 - uvs[..., 0]  # U increases toward the temple in both eyes
    mesh = build_grid_mesh(points, uvs, closed=True)
    # Welding the first ring into one vertex gives the pole a smooth normal, which the highlight needs.
    triangles = np.where(mesh.triangles < points.shape[1], 0, mesh.triangles)
    # An eyeball that fills the eyelids' corners is larger than a real one, so a smaller angle moves its pupil as far.
    angle = np.arcsin(np.sin(np.radians(MAX_GAZE_DEG)) * _PIVOT_DEPTH_MM / (1000 * radius + _CORNEA_HEIGHT_MM))
    morphs = {}
    for name, axis in _GAZE_AXES.items():
        rotation = cv2.Rodrigues(angle * np.array(axis))[0]
        morphs[name] = (mesh.vertices @ rotation.T - mesh.vertices).astype(np.float32)
    return replace(mesh, vertices=(mesh.vertices + center).astype(np.float32), triangles=triangles, morphs=morphs)


def _generate_lash_mesh(traits: Traits, shape: Array, morphs: Mapping[str, Array], image_size: int) -> Mesh:
    """Return one ribbon per eyelash. Each takes its morphs from the nearest vertex of the eyelid margin."""
    rng, upper_count = traits.create_rng("lashes"), 30 if image_size < HIGH_DETAIL_IMAGE_SIZE else 90
    length = (rng.uniform(4.5, 7) + 2.5 * traits.make_up) / 1000
    width = rng.uniform(0.7, 1.2) * (1 + 0.7 * traits.make_up) * 0.016 / upper_count
    t = np.array([0, 0.55, 1])[:, None]
    eyelids = [(slice(4, 13), 1, 1.0), (slice(16, 24), -1, 0.5)]  # (range of the margin, sign of z, relative size)
    if image_size < HIGH_DETAIL_IMAGE_SIZE:
        eyelids = eyelids[:1]  # lower lashes would alias into dots, and the painted lash line stands for them
    meshes = []
    for side, margin in zip((-1, 1), load_template().eye_margins, strict=True):
        for margin_range, z_sign, scale in eyelids:
            count, vertices = round(upper_count * scale), margin[margin_range]
            points = shape[vertices]
            order = np.argsort(points[:, 0])
            root_indices = np.interp(np.linspace(points[0, 0], points[-1, 0], count), points[order, 0], order)
            roots = np.stack([np.interp(root_indices, np.arange(len(points)), axis) for axis in points.T], -1)
            direction_x = (roots[:, 0] - shape[margin[UPPER_EYELID_CENTER], 0]) * 35 + 0.15 * side
            directions = np.stack(np.broadcast_arrays(direction_x, -1, 0.3 * z_sign - 0.25), -1)
            directions = normalize_vectors(directions + rng.normal(0, 0.13, roots.shape))
            lengths = length * scale**0.7 * rng.uniform(0.65, 1.1, (count, 1, 1))
            curvature = np.array([0, 0.15, 0.5 * z_sign])
            strands = roots[:, None] + lengths * (directions[:, None] * t + curvature * t**2)
            facing = np.array([0, -0.5, z_sign])
            mesh = build_ribbon_mesh(strands, facing, np.full(count, width * scale), rng.random(count))
            parent_vertices = np.repeat(vertices[root_indices.round().astype(int)], 2 * len(t))
            meshes.append(replace(mesh, normals=None, morphs=gather_morphs(morphs, parent_vertices)))
    return merge_meshes(meshes)
