"""Nostrils, freckles, moles and blemishes. Lengths are mm in template coordinates. All values are our own estimates."""

import functools

import numpy as np

from nirvis.geometry.falloff import smoothstep
from nirvis.heads.head import Array

from .atlas import TextureAtlas, get_coarse_coordinates
from .complexion import compute_skin_darkness
from .coordinates import TemplateCoordinates
from .traits import Traits


def compute_nostril_distance(coords: TemplateCoordinates) -> Array:
    """Return the distance from the center of the nearer nostril, in units of its opening's radius."""
    return np.sqrt(((coords.abs_x - 9.3) / 2.8) ** 2 + ((coords.y + 18) / 2.4) ** 2 + ((coords.z + 41.1) / 2.2) ** 2)


def generate_nostril_mask(atlas: TextureAtlas, traits: Traits) -> Array:
    """Return the coverage of the nostrils' interior. The mesh's cavities are too shallow to be dark by themselves."""
    distance = compute_nostril_distance(atlas.nose_texels.coordinates) + traits.create_rng("nostrils").normal(0, 0.08)
    return atlas.nose_texels.scatter_values(smoothstep(distance, 1.35, 0.7))


def generate_spots(atlas: TextureAtlas, traits: Traits) -> tuple[Array, Array]:
    """Return the additional melanin of freckles, moles and age spots, and the additional blood of blemishes."""
    rng, (face, sun_exposure) = traits.create_rng("marks"), _compute_spot_densities()

    def splat_spots(density: Array, count: int, sigma_mm: float, peak: float) -> Array:
        integrals = peak * 2 * np.pi * sigma_mm**2 * rng.gamma(3, 1 / 3, count)
        return atlas.splat_points(atlas.sample_positions(density, count, rng), integrals)

    is_freckled = rng.random() < 0.15 * (1 - compute_skin_darkness(traits))
    freckle_count = int(rng.integers(300, 2200) if is_freckled else rng.integers(10, 70))
    small = splat_spots(sun_exposure, freckle_count, 0.6, 0.15) + splat_spots(face, rng.poisson(3), 0.6, 1.0)
    large = splat_spots(face, rng.poisson(0.4), 1.3, 1.1)
    large += splat_spots(face, rng.poisson(26 * traits.age_fraction**2), 1.3, 0.25)
    blemish_count = rng.poisson(rng.exponential(8) * (1 - 0.7 * traits.age_fraction) * (1 - traits.make_up))
    blemishes = atlas.blur_sparse_texture(splat_spots(face, blemish_count, 1.2, 0.2), 1.2)
    return atlas.blur_sparse_texture(small, 0.6) + atlas.blur_sparse_texture(large, 1.3), blemishes


@functools.cache
def _compute_spot_densities() -> tuple[Array, Array]:
    """Return coarse textures of the face without the eyes and lips, and of its exposure to the sun."""
    coords = get_coarse_coordinates()
    face = coords.front_mask * smoothstep(coords.eyelid_distance_mm, 4, 8) * smoothstep(coords.lip_ring, 8, 10)
    return face, face * (0.08 + coords.compute_patch(25, -20, 32, 17) + 0.3 * coords.compute_patch(0, 40, 45, 20))
