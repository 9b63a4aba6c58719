"""Curls, and hair that is a solid shape rather than strands: afros, locks, cornrows and tied hair. Lengths are mm."""

from dataclasses import replace

import numpy as np

from nirvis.geometry.falloff import smoothstep
from nirvis.geometry.vectors import normalize_vectors
from nirvis.heads.head import Array, Mesh

from .hair_density import CORNROW_COUNT, compute_scalp_density, to_template_coordinates
from .mesh_builders import (
    build_grid_mesh,
    build_ribbon_mesh,
    compute_cross_products,
    merge_meshes,
    select_triangles,
    sweep_polygon,
)
from .skull import SkullSurface
from .traits import Traits

_AFRO_GRID_SHAPE = (20, 40)
# (y, z, diameter) from the knot to the tip
_PONYTAIL_MM = ((-8, 0, 45), (12, 0, 24), (32, -14, 36), (42, -55, 46), (42, -120, 40), (48, -180, 22), (52, -215, 1))


def build_curl_mesh(centers: Array, facing: Array, radius_mm: float, detail: float, rng: np.random.Generator) -> Mesh:
    """Return a curved ribbon around each of the (n, 3) `centers`, which rises from a surface with normals `facing`."""
    count = len(centers)
    axes = normalize_vectors(facing + rng.normal(0, 0.35, (count, 3)))
    first = normalize_vectors(compute_cross_products(axes, rng.normal(size=(count, 3))))
    second, radii = compute_cross_products(axes, first), radius_mm * rng.uniform(0.6, 1.3, (count, 1, 1))
    angles = np.linspace(0, 4.4, 7 if detail > 1.5 else 4)[:, None]
    arcs = np.cos(angles) * first[:, None] + np.sin(angles) * second[:, None] + 0.15 * angles * facing[:, None]
    widths = radii.ravel() * 0.65 / detail**0.7
    return build_ribbon_mesh((centers[:, None] + radii * arcs) / 1000, axes[:, None], widths / 1000, rng.random(count))


def build_lock_mesh(strands: Array, facing: Array, diameter_mm: float, rng: np.random.Generator) -> Mesh:
    """Return a tube of uneven width along each of the (n, P, 3) `strands`."""
    diameters = diameter_mm * rng.uniform(0.8, 1.25, strands.shape[:2])
    diameters[:, -1] *= 0.5
    uvs = np.stack(np.broadcast_arrays(rng.random(strands.shape[:2]), np.linspace(0.9, 0.1, strands.shape[1])), -1)
    grids = sweep_polygon(strands, facing, diameters, diameters, sides=4)
    return build_grid_mesh(grids / 1000, uvs[:, :, None], normalize_vectors(grids - strands[:, :, None]), closed=True)


def build_bun_mesh(skull: SkullSurface, position: Array, rng: np.random.Generator) -> Mesh:
    """Return a knot of hair on the skull, in the direction of `position`."""
    radial, heights = skull.query_points(position[None])
    radius, polar = rng.uniform(28, 42), np.linspace(0.001, np.pi - 0.001, 7)
    path = position + radial * (radius * (0.55 + 0.75 * np.cos(polar)) - heights)[:, None]
    diameters = 2 * radius * np.sin(polar)
    grid = sweep_polygon(path, np.array([1.0, 0, 0]), diameters, diameters, sides=12)
    uvs = np.stack(np.broadcast_arrays(polar[:, None] / 8 + np.arange(12) / 60, 0.5), -1)
    return build_grid_mesh(grid / 1000, uvs, normalize_vectors(grid - path[3]), closed=True)


def build_ponytail_mesh(skull: SkullSurface, position: Array, rng: np.random.Generator) -> Mesh:
    """Return a tail that hangs from the skull, in the direction of `position`."""
    radial, heights = skull.query_points(position[None])
    y, z, diameters = np.transpose(_PONYTAIL_MM) * np.array([1, rng.uniform(0.6, 1.3), rng.uniform(0.8, 1.3)])[:, None]
    path = position - radial * heights + np.stack([0 * y, y, z], -1)
    grid = sweep_polygon(path, np.array([1.0, 0, 0]), diameters, diameters, sides=8)
    uvs = np.stack(np.meshgrid(np.linspace(0, 1, 8), np.linspace(0.7, 0, len(path))), -1)
    return build_grid_mesh(grid / 1000, uvs, normalize_vectors(grid - path[:, None]), closed=True)


