"""Decomposition of an environment map into a few directional lights and a residual that needs no importance map."""

import functools
from dataclasses import dataclass

import numpy as np

from nirvis.heads.head import Array
from nirvis.io.images import LUMINANCE_WEIGHTS, resize_image

MAX_DIRECTIONAL_LIGHTS = 8
_CLUSTERING_SHAPE = (64, 128)
_RESIDUAL_SHAPE = (32, 64)
_MAX_BACKGROUND_WIDTH = 1024
_K_MEANS_ITERATIONS = 6


@dataclass(frozen=True, eq=False)
class DirectionalLights:
    """Disk lights at infinite distance."""

    directions: Array  # (K, 3) unit vectors toward the lights
    irradiance: Array  # (K, 3) RGB on a surface perpendicular to the light
    angles: Array  # (K,) angular diameters in radians

    def compute_irradiance(self, normal: Array) -> Array:
        """Return the (3,) RGB irradiance on an unoccluded surface with the (3,) `normal`."""
        return np.maximum(self.directions @ normal, 0) @ self.irradiance

    def concatenate_lights(self, other: "DirectionalLights") -> "DirectionalLights":
        """Return these lights followed by `other`."""
        return DirectionalLights(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))

    def select_lights(self, keep_mask: Array) -> "DirectionalLights":
        """Return the lights for which the (K,) `keep_mask` is true."""
        return DirectionalLights(self.directions[keep_mask], self.irradiance[keep_mask], self.angles[keep_mask])

    def transform_lights(self, rotation: Array, color_matrix: Array) -> "DirectionalLights":
        """Return the lights with two (3, 3) matrices applied to their directions and their irradiance."""
        return DirectionalLights(self.directions @ rotation.T, self.irradiance @ color_matrix.T, self.angles)


@dataclass(frozen=True, eq=False)
class EnvironmentMap:
    """A decomposed environment. The maps are equirectangular in Cycles' convention: +Z at the top, +X at the center."""

    background: Array  # (H, W, 3) radiance for camera rays
    residual: Array  # (h, w, 3) radiance that is not in `directional_lights`
    directional_lights: DirectionalLights

    def compute_irradiance(self, normal: Array) -> Array:
        """Return the (3,) RGB irradiance on an unoccluded surface with the (3,) `normal`."""
        return self.compute_residual_irradiance(normal) + self.directional_lights.compute_irradiance(normal)

    def compute_residual_irradiance(self, normal: Array) -> Array:
        """Return the part of `compute_irradiance` that comes from the residual."""
        directions, _ = compute_texel_directions(*self.residual.shape[:2])
        return self._residual_power @ np.maximum(directions @ normal, 0)

    @functools.cached_property
    def power(self) -> Array:
        """The (3,) RGB radiance integrated over the sphere."""
        return self._residual_power.sum(axis=1) + self.directional_lights.irradiance.sum(axis=0)

    @functools.cached_property
    def _residual_power(self) -> Array:
        """The (3, h·w) radiance of each residual texel, multiplied by its solid angle."""
        _, solid_angles = compute_texel_directions(*self.residual.shape[:2])
        return np.ascontiguousarray(self.residual.reshape(-1, 3).T) * solid_angles


@functools.cache
def compute_texel_directions(height: int, width: int) -> tuple[Array, Array]:
    """Return the (H·W, 3) direction and (H·W,) solid angle of each texel of an equirectangular map."""
    elevation, azimuth = np.meshgrid(
        np.pi * (0.5 - (np.arange(height) + 0.5) / height),
        2 * np.pi * (0.5 - (np.arange(width) + 0.5) / width),
        indexing="ij",
    )
    cosines = np.cos(elevation)
    directions = np.stack([cosines * np.cos(azimuth), cosines * np.sin(azimuth), np.sin(elevation)], axis=-1)
    return directions.reshape(-1, 3), cosines.ravel() * (4 * np.pi / cosines.sum())


def decompose_environment(radiance: Array) -> EnvironmentMap:
    """Clamp the (H, W, 3) `radiance` to its mean luminance, and cluster the excess into directional lights."""
    width = min(radiance.shape[1], _MAX_BACKGROUND_WIDTH)
    background = resize_image(radiance, (width // 2, width))
    texels = resize_image(background, _CLUSTERING_SHAPE).reshape(-1, 3).astype(np.float64)
    directions, solid_angles = compute_texel_directions(*_CLUSTERING_SHAPE)
    luminance = texels @ LUMINANCE_WEIGHTS
    mean_luminance = (luminance @ solid_angles) / (4 * np.pi)
    residual_fractions = np.minimum(mean_luminance / np.maximum(luminance, 1e-30), 1)[:, None]
    residual = (texels * residual_fractions).reshape(*_CLUSTERING_SHAPE, 3).astype(np.float32)
    excess_power = texels * (1 - residual_fractions) * solid_angles[:, None]
    bright_mask = residual_fractions[:, 0] < 1
    lights = _cluster_lights(directions[bright_mask], excess_power[bright_mask])
    return EnvironmentMap(background, resize_image(residual, _RESIDUAL_SHAPE), lights)


def _cluster_lights(directions: Array, power: Array) -> DirectionalLights:
    """Run weighted k-means on the sphere. Each new center starts at the texel with the largest weighted distance."""
    weights = power @ LUMINANCE_WEIGHTS
    if not weights.any():
        return DirectionalLights(np.zeros((0, 3)), np.zeros((0, 3)), np.zeros(0))
    centers, distances = np.zeros((0, 3)), np.ones(len(weights))
    weighted_directions = directions * weights[:, None]
    for _ in range(MAX_DIRECTIONAL_LIGHTS):
        centers = np.vstack([centers, directions[np.argmax(weights * distances)]])
        for _ in range(_K_MEANS_ITERATIONS):
            assignments = np.argmax(directions @ centers.T, axis=1)
            membership = np.equal.outer(np.flatnonzero(np.bincount(assignments)), assignments)
            direction_sums = membership @ weighted_directions
            centers = direction_sums / np.linalg.norm(direction_sums, axis=1, keepdims=True)
        distances = 1 - (centers @ directions.T).max(axis=0)
    # The mean direction of a uniform disk with half-angle a has the length (1 + cos a) / 2.
    mean_lengths = np.linalg.norm(direction_sums, axis=1) / (membership @ weights)
    angles = 2 * np.arccos(np.clip(2 * mean_lengths - 1, 0.1, 1))
    return DirectionalLights(centers, membership @ power * mean_lengths[:, None], angles)
