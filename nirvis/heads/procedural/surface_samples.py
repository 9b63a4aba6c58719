"""Points on the template's skin that follow any shape, and the convex hull over which fabric is draped."""

import functools
from dataclasses import fields
from typing import NamedTuple

import numpy as np

from nirvis.geometry.vectors import compute_area_vectors, normalize_vectors
from nirvis.heads.head import Array

from .coordinates import TemplateCoordinates, get_vertex_coordinates
from .template import load_template

_HULL_PLANE_COUNT = 500


class SurfaceSamples(NamedTuple):
    """Points on the skin, each given by the three vertices of its triangle and its barycentric weights."""

    vertex_indices: Array  # (n, 3)
    weights: Array  # (n, 3)

    def interpolate_values(self, values: Array) -> Array:
        """Return the (n, C) values at the points, from (S, C) per-vertex `values`."""
        return (self.weights[:, None] @ values.take(self.vertex_indices, axis=0))[:, 0]

    def interpolate_coordinates(self) -> TemplateCoordinates:
        """Return the template coordinates of the points."""
        return TemplateCoordinates(*self.interpolate_values(_stack_vertex_coordinates()).T.copy())


def sample_surface(density: Array, count: int, rng: np.random.Generator) -> SurfaceSamples:
    """Return `count` points in random order, distributed approximately as the (S,) per-vertex `density`."""
    triangles = load_template().triangles
    cdf = np.cumsum(_compute_triangle_areas() * density.take(triangles.T).sum(axis=0))
    vertex_indices = triangles[np.searchsorted(cdf, rng.random(count) * cdf[-1])]
    weights = rng.exponential(size=(count, 3)) * (density[vertex_indices] + 0.05 * density.max()) ** 0.7
    return SurfaceSamples(vertex_indices, (weights / weights.sum(1, keepdims=True)).astype(np.float32))


def project_onto_template(origin_mm: Array, directions: Array) -> SurfaceSamples:
    """Return the last point at which each ray from `origin_mm` along the (n, 3) `directions` crosses the skin."""
    template = load_template()
    corners = template.base_vertices[template.triangles] * 1000 - origin_mm.astype(np.float32)
    # A direction is a combination of a triangle's corners with these coefficients, all positive if the ray hits it.
    inverses = np.linalg.inv(corners).transpose(2, 1, 0)
    coefficients = directions.astype(np.float32) @ inverses  # (corner, ray, triangle)
    inverse_distances = np.where(coefficients.min(axis=0) > -1e-7, coefficients.sum(axis=0), np.inf)
    hits = inverse_distances.argmin(axis=1)
    weights = coefficients[:, np.arange(len(hits)), hits].T
    return SurfaceSamples(template.triangles[hits], weights / weights.sum(1, keepdims=True))


def compute_hull_radii(points: Array, directions: Array) -> Array:
    """Return the distance along each of the (..., 3) unit `directions` from the origin to a hull of (n, 3) `points`.

    The hull is the intersection of half-spaces with fixed normals, so it contains the convex hull.
    """
    normals = _get_hull_normals()
    plane_distances = np.maximum((points.astype(np.float32) @ normals).max(axis=0), 1)
    inverse_radii = ((normals / plane_distances).T @ directions.reshape(-1, 3).T.astype(np.float32)).max(axis=0)
    return 1 / inverse_radii.reshape(directions.shape[:-1])


@functools.cache
def _get_hull_normals() -> Array:
    """Return (3, n) unit vectors on a Fibonacci lattice."""
    indices = np.arange(_HULL_PLANE_COUNT) + 0.5
    z, azimuth = 1 - 2 * indices / _HULL_PLANE_COUNT, np.pi * (3 - 5**0.5) * indices
    radius = np.sqrt(1 - z**2)
    return normalize_vectors(np.stack([radius * np.cos(azimuth), radius * np.sin(azimuth), z], -1)).T.astype(np.float32)


@functools.cache
def _compute_triangle_areas() -> Array:
    template = load_template()
    return np.linalg.norm(compute_area_vectors(template.base_vertices[template.triangles]), axis=1).astype(float)


@functools.cache
def _stack_vertex_coordinates() -> Array:
    coords = get_vertex_coordinates()
    return np.stack([getattr(coords, field.name) for field in fields(coords)], -1).astype(np.float32)
