"""Caps, hats and head wraps, and the hair under them. Lengths are mm until the meshes are built."""

from dataclasses import replace

import numpy as np

from nirvis.geometry.falloff import smoothstep
from nirvis.geometry.vectors import normalize_vectors
from nirvis.heads.head import Array, MaterialTextures, Mesh

from .coordinates import get_vertex_coordinates
from .fabrics import generate_fabric_textures, make_fabric_textures
from .mesh_builders import build_grid_mesh, merge_meshes, select_triangles
from .skull import SkullSurface
from .traits import Traits

_COLUMN_COUNT = 36
_AZIMUTHS = np.linspace(-np.pi, np.pi, _COLUMN_COUNT, endpoint=False)  # 0 is the front
_FRONT_EDGE_Z_MM = (36, 54)
_HAIR_HEIGHT_MM = 2.5  # above the skull, under headwear
# Each ring of a crown is (fraction of the angle from the top to the edge, height above the skull in mm).
_CAP_RINGS = ((0, 12), (0.15, 12), (0.3, 13), (0.45, 14), (0.6, 14), (0.75, 11), (0.88, 8), (1, 6), (1, 3))
_BEANIE_RINGS = ((0, 30), (0.15, 28), (0.3, 22), (0.45, 14), (0.6, 9), (0.69, 8), (0.71, 13), (0.85, 13), (0.98, 12),
                 (1.01, 9), (1, 3))  # fmt: skip
_BRIMMED_RINGS = ((0, 12), (0.2, 17), (0.38, 32), (0.46, 32), (0.6, 19), (0.8, 10), (0.98, 7), (1, 7), (1, 3))
_WRAP_RINGS = tuple((t, 7 + 20 * np.sin(np.pi * (0.25 + 0.75 * t)) ** 0.7) for t in np.linspace(0, 0.999, 16))
_BEANIE_PROBABILITY = 0.6


class HeadwearFit:
    """The region of the skull that headwear covers: a cone around an axis that leans backward.

    Its edge crosses the forehead above the brows, and passes above the ears.
    """

    def __init__(self, traits: Traits, shape: Array, skull: SkullSurface) -> None:
        self._skull, ear_mask = skull, get_vertex_coordinates().ear_mask
        front_z = traits.create_rng("headwear").uniform(*_FRONT_EDGE_Z_MM)
        ear_top_z = shape[: len(ear_mask)][ear_mask > 0.5, 2].max() * 1000
        self._edge_angle = np.arctan2(skull.half_width, ear_top_z + 4 - skull.center[2])
        tilt = self._edge_angle - np.arctan2(skull.center[1] + 12, front_z - skull.center[2])
        self.up = np.array([0, np.sin(tilt), np.cos(tilt)], np.float32)
        self.forward = np.array([0, -np.cos(tilt), np.sin(tilt)], np.float32)
        self.outward = np.outer(np.sin(_AZIMUTHS), (1, 0, 0)) + np.outer(np.cos(_AZIMUTHS), self.forward)

    def compute_crown(self, rings: tuple[tuple[float, float], ...], relief: Array | float = 0) -> Array:
        """Return the (rings, columns, 3) grid of a crown, with `relief` added to the heights of `rings`."""
        fractions, heights = np.transpose(rings)[..., None]
        angles = fractions[..., None] * self._edge_angle
        directions = np.cos(angles) * self.up + np.sin(angles) * self.outward
        points = self._skull.center + 100 * directions
        return points + directions * (heights + relief - self._skull.query_points(points)[1])[..., None]

    def flatten_hair(self, hair: Mesh) -> Mesh | None:
        """Return the part of `hair` below the edge, pressed to the skull near the edge. None if there is none."""
        radial, heights = self._skull.query_points(hair.vertices * 1000)
        below_edge_mm = (np.cos(self._edge_angle) - radial @ self.up).astype(np.float32) * 95
        max_heights = _HAIR_HEIGHT_MM + np.square(np.maximum(below_edge_mm - 8, 0)) / 30
        vertices = hair.vertices - radial * (np.maximum(heights - max_heights, 0) / 1000)[:, None]
        is_exposed = (below_edge_mm > -3).take(hair.triangles.T).any(axis=0)
        return select_triangles(replace(hair, vertices=vertices), is_exposed) if is_exposed.any() else None