def generate_afro_mesh(traits: Traits, skull: SkullSurface, detail: float) -> Mesh:
    """Return a rounded shell that rises from the hairline, covered with small curls."""
    rng, (row_count, column_count) = traits.create_rng("afro"), _AFRO_GRID_SHAPE
    max_height = (rng.uniform(7, 22) if traits.is_male else rng.uniform(16, 48)) * traits.hair_volume
    # Each column is a meridian from the top of the head to the hairline.
    azimuths = np.linspace(-np.pi, np.pi, column_count, endpoint=False)
    outward = np.stack([np.sin(azimuths), -np.cos(azimuths), 0 * azimuths], -1)

    def compute_directions(polar: Array) -> Array:
        return np.sin(polar)[..., None] * outward + np.cos(polar)[..., None] * (0, 0, 1)

    steps = np.linspace(0.3, 2.4, 48)[:, None]
    density = compute_scalp_density(to_template_coordinates(compute_directions(steps)), replace(traits, balding=0))
    hairline = steps[np.argmin(density > 0.5, axis=0), 0]
    polar = np.sin(np.linspace(0, np.pi / 2, row_count))[:, None] * hairline
    directions, margins_mm = compute_directions(polar), (hairline - polar) * 95
    heights = max_height * (0.6 + 0.4 * smoothstep(directions[..., 2], -0.2, 0.7))
    heights = heights * (1 - np.exp(-margins_mm / (4 + 0.55 * max_height))) * rng.uniform(0.93, 1.07, polar.shape) - 1
    heights[0] = heights[0].mean()
    points = skull.center + 100 * directions
    shell = points + directions * (heights - skull.query_points(points)[1])[..., None]
    uvs = np.stack([rng.random(polar.shape), np.full(polar.shape, 0.8)], -1)

    count = round(1300 * detail**1.5)
    weights = (
        np.gradient(polar, axis=0) * np.sin(polar) * (1.1 - smoothstep(directions[..., 1], 0, 0.7)) * (heights > 0)
    )
    indices = np.searchsorted(weights.cumsum(), rng.random(count) * weights.sum())
    facing, jitter = directions.reshape(-1, 3)[indices], rng.normal(0, 5, (count, 3))
    jitter *= smoothstep(margins_mm.ravel()[indices], -4, 12)[:, None]
    centers = shell.reshape(-1, 3)[indices] + jitter - facing * np.sum(jitter * facing, 1, keepdims=True)
    curls = build_curl_mesh(centers, facing, (2.2 + 0.04 * max_height) / detail**0.3, detail, rng)
    return merge_meshes([build_grid_mesh(shell / 1000, uvs, directions, closed=True), curls])


def generate_cornrow_mesh(traits: Traits, skull: SkullSurface) -> Mesh:
    """Return braids that run along the scalp, from the hairline to the nape."""
    rng, step_count = traits.create_rng("cornrows"), 30
    lateral = np.linspace(-1, 1, CORNROW_COUNT)[:, None] * 1.6
    polar = np.linspace(0.2, 2.9, step_count)
    # The braids are meridians of a sphere whose axis runs from the nose to the nape.
    x, z, y = np.sin(polar) * np.sin(lateral), np.sin(polar) * np.cos(lateral), -np.cos(polar) + 0 * lateral
    directions = np.stack([x, 0.9 * y + 0.436 * z, 0.9 * z - 0.436 * y], -1)
    points = skull.center + 100 * directions
    paths = points + directions * (1.5 - skull.query_points(points)[1])[..., None]
    density = compute_scalp_density(to_template_coordinates(directions), traits)
    diameters = 10 * np.sqrt(density) * np.sin(polar) ** 0.7 * (1 + 0.15 * (-1) ** np.arange(step_count)) + 0.01
    grids = sweep_polygon(paths, directions, 1.3 * diameters, diameters, sides=4)
    uvs = np.stack([rng.random(density.shape), np.full(density.shape, 0.5)], -1)[:, :, None]
    mesh = build_grid_mesh(grids / 1000, uvs, closed=True)
    return select_triangles(mesh, np.repeat(density.ravel(), 4)[mesh.triangles].max(axis=1) > 0.3)
