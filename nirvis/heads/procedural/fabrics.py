"""Fabric textures. They are light gray, because each shot applies its own tint."""

import numpy as np

from nirvis.heads.head import Array, MaterialTextures, make_constant_texture

_PATTERN_RESOLUTION = 64  # the largest size that `downsample_textures` does not have to measure
_PATTERN_PROBABILITIES = np.array([0.64, 0.12, 0.12, 0.12])  # plain, horizontal stripes, vertical stripes, checks


def make_fabric_textures(albedo: Array) -> MaterialTextures:
    """Return a matte material with the (H, W) gray or (H, W, 3) RGB `albedo`."""
    diffuse = albedo if albedo.ndim == 3 else np.repeat(albedo[..., None], 3, -1)
    return MaterialTextures(diffuse.astype(np.float32), make_constant_texture(0.05), make_constant_texture(0.85))


def generate_fabric_textures(rng: np.random.Generator) -> MaterialTextures:
    """Return a plain, striped or checked fabric."""
    period, contrast = rng.integers(2, 6), rng.uniform(0.3, 0.8)
    vertical = (np.arange(_PATTERN_RESOLUTION) % period < period / 2)[None]
    pattern_index = np.searchsorted(_PATTERN_PROBABILITIES.cumsum(), rng.random())
    plain = rng.uniform(0, 0.15, (16, 16))
    pattern = (plain, vertical.T, vertical, (1.0 * vertical.T + vertical) / 2)[pattern_index]
    return make_fabric_textures(0.8 * (1 - contrast * pattern))