def generate_cap(traits: Traits, fit: HeadwearFit) -> tuple[Mesh, MaterialTextures]:
    """Return a baseball cap, with a patch on the front of some."""
    rng = traits.create_rng("cap")
    front_panel = np.outer([0, 0, 0.3, 0.8, 1, 0.6, 0.2, 0, 0], np.maximum(np.cos(_AZIMUTHS), 0)) * rng.uniform(2, 14)
    crown = fit.compute_crown(_CAP_RINGS, front_panel)
    is_front = np.abs(_AZIMUTHS) < np.radians(75)
    edge, across = crown[-2, is_front], _AZIMUTHS[is_front] / np.radians(70)
    tip_y = edge[:, 1].min() - rng.uniform(58, 72) * np.sqrt(np.maximum(1 - across**6, 0)) + 45 * across**2
    lengths = np.maximum(edge[:, 1] - tip_y, 2) * (np.abs(across) < 0.99) + 1
    drops = lengths * (rng.uniform(-0.08, 0.12) + rng.uniform(0.05, 0.3) * across**2)
    reach = np.stack([-0.06 * edge[:, 0], -lengths, -drops], -1)
    visor = edge + np.array([0, 0.5, 0.98, 1, 0.98, 0])[:, None, None] * reach
    visor[..., 2] += np.array([3, 3, 3, 1.5, 0, 0])[:, None]
    albedo = np.full((16, 32), 0.8)
    albedo[:, 2::5] = 0.65  # seams
    if rng.random() < 0.5:
        albedo[8:11, 14:19] = rng.uniform(0.05, 0.6, (3, 5))
    meshes = [_build_crown_mesh(crown), build_grid_mesh(visor / 1000, np.array([0.3, 0.03]))]
    return merge_meshes(meshes), make_fabric_textures(albedo)


def generate_hat(traits: Traits, fit: HeadwearFit) -> tuple[Mesh, MaterialTextures]:
    """Return a ribbed beanie with a cuff, or a hat with a brim and a band."""
    rng = traits.create_rng("hat")
    if rng.random() < _BEANIE_PROBABILITY:
        slouch = rng.uniform(-14, 12) * np.linspace(1, -1.5, len(_BEANIE_RINGS)).clip(0)[:, None]
        stripes = 1 - (rng.random() < 0.3) * 0.6 * (np.arange(16)[:, None] % 4 < 2)
        albedo = stripes * (0.8 - 0.2 * (np.arange(64) % 2))
        return _build_crown_mesh(fit.compute_crown(_BEANIE_RINGS, slouch)), make_fabric_textures(albedo)
    crown = fit.compute_crown(_BRIMMED_RINGS)
    droop = rng.uniform(-0.1, 0.35) + rng.uniform(0, 0.25) * np.cos(2 * _AZIMUTHS)
    reach = normalize_vectors(fit.outward - droop[:, None] * fit.up) * rng.uniform(38, 65)
    brim = crown[-2] + np.array([0, 0.98, 1, 0.98, 0])[:, None, None] * reach
    brim += np.array([3, 3, 1.5, 0, 0])[:, None, None] * fit.up
    albedo = np.full((16, 1), 0.8)
    albedo[10:13] = rng.uniform(0.1, 0.8)
    meshes = [_build_crown_mesh(crown), build_grid_mesh(brim / 1000, np.array([0.5, 0.97]), closed=True)]
    return merge_meshes(meshes), make_fabric_textures(albedo)


def generate_head_wrap(traits: Traits, fit: HeadwearFit) -> tuple[Mesh, MaterialTextures]:
    """Return a cloth that is wound around the head, with folds that meet above the forehead."""
    rng = traits.create_rng("head wrap")
    fractions, heights = np.transpose(_WRAP_RINGS)[..., None]
    folds = np.sin(2 * np.pi * (4.5 * fractions + 1.6 * np.exp(-np.abs(_AZIMUTHS - rng.normal(0, 0.15)))))
    relief = (heights - 7) * (rng.uniform(-0.5, 0.3) + 0.2 * folds * smoothstep(fractions, 0, 0.3))
    crown = fit.compute_crown((*_WRAP_RINGS, (1, 3)), np.pad(relief, ((0, 1), (0, 0))))
    return _build_crown_mesh(crown), generate_fabric_textures(rng)


def _build_crown_mesh(crown: Array) -> Mesh:
    """U runs around the head, with the front at 0.5, and V from the edge to the top."""
    crown = np.concatenate([crown, crown[:, :1]], 1)
    crown[0] = crown[0].mean(axis=0)
    uvs = np.stack(np.meshgrid(np.linspace(0, 1, _COLUMN_COUNT + 1), np.linspace(1, 0, len(crown))), -1)
    return build_grid_mesh(crown / 1000, uvs)
